import pytest
from pydantic import ValidationError

from foldcast.config.mesh import MeshSettings
from foldcast.config.simulation import SimulationSpec
from foldcast.config.spec_hash import hash_spec
from foldcast.meshing.sizing import resolve_mesh_spec

# As foldcast 0.1.0 wrote them into a trajectory and into config.yaml.
GEOMETRY = {
    "radius_mm": 10.0,
    "ellipsoid_axes": [1.25, 1.0, 0.8],
    "patch_width": 40.0,
    "elements_through_cortex": 3.5,
    "uniform_elements_per_cm3": None,
}
STORED = {
    **{"growth": 1.0, "frames": 50, "scheme": "fast", "slowdown": 1.0, "volume_frames": False},
    "mesh": GEOMETRY | {"domain": "sphere", "thickness_mm": 1.2, "surface": None},
    **{"modulus_ratio": 1.0, "seed": 0, "imperfection": 0.03},
    **{"thickness_map": None, "growth_map": None},
}


def create_spec(mesh=None, **settings):
    return SimulationSpec.model_validate(
        STORED | {"mesh": STORED["mesh"] | (mesh or {})} | settings
    )


def test_release_0_1_hash_unchanged():
    assert hash_spec(create_spec()) == "57f3fe3036b1bd00"
    saved = MeshSettings(**GEOMETRY, element_budget=1_500_000, allow_unresolved=False)
    for settings in (saved, MeshSettings(elements_through_cortex=3.5)):
        mesh = resolve_mesh_spec(settings, "sphere", 1.2)
        assert mesh.resolution == "draft"
        assert hash_spec(SimulationSpec(mesh=mesh, modulus_ratio=1)) == hash_spec(create_spec())


def test_hash_depends_on_settings():
    settings_changes = {
        "growth": 0.9,
        "frames": 51,
        "scheme": "paper",
        "slowdown": 2,
        "volume_frames": True,
    }
    settings_changes |= {"modulus_ratio": 0.9, "seed": 1, "imperfection": 0, "viscosity": 0}
    mesh = {"radius_mm": 9, "elements_through_cortex": 4, "thickness_mm": 1, "domain": "sector"}
    specs = [create_spec(**{name: value}) for name, value in settings_changes.items()]
    specs += [create_spec(), *(create_spec({name: value}) for name, value in mesh.items())]
    assert len(set(map(hash_spec, specs))) == len(set(specs)) == len(specs)


def test_hash_depends_on_file_content(tmp_path):
    for name, text in {"a": "same", "b": "same", "c": "other"}.items():
        (tmp_path / name).write_text(text)
    for make in (
        lambda path: create_spec(growth_map=path),
        lambda path: create_spec({"surface": path}),
    ):
        a, b, c = (hash_spec(make(tmp_path / name)) for name in "abc")
        assert a == b != c


def test_conflicting_resolutions_rejected():
    with pytest.raises(ValidationError, match="not both"):
        MeshSettings(resolution="fine", elements_through_cortex=3.5)
