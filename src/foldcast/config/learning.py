"""The settings of training, evaluation and the analyses."""

from collections.abc import Collection, Iterator
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, field_validator, model_validator

from foldcast.config.base import Settings
from foldcast.config.class_paths import CLASS_PATH
from foldcast.config.model_registry import (
    BUILT_IN_MODELS,
    TASK_METHODS,
    CustomClass,
    NetworkEntry,
    Task,
    get_model_name,
)
from foldcast.config.simulation import Seed
from foldcast.config.training import (
    AuthorsCurvatureSettings,
    CurvatureSettings,
    CustomSettings,
    ForecastSettings,
    InvariantCurvatureSettings,
    InvariantForecastSettings,
    TrainingSettings,
)
from foldcast.errors import FoldcastError

TrainingShapes = Literal["spheres", "ellipsoids", "plates"]
TASKS = tuple(TASK_METHODS)
WEEKLY_GROWTH = 1 / 30
"""The increase in alpha that folds the paper's sphere as much as a brain folds in a week."""
# A spec's JSON identifies its training, so a newer field must be absent from it where unused.
_OMIT_IF_NONE = Field(exclude_if=lambda value: value is None)


class Holdout(Settings):
    """Fractions of the spheres held out of training, grouped by thickness and seed."""

    validation: float = Field(default=0.15, gt=0, le=0.4)
    """The fraction of the spheres on which the best weights of a training are selected."""
    test: float = Field(default=0.15, gt=0, le=0.4)
    """The fraction of the spheres that is used only for testing."""


class EvaluationSettings(Settings):
    """How much of each test set is scored."""

    cases: int | None = Field(default=None, ge=1)
    """The maximum number of trajectories of each test set, evenly spaced. The default is all."""
    frames: int = Field(default=5, ge=1, le=1000)
    """Frames on which curvature is scored, evenly spaced and ending at the last."""
    starts: int = Field(default=4, ge=1, le=1000)
    """Frames from which a forecast starts, evenly spaced."""
    horizon: int = Field(default=7, ge=1, le=1000)
    """Steps that each forecast runs for. On a real series a step is a week."""
    shape_steps: tuple[PositiveInt, ...] | None = None
    """Steps at which whole shapes are compared, which is slow. The default is all of them."""

    def is_shape_step(self, step: int) -> bool:
        """Return whether surface metrics are computed at the forecast's `step`, counted from 1."""
        return self.shape_steps is None or step in self.shape_steps


class AnalysisSettings(Settings):
    """The short trainings of the curvature networks that compare spheres with other shapes."""

    steps: int = Field(default=1000, ge=1, le=100_000_000)
    """Adam steps of each of these trainings."""
    snapshots: int = Field(default=10, ge=1, le=1000)
    """Snapshots of the weights after the initial one, at increasing intervals."""


def get_dataset_name(domain: str, case_name: str) -> str:
    """Return the test set of a case: sectors count as spheres, and a file's is its `case_name`."""
    return {"sector": "spheres", "scan": case_name, "mesh": case_name}.get(domain, f"{domain}s")


class TrainingSpec(Settings):
    """One training. Equal specs on equal trajectories give identical weights on one kind of CPU."""

    model: str
    """A key of `BUILT_IN_MODELS`, or the name of `custom_class`."""
    seed: Seed = 0
    holdout: Holdout = Holdout()
    trains_on: TrainingShapes = "spheres"
    snapshots: int = 0
    """A training with snapshots is a probe for the analyses, and is never scored."""
    curvature: CurvatureSettings | None = None
    forecast: ForecastSettings | None = None
    invariant_curvature: InvariantCurvatureSettings | None = None
    invariant_forecast: InvariantForecastSettings | None = None
    authors_curvature: Annotated[AuthorsCurvatureSettings | None, _OMIT_IF_NONE] = None
    custom: Annotated[CustomSettings | None, _OMIT_IF_NONE] = None
    custom_class: Annotated[CustomClass | None, _OMIT_IF_NONE] = None

    @property
    def task(self) -> Task:
        """What the model predicts: forecast or curvature."""
        if self.custom_class:
            return self.custom_class.task
        return "forecast" if self.forecast or self.invariant_forecast else "curvature"

    @property
    def entry(self) -> NetworkEntry:
        """The network's class and arguments. It raises FoldcastError if the model is unknown."""
        if self.custom_class and self.custom:
            section = f"custom.{self.model}"
            return NetworkEntry(self.custom_class.path, section, self.custom.parameters)
        if entry := BUILT_IN_MODELS.get(self.model, {}).get(self.task):
            return entry
        raise FoldcastError(f"the model {self.model} has no {self.task} network")

    @property
    def section(self) -> str:
        """The key under `learning` that holds this training's settings in a config."""
        return self.entry.section

    @property
    def settings(self) -> TrainingSettings:
        """The section of settings that applies to this training."""
        return self.custom or getattr(self, self.section)


