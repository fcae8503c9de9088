"""The discretisation error of the gyrification index, for the settings at which it was measured.

The error grows wherever a coarse mesh delays the onset of folding by much of the run: under a stiff
or a thick cortex, or with little growth. It is therefore not extrapolated to other settings.
"""

import numpy as np

from foldcast.config.simulation import SimulationSpec
from foldcast.growth.version import SOLVER_VERSION

# Thickness over radius in the two convergence studies of docs/verification.md.
MEASURED_CURVATURES = (0.01, 0.163)
# The index's relative shortfall in each, by solver version and by element order and node count.
_UNREFINED_ERRORS = {(2, 5.0): (0.039, 0.073), (2, 8.0): (0.025, 0.046)}
MEASURED_ERRORS = {
    3: {(1, 3.5): (0.135, 0.179), **_UNREFINED_ERRORS},
    4: {(1, 3.5): (0.149, 0.220), **_UNREFINED_ERRORS},
    5: {
        (1, 3.5): (0.193, 0.213),
        (2, 2.5): (0.087, 0.086),
        (2, 5.0): (0.049, 0.044),
        (2, 8.0): (0.028, 0.028),
    },
}
MIN_PATCH_WIDTH = 12  # In thicknesses, as in the first study.
# The settings that may differ from their defaults. The first two have their own conditions.
_FREE_SETTINGS = {"mesh", "modulus_ratio", "seed", "frames", "volume_frames"}


def estimate_index_error(
    spec: SimulationSpec, solver_version: int = SOLVER_VERSION
) -> float | None:
    """Interpolate the fraction by which the final gyrification index is below its converged value.

    Args:
        spec: The case.
        solver_version: The version that simulates it.

    Returns:
        The fraction, or None unless the case is a sphere or a sector of the default model, at a
        named resolution, and no thicker for its radius than the measured ones.
    """
    mesh = spec.mesh
    curvature = mesh.thickness_mm / mesh.radius_mm
    errors = MEASURED_ERRORS.get(solver_version, {}).get((mesh.order, mesh.elements_through_cortex))
    is_measured = (
        spec.model_dump(exclude_defaults=True).keys() <= _FREE_SETTINGS
        and mesh.resolution != "custom"
        and spec.modulus_ratio == 1
        and mesh.domain in ("sphere", "sector")
        and mesh.patch_width >= MIN_PATCH_WIDTH
        and round(curvature, 3) <= MEASURED_CURVATURES[-1]
    )
    if errors is None or not is_measured:
        return None
    return round(float(np.interp(curvature, MEASURED_CURVATURES, errors)), 2)
