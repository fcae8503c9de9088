"""Tests of a hemisphere against the norms for its age. A failed test gives a short phrase."""

import numpy as np

from foldcast.atlas.age_model import (
    HEAD_SIZE_STD,
    PRIOR_WEEKS,
    RADIUS_STD,
    AgeEstimate,
    compute_age_z_score,
    compute_index_std,
)
from foldcast.atlas.growth_curves import GrowthCurves, compute_hull_radius
from foldcast.surface.measures.features import SurfaceFeatures
from foldcast.surface.search.closest_point import find_closest_points

MAX_Z_SCORE = 3.0
# The lowest healthy sharpness by age. Fetal atlases, which end at week 38, pass as individuals do.
SHARPNESS_WEEKS, MIN_SHARPNESSES = (35.0, 39.0), (-0.5, 1.0)
DEPTH_STD = 0.12  # of the logarithm of the mean depth over the hull radius
DEPTH_SAMPLE_COUNT = 2000


def list_flags(
    estimate: AgeEstimate, relative_depth: float, curves: GrowthCurves, age: float | None
) -> list[str]:
    """List the ways in which a hemisphere is over `MAX_Z_SCORE` standard deviations from its norms.

    Args:
        estimate: The hemisphere's estimated age and measures.
        relative_depth: Its result of `compute_relative_depth`.
        curves: The growth curves for its side and surface kind.
        age: The stated age in weeks. Without one, the folds are tested at the estimated age, and
            the size is not tested. Outside `PRIOR_WEEKS`, only the estimated age is tested.
    """
    flags = [] if age is None else list_age_flags(estimate.weeks, estimate.range, age)
    weeks = estimate.weeks if age is None else age
    if not PRIOR_WEEKS[0] <= weeks <= PRIOR_WEEKS[1]:
        return flags
    if age is not None and abs(z := _compute_size_z_score(estimate, curves, age)) > MAX_Z_SCORE:
        flags.append(f"is {'large' if z > 0 else 'small'} for its age")
    if _compute_folding_z_score(estimate, relative_depth, curves, weeks) < -MAX_Z_SCORE:
        flags.append(f"is smooth for its {'size' if age is None else 'age'}")
    return flags


def list_age_flags(
    weeks: float, bounds: tuple[float, float], age: float, max_z_score: float = MAX_Z_SCORE
) -> list[str]:
    """Return a flag if the estimate `weeks`, with the range `bounds`, contradicts `age`."""
    if abs(compute_age_z_score(weeks, bounds, age)) <= max_z_score:
        return []
    return [f"looks {abs(weeks - age):.1f} weeks {'older' if weeks > age else 'younger'}"]


def compute_relative_depth(shape: SurfaceFeatures) -> float:
    """Return the area-weighted mean sulcal depth of `shape` over its hull radius."""
    points = shape.surface.points[shape.sample_vertices(DEPTH_SAMPLE_COUNT)]
    depths = find_closest_points(shape.convex_hull, points).distance
    return float(depths.mean() / compute_hull_radius(shape.convex_hull))


def _compute_size_z_score(estimate: AgeEstimate, curves: GrowthCurves, age: float) -> float:
    """Return the hull radius's z-score beyond the span between the atlas and an individual."""
    medians = curves.evaluate_log_radius(age, np.array([0, 1]))
    log_radius = np.log(estimate.features.hull_radius_mm)
    excess = log_radius - np.clip(log_radius, medians.min(), medians.max())
    return float(excess / np.hypot(HEAD_SIZE_STD, RADIUS_STD))


def _compute_folding_z_score(
    estimate: AgeEstimate, relative_depth: float, curves: GrowthCurves, age: float
) -> float:
    """Return the lower z-score of the gyrification index and of the relative depth.

    The depth detects shallow primary sulci in the weeks when every index is still near 1.
    """
    median = curves.evaluate_log_index(age, np.interp(age, SHARPNESS_WEEKS, MIN_SHARPNESSES))
    std = np.hypot(compute_index_std(median), HEAD_SIZE_STD * median)
    index_z = (np.log(estimate.features.gyrification_index) - median) / std
    if age < curves.atlas.ages[0]:  # A younger brain is shallower than the atlas's first week.
        return float(index_z)
    template = SurfaceFeatures(curves.atlas.evaluate_surface(curves.kind, age))
    depth_z = np.log(relative_depth / compute_relative_depth(template)) / DEPTH_STD
    return float(min(index_z, depth_z))
