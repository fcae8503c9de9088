"""The runs of `foldcast simulate` that grown.py scores, cached in results/grown."""

import os
import subprocess
import sys
from pathlib import Path

import brains
from forecasts import ROOT

from foldcast.library.trajectory import Trajectory
from foldcast.scans.formats.gifti_writer import write_surface

RUN_DIRECTORY = ROOT / "results" / "grown"
SIDE = "right"  # Settings were chosen on left sides.
# A process's peak memory starts from its parent's, so a small one starts the command.
LAUNCHER = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def get_scan_options(data: Path, atlas: str, age: int, kind: str) -> dict[str, object]:
    """Return the options that read a "segmentation", or a file of its surface of another `kind`."""
    if kind == "segmentation":
        return {"surface": brains.list_label_volumes(data, atlas)[age], "hemisphere": SIDE}
    path = RUN_DIRECTORY / f"{atlas}-{age}.{kind}.surf.gii"
    if not path.exists():
        scan = brains.load_fetal_scan(data, atlas, SIDE, age)
        write_surface(path, scan.shapes[kind].surface, SIDE)
    return {"surface": path}


def simulate_cached(name: str, options: dict[str, object]) -> Trajectory:
    """Run `foldcast simulate` on one core and record its cost, unless `name` is cached."""
    path = RUN_DIRECTORY / f"{name}.vtkhdf"
    if not path.exists():
        print(name, flush=True)
        flags = [f"--{key}={value}" for key, value in (options | {"output": path}).items()]
        command = [sys.executable, "-c", LAUNCHER, sys.executable, "-m", "foldcast", "simulate"]
        start = sum(os.times()[2:4])
        output = subprocess.check_output([*command, *flags], text=True)
        path.with_suffix(".log").write_text(f"{output}{sum(os.times()[2:4]) - start}\n")
    return Trajectory(path)


def read_cost(name: str) -> tuple[float, float]:
    """Return the CPU seconds of the run `name`, and its largest process's peak memory in GB."""
    *_, kilobytes, seconds = (RUN_DIRECTORY / f"{name}.log").read_text().split()
    return float(seconds), int(kilobytes) / 2**20
