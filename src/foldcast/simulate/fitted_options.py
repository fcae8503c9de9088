"""The options of a case whose growth is fitted: its ages, its later scan and its coarse mesh."""

from pathlib import Path
from typing import Any

import numpy as np

from foldcast.atlas import norms
from foldcast.config.mesh import MeshSettings, MeshSpec, ReadSettings
from foldcast.errors import FoldcastError
from foldcast.io.output_manifest import SUMMARY_NAME
from foldcast.library.fit_record import FitRecord
from foldcast.library.trajectory import Trajectory, is_trajectory
from foldcast.meshing import sizing
from foldcast.meshing.imported.readers import check_surface_format
from foldcast.meshing.scan import ScanSolid
from foldcast.meshing.scan_cortex import resolve_own_cortex
from foldcast.meshing.scan_figures import load_scan_figure
from foldcast.scans.ages import parse_age
from foldcast.scans.formats.file_types import is_volume
from foldcast.scans.options import DEFAULT_READ_OPTIONS
from foldcast.scans.read import read_scan
from foldcast.simulate.growth_targets import compute_volume_ratio, read_later_scan
from foldcast.simulate.individual_growth import EXCESS_MODULUS_RATIO, EXCESS_WEEKS
from foldcast.simulate.observed_growth import read_observed_growth

DEFAULT_THICKNESS_MM = 1.5
# The node spacing at the last age, in mm, that resolves the fitted folds and the individual's.
FIT_SPACING_MM, EXCESS_SPACING_MM = 1.3, 1.1
MIN_NODES_THROUGH_CORTEX = 1.2
# A body smaller than a brain is meshed more finely, so that the fit recovers its stress.
MIN_AREA_IN_SPACINGS, SMALL_BODY_NODES_THROUGH_CORTEX = 5700, 3.5
# The growth law's settings, which fitted fields replace.
LAW_SETTINGS = ("growth", "core_growth", "core_response", "growth_law", "growth_anisotropy")


def resolve_fitted_settings(explicit: dict[str, Any]) -> dict[str, Any]:
    """Convert the options `age`, `to`, `growth_from`, `target` and `growth_fields` to spec fields.

    Raises:
        FoldcastError: The ages are invalid, or two options exclude each other.
    """
    sources = [name for name in ("target", "growth_from", "growth_fields") if name in explicit]
    flags = [f"--{name.replace('_', '-')}" for name in sources]
    age_count = sum(name in explicit for name in ("age", "to"))
    if len(sources) > 1:
        raise FoldcastError(f"give either {flags[0]} or {flags[1]}, not both")
    if age_count == 1 or (not age_count and "growth_from" in explicit) or "surface" not in explicit:
        required = f"--surface with {flags[0]}, and both or neither of" if sources else "--surface,"
        raise FoldcastError(f"to grow a scan, give {required} --age and --to")
    for name in LAW_SETTINGS:
        if name in explicit:
            raise FoldcastError(f"the growth is fitted, so leave out --{name.replace('_', '-')}")
    settings = _read_simulated_cortex(explicit)
    if age_count:
        settings["weeks"] = _parse_weeks(explicit["age"], explicit["to"], "target" in explicit)
    if "growth_from" in explicit:
        settings["comparison"] = explicit["growth_from"] / SUMMARY_NAME
    if "growth_fields" in explicit:
        settings |= _inherit_settings(explicit["growth_fields"], settings.get("weeks"))
    if "target" in explicit:
        settings |= {"excess_growth": 0.0}
        if explicit.get("excess_growth"):
            raise FoldcastError("--target has the subject's own folds: leave out --excess-growth")
    if "modulus_ratio" not in explicit and _is_late(explicit | settings):
        settings["modulus_ratio"] = EXCESS_MODULUS_RATIO
    return settings


def resolve_fitted_mesh(
    explicit: dict[str, Any], settings: MeshSettings, reading: ReadSettings, thickness: float | None
) -> MeshSpec:
    """Choose the mesh of a fitted case: coarse and quadratic, unless a resolution is given.

    Args:
        explicit: The options, with the result of `resolve_fitted_settings`.
        settings: The options of the mesh.
        reading: How to read the scan.
        thickness: In mm. None selects a segmentation's own cortex, or else DEFAULT_THICKNESS_MM.
    """
    check_surface_format(surface := explicit["surface"])
    if (target := explicit.get("target")) and not reading.kind and not is_volume(target):
        reading = reading.model_copy(update={"kind": _read_kind(surface, target, reading)})
    mesh = _create_scan_spec(surface, reading, thickness)
    scale = np.cbrt(_estimate_volume_ratio(mesh, explicit))
    if settings.resolution or settings.elements_through_cortex or settings.uniform_elements_per_cm3:
        sized = sizing.resolve_scan_spec(settings, surface, mesh.thickness_mm, mesh.reading)
        return sized.model_copy(update={"own_cortex": mesh.own_cortex})
    small_body_spacing = max(
        np.sqrt(ScanSolid(mesh).compute_area() / MIN_AREA_IN_SPACINGS),
        mesh.thickness_mm / SMALL_BODY_NODES_THROUGH_CORTEX,
    )
    spacing = (EXCESS_SPACING_MM if _is_late(explicit) else FIT_SPACING_MM) / scale
    mesh = resize_mesh(mesh, min(spacing, small_body_spacing))
    sizing.require_core(mesh, surface)
    if (count := sizing.estimate_elements(mesh)) > settings.element_budget:
        raise FoldcastError(
            f"{surface} needs about {count:,} tetrahedra, more than the element budget of "
            f"{settings.element_budget:,}"
        )
    return mesh


