"""The excess growth, the user's changes to fitted fields, and the skull that follows them."""

from dataclasses import replace

import numpy as np
import pytest

from foldcast.library.fit_record import FitRecord
from foldcast.meshing.build import write_mesh
from foldcast.simulate.individual_growth import TERM_RATIOS, compose_growth
from foldcast.surface.measures.envelope import compute_envelope_distance
from foldcast.surface.mesh import Surface
from foldcast.surface.sphere_meshes import create_fibonacci_sphere

from ..growth.small_cases import create_small_spec, read_dataset, run_in_process
from ..growth.test_fitted_growth import create_fields

RADIUS, LAYER = 30, 1.5
FIELDS = create_fields(1.2**2, 1.2, 1.2**3, scale=1.2, radius=RADIUS, layer=LAYER)


def compose(kind="pial", mask=None, **settings):
    return compose_growth(
        FitRecord(FIELDS, None, False, None, mask), create_small_spec(**settings), kind
    )


def compute_free_volume(fields):
    core = (1 - LAYER / RADIUS) ** 3
    return core * fields.core[-1].mean() + (1 - core) * (fields.area * fields.thickness)[-1].mean()


@pytest.mark.parametrize(
    "settings", [{"weeks": (23, 32)}, {"weeks": (30, 40), "excess_growth": 0}, {}]
)
def test_no_excess(settings):
    fields = compose(**settings)
    for name in ("area", "thickness", "core", "shapes"):
        assert np.allclose(getattr(fields, name), getattr(FIELDS, name))


@pytest.mark.parametrize("kind", ["wm", "pial"])
def test_excess_takes_volume_from_core(kind):
    fields = compose(kind, weeks=(30, 40))
    ratios = (fields.area / FIELDS.area)[-1]
    assert np.median(ratios) == pytest.approx(TERM_RATIOS[kind].area, 0.03)
    assert compute_free_volume(fields) == pytest.approx(TERM_RATIOS[kind].volume * 1.2**3, 0.01)


def test_medial_wall_has_no_excess():
    mask = FIELDS.surface.points[:, 0] < 20
    assert np.array_equal(compose(weeks=(30, 40), mask=mask).area[-1] > FIELDS.area[-1], mask)


def test_seed_sets_excess():
    first, same, other = (compose(weeks=(30, 40), seed=seed).area[-1] for seed in (1, 1, 2))
    assert np.array_equal(first, same) and abs(np.corrcoef(first, other)[0, 1]) < 0.3


def test_growth_map_slows_area(tmp_path):
    rates = np.where(FIELDS.surface.points[:, 2] > 0, 0.5, 1)
    table = np.column_stack([FIELDS.surface.points, rates])
    np.savetxt(path := tmp_path / "rate.csv", table, delimiter=",", header="x,y,z,r", comments="")
    assert compose(growth_map=path).area[-1] == pytest.approx(1.44**rates, 1e-3)


def test_skull_grows_with_thickening():
    fields = compose(thickening=0.5)
    assert fields.thickness[-1] == pytest.approx(1.8)
    assert fields.compute_scale(1) ** 3 == pytest.approx(compute_free_volume(fields), 0.01)
    assert compose(skull_growth=0.1).compute_scale(1) == pytest.approx(1.1)


@pytest.mark.parametrize("seed", range(2))
def test_envelope_bridges_narrow_valley(seed):
    directions = create_fibonacci_sphere(8000).points
    heights = directions @ np.linalg.qr(np.random.default_rng(seed).normal(size=(3, 3)))[0][0]
    valley = 6 * np.exp(-((heights / 0.06) ** 2))
    points = (20 - valley)[:, None] * directions
    samples = compute_envelope_distance(points, 10, 1.5).sample_values(points)
    assert samples[:, 0] == pytest.approx(-valley, abs=0.7)
    assert np.median((samples[:, 1:] * directions).sum(axis=1)) > 0.95


@pytest.mark.slow
def test_skull_follows_shapes(tmp_path):
    fields = create_fields(1.3**2, 1.3, 1.3**3)
    axes = np.array([1.15, 1.5, 1.5])
    fields = replace(fields, shapes=fields.shapes * [[np.ones(3)], [axes]])
    fields.write_hdf5(path := tmp_path / "fields.h5")
    settings = {"imperfection": 0, "frames": 1, "growth": 0.3, "resolution": "draft"}
    spec = create_small_spec(growth_fields=path, skull_growth=0, **settings)
    write_mesh(spec.mesh, mesh_file := tmp_path / "mesh.h5")
    frames = run_in_process(spec, mesh_file, tmp_path)
    last = Surface(read_dataset(frames)[-1], read_dataset(frames, "triangles"))
    extents = np.ptp(last.points, axis=0) / 8
    assert extents[0] == pytest.approx(axes[0], abs=0.04) and (extents[1:] > 1.32).all()
