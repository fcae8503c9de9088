import itertools
import re

import numpy as np
import pytest

from foldcast.config.mesh import MeshSpec, ReadSettings
from foldcast.errors import FoldcastError
from foldcast.growth.backends.cpu import contact
from foldcast.meshing import element, sizing
from foldcast.meshing.quadratic import add_edge_nodes, compute_jacobian_bounds
from foldcast.meshing.scan_cortex import ScanAnatomy, load_anatomy
from foldcast.meshing.scan_figures import load_scan_figure
from foldcast.meshing.tetrahedralise_scan import tetrahedralise_scan
from foldcast.meshing.volume import compute_signed_volumes, read_mesh_cortex
from foldcast.scans.options import ReadOptions
from foldcast.simulate.options import resolve_simulation_spec
from foldcast.surface.mesh import Surface
from foldcast.surface.processing.clearance import find_close_pairs
from foldcast.surface.processing.inner_surface import compute_inner_offsets
from foldcast.surface.processing.subdivision import compute_edge_lengths, split_edges
from foldcast.surface.processing.untangling import compute_winding_numbers, untangle_surface
from foldcast.surface.search.closest_point import find_closest_points
from foldcast.surface.search.self_intersection import find_self_intersections
from foldcast.surface.sphere_meshes import create_fibonacci_sphere
from foldcast.surface.topology import concatenate_surfaces, find_unmatched_edges

from ..scans.segmentations import create_phantom

UNIT = create_fibonacci_sphere(2500)


def scale_ball(*semi_axes):
    return Surface(UNIT.points * semi_axes, UNIT.triangles)


def create_cleft_ball(gap_degrees):
    """A ball of radius 8 with a sulcus from -x to its axis. Banks overlap at a negative gap."""
    x, y, z = 8 * UNIT.points.T
    radii, angles = np.hypot(x.clip(0), y), np.arctan2(y, x.clip(0)) * (2 - gap_degrees / 180)
    return Surface(
        np.column_stack([radii * np.cos(angles), radii * np.sin(angles), z]), UNIT.triangles
    )


def create_spec(order=2, thickness_mm=2.0, **settings):
    count = {1: 2, 2: 2.5}[order]
    return MeshSpec(
        domain="scan",
        thickness_mm=thickness_mm,
        order=order,
        elements_through_cortex=count,
        **settings,
    )


def assert_valid(mesh, spec):
    assert compute_signed_volumes(mesh.points, mesh.tetrahedra).min() > 0
    assert not len(find_self_intersections(mesh.surface))
    reach = contact.OFFSET * sizing.compute_node_spacing(spec)
    assert not len(find_close_pairs(mesh.surface, reach).nodes)
    if spec.order == 2:
        assert compute_jacobian_bounds(mesh.points, mesh.tetrahedra).min() > 0.29


@pytest.mark.slow
@pytest.mark.parametrize(("order", "gap_degrees"), [(1, 0.3), (2, 0.3), (2, -2)])
def test_closed_sulcus(order, gap_degrees):
    scan, spec = create_cleft_ball(gap_degrees), create_spec(order)
    mesh = tetrahedralise_scan(spec, ScanAnatomy(scan))
    assert_valid(mesh, spec)
    assert mesh.surface.volume == pytest.approx(scan.volume, rel=0.04)
    fundus = np.outer(np.linspace(-5, 5, 11), (0, 0, 1))
    assert find_closest_points(mesh.surface, fundus).distance.mean() < 0.5


@pytest.mark.slow
def test_thin_gyrus():
    x, y, z = UNIT.points.T
    scan = Surface(np.column_stack([8 * x, 6 * y, z * (0.05 + 5 * x.clip(0))]), UNIT.triangles)
    mesh = tetrahedralise_scan(create_spec(), ScanAnatomy(scan))
    assert_valid(mesh, create_spec())
    assert mesh.points[:, 0].min() < -7


@pytest.mark.slow
def test_deep_crossing_located():
    with pytest.raises(FoldcastError, match="triangles cross near") as error:
        tetrahedralise_scan(create_spec(), ScanAnatomy(create_cleft_ball(-60)))
    x, y, _ = map(float, re.search(r"\((.*?)\) mm", str(error.value))[1].split(","))
    assert x < 1
    assert abs(y) < 4.5


@pytest.mark.slow
def test_unresolved_folds_located():
    radii = 3 + 12 * (np.arange(len(UNIT.points)) % 89 == 0)  # a ball with needles
    scan = Surface(radii[:, None] * UNIT.points, UNIT.triangles)
    with pytest.raises(FoldcastError, match=r"near \(.*\) mm it is too thin .* edges of 4 mm"):
        tetrahedralise_scan(create_spec(thickness_mm=5), ScanAnatomy(scan))


@pytest.mark.slow
def test_cavity_filled():
    cavity = Surface(UNIT.points, UNIT.triangles[:, ::-1])
    scan = ScanAnatomy(concatenate_surfaces([scale_ball(5, 5, 5), cavity]))
    mesh = tetrahedralise_scan(create_spec(), scan)
    assert np.linalg.norm(mesh.surface.points, axis=1).min() > 4.9


