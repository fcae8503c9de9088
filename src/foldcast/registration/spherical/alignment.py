"""Alignment of two surfaces on the sphere by their folds, from coarse to fine.

The unknown is a warp: the positions, on the fixed surface's sphere, of a regular grid on the moving
surface's sphere. Its energy has four terms:

- the squared difference between the two surfaces' folds;
- the squared gradient of the displacement between their smoothed forms, after an affine map, which
  prefers a deformation that is smooth in space, whatever the distortion of either sphere;
- at the coarse stages, that displacement's square, which keeps a fold from matching its neighbour;
- the grid's distortion, which is infinite if a triangle flips.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from foldcast.registration.affine import compute_rms_radius
from foldcast.registration.spherical.distortion import compute_corner_weights, compute_distortion
from foldcast.registration.spherical.lbfgs import minimise_on_sphere
from foldcast.registration.spherical.point_location import SphereLocator
from foldcast.registration.spherical.spherical_surface import COARSE_LEVEL, SphericalSurface
from foldcast.registration.spherical.warping import warp_sphere
from foldcast.registration.transform import AffineTransform
from foldcast.surface.measures.features import SurfaceFeatures
from foldcast.surface.mesh import Surface
from foldcast.surface.processing.smoothing import HeatDiffusion
from foldcast.surface.sphere_meshes import create_fibonacci_sphere


class Stage(NamedTuple):
    """The settings of one resolution. The weights are relative to that of the folds."""

    vertex_count: int
    fold_level: int
    """The column of `SphericalSurface.folds`."""
    position_level: int
    """The index in `SphericalSurface.scale_space`."""
    position_weight: float
    """Of the squared displacement, in units of the fixed surface's root-mean-square radius."""
    gradient_weight: float
    distortion_weight: float
    is_adaptive: bool = False
    """Whether the weights fall when the previous stage has matched the folds closely."""


INTERSUBJECT_STAGES = (
    Stage(600, COARSE_LEVEL, 4, 5.0, 2.0, 0.5),
    Stage(2000, 2, 4, 1.5, 2.0, 1.0),
    Stage(4000, 1, 3, 0.0, 2.0, 2.5),
    Stage(8000, 0, 2, 0.0, 2.0, 10.0),
)
# One brain's overall shape changes smoothly, while its area can grow very unevenly as it folds.
# The first stage is repeated with a refitted affine map, so the initial one need only be rough.
LONGITUDINAL_STAGES = (
    Stage(600, COARSE_LEVEL, 4, 5.0, 8.0, 0.5),
    Stage(600, COARSE_LEVEL, 4, 5.0, 8.0, 0.5, is_adaptive=True),
    Stage(2000, 2, 4, 1.5, 8.0, 1.0, is_adaptive=True),
    Stage(4000, 1, 4, 0.0, 8.0, 2.0, is_adaptive=True),
    Stage(8000, 0, 4, 0.0, 8.0, 4.0, is_adaptive=True),
)
ITERATION_COUNT = 35  # at each stage
AREA_WEIGHT = 1.0
# The unexplained fraction of the folds' variance at which an adaptive stage has its full weights.
FULL_WEIGHT_MISMATCH, MIN_WEIGHT_FACTOR = 0.5, 0.02


def align_spheres(
    moving: SphericalSurface,
    fixed: SphericalSurface,
    affine: AffineTransform,
    stages: Sequence[Stage],
) -> Surface:
    """Return `moving.sphere`, warped without a flipped triangle onto `fixed.sphere`.

    `affine` is the affine registration of the anatomical surfaces, from `moving` to `fixed`.
    """
    radius = compute_rms_radius(SurfaceFeatures(fixed.mesh.surface))
    warp: tuple[SphereLocator, NDArray] | None = None
    for stage in stages:
        grid = _create_grid(stage.vertex_count)
        sources = moving.locator.interpolate_values(
            _stack_channels(moving, stage, radius, affine), grid.sphere.points
        )
        targets = _stack_channels(fixed, stage, radius)
        if warp is None:
            samples = fixed.locator.interpolate_values(targets, grid.sphere.points)
            points = _fit_rotation(grid.sphere.points, sources[:, :3], samples[:, :3])
        else:
            points = warp_sphere(grid.sphere, *warp).arrays[0]
            samples = fixed.locator.interpolate_values(targets, points)
            homogeneous = np.column_stack([sources[:, :3], np.ones(len(points))])
            sources[:, :3] = homogeneous @ np.linalg.lstsq(homogeneous, samples[:, :3])[0]
            if stage.is_adaptive:
                stage = _adapt_weights(stage, sources[:, 3], samples[:, 3])
        warp = grid, _optimise_warp(stage, points, sources, fixed.locator, targets)
    assert warp
    return warp_sphere(moving.sphere, *warp)


