"""Designs that grow scans between ages."""

import pytest

from foldcast.config.load import dump_study
from foldcast.errors import FoldcastError
from foldcast.study.plan.grid import expand_grid

from .small_study import write_ball

SCANS = """
mesh: {resolution: draft}
scans:
  a: {surface: a.obj, age: 23, to: 32, thickness_mm: 3}
  b: {surface: b.obj, age: 29, to: 40, thickness_mm: 3}
"""


@pytest.fixture(autouse=True)
def _write_scans(tmp_path):
    write_ball(tmp_path / "a.obj", 20)
    write_ball(tmp_path / "b.obj", 25)


def list_identities(study):
    return {case.identity for case in expand_grid(study).values()}


def test_scans_take_grid_seeds(load):
    study = load(SCANS + "  c: {surface: a.obj, age: 23, to: 26, seed: 7}\ngrid: {seeds: [0, 4]}")
    cases = expand_grid(study)
    assert {name: (case.spec.weeks, case.spec.seed) for name, case in cases.items()} == {
        "scan-a-s0": ((23, 32), 0),
        "scan-a-s4": ((23, 32), 4),
        "scan-b-s0": ((29, 40), 0),
        "scan-b-s4": ((29, 40), 4),
        "scan-c": ((23, 26), 7),
    }
    assert [cases[f"scan-{name}-s0"].spec.modulus_ratio for name in "ab"] == [1, 4]
    assert len({case.mesh_name for case in cases.values()}) == 3
    assert list_identities(load(dump_study(study))) == list_identities(study)


def test_larger_design_keeps_cases(load):
    vary = "{scans.*.thickness_mm: [3, 4], simulation.excess_growth: [0.5, 1], seed: [0, 1]}"
    larger = load(SCANS + f"grid: {{vary: {vary}}}")
    assert len(list_identities(larger)) == 16
    assert list_identities(load(SCANS)) < list_identities(larger)


def test_settings_reach_only_their_cases(load):
    law = "  law: {surface: a.obj, thickness_mm: 3}\nlearning: false\ngrid: {thickness_mm: 1.5}\n"
    plain, excess, growth = (
        expand_grid(load(SCANS + law + f"simulation: {{{setting}}}"))
        for setting in ("", "excess_growth: 0.5", "growth: 0.5")
    )
    fitted = {"scan-a-s0", "scan-b-s0"}
    assert {name for name in plain if plain[name].identity != excess[name].identity} == fitted
    assert {name for name in plain if plain[name].identity == growth[name].identity} == fitted


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("  c: {surface: a.obj, age: 23}", "scans.c: .* age and to"),
        ("  c: {surface: a.obj, age: 30, to: 25}", "scans.c: age 30 to 25"),
        ("  c: {surface: a.obj}", "scans.c: .* thickness_mm"),
        ("  c: {mesh: a.obj, age: 23, to: 25}", "need a surface"),
        ("simulation: {core_growth: 0.5}", "leave out core_growth"),
        ("execution: {device: cuda}", "CPU only"),
    ],
)
def test_invalid_scan_rejected(load, text, cause):
    with pytest.raises(FoldcastError, match=cause):
        expand_grid(load(SCANS + text))
