"""The registration of individual newborns: flipped triangles, areas, and lobes against manual ones.

development.py writes these paragraphs.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import age_data
import brains
import nibabel
import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from verification_cases import format_table

from foldcast.atlas.lobes import LOBES, transfer_lobes
from foldcast.atlas.reference import SIDES
from foldcast.atlas.template_analysis import TemplateAnalysis
from foldcast.measuring.longitudinal.expansion import SurfaceDeformation
from foldcast.registration.spherical.matching import SurfaceMatching
from foldcast.registration.spherical.warping import compute_determinants
from foldcast.registration.transform import AffineTransform
from foldcast.scans.parcellations import MAX_LABEL_DISTANCE_MM
from foldcast.surface.mesh import Surface

# The newborns on which the settings and the lobes' landmarks were chosen.
DEVELOPMENT_SCANS = ("01", "05", "09", "13", "17", "P01", "P03", "P05")
# The manual labels of each lobe: Draw-EM's numbers, and FreeSurfer's modulo 1000.
ALBERTS_LOBES = {
    "frontal": [36, 37],
    "parietal": [38, 39],
    "temporal": [*range(5, 17), *range(24, 32)],
    "occipital": [22, 23],
    "insula": [20, 21],
    "cingulate": [32, 33, 34, 35],
}
MCRIB_LOBES = {
    "frontal": [3, 12, 14, 17, 18, 19, 20, 24, 27, 28, 32],
    "parietal": [8, 22, 25, 29, 31],
    "temporal": [1, 6, 7, 9, 15, 16, 30, 33, 34],
    "occipital": [5, 11, 13, 21],
    "insula": [35],
    "cingulate": [2, 10, 23, 26],
}
# The sides on which the makers' insula has under a third of the other side's volume.
MISLABELLED_SIDES = (("P03", "right"), ("P04", "right"))


class Registration(NamedTuple):
    """The parts of a `TemplateAnalysis` that are scored."""

    matching: SurfaceMatching
    affine: AffineTransform
    inflated_points: np.ndarray
    fold_correlation: float
    is_poor_fit: bool


def list_newborns(data: Path) -> list[Path]:
    """Return the segmentations of ALBERTs, and then those of M-CRIB."""
    series = age_data.ALBERTS, age_data.MCRIB
    return [path for name in series for path in age_data.list_scans(data, name)]


def load_registration(path: Path, side: str) -> Registration:
    """Register `side` of the segmentation `path` to the reference."""

    def register_scan() -> tuple:
        analysis = TemplateAnalysis.from_scan(age_data.load_hemispheres(path)[side], path)
        matching = analysis.matching
        # `replace` drops the cached properties, which are large.
        stripped = replace(matching, moving=replace(matching.moving), fixed=replace(matching.fixed))
        scores = matching.fold_correlation, analysis.is_poor_fit
        return stripped, analysis.affine, analysis.inflated.points, *scores

    return Registration(*brains.load_cached(f"registration-{path.name}-{side}", register_scan))


def sample_cortical_labels(path: Path, points: np.ndarray, is_mcrib: bool) -> np.ndarray:
    """Return the label of the cortical voxel of `path` nearest to each of `points`, or 0."""
    image = nibabel.load(path)
    values = np.asarray(image.dataobj).astype(int)
    voxels = np.argwhere(values > 1000 if is_mcrib else (values > 4) & (values < 40))
    tree = KDTree(nibabel.affines.apply_affine(image.affine, voxels), balanced_tree=False)
    nearest = tree.query(points, distance_upper_bound=MAX_LABEL_DISTANCE_MM)[1]
    return np.append(values[tuple(voxels.T)] % 1000, 0)[nearest]


def load_manual_lobes(path: Path, side: str) -> np.ndarray:
    """Return each vertex's index in `LOBES` by the makers' labels, (V,), or 0 if it has none."""

    def sample_lobes() -> np.ndarray:
        scan, is_mcrib = age_data.load_hemispheres(path)[side], path.parent.name == age_data.MCRIB
        midthickness = np.mean([shape.surface.points for shape in scan.shapes.values()], axis=0)
        volume = path.with_name(path.name.replace("tissues", "regions"))
        labels = sample_cortical_labels(volume, midthickness, is_mcrib)
        groups = MCRIB_LOBES if is_mcrib else ALBERTS_LOBES
        masks = [np.isin(labels, groups.get(name, [])) for name in LOBES]
        return np.argmax(masks, axis=0) * ~scan.medial_wall

    return brains.load_cached(f"manual-lobes-{path.name}-{side}", sample_lobes, uses_models=False)


def compute_dice(first: np.ndarray, second: np.ndarray, areas: np.ndarray) -> list[float]:
    """Return the Dice overlap of each lobe between two labellings, (V,), weighted by `areas`."""
    masks = ((first == key, second == key) for key in range(1, len(LOBES)))
    return [2 * areas @ (a & b) / (areas @ a + areas @ b) for a, b in masks]


def _score_lobes(path: Path, side: str) -> list[float]:
    """Return each lobe's Dice overlap, their mean, and the mean after only a rigid rotation."""
    scan, manual = age_data.load_hemispheres(path)[side], load_manual_lobes(path, side)
    matching = load_registration(path, side).matching
    own = matching.moving.sphere
    rotation = Rotation.align_vectors(matching.moving_sphere.points, own.points)[0]
    rotated = replace(matching, moving_sphere=Surface(rotation.apply(own.points), own.triangles))
    areas = scan.inner.surface.vertex_areas * (manual > 0)
    dice, baseline = (
        compute_dice(transfer_lobes(each, scan, side), manual, areas)
        for each in (matching, rotated)
    )
    return [*dice, np.mean(dice), np.mean(baseline)]


