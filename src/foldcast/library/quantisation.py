"""The rounding of a trajectory's fields, by which they compress."""

import numpy as np
from numpy.typing import NDArray

from foldcast.growth.postprocess.raw_frames import quantise_values

# The step is relative to each value, or to the largest.
RELATIVE_PRECISION, UNIFORM_PRECISION = 2.0**-10, 2.0**-11


def quantise_relative(values: NDArray) -> NDArray[np.float32]:
    """Round the mantissas of `values` to `RELATIVE_PRECISION`."""
    mantissas, exponents = np.frexp(values)
    return np.ldexp(quantise_values(mantissas, RELATIVE_PRECISION), exponents)


def quantise_uniform(values: NDArray) -> NDArray[np.float32]:
    """Round `values` to `UNIFORM_PRECISION` times their largest magnitude."""
    return quantise_values(values, UNIFORM_PRECISION * max(float(abs(values).max()), 1e-3))
