"""Mesh the left hemisphere of every segmentation in both kinds, and some surface files.

python benchmarks/scan_meshes.py DATA [--measured DIRECTORY] [--match REGEX] [--resolution NAME]

Each result is kept under results/scan_meshes, so that a run resumes. DIRECTORY holds the output of
`foldcast measure` for each segmentation, named by its path in DATA with _ for /. Without it, the
surfaces are reconstructed, which is not part of the time.
"""

import argparse
import json
import re
import time
from collections.abc import Iterator
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
from verification_cases import format_table

from foldcast.config.mesh import RESOLUTIONS, MeshSpec
from foldcast.errors import FoldcastError
from foldcast.io.files import write_text
from foldcast.meshing import sizing
from foldcast.meshing.quadratic import compute_jacobian_bounds
from foldcast.meshing.scan_cortex import ScanAnatomy
from foldcast.meshing.tetrahedralise_scan import tetrahedralise_scan
from foldcast.meshing.volume import VolumeMesh
from foldcast.scans.options import ReadOptions
from foldcast.scans.read import read_scan, read_vertex_map
from foldcast.surface.mesh import Surface, normalise_vectors
from foldcast.surface.processing import inner_surface
from foldcast.surface.processing.clearance import find_close_pairs, measure_gaps
from foldcast.surface.processing.smoothing import HeatDiffusion
from foldcast.surface.search.closest_point import find_closest_points
from foldcast.surface.search.self_intersection import find_self_intersections
from foldcast.surface.sphere_meshes import create_fibonacci_sphere

CACHE_DIRECTORY = Path(__file__).resolve().parents[1] / "results" / "scan_meshes"
LAYER_THICKNESS_MM = 1.5  # Of a cortex that is not the scan's own.
SEGMENTATIONS = {
    "Newborns": ("neonatal-mcrib/*_dkt.nii.gz", "neonatal-alberts/*_tissues.nii.gz"),
    "Fetal atlases": ("fetal-*/labels/*.nii.gz",),
}
SURFACE_FILES = {  # with the thickness in mm
    "fsaverage5/lh.pial": 3.0,
    "preterm-dhcp/template40.left.pial.surf.gii": 1.5,
    "fetal-crl/surfaces/week38*.gii": 1.5,
    "formats/GA25_operated_wm.vtk": 2.5,
}


def load_segmentation(path: Path, measured: Path | None) -> tuple[ScanAnatomy, float]:
    """Return the left pial surface with its cortex, and the median thickness in mm."""
    if measured:
        white, pial = (
            Surface(*nibabel.load(measured / f"left.{kind}.surf.gii").agg_data())
            for kind in ("wm", "pial")
        )
        wall, thickness = (
            read_vertex_map(measured / f"left.{name}.shape.gii")
            for name in ("medial_wall", "thickness")
        )
    else:
        cortex = read_scan(path, ReadOptions(hemisphere="left")).cortex
        white, pial, wall, thickness = (
            cortex.white,
            cortex.pial,
            cortex.medial_wall,
            cortex.thickness,
        )
    return ScanAnatomy(pial, wall > 0.5, white), float(np.median(thickness[thickness > 0]))


def create_spec(thickness: float, resolution: str) -> MeshSpec:
    """Return the spec of a scan whose surfaces are passed to the mesher directly."""
    order, count = RESOLUTIONS[resolution]
    return MeshSpec(
        domain="scan", thickness_mm=thickness, order=order, elements_through_cortex=count
    )


def measure_mesh(spec: MeshSpec, anatomy: ScanAnatomy, has_interface: bool) -> dict:
    """Mesh one scan, and return the CPU time and the mesh's validity and distance from the scan."""
    start = time.process_time()
    try:
        mesh = tetrahedralise_scan(spec, anatomy)
    except FoldcastError as error:
        return {"seconds": time.process_time() - start, "refusal": str(error)}
    seconds, surface = time.process_time() - start, mesh.surface
    spacing = sizing.compute_node_spacing(spec)
    gaps = measure_gaps(surface.points, find_close_pairs(surface, spacing / 4).nodes) / spacing
    return {
        "seconds": seconds,
        "tetrahedra": len(mesh.tetrahedra),
        "jacobian": compute_jacobian_bounds(mesh.points, mesh.tetrahedra).min(),
        "gap": gaps.min(initial=0.25),
        "crossings": len(find_self_intersections(surface)),
        "distance": measure_distance(anatomy.outer, surface),
        "area": surface.area / anatomy.outer.area,
        "volume": surface.volume / anatomy.outer.volume,
    } | (measure_interface(spec, anatomy, mesh) if has_interface else {})


