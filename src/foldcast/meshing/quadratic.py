"""Edge nodes for straight tetrahedra, and the validity of curved ones."""

from functools import reduce
from itertools import combinations_with_replacement, permutations

import numpy as np
from numpy.typing import NDArray

from foldcast.jit.decorators import jit_kernel
from foldcast.jit.vec3 import cross, dot, load_vec3
from foldcast.meshing import element
from foldcast.meshing.volume import compute_signed_volumes
from foldcast.surface.mesh import Surface
from foldcast.surface.processing.clearance import measure_gaps
from foldcast.surface.search.self_intersection import IntersectionSearch

MIN_JACOBIAN_RATIO = 0.3  # Of a curved element's local volume, over that of the straight one.
_STRAIGHTENING_FACTORS = (0.7, 0.6, 0.5, 0.5, 0.0)  # On a bulge, each time it is invalid.
_CORNER_GRADIENTS = element.evaluate_shape_gradients(2, np.eye(4))
# The three corners of each cubic Bernstein polynomial, in all their orders, (20, 6, 3).
_BERNSTEIN_CORNERS = np.array(
    [list(permutations(corners)) for corners in combinations_with_replacement(range(4), 3)]
)


def add_edge_nodes(
    points: NDArray, cells: NDArray, first_edges: NDArray
) -> tuple[NDArray, NDArray]:
    """Make straight quadratic tetrahedra of linear ones.

    Args:
        points: The corners in mm, (N, 3).
        cells: Their indices, (C, 4).
        first_edges: The edges that get the nodes from N on, in this order, (E, 2).

    Returns:
        The positions of all nodes, and the cells, (C, 10).
    """
    ends = np.vstack([first_edges, cells[:, element.EDGES].reshape(-1, 2)], dtype=np.int32)
    indices, edges = _number_edges(ends, len(points))
    midpoints = (points[edges[:, 0]] + points[edges[:, 1]]) / 2
    edge_nodes = len(points) + indices[len(first_edges) :].reshape(-1, 6)
    return np.vstack([points, midpoints]), np.hstack([cells, edge_nodes])


def compute_jacobian_bounds(points: NDArray, cells: NDArray) -> NDArray[np.float64]:
    """Bound from below the Jacobian anywhere in each quadratic cell, over the straight cell's.

    The determinant is a cubic, which is nowhere below its least Bernstein coefficient.

    Args:
        points: Node positions, (N, 3).
        cells: Their indices, (C, 10).
    """
    bounds = _find_least_coefficients(points, cells, _CORNER_GRADIENTS, _BERNSTEIN_CORNERS)
    return bounds / (6 * compute_signed_volumes(points, cells))


def straighten_invalid_elements(
    points: NDArray,
    cells: NDArray,
    triangles: NDArray,
    close_pairs: NDArray | None = None,
    min_gap_mm: float = 0.0,
) -> None:
    """Move edge nodes towards their midpoints where curved cells degenerate, cross or touch.

    Args:
        points: Node positions in mm, (N, 3), updated in place.
        cells: Quadratic tetrahedra, (C, 10), which are valid when straight.
        triangles: The curved surface, subdivided at its edge nodes, (F, 3).
        close_pairs: Nodes and triangles, (P, 4), that must stay `min_gap_mm` apart.
        min_gap_mm: See `close_pairs`.
    """
    is_curved = np.zeros(len(points), bool)
    is_curved[triangles] = True
    is_curved[cells[:, :4]] = False
    cells = _select_rows(cells, is_curved)
    midpoints = points.copy()
    for edge_nodes, (first, second) in zip(cells.T[4:], cells.T[element.EDGES], strict=True):
        midpoints[edge_nodes] = (points.take(first, axis=0) + points.take(second, axis=0)) / 2
    search, is_moved = IntersectionSearch(Surface(points, triangles)), is_curved
    pairs = np.empty((0, 4), np.int32) if close_pairs is None else close_pairs
    counts = np.zeros(len(points), int)
    while is_moved.any():
        is_invalid = np.zeros(len(points), bool)
        moved_cells, moved_pairs = (_select_rows(rows, is_moved) for rows in (cells, pairs))
        is_invalid[
            moved_cells[compute_jacobian_bounds(points, moved_cells) < MIN_JACOBIAN_RATIO]
        ] = True
        is_invalid[moved_pairs[measure_gaps(points, moved_pairs) < min_gap_mm]] = True
        is_invalid[triangles[search.find_pairs(is_moved)]] = True
        is_moved = is_invalid & is_curved & (counts < len(_STRAIGHTENING_FACTORS))
        nodes = np.flatnonzero(is_moved)
        factors = np.take(_STRAIGHTENING_FACTORS, counts[nodes])[:, None]
        points[nodes] = midpoints[nodes] + factors * (points[nodes] - midpoints[nodes])
        search.points[nodes] = points[nodes]
        counts[nodes] += 1


def _select_rows(rows: NDArray, is_marked: NDArray[np.bool_]) -> NDArray:
    """Return the `rows` of node indices that hold a marked node. `any` is slow on a short axis."""
    return rows.compress(reduce(np.logical_or, map(is_marked.take, rows.T)), axis=0)


@jit_kernel
def _number_edges(ends: NDArray, node_count: int) -> tuple[NDArray, NDArray]:
    """Number the undirected edges `ends`, (R, 2), by first occurrence, with linked lists.

    Returns:
        The edge of each row, (R,), and each edge's nodes, (E, 2).
    """
    first, following = np.full(node_count, -1, np.int32), np.empty(len(ends), np.int32)
    indices, edges, count = np.empty(len(ends), np.int32), np.empty_like(ends), 0
    for row in range(len(ends)):
        low, high = min(ends[row, 0], ends[row, 1]), max(ends[row, 0], ends[row, 1])
        edge = first[low]
        while edge >= 0 and edges[edge, 1] != high:
            edge = following[edge]
        if edge < 0:
            edge, count = count, count + 1
            edges[edge, 0], edges[edge, 1] = low, high
            following[edge], first[low] = first[low], edge
        indices[row] = edge
    return indices, edges[:count]


@jit_kernel
def _find_least_coefficients(
    points: NDArray, cells: NDArray, gradients: NDArray, corners: NDArray
) -> NDArray:
    """Return the least Bernstein coefficient of each cell's Jacobian determinant, (C,).

    The Jacobian is linear, so each coefficient is a mean of determinants that take their three
    rows from its values at three corners.
    """
    least, rows = np.full(len(cells), np.inf), np.empty((12, 3))
    for cell in range(len(cells)):
        rows[:] = 0
        for node in range(10):
            for row in range(12):
                for axis in range(3):
                    rows[row, axis] += (
                        gradients[row // 3, row % 3, node] * points[cells[cell, node], axis]
                    )
        for polynomial in range(20):
            total = 0.0
            for order in range(6):
                i, j, k = (
                    corners[polynomial, order, 0],
                    corners[polynomial, order, 1],
                    corners[polynomial, order, 2],
                )
                total += dot(
                    load_vec3(rows, 3 * i),
                    cross(load_vec3(rows, 3 * j + 1), load_vec3(rows, 3 * k + 2)),
                )
            least[cell] = min(least[cell], total / 6)
    return least
