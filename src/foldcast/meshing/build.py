"""Generation of a graded tetrahedral mesh with gmsh."""

from pathlib import Path

import gmsh
import numpy as np

from foldcast.config.mesh import MeshSpec
from foldcast.errors import FoldcastError
from foldcast.meshing import shapes, sizing
from foldcast.meshing.gmsh_session import open_gmsh_session, read_gmsh_mesh
from foldcast.meshing.quadratic import straighten_invalid_elements
from foldcast.meshing.volume import VolumeMesh, compute_signed_volumes, renumber_mesh


def build_mesh(spec: MeshSpec) -> VolumeMesh:
    """Mesh the domain of `spec`. Its surface triangles exclude those on slip walls."""
    if spec.domain == "mesh":
        from foldcast.meshing.imported.readers import load_mesh

        mesh = load_mesh(spec)
        ids = mesh.node_ids, mesh.element_ids
        return renumber_mesh(mesh.points, mesh.cells, mesh.boundary_triangles, ids)
    if spec.domain == "scan":
        from foldcast.meshing.tetrahedralise_scan import tetrahedralise_scan

        return tetrahedralise_scan(spec)
    with open_gmsh_session():
        _tetrahedralise_shape(shapes.get_shape_class(spec.domain)(spec))
        gmsh.model.mesh.setOrder(spec.order)
        points, tetrahedra, boundary = read_gmsh_mesh(spec.order)
    is_on_wall = np.zeros(len(boundary), bool)
    for wall in shapes.create_solid(spec).compute_wall_planes():
        gap = np.abs(points @ wall[:3] + wall[3])
        is_on_wall |= gap[boundary].max(axis=1) < 1e-4 * sizing.compute_node_spacing(spec)
    if spec.order == 2:
        straighten_invalid_elements(points, tetrahedra, boundary[~is_on_wall])
    return renumber_mesh(points, tetrahedra, boundary[~is_on_wall])


def write_mesh(spec: MeshSpec, path: Path) -> None:
    """Mesh the domain of `spec`, and write the solver's HDF5 mesh file to `path`.

    Raises:
        FoldcastError: The mesh has a tetrahedron whose volume is not positive.
    """
    mesh = build_mesh(spec)
    if compute_signed_volumes(mesh.points, mesh.tetrahedra).min() <= 0:
        raise FoldcastError(f"gmsh produced a tetrahedron with no volume in the {spec.domain}")
    mesh.write_hdf5(
        path, spec=spec.model_dump_json(), centre=shapes.create_solid(spec).compute_centre()
    )


def _tetrahedralise_shape(shape: shapes.AnalyticSolid) -> None:
    """Pass gmsh `sizing.compute_edge_length` as a formula, which is faster than a callback."""
    spec, field = shape.spec, gmsh.model.mesh.field
    shape.add_geometry(gmsh.model.occ)
    gmsh.model.occ.synchronize()
    profile, tag = sizing.compute_size_profile(spec), field.add("MathEval")
    field.setString(tag, "F", profile.format_edge_length(shape.format_depth_formula()))
    field.setAsBackgroundMesh(tag)
    gmsh.model.mesh.generate(3)
