"""Graphs of k nearest points, restricted to the receptive fields of chosen vertices."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial import KDTree

from foldcast.learning.data.graphs import SurfaceGraph, as_tensor


def build_point_graph(
    tree: KDTree, normals: NDArray, targets: NDArray, neighbour_count: int, hop_count: int
) -> SurfaceGraph:
    """Build the part of a k-nearest-neighbour graph within `hop_count` edges of `targets`.

    A network of `hop_count` layers gives the same outputs at `targets` as on the whole graph.

    Args:
        tree: All points of the surface, in mm.
        normals: Their unit normals, (V, 3).
        targets: The distinct indices of the vertices whose outputs are needed, (N,).
        neighbour_count: k, which includes the vertex itself.
        hop_count: The number of message-passing layers.

    Returns:
        A graph of M vertices that begins with `targets`. It has `position` and `normal` (M, 3);
        `hops` (M,), the number of edges to the nearest target; and `neighbour_index` (k, M), the
        senders of each vertex, which is valid where `hops` is under `hop_count`.
    """
    rings, neighbours, is_reached = [targets], [], np.zeros(tree.n, bool)
    for _ in range(hop_count):
        is_reached[rings[-1]] = True
        nearest = tree.query(tree.data[rings[-1]], range(1, min(neighbour_count, tree.n) + 1))[1]
        neighbours.append(nearest)
        rings.append(np.unique(nearest[~is_reached[nearest]]))
    vertices, local_index = np.concatenate(rings), np.zeros(tree.n, np.int64)
    local_index[vertices] = np.arange(len(vertices))
    senders = np.pad(local_index[np.concatenate(neighbours)].T, [(0, 0), (0, len(rings[-1]))])
    return SurfaceGraph(
        num_nodes=len(vertices),
        position=as_tensor(tree.data[vertices]),
        normal=as_tensor(normals[vertices]),
        hops=torch.from_numpy(np.repeat(np.arange(len(rings)), [len(ring) for ring in rings])),
        neighbour_index=torch.from_numpy(senders),
    )
