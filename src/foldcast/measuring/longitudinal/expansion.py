"""The deformation between two surfaces of one hemisphere: expansion, stretch and distances."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from foldcast.errors import FoldcastError
from foldcast.registration.affine import (
    compute_rms_radius,
    register_affine,
    register_affine_locally,
    search_rotations_by_folds,
)
from foldcast.registration.rigid import register_rigid
from foldcast.registration.spherical.alignment import LONGITUDINAL_STAGES
from foldcast.registration.spherical.matching import SurfaceMatching
from foldcast.registration.spherical.spherical_surface import SphericalSurface
from foldcast.registration.transform import AffineTransform
from foldcast.surface.measures.features import SurfaceFeatures
from foldcast.surface.measures.moments import scale_to_volume
from foldcast.surface.measures.strain import PrincipalStretch, compute_principal_stretch
from foldcast.surface.mesh import Surface
from foldcast.surface.search.closest_point import compute_signed_distances, find_closest_points

MatchingMethod = Literal["shape", "numbering"]

SMOOTHING_SIGMA = 3 / 28  # over the root-mean-square radius
# Equal indices correspond if an affine fit's mean residual is below this fraction of the radius.
MAX_AFFINE_RESIDUAL = 0.2
# Without their folds, two surfaces have a handedness if the earlier one or its mirror image fits
# with over this residual, and the other with under this fraction of that.
MIN_MISFIT_RESIDUAL, MIRROR_RESIDUAL_RATIO = 0.09, 0.75
# A round shape fits in many poses, so the input pose is preferred up to this ratio of residuals.
UNROTATED_RESIDUAL_RATIO = 1.15


@dataclass(frozen=True, eq=False)
class SurfaceDeformation:
    """A point correspondence from the `earlier` surface to the `later`, and the derived maps."""

    earlier: SurfaceFeatures
    later: SurfaceFeatures
    points: NDArray[np.float64]
    """The position on `later` of each vertex of `earlier`, (V, 3), in mm."""
    areas: NDArray[np.float64]
    """The area of `later` that corresponds to each vertex of `earlier`, (V,), in mm²."""
    matching: MatchingMethod

    @classmethod
    def from_surfaces(
        cls,
        earlier: SurfaceFeatures,
        later: SurfaceFeatures,
        matching: MatchingMethod | None,
        name: object,
    ) -> Self:
        """Find the correspondence, by vertex index or by one-to-one registration on the sphere.

        Args:
            earlier, later: The surfaces, in mm and in any pose.
            matching: The method. None uses the indices if they correspond, and otherwise the shape.
            name: The later scan's name, for error messages.

        Raises:
            FoldcastError: `matching` is "numbering" but the triangles differ, `later` is a mirror
                image of `earlier`, or a surface cannot be mapped to the sphere.
        """
        has_same_triangles = np.array_equal(earlier.surface.triangles, later.surface.triangles)
        if matching == "numbering" and not has_same_triangles:
            raise FoldcastError(
                f"--match numbering needs equal triangles, but those of {name} differ"
            )
        if matching == "numbering" or (
            has_same_triangles and not matching and _has_vertex_correspondence(earlier, later)
        ):
            return cls(
                earlier, later, later.surface.arrays[0], later.surface.vertex_areas, "numbering"
            )
        moving = SphericalSurface.from_surface(earlier.surface, "the earlier scan")
        fixed = SphericalSurface.from_surface(later.surface, name)
        affine = _register_by_shape(moving.coarse_shape, fixed.coarse_shape, name)
        affine = affine or _register_by_folds(earlier, later)
        bijection = SurfaceMatching.from_surfaces(moving, fixed, affine, LONGITUDINAL_STAGES)
        points = bijection.resample_to_moving(later.surface.points)
        areas = bijection.distribute_to_moving(later.surface.vertex_areas)
        return cls(earlier, later, points, areas, "shape")

    @cached_property
    def matched(self) -> Surface:
        """The later surface, resampled with the earlier one's vertices and triangles."""
        return Surface(self.points, self.earlier.surface.triangles)

    @cached_property
    def stretch(self) -> PrincipalStretch:
        """The principal stretches from the earlier surface to the matched one."""
        return compute_principal_stretch(self.earlier.surface, self.matched, self._smoothing_mm)

    @cached_property
    def smooth_expansion(self) -> NDArray[np.float64]:
        """The smoothed area ratio at each vertex of the earlier surface, (V,)."""
        expansion = self.maps["expansion"]
        return self.earlier.diffusion.smooth_values(expansion, self._smoothing_mm).clip(1e-6)

    @cached_property
    def maps(self) -> dict[str, NDArray[np.float64]]:
        """The areal expansion, the anisotropy and two signed distances in mm, each (V,)."""
        start, end = self.earlier.surface, self.later.surface
        aligned = scale_to_volume(self._aligned, start.volume)
        return {
            "expansion": self.areas / start.vertex_areas.clip(1e-12),
            "anisotropy": self.stretch.anisotropy,
            "distance": -compute_signed_distances(end, aligned.points),
            "shape_distance": -compute_signed_distances(end, self._aligned.points),
        }

    @cached_property
    def summary(self) -> dict[str, float]:
        """Area-weighted mean distances. `match_distance_mm` is from `later` to `matched`."""
        start, end = self.earlier.surface, self.later.surface
        means = {
            f"{name}_mm": float(np.average(np.abs(self.maps[name]), weights=start.vertex_areas))
            for name in ("distance", "shape_distance")
        }
        distances = find_closest_points(self.matched, end.points).distance
        return means | {"match_distance_mm": float(np.average(distances, weights=end.vertex_areas))}

    @cached_property
    def _aligned(self) -> Surface:
        """The earlier surface, scaled to the later one's volume and rigidly registered to it."""
        start = scale_to_volume(self.earlier.surface, self.later.surface.volume)
        offsets, weights = start.points - start.centroid, start.vertex_areas
        centre = np.average(self.points, axis=0, weights=weights)
        rotation = Rotation.align_vectors(self.points - centre, offsets, weights)[0]
        initial = SurfaceFeatures(Surface(rotation.apply(offsets) + centre, start.triangles))
        transform = register_rigid(initial, self.later)
        return Surface(transform.transform_points(initial.surface.points), start.triangles)

    @property
    def _smoothing_mm(self) -> float:
        return SMOOTHING_SIGMA * compute_rms_radius(self.earlier)


