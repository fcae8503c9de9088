"""`foldcast export`, its splits, and `foldcast score`."""

import json
import re
import shutil
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import Delaunay

from foldcast.cli import app
from foldcast.config.benchmark import ExportSettings
from foldcast.errors import FoldcastError
from foldcast.evaluation.entries import load_entry
from foldcast.evaluation.forecast_baselines import NoChange
from foldcast.evaluation.inference import compute_inference_errors
from foldcast.evaluation.inference_baselines import ConstantMechanics, RegressedMechanics
from foldcast.evaluation.metrics import MethodId, ScoreTable
from foldcast.evaluation.model_outputs import run_forecaster
from foldcast.evaluation.rollouts import (
    FoldStatistics,
    fit_constant_folds,
    measure_final_folds,
    score_rollouts,
)
from foldcast.learning.models.weights import load_model, save_model
from foldcast.learning.protocols import ForecastRequest, MechanicsEstimate
from foldcast.library.benchmark.card import format_card
from foldcast.library.benchmark.export import export_benchmark
from foldcast.library.benchmark.manifest import Benchmark
from foldcast.library.benchmark.shapes import LabelledShape, sample_shapes
from foldcast.library.benchmark.splits import assign_groups, assign_splits, identify_group
from foldcast.library.dataset import Frames
from foldcast.library.resampling import write_resampled_trajectory
from foldcast.library.stress import compute_tangential_stress
from foldcast.library.trajectory import Trajectory
from foldcast.library.vtkhdf import write_moving_mesh
from foldcast.surface.mesh import Surface
from foldcast.surface.processing.fixed_size_remeshing import remesh_to_size
from foldcast.surface.processing.subdivision import compute_edge_lengths
from foldcast.surface.search.closest_point import find_closest_points
from foldcast.surface.topology import mark_boundary_edges, pair_half_edges

from ..learning.conftest import compute_frame_fields, create_wrinkled_spheres, write_case

VERTICES = 256
PAGE = Path(__file__).parents[2] / "docs" / "benchmark.md"
OTHER_MODELS = """
import torch
from foldcast.learning.protocols import MechanicsEstimate

class Guess:
    def estimate_curvature(self, surface):
        return np.zeros((2, len(surface.points)))

    def infer_mechanics(self, surface):
        return MechanicsEstimate(0.03, (0, 1), 5, (4, 6), np.ones(len(surface.points)))

class NeedsArgument(Guess):
    def __init__(self, width): ...

class RandomWeights(Guess):
    def __init__(self):
        self.weights = torch.rand(3)

class OtherStep(ScaledVelocity):
    growth_step = 0.5
"""


def write_folded_case(path, domain, seed):
    """Write a deeply wrinkled case, whose stress is each vertex's distance from the origin."""
    alphas, frames = np.linspace(0, 1, 9), []
    for surface in create_wrinkled_spheres(alphas, seed, 300 + 40 * seed):
        radii = np.linalg.norm(surface.points, axis=1, keepdims=True)
        surface = Surface(surface.points * (radii / radii.mean()) ** 1.5, surface.triangles)
        stress = np.outer(np.linalg.norm(surface.points, axis=1), [1, 1, 1, 0, 0, 0])
        frames.append(compute_frame_fields(surface) | {"stress": stress})
    write_case(path, domain, seed=seed, frames=8, vertices=20, growth_map="/home/me/map.gii")
    replace_frames(path, surface.triangles, frames, 1 + 0.3 * alphas**6)


def replace_frames(path, triangles, frames, gyrification_indices):
    with h5py.File(path, "a") as file:
        del file["VTKHDF"]
        write_moving_mesh(file, triangles, np.linspace(0, 1, len(frames)), frames)
        file["foldcast/gyrification_index"][:] = gyrification_indices


