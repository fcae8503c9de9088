"""Detection of spikes: single vertices or small clusters displaced far from their neighbours.

Removing all edges above a length threshold disconnects a spike from the surface. Each small
component that this leaves is compared with its ring, the vertices adjacent to it, and with its
outer ring, the vertices adjacent to those. Every criterion is independent of the unit of length.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.spatial import ConvexHull, QhullError

from foldcast.surface.mesh import Surface
from foldcast.surface.topology import label_graph_components

# Fractions of the surface's diameter.
MIN_EDGE_THRESHOLD = 0.0125
MIN_HEIGHT = 0.02
MAX_BURIED_HEIGHT = 0.1  # Pial surfaces have pits of up to 0.065 where a fundus could not rise.
MAX_RING_RADIUS = 0.3  # The apex of a cone has the whole base as its ring.

MAX_BURIED_AREA = 0.005  # The fraction of the area that accepted spikes may hold.
THRESHOLD_RATIO = 2 ** (1 / 3)  # Between successive edge length thresholds.
MAX_VERTEX_FRACTION = 0.02
MIN_GAP_OVER_EDGE = 1.25  # A graded mesh or a meshed cone has equally long edges nearby.
MIN_GAP_OVER_ROUGHNESS = 8.0  # Gaussian noise and irregular triangulations stay below this.
MIN_HEIGHT_OVER_RADIUS = 1.1  # A triangle fan that closes a hole lies within its ring.


class Spike(NamedTuple):
    """A cluster of adjacent displaced vertices."""

    tip: int
    """The index of its vertex that lies furthest from `base`."""
    base: NDArray[np.float64]
    """The centroid of its ring in mm, (3,)."""
    height_mm: float
    vertices: NDArray[np.int64]


def find_spikes(surface: Surface) -> list[Spike]:
    """Find the clusters of vertices that are displaced from an otherwise coherent surface.

    Args:
        surface: A closed or open surface without repeated or unused vertices.

    Returns:
        Disjoint spikes in order of decreasing height; empty if there are none.
    """
    graph, spikes = _EdgeGraph(surface), list[Spike]()
    is_reported = np.zeros(len(surface.points), bool)
    threshold = MIN_EDGE_THRESHOLD * graph.diameter
    while 0 < threshold < graph.lengths.max() and threshold < graph.diameter:
        for spike in _select_spikes(graph, graph.find_clusters(threshold)):
            if not is_reported[spike.vertices].any():
                is_reported[spike.vertices] = True
                spikes.append(spike)
        threshold *= THRESHOLD_RATIO
    return sorted(spikes, key=lambda spike: -spike.height_mm)


def require_no_spikes(surface: Surface, input_indices: NDArray[np.int64]) -> None:
    """Refuse a surface with spikes, which would set its convex hull and inflate its area.

    Short spikes within the hull are accepted if they hold little of the area.

    Args:
        surface: As for `find_spikes`.
        input_indices: Each vertex's index in the user's file, (V,).

    Raises:
        ValueError: With the index and the position of the highest spike.
    """
    if not (spikes := find_spikes(surface)) or _are_short_and_buried(surface, spikes):
        return
    highest, count = spikes[0], sum(len(spike.vertices) for spike in spikes)
    tip, base = (
        ", ".join(f"{value:.4g}" for value in point)
        for point in (surface.points[highest.tip], highest.base)
    )
    others = sorted(input_indices[np.concatenate([spike.vertices for spike in spikes])])
    listed = ", ".join(map(str, others[:10])) + (", ..." if count > 10 else "")
    raise ValueError(
        f"vertex {input_indices[highest.tip]} (counting from 0) at ({tip}) is a spike, "
        f"{highest.height_mm:.3g} mm from its neighbours around ({base})"
        + (f". At least {count:,} vertices are displaced ({listed})" if count > 1 else "")
        + ": move the displaced vertices back or delete their triangles, or extract the surface "
        "again"
    )


def _are_short_and_buried(surface: Surface, spikes: list[Spike]) -> bool:
    """Test whether `spikes` are short, small in area, and within the other vertices' hull."""
    if spikes[0].height_mm > MAX_BURIED_HEIGHT * _EdgeGraph(surface).diameter:
        return False
    vertices = np.concatenate([spike.vertices for spike in spikes])
    is_spike = np.isin(surface.triangles, vertices).any(axis=1)
    if surface.triangle_areas[is_spike].sum() > MAX_BURIED_AREA * surface.area:
        return False
    try:
        planes = ConvexHull(np.delete(surface.points, vertices, axis=0)).equations
    except QhullError:  # The other vertices are coplanar.
        return False
    return all((planes[:, :3] @ surface.points[v] + planes[:, 3]).max() < 0 for v in vertices)


