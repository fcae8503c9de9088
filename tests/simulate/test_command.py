import shutil
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from scipy.spatial import ConvexHull
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonExecutionModel import vtkStreamingDemandDrivenPipeline
from vtkmodules.vtkIOHDF import vtkHDFReader

from foldcast.errors import FoldcastError
from foldcast.library.layout import get_volume_path
from foldcast.library.trajectory import Trajectory
from foldcast.scans.formats.gifti_writer import write_surface
from foldcast.simulate.options import resolve_simulation_spec
from foldcast.surface.mesh import Surface
from foldcast.surface.processing.repair import repair_surface
from foldcast.surface.search.closest_point import find_closest_points
from foldcast.surface.search.self_intersection import find_self_intersections

from ..growth.small_cases import start_process, wait_for_process

pytestmark = pytest.mark.slow


CENTRE = np.array([100.0, -50, 20])


def run_simulate(output, *options):
    command = [sys.executable, "-m", "foldcast", "simulate", *map(str, options), "-o", output]
    status, text = wait_for_process(start_process(command))
    assert status == 0, text
    assert "s left" in text
    return Trajectory(output)


@pytest.fixture(scope="module")
def folded(tmp_path_factory):
    output = tmp_path_factory.mktemp("case") / "a sphère.vtkhdf"
    options = "--shape sphere --radius 6 --thickness 1.2 --modulus-ratio 1 --growth 1.0 --ranks 2"
    return run_simulate(
        output, *options.split(), "--resolution=draft", "--frames", 20, "--volume-frames"
    )


def test_sphere_folds_without_intersection(folded):
    assert folded.summary["gyrification_index"] > 1.3
    assert folded.summary["elements_through_cortex"] >= 3
    assert 3 < folded.summary["fold_spacing_mm"] / 1.2 < 10
    assert 0.3 < folded.summary["onset_growth"] < 0.55
    assert folded.scalars["min_jacobian"].min() > 0
    assert not any(
        len(find_self_intersections(folded.surface(frame))) for frame in range(len(folded))
    )
    assert len(list(folded.path.parent.iterdir())) == 2


def test_index_rises_gradually(folded):
    rises = np.diff(folded.scalars["gyrification_index"])
    assert rises.max() < 0.2 * rises.sum()


def test_first_frame_stress_free(folded):
    assert folded.alpha[0] == 0
    assert folded.surface(0).volume == pytest.approx(4 / 3 * np.pi * 6**3, rel=0.01)
    assert np.abs(folded.field("stress", 0)).max() < 1e-3
    assert folded.field("mean_curvature", 0).mean() == pytest.approx(1 / 6, rel=0.03)
    assert np.linalg.norm(folded.points(0), axis=1).std() == pytest.approx(0.03 * 1.2, rel=0.25)


def read_with_vtk(path, time):
    reader = vtkHDFReader(file_name=str(path))
    reader.UpdateInformation()
    times = reader.GetOutputInformation(0).Get(vtkStreamingDemandDrivenPipeline.TIME_STEPS())
    reader.UpdateTimeStep(time)
    return times, reader.GetOutput()


@pytest.mark.parametrize("frame", [0, 13, 20])
def test_vtk_reads_trajectory(folded, frame):
    times, grid = read_with_vtk(folded.path, folded.alpha[frame])
    np.testing.assert_allclose(times, np.linspace(0, 1, 21))
    np.testing.assert_array_equal(vtk_to_numpy(grid.GetPoints().GetData()), folded.points(frame))
    corners = vtk_to_numpy(grid.GetCells().GetConnectivityArray())
    np.testing.assert_array_equal(corners.reshape(-1, 3), folded.triangles)
    for name in folded.fields:
        values = vtk_to_numpy(grid.GetPointData().GetArray(name))
        np.testing.assert_array_equal(values, folded.field(name, frame))


def test_volume_frames(folded):
    _, grid = read_with_vtk(folded.path.with_suffix(".volume.vtkhdf"), 1.0)
    cells = vtk_to_numpy(grid.GetCells().GetConnectivityArray()).reshape(-1, 4)
    corners = vtk_to_numpy(grid.GetPoints().GetData())[cells].astype(float)
    volumes = np.linalg.det(corners[:, 1:] - corners[:, :1]) / 6
    assert (volumes > 0).mean() > 0.98  # They are straight pieces of curved elements.
    fraction = vtk_to_numpy(grid.GetPointData().GetArray("cortex_fraction"))
    assert fraction[: folded.vertex_count].min() > 0.99 > 0.01 > np.quantile(fraction, 0.05)
    assert volumes.sum() == pytest.approx(folded.surface(-1).volume, rel=1e-5)


def test_truncated_trajectory_rejected(folded, tmp_path):
    (tmp_path / "cut.vtkhdf").write_bytes(folded.path.read_bytes()[:-1000])
    with pytest.raises(FoldcastError, match=r"cut\.vtkhdf is not a whole trajectory"):
        Trajectory(tmp_path / "cut.vtkhdf")


def test_zeroed_block_rejected(folded, tmp_path):
    whole, damaged = folded.path.read_bytes(), tmp_path / "damaged.vtkhdf"
    get_volume_path(damaged).symlink_to(get_volume_path(folded.path))
    starts = [0, 4096, *np.random.default_rng(0).integers(len(whole) - 4096, size=10), -4097]
    for at in starts:
        damaged.write_bytes(whole[:at] + bytes(4096) + whole[at + 4096 :])
        with pytest.raises(FoldcastError, match=r"damaged\.vtkhdf is not a whole trajectory"):
            Trajectory(damaged).verify()