def write_library(directory, cases):
    """Write the study `mine`, with a case for each (domain, seed) of `cases`."""
    results, rows = directory / "results" / "mine", []
    results.mkdir(parents=True, exist_ok=True)
    (directory / "mine.yaml").write_text("grid: {thickness_mm: [1.2]}")
    for domain, seed in cases:
        path = results / f"{domain}{seed}.vtkhdf"
        write_folded_case(path, domain, seed)
        rows.append({"case": path.stem, "file": path.name, "seed": seed, "status": "done"})
    table = pd.DataFrame([*rows, {"case": "lost", "status": "failed"}])
    table.assign(**{"simulation.growth_map": "../me/<b>map.gii"}).to_csv(
        results / "library.csv", index=False
    )


def run_command(text):
    app(text.split(), result_action="return_value", exit_on_error=False)


def create_square(count):
    points = np.mgrid[-1 : 1 : count * 1j, -1 : 1 : count * 1j].reshape(2, -1).T
    return Surface(np.c_[points, np.zeros(len(points))], Delaunay(points).simplices)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    directory = tmp_path_factory.mktemp("study")
    write_library(directory, [*(("sphere", seed) for seed in range(4)), ("ellipsoid", 4)])
    (example,) = re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.S)
    (directory / "my_model.py").write_text(example + OTHER_MODELS)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        run_command(f"export mine.yaml -o out --vertices {VERTICES}")
    return directory


@pytest.fixture
def benchmark(study, monkeypatch):
    monkeypatch.chdir(study)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    return Benchmark("out")


@pytest.mark.parametrize("count", [50, 700])
@pytest.mark.parametrize("is_closed", [True, False])
def test_remeshing_invariants(count, is_closed):
    source = create_wrinkled_spheres([0.0], 0, 300)[0] if is_closed else create_square(17)
    result = remesh_to_size(source, count, np.random.default_rng(count))
    lengths = compute_edge_lengths(result)
    assert len(np.unique(result.triangles)) == len(result.points) == count
    assert count - len(lengths) + len(result.triangles) == 1 + is_closed
    assert not pair_half_edges(result)[1].any()
    assert lengths.std() < 0.3 * lengths.mean()
    assert result.area == pytest.approx(source.area, rel=8 / count if is_closed else 1e-5)


@settings(derandomize=True, max_examples=50)
@given(st.lists(st.sets(st.integers(0, 40).map(str), min_size=1), min_size=2, max_size=4))
def test_groups_keep_their_part(libraries):
    recorded = {}
    for index, keys in enumerate(libraries):
        parts = assign_groups(keys, recorded)
        assert all(recorded.get(key, part) == part for key, part in parts.items())
        if not index:
            assert set(parts.values()) == set(["train", "test", "validation"][: len(keys)])
        recorded |= parts


def test_split_without_record():
    keys = [f"1.2 {seed}" for seed in range(2000)]
    parts = assign_groups(keys, {})
    assert assign_groups(keys[:50], {}).items() < parts.items()
    fractions = pd.Series(parts).value_counts(normalize=True).to_dict()
    assert fractions == pytest.approx({"train": 0.7, "validation": 0.15, "test": 0.15}, abs=0.02)
    # Published benchmarks rely on this assignment.
    expected = [1, 13, 14, 16, 17, 18, 20, 23, 27, 29, 35, 38]
    assert [seed for seed in range(40) if parts[keys[seed]] == "test"] == expected


@pytest.mark.parametrize(
    ("domain", "imperfection", "group_count"),
    [("sphere", 0.03, 3), ("sphere", 0, 2), ("scan", 0.03, 1)],
)
def test_cases_that_fold_alike(tmp_path, domain, imperfection, group_count):
    path, groups = tmp_path / f"label-{0:016}-v5.vtkhdf", set()
    for thickness, seed in ((1.2, 0), (1.2, 1), (1.5, 0)):
        write_case(path, domain, thickness, 1, seed, 1, 20, imperfection=imperfection)
        groups.add(identify_group(Trajectory(path)))
    assert len(groups) == group_count


