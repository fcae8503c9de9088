"""The spheres, the files of each side, and `--template`, as `foldcast measure` writes them."""

import subprocess

import nibabel
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from foldcast.atlas.user_template import load_templates
from foldcast.measuring import FoldcastError, measure, measure_cohort
from foldcast.scans.formats.gifti_writer import write_surface
from foldcast.surface.mesh import Surface

from ..atlas.brains import create_brain, permute_vertices, warp_surface
from ..atlas.test_spherical import add_small_handle, assert_bijective
from ..surface.shapes import create_sphere, join_surfaces
from .test_development import needs_workbench, read_summary
from .test_measure import run_measure

pytestmark = pytest.mark.slow
EDGE_MM = 2.0


@pytest.fixture(scope="module")
def scan_sides():
    """The left hemisphere is warped, and the right one has a handle."""
    left, right = (create_brain(34, side, edge_mm=EDGE_MM) for side in ("left", "right"))
    shifted = Surface(right.points + np.array([40, 0, 0]), right.triangles)
    return warp_surface(left, 1), add_small_handle(shifted)


@pytest.fixture(scope="module")
def output(tmp_path_factory, scan_sides):
    """The output for both sides. The template is the unwarped left one, rotated and renumbered."""
    directory = tmp_path_factory.mktemp("spheres")
    template = permute_vertices(create_brain(34, edge_mm=EDGE_MM))[0]
    points = 1.5 * Rotation.random(rng=0).apply(template.points)
    write_surface(directory / "template.gii", Surface(points, template.triangles), "left")
    write_surface(directory / "scan.gii", join_surfaces(*scan_sides))
    run_measure(
        directory / "scan.gii", "--template", directory / "template.gii", "-o", directory / "out"
    )
    return directory / "out"


def get_path(output, key):
    return output / read_summary(output)["files"][key]


def load_values(output, key):
    return nibabel.load(get_path(output, key)).agg_data()


def test_sphere_is_one_to_one(output, scan_sides):
    sphere = Surface(*load_values(output, "left_sphere"))
    assert np.array_equal(sphere.triangles, scan_sides[0].triangles)
    assert np.linalg.norm(sphere.points, axis=1) == pytest.approx(100)
    assert_bijective(sphere)
    assert nibabel.load(get_path(output, "sphere")).darrays[0].meta["GeometricType"] == "Spherical"


def test_handle_is_cut(output, scan_sides):
    points, triangles = load_values(output, "right_sphere")
    assert len(points) == len(scan_sides[1].points)
    assert 0 < len(scan_sides[1].triangles) - len(triangles) < 20
    assert np.linalg.det(points[triangles].astype(float)).min() > 0
    notes = " ".join(read_summary(output)["notes"])
    assert "right hemisphere has 1 small handle." in notes and "poorly" not in notes


def test_sides_partition_each_file(output):
    for key in ("mean", "depth", "lobes"):
        sides = [load_values(output, f"{side}_{key}") for side in ("left", "right")]
        assert np.array_equal(np.concatenate(sides), load_values(output, key))
    inflated, measured = (Surface(*load_values(output, key)) for key in ("inflated", "surface"))
    assert np.array_equal(inflated.triangles, measured.triangles)
    assert inflated.area < 0.85 * measured.area


@pytest.mark.parametrize("space", ["reference", "template"])
def test_resampled_area(output, scan_sides, space):
    area = scan_sides[0].area
    assert load_values(output, f"left_area_on_{space}").sum() == pytest.approx(area, 1e-5)
    assert 0.93 * area < Surface(*load_values(output, f"left_on_{space}")).area < 1.01 * area


def test_template_correspondence(output, scan_sides):
    expected = permute_vertices(scan_sides[0])[0]
    points, triangles = load_values(output, "left_on_template")
    assert np.array_equal(triangles, expected.triangles)
    assert np.linalg.norm(points - expected.points, axis=1).mean() < 0.6
    assert "right hemisphere has no template" in " ".join(read_summary(output)["notes"])


def test_resampled_labels(output, scan_sides):
    expected = load_values(output, "left_lobes")[permute_vertices(scan_sides[0])[1]]
    assert np.mean(load_values(output, "left_lobes_on_template") == expected) > 0.97


def test_cohort_side_without_template(output, tmp_path):
    write_surface(tmp_path / "a.gii", create_brain(27, "right", edge_mm=3), "right")
    template = output.parent / "template.gii"
    (row,) = measure_cohort([tmp_path / "a.gii"], tmp_path / "out.csv", template=template, jobs=1)
    assert not row["error"] and "right hemisphere has no template" in row["notes"]
    assert load_templates(template)["left"] is load_templates(template)["left"]


@needs_workbench
@pytest.mark.parametrize(("side", "space"), [("left", "template"), ("right", "reference")])
def test_workbench_resampling(output, tmp_path, side, space):
    keys = f"{side}_depth", f"{side}_sphere", f"{side}_sphere_on_{space}"
    result = tmp_path / "depth.shape.gii"
    paths = [get_path(output, key) for key in keys]
    subprocess.run(["wb_command", "-metric-resample", *paths, "BARYCENTRIC", result], check=True)
    errors = np.abs(
        nibabel.load(result).agg_data() - load_values(output, f"{side}_depth_on_{space}")
    )
    assert np.quantile(errors, 0.99) < 0.02


def test_invalid_templates(tmp_path):
    left, right, ball = (tmp_path / f"{name}.gii" for name in "abc")
    write_surface(left, create_brain(36, edge_mm=3), "left")
    write_surface(right, create_brain(38, "right", edge_mm=3), "right")
    write_surface(ball, create_sphere(500, 40), "left")
    with pytest.raises(FoldcastError, match="--template takes a white"):
        load_templates(ball)
    with pytest.raises(FoldcastError, match="both left hemispheres"):
        load_templates([left, left])
    with pytest.raises(FoldcastError, match=r"is a left hemisphere, but .* is a right one"):
        measure(right, template=left)
