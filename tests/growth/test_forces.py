import numpy as np
import pytest
import ufl
from hypothesis import given, settings
from hypothesis import strategies as st

from foldcast.growth.model import constitutive
from foldcast.growth.model.laws import Isotropic, Tangential
from foldcast.growth.model.materials import Gent, NeoHookean
from foldcast.growth.postprocess.frames import FrameBuilder
from foldcast.growth.postprocess.nodal_fields import compute_eigenvalues

from .small_cases import PHYSICS, create_backend
from .ufl_model import assert_forces_match

RESOLUTIONS = ("linear", "standard")
REGIONAL = {name: PHYSICS[name] for name in ("core_growth", "growth_variation", "growth_drift")}


def compute_neo_hookean_energy(i1, _):
    return (i1 - 3) / 2


def compute_gent_energy(i1, _):
    x, limit = (i1 - 3) / PHYSICS["gent_limit"], PHYSICS["gent_limit"]
    continued = -np.log(0.1) + 10 * (x - 0.9) + 50 * (x - 0.9) ** 2
    return limit / 2 * ufl.conditional(ufl.lt(x, 0.9), -ufl.ln(1 - x), continued)


TANGENTIAL = Tangential(1, PHYSICS["thickening"], PHYSICS["growth_anisotropy"])
MODELS = {
    "paper": (PHYSICS | {"material": "neo_hookean"}, compute_neo_hookean_energy, TANGENTIAL),
    "gent": (PHYSICS | {"core_response": 1}, compute_gent_energy, TANGENTIAL),
    "isotropic": (
        REGIONAL | {"growth_law": "isotropic", "pressure": 0.3},
        compute_neo_hookean_energy,
        Isotropic(),
    ),
}


@pytest.mark.parametrize("resolution", RESOLUTIONS)
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.slow
def test_forces_match_dolfinx(meshed, name, resolution):
    chosen, compute_energy, law = MODELS[name]
    backend = create_backend(meshed, resolution=resolution, modulus_ratio=0.65, **chosen)
    assert_forces_match(backend, compute_energy, law)


@pytest.mark.parametrize("resolution", RESOLUTIONS)
def test_reference_state_stress_free(meshed, resolution):
    backend = create_backend(meshed, resolution=resolution)
    assert backend.internal_forces.accumulate_forces(0.0) == pytest.approx(1, abs=1e-5)
    assert np.abs(backend.mesh.forces[:, :3]).max() < 1e-5


@pytest.mark.parametrize(
    ("resolution", "material", "bulk"), [("linear", "neo_hookean", 5), ("standard", "gent", 8)]
)
@pytest.mark.slow
def test_uniform_stretch_stress(meshed, resolution, material, bulk):
    chosen = {"material": material, "bulk_modulus": bulk, "gent_limit": 2}
    backend = create_backend(
        meshed, resolution=resolution, modulus_ratio=1, volume_frames=True, **chosen
    )
    gradient = np.array([[1.2, 0.1, 0.05], [0, 0.9, 0.2], [0, 0, 1.1]])
    backend.mesh.positions[:, :3] = backend.mesh.reference @ gradient.T
    frame = FrameBuilder(backend).build_frame(0.0, backend.update_mean_j(0.0))

    j, left = np.linalg.det(gradient), gradient @ gradient.T
    shear = 2 / (2 - (np.trace(left) * j ** (-2 / 3) - 3)) if material == "gent" else 1
    deviator = left - np.trace(left) / 3 * np.eye(3)
    stress = shear * j ** (-5 / 3) * deviator + bulk * (j - 1) * np.eye(3)
    expected = stress[[0, 1, 2, 0, 1, 0], [0, 1, 2, 1, 2, 2]]
    assert np.abs(frame["stress"] - expected).max() < 1e-4
    assert np.abs(frame["volume_stress"] - expected).max() < 1e-4
    assert np.abs(frame["stretches"] - np.linalg.svd(gradient)[1]).max() < 1e-4
    strain = np.trace(left) * j ** (-2 / 3) - 3
    energy = (-np.log(1 - strain / 2) if material == "gent" else strain / 2) + bulk / 2 * (
        j - 1
    ) ** 2
    assert frame["energy"] == pytest.approx(energy, rel=1e-3)
    assert frame["elastic_energy"] == pytest.approx(energy * 4 / 3 * np.pi * 4**3, rel=0.02)


@settings(derandomize=True)
@given(st.integers(0, 2**32), st.sampled_from([(1, 1, 1), (2, 1, 1), (2, 2, 1), (9, 1, 0.01)]))
def test_eigenvalues(seed, expected):
    rotation, _ = np.linalg.qr(np.random.default_rng(seed).normal(size=(3, 3)))
    tensor = (rotation * expected @ rotation.T)[*np.transpose(constitutive.TENSOR_COMPONENTS)]
    assert compute_eigenvalues(tensor[None])[0] == pytest.approx(expected, abs=1e-6)


@settings(derandomize=True)
@given(st.floats(3, 30), st.floats(0.2, 3))
def test_neo_hookean_energy(i1, j):
    papers = (i1 * j ** (-2 / 3) - 3) / 2 + 5 / 2 * (j - 1) ** 2
    assert constitutive.compute_energy_density(NeoHookean(), 5, i1, 3, j, j) == pytest.approx(
        papers
    )


@settings(derandomize=True)
@given(st.floats(2, 100), st.floats(0, 0.9))
def test_gent_energy(limit, fraction):
    published = -limit / 2 * np.log(1 - fraction)
    assert Gent(limit).compute_energy(3 + fraction * limit, 3) == pytest.approx(published, abs=1e-9)


def test_growth_field_on_sphere(meshed):
    backend = create_backend(meshed, imperfection=0)
    centroids = backend.mesh.reference[backend.mesh.cells].mean(axis=1) + backend.mesh.origin
    radii = np.linalg.norm(centroids, axis=1)
    expected = 1 / (1 + np.exp(10 * ((4 - radii) / 1.2 - 1)))
    assert np.abs(backend.growth_field.cortex_fraction - expected).max() < 0.03
    alignment = (backend.growth_field.normal * centroids).sum(axis=1) / radii
    assert alignment[expected > 0.1].min() > 0.995
