"""A disk cache of the few numbers that planning needs from a segmentation.

Reconstructing one takes up to a minute, and each process of a study plans all its cases again.
"""

from collections.abc import Callable
from pathlib import Path

from foldcast.config.mesh import ReadSettings
from foldcast.io.cache_directory import get_cache_directory
from foldcast.io.files import hash_file, hash_json, read_json_cache, write_json_cache
from foldcast.scans.formats.file_types import is_volume
from foldcast.version import get_version


def load_scan_figure(
    name: str, paths: list[Path], reading: ReadSettings, compute: Callable[[], float]
) -> float:
    """Return `compute()`, from the user's cache if any of the files `paths` is a label volume.

    Args:
        name: What the figure is. With the files' contents, `reading` and foldcast's version, it
            must determine the result.
        paths: The scans that `compute` reads.
        reading: How it reads them.
        compute: Computes the figure.
    """
    if not (all(map(Path.is_file, paths)) and any(map(is_volume, paths))):
        return compute()
    contents = [hash_file(path) for path in (*paths, reading.scheme_file) if path]
    key = hash_json([name, get_version(), contents, [*map(str, paths)], reading.model_dump_json()])
    file = get_cache_directory() / "foldcast" / "scans" / f"{key}.json"
    if not isinstance(value := read_json_cache(file).get(name), float):
        write_json_cache(file, {name: (value := float(compute()))})
    return value
