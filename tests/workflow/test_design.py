"""Varied, sampled and listed designs, and the resource requests of their jobs."""

import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foldcast.config.design import apply_overrides
from foldcast.config.load import dump_study, load_study
from foldcast.config.study import Study
from foldcast.errors import FoldcastError
from foldcast.study.plan.grid import expand_grid
from foldcast.study.plan.jobs import JobPlan
from foldcast.study.plan.resources import estimate_resources, plan_evaluations
from foldcast.study.plan.summary import describe_plan
from foldcast.study.store.states import format_library_csv, read_case_states

from .small_study import write_ball

DRAFT = "mesh: {resolution: draft}\n"


def read_library_rows(study: Study) -> list[dict[str, str]]:
    jobs = JobPlan(study)
    return list(csv.DictReader(io.StringIO(format_library_csv(jobs, read_case_states(jobs)))))


def list_case_hashes(study: Study) -> list[str]:
    return [case.identity for case in expand_grid(study).values()]


def test_varied_settings_become_columns(load):
    study = load(
        "grid:\n  thickness_mm: [1, 2]\n"
        "  vary: {simulation.growth: [1, 0.5, 1.0], mesh: {radius_mm: [8, 9]}}"
    )
    actual = {
        (row["thickness_mm"], row["simulation.growth"], row["mesh.radius_mm"])
        for row in read_library_rows(study)
    }
    assert len(actual) == len({row["case"] for row in read_library_rows(study)}) == 8
    for case in expand_grid(study).values():
        assert case.varied == {
            "simulation.growth": case.spec.growth,
            "mesh.radius_mm": case.spec.mesh.radius_mm,
        }


def test_hash_independent_of_design(load):
    plain = load("grid: {thickness_mm: 1.2, seeds: 3}\nsimulation: {growth: 0.5}")
    varied = load("grid: {thickness_mm: 1.2, vary: {simulation.growth: 0.5, grid.seeds: 3}}")
    listed = load("grid: {cases: [{thickness_mm: 1.2, seed: 3, simulation: {growth: 0.5}}]}")
    assert list_case_hashes(plain) == list_case_hashes(varied) == list_case_hashes(listed)


def test_irrelevant_setting_deduplicated(load):
    text = "grid: {shapes: [sphere, plate], thickness_mm: 1, vary: {mesh.radius_mm: [8, 9]}}"
    actual = [
        (row["shape"], row["mesh.radius_mm"]) for row in read_library_rows(load(DRAFT + text))
    ]
    assert actual == [("sphere", "8.0"), ("sphere", "9.0"), ("plate", "")]


def test_log_range_fills_decades(load, tmp_path):
    ranges = "{modulus_ratio: [1, 100, log], simulation.frames: [1, 9, log]}"
    study = load(f"{DRAFT}grid: {{thickness_mm: 1, sample: {{count: 16, ranges: {ranges}}}}}")
    points = list(study.generate_points())
    assert sum(point["modulus_ratio"] < 10 for point in points) == 8
    assert 7 <= sum(point["simulation.frames"] in (1, 2) for point in points) <= 8
    assert list(load(dump_study(study)).generate_points()) == points


def test_patch_follows_each_ratio(load):
    study = load(
        DRAFT + "grid: {shapes: [sector, plate], thickness_mm: 0.1, modulus_ratio: [1, 100]}"
    )
    meshes = [case.spec.mesh for case in expand_grid(study).values()]
    assert [(m.patch_width, m.plate_depth) for m in meshes] == [
        (40, 10),
        (63, 10),
        (40, 10),
        (63, 16),
    ]


def test_class_parameters_vary(load, tmp_path):
    (tmp_path / "cases.csv").write_text("Simulation.Material_Parameters.C01\n0.2\n")
    study = load(
        "simulation: {material: 'a:B', material_parameters: {C01: 0, c2: 1}}\n"
        "grid: {thickness_mm: 1, cases: cases.csv, vary: {simulation.material_parameters.c3: 5}}"
    )
    [point] = study.generate_points()
    actual = apply_overrides(study.simulation, "simulation.", point).material_parameters
    assert actual == {"C01": 0.2, "c2": 1, "c3": 5}


def create_sampled_study(count: int, seed: int = 0, order: int = 1) -> Study:
    ranges = {"thickness_mm": [1, 2], "simulation.growth": [0.5, 1], "simulation.frames": [2, 5]}
    sample = {"count": count, "seed": seed, "ranges": dict(list(ranges.items())[::order])}
    return Study(name="a", mesh={"resolution": "draft"}, grid={"sample": sample})


@pytest.mark.slow
@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.integers(1, 20), st.integers(1, 20), st.integers(0, 2**32 - 1))
def test_larger_sample_keeps_prefix(count, extra_count, seed):
    larger = list_case_hashes(create_sampled_study(count + extra_count, seed, order=-1))
    assert len(larger) == count + extra_count
    assert larger[:count] == list_case_hashes(create_sampled_study(count, seed))


def test_sample_stratified_and_stable():
    specs = [case.spec for case in expand_grid(create_sampled_study(16)).values()]
    assert sorted(int(16 * (spec.mesh.thickness_mm - 1)) for spec in specs) == list(range(16))
    assert sorted(spec.frames for spec in specs) == sorted([2, 3, 4, 5] * 4)
    assert (specs[0].mesh.thickness_mm, specs[0].growth) == (1.3627, 0.9657)
    assert not set(list_case_hashes(create_sampled_study(4, seed=1))) & set(
        list_case_hashes(create_sampled_study(4))
    )


