"""Conversion of the solver's state to stored frames, and measures of that state."""

import numpy as np
from numpy.typing import NDArray

from foldcast.growth.backends.cpu.backend import CpuBackend
from foldcast.growth.model.constitutive import GrowthState, compute_relative_stretches
from foldcast.growth.postprocess.creases import CreaseMeter
from foldcast.growth.postprocess.interface import InterfaceTracker
from foldcast.growth.postprocess.nodal_fields import FieldRecovery
from foldcast.growth.postprocess.raw_frames import RawFrame, quantise_values
from foldcast.meshing import sizing
from foldcast.surface.measures.gyrification import compute_gyrification_index
from foldcast.surface.mesh import Surface

_HEIGHT_SAMPLE_SIZE = 20_000  # tetrahedra per rank, which give the mean height to 0.2%
_POSITION_PRECISION = 1 / 2048  # node spacings


class FrameBuilder:
    """Reads results from a back end. Construction and all methods are collective."""

    def __init__(self, backend: CpuBackend) -> None:
        self._backend, self._mesh, self._spec = backend, backend.mesh, backend.spec
        mesh = backend.mesh
        self._interface = InterfaceTracker(mesh, backend.surface_fields)
        self._crease_meter = CreaseMeter(mesh.surface)
        is_on_surface = mesh.file_index < len(mesh.surface.points)
        surface_cells = np.flatnonzero(is_on_surface[mesh.cells[:, :4]].sum(axis=1) >= 3)
        self._surface_recovery = FieldRecovery(backend, surface_cells, mesh.surface_nodes)
        if backend.spec.volume_frames:
            cells, nodes = np.arange(len(mesh.cells)), np.arange(mesh.owned_count)
            self._volume_recovery = FieldRecovery(backend, cells, nodes)

    def build_frame(self, alpha: float, min_jacobian: float) -> RawFrame:
        """Return the current state as it is stored. Only rank 0 gets the volume's arrays.

        Args:
            alpha: The growth at which the back end last updated its mean J.
            min_jacobian: The smallest J of that update.
        """
        mesh, state = self._mesh, GrowthState.from_alpha(alpha, self._spec)
        fields, points = self._surface_recovery.compute_fields(alpha), mesh.gather_surface_points()
        response_area = mesh.gather_surface(fields.response_area)
        prescribed = self._backend.prescribed
        scale = prescribed.compute_scale(alpha) if prescribed else state.core_stretch
        frame = {
            "alpha": np.array(alpha),
            "min_jacobian": np.array(min_jacobian),
            "points": self._to_world_coordinates(points, scale),
            "interface": self._to_world_coordinates(self._interface.compute_points(), scale),
            "stress": mesh.gather_surface(fields.stress),
            "stretches": mesh.gather_surface(fields.stretches),
            "energy": mesh.gather_surface(fields.energy),
            "elastic_energy": scale**3 * np.array(mesh.comm.reduce_sum(fields.total_energy)),
            "contact_pressure": self._compute_contact_pressure(points, alpha),
            "growth": self._compute_tangential_growth(state) * np.sqrt(response_area),
            "thickness_mm": np.array(
                self._spec.mesh.thickness_mm * self._backend.model.law.compute_stretches(alpha)[2]
            ),
        }
        if prescribed:
            frame |= prescribed.compute_maps(alpha)
            frame["growth"] *= prescribed.compute_tangential_stretch(alpha)
            frame["thickness_mm"] = np.array(
                self._spec.mesh.thickness_mm
                * np.average(frame["thickness_growth"], weights=mesh.surface.vertex_areas)
            )
        if self._spec.volume_frames:
            points = mesh.gather_nodes(mesh.positions[:, :3])
            frame["volume_points"] = self._to_world_coordinates(points, scale)
            frame["volume_stress"] = mesh.gather_nodes(
                self._volume_recovery.compute_fields(alpha).stress
            )
        return frame

    def compute_gyrification_index(self) -> float:
        """Return the gyrification index of the current outer surface."""
        mesh = self._mesh
        surface = Surface(mesh.gather_surface_points() + mesh.origin, mesh.surface.triangles)
        return mesh.comm.run_on_root(
            lambda: compute_gyrification_index(surface, mesh.solid.get_patch_directions())
        )

    def compute_valley_angle(self) -> float:
        """Return the largest concave dihedral angle of the current outer surface, in radians."""
        surface = Surface(self._mesh.gather_surface_points(), self._mesh.surface.triangles)
        return self._mesh.comm.run_on_root(lambda: self._crease_meter.compute_valley_angle(surface))

    def gather_cortex_fraction(self) -> NDArray[np.float32]:
        """Return the cortex fraction of every node on rank 0, in the mesh file's order."""
        field = self._backend.sample_growth_field(self._mesh.reference)
        return self._mesh.gather_nodes(field.cortex_fraction)

    def count_elements_through_cortex(self) -> float:
        """Return the thickness over the mean corner-to-face height of the cortex's tetrahedra.

        A quadratic tetrahedron counts as two.
        """
        mesh, fraction = self._mesh, self._backend.growth_field.cortex_fraction
        cells = mesh.cells[fraction.reshape(len(mesh.cells), -1).mean(axis=1) > 0.5, :4]
        corners = mesh.reference[cells[:: len(cells) // _HEIGHT_SAMPLE_SIZE + 1]]
        # The rows of the inverse edge matrix are shape function gradients, of length 1 / height.
        gradients = np.linalg.inv((corners[:, 1:] - corners[:, :1]).transpose(0, 2, 1))
        gradients = np.concatenate([gradients, gradients.sum(axis=1, keepdims=True)], axis=1)
        heights = 1 / np.linalg.norm(gradients, axis=2) / self._spec.mesh.order
        total, count = mesh.comm.reduce_sum(np.array([heights.sum(), heights.size]))
        return float(self._spec.mesh.thickness_mm * count / total) if count else 0.0

    def _to_world_coordinates(self, points: NDArray, scale: float) -> NDArray[np.float32]:
        """Convert the mesh's coordinates, whose unit is `scale` mm, to quantised mm."""
        mesh = self._mesh
        world = mesh.centre + scale * (points + (mesh.origin - mesh.centre))
        return quantise_values(
            world, _POSITION_PRECISION * sizing.compute_node_spacing(self._spec.mesh)
        )

    def _compute_contact_pressure(self, points: NDArray, alpha: float) -> NDArray[np.float32]:
        """Return the inward contact force over the area, both summed over each vertex's triangles.

        The sum evens out the loads of a quadratic element, whose corners carry none.
        """
        surface = Surface(points, self._mesh.surface.triangles)
        forces = self._backend.compute_contact_forces(alpha)
        inward = -np.einsum("ij,ij->i", forces, surface.vertex_normals).clip(max=0)
        force, area = (
            surface.sum_at_vertices(values[surface.triangles].sum(axis=1))
            for values in (inward, surface.vertex_areas)
        )
        return (force / area).astype(np.float32)

    def _compute_tangential_growth(self, state: GrowthState) -> NDArray[np.float32]:
        """Return the square root of the prescribed area ratio at each vertex."""
        fields, law = self._backend.surface_fields, self._backend.model.law
        rates = fields.early_rate, fields.late_rate - fields.early_rate
        g1, g2, _ = compute_relative_stretches(law, state, fields.coverage, *rates)
        return (state.core_stretch * np.sqrt(g1 * g2)).astype(np.float32)
