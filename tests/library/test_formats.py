"""Trajectory format 3, and the measures of library.csv in files of every format.

`format-2/` holds the config and the one trajectory of a study that the previous release ran.
"""

import csv
import io
import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from torch_geometric import transforms
from torch_geometric.loader import DataLoader
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkIOHDF import vtkHDFReader

from foldcast.config.load import load_study
from foldcast.config.mesh import MeshSettings
from foldcast.config.simulation import SimulationSpec
from foldcast.errors import FoldcastError
from foldcast.growth.postprocess.raw_frames import write_raw_frames
from foldcast.library.dataset import Frames
from foldcast.library.extract import extract_trajectory
from foldcast.library.fold_measures import measure_folds
from foldcast.library.index_error import estimate_index_error
from foldcast.library.index_table import FOLD_COLUMNS
from foldcast.library.layout import get_volume_path
from foldcast.library.summary_upgrade import derive_missing_measures
from foldcast.library.trajectory import Trajectory
from foldcast.meshing.sizing import resolve_mesh_spec
from foldcast.study.plan.jobs import JobPlan
from foldcast.study.store.states import format_library_csv, read_case_states
from foldcast.surface.mesh import Surface
from foldcast.surface.sphere_meshes import create_fibonacci_sphere

FORMAT_1_CASE = Path(__file__).parents[1] / "workflow/release-0.1.0/cases/scan-ball.vtkhdf"
FORMAT_2_RESULTS = Path(__file__).with_name("format-2")
[FORMAT_2_CASE] = FORMAT_2_RESULTS.glob("cases/*.vtkhdf")
NEW_FIELDS = {"energy": (), "stretches": (3,), "contact_pressure": ()}

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    """Two random raw frames of a ball with a law that is not installed, and their trajectory."""
    directory, rng = tmp_path_factory.mktemp("case"), np.random.default_rng(0)
    ball = create_fibonacci_sphere(200)
    volume = np.vstack([ball.points, [0, 0, 0]])
    frames = [
        {name: rng.lognormal(0, 2, (200, *shape)) for name, shape in NEW_FIELDS.items()}
        | {"points": (5 + alpha) * ball.points, "interface": 4 * ball.points}
        | {"stress": np.ones((200, 6)), "growth": np.ones(200)}
        | {"volume_points": (5 + alpha) * volume, "volume_stress": np.ones((201, 6))}
        | {
            "alpha": alpha,
            "min_jacobian": 1 - alpha / 2,
            "elastic_energy": 7 * alpha,
            "thickness_mm": 1 + alpha / 3,
        }
        for alpha in np.arange(2.0)
    ]
    constants = {
        "triangles": ball.triangles,
        "tetrahedra": np.column_stack([np.full(396, 200), ball.triangles]),
        "cortex_fraction": np.ones(201),
        "node_ids": 2**40 - np.arange(201),
        "element_ids": 5 + np.arange(396),
    }
    mesh = {"domain": "mesh", "mesh_file": "deleted.msh", "thickness_mm": 1}
    spec = SimulationSpec(mesh=mesh, modulus_ratio=1, growth_law="absent.module:Law")
    records = {"parameters": spec.model_dump(mode="json"), "provenance": {}, "summary": {}}
    write_raw_frames(directory / "raw.h5", frames, 2, constants, **records)
    extract_trajectory(directory / "raw.h5", directory / "case.vtkhdf")
    return frames, Trajectory(directory / "case.vtkhdf")


def test_new_fields_round_trip(case):
    frames, trajectory = case
    for name in NEW_FIELDS:
        np.testing.assert_allclose(trajectory.field(name, 1), frames[1][name], rtol=1e-3)
    np.testing.assert_array_equal(trajectory.scalars["elastic_energy"], [0, 7])
    np.testing.assert_allclose(trajectory.thicknesses_mm, [1, 4 / 3])
    assert trajectory.spec.growth_law == "absent.module:Law"
    measures = trajectory.measure_folds(-1)
    assert {name: trajectory.summary[name] for name in measures} == pytest.approx(
        measures, abs=1e-3
    )


def test_vtk_reads_numbers_at_each_frame(case):
    frames, trajectory = case
    np.testing.assert_array_equal(trajectory.node_ids, 2**40 - np.arange(200))
    assert "node_id" not in trajectory.fields
    grids = []
    for path in (trajectory.path, get_volume_path(trajectory.path)):
        reader = vtkHDFReader()
        reader.SetFileName(str(path))
        reader.SetStep(1)
        reader.Update()
        grids.append(reader.GetOutput())
    surface, volume = (grid.GetPointData() for grid in grids)
    np.testing.assert_allclose(
        vtk_to_numpy(surface.GetArray("stretches")), frames[1]["stretches"], rtol=1e-3
    )
    np.testing.assert_array_equal(vtk_to_numpy(surface.GetArray("node_id")), trajectory.node_ids)
    assert vtk_to_numpy(volume.GetArray("node_id"))[-1] == 2**40 - 200
    assert vtk_to_numpy(grids[1].GetCellData().GetArray("element_id"))[-1] == 400


