"""Compiled loops, against the NumPy and SciPy expressions that they replace."""

import numpy as np
import pytest
from numpy.polynomial.chebyshev import chebval
from scipy import ndimage, sparse

from foldcast.scans.voxels import Voxels
from foldcast.surface.mesh import Surface
from foldcast.surface.processing.chebyshev import PaddedMatrix
from foldcast.surface.processing.isosurface import extract_isosurface
from foldcast.surface.processing.remeshing import coarsen_surface

from .shapes import create_sphere


@pytest.mark.parametrize("shape", [(), (2,), (5,), (2, 3)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 1e-4)])
def test_chebyshev_series(shape, dtype, tolerance):
    rng = np.random.default_rng(0)
    matrix = np.triu(rng.normal(0, 0.1, (30, 30)) * (rng.random((30, 30)) < 0.3))
    matrix += matrix.T  # Its rows are both shorter and longer than the padded length.
    values, coefficients = rng.normal(size=(30, *shape)), rng.normal(size=6)
    eigenvalues, vectors = np.linalg.eigh(matrix)
    expected = np.tensordot(vectors * chebval(eigenvalues, coefficients) @ vectors.T, values, 1)
    result = PaddedMatrix.from_sparse(sparse.csr_array(matrix), dtype).evaluate_series(
        values, coefficients
    )
    np.testing.assert_allclose(result, expected, atol=tolerance)


def test_trilinear_interpolation():
    rng = np.random.default_rng(0)
    values, points = rng.random((4, 5, 6), np.float32), rng.uniform(-2, 7, (500, 3))
    expected = ndimage.map_coordinates(values, points.T, order=1, mode="grid-constant", cval=2)
    result = Voxels(values, np.eye(3, 4)).sample_values(points, fill_value=2)
    np.testing.assert_allclose(result, expected, rtol=1e-6)


@pytest.mark.parametrize("name", ["area_vectors", "one_rings"])
def test_vertex_index_out_of_range(name):
    with pytest.raises(IndexError):
        getattr(Surface(np.eye(3), np.array([[0, 1, 3]])), name)


def test_remeshing_rejects_open_surface():
    sphere = create_sphere(60)
    with pytest.raises(ValueError, match="not closed"):
        coarsen_surface(Surface(sphere.points, sphere.triangles[2:]), 5)


def test_isosurface_rejects_positive_border():
    with pytest.raises(ValueError, match="border"):
        extract_isosurface(np.ones((3, 3, 3)))