def test_out_of_distribution_splits():
    cases = pd.DataFrame({"group": list("abcaba"), "ratio": [1, 1, 5, 5, 5, 5]})
    cases["domain"] = ["sphere"] * 5 + ["plate"]
    options = ExportSettings(out_of_distribution={"stiff": {"ratio": {"min": 5}}})
    splits, parts = assign_splits(cases, options, {"a": "train", "b": "test"})
    assert list(splits.fillna("")) == ["train", "test", "ood_stiff", "", "ood_stiff", "ood_plate"]
    assert parts["c"] == "test"
    with pytest.raises(FoldcastError, match="no case is left to train on"):
        assign_splits(cases[2:], options, {})
    with pytest.raises(ValueError, match="ood_plate is the split of a domain"):
        ExportSettings(out_of_distribution={"plate": {"ratio": 5}})


@pytest.mark.slow
def test_frames_opens_benchmark(benchmark):
    frames = Frames("out")
    parts = frames.split()
    assert [list(part.cases["split"]) for part in parts] == [
        ["train"] * 2,
        ["validation"],
        ["test"],
    ]
    assert [len(part) for part in parts] == [18, 9, 9]
    item = Frames("out", where={"split": "ood_ellipsoid"})[-1]
    source = Trajectory("results/mine/ellipsoid4.vtkhdf")
    assert item.pos.shape == (VERTICES, 3)
    assert find_closest_points(source.surface(-1), item.pos.numpy()).distance.max() < 0.005
    assert np.corrcoef(item.stress[:, 0], item.pos.norm(dim=1))[0, 1] > 0.99
    with pytest.raises(FoldcastError, match="frozen"):
        frames.split(0.5, 0.5)
    assert [len(part) for part in Frames("out", where={"seed": 1}).split()] == [0, 0, 9]
    assert [len(part) for part in parts[0].split(0.5, 0.5)] == [9, 9]


@pytest.mark.slow
def test_filter_without_match(benchmark):
    options = ExportSettings(out_of_distribution={"stiff": {"domain": "spheres"}})
    with pytest.raises(FoldcastError, match="stiff matches no finished case"):
        export_benchmark(Path("results/mine"), Path("new"), options)


@pytest.mark.slow
def test_card_states_actual_step(benchmark):
    table = pd.read_csv("out/library.csv").assign(**{"a.`|<b>": 1})
    card = format_card(benchmark.manifest, table)
    assert "| `growth_step` | 0.125 | 0.125 |" in card
    assert r"| a.\`\|\<b\> | 1 |" in card


@pytest.mark.slow
def test_export_hides_paths(benchmark):
    for path in Path("out").rglob("*.*"):
        assert b"me/" not in path.read_bytes() or path.name == "croissant.json"
    assert r"\<b\>map.gii" in Path("out/README.md").read_text()


@pytest.mark.slow
def test_subset_and_growth_keep_cases(study, tmp_path, monkeypatch):
    shutil.copytree(study / "results", tmp_path / "results")
    write_library(tmp_path, [("sphere", seed) for seed in (0, 1, 2, 3, 5)])
    monkeypatch.chdir(tmp_path)
    run_command(f"export mine.yaml -o out --vertices {VERTICES} --where seed=2..")
    before, after = Benchmark(study / "out").manifest, Benchmark("out").manifest
    assert [case.name for case in after.cases] == ["sphere2", "sphere3", "sphere5"]
    assert after.cases[:2] == before.cases[-2:]
    assert len(after.sha256.items() & before.sha256.items()) == 4


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_croissant_validates_and_loads(benchmark):
    mlcroissant = pytest.importorskip("mlcroissant")
    dataset = mlcroissant.Dataset("out/croissant.json")
    assert not dataset.metadata.issues.warnings
    splits = [record["cases/split"].decode() for record in dataset.records("cases")]
    assert splits == [case.split for case in benchmark.manifest.cases]


