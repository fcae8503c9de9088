"""A closed cortical surface as a simulation domain."""

from collections.abc import Callable
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path

import numpy as np

from foldcast.config.mesh import ReadSettings
from foldcast.errors import FoldcastError
from foldcast.meshing.scan_figures import load_scan_figure
from foldcast.meshing.solid import EnclosedSolid
from foldcast.scans.formats.file_types import is_volume
from foldcast.scans.formats.unit_detection import get_size_warning
from foldcast.scans.options import SCHEMES, ReadOptions
from foldcast.scans.read import Scan, read_scan
from foldcast.surface.mesh import Surface
from foldcast.surface.topology import label_components, remove_islands

# Animal brains and test shapes are smaller than human brains, but lie within these limits.
EXTENT_LIMITS_MM = (0.5, 2000)


class ScanSolid(EnclosedSolid):
    """The solid inside a scan. The file is read lazily, so the solver's ranks never read it."""

    def load_scan(self) -> Scan:
        """Read the spec's surface through `read_closed_scan`."""
        if self.spec.surface is None:
            raise FoldcastError("a scan needs its surface")
        return read_closed_scan(self.spec.surface, self.spec.reading)

    def load_surface(self) -> Surface:
        return self.load_scan().surface

    def compute_area(self) -> float:
        return self._load_figure("area", super().compute_area)

    def compute_volume(self) -> float:
        return self._load_figure("volume", super().compute_volume)

    def has_onset(self) -> bool:
        return False

    def _load_figure(self, name: str, compute: Callable[[], float]) -> float:
        return load_scan_figure(
            name, [*filter(None, [self.spec.surface])], self.spec.reading, compute
        )


def convert_read_options(options: ReadOptions) -> ReadSettings:
    """Convert `options` to the settings model that a MeshSpec stores."""
    options_by_name = asdict(options)
    if options.scheme not in (None, *SCHEMES):
        options_by_name["scheme_file"] = options_by_name.pop("scheme")
    return ReadSettings(**options_by_name)


def convert_read_settings(reading: ReadSettings) -> ReadOptions:
    """Invert `convert_read_options`."""
    options_by_name = dict(reading)
    options_by_name["scheme"] = options_by_name.pop("scheme_file") or reading.scheme
    return ReadOptions(**options_by_name)


@lru_cache(maxsize=6)
def _read_scan_cached(path: Path, reading: ReadSettings, modification_time: int) -> Scan:
    if reading.kind and path.is_file() and is_volume(path):  # All kinds share one reconstruction.
        scan = _read_scan_cached(path, reading.model_copy(update={"kind": None}), modification_time)
        if scan.cortex:
            return scan.as_kind(reading.kind)
    return read_scan(path, convert_read_settings(reading))


def read_closed_scan(path: Path, reading: ReadSettings) -> Scan:
    """Read the scan at `path` with the options `reading`, cached by modification time.

    Raises:
        FoldcastError: The surface is open, has several large components, or cannot be in mm.
    """
    scan = _read_scan_cached(path, reading, path.stat().st_mtime_ns if path.exists() else 0)
    if not scan.repaired.is_closed:
        raise FoldcastError(
            f"{path} cannot be grown: it has {scan.repaired.open_edge_count} open edges"
        )
    if (component_count := label_components(remove_islands(scan.surface)).max() + 1) > 1:
        raise FoldcastError(f"{path} is in {component_count} pieces: choose one hemisphere to grow")
    if not EXTENT_LIMITS_MM[0] < np.ptp(scan.surface.points, axis=0).max() < EXTENT_LIMITS_MM[1]:
        raise FoldcastError(f"{path} cannot be grown. {get_size_warning(scan.surface)}")
    return scan
