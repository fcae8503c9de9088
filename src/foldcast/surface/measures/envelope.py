"""The envelope of a closed surface: its morphological closing with a ball, as a distance field."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage


class DistanceGrid(NamedTuple):
    """Values on a regular grid whose node (0, 0, 0) lies at `origin`, (3,), in mm."""

    origin: NDArray[np.float64]
    spacing: float
    values: NDArray[np.float32]
    """The signed distance in mm, positive outside, and its gradient, (4, I, J, K)."""

    def sample_values(self, points: NDArray) -> NDArray[np.float32]:
        """Interpolate `values` trilinearly at `points`, (N, 3), and return (N, 4)."""
        indices = ((points - self.origin) / self.spacing).T
        return np.column_stack(
            [ndimage.map_coordinates(v, indices, order=1, mode="nearest") for v in self.values]
        )


def compute_envelope_distance(points: NDArray, radius: float, spacing: float) -> DistanceGrid:
    """Compute the distance to the region that a ball rolling over a surface cannot enter.

    Args:
        points: The vertices of a closed surface in mm, (V, 3), much closer together than `radius`.
        radius: The ball's radius in mm. The envelope bridges valleys narrower than its diameter.
        spacing: The grid's spacing in mm.
    """
    origin = points.min(axis=0) - radius - 2 * spacing
    shape = np.ceil((np.ptp(points, axis=0) + 2 * radius) / spacing).astype(int) + 5
    nodes = origin + spacing * np.moveaxis(np.indices(tuple(shape)), 0, -1)
    vertex_at_node = np.full(shape, -1)
    vertex_at_node[tuple(np.rint((points - origin) / spacing).astype(int).T)] = range(len(points))
    nearest_vertices = points[vertex_at_node[_find_nearest_nodes(vertex_at_node >= 0)]]
    clearances = np.linalg.norm(nodes - nearest_vertices, axis=-1)
    components = ndimage.label(clearances > radius)[0]
    centres = _find_nearest_nodes(components == components[0, 0, 0])
    distances = clearances[centres] - np.linalg.norm(nodes - nodes[centres], axis=-1)
    distances = ndimage.gaussian_filter(distances, 1.0, mode="nearest")
    grid = DistanceGrid(origin, spacing, np.stack([distances, *np.gradient(distances, spacing)]))
    # Voxelisation and smoothing shift the zero level, so it is moved back to the outermost points.
    grid.values[0] -= np.quantile(grid.sample_values(points)[:, 0], 0.98)
    return grid._replace(values=grid.values.astype(np.float32))


def _find_nearest_nodes(mask: NDArray[np.bool_]) -> tuple[NDArray, ...]:
    """Return the index of each grid node's nearest node in `mask`."""
    return tuple(ndimage.distance_transform_edt(~mask, return_distances=False, return_indices=True))
