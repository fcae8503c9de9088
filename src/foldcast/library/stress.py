"""The layout of a trajectory's stress field, and the scalar that a stress map shows."""

import numpy as np
from numpy.typing import NDArray

TENSOR_INDICES = [[0, 3, 5], [3, 1, 4], [5, 4, 2]]
"""The column of each tensor component. The stored order is xx, yy, zz, xy, yz, xz."""


def compute_tangential_stress(stress: NDArray, normals: NDArray) -> NDArray[np.float64]:
    """Return the mean of `stress` (V, 6) in the planes with unit `normals` (V, 3), as (V,)."""
    tensors = stress.astype(float)[:, TENSOR_INDICES]
    return (np.einsum("vii->v", tensors) - np.einsum("vi,vij,vj->v", normals, tensors, normals)) / 2
