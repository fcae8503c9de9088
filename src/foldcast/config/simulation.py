"""The settings and the spec of a simulation."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from foldcast.config.base import AbsolutePath, Settings
from foldcast.config.class_paths import CLASS_PATH
from foldcast.config.mesh import MeshSpec, Thickness

ModulusRatio = Annotated[float, Field(ge=0.1, le=100)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Imperfection = Annotated[float, Field(ge=0, le=0.1)]
DEFAULT_IMPERFECTION = 0.03
DEFAULT_VISCOSITY = 0.05
BUILT_IN_COMPONENTS = {
    "material": ("neo_hookean", "gent"),
    "growth_law": ("tangential", "isotropic"),
}
"""The names of the classes in `growth.model.materials` and `growth.model.laws`."""


class SimulationSettings(Settings):
    """The `simulation` section of a config. The defaults are the paper's model."""

    growth: float = Field(1.0, gt=0, le=3)
    """The final alpha: the cortex grows by 1 + alpha along the surface."""
    growth_law: str = "tangential"
    """How the cortex grows: `tangential`, `isotropic`, or your own `package.module:Class`."""
    growth_law_parameters: dict[str, float] = Field({})
    """The arguments of your own growth law's class, by name."""
    core_growth: float = Field(0.0, ge=0, le=2)
    """The core's final linear growth: 0 for none, 1 for twice the size."""
    core_response: float = Field(0.0, ge=0, le=100)
    """The core also grows by this much for each unit of alpha and of its stress."""
    thickening: float = Field(0.0, ge=0, le=2)
    """The cortex's final growth along its normal: 0 for none, 1 for twice the thickness."""
    growth_anisotropy: float = Field(0.0, ge=0, le=1)
    """With A here, alpha is multiplied by 1 + A along `growth_direction` and by 1 - A across it."""
    growth_direction: tuple[float, float, float] = (1.0, 0.0, 0.0)
    """Projected onto the surface, this is the direction of faster growth."""
    growth_variation: float = Field(0.0, ge=0, le=1)
    """A seeded smooth field makes the rate of growth vary by up to this fraction."""
    growth_drift: float = Field(0.0, ge=0, le=1)
    """How far that field changes during the run: at 1 it ends unrelated to its start."""
    thickness_variation: float = Field(0.0, ge=0, le=0.5)
    """A seeded smooth field makes the thickness vary by up to this fraction."""
    variation_length: float = Field(20.0, ge=4, le=1000)
    """The wavelength of these fields, in cortical thicknesses."""
    material: str = "neo_hookean"
    """The hyperelastic material: `neo_hookean`, `gent`, or your own `package.module:Class`."""
    material_parameters: dict[str, float] = Field({})
    """The arguments of your own material's class, by name."""
    gent_limit: float = Field(10.0, ge=2, le=1000)
    """The strain I1 - 3 towards which the `gent` material stiffens."""
    bulk_modulus: float = Field(5.0, ge=2, le=50)
    """The bulk modulus over the shear modulus."""
    viscosity: float = Field(DEFAULT_VISCOSITY, ge=0, le=10)
    """The drag that sets how fast folds deepen and rearrange, in units of alpha."""
    pressure: float = Field(0.0, ge=0, le=2)
    """A uniform pressure on the surface, in shear moduli of the core."""
    imperfection_thickness: Thickness | None = None
    """Size the imperfection for this thickness in mm, so that cases of any thickness share it."""
    skull_growth: float | None = Field(None, ge=0, le=3)
    """Confine the surface in a rigid skull, whose final linear growth this is."""
    excess_growth: float = Field(1.0, ge=0, le=1.5)
    """For a scan grown in weeks, the factor on the excess growth that makes its own folds."""
    thickness_map: AbsolutePath | None = None
    """Thickness in mm over the surface; 0 where there is no cortex."""
    growth_map: AbsolutePath | None = None
    """The factor on the cortex's growth over the surface, from 0 to 2, where 1 is nominal."""
    late_growth_map: AbsolutePath | None = None
    """That factor at the end of the run, if it changes: the rate moves linearly towards it."""
    frames: int = Field(50, ge=1, le=1000)
    """Frames stored after the first, evenly spaced in alpha."""
    scheme: Literal["fast", "paper"] = "fast"
    """`fast` scales each node's mass to its stiffness; `paper` steps by 0.05 a sqrt(rho / K)."""
    slowdown: float = Field(1.0, ge=0.1, le=1000)
    """Grow this many times more slowly, to check that a result is quasi-static."""
    volume_frames: bool = False
    """Also store all tetrahedra, with their stress, in a `.volume.vtkhdf` file."""

    def __hash__(self) -> int:
        """Omit the dictionaries, which pydantic's own hash would fail on."""
        return hash(tuple(value for _, value in self if not isinstance(value, dict)))

    @field_validator("material", "growth_law")
    @classmethod
    def _check_component_name(cls, name: str, info: ValidationInfo) -> str:
        built_in = BUILT_IN_COMPONENTS[str(info.field_name)]
        if name not in built_in and not CLASS_PATH.fullmatch(name):
            raise ValueError(f"input should be {', '.join(built_in)} or package.module:Class")
        return name

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        for setting, built_in in BUILT_IN_COMPONENTS.items():
            if getattr(self, setting) in built_in and getattr(self, f"{setting}_parameters"):
                raise ValueError(
                    f"{setting}_parameters is for your own class, not for {getattr(self, setting)}"
                )
        if self.growth_law == "isotropic" and (self.thickening or self.growth_anisotropy):
            raise ValueError("the isotropic growth_law takes no thickening or growth_anisotropy")
        if self.scheme == "paper" and self.viscosity not in (0, DEFAULT_VISCOSITY):
            raise ValueError("the paper scheme has its own damping, and takes no viscosity")
        if not any(self.growth_direction):
            raise ValueError("growth_direction is zero, which is no direction")
        if self.growth_drift and not self.growth_variation:
            raise ValueError("growth_drift moves the field of growth_variation, which is 0")
        return self


