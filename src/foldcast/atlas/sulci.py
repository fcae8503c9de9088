"""The named sulci and the sulcal pits of one hemisphere.

The reference's sulci, carried to the scan, are only guides. Each is snapped to the scan's own fold,
and only its concave stretches count, so a sulcus that has not formed yet is absent.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, sparse

from foldcast.atlas.sulcus_labels import SULCI, load_reference_sulci
from foldcast.surface.measures.features import SurfaceFeatures
from foldcast.surface.measures.fundi import compute_fundus_costs, compute_path_lengths, snap_guides
from foldcast.surface.measures.geodesics import build_edge_graph, find_nearest_sources, weight_edges
from foldcast.surface.measures.pits import find_pits

RELATIVE_GUIDE_ERROR = 0.1  # times the cube root of the volume: 5 mm at term
MIN_CONCAVITY = 0.05  # mm^-1, everywhere along a fundus
MIN_STRETCH_LENGTH_MM = 4.0  # a shorter concave stretch is a dimple, or a sulcus that is crossed
MIN_PEAK_CONCAVITY = 0.1  # mm^-1, which each stretch must reach
# These continue over buried gyri, and a short piece beyond an exposed one is of another sulcus.
UNINTERRUPTED_SULCI, MIN_PIECE_FRACTION = ("central",), 0.4  # of the longest piece
MAX_BANK_DISTANCE_MM = 7.0  # from the fundus; it separates a sulcus from those that join it


class Fundus(NamedTuple):
    """The line along the floor of a sulcus, as continuous stretches of vertices in order."""

    stretches: list[NDArray[np.int64]]

    @property
    def vertices(self) -> NDArray[np.int64]:
        """The vertices of all stretches, (N,)."""
        return np.concatenate([np.empty(0, np.int64), *self.stretches])

    def compute_lengths(self, points: NDArray) -> NDArray[np.float64]:
        """Return the length in mm at each of `vertices`, (N,), on a surface's `points`, (V, 3)."""
        return np.concatenate([[], *(compute_path_lengths(points[s]) for s in self.stretches)])


@dataclass(frozen=True, eq=False)
class SulcalPattern:
    """The sulci and pits of a hemisphere with V vertices.

    Attributes:
        fundi: The fundus of each of `SULCI`. That of an absent sulcus has no stretches.
        labels: Each vertex's position in `SULCI`, counted from 1, or 0 for none, (V,). A sulcus is
            the buried cortex around its fundus.
        pits: The vertices of the sulcal pits, the deepest first.
        is_buried: The cortex that is concave or has a positive depth potential, (V,).
    """

    fundi: dict[str, Fundus]
    labels: NDArray[np.int64]
    pits: NDArray[np.int64]
    is_buried: NDArray[np.bool_]

    @classmethod
    def from_correspondence(
        cls, shape: SurfaceFeatures, side: str, reference_points: NDArray, cortex_mask: NDArray
    ) -> Self:
        """Label the sulci of `shape` from its correspondence with the shipped reference.

        Args:
            shape: The hemisphere, in mm.
            side: "left" or "right".
            reference_points: The position on `shape` of each reference vertex, (R, 3).
            cortex_mask: False on the medial wall, (V,).
        """
        guides = {
            name: [shape.kd_tree.query(reference_points[path])[1] for path in paths]
            for name, paths in load_reference_sulci(side).items()
        }
        error_mm = RELATIVE_GUIDE_ERROR * np.cbrt(shape.surface.volume)
        return cls.from_guides(shape, guides, error_mm, cortex_mask)

    @classmethod
    def from_guides(
        cls,
        shape: SurfaceFeatures,
        guides: Mapping[str, Sequence[NDArray]],
        error_mm: float,
        cortex_mask: NDArray,
    ) -> Self:
        """Snap `guides` to the folds of `shape`.

        Args:
            shape: The surface, in mm.
            guides: For each sulcus, the vertices in order near each of its segments. One that is
                not in `SULCI` gets no label and no pits.
            error_mm: The typical distance from a guide to its sulcus.
            cortex_mask: False on the medial wall, (V,).
        """
        points, graph = shape.surface.arrays[0], build_edge_graph(shape.surface)
        concavity, potential = -shape.fundus_curvature * cortex_mask, shape.depth_potential
        names = [name for name, segments in guides.items() for _ in segments]
        paths = snap_guides(
            points,
            graph,
            compute_fundus_costs(-concavity, potential * cortex_mask),
            [segment for segments in guides.values() for segment in segments],
            error_mm,
        )
        is_buried = (concavity > MIN_CONCAVITY) | (potential * cortex_mask > 0)
        fundi = {name: Fundus([]) for name in (*SULCI, *guides)}
        for name, path in zip(names, paths, strict=True):
            stretches = _find_concave_stretches(path, points, concavity)
            if name in UNINTERRUPTED_SULCI:
                stretches = _join_stretches(stretches, path, is_buried)
            fundi[name].stretches.extend(stretches)
        labels, pits = _label_banks(graph, list(fundi.values()), is_buried), find_pits(shape)
        is_measured = cortex_mask & (labels <= len(SULCI))
        named_fundi = {name: fundi[name] for name in SULCI}
        return cls(named_fundi, labels * is_measured, pits[is_measured[pits]], is_buried)


def _find_concave_stretches(path: NDArray, points: NDArray, concavity: NDArray) -> list[NDArray]:
    """Return the stretches of the vertex `path` that are long and concave enough for a fundus."""
    return [
        stretch
        for stretch in _split_path(path, concavity > MIN_CONCAVITY)
        if concavity[stretch].max() >= MIN_PEAK_CONCAVITY
        and compute_path_lengths(points[stretch]).sum() >= MIN_STRETCH_LENGTH_MM
    ]


def _join_stretches(stretches: list[NDArray], path: NDArray, is_buried: NDArray) -> list[NDArray]:
    """Join the `stretches` of the vertex `path` across buried gyri, and drop short pieces."""
    pieces, vertices = [], Fundus(stretches).vertices
    for piece in _split_path(path, is_buried):
        if len(indices := np.flatnonzero(np.isin(piece, vertices))):
            pieces.append(piece[indices[0] : indices[-1] + 1])
    return [piece for piece in pieces if len(piece) >= MIN_PIECE_FRACTION * max(map(len, pieces))]


def _split_path(path: NDArray, mask: NDArray) -> list[NDArray]:
    """Return the runs of the vertex `path` that lie in `mask`, (V,)."""
    runs = ndimage.find_objects(ndimage.label(mask[path])[0]) if len(path) else []
    return [path[run] for run in runs]


def _label_banks(
    graph: sparse.csr_array, fundi: Sequence[Fundus], is_buried: NDArray
) -> NDArray[np.int64]:
    """Label each vertex, from 1, by the nearest of `fundi` that buried cortex connects it to."""
    # The last entry is for the source index of the vertices that no fundus reaches.
    labels = np.zeros(len(is_buried) + 1, np.int64)
    for number, fundus in enumerate(fundi, 1):
        labels[fundus.vertices] = number
    if not labels.any():
        return labels[:-1]
    buried_graph = weight_edges(graph, np.where(is_buried, 1, np.inf))
    sources = find_nearest_sources(buried_graph, np.flatnonzero(labels), MAX_BANK_DISTANCE_MM)[1]
    return labels[sources.clip(-1)]
