"""The operations on nodal data from which the solver composes a time step."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from foldcast.config.simulation import SimulationSpec
from foldcast.growth.backends.cpu.communicator import Communicator, SerialCommunicator
from foldcast.growth.backends.cpu.contact import SelfContact
from foldcast.growth.backends.cpu.dilation_mode import relax_dilation_mode
from foldcast.growth.backends.cpu.internal_forces import InternalForces
from foldcast.growth.backends.cpu.jit import jit_loop
from foldcast.growth.backends.cpu.local_mesh import LocalMesh
from foldcast.growth.backends.cpu.prescribed_growth import PrescribedGrowth
from foldcast.growth.backends.cpu.skull import create_skull
from foldcast.growth.backends.cpu.slip_boundary import SlipBoundary
from foldcast.growth.backends.cpu.smooth_modes import SmoothModes
from foldcast.growth.backends.state import SolverState
from foldcast.growth.kernels.node_update import StepParameters, integrate_node, scale_mass
from foldcast.growth.model.constitutive import compute_shear_modulus
from foldcast.growth.model.fitted_growth import FittedGrowth
from foldcast.growth.model.growth_field import GrowthField, compute_growth_field
from foldcast.growth.model.surface_fields import compute_surface_fields
from foldcast.growth.model.tracing import create_constitutive_model
from foldcast.meshing import element, sizing
from foldcast.meshing.volume import compute_signed_volumes, read_mesh_cortex
from foldcast.surface.mesh import Surface


class CpuBackend:
    """One case on one rank: its mesh, force terms and nodal state. All methods are collective.

    `has_deep_axes` gives the core its growth axes too, which `prescribe_growth` needs.

    Attributes:
        model: The generated material and growth law.
        surface_fields: The cortex's parameters at the surface vertices.
        growth_field: The growth parameters at this rank's quadrature points.
        prescribed: The spec's `growth_fields` on this mesh, or None.
        smooth_modes: The modes that are relaxed directly, or None.
        masses, damping: The mass and the viscous coefficient of each owned node, float32.
    """

    def __init__(
        self, comm: Communicator, spec: SimulationSpec, mesh_file: Path, has_deep_axes: bool = False
    ) -> None:
        self.comm, self.spec = comm, spec
        self._has_deep_axes = has_deep_axes or bool(spec.growth_fields)
        self.model = create_constitutive_model(spec)
        self.mesh = mesh = _read_mesh(comm, spec, mesh_file)
        surface = Surface(mesh.surface.points + mesh.origin, mesh.surface.triangles)
        self.surface_fields = comm.run_on_root(
            lambda: compute_surface_fields(spec, surface, read_mesh_cortex(mesh_file))
        )
        quadrature_points = element.compute_quadrature_positions(
            mesh.reference, mesh.cells
        ).reshape(-1, 3)
        self.growth_field = self.sample_growth_field(quadrature_points)
        node_spacing = sizing.compute_node_spacing(spec.mesh)
        self.internal_forces = InternalForces(mesh, self.growth_field, spec, self.model)
        self.prescribed: PrescribedGrowth | None = None
        self.smooth_modes: SmoothModes | None = None
        if path := spec.growth_fields:
            fields = comm.run_on_root(lambda: FittedGrowth.read_hdf5(path))
            self.prescribed = PrescribedGrowth(mesh, fields, spec.growth)
            self.enable_smooth_modes()
        self.boundary = SlipBoundary(mesh, node_spacing)
        self.contact = SelfContact(mesh, self.boundary, node_spacing, max(spec.modulus_ratio, 1))
        self.skull = create_skull(mesh, spec, self.prescribed)
        self._velocities = np.zeros((3, mesh.owned_count), np.float32)
        self.masses, self.damping = np.zeros((2, mesh.owned_count), np.float32)

    @property
    def state(self) -> SolverState:
        """A copy of the state of this rank's owned nodes and its cells."""
        positions = self.mesh.positions[: self.mesh.owned_count, :3]
        nodes = np.column_stack([positions, self._velocities.T, self.masses])
        return SolverState(nodes, self.internal_forces.growth_states)

    @state.setter
    def state(self, state: SolverState) -> None:
        nodes, self.internal_forces.growth_states = state
        self.mesh.positions[: self.mesh.owned_count, :3] = nodes[:, :3]
        self._velocities[:], self.masses[:] = nodes[:, 3:6].T, nodes[:, 6]
        self.mesh.update_ghost_positions()

    def gather_state(self, state: SolverState) -> SolverState:
        """Return the states of all ranks on rank 0, in the mesh file's order."""
        return SolverState(self.mesh.gather_nodes(state.nodes), self.mesh.gather_cells(state.cells))

    def restore_state(self, state: SolverState) -> None:
        """Take this rank's part of a state in the mesh file's order."""
        mesh = self.mesh
        owned_nodes = mesh.file_index[: mesh.owned_count]
        self.state = SolverState(state.nodes[owned_nodes], state.cells[mesh.cell_file_index])

    def sample_growth_field(self, points: NDArray) -> GrowthField:
        """Evaluate the growth parameters at stress-free `points`, (N, 3). Not collective."""
        return compute_growth_field(
            self.mesh.surface, points, self.surface_fields, self.spec, self._has_deep_axes
        )

    def apply_prescribed_growth(self, alpha: float) -> None:
        """Bring the growth fields, if the case has any, to `alpha`. Not collective."""
        if self.prescribed:
            self.internal_forces.prescribe_growth(self.prescribed.compute_log_stretches(alpha))

    def compute_nodal_stiffness(self) -> NDArray[np.float32]:
        """Return each owned node's elastic stiffness bound before any growth."""
        self.internal_forces.accumulate_forces(0.0)
        return self._pop_force_column(3)

    def compute_nodal_volumes(self) -> NDArray[np.float32]:
        """Return each owned node's lumped stress-free volume in mm^3."""
        mesh, subcells = self.mesh, element.split_into_linear_cells(self.mesh.cells)
        corner_volumes = np.repeat(abs(compute_signed_volumes(mesh.reference, subcells)) / 4, 4)
        mesh.forces[:, 0] = np.bincount(subcells.ravel(), corner_volumes, len(mesh.forces))
        return self._pop_force_column(0)

    def update_mean_j(self, alpha: float) -> float:
        """Recompute the mean J at growth `alpha`, and return the smallest J of all ranks."""
        self.apply_prescribed_growth(alpha)
        min_j = self.internal_forces.accumulate_forces(alpha)
        self.mesh.forces[:] = 0
        return self.comm.reduce_min(np.array([min_j])).item()

    def accumulate_forces(self, alpha: float) -> float:
        """Sum all loads at growth `alpha` on the owned nodes, and return this rank's smallest J."""
        min_j = self.internal_forces.accumulate_forces(alpha)
        self._accumulate_contact_forces(alpha)
        self.boundary.project_forces()
        return min_j

    def compute_loads(self, alpha: float, is_elastic: bool = True) -> NDArray[np.float32]:
        """Return the owned loads, (N, 4), after a new search. `is_elastic` adds the cells."""
        self.contact.rebuild_lists()
        if self.skull:
            self.skull.update_planes(alpha)
        if is_elastic:
            self.internal_forces.accumulate_forces(alpha)
        self._accumulate_contact_forces(alpha)
        self.boundary.project_forces()
        return self._pop_force_column(slice(4))

    def compute_contact_forces(self, alpha: float) -> NDArray[np.float32]:
        """Return the force of self-contact and of the skull on each surface vertex, (V, 3)."""
        if self.comm.reduce_any(self.contact.compute_slack() < 0):
            self.contact.rebuild_lists()
        if self.skull:
            self.skull.update_planes(alpha)
        self._accumulate_contact_forces(alpha)
        forces = self.mesh.gather_surface(self.mesh.forces[self.mesh.surface_nodes, :3])
        self.mesh.forces[:] = 0
        return forces

    def relax_dilation_mode(self) -> None:
        """Take a Newton step along a sector's dilation, after `accumulate_forces`."""
        skull_stiffness = self.skull.dilation_stiffness if self.skull else 0.0
        relax_dilation_mode(self.mesh, self.spec, skull_stiffness)

    def enable_smooth_modes(self) -> None:
        """Create `smooth_modes`, for a body with no slip walls."""
        fractions = self.growth_field.cortex_fraction.reshape(len(self.mesh.cells), -1).mean(axis=1)
        moduli = compute_shear_modulus(fractions, self.spec.modulus_ratio)
        self.smooth_modes = SmoothModes(self.mesh, moduli, self.spec.bulk_modulus)

    def compute_skull_loads(self, alpha: float) -> NDArray[np.float32] | None:
        """Return the skull's loads on the mesh's `surface_nodes`, (S, 4). Not collective."""
        if not self.skull:
            return None
        forces, nodes = self.mesh.forces, self.mesh.surface_nodes
        accumulated, forces[nodes] = forces[nodes], 0
        self.skull.accumulate_forces(alpha)
        loads, forces[nodes] = forces[nodes], accumulated
        return loads

    def integrate_step(self, step: StepParameters) -> None:
        """Move the nodes under the accumulated forces, and zero those forces."""
        positions, forces = self.mesh.positions.reshape(-1), self.mesh.forces.reshape(-1)
        _integrate_nodes(positions, forces, *self._velocities, self.masses, self.damping, *step)
        self.boundary.project_positions()
        self.mesh.update_ghost_positions()

    def _accumulate_contact_forces(self, alpha: float) -> None:
        self.contact.accumulate_forces()
        if self.skull:
            self.skull.accumulate_forces(alpha)
        self.mesh.reduce_ghost_forces()

    def _pop_force_column(self, column: int | slice) -> NDArray[np.float32]:
        self.mesh.reduce_ghost_forces()
        values = self.mesh.forces[: self.mesh.owned_count, column].copy()
        self.mesh.forces[:] = 0
        return values


