"""The compression of the cortex that a folded shape implies, if growth is nearly uniform.

A body is held at the shape while its cortex grows at the expense of its core. If uniform growth
made the folds, the springs' force vanishes at the true growth. If regional growth did, it persists.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from foldcast.growth.backends.cpu.held_backend import HeldBackend
from foldcast.growth.solver.field_estimate import FieldEstimate
from foldcast.growth.solver.fit_bodies import FitBody, attach_springs
from foldcast.growth.solver.target_path import TargetPath, find_target_planes
from foldcast.surface.mesh import Surface

COMPRESSION_STEP, MAX_COMPRESSION = 0.03, 0.45
RELAXATION_COUNT = 3  # for each compression
VOLUME_GAIN = 0.7
SPRING_STIFFNESS = 3.0  # as `attach_springs` takes it


class CompressionEstimate(NamedTuple):
    """The result of `estimate_compression`."""

    compression: float
    """The logarithm of the cortex's stress-free stretch over the stretch that it shows."""
    explained_fraction: float
    """The fraction of the variance of the springs' force that this compression removes."""


def estimate_compression(
    body: FitBody[HeldBackend], estimate: FieldEstimate, path: TargetPath, times: NDArray
) -> CompressionEstimate:
    """Take `body` through the targets at `times`, and find the compression with the least force.

    The state of `body` and the values of `estimate` are changed.
    """
    for time in times:
        target = path.compute_surface(time)
        estimate.follow_target(target, path.compute_log_thickness(time), 0.0)
        if _hold_at_target(body, estimate, target, 2) is None:
            return CompressionEstimate(0.0, 0.0)
    variances: list[float] = []
    for compression in np.arange(0, MAX_COMPRESSION, COMPRESSION_STEP):
        estimate.follow_target(target, path.compute_log_thickness(1), compression)
        count = RELAXATION_COUNT * (1 if variances else 2)
        if (variance := _hold_at_target(body, estimate, path.final, count)) is None:
            break
        variances.append(variance)
        if variance > min(variances):
            break
    return _locate_minimum(variances)


def _hold_at_target(
    body: FitBody[HeldBackend], estimate: FieldEstimate, target: Surface, count: int
) -> float | None:
    """Relax `count` times, and return the variance of the gaps, or None if an element inverts.

    The core's volume is adjusted so that the springs exert no mean pressure.
    """
    spec, initial = body.backend.spec, body.backend.mesh.surface
    stiffness = SPRING_STIFFNESS * max(spec.modulus_ratio, 1) / body.spacing
    strain_per_gap = stiffness / spec.bulk_modulus + initial.area / initial.volume
    for _ in range(count):
        attach_springs(body, target, SPRING_STIFFNESS)
        if not body.relax_under(estimate.compute_log_stretches()):
            return None
        gaps = find_target_planes(body.get_surface(), target, body.spacing)[1]
        mean = np.average(gaps, weights=initial.vertex_areas)
        estimate.set_volume(estimate.compute_volume() * np.exp(VOLUME_GAIN * strain_per_gap * mean))
    return float(np.average((gaps - mean) ** 2, weights=initial.vertex_areas))


def _locate_minimum(variances: list[float]) -> CompressionEstimate:
    """Interpolate a parabola through the smallest of `variances` and its neighbours."""
    if not variances:
        return CompressionEstimate(0.0, 0.0)
    index, offset = int(np.argmin(variances)), 0.0
    if 0 < index < len(variances) - 1:
        before, least, after = variances[index - 1 : index + 2]
        offset = (before - after) / (2 * (before - 2 * least + after))
    return CompressionEstimate(
        COMPRESSION_STEP * (index + offset), 1 - variances[index] / variances[0]
    )
