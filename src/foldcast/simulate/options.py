"""Conversion of the options of `foldcast simulate` to a simulation spec."""

from typing import Any

from pydantic import ValidationError

from foldcast.config.design import GridAxisValues
from foldcast.config.mesh import MeshSettings, MeshSpec, ReadSettings
from foldcast.config.simulation import SimulationSpec
from foldcast.errors import FoldcastError
from foldcast.growth.model.tracing import resolve_components
from foldcast.meshing import sizing
from foldcast.scans.options import DEFAULT_READ_OPTIONS

_MESHING_OPTIONS = (
    "resolution",
    "elements_through_cortex",
    "radius_mm",
    "patch_width",
    "plate_depth",
)
FITTING_OPTIONS = frozenset(("age", "to", "target", "growth_from", "growth_fields"))
"""Any of these makes a scan grow under fitted fields, instead of a growth law."""


def resolve_simulation_spec(**options: Any) -> SimulationSpec:
    """Validate options, and resolve them to a spec.

    Args:
        options: Fields of MeshSettings and SimulationSpec, one of `shape`, `surface` and `mesh`,
            `thickness_mm`, `reading`, the ReadOptions of a file, and any of FITTING_OPTIONS. None
            selects the default.

    Raises:
        FoldcastError: An option or a map is invalid. The message names the command's option.
    """
    explicit = {name: value for name, value in options.items() if value is not None}
    if explicit.keys() & FITTING_OPTIONS:
        from foldcast.simulate.fitted_options import resolve_fitted_settings

        explicit |= resolve_fitted_settings(explicit)
    try:
        mesh = _resolve_mesh(explicit)
        explicit.pop("mesh", None)  # The option is a file, and the spec's field is a MeshSpec.
        settings = {
            name: explicit[name] for name in SimulationSpec.model_fields if name in explicit
        }
        defaults: dict[str, Any] = {"modulus_ratio": 1} | (
            {"imperfection": 0} if mesh.surface or mesh.mesh_file else {}
        )
        spec = SimulationSpec(mesh=mesh, **defaults | settings)
    except ValidationError as error:
        raise FoldcastError(_format_validation_error(error)) from error
    if spec.map_paths:
        from foldcast.meshing.maps import validate_maps

        validate_maps(spec)
    return resolve_components(spec)


def _format_validation_error(error: ValidationError) -> str:
    problem = error.errors()[0]
    if not problem["loc"]:
        return problem["msg"].removeprefix("Value error, ")
    option = str(problem["loc"][0]).removesuffix("_mm").replace("_", "-")
    return f"--{option} {problem['input']}: {problem['msg'].lower()}"


def _resolve_mesh(explicit: dict[str, Any]) -> MeshSpec:
    settings = MeshSettings(
        **{key: explicit[key] for key in MeshSettings.model_fields if key in explicit}
    )
    options = explicit.get("reading", DEFAULT_READ_OPTIONS)
    if len(given := [name for name in ("shape", "surface", "mesh") if name in explicit]) > 1:
        raise FoldcastError(f"give either --{given[0]} or --{given[1]}, not both")
    if given in ([], ["shape"]):
        if options != DEFAULT_READ_OPTIONS:
            raise FoldcastError("the options for reading a scan need the --surface to read")
        shape = explicit.get("shape", "sphere")
        ratio = GridAxisValues(modulus_ratio=explicit.get("modulus_ratio", 1)).modulus_ratio
        thickness = _resolve_thickness(explicit, domain=shape)
        return sizing.resolve_mesh_spec(settings, shape, thickness, ratio)
    from foldcast.meshing.scan import convert_read_options

    if "mesh" in explicit:
        return _resolve_imported_mesh(explicit, settings, convert_read_options(options))
    return _resolve_scan_mesh(explicit, settings, convert_read_options(options))


def _resolve_scan_mesh(
    explicit: dict[str, Any], settings: MeshSettings, reading: ReadSettings
) -> MeshSpec:
    surface, thickness = explicit["surface"], None
    is_fitted = bool(explicit.keys() & FITTING_OPTIONS)
    has_thickness = bool(explicit.keys() & {"thickness_mm", "thickness_map"})
    if not (is_fitted or has_thickness):
        from foldcast.meshing.scan_cortex import resolve_own_cortex

        if own := resolve_own_cortex(surface, reading):
            spec = sizing.resolve_scan_spec(settings, surface, own[1], own[0])
            return spec.model_copy(update={"own_cortex": True})
    if not is_fitted or has_thickness:
        thickness = _resolve_thickness(explicit, domain="scan", surface=surface, reading=reading)
        if not is_fitted:
            return sizing.resolve_scan_spec(settings, surface, thickness, reading)
    from foldcast.simulate.fitted_options import resolve_fitted_mesh

    return resolve_fitted_mesh(explicit, settings, reading, thickness)


def _resolve_imported_mesh(
    explicit: dict[str, Any], settings: MeshSettings, reading: ReadSettings
) -> MeshSpec:
    from foldcast.meshing.imported.resolution import resolve_imported_spec

    if unused := [name for name in _MESHING_OPTIONS if name in explicit]:
        option = unused[0].removesuffix("_mm").replace("_", "-")
        raise FoldcastError(f"--{option} would be ignored, since a --mesh is never remeshed")
    path = explicit["mesh"]
    thickness = _resolve_thickness(explicit, domain="mesh", mesh_file=path, reading=reading)
    return resolve_imported_spec(settings, path, thickness, reading, explicit.get("thickness_map"))


def _resolve_thickness(explicit: dict[str, Any], **domain: Any) -> float:
    if "thickness_mm" in explicit:
        return explicit["thickness_mm"]
    if "thickness_map" not in explicit:
        raise FoldcastError("give the cortex's --thickness in mm")
    from foldcast.meshing.maps import compute_sizing_thickness

    return compute_sizing_thickness(MeshSpec(thickness_mm=1, **domain), explicit["thickness_map"])