class _EdgeGraph:
    """The edges of a surface, with the per-vertex statistics that the criteria use."""

    def __init__(self, surface: Surface) -> None:
        self.points, self.edges = surface.arrays[0], surface.edges
        self.lengths = np.linalg.norm(np.subtract(*self.points[self.edges.T]), axis=1)
        radii = np.linalg.norm(self.points - np.median(self.points, axis=0), axis=1)
        self.diameter = 2 * float(np.quantile(radii, 0.9))  # Spikes do not affect a quantile.

    @cached_property
    def adjacency(self) -> sparse.csr_array:
        shape = (len(self.points),) * 2
        upper = sparse.csr_array((np.ones(len(self.edges)), tuple(self.edges.T)), shape=shape)
        return upper + upper.T

    @cached_property
    def longest_edge(self) -> NDArray[np.float64]:
        longest = np.zeros(len(self.points))
        np.maximum.at(longest, self.edges.ravel(), self.lengths.repeat(2))
        return longest

    @cached_property
    def roughness(self) -> NDArray[np.float64]:
        """Each vertex's distance from the centroid of its neighbours."""
        return np.linalg.norm(self.points - _average_rows(self.adjacency, self.points), axis=1)

    def find_clusters(self, threshold: float) -> NDArray[np.int64]:
        """Label the small components left by the edges below `threshold`, and all else -1.

        Adjacent small components share a label, since their displacements may differ.
        """
        count = len(self.points)
        components = label_graph_components(count, self.edges[self.lengths < threshold])
        is_small = np.bincount(components)[components] <= MAX_VERTEX_FRACTION * count
        merged = label_graph_components(count, self.edges[is_small[self.edges].all(axis=1)])
        is_small &= np.bincount(merged)[merged] <= MAX_VERTEX_FRACTION * count
        labels = np.full(count, -1)
        labels[is_small] = np.unique(merged[is_small], return_inverse=True)[1]
        return labels


def _select_spikes(graph: _EdgeGraph, labels: NDArray[np.int64]) -> Iterator[Spike]:
    """Yield the clusters in `labels`, (V,), that meet the gap, height and radius criteria."""
    if not len(vertices := np.flatnonzero(labels >= 0)):
        return
    shape = labels.max() + 1, len(labels)
    members = sparse.csr_array((np.ones(len(vertices)), (labels[vertices], vertices)), shape=shape)
    with_ring = (members + members @ graph.adjacency).sign()
    rings, outer_rings = with_ring - members, (with_ring @ graph.adjacency).sign() - with_ring
    is_link = labels[graph.edges[:, 0]] != labels[graph.edges[:, 1]]
    gaps = np.full(shape[0], np.inf)  # The shortest edge from each cluster to its ring.
    np.minimum.at(gaps, labels[graph.edges[is_link]].max(axis=1), graph.lengths[is_link])
    statistics = np.column_stack([graph.longest_edge, graph.roughness])
    limits = _average_rows(outer_rings, statistics) * (MIN_GAP_OVER_EDGE, MIN_GAP_OVER_ROUGHNESS)
    for label in np.flatnonzero((gaps > limits.max(axis=1)) & (outer_rings.sum(axis=1) > 0)):
        cluster, ring = (
            matrix.indices[matrix.indptr[label] : matrix.indptr[label + 1]]
            for matrix in (members, rings)
        )
        base = graph.points[ring].mean(axis=0)
        radius = np.linalg.norm(graph.points[ring] - base, axis=1).max()
        heights = np.linalg.norm(graph.points[cluster] - base, axis=1)
        min_height = max(MIN_HEIGHT * graph.diameter, MIN_HEIGHT_OVER_RADIUS * radius)
        if heights.max() > min_height and radius < MAX_RING_RADIUS * graph.diameter:
            yield Spike(int(cluster[heights.argmax()]), base, float(heights.max()), cluster)


def _average_rows(selection: sparse.csr_array, values: NDArray) -> NDArray[np.float64]:
    """Average `values`, (V, K), over the vertices in each row of `selection`; 0 if it is empty."""
    return selection @ values / selection.sum(axis=1).clip(1)[:, None]
