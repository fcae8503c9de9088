"""The commands that export a benchmark, train a network on it, and score models on it."""

import sys
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from foldcast.cli.parameters import Output
from foldcast.errors import FoldcastError

Repeated = Parameter(negative=())
SCORES_NAME = "scores.csv"


def export_library(
    config: str,
    /,
    *,
    output: Output,
    where: Annotated[list[str] | None, Repeated] = None,
    vertices: int | None = None,
    growth_step: float | None = None,
    license: str | None = None,
) -> None:
    """Write a study's finished cases as a benchmark, with frozen splits and a data card.

    The options override the `benchmark` section of the config.

    Parameters
    ----------
    config
        A config file, or the name of a bundled one, such as demo.
    output
        The directory to write. An earlier export in it is replaced, and its splits are kept.
    where
        Export only the cases with such a column of library.csv: shape=sphere,sector or
        thickness_mm=1..1.5. It can be repeated.
    vertices
        The number of vertices of every surface. The default is 8192.
    growth_step
        The excess growth between frames. The default is 0.04.
    license
        The name or URL of the licence to state.
    """
    from foldcast.config.benchmark import BenchmarkSettings
    from foldcast.config.load import load_study
    from foldcast.library.benchmark.export import export_benchmark
    from foldcast.library.layout import get_results_directory

    options = {"vertices": vertices, "growth_step": growth_step, "license": license}
    section: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    section |= {"where": _parse_conditions(where)} if where else {}
    study = load_study(config, overrides={"benchmark": section} if section else None)
    settings = (study.benchmark or BenchmarkSettings()).get_export_settings()
    manifest = export_benchmark(get_results_directory(study.name), output, settings)
    splits = [case.split for case in manifest.cases]
    sizes = ", ".join(f"{splits.count(split)} in {split}" for split in manifest.splits)
    print(f"wrote benchmark {manifest.identity} to {output}, with cases: {sizes}")


def score_models(
    directory: Path,
    /,
    *,
    model: Annotated[list[str] | None, Repeated] = None,
    task: Annotated[list[Literal["curvature", "forecast", "inference"]] | None, Repeated] = None,
    seed: int = 0,
    output: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None,
) -> None:
    """Score models beside the baselines, on the held-out splits of a benchmark.

    Parameters
    ----------
    directory
        A benchmark, from `foldcast export`.
    model
        Your class as package.module:Class, or a .safetensors file of `foldcast run`. It can be
        repeated. Without one, only the baselines are scored.
    task
        A task to score. It can be repeated. The default is all that the models implement.
    seed
        The seed that stochastic models get.
    output
        A directory for the means in metrics.csv, each sample's scores, and summary.json.
    """
    from foldcast.evaluation.benchmark import score_benchmark
    from foldcast.evaluation.entries import load_entry
    from foldcast.evaluation.leaderboard import format_leaderboard
    from foldcast.evaluation.metrics import compute_mean_scores
    from foldcast.io.output_directory import lock_output_directory, write_outputs
    from foldcast.io.tables import write_table
    from foldcast.library.benchmark.manifest import Benchmark
    from foldcast.library.layout import METRICS

    benchmark = Benchmark(directory)
    identity = benchmark.manifest.identity
    sys.path.append(str(Path.cwd()))  # Unlike `python -m`, a console script omits it.
    with ExitStack() as stack:
        if output:
            names = (METRICS, SCORES_NAME, "summary.json")
            stack.enter_context(lock_output_directory(output, "score", names))
        with redirect_stdout(sys.stderr):
            entries = [load_entry(name, benchmark, seed) for name in model or ()]
            scores = score_benchmark(benchmark, entries, task or (), seed)
        means = compute_mean_scores(scores)
        print(f"benchmark {identity}\n\n{format_leaderboard(means)}")
        if output:
            with write_outputs(output, "score") as staged:
                write_table(staged.path / SCORES_NAME, scores)
                write_table(staged.path / METRICS, means)
                staged.summary = {"benchmark": identity, "models": model or [], "seed": seed}


def train_entry(
    spec: str,
    manifest: Path,
    /,
    *,
    checkpoints: Path,
    output: Output,
    checkpoint_seconds: float = 60.0,
) -> None:
    """Train a TrainingSpec, given as JSON, on the frozen splits of the benchmark `manifest`."""
    from foldcast.config.learning import TrainingSpec
    from foldcast.learning.data.split import DataSplit
    from foldcast.learning.training.training_loop import train_model
    from foldcast.library.benchmark.manifest import Benchmark

    list_cases = Benchmark(manifest.parent).list_trajectories
    split = DataSplit(list_cases("train"), list_cases("validation"), {})
    settings = TrainingSpec.model_validate_json(spec)
    train_model(settings, split, output, checkpoints, checkpoint_seconds)


def _parse_conditions(conditions: list[str]) -> dict[str, Any]:
    """Parse COLUMN=VALUE,VALUE and COLUMN=MIN..MAX, where either bound may be absent."""
    where: dict[str, Any] = {}
    for condition in conditions:
        column, _, text = (part.strip() for part in condition.partition("="))
        if not (column and text):
            raise FoldcastError(f"--where {condition} is not COLUMN=VALUE or COLUMN=MIN..MAX")
        if column in where:
            raise FoldcastError(f"--where has {column} twice: give its values as {column}=A,B")
        low, separator, high = text.partition("..")
        bounds = {"min": low or None, "max": high or None}
        where[column] = bounds if separator else [value.strip() for value in text.split(",")]
    return where
