"""Gaussian smoothing along a surface, by heat diffusion, at a scale given in mm."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.polynomial.chebyshev import chebinterpolate
from numpy.typing import DTypeLike, NDArray
from scipy import sparse
from scipy.special import ive

from foldcast.jit.decorators import jit_kernel
from foldcast.jit.vec3 import cross, dot, load_vec3, subtract_vec3
from foldcast.surface.mesh import Surface
from foldcast.surface.processing.chebyshev import PaddedMatrix

MAX_ADDED_AREA = 0.005  # The fraction of area added to tiny vertices to limit the term count.
TOLERANCE = 1e-5


class HeatDiffusion:
    """The heat kernel of one surface, applied as a Chebyshev series of its cotangent Laplacian.

    The number of terms grows with scale over edge length, not with its square as explicit steps
    do, and no matrix is factorised. There is no flux through a boundary edge or across a sulcus.

    Attributes:
        rate: The Laplacian's scale in mm^-2, half of a bound on its largest eigenvalue.
        mass: The lumped vertex areas times `rate`, (V,).
        step: The sparse matrix I - Laplacian / rate, (V, V).
    """

    def __init__(self, surface: Surface, dtype: DTypeLike = np.float64) -> None:
        """Assemble the operator. A `dtype` of float32 is twice as fast, with errors near 1e-6."""
        self._dtype = dtype
        weights = _compute_cotangent_weights(surface)
        degree = weights.sum(axis=1)
        self.rate = _choose_max_rate(degree, surface.vertex_areas)
        self.mass = np.maximum(surface.vertex_areas * self.rate, degree).clip(1e-300)
        # The eigenvalues of `step` lie in [-1, 1]. Times `mass`, it is symmetric.
        weights.data /= np.repeat(self.mass, np.diff(weights.indptr))
        self.step = weights + sparse.diags_array(1 - degree / self.mass)

    @property
    def areas(self) -> NDArray[np.float64]:
        """The lumped vertex areas in mm², including the area added to tiny vertices, (V,)."""
        return self.mass / self.rate

    def smooth_values(self, values: NDArray, sigma_mm: float) -> NDArray[np.float64]:
        """Smooth per-vertex `values`, (V, ...), by a Gaussian of standard deviation `sigma_mm`."""
        return self._evaluate_series(values, compute_heat_coefficients(self.rate * sigma_mm**2 / 2))

    def filter_low_pass(self, values: NDArray, wavelength_mm: float) -> NDArray[np.float64]:
        """Remove wavelengths below `wavelength_mm` from per-vertex `values`, (V, ...).

        The response is Butterworth's, which, unlike a Gaussian, does not attenuate longer waves.
        """
        cutoff = (2 * np.pi / wavelength_mm) ** 2 / self.rate

        def evaluate_response(x: Any) -> Any:
            return 1 / (1 + ((1 - x) / cutoff) ** 6)

        coefficients = chebinterpolate(evaluate_response, int(25 / cutoff**0.5) + 8)
        coefficients = coefficients[: np.flatnonzero(np.abs(coefficients) > 2e-4)[-1] + 1]
        return self._evaluate_series(values, (coefficients / coefficients.sum()).tolist())

    def _evaluate_series(self, values: NDArray, coefficients: list[float]) -> NDArray[np.float64]:
        """Apply the Chebyshev series in `step` with these `coefficients` to `values`."""
        return self._series_matrix.evaluate_series(values, coefficients)

    @cached_property
    def _series_matrix(self) -> PaddedMatrix:
        return PaddedMatrix.from_sparse(self.step, self._dtype)


def compute_heat_coefficients(time: float, tolerance: float = TOLERANCE) -> list[float]:
    """Compute the Chebyshev coefficients of exp(`time` (x - 1)) that exceed `tolerance`.

    They are normalised to sum to 1, so that the series preserves constants.
    """
    coefficients = ive(np.arange(8 + int(5 * np.sqrt(time))), time)
    coefficients[1:] *= 2
    coefficients = coefficients[coefficients > tolerance]
    return (coefficients / coefficients.sum()).tolist()


def _compute_cotangent_weights(surface: Surface) -> sparse.csr_array:
    """Return the symmetric edge weights, (V, V), clamped to [0, 5] for robustness to slivers."""
    weights, indices, offsets = _sum_cotangents(surface.arrays[0], *surface.one_rings)
    matrix = sparse.csr_array((weights.clip(0, 5), indices, offsets), shape=(len(offsets) - 1,) * 2)
    matrix.sort_indices()
    return matrix


@jit_kernel
def _sum_cotangents(
    points: NDArray, ring_offsets: NDArray, link_edges: NDArray
) -> tuple[NDArray, NDArray, NDArray]:
    """Sum half the cotangents opposite each edge of `Surface.one_rings`, as CSR arrays."""
    weights, indices = np.zeros(link_edges.size), np.empty(link_edges.size, np.int32)
    offsets, entries = np.zeros(len(points) + 1, np.int32), np.full(len(points), -1, np.int32)
    for vertex in range(len(points)):
        origin, count = load_vec3(points, vertex), offsets[vertex]
        for row in range(ring_offsets[vertex], ring_offsets[vertex + 1]):
            i, j = link_edges[row, 0], link_edges[row, 1]
            a = subtract_vec3(load_vec3(points, i), origin)
            b = subtract_vec3(load_vec3(points, j), origin)
            scale = 0.5 / max(np.sqrt(dot(cross(a, b), cross(a, b))), 1e-300)
            for neighbour, squared_length in ((i, dot(b, b)), (j, dot(a, a))):
                if entries[neighbour] < offsets[vertex]:
                    entries[neighbour], indices[count], count = count, neighbour, count + 1
                weights[entries[neighbour]] += scale * (squared_length - dot(a, b))
        offsets[vertex + 1] = count
    return weights[: offsets[-1]], indices[: offsets[-1]].copy(), offsets


def _choose_max_rate(degree: NDArray, areas: NDArray) -> float:
    """Find a low bound on `degree` / `areas` that holds once MAX_ADDED_AREA is added to them."""
    rate = degree.sum() / areas.sum()
    while np.maximum(degree / rate - areas, 0).sum() > MAX_ADDED_AREA * areas.sum():
        rate *= 1.25
    return float(rate)
