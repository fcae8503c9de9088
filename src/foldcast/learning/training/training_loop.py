"""The training loop: from trajectories to a weights file, with progress reports and checkpoints."""

import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from threading import Event

import numpy as np
import torch

from foldcast.config.learning import TrainingSpec
from foldcast.errors import FoldcastError
from foldcast.io.files import hash_file, hash_json
from foldcast.io.provenance import collect_provenance
from foldcast.learning.data.split import DataSplit, split_cases
from foldcast.learning.models.base import LatentNetwork
from foldcast.learning.models.latent_space import LatentSpace
from foldcast.learning.models.metadata import ModelMetadata, TrainingProgress
from foldcast.learning.models.weights import TrainedModel, save_model
from foldcast.learning.training.batch_stream import count_buffer_batches, iter_batches, sample_batch
from foldcast.learning.training.checkpoints import TrainingCheckpoints
from foldcast.learning.training.trainer import Trainer
from foldcast.learning.training.version import TRAINING_VERSION
from foldcast.library.trajectory import Trajectory

CURVE_POINTS = 20
FIXED_SEED = 2**32  # for validation and calibration patches; above every training seed


def train_model(
    spec: TrainingSpec,
    cases: Sequence[Path] | DataSplit,
    output: Path,
    checkpoint_directory: Path,
    checkpoint_seconds: float = 60.0,
) -> None:
    """Train a network, resuming from a checkpoint of the same settings and data if one exists.

    Args:
        spec: The network, its optimisation settings and the holdout fractions.
        cases: A split, or all trajectory files, which `split_cases` then divides.
        output: The safetensors file to write.
        checkpoint_directory: Where checkpoints are kept until the training completes.
        checkpoint_seconds: The interval between checkpoints.

    Raises:
        FoldcastError: The loss diverged, no case is a sphere, or SIGTERM was received.
    """
    torch.set_num_threads(1)  # sums, and so the weights, depend on the number of threads
    whole_split = cases if isinstance(cases, DataSplit) else split_cases(cases, spec.holdout)
    split = whole_split.select_for_training(spec)
    trainer = Trainer(spec)
    checkpoints = TrainingCheckpoints(checkpoint_directory, _compute_checkpoint_key(spec, split))
    print(
        f"{spec.task} {spec.model}: {len(split.training)} training and {len(split.validation)} "
        f"validation cases, on {trainer.network.device} in {trainer.precision}",
        flush=True,
    )
    if state := checkpoints.load_latest():
        trainer.restore_state(state)
        print(f"resuming from step {trainer.step}", flush=True)
    else:
        batch = sample_batch(
            trainer.network, split.training, count_buffer_batches(trainer.network), FIXED_SEED
        )
        trainer.network.calibrate_scales(batch.to(trainer.network.device))
    _run_steps(trainer, split, checkpoints, checkpoint_seconds)
    network = trainer.network.eval()
    network.load_state_dict(trainer.best_weights)
    if isinstance(network, LatentNetwork) and not spec.snapshots:
        network.latent_space = _fit_latent_space(network, split.training)
    save_model(TrainedModel(network, _build_metadata(trainer, split), trainer.snapshots), output)
    checkpoints.delete_all()


def _fit_latent_space(network: LatentNetwork, paths: Sequence[Path]) -> LatentSpace:
    rng = np.random.default_rng(FIXED_SEED)
    cases = np.resize(rng.permutation(len(paths)), network.settings.latent_frames)
    trajectories = (Trajectory(paths[case]) for case in cases.tolist())
    descriptors = [network.sample_training_descriptor(case, rng) for case in trajectories]
    return LatentSpace.from_descriptors(np.array(descriptors), cases, network.latent_margin)


def _run_steps(
    trainer: Trainer, split: DataSplit, checkpoints: TrainingCheckpoints, interval: float
) -> None:
    """Run the remaining steps, with a checkpoint every `interval` seconds and on SIGTERM."""
    network, spec, first_step = trainer.network, trainer.spec, trainer.step
    steps, batch_size = spec.settings.steps, spec.settings.patches
    held_out = iter_batches(network, split.validation, batch_size, FIXED_SEED)
    validation = list(islice(held_out, count_buffer_batches(network) if split.validation else 0))
    stream = iter_batches(
        network, split.training, batch_size, spec.seed, first_step=first_step, noisy=True
    )
    validation_interval = max(steps // CURVE_POINTS, count_buffer_batches(network))
    start_time = save_time = time.monotonic()
    with _defer_sigterm() as terminated:
        for batch in islice(stream, steps - first_step):
            trainer.run_step(batch)
            if trainer.step % validation_interval == 0 or trainer.step == steps:
                seconds_per_step = (time.monotonic() - start_time) / (trainer.step - first_step)
                _print_progress(trainer.run_validation(validation), steps, seconds_per_step)
            if (stopping := terminated.is_set()) or time.monotonic() - save_time >= interval:
                checkpoints.save_state(trainer.step, trainer.get_state())
                save_time = time.monotonic()
            if stopping:
                raise FoldcastError(f"stopped at step {trainer.step}: the same command resumes")


def _print_progress(progress: TrainingProgress, steps: int, seconds_per_step: float) -> None:
    errors = f"training error {progress.training_error:.4g}"
    if progress.validation_error is not None:
        errors += f", validation error {progress.validation_error:.4g}"
    remaining = seconds_per_step * (steps - progress.step)
    print(f"step {progress.step}/{steps}: {errors}, {remaining:.0f} s left", flush=True)


@contextmanager
def _defer_sigterm() -> Iterator[Event]:
    """Yield an event that SIGTERM sets, so that the signal never interrupts a step."""
    terminated = Event()
    handler = signal.signal(signal.SIGTERM, lambda *_: terminated.set())
    try:
        yield terminated
    finally:
        signal.signal(signal.SIGTERM, handler)


def _compute_checkpoint_key(spec: TrainingSpec, split: DataSplit) -> str:
    """Hash settings, data and version. Device and precision are omitted, so any node can resume."""
    data = [[hash_file(path) for path in paths] for paths in (split.training, split.validation)]
    return hash_json([spec.model_dump_json(), data, TRAINING_VERSION])


def _build_metadata(trainer: Trainer, split: DataSplit) -> ModelMetadata:
    return ModelMetadata(
        spec=trainer.spec,
        training_cases=[path.name for path in split.training],
        validation_cases=[path.name for path in split.validation],
        history=trainer.history,
        chosen_step=trainer.best_progress.step,
        device=trainer.network.device.type,
        precision=trainer.precision,
        provenance=collect_provenance("train"),
    )
