"""Expansion of a study's parameter grid into cases, each with a name and a settings hash."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import product
from typing import Any

from pydantic import ValidationError

from foldcast.config import design
from foldcast.config.case import Case
from foldcast.config.grid import SettingValues, flatten_keys
from foldcast.config.mesh import LINEAR_DRAFT, MeshSpec
from foldcast.config.scan import ALL_SCANS_PREFIX
from foldcast.config.simulation import SimulationSpec
from foldcast.config.spec_hash import hash_spec
from foldcast.config.study import Study
from foldcast.errors import FoldcastError
from foldcast.growth.model.tracing import resolve_components
from foldcast.meshing.sizing import resolve_mesh_spec, resolve_patch_sizes
from foldcast.study.plan.scan_specs import reset_settings, resolve_scan
from foldcast.study.store.case_store import CaseStore

# If several shapes resolve to the same sector, the case belongs to the earliest in this order.
SHAPE_ORDER = ("sphere", "sector", "ellipsoid", "plate", "scan")
PATCH_SIZES = ("mesh.patch_width", "mesh.plate_depth")

_resolve_mesh_spec = cache(resolve_mesh_spec)


def expand_grid(study: Study, store: CaseStore | None = None) -> dict[str, Case]:
    """Expand the grid and the scans of `study` into cases.

    Grid points that resolve to the same simulation give one case. Its `varied` omits the settings
    in which those points differ, since they do not affect it.

    Args:
        study: The validated config.
        store: If given, a draft case that is finished there with a linear mesh keeps that mesh.

    Returns:
        The cases by name.

    Raises:
        FoldcastError: A grid point has invalid settings, cannot be meshed, or has an invalid map.
    """
    candidates: list[Case] = []
    points = list(study.generate_points())
    base_values = _get_base_values(study, {name for point in points for name in point})
    for point in (base_values | point for point in points):
        try:
            point_cases = _generate_cases(study, point)
            candidates += _keep_linear_drafts(point_cases, study, point, store)
        except ValidationError as error:
            message = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise FoldcastError(f"{_format_error_prefix(point) or 'config: '}{message}") from error
    cases: dict[str, Case] = {}
    for case in sorted(candidates, key=lambda case: SHAPE_ORDER.index(case.shape)):
        first = cases.setdefault(case.identity, case)
        if first.shape == case.shape:
            common = {key: v for key, v in first.varied.items() if case.varied.get(key, v) == v}
            cases[case.identity] = (
                replace(first, varied=common) if common != first.varied else first
            )
    _check_maps(cases.values())
    return {case.name: case for case in cases.values()}


def _check_maps(cases: Iterable[Case]) -> None:
    distinct = {
        (c.spec.mesh, c.spec.thickness_map, *c.spec.map_paths): c
        for c in cases
        if c.spec.map_paths and c.shape != "scan"
    }
    for case in distinct.values():
        from foldcast.meshing.maps import validate_maps  # The scan readers are slow to import.

        validate_maps(case.spec)


def _get_base_values(study: Study, names: set[str]) -> SettingValues:
    """Return the config's values of the settings `names`, for grid points that do not set them."""
    values = flatten_keys(study.model_dump(mode="json", include={"mesh", "simulation", "scans"}))
    return {name: values[name] for name in sorted(names) if name in values}


def _generate_cases(study: Study, point: SettingValues) -> list[Case]:
    shape_cases = list(_generate_shape_cases(study, point))
    return [*shape_cases, *_generate_scan_cases(study, point, bool(shape_cases))]


def _keep_linear_drafts(
    cases: list[Case], study: Study, point: SettingValues, store: CaseStore | None
) -> list[Case]:
    """Replace each missing draft of `cases` by its linear form, if an older solver finished it."""
    is_draft = point.get("mesh.resolution", study.mesh.resolution) == "draft"
    if not (is_draft and store and store.linear_draft_identities):
        return cases
    count = study.mesh.elements_through_cortex or LINEAR_DRAFT[1]
    mesh = study.mesh.model_copy(update={"elements_through_cortex": count})
    try:
        linear_cases = _generate_cases(study.model_copy(update={"mesh": mesh}), point)
    except FoldcastError, ValidationError:  # An older solver refused this point too.
        return cases
    return [
        linear if store.has_linear_draft(linear) and case.identity not in store.versions else case
        for case, linear in zip(cases, linear_cases, strict=True)
    ]


