"""The frame loop of one case: advance, validate, retry with smaller steps, and checkpoint."""

import time
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foldcast.config.simulation import SimulationSpec
from foldcast.growth.backends.cpu.backend import CpuBackend
from foldcast.growth.backends.cpu.communicator import CollectiveError, Communicator
from foldcast.growth.backends.cuda.client import GpuClient
from foldcast.growth.backends.state import SolverState
from foldcast.growth.postprocess.frames import FrameBuilder
from foldcast.growth.postprocess.raw_frames import write_raw_frames
from foldcast.growth.solver.checkpoint import Checkpoint, CheckpointStore
from foldcast.growth.solver.cuda_relaxation import CudaRelaxation
from foldcast.growth.solver.onset import FoldEvents
from foldcast.growth.solver.relaxation import DynamicRelaxation, StopRequestedError
from foldcast.growth.solver.step_schedule import StepSchedule
from foldcast.growth.version import SOLVER_VERSION
from foldcast.io.files import hash_file
from foldcast.io.hdf5 import open_hdf5
from foldcast.io.provenance import collect_provenance
from foldcast.surface.mesh import Surface
from foldcast.surface.search.self_intersection import find_self_intersections

SUBDIVISIONS = (1, 2, 4, 8)  # of the time step, tried in turn until a frame is valid
PROGRESS_INTERVAL_SECONDS = 2.0


