"""Isotropic remeshing of a closed or open surface to an exact number of vertices.

The surface is refined beyond the target, and then coarsened by edge collapses and flips, so the
result depends little on the input's mesh. The half-edge kernels need a closed mesh, so a boundary
is joined to one vertex at infinity, at which they change nothing.
"""

import numpy as np
from numpy.typing import NDArray

from foldcast.errors import FoldcastError
from foldcast.surface.mesh import Surface, normalise_vectors
from foldcast.surface.processing.half_edges import compact_half_edges, find_twins
from foldcast.surface.processing.remeshing import collapse_short_edges, flip_non_delaunay_edges
from foldcast.surface.processing.subdivision import (
    compute_edge_lengths,
    split_edges,
    split_long_edges,
)
from foldcast.surface.topology import extract_submesh, mark_boundary_edges, pair_half_edges

REFINED_EDGE_RATIO = 0.7  # The longest edge before coarsening, over the target's mean edge.
MAX_COLLAPSE_FRACTION = 0.5  # The edges that one pass may collapse, over the vertex count.
RELATIVE_JITTER = 1e-9  # It separates the equal edge lengths of a regular grid.
BOUNDARY_WEIGHT = 1e6  # Of a boundary vertex in a collapse. A corner has its square.
CORNER_COSINE = 0.8  # The boundary turns by more than this angle at a corner.


def refine_surface(surface: Surface, vertex_count: int) -> Surface:
    """Bisect edges until `surface` has several times `vertex_count` vertices, everywhere."""
    edge_length = np.sqrt(surface.area / (0.75**0.5 * vertex_count))
    return split_long_edges(surface, REFINED_EDGE_RATIO * edge_length)


def remesh_to_size(surface: Surface, vertex_count: int, rng: np.random.Generator) -> Surface:
    """Remesh `surface` uniformly, keeping its topology, its boundary and the boundary's corners.

    Args:
        surface: A consistently wound manifold.
        vertex_count: The result's number of vertices. They lie near `surface`, not exactly on it.
        rng: The source of the order of collapses.

    Raises:
        FoldcastError: `surface` is not a manifold, or cannot be coarsened that far.
    """
    surface = refine_surface(surface, vertex_count)
    points, tails, weights = _close_boundary(surface, rng)
    twins, blocked_count = find_twins(tails, len(points)), 0
    count = len(np.unique(surface.triangles))
    while count > vertex_count:
        lengths = _compute_finite_lengths(points, tails, twins)
        rank = min(count - vertex_count, int(MAX_COLLAPSE_FRACTION * count)) + blocked_count
        if rank >= len(lengths):
            raise FoldcastError(f"the surface cannot be remeshed to only {vertex_count} vertices")
        limit, half_edge_count = np.partition(lengths, rank)[rank], len(tails)
        collapse_short_edges(points, tails, twins, weights, limit, np.inf)
        tails, twins = compact_half_edges(tails, twins)
        flip_non_delaunay_edges(points, tails, twins, -np.inf)
        count -= (half_edge_count - len(tails)) // 6
        # The shortest edges may be those that cannot collapse.
        blocked_count = blocked_count if len(tails) < half_edge_count else 2 * blocked_count + 1
    flip_non_delaunay_edges(points, tails, twins, -np.inf)
    triangles = tails.reshape(-1, 3).astype(np.int32)
    coarse, _ = extract_submesh(Surface(points, triangles), triangles.max(axis=1) < len(points) - 1)
    is_split = np.zeros(len(coarse.edges), bool)
    is_split[np.argsort(-compute_edge_lengths(coarse))[: vertex_count - count]] = True
    return split_edges(coarse, is_split)


def _close_boundary(surface: Surface, rng: np.random.Generator) -> tuple[NDArray, NDArray, NDArray]:
    """Return the points, the shuffled half-edges and the collapse weights of the closed mesh."""
    triangles, is_boundary = surface.triangles, mark_boundary_edges(surface)
    tails, heads = triangles[is_boundary], triangles[:, [1, 2, 0]][is_boundary]
    if pair_half_edges(surface)[1].any() or len(np.unique(tails)) < len(tails):
        raise FoldcastError("the surface is not a manifold, so it cannot be remeshed")
    jitter = rng.normal(0, RELATIVE_JITTER * np.sqrt(surface.area), surface.points.shape)
    points = np.vstack([surface.points + jitter, np.full(3, np.inf)])
    incoming = np.zeros_like(points)
    incoming[heads] = outgoing = normalise_vectors(points[heads] - points[tails])
    is_corner = np.einsum("ij,ij->i", incoming[tails], outgoing) < CORNER_COSINE
    weights = np.ones(len(points))
    weights[tails] = BOUNDARY_WEIGHT ** (1 + is_corner)
    cap = np.column_stack([heads, tails, np.full_like(tails, len(points) - 1)])
    closed = np.vstack([triangles, cap])
    return points, closed[rng.permutation(len(closed))].astype(np.uint32).ravel(), weights


def _compute_finite_lengths(points: NDArray, tails: NDArray, twins: NDArray) -> NDArray:
    """Return the length of each edge that does not end at infinity."""
    edges = np.flatnonzero(twins > np.arange(len(twins)))
    spans = points.take(tails[edges], axis=0) - points.take(tails[twins[edges]], axis=0)
    lengths = np.sqrt(np.einsum("ij,ij->i", spans, spans))
    return lengths[np.isfinite(lengths)]
