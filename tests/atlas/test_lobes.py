"""The refinement of the borders between lobes."""

import numpy as np
import pytest

from foldcast.atlas.lobes import refine_borders
from foldcast.surface.measures.features import SurfaceFeatures
from foldcast.surface.mesh import Surface

from ..surface.shapes import create_sphere


@pytest.mark.parametrize(("groove_z", "expected_z"), [(0, (0, 2.3)), (-15, (2.7, 3.3))])
def test_border_follows_nearby_groove(groove_z, expected_z):
    sphere = create_sphere(8000, 30)
    x, _, z = sphere.points.T
    scales = 1 - 0.1 * np.exp(-((z - groove_z) ** 2) / 8)
    shape = SurfaceFeatures(Surface(scales[:, None] * sphere.points, sphere.triangles))
    labels = np.where(x > 25, 0, 1 + (z > 3))
    refined = refine_borders(shape, labels)
    assert np.array_equal(refined == 0, labels == 0)
    # The area of a sphere is uniform in z.
    border_z = np.quantile(z[x < 0], np.mean(refined[x < 0] == 1))
    assert expected_z[0] < border_z < expected_z[1]
