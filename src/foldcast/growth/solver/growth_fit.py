"""The fit of growth fields to target surfaces, so that a free body reaches them.

Two copies of the body grow under the same fields. One is free, and springs hold the other's surface
at the target. The held copy has the higher energy, and the gradient of that difference with respect
to growth is the difference of their stresses (the Kohn-Vogelius functional). Growth therefore
absorbs only the stress that the springs cause, and keeps the stress that folds the cortex.

Many fields give one shape. If nearly uniform growth explains it, the fit stays close to that, and
recovers the stress. Otherwise the fields are free to differ from one gyrus to the next.
"""

import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from foldcast.config.simulation import SimulationSpec
from foldcast.errors import FoldcastError
from foldcast.growth.backends.cpu.backend import CpuBackend
from foldcast.growth.backends.cpu.held_backend import HeldBackend
from foldcast.growth.backends.cpu.prescribed_growth import align_to_surface
from foldcast.growth.model.fitted_growth import FittedGrowth
from foldcast.growth.solver.compression_scan import estimate_compression
from foldcast.growth.solver.field_estimate import FieldEstimate, Prior
from foldcast.growth.solver.fit_bodies import FitBody, attach_springs
from foldcast.growth.solver.target_path import (
    GrowthTargets,
    TargetPath,
    find_target_planes,
    validate_targets,
)
from foldcast.surface.mesh import Surface
from foldcast.surface.search.closest_point import find_closest_points

UPDATES_PER_STAGE, FINAL_UPDATES = 3, 30
STAGE_TRAVEL = 0.4  # node spacings
STAGE_LIMITS = (8, 40)
# Bending a lobe takes little energy, so the target also shifts by the free body's smoothed miss.
SHIFT_MEMORY, SHIFT_SMOOTHING = 0.9, 3.0  # per update, and in node spacings
# The subdivision of steps, and the factor on the gain and the springs, tried in turn at each stage.
RETRIES = ((1, 1.0), (2, 0.5), (4, 0.2))
# Growth counts as nearly uniform if it explains this much, and comes within so many node spacings.
MIN_EXPLAINED_FRACTION, MAX_UNIFORM_DISTANCE = 0.6, 0.3
# A cortex that is compressed early buckles into folds of its own once the fit stops correcting it.
# Regional growth therefore starts the folds, and compression, by this power of time, takes over.
COMPRESSION_EXPONENT = 4
REGIONAL_PRIOR = Prior(
    gain=3.0,
    decay=0.0,
    relief=0.03,
    max_compression=0.7,
    shift_gain=0.4,
    spring_stiffness=3.0,
    extrapolation=0.3,
    volume_gain=0.5,
)
UNIFORM_PRIOR = Prior(
    gain=2.0, decay=0.1, relief=0.0, max_compression=math.inf, shift_gain=0.0, spring_stiffness=10.0
)
APPROACH_PRIOR = REGIONAL_PRIOR._replace(
    gain=2.0, shift_gain=0.0, extrapolation=0.7, volume_gain=0.0
)


class GrowthFit(NamedTuple):
    """The result of `fit_growth`."""

    fields: FittedGrowth
    distance_mm: float
    """The symmetric mean distance from the free body's surface to the last target."""
    explained_fraction: float
    """How much of the force that holds the last shape nearly uniform growth supplies, 0 to 1."""
    is_stress_determined: bool
    """Whether that growth made the folds. Only then does the shape determine the stress."""


def fit_growth(spec: SimulationSpec, mesh_file: Path, targets: GrowthTargets) -> GrowthFit:
    """Fit the growth that takes a free body through `targets`, in this process.

    Args:
        spec: Supplies the material and the cortex. Its growth settings and its skull are ignored.
        mesh_file: The mesh of `spec.mesh`, which fills `targets.surface`.
        targets: The later shapes.

    Raises:
        FoldcastError: The targets are invalid, or elements invert on the way to them.
    """
    validate_targets(targets)
    fitter = _Fitter(spec, mesh_file, targets)
    compression, fraction = estimate_compression(
        fitter.held, fitter.estimate, fitter.path, fitter.times[1:]
    )
    scale = math.exp(fitter.path.compute_log_scale(1))
    if fraction >= MIN_EXPLAINED_FRACTION:
        with suppress(FoldcastError):
            fields = fitter.fit_path((APPROACH_PRIOR, UNIFORM_PRIOR), compression)
            if (distance := fitter.measure_distance()) < MAX_UNIFORM_DISTANCE * fitter.free.spacing:
                return GrowthFit(
                    replace(fields, is_transient=True), scale * distance, fraction, True
                )
    fields = fitter.fit_path((REGIONAL_PRIOR, REGIONAL_PRIOR), 0.0)
    return GrowthFit(fields, scale * fitter.measure_distance(), fraction, False)


