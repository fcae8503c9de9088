"""The surface at a given depth below another, which stays embedded inside thin gyri."""

import numpy as np
from numpy.typing import NDArray

from foldcast.surface.mesh import Surface
from foldcast.surface.processing.remeshing import build_averaging_matrix
from foldcast.surface.processing.resampling import compute_mean_normals
from foldcast.surface.processing.untangling import untangle_surface
from foldcast.surface.search.closest_point import find_closest_points

# A ray's reach ends where its depth falls below MIN_DEPTH_RATIO of its length, just beyond the
# medial axis. There the two banks of a gyrus would meet, so a ray stops at MAX_REACH_FRACTION.
MIN_DEPTH_RATIO, MAX_REACH_FRACTION = 0.8, 0.75
MIN_MEAN_NORMAL = 0.5  # Its length at a crease of 120 degrees between the normals.
_PROBE_COUNT, _SMOOTHING_COUNT = 3, 6


def compute_inner_offsets(surface: Surface, rays: NDArray) -> NDArray[np.float64]:
    """Find the vectors from each vertex to the surface whose depth is the length of its ray.

    Args:
        surface: The outer surface, with V vertices.
        rays: Smooth inward vectors in mm, (V, 3).

    Returns:
        The offsets in mm, (V, 3). They are shorter in a gyrus that is too thin to leave a core.
    """
    depths = find_closest_points(surface, surface.points + rays).distance
    parameters = 1 / np.maximum(depths / np.linalg.norm(rays, axis=1), 0.9)
    reaches = _find_reaches(surface, rays / MAX_REACH_FRACTION)
    if not len(thin := np.flatnonzero(reaches < 1)):
        return parameters[:, None] * rays
    parameters[thin] = reaches[thin]
    return _smooth_offsets(surface, parameters[:, None] * rays, thin)


def smooth_folded_vertices(surface: Surface) -> Surface:
    """Apply Laplacian smoothing where the triangles at a vertex face nearly opposite ways."""
    averaging = build_averaging_matrix(surface)
    for _ in range(_SMOOTHING_COUNT):
        if not (
            is_folded := np.linalg.norm(compute_mean_normals(surface), axis=1) < MIN_MEAN_NORMAL
        ).any():
            break
        weights = np.maximum(0.7 * is_folded, averaging @ is_folded / 2)[:, None]
        points = surface.points + weights * (averaging @ surface.points - surface.points)
        surface = Surface(points, surface.triangles)
    return surface


def separate_sheets(interface: Surface) -> NDArray[np.float64]:
    """Return the points of a closed `interface`, moved where its flat triangles intersect."""
    edge_mm = np.sqrt(2 * interface.area / len(interface.triangles))
    return untangle_surface(interface, edge_mm)[0].arrays[0]


def _find_reaches(surface: Surface, rays: NDArray) -> NDArray[np.float64]:
    """Return the fraction of each of `rays`, (V, 3), that lies within its reach."""
    lengths, reaches = np.linalg.norm(rays, axis=1), np.ones(len(rays))

    def shorten_rays(rows: NDArray, fractions: NDArray) -> NDArray:
        """Probe `rows` at `fractions`, update the reach of the shallow ones, and return those."""
        limits = MIN_DEPTH_RATIO * fractions * lengths[rows]
        points = surface.points[rows] + fractions[:, None] * rays[rows]
        depths = find_closest_points(surface, points, limits.max(initial=0)).distance
        is_shallow = depths < limits
        # Across a slab, the depth falls as fast as the ray advances.
        estimates = (fractions + depths / lengths[rows]) / (1 + MIN_DEPTH_RATIO)
        reaches[rows[is_shallow]] = estimates[is_shallow]
        return rows[is_shallow]

    # A short probe comes first, since a long one could pass right through a very thin gyrus.
    rows = np.arange(len(rays))
    shorten_rays(rows, np.full(len(rays), 0.3))
    for _ in range(_PROBE_COUNT):
        rows = shorten_rays(rows, reaches[rows])
    return reaches


def _smooth_offsets(surface: Surface, offsets: NDArray, vertices: NDArray) -> NDArray[np.float64]:
    """Smooth the offset surface around `vertices`, where its rays converge."""
    averaging, weights = build_averaging_matrix(surface), np.zeros(len(offsets))
    weights[vertices] = 1
    weights = (2 * averaging @ (averaging @ weights)).clip(0, 0.7)[:, None]
    points = surface.points + offsets
    for _ in range(_SMOOTHING_COUNT):
        points += weights * (averaging @ points - points)
    return points - surface.points