class Simulation:
    """One case from alpha 0 to `spec.growth`. Construction and `run_to_end` are collective.

    With a `gpu`, the steps run there, and `comm` must be a `SerialCommunicator`.
    """

    def __init__(
        self,
        comm: Communicator,
        spec: SimulationSpec,
        mesh_file: Path,
        checkpoint_directory: Path,
        gpu: GpuClient | None = None,
    ) -> None:
        self._start_time = self._checkpoint_time = self._report_time = time.monotonic()
        self._comm, self._spec, self._mesh_file = comm, spec, mesh_file
        self._provenance = comm.run_on_root(self._collect_provenance)
        # The package version changes with every commit, and must not invalidate a checkpoint.
        identity = {key: value for key, value in self._provenance.items() if key != "foldcast"}
        self._backend = CpuBackend(comm, spec, mesh_file)
        if spec.growth_fields and (gpu or self._backend.model.response is not None):
            raise CollectiveError(
                "growth_fields need device cpu, since the GPU's steps cannot update them"
                if gpu
                else "growth_fields cannot be combined with a growth_law that has compute_rate"
            )
        # The model's repr hashes its code, which a user may change without raising the version.
        self._store = CheckpointStore(
            checkpoint_directory,
            [spec.model_dump(mode="json"), identity, repr(self._backend.model)],
        )
        self._device_name = gpu.device_name if gpu else "cpu"
        self.relaxation = (
            CudaRelaxation(self._backend, gpu) if gpu else DynamicRelaxation(self._backend)
        )
        self._frames = FrameBuilder(self._backend)
        self._schedule = StepSchedule(spec, self.relaxation.response_rate)
        self._initial_index, self._events = self._frames.compute_gyrification_index(), FoldEvents()
        self._alphas = np.linspace(0, spec.growth, spec.frames + 1).tolist()
        self._earlier_attempts: list[dict[str, Any]] = []
        self._first_frame = self._frame_index = self._step_count = self._retry_count = 0

    def run_to_end(self, output: Path, checkpoint_seconds: float) -> None:
        """Resume from the latest checkpoint, if any, and compute the remaining frames.

        Args:
            output: The raw frames file to write. The checkpoints are deleted afterwards.
            checkpoint_seconds: The minimum wall time between two checkpoints.

        Raises:
            CollectiveError: A frame is invalid at every subdivision, or a stop was requested.
        """
        self._initialise_state()
        stepping_start_time = time.monotonic()
        while self._frame_index < self._spec.frames:
            state = self._backend.state
            try:
                self._compute_next_frame(state)
            except StopRequestedError:
                self._save_checkpoint(state)
                raise CollectiveError(
                    f"stopped at {self._format_progress()}; a rerun resumes there"
                ) from None
            if self._comm.run_on_root(
                lambda: time.monotonic() - self._checkpoint_time >= checkpoint_seconds
            ):
                self._save_checkpoint(self._backend.state)
            self._report_progress(stepping_start_time)
        resolution = self._frames.count_elements_through_cortex()
        constants = {}
        if self._spec.volume_frames:
            constants["cortex_fraction"] = self._frames.gather_cortex_fraction()
        self._comm.run_on_root(lambda: self._write_output(output, constants, resolution))

    def _collect_provenance(self) -> dict[str, Any]:
        with open_hdf5(self._mesh_file, "mesh file") as file:
            mesh_hash = file.attrs["sha256"]
        hashes = {"mesh_sha256": mesh_hash, "map_sha256": [*map(hash_file, self._spec.map_paths)]}
        if self._spec.growth_fields:
            hashes["fields_sha256"] = hash_file(self._spec.growth_fields)
        return collect_provenance("simulate") | hashes | {"solver_version": SOLVER_VERSION}

    def _initialise_state(self) -> None:
        if checkpoint := self._comm.run_on_root(self._store.load_latest):
            self._backend.restore_state(checkpoint.state)
            self._first_frame = self._frame_index = checkpoint.frame_index
            self._earlier_attempts, self._events = checkpoint.attempts, checkpoint.events
            self._log_message(f"resuming from the checkpoint at {self._format_progress()}")
        elif failure := self._try_store_frame(0, self._backend.update_mean_j(0.0)):
            raise CollectiveError(f"the mesh cannot be grown: {failure}")

    def _compute_next_frame(self, initial_state: SolverState) -> None:
        start, end = self._alphas[self._frame_index : self._frame_index + 2]
        for subdivision in SUBDIVISIONS:
            min_j, events = self._advance_with_probes(start, end, subdivision)
            if min_j > 0 and self._spec.ends_at_rest and end == self._alphas[-1]:
                min_j = self._relax_last_frame(end, subdivision)
            failure = self._try_store_frame(self._frame_index + 1, min_j)
            if failure is None:
                self._frame_index, self._events = self._frame_index + 1, events
                return
            self._log_message(f"{failure} before alpha {end:.3g}; retrying with smaller steps")
            self._retry_count += 1
            self._backend.state = initial_state
        raise CollectiveError(
            f"{failure} between alpha {start:.3g} and {end:.3g}, "
            f"even with steps {SUBDIVISIONS[-1]} times smaller"
        )

    def _relax_last_frame(self, alpha: float, subdivision: int) -> float:
        """Come to rest or, if the fitted folds would rearrange there, make up the drag's lag."""
        prescribed = self._backend.prescribed
        if prescribed and prescribed.fields.is_transient:
            shape = prescribed.compute_shape(alpha)
            return self.relaxation.approach_shape(alpha, shape, subdivision)
        return self.relaxation.relax_to_rest(alpha, subdivision)

    def _advance_with_probes(
        self, alpha: float, end: float, subdivision: int
    ) -> tuple[float, FoldEvents]:
        """Advance to `end`, probing for pending events. Return the smallest J and the events."""
        events, min_j = self._events, 1.0
        while alpha < end and min_j > 0:
            is_folded = events.is_folded or not self._schedule.probes
            probe = self._schedule.find_next_probe(alpha, events)
            target = min(probe, end)
            step_count = self._schedule.count_steps(alpha, target, is_folded)
            min_j = self.relaxation.advance_growth(
                alpha, target, step_count, subdivision, has_drag=is_folded
            )
            self._step_count += step_count * subdivision
            if target == probe and min_j > 0:
                events = self._probe_surface(probe, events)
            alpha = target
        return min_j, events

    def _probe_surface(self, alpha: float, events: FoldEvents) -> FoldEvents:
        onset, crease, wrinkles = events
        if not events.is_folded:
            increase = self._frames.compute_gyrification_index() / self._initial_index - 1
            onset, wrinkles = onset.add_probe(alpha, increase), wrinkles.add_probe(alpha, increase)
        if crease.alpha is None:
            crease = crease.add_probe(alpha, self._frames.compute_valley_angle())
        return FoldEvents(onset, crease, wrinkles)

    def _try_store_frame(self, index: int, min_j: float) -> str | None:
        """Store the current state as the frame `index`, or return why it is invalid."""
        if min_j <= 0:
            return "the motion diverged" if np.isinf(min_j) else "an element inverted"
        frame = self._frames.build_frame(self._alphas[index], min_j)
        if self._comm.reduce_any(not all(np.isfinite(values).all() for values in frame.values())):
            return "the motion diverged"
        surface = Surface(frame["points"], self._backend.mesh.surface.triangles)
        if self._comm.reduce_any(
            len(find_self_intersections(_extract_slab(surface, self._comm))) > 0
        ):
            return "the surface passed through itself"
        self._comm.run_on_root(lambda: self._store.write_frame(index, frame))
        return None

    def _list_attempts(self) -> list[dict[str, Any]]:
        current = {
            "ranks": self._comm.size,
            "device": self._device_name,
            "first_frame": self._first_frame,
            "last_frame": self._frame_index,
            "steps": self._step_count,
            "recoveries": self._retry_count,
            "seconds": round(time.monotonic() - self._start_time, 2),
        }
        return [*self._earlier_attempts, current]

    def _save_checkpoint(self, state: SolverState) -> None:
        global_state = self._backend.gather_state(state)
        checkpoint = Checkpoint(
            self._frame_index, global_state, self._list_attempts(), self._events
        )
        self._comm.run_on_root(lambda: self._store.save_checkpoint(checkpoint))
        self._checkpoint_time = time.monotonic()

    def _write_output(
        self, output: Path, constants: dict[str, NDArray], elements_through_cortex: float
    ) -> None:
        with open_hdf5(self._mesh_file, "mesh file") as file:
            names = ["triangles", "tetrahedra"] if self._spec.volume_frames else ["triangles"]
            names += [name for name in ("node_ids", "element_ids") if name in file]
            topology, cell_count = {name: file[name][:] for name in names}, len(file["tetrahedra"])
        attempts, frame_count = self._list_attempts(), len(self._alphas)
        write_raw_frames(
            output,
            map(self._store.read_frame, range(frame_count)),
            frame_count,
            topology | constants,
            parameters=self._spec.model_dump(mode="json"),
            provenance=self._provenance | {"attempts": attempts},
            summary={
                "tetrahedra": cell_count,
                "elements_through_cortex": round(elements_through_cortex, 2),
                "onset_growth": self._events.onset.alpha,
                "crease_growth": self._events.crease.alpha,
                "seconds": round(sum(attempt["seconds"] for attempt in attempts), 2),
            },
        )
        self._store.delete_all()

    def _format_progress(self) -> str:
        index = self._frame_index
        return f"alpha {self._alphas[index]:.3g} (frame {index} of {self._spec.frames})"

    def _report_progress(self, stepping_start_time: float) -> None:
        now, frames_left = time.monotonic(), self._spec.frames - self._frame_index
        if now - self._report_time >= PROGRESS_INTERVAL_SECONDS or frames_left == 0:
            self._report_time = now
            seconds_per_frame = (now - stepping_start_time) / (
                self._frame_index - self._first_frame
            )
            self._log_message(
                f"{self._format_progress()}, {now - self._start_time:.0f} s, "
                f"about {frames_left * seconds_per_frame:.0f} s left"
            )

    def _log_message(self, message: str) -> None:
        if self._comm.rank == 0:
            print(message, flush=True)


def _extract_slab(surface: Surface, comm: Communicator) -> Surface:
    """Return the triangles that overlap this rank's range of x. Intersecting ones share a range."""
    x = surface.points[:, 0]
    low, high = np.quantile(x, np.array([comm.rank, comm.rank + 1]) / comm.size)
    corners = x[surface.triangles.T]
    overlaps = (corners.max(axis=0) >= low) & (corners.min(axis=0) <= high)
    return Surface(surface.points, surface.triangles[overlaps])
