"""Atomic file writes, content hashes and JSON cache files."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from foldcast.errors import FoldcastError


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to, and rename it to `path` on success.

    The temporary path is a sibling with the same suffix. Its name is fixed, so a rerun overwrites
    the partial file of a killed writer. Missing parent directories are created.

    Raises:
        FoldcastError: An OSError occurred, in the `with` block or in the rename.
    """
    temporary_path = path.with_name(f".partial-{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary_path
            with temporary_path.open("rb+") as file:
                os.fsync(file.fileno())
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise FoldcastError(f"cannot write {path}: {cause}") from error


def write_text(path: Path, text: str) -> None:
    """Write `text` to `path` atomically, as UTF-8."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def hash_file(path: Path) -> str:
    """Return "sha256:" and the first 16 hexadecimal digits of the hash of the file at `path`."""
    return "sha256:" + compute_sha256(path)[:16]


def compute_sha256(path: Path) -> str:
    """Return the hexadecimal SHA-256 of the file at `path`."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise FoldcastError(f"cannot read {path}: {error.strerror}") from error


def hash_json(data: object) -> str:
    """Return the first 16 hexadecimal digits of the SHA-256 of `data`, as JSON with sorted keys."""
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:16]


def read_json_cache(path: Path) -> dict[str, Any]:
    """Return the JSON object at `path`, or {} if the file is missing or corrupt."""
    try:
        return dict(json.loads(path.read_bytes()))
    except OSError, ValueError, TypeError:
        return {}


def write_json_cache(path: Path, entries: dict[str, Any]) -> None:
    """Write `entries` to `path` as JSON. A failure is ignored, since the file is only a cache."""
    with suppress(FoldcastError):  # The directory may be read-only.
        write_text(path, json.dumps(entries))
