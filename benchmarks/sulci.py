"""Score the named sulci, and tabulate pits and band powers by age, for docs/results.md.

    python benchmarks/sulci.py DATA [PICTURE_DIRECTORY]

With a second argument, it draws the sulci of every newborn there instead. Expensive results are
cached in results/forecasts, as in forecasts.py.
"""

import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import sulcus_data
from age_data import ALBERTS, MCRIB, PRETERM, list_scans
from forecasts import WU, rewrite_section
from newborn_registration import DEVELOPMENT_SCANS, load_registration
from PIL import Image
from scipy.spatial import KDTree
from sulcus_data import load_affine_points, load_boundaries, load_sulci
from verification_cases import format_table

from foldcast.atlas.reference import SIDES, load_reference
from foldcast.atlas.sulci import SulcalPattern
from foldcast.atlas.sulcus_labels import SULCI
from foldcast.measuring.scan.sulcal_analysis import BAND_KEYS, HemisphereSulci
from foldcast.measuring.scan.sulcal_outputs import colour_sulci
from foldcast.reporting.rasteriser import render_surface
from foldcast.surface.measures.features import SurfaceFeatures
from foldcast.surface.mesh import Surface

NEWBORN_SETS = {ALBERTS: "ALBERTs", MCRIB: "M-CRIB"}
MEASURES = ["fundus", "area", "reverse"]
SCORE_HEADER = "Fundus | Affine | Whole sulcus | Affine | From the boundary | Affine"


@cache
def label_reference(side: str, age: float) -> SulcalPattern:
    """Return the sulci of the reference's own `side` at `age`, in weeks."""
    hemisphere = load_reference().get_hemisphere(side)
    shape = SurfaceFeatures(hemisphere.evaluate_surface("wm", age))
    points = shape.surface.points
    return SulcalPattern.from_correspondence(shape, side, points, ~hemisphere.medial_wall)


def score_sulcus(boundary: np.ndarray, fundus: np.ndarray, region: np.ndarray) -> list[float]:
    """Return the mean distances `MEASURES` in mm between point sets; NaN for an absent sulcus."""
    if not len(fundus):
        return [np.nan] * len(MEASURES)
    tree = KDTree(boundary)
    queries = tree.query(fundus), tree.query(region), KDTree(region).query(boundary)
    return [distances.mean() for distances, _ in queries]


def score_hemisphere(path: Path, side: str) -> Iterator[dict]:
    """Yield the scores of each sulcus that has manual gyri, and those of the affine baseline."""
    sulci, reference, aligned = (
        load_sulci(path, side),
        label_reference(side, sulcus_data.BASELINE_AGE),
        load_affine_points(path, side),
    )
    points, pattern = sulci.surface.points, sulci.pattern
    tree = KDTree(points)
    copied_labels = reference.labels[KDTree(aligned).query(points)[1]]
    for name, boundary in load_boundaries(path, side).items():
        label = list(SULCI).index(name) + 1
        copied_fundus = tree.query(aligned[reference.fundi[name].vertices])[1]
        own = score_sulcus(
            boundary, points[pattern.fundi[name].vertices], points[pattern.labels == label]
        )
        baseline = score_sulcus(boundary, points[copied_fundus], points[copied_labels == label])
        row = {"sulcus": name, "held_out": path.name.split("_")[-2] not in DEVELOPMENT_SCANS}
        for measure, value, baseline_value in zip(MEASURES, own, baseline, strict=True):
            row |= {measure: value, f"affine_{measure}": baseline_value}
        yield row


def report_positions(data: Path) -> Iterator[str]:
    """Yield the paragraphs on the distances between the sulci and the manual boundaries."""
    scores = pd.DataFrame(
        row | {"set": title}
        for series, title in NEWBORN_SETS.items()
        for path in list_scans(data, series)
        for side in SIDES
        for row in score_hemisphere(path, side)
    )
    columns = [column for measure in MEASURES for column in (measure, f"affine_{measure}")]

    def format_scores(group: pd.DataFrame) -> list[str]:
        means = [f"{mean:.2f}" for mean in group[columns].mean()]
        return [f"{group.fundus.count()} of {len(group)}", *means, f"{group.fundus.max():.1f}"]

    is_headline = scores.sulcus.isin(sulcus_data.ALBERTS_GYRI)
    groups = scores[is_headline].groupby(["held_out", "sulcus", "set"])
    rows = [
        [name, f"{title}, {'held out' if is_held_out else 'development'}", *format_scores(group)]
        for (is_held_out, name, title), group in sorted(groups, key=lambda item: not item[0][0])
    ]
    yield "### Position"
    yield (
        "These are mean distances in mm on the white surface. The boundary is the set of edges "
        "between the makers' manual labels of the two gyri, or in ALBERTs of the frontal and "
        "parietal lobes for the central sulcus. The first two measures go from the vertices of the "
        "fundus, and of the whole labelled sulcus, to the boundary. The third goes from the "
        "boundary to the labelled sulcus, and includes the stretches where the boundary continues "
        "past the sulcus's ends. Each is followed by its baseline, the reference's labels by "
        "affine alignment alone. The manual labels were drawn in volumes. Their boundary on the "
        "surface is ragged, which shortens the first two measures, and often runs along a bank "
        "and not the floor. Settings were chosen on the development scans. The exception is the "
        "rule on pieces of the central sulcus, which two held-out sides of ALBERTs prompted."
    )
    yield format_table(f"Sulcus | Newborns | Sides found | {SCORE_HEADER} | Worst fundus", rows)
    yield (
        "Any nearby label is close to such a boundary in a straight line, so the baseline is "
        "little worse on the first two measures, and often better on the third."
    )
    yield "The other sulci that have manual gyri, on all five M-CRIB newborns:"
    groups = scores[~is_headline].groupby("sulcus", sort=False)
    rows = [[name, *format_scores(group)] for name, group in groups]
    yield format_table(f"Sulcus | Sides found | {SCORE_HEADER} | Worst fundus", rows)


