"""The growth fields during a fit, and their update from a difference of stress.

The fields are logarithms in the solver's unit of length, so 0 is the body's overall growth.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import brentq

from foldcast.growth.backends.cpu.backend import CpuBackend
from foldcast.growth.model.fitted_growth import FittedGrowth
from foldcast.meshing import element, sizing
from foldcast.surface.mesh import Surface
from foldcast.surface.processing.smoothing import HeatDiffusion

MOMENTUM = 0.4
MAX_STRESS_DIFFERENCE = 1.0  # in shear moduli; only the barrier against inversion exceeds it
SMOOTHING = 0.8  # of the cortex's gradients, in node spacings
ROUGHNESS_DECAY = 0.1  # per update, of the cortex's fields at the scale of a node spacing
REGION_SIZE = 5.0  # the standard deviation, in thicknesses, of a regional mean of the area
# The largest deviations from the mean. Without them, elements collapse at unreachable shapes.
MAX_LOG_AREA, MAX_LOG_THICKNESS, MAX_LOG_CORE = 1.5, 0.4, 1.6
MAX_LOG_CORE_SHRINKAGE = 1.0  # The neighbours of a smaller cell stretch it until it inverts.


class Prior(NamedTuple):
    """What a fit assumes about growth where the shapes leave it open, and how far it steps."""

    gain: float
    """The step, over the strain that a difference of stress would cause in a confined element."""
    decay: float
    """The fraction of the fields' local differences that an update removes."""
    relief: float
    """The fraction of the stress that an update absorbs, beside the difference of stress."""
    max_compression: float
    """In shear moduli. The cortex stops expanding there, before folds that the mesh hides."""
    shift_gain: float
    """The fraction of the free body's smoothed miss by which an update moves the target."""
    spring_stiffness: float
    """As `attach_springs` takes it."""
    extrapolation: float = 0.7
    """The fraction of a stage's correction of the fields that starts the next."""
    volume_gain: float = 0.0
    """If positive, an update removes this fraction of the free body's error in volume, and nothing
    else changes the total. Extrapolated steps would make it oscillate."""