def test_new_fields_in_dataset(case):
    path = case[1].path
    item = Frames([path], transform=transforms.NormalizeScale())[1]
    np.testing.assert_array_equal(item.stretches, case[1].field("stretches", 1))
    with pytest.raises(FoldcastError, match="so energy would"):
        Frames([path], fields=["energy"], transform=transforms.SamplePoints(9))[0]
    batch = next(iter(DataLoader(Frames([path, FORMAT_2_CASE])[:3], 3)))
    assert "stress" in batch and "energy" not in batch
    with pytest.raises(FoldcastError, match=r"v3\.vtkhdf holds .* but no energy"):
        len(Frames([path, FORMAT_2_CASE], fields=["energy"]))


@pytest.mark.parametrize("path", [FORMAT_1_CASE, FORMAT_2_CASE], ids=["1", "2"])
def test_older_format_opens_whole(path):
    old = Trajectory(path)
    old.verify()
    with h5py.File(path) as file:
        assert old.summary == json.loads(file["foldcast"].attrs["summary"])
        for name, stored in file["VTKHDF/PointData"].items():
            np.testing.assert_array_equal(old.field(name, -1), stored[-old.vertex_count :])
    assert old.spec.viscosity == 0 < old.requested_spec.viscosity
    assert old.thicknesses_mm[-1] == pytest.approx(old.thickness_mm * (1 + old.spec.thickening))
    measures = derive_missing_measures(old)
    assert measures["area_mm2"] / measures["hull_area_mm2"] == pytest.approx(
        old.summary["gyrification_index"]
    )
    assert (measures["gyral_thickness_mm"] is None) == (old.format_version == 1)


def test_format_2_case_is_kept(tmp_path, monkeypatch):
    shutil.copytree(FORMAT_2_RESULTS, tmp_path / "results/small")
    monkeypatch.chdir(tmp_path)
    plan = JobPlan(load_study("results/small/config.yaml"))
    [row] = csv.DictReader(io.StringIO(format_library_csv(plan, read_case_states(plan))))
    assert (row["status"], row["older_solver"], row["viscosity"]) == ("done", "True", "0.0")
    assert row["expected_error"] == ""  # The file stores 0.06, though it thickens and stops early.
    values = {name: float(row[name]) for name in (*FOLD_COLUMNS, "onset_growth")}
    assert values["onset_growth"] < values["crease_growth"] < 0.4
    assert values["sulcal_thickness_mm"] < values["gyral_thickness_mm"]
    sweep = {"grid": {"vary": {"simulation.viscosity": [plan.study.simulation.viscosity]}}}
    [path] = JobPlan(load_study("results/small/config.yaml", overrides=sweep)).files.values()
    assert not path.exists()


def test_fold_measures_of_sinusoid():
    """Crowns and fundi are each a tenth of a wavelength, where the cosine averages 0.984."""
    x, y = (np.indices((121, 11)).reshape(2, -1) / 10).astype(float)
    corners = np.flatnonzero((x < 12) & (y < 1))[:, None]
    triangles = np.vstack([corners + np.array([0, 11, 12]), corners + np.array([0, 12, 1])])
    wave = np.cos(2 * np.pi * x / 4)
    surface = Surface(np.column_stack([x, y, 0.2 * wave]), triangles)
    interface = surface.points - np.outer(1 + 0.3 * wave, [0, 0, 1])
    measures = measure_folds(
        surface, interface, 4, lambda points: np.zeros_like(points) + np.eye(3)[2]
    )
    assert measures["hull_area_mm2"] == pytest.approx(12)
    assert measures["sulcal_depth_mm"] == pytest.approx(0.2, rel=0.01)
    assert measures["gyral_thickness_mm"] == pytest.approx(1 + 0.3 * 0.984, abs=0.02)
    assert measures["sulcal_thickness_mm"] == pytest.approx(1 - 0.3 * 0.984, abs=0.02)


def create_draft(thickness=1.63, shape="sphere", **settings):
    mesh = resolve_mesh_spec(MeshSettings(resolution="draft"), shape, thickness)
    return SimulationSpec(mesh=mesh, **{"modulus_ratio": 1} | settings)


def test_error_only_where_measured():
    linear_mesh = resolve_mesh_spec(MeshSettings(elements_through_cortex=3.5), "sphere", 1)
    linear = SimulationSpec(mesh=linear_mesh, modulus_ratio=1, seed=3)
    assert 0.05 < estimate_index_error(create_draft(1, seed=3)) < 0.1 < estimate_index_error(linear)
    assert estimate_index_error(linear, solver_version=3) == 0.16
    changes = [{"thickness": 2.1}, {"modulus_ratio": 2.66}, {"growth": 1.27}, {"shape": "plate"}]
    assert {estimate_index_error(create_draft(**change)) for change in changes} == {None}
    assert estimate_index_error(create_draft(), solver_version=1) is None
