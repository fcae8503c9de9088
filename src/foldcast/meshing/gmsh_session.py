"""A gmsh session with deterministic options, and the reading of its mesh."""

from collections.abc import Iterator
from contextlib import contextmanager

import gmsh
import numpy as np
from numpy.typing import NDArray

from foldcast.meshing import element

GMSH_OPTIONS = {
    "General.Terminal": 0,
    "General.NumThreads": 1,  # threads make the mesh differ from run to run
    "Mesh.RandomSeed": 1,
    "Mesh.Algorithm": 6,  # Frontal-Delaunay: nearly equilateral triangles
    "Mesh.Algorithm3D": 10,  # HXT
    "Mesh.OptimizeThreshold": 0.3,  # slivers set the time step, and invert first
    "Mesh.MeshSizeExtendFromBoundary": 0,
    "Mesh.MeshSizeFromPoints": 0,
}


@contextmanager
def open_gmsh_session() -> Iterator[None]:
    """Initialise gmsh with deterministic options, and finalise it on exit."""
    gmsh.initialize(readConfigFiles=False, interruptible=False)
    try:
        for name, value in GMSH_OPTIONS.items():
            gmsh.option.setNumber(name, value)
        yield
    finally:
        gmsh.finalize()


def read_gmsh_mesh(order: int) -> tuple[NDArray, NDArray, NDArray]:
    """Return the points, tetrahedra and boundary triangles, with indices from 0."""
    mesh = gmsh.model.mesh
    tags, coordinates, _ = mesh.getNodes(returnParametricCoord=False)
    index = np.zeros(int(tags.max()) + 1, np.int32)
    index[tags] = np.arange(len(tags))
    tetrahedra, triangles = (
        index[mesh.getElementsByType(mesh.getElementType(family, order))[1]]
        for family in ("tetrahedron", "triangle")
    )
    if order == 2:
        tetrahedra = tetrahedra.reshape(-1, 10)[:, element.GMSH_TO_DOLFINX_NODES]
        triangles = triangles.reshape(-1, 6)[:, element.SUBTRIANGLES]
    else:
        tetrahedra = tetrahedra.reshape(-1, 4)
    return coordinates.reshape(-1, 3), tetrahedra, triangles.reshape(-1, 3)
