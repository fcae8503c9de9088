"""Loading of a case's material and growth law, built in or from a user's package."""

import inspect
from typing import Any, Literal

from foldcast.config.class_paths import import_class
from foldcast.config.simulation import BUILT_IN_COMPONENTS, SimulationSpec
from foldcast.errors import FoldcastError

ComponentSetting = Literal["material", "growth_law"]
_MODULES = {"material": "materials", "growth_law": "laws"}
_REQUIRED_METHODS = {"material": "compute_energy", "growth_law": "compute_stretches"}


def create_component(spec: SimulationSpec, setting: ComponentSetting) -> Any:
    """Instantiate the class that `setting` names.

    Each argument of its constructor comes from `<setting>_parameters`, or else from the simulation
    setting of the same name, or else from its default.

    Raises:
        FoldcastError: The class cannot be loaded, or a parameter is unknown, missing or invalid.
    """
    component_class, label = _load_class(spec, setting), format_label(spec, setting)
    accepted = inspect.signature(component_class).parameters
    explicit = getattr(spec, f"{setting}_parameters")
    if unknown := sorted(explicit.keys() - accepted.keys()):
        raise FoldcastError(
            f"{label} has no parameter {unknown[0]}; it takes {', '.join(accepted) or 'none'}"
        )
    inherited = {name: value for name, value in spec if name in accepted}
    try:
        return component_class(**inherited | explicit)
    except (TypeError, ValueError) as error:
        raise FoldcastError(f"{label} rejects {setting}_parameters {explicit}: {error}") from error


def read_declared_version(spec: SimulationSpec, setting: ComponentSetting) -> str | None:
    """Return the `version` attribute of a user's class, or None for a built-in one."""
    if getattr(spec, setting) in BUILT_IN_COMPONENTS[setting]:
        return None
    version = getattr(_load_class(spec, setting), "version", None)
    if not isinstance(version, str | int | float):
        raise FoldcastError(
            f"{format_label(spec, setting)} declares no version: add a class attribute such as "
            "`version = 1`, with no annotation, and raise it whenever the formula changes"
        )
    return str(version)


def format_label(spec: SimulationSpec, setting: ComponentSetting) -> str:
    """Return the setting and its value, as error messages name them."""
    return f"{setting} {getattr(spec, setting)}"


def _load_class(spec: SimulationSpec, setting: ComponentSetting) -> Any:
    name, label = getattr(spec, setting), format_label(spec, setting)
    if name in BUILT_IN_COMPONENTS[setting]:
        name = f"foldcast.growth.model.{_MODULES[setting]}:{name.title().replace('_', '')}"
    component_class = import_class(name, label)
    method = _REQUIRED_METHODS[setting]
    if not (inspect.isclass(component_class) and hasattr(component_class, method)):
        raise FoldcastError(f"{label} is not a class with the method {method}")
    return component_class