def load_series(data: Path, series: str, *sides: str) -> list[tuple[float, HemisphereSulci]]:
    """Return the age and the sulci of the `sides` of each scan of `series`."""
    scans = list_scans(data, series).items()
    return [(age, load_sulci(path, side)) for path, age in scans for side in sides]


def format_onset(name: str, patterns: dict[float, SulcalPattern]) -> str:
    """Return the first week with the sulcus `name`, and any later weeks without it."""
    is_present = {age: bool(pattern.fundi[name].stretches) for age, pattern in patterns.items()}
    first = min((age for age in is_present if is_present[age]), default=None)
    if first is None:
        return "never"
    gaps = [f"{age:g}" for age in is_present if age > first and not is_present[age]]
    return f"{first:g} (not {', '.join(gaps)})" if gaps else f"{first:g}"


def report_development(data: Path) -> Iterator[str]:
    """Yield the paragraphs on the presence of sulci, on pits and on band powers, by age."""
    fetuses = load_series(data, WU, "left")
    newborns = {title: load_series(data, series, *SIDES) for series, title in NEWBORN_SETS.items()}
    weekly = {"Reference, left": {age: label_reference("left", age) for age in range(21, 39)}}
    weekly["Wu, left"] = {age: part.pattern for age, part in fetuses}
    patterns = [part.pattern for series in newborns.values() for _, part in series]
    rows = [
        [
            name,
            *(format_onset(name, series) for series in weekly.values()),
            sum(bool(pattern.fundi[name].stretches) for pattern in patterns),
        ]
        for name in SULCI
    ]
    yield "### Presence"
    yield (
        "This is the first week in which each sulcus is found. The reference covers weeks 21 to "
        "38, and the thresholds were checked on it. Wu covers weeks 22 to 35. No manual labels of "
        "presence were available. An atlas is an average, which blurs the sulci that vary most."
    )
    yield format_table(f"Sulcus | {' | '.join(weekly)} | Newborn sides, of {len(patterns)}", rows)
    templates = list(list_scans(data, PRETERM).items())[::3]
    groups = {
        f"{title}, week {age:.0f}": [part]
        for title, series in [
            ("Wu, left", fetuses[::4]),
            ("dHCP template", [(age, load_sulci(path, "left")) for path, age in templates]),
        ]
        for age, part in series
    }
    groups |= {title: [part for _, part in series] for title, series in newborns.items()}
    bands = " | ".join("{} to {} mm".format(*band) for band in BAND_KEYS.values())
    yield "### Pits and band powers"
    yield (
        "These describe white surfaces, and test nothing. The powers are in units of 0.001 mm⁻², "
        "and ± is the standard deviation over hemispheres."
    )
    rows = [[title, *format_totals(parts)] for title, parts in groups.items()]
    yield format_table(f"Hemispheres | Sulci | Pits | {bands}", rows)


def format_totals(hemispheres: list[HemisphereSulci]) -> list[str]:
    """Return the mean, and any deviation, of each of the `totals` of `hemispheres`."""
    totals = pd.DataFrame([part.totals for part in hemispheres], dtype=float)
    totals[list(BAND_KEYS)] *= 1000
    return [
        f"{values.mean():.3g}" + (f" ± {values.std():.2g}" if len(values) > 1 else "")
        for _, values in totals.items()
    ]


def draw_sulci(path: Path) -> np.ndarray:
    """Return the lateral, upper and medial views of both inflated sides of the file `path`."""
    views = []
    for side, sign in zip(SIDES, (1, -1), strict=True):
        part, registration = load_sulci(path, side), load_registration(path, side)
        inflated = Surface(
            registration.inflated_points @ registration.affine.rotation, part.surface.triangles
        )
        colours = colour_sulci(part, inflated)
        for x, y, z in ((-1, 0, -0.1), (-0.6, -0.1, 1), (1, -0.2, -0.5)):
            views.append(render_surface(inflated, colours, view=(sign * x, y, z), size=300))
    return np.hstack(views)


def build_section(data: Path) -> list[str]:
    """Return all Markdown paragraphs on sulci, for the brains in the directory `data`."""
    introduction = (
        "`python benchmarks/sulci.py DATA` writes this section. [Sulci](sulci.md) defines the "
        "measures."
    )
    return ["## Sulci", introduction, *report_positions(data), *report_development(data)]


if __name__ == "__main__":
    data_directory, *picture_directory = (Path(argument).resolve() for argument in sys.argv[1:])
    if picture_directory:
        for scan in (
            path for series in NEWBORN_SETS for path in list_scans(data_directory, series)
        ):
            Image.fromarray(draw_sulci(scan)).save(picture_directory[0] / f"{scan.name}.png")
    else:
        rewrite_section(build_section(data_directory))
