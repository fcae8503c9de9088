"""Conversion of a simulation's raw frames to a trajectory file, with per-frame measurements."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

from foldcast.config.simulation import SimulationSpec
from foldcast.growth.model.fitted_growth import MAP_NAMES
from foldcast.growth.postprocess.raw_frames import open_raw_frames
from foldcast.io.hdf5 import create_hdf5, write_datasets, write_json_attributes
from foldcast.io.provenance import collect_provenance
from foldcast.library.fit_record import FitRecord, copy_fit_record
from foldcast.library.fold_measures import measure_folds
from foldcast.library.index_error import estimate_index_error
from foldcast.library.layout import FIT_RECORD, get_volume_path
from foldcast.library.quantisation import quantise_relative, quantise_uniform
from foldcast.library.trajectory import ELEMENT_IDS, FORMAT_VERSION, NODE_IDS
from foldcast.library.vtkhdf import write_moving_mesh
from foldcast.meshing import shapes
from foldcast.meshing.element import split_into_linear_cells
from foldcast.surface.measures.curvature import compute_curvature
from foldcast.surface.measures.fold_spacing import compute_fold_spacing
from foldcast.surface.measures.gyrification import OutwardField, compute_gyrification_index
from foldcast.surface.measures.ridges import extract_ridge_network
from foldcast.surface.mesh import Surface
from foldcast.surface.search.closest_point import find_closest_points

RAW_SCALARS = ("min_jacobian", "elastic_energy", "thickness_mm")


def extract_trajectory(frames_file: Path, output: Path, threads: int = 1) -> None:
    """Measure each frame of `frames_file` on `threads` threads, and write the trajectory `output`.

    If the volume was recorded, `<name>.volume.vtkhdf` is written first, beside `output`. A fit's
    record beside `frames_file` is copied into the trajectory, and supplies its parameters.
    """
    with open_raw_frames(frames_file) as (raw, records):
        if "tetrahedra" in raw:
            _write_volume(raw, get_volume_path(output))
        spec = SimulationSpec.model_validate(records["parameters"])
        outward = shapes.create_solid(spec.mesh).get_patch_directions()
        scalars = defaultdict(
            list, {name: raw[name][:].tolist() for name in RAW_SCALARS if name in raw}
        )
        constants = (
            {NODE_IDS: raw["node_ids"][: raw["points"].shape[1]]} if "node_ids" in raw else {}
        )
        with create_hdf5(output) as file:
            surfaces = _iter_measured_frames(raw, outward, scalars, threads)
            write_moving_mesh(file, raw["triangles"][:], raw["alpha"][:], surfaces, constants)
            records["summary"] |= _summarise_last_frame(raw, scalars, spec, outward)
            if (fit_file := frames_file.with_name(FIT_RECORD)).exists():
                records["parameters"] = copy_fit_record(fit_file, file)
                records["summary"] |= _measure_target_distance(raw, fit_file)
            records["provenance"]["extraction"] = collect_provenance("extract")
            group = file.create_group("foldcast")
            write_datasets(group, **scalars)
            group.attrs["format_version"] = FORMAT_VERSION
            write_json_attributes(group, **records)
        if "tetrahedra" not in raw:
            get_volume_path(output).unlink(missing_ok=True)  # A file from an earlier run is stale.


def _write_volume(raw: h5py.File, path: Path) -> None:
    fraction = quantise_uniform(raw["cortex_fraction"][:])
    frames = (
        {"points": points, "stress": quantise_uniform(stress), "cortex_fraction": fraction}
        for points, stress in zip(raw["volume_points"], raw["volume_stress"], strict=True)
    )
    cells, constants = split_into_linear_cells(raw["tetrahedra"][:]), {}
    if "node_ids" in raw:
        element_ids = raw["element_ids"][:].repeat(len(cells) // len(raw["element_ids"]))
        constants = {NODE_IDS: raw["node_ids"][:], ELEMENT_IDS: element_ids}
    with create_hdf5(path) as file:
        write_moving_mesh(file, cells, raw["alpha"][:], frames, constants)


_RAW_FIELD_QUANTISERS: dict[str, Callable[[NDArray], NDArray]] = {
    "growth": quantise_relative,
    "stress": quantise_uniform,
    "energy": quantise_relative,
    "stretches": quantise_relative,
    "contact_pressure": quantise_relative,
    **dict.fromkeys(MAP_NAMES, quantise_relative),
}


def _iter_measured_frames(
    raw: h5py.File, outward: OutwardField | None, scalars: dict[str, list], threads: int
) -> Iterator[dict[str, NDArray]]:
    """Yield each frame's point data, and append its scalar measurements to `scalars`."""
    triangles, frame_count = raw["triangles"][:], len(raw["alpha"])

    def measure_frame(frame: int) -> tuple[dict[str, NDArray], dict[str, float]]:
        surface, interface = Surface(raw["points"][frame], triangles), raw["interface"][frame]
        fields, measurements = _measure_surface(surface, outward)
        fields["interface"] = interface
        fields["thickness"] = quantise_relative(np.linalg.norm(surface.points - interface, axis=1))
        for name, quantise in _RAW_FIELD_QUANTISERS.items():
            if name in raw:
                fields[name] = quantise(raw[name][frame])
        return fields, measurements

    with ThreadPoolExecutor(threads) as pool:
        for fields, measurements in pool.map(measure_frame, range(frame_count)):
            for name, value in measurements.items():
                scalars[name].append(value)
            yield fields


def _measure_surface(
    surface: Surface, outward: OutwardField | None
) -> tuple[dict[str, NDArray], dict[str, float]]:
    """Return the point data and the scalar measurements of `surface`."""
    curvatures, spacing = compute_curvature(surface), compute_fold_spacing(surface, outward)
    network = extract_ridge_network(surface, spacing)
    fields = {
        "points": surface.points,
        "normals": quantise_uniform(surface.vertex_normals),
        "mean_curvature": quantise_relative(curvatures.mean),
        "gaussian_curvature": quantise_relative(curvatures.gaussian),
    }
    return fields, {
        "area_mm2": surface.area,
        "volume_mm3": np.nan if outward else surface.volume,
        "gyrification_index": compute_gyrification_index(surface, outward),
        "fold_spacing_mm": spacing or np.nan,
        "ridge_vertices": network.vertex_count,
        "ridges": network.ridge_count,
    }


def _measure_target_distance(raw: h5py.File, fit_file: Path) -> dict[str, float]:
    """Return the symmetric mean distance of the last frame from the fit's target, if it has one."""
    if (target := FitRecord.read_hdf5(fit_file).target) is None:
        return {}
    last = Surface(raw["points"][-1], raw["triangles"][:])
    means = [
        np.average(find_closest_points(other, own.points).distance, weights=own.vertex_areas)
        for own, other in ((last, target), (target, last))
    ]
    return {"target_distance_mm": float(np.mean(means))}


def _summarise_last_frame(
    raw: h5py.File, scalars: dict[str, list], spec: SimulationSpec, outward: OutwardField | None
) -> dict[str, float | str | None]:
    surface = Surface(raw["points"][-1], raw["triangles"][:])
    spacing = scalars["fold_spacing_mm"][-1]
    return {
        "gyrification_index": scalars["gyrification_index"][-1],
        "min_jacobian": min(scalars["min_jacobian"]),
        "fold_spacing_mm": None if np.isnan(spacing) else spacing,
        "resolution": spec.mesh.resolution,
        "expected_error": estimate_index_error(spec),
        **measure_folds(surface, raw["interface"][-1], spacing, outward),
    }
