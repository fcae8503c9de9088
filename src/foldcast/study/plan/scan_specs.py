"""Resolution of a config's scan to a simulation spec, as `foldcast simulate` resolves options."""

import re
from typing import Any

from foldcast.config.mesh import MeshSettings
from foldcast.config.scan import ScanSettings
from foldcast.config.simulation import SimulationSettings, SimulationSpec
from foldcast.errors import FoldcastError
from foldcast.simulate.options import resolve_simulation_spec

# Shapes share the `mesh` section, but these settings have no effect on a user's own tetrahedra.
_MESHING_SETTINGS = (
    *("resolution", "elements_through_cortex", "uniform_elements_per_cm3"),
    *("radius_mm", "patch_width", "plate_depth"),
)
_KEY_BY_OPTION = {"thickness": "thickness_mm"}


def reset_settings(settings: SimulationSettings, names: tuple[str, ...]) -> SimulationSettings:
    """Return `settings` with the defaults of `names`, so that these do not change a case's hash."""
    fields = SimulationSettings.model_fields
    return settings.model_copy(update={name: fields[name].default for name in names})


def resolve_scan(
    scan: ScanSettings, geometry: MeshSettings, settings: SimulationSettings, is_law_used: bool
) -> SimulationSpec:
    """Resolve one scan at one point of a design.

    Args:
        scan: The scan, with a seed.
        geometry: The `mesh` section.
        settings: The `simulation` section.
        is_law_used: Whether other cases follow the growth law. If so, a fitted scan ignores the
            law's settings, and otherwise it refuses them.

    Raises:
        FoldcastError: A setting or a file is invalid. The message names the config's keys.
    """
    from foldcast.meshing.scan import convert_read_settings

    if not scan.is_fitted or scan.target:
        settings = reset_settings(settings, ("excess_growth",))
    if scan.is_fitted and is_law_used:
        from foldcast.simulate.fitted_options import LAW_SETTINGS

        settings = reset_settings(settings, LAW_SETTINGS)
    unused = set(_MESHING_SETTINGS) if scan.mesh else set()
    options: dict[str, Any] = (
        geometry.model_dump(exclude_defaults=True, exclude=unused)
        | settings.model_dump(exclude_defaults=True)
        | scan.model_dump(exclude_none=True)
        | {"reading": convert_read_settings(scan.reading)}
    )
    try:
        return resolve_simulation_spec(**options)
    except FoldcastError as error:
        raise FoldcastError(re.sub(r"(?<!\S)--([a-z-]+)", _format_key, str(error))) from error


def _format_key(option: re.Match[str]) -> str:
    return _KEY_BY_OPTION.get(option[1], option[1].replace("-", "_"))
