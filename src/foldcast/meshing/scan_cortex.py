"""The cortex of a meshed scan: a layer of given thickness, or the one between its two surfaces."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from foldcast.config.mesh import MeshSpec, ReadSettings
from foldcast.meshing import sizing
from foldcast.meshing.scan import ScanSolid, read_closed_scan
from foldcast.meshing.scan_figures import load_scan_figure
from foldcast.meshing.volume import MeshCortex
from foldcast.scans.formats.file_types import is_volume
from foldcast.surface.mesh import Surface
from foldcast.surface.processing.remeshing import build_averaging_matrix
from foldcast.surface.processing.resampling import (
    compute_centroid_steps,
    compute_mean_normals,
    find_closest_on_sheet,
)
from foldcast.surface.search.closest_point import ClosestPoints, find_closest_points

# Of the median. A thinner cortex is a gap in the labels, and would fall between the Gauss points.
MIN_THICKNESS_RATIO = 1 / 3
_SPREADING_COUNT = 3


class ScanAnatomy(NamedTuple):
    """The surfaces of one scan, which have the same V vertices."""

    outer: Surface
    medial_wall: NDArray[np.bool_] | None = None
    """(V,), or None if it is unknown."""
    white: Surface | None = None
    """The inner surface, if the cortex is the scan's own."""


def resolve_own_cortex(path: Path, reading: ReadSettings) -> tuple[ReadSettings, float] | None:
    """Choose the mesh settings for the cortex between the two surfaces of the scan at `path`.

    Returns:
        `MeshSpec.reading`, which selects the pial surface, and the median thickness in mm. None if
        the scan has no labelled cortex, or `reading` asks for another surface.
    """
    if reading.kind not in (None, "pial") or not (path.is_file() and is_volume(path)):
        return None

    def compute_median() -> float:
        cortex = read_closed_scan(path, reading).cortex
        values = cortex.thickness[cortex.thickness > 0] if cortex else np.empty(0)
        return float(f"{np.median(values):.3g}") if len(values) else 0.0

    median = load_scan_figure("thickness", [path], reading, compute_median)
    return (reading.model_copy(update={"kind": "pial"}), median) if median else None


def load_anatomy(spec: MeshSpec) -> ScanAnatomy:
    """Read the scan of `spec`."""
    scan = ScanSolid(spec).load_scan()
    white = scan.as_kind("wm").surface if spec.own_cortex else None
    return ScanAnatomy(scan.surface, scan.medial_wall, white)


def _compute_thickness(spec: MeshSpec, anatomy: ScanAnatomy, surface: Surface) -> NDArray:
    """Return the cortical thickness in mm, (V,), under the vertices of a mesh's `surface`.

    The solver's cortex ends where the distance to `surface` equals the thickness at the closest
    point. The scan's own thickness is therefore its distance to the white surface, corrected by
    the mean residual of that rule on the white surface, which is large under a fundus.
    """
    if (white := anatomy.white) is None:
        return np.full(len(surface.points), spec.thickness_mm)
    thickness = find_closest_points(white, surface.points).distance
    closest = find_closest_points(surface, white.points)
    residuals = closest.distance - closest.interpolate_values(surface, thickness)
    thickness += _average_at_vertices(surface, closest, white, residuals[:, None])[:, 0]
    return thickness.clip(MIN_THICKNESS_RATIO * spec.thickness_mm)


def map_scan_cortex(spec: MeshSpec, anatomy: ScanAnatomy, surface: Surface) -> MeshCortex:
    """Sample the cortex at the vertices of a mesh's `surface`."""
    thickness, coverage = (
        _compute_thickness(spec, anatomy, surface),
        np.ones(len(surface.points)),
    )
    if anatomy.medial_wall is None and anatomy.white is None:
        return MeshCortex(thickness, coverage)
    spacing, outer = sizing.compute_node_spacing(spec), anatomy.outer
    normals = compute_mean_normals(surface)
    closest = find_closest_on_sheet(outer, surface.points, normals, 2 * spacing)
    if anatomy.medial_wall is not None:
        coverage = closest.interpolate_values(outer, 1.0 - anatomy.medial_wall)
    if anatomy.white is None:
        return MeshCortex(thickness, coverage)
    paired = Surface(closest.interpolate_values(outer, anatomy.white.points), surface.triangles)
    offsets = _spread_over_surface(paired, anatomy.white).points - surface.points
    is_thin = thickness <= MIN_THICKNESS_RATIO * spec.thickness_mm
    shortfalls = thickness + np.einsum("ij,ij->i", offsets, normals)
    offsets -= (is_thin * shortfalls.clip(0))[:, None] * normals
    return MeshCortex(thickness, coverage, offsets / thickness[:, None])


def _spread_over_surface(interface: Surface, white: Surface) -> Surface:
    """Move vertices to the parts of `white` that `interface` cuts off.

    A closed fundus has one row of vertices, yet a half cylinder of white surface lies under it.
    """
    averaging, triangles = build_averaging_matrix(interface), interface.triangles
    for _ in range(_SPREADING_COUNT):
        closest = find_closest_points(interface, white.points)
        residuals = white.points - closest.interpolate_values(interface, interface.points)
        points = interface.points + _average_at_vertices(interface, closest, white, residuals)
        for _ in range(2):
            points = points + 0.7 * compute_centroid_steps(Surface(points, triangles), averaging)
        points = find_closest_points(white, points).interpolate_values(white, white.points)
        interface = Surface(points, triangles)
    return interface


def _average_at_vertices(
    surface: Surface, closest: ClosestPoints, source: Surface, values: NDArray
) -> NDArray[np.float64]:
    """Average `values` at the vertices of `source`, (N, K), around their `closest` on `surface`.

    The result, (V, K), fades to 0 where little of `source` maps.
    """
    vertices, weights = (
        surface.triangles[closest.triangle],
        closest.weights * source.vertex_areas[:, None],
    )
    sums = np.column_stack(
        [
            np.bincount(vertices.ravel(), (weights * column[:, None]).ravel(), len(surface.points))
            for column in (*values.T, np.ones(len(values)))
        ]
    )
    sums = (sums + build_averaging_matrix(surface) @ sums) / 2
    return sums[:, :-1] / (sums[:, -1:] + 0.1 * surface.vertex_areas.mean())
