"""The gaps between vertices and nearby triangles of one surface, and their widening."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from foldcast.jit.decorators import jit_inline, jit_kernel
from foldcast.jit.vec3 import Vec3, add_scaled_vec3, cross, dot, load_vec3, subtract_vec3
from foldcast.surface.mesh import Surface
from foldcast.surface.search.bvh import STACK_SIZE, build_bvh
from foldcast.surface.search.triangle_distance import project_onto_triangle

SWEEP_COUNT = 12


class ClosePairs(NamedTuple):
    """Vertices and triangles that are near each other."""

    nodes: NDArray[np.int32]
    """A vertex, and the three corners of a triangle that it is not a corner of, (P, 4)."""
    is_solid: NDArray[np.bool_]
    """Whether the gap lies inside the surface, as in a thin gyrus, (P,)."""


def find_close_pairs(surface: Surface, radius_mm: float) -> ClosePairs:
    """Find each vertex of `surface` that is within `radius_mm` of another vertices' triangle."""
    bvh = build_bvh(surface, leaf_size=4)
    points, triangles = surface.arrays[0], surface.arrays[1].take(bvh.order, axis=0)
    # Vertices in the order of the BVH's triangles visit the same nodes one after another.
    ranks = np.zeros(len(points), np.int64)
    ranks[triangles] = np.arange(len(triangles))[:, None]
    rows = _search_pairs(points, triangles, *bvh[:3], np.argsort(ranks), radius_mm)
    return ClosePairs(rows[:, :4].copy(), rows[:, 4].astype(bool))


@jit_kernel
def measure_gaps(points: NDArray, nodes: NDArray) -> NDArray:
    """Return the width in mm, (P,), of each pair of `ClosePairs.nodes`, at `points`, (V, 3)."""
    widths = np.empty(len(nodes))
    for pair in range(len(nodes)):
        gap = project_onto_triangle(
            load_vec3(points, nodes[pair, 0]),
            load_vec3(points, nodes[pair, 1]),
            load_vec3(points, nodes[pair, 2]),
            load_vec3(points, nodes[pair, 3]),
        )[0]
        widths[pair] = np.sqrt(dot(gap, gap))
    return widths


@jit_kernel
def widen_gaps(points: NDArray, parents: NDArray, nodes: NDArray, widths: NDArray) -> NDArray:
    """Push the two sides of each narrow gap apart equally, by Gauss-Seidel sweeps.

    Args:
        points: The control points in mm, (V, 3).
        parents: Each vertex is midway between these two control points, which may be equal, (N, 2).
        nodes: `ClosePairs.nodes` of those N vertices, (P, 4).
        widths: The least width in mm of each pair, (P,).

    Returns:
        The moved control points, (V, 3).
    """
    points = points.copy()
    for _ in range(SWEEP_COUNT):
        for pair in range(len(nodes)):
            gap, u, v = project_onto_triangle(
                _load_midpoint(points, parents, nodes[pair, 0]),
                _load_midpoint(points, parents, nodes[pair, 1]),
                _load_midpoint(points, parents, nodes[pair, 2]),
                _load_midpoint(points, parents, nodes[pair, 3]),
            )
            width = np.sqrt(dot(gap, gap))
            if width == 0 or width >= widths[pair]:
                continue
            # A limited step does not carry a vertex through a third sheet.
            step = min(1.02 * widths[pair] - width, 0.3 * widths[pair]) / (3 * width)
            for corner in range(4):
                weight = (1.0, u + v - 1, -u, -v)[corner]
                for side in range(2):
                    for axis in range(3):
                        points[parents[nodes[pair, corner], side], axis] += (
                            step * weight * gap[axis]
                        )
    return points


@jit_inline
def _load_midpoint(points: NDArray, parents: NDArray, node: int) -> Vec3:
    first, second = load_vec3(points, parents[node, 0]), load_vec3(points, parents[node, 1])
    return add_scaled_vec3(first, 0.5, subtract_vec3(second, first))


@jit_kernel
def _search_pairs(
    points: NDArray,
    triangles: NDArray,
    boxes: NDArray,
    first_child: NDArray,
    spans: NDArray,
    vertices: NDArray,
    radius: float,
) -> NDArray:
    """Traverse the BVH for each of `vertices`. A row of the result, (P, 5), joins both fields."""
    rows, stack = [np.int32(0) for _ in range(0)], np.empty(STACK_SIZE, np.int32)
    for vertex in vertices:
        point, stack[0], size = load_vec3(points, vertex), 0, 1
        while size:
            size -= 1
            node, excess = stack[size], 0.0
            for axis in range(3):
                excess += (
                    max(boxes[node, axis] - point[axis], point[axis] - boxes[node, axis + 3], 0.0)
                    ** 2
                )
            if excess >= radius**2:
                continue
            if first_child[node] >= 0:
                stack[size], stack[size + 1] = first_child[node], first_child[node] + 1
                size += 2
                continue
            for triangle in range(spans[node, 0], spans[node, 1]):
                i, j, k = load_vec3(triangles, triangle)
                if (vertex == i) | (vertex == j) | (vertex == k):
                    continue
                a, b, c = load_vec3(points, i), load_vec3(points, j), load_vec3(points, k)
                gap = project_onto_triangle(point, a, b, c)[0]
                if dot(gap, gap) < radius**2:
                    normal = cross(subtract_vec3(b, a), subtract_vec3(c, a))
                    is_solid = dot(gap, normal) < -0.8 * np.sqrt(
                        dot(gap, gap) * dot(normal, normal)
                    )
                    for value in (np.int32(vertex), i, j, k, np.int32(is_solid)):
                        rows.append(value)
    return np.array(rows).reshape(-1, 5)