def resize_mesh(mesh: MeshSpec, node_spacing: float) -> MeshSpec:
    """Return `mesh` with graded quadratic elements and at most the `node_spacing` in mm."""
    count = max(round(float(mesh.thickness_mm / node_spacing), 1), MIN_NODES_THROUGH_CORTEX)
    return mesh.model_copy(
        update={"order": 2, "elements_through_cortex": count, "uniform_elements_per_cm3": None}
    )


def _read_simulated_cortex(explicit: dict[str, Any]) -> dict[str, Any]:
    """Return the unset thickness and modulus ratio of a surface that is a trajectory's frame."""
    if not is_trajectory(explicit["surface"]):
        return {}
    trajectory = Trajectory(explicit["surface"])
    frame = explicit.get("reading", DEFAULT_READ_OPTIONS).frame
    trajectory.points(frame)  # This raises for a frame that does not exist.
    own = {"modulus_ratio": trajectory.spec.modulus_ratio}
    if "thickness_map" not in explicit:
        own["thickness_mm"] = round(float(trajectory.thicknesses_mm[frame]), 4)
    return {name: value for name, value in own.items() if name not in explicit}


def _is_late(settings: dict[str, Any]) -> bool:
    """Return whether the case grows the excess of an individual's cortex."""
    last_age = settings.get("weeks", (0, 0))[1]
    return last_age > EXCESS_WEEKS[0] and settings.get("excess_growth") != 0


def _parse_weeks(age: object, to: object, has_target: bool) -> tuple[float, float]:
    start, end = parse_age(age), parse_age(to)
    low, high = norms.AGE_RANGE
    if start >= end or not (has_target or (low <= start and end <= high)):
        limits = "" if has_target else f" from {low:g} to {high:g} weeks"
        raise FoldcastError(f"--age {start:g} --to {end:g}: give two rising ages{limits}")
    return start, end


def _inherit_settings(path: Path, weeks: tuple[float, float] | None) -> dict[str, Any]:
    """Return the ages of the stored fields, and no excess if they were fitted to a later scan."""
    stored = FitRecord.read_hdf5(path)
    if weeks and stored.weeks and weeks != stored.weeks:
        raise FoldcastError(
            "--growth-fields {} spans weeks {:g} to {:g}: leave out --age and --to".format(
                path, *stored.weeks
            )
        )
    inherited: dict[str, Any] = {"weeks": stored.weeks} if stored.weeks else {}
    return inherited | ({"excess_growth": 0.0} if stored.has_own_folds else {})


def _read_kind(surface: Path, target: Path, reading: ReadSettings) -> str | None:
    """Return the kind to make from a segmentation, so that it matches the surface file `target`."""
    return (read_scan(target).kind or "wm") if is_volume(surface) else reading.kind


def _create_scan_spec(surface: Path, reading: ReadSettings, thickness: float | None) -> MeshSpec:
    own = resolve_own_cortex(surface, reading) if thickness is None else None
    reading, thickness = own or (reading, DEFAULT_THICKNESS_MM if thickness is None else thickness)
    return MeshSpec(
        domain="scan",
        thickness_mm=thickness,
        surface=surface,
        reading=reading,
        own_cortex=bool(own),
    )


def _estimate_volume_ratio(mesh: MeshSpec, explicit: dict[str, Any]) -> float:
    """Return the last volume over the first, and validate the files that set it."""
    solid = ScanSolid(mesh)
    if target := explicit.get("target"):
        return load_scan_figure(
            "volume ratio",
            [explicit["surface"], target],
            mesh.reading,
            lambda: (
                read_later_scan(mesh, solid.load_scan(), target).surface.volume
                / solid.compute_volume()
            ),
        )
    if path := explicit.get("growth_fields"):
        record = FitRecord.read_hdf5(path)
        if record.has_own_folds or not record.weeks:
            return record.fields.compute_scale(1) ** 3
    if comparison := explicit.get("comparison"):
        read_observed_growth(comparison, solid.load_scan(), explicit["weeks"][0])
    return compute_volume_ratio(*explicit["weeks"])
