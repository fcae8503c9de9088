"""The estimated time and memory of each job, and the resulting scheduler requests."""

import math
from dataclasses import dataclass
from functools import cache, partial

from foldcast.config.case import Case
from foldcast.config.learning import TrainingSpec
from foldcast.config.study import ExecutionSettings
from foldcast.scans.formats.file_types import is_volume
from foldcast.study.plan.benchmark import estimate_benchmark_jobs
from foldcast.study.plan.cost import estimate_cost
from foldcast.study.plan.jobs import JobPlan

# The margins allow for a slower node. Requests double with each retry, at most three times.
TIME_MARGIN = 3
MEMORY_MARGIN = 1.5
MIN_REQUEST_MINUTES = 10
# Each cluster job also runs two nested Snakemake processes.
SNAKEMAKE_MB = 500
# Jobs shorter than this share a cluster job with others of their rule.
SHORT_JOB_SECONDS = 120
GPU_GROUP_PREFIX = "gpu_"
# An evaluation has no checkpoints, so a longer one is split.
MAX_EVALUATION_SECONDS = 3600

TORCH_SECONDS, TORCH_MB = 8, 1800  # with the CUDA build, even where there is no GPU
REPORT_MB = 900
CUDA_MB = 5000  # of host memory, for CUDA's libraries and kernels
# Core-seconds to train on one vertex, per unit of width times layers where those are settings.
VERTEX_SECONDS = {
    "curvature": 2.5e-5,
    "forecast": 2e-7,
    "invariant_curvature": 1e-7,
    "invariant_forecast": 1.6e-7,
    "authors_curvature": 4.5e-4,
    "custom": 2.5e-5,  # unknown, so that of the paper's curvature network
}
FRAME_VERTICES = 3000  # per frame, after the invariant forecaster's decimation
FORECAST_SECONDS, BASELINE_COUNT = 0.3, 4  # to predict and score one step of one method
RANK_MB = 400
MEASURE_SECONDS, MEASURE_MB = (10, 40), 1200  # for a surface, and for a segmentation

_estimate_cost = cache(estimate_cost)


@dataclass(frozen=True)
class ResourceEstimate:
    """The estimated resources of one job.

    Attributes:
        limits: The site's limits on time, cores and memory.
        core_seconds: The CPU time, summed over the ranks.
        memory_mb: The peak memory, summed over the ranks.
        ranks: The number of MPI ranks.
        gpu_seconds: For a simulation on a GPU, the time for which its steps occupy that.
        batch_size: The number of such simulations that share the GPU at a time.
    """

    limits: ExecutionSettings
    core_seconds: float
    memory_mb: float
    ranks: int = 1
    gpu_seconds: float = 0.0
    batch_size: int = 1

    @property
    def is_short(self) -> bool:
        """Whether the job is serial and short enough to share a cluster job with others."""
        return self.ranks == 1 and self.core_seconds < SHORT_JOB_SECONDS

    @property
    def gpu_group(self) -> str:
        """The group of a simulation on a GPU. Its members take about as long as each other."""
        return f"{GPU_GROUP_PREFIX}{self.batch_size}_{round(math.log2(self.core_seconds))}"

    @property
    def node_count(self) -> int:
        """The fewest nodes that fit the ranks and their memory, but at most one for each rank."""
        by_cores = self.ranks / (self.limits.node_cores or math.inf)
        by_memory = MEMORY_MARGIN * self.memory_mb / (self.limits.node_memory_mb or math.inf)
        return min(max(math.ceil(by_cores), math.ceil(by_memory), 1), self.ranks)

    @property
    def minutes(self) -> float:
        """The wall time, assuming a linear speed-up over the ranks, and no overlap with a GPU."""
        return (self.core_seconds / self.ranks + self.batch_size * self.gpu_seconds) / 60

    @property
    def continuation_count(self) -> int:
        """The number of resubmissions that the job may need because of the time limit."""
        return int(TIME_MARGIN * self.minutes / self.limits.max_minutes)

    def get_requested_mb(self, attempt: int) -> int:
        """Return the memory per node to request for `attempt`, which counts from 1."""
        first = MEMORY_MARGIN * self.memory_mb / self.node_count + SNAKEMAKE_MB
        return math.ceil(
            min(first * self._get_retry_factor(attempt), self.limits.node_memory_mb or math.inf)
        )

    def get_requested_minutes(self, attempt: int) -> int:
        """Return the wall time to request for `attempt`, which counts from 1."""
        first = math.ceil(max(TIME_MARGIN * self.minutes, MIN_REQUEST_MINUTES))
        return min(first * self._get_retry_factor(attempt), self.limits.max_minutes)

    def _get_retry_factor(self, attempt: int) -> int:
        return 2 ** min(max(attempt - 1 - self.continuation_count, 0), 3)


