"""Spike detection: displaced vertices are refused with their location, and valid meshes pass."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import ConvexHull, KDTree

from foldcast.analysis.latent_distance import create_cube
from foldcast.config.mesh import ReadSettings
from foldcast.errors import FoldcastError
from foldcast.forecasting.twin import forecast
from foldcast.measuring import compare, measure
from foldcast.meshing.scan import read_closed_scan
from foldcast.scans.formats.gifti_writer import write_surface
from foldcast.scans.read import read_scan
from foldcast.surface.mesh import Surface
from foldcast.surface.processing.repair import repair_surface
from foldcast.surface.processing.spike_detection import find_spikes

from ..atlas.brains import create_brain
from .shapes import (
    DATA_DIRECTORY,
    create_folded_sphere,
    create_sheet,
    create_sphere,
    move_rigidly,
    requires_data,
    triangulate_grid,
)

BRAIN = create_brain(28)


def displace_vertices(surface, vertices, offsets):
    points = surface.points.copy()
    points[vertices] += offsets
    return Surface(points, surface.triangles)


def create_hull(points):
    return Surface(points, ConvexHull(points).simplices)


def create_cone(ring_count, height):
    angles, fractions = np.meshgrid(np.arange(65) % 64 * np.pi / 32, np.linspace(0, 1, ring_count))
    radii = 10 * np.vstack([fractions, fractions[-2::-1]])
    heights = np.vstack([height * (1 - fractions), 0 * fractions[1:]])
    angles = np.vstack([angles, angles[1:]])
    return triangulate_grid(radii * np.cos(angles), radii * np.sin(angles), heights)


def create_graded_sphere():
    fine, coarse = create_sphere(20_000).points, create_sphere(150).points
    return create_hull(np.vstack([fine[fine[:, 2] < 5], coarse[coarse[:, 2] > 5]]))


@pytest.mark.slow
@settings(derandomize=True, max_examples=25, deadline=None)
@given(
    vertex=st.integers(0, len(BRAIN.points) - 1),
    height=st.floats(5, 300),
    sign=st.sampled_from([-1, 1]),
    count=st.integers(1, 12),
    scale=st.sampled_from([1e-3, 1, 1e3]),
)
def test_displaced_cluster_is_found(vertex, height, sign, count, scale):
    weights = np.zeros(len(BRAIN.points))
    weights[vertex] = 1
    for _ in range(3):  # Diffusion along edges ranks the vertices by their graph distance.
        np.add.at(weights, BRAIN.edges, 0.1 * weights[BRAIN.edges[:, ::-1]])
    cluster = np.argsort(-weights)[:count]
    spiked = displace_vertices(BRAIN, cluster, sign * height * BRAIN.vertex_normals[vertex])
    (spike,) = find_spikes(move_rigidly(Surface(scale * spiked.points, spiked.triangles)))
    assert spike.tip in cluster


def test_small_spike_on_fine_mesh():
    fine = create_brain(28, edge_mm=0.8)
    (spike,) = find_spikes(displace_vertices(fine, 500, 3 * fine.vertex_normals[500]))
    assert (spike.tip, spike.height_mm) == (500, pytest.approx(3, abs=0.3))


def test_short_buried_spike_passes():
    vertex = BRAIN.points[:, 1].argmax()
    offset = 5 * BRAIN.vertex_normals[vertex]
    pitted = displace_vertices(BRAIN, vertex, -offset)
    assert find_spikes(pitted) and not repair_surface(pitted).changes
    with pytest.raises(ValueError, match="is a spike"):
        repair_surface(displace_vertices(BRAIN, vertex, offset))


def test_separate_and_scattered_spikes():
    cluster = KDTree(BRAIN.points).query(BRAIN.points[2000], 3)[1]
    vertices = [10, 900, *cluster]
    offsets = np.random.default_rng(0).normal(0, 40, (5, 3))
    spikes = find_spikes(displace_vertices(BRAIN, vertices, offsets))
    assert sorted(np.concatenate([spike.vertices for spike in spikes])) == sorted(vertices)


@pytest.mark.parametrize(
    "command",
    [
        measure,
        lambda path: compare(path, path),
        lambda path: forecast(path, 28, 29),
        lambda path: read_closed_scan(path, ReadSettings()),
    ],
    ids=["measure", "compare", "forecast", "simulate"],
)
def test_error_reports_file_index(tmp_path, command):
    points = np.vstack([(1, 2, 3), BRAIN.points + 60])  # The unused vertex shifts the indices.
    points[701] = 0
    write_surface(tmp_path / "scan.gii", Surface(points, BRAIN.triangles + 1))
    with pytest.raises(FoldcastError, match=r"scan\.gii.*vertex 701 .* at \(0, 0, 0\) is a spike"):
        command(tmp_path / "scan.gii")


@pytest.mark.parametrize(
    "create_surface",
    [
        lambda: create_cube(1),
        lambda: Surface(create_cube(12).points * (1, 1, 20), create_cube(12).triangles),
        lambda: create_cone(2, 100),
        lambda: create_cone(12, 100),
        lambda: create_cone(40, 20),
        create_graded_sphere,
        lambda: create_hull(np.random.default_rng(0).normal(size=(20_000, 3))),
        lambda: create_folded_sphere(400),
        lambda: create_sheet(lambda x, y: 8 * np.abs(np.sin(x / 3)), 30),
    ],
    ids=["box", "bar", "fan", "needle", "cone", "graded", "hull", "coarse", "creased"],
)
def test_valid_shapes_pass(create_surface):
    surface = create_surface()
    repaired = repair_surface(surface)
    assert np.array_equal(repaired.surface.points, surface.points[repaired.source_indices])


@pytest.mark.parametrize("deviation_mm", [0.2, 0.5, 1, 3])
def test_gaussian_noise_passes(deviation_mm):
    noise = np.random.default_rng(0).normal(0, deviation_mm, BRAIN.points.shape)
    assert find_spikes(Surface(BRAIN.points + noise, BRAIN.triangles)) == []


@pytest.mark.slow
@requires_data
def test_spike_on_dhcp_template():
    surface = read_scan(DATA_DIRECTORY / "preterm-dhcp" / "template32.left.wm.surf.gii").surface
    (spike,) = find_spikes(displace_vertices(surface, 9000, 3 * surface.vertex_normals[9000]))
    assert spike.tip == 9000
