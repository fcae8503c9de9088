"""The maps on the scan, and the page, of a case whose growth was fitted."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from foldcast.growth.model.fitted_growth import MAP_NAMES
from foldcast.io.output_directory import write_outputs
from foldcast.io.output_manifest import REPORT_NAME
from foldcast.library.fit_record import FitRecord
from foldcast.library.stress import compute_tangential_stress
from foldcast.library.trajectory import Trajectory
from foldcast.measuring.surface_plots import (
    MAP_STYLES,
    MapStyle,
    build_map_gallery,
    create_colour_bar,
)
from foldcast.meshing.scan import ScanSolid
from foldcast.reporting.page import DISCLAIMER, Block, Section, TableBlock, WarningBlock, write_page
from foldcast.reporting.surface_viewer import SurfaceViewer
from foldcast.scans.formats.gifti_writer import write_surface_in_input_order, write_vertex_map
from foldcast.scans.scan import Scan
from foldcast.simulate.growth_targets import read_later_scan
from foldcast.surface.mesh import Surface
from foldcast.surface.search.closest_point import find_closest_points

VIEWER_FRAME_COUNT = 6
GROWTH_STYLES = dict(
    zip(
        MAP_NAMES,
        (
            MapStyle("Cortical area", "Stress-free ratio", "viridis", ""),
            MapStyle("Cortical thickness", "Stress-free ratio", "magma", ""),
            MapStyle("Volume of the core, under the cortex", "Stress-free ratio", "cividis", ""),
        ),
        strict=True,
    )
)
GROWTH_LIMITS = (
    "These fields are the run's input: growth that gives this shape. Other fields give nearly the "
    "same shape, so they are not measurements."
)


def save_growth_report(trajectory: Trajectory, output_directory: Path) -> None:
    """Write the last frame and its maps with the scan's vertices, report.html and summary.json.

    Raises:
        FoldcastError: The scan is no longer readable, or `output_directory` holds other files.
    """
    spec, last = trajectory.spec, trajectory.surface(-1)
    scan = ScanSolid(spec.mesh).load_scan()
    summary, stress = _summarise_case(trajectory, scan), {}
    if summary["is_stress_determined"]:
        tensor, normals = (trajectory.field(name, -1) for name in ("stress", "normals"))
        stress["stress"] = compute_tangential_stress(tensor, normals)
    maps = stress | {name: trajectory.field(name, -1) for name in MAP_NAMES}
    with write_outputs(output_directory, "simulate", [scan.path]) as outputs:
        files = _write_scan_files(outputs.path, "", scan, trajectory.surface(0), maps, last)
        if spec.target:
            later = read_later_scan(spec.mesh, scan, spec.target)
            files |= _write_scan_files(outputs.path, "target.", later, last, stress)
        _write_page(outputs.path / REPORT_NAME, trajectory, scan, maps, summary)
        outputs.summary |= summary | {"files": files | {"report": REPORT_NAME}}
        outputs.summary["disclaimer"] = DISCLAIMER


def _summarise_case(trajectory: Trajectory, scan: Scan) -> dict[str, object]:
    spec = trajectory.spec
    return {
        "input": str(scan.path),
        "target": spec.target and str(spec.target),
        "growth_fields": spec.growth_fields and str(spec.growth_fields),
        "kind": scan.kind,
        "weeks": spec.weeks,
        "seed": spec.seed,
        "target_distance_mm": trajectory.summary.get("target_distance_mm"),
        "explained_fraction": None,
        "is_stress_determined": False,
    } | (FitRecord.read_hdf5(trajectory.path).diagnostics or {})


def _write_scan_files(
    directory: Path,
    prefix: str,
    scan: Scan,
    frame: Surface,
    maps: dict[str, NDArray],
    grown: Surface | None = None,
) -> dict[str, str]:
    """Resample `maps` and `grown` from the `frame` that lies on `scan`, and return the names."""
    closest = find_closest_points(frame, scan.surface.points)
    surfaces = {"scan": scan.surface}
    if grown:
        points = closest.interpolate_values(frame, grown.points)
        surfaces["grown"] = Surface(points, scan.surface.triangles)
    files = {prefix + name: f"{prefix}{name}.surf.gii" for name in surfaces}
    files |= {prefix + name: f"{prefix}{name}.shape.gii" for name in maps}
    for name, surface in surfaces.items():
        write_surface_in_input_order(directory / files[prefix + name], surface, scan)
    for name, values in maps.items():
        resampled = scan.repaired.map_to_input(closest.interpolate_values(frame, values))
        title = (MAP_STYLES | GROWTH_STYLES)[name].title
        write_vertex_map(directory / files[prefix + name], resampled, title, scan)
    return {key.replace(".", "_"): name for key, name in files.items()}


def _write_page(
    path: Path, trajectory: Trajectory, scan: Scan, maps: dict[str, NDArray], summary: dict
) -> None:
    pose = np.eye(3) if scan.pose is None else scan.pose
    indices = np.unique(np.linspace(0, len(trajectory) - 1, VIEWER_FRAME_COUNT).round().astype(int))
    weeks = trajectory.weeks
    frames = {
        f"Frame {index}" if weeks is None else f"Week {weeks[index]:.1f}": Surface(
            trajectory.points(index) @ pose.T, trajectory.triangles
        )
        for index in indices
    }
    last = [*frames.values()][-1]
    viewer = SurfaceViewer(frames, "right" if scan.hemisphere == "right" else "left")
    table = _build_table(trajectory, dict(zip(frames, indices, strict=True)))
    sections = [
        Section("Summary", [WarningBlock(DISCLAIMER), _describe_fit(summary), viewer, table]),
        Section(MAP_STYLES["stress"].title, _build_stress_blocks(last, maps, summary)),
        Section("Growth", [GROWTH_LIMITS, *_iter_growth_blocks(last, maps)]),
    ]
    write_page(path, f"{scan.path.name}, grown", sections, "foldcast simulate")


def _describe_fit(summary: dict) -> str:
    if summary["growth_fields"]:
        return f"The fitted growth was read from {Path(summary['growth_fields']).name}."
    distance = summary["target_distance_mm"]
    if summary["target"]:
        return (
            f"Growth was fitted to {Path(summary['target']).name}. The last frame lies "
            f"{distance:.2f} mm from it on average."
        )
    return (
        "Growth was fitted to the average brain's development, carried to this scan. The last "
        f"frame lies {distance:.2f} mm from that average. Folds that appear after week 32 are one "
        "possibility, which the seed picks, and no prediction."
    )


def _build_stress_blocks(surface: Surface, maps: dict[str, NDArray], summary: dict) -> list[Block]:
    fraction = summary["explained_fraction"]
    evidence = (
        ""
        if fraction is None
        else f"Nearly uniform growth supplies {fraction:.0%} of the force that holds this shape. "
    )
    if "stress" not in maps:
        return [
            f"{evidence}This shape does not determine the stress, so none is shown. In tests on "
            "simulations, growth that was fitted in this way gave a wrong stress."
        ]
    style = MAP_STYLES["stress"]
    return [
        style.explanation,
        f"{evidence}In that case, two surfaces determine the pattern of this stress, as tests on "
        "simulations show. The first surface is taken to be free of stress.",
        build_map_gallery(surface, maps["stress"], create_colour_bar(maps["stress"], style, True)),
    ]


def _build_table(trajectory: Trajectory, indices: dict[str, int]) -> TableBlock:
    scalars = trajectory.scalars
    columns = {
        "Volume (cm³)": scalars["volume_mm3"] / 1000,
        "Area (cm²)": scalars["area_mm2"] / 100,
        "Gyrification index": scalars["gyrification_index"],
        "Fold spacing (mm)": scalars["fold_spacing_mm"],
    }
    rows = [[label, *(values[i] for values in columns.values())] for label, i in indices.items()]
    return TableBlock(["Frame", *columns], rows, "The outer surface.")


def _iter_growth_blocks(surface: Surface, maps: dict[str, NDArray]) -> Iterator[Block]:
    for name, style in GROWTH_STYLES.items():
        baseline = float(np.percentile(maps[name], 3))
        bar = create_colour_bar(maps[name], style._replace(baseline=baseline))
        yield f"{style.title}, at the end over the start:"
        yield build_map_gallery(surface, maps[name], bar)