def _generate_shape_cases(study: Study, point: SettingValues) -> Iterator[Case]:
    geometry = design.apply_overrides(study.mesh, "mesh.", point)
    overridden = design.apply_overrides(study.simulation, "simulation.", point)
    settings = dict(reset_settings(overridden, ("excess_growth",)))
    for shape, (thicknesses, ratios, *other_axes) in design.expand_shape_axes(study.grid, point):
        for thickness, ratio in product(thicknesses, ratios):
            sizes = resolve_patch_sizes(geometry, ratio)
            varied = {
                key: getattr(sizes, key.removeprefix("mesh.")) if key in PATCH_SIZES else value
                for key, value in point.items()
                if not key.startswith("scans.")
            }
            try:
                mesh = _resolve_mesh_spec(sizes, shape, thickness)
            except FoldcastError as error:
                raise FoldcastError(
                    f"{_format_error_prefix(point) or 'grid.thickness_mm: '}{error}"
                ) from error
            thickness_label = f"t{_format_number(thickness)}"
            mesh_name = _format_mesh_name(f"{mesh.domain}-{thickness_label}", mesh)
            for imperfection, seed in product(*other_axes):
                axis_values = {"modulus_ratio": ratio, "imperfection": imperfection, "seed": seed}
                spec = SimulationSpec(mesh=mesh, **axis_values, **settings)
                suffix = f"r{_format_number(ratio)}-i{_format_number(imperfection)}-s{seed}"
                label = f"{shape}-{thickness_label}-{suffix}"
                yield _create_case(label, shape, mesh_name, spec, varied)


def _generate_scan_cases(study: Study, point: SettingValues, has_shapes: bool) -> Iterator[Case]:
    geometry = design.apply_overrides(study.mesh, "mesh.", point)
    settings = design.apply_overrides(study.simulation, "simulation.", point)
    scans = {name: design.resolve_scan(name, scan, point) for name, scan in study.scans.items()}
    is_law_used = has_shapes or not all(scan.is_fitted for scan in scans.values())
    for name, scan in sorted(scans.items()):
        prefix, label = f"scans.{name}.", f"scan-{name}"
        try:
            spec = resolve_scan(scan, geometry, settings, is_law_used)
            if spec.is_fitted and study.execution.device != "cpu":
                raise FoldcastError("growth is fitted on a CPU only: set execution.device to cpu")
        except FoldcastError as error:
            raise FoldcastError(f"scans.{name}: {error}") from error
        prefixes = prefix, ALL_SCANS_PREFIX, "mesh.", "simulation."
        for seed in design.list_seeds(study.grid, scan, point):
            case_spec = spec.model_copy(update={"seed": seed})
            defaults = {
                prefix + setting: getattr(case_spec, setting)
                for setting in ("seed", "imperfection", "modulus_ratio")
            }
            varied = {
                key: defaults.get(key) if value is None else value
                for key, value in point.items()
                if key.startswith(prefixes)
            }
            suffix = f"-s{seed}" if scan.uses_grid_seeds else ""
            mesh_name = _format_mesh_name(label, spec.mesh)
            yield _create_case(label, "scan", mesh_name, case_spec, varied, suffix)


def _create_case(
    label: str,
    shape: str,
    mesh_name: str,
    spec: SimulationSpec,
    varied: SettingValues,
    suffix: str = "",
) -> Case:
    """Name the case by `label` and `suffix`, plus a hash prefix if `varied` has other settings."""
    spec = resolve_components(spec)
    case_hash = hash_spec(spec)
    is_label_unique = all(map(design.get_axis_name, varied))
    name = label + suffix + ("" if is_label_unique else f"-{case_hash[:8]}")
    return Case(name, label, case_hash, shape, mesh_name, spec, varied)


def _format_mesh_name(label: str, mesh: MeshSpec) -> str:
    return f"{label}-{hash_spec(mesh)}"


def _format_error_prefix(point: SettingValues) -> str:
    values = ", ".join(f"{name} {value}" for name, value in point.items())
    return f"grid, at {values}: " if values else ""


def _format_number(value: Any) -> str:
    """Return the shortest text that round-trips to `value`."""
    return repr(value).removesuffix(".0")