def measure_interface(spec: MeshSpec, anatomy: ScanAnatomy, mesh: VolumeMesh) -> dict:
    """Build the first frame's interface, and count its crossings."""
    surface, (thickness, coverage, offsets) = mesh.surface, mesh.cortex
    if offsets is None:
        normals = HeatDiffusion(surface).smooth_values(
            surface.vertex_normals, spec.thickness_mm / 2
        )
        rays = -spec.thickness_mm * normalise_vectors(normals)
        offsets = inner_surface.compute_inner_offsets(surface, rays) / spec.thickness_mm
    points = surface.points + (coverage * thickness)[:, None] * offsets
    smoothed = inner_surface.smooth_folded_vertices(Surface(points, surface.triangles))
    interface = Surface(inner_surface.separate_sheets(smoothed), surface.triangles)
    figures = {"interface_crossings": len(find_self_intersections(interface))}
    if anatomy.white:
        figures["interface_distance"] = measure_distance(anatomy.white, interface)
    return figures


def measure_distance(scan: Surface, surface: Surface) -> float:
    """Return the area-weighted mean distance in mm from every fifth vertex of `scan`."""
    distances = find_closest_points(surface, scan.points[::5]).distance
    return float(np.average(distances, weights=scan.vertex_areas[::5]))


def list_cases(data: Path) -> Iterator[tuple[str, Path, float | None]]:
    """Yield each case's group, file and thickness, which is None for the scan's own cortex."""
    for pattern, thickness in SURFACE_FILES.items():
        yield from (("Surface files", path, thickness) for path in sorted(data.glob(pattern)))
    for group, patterns in SEGMENTATIONS.items():
        paths = [path for pattern in patterns for path in sorted(data.glob(pattern), reverse=True)]
        yield from ((f"{group}, pial", path, None) for path in paths)
        yield from ((f"{group}, white", path, LAYER_THICKNESS_MM) for path in paths)


def run_case(options: argparse.Namespace, name: str, path: Path, thickness: float | None) -> dict:
    """Load and mesh one case of `list_cases`."""
    if is_surface_file := not path.name.endswith(".nii.gz"):
        anatomy = ScanAnatomy(read_scan(path, ReadOptions(hemisphere="left")).surface)
    else:
        anatomy, median = load_segmentation(path, options.measured and options.measured / name)
        anatomy = ScanAnatomy(anatomy.white, anatomy.medial_wall) if thickness else anatomy
    spec = create_spec(thickness or median, options.resolution)
    return measure_mesh(spec, anatomy, has_interface=is_surface_file or not thickness)


def format_summary(rows: pd.DataFrame) -> str:
    """Tabulate the range of each figure in each group of `rows`."""
    columns = {
        "seconds": ("CPU seconds", "{:.1f}"),
        "tetrahedra": ("Tetrahedra", "{:,.0f}"),
        "distance": ("Scan to mesh, mm", "{:.2f}"),
        "area": ("Area ratio", "{:.2f}"),
        "volume": ("Volume ratio", "{:.3f}"),
        "interface_distance": ("White to interface, mm", "{:.2f}"),
    }
    lines = [
        [
            group,
            f"{part.tetrahedra.count()} of {len(part)}",
            *(
                f"{form.format(part[key].min())} to {form.format(part[key].max())}"
                if part[key].count()
                else ""
                for key, (_, form) in columns.items()
            ),
        ]
        for group, part in rows.reindex(columns=["group", *columns]).groupby("group", sort=False)
    ]
    return format_table(
        " | ".join(["Scans", "Meshed", *(title for title, _ in columns.values())]), lines
    )


def main() -> None:
    """Mesh the cases that have no result yet, and print the summary."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--measured", type=Path)
    parser.add_argument("--match", default="", help="a regular expression for the files to mesh")
    parser.add_argument("--resolution", default="draft", choices=RESOLUTIONS)
    options, rows = parser.parse_args(), []
    ball = create_fibonacci_sphere(500)
    outer, inner = (Surface(radius * ball.points, ball.triangles) for radius in (6, 4))
    tetrahedralise_scan(create_spec(2, "draft"), ScanAnatomy(outer, None, inner))  # loads kernels
    for group, path, thickness in list_cases(options.data):
        name = "_".join(path.relative_to(options.data).parts)
        file = CACHE_DIRECTORY / options.resolution / f"{name}.{thickness or 'own'}.json"
        if re.search(options.match, name) and not file.exists():
            write_text(file, json.dumps(run_case(options, name, path, thickness)))
            print(file.stem, file.read_text(), flush=True)
        if file.exists():
            rows.append({"group": group} | json.loads(file.read_text()))
    table = pd.DataFrame(rows)
    print(format_summary(table))
    print(table.filter(regex="jacobian|gap|crossings").agg(["min", "max"]).to_string())


if __name__ == "__main__":
    main()
