"""Point location on a triangulated sphere, by a walk through adjacent triangles."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.spatial import KDTree

from foldcast.jit.decorators import jit_kernel
from foldcast.jit.vec3 import combine_vec3, cross, dot, load_vec3
from foldcast.surface.mesh import Surface
from foldcast.surface.processing.half_edges import find_twins

TOLERANCE = 1e-14  # of a determinant of unit vectors: a point this close to an edge lies on it


class Locations(NamedTuple):
    """The triangle that contains each of Q points, (Q,), and its barycentric weights, (Q, 3)."""

    triangles: NDArray[np.int64]
    weights: NDArray[np.float64]


class SphereLocator:
    """Searches `sphere`, a closed mesh on the unit sphere with no flipped triangle."""

    def __init__(self, sphere: Surface) -> None:
        self.sphere = sphere
        twins = find_twins(sphere.triangles.astype(np.uint32).ravel(), len(sphere.points))
        neighbours = (twins // 3).astype(np.int32)
        self._opposite_triangles = neighbours.reshape(-1, 3)[:, [1, 2, 0]].copy()

    def locate_points(self, queries: NDArray, start: Locations | None = None) -> Locations:
        """Locate the directions `queries`, (Q, 3). Nearby earlier results `start` save time."""
        queries = np.ascontiguousarray(queries, np.float64)
        if start is None:
            tree, vertex_triangles = self._start_index
            triangles = vertex_triangles[tree.query(queries, eps=1)[1]]
        else:
            triangles = start.triangles.copy()
        weights = _walk_triangles(*self.sphere.arrays, self._opposite_triangles, queries, triangles)
        return Locations(triangles, weights)

    def build_interpolation(self, locations: Locations) -> sparse.csr_array:
        """Return the matrix, (Q, V), that interpolates the vertices' values at `locations`."""
        count, corners = len(locations.weights), self.sphere.arrays[1].take(locations.triangles, 0)
        return sparse.csr_array(
            (locations.weights.ravel(), corners.ravel(), np.arange(0, 3 * count + 1, 3)),
            shape=(count, len(self.sphere.points)),
        )

    def interpolate_values(self, values: NDArray, queries: NDArray) -> NDArray[np.float64]:
        """Interpolate `values`, (V,) or (V, C), in the directions `queries`, (Q, 3)."""
        return self.build_interpolation(self.locate_points(queries)) @ values

    def compute_gradient(
        self, values: NDArray, locations: Locations, factors: NDArray
    ) -> NDArray[np.float64]:
        """Differentiate interpolated `values`, (V, C), with respect to the query's position.

        Returns:
            At each of `locations`, the sum of the channels' gradients times `factors`, (Q, C), as
            a tangent vector, (Q, 3).
        """
        return _compute_gradient(*self.sphere.arrays, values, *locations, factors)

    @cached_property
    def _start_index(self) -> tuple[KDTree, NDArray[np.int64]]:
        """A k-d tree of a sample of the triangles, and their indices."""
        points, triangles = self.sphere.arrays
        sample = np.arange(0, len(triangles), 7)
        return KDTree(points[triangles[sample, 0]], balanced_tree=False), sample


@jit_kernel
def _walk_triangles(
    points: NDArray, triangles: NDArray, opposite: NDArray, queries: NDArray, found: NDArray
) -> NDArray:
    """Walk from the triangles `found`, (Q,), updating them in place; return the weights, (Q, 3).

    Each step crosses an edge that separates the triangle from the query. Of two such edges it
    takes a pseudo-random one, since a fixed rule can cycle on a mesh that is not Delaunay.
    """
    weights, state = np.empty((len(queries), 3)), 1
    for query in range(len(queries)):
        q = load_vec3(queries, query)
        while True:
            i, j, k = load_vec3(triangles, found[query])
            a, b, c = load_vec3(points, i), load_vec3(points, j), load_vec3(points, k)
            sides = dot(q, cross(b, c)), dot(q, cross(c, a)), dot(q, cross(a, b))
            if not min(sides) < -TOLERANCE:
                break
            state = (state * 1103515245 + 12345) & 0x7FFFFFFF
            corner = (state >> 16) % 3
            while not sides[corner] < -TOLERANCE:
                corner = (corner + 1) % 3
            found[query] = opposite[found[query], corner]
        u, v, w = max(sides[0], 0.0), max(sides[1], 0.0), max(sides[2], 0.0)
        scale = 1 / (u + v + w)
        weights[query, 0], weights[query, 1], weights[query, 2] = scale * u, scale * v, scale * w
    return weights


@jit_kernel
def _compute_gradient(
    points: NDArray,
    triangles: NDArray,
    values: NDArray,
    found: NDArray,
    weights: NDArray,
    factors: NDArray,
) -> NDArray:
    gradient = np.empty((len(found), 3))
    for query in range(len(found)):
        i, j, k = load_vec3(triangles, found[query])
        a, b, c = load_vec3(points, i), load_vec3(points, j), load_vec3(points, k)
        u = v = w = 0.0
        for channel in range(values.shape[1]):
            factor = factors[query, channel]
            u, v = u + factor * values[i, channel], v + factor * values[j, channel]
            w += factor * values[k, channel]
        mean, normal = dot(load_vec3(weights, query), (u, v, w)), cross(b, c)
        total = combine_vec3(u - mean, normal, v - mean, cross(c, a), w - mean, cross(a, b))
        for axis in range(3):
            gradient[query, axis] = total[axis] / dot(a, normal)
    return gradient
