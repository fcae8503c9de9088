"""Isotropic remeshing of a closed surface by edge collapses, flips and tangential relaxation.

The topology is preserved. `half_edges` describes the arrays `tails` and `twins`.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from foldcast.jit.decorators import jit_inline
from foldcast.jit.vec3 import Vec3, add_scaled_vec3, cross, dot, load_vec3, subtract_vec3
from foldcast.surface.mesh import Surface
from foldcast.surface.processing.half_edges import (
    compact_half_edges,
    find_twins,
    get_next,
    get_previous,
    jit_half_edge,
    link_twins,
)
from foldcast.surface.topology import extract_submesh

# Edges shorter than these fractions of the target are collapsed, one tuple between relaxations.
COLLAPSE_SCHEDULE = ((0.1, 0.25, 0.4, 0.55), (0.65, 0.72), (0.75,), ())
MAX_EDGE_RATIO = 1.55  # No collapse makes an edge longer than this multiple of the target.


def coarsen_surface(surface: Surface, edge_mm: float) -> Surface:
    """Remesh a closed `surface`, whose edges are mostly shorter, to edges of about `edge_mm`."""
    for length_ratios in COLLAPSE_SCHEDULE:
        points, tails = surface.arrays[0].copy(), surface.arrays[1].astype(np.uint32).ravel()
        twins, weights = find_twins(tails, len(points)), np.ones(len(points))
        for length_ratio in length_ratios:
            collapse_short_edges(
                points, tails, twins, weights, length_ratio * edge_mm, MAX_EDGE_RATIO * edge_mm
            )
            tails, twins = compact_half_edges(tails, twins)
            flip_non_delaunay_edges(points, tails, twins, -np.inf)
        flip_non_delaunay_edges(points, tails, twins, -np.inf)
        surface = _relax_tangentially(
            extract_submesh(Surface(points, tails.reshape(-1, 3)), np.arange(len(tails) // 3))[0]
        )
    return surface


def build_averaging_matrix(surface: Surface) -> sparse.csr_array:
    """Build the matrix, (V, V), that averages each vertex's neighbours on a closed `surface`."""
    offsets, link_edges = surface.one_rings
    counts = np.diff(offsets)
    return sparse.csr_array((np.repeat(1 / counts, counts), link_edges[:, 0], offsets))


def project_to_tangent_plane(vectors: NDArray, normals: NDArray) -> NDArray[np.float64]:
    """Remove from `vectors`, (N, 3), their components along the unit `normals`, (N, 3)."""
    return vectors - normals * np.einsum("ij,ij->i", vectors, normals)[:, None]


def _relax_tangentially(surface: Surface) -> Surface:
    """Move each vertex tangentially towards the area-weighted centroid of its neighbours."""
    averaging = build_averaging_matrix(surface)
    points = surface.points
    areas = surface.vertex_areas[:, None]
    for _ in range(2):
        centres = averaging @ (areas * points) / (averaging @ areas)
        points = points + 0.7 * project_to_tangent_plane(centres - points, surface.vertex_normals)
    return Surface(points, surface.triangles)


@jit_half_edge
def collapse_short_edges(
    points: NDArray,
    tails: NDArray,
    twins: NDArray,
    weights: NDArray,
    min_length: float,
    max_length: float,
) -> None:
    """Collapse short edges to the weighted means of their ends, in one pass.

    Args:
        points: Vertex positions in mm, (V, 3), updated in place.
        tails, twins: The half-edge arrays, (3 F,), updated in place.
        weights: Positive, (V,), updated in place: a merged vertex keeps the larger one.
        min_length: The length in mm below which an edge is collapsed.
        max_length: The length in mm that no resulting edge may exceed.
    """
    for index in range(len(tails)):
        edge, twin = np.uint32(index), twins[index]
        if twin <= edge:
            continue
        a, b = tails[edge], tails[twin]
        span = subtract_vec3(load_vec3(points, b), load_vec3(points, a))
        if dot(span, span) >= min_length**2 or _count_shared_neighbours(tails, twins, edge) != 2:
            continue
        middle = add_scaled_vec3(load_vec3(points, a), weights[b] / (weights[a] + weights[b]), span)
        if _is_invalid_move(points, tails, twins, edge, middle, max_length) or _is_invalid_move(
            points, tails, twins, twin, middle, max_length
        ):
            continue
        points[a, 0], points[a, 1], points[a, 2] = middle
        weights[a] = max(weights[a], weights[b])
        outgoing = twins[get_previous(twin)]
        while outgoing != twin:
            tails[outgoing], outgoing = a, twins[get_previous(outgoing)]
        for side in (edge, twin):
            link_twins(twins, twins[get_next(side)], twins[get_previous(side)])
            twins[side] = twins[get_next(side)] = twins[get_previous(side)] = 0


