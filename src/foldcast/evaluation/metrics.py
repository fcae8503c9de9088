"""Error metrics of single surfaces, and their means, which are written to metrics.csv."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foldcast.errors import FoldcastError
from foldcast.io.tables import write_table
from foldcast.registration.similarity import SurfaceSimilarity
from foldcast.surface.measures.features import SurfaceFeatures

COLUMNS = ["task", "model", "dataset", "horizon", "metric", "value", "unit", "seed"]
UNITS = {"curvature": "mm^-1", "forecast": "mm", "inference": "core shear modulus"}
DIMENSIONAL_METRICS = (
    "mae",
    "noisy_mae",
    "distance",
    "deepening_mae",
    "deepening_distance",
    "stated_range",
    "stress_mae",
)


class MethodId(NamedTuple):
    """A model with its training seed, or a baseline, which has none."""

    name: str
    seed: int | None = None


class ScoreTable:
    """The scores of one test set, with a row for each method, sample, horizon and metric."""

    def __init__(self, dataset: str) -> None:
        self.dataset = dataset
        self._rows: list[tuple] = []

    def add_metrics(
        self, method: MethodId, sample: str, horizon: int, metrics: dict[str, float], task: str = ""
    ) -> None:
        """Append a row for each of `metrics`.

        Args:
            method: The model or baseline that was scored.
            sample: The name of the test surface, or of the start of the forecast.
            horizon: The number of steps ahead, or 0 where there is no such number.
            metrics: The values, by the name of the metric.
            task: By default `forecast`, or at horizon 0 `curvature`.
        """
        task = task or ("forecast" if horizon else "curvature")
        for metric, value in metrics.items():
            unit = UNITS[task] if metric in DIMENSIONAL_METRICS else "1"
            row = (task, method.name, self.dataset, horizon, metric, value, unit, method.seed)
            self._rows.append((*row, sample))

    def to_dataframe(self) -> pd.DataFrame:
        """Return all rows."""
        return pd.DataFrame(self._rows, columns=[*COLUMNS, "sample"])

    def write_csv(self, path: Path) -> None:
        """Write all rows to `path`."""
        write_table(path, self.to_dataframe())


def compute_map_errors(predicted: NDArray, truth: NDArray) -> dict[str, float]:
    """Return the mean absolute error of `predicted` (V,) against `truth` (V,), in their unit.

    The Pearson correlation is included unless either map is constant.
    """
    errors = {"mae": float(np.abs(predicted - truth).mean())}
    if np.ptp(predicted) > 0 and np.ptp(truth) > 0:
        errors["correlation"] = float(np.corrcoef(predicted, truth)[0, 1])
    return errors


def compute_vertex_errors(predicted: NDArray, truth: NDArray) -> dict[str, float]:
    """Return the mean distance between the corresponding points `predicted` and `truth`, (V, 3).

    `mae` is in mm, and `relative_mae` is in mean radii of `truth`.
    """
    error = float(np.linalg.norm(predicted - truth, axis=1).mean())
    return {"mae": error, "relative_mae": error / _compute_mean_radius(truth)}


def compute_shape_errors(
    predicted: SurfaceFeatures, truth: SurfaceFeatures, similarity: SurfaceSimilarity
) -> dict[str, float]:
    """Return the errors of `predicted` against `truth` that need no vertex correspondence.

    `similarity` is the result of `compute_surface_similarity` for the same pair.
    """
    return {
        "distance": similarity.distance,
        "relative_distance": similarity.distance / _compute_mean_radius(truth.surface.points),
        "curvature_correlation": similarity.curvature_correlation,
        "curvature_ratio": predicted.mean_absolute_curvature / truth.mean_absolute_curvature,
        "gyrification_error": abs(predicted.gyrification_index - truth.gyrification_index),
    }


def average_scores(paths: Iterable[Path]) -> pd.DataFrame:
    """Return `compute_mean_scores` of the score tables at `paths`."""
    return compute_mean_scores(read_scores(paths))


def compute_mean_scores(scores: pd.DataFrame) -> pd.DataFrame:
    """Average the rows of score tables over samples, with equal weight for each surface."""
    keys = ["task", "dataset", "metric", "horizon", "model", "seed", "unit"]
    return scores.groupby(keys, dropna=False).value.mean().reset_index()[COLUMNS]


def read_scores(paths: Iterable[Path]) -> pd.DataFrame:
    """Concatenate the score tables at `paths`."""
    return pd.concat(map(read_dataframe, paths), ignore_index=True)


def read_dataframe(path: Path) -> pd.DataFrame:
    """Read a CSV file that foldcast wrote. Names that look like a number or NA remain strings.

    Raises:
        FoldcastError: `path` cannot be read.
    """
    dtypes = dict.fromkeys(("dataset", "sample", "course"), str)
    try:
        return pd.read_csv(path, dtype=dtypes, keep_default_na=False, na_values=[""])
    except OSError as error:
        raise FoldcastError(f"cannot read {path}: {error.strerror}") from error


def _compute_mean_radius(points: NDArray) -> float:
    return float(np.linalg.norm(points - points.mean(axis=0), axis=1).mean())