@pytest.mark.slow
def test_shapes_hide_solver_mesh(benchmark):
    for case in benchmark.manifest.cases:
        source = Trajectory(Path("results/mine", Path(case.trajectory).name))
        shapes = [s for name, s in benchmark.iter_shapes(case.split) if name.startswith(case.name)]
        assert shapes
        for surface, thickness, growth, stress, _ in shapes:
            assert (len(surface.points), surface.area) == (VERTICES, pytest.approx(1, rel=1e-5))
            assert abs(np.corrcoef(*surface.triangles.T[:2])[0, 1]) < 0.2
            # The stress is the radius in mm, which gives the shape's unit of length.
            radii = np.linalg.norm(surface.points, axis=1)
            assert thickness * stress.mean() / radii.mean() == pytest.approx(1.2, rel=0.03)
            assert np.corrcoef(radii, stress)[0, 1] > 0.8
            assert growth in source.alpha


@pytest.mark.slow
def test_patch_is_cut_to_random_disc(tmp_path):
    rest, path = create_square(20), write_case(tmp_path / "plate.vtkhdf", "plate", frames=4)
    fields = {"points": rest.points, "normals": rest.vertex_normals, "stress": np.ones((400, 6))}
    replace_frames(path, rest.triangles, [fields] * 5, np.arange(5))
    shapes = list(sample_shapes(Trajectory(path), "", 1500, np.random.default_rng(0)))
    assert np.ptp(np.log([shape.thickness for shape in shapes])) > 0.1
    for surface, *_ in shapes:
        outline = surface.points[surface.triangles[mark_boundary_edges(surface)]]
        assert np.linalg.norm(outline, axis=1).std() < 0.5 * compute_edge_lengths(surface).mean()


@pytest.mark.slow
def test_export_of_fitted_case(tmp_path):
    """It grows by a quarter in five weeks, with no excess, and only its last frame is folded."""
    sphere, rng = create_wrinkled_spheres([1.0], 0, 300)[0], np.random.default_rng(0)
    ones, stretches = np.ones(300), np.linspace(1, 1.25, 6)
    fields = compute_frame_fields(sphere) | {"stress": np.ones((300, 6)), "area_growth": ones}
    frames = [fields | {"growth": stretch * ones} for stretch in stretches]
    path = write_case(tmp_path / "scan.vtkhdf", "scan", frames=5, vertices=20, weeks=(25, 30))
    replace_frames(path, sphere.triangles, frames, [1] * 5 + [2])
    with h5py.File(path, "a") as file:
        file["foldcast/volume_mm3"] = stretches**3
    (shape,) = sample_shapes(Trajectory(path), "", VERTICES, rng)
    assert shape.growth == pytest.approx(0.25)
    write_resampled_trajectory(Trajectory(path), tmp_path / "copy.vtkhdf", VERTICES, 2 / 30, rng)
    np.testing.assert_allclose(Trajectory(tmp_path / "copy.vtkhdf").weeks, [25, 27, 29])


@pytest.mark.parametrize("settings", [{}, {"core_response": 1}, {"growth_law": "my_laws:Law"}])
def test_request_hides_responsive_growth(tmp_path, settings):
    path = write_case(tmp_path / "case.vtkhdf", frames=1, vertices=20, **settings)
    with h5py.File(path, "a") as file:
        file["foldcast/thickness_mm"] = [1.2, 1.2]
    request = ForecastRequest.from_trajectory(Trajectory(path), range(2))
    assert (request.local_growth is None) == bool(settings)


