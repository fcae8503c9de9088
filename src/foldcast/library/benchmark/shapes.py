"""The samples of the inference task: single shapes, with nothing else that reveals the answer.

A solver's mesh gives the thickness away by its vertex count and its facets, and the growth and the
stress by its size and its stretched edges. A patch is a fixed number of thicknesses wide.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from foldcast.io.hdf5 import create_hdf5, open_hdf5, write_datasets
from foldcast.library.stress import compute_tangential_stress
from foldcast.library.trajectory import Trajectory
from foldcast.surface.mesh import Surface
from foldcast.surface.processing.fixed_size_remeshing import refine_surface, remesh_to_size
from foldcast.surface.processing.smoothing import HeatDiffusion
from foldcast.surface.processing.subdivision import compute_edge_lengths
from foldcast.surface.search.closest_point import find_closest_points
from foldcast.surface.topology import extract_submesh, mark_boundary_edges

SHAPES_PER_CASE = 4
MIN_INDEX_RISE = 0.05  # A less folded frame shows the imperfection, which scales with thickness.
CROP_RATIOS = (0.4, 0.95)  # The range of a disc's radius, over that of the largest in the patch.
# Shorter wavelengths, in the solver's mean edges, are removed. The cutoff is random, since the
# radius to which it rounds a sulcus would otherwise be proportional to the thickness.
CUTOFF_RATIOS = (2.0, 4.0)
MARGIN_EDGES = 3  # A disc is smoothed with this margin, and only then cut along its outline.


class LabelledShape(NamedTuple):
    """A surface of area 1, with a random mesh and pose, and its mechanics."""

    surface: Surface
    thickness: float
    """The cortex's nominal stress-free thickness, in the surface's unit of length."""
    growth: float
    """Alpha: the factor of the cortex's tangential growth, less 1."""
    stress: NDArray
    """The mean tangential stress, (V,), in shear moduli of the core."""
    group: str
    """Shapes of one group come from one imperfection, and so are not independent."""


def sample_shapes(
    trajectory: Trajectory, group: str, vertex_count: int, rng: np.random.Generator
) -> Iterator[LabelledShape]:
    """Yield up to `SHAPES_PER_CASE` shapes, from a stratified sample of the folded frames."""
    index = trajectory.scalars["gyrification_index"]
    folded = np.flatnonzero((index >= index[0] + MIN_INDEX_RISE) & ("stress" in trajectory.fields))
    for stratum in filter(len, np.array_split(folded, SHAPES_PER_CASE)):
        frame = int(rng.choice(stratum))
        stress = compute_tangential_stress(
            trajectory.field("stress", frame), trajectory.field("normals", frame)
        )
        distances = _draw_disc(trajectory.surface(0), rng)
        surface, stress = _remesh_disc(
            trajectory.surface(frame), distances, stress, vertex_count, rng
        )
        scale, order = surface.area**-0.5, rng.permutation(vertex_count)
        points = Rotation.random(rng=rng).apply(scale * (surface.points - surface.centroid))
        triangles = rng.permutation(np.argsort(order)[surface.triangles]).astype(np.int32)
        yield LabelledShape(
            Surface(points[order].astype(np.float32), triangles),
            float(scale * trajectory.thicknesses_mm[frame]),
            _compute_growth(trajectory, frame),
            stress[order].astype(np.float32),
            group,
        )


def write_shapes(path: Path, shapes: Iterable[LabelledShape]) -> None:
    """Write `shapes` to the HDF5 file `path`, with a group for each."""
    with create_hdf5(path) as file:
        for index, (surface, thickness, growth, stress, group) in enumerate(shapes):
            item = file.create_group(str(index))
            write_datasets(item, points=surface.points, triangles=surface.triangles, stress=stress)
            item.attrs.update(thickness=thickness, growth=growth, group=group)


def read_shapes(path: Path) -> list[LabelledShape]:
    """Read the shapes that `write_shapes` stored in `path`."""
    with open_hdf5(path, "file of shapes") as file:
        return [
            LabelledShape(
                Surface(item["points"][:], item["triangles"][:]),
                stress=item["stress"][:],
                **item.attrs,
            )
            for item in file.values()
        ]


def _compute_growth(trajectory: Trajectory, frame: int) -> float:
    """Return alpha at `frame`. A fitted case's is only its progress, so its mean growth is used."""
    if not trajectory.is_fitted:
        return float(trajectory.alpha[frame])
    weights = trajectory.surface(0).vertex_areas
    return float(np.average(trajectory.field("growth", frame), weights=weights) - 1)


def _draw_disc(rest: Surface, rng: np.random.Generator) -> NDArray:
    """Return each vertex's signed distance to a random disc of the patch `rest`, in mean edges.

    It is negative inside the disc, and everywhere on a closed surface.
    """
    boundary = rest.points[rest.triangles[mark_boundary_edges(rest)]]
    if not len(boundary):
        return np.full(len(rest.points), -1.0)
    middle = rest.points[np.linalg.norm(rest.points - rest.centroid, axis=1).argmin()]
    max_radius = np.linalg.norm(boundary - middle, axis=1).min()
    radius = max_radius * _draw_log_uniform(CROP_RATIOS, rng)
    centre = rng.choice(
        rest.points[np.linalg.norm(rest.points - middle, axis=1) <= max_radius - radius]
    )
    distances = np.linalg.norm(rest.points - centre, axis=1) - radius
    return distances / compute_edge_lengths(rest).mean()


def _remesh_disc(
    whole: Surface, distances: NDArray, values: NDArray, vertex_count: int, rng: np.random.Generator
) -> tuple[Surface, NDArray]:
    """Remove the facets of `whole`, remesh its disc, and carry its `values` (V,) to the new mesh.

    The disc, where `distances` (V,) are negative, is cut from a refined mesh, since an outline
    along the solver's edges would show their length.
    """
    source, vertices = _extract_manifold(whole, distances < MARGIN_EDGES)
    cutoff = compute_edge_lengths(source).mean() * _draw_log_uniform(CUTOFF_RATIOS, rng)
    area_ratio = source.area / (source.vertex_areas @ (distances[vertices] <= 0))
    fine = refine_surface(source, round(area_ratio * vertex_count))
    fine_distances, fine_values = _transfer_values(
        source, np.c_[distances, values][vertices], fine
    ).T
    smooth = Surface(HeatDiffusion(fine).filter_low_pass(fine.points, cutoff), fine.triangles)
    surface = remesh_to_size(_extract_manifold(smooth, fine_distances < 0)[0], vertex_count, rng)
    return surface, _transfer_values(smooth, fine_values, surface)


def _extract_manifold(surface: Surface, is_inside: NDArray) -> tuple[Surface, NDArray]:
    """Return the submesh of the vertices `is_inside` (V,), with no pinch point, and its indices."""
    is_kept = is_inside[surface.triangles].all(axis=1)
    while not is_kept.all():
        part, vertices = extract_submesh(surface, is_kept)
        is_pinched = np.bincount(part.triangles[mark_boundary_edges(part)], None, len(vertices)) > 1
        if not is_pinched.any():
            return part, vertices
        is_kept[is_kept] = ~is_pinched[part.triangles].any(axis=1)
    return surface, np.arange(len(surface.points))


def _transfer_values(source: Surface, values: NDArray, target: Surface) -> NDArray:
    return find_closest_points(source, target.points).interpolate_values(source, values)


def _draw_log_uniform(bounds: tuple[float, float], rng: np.random.Generator) -> float:
    return float(np.exp(rng.uniform(*np.log(bounds))))
