"""Three growth fields that vary in space and time, stored independently of any tetrahedral mesh.

At a point with the cortex fraction s, the stress-free stretches along and across the cortex are

    ln g_t = s ln(area) / 2 + (1 - s) m / 3
    ln g_n = s ln(thickness) + (1 - s) (ln(core) - 2 m / 3)

`area` and `thickness` are those of the closest point of the surface, and `core` is interpolated
between scattered points. m is the regional mean of ln(core): a region of the core grows equally in
all directions, and its local differences act along the normal, as radial fibres lengthen. All
logarithms are linear in time between the stored times.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import h5py
import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.spatial import KDTree

from foldcast.errors import FoldcastError
from foldcast.growth.model.growth_field import compute_cortex_fraction
from foldcast.growth.model.polynomials import RegionalMean
from foldcast.io.hdf5 import create_hdf5, open_hdf5, write_datasets
from foldcast.meshing.scattered_interpolation import compute_shepard_weights
from foldcast.surface.mesh import Surface, normalise_vectors
from foldcast.surface.search.closest_point import find_closest_points

FORMAT_VERSION = 1
MAP_NAMES = ("area_growth", "thickness_growth", "core_growth")
RATIO_LIMITS = (1e-3, 1e3)
_ARRAY_NAMES = ("times", "layer_mm", "area", "thickness", "core_points", "core", "shapes")
_CORE_NEIGHBOUR_COUNT, _MIN_CORE_POINTS = 8, 20


class FieldSampler(NamedTuple):
    """The linear maps from the stored values to P stress-free points."""

    surface_weights: sparse.csr_array
    """(P, V)."""
    core_weights: sparse.csr_array
    """(P, N)."""
    cortex_fraction: NDArray[np.float32]
    """s in the layer that `area` and `thickness` act on, (P,)."""
    regions: RegionalMean
    """Of the core's points."""

    def compute_log_stretches(
        self, log_area: NDArray, log_thickness: NDArray, log_core: NDArray
    ) -> NDArray[np.float32]:
        """Return ln g_t and ln g_n, (P, 2), from the logarithms of the fields at one time."""
        cortex = self.surface_weights @ np.column_stack([log_area / 2, log_thickness]).astype("f4")
        along = self.regions.project_values(log_core) / 3
        core = self.core_weights @ np.column_stack([along, log_core - 2 * along]).astype("f4")
        return core + self.cortex_fraction[:, None] * (cortex - core)


