"""Thickness and growth rate over the surface: uniform, from a user's maps, or seeded at random."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import erf

from foldcast.config.simulation import SimulationSpec
from foldcast.growth.model.imperfection import sample_random_field
from foldcast.meshing.volume import MeshCortex
from foldcast.surface.mesh import Surface

_WAVELENGTH_BAND = (0.8, 1.25)  # in units of `variation_length`


@dataclass(frozen=True)
class SurfaceFields:
    """The cortex's parameters at each vertex of the meshed surface. Every array is (V,)."""

    thickness: NDArray[np.float64]
    """In mm. It is positive even where there is no cortex."""
    coverage: NDArray[np.float64]
    """1 where there is cortex, and 0 where the core reaches the surface."""
    early_rate: NDArray[np.float64]
    """The factor on the growth rate at the start of the run."""
    late_rate: NDArray[np.float64]
    """The factor on the growth rate at the end of the run."""
    interface_offsets: NDArray[np.float64] | None = None
    """For a scan's own cortex, the vectors to its white surface in local thicknesses, (V, 3)."""


def compute_surface_fields(
    spec: SimulationSpec, surface: Surface, cortex: MeshCortex | None = None
) -> SurfaceFields:
    """Evaluate the maps and the seeded variations of `spec` at the vertices of a surface in mm.

    `cortex` is the one in a scan's mesh file. Without it, the scan is read again.
    """
    thickness, coverage, offsets = _resolve_cortex(spec, surface, cortex)
    early = late = np.ones(len(surface.points))
    if spec.growth_map or spec.late_growth_map:
        from foldcast.meshing.maps import sample_growth_rate

        early = sample_growth_rate(spec.mesh, spec.growth_map, surface.points)
        late = sample_growth_rate(
            spec.mesh, spec.late_growth_map or spec.growth_map, surface.points
        )
    if spec.thickness_variation:
        field = _sample_variation(spec, surface, 0)
        thickness = thickness * _convert_to_factor(field, spec.thickness_variation)
    if spec.growth_variation:
        early_field, independent_field = (_sample_variation(spec, surface, i) for i in (1, 2))
        angle = np.pi / 2 * spec.growth_drift
        late_field = np.cos(angle) * early_field + np.sin(angle) * independent_field
        early = early * _convert_to_factor(early_field, spec.growth_variation)
        late = late * _convert_to_factor(late_field, spec.growth_variation)
    if spec.growth_fields:  # They replace the growth law.
        early = late = np.zeros(len(surface.points))
    return SurfaceFields(thickness, coverage, early, late, offsets)


def _resolve_cortex(
    spec: SimulationSpec, surface: Surface, stored: MeshCortex | None
) -> MeshCortex:
    """Return the cortex of a thickness map, or else of a scan, or else a uniform one."""
    if spec.thickness_map:
        from foldcast.meshing.maps import sample_thickness

        return MeshCortex(*sample_thickness(spec.mesh, spec.thickness_map, surface.points))
    if spec.mesh.surface and not stored:
        from foldcast.meshing.scan_cortex import load_anatomy, map_scan_cortex

        return map_scan_cortex(spec.mesh, load_anatomy(spec.mesh), surface)
    ones = np.ones(len(surface.points))
    return stored or MeshCortex(spec.mesh.thickness_mm * ones, ones)


def _sample_variation(spec: SimulationSpec, surface: Surface, stream: int) -> NDArray[np.float64]:
    rng = np.random.default_rng(np.random.SeedSequence(spec.seed, spawn_key=[stream]))
    wavelength = spec.variation_length * spec.mesh.thickness_mm
    return sample_random_field(surface.arrays[0], rng, wavelength, _WAVELENGTH_BAND)


def _convert_to_factor(field: NDArray, variation: float) -> NDArray[np.float64]:
    """Map a standard normal field to a uniform one on [1 - variation, 1 + variation]."""
    return 1 + variation * erf(field / np.sqrt(2))