class FieldEstimate:
    """The three fields on the mesh of `backend`, which holds the whole mesh.

    Attributes:
        values: The fields in one array. `area`, `thickness` and `core` are views of it.
        diffusion: Smooths along the stress-free surface.
    """

    def __init__(self, backend: CpuBackend) -> None:
        mesh, spec = backend.mesh, backend.spec
        self._template = _create_zero_growth(backend)
        points = element.compute_quadrature_positions(mesh.reference + mesh.origin, mesh.cells)
        self._sampler = sampler = self._template.create_sampler(points.reshape(-1, 3))
        self._volumes = volumes = _compute_point_volumes(mesh.reference, mesh.cells)
        cortex_volumes = volumes * sampler.cortex_fraction
        self._to_cortex = _transpose_weighted(sampler.surface_weights, cortex_volumes)
        self._to_core = _transpose_weighted(sampler.core_weights, volumes - cortex_volumes)
        self._cortex_volumes, self._core_volumes = self._to_cortex.sum(1), self._to_core.sum(1)
        self.diffusion = HeatDiffusion(mesh.surface)
        self._spacing = sizing.compute_node_spacing(spec.mesh)
        self._region_mm = REGION_SIZE * spec.mesh.thickness_mm
        self._stiffness = spec.bulk_modulus + 0.5
        # A vertex of the medial wall has no cortex, and so a gradient of 0.
        self._cortex_density = self._smooth_totals(self._cortex_volumes) + 1e-3 * self._spacing
        count = len(mesh.surface.points)
        self.values = np.zeros(2 * count + len(self._core_volumes))
        self.area, self.thickness, self.core = np.split(self.values, [count, 2 * count])
        self._velocity = np.zeros_like(self.values)
        self._followed_area: NDArray[np.float64] = np.zeros(count)

    def compute_log_stretches(self) -> NDArray[np.float32]:
        """Return ln g_t and ln g_n at the quadrature points, (P, 2)."""
        return self._sampler.compute_log_stretches(self.area, self.thickness, self.core)

    def compute_volume(self) -> float:
        """Return the stress-free volume."""
        return float(self._volumes @ np.exp(self.compute_log_stretches() @ (2, 1)))

    def set_volume(self, volume: float) -> None:
        """Scale the core uniformly towards a stress-free `volume`, by a factor from 1 / e to e."""
        grown = self._volumes * np.exp(self.compute_log_stretches() @ (2, 1))
        core_fraction = 1 - self._sampler.cortex_fraction

        def compute_excess(shift: float) -> float:
            return float(grown @ np.exp(shift * core_fraction)) - volume

        if compute_excess(-1) * compute_excess(1) < 0:
            self.core += brentq(compute_excess, -1, 1, xtol=1e-4)
        else:
            self.core -= np.sign(compute_excess(0))

    def set_mean_thickness(self, log_ratio: float) -> None:
        """Shift `thickness` to the mean `log_ratio`."""
        self.thickness += log_ratio - self._average_over_cortex(self.thickness)

    def follow_target(self, target: Surface, log_thickness: float, compression: float) -> None:
        """Add the change of regional area since the last target, at the core's expense.

        Args:
            target: A surface with the mesh's vertices.
            log_thickness: The new mean of `thickness`.
            compression: The logarithm of the stress-free stretch over that of `target`.
        """
        volume = self.compute_volume()
        areas = np.column_stack([target.vertex_areas, self._template.surface.vertex_areas])
        current, initial = self._smooth_totals(areas, self._region_mm).T
        area = np.log(current / initial) + 2 * compression
        self.area += area - self._followed_area
        self._followed_area = area
        self.set_mean_thickness(log_thickness)
        self.set_volume(volume)

    def reset_fields(self) -> None:
        """Return to no growth."""
        self.restore_values(np.zeros_like(self.values))
        self._followed_area = np.zeros_like(self.area)

    def update_fields(self, held: NDArray, free: NDArray, prior: Prior, gain: float = 1.0) -> None:
        """Take a step with momentum down the difference of energy of a held and a free body.

        Args:
            held, free: Their stresses from `evaluate_growth_stresses`, (P, 2).
            prior: The regularisation.
            gain: A factor on the step.
        """
        fraction = self._sampler.cortex_fraction[:, None]
        stress = held.clip(-3 * MAX_STRESS_DIFFERENCE, 3 * MAX_STRESS_DIFFERENCE)
        stress -= fraction * (self._to_cortex @ stress).sum(axis=0) / self._cortex_volumes.sum()
        difference = (held - free).clip(-MAX_STRESS_DIFFERENCE, MAX_STRESS_DIFFERENCE)
        step = (
            prior.gain
            / self._stiffness
            * self._compute_gradient(difference + prior.relief * stress)
        )
        cortex = self._smooth_totals(self._to_cortex @ (free[:, 0] - free[:, 1]))
        overload = (cortex / self._cortex_density + prior.max_compression).clip(-1, 0)
        step[: len(self.area)] += overload / self._stiffness
        self._velocity = MOMENTUM * self._velocity + gain * (step - self._compute_decay(prior))
        mean_thickness = self._average_over_cortex(self.thickness)
        self.values += self._velocity
        self.set_mean_thickness(mean_thickness)
        self.clip_fields()

    def clip_fields(self) -> None:
        """Limit each field's deviation from its mean."""
        for values, weights, limit in (
            (self.area, self._cortex_volumes, MAX_LOG_AREA),
            (self.thickness, self._cortex_volumes, MAX_LOG_THICKNESS),
            (self.core, self._core_volumes, MAX_LOG_CORE),
        ):
            mean = np.average(values, weights=weights)
            values.clip(mean - limit, mean + limit, out=values)
        floor = np.average(self.core, weights=self._core_volumes) - MAX_LOG_CORE_SHRINKAGE
        self.core.clip(floor, None, out=self.core)

    def restore_values(self, values: NDArray) -> None:
        """Return to earlier `values`, with no momentum."""
        self.values[:], self._velocity[:] = values, 0

    def build_growth(
        self, times: NDArray, values: NDArray, log_scales: NDArray, shapes: NDArray
    ) -> FittedGrowth:
        """Return the stored form of `values`, a row for each of `times`, with `shapes` in mm."""
        fields = np.split(values, [len(self.area), 2 * len(self.area)], axis=1)
        area, thickness, core = (
            np.exp(field + power * log_scales[:, None]).astype(np.float32)
            for field, power in zip(fields, (2, 1, 3), strict=True)
        )
        members = {"area": area, "thickness": thickness, "core": core}
        return replace(self._template, times=times, shapes=shapes.astype(np.float32), **members)

    def _compute_gradient(self, stress: NDArray) -> NDArray[np.float64]:
        """Return the mean of `stress`, (P, 2), that works on each value."""
        cortex = self._smooth_totals(self._to_cortex @ stress) / self._cortex_density[:, None]
        along, across = (self._to_core @ stress).T
        regional = self._sampler.regions.transpose_projection(2 / 3 * (along - across))
        core = (across + regional) / (self._core_volumes + 0.1 * self._sampler.regions.volumes)
        return np.concatenate([*cortex.T, core])

    def _compute_decay(self, prior: Prior) -> NDArray[np.float64]:
        cortex = np.column_stack([self.area, self.thickness])
        decay = ROUGHNESS_DECAY * (cortex - self.diffusion.smooth_values(cortex, self._spacing))
        if not prior.decay:
            return np.concatenate([*decay.T, np.zeros_like(self.core)])
        regional_area = self.diffusion.smooth_values(self.area, self._region_mm)
        decay += prior.decay * (cortex - [0, self._average_over_cortex(self.thickness)])
        decay[:, 0] -= prior.decay * regional_area
        core = self.core - np.average(self.core, weights=self._core_volumes)
        return np.concatenate([*decay.T, prior.decay * core])

    def _smooth_totals(self, totals: NDArray, sigma_mm: float | None = None) -> NDArray:
        """Return the smoothed density of `totals`, which has a row for each vertex."""
        density = (totals.T / self.diffusion.areas).T
        return self.diffusion.smooth_values(density, sigma_mm or SMOOTHING * self._spacing)

    def _average_over_cortex(self, values: NDArray) -> float:
        return float(np.average(values, weights=self._cortex_volumes))


def _create_zero_growth(backend: CpuBackend) -> FittedGrowth:
    """Return fields of 1 on the mesh's surface vertices and on the corners of its cells."""
    mesh, cortex = backend.mesh, backend.surface_fields
    surface = Surface(mesh.unperturbed_points, mesh.surface.triangles)
    core_points = mesh.reference[np.unique(mesh.cells[:, :4])] + mesh.origin
    ones = np.ones((2, len(surface.points)))
    layer = cortex.thickness * (cortex.coverage > 0.5)
    core, shapes = np.ones((2, len(core_points))), np.stack([surface.points] * 2)
    return FittedGrowth(surface, np.arange(2.0), layer, ones, ones, core_points, core, shapes)


def _compute_point_volumes(points: NDArray, cells: NDArray) -> NDArray[np.float64]:
    order = element.get_element_order(cells)
    gradients = element.evaluate_shape_gradients(order, element.GAUSS_POINTS[order])
    return abs(np.linalg.det(gradients @ points[cells][:, None])).ravel() / (6 * len(gradients))


def _transpose_weighted(interpolation: sparse.csr_array, volumes: NDArray) -> sparse.csr_array:
    return (interpolation.T @ sparse.diags_array(volumes.astype(np.float32))).tocsr()