def report_manual_lobes(data: Path) -> Iterator[str]:
    """Yield the paragraphs on the overlap of the lobes with the makers' manual labels."""
    paths = list_newborns(data)
    scores = np.array([[_score_lobes(path, side) for side in SIDES] for path in paths])
    names = [path.name.split("_")[-2] for path in paths]
    is_held_out = np.array([[name not in DEVELOPMENT_SCANS] * 2 for name in names])
    is_mcrib = np.array([[path.parent.name == age_data.MCRIB] for path in paths])
    is_valid = np.array([[(n, side) not in MISLABELLED_SIDES for side in SIDES] for n in names])
    groups = {
        "Held out": is_held_out,
        "Of those, ALBERTs": is_held_out & ~is_mcrib,
        "Of those, M-CRIB": is_held_out & is_mcrib,
        "Used in development": ~is_held_out,
        "Held out, without P04's right": is_held_out & is_valid,
        "Development, without P03's right": ~is_held_out & is_valid,
    }
    yield (
        "This is the Dice overlap, by white surface area, with the lobes that the makers of "
        "ALBERTs and M-CRIB drew by hand. Vertices with no manual cortical label within 2 mm are "
        "left out. The baseline only rotates each sphere before the borders are refined. The two "
        "protocols disagree with each other at the cingulate isthmus and the paracentral lobule."
    )
    rows = [
        [f"{name} ({mask.sum()})", *(f"{value:.3f}" for value in scores[mask].mean(axis=0))]
        for name, mask in groups.items()
    ]
    yield format_table(f"Hemispheres | {' | '.join(list(LOBES)[1:])} | Mean | Baseline", rows)
    yield (
        "The last two rows omit a side whose manual insula is wrong, and were defined after "
        "scoring. M-CRIB's P03 numbers its right insula as the temporal pole. In P04, the labels "
        "of the neighbouring gyri cover most of it."
    )


def _score_reference_areas(path: Path, side: str) -> list[float]:
    """Return the count of flipped triangles, the two area ratios, and the fit's scores."""
    registration = load_registration(path, side)
    matching = registration.matching
    surface, sphere = matching.moving.original, matching.moving_sphere
    stored_points = (100 * sphere.points).astype(np.float32).astype(float)
    resampled = Surface(matching.resample_to_fixed(surface.points), matching.fixed_sphere.triangles)
    return [
        (compute_determinants(stored_points, sphere.triangles) <= 0).sum(),
        matching.distribute_to_fixed(surface.vertex_areas).sum() / surface.area,
        resampled.area / surface.area,
        registration.fold_correlation,
        registration.is_poor_fit,
    ]


def _score_comparison(earlier_path: Path, later_path: Path) -> list[float]:
    """Return the mean expansion over the ratio of the areas, and `matched`'s relative area."""

    def compare_scans() -> list[float]:
        earlier, later = (
            age_data.load_hemispheres(p)["left"].inner for p in (earlier_path, later_path)
        )
        deformation = SurfaceDeformation.from_surfaces(earlier, later, None, later_path)
        total = deformation.maps["expansion"] @ earlier.surface.vertex_areas
        return [total / later.surface.area, deformation.matched.area / later.surface.area]

    name = f"comparison-{earlier_path.name}-{later_path.name}"
    return brains.load_cached(name, compare_scans, uses_models=False)


def report_areas(data: Path) -> Iterator[str]:
    """Yield the paragraphs on the areas of the newborns after resampling."""
    paths = list_newborns(data)
    flipped, total, resampled, correlation, is_poor_fit = np.transpose(
        [_score_reference_areas(path, side) for path in paths for side in SIDES]
    )
    pairs = list(zip(paths[::2], [*paths[1::2], paths[0]], strict=True))
    table, matched = np.transpose([_score_comparison(*pair) for pair in pairs])
    yield "### One-to-one registration"
    yield (
        f"The {len(flipped)} hemispheres of the newborns have {flipped.sum():.0f} flipped "
        f"triangles on the reference's sphere, and {is_poor_fit.sum():.0f} are said to fit poorly. "
        f"`compare` matches their left sides in {len(pairs)} pairs, which include every newborn. "
        "The maps of area conserve the total by construction. A resampled surface is smaller than "
        "the scan, since its edges cut across folds; a matching that tore would make it larger."
    )
    measures = {
        "Sum of the area map on the reference, over the scan's area": total,
        "Area of the surface on the reference, over the scan's": resampled,
        "Expansion in `compare`'s table, over its total": table,
        "Area of `compare`'s matched surface, over the later scan's": matched,
        "Correlation of folds with the reference's": correlation,
    }
    rows = [[name, f"{each.min():.3f}", f"{each.max():.3f}"] for name, each in measures.items()]
    yield format_table("Measure | Least | Greatest", rows)
