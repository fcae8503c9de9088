"""Sulcal pits: the deepest points of the sulcal basins.

As in Auzias et al. (2015), a pit is a local maximum of the depth potential function. A watershed
floods the surface from the deepest vertex, and merges each basin that only a low ridge separates
from a deeper one.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from foldcast.surface.measures.features import SurfaceFeatures
from foldcast.surface.measures.skeleton import compute_prominence

PIT_SIGMA_MM = 1.5  # of the smoothing that flattens a segmentation's dimples
MIN_PIT_DISTANCE_MM = 5.0  # in a straight line, to a deeper pit
MIN_RIDGE_HEIGHT_MM = 0.5  # of depth potential, between a pit and the saddle to a deeper one
MIN_PIT_POTENTIAL_MM = 0.5  # a flatter or convex region has no pit


def find_pits(shape: SurfaceFeatures) -> NDArray[np.int64]:
    """Return the vertices of the sulcal pits of `shape`, which is in mm, the deepest first."""
    potential = shape.diffusion.smooth_values(shape.depth_potential, PIT_SIGMA_MM)
    order = np.argsort(-potential, kind="stable")
    # The deepest basin has no ridge. Its height counts from 0, so the offset lets it pass.
    shifted = potential - potential.min() + MIN_RIDGE_HEIGHT_MM
    heights = compute_prominence(*shape.surface.one_rings, order, shifted)
    is_pit = (heights >= MIN_RIDGE_HEIGHT_MM) & (potential >= MIN_PIT_POTENTIAL_MM)
    candidates = order[is_pit[order]]
    pairs = KDTree(shape.surface.points[candidates]).query_pairs(MIN_PIT_DISTANCE_MM)
    return np.delete(candidates, [shallower for _, shallower in pairs])
