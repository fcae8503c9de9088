"""The `scans` section of a config: real surfaces to grow, by a growth law or between two ages."""

from typing import Self

from pydantic import Field, model_validator

from foldcast.config.base import ExistingPath, Settings
from foldcast.config.mesh import DEFAULT_READ_SETTINGS, ReadSettings, Thickness
from foldcast.config.simulation import Imperfection, ModulusRatio, Seed

ALL_SCANS_PREFIX = "scans.*."
"""In a design, the prefix of a setting that varies in every scan."""


class ScanSettings(Settings):
    """A real surface, or a user's tetrahedra, grown as a test trajectory."""

    surface: ExistingPath | None = None
    """A closed cortical surface or a segmentation, which foldcast meshes."""
    mesh: ExistingPath | None = None
    """Instead of `surface`, tetrahedra to grow as they are: a .msh, .inp, .vtu or .vtk file."""
    reading: ReadSettings = DEFAULT_READ_SETTINGS
    age: float | None = Field(None, ge=10, le=100)
    """The scan's gestational age in weeks. With `to`, its growth is fitted."""
    to: float | None = Field(None, ge=10, le=100)
    """The age in weeks to which it grows."""
    target: ExistingPath | None = None
    """The subject's later scan, to which the growth is fitted instead."""
    thickness_mm: Thickness | None = None
    """Cortical thickness, which also sets the size of the elements. Unset: a segmentation's own
    cortex, or 1.5 if the growth is fitted."""
    modulus_ratio: ModulusRatio | None = None
    """Shear modulus of the cortex over that of the core. Unset: 1, or 4 if the scan is grown past
    week 32."""
    imperfection: Imperfection | None = None
    """Root-mean-square height of seeded bumps, in cortical thicknesses. Unset: as in
    `foldcast simulate`."""
    seed: Seed | None = None
    """Seed of the bumps and the folds. Unset: each of `grid.seeds` if the scan is grown between
    ages without a `target`, and otherwise 0."""
    thickness_map: ExistingPath | None = None
    """Thickness in mm at each vertex."""
    growth_map: ExistingPath | None = None
    """The factor on alpha at each vertex, from 0 to 2, where 1 is the nominal growth."""
    late_growth_map: ExistingPath | None = None
    """That factor at the end of the run, if it changes."""

    @property
    def is_fitted(self) -> bool:
        """Whether the growth is fitted, instead of following the study's growth law."""
        return bool(self.age or self.to or self.target)

    @property
    def uses_grid_seeds(self) -> bool:
        """Whether the scan has one case for each seed of the grid."""
        return self.is_fitted and self.seed is None and not self.target

    @model_validator(mode="after")
    def _check_geometry(self) -> Self:
        if (self.surface is None) == (self.mesh is None):
            raise ValueError(
                "surface is missing"
                if self.mesh is None
                else "give either surface or mesh, not both"
            )
        if self.mesh and self.is_fitted:
            raise ValueError("age, to and target need a surface, not a mesh")
        return self
