"""benchmark.json, which lists a benchmark's cases and checksums, and the reader of a benchmark."""

import json
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel

from foldcast.config.benchmark import ExportSettings
from foldcast.errors import FoldcastError
from foldcast.io.files import compute_sha256, hash_json
from foldcast.library.benchmark.shapes import LabelledShape, read_shapes
from foldcast.library.split import PARTS

FORMAT_VERSION = 1
MANIFEST_NAME = "benchmark.json"
UNSCORED_SPLITS = PARTS[:2]


class BenchmarkCase(BaseModel):
    """One exported case. Its paths are relative to the benchmark's directory."""

    name: str
    split: str
    trajectory: str
    shapes: str
    frame_count: int
    growth_step: float
    """The mean excess growth between its frames, which are a whole number of the source's apart."""
    shape_count: int


class Manifest(BaseModel):
    """The contents of benchmark.json."""

    format_version: int = FORMAT_VERSION
    name: str
    foldcast_version: str
    settings: ExportSettings
    cases: list[BenchmarkCase]
    sha256: dict[str, str]
    """The digest of each case's files, by relative path."""

    @property
    def identity(self) -> str:
        """A hash of the files and their splits. Only scores with equal ones are comparable."""
        return hash_json([self.sha256, [[case.trajectory, case.split] for case in self.cases]])

    @property
    def splits(self) -> list[str]:
        """The names of the splits that have cases, with those out of distribution last."""
        names = {case.split for case in self.cases}
        first = [name for name in PARTS if name in names]
        return first + sorted(names.difference(first))


class Benchmark:
    """The files that `foldcast export` wrote in `directory`.

    Raises:
        FoldcastError: It is no benchmark, or has a newer format.
    """

    def __init__(self, directory: Path | str) -> None:
        self.directory = Path(directory).expanduser()
        path = self.directory / MANIFEST_NAME
        try:
            fields = json.loads(path.read_bytes())
            if (version := fields["format_version"]) > FORMAT_VERSION:
                raise FoldcastError(f"{path} has format version {version}: upgrade foldcast")
            self.manifest = Manifest.model_validate(fields)
        except OSError as error:
            raise FoldcastError(
                f"cannot read {path}: {error.strerror}; give a directory from `foldcast export`"
            ) from error
        except (ValueError, KeyError, TypeError) as error:
            raise FoldcastError(f"{path} is damaged: export the benchmark again") from error

    def verify_files(self) -> None:
        """Raise FoldcastError unless every case's files have their recorded checksums."""
        for name, digest in self.manifest.sha256.items():
            path = self.directory / name
            if not path.is_file() or compute_sha256(path) != digest:
                raise FoldcastError(
                    f"{path} is missing, or differs from its checksum in {MANIFEST_NAME}: "
                    "copy or export the benchmark again"
                )

    def list_cases(self, split: str) -> list[BenchmarkCase]:
        """Return the cases of `split`."""
        return [case for case in self.manifest.cases if case.split == split]

    def list_trajectories(self, split: str) -> list[Path]:
        """Return the trajectory files of `split`."""
        return [self.directory / case.trajectory for case in self.list_cases(split)]

    def iter_shapes(self, split: str) -> Iterator[tuple[str, LabelledShape]]:
        """Yield the name and the content of each sample of the inference task in `split`."""
        for case in self.list_cases(split):
            for index, shape in enumerate(read_shapes(self.directory / case.shapes)):
                yield f"{Path(case.shapes).stem} shape {index}", shape
