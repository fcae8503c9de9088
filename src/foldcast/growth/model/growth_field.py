"""The cortex's volume fraction, growth rates and growth axes at points inside the body.

    s(y) = 1 / (1 + exp(10 (y / T - 1)))

y is the distance to the reference surface. The thickness T, the normal and the growth rates are
those of the closest point on that surface.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from foldcast.config.simulation import SimulationSpec
from foldcast.growth.model.surface_fields import SurfaceFields
from foldcast.surface.mesh import Surface, normalise_vectors
from foldcast.surface.search.closest_point import ClosestPoints, find_closest_points

STEEPNESS = 10.0
MAX_DEPTH = 2.0  # in thicknesses; s is below 5e-5 there, and is set to 0 beyond it


@dataclass(frozen=True)
class GrowthField:
    """The growth parameters at N points."""

    cortex_fraction: NDArray[np.float32]
    """s, which is 1 in the cortex and 0 in the core, (N,)."""
    early_rate: NDArray[np.float32]
    """The factor on the growth rate at the start of the run, (N,)."""
    rate_change: NDArray[np.float32]
    """The increase of that factor by the end of the run, (N,)."""
    normal: NDArray[np.float32]
    """The unit outward normal, (N, 3)."""
    direction: NDArray[np.float32]
    """The first tangential growth axis, a unit vector, (N, 3)."""


def compute_growth_field(
    surface: Surface,
    points: NDArray,
    fields: SurfaceFields,
    spec: SimulationSpec,
    has_deep_axes: bool = False,
) -> GrowthField:
    """Extend surface fields into the volume by closest-point projection.

    Args:
        surface: The stress-free outer surface, in mm.
        points: Stress-free positions in the same coordinates, (N, 3).
        fields: The cortex's parameters at the vertices of `surface`.
        spec: The tangential projection of its `growth_direction` is the first growth axis.
        has_deep_axes: Whether the core needs the axes too, as it may under a user's law.
    """
    has_deep_axes |= bool(spec.growth_law_version)
    max_depth = np.inf if has_deep_axes else MAX_DEPTH * fields.thickness.max()
    closest = find_closest_points(surface, points, max_distance=max_depth)
    in_range = np.flatnonzero(closest.triangle >= 0)
    closest = ClosestPoints(
        closest.distance[in_range], closest.triangle[in_range], closest.weights[in_range]
    )
    interpolate = partial(closest.interpolate_values, surface)
    fraction, early_rate, rate_change = np.zeros((3, len(points)), np.float32)
    depth = closest.distance / interpolate(fields.thickness)
    fraction[in_range] = interpolate(fields.coverage) * compute_cortex_fraction(depth)
    early_rate[in_range] = interpolate(fields.early_rate)
    rate_change[in_range] = interpolate(fields.late_rate - fields.early_rate)
    normal = np.zeros((len(points), 3))
    normal[:, 2] = 1  # The core grows isotropically, so its axes are arbitrary.
    normal[in_range] = normalise_vectors(interpolate(surface.vertex_normals))
    tangent = _project_to_tangent(normalise_vectors(np.array([spec.growth_direction]))[0], normal)
    return GrowthField(fraction, early_rate, rate_change, normal.astype("f4"), tangent.astype("f4"))


def compute_cortex_fraction(depth: NDArray) -> NDArray[np.float64]:
    """Return s at each `depth` in cortical thicknesses."""
    return expit(STEEPNESS * (1 - depth))


def _project_to_tangent(direction: NDArray, normal: NDArray) -> NDArray[np.float64]:
    """Project `direction` onto each tangent plane. Where it is normal, return any unit tangent."""
    cosine = normal @ direction
    tangent = direction - cosine[:, None] * normal
    is_parallel = abs(cosine) > 1 - 1e-9
    tangent[is_parallel] = np.cross(normal[is_parallel], np.eye(3)[abs(direction).argmin()])
    return normalise_vectors(tangent)