class LearningSettings(Settings):
    """The `learning` section of a config."""

    models: tuple[str, ...] = Field(default=("invariant", "pt", "sl"), min_length=1)
    """Any of `invariant`, `pt`, `sl`, `authors_pt`, `authors_sl` and `authors_control`, which
    [Learning](learning.md) describes, and [your own](own-networks.md) `package.module:Class`."""
    seeds: tuple[Seed, ...] = Field(default=(0,), min_length=1)
    """`invariant` is trained with the first seed, and all other models and probes with each."""
    holdout: Holdout = Holdout()
    curvature: CurvatureSettings = CurvatureSettings()
    forecast: ForecastSettings = ForecastSettings()
    invariant_curvature: InvariantCurvatureSettings = InvariantCurvatureSettings()
    invariant_forecast: InvariantForecastSettings = InvariantForecastSettings()
    authors_curvature: AuthorsCurvatureSettings = AuthorsCurvatureSettings()
    custom: dict[str, CustomSettings] = Field({})
    """The settings of each of your own classes in `models`, under the class's name."""
    evaluation: EvaluationSettings = EvaluationSettings()
    analyses: AnalysisSettings = AnalysisSettings()

    @field_validator("models", "seeds")
    @classmethod
    def _as_sorted_set(cls, values: tuple) -> tuple:
        return tuple(sorted(set(values)))

    @field_validator("models")
    @classmethod
    def _check_model_names(cls, models: tuple[str, ...]) -> tuple[str, ...]:
        """Require class names that no file name or baseline, which is in lower case, can equal."""
        reserved = set(BUILT_IN_MODELS)
        for model in (model for model in models if model not in BUILT_IN_MODELS):
            if not CLASS_PATH.fullmatch(model):
                choices = ", ".join(BUILT_IN_MODELS)
                raise ValueError(
                    f"input should be {choices} or package.module:Class, not {model!r}"
                )
            name = get_model_name(model)
            if not name[0].isupper() or name.lower() in reserved:
                raise ValueError(
                    f"{model} needs a class name that begins with a capital letter and that no "
                    "other model has"
                )
            reserved.add(name.lower())
        return models

    @model_validator(mode="after")
    def _check_custom_sections(self) -> Self:
        names = set(map(get_model_name, self.models)) - BUILT_IN_MODELS.keys()
        if unknown := sorted(self.custom.keys() - names):
            raise ValueError(f"custom.{unknown[0]} is the name of no class in learning.models")
        return self

    def create_training_specs(self) -> dict[str, TrainingSpec]:
        """Return the specs of the scored models, by name. Each has only its section's settings.

        Raises:
            FoldcastError: A user's class, which this imports, is not a usable network.
        """
        specs = (
            spec.model_copy(update={"seed": seed})
            for task in TASKS
            for model in self.models
            for spec in self._iter_specs(model)
            if spec.task == task
            for seed in self.seeds[: 1 if model == "invariant" else None]
        )
        return {f"{spec.task}-{spec.model}-seed{spec.seed}": spec for spec in specs}

    def create_probe_specs(
        self, other_shapes: Collection[TrainingShapes]
    ) -> dict[str, TrainingSpec]:
        """Return the specs of the short trainings on spheres and on `other_shapes`, by name.

        There are none if `other_shapes` is empty, and none for a user's class.
        """
        snapshots = self.analyses.snapshots
        return {
            f"probe-{shapes}-{model}-seed{seed}": spec.model_copy(
                update={"seed": seed, "trains_on": shapes, "snapshots": snapshots}
            )
            for shapes in ([*sorted(other_shapes), "spheres"] if other_shapes else [])
            for model in self.models
            if model in BUILT_IN_MODELS
            for spec in self._iter_specs(model, steps=self.analyses.steps)
            if spec.task == "curvature"
            for seed in self.seeds
        }

    def list_analyses(self, probe_analyses: Collection[str]) -> list[str]:
        """Return the analyses that apply. All but `ridges` need a built-in model."""
        if BUILT_IN_MODELS.keys().isdisjoint(self.models):
            return ["ridges"]
        return ["latent", "activations", "ridges", *probe_analyses]

    def _iter_specs(self, model: str, **changes: int) -> Iterator[TrainingSpec]:
        """Yield the spec of each network of `model`, with `changes` to a built-in's settings."""
        if model not in BUILT_IN_MODELS:
            name = get_model_name(model)
            yield TrainingSpec(
                model=name,
                holdout=self.holdout,
                custom=self.custom.get(name, CustomSettings()),
                custom_class=CustomClass.from_path(model),
            )
        for entry in BUILT_IN_MODELS.get(model, {}).values():
            settings = getattr(self, entry.section).model_copy(update=changes)
            yield TrainingSpec(model=model, holdout=self.holdout, **{entry.section: settings})
