"""The files that `foldcast measure` writes."""

from collections.abc import Callable
from functools import partial
from operator import call
from pathlib import Path

import numpy as np

from foldcast.errors import FoldcastError
from foldcast.io.output_directory import StagedOutputs, write_outputs
from foldcast.io.threads import map_in_threads
from foldcast.measuring.result_tables import write_result_table
from foldcast.measuring.scan.measurement import Measurement
from foldcast.measuring.scan.mechanics import STRESS_COMPONENTS, read_stress_tensor
from foldcast.measuring.scan.page import write_scan_page
from foldcast.measuring.scan.side_files import save_side_files
from foldcast.measuring.scan.sphere_files import build_derived_surfaces, write_derived_surface
from foldcast.measuring.scan.sulcal_outputs import save_sulcal_files
from foldcast.measuring.scan.template_resampling import save_resampled_maps
from foldcast.measuring.surface_plots import MAP_STYLES, get_region_colours
from foldcast.reporting.page import Link
from foldcast.scans.formats.filename_metadata import LAYERS
from foldcast.scans.formats.gifti_writer import (
    write_labels,
    write_surface,
    write_vertex_map,
    write_vertex_maps,
)
from foldcast.scans.formats.vtk_files import write_lines
from foldcast.scans.read import Scan
from foldcast.surface.measures.ridges import RidgeNetwork
from foldcast.surface.mesh import Surface

FILE_NAMES = {
    "surface": "measured.surf.gii",
    "ridges": "ridges.vtp",
    "report": "report.html",
}


def save(result: Measurement, folder: Path | str) -> None:
    """Write the maps, the surfaces, the ridge network, report.html and summary.json.

    Args:
        result: The result of `measure`.
        folder: The output directory, which is created if necessary.

    Raises:
        FoldcastError: `result` has the wrong type, or `folder` is in use or holds conflicting
            files.
    """
    if not isinstance(result, Measurement):
        raise FoldcastError(f"save takes the result of measure, not a {type(result).__name__}")
    with write_outputs(folder, "measure", [result.scan.path]) as outputs:
        stage_measurement(result, outputs)


def stage_measurement(
    result: Measurement, outputs: StagedOutputs, subject: str = "", back_link: Link | None = None
) -> None:
    """Stage the files of `result` in `outputs`. `subject` and `back_link` go on the page."""
    scan, directory, files = result.scan, outputs.path, dict(FILE_NAMES)
    # The longest tasks come first. No two may write the same file.
    tasks: list[Callable[[], dict[str, str] | None]] = [
        partial(write_scan_page, directory / FILE_NAMES["report"], result, subject, back_link),
        partial(_save_regions, result, directory),
        partial(_save_maps, result, directory),
        partial(_save_cortex, scan, directory, ""),
        *(
            partial(_save_cortex, side, directory, f"{side.hemisphere or number}.")
            for number, side in enumerate(scan.sides, 1)
        ),
    ]
    for names in map_in_threads(call, tasks):
        files |= names or {}
    outputs.summary |= {**result.summary, "files": files}


def _save_maps(result: Measurement, output_directory: Path) -> dict[str, str]:
    """Write the measured surface, its maps and its ridges; return the maps' file names by key."""
    scan, files = result.scan, {name: f"{name}.shape.gii" for name in result.maps}
    for name, values in result.maps.items():
        write_vertex_map(output_directory / files[name], values, MAP_STYLES[name].title, scan)
    oriented = Surface(scan.original.points, scan.repaired.input_triangles)
    write_surface(output_directory / FILE_NAMES["surface"], oriented, scan)
    if (stress := read_stress_tensor(scan)) is not None:
        files["stress_tensor"] = name = "stress_tensor.func.gii"
        write_vertex_maps(
            output_directory / name, dict(zip(STRESS_COMPONENTS, stress.T, strict=True)), scan
        )
    save_network(result.network, output_directory / FILE_NAMES["ridges"])
    return files


def _save_regions(result: Measurement, output_directory: Path) -> dict[str, str]:
    """Write the labels, the registration's files and each side's; return the names by key."""
    scan, files = result.scan, dict[str, str]()
    for name, regions in result.regions.items():
        files |= {name: f"{name}.label.gii", f"{name}_table": f"{name}.csv"}
        keys, colours = scan.repaired.map_to_input(regions.keys), get_region_colours(regions)
        write_labels(output_directory / files[name], keys, colours, scan)
        write_result_table(output_directory / f"{name}.csv", result.summary[name])
    if result.sulci:
        files |= save_sulcal_files(result.sulci, scan, result.summary, output_directory)
    surfaces = {}
    if result.normative:
        files |= save_resampled_maps(result, result.normative, output_directory)
        surfaces = build_derived_surfaces(scan, result.normative.parts)
    for name, surface in surfaces.items():
        files[name] = f"{name}.surf.gii"
        write_derived_surface(output_directory / files[name], surface, name, scan)
    return files | save_side_files(result, surfaces, output_directory)


def _save_cortex(scan: Scan, output_directory: Path, prefix: str) -> dict[str, str]:
    """Write a segmentation's layers and medial wall, and return the file names by key."""
    names, maps = dict[str, str](), {}
    if scan.medial_wall is not None:
        maps["medial_wall"] = "Medial wall", scan.medial_wall.astype(float)
    if scan.cortex:
        if prefix and not scan.hemisphere:  # `save_side_files` writes the maps of named sides.
            maps["thickness"] = MAP_STYLES["thickness"].title, scan.cortex.thickness
        for kind in LAYERS:
            names[kind], layer = f"{prefix}{kind}.surf.gii", scan.as_kind(kind)
            write_surface(output_directory / names[kind], layer.surface, layer)
    for key, (title, values) in maps.items():
        names[key] = f"{prefix}{key}.shape.gii"
        write_vertex_map(output_directory / names[key], values, title, scan)
    return {prefix.replace(".", "_") + key: name for key, name in names.items()}


def save_network(network: RidgeNetwork, path: Path) -> None:
    """Write `network` to the .vtp file `path`, with the point data `degree` and `ridge`."""
    vertex_count, endpoint_count = network.vertex_count, 2 * len(network.segments)
    fields = {
        "degree": np.concatenate([network.degree, np.full(endpoint_count, 2)]),
        "ridge": np.concatenate([np.full(vertex_count, -1), network.ridge_index.repeat(2)]),
    }
    points = np.vstack([network.vertices, network.segments.reshape(-1, 3)])
    write_lines(
        path,
        points,
        vertex_count + np.arange(endpoint_count).reshape(-1, 2),
        np.arange(vertex_count)[:, None],
        fields,
    )
