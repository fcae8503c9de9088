"""The `Frames` dataset and the trajectory reader."""

import pickle
import shutil
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from torch_geometric.loader import DataLoader

from foldcast.errors import FoldcastError
from foldcast.library.dataset import Frames
from foldcast.library.trajectory import Trajectory

from ..learning.conftest import write_case

FORMAT_1_CASE = Path(__file__).parents[1] / "workflow/release-0.1.0/cases/scan-ball.vtkhdf"


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Eight spheres of five to eight frames, and a failure."""
    directory, rows = tmp_path_factory.mktemp("results") / "results" / "demo", []
    directory.mkdir(parents=True)
    for seed in range(4):
        for ratio in (0.65, 1.0):
            path = directory / f"s{seed}-r{ratio}.vtkhdf"
            write_case(path, ratio=ratio, seed=seed, frames=4 + seed, vertices=200 + seed)
            row = {"case": path.stem, "file": path.name, "seed": seed, "modulus_ratio": ratio}
            rows.append(row | {"status": "done", "simulation.growth": 1.0})
    table = pd.DataFrame([*rows, {"case": "lost", "status": "failed"}])
    table.assign(shape="sphere", thickness_mm=1.2).to_csv(directory / "library.csv", index=False)
    return directory


def test_one_item_per_frame(results):
    frames = Frames(str(results), columns=["modulus_ratio", "simulation.growth"])
    assert len(frames) == 2 * (5 + 6 + 7 + 8)
    item, stored = frames[-2], Trajectory(results / "s3-r1.0.vtkhdf")
    assert (item.case, item.frame, item.modulus_ratio, item.simulation_growth) == (
        "s3-r1.0",
        6,
        1,
        1,
    )
    np.testing.assert_array_equal(item.pos, stored.points(6))
    np.testing.assert_array_equal(item.face.T, stored.triangles)
    np.testing.assert_array_equal(item.thickness, stored.field("thickness", 6))
    assert item.is_undirected()
    assert item.num_edges == 3 * len(stored.triangles)


def test_windows_within_case(results):
    frames = Frames(results, window=3, stride=3, surface="interface")
    assert [(item.case[:2], int(item.frame)) for item in frames] == [
        *[("s2", 0)] * 2,
        *[("s3", 0), ("s3", 1)] * 2,
    ]
    stored = Trajectory(results / "s3-r1.0.vtkhdf")
    np.testing.assert_array_equal(frames[-1].future[:, 1], stored.interface(7).points)
    assert frames[0].mean_curvature.mean() == pytest.approx(1 / 9, rel=0.03)


def test_where_filters(results):
    where = {"modulus_ratio": 0.65, "seed": [0, 1, 2], "case": lambda name: "s1" not in name}
    assert list(Frames(results, where=where).cases["case"]) == ["s0-r0.65", "s2-r0.65"]


@pytest.mark.slow
def test_split_groups_by_imperfection(results):
    frames = Frames(results).shuffle()[:40]
    parts = frames.split(0.5, 0.25, 0.25)
    seeds = [{item.case[:2] for item in part} for part in parts]
    assert [len(part) for part in seeds] == [2, 1, 1]
    assert len(set.union(*seeds)) == 4
    assert sum(map(len, parts)) == 40


@pytest.mark.filterwarnings("ignore:.*(fork|worker)")
@pytest.mark.slow
def test_loader_workers_match_serial(results):
    frames = Frames(results, window=2)
    serial = list(DataLoader(frames, 8))
    # Spawned workers get a pickled copy. Forking one avoids importing torch in each worker.
    copy = pickle.loads(pickle.dumps(frames))
    parallel = list(DataLoader(copy, 8, num_workers=2, multiprocessing_context="fork"))
    for first, second in zip(serial, parallel, strict=True):
        np.testing.assert_array_equal(first.future, second.future)
        assert first.face.max() == first.num_nodes - 1


@pytest.mark.slow
def test_bounded_memory(results):
    frames = Frames(results)
    frames[0]
    tracemalloc.start()
    read_bytes = sum(item.pos.nbytes + item.edge_index.nbytes for item in frames)
    retained_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert retained_bytes < read_bytes / 5


def test_format_version_1(results, tmp_path):
    old = Trajectory(FORMAT_1_CASE)
    old.verify()
    assert (old.solver_version, old.spec.mesh.order, len(old)) == (1, 1, old.spec.frames + 1)
    assert old.surface(-1).area == pytest.approx(old.scalars["area_mm2"][-1])
    with h5py.File(FORMAT_1_CASE) as file:
        for name, stored in file["VTKHDF/PointData"].items():
            np.testing.assert_array_equal(old.field(name, -1), stored[-old.vertex_count :])
    with pytest.raises(FoldcastError, match="but no interface"):
        old.interface(0)
    mixed = Frames([shutil.copy(FORMAT_1_CASE, tmp_path), results / "s0-r1.0.vtkhdf"])
    assert "thickness" not in next(iter(DataLoader(mixed, len(mixed))))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda directory: Frames(directory / "absent"), "cannot read"),
        (lambda directory: Frames(directory, where={"sed": 1}), "no column sed"),
        (lambda directory: Frames(directory, where={"seed": 9}), "no finished case with"),
        (lambda directory: Frames(directory, surface="white"), "not outer or interface"),
        (lambda directory: Frames(directory, surface="interface", fields=["stress"]), "no stress"),
        (lambda directory: Frames(directory, columns=["shape"]), "does not hold numbers"),
        (lambda directory: Frames(directory, window=0), "at least 1"),
        (lambda directory: Frames(directory).split(0.5, 0.2), "add up to 1"),
        (lambda directory: Frames(directory, where={"seed": 0}).split(), "too few"),
        (lambda _: len(Frames(FORMAT_1_CASE, surface="interface")), "no interface"),
    ],
)
def test_invalid_arguments(results, call, message):
    with pytest.raises(FoldcastError, match=message):
        call(results)


@pytest.mark.slow
def test_subset_cases(results):
    frames = Frames(results)
    parts = frames.split(0.5, 0.25, 0.25)
    for part in [*parts, *parts[0].split(0.5, 0.5), frames[:7]]:
        names = sorted({item.case for item in part})
        assert sorted(part.cases["case"]) == names
        assert sorted(part.trajectory(row).path.stem for row in part.cases.index) == names
    assert sum(len(part.cases) for part in parts) == len(frames.cases) == 8


def test_format_2_isotropic_thickness(tmp_path):
    isotropic = Trajectory(write_case(tmp_path / "a.vtkhdf", frames=2, growth_law="isotropic"))
    np.testing.assert_allclose(isotropic.thicknesses_mm, [1.2, 1.8, 2.4])


def test_shared_imperfection_not_split(results):
    table = pd.read_csv(results / "library.csv").assign(imperfection_thickness_mm=1)
    table.assign(thickness_mm=table["modulus_ratio"]).to_csv(results / "shared.csv", index=False)
    parts = Frames(results / "shared.csv").split(0.5, 0.25, 0.25)
    assert [part.cases["seed"].nunique() for part in parts] == [2, 1, 1]


def test_library_saved_by_spreadsheet(results):
    table = pd.read_csv(results / "library.csv").assign(older_solver="FALSE")
    table.to_csv(results / "saved.csv", sep=";", decimal=",", encoding="utf-8-sig", index=False)
    where = {"modulus_ratio": 0.65, "seed": [0, 1], "older_solver": False}
    frames = Frames(results / "saved.csv", where=where)
    assert list(frames.cases["case"]) == ["s0-r0.65", "s1-r0.65"]


def test_trajectory_repr(results):
    trajectory = Trajectory(results / "s0-r1.0.vtkhdf")
    assert repr(trajectory) == "<Trajectory s0-r1.0.vtkhdf: sphere, 5 frames, 200 vertices>"


def test_trajectory_html(tmp_path):
    trajectory = Trajectory(shutil.copy(FORMAT_1_CASE, tmp_path / "a<b>.vtkhdf"))
    html = trajectory._repr_html_()
    assert "a&lt;b&gt;.vtkhdf" in html
    assert f"<td>{trajectory.scalars['gyrification_index'][-1]:.4g}</td>" in html
    assert '<img src="data:image/' in html


def test_alpha_selects_items(results):
    def list_frames(alpha):
        frames = Frames(results, where={"case": "s1-r1.0"}, alpha=alpha, window=2)
        return [int(item.frame) for item in frames]

    assert list_frames((0.6, 1)) == [3, 4]
    assert list_frames(0.6) == list_frames(lambda alpha: alpha == 0.6) == [3]
    parts = Frames(results, alpha=0).split(0.5, 0.5)
    assert [int(item.frame) for part in parts for item in part] == [0] * 8
    with pytest.raises(FoldcastError, match="no item"):
        list_frames(1)
    with pytest.raises(FoldcastError, match="alpha='late' is not a number"):
        list_frames("late")


def test_rest_and_increments_follow_transform(results):
    def transform(item):
        item.pos = 2 * item.pos.roll(1, dims=1) + 1
        return item

    options = {"window": 3, "stride": 2, "rest": True, "increments": True, "transform": transform}
    frames = Frames(results / "s3-r1.0.vtkhdf", **options)
    item = frames[1]
    np.testing.assert_allclose(item.rest_pos, frames[0].pos, atol=1e-4)
    np.testing.assert_allclose(
        item.pos[:, None] + item.increments.cumsum(1), item.future, atol=1e-4
    )
    np.testing.assert_allclose(item.alpha_increments, [[2 / 7, 2 / 7]], rtol=1e-6)


def test_index_column_in_batch(tmp_path):
    path = write_case(tmp_path / "case.vtkhdf", frames=1, vertices=50)
    with h5py.File(path, "a") as file:
        file["foldcast"].attrs["summary"] = '{"gyrification_index": 1.5}'
    frames = Frames(path, columns="gyrification_index")
    batch = next(iter(DataLoader(frames, batch_size=2)))
    assert batch.gyrification_index.tolist() == [1.5, 1.5]
    assert batch.edge_index.max() == batch.face.max() == batch.num_nodes - 1


def test_parameters_from_files(results):
    options = {"where": {"seed": [1, 2]}, "columns": ["modulus_ratio", "simulation.frames"]}
    for library in (sorted(results.glob("*.vtkhdf")), results):
        frames = Frames(library, **options)
        assert (frames[-1].modulus_ratio, frames[-1].simulation_frames) == (1, 6)
        assert [part.cases["seed"].nunique() for part in frames.split(0.5, 0.5)] == [1, 1]
