"""What a run adds to fitted growth: an individual's excess cortex, and the user's changes.

An atlas averages away the folds that differ between subjects, so its cortex grows less than an
individual's. The excess compresses the cortex until it buckles, within a skull that follows the
average shape. The constants were chosen on the development newborns that docs/growing.md names.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from foldcast.config.simulation import SimulationSpec
from foldcast.growth.model.fitted_growth import FittedGrowth
from foldcast.growth.model.imperfection import sample_random_field
from foldcast.growth.model.surface_fields import compute_surface_fields
from foldcast.library.fit_record import FitRecord
from foldcast.surface.measures.features import SurfaceFeatures
from foldcast.surface.mesh import Surface

EXCESS_WEEKS = (32.0, 40.0)  # Atlases and individuals have the same index up to the first.
EXCESS_RAMP_EXPONENT = 1.5  # Above 1, the excess grows fastest at its start.
# The default with an excess. At 1, sulci are creases, under which the white surface hardly folds.
EXCESS_MODULUS_RATIO = 4.0
TERM_THICKNESS_MM = 1.55  # stress-free; compression thickens it to a newborn's
THICKNESS_EQUALISATION = 0.6  # the fraction of its regional variation that is gone by term
NOISE_STD = 0.15  # of the seeded factor on the logarithm of the excess
NOISE_WAVELENGTHS_MM = (5.0, 20.0)
MIN_CORE_RATIO = 0.3
# The skull is this much larger than the brain before the excess starts, so that it exerts no force.
SKULL_CLEARANCE = 0.04
CLOSING_FRACTION = 0.3  # of the excess, by which that clearance has vanished


class TermRatios(NamedTuple):
    """An individual's stress-free sizes at term, over the average shape's visible ones."""

    area: float
    """Of the cortex."""
    volume: float
    """Of the whole body. Deep sulci take volume from inside the white surface, but hardly from
    inside the pial one, where they are closed."""


TERM_RATIOS = {
    "wm": TermRatios(1.8, 0.86),
    "midthickness": TermRatios(1.95, 0.94),
    "pial": TermRatios(2.1, 1.02),
}


def compute_late_fraction(weeks: NDArray | float) -> NDArray[np.float64]:
    """Return the fraction of the excess growth, from 0 to 1, that is complete at `weeks`."""
    return np.asarray(1 - np.interp(weeks, EXCESS_WEEKS, (1, 0)) ** EXCESS_RAMP_EXPONENT)


def compute_excess_fractions(spec: SimulationSpec, times: NDArray | float) -> NDArray[np.float64]:
    """Return the fraction of the excess that `spec` has added at the run's progress `times`."""
    if spec.target or not spec.weeks:  # A later scan already has the individual's folds.
        return np.zeros_like(times)
    ages = np.interp(times, (0, 1), spec.weeks)
    return spec.excess_growth * (compute_late_fraction(ages) - compute_late_fraction(spec.weeks[0]))


def compose_growth(record: FitRecord, spec: SimulationSpec, kind: str) -> FittedGrowth:
    """Return the fields that the solver runs, whose `shapes` are those that the skull follows.

    Args:
        record: The fitted fields.
        spec: Supplies the excess, its seed, the thickening, the growth maps and the skull.
        kind: The kind of the outer surface.
    """
    fields = record.fields
    layer_volumes = _compute_layer_volumes(fields)
    excess = _add_excess(record, spec, layer_volumes, TERM_RATIOS[kind])
    changed = replace(
        excess,
        area=_apply_growth_rates(excess, spec),
        thickness=excess.thickness * (1 + spec.thickening * fields.times)[:, None],
    )
    volumes = _compute_shape_volumes(fields)
    if spec.skull_growth is None:
        added = (changed.area * changed.thickness - excess.area * excess.thickness) @ layer_volumes
        fractions = compute_excess_fractions(spec, fields.times)
        clearances = SKULL_CLEARANCE * fractions.any() * (1 - fractions / CLOSING_FRACTION).clip(0)
        scales = np.cbrt(1 + added / volumes) * (1 + clearances)
    else:
        scales = (1 + spec.skull_growth * fields.times) / np.cbrt(volumes / volumes[0])
    centres = fields.shapes.mean(axis=1, keepdims=True)
    return replace(changed, shapes=centres + scales[:, None, None] * (fields.shapes - centres))


def _add_excess(
    record: FitRecord, spec: SimulationSpec, layer_volumes: NDArray, ratios: TermRatios
) -> FittedGrowth:
    """Widen and thin the cortex, and take the volume that it gains from the core."""
    fields = record.fields
    fractions = compute_excess_fractions(spec, fields.times)
    if not fractions.any():
        return fields
    noise = sample_random_field(
        fields.surface.points, np.random.default_rng(spec.seed), 1.0, NOISE_WAVELENGTHS_MM
    )
    mask = 1 if record.cortex_mask is None else record.cortex_mask
    # The fit already compresses the cortex, by an amount that depends on the scan and the mesh.
    average = record.target or Surface(fields.shapes[-1], fields.surface.triangles)
    excess = max(ratios.area * average.area / (fields.surface.vertex_areas @ fields.area[-1]), 1)
    area = fields.area * excess ** np.outer(fractions, mask * (1 + NOISE_STD * noise))
    thickness = fields.thickness * _compute_thinning(fields) ** fractions.clip(max=1)[:, None]
    volumes = _compute_shape_volumes(fields)
    fitted_core = volumes - (fields.area * fields.thickness) @ layer_volumes
    core = volumes * ratios.volume**fractions - (area * thickness) @ layer_volumes
    core_ratios = (core / fitted_core).clip(MIN_CORE_RATIO)
    return replace(fields, area=area, thickness=thickness, core=fields.core * core_ratios[:, None])


def _compute_thinning(fields: FittedGrowth) -> NDArray[np.float64]:
    """Return the factor, (V,), that evens out the last thickness around TERM_THICKNESS_MM."""
    has_cortex = fields.layer_mm > 0
    logs = np.log(np.where(has_cortex, fields.layer_mm * fields.thickness[-1], 1))
    mean = np.average(logs, weights=fields.surface.vertex_areas * has_cortex * fields.area[-1])
    deviations = has_cortex * (logs - mean).clip(-1, 1)
    return TERM_THICKNESS_MM / np.exp(mean + THICKNESS_EQUALISATION * deviations)


def _apply_growth_rates(fields: FittedGrowth, spec: SimulationSpec) -> NDArray:
    """Return `area` with each increment of its logarithm multiplied by the maps' local rate."""
    if not (spec.growth_map or spec.late_growth_map or spec.growth_variation):
        return fields.area
    rates = compute_surface_fields(spec.model_copy(update={"growth_fields": None}), fields.surface)
    midpoints = (fields.times[1:, None] + fields.times[:-1, None]) / 2
    factors = rates.early_rate + midpoints * (rates.late_rate - rates.early_rate)
    increments = factors * np.diff(np.log(fields.area), axis=0)
    return np.vstack([fields.area[:1], np.exp(increments.cumsum(axis=0))])


def _compute_layer_volumes(fields: FittedGrowth) -> NDArray[np.float64]:
    """Return the layer's initial volume under each vertex in mm³, to first order in curvature."""
    curvature = SurfaceFeatures(fields.surface).smooth_curvature
    layer = fields.layer_mm
    return fields.surface.vertex_areas * layer * (1 - layer * curvature).clip(0.3)


def _compute_shape_volumes(fields: FittedGrowth) -> NDArray[np.float64]:
    return np.array([Surface(shape, fields.surface.triangles).volume for shape in fields.shapes])
