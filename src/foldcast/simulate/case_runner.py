"""The stages of one case: meshing, the MPI job and the extraction of its trajectory."""

from __future__ import annotations

import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from foldcast.config.base import Device
from foldcast.config.case import STORED_NAME_PATTERN
from foldcast.config.simulation import SimulationSpec
from foldcast.config.spec_hash import hash_spec
from foldcast.errors import FoldcastError
from foldcast.io.output_locks import lock_output_file
from foldcast.io.processes import (
    DEFAULT_LAUNCHER,
    build_job_environment,
    build_mpi_command,
    require_simulator,
    terminate_processes,
)
from foldcast.library import layout
from foldcast.library.layout import get_output_paths
from foldcast.meshing import sizing

if TYPE_CHECKING:
    from foldcast.library.trajectory import Trajectory


def run_case(
    spec: SimulationSpec, output: Path, ranks: int = 1, device: Device = "cpu"
) -> Trajectory:
    """Mesh, grow and extract one case. After an interruption, the same call resumes.

    Args:
        spec: The case.
        output: The .vtkhdf file. Only a trajectory that an earlier call wrote is replaced.
        ranks: The number of MPI ranks. On a GPU, only the extraction uses that many cores.
        device: Where the steps run.

    Raises:
        FoldcastError: `output` is locked or is another file, or the simulation fails.
    """
    require_simulator()
    from foldcast.library.trajectory import Trajectory
    from foldcast.meshing.build import write_mesh

    with lock_output_file(output):
        _list_replaceable_files(output, spec)
        root = output.with_name(f".{output.name}.work")
        terminate_processes(root)  # The ranks of a killed command.
        work_directory, staged_path = root / hash_spec(spec), root / hash_spec(spec) / "case.vtkhdf"
        if not staged_path.exists():
            action = "importing" if spec.mesh.mesh_file else "meshing about"
            print(f"{action} {sizing.estimate_elements(spec.mesh):,} tetrahedra", flush=True)
            mesh_file, frames_file = work_directory / "mesh.h5", work_directory / "frames.h5"
            write_mesh(spec.mesh, mesh_file)
            solver_spec = prepare_solver_spec(spec, mesh_file, work_directory)
            command = build_grow_command(solver_spec, mesh_file, frames_file, ranks, device=device)
            grow_and_extract(command, frames_file, staged_path, ranks, owner=root)
        if get_output_paths(staged_path)[0].exists() or not spec.volume_frames:
            for path in _list_replaceable_files(output, spec):
                path.unlink()
        for source, path in zip(
            get_output_paths(staged_path), get_output_paths(output), strict=True
        ):
            if source.exists():
                source.replace(path)
        shutil.rmtree(root, ignore_errors=True)
        return Trajectory(output)


def prepare_solver_spec(spec: SimulationSpec, mesh_file: Path, directory: Path) -> SimulationSpec:
    """Return the spec for `build_grow_command`, after any fit of growth.

    Args:
        spec: The case. Unless its growth is fitted, it is returned unchanged.
        mesh_file: The mesh of `spec.mesh`.
        directory: The directory of the raw frames, which gets the fitted fields.
    """
    if not spec.is_fitted:
        return spec
    from foldcast.simulate.fitted_case import prepare_fitted_case

    return prepare_fitted_case(spec, mesh_file, directory)


def reserve_device(device: Device) -> AbstractContextManager[object]:
    """Check that `device` is usable, and keep a GPU's server running within the context.

    Raises:
        FoldcastError: There is no usable GPU. The message names the cause.
    """
    if device == "cpu":
        return nullcontext()
    from foldcast.growth.backends.cuda.client import GpuClient

    return GpuClient()


def build_grow_command(
    spec: SimulationSpec,
    mesh_file: Path,
    frames_file: Path,
    ranks: int,
    launcher: str = DEFAULT_LAUNCHER,
    device: Device = "cpu",
) -> list[str]:
    """Build the command line that runs the solver.

    Args:
        spec: The case.
        mesh_file: The mesh of `spec.mesh`.
        frames_file: The raw frames file to write. Checkpoints go beside it.
        ranks: The number of MPI ranks.
        launcher: The MPI launcher, with a `{ranks}` placeholder.
        device: Where the steps run. A GPU is driven by one process, whatever `ranks` is.
    """
    ranks = ranks if device == "cpu" else 1
    return [
        *build_mpi_command(ranks, launcher),
        *(sys.executable, "-m", "foldcast", "grow", spec.model_dump_json()),
        f"--mesh={mesh_file}",
        f"--ranks={ranks}",
        f"--device={device}",
        f"--checkpoints={frames_file.with_suffix('.checkpoints')}",
        f"--output={frames_file}",
    ]


def grow_and_extract(
    command: list[str], frames: Path, output: Path, ranks: int, owner: Path | None = None
) -> None:
    """Run the solver unless its raw frames exist, and extract the trajectory.

    Args:
        command: From `build_grow_command`. SIGTERM is forwarded to it, so that it can checkpoint.
        frames: The raw frames file that `command` writes.
        output: The trajectory to write.
        ranks: The number of threads for the extraction.
        owner: The path by which a later run finds and terminates orphaned ranks.
    """
    if not frames.exists():
        with (
            subprocess.Popen(command, env=build_job_environment(owner)) as job,
            _forward_sigterm(job),
        ):
            import foldcast.library.extract  # noqa: F401  It loads while the ranks work.

            job.wait()
        if job.returncode in (-signal.SIGKILL, signal.SIGKILL, 128 + signal.SIGKILL):
            raise FoldcastError("a rank was ended by SIGKILL, as happens when memory runs out")
        if job.returncode:
            raise FoldcastError("the simulation did not finish, so no trajectory was written")
    from foldcast.library.extract import extract_trajectory

    extract_trajectory(frames, output, threads=ranks)


@contextmanager
def _forward_sigterm(job: subprocess.Popen) -> Iterator[None]:
    """Forward SIGTERM to `job`, if this is the main thread, which alone can handle signals."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            previous = signal.signal(signal.SIGTERM, lambda *_: job.terminate())
            stack.callback(signal.signal, signal.SIGTERM, previous)
        yield


def _list_replaceable_files(output: Path, spec: SimulationSpec) -> list[Path]:
    """Return the files of an earlier call with this `output`, or raise if another file is there."""
    from foldcast.library.trajectory import Trajectory

    volume, replaceable = get_output_paths(output)[0], []
    if output.exists():
        is_listed = (
            output.parent.name == layout.CASES and output.parent.with_name(layout.LIBRARY).exists()
        )
        if is_listed or STORED_NAME_PATTERN.fullmatch(output.name):
            raise FoldcastError(f"{output} is a finished case of a study: choose another --output")
        try:
            has_volume = Trajectory(output).parameters["volume_frames"] and volume.exists()
        except FoldcastError as error:
            raise FoldcastError(f"{error}. It is not replaced: choose another --output") from error
        replaceable = [volume, output] if has_volume else [output]
    staged_path = output.with_name(f".{output.name}.work") / hash_spec(spec) / "case.vtkhdf"
    if (
        spec.volume_frames
        and volume.exists()
        and volume not in replaceable
        and not staged_path.exists()
    ):
        raise FoldcastError(f"{volume} is in the way, and is not replaced: choose another --output")
    return replaceable
