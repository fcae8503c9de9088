"""Score forecasts of simulated trajectories, whose vertices correspond from frame to frame."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from foldcast.config.learning import EvaluationSettings
from foldcast.config.training import ForecastSettings
from foldcast.errors import FoldcastError
from foldcast.evaluation.datasets import get_shard
from foldcast.evaluation.examples import PredictionExample, collect_example_values
from foldcast.evaluation.forecast_baselines import (
    ConstantVelocity,
    NoChange,
    create_random_wrinkles,
)
from foldcast.evaluation.metrics import (
    MethodId,
    ScoreTable,
    compute_shape_errors,
    compute_vertex_errors,
)
from foldcast.evaluation.model_outputs import run_forecaster
from foldcast.forecasting.fold_amplification import NestedSurfaces
from foldcast.learning.protocols import Forecaster, ForecastRequest
from foldcast.library.resampling import count_frames_per_step
from foldcast.library.trajectory import Trajectory
from foldcast.registration.similarity import compute_surface_similarity
from foldcast.surface.measures.features import SurfaceFeatures
from foldcast.surface.measures.gyrification import compute_gyrification_index
from foldcast.surface.measures.moments import scale_to_volume
from foldcast.surface.mesh import Surface

ForecastersByMethod = Mapping[MethodId, Forecaster]
MOTION_BASELINES: ForecastersByMethod = {
    MethodId("no_change"): NoChange(),
    MethodId("constant_velocity"): ConstantVelocity(),
}
CURVATURE_SMOOTHING = 0.5  # Gaussian sigma before correlating, in cortical thicknesses


def score_simulations(
    forecasters: ForecastersByMethod,
    paths: Sequence[Path],
    settings: EvaluationSettings,
    scores: ScoreTable,
    part: tuple[int, int] = (0, 1),
    *,
    stride: int | None = None,
    seed: int = 0,
) -> PredictionExample:
    """Add the errors of every method's rollouts to `scores`. All start from the same frames.

    Args:
        forecasters: The models, which are scored with the baselines.
        paths: The trajectories of the test set.
        settings: The number of starts, and the horizon.
        scores: The table that receives the rows.
        part: (i, n), to score only the i-th of n contiguous shards of `paths`.
        stride: The frames in a step. By default, those nearest to the models' growth step.
        seed: For stochastic models.

    Returns:
        The final step of the last rollout.
    """
    growth_step, trajectories = _get_growth_step(forecasters), list(map(Trajectory, paths))
    are_closed = all(trajectory.is_closed for trajectory in trajectories)
    for trajectory in get_shard(trajectories, part):
        frames_per_step = stride or count_frames_per_step(trajectory, growth_step)
        for window in generate_forecast_windows(len(trajectory), frames_per_step, settings):
            label = f"{trajectory.path.stem} from growth {trajectory.alpha[window[0]]:.2f}"
            print(f"forecast of {label}", flush=True)
            request = ForecastRequest.from_trajectory(trajectory, window, seed)
            rollouts = {
                method: _run_rollout(model, method, request, label, scores)
                for method, model in {**forecasters, **MOTION_BASELINES}.items()
            }
            rollouts |= _create_size_baselines(trajectory, window) if are_closed else {}
            for step, points in enumerate(zip(*rollouts.values(), strict=True), start=1):
                forecasts = dict(zip(rollouts, points, strict=True))
                for method, errors in _compute_step_errors(
                    forecasts, trajectory, window, step, settings
                ):
                    scores.add_metrics(method, label, step, errors)
    values = collect_example_values(
        trajectory.points(window[-1]), {method: forecasts[method] for method in forecasters}
    )
    label += f" to {trajectory.alpha[window[-1]]:.2f}"
    return PredictionExample("forecast", scores.dataset, label, request.surface, values)


def _get_growth_step(forecasters: ForecastersByMethod) -> float:
    """Return the step size that `forecasters` were trained for, or the default if none has one."""
    steps = {
        method.name: model.growth_step
        for method, model in forecasters.items()
        if hasattr(model, "growth_step")
    }
    if len(set(steps.values())) > 1:
        raise FoldcastError(f"forecasters are compared at one growth_step, but they have {steps}")
    return next(iter(steps.values()), ForecastSettings().growth_step)


def _run_rollout(
    model: Forecaster, method: MethodId, request: ForecastRequest, label: str, scores: ScoreTable
) -> Iterator[NDArray]:
    """Yield the points (V, 3) of each step, and add its input's latent distance to `scores`."""
    for horizon, (points, diagnostics) in enumerate(run_forecaster(model, method, request), 1):
        scores.add_metrics(method, label, horizon, diagnostics)
        yield points


def generate_forecast_windows(
    frame_count: int, stride: int, settings: EvaluationSettings
) -> Iterator[range]:
    """Yield the frame indices of each rollout, beginning with its start frame.

    The last rollout ends at the last frame. All horizons share their starts, which have a previous
    frame from which to compute a velocity.

    Args:
        frame_count: The length of the trajectory.
        stride: The number of frames in one step.
        settings: The number of starts, and the horizon.
    """
    step_count = max(min(settings.horizon, (frame_count - 1) // stride - 1), 1)
    latest = frame_count - 1 - step_count * stride
    starts = np.linspace(latest, min(stride, latest), settings.starts, endpoint=False)
    start_frames = np.unique(starts.round().astype(int))
    return (range(first, first + step_count * stride + 1, stride) for first in start_frames)


def _compute_step_errors(
    forecasts: Mapping[MethodId, NDArray],
    trajectory: Trajectory,
    window: range,
    step: int,
    settings: EvaluationSettings,
) -> Iterator[tuple[MethodId, dict[str, float]]]:
    """Yield the errors of each of `forecasts`, (V, 3), against the frame `window[step]`."""
    smoothing = CURVATURE_SMOOTHING * trajectory.thickness_mm
    onset = trajectory.summary.get("onset_growth")
    truth = SurfaceFeatures(trajectory.surface(window[step]), smoothing)
    for method, points in forecasts.items():
        errors = compute_vertex_errors(points, truth.surface.points)
        if settings.is_shape_step(step):
            shape = SurfaceFeatures(Surface(points, trajectory.triangles), smoothing)
            errors |= compute_shape_errors(shape, truth, compute_surface_similarity(shape, truth))
        if onset is not None and trajectory.alpha[window[0]] >= onset:
            errors |= {
                f"deepening_{metric}": errors[metric]
                for metric in ("mae", "distance")
                if metric in errors
            }
        yield method, errors


def _create_size_baselines(
    trajectory: Trajectory, window: range
) -> dict[MethodId, Iterator[NDArray]]:
    """Return the oracle baselines, which get the true later volume and gyrification index."""
    start, *later = map(trajectory.surface, window)
    displacement = create_random_wrinkles(start, trajectory.thickness_mm)

    def generate_wrinkled_points() -> Iterator[NDArray]:
        surfaces = NestedSurfaces(start.arrays[0][None], start.triangles, trajectory.thickness_mm)
        for end in later:
            surfaces = surfaces.amplify_folds(displacement, compute_gyrification_index(end))
            yield surfaces.scale_to_volume(end.volume, start.centroid).points[0]

    return {
        MethodId("uniform_scaling"): (scale_to_volume(start, end.volume).points for end in later),
        MethodId("wrinkles"): generate_wrinkled_points(),
    }
