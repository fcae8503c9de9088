"""Resampling of a scan's surface, maps and labels to the reference, or to a template."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from foldcast.atlas.template_analysis import TemplateAnalysis
from foldcast.measuring.scan.measurement import Measurement
from foldcast.measuring.scan.normative_analysis import NormativeAnalysis
from foldcast.measuring.scan.sphere_files import build_input_sphere, write_derived_surface
from foldcast.measuring.surface_plots import MAP_STYLES, get_region_colours
from foldcast.registration.spherical.matching import SurfaceMatching
from foldcast.scans.formats.gifti_writer import write_labels, write_surface, write_vertex_map
from foldcast.scans.scan import Scan
from foldcast.surface.mesh import Surface
from foldcast.surface.processing.repair import wrap_clean_surface

TEMPLATE_DIRECTORY = "on-reference"
AREA_MAP, AREA_TITLE = "area", "Area around the vertex (mm²)"


def get_resampled_map_path(side: str, name: str) -> str:
    """Return the path of the map `name` of `side`, relative to a scan's output directory."""
    return f"{TEMPLATE_DIRECTORY}/{side}.{name}.shape.gii"


def save_resampled_maps(
    result: Measurement, normative: NormativeAnalysis, output_directory: Path
) -> dict[str, str]:
    """Write each hemisphere on the vertices of the reference, and of its template if it has one.

    Args:
        result: The maps and the labels.
        normative: The scan's registration to the reference.
        output_directory: The scan's output directory.

    Returns:
        The files' relative paths, by their key in summary.json.
    """
    files: dict[str, str] = {}
    for part in normative.parts:
        header = replace(normative.scan, hemisphere=part.side)
        mesh = part.resampled_surface
        reference = replace(header, original=mesh, repaired=wrap_clean_surface(mesh))
        targets = {"reference": (reference, part.matching)}
        if template := normative.templates.get(part.side):
            targets["template"] = template.scan, template.match_scan(part)
        for space, (target, matching) in targets.items():
            directory = output_directory / f"on-{space}"
            names = _save_maps(result, normative, part, target, matching, directory)
            names |= _save_labels(result, part, target, matching, directory)
            files |= {
                f"{part.side}_{key}on_{space}": f"{directory.name}/{name}"
                for key, name in names.items()
            }
    return files


def _save_maps(
    result: Measurement,
    normative: NormativeAnalysis,
    part: TemplateAnalysis,
    target: Scan,
    matching: SurfaceMatching,
    directory: Path,
) -> dict[str, str]:
    """Write the surface, sphere, vertex areas and maps of `part` in the vertex order of `target`.

    `matching` is from `part` to the repaired surface of `target`. The result has the file names.
    """
    header, maps = replace(normative.scan, hemisphere=part.side), result.clean_maps
    surface = normative.get_part_surface(part)
    to_input = target.repaired.map_to_input
    names = {"": f"{part.side}.surf.gii", "sphere_": f"{part.side}.sphere.surf.gii"}
    points = to_input(matching.resample_to_fixed(surface.points))
    write_surface(directory / names[""], Surface(points, target.repaired.input_triangles), header)
    sphere = build_input_sphere(target, matching.fixed.mesh, matching.fixed_sphere)
    write_derived_surface(directory / names["sphere_"], sphere, "sphere", header)
    columns = np.column_stack(list(maps.values()))[part.scan.vertex_indices]
    resampled = dict(zip(maps, matching.resample_to_fixed(columns).T, strict=True))
    resampled[AREA_MAP] = matching.distribute_to_fixed(surface.vertex_areas)
    for key, values in resampled.items():
        names[f"{key}_"] = name = f"{part.side}.{key}.shape.gii"
        title = AREA_TITLE if key == AREA_MAP else MAP_STYLES[key].title
        write_vertex_map(directory / name, to_input(values), title, header)
    return names


def _save_labels(
    result: Measurement,
    part: TemplateAnalysis,
    target: Scan,
    matching: SurfaceMatching,
    directory: Path,
) -> dict[str, str]:
    """Write the lobes, sulci and any regions of `part`, as `_save_maps` writes its maps."""
    header, names = replace(result.scan, hemisphere=part.side), {}
    for key, regions in result.regions.items():
        names[f"{key}_"] = name = f"{part.side}.{key}.label.gii"
        labels = matching.resample_labels_to_fixed(regions.keys[part.scan.vertex_indices])
        colours = get_region_colours(regions)
        write_labels(directory / name, target.repaired.map_to_input(labels), colours, header)
    return names
