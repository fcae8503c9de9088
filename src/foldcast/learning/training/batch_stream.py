"""Training batches, streamed from trajectory files through a shuffle buffer."""

from collections.abc import Iterator, Sequence
from itertools import count, islice
from pathlib import Path

import numpy as np
from torch_geometric.data import Batch, Data

from foldcast.errors import FoldcastError
from foldcast.learning.models.base import Network
from foldcast.library.dataset import Frames

# A longer training uses a larger shuffle buffer, which mixes more frames.
MIN_BUFFER_BATCHES, MAX_BUFFER_BATCHES, MIN_BUFFER_REFILLS = 16, 128, 8


def count_buffer_batches(network: Network) -> int:
    """Return the size of the shuffle buffer for `network`, in batches."""
    batch_count = network.settings.steps // (MIN_BUFFER_REFILLS * network.echo_factor)
    return min(max(batch_count, MIN_BUFFER_BATCHES), MAX_BUFFER_BATCHES)


def iter_batches(
    network: Network,
    paths: Sequence[Path],
    batch_size: int,
    seed: int,
    *,
    first_step: int = 0,
    noisy: bool = False,
) -> Iterator[Batch]:
    """Yield batches indefinitely. Batch n depends only on `seed` and n, so training can resume.

    Memory holds one frame and one shuffle buffer, whatever the library's size.

    Args:
        network: The network that samples the examples.
        paths: The trajectory files.
        batch_size: The number of patches in a batch.
        seed: The seed of the stream.
        first_step: The index of the first batch to yield.
        noisy: Whether to add training noise and to repeat each buffer `echo_factor` times.
    """
    echo_factor, batch_count = network.echo_factor if noisy else 1, count_buffer_batches(network)
    first_buffer, skipped = divmod(first_step, batch_count * echo_factor)
    library = Frames(paths)

    def iter_buffer(index: int) -> Iterator[Batch]:
        rng = np.random.default_rng([seed, index])
        examples = _sample_examples(network, library, batch_count * batch_size, rng, noisy)
        for _ in range(echo_factor):
            for indices in rng.permutation(batch_count * batch_size).reshape(
                batch_count, batch_size
            ):
                yield Batch.from_data_list([examples[i] for i in indices])

    stream = (batch for index in count(first_buffer) for batch in iter_buffer(index))
    yield from islice(stream, skipped, None)


def sample_batch(network: Network, paths: Sequence[Path], batch_size: int, seed: int) -> Batch:
    """Return one batch of `batch_size` patches of the files `paths`, without training noise."""
    rng = np.random.default_rng(seed)
    return Batch.from_data_list(
        _sample_examples(network, Frames(paths), batch_size, rng, noisy=False)
    )


def _sample_examples(
    network: Network, library: Frames, example_count: int, rng: np.random.Generator, noisy: bool
) -> list[Data]:
    per_frame = network.patches_per_frame
    cases = np.sort(rng.integers(len(library.cases), size=-(-example_count // per_frame)))
    graphs = (
        graph
        for case in cases.tolist()
        for graph in network.sample_examples(library.trajectory(case), per_frame, rng, noisy=noisy)
    )
    examples = [Data(**vars(graph)) for graph in islice(graphs, example_count)]
    if len(examples) < example_count:
        raise FoldcastError(
            f"{type(network).__name__}.sample_examples must yield count={per_frame} examples"
        )
    return examples
