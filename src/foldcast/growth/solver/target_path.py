"""The surfaces that a fit follows, in the solver's coordinates, and the distance to them."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import make_interp_spline

from foldcast.errors import FoldcastError
from foldcast.growth.backends.cpu.local_mesh import LocalMesh
from foldcast.surface.mesh import Surface, normalise_vectors
from foldcast.surface.search.closest_point import find_closest_points

# Searching from this depth, in node spacings, finds a vertex's own wall of a closed sulcus.
SEARCH_DEPTH = 0.3


class GrowthTargets(NamedTuple):
    """Where a scan's surface is at K later times, in mm and roughly in the scan's own pose."""

    surface: Surface
    """The scan at time 0, with V vertices."""
    times: NDArray[np.floating]
    """They rise from above 0 to 1, (K,)."""
    points: NDArray[np.floating]
    """(K, V, 3). The correspondence guides the path, but only the shapes are fitted."""
    final: Surface | None = None
    """A more exact last shape with any vertices, in the frame of `points`."""
    thickness: NDArray[np.floating] | None = None
    """The geometric mean of the cortex's thickness ratio, (K,), which shape does not determine.
    The default is 1."""


class TargetPath:
    """The `targets` on the surface of `mesh`, with their overall stretch and translation removed.

    Attributes:
        final: The last shape, with its own vertices.
    """

    def __init__(self, mesh: LocalMesh, targets: GrowthTargets) -> None:
        scan, self._mesh = targets.surface, mesh
        shapes = [Surface(points, scan.triangles) for points in (scan.points, *targets.points)]
        times = np.append(0, targets.times)
        log_scales = np.log([shape.volume / scan.volume for shape in shapes]) / 3
        closest = find_closest_points(scan, mesh.unperturbed_points)
        points = np.array([closest.interpolate_values(scan, shape.points) for shape in shapes])
        centres = np.average(points, axis=1, weights=mesh.surface.vertex_areas)
        self._local_centre = centres[0] - mesh.origin
        local = (points - centres[:, None]) / np.exp(log_scales)[:, None, None] + self._local_centre
        thickness = np.ones(len(times) - 1) if targets.thickness is None else targets.thickness
        self._points, self._centres, self._log_scales, self._log_thickness = (
            make_interp_spline(times, values, k=1)
            for values in (local, centres, log_scales, np.log(np.append(1, thickness)))
        )
        final = targets.final or shapes[-1]
        local_final = (final.points - centres[-1]) / np.exp(log_scales[-1]) + self._local_centre
        self.final = Surface(local_final, final.triangles)

    def compute_surface(self, time: float) -> Surface:
        """Return the target at `time`, with the mesh's surface vertices."""
        return Surface(self._points(time), self._mesh.surface.triangles)

    def compute_log_scale(self, time: float) -> float:
        """Return the logarithm of the overall stretch at `time`."""
        return float(self._log_scales(time))

    def compute_log_thickness(self, time: float) -> float:
        """Return the mean logarithm of the thickness ratio at `time`, in the solver's unit."""
        return float(self._log_thickness(time) - self._log_scales(time))

    def convert_to_world(self, points: NDArray, time: float) -> NDArray[np.float64]:
        """Convert the solver's `points`, (N, 3), to the targets' frame at `time`."""
        return (points - self._local_centre) * np.exp(self._log_scales(time)) + self._centres(time)

    def measure_travel(self) -> float:
        """Return the distance along the normals that all but 1% of the vertices stay within."""
        surfaces = [self.compute_surface(time) for time in np.linspace(0, 1, 5)]
        moves = [
            abs(np.einsum("ij,ij->i", end.points - start.points, start.vertex_normals))
            for start, end in pairwise(surfaces)
        ]
        return float(np.quantile(sum(moves), 0.99))


def find_target_planes(
    surface: Surface, target: Surface, node_spacing: float
) -> tuple[NDArray, NDArray]:
    """Return the unit normals, (V, 3), and the signed distances along them to `target`, (V,)."""
    queries = surface.points - SEARCH_DEPTH * node_spacing * surface.vertex_normals
    closest = find_closest_points(target, queries)
    normals = normalise_vectors(
        closest.interpolate_values(target, target.vertex_normals) + surface.vertex_normals
    )
    offsets = closest.interpolate_values(target, target.points) - surface.points
    return normals, np.einsum("ij,ij->i", offsets, normals)


def validate_targets(targets: GrowthTargets) -> None:
    """Raise FoldcastError if the arrays of `targets` do not match, or a shape has no volume."""
    times, scan = np.asarray(targets.times), targets.surface
    if not len(times) or times[-1] != 1 or (np.diff(times, prepend=0) <= 0).any():
        raise FoldcastError(f"the targets' times {times.tolist()} must rise from above 0 to 1")
    if np.shape(targets.points) != (expected := (len(times), *scan.points.shape)):
        raise FoldcastError(
            f"the targets have the shape {np.shape(targets.points)}, not {expected}"
        )
    for time, points in zip(times, targets.points, strict=True):
        if not (np.isfinite(points).all() and Surface(points, scan.triangles).volume > 0):
            raise FoldcastError(f"the target at time {time:g} encloses no volume")
