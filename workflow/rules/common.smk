import math
import re
import shlex
import sys

from foldcast.bundle import bundled
from foldcast.growth.version import SOLVER_VERSION
from foldcast.io.files import hash_json
from foldcast.io.processes import DEFAULT_LAUNCHER, link_package_directory
from foldcast.scans.cohort.discovery import PER_SCAN_DIRECTORY
from foldcast.study.plan.benchmark import (
    hash_export_inputs,
    hash_score_inputs,
    plan_benchmark_trainings,
)
from foldcast.study.snakemake import slurm
from foldcast.study.snakemake.session import WorkflowSession, exit_on_error

session = WorkflowSession(workflow, config)
plan = session.plan
study = plan.study
execution = study.execution

RESULTS = str(plan.results_directory)
STORE = str(plan.store.directory)
ENVIRONMENT = str(bundled("envs/foldcast.yaml"))
# The SLURM executor starts a job through srun, without SLURM_CONF, unless it has this resource.
NO_SRUN = ""
USES_GPU = execution.device == "cuda"
BENCHMARK_TRAININGS = plan_benchmark_trainings(plan)


def trajectories(*datasets):
    """Return the trajectories of `datasets`, or of all. Their timestamps trigger no rerun."""
    return [ancient(str(path)) for path in session.list_trajectories(datasets)]


def list_targets(wildcards):
    outputs = [*trajectories(), *(f"{RESULTS}/series/{name}/report.html" for name in study.series)]
    if not plan.cases or (plan.skipped and not execution.allow_partial_library):
        return outputs
    scores = [f"{RESULTS}/entries/metrics.csv"] if study.benchmark else []
    return [*outputs, *scores, f"{RESULTS}/report.html"]


def get_mesh_input(wildcards):
    """Return the mesh path, or a missing file that disables the rule for a finished case.

    Snakemake treats a file that no job can create as a source file, which no option deletes.
    """
    session.ensure_open()
    case = plan.by_file.get(wildcards.name)
    if not case or not session.allow_simulation(case):
        return "nothing, since this case is finished or is not in the config"
    return f"{RESULTS}/meshes/{case.mesh_name}-v{SOLVER_VERSION}.h5"


def get_model_paths(names):
    return [f"{RESULTS}/models/{name}.safetensors" for name in names]


def get_score_paths(names, suffix="csv"):
    return [f"{RESULTS}/scores/{name}.{suffix}" for name in names]


def get_test_set(wildcards):
    return session.evaluations[wildcards.name][0]


def list_evaluation_cases(wildcards):
    """Return the test cases, and the spheres, which determine the training split."""
    dataset = get_test_set(wildcards)
    return trajectories("spheres", dataset) if dataset in plan.datasets else []


def hash_evaluation_inputs(wildcards):
    dataset = get_test_set(wildcards)
    return plan.hash_inputs(plan.models, [dataset] if dataset in study.series else [])


def list_evaluation_parts(wildcards):
    return [
        name for name, (dataset, *_) in session.evaluations.items() if dataset == wildcards.name
    ]


def format_series_options(names):
    return [f"--series={name}={study.series[name]}" for name in names if name in study.series]


def list_scan_directories(wildcards):
    per_scan = f"{RESULTS}/series/{wildcards.name}/{PER_SCAN_DIRECTORY}"
    return [f"{per_scan}/{scan}" for scan in session.scan_records[wildcards.name]]


def format_group_options(wildcards):
    design = dict(study.groups.get(wildcards.name, ()))
    covariates = [("covariates", name) for name in design.pop("covariates", ())]
    options = [*design.items(), *covariates]
    return [f"--{name}={value}" for name, value in options if value]


def list_analysis_scores(wildcards):
    return get_score_paths(plan.test_sets if wildcards.name == "latent" else [])


def list_analysis_cases(wildcards):
    datasets = plan.get_analysis_inputs(wildcards.name)[1]
    return trajectories(*datasets) if datasets else []


def hash_analysis_inputs(wildcards):
    trainings = plan.get_analysis_inputs(wildcards.name)[0]
    series = list_analysis_series(wildcards)
    return plan.hash_inputs(trainings, series, scores=wildcards.name == "latent")


def list_analysis_series(wildcards):
    return list(study.series) if wildcards.name in ("activations", "ridges") else []


def format_model_options(wildcards, input):
    return [f"--model={name}" for name in (*study.benchmark.models, *input.networks)]


def hash_benchmark_entries(wildcards):
    with exit_on_error():
        return hash_score_inputs(plan)


def match_any(names):
    return "|".join(map(re.escape, names)) or "(?!)"


def build_job_command(wildcards, output):
    """Return the job monitor's command line, to be followed by a log and a foldcast command.

    Snakemake does not track a param whose function takes `output`, so a change triggers no rerun.
    """
    python = [sys.executable]
    if workflow.deployment_settings.deployment_method:
        package_directory = link_package_directory(plan.results_directory / ".foldcast")
        python = ["env", f"PYTHONPATH={package_directory}", "python"]
    return f"exec {shlex.join(python)} -m foldcast.study.snakemake.job_monitor $PPID"


def format_checkpoint_options(wildcards, output):
    seconds = f"--checkpoint-seconds={execution.checkpoint_seconds}"
    return [f"--checkpoints={RESULTS}/checkpoints/{wildcards.name}", seconds]


def get_estimate(rule, wildcards):
    return session.resource_estimates[rule]["/".join(wildcards)]


def request_memory(rule):
    return lambda wildcards, attempt: get_estimate(rule, wildcards).get_requested_mb(attempt)


def request_runtime(rule):
    return lambda wildcards, attempt: get_estimate(rule, wildcards).get_requested_minutes(attempt)


def get_runtime_priority(rule):
    return lambda wildcards: round(get_estimate(rule, wildcards).core_seconds)


def group_short_jobs(rule):
    return lambda wildcards: f"short_{rule}" if get_estimate(rule, wildcards).is_short else None


def group_simulations(wildcards):
    if USES_GPU:
        return get_estimate("simulate", wildcards).gpu_group
    return group_short_jobs("simulate")(wildcards)


def is_on_cluster():
    return workflow.non_local_exec or workflow.remote_exec


def count_local_ranks(wildcards):
    """Return the threads, which count against --cores. On a cluster, ranks are tasks instead."""
    estimate = get_estimate("simulate", wildcards)
    if is_on_cluster():
        return 1
    # On a GPU, the threads limit the cases that run at a time, and do their extraction.
    return math.ceil(workflow.cores / estimate.batch_size) if USES_GPU else estimate.ranks


def count_cluster_tasks(wildcards):
    ranks = get_estimate("simulate", wildcards).ranks
    return ranks if is_on_cluster() and ranks > 1 else None


def count_cluster_nodes(wildcards):
    return count_cluster_tasks(wildcards) and get_estimate("simulate", wildcards).node_count


def get_mpi_program(wildcards):
    return get_launcher(wildcards).split()[0] if count_cluster_tasks(wildcards) else NO_SRUN


def get_launcher(wildcards, output=None):
    return execution.launcher or (slurm.LAUNCHER if is_on_cluster() else DEFAULT_LAUNCHER)