def _read_mesh(comm: Communicator, spec: SimulationSpec, mesh_file: Path) -> LocalMesh:
    if isinstance(comm, SerialCommunicator):
        return LocalMesh(comm, spec, mesh_file)
    from foldcast.growth.backends.cpu.distributed_mesh import DistributedMesh

    return DistributedMesh(comm, spec, mesh_file)


@jit_loop
def _integrate_nodes(
    positions: NDArray,
    forces: NDArray,
    vx: NDArray,
    vy: NDArray,
    vz: NDArray,
    masses: NDArray,
    damping: NDArray,
    *parameters: float,
) -> None:
    """Apply `integrate_node` to the owned nodes. `positions` and `forces` are flattened (N, 4)."""
    step = StepParameters(*parameters)
    for node in range(len(masses)):
        i = 4 * node
        masses[node] = mass = scale_mass(masses[node], forces[i + 3], step)
        velocity = vx[node], vy[node], vz[node]
        force = forces[i], forces[i + 1], forces[i + 2]
        position = positions[i], positions[i + 1], positions[i + 2]
        position, velocity = integrate_node(position, velocity, force, mass, damping[node], step)
        vx[node], vy[node], vz[node] = velocity
        positions[i], positions[i + 1], positions[i + 2] = position
        forces[i], forces[i + 1], forces[i + 2], forces[i + 3] = 0, 0, 0, 0
