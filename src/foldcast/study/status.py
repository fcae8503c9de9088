"""`foldcast status`: the state of each job of a study."""

import os
import shlex
import subprocess
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import get_args

from foldcast.growth.version import SOLVER_VERSION
from foldcast.io.locks import is_locked
from foldcast.io.processes import require_snakemake
from foldcast.library import layout
from foldcast.study.plan.jobs import JobPlan
from foldcast.study.plan.resources import estimate_resources
from foldcast.study.snakemake.command import build_snakemake_command
from foldcast.study.store.states import (
    JobState,
    JobStatus,
    is_from_older_solver,
    read_case_states,
    read_log_state,
)

OUTPUTS = {
    "train": "models/{}.safetensors",
    "evaluate": "scores/{}.csv",
    "analyse": "analyses/{}.csv",
    "report": layout.REPORT,
    "export": "benchmark/benchmark.json",
    "benchmark_train": "entries/{}.safetensors",
    "score": f"entries/{layout.METRICS}",
}


def describe_status(plan: JobPlan, config: str, verify: bool = False) -> str:
    """Return the job counts by status, and the details of running, failed and damaged jobs.

    Args:
        plan: The study's jobs.
        config: The config argument to show in the suggested commands.
        verify: Whether to verify every trajectory's checksums again, ignoring cached results.
    """
    directory, cases = plan.results_directory, read_case_states(plan, plan.cases if verify else ())
    failed = [name for name, state in cases.items() if state.status == "failed"]
    if failed and plan.study.execution.allow_partial_library:
        plan = JobPlan(plan.study, failed)
    run_status = (
        "a run is in progress" if is_locked(directory / layout.RUN_LOCK) else "no run is live"
    )
    lines = [f"{directory}: {run_status}", _format_counts("cases", cases.values())]
    # Cases that share a mesh share its failure.
    entries = {
        s.log or name: (f"case {name}", s, f"cases/{name}.vtkhdf") for name, s in cases.items()
    }
    has_models = any(directory.glob("models"))
    up_to_date = _find_up_to_date_outputs(plan) if has_models or not plan.models else set()
    for rule, by_name in estimate_resources(plan).items():
        if by_name and rule in OUTPUTS:
            states = []
            for name in by_name:
                output, log = OUTPUTS[rule].format(name), layout.get_log_path(rule, name)
                is_done = str(directory / output) in up_to_date
                states.append(JobState("done") if is_done else read_log_state(directory, log))
                entries[log] = f"{rule} {name}".strip(), states[-1], output
            lines.append(_format_counts(rule, states))
    if older_count := sum(map(is_from_older_solver, cases.values())):
        lines.append(
            f"\n{older_count} of the cases come from an older solver than version "
            f"{SOLVER_VERSION}. They stay valid; set execution.redo_older_cases to simulate them "
            "again."
        )
    for title, state, target in entries.values():
        lines += _format_details(title, state, directory / state.log, config, target)
    return "\n".join(lines)


def _find_up_to_date_outputs(plan: JobPlan) -> set[str]:
    """Return the outputs that `snakemake --summary` would not rebuild."""

    if not os.access(plan.results_directory, os.W_OK):
        return set()
    require_snakemake()
    command, environment = build_snakemake_command(plan.study, plan.skipped)
    summary = subprocess.run(
        [*command, "--summary"], env=environment, capture_output=True, text=True
    )
    rows = (line.split("\t") for line in summary.stdout.splitlines())
    return {row[0] for row in rows if row[-1] == "no update" and row[-2] != "missing"}


def _format_counts(title: str, states: Iterable[JobState]) -> str:
    counts = Counter(state.status for state in states)
    return f"{title:9} " + ", ".join(f"{counts[s]} {s}" for s in get_args(JobStatus) if s in counts)


def _format_details(
    title: str, state: JobState, log: object, config: str, target: str
) -> Iterator[str]:
    if state.status == "running":
        yield f"\nrunning: {title}\n  now:  {state.reason}\n  log:  {log}"
    elif state.status == "failed":
        redo = shlex.join(["foldcast", "run", config, "--", target])
        yield f"\nfailed: {title}\n  why:  {state.reason}\n  log:  {log}\n  redo: {redo}"
    elif state.status == "damaged":
        remedy = f"restore it, or delete it with `{shlex.join(['foldcast', 'clean', config])}`"
        yield f"\ndamaged: {title}\n  why:  {state.reason}\n  fix:  {remedy}"
