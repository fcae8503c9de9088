"""Each network's training on a GPU against one core, with the default settings.

    python benchmarks/devices.py TRAJECTORY...

Examples are generated on the CPU in both cases, so their time is reported separately.
"""

import sys
import time
from itertools import islice
from pathlib import Path

import torch
from torch_geometric.data import Batch
from verification_cases import format_table

from foldcast.config.learning import LearningSettings, TrainingSpec
from foldcast.learning.models.weights import build_network
from foldcast.learning.training.batch_stream import count_buffer_batches, iter_batches
from foldcast.learning.training.trainer import Trainer

WARM_UP_STEPS = 8


def generate_batches(spec: TrainingSpec, paths: list[Path]) -> tuple[list[Batch], float]:
    """Return a buffer of batches from `paths`, after a warm-up buffer, and seconds per batch."""
    network = build_network(spec)
    count = count_buffer_batches(network) * network.echo_factor
    stream = iter_batches(network, paths, spec.settings.patches, seed=0, noisy=True)
    list(islice(stream, count))
    start, examples = time.perf_counter(), list(islice(stream, count))
    return examples, (time.perf_counter() - start) / count


def time_training_steps(
    spec: TrainingSpec, examples: list[Batch], device: str
) -> tuple[float, float]:
    """Train on `examples` on `device`. Return the seconds per step and the mean training error."""
    trainer, copies = Trainer(spec, torch.device(device)), [batch.clone() for batch in examples]
    trainer.network.calibrate_scales(copies[0].clone().to(device))
    for batch in copies[:WARM_UP_STEPS]:
        trainer.run_step(batch)
    start = time.perf_counter()
    for batch in copies[WARM_UP_STEPS:]:
        trainer.run_step(batch)
    seconds = (time.perf_counter() - start) / (len(copies) - WARM_UP_STEPS)
    return seconds, trainer.run_validation([]).training_error


def format_row(name: str, spec: TrainingSpec, paths: list[Path]) -> list[str]:
    """Return the table row of the network `name`, trained on the trajectories in `paths`."""
    examples, generation_seconds = generate_batches(spec, paths)
    (cpu, cpu_error), (gpu, gpu_error) = (
        time_training_steps(spec, examples, device) for device in ("cpu", "cuda")
    )
    times = (f"{1e3 * seconds:.1f}" for seconds in (generation_seconds, cpu, gpu))
    ratio = (generation_seconds + cpu) / (generation_seconds + gpu)
    change = gpu_error / cpu_error - 1
    return [name.removesuffix("-seed0"), *times, f"{ratio:.1f}", f"{change:+.2%}"]


if __name__ == "__main__":
    torch.set_num_threads(1)
    paths = [Path(argument) for argument in sys.argv[1:]]
    trainings = LearningSettings(models=("authors_pt", "invariant", "pt")).create_training_specs()
    header = "Network | Examples (ms) | Step on a core | Step on the GPU | Ratio | Change in error"
    print(torch.cuda.get_device_name())
    print(format_table(header, [format_row(name, spec, paths) for name, spec in trainings.items()]))