@pytest.mark.parametrize("delimiter", [",", ";", "\t", ", "])
def test_case_table_equals_list(load, tmp_path, delimiter):
    table = "\ufeffShape,Thickness mm,simulation.growth,\r\nsphere,1,0.5,\r\n,,,\r\nplate,2,,\r\n"
    (tmp_path / "cases.csv").write_text(table.replace(",", delimiter), encoding="utf-8")
    study = load(DRAFT + "grid: {cases: cases.csv, seeds: [0, 1]}")
    listed = "[{thickness_mm: 1, simulation.growth: 0.5}, {shape: plate, thickness_mm: 2}]"
    assert list_case_hashes(study) == list_case_hashes(
        load(f"{DRAFT}grid: {{cases: {listed}, seeds: [0, 1]}}")
    )
    assert [row["simulation.growth"] for row in read_library_rows(study)] == [
        "0.5",
        "0.5",
        "1.0",
        "1.0",
    ]
    assert load(dump_study(study)) == study


def test_scan_only_study(load, tmp_path):
    write_ball(tmp_path / "ball.obj")
    text = DRAFT + "scans: {ball: {surface: ball.obj, thickness_mm: 6}}\n"
    assert load(text).learning is None
    assert list(expand_grid(load(text))) == ["scan-ball"]
    study = load(
        text + "grid: {vary: {scans.ball.modulus_ratio: [1, 2], simulation.frames: [2, 3]}}"
    )
    specs = [case.spec for case in expand_grid(study).values()]
    assert [(s.modulus_ratio, s.frames) for s in specs] == [(1, 2), (1, 3), (2, 2), (2, 3)]
    assert load(dump_study(study)).dump_settings() == study.dump_settings()


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        (
            "vary: {growth: [1]}",
            "growth is not a setting that can vary; did you mean simulation.gr",
        ),
        ("vary: {execution.gpu: [true]}", "execution.gpu is not a setting that can vary"),
        ("vary: {simulation.growth: [1, 7]}", "simulation.growth: .* 3, not 7"),
        ("vary: {simulation.growth: []}", "simulation.growth is empty"),
        ("vary: {mesh.radius_mm: [10, 1]}", "at mesh.radius_mm 1.0: thickness 1 mm leaves no core"),
        ("vary: {seeds: [1], grid.seeds: [2]}", "seeds and grid.seeds|grid.seeds and seeds"),
        ("sample: {count: 2, ranges: {simulation.growth: [1, 0.5]}}", "must rise"),
        ("sample: {count: 2, ranges: {imperfection: [0, 0.1, log]}}", "low must be positive"),
        ("sample: {count: 2, ranges: {modulus_ratio: [1, 9, ln]}}", "modulus_ratio.*'log'"),
        ("sample: {count: 2, ranges: {simulation.scheme: [0, 1]}}", "simulation.scheme"),
        ("seeds: [0, 1], cases: [{seed: 2}]", "grid.seeds would be ignored"),
        ("cases: [{seed: 1}, {seed: x}]", "case 2: seed: .* not 'x'"),
        ("cases: absent.csv", "cannot read .*absent.csv"),
        (f"vary: {{seed: {list(range(200))}, simulation.frames: {list(range(1, 99))}}}", "limit"),
    ],
    ids=lambda value: value[:30],
)
def test_invalid_design(load, grid, message):
    with pytest.raises(FoldcastError, match=message):
        expand_grid(load(f"grid: {{thickness_mm: 1, {grid}}}"))


def estimate_two_cases(load, execution: str):
    """Return the resource estimates of a large and a small simulation under `execution`."""
    mesh = "{elements_through_cortex: 3.5, element_budget: 1e7}"
    text = f"grid: {{thickness_mm: [0.25, 1.6]}}\nmesh: {mesh}\n"
    jobs = JobPlan(load(f"{text}execution: {{{execution}}}"))
    return estimate_resources(jobs)["simulate"].values()


def test_requests_double_on_retry(load):
    large, small = estimate_two_cases(load, "")
    assert large.ranks > small.ranks == 1 == large.node_count
    assert large.get_requested_mb(1) > small.get_requested_mb(1)
    assert large.get_requested_mb(3) == pytest.approx(4 * large.get_requested_mb(1), abs=4)
    assert large.get_requested_minutes(3) == 4 * large.get_requested_minutes(1)


def test_multi_node_requests(load):
    assert [estimate.node_count for estimate in estimate_two_cases(load, "node_cores: 8")] == [2, 1]
    large, small = estimate_two_cases(load, "node_memory_mb: 8000")
    assert large.node_count > small.node_count == 1
    assert large.get_requested_mb(1) <= large.get_requested_mb(4) == 8000


@pytest.mark.slow
def test_paper_config_resources():
    study = load_study("paper")
    jobs = JobPlan(study)
    by_rule = estimate_resources(jobs)
    estimates = [estimate for by_name in by_rule.values() for estimate in by_name.values()]
    assert max(estimate.get_requested_minutes(n) for estimate in estimates for n in (1, 9)) == 1440
    assert all(estimate.minutes <= 61 for estimate in by_rule["evaluate"].values())
    parts = [
        part for dataset, part, _ in plan_evaluations(jobs).values() if dataset == "ellipsoids"
    ]
    assert parts == list(range(len(parts))) and len(parts) > 1
    assert all(estimate.get_requested_mb(1) > 8000 for estimate in by_rule["train"].values())
    description = describe_plan(study)
    assert "Longest job: " in description and "Largest job: simulate" in description
    assert "with cpu: " in description and "with cuda: " in description
