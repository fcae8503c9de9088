"""Evaluation of a Chebyshev series in a sparse matrix, by Clenshaw's recurrence."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

from foldcast.jit.decorators import jit_kernel
from foldcast.jit.intrinsics.block_product import BLOCK_LENGTH, LANE_COUNT, add_block_product


class PaddedMatrix(NamedTuple):
    """A square sparse matrix whose rows are split into B zero-padded blocks of BLOCK_LENGTH.

    Attributes:
        rows: Each block's row, in ascending order, (B,).
        indices, weights: The entries' columns and values, (B * BLOCK_LENGTH,).
    """

    rows: NDArray[np.uint32]
    indices: NDArray[np.uint32]
    weights: NDArray[np.floating]

    @classmethod
    def from_sparse(cls, matrix: sparse.csr_array, dtype: DTypeLike = np.float64) -> Self:
        """Pad `matrix`, (V, V), with zeros on the diagonal. `dtype` is that of the arithmetic."""
        counts = np.diff(matrix.indptr)
        block_counts = np.maximum(-(-counts // BLOCK_LENGTH), 1)
        starts = BLOCK_LENGTH * (np.cumsum(block_counts) - block_counts)
        entries = np.arange(matrix.nnz) + np.repeat(starts - matrix.indptr[:-1], counts)
        rows = np.repeat(np.arange(len(counts), dtype=np.uint32), block_counts)
        indices = np.repeat(rows, BLOCK_LENGTH)
        weights = np.zeros(len(indices), dtype)
        indices[entries], weights[entries] = matrix.indices, matrix.data
        return cls(rows, indices, weights)

    def evaluate_series(self, values: NDArray, coefficients: Sequence[float]) -> NDArray:
        """Apply the series with `coefficients`, from degree 0 on, to `values`, (V, ...)."""
        if len(values) != (row_count := self.rows[-1] + 1):
            raise ValueError(f"values has {len(values)} rows, not {row_count}")
        columns, dtype = np.reshape(values, (len(values), -1)), self.weights.dtype
        total, series = np.empty(columns.shape), np.array(coefficients, dtype)
        for start in range(0, columns.shape[1], LANE_COUNT):
            block = columns[:, start : start + LANE_COUNT]
            if (width := block.shape[1]) == 1:
                total[:, start] = _evaluate_series(*self, series, np.array(block[:, 0], dtype))
            else:
                lanes = np.zeros((len(block), LANE_COUNT), dtype)
                lanes[:, :width] = block
                total[:, start : start + width] = _evaluate_series(*self, series, lanes)[:, :width]
        return total.reshape(np.shape(values))


@partial(jit_kernel, dependencies=("jit/intrinsics/block_product.py",))
def _evaluate_series(
    rows: NDArray, indices: NDArray, weights: NDArray, coefficients: NDArray, values: NDArray
) -> NDArray:
    """Apply the series in the fields of a `PaddedMatrix` to `values`, (V,) or (V, LANE_COUNT)."""
    previous, current, source = np.zeros_like(values), np.zeros_like(values), values.ravel()
    for degree in range(len(coefficients) - 1, -1, -1):
        target, coefficient, factor = previous.ravel(), coefficients[degree], min(degree + 1, 2)
        for index in range(len(source)):
            target[index] = coefficient * source[index] - target[index]
        for block in range(len(rows) if degree < len(coefficients) - 1 else 0):
            add_block_product(previous, rows[block], factor, current, indices, weights, block)
        previous, current = current, previous
    return current
