"""A body whose surface is held near a target by springs along its normals. Only a fit uses it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from foldcast.growth.backends.cpu.backend import CpuBackend
from foldcast.growth.backends.cpu.jit import jit_loop
from foldcast.jit.vec3 import dot, load_vec3


class Springs(NamedTuple):
    """For each surface vertex at x, the force is stiffness (offset - normal . x) normal."""

    normals: NDArray[np.float64]
    """(V, 3)."""
    offsets: NDArray[np.float64]
    stiffness: NDArray[np.float64]


class HeldBackend(CpuBackend):
    """A back end that holds the whole mesh, with `springs` on its surface once they are set."""

    springs: Springs | None = None

    def _accumulate_contact_forces(self, alpha: float) -> None:
        if self.springs:
            _accumulate_spring_loads(*self.springs, self.mesh.positions, self.mesh.forces)
        super()._accumulate_contact_forces(alpha)


@jit_loop
def _accumulate_spring_loads(
    normals: NDArray, offsets: NDArray, stiffness: NDArray, positions: NDArray, forces: NDArray
) -> None:
    for vertex in range(len(offsets)):
        normal = load_vec3(normals, vertex)
        tension = stiffness[vertex] * (offsets[vertex] - dot(normal, load_vec3(positions, vertex)))
        for axis in range(3):
            forces[vertex, axis] += tension * normal[axis]
        forces[vertex, 3] += stiffness[vertex]