@jit_inline
def _count_shared_neighbours(tails: NDArray, twins: NDArray, edge: np.uint32) -> int:
    """Count the vertices adjacent to both ends of `edge`, or return 0 on a tetrahedron.

    A collapse preserves the topology if the count is 2 (the link condition).
    """
    shared_count, pair_count, outgoing = 0, 0, twins[get_previous(edge)]
    while outgoing != edge:
        other = twins[get_previous(twins[edge])]
        while other != twins[edge]:
            shared_count += tails[get_next(other)] == tails[get_next(outgoing)]
            pair_count, other = pair_count + 1, twins[get_previous(other)]
        outgoing = twins[get_previous(outgoing)]
    return shared_count if pair_count > 4 else 0


@jit_inline
def _is_invalid_move(
    points: NDArray,
    tails: NDArray,
    twins: NDArray,
    edge: np.uint32,
    position: Vec3,
    max_length: float,
) -> bool:
    """Test whether moving the tail of `edge` to `position` would degrade an incident triangle.

    That is, rotate its normal by more than 73 degrees or make an edge longer than `max_length`.
    """
    old, outgoing = load_vec3(points, tails[edge]), twins[get_previous(edge)]
    while twins[get_previous(outgoing)] != edge:
        b = load_vec3(points, tails[get_next(outgoing)])
        c = load_vec3(points, tails[get_previous(outgoing)])
        before = cross(subtract_vec3(b, old), subtract_vec3(c, old))
        after = cross(subtract_vec3(b, position), subtract_vec3(c, position))
        if (
            _compute_cosine(before, after) < 0.3
            or dot(subtract_vec3(b, position), subtract_vec3(b, position)) > max_length**2
        ):
            return True
        outgoing = twins[get_previous(outgoing)]
    return False


@jit_inline
def _compute_cosine(a: Vec3, b: Vec3) -> float:
    """Return the cosine of the angle between `a` and `b`, or 0 if either is zero."""
    return dot(a, b) / np.sqrt(dot(a, a) * dot(b, b) + 1e-300)


@jit_half_edge
def flip_non_delaunay_edges(
    points: NDArray, tails: NDArray, twins: NDArray, crease_cosine: float
) -> None:
    """Flip each edge whose opposite angles sum to over 180 degrees, unless that makes a crease.

    `points` are in mm, (V, 3). The half-edge arrays `tails` and `twins` are updated in place.
    An edge is kept if the cosine between its triangles' normals is below `crease_cosine`, unless
    one of them is nearly degenerate.
    """
    for index in range(len(tails)):
        edge, twin = np.uint32(index), twins[index]
        if twin <= edge:
            continue
        left, right = tails[get_previous(edge)], tails[get_previous(twin)]
        a, b = load_vec3(points, tails[edge]), load_vec3(points, tails[twin])
        c, d = load_vec3(points, left), load_vec3(points, right)
        ca, cb = subtract_vec3(a, c), subtract_vec3(b, c)
        da, db = subtract_vec3(a, d), subtract_vec3(b, d)
        if min(dot(ca, cb), dot(da, db)) >= 0:  # Neither angle is obtuse.
            continue
        if not _compute_cosine(ca, cb) + _compute_cosine(da, db) <= -1e-3:  # NaN at infinity
            continue
        before = _compute_cosine(cross(ca, cb), cross(db, da))
        if before < crease_cosine and min(_compute_cosine(ca, cb), _compute_cosine(da, db)) > -0.7:
            continue
        after = _compute_cosine(
            cross(subtract_vec3(d, a), subtract_vec3(c, a)),
            cross(subtract_vec3(c, b), subtract_vec3(d, b)),
        )
        outgoing = twins[get_next(edge)]
        while outgoing != get_previous(edge) and tails[get_next(outgoing)] != right:
            outgoing = twins[get_previous(outgoing)]
        if after < min(before, 0.5) or outgoing != get_previous(edge):
            continue
        tails[get_next(edge)], tails[get_next(twin)] = right, left
        beyond_edge, beyond_twin = twins[get_next(edge)], twins[get_next(twin)]
        link_twins(twins, edge, beyond_twin)
        link_twins(twins, twin, beyond_edge)
        link_twins(twins, get_next(edge), get_next(twin))
