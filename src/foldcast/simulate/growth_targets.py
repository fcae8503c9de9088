"""The surfaces that growth is fitted to: the reference's development, or a later scan."""

import math
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from foldcast.atlas import norms
from foldcast.atlas.hemisphere_scan import split_hemispheres
from foldcast.atlas.reference import load_reference
from foldcast.atlas.shape_validation import fit_hemisphere_shape
from foldcast.atlas.template_registration import TemplateRegistration
from foldcast.config.mesh import MeshSpec
from foldcast.errors import FoldcastError
from foldcast.forecasting.displacement import compute_sharpening_displacement
from foldcast.forecasting.hemisphere_forecast import HemisphereForecaster
from foldcast.forecasting.template_prior import TemplatePrior
from foldcast.forecasting.trends import GrowthTrend
from foldcast.measuring.longitudinal.expansion import SurfaceDeformation
from foldcast.meshing.scan import read_closed_scan
from foldcast.scans.formats.file_types import is_volume
from foldcast.scans.scan import Scan
from foldcast.simulate.individual_growth import EXCESS_WEEKS, compute_late_fraction
from foldcast.surface.measures.features import SurfaceFeatures
from foldcast.surface.mesh import Surface

# At term, newborns have this fraction of the volume that the fetal curves extrapolate.
TERM_VOLUME_RATIO = 0.87
# A fit smooths the folds, and reaches only about 80% of its targets' rise in the log index.
INDEX_OVERSHOOT = 1.2
LATE_INDEX_RATE = 0.026  # of the average brain's log gyrification index, per week


class TargetSeries(NamedTuple):
    """Where each of a scan's V vertices should be at K times, in the scan's pose."""

    times: NDArray[np.float64]
    """The run's progress, rising to 1, (K,)."""
    points: NDArray[np.float64]
    """In mm, (K, V, 3)."""
    final: Surface | None = None
    """The later scan itself, if there is one."""
    pose: tuple[Rotation, NDArray] | None = None
    """The rotation and then the translation in mm that take `final` back to its file's frame."""
    cortex_mask: NDArray[np.float64] | None = None
    """0 on the reference's medial wall and 1 elsewhere, (V,)."""


class AverageForecaster(HemisphereForecaster):
    """A forecast of the average brain, whose index rises more slowly than an individual's."""

    @cached_property
    def index_trend(self) -> GrowthTrend:
        """The forecast's trend times INDEX_OVERSHOOT, and LATE_INDEX_RATE during the excess."""
        trend, start = super().index_trend, max(EXCESS_WEEKS[0], self.last_scan.age)

        def compute_log_change(age: float) -> float:
            early = INDEX_OVERSHOOT * trend.log_change(min(age, start))
            return early + LATE_INDEX_RATE * max(age - start, 0)

        return GrowthTrend(compute_log_change, trend.intercept, trend.rate)


def compute_volume_ratio(start: float, end: float) -> float:
    """Return the factor by which a hemisphere's volume grows from week `start` to week `end`."""
    return math.exp(norms.compute_log_volume_change(start, end)) * _compute_term_ratio(start, end)


def forecast_targets(scan: Scan, weeks: tuple[float, float]) -> TargetSeries:
    """Carry the reference's development to `scan`, for each whole week between the two `weeks`.

    Raises:
        FoldcastError: `scan` is not shaped like one hemisphere of a brain.
    """
    (start, end), kind, reference = weeks, scan.kind or "wm", load_reference()
    # The white surface drives the forecast where there is one, since its sulci are open.
    kinds = list(dict.fromkeys(["wm", kind])) if scan.cortex else [kind]
    (hemisphere,) = split_hemispheres(scan, start, kinds)
    fit_hemisphere_shape(hemisphere, reference, scan.path)
    registration = TemplateRegistration.from_scan(hemisphere, reference)
    forecaster = AverageForecaster(
        "twin", hemisphere, registration, compute_sharpening_displacement
    )
    ages = np.array([*range(math.floor(start) + 1, math.ceil(end)), end], float)
    centre = scan.surface.centroid
    points = [
        centre
        + np.cbrt(_compute_term_ratio(start, age))
        * (forecaster.predict_shapes(age)[kind].surface.points - centre)
        for age in ages
    ]
    mask = TemplatePrior(registration).cortex_mask
    return TargetSeries((ages - start) / (end - start), np.stack(points), cortex_mask=mask)


def read_later_scan(mesh: MeshSpec, earlier: Scan, path: Path) -> Scan:
    """Read the hemisphere and the kind of surface of `earlier` from the file `path`.

    Raises:
        FoldcastError: The file cannot be read, or holds another side or kind.
    """
    update: dict[str, object] = {"frame": -1}
    if is_volume(path):
        update |= {
            "kind": earlier.kind,
            "hemisphere": mesh.reading.hemisphere or earlier.hemisphere,
        }
    else:
        update |= {"kind": None, "scheme": None, "scheme_file": None, "labels": (), "midline": None}
    later = read_closed_scan(path, mesh.reading.model_copy(update=update))
    for name in ("hemisphere", "kind"):
        first, second = getattr(earlier, name), getattr(later, name)
        if first and second and first != second and "both" not in (first, second):
            raise FoldcastError(
                f"--target {path} has {name}={second}, but --surface {earlier.path} has {first}"
            )
    return later


def register_target(earlier: Scan, later: Scan) -> TargetSeries:
    """Find each vertex of `earlier` on `later`, and move `later` rigidly into its pose."""
    start, end = earlier.surface, later.surface
    matched = SurfaceDeformation.from_surfaces(
        SurfaceFeatures(start), SurfaceFeatures(end), None, later.path
    ).points
    rotation, translation = fit_rigid_motion(start, matched)
    points, final = (
        rotation.apply(each - translation, inverse=True) for each in (matched, end.arrays[0])
    )
    return TargetSeries(
        np.ones(1), points[None], Surface(final, end.triangles), (rotation, translation)
    )


def fit_rigid_motion(surface: Surface, points: NDArray) -> tuple[Rotation, NDArray]:
    """Return the least-squares rotation and translation from `surface` to `points`, (V, 3)."""
    weights = surface.vertex_areas
    source, target = (np.average(x, axis=0, weights=weights) for x in (surface.points, points))
    rotation = Rotation.align_vectors(points - target, surface.points - source, weights)[0]
    return rotation, target - rotation.apply(source)


def _compute_term_ratio(start: float, end: float) -> float:
    return TERM_VOLUME_RATIO ** float(compute_late_fraction(end) - compute_late_fraction(start))
