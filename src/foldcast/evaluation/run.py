"""Score every model and baseline on one test set."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from foldcast.config.learning import EvaluationSettings
from foldcast.config.model_registry import Task
from foldcast.errors import FoldcastError
from foldcast.evaluation.curvature import score_curvature
from foldcast.evaluation.datasets import (
    get_shard,
    load_fsaverage5,
    read_series_surfaces,
    read_trajectory_frames,
    select_evenly,
)
from foldcast.evaluation.examples import PredictionExample
from foldcast.evaluation.forecast_series import score_series
from foldcast.evaluation.forecast_simulations import ForecastersByMethod, score_simulations
from foldcast.evaluation.metrics import MethodId, ScoreTable
from foldcast.learning.data.split import DataSplit, split_cases
from foldcast.learning.models.weights import TrainedModel


def evaluate_models(
    models: Sequence[TrainedModel],
    dataset: str,
    cases: Sequence[Path],
    series: Path | None,
    settings: EvaluationSettings,
    part: tuple[int, int] = (0, 1),
) -> tuple[ScoreTable, list[PredictionExample]]:
    """Score `models` and the baselines on one test set, in the tasks that have a model.

    Args:
        models: The curvature networks and the forecasters.
        dataset: The name of the test set: a series, `fsaverage5` or a set of trajectories.
        cases: All finished trajectories of the library.
        series: The table or atlas directory to test on, or None for a built-in test set.
        settings: How much of the test set to score.
        part: (i, n), to score only the i-th of n contiguous shards of the trajectories.

    Returns:
        The scores, and at most one example for each task.

    Raises:
        FoldcastError: A model was trained or validated on a test case.
    """
    torch.set_num_threads(1)  # As in training, results must not depend on the core count.
    scores, examples = ScoreTable(dataset), []
    estimators, forecasters = _select_networks(models, "curvature"), select_forecasters(models)
    if series or dataset == "fsaverage5":
        if estimators:
            surfaces = read_series_surfaces(series) if series else load_fsaverage5()
            examples.append(score_curvature(estimators, surfaces, scores, with_noise=True))
        if series and forecasters:
            examples += score_series(forecasters, series, settings, scores)
        return scores, examples
    test_cases = _split_unseen_cases(models, cases).get_test_cases(dataset)
    paths = select_evenly(test_cases, settings.cases)
    if estimators:
        frames = read_trajectory_frames(get_shard(paths, part), settings.frames)
        examples.append(score_curvature(estimators, frames, scores, with_noise=False))
    if forecasters:
        examples.append(score_simulations(forecasters, paths, settings, scores, part))
    return scores, examples


def _split_unseen_cases(models: Sequence[TrainedModel], cases: Sequence[Path]) -> DataSplit:
    """Split `cases` as in training, and raise if a test case leaked into any of `models`."""
    split = split_cases(cases, models[0].metadata.spec.holdout)
    used_names = {
        name
        for model in models
        for name in model.metadata.training_cases + model.metadata.validation_cases
    }
    if leaked := [path for path in split.get_test_cases("spheres") if path.name in used_names]:
        raise FoldcastError(
            f"{leaked[0]} is a test case of this library, but a model has seen it: retrain"
        )
    return split


def select_forecasters(models: Sequence[TrainedModel]) -> ForecastersByMethod:
    """Return the forecasters among `models`."""
    return _select_networks(models, "forecast")


def _select_networks(models: Sequence[TrainedModel], task: Task) -> dict[MethodId, Any]:
    return {
        MethodId(model.metadata.spec.model, model.metadata.spec.seed): model.network
        for model in models
        if model.metadata.spec.task == task
    }
