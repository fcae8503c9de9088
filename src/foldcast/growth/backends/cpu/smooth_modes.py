"""Direct relaxation of a free body's slowest modes, as a coarse-grid correction.

A hemisphere bends and twists over thousands of damped steps, so under regional growth its overall
shape would lag far behind equilibrium. A Newton step is therefore taken among the displacements
that are polynomials of the position, with the stiffness of linear elasticity. Both walls of a
sulcus move alike under such a displacement, so it passes through no contact.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve

from foldcast.growth.backends.cpu.local_mesh import LocalMesh
from foldcast.growth.model.polynomials import evaluate_monomials, tabulate_derivatives
from foldcast.meshing.volume import compute_signed_volumes

DEGREE = 4
UNDER_RELAXATION = 0.6  # A strained body is stiffer than the linear estimate.
SAMPLE_COUNT = 3000  # cells, at most, that integrate the stiffness
# A spring on each unit of volume, over the squared radius, which makes rigid motions solvable.
REGULARISATION = 0.02
_GOLDEN_RATIO = (1 + 5**0.5) / 2


class SmoothModes:
    """The polynomial displacements of `mesh`. Construction and all methods are collective.

    Args:
        mesh: A body with no slip walls.
        cell_moduli: The shear modulus of each local cell, (C,).
        bulk_modulus: In shear moduli.
    """

    def __init__(self, mesh: LocalMesh, cell_moduli: NDArray, bulk_modulus: float) -> None:
        self._mesh, self._lame_ratio = mesh, bulk_modulus - 2 / 3
        # Cells are sampled in proportion to their volume, by their index in the mesh file.
        volumes = abs(compute_signed_volumes(mesh.reference, mesh.cells))
        probabilities = (SAMPLE_COUNT * volumes / mesh.comm.reduce_sum(volumes.sum())).clip(max=1)
        is_sampled = mesh.cell_file_index * _GOLDEN_RATIO % 1 < probabilities
        self._cells = mesh.cells[is_sampled, :4]
        self._cell_factors = (cell_moduli / probabilities)[is_sampled]

    def update_basis(self) -> None:
        """Evaluate the polynomials and their stiffness matrix in the current configuration."""
        mesh = self._mesh
        surface, positions = mesh.gather_surface_points().astype(float), mesh.positions[:, :3]
        centre, radii = surface.mean(axis=0), surface.std(axis=0)
        scaled = ((positions[: mesh.owned_count] - centre) / radii).astype(np.float32)
        self._basis = evaluate_monomials(scaled, DEGREE)
        weights = self._cell_factors * abs(compute_signed_volumes(positions, self._cells))
        centroids = (positions[self._cells].mean(axis=1) - centre) / radii
        self._stiffness = mesh.comm.reduce_sum(self._integrate_stiffness(centroids, weights, radii))

    def relax_modes(self, max_move: float, wall_loads: NDArray | None = None) -> None:
        """Take a Newton step. The mesh's `forces` must hold the total force on each owned node.

        Args:
            max_move: The largest displacement of a node, in mm.
            wall_loads: A skull's force and stiffness on each of the mesh's `surface_nodes`, (S, 4).
        """
        mesh, stiffness = self._mesh, self._stiffness
        if wall_loads is not None:
            stiffness = stiffness + mesh.comm.reduce_sum(self._compute_wall_stiffness(wall_loads))
        residual = (self._basis @ mesh.forces[: mesh.owned_count, :3]).T.ravel().astype(float)
        amplitudes = cho_solve(
            cho_factor(stiffness, check_finite=False),
            mesh.comm.reduce_sum(residual),
            check_finite=False,
        )
        moves = amplitudes.reshape(3, -1).astype(np.float32) @ self._basis
        largest = -mesh.comm.reduce_min(-np.sqrt((moves * moves).sum(axis=0).max(keepdims=True)))
        factor = min(UNDER_RELAXATION, max_move / max(largest.item(), 1e-30))
        mesh.positions[: mesh.owned_count, :3] += factor * moves.T

    def _integrate_stiffness(self, points: NDArray, weights: NDArray, radii: NDArray) -> NDArray:
        """Return the matrix, (3 M, 3 M), by axis and then monomial, from scaled `points`."""
        values = evaluate_monomials(points, DEGREE) * np.sqrt(weights)
        mass, count = values @ values.T, len(values)
        derivative = (tabulate_derivatives(DEGREE) / radii[:, None, None]).reshape(-1, count)
        gram = (derivative @ mass @ derivative.T).reshape(3, count, 3, count)
        diagonal = np.einsum("iaib->ab", gram) + REGULARISATION / (radii @ radii) * mass
        coupling = self._lame_ratio * gram + gram.transpose(2, 1, 0, 3)
        return coupling.reshape(3 * count, -1) + np.kron(np.eye(3), diagonal)

    def _compute_wall_stiffness(self, loads: NDArray) -> NDArray:
        magnitudes = np.linalg.norm(loads[:, :3], axis=1)
        rows = np.flatnonzero((magnitudes > 0) & (loads[:, 3] > 0))
        normals = loads[rows, :3].T * (np.sqrt(loads[rows, 3], dtype=float) / magnitudes[rows])
        basis = self._basis[:, self._mesh.surface_nodes[rows]]
        factor = (normals[:, None] * basis).reshape(3 * len(basis), len(rows))
        return factor @ factor.T
