"""The settings of a benchmark: what `foldcast export` writes, and which models a run scores."""

from typing import Annotated, Any, Self, get_args

from pydantic import BeforeValidator, Field, field_validator, model_validator

from foldcast.config.base import Settings
from foldcast.config.class_paths import CLASS_PATH
from foldcast.config.mesh import Domain


class ValueRange(Settings):
    """A closed interval of a numeric column."""

    min: float | None = None
    max: float | None = None

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("a range needs min or max")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min={self.min:g} exceeds max={self.max:g}")
        return self

    def __call__(self, value: float) -> bool:
        """Return whether `value` lies in the interval."""
        return (self.min is None or value >= self.min) and (self.max is None or value <= self.max)


def _parse_condition(value: Any) -> Any:
    """Choose the member of the union here, so that an error describes only that one."""
    if isinstance(value, dict):
        return ValueRange.model_validate(value)
    return value if isinstance(value, ValueRange | list | tuple) else [value]


Condition = Annotated[
    ValueRange | tuple[bool | int | float | str, ...], BeforeValidator(_parse_condition)
]
CaseFilter = dict[str, Condition]
"""By column of library.csv, the accepted values or their range."""
SplitName = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$", max_length=64)]


class ExportSettings(Settings):
    """The settings that determine a benchmark's files."""

    where: CaseFilter = Field({})
    """The cases to export. For columns of library.csv: a value, a list, or `{min: A, max: B}`."""
    vertices: int = Field(8192, ge=256, le=1_000_000)
    """The number of vertices of every exported surface."""
    growth_step: float = Field(0.04, gt=0, le=2)
    """The excess growth between exported frames, rounded to whole frames of each case."""
    training_shapes: tuple[Domain, ...] = Field(("sphere", "sector"), min_length=1)
    """The domains of `train`, `validation` and `test`. Each other forms a split `ood_DOMAIN`."""
    out_of_distribution: dict[SplitName, Annotated[CaseFilter, Field(min_length=1)]] = Field({})
    """By NAME, a filter like `where`, whose cases are held out as the split `ood_NAME`."""
    license: str = Field("unknown", min_length=1, max_length=500)
    """The name or URL of the licence that the data card and croissant.json state."""

    @field_validator("out_of_distribution")
    @classmethod
    def _check_split_names(cls, filters: dict[str, CaseFilter]) -> dict[str, CaseFilter]:
        if reserved := sorted(filters.keys() & get_args(Domain)):
            raise ValueError(f"ood_{reserved[0]} is the split of a domain: choose another name")
        return filters


class BenchmarkSettings(ExportSettings):
    """The `benchmark` section of a config."""

    models: tuple[str, ...] = ()
    """Classes, each `package.module:Class`, that a run scores beside the baselines."""
    networks: tuple[str, ...] = ()
    """Entries of `learning.models` that a run also trains on the split `train`, and scores."""

    @field_validator("models")
    @classmethod
    def _check_class_paths(cls, models: tuple[str, ...]) -> tuple[str, ...]:
        for model in models:
            if not CLASS_PATH.fullmatch(model):
                raise ValueError(f"{model!r} is not of the form package.module:Class")
        return models

    def get_export_settings(self) -> ExportSettings:
        """Return the settings without the models."""
        return ExportSettings(**{name: getattr(self, name) for name in ExportSettings.model_fields})
