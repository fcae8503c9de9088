"""A one-to-one correspondence between two surfaces, and resampling through it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from foldcast.registration.affine import register_affine
from foldcast.registration.spherical.alignment import INTERSUBJECT_STAGES, Stage, align_spheres
from foldcast.registration.spherical.point_location import SphereLocator
from foldcast.registration.spherical.spherical_surface import SphericalSurface
from foldcast.registration.spherical.warping import warp_sphere
from foldcast.registration.transform import AffineTransform
from foldcast.surface.measures.features import SurfaceFeatures
from foldcast.surface.mesh import Surface

CORRELATION_LEVEL = 2  # a column of `SphericalSurface.folds`
BALANCING_ITERATION_COUNT = 8


@dataclass(frozen=True, eq=False)
class SurfaceMatching:
    """Two surfaces, with M and N vertices, whose points correspond where their spheres coincide.

    Attributes:
        moving, fixed: The two surfaces.
        moving_sphere, fixed_sphere: Their meshes of genus 0 on the common unit sphere.
    """

    moving: SphericalSurface
    fixed: SphericalSurface
    moving_sphere: Surface
    fixed_sphere: Surface

    @classmethod
    def from_surfaces(
        cls,
        moving: SphericalSurface,
        fixed: SphericalSurface,
        affine: AffineTransform | None = None,
        stages: Sequence[Stage] = INTERSUBJECT_STAGES,
    ) -> Self:
        """Align `moving` to `fixed` by their folds, with the settings `stages`.

        `affine` is their affine registration. By default it is found on the smoothed surfaces.
        """
        affine = affine or register_affine(moving.coarse_shape, fixed.coarse_shape)
        return cls(moving, fixed, align_spheres(moving, fixed, affine, stages), fixed.sphere)

    def replace_fixed_sphere(self, points: NDArray) -> Self:
        """Return this matching on another sphere of the fixed mesh, given by its unit vectors."""
        return replace(
            self,
            moving_sphere=warp_sphere(self.moving_sphere, SphereLocator(self.fixed_sphere), points),
            fixed_sphere=Surface(points, self.fixed_sphere.triangles),
        )

    def swap_surfaces(self) -> Self:
        """Return the inverse matching."""
        return type(self)(self.fixed, self.moving, self.fixed_sphere, self.moving_sphere)

    def resample_to_moving(self, values: NDArray) -> NDArray[np.float64]:
        """Interpolate `values`, (N, ...), barycentrically at the moving vertices, (M, ...)."""
        rows = values[self.fixed.mesh.source_indices]
        resampled = self._interpolation @ rows.reshape(len(rows), -1)
        return resampled[self.moving.mesh.vertex_indices].reshape(-1, *values.shape[1:])

    def resample_to_fixed(self, values: NDArray) -> NDArray[np.float64]:
        """Interpolate `values`, (M, ...), barycentrically at the fixed vertices, (N, ...)."""
        return self._inverse.resample_to_moving(values)

    def resample_labels_to_fixed(self, labels: NDArray) -> NDArray:
        """Give each fixed vertex the one of `labels`, (M,), with the largest weight there, (N,)."""
        matrix = self._inverse._interpolation
        weights, corners = matrix.data.reshape(-1, 3), matrix.indices.reshape(-1, 3)
        nearest = corners[np.arange(len(corners)), weights.argmax(axis=1)]
        return labels[self.moving.mesh.source_indices[nearest[self.fixed.mesh.vertex_indices]]]

    def distribute_to_moving(self, amounts: NDArray) -> NDArray[np.float64]:
        """Divide the fixed vertices' `amounts`, (N,), such as areas, among the moving ones, (M,).

        The total is conserved. The area of a resampled mesh is not, since its edges cut folds.
        """
        sums = np.bincount(self.fixed.mesh.vertex_indices, amounts, len(self.fixed_sphere.points))
        return np.bincount(
            self.moving.mesh.source_indices, self._overlaps @ sums, len(self.moving.original.points)
        )

    def distribute_to_fixed(self, amounts: NDArray) -> NDArray[np.float64]:
        """Divide the moving vertices' `amounts`, (M,), among the fixed ones, (N,)."""
        return self._inverse.distribute_to_moving(amounts)

    @cached_property
    def fold_correlation(self) -> float:
        """The correlation between the folds of the two surfaces at corresponding points."""
        moving = self.moving.folds[:, CORRELATION_LEVEL]
        fixed = self._interpolation @ self.fixed.folds[:, CORRELATION_LEVEL]
        covariance = np.cov(moving, fixed, aweights=self.moving.mesh.surface.vertex_areas)
        return float(covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1]))

    @cached_property
    def _inverse(self) -> Self:
        return self.swap_surfaces()

    @cached_property
    def _interpolation(self) -> sparse.csr_array:
        """The matrix that interpolates from the vertices of `fixed_sphere` to `moving_sphere`'s."""
        locator = SphereLocator(self.fixed_sphere)
        return locator.build_interpolation(locator.locate_points(self.moving_sphere.points))

    @cached_property
    def _overlaps(self) -> sparse.csr_array:
        """The fraction of each fixed vertex's cell (column) that lies in each moving one's (row).

        Barycentric weights in both directions sample the overlaps, so that no cell is missed at any
        ratio of resolutions. Sinkhorn's scaling to the cells' areas then removes the aliasing.
        """
        rows, columns = self.moving_sphere.vertex_areas, self.fixed_sphere.vertex_areas
        forward = sparse.diags_array(rows) @ self._interpolation
        overlaps = (forward + self._inverse._interpolation.T @ sparse.diags_array(columns)).tocsr()
        column_factors = np.ones(len(columns))
        for _ in range(BALANCING_ITERATION_COUNT):
            row_factors = rows / (overlaps @ column_factors)
            column_factors = columns / (row_factors @ overlaps)
        return (
            sparse.diags_array(row_factors)
            @ overlaps
            @ sparse.diags_array(column_factors / columns)
        )


def match_surfaces(
    moving: SurfaceFeatures, fixed: SurfaceFeatures, affine: AffineTransform | None = None
) -> SurfaceMatching:
    """Map two surfaces to the sphere and align them, as `SurfaceMatching.from_surfaces` does.

    Raises:
        SphericalMappingError: One of them cannot be mapped to the sphere.
    """
    first, second = (
        SphericalSurface.from_surface(features.surface) for features in (moving, fixed)
    )
    return SurfaceMatching.from_surfaces(first, second, affine)
