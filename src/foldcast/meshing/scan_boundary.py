"""The boundary of a scan's mesh: even triangles whose sheets neither cross nor touch."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from foldcast.config.mesh import MeshSpec
from foldcast.errors import FoldcastError
from foldcast.meshing import sizing
from foldcast.surface.mesh import Surface
from foldcast.surface.processing.clearance import find_close_pairs, measure_gaps, widen_gaps
from foldcast.surface.processing.intersection_repair import move_without_intersection
from foldcast.surface.processing.remeshing import build_averaging_matrix
from foldcast.surface.processing.resampling import (
    compute_mean_normals,
    project_onto_sheet,
    resample_surface,
)
from foldcast.surface.processing.subdivision import compute_edge_lengths, split_edges
from foldcast.surface.processing.untangling import dilate_vertices, untangle_surface
from foldcast.surface.search.closest_point import find_closest_points
from foldcast.surface.topology import remove_islands

# These lengths are in node spacings. Sulci are opened to beyond the reach of the solver's contact,
# so that the first frame is free of stress. Thinner gyri would be filled with flat tetrahedra.
MIN_SULCUS_WIDTH, MIN_GYRUS_WIDTH, SEARCH_RADIUS = 0.25, 0.45, 0.6
MIN_GAP = 0.21  # That any pair must keep, where the widths above cannot be reached.
MAX_OPENING_ATTEMPTS = 6
MAX_BULGE = 0.2  # The distance of an edge node from its midpoint, in that edge's lengths.
MAX_REPAIR_DISTANCE = 0.5  # In cortical thicknesses, by which a crossing vertex of a scan may move.
MAX_LOST_AREA = 0.01  # The fraction of the scan that may lie further than an edge from the mesh.


class Boundary(NamedTuple):
    """The triangles that gmsh fills, and the positions of all nodes on them."""

    corners: Surface
    """The straight triangles, with V vertices and E edges."""
    nodes: Surface
    """`corners` for linear elements. For quadratic ones its subdivision, with V + E vertices."""
    close_pairs: NDArray[np.int32]
    """The vertices and triangles of `nodes` that face each other, as in `ClosePairs`, (P, 4)."""


def format_location(point: NDArray) -> str:
    """Format a position in the scan's coordinates, (3,), for an error message."""
    return "({:.1f}, {:.1f}, {:.1f}) mm".format(*point)


def build_boundary(spec: MeshSpec, surface: Surface, edge_mm: float) -> Boundary:
    """Resample a closed `surface` with edges of `edge_mm`, for the elements of `spec`.

    Small islands are dropped, and small cavities filled.

    Raises:
        FoldcastError: The surface passes through itself, or has folds that are too fine. The
            message gives their position.
    """
    reference = _repair_crossings(spec, remove_islands(Surface(*surface.arrays)))
    resampled = resample_surface(reference, edge_mm)
    corners, crossing = untangle_surface(resampled, edge_mm)
    _check_fidelity(spec, reference, corners, crossing, edge_mm)
    spacing = sizing.compute_node_spacing(spec)
    corners, close_pairs = _open_gaps(corners, spec.order, spacing)
    nodes = _create_nodes(corners, spec.order)
    if spec.order == 2:
        nodes = _curve_edges(reference, resampled, corners, nodes, edge_mm)
        # An edge may end anywhere between straight and curved, so both states give pairs.
        curved_pairs = find_close_pairs(nodes, SEARCH_RADIUS * spacing).nodes
        close_pairs = np.vstack([close_pairs, curved_pairs])
    return Boundary(corners, nodes, close_pairs)


def _repair_crossings(spec: MeshSpec, surface: Surface) -> Surface:
    """Separate sheets that overlap slightly, as the banks of many tools' pial surfaces do."""
    repaired, crossing = untangle_surface(surface, spec.thickness_mm)
    distances = np.linalg.norm(repaired.points - surface.points, axis=1)
    limit = MAX_REPAIR_DISTANCE * spec.thickness_mm
    if len(crossing) or distances.max() > limit:
        vertex = crossing[0] if len(crossing) else distances.argmax()
        raise FoldcastError(
            f"{spec.surface} cannot be grown: its triangles cross near "
            f"{format_location(surface.points[vertex])}, and moving them by {limit:.2g} mm does "
            "not separate them. Repair the surface there"
        )
    return repaired


