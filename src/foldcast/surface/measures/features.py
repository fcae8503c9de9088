"""A surface with its derived quantities, each computed on first use and cached."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from foldcast.surface.measures.curvature import compute_curvature
from foldcast.surface.measures.depth_potential import compute_depth_potential
from foldcast.surface.measures.fold_spacing import compute_fold_spacing
from foldcast.surface.measures.gyrification import OutwardField, compute_convex_hull
from foldcast.surface.measures.ridges import RidgeNetwork, extract_ridge_network
from foldcast.surface.mesh import Surface, normalise_vectors
from foldcast.surface.processing.smoothing import HeatDiffusion
from foldcast.surface.search.closest_point import find_closest_points
from foldcast.surface.topology import find_unmatched_edges, remove_islands

VOXEL_SMOOTHING_MM = 0.8  # The standard deviation that suppresses voxel staircase artefacts.
FUNDUS_SMOOTHING_MM = 1.0  # The standard deviation at which the floor of a sulcus is traced.
# A patch's opening over its convex hull's area. This is 1 for a plane, and 0.5 for half a sphere.
MIN_PATCH_OPENING = 0.65


@dataclass(frozen=True, eq=False)
class SurfaceFeatures:
    """A surface, or one component of a surface, with its measures and registration features."""

    surface: Surface
    smoothing_mm: float = 2.0
    """The Gaussian standard deviation of `smooth_curvature`."""
    _: KW_ONLY
    parent_indices: NDArray[np.int64] | None = None
    """For a component, its vertices' indices in the surface that it was extracted from, (V,)."""

    @property
    def vertex_indices(self) -> NDArray[np.int64]:
        """`parent_indices`, or 0 to V - 1 for a whole surface."""
        if self.parent_indices is None:
            return np.arange(len(self.surface.points))
        return self.parent_indices

    @cached_property
    def main_surface(self) -> Surface:
        """The surface without islands, on which folding is measured."""
        return remove_islands(self.surface)

    @cached_property
    def outward_field(self) -> OutwardField | None:
        """The outward direction of an open patch, such as a simulated sector; otherwise None."""
        opening = self.main_surface.area_vectors.sum(axis=0)  # Equals the vector area of the holes.
        opening_area = float(np.linalg.norm(opening))
        if opening_area < 1e-6 * self.main_surface.area:
            return None

        def get_directions(points: NDArray) -> NDArray:
            return np.broadcast_to(opening / opening_area, points.shape)

        hull_area = compute_convex_hull(self.main_surface, get_directions).area
        return get_directions if opening_area > MIN_PATCH_OPENING * hull_area else None

    @cached_property
    def convex_hull(self) -> Surface:
        """The convex hull of `main_surface` or, for a patch, its outward facets."""
        return compute_convex_hull(self.main_surface, self.outward_field)

    @property
    def gyrification_index(self) -> float:
        """The area of `main_surface` over that of `convex_hull`."""
        return self.main_surface.area / self.convex_hull.area

    @cached_property
    def fold_spacing(self) -> float | None:
        """The mean crest-to-crest distance in mm, or None for an unfolded surface."""
        return compute_fold_spacing(self.main_surface, self.outward_field)

    @cached_property
    def ridge_network(self) -> RidgeNetwork:
        """The graph of the crest lines."""
        return extract_ridge_network(self.main_surface, self.fold_spacing)

    @property
    def sulcal_depth(self) -> NDArray[np.float64]:
        """Each vertex's Euclidean distance in mm to `convex_hull`, (V,)."""
        return find_closest_points(self.convex_hull, self.surface.points).distance

    @cached_property
    def enclosed_volume(self) -> float | None:
        """The volume in mm³, or None if `main_surface` is open. Open islands are ignored."""
        return None if len(find_unmatched_edges(self.main_surface)) else self.surface.volume

    @cached_property
    def mean_curvature(self) -> NDArray[np.float64]:
        """The mean curvature in mm^-1, positive where convex, (V,)."""
        return compute_curvature(self.surface).mean

    @cached_property
    def mean_absolute_curvature(self) -> float:
        """The area-weighted mean of the magnitude of `mean_curvature`, in mm^-1."""
        return float(np.average(np.abs(self.mean_curvature), weights=self.surface.vertex_areas))

    @cached_property
    def diffusion(self) -> HeatDiffusion:
        """The smoothing operator for per-vertex values."""
        return HeatDiffusion(self.surface)

    @cached_property
    def smooth_curvature(self) -> NDArray[np.float64]:
        """`mean_curvature` smoothed by `smoothing_mm`, (V,)."""
        return self.diffusion.smooth_values(self.mean_curvature, self.smoothing_mm)

    @cached_property
    def fundus_curvature(self) -> NDArray[np.float64]:
        """`mean_curvature` smoothed by FUNDUS_SMOOTHING_MM, (V,)."""
        return self.diffusion.smooth_values(self.mean_curvature, FUNDUS_SMOOTHING_MM)

    @cached_property
    def depth_potential(self) -> NDArray[np.float64]:
        """The depth in mm below the local mean level of the surface, (V,)."""
        return compute_depth_potential(self.surface, self.diffusion)

    @cached_property
    def smooth_normals(self) -> NDArray[np.float64]:
        """The unit vertex normals, smoothed by VOXEL_SMOOTHING_MM, (V, 3)."""
        normals = self.diffusion.smooth_values(self.surface.vertex_normals, VOXEL_SMOOTHING_MM)
        return normalise_vectors(normals)

    @cached_property
    def kd_tree(self) -> KDTree:
        """A k-d tree of the vertices."""
        return KDTree(self.surface.arrays[0], balanced_tree=False, compact_nodes=False)

    def sample_vertices(self, count: int) -> NDArray[np.int64]:
        """Draw `count` vertex indices by stratified sampling of the area, with a fixed seed."""
        quantiles = (np.arange(count) + np.random.default_rng(0).random(count)) / count
        cumulative_areas = np.cumsum(self.surface.vertex_areas)
        return np.searchsorted(cumulative_areas, quantiles * cumulative_areas[-1])
