"""Score whole rollouts from the rest shape, by the statistics of their final folds.

Such a rollout need not reproduce the simulated pattern, which small differences change.
"""

from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from foldcast.evaluation.forecast_simulations import ForecastersByMethod
from foldcast.evaluation.metrics import MethodId, ScoreTable
from foldcast.evaluation.model_outputs import run_forecaster
from foldcast.learning.protocols import ForecastRequest
from foldcast.library.benchmark.shapes import MIN_INDEX_RISE
from foldcast.library.trajectory import Trajectory
from foldcast.surface.measures.features import SurfaceFeatures
from foldcast.surface.measures.fold_spacing import compute_fold_spacing
from foldcast.surface.measures.gyrification import compute_gyrification_index
from foldcast.surface.mesh import Surface


class FoldStatistics(NamedTuple):
    """The measures of a final surface."""

    gyrification_index: float
    spacing: float
    """The fold spacing over the initial cortical thickness, or 0 without folds."""


def measure_final_folds(trajectory: Trajectory, points: NDArray | None = None) -> FoldStatistics:
    """Measure the last frame of `trajectory`, or the `points` (V, 3) that predict it."""
    surface = Surface(trajectory.points(-1) if points is None else points, trajectory.triangles)
    rest = SurfaceFeatures(trajectory.surface(0))
    index = compute_gyrification_index(surface, rest.outward_field)
    if index < rest.gyrification_index + MIN_INDEX_RISE:  # The imperfection has a spacing too.
        return FoldStatistics(index, 0.0)
    spacing = compute_fold_spacing(surface, rest.outward_field) or 0.0
    return FoldStatistics(index, spacing / trajectory.thickness_mm)


def fit_constant_folds(paths: Sequence[Path]) -> FoldStatistics:
    """Return the median index of the trajectories `paths`, and the folded ones' median spacing."""
    indices, spacings = np.transpose([measure_final_folds(Trajectory(path)) for path in paths])
    folded = spacings[spacings > 0] if spacings.any() else spacings
    return FoldStatistics(float(np.median(indices)), float(np.median(folded)))


def score_rollouts(
    forecasters: ForecastersByMethod,
    paths: Sequence[Path],
    constant: FoldStatistics | None,
    scores: ScoreTable,
    seed: int,
) -> None:
    """Add the relative errors of the final index and fold spacing to `scores`, at horizon 0.

    Args:
        forecasters: The models, which step through every frame.
        paths: The trajectories of the test set. One that ends without folds has no spacing error.
        constant: The baseline's statistics, if there are training cases.
        scores: The table that receives the rows.
        seed: For stochastic models.
    """
    for trajectory in map(Trajectory, paths):
        label = f"{trajectory.path.stem} from rest"
        print(f"forecast of {label}", flush=True)
        request = ForecastRequest.from_trajectory(trajectory, range(len(trajectory)), seed)
        truth = measure_final_folds(trajectory)
        predictions = {MethodId("constant"): constant} if constant else {}
        for method, model in forecasters.items():
            (last,) = deque(run_forecaster(model, method, request), maxlen=1)
            predictions[method] = measure_final_folds(trajectory, last.values)
        for method, predicted in predictions.items():
            errors = {
                f"rollout_{name}_error": abs(value / true_value - 1)
                for name, value, true_value in zip(
                    ("index", "spacing"), predicted, truth, strict=True
                )
                if true_value
            }
            scores.add_metrics(method, label, 0, errors, task="forecast")
