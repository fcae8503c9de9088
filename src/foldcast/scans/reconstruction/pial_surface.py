"""Pial surface reconstruction by deforming the white surface outward. Lengths are in mm.

Labels seldom resolve the CSF in a narrow sulcus, so the outer boundary of the cortex label omits
that sulcus. Instead, each vertex of the white surface advances along its normal until it leaves the
cortex or meets the opposite sulcal bank.
"""

import numpy as np
from numpy.typing import NDArray

from foldcast.jit.vec3 import dot, load_vec3, subtract_vec3
from foldcast.scans.reconstruction.surface_fitting import (
    compute_fit_displacements,
    remove_staircase,
)
from foldcast.scans.reconstruction.white_surface import CLEARANCE_MM
from foldcast.scans.voxels import Voxels
from foldcast.surface.measures.curvature import integrate_mean_curvature
from foldcast.surface.mesh import Surface, normalise_vectors
from foldcast.surface.processing.intersection_repair import (
    move_without_intersection,
    offset_surface,
)
from foldcast.surface.processing.remeshing import build_averaging_matrix, project_to_tangent_plane
from foldcast.surface.processing.smoothing import HeatDiffusion
from foldcast.surface.search.cell_list import advance_row, build_cell_list, jit_sweep

BLUR_MM = 0.6
KERNEL_PEAK = (2 - 0.5**0.5) / (BLUR_MM * np.sqrt(2 * np.pi))  # Of the blur, in 1/mm.
STEP_MM, STEP_COUNT = 0.25, 20
RETRY_INTERVAL = 3  # In steps. A vertex that an intersection blocked is seldom free at the next.
CUTOFF_WAVELENGTH_MM = 4.5  # Of the low-pass filter on the offset from white to pial.
SEARCH_RADIUS_MM = 0.9  # Of the neighbour search for the opposite sulcal bank.
MAX_CLOSED_WIDTH_MM, MIN_GAP_MM = (
    0.6,
    0.08,
)  # Between the two banks of a closed sulcus.
FUNDUS_THICKNESS_RATIO = 0.8  # Thickness at a closed sulcus's fundus over that of its banks.
CREASE_CURVATURE = 0.6  # Mean curvature in 1/mm, around which the final smoothing fades out.


def grow_pial(white: Surface, outer_mask: Voxels, is_fixed: NDArray[np.bool_]) -> Surface:
    """Deform `white` to the outer boundary of the cortex, without intersections.

    Args:
        white: A closed white surface, with V vertices.
        outer_mask: The fraction of each voxel that is cortex or lies within it, (I, J, K).
        is_fixed: The vertices without cortex, which stay on the white surface, (V,).

    Returns:
        The pial surface, with the triangles of `white`.
    """
    field = outer_mask.resample_smoothed(BLUR_MM, 0.5)
    averaging, diffusion = build_averaging_matrix(white), HeatDiffusion(white, np.float32)
    mobility = diffusion.smooth_values(~is_fixed, 0.7).clip(0.5, 1)[:, None] * 2 - 1
    pial = inner_limit = offset_surface(white, CLEARANCE_MM)
    is_blocked = np.zeros(len(white.points), bool)

    def displace_pial(displacements: NDArray, is_held: NDArray | bool = False) -> Surface:
        targets = pial.points + mobility * displacements
        penetration = np.einsum(
            "ij,ij->i", targets - inner_limit.points, white.vertex_normals
        ).clip(None, 0)
        targets -= white.vertex_normals * penetration[:, None]
        np.copyto(targets, pial.points, where=np.reshape(is_held, (-1, 1)))
        return move_without_intersection(pial, targets)

    for step in range(1, STEP_COUNT + 1):
        normals, offsets = (
            normalise_vectors(averaging @ (averaging @ pial.vertex_normals)),
            pial.points - inner_limit.points,
        )
        step_lengths, is_closed = _compute_step_lengths(pial, normals, field)
        is_concave = (
            np.einsum("ij,ij->i", averaging @ (averaging @ pial.points) - pial.points, normals) > 0
        )
        step_limits = np.where(
            is_concave, _compute_fundus_step_limits(offsets, is_closed, diffusion), STEP_MM
        )
        step_lengths = np.minimum(step_lengths, step_limits)
        new_offsets = offsets + normals * (step_lengths + averaging @ step_lengths)[:, None] / 2
        new_offsets += 0.5 * project_to_tangent_plane(
            averaging @ new_offsets - new_offsets, normals
        )
        new_offsets += _compute_crease_relaxation(
            inner_limit.points + new_offsets, normals, averaging
        )
        displacements = diffusion.filter_low_pass(new_offsets, CUTOFF_WAVELENGTH_MM) - offsets
        moved = displace_pial(displacements, is_blocked & (step % RETRY_INTERVAL > 0))
        pial, is_blocked = moved, (moved.points == pial.points).all(axis=1)
    bending = np.maximum(
        np.abs(integrate_mean_curvature(pial)) / white.vertex_areas.mean(), 2 * is_closed
    )
    smoothing_weights = (1.5 - diffusion.smooth_values(bending, 1.0) / CREASE_CURVATURE).clip(0, 1)
    pial = displace_pial(
        smoothing_weights[:, None] * (remove_staircase(pial, outer_mask) - pial.points)
    )
    return move_without_intersection(
        inner_limit, displace_pial(compute_fit_displacements(pial, outer_mask)).points, white
    )


