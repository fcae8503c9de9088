import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from foldcast.errors import FoldcastError
from foldcast.growth.backends.cpu.held_backend import HeldBackend
from foldcast.growth.model.polynomials import RegionalMean
from foldcast.growth.solver import growth_fit
from foldcast.growth.solver.compression_scan import estimate_compression
from foldcast.growth.solver.field_estimate import FieldEstimate
from foldcast.growth.solver.fit_bodies import FitBody
from foldcast.growth.solver.growth_fit import GrowthTargets, fit_growth
from foldcast.growth.solver.target_path import TargetPath
from foldcast.surface.mesh import Surface
from foldcast.surface.search.closest_point import find_closest_points
from foldcast.surface.sphere_meshes import create_fibonacci_sphere

from .small_cases import create_small_spec, read_dataset, run_in_process


def run_fields(spec, fields, mesh_file, directory):
    fields.write_hdf5(path := directory / "fields.h5")
    settings = {"growth_fields": path, "ends_at_rest": True, "growth": 0.05, "imperfection": 0}
    return run_in_process(spec.model_copy(update=settings), mesh_file, directory)


@pytest.fixture(autouse=True)
def short_fit(monkeypatch):
    monkeypatch.setattr(growth_fit, "STAGE_LIMITS", (4, 4))
    monkeypatch.setattr(growth_fit, "FINAL_UPDATES", 12)


@pytest.mark.slow
def test_free_run_reaches_target(meshed, tmp_path, monkeypatch):
    monkeypatch.setattr(growth_fit, "estimate_compression", lambda *_: (0.0, 0.0))
    spec = create_small_spec(resolution="draft", modulus_ratio=1, frames=1)
    unit = create_fibonacci_sphere(2000)
    x, _, z = unit.points.T
    grooved = 1.3 * (1 - 0.15 * np.exp(-((x / 0.3) ** 2)) * z.clip(0))[:, None] * 4 * unit.points
    target = Surface(grooved * [1.15, 1, 1] + [3, 0, 0], unit.triangles)
    start = Surface(4 * unit.points, unit.triangles)
    targets = GrowthTargets(start, np.ones(1), target.points[None], thickness=np.array([1.2]))
    fit = fit_growth(spec, meshed(spec), targets)
    rotated = fit.fields.rotate_fields(Rotation.from_euler("z", 90, degrees=True).as_matrix())
    distance, control = (
        find_closest_points(
            target, read_dataset(run_fields(spec, each, meshed(spec), tmp_path))[-1]
        ).distance.mean()
        for each in (fit.fields, rotated)
    )
    assert distance < 0.03 and distance == pytest.approx(fit.distance_mm, abs=0.01)
    assert control > 5 * distance
    assert np.log(fit.fields.thickness[-1]).mean() == pytest.approx(np.log(1.2), abs=0.06)


@pytest.mark.slow
def test_compression_is_recovered(meshed, tmp_path):
    settings = {"resolution": "draft", "thickness": 0.9, "radius_mm": 3, "modulus_ratio": 3}
    spec = create_small_spec(growth=0.6, slowdown=0.15, frames=1, **settings)
    frames = run_in_process(spec, meshed(spec), tmp_path)
    start, end = (Surface(x, read_dataset(frames, "triangles")) for x in read_dataset(frames))
    body = FitBody(HeldBackend, spec, meshed(spec))
    path = TargetPath(body.backend.mesh, GrowthTargets(start, np.ones(1), end.points[None]))
    compression, explained_fraction = estimate_compression(
        body, FieldEstimate(body.backend), path, np.linspace(0.25, 1, 4)
    )
    assert explained_fraction > 0.9
    assert np.sqrt(end.area / start.area) < 1.45  # The surface does not show the compression.
    stretch = np.sqrt(end.area / start.area) * np.exp(compression)
    assert stretch == pytest.approx(1.6, abs=0.05)


@pytest.mark.parametrize(
    ("times", "factor", "message"),
    [
        ([0.5], 1, "must rise from above 0 to 1"),
        ([0.5, 1], 1, r"shape \(1, 50, 3\), not \(2, 50, 3\)"),
        ([1], -1, "encloses no volume"),
        ([1], np.nan, "encloses no volume"),
    ],
)
def test_invalid_targets(tmp_path, times, factor, message):
    sphere = create_fibonacci_sphere(50)
    targets = GrowthTargets(sphere, np.array(times), factor * sphere.points[None])
    with pytest.raises(FoldcastError, match=message):
        fit_growth(create_small_spec(), tmp_path / "mesh.h5", targets)


def test_regional_mean():
    rng = np.random.default_rng(0)
    points, (values, totals) = rng.normal(size=(200, 3)) * [9, 3, 1] + 40, rng.normal(size=(2, 200))
    regions, quadratic = RegionalMean.from_points(points), points[:, 0] * points[:, 2] - 3
    assert regions.project_values(quadratic) == pytest.approx(quadratic)
    assert regions.project_values(values) @ totals == pytest.approx(
        regions.transpose_projection(totals) @ values
    )