@cache
def _create_grid(vertex_count: int) -> SphereLocator:
    return SphereLocator(create_fibonacci_sphere(vertex_count))


def _stack_channels(
    surface: SphericalSurface, stage: Stage, radius: float, affine: AffineTransform | None = None
) -> NDArray[np.float64]:
    """Return the smoothed points, after any `affine` and over `radius`, and the folds, (W, 4)."""
    points = surface.scale_space[stage.position_level].points
    points = affine.transform_points(points) if affine else points
    return np.column_stack([points / radius, surface.folds[:, stage.fold_level]])


def _adapt_weights(stage: Stage, moving_folds: NDArray, fixed_folds: NDArray) -> Stage:
    """Scale the priors with the folds' residual variance, which is the noise of the evidence.

    Fixed priors would bias an uneven growth towards an affine one, however well the folds match.
    """
    residual, variance = np.mean((moving_folds - fixed_folds) ** 2), np.var(fixed_folds)
    if residual >= FULL_WEIGHT_MISMATCH * variance:
        return stage
    factor = max(float(residual / (FULL_WEIGHT_MISMATCH * variance)), MIN_WEIGHT_FACTOR)
    return stage._replace(
        position_weight=factor * stage.position_weight,
        gradient_weight=factor * stage.gradient_weight,
        distortion_weight=factor**0.5 * stage.distortion_weight,
    )


def _fit_rotation(directions: NDArray, moving: NDArray, fixed: NDArray) -> NDArray[np.float64]:
    """Rotate `directions`, (N, 3), towards those whose `fixed` point is nearest to `moving`'s."""
    nearest = KDTree(fixed).query(moving)[1]
    return Rotation.align_vectors(directions[nearest], directions)[0].apply(directions)


def _optimise_warp(
    stage: Stage,
    initial: NDArray,
    sources: NDArray,
    fixed: SphereLocator,
    targets: NDArray,
) -> NDArray[np.float64]:
    """Minimise the energy of one stage, and return the grid's unit vectors, (N, 3).

    Args:
        stage: The settings.
        initial: The grid's unit vectors, with no flipped triangle, (N, 3).
        sources: The moving surface's channels at the grid's vertices, (N, 4).
        fixed, targets: The fixed sphere, and its channels, (W, 4).
    """
    grid, locations = _create_grid(stage.vertex_count).sphere, fixed.locate_points(initial)
    corner_weights = compute_corner_weights(grid, grid.vertex_areas, AREA_WEIGHT)
    corner_weights *= stage.distortion_weight / (4 * np.pi)
    weights = np.array([*[stage.position_weight] * 3, 1.0]) / len(initial)
    diffusion = HeatDiffusion(grid)
    mass = sparse.diags_array(diffusion.mass * (stage.gradient_weight / (4 * np.pi)))
    laplacian = mass - mass @ diffusion.step

    def evaluate_energy(points: NDArray) -> tuple[float, NDArray]:
        nonlocal locations
        distortion, gradient = compute_distortion(points, *grid.one_rings, corner_weights)
        if np.isinf(distortion):
            return distortion, gradient
        locations = fixed.locate_points(points, locations)
        residuals = fixed.build_interpolation(locations) @ targets - sources
        weighted = residuals * weights
        weighted[:, :3] += laplacian @ residuals[:, :3]
        gradient += fixed.compute_gradient(targets, locations, 2 * weighted)
        return distortion + np.vdot(weighted, residuals), gradient

    return minimise_on_sphere(evaluate_energy, initial, ITERATION_COUNT)
