"""The models that enter a benchmark: their loading, and the data on which they may be fitted."""

import inspect
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from foldcast.config.case import parse_case_label
from foldcast.config.class_paths import CLASS_PATH, import_class
from foldcast.config.learning import get_dataset_name
from foldcast.config.model_registry import TASK_METHODS
from foldcast.errors import FoldcastError
from foldcast.evaluation.metrics import MethodId
from foldcast.learning.models.metadata import ModelMetadata
from foldcast.learning.models.weights import load_model
from foldcast.learning.protocols import ForecastRequest
from foldcast.library.benchmark.manifest import UNSCORED_SPLITS, Benchmark
from foldcast.library.benchmark.shapes import LabelledShape
from foldcast.library.dataset import Frames
from foldcast.library.trajectory import Trajectory

METHODS_BY_TASK: dict[str, str] = dict(TASK_METHODS.items(), inference="infer_mechanics")
HORIZON = 5
"""The steps of a scored forecast."""
_SHAPE_LABEL = re.compile(r"[a-z]+-t(?P<thickness>[\d.]+)-r.+-s(?P<seed>\d+)")


class TrainingData:
    """The split `train` or `validation` of a benchmark, which a model's `fit` receives."""

    def __init__(self, benchmark: Benchmark, split: str) -> None:
        self._benchmark, self._split = benchmark, split
        self.paths = benchmark.list_trajectories(split)
        """The trajectory files. A library of one or two groups has none in `validation`."""

    def create_frames(self, **options: Any) -> Frames:
        """Return the split as a torch-geometric dataset. `options` are those of `Frames`."""
        return Frames(self.paths, **options)

    def iter_forecasts(
        self, step_count: int = HORIZON
    ) -> Iterator[tuple[ForecastRequest, NDArray]]:
        """Yield a request from each frame, and the true positions in mm, (`step_count`, V, 3)."""
        for trajectory in map(Trajectory, self.paths):
            for start in range(len(trajectory) - step_count):
                window = range(start, start + step_count + 1)
                future = np.stack([trajectory.points(frame) for frame in window[1:]])
                yield ForecastRequest.from_trajectory(trajectory, window), future

    def iter_shapes(self) -> Iterator[LabelledShape]:
        """Yield the samples of the inference task."""
        return (shape for _, shape in self._benchmark.iter_shapes(self._split))


@dataclass(frozen=True)
class Entry:
    """A model, and the name under which it is scored."""

    method: MethodId
    model: Any

    @property
    def tasks(self) -> list[str]:
        """The tasks whose protocol the model implements."""
        return [task for task, name in METHODS_BY_TASK.items() if hasattr(self.model, name)]


def load_entry(name: str, benchmark: Benchmark, seed: int = 0) -> Entry:
    """Load the model `name`: `package.module:Class`, or a weights file of `foldcast run`.

    A class is constructed with torch's generator set to `seed`, which fixes its initial weights.

    Raises:
        FoldcastError: It cannot be loaded, implements no task, was trained on a held-out case, or
            needs another growth step than that of `benchmark`.
    """
    if name.endswith(".safetensors"):
        entry = _load_network(Path(name).expanduser(), benchmark)
    elif CLASS_PATH.fullmatch(name):
        model_class = _import_model_class(name)
        torch.manual_seed(seed)
        entry = Entry(MethodId(name), model_class())
    else:
        raise FoldcastError(
            f"--model {name} is neither package.module:Class nor a .safetensors file"
        )
    if not entry.tasks:
        methods = ", ".join(METHODS_BY_TASK.values())
        raise FoldcastError(f"--model {name} has none of the methods {methods}")
    growth_step = benchmark.manifest.settings.growth_step
    if getattr(entry.model, "growth_step", growth_step) != growth_step:
        raise FoldcastError(
            f"--model {name} has growth_step={entry.model.growth_step}, but the benchmark's is "
            f"{growth_step}: export it with that --growth-step"
        )
    return entry


def _import_model_class(name: str) -> type:
    model_class = import_class(name, f"--model {name}")
    if not inspect.isclass(model_class):
        raise FoldcastError(f"--model {name} is not a class")
    try:
        inspect.signature(model_class).bind()
    except TypeError as error:
        raise FoldcastError(
            f"--model {name} must take no arguments ({error}); for a network that `foldcast run` "
            "trained, give its .safetensors file"
        ) from error
    return model_class


def _load_network(path: Path, benchmark: Benchmark) -> Entry:
    model = load_model(path)
    if model.snapshots:
        raise FoldcastError(f"{path} is a probe for the analyses, which is never scored")
    _require_unseen_cases(path, model.metadata, benchmark)
    return Entry(MethodId(model.metadata.spec.model, model.metadata.spec.seed), model.network)


def _require_unseen_cases(path: Path, metadata: ModelMetadata, benchmark: Benchmark) -> None:
    """Refuse the weights `path` if they have seen a held-out case, or a sphere that folds alike."""
    allowed = {file.name for s in UNSCORED_SPLITS for file in benchmark.list_trajectories(s)}
    seen = {*metadata.training_cases, *metadata.validation_cases} - allowed
    seen_groups = set(map(_parse_group, seen))
    for case in (case for case in benchmark.manifest.cases if case.split not in UNSCORED_SPLITS):
        file = benchmark.directory / case.trajectory
        if file.name in seen or (
            _parse_group(file.name) in seen_groups
            and get_dataset_name(Trajectory(file).domain, case.name) == "spheres"
        ):
            raise FoldcastError(
                f"{path} has seen {case.name}, or a case of its thickness and seed, which is in "
                f"the split {case.split}: train it on the benchmark's own splits, with "
                "benchmark.networks in the config"
            )


def _parse_group(file_name: str) -> tuple[str, ...]:
    """Return the thickness and the seed in a shape's `file_name`, or else that name alone."""
    match = _SHAPE_LABEL.fullmatch(parse_case_label(Path(file_name)))
    return match.groups() if match else (file_name,)