class _Fitter:
    """The two bodies, the fields that they share, and the times of the stages."""

    def __init__(self, spec: SimulationSpec, mesh_file: Path, targets: GrowthTargets) -> None:
        self.free = FitBody(CpuBackend, spec, mesh_file)
        self.held = FitBody(HeldBackend, spec, mesh_file)
        backend = self.free.backend
        backend.enable_smooth_modes()
        self.path, self.estimate = TargetPath(backend.mesh, targets), FieldEstimate(backend)
        stage_count = math.ceil(self.path.measure_travel() / (STAGE_TRAVEL * self.free.spacing))
        self.times = np.linspace(0, 1, np.clip(stage_count, *STAGE_LIMITS) + 1)
        self._initial_state = backend.state

    def fit_path(self, priors: tuple[Prior, Prior], compression: float) -> FittedGrowth:
        """Fit all stages from the stress-free state.

        Args:
            priors: That of all stages but the last, and that of the last.
            compression: The estimate for the last stage, from `estimate_compression`.
        """
        estimate, path, mesh = self.estimate, self.path, self.free.backend.mesh
        self.free.backend.state = self.held.backend.state = self._initial_state
        estimate.reset_fields()
        self._shift = np.zeros_like(mesh.surface.points)
        self._correction = np.zeros_like(estimate.values)
        values, shapes = [estimate.values.copy()], [mesh.unperturbed_points]
        for time in self.times[1:]:
            self._prior = priors[int(time == 1)]
            self._fit_stage(time, compression * time**COMPRESSION_EXPONENT)
            values.append(estimate.values.copy())
            shapes.append(path.convert_to_world(self.free.get_surface().points, time))
            self._update_fields(1.0)
        log_scales = np.array([path.compute_log_scale(time) for time in self.times])
        return estimate.build_growth(self.times, np.array(values), log_scales, np.array(shapes))

    def measure_distance(self) -> float:
        """Return the symmetric mean distance from the free body to the last target, unscaled."""
        surfaces = self.free.get_surface(), self.path.final
        means = [
            np.average(find_closest_points(b, a.points).distance, weights=a.vertex_areas)
            for a, b in (surfaces, surfaces[::-1])
        ]
        return float(np.mean(means))

    def _fit_stage(self, time: float, compression: float) -> None:
        """Move the target to `time`, and update the fields until both bodies have followed."""
        estimate, target = self.estimate, self.path.compute_surface(time)
        estimate.follow_target(target, self.path.compute_log_thickness(time), compression)
        targets = [target] * UPDATES_PER_STAGE + [self.path.final] * FINAL_UPDATES * int(time == 1)
        predicted, shift, volume = estimate.values.copy(), self._shift, estimate.compute_volume()
        states = self.free.backend.state, self.held.backend.state
        for subdivision, gain in RETRIES:
            estimate.values += gain * self._prior.extrapolation * self._correction
            estimate.clip_fields()
            if self._prior.volume_gain:
                estimate.set_volume(volume)
            if self._iterate_updates(targets, subdivision, gain):
                self._correction = estimate.values - predicted
                return
            estimate.restore_values(predicted)
            (self.free.backend.state, self.held.backend.state), self._shift = states, shift
        raise FoldcastError(
            f"elements invert at {time:.0%} of the way to the target: it may not be the same "
            "brain, or the mesh may be too coarse for its folds"
        )

    def _iterate_updates(self, targets: list[Surface], subdivision: int, gain: float) -> bool:
        """Relax both bodies for each of `targets` in turn. Return False if an element inverts."""
        for index, target in enumerate(targets):
            if index:
                self._update_fields(gain)
            stretches = self.estimate.compute_log_stretches()
            if not self.free.relax_under(stretches, subdivision):
                return False
            self._update_shift(target)
            attach_springs(self.held, target, gain * self._prior.spring_stiffness, self._shift)
            if not self.held.relax_under(stretches, subdivision):
                return False
        return True

    def _update_fields(self, gain: float) -> None:
        held, free = self.held.evaluate_stresses(), self.free.evaluate_stresses()
        volume = self.estimate.compute_volume()
        self.estimate.update_fields(held, free, self._prior, gain)
        if exponent := self._prior.volume_gain:  # All targets have the initial volume here.
            ratio = self.free.backend.mesh.surface.volume / self.free.get_surface().volume
            self.estimate.set_volume(volume * ratio**exponent)

    def _update_shift(self, target: Surface) -> None:
        free = self.free
        align_to_surface(free.backend.mesh, self.held.get_surface().points)
        normals, gaps = find_target_planes(free.get_surface(), target, free.spacing)
        miss = (gaps - gaps.mean())[:, None] * normals
        smooth = self.estimate.diffusion.smooth_values(miss, SHIFT_SMOOTHING * free.spacing)
        self._shift = SHIFT_MEMORY * self._shift + self._prior.shift_gain * smooth
