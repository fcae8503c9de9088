"""The time of `foldcast simulate` against that of another checkout, in one run.

    python benchmarks/baseline.py CHECKOUT DATA [default] [hemisphere]

CHECKOUT holds the other version's files, as from `git archive 2b3f59a`. Each command runs on one
core, after a small case has filled both versions' caches of compiled code.
"""

import os
import sys
import tempfile
from pathlib import Path

from solver import FOLDCAST, run_timed_command

from foldcast.library.trajectory import Trajectory

HEMISPHERE = "fetal-crl/surfaces/week29.left.wm.surf.gii"
WARM_UP = ["--radius=4", "--thickness=1.5", "--frames=2", "--skull-growth=0.3"]


def list_cases(data_directory: Path) -> dict[str, list[str]]:
    """Return the options of each case. The hemisphere has 2 million linear draft tetrahedra."""
    hemisphere = [
        *(f"--surface={data_directory / HEMISPHERE}", "--thickness=1.1", "--resolution=draft"),
        *("--growth=1.25", "--core-growth=0.1", "--skull-growth=0.31", "--element-budget=4000000"),
    ]
    return {"default": ["--thickness=1.63"], "hemisphere": hemisphere}


def time_simulation(checkout: Path, options: list[str], output: Path) -> float:
    """Run `foldcast simulate` from the sources in `checkout`, and return its CPU seconds."""
    os.environ["PYTHONPATH"] = str(checkout / "src")
    return run_timed_command([*FOLDCAST, "simulate", *options, "-o", output])[1]


def main(baseline: str, data_directory: str, *names: str) -> None:
    checkouts = {"this": Path(__file__).resolve().parents[1], "baseline": Path(baseline).resolve()}
    cases = list_cases(Path(data_directory))
    with tempfile.TemporaryDirectory() as directory:
        outputs = {label: Path(directory, f"{label}.vtkhdf") for label in checkouts}
        for label, checkout in checkouts.items():
            for resolution in ("draft", "standard"):
                time_simulation(checkout, [*WARM_UP, f"--resolution={resolution}"], outputs[label])
        for name in names or cases:
            seconds = {}
            for label, checkout in checkouts.items():
                seconds[label] = time_simulation(checkout, cases[name], outputs[label])
                summary = Trajectory(outputs[label]).summary
                print(
                    f"{name}, {label}: {seconds[label]:.0f} s, {summary['tetrahedra']:,} "
                    f"tetrahedra, index {summary['gyrification_index']:.3f}",
                    flush=True,
                )
            print(f"{name}: {seconds['this'] / seconds['baseline']:.2f} of the time", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
