from dataclasses import replace

import h5py
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from foldcast.errors import FoldcastError
from foldcast.growth.backends.cpu.backend import CpuBackend
from foldcast.growth.backends.cpu.communicator import Communicator
from foldcast.growth.backends.cpu.smooth_modes import UNDER_RELAXATION
from foldcast.growth.model.fitted_growth import FittedGrowth
from foldcast.growth.solver.simulation import Simulation
from foldcast.surface.mesh import Surface
from foldcast.surface.sphere_meshes import create_fibonacci_sphere

from .small_cases import create_small_spec, read_dataset, run_grow_command, run_in_process


def create_fields(area=1.0, thickness=1.0, core=1.0, scale=1.0, radius=4.0, layer=1.2):
    """Return fields on a sphere, whose final ratios are numbers or functions of position."""
    sphere = create_fibonacci_sphere(642)
    points = radius * sphere.points
    core_points = np.concatenate([factor * points[::4] for factor in (0.3, 0.6, 0.9)])

    def tabulate(ratio, positions):
        ones = np.ones(len(positions))
        return np.stack([ones, ones * (ratio(positions) if callable(ratio) else ratio)])

    return FittedGrowth(
        surface=Surface(points, sphere.triangles),
        times=np.array([0.0, 1.0]),
        layer_mm=np.full(len(points), layer),
        area=tabulate(area, points),
        thickness=tabulate(thickness, points),
        core_points=core_points,
        core=tabulate(core, core_points),
        shapes=np.stack([points, scale * points]),
    )


def create_spec(fields, directory, **settings):
    fields.write_hdf5(path := directory / "fields.h5")
    defaults = {"imperfection": 0, "frames": 2, "growth": 0.04, "ends_at_rest": True}
    defaults["resolution"] = "draft"
    return create_small_spec(growth_fields=path, **defaults | settings)


def compute_radius(frames_file):
    return np.linalg.norm(read_dataset(frames_file)[-1], axis=1).mean()


@pytest.mark.slow
def test_isotropic_growth_has_no_stress(meshed, tmp_path):
    spec = create_spec(create_fields(1.5**2, 1.5, 1.5**3, scale=1.4), tmp_path)
    frames = run_in_process(spec, meshed(spec), tmp_path)
    assert compute_radius(frames) == pytest.approx(6, rel=2e-3)
    assert abs(read_dataset(frames, "stress")[-1]).max() < 0.02
    assert read_dataset(frames, "growth")[1] == pytest.approx(1.5**0.5, rel=1e-4)
    assert read_dataset(frames, "core_growth")[-1] == pytest.approx(1.5**3, rel=1e-4)


@pytest.mark.slow
def test_transient_stops_at_shape(meshed, tmp_path):
    """The fields have the equilibrium radius 4.8, but the surface stops as it passes 4.6."""
    fields = replace(create_fields(1.2**2, 1.2, 1.2**3, scale=1.15), is_transient=True)
    spec = create_spec(fields, tmp_path, frames=1, growth=0.001)
    assert 4.55 < compute_radius(run_in_process(spec, meshed(spec), tmp_path)) < 4.7


@pytest.mark.slow
def test_stored_layer_sets_the_shape(meshed, tmp_path):
    """A thinner cortex of the same modulus leaves the radius at that of the growth law."""
    law = create_small_spec(
        resolution="draft", modulus_ratio=1, growth=0.2, imperfection=0, frames=1, slowdown=0.3
    )
    expected = compute_radius(run_in_process(law, meshed(law), tmp_path))
    spec = create_spec(create_fields(area=1.2**2), tmp_path, thickness=0.9, modulus_ratio=1)
    actual = compute_radius(run_in_process(spec, meshed(spec), tmp_path))
    assert actual - 4 == pytest.approx(expected - 4, rel=0.03)


@pytest.mark.slow
def test_two_ranks_agree(meshed, tmp_path):
    fields = create_fields(area=lambda p: 1.2 + p[:, 0] / 30, core=lambda p: 1.3 + p[:, 1] / 10)
    spec = create_spec(fields, tmp_path)
    expected = read_dataset(run_in_process(spec, meshed(spec), tmp_path))
    run_grow_command(spec, meshed(spec), tmp_path / "two.h5", ranks=2)
    assert read_dataset(tmp_path / "two.h5") == pytest.approx(expected, abs=2e-3)
    assert np.linalg.norm(expected[-1], axis=1).mean() > 4.2


