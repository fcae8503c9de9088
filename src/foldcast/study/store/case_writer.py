"""The workflow's job that simulates one case and adds it to a store."""

import shutil
from pathlib import Path

from foldcast.config.base import Device
from foldcast.config.simulation import SimulationSpec
from foldcast.config.spec_hash import hash_spec
from foldcast.io.locks import hold_lock
from foldcast.simulate.case_runner import build_grow_command, grow_and_extract, prepare_solver_spec
from foldcast.study.store.case_store import (
    get_backup_link_path,
    get_lock_offset,
    publish_trajectory,
    verify_output_hash,
)


def store_case(
    spec: SimulationSpec,
    mesh_file: Path,
    work_directory: Path,
    output: Path,
    ranks: int,
    launcher: str,
    checkpoint_seconds: float,
    device: Device = "cpu",
) -> None:
    """Simulate a case unless its backup exists, and publish its trajectory in a store.

    Args:
        spec: The settings of the case.
        mesh_file: The HDF5 mesh.
        work_directory: The directory for checkpoints and raw frames, deleted on success.
        output: The trajectory's path in the store.
        ranks: The number of MPI ranks.
        launcher: The MPI launch command, with a `{ranks}` placeholder.
        checkpoint_seconds: The minimum wall time between two checkpoints.
        device: Where the steps run.
    """
    # A job that outlived its run holds no claim, so another study may be making the same case.
    lock_path, offset = output.with_name(".writers"), get_lock_offset(hash_spec(spec))
    busy_message = f"another job is writing {output}"
    with (
        hold_lock(work_directory / "lock", busy_message),
        hold_lock(lock_path, busy_message, offset=offset),
    ):
        if not get_backup_link_path(output).exists():
            verify_output_hash(spec, output)
            solver_spec = prepare_solver_spec(spec, mesh_file, work_directory)
            command = build_grow_command(
                solver_spec, mesh_file, work_directory / "frames.h5", ranks, launcher, device
            )
            command.append(f"--checkpoint-seconds={checkpoint_seconds}")
            grow_and_extract(
                command, work_directory / "frames.h5", get_backup_link_path(output), ranks
            )
        publish_trajectory(output)
        shutil.rmtree(
            work_directory, ignore_errors=True
        )  # NFS keeps the open lock file for a moment.