def _compute_step_lengths(
    pial: Surface, normals: NDArray, field: Voxels
) -> tuple[NDArray, NDArray]:
    """Return each vertex's step along its normal in mm, (V,), and whether its sulcus is closed."""
    points = pial.arrays[0]
    step_lengths = (field.sample_values(points) - 0.5) / KERNEL_PEAK
    order, keys, row_offsets = build_cell_list(points, SEARCH_RADIUS_MM)
    gaps = np.empty(len(points))
    gaps[order] = _compute_bank_distances(
        points.take(order, axis=0), normals.take(order, axis=0), keys, row_offsets
    )
    facing = np.flatnonzero(np.isfinite(gaps))
    # A CSF layer too thin to reach the 0.5 level still lowers the field in proportion to its width.
    midpoints = points[facing] + normals[facing] * gaps[facing, None] / 2
    width = np.maximum((1 - field.sample_values(midpoints)) / KERNEL_PEAK, MIN_GAP_MM)
    step_lengths[facing] = np.minimum(step_lengths[facing], (gaps[facing] - width) / 2)
    return step_lengths.clip(-STEP_MM, STEP_MM), gaps < MAX_CLOSED_WIDTH_MM


def _compute_fundus_step_limits(
    offsets: NDArray, is_closed: NDArray, diffusion: HeatDiffusion
) -> NDArray:
    """Return the longest step of each vertex in mm, (V,).

    The fundus of a closed sulcus meets neither CSF nor a bank, so its thickness is limited to
    FUNDUS_THICKNESS_RATIO of the local average on the banks.
    """
    depth = np.linalg.norm(offsets, axis=1)
    closed_fraction, weighted_depth = diffusion.smooth_values(
        np.column_stack([is_closed, is_closed * depth]), 1.0
    ).T
    limits = (FUNDUS_THICKNESS_RATIO * weighted_depth / closed_fraction.clip(1e-6) - depth).clip(
        0, STEP_MM
    )
    return np.where(~is_closed & (closed_fraction > 0.1), limits, STEP_MM)


@jit_sweep
def _compute_bank_distances(
    points: NDArray, normals: NDArray, keys: NDArray, row_offsets: NDArray
) -> NDArray:
    """Compute the distance from each vertex to the nearest that faces it within SEARCH_RADIUS_MM.

    Args:
        points: Vertex positions in mm, sorted by `keys`, (V, 3).
        normals: Unit normals, (V, 3). Two vertices face each other if theirs differ by at least 120
            degrees.
        keys, row_offsets: The fields of `CellList`.

    Returns:
        The distance in mm along the difference of the two normals, or infinity, (V,).
    """
    gaps, nearest = np.full(len(points), np.inf), np.full(len(points), SEARCH_RADIUS_MM**2)
    starts, stops = np.zeros(9, np.int64), np.zeros(9, np.int64)
    for i in range(len(points)):
        point, normal = load_vec3(points, i), load_vec3(normals, i)
        for row in range(4, 9):  # The other rows have only vertices before this one.
            middle = keys[i] + row_offsets[row]
            starts[row], stops[row] = advance_row(keys, middle, starts[row], stops[row])
            for j in range(max(starts[row], i + 1), stops[row]):
                if dot(normal, load_vec3(normals, j)) > -0.5:
                    continue
                direction = subtract_vec3(normal, load_vec3(normals, j))
                separation = subtract_vec3(load_vec3(points, j), point)
                gap = dot(separation, direction) / np.sqrt(dot(direction, direction))
                for vertex in (i, j):
                    if gap > -MIN_GAP_MM and dot(separation, separation) < nearest[vertex]:
                        gaps[vertex], nearest[vertex] = gap, dot(separation, separation)
    return gaps


def _compute_crease_relaxation(
    points: NDArray, normals: NDArray, averaging: NDArray
) -> NDArray[np.float64]:
    """Return Laplacian smoothing steps in mm, (V, 3), that stop tight creases from folding over."""
    normal_dispersion = 1 - np.linalg.norm(averaging @ normals, axis=1, keepdims=True)
    return np.clip(4 * normal_dispersion - 0.1, 0, 0.6) * (averaging @ points - points)
