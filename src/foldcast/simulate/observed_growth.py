"""`--growth-from`: the growth that `foldcast compare` measured, extrapolated to other weeks."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from foldcast.atlas import norms
from foldcast.errors import FoldcastError
from foldcast.scans.options import Kind
from foldcast.scans.read import read_scan
from foldcast.scans.scan import Scan
from foldcast.simulate.growth_targets import TargetSeries, fit_rigid_motion
from foldcast.surface.measures.moments import scale_to_volume
from foldcast.surface.mesh import Surface
from foldcast.surface.processing.smoothing import HeatDiffusion
from foldcast.surface.search.closest_point import find_closest_points

SAME_SURFACE_MM = 0.3
MAX_AGE_DIFFERENCE = 0.5  # in weeks
OVERALL_SHAPE_SIGMA_MM = 8.0  # Gaussian smoothing by this keeps lobes and removes sulci.


class ObservedGrowth(NamedTuple):
    """A subject's change between two scans, at the V vertices of one of them."""

    ages: tuple[float, float]
    volume_ratio: float
    displacement: NDArray[np.float64]
    """The change of shape at that scan's size and in its pose, in mm, (V, 3)."""


def read_observed_growth(summary_file: Path, scan: Scan, age: float) -> ObservedGrowth:
    """Read a comparison, of which `scan` at `age` in weeks must be one of the two surfaces.

    Raises:
        FoldcastError: `summary_file` is no comparison's, or does not match `scan` or `age`.
    """
    directory = summary_file.parent
    ages, volume_ratio, kind, surfaces = _read_comparison(summary_file)
    if scan.cortex and kind:  # All kinds of a segmentation share their vertex numbering.
        scan = scan.as_kind(kind)
    projections = [find_closest_points(surface, scan.surface.points) for surface in surfaces]
    index = int(np.argmin([closest.distance.mean() for closest in projections]))
    if projections[index].distance.mean() > SAME_SURFACE_MM:
        raise FoldcastError(f"{scan.path} is neither of the two surfaces that {directory} compares")
    if abs(ages[index] - age) > MAX_AGE_DIFFERENCE:
        raise FoldcastError(
            f"--age is {age:g}, but {directory} has {scan.path} at week {ages[index]:g}"
        )
    own, other = surfaces[index], scale_to_volume(surfaces[1 - index], surfaces[index].volume)
    rotation, translation = fit_rigid_motion(own, other.points)
    change = rotation.apply(other.points - translation, inverse=True) - own.points
    displacement = projections[index].interpolate_values(own, -change if index else change)
    return ObservedGrowth(ages, volume_ratio, displacement)


def apply_observed_growth(
    series: TargetSeries, surface: Surface, weeks: tuple[float, float], observed: ObservedGrowth
) -> TargetSeries:
    """Replace the volume and the overall shape of `series` with the subject's own.

    The observed change is extrapolated in proportion to the published change of log volume.

    Args:
        series: The forecast of `surface`, whose folds are kept.
        surface: The scan.
        weeks: The ages at the series' times 0 and 1.
        observed: The subject's growth.
    """
    diffusion, centre, points = HeatDiffusion(surface), surface.centroid, []
    observed_change = norms.compute_log_volume_change(*observed.ages)
    for age, forecast in zip(np.interp(series.times, (0, 1), weeks), series.points, strict=True):
        fraction = norms.compute_log_volume_change(weeks[0], age) / observed_change
        shape = Surface(forecast, surface.triangles)
        rescaled = centre + (forecast - centre) * np.cbrt(surface.volume / shape.volume)
        difference = fraction * observed.displacement - (rescaled - surface.points)
        rescaled += diffusion.smooth_values(difference, OVERALL_SHAPE_SIGMA_MM)
        volume = surface.volume * observed.volume_ratio**fraction
        points.append(scale_to_volume(Surface(rescaled, surface.triangles), volume).points)
    return series._replace(points=np.stack(points))


def _read_comparison(
    summary_file: Path,
) -> tuple[tuple[float, float], float, Kind | None, list[Surface]]:
    """Return the ages, the volume ratio, the kind, and two surfaces with corresponding vertices."""
    option = f"--growth-from {summary_file.parent}"
    try:
        summary = json.loads(summary_file.read_bytes())
        ages = summary["earlier"]["age_weeks"], summary["later"]["age_weeks"]
        paths = [summary_file.parent / summary["files"][key] for key in ("earlier", "matched")]
        volume_ratio = summary["volume_ratio"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise FoldcastError(f"{option} is no output directory of `foldcast compare`") from error
    if None in ages:
        raise FoldcastError(f"{option} has no ages: run compare with --ages")
    if ages[0] < norms.AGE_RANGE[0]:
        raise FoldcastError(f"{option} starts before week {norms.AGE_RANGE[0]:g}")
    earlier, matched = map(read_scan, paths)
    later_points = matched.original.arrays[0][earlier.repaired.source_indices]
    surfaces = [earlier.surface, Surface(later_points, earlier.surface.triangles)]
    return ages, volume_ratio, summary.get("kind"), surfaces
