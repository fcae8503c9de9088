"""`simulate_growth`, the Python interface to `foldcast simulate`."""

from __future__ import annotations

import difflib
import os
import shutil
import tempfile
import weakref
from contextlib import ExitStack
from dataclasses import fields
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from foldcast.config.base import Device
from foldcast.config.simulation import SimulationSettings, SimulationSpec
from foldcast.errors import FoldcastError
from foldcast.io.output_directory import lock_output_directory
from foldcast.io.output_locks import lock_output_file
from foldcast.library.layout import get_report_directory
from foldcast.scans.options import ReadOptions, as_path
from foldcast.simulate.case_runner import reserve_device, run_case
from foldcast.simulate.options import FITTING_OPTIONS, resolve_simulation_spec

if TYPE_CHECKING:
    from foldcast.library.trajectory import Trajectory

READ_KEYWORDS = tuple(field.name for field in fields(ReadOptions))
KEYWORDS = frozenset(
    (
        *("shape", "surface", "thickness", "modulus_ratio", "seed", "imperfection", "ranks"),
        *("device", "radius", "patch_width", "resolution", "element_budget", *FITTING_OPTIONS),
        *("mesh", "plate_depth", "elements_through_cortex"),
        *(*SimulationSettings.model_fields, *READ_KEYWORDS),
    )
)
"""The options of `foldcast simulate`. `scheme` is a scan's label scheme, as it is there."""
_PATH_KEYWORDS = (
    "surface",
    "mesh",
    "target",
    "growth_from",
    "growth_fields",
    "thickness_map",
    "growth_map",
    "late_growth_map",
)
_SPEC_NAMES = {"thickness": "thickness_mm", "radius": "radius_mm"}


def simulate_growth(output: str | os.PathLike[str] | None = None, **settings: Any) -> Trajectory:
    """Grow a shape, a scan or a user's tetrahedra until it folds, and return the trajectory.

    Args:
        output: The .vtkhdf file to write. After an interruption, the same call resumes. With None,
            the file is temporary, and is deleted when the returned object is. Fitted growth also
            writes maps and a page into the directory `<name>.report` beside a named file.
        settings: The options of `foldcast simulate` with underscores, such as `thickness=1.2` in mm
            and `modulus_ratio=2`. None selects an option's default.

    Raises:
        FoldcastError: A setting or an input file is invalid, or the simulation fails.
    """
    for name in sorted(settings.keys() - KEYWORDS):
        hints = [
            f": did you mean {match}?" for match in difflib.get_close_matches(name, KEYWORDS, 1)
        ]
        raise FoldcastError(f"simulate_growth has no setting {name!r}{''.join(hints)}")
    if output is not None:
        return _simulate_to_file(as_path(output), settings, has_report=True)
    with ExitStack() as cleanup:
        directory = tempfile.mkdtemp(prefix="foldcast-")
        cleanup.callback(shutil.rmtree, directory, ignore_errors=True)
        trajectory = _simulate_to_file(Path(directory, "case.vtkhdf"), settings)
        weakref.finalize(trajectory, cleanup.pop_all().close)
    return trajectory


def _simulate_to_file(
    output: Path, settings: dict[str, Any], has_report: bool = False
) -> Trajectory:
    options: dict[str, Any] = {
        _SPEC_NAMES.get(name, name): as_path(value) if name in _PATH_KEYWORDS else value
        for name, value in settings.items()
        if value is not None
    }
    reading = ReadOptions(**{name: options.pop(name) for name in READ_KEYWORDS if name in options})
    ranks, device = options.pop("ranks", 1), options.pop("device", "cpu")
    if output.suffix != ".vtkhdf":
        raise FoldcastError(f"--output {output} must end in .vtkhdf, for ParaView to open it")
    if not isinstance(ranks, Integral) or ranks < 1:
        raise FoldcastError(f"--ranks must be at least 1, and an integer, not {ranks!r}")
    if device not in get_args(Device):
        raise FoldcastError(f"--device must be cpu or cuda, not {device!r}")
    if device != "cpu" and options.keys() & FITTING_OPTIONS:
        raise FoldcastError("fitted growth does not run on a GPU: leave out --device")
    with lock_output_file(output), reserve_device(device):
        spec = resolve_simulation_spec(reading=reading, **options)
        shape = options.get("shape", "sphere")
        if shape != "sector" and spec.mesh.domain == "sector":
            print(f"a whole {shape} is over the element budget; simulating a sector")
        if spec.is_fitted and has_report:
            return _run_case_with_report(spec, output, int(ranks))
        return run_case(spec, output, int(ranks), device)


def _run_case_with_report(spec: SimulationSpec, output: Path, ranks: int) -> Trajectory:
    from foldcast.simulate.growth_report import save_growth_report

    with lock_output_directory(get_report_directory(output), "simulate") as directory:
        trajectory = run_case(spec, output, ranks)
        save_growth_report(trajectory, directory)
    return trajectory