class SimulationSpec(SimulationSettings):
    """One simulation. Equal specs on equal ranks give identical trajectories.

    See `hash_spec` before changing a default.
    """

    mesh: MeshSpec
    modulus_ratio: ModulusRatio
    """Shear modulus of the cortex over that of the core."""
    seed: Seed = 0
    imperfection: Imperfection = DEFAULT_IMPERFECTION
    """Root-mean-square height of the seeded bumps, in cortical thicknesses."""
    weeks: tuple[float, float] | None = None
    """The gestational ages of the first and the last frame, if the growth was set from them."""
    target: AbsolutePath | None = None
    """The subject's later scan, to which the growth is fitted."""
    comparison: AbsolutePath | None = None
    """The summary.json of a comparison of the subject's scans, whose growth is extrapolated."""
    growth_fields: AbsolutePath | None = None
    """A file with fitted growth fields, which replace the growth law and are not fitted again."""
    ends_at_rest: bool = False
    """Relax the last frame to equilibrium, with the growth stopped."""
    material_version: str | None = None
    """The version that a user's material declares. `resolve_components` sets it."""
    growth_law_version: str | None = None
    """The same for a user's growth law."""

    @model_validator(mode="after")
    def _check_excess_growth(self) -> Self:
        if self.excess_growth not in (0, 1) and not self.weeks:
            raise ValueError("excess_growth needs a scan that is grown between two ages")
        return self

    @property
    def is_fitted(self) -> bool:
        """Whether growth fields are fitted or read, instead of following the growth law."""
        # Up to format 3, `weeks` annotated the growth law's settings, which included `core_growth`.
        return bool(self.target or self.growth_fields or (self.weeks and not self.core_growth))

    @property
    def map_paths(self) -> list[Path]:
        """The files of the thickness and growth maps that are set."""
        return [
            path for path in (self.thickness_map, self.growth_map, self.late_growth_map) if path
        ]
