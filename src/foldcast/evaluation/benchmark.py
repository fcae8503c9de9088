"""`foldcast score`: models and baselines on the held-out splits of a benchmark."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import islice
from typing import Any

import pandas as pd
import torch

from foldcast.config.learning import EvaluationSettings
from foldcast.errors import FoldcastError
from foldcast.evaluation.curvature import score_curvature
from foldcast.evaluation.datasets import read_trajectory_frames, select_evenly
from foldcast.evaluation.entries import HORIZON, METHODS_BY_TASK, Entry, TrainingData
from foldcast.evaluation.forecast_simulations import score_simulations
from foldcast.evaluation.inference import score_inference
from foldcast.evaluation.inference_baselines import ConstantMechanics, RegressedMechanics
from foldcast.evaluation.metrics import MethodId, ScoreTable
from foldcast.evaluation.rollouts import fit_constant_folds, score_rollouts
from foldcast.library.benchmark.manifest import UNSCORED_SPLITS, Benchmark

# These are no settings, so that all scores on one benchmark are comparable.
PROTOCOL = EvaluationSettings(frames=3, starts=3, horizon=HORIZON, shape_steps=(HORIZON,))
MAX_BASELINE_CASES, MAX_BASELINE_SHAPES = 50, 500

Models = Mapping[MethodId, Any]
SplitScorer = Callable[[ScoreTable], None]
"""Adds the scores of one task, on the split that is the table's dataset."""


def score_benchmark(
    benchmark: Benchmark, entries: Sequence[Entry], tasks: Collection[str] = (), seed: int = 0
) -> pd.DataFrame:
    """Fit `entries` that have a method `fit`, and score them beside the baselines.

    Args:
        benchmark: The exported library.
        entries: The models. With none, only the baselines are scored.
        tasks: By default, those that an entry implements, or all if there is no entry.
        seed: For stochastic forecasters, and for torch's generator.

    Returns:
        A row for each split, method, sample, horizon and metric.

    Raises:
        FoldcastError: A file is damaged, nothing is held out, or a model's output is invalid.
    """
    models_by_task = _group_by_task(entries, tasks)
    splits = [split for split in benchmark.manifest.splits if split not in UNSCORED_SPLITS]
    if not splits:
        raise FoldcastError(
            f"{benchmark.directory} has no held-out case: export cases of more thicknesses or seeds"
        )
    benchmark.verify_files()
    if not (entries or tasks or _has_inference_shapes(benchmark)):
        del models_by_task["inference"]
    scorers = [_SCORERS[task](benchmark, models, seed) for task, models in models_by_task.items()]
    for entry in entries:
        if hasattr(entry.model, "fit"):
            torch.manual_seed(seed)
            entry.model.fit(*(TrainingData(benchmark, split) for split in UNSCORED_SPLITS))
    tables = [ScoreTable(split) for split in splits]
    for score_split in scorers:
        for table in tables:
            score_split(table)
    return pd.concat([table.to_dataframe() for table in tables], ignore_index=True)


def _group_by_task(entries: Sequence[Entry], tasks: Collection[str]) -> dict[str, Models]:
    """Return the models of each task that is to be scored."""
    counts = Counter((task, entry.method) for entry in entries for task in entry.tasks)
    if duplicates := [method.name for (_, method), count in counts.items() if count > 1]:
        raise FoldcastError(f"two models of one task have the name {duplicates[0]} and one seed")
    grouped: dict[str, Models] = {}
    for task, method_name in METHODS_BY_TASK.items():
        models = {entry.method: entry.model for entry in entries if task in entry.tasks}
        if task in tasks and entries and not models:
            raise FoldcastError(f"--task {task} needs a model with the method {method_name}")
        if task in tasks or (not tasks and (models or not entries)):
            grouped[task] = models
    return grouped


def _has_inference_shapes(benchmark: Benchmark) -> bool:
    splits = {case.split for case in benchmark.manifest.cases if case.shape_count}
    return "train" in splits and bool(splits.difference(UNSCORED_SPLITS))


def _create_curvature_scorer(benchmark: Benchmark, models: Models, seed: int) -> SplitScorer:
    def score_split(table: ScoreTable) -> None:
        frames = read_trajectory_frames(benchmark.list_trajectories(table.dataset), PROTOCOL.frames)
        score_curvature(models, frames, table, with_noise=True, with_quadric=True)

    return score_split


def _create_forecast_scorer(benchmark: Benchmark, models: Models, seed: int) -> SplitScorer:
    training = select_evenly(benchmark.list_trajectories("train"), MAX_BASELINE_CASES)
    constant = fit_constant_folds(training) if training else None

    def score_split(table: ScoreTable) -> None:
        paths = benchmark.list_trajectories(table.dataset)
        score_simulations(models, paths, PROTOCOL, table, stride=1, seed=seed)
        score_rollouts(models, paths, constant, table, seed)

    return score_split


def _create_inference_scorer(benchmark: Benchmark, models: Models, seed: int) -> SplitScorer:
    if not _has_inference_shapes(benchmark):
        raise FoldcastError(
            f"{benchmark.directory} has no shapes for the task inference, which needs cases that "
            "fold, both in train and in a held-out split"
        )
    count = sum(case.shape_count for case in benchmark.list_cases("train"))
    step = 1 + 2 * (count // MAX_BASELINE_SHAPES)  # It is odd, so it visits every growth stratum.
    shapes = list(islice(TrainingData(benchmark, "train").iter_shapes(), 0, None, step))
    baselines = {
        MethodId("constant"): ConstantMechanics(shapes),
        MethodId("regression"): RegressedMechanics(shapes),
    }
    return lambda table: score_inference(
        {**models, **baselines}, benchmark.iter_shapes(table.dataset), table
    )


_SCORERS = {
    "curvature": _create_curvature_scorer,
    "forecast": _create_forecast_scorer,
    "inference": _create_inference_scorer,
}