def test_rollout_errors(tmp_path):
    square = create_square(41)
    waves = np.outer(np.cos(4 * np.pi * square.points[:, 0]), [0, 0, 1])
    path = write_case(tmp_path / "plate.vtkhdf", "plate", frames=1, vertices=20)
    frames = [
        {"points": square.points + height * waves, "normals": waves} for height in (0.01, 0.1)
    ]
    replace_frames(path, square.triangles, frames, [1, 1])
    index, spacing = measure_final_folds(Trajectory(path))
    scores, constant = ScoreTable("test"), FoldStatistics(1.5 * index, 0.75 * spacing)
    score_rollouts({MethodId("smooth"): NoChange()}, [path], constant, scores, 0)
    assert spacing == pytest.approx(0.5 / 1.2, rel=0.15)
    expected = [0.5, 0.25, 1 - 1 / index, 1]
    assert list(scores.to_dataframe().value) == pytest.approx(expected, abs=0.01)
    smooth = write_case(tmp_path / "smooth.vtkhdf", "plate", frames=1, vertices=20)
    replace_frames(smooth, square.triangles, frames[:1] * 2, [1, 1])
    assert fit_constant_folds([smooth, smooth, path]).spacing == spacing


def test_tangential_stress():
    stress, normals = np.array([[1, 2, 4, 8, 16, 32]] * 2), np.array([[0, 0, 1], [0.6, 0.8, 0]])
    expected = [1.5, (7 - 0.36 - 2 * 0.64 - 2 * 8 * 0.48) / 2]
    np.testing.assert_allclose(compute_tangential_stress(stress, normals), expected)


@pytest.mark.slow
def test_documented_model_beats_baselines(benchmark, capsys):
    run_command("score out --model my_model:ScaledVelocity -o forecast")
    means = pd.read_csv("forecast/metrics.csv").query("dataset == 'test'")
    errors = means.set_index(["metric", "horizon", "model"]).value.sort_index()
    assert set(means.task) == {"forecast"}
    assert errors["mae", 5].idxmin() == "my_model:ScaledVelocity"
    assert set(errors["rollout_index_error", 0].index) == {"constant", "my_model:ScaledVelocity"}
    assert "forecast on ood_ellipsoid, at step 5" in capsys.readouterr().out
    summary = json.loads(Path("forecast/summary.json").read_text())
    assert summary["benchmark"] == benchmark.manifest.identity


@pytest.mark.slow
def test_curvature_and_inference_scores(benchmark):
    run_command("score out --model my_model:Guess -o guess")
    means = pd.read_csv("guess/metrics.csv").query("dataset == 'test'")
    values = means.set_index(["metric", "model"]).value.sort_index()
    growth = np.mean([shape.growth for _, shape in benchmark.iter_shapes("test")])
    assert values["growth_error", "my_model:Guess"] == pytest.approx(5 - growth)
    assert values["mae"].idxmax() == "my_model:Guess"
    assert set(values["mae"].index) == {"my_model:Guess", "constant", "quadric"}
    assert values["thickness_error", "regression"] < values["thickness_error", "constant"]
    assert values["stress_correlation", "regression"] > 0.5
    assert values["stress_correlation", "constant"] == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("score out --model my_model:Missing", "cannot be imported"),
        ("score out --model my_model:NeedsArgument", "must take no arguments"),
        ("score out --model my_model:OtherStep", "growth_step=0.5"),
        ("score out --model collections:Counter", "none of the methods"),
        ("score out --model my_model:Guess --task forecast", "needs a model with"),
        ("score results/mine", "give a directory from `foldcast export`"),
        ("export mine.yaml -o results/mine", "would overwrite the input"),
        ("export mine.yaml -o new --where seed=99", "no finished case"),
        ("export mine.yaml -o new --where case=1..2", "does not hold numbers"),
        ("export mine.yaml -o new --where seed=3..2", "min=3 exceeds max=2"),
        ("export demo -o new", "run the study first"),
    ],
)
def test_invalid_commands(benchmark, command, message):
    with pytest.raises(FoldcastError, match=message):
        run_command(command)


