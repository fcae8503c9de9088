"""The registry of networks: the class and the settings that each model has for each task."""

import inspect
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, Self

from foldcast.config.base import Settings
from foldcast.config.class_paths import import_class
from foldcast.errors import FoldcastError

Task = Literal["curvature", "forecast"]
TASK_METHODS: dict[Task, str] = {"curvature": "estimate_curvature", "forecast": "forecast"}
"""The method of each task's protocol in `learning.protocols`."""
_TRAINING_METHODS = ("sample_examples", "compute_losses")


class NetworkEntry(NamedTuple):
    """How to build one network. Its class is named by a path, since importing it loads torch."""

    class_path: str
    section: str
    """The key under `learning` that holds its settings, the constructor's first argument."""
    arguments: Mapping[str, Any]
    """The constructor's keyword arguments."""
    trains_on_sectors: bool = True
    """Whether sectors are among its training and validation cases, besides whole spheres."""


def _create_entry(class_name: str, section: str, **arguments: Any) -> NetworkEntry:
    return NetworkEntry(f"foldcast.learning.models.{class_name}", section, arguments)


def _create_paper_entries(*, uses_normals: bool) -> dict[Task, NetworkEntry]:
    classes: dict[Task, str] = {
        "curvature": "paper_curvature:PaperCurvature",
        "forecast": "paper_forecaster:PaperForecaster",
    }
    return {
        task: _create_entry(name, task, uses_normals=uses_normals) for task, name in classes.items()
    }


def _create_authors_entries(vertex_input: str | None) -> dict[Task, NetworkEntry]:
    name = "authors_curvature:AuthorsCurvature"
    entry = _create_entry(name, "authors_curvature", vertex_input=vertex_input)
    # Its loss is unscaled, so a thin sector's squared curvature would outweigh all other examples.
    return {"curvature": entry._replace(trains_on_sectors=False)}


BUILT_IN_MODELS: dict[str, dict[Task, NetworkEntry]] = {
    "invariant": {
        "curvature": _create_entry("invariant_curvature:InvariantCurvature", "invariant_curvature"),
        "forecast": _create_entry("invariant_forecaster:InvariantForecaster", "invariant_forecast"),
    },
    "pt": _create_paper_entries(uses_normals=True),
    "sl": _create_paper_entries(uses_normals=False),
    "authors_pt": _create_authors_entries("normal"),
    "authors_sl": _create_authors_entries("position"),
    "authors_control": _create_authors_entries(None),
}
"""Each model's networks, in the order in which reports list the models."""


def get_model_name(model: str) -> str:
    """Return the name in files and tables of an entry of `learning.models`: a class's own name."""
    return model.rpartition(":")[2]


class CustomClass(Settings):
    """The identity of a user's network class, as it is recorded in a weights file."""

    path: str
    task: Task
    version: str

    @classmethod
    def from_path(cls, path: str) -> Self:
        """Import the class `path`, of the form `package.module:Class`, and describe it.

        Raises:
            FoldcastError: It cannot be imported, or lacks a method or its `version`.
        """
        label = f"learning.models: {path}"
        network_class = import_class(path, label)
        _require_training_methods(network_class, label)
        tasks = [task for task, method in TASK_METHODS.items() if hasattr(network_class, method)]
        if len(tasks) != 1:
            raise FoldcastError(
                f"{label} must have exactly one of the methods {', '.join(TASK_METHODS.values())}"
            )
        if not isinstance(version := getattr(network_class, "version", None), str | int | float):
            raise FoldcastError(
                f"{label} declares no version: add a class attribute such as `version = 1`, and "
                "raise it whenever the network must be trained again"
            )
        return cls(path=path, task=tasks[0], version=str(version))


def _require_training_methods(network_class: Any, label: str) -> None:
    if not (
        inspect.isclass(network_class)
        and all(hasattr(network_class, name) for name in (*_TRAINING_METHODS, "patches_per_frame"))
    ):
        raise FoldcastError(f"{label} is not a subclass of foldcast.learning.models.base.Network")
    if missing := sorted(getattr(network_class, "__abstractmethods__", ())):
        raise FoldcastError(f"{label} does not implement {', '.join(missing)}")
