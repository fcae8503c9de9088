"""The intermediate HDF5 file of raw frames, from which a trajectory is extracted."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from foldcast.io.hdf5 import create_hdf5, open_hdf5

RawFrame = dict[str, NDArray]
"""The scalars `alpha`, `min_jacobian`, `elastic_energy` and `thickness_mm`, and the surface's
`points`, `interface`, `stress`, `stretches`, `energy`, `contact_pressure` and `growth`. With volume
frames, it also has `volume_points` and `volume_stress`, and with growth fields, their
`MAP_NAMES`."""


def quantise_values(values: NDArray, max_step: float) -> NDArray[np.float32]:
    """Round to multiples of the largest power of two up to `max_step`, which compress well."""
    step = 2.0 ** np.floor(np.log2(max_step))
    return (np.rint(values / step) * step).astype(np.float32)


def write_raw_frames(
    path: Path,
    frames: Iterable[RawFrame],
    frame_count: int,
    constants: dict[str, NDArray],
    **metadata: Any,
) -> None:
    """Write a raw frames file atomically, holding one frame in memory at a time.

    Args:
        path: The file to write.
        frames: Each array becomes a dataset with a leading axis of length `frame_count`.
        frame_count: The number of items in `frames`.
        constants: Datasets with no frame axis, such as the triangles.
        metadata: Values to store as JSON attributes.
    """
    with create_hdf5(path) as file:
        file.attrs.update({name: json.dumps(value) for name, value in metadata.items()})
        file.update(constants)
        for index, frame in enumerate(frames):
            for name, values in frame.items():
                file.require_dataset(name, (frame_count, *values.shape), values.dtype)[index] = (
                    values
                )


@contextmanager
def open_raw_frames(path: Path) -> Iterator[tuple[h5py.File, dict[str, Any]]]:
    """Yield an open raw frames file and its decoded metadata."""
    with open_hdf5(path, "file of frames") as file:
        yield file, {name: json.loads(text) for name, text in file.attrs.items()}
