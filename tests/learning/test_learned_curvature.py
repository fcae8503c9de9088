"""The invariant curvature network, and `foldcast measure --method learned` with shipped weights."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from foldcast import measuring
from foldcast.analysis.latent_distance import create_cube, create_noisy_sphere
from foldcast.bundle import MODELS_DIRECTORY
from foldcast.cli import app
from foldcast.config.training import InvariantCurvatureSettings
from foldcast.errors import FoldcastError
from foldcast.evaluation.baselines import fit_smoothed_quadric_baseline
from foldcast.learning.data.graphs import compute_mean_edge_length
from foldcast.learning.data.patches import add_vertex_noise
from foldcast.learning.models.invariant_curvature import InvariantCurvature
from foldcast.learning.models.weights import load_model
from foldcast.scans.formats.gifti_writer import write_surface
from foldcast.scans.read import read_scan, read_vertex_map
from foldcast.surface.measures.curvature import compute_curvature
from foldcast.surface.mesh import Surface
from foldcast.surface.topology import concatenate_surfaces

from ..surface.shapes import DATA_DIRECTORY, create_folded_sphere, create_sphere, requires_data

FOLDED_SPHERE = create_folded_sphere(3000, wavelength=10)


def run_measure(surface, directory, *options):
    write_surface(directory / "scan.surf.gii", surface, "left")
    arguments = [directory / "scan.surf.gii", "--method", "learned", *options, "-o", directory]
    app(["measure", *map(str, arguments)], result_action="return_value", exit_on_error=False)
    return json.loads((directory / "summary.json").read_text())


@settings(derandomize=True, deadline=None, max_examples=4)
@given(st.integers(0, 1000), st.floats(0.1, 10))
def test_pose_permutation_and_scale_equivariance(seed, scale):
    torch.manual_seed(seed)
    network = InvariantCurvature(InvariantCurvatureSettings(width=16))
    torch.nn.init.normal_(network.head.weight, std=0.1)
    rotation, order = Rotation.random(rng=seed), np.random.default_rng(seed).permutation(3000)
    transformed = Surface(
        scale * rotation.apply(FOLDED_SPHERE.points[order]) + 7,
        np.argsort(order)[FOLDED_SPHERE.triangles],
    )
    expected, actual = (
        network.estimate_curvature(surface).curvature for surface in (FOLDED_SPHERE, transformed)
    )
    assert scale * actual.mean == pytest.approx(expected.mean[order], abs=1e-4)
    assert scale**2 * actual.gaussian == pytest.approx(expected.gaussian[order], abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("vertices", [1000, 16000])
def test_sphere_curvature(tmp_path, vertices):
    summary = run_measure(create_sphere(vertices, 20), tmp_path)
    mean, gaussian = (read_vertex_map(tmp_path / summary["files"][k]) for k in ("mean", "gaussian"))
    assert (summary["method"], summary["model"]["file"]) == ("learned", "curvature.safetensors")
    assert np.median(mean) == pytest.approx(1 / 20, rel=0.03)
    assert np.median(gaussian) == pytest.approx(1 / 400, rel=0.06)


@pytest.mark.slow
@pytest.mark.parametrize("surface", [create_cube, create_noisy_sphere])
def test_outlier_warning(tmp_path, surface):
    assert run_measure(surface(), tmp_path)["latent_distance"] > 1
    assert "is far from anything" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("vertices", [4, 6, 24])
def test_small_component_uses_quadric_fit(vertices):
    network = load_model(MODELS_DIRECTORY / "curvature.safetensors").network
    component = create_sphere(vertices, 0.5)
    combined = network.estimate_curvature(concatenate_surfaces([component, FOLDED_SPHERE]))
    main_only = network.estimate_curvature(FOLDED_SPHERE)
    expected = np.hstack([compute_curvature(component), main_only.curvature])
    np.testing.assert_allclose(combined.curvature, expected, atol=1e-5)
    np.testing.assert_allclose(combined.descriptor, main_only.descriptor, atol=1e-5)


def test_wrong_unit_or_model(tmp_path):
    with pytest.raises(FoldcastError, match="try --unit m"):
        run_measure(create_sphere(500, 0.03), tmp_path)
    with pytest.raises(FoldcastError, match="is the invariant forecast model"):
        run_measure(FOLDED_SPHERE, tmp_path, "--model", MODELS_DIRECTORY / "forecast.safetensors")
    assert not (tmp_path / "summary.json").exists()


@pytest.mark.slow
def test_series_uses_model(tmp_path):
    write_surface(tmp_path / "week30.left.wm.surf.gii", FOLDED_SPHERE, "left")
    arguments = ["measure", str(tmp_path), "--method=learned", "-o", str(tmp_path / "all.csv")]
    app(arguments, result_action="return_value", exit_on_error=False)
    (row,) = pd.read_csv(tmp_path / "all.csv").itertuples()
    scan = read_scan(tmp_path / "week30.left.wm.surf.gii")
    expected = measuring.measure(scan, estimator=measuring.learned()).summary
    assert (row.method, row.latent_distance) == (
        "learned",
        pytest.approx(expected["latent_distance"]),
    )


@pytest.mark.slow
@requires_data
def test_neonatal_cortex_accuracy():
    network = load_model(MODELS_DIRECTORY / "curvature.safetensors").network
    clean = read_scan(next((DATA_DIRECTORY / "neonatal-dhcp").glob("*left*_wm.surf.gii"))).surface
    noisy = add_vertex_noise(clean, 0.2 * compute_mean_edge_length(clean), np.random.default_rng(1))
    truth = compute_curvature(clean).total
    curvature, descriptor = network.estimate_curvature(clean)
    assert np.abs(curvature.total - truth).mean() < 0.012
    assert network.latent_space.compute_distance(descriptor) < 1
    learned = network.estimate_curvature(noisy).curvature.total
    smoothed = fit_smoothed_quadric_baseline(noisy, truth)
    assert np.abs(learned - truth).mean() < np.abs(smoothed - truth).mean()