@pytest.mark.slow
def test_own_cortex(tmp_path):
    white, wall = scale_ball(7, 6, 5), UNIT.points[:, 0] < -0.9
    spec = create_spec(own_cortex=True)
    mesh = tetrahedralise_scan(spec, ScanAnatomy(scale_ball(8, 8, 8), wall, white))
    mesh.write_hdf5(tmp_path / "mesh.h5")
    thickness, coverage, offsets = read_mesh_cortex(tmp_path / "mesh.h5")
    points = mesh.surface.points
    assert thickness[points.argmax(axis=0)] == pytest.approx([1, 2, 3], abs=0.15)
    assert coverage[[points[:, 0].argmin(), points[:, 0].argmax()]] == pytest.approx([0, 1])
    assert find_closest_points(white, points + thickness[:, None] * offsets).distance.max() < 1e-6


@pytest.mark.slow
def test_sizes_follow_depth(monkeypatch):
    def compute_edge_length(spec, depth):
        return np.minimum(0.8 + 0.6 * abs(depth - 3), 2)

    monkeypatch.setattr(sizing, "compute_edge_length", compute_edge_length)
    spec, scan = create_spec(1), ScanAnatomy(scale_ball(8, 8, 8))
    mesh, repeat = (tetrahedralise_scan(spec, scan) for _ in range(2))
    np.testing.assert_array_equal(mesh.points, repeat.points)
    depths = 8 - np.linalg.norm(mesh.points[mesh.tetrahedra].mean(axis=1), axis=1)
    volumes = compute_signed_volumes(mesh.points, mesh.tetrahedra)
    assert 3 * volumes[abs(depths - 3) < 0.3].mean() < volumes[depths < 1].mean()


def test_interface_in_thin_gyrus():
    gyrus = scale_ball(12, 12, 2)
    offsets = compute_inner_offsets(scale_ball(6, 6, 6), -2 * UNIT.points)
    assert offsets == pytest.approx(-2 * UNIT.points, abs=0.02)
    inner = Surface(
        gyrus.points + compute_inner_offsets(gyrus, -2.5 * gyrus.vertex_normals), UNIT.triangles
    )
    assert not len(find_self_intersections(inner))
    assert 0.1 < inner.points[:, 2].max() < 0.6


def test_crossed_blade_untangled():
    x, y, z = UNIT.points.T
    blade = Surface(np.column_stack([8 * x, 8 * y, z * (x * x + y * y - 0.1)]), UNIT.triangles)
    assert compute_winding_numbers(
        blade, np.array([[0.1, 0.2, 0], [5, 1, 0], [9, 0, 0]])
    ).tolist() == [-1, 1, 0]
    untangled, crossing = untangle_surface(blade, 1.0)
    assert not len(crossing)
    assert compute_winding_numbers(untangled, np.array([[0.1, 0.2, 0]])) == 1


@pytest.mark.parametrize("seed", range(3))
def test_split_keeps_geometry(seed):
    is_split = np.random.default_rng(seed).random(len(UNIT.edges)) < 0.5
    split = split_edges(UNIT, is_split)
    assert not len(find_unmatched_edges(split))
    assert (split.area, split.volume) == pytest.approx((UNIT.area, UNIT.volume))
    assert compute_edge_lengths(split).mean() < compute_edge_lengths(UNIT).mean()


@pytest.mark.parametrize("seed", range(5))
def test_jacobian_bound(seed):
    rng = np.random.default_rng(seed)
    corners = np.vstack([np.zeros(3), np.eye(3)])
    points, cells = add_edge_nodes(corners, np.array([[0, 1, 2, 3]]), np.empty((0, 2), int))
    assert compute_jacobian_bounds(points, cells) == pytest.approx(1)
    points[4:] += rng.normal(0, 0.05, (6, 3))
    samples = np.vstack([np.eye(4), rng.dirichlet(np.full(4, 0.3), 500)])
    least = np.linalg.det(element.evaluate_shape_gradients(2, samples) @ points[cells[0]]).min()
    assert least - 0.15 < compute_jacobian_bounds(points, cells)[0] <= least + 1e-12


def test_scan_figure_follows_content(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    path, counter = tmp_path / "labels.nii", itertools.count()

    def load(content, **reading):
        path.write_text(content)
        return load_scan_figure("area", [path], ReadSettings(**reading), lambda: next(counter))

    assert [load("a"), load("a"), load("b"), load("a", hemisphere="left")] == [0, 0, 1, 2]


@pytest.mark.slow
def test_segmentation_gives_own_cortex(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    create_phantom().to_filename(path := tmp_path / "labels.nii")
    options = {"surface": path, "reading": ReadOptions(hemisphere="left"), "resolution": "draft"}
    own = resolve_simulation_spec(**options).mesh
    assert (own.own_cortex, own.reading.kind) == (True, "pial")
    assert own.thickness_mm == pytest.approx(2, abs=0.2)
    assert load_anatomy(own).white.volume < 0.8 * load_anatomy(own).outer.volume
    layer = resolve_simulation_spec(thickness_mm=2, **options).mesh
    assert (layer.own_cortex, layer.reading.kind) == (False, None)
