"""Separation of sheets of a closed surface that pass through each other.

The two banks of a sulcus must retreat into the solid, and the two faces of a thin gyrus away from
it. Locally the cases look alike, so the winding number on either side tells them apart.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from foldcast.jit.decorators import jit_kernel
from foldcast.jit.vec3 import cross, load_vec3, subtract_vec3
from foldcast.surface.mesh import Surface
from foldcast.surface.processing.remeshing import build_averaging_matrix
from foldcast.surface.search.self_intersection import IntersectionSearch

MAX_ITERATIONS, MAX_STEP_COUNT = 48, 8
STEP, PROBE_DISTANCE = 0.03, 0.5  # In units of `scale_mm`.


def untangle_surface(surface: Surface, scale_mm: float) -> tuple[Surface, NDArray[np.intp]]:
    """Move the vertices of intersecting triangles apart in small steps, while smoothing them.

    Args:
        surface: A closed surface.
        scale_mm: About an edge's length. Overlaps of up to half of this are resolved.

    Returns:
        The moved surface, and the vertices of the triangles that still intersect.
    """
    search, triangles = IntersectionSearch(surface), surface.triangles
    points, crossing = search.points, np.unique(triangles[search.find_pairs()])
    if not len(crossing):
        return surface, crossing
    averaging, counts = build_averaging_matrix(surface), np.zeros(len(points), int)
    moving = crossing
    for iteration in range(MAX_ITERATIONS):
        current = Surface(points, triangles)
        candidates = dilate_vertices(averaging, np.union1d(moving, crossing), 3)
        is_buried, directions = _probe_vertices(current, candidates, scale_mm)
        is_moving = is_buried | np.isin(candidates, crossing)
        moving = candidates[is_moving]
        points[moving] += STEP * scale_mm * directions[is_moving]
        counts[crossing] += 1
        # Where small steps fail, the surface is folded over, so a growing patch is smoothed.
        folded = crossing[counts[crossing] > MAX_STEP_COUNT]
        folded = dilate_vertices(averaging, folded, iteration // MAX_STEP_COUNT)
        for vertices, weight in ((crossing, 0.1), (folded, 0.5)):
            points[vertices] += weight * (averaging[vertices] @ points - points[vertices])
        pairs = search.find_pairs(np.concatenate([moving, folded]))
        if not len(crossing := np.unique(triangles[pairs])):
            break
    return Surface(points, triangles), crossing


def compute_winding_numbers(surface: Surface, queries: NDArray) -> NDArray[np.int64]:
    """Count how often a closed `surface` encloses each of `queries`, (Q, 3): 1 in a plain solid."""
    order, numbers = np.argsort(queries[:, 0]), np.empty(len(queries), np.int64)
    numbers[order] = _count_ray_crossings(*surface.arrays, np.ascontiguousarray(queries[order].T))
    return numbers


def dilate_vertices(adjacency: sparse.csr_array, vertices: NDArray, ring_count: int) -> NDArray:
    """Return the indices within `ring_count` edges of `vertices`, in the graph `adjacency`."""
    for _ in range(ring_count):
        vertices = np.union1d(vertices, adjacency[vertices].indices)
    return vertices


def _probe_vertices(
    surface: Surface, vertices: NDArray, scale_mm: float
) -> tuple[NDArray, NDArray]:
    """Classify `vertices`, (N,), by the winding numbers along their normals.

    Returns:
        Whether each has passed through another sheet, (N,), and the direction in which to retreat,
        (N, 3): inward between two solids, outward between two voids, and otherwise none.
    """
    normals = surface.vertex_normals[vertices]
    heights = scale_mm * np.array([PROBE_DISTANCE, -PROBE_DISTANCE, 1e-4, -1e-4])
    probes = surface.points[vertices] + heights[:, None, None] * normals
    numbers = compute_winding_numbers(surface, probes.reshape(-1, 3)).reshape(4, -1)
    sides = 1 - (numbers[:2] > 0).sum(axis=0)
    return (numbers[2] < 0) | (numbers[3] > 1), sides[:, None] * normals


@jit_kernel
def _count_ray_crossings(points: NDArray, triangles: NDArray, queries: NDArray) -> NDArray:
    """Count with signs the triangles above each of `queries`, (3, Q), which are sorted by x."""
    counts = np.zeros(queries.shape[1], np.int64)
    for triangle in range(len(triangles)):
        i, j, k = load_vec3(triangles, triangle)
        a, b, c = load_vec3(points, i), load_vec3(points, j), load_vec3(points, k)
        low, high = min(a[1], b[1], c[1]), max(a[1], b[1], c[1])
        query, limit = np.searchsorted(queries[0], min(a[0], b[0], c[0])), max(a[0], b[0], c[0])
        while query < len(counts) and queries[0, query] <= limit:
            if low <= queries[1, query] <= high:
                origin = queries[0, query], queries[1, query], queries[2, query]
                p, q, r = (
                    subtract_vec3(a, origin),
                    subtract_vec3(b, origin),
                    subtract_vec3(c, origin),
                )
                u, v, w = cross(q, r)[2], cross(r, p)[2], cross(p, q)[2]
                height = u * p[2] + v * q[2] + w * r[2]
                counts[query] += int(min(u, v, w, height) > 0) - int(max(u, v, w, height) < 0)
            query += 1
    return counts
