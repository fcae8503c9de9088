import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foldcast.config.mesh import MeshSettings
from foldcast.errors import FoldcastError
from foldcast.meshing import shapes, sizing
from foldcast.meshing.build import build_mesh
from foldcast.meshing.element import split_into_linear_cells
from foldcast.meshing.volume import compute_signed_volumes

SMALL = MeshSettings(radius_mm=6, patch_width=10)


@pytest.mark.parametrize("resolution", ["draft", "standard"])
@pytest.mark.parametrize(
    ("shape", "thickness"),
    [("sphere", 1.2), ("ellipsoid", 1.2), ("sector", 0.03), ("sector", 2), ("plate", 1)],
)
@pytest.mark.slow
def test_mesh_matches_estimates(shape, thickness, resolution):
    spec = sizing.resolve_mesh_spec(
        SMALL.model_copy(update={"resolution": resolution}), shape, thickness
    )
    mesh, solid = build_mesh(spec), shapes.create_solid(spec)
    volumes, surface = (
        compute_signed_volumes(mesh.points, split_into_linear_cells(mesh.tetrahedra)),
        mesh.surface,
    )
    assert volumes.min() > 0
    assert volumes.sum() == pytest.approx(solid.compute_volume(), rel=0.01)
    assert volumes.max() > 3 * np.median(volumes)
    assert len(mesh.tetrahedra) == pytest.approx(sizing.estimate_elements(spec), rel=0.2)
    assert surface.area == pytest.approx(solid.compute_area(), rel=0.01)
    assert (surface.vertex_normals * solid.compute_outward_directions(surface.points)).sum(
        axis=1
    ).min() > 0.8


def test_mesh_deterministic():
    spec = sizing.resolve_mesh_spec(SMALL, "ellipsoid", 2)
    first, second = build_mesh(spec), build_mesh(spec)
    np.testing.assert_array_equal(first.points, second.points)
    np.testing.assert_array_equal(first.tetrahedra, second.tetrahedra)


@settings(derandomize=True)
@given(st.floats(0.03, 1.63), st.sampled_from(["sphere", "ellipsoid"]))
def test_thickness_resolved_within_budget(thickness, shape):
    spec = sizing.resolve_mesh_spec(MeshSettings(), shape, thickness)
    assert sizing.compute_node_spacing(spec) <= thickness / 3
    assert sizing.estimate_elements(spec, is_refined=False) <= MeshSettings().element_budget
    if spec.domain == "sector":
        assert 2 * 10 * shapes.Sector(spec).compute_half_angle() == pytest.approx(40 * thickness)


def test_unresolved_uniform_mesh_rejected():
    uniform = {"uniform_elements_per_cm3": 1e6, "element_budget": 5_000_000}
    spec = sizing.resolve_mesh_spec(MeshSettings(**uniform), "sphere", 0.8)
    assert sizing.estimate_elements(spec) == pytest.approx(4.19e6, rel=0.01)
    with pytest.raises(FoldcastError, match="too coarse"):
        sizing.resolve_mesh_spec(MeshSettings(**uniform), "sphere", 0.1)
    assert sizing.resolve_mesh_spec(MeshSettings(**uniform, allow_unresolved=True), "sphere", 0.1)


def test_element_budget_exceeded():
    with pytest.raises(FoldcastError, match="element budget of 1,000"):
        sizing.resolve_mesh_spec(MeshSettings(element_budget=1000), "sphere", 1.0)


@pytest.mark.parametrize(
    ("ratio", "sizes", "expected"),
    [
        (1, {}, (40, 10)),
        (25, {}, (40, 10)),
        (100, {}, (63, 16)),
        (100, {"patch_width": 40}, (40, 16)),
    ],
)
def test_patch_follows_wavelength(ratio, sizes, expected):
    plate = shapes.Plate(sizing.resolve_mesh_spec(MeshSettings(**sizes), "plate", 1, ratio))
    assert (plate.compute_width(), plate.compute_core_radius()) == expected
