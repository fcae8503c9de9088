"""The target edge length inside a scan, as a function of depth that is sampled on a grid."""

from pathlib import Path

import gmsh
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from foldcast.config.mesh import MeshSpec
from foldcast.meshing import sizing
from foldcast.surface.mesh import Surface

GRID_SPACING = 0.7  # In the shortest target edges, so that a fine band one element wide is kept.
MAX_GRID_POINTS = 20_000_000


def set_size_field(spec: MeshSpec, surface: Surface, depth_scales: NDArray, file: Path) -> None:
    """Make `sizing.compute_edge_length` the background field of the open gmsh session.

    Args:
        spec: The mesh.
        surface: The boundary's nodes, with V vertices.
        depth_scales: The factor on depths below each vertex, (V,): the nominal thickness over the
            local one.
        file: Where to write gmsh's binary `Structured` field. It must outlast the meshing.
    """
    shortest = sizing.compute_edge_length(spec, np.linspace(0, 2 * spec.thickness_mm, 41)).min()
    extent = np.ptp(surface.points, axis=0)
    spacing = max(GRID_SPACING * shortest, (extent.prod() / MAX_GRID_POINTS) ** (1 / 3))
    origin = surface.points.min(axis=0) - spacing
    counts = np.ceil(extent / spacing).astype(np.int32) + 3
    depths = _compute_depths((surface.points - origin) / spacing, spacing * depth_scales, counts)
    with file.open("wb") as stream:
        for part in (origin, np.full(3, spacing), counts, sizing.compute_edge_length(spec, depths)):
            part.tofile(stream)
    field = gmsh.model.mesh.field
    tag = field.add("Structured")
    field.setString(tag, "FileName", str(file))
    field.setNumber(tag, "TextFormat", 0)
    field.setAsBackgroundMesh(tag)


def _compute_depths(points: NDArray, scales: NDArray, counts: NDArray) -> NDArray[np.float64]:
    """Return the scaled distance from each grid point to about the nearest of `points`.

    A Euclidean feature transform finds the nearest voxel that holds one.

    Args:
        points: Positions in grid units, (V, 3), about one unit apart or closer.
        scales: The factor on the distance to each, (V,).
        counts: The grid's shape, (3,).
    """
    vertices = np.full(counts, -1, np.int32)
    vertices[tuple(points.round().astype(int).T)] = np.arange(len(points))
    voxels = ndimage.distance_transform_edt(
        vertices < 0, return_distances=False, return_indices=True
    )
    nearest = vertices[tuple(voxels)]
    squares = sum(
        np.square(coordinates.astype(np.float32)[nearest] - grid)
        for coordinates, grid in zip(
            points.T, np.indices(counts.tolist(), np.float32, sparse=True), strict=True
        )
    )
    return (np.sqrt(squares) * scales[nearest]).ravel()
