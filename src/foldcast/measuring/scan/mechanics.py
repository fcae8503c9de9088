"""Stress, thickness and growth maps of a scan that is a frame of a simulated trajectory."""

import numpy as np
from numpy.typing import NDArray

from foldcast.library.stress import TENSOR_INDICES, compute_tangential_stress
from foldcast.library.trajectory import Trajectory, is_trajectory
from foldcast.scans.scan import Scan

STRESS_COMPONENTS = ("xx", "yy", "zz", "xy", "yz", "xz")


def read_stress_tensor(scan: Scan) -> NDArray[np.float32] | None:
    """Read the Cauchy stress at the outer surface, or return None if `scan` is not simulated.

    The result, (V, 6), is in the file's vertex order, with the columns STRESS_COMPONENTS. Its unit
    is the core's shear modulus.
    """
    if not is_trajectory(scan.path):
        return None
    return Trajectory(scan.path).field("stress", scan.frame_index)


def compute_mechanical_maps(scan: Scan) -> dict[str, NDArray[np.float64]]:
    """Return the mean tangential stress, the von Mises stress, and any thickness and growth.

    Each map, (V,), is in the repaired surface's vertex order. If `scan` is not simulated, there are
    none.
    """
    if (stress := read_stress_tensor(scan)) is None:
        return {}
    trajectory, tensors = Trajectory(scan.path), stress.astype(float)[:, TENSOR_INDICES]
    normals, trace = trajectory.field("normals", scan.frame_index), np.einsum("vii->v", tensors)
    deviator = tensors - trace[:, None, None] / 3 * np.eye(3)
    maps = {"stress": compute_tangential_stress(stress, normals)}
    if not trajectory.is_fitted:  # Shape does not determine it; see docs/stress.md.
        maps["von_mises"] = np.sqrt(1.5 * np.einsum("vij,vij->v", deviator, deviator))
    stored = [name for name in ("thickness", "growth") if name in trajectory.fields]
    maps |= {name: trajectory.field(name, scan.frame_index).astype(float) for name in stored}
    return {name: values[scan.repaired.source_indices] for name, values in maps.items()}
