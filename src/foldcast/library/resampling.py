"""Resampling of a trajectory in time and in space. Its vertices remain material points."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foldcast.config.learning import WEEKLY_GROWTH
from foldcast.growth.postprocess.raw_frames import quantise_values
from foldcast.io.hdf5 import create_hdf5, write_datasets, write_json_attributes
from foldcast.io.paths import redact_paths
from foldcast.library.quantisation import quantise_relative, quantise_uniform
from foldcast.library.trajectory import Trajectory
from foldcast.library.vtkhdf import write_moving_mesh
from foldcast.surface.mesh import normalise_vectors
from foldcast.surface.processing.fixed_size_remeshing import remesh_to_size
from foldcast.surface.search.closest_point import find_closest_points

POSITION_STEPS = 2048  # Positions are rounded to this fraction of an edge, so that they compress.


def count_frames_per_step(trajectory: Trajectory, growth_step: float) -> int:
    """Return the whole number of frames of `trajectory` nearest to `growth_step`, at least one.

    A fitted brain changes its shape with little excess growth. As in a real series, a week of it
    counts as `WEEKLY_GROWTH`. If it has no ages, every frame is a step.
    """
    frames = len(trajectory) - 1
    if not trajectory.is_fitted:
        total_growth = trajectory.excess_growth[-1]
    elif (weeks := trajectory.weeks) is not None:
        total_growth = WEEKLY_GROWTH * (weeks[-1] - weeks[0])
    else:
        return 1
    stride = round(growth_step * frames / max(total_growth, growth_step))
    return min(max(stride, 1), frames)


def write_resampled_trajectory(
    source: Trajectory, path: Path, vertex_count: int, growth_step: float, rng: np.random.Generator
) -> None:
    """Write a copy of `source` with a new mesh and fewer frames, and without absolute paths.

    The mesh is uniform on the rest shape. Every field is interpolated linearly from the solver's
    mesh, and the per-frame measurements and the summary are copied.

    Args:
        source: The trajectory.
        path: The file to write.
        vertex_count: The size of the new mesh, which may be finer or coarser than the solver's.
        growth_step: The excess growth between the copy's frames, rounded to whole frames.
        rng: The source of the mesh's randomness.
    """
    rest = source.surface(0)
    mesh = remesh_to_size(rest, vertex_count, rng)
    triangles = mesh.triangles[np.lexsort(mesh.triangles.T[::-1])]
    closest = find_closest_points(rest, mesh.points)
    frames = range(0, len(source), count_frames_per_step(source, growth_step))
    position_step = np.sqrt(rest.area / vertex_count) / POSITION_STEPS

    def resample_field(name: str, frame: int) -> NDArray:
        stored = source.points(frame) if name == "points" else source.field(name, frame)
        return _quantise_field(name, closest.interpolate_values(rest, stored), position_step)

    fields = (
        {name: resample_field(name, frame) for name in ("points", *source.fields)}
        for frame in frames
    )
    with create_hdf5(path) as file:
        write_moving_mesh(file, triangles, source.alpha[frames], fields)
        group = file.create_group("foldcast")
        write_datasets(group, **{name: values[frames] for name, values in source.scalars.items()})
        group.attrs["format_version"] = source.format_version
        write_json_attributes(group, **_build_records(source, vertex_count, frames))


def _build_records(source: Trajectory, vertex_count: int, frames: range) -> dict[str, Any]:
    """Return the JSON attributes of the copy of `source` that has its `frames`."""
    parameters = dict(source.parameters)
    if (weeks := source.weeks) is not None:  # The copy may end before the source's last frame.
        parameters["weeks"] = weeks[[0, frames[-1]]].tolist()
    resampling = {"vertices": vertex_count, "frame_stride": frames.step}
    provenance = source.provenance | {"resampling": resampling}
    return redact_paths(
        {"parameters": parameters, "provenance": provenance, "summary": source.summary}
    )


def _quantise_field(name: str, values: NDArray, position_step: float) -> NDArray:
    if name in ("points", "interface"):
        return quantise_values(values, position_step)
    if name == "normals":
        return quantise_uniform(normalise_vectors(values))
    return quantise_uniform(values) if name == "stress" else quantise_relative(values)
