"""A surface with its map to the sphere, its inflated form, and its folds at several scales."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import ConvexHull

from foldcast.registration.spherical.parameterisation import parameterise_sphere
from foldcast.registration.spherical.point_location import SphereLocator
from foldcast.registration.spherical.topology import (
    GenusZeroMesh,
    SphericalMappingError,
    reduce_to_genus_zero,
)
from foldcast.surface.measures.features import SurfaceFeatures
from foldcast.surface.mesh import Surface
from foldcast.surface.processing.decimation import decimate_surface

# Lengths are fractions of the radius of a sphere of equal area, which is about 55 mm at term.
SIGMAS = (0.015, 0.03, 0.06, 0.12, 0.24)  # of Gaussian smoothing along the surface
COARSE_LEVEL = 3  # the index in SIGMAS at which only the largest sulci remain
BAND_WIDTH = 3  # in steps of SIGMAS
# These keep the noise of smooth regions and of smooth surfaces small in `folds`.
GLOBAL_WEIGHT, MIN_CURVATURE = 0.1, 0.2
COARSE_SPACING = 0.04  # between the vertices that affine registration uses
INFLATION_PASS_COUNT, INFLATION_SIGMA = 3, 0.08
CELLS_PER_SIGMA = 2
HULL_SAMPLE_COUNT = 10_000  # vertices from which the size of the inflated surface is set


@dataclass(frozen=True, eq=False)
class SphericalSurface:
    """A surface with V vertices, prepared for registration as `mesh`, which has W vertices."""

    original: Surface
    mesh: GenusZeroMesh
    sphere: Surface
    """`mesh.surface` on the unit sphere, with no flipped triangle."""

    @classmethod
    def from_surface(cls, surface: Surface, name: object = "the surface") -> Self:
        """Map `surface` to the sphere. `name` labels any error.

        Raises:
            SphericalMappingError: It has too many or too large handles, or is in several pieces.
        """
        try:
            mesh = reduce_to_genus_zero(surface)
        except SphericalMappingError as cause:
            message = f"{name} cannot be mapped to a sphere, as {cause}"
            raise SphericalMappingError(message) from cause
        return cls(surface, mesh, parameterise_sphere(mesh.surface))

    @cached_property
    def locator(self) -> SphereLocator:
        """The search structure of `sphere`."""
        return SphereLocator(self.sphere)

    @cached_property
    def scale_space(self) -> list[Surface]:
        """`mesh.surface`, smoothed by each of `SIGMAS`."""
        return [Surface(level[:, :3], self.sphere.triangles) for level in self._smoothed_channels]

    @cached_property
    def coarse_shape(self) -> SurfaceFeatures:
        """The result of `remove_folds`, for affine registration."""
        return _decimate_smooth_surface(self.scale_space[COARSE_LEVEL])

    @cached_property
    def folds(self) -> NDArray[np.float64]:
        """Band-passed mean curvature, with a column for each of `SIGMAS` but the last, (W, 4).

        It is divided by its local root mean square, so that a shallow sulcus matches a deep one.
        """
        curvature = self._smoothed_channels[:, :, 3].T
        coarser = np.minimum(np.arange(len(SIGMAS) - 1) + BAND_WIDTH, len(SIGMAS) - 1)
        bands = curvature[:, :-1] - curvature[:, coarser]
        squares = self._features.diffusion.smooth_values(bands**2, SIGMAS[-1] * self._radius)
        means = np.average(squares, axis=0, weights=self.mesh.surface.vertex_areas)
        return bands / np.sqrt(squares + GLOBAL_WEIGHT * means + MIN_CURVATURE**2)

    @cached_property
    def inflated(self) -> Surface:
        """The surface without its folds, at its own position and size, with V vertices.

        Smoothing along the folded surface leaves a cusp at each gyrus, which further passes remove
        by smoothing in space.
        """
        surface = self.scale_space[-1]
        for _ in range(INFLATION_PASS_COUNT):
            surface = _smooth_in_space(surface, INFLATION_SIGMA * _compute_radius(surface))
        hull, inflated_hull = (
            ConvexHull(each.points[:: 1 + len(each.points) // HULL_SAMPLE_COUNT])
            for each in (self.mesh.surface, surface)
        )
        offsets = surface.points - surface.centroid
        points = self.mesh.surface.centroid + np.sqrt(hull.area / inflated_hull.area) * offsets
        return Surface(points[self.mesh.vertex_indices], self.original.triangles)

    @property
    def _radius(self) -> float:
        return _compute_radius(self.mesh.surface)

    @cached_property
    def _features(self) -> SurfaceFeatures:
        return SurfaceFeatures(self.mesh.surface)

    @cached_property
    def _smoothed_channels(self) -> NDArray[np.float64]:
        """The points, and the mean curvature times the radius, at each of `SIGMAS`, (5, W, 4)."""
        features, levels = self._features, []
        values = np.column_stack([features.surface.points, self._radius * features.mean_curvature])
        for increment in np.sqrt(np.diff(np.square(SIGMAS), prepend=0)):
            values = features.diffusion.smooth_values(values, increment * self._radius)
            levels.append(values)
        return np.stack(levels)


def remove_folds(shape: SurfaceFeatures) -> SurfaceFeatures:
    """Smooth `shape` to `COARSE_LEVEL`, and decimate it for affine registration."""
    sigma_mm = SIGMAS[COARSE_LEVEL] * _compute_radius(shape.surface)
    points = shape.diffusion.smooth_values(shape.surface.points, sigma_mm)
    return _decimate_smooth_surface(Surface(points, shape.surface.triangles))


def _decimate_smooth_surface(surface: Surface) -> SurfaceFeatures:
    """Reduce `surface` to about 10,000 vertices, which need not form a manifold."""
    spacing_mm, order = COARSE_SPACING * _compute_radius(surface), np.arange(len(surface.points))
    vertices, triangles = decimate_surface(surface, spacing_mm, order)
    return SurfaceFeatures(Surface(surface.points[vertices], triangles))


def _smooth_in_space(surface: Surface, sigma_mm: float) -> Surface:
    """Move each vertex to the area-weighted Gaussian mean of `surface` around it, on a grid.

    Unlike diffusion along the mesh, this is not slowed by the tiny triangles of a cusp.
    """
    spacing_mm = sigma_mm / CELLS_PER_SIGMA
    indices = (surface.points - surface.points.min(axis=0)) / spacing_mm
    cells = np.rint(indices).astype(int).T
    shape, areas = tuple(cells.max(axis=1) + 2), surface.vertex_areas

    def blur_values(values: NDArray) -> NDArray:
        grid = np.bincount(np.ravel_multi_index(cells, shape), values, np.prod(shape))
        blurred = ndimage.gaussian_filter(grid.reshape(shape), CELLS_PER_SIGMA, mode="constant")
        return ndimage.map_coordinates(blurred, indices.T, order=1)

    moments = np.column_stack([blur_values(areas * axis) for axis in surface.points.T])
    return Surface(moments / blur_values(areas)[:, None], surface.triangles)


def _compute_radius(surface: Surface) -> float:
    return float(np.sqrt(surface.area / (4 * np.pi)))
