"""Removal of voxel staircase artefacts without flattening the folds. Lengths are in mm.

A label only constrains on which side of the surface its voxel's centre lies. So the surface is
low-pass filtered, and then displaced by a smooth field until the nearby centres lie on the correct
sides. A staircase that a smooth surface explains has no residual, whereas a flattened gyrus has one
and is restored.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, sparse

from foldcast.scans.voxels import Voxels
from foldcast.surface.mesh import Surface
from foldcast.surface.processing.smoothing import HeatDiffusion
from foldcast.surface.search.closest_point import find_closest_points

CUTOFF_WAVELENGTH_MM, FIT_WAVELENGTH_MM = 6.3, 5.2  # Low-pass cutoffs of smoothing and of fitting.
MAX_SMOOTHING_SHIFT_MM = 0.3  # A larger shift indicates a thin gyrus, and is partly undone.
MARGIN_MM = 0.1  # A voxel has no residual once its centre is this far on the correct side.
SEARCH_RADIUS_MM, MAX_DISPLACEMENT_MM = 0.7, 0.4
FIT_ITERATIONS, GAIN = 4, 0.7
REFERENCE_VOXEL_MM = 0.8


def remove_staircase(surface: Surface, mask: Voxels) -> NDArray[np.float64]:
    """Return the low-pass filtered vertices of `surface` in mm, (V, 3).

    The voxel size of `mask`, from which the surface was extracted, scales the cutoff wavelength and
    the largest shift that is kept in full.
    """
    diffusion, max_shift = (
        HeatDiffusion(surface, np.float32),
        max(MAX_SMOOTHING_SHIFT_MM, 0.3 * mask.voxel_sizes.max()),
    )
    points = diffusion.filter_low_pass(
        surface.points, CUTOFF_WAVELENGTH_MM * _compute_wavelength_scale(mask)
    )
    for _ in range(4):
        residuals = surface.points - points
        shifts = np.linalg.norm(residuals, axis=1, keepdims=True).clip(max_shift)
        points += diffusion.smooth_values(residuals * (1 - max_shift / shifts), 0.6)
    return points


def compute_fit_displacements(surface: Surface, mask: Voxels) -> NDArray[np.float64]:
    """Return smooth displacements in mm, (V, 3), that fit `surface` to the voxels of `mask`.

    Each iteration moves the vertices along their normals by the low-pass filtered difference
    between the voxels' values, from 0 to 1, and the fractions that the surface encloses.
    """
    fractions, distances, weights = _project_border_voxels(surface, mask)
    diffusion, areas = HeatDiffusion(surface, np.float32), surface.vertex_areas
    height_per_voxel = mask.voxel_volume / np.maximum(areas, areas.mean() / 3)
    # A voxel's partial volume in one hemisphere locates the midline cut within that voxel.
    widths = np.where((fractions > 0) & (fractions < 1), mask.voxel_sizes.mean(), 2 * MARGIN_MM)
    heights, wavelength = np.zeros(len(areas)), FIT_WAVELENGTH_MM * _compute_wavelength_scale(mask)
    for _ in range(FIT_ITERATIONS):
        enclosed = np.clip(0.5 - (distances - weights @ heights) / widths, 0, 1)
        heights += GAIN * diffusion.filter_low_pass(
            height_per_voxel * (weights.T @ (fractions - enclosed)), wavelength
        )
    heights = MAX_DISPLACEMENT_MM * np.tanh(heights / MAX_DISPLACEMENT_MM)
    return diffusion.filter_low_pass(surface.vertex_normals * heights[:, None], wavelength / 1.5)


def _compute_wavelength_scale(mask: Voxels) -> float:
    """Return the factor on the cutoffs: on a curved surface, steps grow as sqrt(voxel size)."""
    return max(float(np.sqrt(np.cbrt(mask.voxel_volume) / REFERENCE_VOXEL_MM)), 1.0)


def _project_border_voxels(
    surface: Surface, mask: Voxels
) -> tuple[NDArray, NDArray, sparse.csr_array]:
    """Project the centres of the N border voxels within SEARCH_RADIUS_MM onto `surface`.

    Returns:
        Their values (N,), their signed distances in mm (N,), and the barycentric weights of their
        closest points (N, V).
    """
    values = np.pad(mask.values, 1)
    solid = values > 0.5
    is_border = ndimage.maximum_filter(solid, 3) != ndimage.minimum_filter(solid, 3)
    centres = mask.to_world(np.argwhere(is_border) - 1)
    projections = find_closest_points(surface, centres, SEARCH_RADIUS_MM)
    is_near = projections.triangle >= 0
    entries = (
        projections.weights[is_near].ravel(),
        surface.triangles[projections.triangle[is_near]].ravel(),
    )
    shape = is_near.sum(), len(surface.points)
    weights = sparse.csr_array((*entries, 3 * np.arange(shape[0] + 1)), shape)
    offsets, normals = centres[is_near] - weights @ surface.points, weights @ surface.vertex_normals
    return values[is_border][is_near], np.einsum("ij,ij->i", offsets, normals), weights
