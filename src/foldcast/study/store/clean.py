"""`foldcast clean`: the only command that deletes a finished simulation."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from foldcast.config.load import SAVED_CONFIG_NAME, dump_study
from foldcast.config.study import Study
from foldcast.errors import FoldcastError
from foldcast.io.files import hash_file, write_text
from foldcast.io.locks import hold_lock
from foldcast.io.processes import terminate_processes
from foldcast.library import layout
from foldcast.library.layout import get_output_paths
from foldcast.study.plan.benchmark import plan_benchmark_trainings
from foldcast.study.plan.jobs import JobPlan
from foldcast.study.snakemake import slurm
from foldcast.study.store.case_store import BACKUP_PREFIX, get_backup_link_path
from foldcast.study.store.library_file import update_library
from foldcast.study.store.retention import RetentionPlan, plan_retention
from foldcast.study.store.states import JobState, is_damage, read_case_states

QUARANTINE = "quarantine"


@dataclass(frozen=True)
class FileRemoval:
    """A file or directory that `foldcast clean` will remove, and the reason to show."""

    path: Path
    reason: str
    quarantine: bool = False
    """Move the file and do not delete it: its case is damaged, but its own checksums pass."""


def clean_study(study: Study, confirm: Callable[[], bool]) -> None:
    """List the files that `study` does not need, and delete them if `confirm` returns True.

    Raises:
        FoldcastError: The study has no results, a run is using them, or a file cannot be removed.
    """
    results = layout.get_results_directory(study.name)
    if not results.exists():
        raise FoldcastError(f"there is no {results} here to clean")
    verified: dict[str, Any] = {}
    with hold_lock(results / layout.RUN_LOCK, f"a run is using {results}", timeout=1):
        removals, retention = _plan_removals(JobPlan(study), verified)
        _print_plan(removals, retention)
        if not (removals or retention.released):
            return
        if not confirm():
            print("Nothing was deleted. Answer yes, or give --yes, to go ahead.")
            return
        slurm.cancel_jobs(results)
        terminate_processes(results)
        skipped_count = _apply_removals(JobPlan(study), removals, verified)
        plan = JobPlan(study)
        plan.store.register_cases(plan.files.values())
        write_text(results / SAVED_CONFIG_NAME, dump_study(study))
        update_library(plan)
    if skipped_count:
        print(f"Files that were kept, as the store has changed since the listing: {skipped_count}")
    print("Deleted." if len(removals) > skipped_count else "Done.")


def _apply_removals(plan: JobPlan, listed: list[FileRemoval], verified: dict[str, Any]) -> int:
    """Apply those of the `listed` removals that are still safe. Return the count of the others."""
    with ExitStack() as locks:
        registries = [r for r in plan.store.get_registries() if r.is_writable()]
        for registry in registries:
            locks.enter_context(registry.acquire_lock())
        # Other studies may have run or cleaned while the prompt was open.
        plan = JobPlan(plan.study)
        removals, retention = _plan_removals(plan, verified)
        # Replacements are registered before the files that they replace are deleted.
        for registry in registries:
            registry.update_entry((path.name for path in plan.files.values()), retention.released)
        # library.csv must never list a deleted file.
        (plan.results_directory / layout.LIBRARY).unlink(missing_ok=True)
        safe = set(removals)
        for removal in listed:
            if removal in safe:
                _remove_file(removal)
    return len(set(listed) - safe)


def _plan_removals(
    plan: JobPlan, verified: dict[str, Any]
) -> tuple[list[FileRemoval], RetentionPlan]:
    retention = plan_retention(plan, verified)
    states = read_case_states(plan, verify=retention.unverified)
    removals = [
        FileRemoval(file, reason)
        for path, reason in sorted(retention.removable.items())
        for file in _list_case_files(path)
    ]
    for name, state in states.items():
        # In another study's run, Snakemake may be deleting the outputs of a failed job.
        if state.status == "damaged" and not plan.store.is_claimed(plan.cases[name]):
            files = _list_case_files(plan.files[name])
            removals += [FileRemoval(file, "damaged", _has_valid_checksums(file)) for file in files]
    return [*removals, *_find_intermediates(plan, states)], retention


def _list_case_files(trajectory: Path) -> list[Path]:
    """Each trajectory precedes its volume frames, so that a kill leaves no incomplete case."""
    files = (
        *get_output_paths(get_backup_link_path(trajectory))[::-1],
        *get_output_paths(trajectory)[::-1],
    )
    return [file for file in files if file.exists()]


def _has_valid_checksums(path: Path) -> bool:
    from foldcast.io.hdf5 import verify_hdf5

    try:
        verify_hdf5(path, "trajectory")
    except FoldcastError as error:
        if not is_damage(error):
            raise
        return False
    return True


def _find_intermediates(plan: JobPlan, states: dict[str, JobState]) -> Iterator[FileRemoval]:
    unfinished = [name for name in states if states[name].status != "done"]
    meshes = tuple(f"{plan.cases[name].mesh_name}-v" for name in unfinished)
    for path in sorted(plan.results_directory.glob("meshes/*")):
        if not path.name.startswith(meshes):
            yield FileRemoval(path, "no unfinished case needs this mesh")
    trainings = plan.trainings | plan_benchmark_trainings(plan)
    resumable = {*trainings, *(plan.files[name].stem for name in unfinished)}
    for path in sorted(plan.results_directory.glob("checkpoints/*")):
        if path.name not in resumable:
            yield FileRemoval(path, "checkpoints of a job that will not continue")
    for path in plan.results_directory.glob("frames"):
        yield FileRemoval(path, "raw frames from foldcast 0.1.0")


def _print_plan(removals: list[FileRemoval], retention: RetentionPlan) -> None:
    total_mb = 0.0
    for removal in removals:
        line, size_mb = f"{removal.path}  ({removal.reason})", _get_size_mb(removal.path)
        if removal.quarantine:
            line += f"  This file passes its checksums, and is moved to {QUARANTINE}/ beside it."
        else:
            total_mb += size_mb
        print(f"{size_mb:10,.1f} MB  {line}")
    print(f"{total_mb:10,.1f} MB  in all" if removals else "There is nothing to delete.")
    if count := len(retention.unreplaced):
        print(f"Older cases that stay until their replacements are finished and verified: {count}")
    if retention.released and not removals:
        print(f"Cases that other studies may delete from now on: {len(retention.released)}")


def _remove_file(removal: FileRemoval) -> None:
    path = removal.path
    try:
        if removal.quarantine:
            directory = path.parent / QUARANTINE / hash_file(path).partition(":")[2]
            directory.mkdir(parents=True, exist_ok=True)
            path.replace(directory / path.name.removeprefix(BACKUP_PREFIX))
        # A rename does nothing if both names are hard links to one file.
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
    except OSError as error:
        raise FoldcastError(f"cannot delete {path}: {error.strerror}") from error


def _get_size_mb(path: Path) -> float:
    return sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file()) / 1e6
