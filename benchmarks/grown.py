"""Score scans that are grown under fitted fields, for docs/results.md and docs/grown.png.

    python benchmarks/grown.py DATA

The runs are cached in results/grown. Delete that directory after a change to the code.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import age_data
import brains
import numpy as np
from forecasts import ROOT, WU, rewrite_section
from grown_picture import draw_grown_brains
from grown_runs import RUN_DIRECTORY, SIDE, get_scan_options, read_cost, simulate_cached
from newborn_registration import DEVELOPMENT_SCANS
from scipy.spatial.transform import Rotation
from verification_cases import format_table

from foldcast.atlas import norms
from foldcast.library.fit_record import FitRecord
from foldcast.library.trajectory import Trajectory
from foldcast.registration.similarity import compute_surface_similarity
from foldcast.surface.measures.features import SurfaceFeatures
from foldcast.surface.measures.moments import scale_to_volume
from foldcast.surface.mesh import Surface

HEADING = "## Growing a scan"
INTRODUCTION = (
    "`python benchmarks/grown.py DATA` writes this section. All runs grow right hemispheres with "
    "the defaults of [`foldcast simulate`](growing.md). Its settings were chosen on Wu's left "
    "hemispheres, which come from the same images. The overshoot of the targets' index, and two "
    "limits on the fit's steps, were set after trials on the right side from week 23 to 32, so "
    "that case is no fully independent test."
)
INPUT_TITLES = {"wm": "white surface", "segmentation": "segmentation"}
ATLAS_TITLES = {WU: "Wu", "fetal-crl": "CRL"}
TERM_RUNS = [
    (WU, 29, "segmentation"),
    ("fetal-crl", 26, "segmentation"),
    (WU, 30, "wm"),
]
TIMED_RUNS = [(WU, 23, 32, "wm"), (WU, 29, 40, "segmentation")]
TERM_WEEKS = (39, 41)
CONTROL_ROTATION = Rotation.from_euler("x", 90, degrees=True).as_matrix()


def grow_in_weeks(data: Path, atlas: str, start: int, end: int, kind: str) -> Trajectory:
    """Return the cached run of `atlas` from week `start` to `end`, with the later scan unseen."""
    options = get_scan_options(data, atlas, start, kind) | {"age": start, "to": end}
    if (atlas, start, end, kind) not in TIMED_RUNS:
        options["frames"] = end - start
    return simulate_cached(f"{atlas}-{start}-{end}-{kind}", options)


def compute_features(surface: Surface) -> SurfaceFeatures:
    """Return the features of `surface`, in double precision."""
    return SurfaceFeatures(Surface(surface.points.astype(float), surface.triangles))


def score_surface(surface: Surface, truth: SurfaceFeatures) -> list[str]:
    """Return the cells with the distance, the correlation of folds, and two errors."""
    shape = compute_features(surface)
    similarity = compute_surface_similarity(shape, truth)
    return [
        f"{similarity.distance:.2f}",
        f"{similarity.curvature_correlation:.3f}",
        f"{shape.gyrification_index - truth.gyrification_index:+.2f}",
        f"{surface.volume / truth.surface.volume - 1:+.0%}",
    ]


def report_forecast(data: Path) -> Iterator[str]:
    """Yield the paragraphs on Wu from week 23 to 32, with the controls."""
    start, truth = (brains.load_fetal_scan(data, WU, SIDE, age).shapes for age in (23, 32))
    white, own = (grow_in_weeks(data, WU, 23, 32, kind) for kind in INPUT_TITLES)
    record, fields_file = FitRecord.read_hdf5(white.path), RUN_DIRECTORY / "rotated.h5"
    record.fields.rotate_fields(CONTROL_ROTATION).write_hdf5(fields_file)
    options = get_scan_options(data, WU, 23, "wm") | {"growth-fields": fields_file, "frames": 9}
    volume = start["wm"].surface.volume * np.exp(norms.compute_log_volume_change(23, 32))
    fitted = Surface(record.fields.shapes[-1], record.fields.surface.triangles)
    surfaces = {
        "**Grown from the white surface**": (white.surface(-1), "wm"),
        "The same fields, rotated by 90°": (simulate_cached("rotated", options).surface(-1), "wm"),
        "Uniform scaling": (scale_to_volume(start["wm"].surface, volume), "wm"),
        "The fit's own last shape": (fitted, "wm"),
        "The target of the fit, with no mechanics": (record.target, "wm"),
        "Grown from the segmentation: pial": (own.surface(-1), "pial"),
        "Grown from the segmentation: white": (own.interface(-1), "wm"),
    }
    yield "### With the later scan unseen"
    yield (
        "Wu is grown from week 23 to 32, and compared with its true week 32 after rigid alignment, "
        "as forecasts are. The control turns the fitted fields about the left-right axis. The last "
        "frame is at rest, where the compressed cortex has wrinkled further than in the fit."
    )
    yield format_table(
        "Surface | Distance, mm | Correlation of folds | Error in index | Error in volume",
        [[title, *score_surface(each, truth[kind])] for title, (each, kind) in surfaces.items()],
    )


def report_target(data: Path) -> Iterator[str]:
    """Yield the paragraphs on growth that is fitted to the later scan."""
    rows = []
    for start, end, kind in ((23, 32, "wm"), (27, 32, "pial")):
        options = get_scan_options(data, WU, start, kind)
        options |= {"target": get_scan_options(data, WU, end, kind)["surface"], "frames": 9}
        grown = simulate_cached(f"target-{start}-{end}-{kind}", options)
        first, truth = (
            brains.load_fetal_scan(data, WU, SIDE, age).shapes[kind] for age in (start, end)
        )
        scaled = scale_to_volume(first.surface, truth.surface.volume)
        rows.append(
            [
                f"{start} to {end}, {'white' if kind == 'wm' else kind}",
                f"{grown.summary['target_distance_mm']:.2f}",
                *score_surface(grown.surface(-1), truth)[1:3],
                score_surface(scaled, truth)[0],
            ]
        )
    yield "### With `--target`"
    yield "The last frame is at rest with no outside force, and is compared without any alignment."
    yield format_table(
        "Wu, weeks | Distance, mm | Correlation of folds | Error in index | Uniform scaling, mm",
        rows,
    )


def measure_folding(surface: Surface) -> np.ndarray:
    """Return the volume in mL, the index, and the mean depth and the fold spacing in mm."""
    shape = compute_features(surface)
    depth = np.average(shape.sulcal_depth, weights=surface.vertex_areas)
    return np.array([surface.volume / 1000, shape.gyrification_index, depth, shape.fold_spacing])


def list_term_newborns(data: Path, is_development: bool) -> list[Path]:
    """Return the ALBERTs of TERM_WEEKS, and the term newborns of M-CRIB, which have no ages."""
    scans = age_data.list_scans(data, age_data.ALBERTS) | age_data.list_scans(data, age_data.MCRIB)
    return [
        path
        for path, age in scans.items()
        if not (age < TERM_WEEKS[0] or age > TERM_WEEKS[1])
        and any(name in path.name.split("_") for name in DEVELOPMENT_SCANS) == is_development
    ]


def measure_newborns(paths: list[Path], kind: str) -> np.ndarray:
    """Return `measure_folding` of both sides of each scan in `paths`, (2 N, 4)."""
    parts = [part for path in paths for part in age_data.load_hemispheres(path).values()]
    return np.array([measure_folding(part.shapes[kind].surface) for part in parts])


def iter_term_rows(data: Path, kind: str) -> Iterator[list[str]]:
    """Yield the table rows of the newborns and of the runs, for the surface `kind`."""
    held_out = measure_newborns(list_term_newborns(data, False), kind)
    formats, means = (".0f", ".2f", ".1f", ".1f"), held_out.mean(axis=0)

    def format_row(title: str, values: np.ndarray) -> list[str]:
        cells = zip(values, formats, values / means - 1, strict=True)
        return [title, *(f"{value:{spec}} ({error:+.0%})" for value, spec, error in cells)]

    cells = zip(means, held_out.std(axis=0, ddof=1), formats, strict=True)
    yield ["Held-out newborns", *(f"{mean:{spec}} ± {std:{spec}}" for mean, std, spec in cells)]
    development = measure_newborns(list_term_newborns(data, True), kind)
    yield format_row("Development newborns", development.mean(axis=0))
    for atlas, age, source in TERM_RUNS:
        grown, title = grow_in_weeks(data, atlas, age, 40, source), f"{ATLAS_TITLES[atlas]} {age}"
        is_outer = (source == "wm") == (kind == "wm")
        if is_outer or source == "segmentation":
            surface = grown.surface(-1) if is_outer else grown.interface(-1)
            yield format_row(f"{title}, {INPUT_TITLES[source]}", measure_folding(surface))
        if is_outer:
            average = FitRecord.read_hdf5(grown.path).target
    yield format_row("The last run's target, with no excess", measure_folding(average))


def report_term(data: Path) -> Iterator[str]:
    """Yield the paragraphs that compare brains grown to week 40 with newborns."""
    yield "### Grown to term"
    yield (
        "Atlases of the stated week are grown to week 40. The excess growth was chosen on the "
        "development newborns: ALBERT 01, 05, 09 and 17, of weeks 39 to 41, and M-CRIB P01, P03 "
        "and P05. The held-out ones are ALBERT 03 and 11, of week 40, and M-CRIB P02 and P04. "
        "Their row has the mean and the standard deviation of eight hemispheres, and the others "
        "have their difference from that mean in brackets. From a segmentation, the white surface "
        "is the simulation's interface. The reference was fitted to CRL, and Wu's week 29 was "
        "among the runs on which the excess was chosen."
    )
    for kind, title in (("pial", "Pial surface"), ("wm", "White surface")):
        header = f"{title} | Volume, mL | Index | Depth, mm | Fold spacing, mm"
        yield format_table(header, iter_term_rows(data, kind))


def report_cost(data: Path) -> Iterator[str]:
    """Yield the paragraphs on the time and the memory of whole commands."""
    rows = []
    for atlas, start, end, kind in TIMED_RUNS:
        grown = grow_in_weeks(data, atlas, start, end, kind)
        seconds, gigabytes = read_cost(grown.path.stem)
        cells = f"{grown.summary['tetrahedra']:,}", f"{seconds / 60:.1f}", f"{gigabytes:.1f}"
        rows.append([f"{start} to {end}, {INPUT_TITLES[kind]}", *cells])
    yield "### Cost"
    yield (
        "These are whole commands, from the scan to the page, with one rank and 50 frames. The "
        "memory is that of the largest process."
    )
    yield format_table("Wu, weeks | Tetrahedra | CPU minutes | Peak memory, GB", rows)


def build_section(data: Path) -> list[str]:
    """Return the section's Markdown paragraphs, and draw docs/grown.png."""
    reports = report_forecast, report_target, report_term, report_cost
    paragraphs = [HEADING, INTRODUCTION, *(text for report in reports for text in report(data))]
    grown = {
        f"Grown from {ATLAS_TITLES[atlas]}, week {age}": grow_in_weeks(data, atlas, age, 40, source)
        for atlas, age, source in TERM_RUNS[:2]
    }
    newborns = list_term_newborns(data, False)
    draw_grown_brains(grown, [newborns[0], newborns[-1]], ROOT / "docs" / "grown.png")
    return paragraphs


if __name__ == "__main__":
    rewrite_section(build_section(Path(sys.argv[1]).resolve()))
