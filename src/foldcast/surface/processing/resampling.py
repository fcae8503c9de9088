"""Isotropic resampling of a closed surface at any edge length, which keeps its creases.

The method is Botsch and Kobbelt's: split, collapse, flip, relax, and project onto the input. The
fundus of a closed sulcus is a crease, so each operation is restricted in order not to erode it.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from foldcast.jit.decorators import jit_kernel
from foldcast.jit.vec3 import cross, load_vec3, subtract_vec3
from foldcast.surface.mesh import Surface, normalise_vectors
from foldcast.surface.processing.half_edges import compact_half_edges, find_twins
from foldcast.surface.processing.remeshing import (
    build_averaging_matrix,
    collapse_short_edges,
    flip_non_delaunay_edges,
)
from foldcast.surface.processing.subdivision import split_long_edges
from foldcast.surface.search.closest_point import ClosestPoints, find_closest_points
from foldcast.surface.topology import extract_submesh

# In each round, the longest edge and the successive limits of collapses, in target edge lengths.
# Collapses above MIN_EDGE_RATIO stop when the vertex count has fallen to its target.
ROUNDS = (
    (1.15, (0.1, 0.25, 0.4, 0.5)),
    (1.6, (0.5, 0.55, 0.6, 0.64, 0.68)),
    (1.6, (0.5, 0.6, 0.65, 0.69, 0.72, 0.75, 0.78)),
    (1.5, (0.5, 0.6, 0.7, 0.75, 0.8)),
    (1.5, (0.5, 0.55)),
)
MIN_EDGE_RATIO, MAX_EDGE_RATIO = 0.55, 1.5
CREASE_COSINE = 0.3  # Between the normals at an edge that is not flipped.
SMOOTH_SHARPNESS = 0.15  # See `_compute_area_gradients`. A right-angled crease has about 0.7.


def resample_surface(surface: Surface, edge_mm: float) -> Surface:
    """Resample a closed manifold `surface` with edges of about `edge_mm`, and vertices on it.

    The topology is preserved. Sheets that nearly touch may intersect in the result.
    """
    reference, target_count = surface, surface.area / (0.75**0.5 * edge_mm**2)
    for max_ratio, min_ratios in ROUNDS:
        surface = split_long_edges(surface, max_ratio * edge_mm)
        surface = _collapse_and_flip(surface, edge_mm, min_ratios, target_count)
        surface = _relax_vertices(surface)
        points = project_onto_sheet(
            reference, surface.points, compute_mean_normals(surface), edge_mm
        )
        surface = Surface(points, surface.triangles)
    return _collapse_and_flip(surface, edge_mm, (0.3,), target_count)


def compute_mean_normals(surface: Surface) -> NDArray[np.float64]:
    """Return the area-weighted mean of the unit normals at each vertex: short at a crease."""
    return surface.sum_at_vertices(surface.area_vectors) / (
        3 * surface.vertex_areas[:, None] + 1e-300
    )


def compute_centroid_steps(surface: Surface, averaging: sparse.csr_array) -> NDArray[np.float64]:
    """Return the vectors to the area-weighted centroids of the vertices' neighbours, (V, 3).

    Moving along them evens out the areas. `averaging` is from `build_averaging_matrix`.
    """
    areas = surface.vertex_areas[:, None] + 1e-3 * surface.vertex_areas.mean()
    return averaging @ (areas * surface.points) / (averaging @ areas) - surface.points


def project_onto_sheet(
    surface: Surface, points: NDArray, normals: NDArray, search_mm: float
) -> NDArray[np.float64]:
    """Return the positions, (N, 3), that `find_closest_on_sheet` finds with these arguments."""
    closest = find_closest_on_sheet(surface, points, normals, search_mm)
    return closest.interpolate_values(surface, surface.points)


def find_closest_on_sheet(
    surface: Surface, points: NDArray, normals: NDArray, search_mm: float
) -> ClosestPoints:
    """Find the closest points among the parts of a surface that do not face the other way.

    The closest point of all may lie across a closed sulcus or a thin gyrus. Then the search is
    repeated from either side, and that point is kept only if no better one is near.

    Args:
        surface: The target.
        points: Positions in mm, (N, 3).
        normals: Their `compute_mean_normals`, (N, 3).
        search_mm: Twice the distance within which a better point is sought.
    """

    def mark_opposed(closest: ClosestPoints, directions: NDArray) -> NDArray[np.bool_]:
        limits = -0.3 * surface.triangle_areas[closest.triangle]
        return np.einsum("ij,ij->i", surface.area_vectors[closest.triangle], directions) < limits

    closest = find_closest_points(surface, points)
    rows = np.flatnonzero(mark_opposed(closest, normals))
    origins, directions = points[rows].repeat(4, axis=0), normals[rows].repeat(4, axis=0)
    offsets = search_mm * np.tile([-0.5, -0.2, 0.2, 0.5], len(rows))[:, None] * directions
    others = find_closest_points(surface, origins + offsets)
    distances = np.linalg.norm(others.interpolate_values(surface, surface.points) - origins, axis=1)
    distances[mark_opposed(others, directions)] = np.inf
    best = 4 * np.arange(len(rows)) + distances.reshape(-1, 4).argmin(axis=1)
    best = best[distances[best] < search_mm / 2]
    for values, replacements in zip(closest, others._replace(distance=distances), strict=True):
        values[rows[best // 4]] = replacements[best]
    return closest


def _collapse_and_flip(
    surface: Surface, edge_mm: float, min_ratios: tuple[float, ...], target_count: float
) -> Surface:
    """Collapse edges towards their sharper ends, and restore the Delaunay property."""
    points, tails = surface.arrays[0].copy(), surface.arrays[1].astype(np.uint32).ravel()
    twins, gradients = find_twins(tails, len(points)), _compute_area_gradients(surface)
    weights = (SMOOTH_SHARPNESS**2 + np.einsum("ij,ij->i", gradients, gradients)) ** 2
    for ratio in min_ratios:
        if ratio > MIN_EDGE_RATIO and len(tails) / 6 < 1.03 * target_count:
            break
        collapse_short_edges(
            points, tails, twins, weights, ratio * edge_mm, MAX_EDGE_RATIO * edge_mm
        )
        tails, twins = compact_half_edges(tails, twins)
        flip_non_delaunay_edges(points, tails, twins, CREASE_COSINE)
    flip_non_delaunay_edges(points, tails, twins, CREASE_COSINE)
    return extract_submesh(Surface(points, tails.reshape(-1, 3)), np.arange(len(tails) // 3))[0]


def _relax_vertices(surface: Surface) -> Surface:
    """Move each vertex towards its neighbours' centroid, but not along the gradient of the area.

    That gradient is normal to a smooth sheet, and points out of the sulcus at a fundus.
    """
    averaging = build_averaging_matrix(surface)
    for _ in range(2):
        steps = compute_centroid_steps(surface, averaging)
        for axis in (compute_mean_normals(surface), _compute_area_gradients(surface)):
            norms = np.einsum("ij,ij->i", axis, axis) + 0.01  # A short axis is only noise.
            steps -= axis * (np.einsum("ij,ij->i", steps, axis) / norms)[:, None]
        surface = Surface(surface.points + 0.7 * steps, surface.triangles)
    return surface


def _compute_area_gradients(surface: Surface) -> NDArray[np.float64]:
    """Return the area's gradient at each vertex, (V, 3), over that of a sheet folded flat there.

    Its length is the vertex's sharpness, from 0 on a plane to about 1 at a closed crease.
    """
    gradients = _sum_area_gradients(*surface.arrays, normalise_vectors(surface.area_vectors))
    return gradients / (2 * np.sqrt(surface.vertex_areas)[:, None] + 1e-300)


@jit_kernel
def _sum_area_gradients(points: NDArray, triangles: NDArray, normals: NDArray) -> NDArray:
    """Return the area's gradient in mm, (V, 3), from `Surface.arrays` and unit `normals`."""
    gradients = np.zeros_like(points)
    for triangle in range(len(triangles)):
        for corner in range(3):
            opposite = subtract_vec3(
                load_vec3(points, triangles[triangle, corner - 1]),
                load_vec3(points, triangles[triangle, corner - 2]),
            )
            gradient = cross(load_vec3(normals, triangle), opposite)
            for axis in range(3):
                gradients[triangles[triangle, corner], axis] += gradient[axis] / 2
    return gradients