@dataclass(frozen=True, eq=False, repr=False)
class FittedGrowth:
    """The growth of one body at K times. Each field is a stress-free ratio, and is 1 at time 0."""

    surface: Surface
    """The stress-free outer surface in mm, with V vertices."""
    times: NDArray[np.float64]
    """The run's progress, rising from 0 to 1, (K,)."""
    layer_mm: NDArray[np.floating]
    """The depth of the layer that `area` and `thickness` act on, or 0 for no cortex, (V,)."""
    area: NDArray[np.floating]
    """(K, V)."""
    thickness: NDArray[np.floating]
    """(K, V)."""
    core_points: NDArray[np.floating]
    """Stress-free positions throughout the body in mm, (N, 3)."""
    core: NDArray[np.floating]
    """The volume ratio at `core_points`, (K, N)."""
    shapes: NDArray[np.floating]
    """The surface that the fit reached in mm, (K, V, 3). It sets a run's pose and length unit."""
    is_transient: bool = False
    """Whether the last shape is a stage of buckling, whose folds would rearrange at rest."""

    @classmethod
    def read_hdf5(cls, path: Path) -> Self:
        """Read the file that `write_hdf5` wrote, which a user may have edited.

        Raises:
            FoldcastError: The file is incomplete, or a dataset has a wrong shape or value.
        """
        with open_hdf5(path, "file of growth fields") as file:
            return cls.from_group(file, str(path))

    @classmethod
    def from_group(cls, group: h5py.Group, label: str = "the growth fields") -> Self:
        """Read and validate what `write_group` wrote. `label` starts an error message."""
        if (version := group.attrs["format_version"]) != FORMAT_VERSION:
            raise FoldcastError(f"{label}: format_version is {version}, not {FORMAT_VERSION}")
        surface = Surface(group["points"][()], group["triangles"][()])
        arrays = {name: group[name][()] for name in _ARRAY_NAMES}
        growth = cls(surface, **arrays, is_transient=bool(group.attrs.get("is_transient", False)))
        if problem := growth._find_problem():
            raise FoldcastError(f"{label}: {problem}")
        return growth

    def write_hdf5(self, path: Path) -> None:
        """Write the file `path`, whose root is the group of `write_group`."""
        with create_hdf5(path) as file:
            self.write_group(file)

    def write_group(self, group: h5py.Group) -> None:
        """Write a dataset for each array, and `points` and `triangles` for the surface."""
        group.attrs.update(format_version=FORMAT_VERSION, is_transient=self.is_transient)
        write_datasets(group, **self._collect_arrays())

    def create_sampler(self, points: NDArray) -> FieldSampler:
        """Return the interpolation to stress-free `points` in mm, (P, 3)."""
        surface, closest = self.surface, find_closest_points(self.surface, points)
        surface_weights = _assemble_weights(
            surface.triangles[closest.triangle], closest.weights, len(surface.points)
        )
        rows, weights = compute_shepard_weights(
            KDTree(self.core_points), points, _CORE_NEIGHBOUR_COUNT
        )
        coverage = surface_weights @ (self.layer_mm > 0).astype(float)
        layer = (surface_weights @ self.layer_mm).clip(1e-9) / coverage.clip(1e-9)
        fraction = coverage * compute_cortex_fraction(closest.distance / layer)
        core_weights = _assemble_weights(rows, weights, len(self.core_points))
        return FieldSampler(surface_weights, core_weights, fraction.astype("f4"), self._regions)

    def locate_time(self, progress: float) -> tuple[int, float]:
        """Return the index k of the interval that holds `progress`, and the weight of k + 1."""
        position = float(np.interp(progress, self.times, np.arange(len(self.times))))
        index = min(int(position), len(self.times) - 2)
        return index, position - index

    def interpolate_logs(self, progress: float) -> list[NDArray]:
        """Return the logarithms of `area`, `thickness` and `core` at `progress`."""
        index, weight = self.locate_time(progress)
        return [
            np.array([1 - weight, weight]) @ np.log(values[index : index + 2])
            for values in (self.area, self.thickness, self.core)
        ]

    def compute_scale(self, progress: float) -> float:
        """Return the cube root of the volume ratio of `shapes` at `progress`."""
        return float(np.exp(np.interp(progress, self.times, self._log_scales)))

    def sample_maps(self, points: NDArray, progress: float) -> dict[str, NDArray[np.float32]]:
        """Return the three ratios, by MAP_NAMES, under stress-free surface `points`, (P, 3)."""
        return self.evaluate_maps(self.create_sampler(points), progress)

    def evaluate_maps(self, sampler: FieldSampler, progress: float) -> dict[str, NDArray]:
        """Return the result of `sample_maps` for the points of `sampler`.

        The core's ratio is that at the bottom of the layer, since it has no effect within it.
        """
        area, thickness, core = self.interpolate_logs(progress)
        logs = area, thickness, self._interface_weights @ core
        return {
            name: np.exp(sampler.surface_weights @ values, dtype=np.float32)
            for name, values in zip(MAP_NAMES, logs, strict=True)
        }

    def scale_rates(
        self, area: ArrayLike = 1.0, thickness: ArrayLike = 1.0, core: ArrayLike = 1.0
    ) -> Self:
        """Multiply each field's logarithm by one factor, or by one for each vertex, (V,).

        A point of the core takes the factor of the closest point of the surface.
        """
        closest = find_closest_points(self.surface, self.core_points)
        core_factors = np.broadcast_to(core, self.layer_mm.shape)
        return replace(
            self,
            area=self.area ** np.asarray(area),
            thickness=self.thickness ** np.asarray(thickness),
            core=self.core ** closest.interpolate_values(self.surface, core_factors),
        )

    def rotate_fields(self, rotation: NDArray) -> Self:
        """Move the fields over the unchanged body by a `rotation`, (3, 3), as a control.

        Positions are first scaled to equal variance along all axes. A vertex then takes the values
        of the cortex's vertex in the rotated direction, and a core point those at the same depth.
        """
        centre, is_cortex = self.surface.centroid, self.layer_mm > 0
        offsets = self.surface.points - centre
        whitening = np.linalg.cholesky(np.linalg.inv(np.cov(offsets.T)))
        directions = normalise_vectors(offsets @ whitening)
        nearest = KDTree(directions[is_cortex]).query(directions @ rotation)[1]
        sources = np.flatnonzero(is_cortex)[nearest]
        depths, vertices = KDTree(self.surface.points).query(self.core_points)
        core_sources = KDTree(self.core_points).query(
            self._offset_inward(depths, sources[vertices])
        )[1]
        return replace(
            self,
            area=self.area[:, sources],
            thickness=self.thickness[:, sources],
            core=self.core[:, core_sources],
        )

    @cached_property
    def _regions(self) -> RegionalMean:
        return RegionalMean.from_points(self.core_points)

    @cached_property
    def _log_scales(self) -> NDArray[np.float64]:
        volumes = np.array([Surface(shape, self.surface.triangles).volume for shape in self.shapes])
        return np.log(volumes / volumes[0]) / 3

    @cached_property
    def _interface_weights(self) -> sparse.csr_array:
        return self.create_sampler(self._offset_inward(self.layer_mm, slice(None))).core_weights

    def _offset_inward(self, depths: NDArray, vertices: NDArray | slice) -> NDArray:
        surface = self.surface
        return surface.points[vertices] - depths[:, None] * surface.vertex_normals[vertices]

    def _collect_arrays(self) -> dict[str, NDArray]:
        members = {name: getattr(self, name) for name in _ARRAY_NAMES}
        return {"points": self.surface.points, "triangles": self.surface.triangles} | members

    def _find_problem(self) -> str | None:
        arrays = {name: np.asarray(values) for name, values in self._collect_arrays().items()}
        v, f, k, n = (
            len(np.atleast_1d(arrays[name]))
            for name in ("points", "triangles", "times", "core_points")
        )
        shapes = (v, 3), (f, 3), (k,), (v,), (k, v), (k, v), (n, 3), (k, n), (k, v, 3)
        for (name, values), shape in zip(arrays.items(), shapes, strict=True):
            if values.shape != shape or not values.size:
                return f"{name} has the shape {values.shape}, not {shape}"
            if values.dtype.kind not in "iuf" or not np.isfinite(values).all():
                return f"{name} has a value that is no finite number"
        if not np.isin(arrays["triangles"], np.arange(v)).all():
            return f"triangles has an index outside 0 to {v - 1}"
        if self.times[0] != 0 or self.times[-1] != 1 or (np.diff(self.times) <= 0).any():
            return "times must rise from 0 to 1"
        if len(np.unique(self.core_points, axis=0)) < max(n, _MIN_CORE_POINTS):
            return f"core_points must be at least {_MIN_CORE_POINTS} positions, all different"
        if self.layer_mm.min() < 0:
            return f"layer_mm has the negative value {self.layer_mm.min():g}"
        for name in ("area", "thickness", "core"):
            if arrays[name].min() < RATIO_LIMITS[0] or arrays[name].max() > RATIO_LIMITS[1]:
                return "{} has a ratio outside {:g} to {:g}".format(name, *RATIO_LIMITS)
            if not np.allclose(arrays[name][0], 1):
                return f"{name} must be 1 at time 0, where the body is stress-free"
        return None


def _assemble_weights(columns: NDArray, weights: NDArray, column_count: int) -> sparse.csr_array:
    """Return the matrix whose rows have `weights` in `columns`, which are both (P, K)."""
    starts = np.arange(0, columns.size + 1, columns.shape[1], dtype=np.int32)
    entries = weights.ravel().astype(np.float32), columns.ravel().astype(np.int32), starts
    return sparse.csr_array(entries, shape=(len(columns), column_count))
