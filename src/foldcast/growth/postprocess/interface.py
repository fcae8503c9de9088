"""The grey-white interface: the material point at the cortex's depth under each outer vertex."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.spatial import KDTree

from foldcast.growth.backends.cpu.local_mesh import LocalMesh
from foldcast.growth.model.surface_fields import SurfaceFields
from foldcast.meshing import element
from foldcast.meshing.solid import EnclosedSolid
from foldcast.surface.mesh import Surface, normalise_vectors
from foldcast.surface.processing.inner_surface import (
    compute_inner_offsets,
    separate_sheets,
    smooth_folded_vertices,
)
from foldcast.surface.processing.smoothing import HeatDiffusion

_CANDIDATE_COUNT = 24  # the nearest cells, by centroid, that are tested for containing a point


class InterfaceTracker:
    """Interpolates the interface from the nodes. Construction and methods are collective."""

    def __init__(self, mesh: LocalMesh, fields: SurfaceFields) -> None:
        self._mesh, comm = mesh, mesh.comm
        points = comm.run_on_root(lambda: _compute_reference_points(mesh, fields))
        cells, barycentric = _locate_points(mesh.reference, mesh.cells, points)
        # A point belongs to the rank on which it lies furthest inside a cell.
        owners = np.argmax(comm.gather_all(barycentric.min(axis=1)), axis=0)
        rows = np.flatnonzero(owners == comm.rank)
        weights = element.evaluate_shape_functions(
            element.get_element_order(mesh.cells), barycentric[rows]
        )
        indices = rows.repeat(weights.shape[1]), mesh.cells[cells[rows]].ravel()
        shape = len(points), len(mesh.reference)
        self._interpolation = sparse.csr_array((weights.ravel(), indices), shape=shape)

    def compute_points(self) -> NDArray[np.float64]:
        """Return the interface's current positions in the mesh's coordinates, (V, 3)."""
        mesh = self._mesh
        points = mesh.comm.reduce_sum(
            self._interpolation @ mesh.positions[: len(mesh.reference), :3]
        )
        if not isinstance(mesh.solid, EnclosedSolid) or not np.isfinite(points).all():
            return points
        return mesh.comm.run_on_root(
            lambda: separate_sheets(Surface(points, mesh.surface.triangles))
        )


def _compute_reference_points(mesh: LocalMesh, fields: SurfaceFields) -> NDArray[np.float64]:
    """Return the stress-free interface, (V, 3). It meets the surface where there is no cortex."""
    surface, offsets = mesh.surface, fields.interface_offsets
    if offsets is None:
        rays = -_compute_outward_directions(mesh, fields) * fields.thickness[:, None]
        offsets = compute_inner_offsets(surface, rays)
    else:
        offsets = offsets * fields.thickness[:, None]
    interface = Surface(surface.points + fields.coverage[:, None] * offsets, surface.triangles)
    if not isinstance(mesh.solid, EnclosedSolid):
        return interface.arrays[0]
    return separate_sheets(smooth_folded_vertices(interface))


def _compute_outward_directions(mesh: LocalMesh, fields: SurfaceFields) -> NDArray[np.float64]:
    """Return unit vectors, (V, 3): smoothed normals, or a patch's directions along its walls."""
    surface = mesh.surface
    if outward := mesh.solid.get_patch_directions():
        return outward(surface.points + mesh.origin)
    scale = np.median(fields.thickness) / 2
    return normalise_vectors(HeatDiffusion(surface).smooth_values(surface.vertex_normals, scale))


def _locate_points(nodes: NDArray, cells: NDArray, points: NDArray) -> tuple[NDArray, NDArray]:
    """Return the containing or nearest cell of each point, and its barycentric coordinates."""
    corners = nodes[cells[:, :4]]
    _, candidates = KDTree(corners.mean(axis=1)).query(points, min(_CANDIDATE_COUNT, len(cells)))
    best_cells, barycentric = candidates[:, 0].copy(), np.full((len(points), 4), -np.inf)
    for candidate in candidates.T:
        pending = np.flatnonzero(barycentric.min(axis=1) < 0)
        tetrahedra = corners[candidate[pending]]
        trial = _to_barycentric(tetrahedra, points[pending] - tetrahedra[:, 0]) + np.eye(4)[0]
        is_better = trial.min(axis=1) > barycentric[pending].min(axis=1)
        improved = pending[is_better]
        best_cells[improved], barycentric[improved] = candidate[improved], trial[is_better]
    inside = np.flatnonzero(barycentric.min(axis=1) > -0.5)
    cell_nodes = nodes[cells[best_cells[inside]]]
    for _ in range(
        3 if element.get_element_order(cells) == 2 else 0
    ):  # Chord iterations for curved cells.
        mapped = np.einsum(
            "pn,pnx->px", element.evaluate_shape_functions(2, barycentric[inside]), cell_nodes
        )
        barycentric[inside] += _to_barycentric(cell_nodes[:, :4], points[inside] - mapped)
    return best_cells, barycentric


def _to_barycentric(corners: NDArray, displacements: NDArray) -> NDArray[np.float64]:
    """Convert `displacements`, (P, 3), to barycentric increments in straight tetrahedra."""
    edges = (corners[:, 1:] - corners[:, :1]).transpose(0, 2, 1)
    increments = np.linalg.solve(edges, displacements[..., None])[..., 0]
    return np.column_stack([-increments.sum(axis=1), increments])
