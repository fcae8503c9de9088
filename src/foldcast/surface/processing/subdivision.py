"""Conforming subdivision of a triangle mesh at the midpoints of chosen edges."""

import numpy as np
from numpy.typing import NDArray

from foldcast.surface.mesh import Surface

# A triangle's nodes are its corners 0 to 2, and the midpoints 3 to 5 of the edges that follow them.
# Bit i of an index is set if edge i is split.
_TRIANGLES_BY_PATTERN = (
    ((0, 1, 2),),
    ((0, 3, 2), (3, 1, 2)),
    ((0, 1, 4), (0, 4, 2)),
    ((3, 1, 4), (0, 3, 4), (0, 4, 2)),
    ((0, 1, 5), (5, 1, 2)),
    ((0, 3, 5), (3, 1, 2), (3, 2, 5)),
    ((5, 4, 2), (0, 1, 4), (0, 4, 5)),
    ((0, 3, 5), (3, 1, 4), (5, 4, 2), (3, 4, 5)),
)


def compute_edge_lengths(surface: Surface) -> NDArray[np.float64]:
    """Return the length in mm of each of `surface.edges`, (E,)."""
    first, second = surface.edges.T
    spans = surface.points.take(second, axis=0) - surface.points.take(first, axis=0)
    return np.sqrt(np.einsum("ij,ij->i", spans, spans))


def split_edges(surface: Surface, is_split: NDArray[np.bool_]) -> Surface:
    """Insert a vertex at the midpoint of some edges, which leaves the geometry unchanged.

    Args:
        surface: The mesh, with V vertices.
        is_split: A mask over `surface.edges`, (E,).

    Returns:
        The mesh whose vertices are the V old ones, and then the midpoints in the edges' order.
    """
    count, edges = len(surface.points), surface.edges
    edge_indices = np.searchsorted(edges[:, 0] * count + edges[:, 1], surface.edge_keys)
    nodes = np.hstack([surface.triangles, (count - 1 + np.cumsum(is_split))[edge_indices]])
    patterns = is_split[edge_indices] @ (1, 2, 4)
    triangles = [
        nodes[patterns == pattern][:, local_triangles].reshape(-1, 3)
        for pattern, local_triangles in enumerate(_TRIANGLES_BY_PATTERN)
    ]
    midpoints = surface.points[edges[is_split]].mean(axis=1)
    return Surface(np.vstack([surface.points, midpoints]), np.vstack(triangles))


def split_long_edges(surface: Surface, max_length_mm: float) -> Surface:
    """Bisect the edges of `surface` until none is longer than `max_length_mm`."""
    while (is_long := compute_edge_lengths(surface) > max_length_mm).any():
        surface = split_edges(surface, is_long)
    return surface
