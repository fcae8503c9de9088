"""Band powers, sulcal pits and paths, on surfaces whose answers are known."""

import numpy as np
import pytest
import scipy.linalg

from foldcast.surface.measures import spectrum
from foldcast.surface.measures.curvature import integrate_mean_curvature
from foldcast.surface.measures.depth_potential import SCREENING_LENGTH_MM
from foldcast.surface.measures.features import SurfaceFeatures
from foldcast.surface.measures.fundi import compute_path_lengths, snap_guides
from foldcast.surface.measures.geodesics import build_edge_graph, find_cheapest_paths
from foldcast.surface.measures.pits import find_pits
from foldcast.surface.measures.spectrum import compute_band_powers
from foldcast.surface.mesh import Surface
from foldcast.surface.processing.smoothing import HeatDiffusion

from .shapes import create_folded_sphere, create_sheet, create_sphere, move_rigidly


def create_centred_sheet(compute_height, count, width=40):
    sheet = create_sheet(lambda x, y: compute_height(x - width / 2, y - width / 2), count, width)
    return Surface(sheet.points - (width / 2, width / 2, 0), sheet.triangles)


def compute_powers(surface, mask=None):
    return np.array([band.power for band in compute_band_powers(surface, mask)], float)


def create_corrugation(wavelength, curvature=0.01):
    """Return a sheet of eight half-waves whose mean curvature has the amplitude `curvature`."""
    wavenumber = 2 * np.pi / wavelength
    height = 2 * curvature / wavenumber**2
    return create_centred_sheet(lambda x, y: height * np.cos(wavenumber * x), 61, 4 * wavelength)


@pytest.mark.parametrize("band", range(4))
def test_sinusoid_power(band):
    powers = np.nan_to_num(compute_powers(create_corrugation(64 / 2 ** (band + 0.5), 0.002)))
    assert powers[band] == pytest.approx(0.002**2 / 2, rel=0.12)
    assert powers[band] > 0.94 * powers.sum()


def test_power_against_eigenvectors():
    surface = create_folded_sphere(500)
    diffusion = HeatDiffusion(surface)
    stiffness = diffusion.mass[:, None] * (np.eye(500) - diffusion.step.toarray())
    eigenvalues, vectors = scipy.linalg.eigh(stiffness, np.diag(diffusion.areas))
    energies = (integrate_mean_curvature(surface) @ vectors[:, 1:]) ** 2 / diffusion.areas.sum()
    ratios = eigenvalues[1:] * (np.array(spectrum.BAND_EDGES_MM)[:, None] / (2 * np.pi)) ** 2
    expected = np.diff(1 / (1 + ratios**spectrum.WINDOW_ORDER) @ energies)
    np.testing.assert_allclose(compute_powers(surface)[:3], expected[:3], rtol=0.01)


def test_power_invariance():
    surface = create_folded_sphere(3000, wavelength=8)
    powers = compute_powers(surface)
    np.testing.assert_allclose(compute_powers(move_rigidly(surface)), powers, rtol=1e-6)
    doubled = compute_powers(Surface(2 * surface.points, surface.triangles))
    np.testing.assert_allclose(4 * doubled[:-1], powers[1:], rtol=0.02)


def test_sphere_has_no_power():
    assert compute_powers(create_sphere()).max() < 1e-5


def test_power_mask():
    surface = create_centred_sheet(lambda x, y: 0.1 * np.sin(x * np.pi / 5) * (x > 0), 61, 60)
    x = surface.points[:, 0]
    assert compute_powers(surface, x > 0)[2] == pytest.approx(2 * compute_powers(surface)[2], 0.1)
    assert compute_powers(surface, x < -3).max() < 1e-12


def test_unresolved_band():
    bands = compute_band_powers(create_sphere(2000, radius=30))
    assert [band.power is None for band in bands] == [False, False, False, True]


def test_depth_potential():
    shape = SurfaceFeatures(create_corrugation(10))
    gain = 1 / (1 + (10 / (2 * np.pi * SCREENING_LENGTH_MM)) ** 2)
    heights, is_interior = shape.surface.points[:, 2], np.abs(shape.surface.points[:, 0]) < 10
    errors = shape.depth_potential + gain * heights
    assert np.abs(errors[is_interior]).max() < 0.1 * heights.max()


@pytest.mark.parametrize(
    ("dimples", "expected"),
    [
        ([], []),
        ([(-8, 3), (8, 5)], [8, -8]),
        ([(-8, 0.3), (8, 5)], [8]),  # too shallow
        ([(-3, 4), (3, 4.2)], [3]),  # the ridge between them is too low
    ],
)
def test_pits(dimples, expected):
    def compute_height(x, y):
        return 0 * x - sum(depth * np.exp(-((x - at) ** 2 + y**2) / 14) for at, depth in dimples)

    shape = SurfaceFeatures(create_centred_sheet(compute_height, 61))
    pits = find_pits(shape)
    assert shape.surface.points[pits, 0] == pytest.approx(expected, abs=1)


def test_path_length():
    angles = np.linspace(0, np.pi, 80)
    radii = 20 + 0.2 * (-1) ** np.arange(80)  # The zigzag adds 12% to the length.
    points = radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
    assert compute_path_lengths(points).sum() == pytest.approx(20 * np.pi, rel=0.01)


def test_paths_stay_in_regions():
    surface = create_centred_sheet(lambda x, y: 0 * x, 21, 20)
    x, y, _ = surface.points.T
    regions = np.where((np.abs(x) < 3) & (y < 5), -1, 0)
    costs = [10 * np.hypot(x - end, y) for end in (-8, 8)]
    path, empty = find_cheapest_paths(build_edge_graph(surface), regions, 2, *costs)
    assert (x[path[0]], x[path[-1]], y[path].max(), len(empty)) == (-8, 8, 5, 0)


def test_crossing_guides():
    surface = create_centred_sheet(lambda x, y: 0 * x, 21, 20)
    x, y, _ = surface.points.T
    guides = [np.flatnonzero(y == 0), np.flatnonzero(x == 0)]
    paths = snap_guides(surface.points, build_edge_graph(surface), 0.5 + 0 * x, guides, 2)
    assert (np.ptp(x[paths[0]]), np.ptp(y[paths[1]])) == (20, 20)
    assert not set(paths[0]) & set(paths[1])


def test_guide_that_curls_back():
    surface = create_centred_sheet(lambda x, y: 0 * x, 41)
    angles = np.radians(np.arange(0, 300, 2))
    arc = 15 * np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
    guide = SurfaceFeatures(surface).kd_tree.query(arc)[1]
    (path,) = snap_guides(surface.points, build_edge_graph(surface), np.ones(41**2), [guide], 1)
    assert compute_path_lengths(surface.points[path]).sum() > 70
