"""Run every Python example in the documentation, on synthetic files with the names that it uses."""

import re
from pathlib import Path

import h5py
import pandas as pd
import pytest

from foldcast.scans.formats.gifti_writer import write_surface

from .atlas.brains import create_brain
from .learning.conftest import write_case
from .scans.segmentations import create_phantom

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("config/*.md")]
# tests/workflow runs the Snakefile example, which is not plain Python. tests/growth, tests/learning
# and tests/library run those of the pages that only define classes.
CLASS_PAGES = ("own-physics", "own-networks", "benchmark")
EXAMPLES = {
    f"{page.stem}-{index}": code
    for page in sorted(PAGES)
    for index, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S))
    if not re.search(r"^rule \w+:", code, re.MULTILINE) and page.stem not in CLASS_PAGES
}


@pytest.fixture(scope="module")
def example_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("examples")
    phantom = create_phantom(1.5)
    # The run time of a reconstruction is proportional to the surface's area.
    for name, scale in {"sub-01_dseg": 0.6, "week24": 0.6, "week30": 0.78}.items():
        affine = phantom.affine * [[scale], [scale], [scale], [1]]
        type(phantom)(phantom.dataobj, affine).to_filename(directory / f"{name}.nii.gz")
    write_surface(directory / "week28.wm.surf.gii", create_brain(28, edge_mm=2), "left")
    with h5py.File(write_case(directory / "case.vtkhdf", frames=2), "a") as file:
        file["VTKHDF/PointData"].create_dataset("stress", (len(file["VTKHDF/Points"]), 6), "f4")
    results = directory / "results" / "demo"
    results.mkdir(parents=True)
    paths = [write_case(results / f"{seed}.vtkhdf", seed=seed, frames=3) for seed in range(4)]
    columns = {"case": [path.stem for path in paths], "file": [path.name for path in paths]}
    table = pd.DataFrame(columns).assign(status="done", shape="sphere", thickness_mm=1.2)
    table.assign(seed=range(4)).to_csv(results / "library.csv", index=False)
    return directory


def test_examples_found():
    assert {"api-0", "dataset-0", "forecasting-0", "measuring-0"} <= set(EXAMPLES)


@pytest.mark.slow
@pytest.mark.parametrize("name", EXAMPLES)
def test_example_runs(name, example_directory, monkeypatch, capsys):
    monkeypatch.chdir(example_directory)
    exec(compile(EXAMPLES[name], name, "exec"), {"__name__": "__main__"})
    output = capsys.readouterr().out
    assert output.strip()
    assert not re.search(r"\bnan\b", output)
    if name == "dataset-0":
        assert 0 < float(output.split()[-1]) < 1