def test_corrupt_frame_rejected(folded, tmp_path):
    with h5py.File(folded.path) as file:
        at = file["VTKHDF/Points"].id.get_chunk_info(0).byte_offset + 100
    whole = folded.path.read_bytes()
    (tmp_path / "a.vtkhdf").write_bytes(whole[:at] + bytes(4096) + whole[at + 4096 :])
    with pytest.raises(FoldcastError, match=r"a\.vtkhdf is not a whole trajectory"):
        Trajectory(tmp_path / "a.vtkhdf").points(0)


def test_truncated_volume_frames_rejected(folded, tmp_path):
    folded.verify()
    (tmp_path / "a.vtkhdf").symlink_to(folded.path)
    (tmp_path / "a.volume.vtkhdf").write_bytes(get_volume_path(folded.path).read_bytes()[:-1000])
    with pytest.raises(FoldcastError, match=r"a\.volume\.vtkhdf is not a whole"):
        Trajectory(tmp_path / "a.vtkhdf").verify()


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_read_while_open_elsewhere(folded, tmp_path, mode):
    copy = shutil.copy(folded.path, tmp_path)
    with h5py.File(copy, mode):
        np.testing.assert_array_equal(Trajectory(copy).points(3), folded.points(3))


def test_interface_depth(folded):
    depth = find_closest_points(folded.surface(0), folded.interface(0).points).distance
    assert depth == pytest.approx(1.2, rel=0.02)
    assert folded.field("thickness", 0) == pytest.approx(1.2, rel=0.05)
    assert 0.1 < folded.interface(-1).volume / folded.surface(-1).volume < 0.6
    assert find_closest_points(folded.surface(-1), folded.interface(-1).points).distance.min() > 0.4
    assert folded.field("growth", 10) == pytest.approx(1.5)


@pytest.fixture
def scan(tmp_path):
    """A ball of radius 5 with uneven triangles, far from the origin."""
    points = np.random.default_rng(0).normal(size=(3000, 3))
    points *= 5 / np.linalg.norm(points, axis=1, keepdims=True)
    surface = Surface(points + CENTRE, ConvexHull(points).simplices)
    repaired = repair_surface(surface)
    write_surface(tmp_path / "ball.surf.gii", repaired.surface)
    return tmp_path / "ball.surf.gii", repaired.surface


def test_scan_with_maps(scan, tmp_path):
    path, surface = scan
    x, _, z = (surface.points - CENTRE).T
    np.savetxt(tmp_path / "growth.txt", z > 0)
    np.savetxt(tmp_path / "thickness.txt", np.where(x > 0, 2.0, 1.2))
    maps = "--growth-map", tmp_path / "growth.txt", "--thickness-map", tmp_path / "thickness.txt"
    grown = run_simulate(tmp_path / "ball.vtkhdf", "--surface", path, *maps, "--growth", 0.2)

    assert find_closest_points(surface, grown.points(0)).distance.max() < 0.01
    x, _, z = (grown.points(0)[grown.triangles].mean(axis=1) - CENTRE).T
    stretch = grown.surface(-1).triangle_areas / grown.surface(0).triangle_areas
    assert 0.9 < stretch[z < -3].mean() <= 1  # it does not grow, and its neighbours press on it
    assert stretch[(z > 2) & (x > 2)].mean() > stretch[(z > 2) & (x < -2)].mean() + 0.02 > 1.1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "--thickness"),
        ({"thickness_mm": -1}, "--thickness -1"),
        ({"thickness_mm": float("nan")}, "--thickness nan"),
        ({"thickness_mm": 9}, "leaves no core"),
        ({"thickness_mm": 1, "modulus_ratio": 0}, "--modulus-ratio 0"),
        ({"thickness_mm": 1, "elements_through_cortex": 2}, "--elements-through-cortex 2"),
        ({"thickness_mm": 1, "growth_map": Path("map.txt")}, "map.txt: No such file"),
        ({"thickness_mm": 0.001, "radius_mm": 1000, "shape": "sector"}, "lost to round-off"),
        ({"thickness_mm": 1, "material": "ogden"}, "--material ogden"),
        ({"thickness_mm": 1, "growth_law": "isotropic", "thickening": 1}, "takes no thickening"),
        ({"thickness_mm": 1, "surface": Path("absent.gii")}, "absent.gii"),
    ],
)
def test_invalid_options_rejected(options, cause):
    with pytest.raises(FoldcastError, match=cause):
        resolve_simulation_spec(**options)


def test_invalid_scan_or_map_rejected(scan, tmp_path):
    path, surface = scan
    write_surface(tmp_path / "open.surf.gii", Surface(surface.points, surface.triangles[1:]))
    with pytest.raises(FoldcastError, match="3 open edges"):
        resolve_simulation_spec(surface=tmp_path / "open.surf.gii", thickness_mm=1)
    for values, cause in ((np.ones(7), "7 values"), (np.full(3000, 0.2), "does not resolve")):
        np.savetxt(tmp_path / "map.txt", values)
        with pytest.raises(FoldcastError, match=cause):
            resolve_simulation_spec(
                surface=path, thickness_mm=1, thickness_map=tmp_path / "map.txt"
            )
