"""Simulated scans, decimation and patches, and the paper's forecaster on a scan history."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from foldcast.atlas.hemisphere_scan import HemisphereScan
from foldcast.config.learning import WEEKLY_GROWTH
from foldcast.config.training import ForecastSettings
from foldcast.evaluation.forecast_series import create_network_predictors
from foldcast.evaluation.metrics import MethodId
from foldcast.evaluation.scan_history import ScanHistory
from foldcast.learning.data.augmentation import (
    DEPTHS,
    create_view,
    interpolate_layer,
    simulate_scan_view,
)
from foldcast.learning.data.patches import sample_patch
from foldcast.learning.models.latent_space import LatentSpace
from foldcast.learning.models.paper_forecaster import PaperForecaster
from foldcast.library.trajectory import Trajectory
from foldcast.registration.similarity import compute_surface_similarity
from foldcast.scans.reconstruction.scan_simulation import simulate_scan, voxelise_surface
from foldcast.surface.measures.features import SurfaceFeatures
from foldcast.surface.measures.moments import scale_to_volume
from foldcast.surface.mesh import Surface
from foldcast.surface.processing.decimation import decimate_surface
from foldcast.surface.search.closest_point import find_closest_points
from foldcast.surface.topology import concatenate_surfaces

from ..surface.shapes import create_folded_sphere, create_sphere, triangulate_grid

FOLDED_SPHERE = create_folded_sphere(4000, wavelength=10)


@settings(derandomize=True, deadline=None, max_examples=5)
@given(st.integers(0, 1000), st.floats(0.3, 0.8))
def test_voxelised_volume_and_centroid(seed, size):
    rotated = Surface(
        Rotation.random(rng=seed).apply(FOLDED_SPHERE.points) + seed, FOLDED_SPHERE.triangles
    )
    mask = voxelise_surface(rotated, size)
    assert mask.values.sum() * mask.voxel_volume == pytest.approx(FOLDED_SPHERE.volume, rel=0.01)
    centroid = mask.to_world(np.argwhere(mask.values)).mean(axis=0)
    assert centroid == pytest.approx([seed] * 3, abs=0.2)


@pytest.mark.slow
def test_scan_reconstructs_both_surfaces():
    white, pial = create_sphere(radius=12), create_sphere(radius=14)
    for outer, radius in ((None, 12), (pial, 14)):
        radii = np.linalg.norm(simulate_scan(white, outer, 0.8, 0.9).points, axis=1)
        assert np.abs(radii - radius).mean() < 0.1


def test_decimation_of_closed_sulcus():
    along, y = np.meshgrid(np.linspace(-10, 10, 101), np.linspace(0, 10, 51), indexing="ij")
    crease = triangulate_grid(0.01 * along, y, np.abs(along))
    vertices, triangles = decimate_surface(
        crease, 1.2, np.random.default_rng(0).permutation(101 * 51)
    )
    coarse = Surface(crease.points[vertices], triangles)
    assert coarse.area == pytest.approx(crease.area, rel=0.3)
    bank = coarse.points[coarse.points[:, 0] > 0]
    assert KDTree(bank).query(bank, 2)[0][:, 1].min() > 0.99
    assert len(bank) == pytest.approx(len(vertices) / 2, rel=0.2)


def test_patch_is_connected():
    both = concatenate_surfaces([create_sphere(500), create_sphere(50, 3)])
    patch = sample_patch(both, 400, np.random.default_rng(0))
    assert 300 < len(patch.vertices) < 400 and patch.vertices.max() < 500


@pytest.mark.slow
def test_advection_excludes_core_growth(make_case, tmp_path):
    case = Trajectory(make_case(tmp_path / "case.vtkhdf", vertices=2000, core_growth=0.25))
    views, rng = [create_view(case, 4, depth) for depth in DEPTHS], np.random.default_rng(0)
    views += [simulate_scan_view(view, edge_mm, rng) for view in views for edge_mm in (0.9, None)]
    assert [view.is_scan for view in views] == [False] * 3 + [True] * 6
    assert case.excess_growth[[4, 10]] == pytest.approx([1.4 / 1.1 - 1, 2 / 1.25 - 1])
    for view in views:
        (advected,), expected = view.advect_vertices([10]), interpolate_layer(case, 10, view.depth)
        assert find_closest_points(expected, advected * 1.25 / 1.1).distance.mean() < 0.1


def create_folding_hemisphere(age):
    """Return an asymmetric hemisphere whose fold depth, size and pose depend on `age`."""
    sphere = create_sphere(4000)
    points = sphere.points + (age - 22) / 8 * (FOLDED_SPHERE.points - sphere.points)
    points = points * (2, 3.2, 2.5) + 0.06 * points[:, [1, 2, 0]] ** 2
    rotated = Rotation.random(rng=age).apply(points * age / 28) + age
    return HemisphereScan(age, {"wm": SurfaceFeatures(Surface(rotated, sphere.triangles))})


@pytest.mark.slow
@pytest.mark.parametrize("step", [WEEKLY_GROWTH, 0.7 * WEEKLY_GROWTH])
def test_paper_forecaster_extrapolates_motion(step):
    network = PaperForecaster(
        ForecastSettings(width=4, layers=1, growth_step=step), uses_normals=True
    )
    network.latent_space = LatentSpace.from_descriptors(
        np.random.default_rng(0).random((8, 8)), np.arange(8), 1
    )
    history = ScanHistory([create_folding_hemisphere(age) for age in (24, 26, 28)])
    truth = create_folding_hemisphere(31).inner
    (predict,) = create_network_predictors({MethodId("pt", 0): network}, history, None).values()
    forecast_error, scaling_error = (
        compute_surface_similarity(
            SurfaceFeatures(scale_to_volume(shape.surface, truth.surface.volume)), truth
        ).distance
        for shape in (predict(31).shapes["wm"], history.scans[-1].inner)
    )
    assert forecast_error < 0.5 * scaling_error
    assert not ScanHistory(history.scans[:1]).weekly_displacement.any()