def _check_fidelity(
    spec: MeshSpec, reference: Surface, corners: Surface, crossing: NDArray, edge_mm: float
) -> None:
    """Raise FoldcastError if `corners` has `crossing` vertices, or omits part of `reference`."""
    distances = find_closest_points(corners, reference.points).distance
    if len(crossing):
        location = corners.points[crossing[0]]
    elif reference.vertex_areas[distances > edge_mm].sum() > MAX_LOST_AREA * reference.area:
        location = reference.points[distances.argmax()]
    else:
        return
    raise FoldcastError(
        f"{spec.surface} cannot be grown: near {format_location(location)} it is too thin or too "
        f"tightly folded for edges of {edge_mm:.2g} mm. Lower the thickness, or choose a finer "
        "resolution"
    )


def _create_nodes(corners: Surface, order: int) -> Surface:
    return corners if order == 1 else split_edges(corners, np.ones(len(corners.edges), bool))


def _open_gaps(corners: Surface, order: int, spacing_mm: float) -> tuple[Surface, NDArray]:
    """Move `corners` until all nodes have the least widths. Also return the close pairs."""
    averaging = build_averaging_matrix(corners)
    for attempt in range(1, MAX_OPENING_ATTEMPTS + 1):
        corners, pairs, blocked = _widen_close_pairs(corners, order, spacing_mm)
        if not len(blocked) or attempt == MAX_OPENING_ATTEMPTS:
            break
        # A vertex is wedged between sheets there, so the patch is smoothed.
        patch, points = dilate_vertices(averaging, blocked, attempt // 2), corners.points.copy()
        points[patch] += 0.5 * (averaging[patch] @ points - points[patch])
        smoothed, crossing = untangle_surface(
            Surface(points, corners.triangles), order * spacing_mm
        )
        corners = corners if len(crossing) else smoothed
    return corners, pairs


def _widen_close_pairs(
    corners: Surface, order: int, spacing_mm: float
) -> tuple[Surface, NDArray, NDArray]:
    """Return the moved `corners`, the close pairs, and the corners of gaps that stay narrow."""
    nodes = _create_nodes(corners, order)
    pairs, is_solid = find_close_pairs(nodes, SEARCH_RADIUS * spacing_mm)
    widths = spacing_mm * np.where(is_solid, MIN_GYRUS_WIDTH, MIN_SULCUS_WIDTH)
    parents = np.arange(len(corners.points)).repeat(2).reshape(-1, 2)
    parents = np.vstack([parents, corners.edges])[: len(nodes.points)]
    gaps = measure_gaps(nodes.arrays[0], pairs)
    for _ in range(3):
        if (gaps > 0.95 * widths).all():
            break
        is_near = gaps < widths + 0.15 * spacing_mm
        targets = widen_gaps(corners.arrays[0], parents, pairs[is_near], widths[is_near])
        corners = move_without_intersection(corners, targets)
        gaps = measure_gaps(corners.points[parents].mean(axis=1), pairs)
    return corners, pairs, np.unique(parents[pairs[gaps < MIN_GAP * spacing_mm]])


def _curve_edges(
    reference: Surface, resampled: Surface, corners: Surface, nodes: Surface, edge_mm: float
) -> Surface:
    """Give the edges of `corners` the bulge that `reference` has over those of `resampled`."""
    edges = corners.edges
    midpoints = resampled.points[edges].mean(axis=1)
    normals = compute_mean_normals(resampled)[edges].mean(axis=1)
    bulges = project_onto_sheet(reference, midpoints, normals, edge_mm) - midpoints
    limits = MAX_BULGE * compute_edge_lengths(corners)
    bulges *= (limits / np.maximum(np.linalg.norm(bulges, axis=1), limits))[:, None]
    points = nodes.points.copy()
    points[len(corners.points) :] += bulges
    return Surface(points, nodes.triangles)
