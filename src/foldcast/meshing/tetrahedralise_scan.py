"""Tetrahedralisation of a scan: its resampled boundary is filled by gmsh, and then curved."""

import tempfile
from dataclasses import replace
from pathlib import Path

import gmsh
import numpy as np
from numpy.typing import NDArray

from foldcast.config.mesh import MeshSpec
from foldcast.errors import FoldcastError
from foldcast.meshing import sizing
from foldcast.meshing.gmsh_session import open_gmsh_session, read_gmsh_mesh
from foldcast.meshing.quadratic import add_edge_nodes, straighten_invalid_elements
from foldcast.meshing.scan_boundary import MIN_GAP, Boundary, build_boundary
from foldcast.meshing.scan_cortex import (
    ScanAnatomy,
    load_anatomy,
    map_scan_cortex,
)
from foldcast.meshing.size_field import set_size_field
from foldcast.meshing.volume import VolumeMesh, renumber_mesh
from foldcast.surface.search.closest_point import find_closest_points

# In nominal thicknesses, the depths between which the finest elements follow a scan's own
# interface. Nearer to the surface, they would form slivers with its larger triangles.
BAND_DEPTHS = (0.8, 2.0)


def tetrahedralise_scan(spec: MeshSpec, anatomy: ScanAnatomy | None = None) -> VolumeMesh:
    """Fill a scan with graded tetrahedra, and sample its cortex at their surface.

    The surface is resampled, because a scan's own triangles are too uneven for explicit time steps.

    Args:
        spec: The element order and sizes.
        anatomy: The scan's surfaces. By default they are read from `spec.surface`.

    Raises:
        FoldcastError: The scan cannot be meshed. The message gives the position and the cause.
    """
    anatomy = anatomy or load_anatomy(spec)
    edge_mm = float(sizing.compute_edge_length(spec, np.zeros(1))[0])
    boundary = build_boundary(spec, anatomy.outer, edge_mm)
    points, cells = _fill_boundary(spec, boundary, _compute_depth_scales(spec, anatomy, boundary))
    triangles = boundary.nodes.triangles
    if spec.order == 2:
        points, cells, triangles = _curve_cells(spec, boundary, points, cells)
    mesh = renumber_mesh(points, cells, triangles)
    return replace(mesh, cortex=map_scan_cortex(spec, anatomy, mesh.surface))


def _compute_depth_scales(spec: MeshSpec, anatomy: ScanAnatomy, boundary: Boundary) -> NDArray:
    """Return the nominal thickness over the local one, at the boundary's corners and edge nodes."""
    corners = boundary.corners
    scales = np.ones(len(corners.points))
    if anatomy.white:
        thickness = find_closest_points(anatomy.white, corners.points).distance
        scales = 1 / (thickness / spec.thickness_mm).clip(*BAND_DEPTHS)
    return np.append(scales, scales[corners.edges].mean(axis=1))


def _fill_boundary(
    spec: MeshSpec, boundary: Boundary, depth_scales: NDArray
) -> tuple[NDArray, NDArray]:
    """Return the points, of which the boundary's corners are the first, and linear tetrahedra."""
    corners = boundary.corners
    with open_gmsh_session(), tempfile.TemporaryDirectory() as directory:
        model, tag = gmsh.model, gmsh.model.addDiscreteEntity(2)
        model.mesh.addNodes(2, tag, np.arange(len(corners.points)) + 1, corners.points.ravel())
        triangle_type = model.mesh.getElementType("triangle", 1)
        model.mesh.addElementsByType(tag, triangle_type, [], corners.triangles.ravel() + 1)
        model.geo.addVolume([model.geo.addSurfaceLoop([tag])])
        model.geo.synchronize()
        set_size_field(spec, boundary.nodes, depth_scales, Path(directory, "sizes"))
        try:
            model.mesh.generate(3)
        except Exception as error:  # gmsh raises nothing more specific
            raise FoldcastError(f"gmsh cannot fill {spec.surface}: {error}") from error
        points, cells, triangles = read_gmsh_mesh(1)
    if not np.array_equal(triangles, corners.triangles):
        raise FoldcastError(f"gmsh cannot fill {spec.surface} without changing its surface")
    return points, cells


def _curve_cells(
    spec: MeshSpec, boundary: Boundary, points: NDArray, cells: NDArray
) -> tuple[NDArray, NDArray, NDArray]:
    """Return the points, quadratic cells and subdivided surface, with edge nodes on the scan."""
    corner_count, edges = len(boundary.corners.points), boundary.corners.edges
    nodes = np.append(np.arange(corner_count), len(points) + np.arange(len(edges))).astype(np.int32)
    points, cells = add_edge_nodes(points, cells, edges)
    points[nodes] = boundary.nodes.points
    triangles = nodes[boundary.nodes.triangles]
    min_gap = MIN_GAP * sizing.compute_node_spacing(spec)
    straighten_invalid_elements(points, cells, triangles, nodes[boundary.close_pairs], min_gap)
    return points, cells, triangles