@pytest.mark.slow
def test_weights_that_saw_test_case(benchmark, tmp_path):
    weights = Path(__file__).parents[1] / "learning/release-0.1.0/forecast.safetensors"
    assert load_entry(str(weights), benchmark).tasks == ["forecast"]
    model, (case,) = load_model(weights), benchmark.list_cases("test")
    name = f"sphere-t1.2-r1-i0.03-s1-{0:016}-v5.vtkhdf"
    case.trajectory = shutil.copy(benchmark.directory / case.trajectory, tmp_path / name)

    def load_weights(training_case):
        model.metadata.training_cases = [training_case]
        save_model(model, tmp_path / weights.name)
        load_entry(str(tmp_path / weights.name), benchmark)

    load_weights(name.replace("-s1-", "-s11-"))
    for training_case in (name, name.replace("-r1-", "-r0.65-")):
        with pytest.raises(FoldcastError, match="has seen sphere1"):
            load_weights(training_case)


@pytest.mark.slow
def test_seed_fixes_initial_weights(benchmark):
    sys.path.append(str(Path.cwd()))
    first, second, other = (
        load_entry("my_model:RandomWeights", benchmark, seed).model.weights for seed in (0, 0, 1)
    )
    assert torch.equal(first, second)
    assert not torch.equal(first, other)


@pytest.mark.slow
def test_modified_file_is_refused(benchmark, tmp_path):
    copy = Benchmark(shutil.copytree("out", tmp_path / "copy"))
    shutil.copy(copy.directory / "shapes/sphere0.h5", copy.directory / "shapes/sphere1.h5")
    with pytest.raises(FoldcastError, match=r"sphere1\.h5 is missing, or differs"):
        copy.verify_files()


@pytest.mark.parametrize(
    ("forecast", "message"),
    [
        (lambda points: [points], "gave 1 steps"),
        (lambda points: [points[:1]] * 2, "must have shape"),
        (lambda points: [np.add(points, np.nan, out=points)] * 2, "must be finite"),
        (lambda points: [0 * points] * 2, "has no area"),
        (lambda points: ["text"] * 2, "must be numbers"),
    ],
)
def test_invalid_forecast(tmp_path, forecast, message):
    case = Trajectory(write_case(tmp_path / "case.vtkhdf", frames=2, vertices=50))
    request = ForecastRequest.from_trajectory(case, range(3))
    model = type("Model", (), {"forecast": lambda _, request: forecast(request.surface.points)})
    with pytest.raises(FoldcastError, match=message):
        list(run_forecaster(model(), MethodId("model"), request))
    np.testing.assert_array_equal(request.surface.points, case.points(0))


def test_inference_errors():
    truth = LabelledShape(None, 2.0, 0.5, np.array([1.0, 2, 3]), "")
    estimate = MechanicsEstimate(2.5, (1, 3), 0.75, (0.625, 1), np.array([3.0, 2, 1]))
    assert list(compute_inference_errors(estimate, truth).values()) == pytest.approx(
        [0.25, 1, 1, 0.25, 0, 0.375, 4 / 3, -1]
    )


def test_baseline_range_coverage():
    surface, rng = create_square(3), np.random.default_rng(0)
    surface = Surface(surface.points / 2, surface.triangles)
    draws = rng.normal(size=(1000, 2))
    shapes = [
        LabelledShape(surface, np.exp(a), b, np.zeros(9), str(index % 10))
        for index, (a, b) in enumerate(draws)
    ]
    estimate = ConstantMechanics(shapes).infer_mechanics(surface)
    np.testing.assert_allclose(np.log(estimate.thickness_range), [-1.645, 1.645], atol=0.15)
    np.testing.assert_allclose(estimate.growth_range, [-1.645, 1.645], atol=0.15)


@pytest.mark.slow
def test_regression_ignores_unit(benchmark):
    shapes = [shape for _, shape in benchmark.iter_shapes("train")]
    model, surface = RegressedMechanics(shapes), shapes[0].surface
    small = model.infer_mechanics(surface)
    large = model.infer_mechanics(Surface(8 * surface.points, surface.triangles))
    assert (large.thickness, large.growth) == pytest.approx((8 * small.thickness, small.growth))
