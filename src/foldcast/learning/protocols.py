"""What a model implements to be scored, by the workflow's evaluation and by `foldcast score`.

There is one protocol for each task, and a class may implement several. A model needs no base
class, and this module does not import torch.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from foldcast.config.simulation import BUILT_IN_COMPONENTS
from foldcast.library.trajectory import Trajectory
from foldcast.surface.measures.curvature import Curvature
from foldcast.surface.mesh import Surface

INTERVAL_PROBABILITY = 0.9


class CurvatureEstimate(NamedTuple):
    """A network's per-vertex curvature, and its descriptor (D,) of the input surface."""

    curvature: Curvature
    """The paper's networks give only the magnitudes of H and K."""
    descriptor: NDArray


class CurvatureEstimator(Protocol):
    """The task `curvature`."""

    def estimate_curvature(self, surface: Surface) -> CurvatureEstimate | tuple[NDArray, NDArray]:
        """Return H in 1/mm and K in 1/mm² at the vertices of `surface`, each (V,)."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ForecastRequest:
    """The input of a forecast of S steps. Arrays of length S + 1 begin with the start."""

    surface: Surface
    """The surface at the start, in mm."""
    previous_points: NDArray
    """Its positions one step earlier, (V, 3). They equal the start's if nothing is earlier."""
    rest_surface: Surface
    """The same mesh before growth. For a real brain it is the earliest scan, registered."""
    thickness_mm: float
    """The cortex's nominal stress-free thickness at the start."""
    excess_growth: NDArray
    """The cortex's growth relative to the core's, (S + 1,)."""
    core_sizes: NDArray
    """The core's linear growth factor, (S + 1,)."""
    growth_centre: NDArray
    """The fixed point of the core's growth in mm, (3,)."""
    local_growth: NDArray | None = None
    """The factor of tangential growth at each vertex, (S + 1, V), if it is prescribed."""
    parameters: Mapping[str, Any] = field(default_factory=dict)
    """`modulus_ratio` and the settings of `simulation`, by name. Empty for a real brain."""
    seed: int = 0
    """Selects the pattern that a stochastic model draws."""

    @classmethod
    def from_trajectory(cls, trajectory: Trajectory, window: range, seed: int = 0) -> Self:
        """Return the request to forecast the frames `window[1:]` from the frame `window[0]`."""
        start = window[0]
        return cls(
            surface=trajectory.surface(start),
            previous_points=trajectory.points(max(start - window.step, 0)),
            rest_surface=trajectory.surface(0),
            thickness_mm=float(trajectory.thicknesses_mm[start]),
            excess_growth=trajectory.excess_growth[window],
            core_sizes=trajectory.core_sizes[window],
            growth_centre=trajectory.compute_growth_centre(start),
            local_growth=_read_prescribed_growth(trajectory, window),
            parameters=trajectory.spec.model_dump(mode="json", exclude={"mesh", "seed"}),
            seed=seed,
        )

    @property
    def step_count(self) -> int:
        """S, the number of surfaces to predict."""
        return len(self.excess_growth) - 1

    def apply_core_growth(self, points: NDArray, step: int) -> NDArray:
        """Scale `points` (V, 3) by the core's growth from the start to `step`, counted from 1."""
        scale = self.core_sizes[step] / self.core_sizes[0]
        return self.growth_centre + scale * (points - self.growth_centre)


def _read_prescribed_growth(trajectory: Trajectory, window: range) -> NDArray | None:
    """Return the field `growth` in the frames `window`, unless it would reveal the answer.

    Growth that responds to the stress, as a user's law may, has the pattern of the later folds.
    """
    spec = trajectory.spec
    may_respond = spec.core_response or spec.growth_law not in BUILT_IN_COMPONENTS["growth_law"]
    if may_respond or "growth" not in trajectory.fields:
        return None
    return np.stack([trajectory.field("growth", frame) for frame in window])


class ForecastStep(NamedTuple):
    """A network's output for one time point."""

    points: NDArray
    """The predicted positions in mm, (V, 3)."""
    descriptor: NDArray
    """The pooled latent features of the input surface, (D,)."""


class Forecaster(Protocol):
    """The task `forecast`.

    A model that was trained for steps of one size also has the attribute `growth_step`, the excess
    growth in a step, and is then asked only for such steps.
    """

    def forecast(self, request: ForecastRequest) -> Iterable[ForecastStep | NDArray]:
        """Yield the positions in mm, (V, 3), after each of `request.step_count` steps."""


class MechanicsEstimate(NamedTuple):
    """What a model infers from one shape. Ranges are central, with `INTERVAL_PROBABILITY`."""

    thickness: float
    """The cortex's nominal stress-free thickness, in the surface's unit of length."""
    thickness_range: tuple[float, float]
    growth: float
    """Alpha."""
    growth_range: tuple[float, float]
    stress: NDArray
    """The mean tangential stress at each vertex, (V,), in shear moduli of the core."""


class MechanicsEstimator(Protocol):
    """The task `inference`."""

    def infer_mechanics(self, surface: Surface) -> MechanicsEstimate:
        """Infer the mechanics of the outer `surface`, whose pose and unit are arbitrary."""
