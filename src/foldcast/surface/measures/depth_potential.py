"""The depth potential function: mean curvature, integrated twice over a limited range."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import cg

from foldcast.surface.measures.curvature import integrate_mean_curvature
from foldcast.surface.mesh import Surface
from foldcast.surface.processing.smoothing import HeatDiffusion

SCREENING_LENGTH_MM = 4.0  # the range over which curvature contributes to the depth potential


def compute_depth_potential(surface: Surface, diffusion: HeatDiffusion) -> NDArray[np.float64]:
    """Solve (1 / L² - Δ) d = -2 H for d in mm, (V,), with L = `SCREENING_LENGTH_MM`.

    For shallow folds much narrower than 2π L, d is the depth below their mean level. `diffusion`
    is that of `surface`.
    """
    # The similarity transform by the root of the mass makes the operator symmetric.
    root_mass = np.sqrt(diffusion.mass)
    step = diffusion.step * root_mass[:, None] / root_mass
    shift = 1 + 1 / (diffusion.rate * SCREENING_LENGTH_MM**2)
    operator = sparse.csr_array(shift * sparse.eye_array(len(root_mass)) - step)
    # Noise cancels in the integral from dihedral angles, but not in that of fitted quadrics.
    source = -2 * integrate_mean_curvature(surface) / root_mass
    return cg(operator, source, rtol=1e-4)[0] / root_mass
