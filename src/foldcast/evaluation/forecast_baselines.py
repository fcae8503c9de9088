"""Untrained baselines for forecasts: two forecasters, and a displacement model of random folds."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from foldcast.forecasting.fold_amplification import DisplacementModel
from foldcast.learning.protocols import ForecastRequest
from foldcast.surface.mesh import Surface
from foldcast.surface.processing.smoothing import HeatDiffusion

# In cortical thicknesses. This difference of Gaussians peaks at a wavelength of 4.6 thicknesses.
BAND_PASS_SIGMAS = (0.5, 1.0)


class NoChange:
    """The persistence baseline."""

    def forecast(self, request: ForecastRequest) -> Iterator[NDArray]:
        """Yield the start's positions at every step."""
        return (request.surface.points for _ in range(request.step_count))


class ConstantVelocity:
    """The linear extrapolation of the last step."""

    def forecast(self, request: ForecastRequest) -> Iterator[NDArray]:
        """Yield the positions after each repetition of the last step's displacement."""
        points = request.surface.points
        velocity = points - request.previous_points
        return (points + step * velocity for step in range(1, request.step_count + 1))


def create_random_wrinkles(scan: Surface, thickness_mm: float) -> DisplacementModel:
    """Return a constant displacement model: band-pass filtered white noise along the normals.

    Args:
        scan: The surface on which the noise is filtered.
        thickness_mm: The cortical thickness, which sets the wavelength.
    """
    noise = np.random.default_rng(0).standard_normal(len(scan.points))
    values = np.column_stack([noise / np.sqrt(scan.vertex_areas.clip(1e-12)), scan.vertex_normals])
    diffusion = HeatDiffusion(scan)
    fine, coarse = (
        diffusion.smooth_values(values, sigma * thickness_mm) for sigma in BAND_PASS_SIGMAS
    )
    displacement = (fine - coarse)[:, :1] * fine[:, 1:]
    return lambda surface: displacement