def _register_by_shape(
    earlier: SurfaceFeatures, later: SurfaceFeatures, name: object
) -> AffineTransform | None:
    """Register two surfaces without folds, or return None if a symmetry leaves the pose open.

    Raises:
        FoldcastError: `later`, which `name` labels, is the mirror image of `earlier`.
    """
    mirror = Surface(earlier.surface.points * (-1, 1, 1), earlier.surface.triangles[:, ::-1])
    direct, mirrored = (register_affine(each, later) for each in (earlier, SurfaceFeatures(mirror)))
    low, high = sorted([direct.residual, mirrored.residual])
    if high < MIN_MISFIT_RESIDUAL or low > MIRROR_RESIDUAL_RATIO * high:
        return None
    if mirrored.residual < direct.residual:
        raise FoldcastError(
            f"{name} is shaped like the earlier scan's mirror image: give the same side twice"
        )
    return direct


def _register_by_folds(earlier: SurfaceFeatures, later: SurfaceFeatures) -> AffineTransform:
    """Register `earlier` affinely to `later`, from the poses in which their folds agree too."""
    searched = register_affine(earlier, later, search_rotations_by_folds(earlier, later))
    unrotated = register_affine_locally(earlier, later)
    is_unrotated = unrotated.residual < UNROTATED_RESIDUAL_RATIO * searched.residual
    return unrotated if is_unrotated else searched


def _has_vertex_correspondence(earlier: SurfaceFeatures, later: SurfaceFeatures) -> bool:
    """Test whether an orientation-preserving affine map fits the vertices of equal index."""
    homogeneous = np.column_stack([earlier.surface.points, np.ones(len(earlier.surface.points))])
    affine = np.linalg.lstsq(homogeneous, later.surface.points)[0]
    residuals = np.linalg.norm(homogeneous @ affine - later.surface.points, axis=1)
    return bool(
        residuals.mean() < MAX_AFFINE_RESIDUAL * compute_rms_radius(later)
        and np.linalg.det(affine[:3]) > 0
    )