def estimate_resources(plan: JobPlan) -> dict[str, dict[str, ResourceEstimate]]:
    """Return the estimate of each job in `plan`, by rule name and then by job name."""
    limits, case_count = plan.study.execution, len(plan.cases)
    costs = {name: _estimate_cost(case.spec) for name, case in plan.by_mesh.items()}
    training_mb, read_seconds = TORCH_MB + CUDA_MB * limits.gpu, TORCH_SECONDS + 0.5 * case_count
    # Ridges are counted on each scan, and on a few forecasts of it.
    all_records = (record for records in plan.scan_records.values() for record in records.values())
    ridge_seconds = sum(2 * MEASURE_SECONDS[is_volume(record.path)] for record in all_records)
    estimate = partial(ResourceEstimate, limits)
    estimates = {
        "mesh": {name: estimate(c.mesh_seconds, c.mesh_memory_mb) for name, c in costs.items()},
        "simulate": {name: _estimate_simulation(c, limits) for name, c in plan.by_file.items()},
        "train": {
            name: estimate(TORCH_SECONDS + _estimate_training_seconds(spec), training_mb)
            for name, spec in plan.trainings.items()
        },
        "evaluate": {
            name: estimate(
                TORCH_SECONDS + _estimate_evaluation(plan, dataset)[0] / part_count, 1.5 * TORCH_MB
            )
            for name, (dataset, _, part_count) in plan_evaluations(plan).items()
        },
        "measure": {
            f"{series}/{scan}": estimate(MEASURE_SECONDS[is_volume(record.path)], MEASURE_MB)
            for series, records in plan.scan_records.items()
            for scan, record in records.items()
        },
        "cohort": {
            name: estimate(
                10 + len(records) * (0.1 + (name in plan.study.groups)), 500 + 5 * len(records)
            )
            for name, records in plan.scan_records.items()
        },
        "analyse": {
            name: estimate(read_seconds + ridge_seconds * (name == "ridges"), TORCH_MB)
            for name in plan.analyses
        },
        "report": {"": estimate(read_seconds, REPORT_MB)},
    }
    return estimates | estimate_benchmark_jobs(plan, estimates["train"], estimate)


def plan_evaluations(plan: JobPlan) -> dict[str, tuple[str, int, int]]:
    """Split the test sets of `plan` into evaluation jobs that fit the time limit.

    Returns:
        For each job name, its test set, its zero-based part index and the number of parts.
    """
    max_seconds = min(MAX_EVALUATION_SECONDS, 60 * plan.study.execution.max_minutes / TIME_MARGIN)
    parts = {}
    for dataset in plan.test_sets:
        seconds, member_count = _estimate_evaluation(plan, dataset)
        part_count = min(math.ceil(seconds / max_seconds), member_count)
        for part in range(part_count):
            name = f"parts/{dataset}-{part + 1}-of-{part_count}" if part_count > 1 else dataset
            parts[name] = dataset, part, part_count
    return parts


def _estimate_simulation(case: Case, limits: ExecutionSettings) -> ResourceEstimate:
    cost = _estimate_cost(case.spec)
    if limits.device == "cuda":
        available_mb = (limits.node_memory_mb or math.inf) - MEMORY_MARGIN * CUDA_MB
        fitting_count = available_mb / (MEMORY_MARGIN * cost.memory_mb + SNAKEMAKE_MB)
        return ResourceEstimate(
            limits,
            cost.host_seconds,
            cost.memory_mb + CUDA_MB,
            gpu_seconds=cost.gpu_seconds,
            batch_size=max(int(min(fitting_count, limits.cases_per_gpu)), 1),
        )
    ranks = min(max(cost.element_count // limits.elements_per_rank, 1), limits.max_ranks)
    return ResourceEstimate(
        limits, cost.core_seconds, cost.memory_mb + RANK_MB * (ranks - 1), ranks
    )


def _estimate_training_seconds(spec: TrainingSpec) -> float:
    settings = spec.settings
    size = getattr(settings, "width", 1) * getattr(settings, "layers", 1)
    uses_whole_frames = spec.section == "invariant_forecast"
    vertex_count = (
        settings.steps
        * settings.patches
        * (FRAME_VERTICES if uses_whole_frames else settings.patch_vertices)
    )
    return vertex_count * size * VERTEX_SECONDS["custom" if spec.custom else spec.section]


def _estimate_evaluation(plan: JobPlan, dataset: str) -> tuple[float, int]:
    """Return the core-seconds for `dataset`, and a lower bound on its trajectories or subjects."""
    assert plan.study.learning
    settings = plan.study.learning.evaluation
    method_count = sum(spec.task == "forecast" for spec in plan.models.values()) + BASELINE_COUNT
    if dataset in plan.study.series:
        start_count, member_count = len(plan.scan_records[dataset]), 1
    else:
        case_count = member_count = len(plan.datasets.get(dataset, ()))
        if dataset == "spheres":
            member_count = max(1, round(plan.study.learning.holdout.test * plan.sphere_group_count))
            case_count = case_count * member_count // plan.sphere_group_count
        start_count = min(case_count, settings.cases or case_count) * settings.starts
        member_count = min(member_count, settings.cases or member_count)
    step_count = start_count * settings.horizon + 4
    return step_count * method_count * FORECAST_SECONDS, max(member_count, 1)
