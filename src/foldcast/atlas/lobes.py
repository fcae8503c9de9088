"""The lobe parcellation of the shipped reference, model-labelled from sulcal landmarks."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from foldcast.atlas.hemisphere_scan import HemisphereScan
from foldcast.bundle import MODELS_DIRECTORY
from foldcast.io.hdf5 import open_hdf5
from foldcast.registration.spherical.matching import SurfaceMatching
from foldcast.surface.measures.features import SurfaceFeatures
from foldcast.surface.measures.fundi import compute_fundus_costs
from foldcast.surface.measures.geodesics import build_edge_graph, find_nearest_sources, weight_edges

LOBES_FILE = MODELS_DIRECTORY / "lobes.h5"
WALL_SIGMA_MM = 1.0  # of the Gaussian smoothing of the transferred labels
# These are fractions of the cube root of the volume, which is about 45 mm at term.
MAX_BORDER_SHIFT, BORDER_SIGMA = 0.11, 0.065
MEDIAL_WALL = "medial wall"
# Each lobe's RGB colour. A lobe's integer label is its index in this dict.
LOBES = {
    MEDIAL_WALL: (0.6, 0.6, 0.6),
    "frontal": (0.0, 0.45, 0.7),
    "parietal": (0.94, 0.89, 0.26),
    "temporal": (0.0, 0.62, 0.45),
    "occipital": (0.84, 0.37, 0.0),
    "insula": (0.8, 0.47, 0.65),
    "cingulate": (0.34, 0.71, 0.91),
}
# Smoothing erodes a narrow lobe, so its votes count more. Chosen on ALBERTs and M-CRIB.
VOTE_WEIGHTS = {"insula": 1.3, "cingulate": 1.7}


@cache
def load_reference_lobes(side: str) -> NDArray[np.uint8]:
    """Return the index in `LOBES` of each reference vertex, (V,), for `side` "left" or "right"."""
    with open_hdf5(LOBES_FILE, "file of lobes") as file:
        return file[side][:]


def transfer_lobes(matching: SurfaceMatching, scan: HemisphereScan, side: str) -> NDArray[np.int64]:
    """Return the index in `LOBES` of each vertex of `scan`, (V,), by its `matching` to `side`.

    If the scan marks its own medial wall, all other vertices belong to a lobe.
    """
    labels, wall = load_reference_lobes(side), scan.medial_wall
    if wall is not None:
        graph = build_edge_graph(matching.fixed.original)
        labels = labels[find_nearest_sources(graph, np.flatnonzero(labels))[1]]
    one_hot = matching.resample_to_moving(np.eye(len(LOBES))[labels])
    smoothed = scan.inner.diffusion.smooth_values(one_hot, WALL_SIGMA_MM)
    return refine_borders(scan.inner, smoothed.argmax(axis=1) * (1 if wall is None else ~wall))


def refine_borders(shape: SurfaceFeatures, labels: NDArray) -> NDArray[np.int64]:
    """Move the borders between lobes towards the fundi of `shape`, and smooth them.

    The given labels and the snapped ones have equal votes, since the nearest fundus may be the
    wrong one. A border therefore moves about half way.

    Args:
        shape: The hemisphere, in mm.
        labels: Each vertex's index in `LOBES`, (V,). The medial wall, 0, does not change.
    """
    size_mm = np.cbrt(shape.surface.volume)
    snapped = _snap_borders(shape, labels, MAX_BORDER_SHIFT * size_mm)
    weights = np.diag([VOTE_WEIGHTS.get(name, 1.0) for name in LOBES])[:, 1:]
    votes = (weights[labels] + weights[snapped]) * (labels > 0)[:, None]
    smoothed = shape.diffusion.smooth_values(votes, BORDER_SIGMA * size_mm)
    return (1 + smoothed.argmax(axis=1)) * (labels > 0)


def _snap_borders(shape: SurfaceFeatures, labels: NDArray, max_shift_mm: float) -> NDArray:
    """Erode each lobe by `max_shift_mm`, and regrow all, slowly where the cortex is concave."""
    graph, edges = build_edge_graph(shape.surface), shape.surface.edges
    first, second = labels[edges.T]
    border = np.unique(edges[(first != second) & (first > 0) & (second > 0)])
    is_core = np.isinf(find_nearest_sources(graph, border, max_shift_mm)[0]) & (labels > 0)
    resistance = 1 / compute_fundus_costs(shape.fundus_curvature, shape.depth_potential)
    sources = find_nearest_sources(weight_edges(graph, resistance), np.flatnonzero(is_core))[1]
    return np.where(sources >= 0, labels[sources.clip(0)], labels)
