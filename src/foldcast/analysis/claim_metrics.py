"""Select the metrics of a run against which the paper's claims are checked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

SIMULATED_DATASET_PATTERN = r"spheres|ellipsoids|scan-.*"
REQUIRED_SHAPES = {"weights": "ellipsoid", "bottleneck": "plate"}
"""The shape that an analysis needs among `grid.shapes`."""
SERIES_REQUIREMENT = "a series with two scans of one subject"
SEED_REQUIREMENT = "a second seed among learning.seeds"
MIN_ERROR_RATIO = 1.5  # the smallest ratio of two errors that counts as a difference
AUTHORS_PREFIX = "authors_"
_DESIGN_MODELS = ("pt", "sl", "control")


class MissingMetricError(Exception):
    """A claim cannot be tested. The message completes the sentence "This run lacks ..."."""


@dataclass(frozen=True)
class ClaimMetrics:
    """The rows of a run's metrics.csv, and the summaries of its analyses.

    Each method raises `MissingMetricError` if the run has no data for the request.
    """

    metrics: pd.DataFrame
    summaries: Mapping[str, pd.DataFrame]
    """The summary table of each analysis that ran, by name."""
    prefix: str = ""
    """The design: `pt`, `sl` and `control` stand for the models whose names have this prefix."""

    @property
    def has_design(self) -> bool:
        """Whether the run scored any model of the design."""
        return any(self.prefix + name in set(self.metrics.model) for name in _DESIGN_MODELS)

    def require_learned_curvature(self, models: Sequence[str]) -> None:
        """Raise unless each of `models` beats the constant on held-out spheres.

        Otherwise its error elsewhere shows that it has not learned, and nothing about transfer.
        """
        errors = self.get_curvature_errors([*models, "constant"], "spheres").iloc[0]
        if unlearned := [name for name in models if not errors[name] < errors.constant]:
            raise MissingMetricError(
                f"a training of `{self.prefix}{unlearned[0]}` that beats the constant on held-out "
                "spheres"
            )

    def get_seed_errors(self, models: Sequence[str]) -> pd.DataFrame:
        """Return curvature's mean absolute errors in 1/mm, by dataset and seed, and `models`."""
        rows = self._select_models(self._curvature_rows, models)
        return rows.pivot(index=["dataset", "seed"], columns="model", values="value")[list(models)]

    def get_curvature_errors(
        self, models: Sequence[str], simulated: str | None = None
    ) -> pd.DataFrame:
        """Return mean absolute errors in 1/mm, with a column for each of `models`.

        There is one row for the dataset `simulated`, or if it is None, a row for each real dataset.
        """
        rows = self._curvature_rows
        if not simulated:
            return self._pivot_by_model(select_real_datasets(rows), models, "a real surface")
        held_out = "held-out " * (simulated == "spheres")
        return self._pivot_by_model(rows[rows.dataset == simulated], models, held_out + simulated)

    def get_forecast_scores(self, models: Sequence[str], metric: str, weeks: int) -> pd.DataFrame:
        """Return `metric` at a horizon of `weeks`, by real series (rows) and `models` (columns)."""
        rows = self.metrics.query("task == 'forecast' and metric == @metric and horizon == @weeks")
        gap = "one week" if weeks == 1 else f"{weeks} weeks"
        return self._pivot_by_model(
            select_real_datasets(rows), models, f"{SERIES_REQUIREMENT} that are {gap} apart"
        )

    def get_analysis_summary(self, name: str, models: Sequence[str] = ()) -> pd.DataFrame:
        """Return the summary of the analysis `name`: its rows of `models`, if any are given."""
        if name not in self.summaries:
            shape = REQUIRED_SHAPES.get(name)
            raise MissingMetricError(
                f"`{shape}` among grid.shapes" if shape else f"the {name} analysis"
            )
        return self._select_models(self.summaries[name], models) if models else self.summaries[name]

    @property
    def _curvature_rows(self) -> pd.DataFrame:
        return self.metrics.query("task == 'curvature' and metric == 'mae'")

    def _pivot_by_model(
        self, rows: pd.DataFrame, models: Sequence[str], requirement: str
    ) -> pd.DataFrame:
        if rows.empty:
            raise MissingMetricError(requirement)
        selected = self._select_models(rows, models)
        return selected.pivot_table("value", "dataset", "model")[list(models)]

    def _select_models(self, rows: pd.DataFrame, models: Sequence[str]) -> pd.DataFrame:
        """Return the `rows` of `models`, which must all be present, without the design's prefix."""
        names = {self.prefix * (name in _DESIGN_MODELS) + name: name for name in models}
        if missing := [name for name in names if name not in set(rows.model)]:
            raise MissingMetricError(f"`{missing[0]}` among learning.models")
        return rows.assign(model=rows.model.map(names)).dropna(subset="model")


def select_real_datasets(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the `rows` whose dataset is not simulated."""
    return rows[~rows.dataset.str.fullmatch(SIMULATED_DATASET_PATTERN)]


def is_majority(is_satisfied: pd.Series) -> bool:
    """Return whether over half of `is_satisfied` is true."""
    return bool(is_satisfied.mean() > 0.5)
