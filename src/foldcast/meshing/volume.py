"""A tetrahedral mesh, its renumbering for locality, and its HDF5 file."""

import hashlib
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from foldcast.io.hdf5 import create_hdf5, open_hdf5
from foldcast.meshing.element import split_into_linear_cells
from foldcast.surface.mesh import Surface
from foldcast.surface.search.morton import compute_morton_codes


class MeshCortex(NamedTuple):
    """A scan's cortex at the V vertices of its mesh's surface."""

    thickness: NDArray[np.float64]
    """In mm, and positive, (V,)."""
    coverage: NDArray[np.float64]
    """0 on the medial wall, and 1 elsewhere, (V,)."""
    interface_offsets: NDArray[np.float64] | None = None
    """For the scan's own cortex, the vectors to its white surface in local thicknesses, (V, 3)."""


@dataclass(frozen=True)
class VolumeMesh:
    """Positively oriented tetrahedra. The outer surface's vertices are the first nodes.

    Tetrahedra are in Morton order, so any contiguous range of them is a compact part of the body.
    An imported mesh also has its file's number for each node, (N,), and each tetrahedron, (C,).
    A scan's has the fields of `MeshCortex`, so that the solver need not read the scan again.
    """

    points: NDArray[np.float64]
    tetrahedra: NDArray[np.int32]
    triangles: NDArray[np.int32]
    node_ids: NDArray[np.int64] | None = None
    element_ids: NDArray[np.int64] | None = None
    cortex: MeshCortex | None = None

    @property
    def surface(self) -> Surface:
        """The growing outer surface."""
        return Surface(self.points[: self.triangles.max() + 1], self.triangles)

    def write_hdf5(self, path: Path, **attributes: NDArray | str) -> None:
        """Write the arrays to `path` atomically, with `attributes` and their own SHA-256."""
        digest = hashlib.sha256()
        with create_hdf5(path) as file:
            arrays = vars(self) | {"cortex": None}
            if self.cortex:
                arrays |= {f"cortex/{name}": array for name, array in self.cortex._asdict().items()}
            for name, array in arrays.items():
                if array is not None:
                    file[name] = array
                    digest.update(np.ascontiguousarray(array))
            file.attrs.update(attributes, sha256=digest.hexdigest())


def read_mesh_cortex(path: Path) -> MeshCortex | None:
    """Return the cortex in the mesh file `path`, or None if that is not a scan's."""
    with open_hdf5(path, "mesh file") as file:
        arrays = {name: array[:] for name, array in file.get("cortex", {}).items()}
    return MeshCortex(**arrays) if arrays else None


def compute_signed_volumes(
    points: NDArray[np.floating], tetrahedra: NDArray[np.integer]
) -> NDArray:
    """Return the signed volume of each row of `tetrahedra`, from its first four `points`."""
    a, b, c = (points[tetrahedra[:, corner]] - points[tetrahedra[:, 0]] for corner in (1, 2, 3))
    return np.einsum("ij,ij->i", np.cross(a, b), c) / 6


def compute_morton_order(points: NDArray[np.floating]) -> NDArray[np.intp]:
    """Return the permutation that sorts `points`, (N, 3), along a Morton curve, x first."""
    low, high = points.min(axis=0), points.max(axis=0)
    scaled = (points - (low + high) / 2) / ((high - low).max() * 1.001) + 0.5
    return np.argsort(compute_morton_codes((scaled * 2**21).astype(np.int64)), kind="stable")


def renumber_mesh(
    points: NDArray,
    tetrahedra: NDArray,
    triangles: NDArray,
    ids: tuple[NDArray, NDArray] | None = None,
) -> VolumeMesh:
    """Sort a mesh into Morton order, drop unused nodes and orient the surface outward.

    Args:
        points: Node positions in mm, (N, 3).
        tetrahedra: Node indices, (C, 4) or (C, 10).
        triangles: The growing surface, consistently oriented, (F, 3). Its nodes are numbered first.
        ids: The numbers of the nodes, (N,), and of the tetrahedra, (C,), in a user's file.
    """
    used = np.zeros(len(points), bool)
    used[tetrahedra] = True
    on_surface = np.zeros(len(points), bool)
    on_surface[triangles] = True
    order = compute_morton_order(points)
    order = np.concatenate([order[on_surface[order]], order[(used & ~on_surface)[order]]])
    new_index = np.empty(len(points), np.int32)
    new_index[order] = np.arange(len(order))
    points, tetrahedra, triangles = points[order], new_index[tetrahedra], new_index[triangles]
    cell_order = compute_morton_order(
        reduce(np.add, (points.take(corner, axis=0) for corner in tetrahedra.T))
    )
    tetrahedra = tetrahedra[cell_order]
    triangles = triangles[np.argsort(triangles.min(axis=1), kind="stable")]
    sorted_ids = (ids[0][order], ids[1][cell_order]) if ids else (None, None)
    return VolumeMesh(
        points, tetrahedra, _orient_outward(points, tetrahedra, triangles), *sorted_ids
    )


def _orient_outward(points: NDArray, tetrahedra: NDArray, triangles: NDArray) -> NDArray:
    """Reverse all triangles if the first one faces the tetrahedron that it belongs to."""
    first = triangles[0]
    subcells = split_into_linear_cells(tetrahedra[np.isin(tetrahedra, first).sum(axis=1) == 3])
    owner = subcells[np.isin(subcells, first).sum(axis=1) == 3][0]
    faces_inward = (
        compute_signed_volumes(points, np.array([[*first, *np.setdiff1d(owner, first)]])) > 0
    )
    return np.ascontiguousarray(triangles[:, ::-1]) if faces_inward[0] else triangles
