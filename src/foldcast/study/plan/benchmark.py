"""The jobs of a study's `benchmark` section: the export, the trainings on it, and the scoring."""

import inspect
from collections.abc import Callable, Mapping
from pathlib import Path

from foldcast.config.class_paths import import_class
from foldcast.config.learning import TrainingSpec
from foldcast.config.model_registry import get_model_name
from foldcast.io.files import hash_file, hash_json
from foldcast.study.plan.jobs import JobPlan
from foldcast.version import NEXT_RELEASE

# Its job then shares no checkpoints with the training of the same network on the study's split.
TRAINING_PREFIX = "benchmark-"
# Core-seconds for each vertex of one case: to export it, and to score one method on it.
EXPORT_SECONDS, SCORE_SECONDS = 1e-3, 5e-4
BASELINE_COUNT = 4
BASE_SECONDS, BASE_MB, VERTEX_MB = 60, 2000, 0.01


def plan_benchmark_trainings(plan: JobPlan) -> dict[str, TrainingSpec]:
    """Return the specs of `benchmark.networks` by job name, at the benchmark's growth step."""
    if not (settings := plan.study.benchmark):
        return {}
    step, names = {"growth_step": settings.growth_step}, set(map(get_model_name, settings.networks))
    return {
        TRAINING_PREFIX + name: spec.model_copy(
            update={"forecast": spec.forecast and spec.forecast.model_copy(update=step)}
        )
        for name, spec in plan.models.items()
        if spec.model in names
    }


def estimate_benchmark_jobs[Estimate](
    plan: JobPlan, trainings: Mapping[str, Estimate], estimate: Callable[[float, float], Estimate]
) -> dict[str, dict[str, Estimate]]:
    """Return the estimates by rule and by job name. A study without a benchmark has none.

    Args:
        plan: The study's jobs.
        trainings: The estimates of the rule `train`, by job name.
        estimate: Creates an estimate from core-seconds and memory in MB.
    """
    if not (settings := plan.study.benchmark):
        return {}
    names, vertex_count = plan_benchmark_trainings(plan), len(plan.cases) * settings.vertices
    method_count = BASELINE_COUNT + len(names) + len(settings.models)
    memory_mb = BASE_MB + VERTEX_MB * settings.vertices
    return {
        "export": {"": estimate(BASE_SECONDS + EXPORT_SECONDS * vertex_count, memory_mb)},
        "benchmark_train": {name: trainings[name.removeprefix(TRAINING_PREFIX)] for name in names},
        "score": {
            "": estimate(BASE_SECONDS + SCORE_SECONDS * vertex_count * method_count, memory_mb)
        },
    }


def hash_export_inputs(plan: JobPlan) -> str:
    """Hash the release, the cases and the settings from which the benchmark's files derive."""
    assert plan.study.benchmark
    cases = [path.name for path in plan.list_trajectories(*plan.datasets)]
    settings = plan.study.benchmark.get_export_settings().model_dump_json()
    return hash_json([NEXT_RELEASE, sorted(cases), settings])


def hash_score_inputs(plan: JobPlan) -> str:
    """Hash the export's inputs, the trainings, and the source file of each of `benchmark.models`.

    Raises:
        FoldcastError: A class cannot be imported.
    """
    assert plan.study.benchmark
    sources = {
        path: hash_file(Path(inspect.getfile(import_class(path, f"benchmark.models: {path}"))))
        for path in plan.study.benchmark.models
    }
    specs = [spec.model_dump_json() for spec in plan_benchmark_trainings(plan).values()]
    return hash_json([hash_export_inputs(plan), specs, sources])
