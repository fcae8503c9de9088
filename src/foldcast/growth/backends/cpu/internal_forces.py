"""One rank's tetrahedra: their internal forces, their growth state and their fields."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from foldcast.config.simulation import SimulationSpec
from foldcast.growth.backends.cpu import p1_loop, p2_loop, point_loops
from foldcast.growth.backends.cpu.local_mesh import LocalMesh
from foldcast.growth.backends.cpu.quadrature_data import KINEMATIC_ROWS, pack_quadrature_data
from foldcast.growth.backends.cpu.simd import WIDTH
from foldcast.growth.backends.cpu.simd_memory import pack_blocks
from foldcast.growth.model.constitutive import (
    POINTWISE_BULK_FRACTION,
    ConstitutiveModel,
    GrowthState,
)
from foldcast.growth.model.growth_field import GrowthField

_CHUNK_BLOCKS = 512  # The intermediate arrays of so many blocks stay in the cache.


class PointFields(NamedTuple):
    """The results of `compute_point_fields` at P quadrature points, cell by cell."""

    stress: NDArray[np.float32]
    """(P, 6)."""
    left_tensor: NDArray[np.float32]
    """(P, 6)."""
    energy: NDArray[np.float32]
    volume: NDArray[np.float32]
    """The current volume that the point integrates."""


class InternalForces:
    """A rank's tetrahedra, packed for the loops. `field` is at their quadrature points."""

    def __init__(
        self,
        mesh: LocalMesh,
        field: GrowthField,
        spec: SimulationSpec,
        model: ConstitutiveModel,
    ) -> None:
        self._mesh, self._spec, self._model = mesh, spec, model
        # The loops that ignore the response are then compiled once for all responses.
        self._elastic_model = model._replace(response=None)
        self._pointwise_fraction = POINTWISE_BULK_FRACTION[spec.mesh.order]
        self._cells = pack_blocks(mesh.cells)
        self._data = pack_quadrature_data(mesh.reference, mesh.cells, field, spec.modulus_ratio)
        self._states = np.empty((*self._data.shape[:2], 0, WIDTH), np.float32)
        self._initial_data = self._data
        if model.response is not None:
            self._data = self._initial_data.copy()
            identity = np.eye(3, dtype=np.float32).reshape(9, 1)
            self._states = np.tile(identity, (*self._data.shape[:2], 1, WIDTH))

    @property
    def initial_points(self) -> NDArray[np.float32]:
        """A copy of each cell's quadrature data before any response, (cells, points * rows)."""
        data = self._initial_data
        return np.moveaxis(data, -1, 1).reshape(len(data) * WIDTH, -1)[: len(self._mesh.cells)]

    @property
    def growth_states(self) -> NDArray[np.float32]:
        """A copy of Z by rows, (cells, points per cell, 9). It is empty with no response."""
        cells = np.arange(len(self._mesh.cells))
        return self._states[cells // WIDTH, :, :, cells % WIDTH]

    @growth_states.setter
    def growth_states(self, states: NDArray[np.float32]) -> None:
        if self._model.response is not None:
            self._states.flat = pack_blocks(states.reshape(len(states), -1))
            point_loops.apply_states(self._initial_data, self._states, self._data)

    def prescribe_growth(self, log_stretches: NDArray[np.float32]) -> None:
        """Set Z from ln g_t and ln g_n at the quadrature points, (P, 2). There is no response."""
        if self._data is self._initial_data:
            self._data = self._initial_data.copy()
        inverses = np.exp(-log_stretches).reshape(len(self._mesh.cells), -1)
        point_loops.apply_stretches(self._initial_data, pack_blocks(inverses), self._data)

    def accumulate_forces(self, alpha: float) -> float:
        """Update the mean J, and add the loads at growth `alpha` to the mesh's zeroed forces.

        This is collective. Loads on ghost nodes are not yet sent to their owners.

        Returns:
            This rank's smallest J.
        """
        mesh, state = self._mesh, GrowthState.from_alpha(alpha, self._spec)
        arguments = self._cells, self._data, mesh.positions, self._elastic_model, state, mesh.forces
        if self._spec.mesh.order == 2:
            return p2_loop.accumulate_forces(*arguments, mesh.cell_mean_j)
        p1_loop.accumulate_volumes(*arguments)
        mesh.reduce_ghost_forces()
        p1_loop.store_mean_j(mesh.forces.reshape(-1), mesh.owned_count, mesh.positions.reshape(-1))
        mesh.update_ghost_positions()
        return p1_loop.accumulate_forces(*arguments)

    def advance_response(self, alpha: float, alpha_step: float) -> None:
        """Integrate the growth response over `alpha_step`, after `accumulate_forces(alpha)`."""
        state = GrowthState.from_alpha(alpha, self._spec)
        constants = self._pointwise_fraction, self._model, state, alpha_step
        for blocks, kinematics in self._iter_kinematics():
            data, states = self._data[blocks], self._states[blocks]
            point_loops.advance_states(kinematics, data, *constants, states)
            point_loops.apply_states(self._initial_data[blocks], states, data)

    def evaluate_fields(self, alpha: float, cells: NDArray[np.intp]) -> tuple[PointFields, float]:
        """Evaluate the stored fields, after `accumulate_forces(alpha)`.

        Args:
            alpha: The growth variable.
            cells: The ascending local indices of the cells whose fields are returned.

        Returns:
            Those fields, and the elastic energy of all of this rank's cells.
        """
        state = GrowthState.from_alpha(alpha, self._spec)
        constants = self._pointwise_fraction, self._elastic_model, state
        parts, total_energy = [], 0.0
        for blocks, kinematics in self._iter_kinematics():
            fields = np.empty((*kinematics.shape[:2], point_loops.FIELD_ROWS, WIDTH), np.float32)
            point_loops.evaluate_fields(kinematics, self._data[blocks], *constants, fields)
            total_energy += (fields[:, :, 12] * fields[:, :, 13]).sum(dtype=np.float64)
            first, end = np.searchsorted(cells, [blocks.start * WIDTH, blocks.stop * WIDTH])
            block, lane = np.divmod(cells[first:end] - blocks.start * WIDTH, WIDTH)
            parts.append(fields[block, :, :, lane].reshape(-1, point_loops.FIELD_ROWS))
        rows = np.concatenate(parts)
        return PointFields(rows[:, :6], rows[:, 6:12], rows[:, 12], rows[:, 14]), total_energy

    def evaluate_growth_stresses(self, alpha: float) -> NDArray[np.float32]:
        """Return `compute_growth_stresses` at all points, (P, 2), after `accumulate_forces`."""
        state = GrowthState.from_alpha(alpha, self._spec)
        constants = self._pointwise_fraction, self._elastic_model, state
        stresses = np.empty((*self._data.shape[:2], 2, WIDTH), np.float32)
        for blocks, kinematics in self._iter_kinematics():
            data = self._data[blocks]
            point_loops.evaluate_growth_stresses(kinematics, data, *constants, stresses[blocks])
        return np.moveaxis(stresses, -1, 1).reshape(-1, 2)[: len(self._mesh.cells) * data.shape[1]]

    def _iter_kinematics(self) -> Iterator[tuple[slice, NDArray[np.float32]]]:
        """Yield each chunk of blocks, with the edge matrix and the mean J at its points."""
        mesh = self._mesh
        for first in range(0, len(self._cells), _CHUNK_BLOCKS):
            blocks = slice(first, first + _CHUNK_BLOCKS)
            cells = self._cells[blocks]
            kinematics = np.empty((len(cells), self._data.shape[1], KINEMATIC_ROWS, WIDTH), "f4")
            if self._spec.mesh.order == 2:
                mean_j = mesh.cell_mean_j[first * WIDTH :]
                p2_loop.store_kinematics(cells, mesh.positions, mean_j, kinematics)
            else:
                p1_loop.store_kinematics(cells, mesh.positions, kinematics)
            yield blocks, kinematics
