"""The held and the free copy of a body, which a fit relaxes under shared growth fields."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from foldcast.config.simulation import SimulationSpec
from foldcast.growth.backends.cpu.backend import CpuBackend
from foldcast.growth.backends.cpu.communicator import SerialCommunicator
from foldcast.growth.backends.cpu.held_backend import HeldBackend, Springs
from foldcast.growth.solver.relaxation import DynamicRelaxation
from foldcast.growth.solver.target_path import find_target_planes
from foldcast.meshing import sizing
from foldcast.surface.mesh import Surface

DAMPING_PER_STEP = 0.08
STEPS_PER_UPDATE = 16


class FitBody[Backend: CpuBackend]:
    """A `backend_class` on the whole mesh, whose growth is set directly.

    Attributes:
        spacing: The node spacing at the surface, in mm.
    """

    def __init__(self, backend_class: type[Backend], spec: SimulationSpec, mesh_file: Path) -> None:
        unset = {"growth_fields": None, "skull_growth": None, "imperfection": 0.0, "scheme": "fast"}
        spec = spec.model_copy(update=unset)
        self.backend = backend_class(SerialCommunicator(), spec, mesh_file, has_deep_axes=True)
        self.spacing = sizing.compute_node_spacing(spec.mesh)
        self._relaxation = DynamicRelaxation(self.backend, DAMPING_PER_STEP)

    def get_surface(self) -> Surface:
        """Return the current outer surface, in the solver's coordinates."""
        mesh = self.backend.mesh
        return Surface(mesh.gather_surface_points().astype(float), mesh.surface.triangles)

    def relax_under(self, log_stretches: NDArray, subdivision: int = 1) -> bool:
        """Take a few steps under this growth, (P, 2). Return False if an element inverts."""
        self.backend.internal_forces.prescribe_growth(log_stretches)
        min_j = self._relaxation.advance_growth(0, 0, STEPS_PER_UPDATE, subdivision, has_drag=False)
        return min_j > 0

    def evaluate_stresses(self) -> NDArray[np.float32]:
        """Return the tangential and the normal stress at the quadrature points, (P, 2)."""
        return self.backend.internal_forces.evaluate_growth_stresses(0.0)


def attach_springs(
    body: FitBody[HeldBackend], target: Surface, stiffness: float, shift: NDArray | float = 0
) -> None:
    """Pull each surface vertex of `body` towards the closest tangent plane of `target`.

    Args:
        body: It gets new springs.
        target: In the solver's coordinates.
        stiffness: Per unit of area, in the stiffer tissue's shear moduli over node spacings.
        shift: A displacement of the target at each vertex, (V, 3).
    """
    backend, surface = body.backend, body.get_surface()
    unshifted = Surface(surface.points - shift, surface.triangles)
    normals, gaps = find_target_planes(unshifted, target, body.spacing)
    stiffness *= max(backend.spec.modulus_ratio, 1) / body.spacing
    backend.springs = Springs(
        normals,
        np.einsum("ij,ij->i", normals, surface.points) + gaps,
        stiffness * backend.mesh.surface.vertex_areas,
    )
