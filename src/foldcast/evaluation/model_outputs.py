"""The calls of a model through `learning.protocols`, and the checks of what it returns.

Every model gets its own copy of the input, so that none can change what another is given.
"""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from foldcast.errors import FoldcastError
from foldcast.evaluation.metrics import MethodId
from foldcast.learning.protocols import (
    CurvatureEstimate,
    CurvatureEstimator,
    Forecaster,
    ForecastRequest,
    ForecastStep,
    MechanicsEstimate,
    MechanicsEstimator,
)
from foldcast.surface.measures.curvature import Curvature
from foldcast.surface.mesh import Surface


class ModelOutput(NamedTuple):
    """A checked prediction."""

    values: NDArray
    diagnostics: dict[str, float]
    """The input's `latent_distance` from the training data, if the model has a latent space."""


def run_curvature_estimator(
    model: CurvatureEstimator, method: MethodId, surface: Surface
) -> ModelOutput:
    """Return the |H| + |K| in 1/mm, (V,), that `model` estimates on `surface`."""
    result = model.estimate_curvature(deepcopy(surface))
    maps, descriptor = result if isinstance(result, CurvatureEstimate) else (result, None)
    source = f"{method.name}.estimate_curvature: H and K"
    curvature = Curvature(*_require_array(maps, (2, len(surface.points)), source))
    return ModelOutput(curvature.total, _compute_diagnostics(model, descriptor))


def run_forecaster(
    model: Forecaster, method: MethodId, request: ForecastRequest
) -> Iterator[ModelOutput]:
    """Yield the positions in mm, (V, 3), that `model` predicts at each step of `request`."""
    steps, shape = iter(model.forecast(deepcopy(request))), request.surface.points.shape
    for index in range(request.step_count):
        if (step := next(steps, None)) is None:
            raise FoldcastError(
                f"{method.name}.forecast gave {index} steps, but request.step_count is "
                f"{request.step_count}"
            )
        points, descriptor = step if isinstance(step, ForecastStep) else (step, None)
        source = f"{method.name}.forecast: step {index + 1}"
        points = _require_array(points, shape, source)
        if not Surface(points, request.surface.triangles).area:
            raise FoldcastError(f"{source} has no area, since all its triangles have collapsed")
        yield ModelOutput(points, _compute_diagnostics(model, descriptor))


def run_mechanics_estimator(
    model: MechanicsEstimator, method: MethodId, surface: Surface
) -> MechanicsEstimate:
    """Return what `model` infers from `surface`."""
    result, source = model.infer_mechanics(deepcopy(surface)), f"{method.name}.infer_mechanics"
    if not isinstance(result, MechanicsEstimate):
        raise FoldcastError(
            f"{source} gave a {type(result).__name__}, not a "
            "foldcast.learning.protocols.MechanicsEstimate"
        )
    shapes = ((), (2,), (), (2,), (len(surface.points),))
    fields: dict[str, Any] = {
        name: _require_array(value, shape, f"{source}: {name}")[()]
        for (name, value), shape in zip(result._asdict().items(), shapes, strict=True)
    }
    for name in ("thickness_range", "growth_range"):
        if fields[name][0] > fields[name][1]:
            raise FoldcastError(f"{source}: {name}={fields[name]} is not (low, high)")
    return MechanicsEstimate(**fields)


def _require_array(values: Any, shape: tuple[int, ...], source: str) -> NDArray[np.float64]:
    """Return a copy of `values`, or raise FoldcastError unless they are finite and of `shape`."""
    try:
        array = np.asarray(values).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError, RuntimeError) as error:
        raise FoldcastError(f"{source} must be numbers of shape {shape}: {error}") from error
    if array.shape != shape:
        raise FoldcastError(f"{source} must have shape {shape}, not {array.shape}")
    if not np.isfinite(array).all():
        raise FoldcastError(f"{source} must be finite, and holds NaN or infinity")
    return array


def _compute_diagnostics(model: Any, descriptor: NDArray | None) -> dict[str, float]:
    if descriptor is None or not hasattr(model, "latent_space"):
        return {}
    return {"latent_distance": model.latent_space.compute_distance(descriptor)}
