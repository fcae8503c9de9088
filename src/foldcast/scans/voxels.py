"""A 3D array with an affine: interpolation, cropping, downsampling and smoothing in mm."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from foldcast.jit.decorators import jit_kernel
from foldcast.jit.vec3 import dot, load_vec3

MIN_SIGMA_VOXELS = 0.55  # A narrower Gaussian would leave staircase artefacts.


@dataclass(frozen=True, eq=False)
class Voxels:
    """Values of shape (I, J, K) on a grid in world coordinates."""

    values: NDArray
    affine: NDArray[np.float64]
    """(3, 4): from voxel indices to world coordinates in mm."""

    @cached_property
    def voxel_sizes(self) -> NDArray[np.float64]:
        """(3,): the spacing along each array axis, in mm."""
        return np.linalg.norm(self.affine[:, :3], axis=0)

    @property
    def voxel_volume(self) -> float:
        """The volume of one voxel, in mm³."""
        return float(abs(np.linalg.det(self.affine[:, :3])))

    def replace_values(self, values: NDArray) -> Voxels:
        """Return a volume with `values`, (I, J, K), on this grid."""
        return Voxels(values, self.affine)

    def to_world(self, indices: NDArray) -> NDArray[np.float64]:
        """Convert voxel `indices`, (..., 3), to world coordinates in mm."""
        return indices @ self.affine[:, :3].T + self.affine[:, 3]

    def to_indices(self, points: NDArray) -> NDArray[np.float64]:
        """Convert world `points` in mm, (..., 3), to fractional voxel indices."""
        return (points - self.affine[:, 3]) @ np.linalg.inv(self.affine[:, :3]).T

    def sample_values(self, points: NDArray, order: int = 1, fill_value: float = 0) -> NDArray:
        """Interpolate the volume at world positions.

        Args:
            points: (N, 3), in mm.
            order: The spline order: 0 is nearest-neighbour, and 1 is trilinear.
            fill_value: The value outside the grid.

        Returns:
            (N,), of the volume's data type.
        """
        if order == 1 and self.values.dtype == np.float32:
            inverse = np.linalg.inv(np.vstack([self.affine, (0, 0, 0, 1)]))
            points = np.require(points, np.float64, ["C", "W", "E"])
            return _interpolate_trilinear(self.values, inverse, points, float(fill_value))
        indices = self.to_indices(points)
        return ndimage.map_coordinates(
            self.values, indices.T, order=order, mode="grid-constant", cval=fill_value
        )

    def compute_plane_distances(self, normal: NDArray, offset: float) -> NDArray[np.float32]:
        """Return each voxel's signed distance in mm from the plane dot(`normal`, x) = `offset`."""
        *slopes, base = normal @ self.affine
        axes = np.ix_(*(np.arange(size, dtype=np.float32) for size in self.values.shape))
        i, j, k = (axis * np.float32(slope) for axis, slope in zip(axes, slopes, strict=True))
        return i + j + (k + np.float32(base - offset))

    def crop_to_foreground(self) -> Voxels:
        """Crop to the bounding box of the non-zero voxels."""
        (box,) = ndimage.find_objects((self.values != 0).view(np.uint8))
        corner = self.to_world(np.array([extent.start for extent in box]))
        affine = np.column_stack([self.affine[:, :3], corner])
        return Voxels(np.ascontiguousarray(self.values[box]), affine)

    def remove_small_components(self) -> Voxels:
        """Zero the 26-connected components with up to 0.1% of the largest one's voxels, and crop.

        One isolated voxel could otherwise make the bounding box many times larger.
        """
        cropped = self.crop_to_foreground()
        components = ndimage.label(cropped.values, np.ones((3, 3, 3)))[0]
        sizes = np.bincount(components[components > 0])
        return cropped.replace_values(
            cropped.values * (sizes > sizes.max() / 1000)[components]
        ).crop_to_foreground()

    def downsample_grid(self, spacing_mm: float) -> Voxels:
        """Subsample each axis by the largest stride within `spacing_mm`, and at least by 1."""
        i, j, k = np.maximum(spacing_mm // self.voxel_sizes, 1).astype(int)
        return Voxels(self.values[::i, ::j, ::k], self.affine * [i, j, k, 1])

    def resample_smoothed(self, sigma_mm: float, spacing_mm: float) -> Voxels:
        """Smooth the values, and resample them on an isotropic grid with a border of zeros.

        The separable kernel is twice a Gaussian, less that Gaussian applied twice. Its second
        moment is zero, so a mask's 0.5 isosurface does not shrink from gyri or fill sulci, as it
        does with a Gaussian.

        Args:
            sigma_mm: The Gaussian's standard deviation. At least MIN_SIGMA_VOXELS is used.
            spacing_mm: The spacing of the new grid, which has the same axes.
        """
        values, affine = self.values.astype(np.float32), self.affine.copy()
        for axis, size in enumerate(self.voxel_sizes):
            sigma, step = max(sigma_mm / size, MIN_SIGMA_VOXELS), spacing_mm / size
            half = (self.values.shape[axis] - 1) / 2
            count = int((half + 2 * sigma) / step) + 4
            sample_indices = half + step * np.arange(-count, count + 1)
            squared_offsets = (
                (sample_indices[:, None] - np.arange(self.values.shape[axis])) / sigma
            ) ** 2
            weights = 2 * np.exp(-squared_offsets / 2) - np.exp(-squared_offsets / 4) / np.sqrt(2)
            weights = np.where(squared_offsets < 60, weights / (sigma * np.sqrt(2 * np.pi)), 0)
            values = np.tensordot(values, weights.astype(np.float32), (0, 1))
            affine[:, 3] += affine[:, axis] * sample_indices[0]
            affine[:, axis] *= step
        return Voxels(values, affine)


@jit_kernel
def _interpolate_trilinear(
    values: NDArray, inverse: NDArray, points: NDArray, fill_value: float
) -> NDArray:
    """Interpolate `values`, padded with `fill_value`, at `points` in mm, (N, 3).

    This is `ndimage.map_coordinates` with order 1, and several times faster. `inverse`, (4, 4),
    maps world coordinates to voxel indices.
    """
    result, (rows, columns, layers) = np.empty(len(points), values.dtype), values.shape
    for point in range(len(points)):
        position = load_vec3(points, point)
        x = dot(load_vec3(inverse, 0), position) + inverse[0, 3]
        y = dot(load_vec3(inverse, 1), position) + inverse[1, 3]
        z = dot(load_vec3(inverse, 2), position) + inverse[2, 3]
        if not (-1 < x < rows and -1 < y < columns and -1 < z < layers):
            result[point] = fill_value
            continue
        total, i0, j0, k0 = 0.0, int(np.floor(x)), int(np.floor(y)), int(np.floor(z))
        for corner in range(8):
            i, j, k = i0 + (corner >> 2), j0 + (corner >> 1 & 1), k0 + (corner & 1)
            is_inside = 0 <= i < rows and 0 <= j < columns and 0 <= k < layers
            value = values[i, j, k] if is_inside else fill_value
            total += value * (1 - abs(x - i)) * (1 - abs(y - j)) * (1 - abs(z - k))
        result[point] = total
    return result