@pytest.mark.slow
def test_resume_is_identical(meshed, tmp_path):
    spec = create_spec(create_fields(area=lambda p: 1.3 + p[:, 0] / 20), tmp_path)
    expected = read_dataset(run_in_process(spec, meshed(spec), tmp_path))
    interrupted = Simulation(Communicator(), spec, meshed(spec), tmp_path / "kept")
    interrupted._report_progress = lambda _: interrupted.relaxation.request_stop()
    with pytest.raises(FoldcastError, match="frame 1 of 2"):
        interrupted.run_to_end(tmp_path / "frames.h5", 1e9)
    assert np.array_equal(read_dataset(run_in_process(spec, meshed(spec), tmp_path)), expected)


@pytest.mark.slow
def test_smooth_modes_undo_bending(meshed, tmp_path):
    spec = create_spec(create_fields(), tmp_path)
    backend = CpuBackend(Communicator(), spec, meshed(spec))
    positions = backend.mesh.positions
    positions[:, 2] += 0.005 * positions[:, 0] ** 2
    energies = []
    for _ in range(3):
        backend.smooth_modes.update_basis()
        backend.accumulate_forces(0.0)
        energies.append(backend.internal_forces.evaluate_fields(0.0, np.arange(1))[1])
        backend.smooth_modes.relax_modes(max_move=1.0)
        backend.mesh.forces[:] = 0
    assert energies[2] / energies[0] == pytest.approx((1 - UNDER_RELAXATION) ** 4, rel=0.3)


@pytest.mark.slow
def test_gpu_is_refused(meshed, tmp_path):
    spec = create_spec(create_fields(), tmp_path)
    with pytest.raises(FoldcastError, match="growth_fields need device cpu"):
        Simulation(Communicator(), spec, meshed(spec), tmp_path, gpu=object())


@pytest.mark.slow
def test_other_body_is_refused(meshed, tmp_path):
    spec = create_spec(create_fields(radius=4.5), tmp_path)
    with pytest.raises(FoldcastError, match=r"lies 0\.\d+ mm from this one"):
        run_in_process(spec, meshed(spec), tmp_path)


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("area", np.ones((2, 5)), r"area has the shape \(2, 5\), not \(2, 642\)"),
        ("area", np.full((2, 642), 2.0), "area must be 1 at time 0"),
        ("core", np.zeros((2, 483)), "core has a ratio outside"),
        ("thickness", np.full((2, 642), np.nan), "thickness has a value that is no finite"),
        ("times", np.array([0.0, 0.5]), "times must rise from 0 to 1"),
        ("layer_mm", 1.0, r"layer_mm has the shape \(\)"),
    ],
)
def test_invalid_file(tmp_path, name, values, message):
    create_fields().write_hdf5(path := tmp_path / "fields.h5")
    with h5py.File(path, "r+") as file:
        del file[name]
        file[name] = values
    with pytest.raises(FoldcastError, match=message):
        FittedGrowth.read_hdf5(path)


def test_scaled_rates():
    fields = create_fields(area=4.0, thickness=1.5, core=8.0)
    is_front = fields.surface.points[:, 0] > 0
    factors = np.where(is_front, 0.5, 1.0)
    maps = fields.scale_rates(area=factors, core=factors).sample_maps(
        4 * np.eye(3)[:1] * [[1], [-1]], 1
    )
    assert maps["area_growth"] == pytest.approx([2, 4])
    assert maps["thickness_growth"] == pytest.approx([1.5, 1.5])
    assert maps["core_growth"] == pytest.approx([8**0.5, 8], rel=1e-5)


def test_rotated_fields():
    def ratio(points):
        return 2 + points[:, 0] / 4

    fields = replace(create_fields(area=ratio, core=ratio), layer_mm=np.full(642, 1.0))
    rotated = fields.rotate_fields(Rotation.from_euler("z", 90, degrees=True).as_matrix())
    assert rotated.area[1] == pytest.approx(2 + fields.surface.points[:, 1] / 4, abs=0.1)
    assert rotated.core[1] == pytest.approx(2 + fields.core_points[:, 1] / 4, abs=0.3)
