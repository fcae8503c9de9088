"""`foldcast run`: Snakemake on the bundled workflow, with further passes that skip failed cases."""

import argparse
import shutil
import signal
import subprocess
import sys
from collections.abc import Collection
from contextlib import chdir, suppress
from itertools import pairwise
from pathlib import Path

import psutil

from foldcast.bundle import bundled
from foldcast.config.load import SAVED_CONFIG_NAME, load_study
from foldcast.config.study import Study
from foldcast.errors import FoldcastError
from foldcast.io.cache_directory import use_writable_cache
from foldcast.io.processes import require_snakemake
from foldcast.library import layout
from foldcast.study.plan.jobs import JobPlan
from foldcast.study.snakemake.command import USAGE_ERROR_STATUS, build_snakemake_command
from foldcast.study.status import describe_status
from foldcast.study.store.states import read_case_states

MIN_FREE_BYTES = 1_000_000
OUTPUT_DIRECTORIES = (
    *("meshes/", "models/", "scores/", "analyses/", "series/", "benchmark/", "entries/"),
)
# With any of these arguments, a second pass would repeat jobs or exceed the requested targets.
PARTIAL_RUN_PREFIXES = (
    *("-f", "-F", "-R", "-U", "-O", "--force", "--until", "--omit-from"),
    *("results/", "/"),
)


def run_workflow(config: str, options: list[str]) -> int:
    """Run the workflow of a study in a Snakemake subprocess.

    Args:
        config: The path of a config file, or the name of a bundled config.
        options: Snakemake's options and targets. Targets may be relative to the results directory.

    Returns:
        The exit status: 0 on success, 1 if a job failed, 2 if the run was rejected, or 128 plus
        the number of the signal that stopped it.
    """
    require_snakemake()
    parsed, options = _create_option_parser().parse_known_args(options)
    study = load_study(config, *parsed.configfile, overrides=_parse_overrides(parsed.config))
    bundled_profiles = {path.name: path for path in bundled("workflow/profiles").iterdir()}
    profiles = [f"--profile={bundled_profiles.get(p, p)}" for p in parsed.profile or ["local"]]
    launch_directory = Path.cwd()
    parsed.directory.mkdir(parents=True, exist_ok=True)
    with chdir(parsed.directory):
        use_writable_cache(Path(".snakemake/cache").absolute())
        plan = JobPlan(study)  # This rejects an invalid case before results/ is created.
        targets = [_resolve_target(plan, *pair) for pair in pairwise(["", *options])]
        arguments = [*filter(None, targets), *profiles, f"--directory={Path.cwd()}"]
        if "" in targets and not any(argument.endswith(".vtkhdf") for argument in arguments):
            print("foldcast: that case is finished, and only `foldcast clean` deletes one")
            return 0
        is_whole_study = not any(a.startswith(PARTIAL_RUN_PREFIXES) for a in arguments)
        status = _run_passes(plan, arguments, launch_directory, is_whole_study)
        results = plan.results_directory
        if status not in (0, USAGE_ERROR_STATUS) and (results / layout.LIBRARY).exists():
            has_overrides = parsed.configfile or parsed.config
            shown_config = str(results / SAVED_CONFIG_NAME) if has_overrides else config
            print(f"\n{describe_status(plan, shown_config)}")
        if status and shutil.disk_usage(results).free < MIN_FREE_BYTES:
            raise FoldcastError(f"the disk of {results} is full: free some space and run again")
    return status


def _create_option_parser() -> argparse.ArgumentParser:
    """Create a parser for the Snakemake options that select the config, directory and profile."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, prog="foldcast run")
    parser.add_argument("--configfile", "--configfiles", nargs="+", action="extend", default=[])
    parser.add_argument("--config", "-C", nargs="*", action="extend", default=[])
    parser.add_argument("--directory", "-d", type=Path, default=Path())
    parser.add_argument("--profile", action="append")
    return parser


def _parse_overrides(entries: list[str]) -> dict:
    if not entries:
        return {}
    from snakemake.cli import parse_config

    try:
        return parse_config(entries)
    except ValueError as error:
        raise FoldcastError(f"--config: {error}") from error


def _resolve_target(plan: JobPlan, previous_argument: str, argument: str) -> str:
    """Convert a case name or a path within the results directory into a Snakemake target.

    Returns:
        The target, or "" for a finished case. Any other `argument` is returned unchanged.
    """
    path = Path(argument)
    case = plan.cases.get(path.stem) or plan.by_file.get(path.stem)
    if case and path.suffix == ".vtkhdf":
        return "" if plan.files[case.name].exists() else str(plan.files[case.name])
    is_top_level = argument in (layout.LIBRARY, layout.METRICS, layout.REPORT)
    is_nested = argument.startswith(OUTPUT_DIRECTORIES)
    is_output = is_nested or (is_top_level and previous_argument != "--report")
    return str(plan.results_directory / argument) if is_output else argument


def _run_passes(
    plan: JobPlan, arguments: list[str], launch_directory: Path, is_whole_study: bool
) -> int:
    """Run Snakemake, then again without the failed cases while that lets other jobs proceed."""
    earlier_logs = _get_log_timestamps(plan)
    status, skipped = _run_snakemake(plan.study, (), arguments, launch_directory), set[str]()
    allows_partial = plan.study.execution.allow_partial_library
    library = plan.results_directory / layout.LIBRARY
    while status == 1 and is_whole_study and library.exists():
        states = _get_current_statuses(plan, earlier_logs)
        failed = {name for name in states if states[name] == "failed"}
        # A case waits if it or its mesh shared a cluster job with one that failed.
        if failed <= skipped or len(failed) == len(states):
            break
        if not (allows_partial or "waiting" in states.values()):
            break
        print("foldcast: continuing without the cases that failed", file=sys.stderr)
        skipped = failed
        status = _run_snakemake(plan.study, skipped, arguments, launch_directory)
    return status or int(bool(skipped) and not allows_partial)


def _get_log_timestamps(plan: JobPlan) -> dict[Path, int]:
    """Return the modification time of each log, in nanoseconds."""
    timestamps = {}
    for path in plan.results_directory.glob("logs/*/*.log"):
        with suppress(FileNotFoundError):  # A job of another run may be replacing its log.
            timestamps[path] = path.stat().st_mtime_ns
    return timestamps


def _get_current_statuses(plan: JobPlan, earlier_logs: dict[Path, int]) -> dict[str, str]:
    """Return each case's status. A case whose log predates this run counts as waiting."""
    unchanged = {path for path, _ in _get_log_timestamps(plan).items() & earlier_logs.items()}
    return {
        name: "waiting" if plan.results_directory / state.log in unchanged else state.status
        for name, state in read_case_states(plan).items()
    }


def _run_snakemake(
    study: Study, skipped: Collection[str], arguments: list[str], launch_directory: Path
) -> int:
    command, environment = build_snakemake_command(study, skipped)
    # A shell starts background jobs with SIGINT ignored, which Snakemake would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    child = subprocess.Popen([*command, *arguments], env=environment, cwd=launch_directory)
    received_signals: list[int] = []

    def handle_signal(signal_number: int, _: object) -> None:
        received_signals.append(signal_number)
        # Ctrl-C reaches the whole process group. On SIGTERM Snakemake would let its jobs finish.
        if signal_number == signal.SIGTERM:
            with suppress(psutil.Error):
                running = psutil.Process(child.pid).children()
                child.send_signal(signal.SIGINT)
                for job in running:
                    job.terminate()

    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, handle_signal)
    status = child.wait()
    return 128 + received_signals[0] if received_signals else abs(status)
