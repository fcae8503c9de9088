"""Polynomials of position, which describe the largest scales of a field or of a displacement."""

from functools import cache
from itertools import product
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

REGION_DEGREE = 2
_DENSITY_NEIGHBOUR = 8  # The distance to this neighbour sets a point's share of the volume.


class RegionalMean(NamedTuple):
    """The least-squares polynomial of values at N scattered points, weighted by volume."""

    basis: NDArray[np.float64]
    """The polynomials, which are orthonormal under `volumes`, (N, M)."""
    volumes: NDArray[np.float64]
    """An estimate of the volume that each point stands for, (N,)."""

    @classmethod
    def from_points(cls, points: NDArray) -> Self:
        """Build the projection for `points`, (N, 3)."""
        radii = KDTree(points).query(points, [_DENSITY_NEIGHBOUR + 1])[0][:, 0]
        volumes = 4 / 3 * np.pi * radii**3 / _DENSITY_NEIGHBOUR
        scaled = (points - points.mean(axis=0)) / points.std()
        roots = np.sqrt(volumes)[:, None]
        return cls(
            np.linalg.qr(evaluate_monomials(scaled, REGION_DEGREE).T * roots)[0] / roots, volumes
        )

    def project_values(self, values: NDArray) -> NDArray[np.float64]:
        """Return the polynomial that fits `values`, (N,), at the points."""
        return self.basis @ ((values * self.volumes) @ self.basis)

    def transpose_projection(self, totals: NDArray) -> NDArray[np.float64]:
        """Apply the transpose of `project_values` to `totals`, (N,)."""
        return self.volumes * (self.basis @ (totals @ self.basis))


@cache
def list_exponents(degree: int) -> NDArray[np.int64]:
    """Return the exponents of x, y and z in each monomial of at most `degree`, (M, 3)."""
    return np.array([each for each in product(range(degree + 1), repeat=3) if sum(each) <= degree])


def evaluate_monomials(points: NDArray, degree: int) -> NDArray:
    """Return the monomials of `list_exponents` at `points`, (N, 3), as (M, N)."""
    powers = np.ones((degree + 1, *points.T.shape), points.dtype)
    for power in range(degree):
        powers[power + 1] = powers[power] * points.T
    x, y, z = list_exponents(degree).T
    return powers[x, 0] * powers[y, 1] * powers[z, 2]


@cache
def tabulate_derivatives(degree: int) -> NDArray[np.float64]:
    """Return D, (3, M, M): monomial m has the derivative sum_n D[axis, m, n] (monomial n)."""
    exponents = list_exponents(degree)
    lowered = exponents - np.eye(3, dtype=int)[:, None]
    return exponents.T[:, :, None] * (lowered[:, :, None] == exponents).all(axis=3).astype(float)
