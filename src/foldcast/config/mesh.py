"""The settings and the spec of a mesh."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from foldcast.config.base import AbsolutePath, Settings

ShapeName = Literal["sphere", "ellipsoid", "sector", "plate"]
Domain = Literal[ShapeName, "scan", "mesh"]
Thickness = Annotated[float, Field(ge=0.001, le=10)]
Resolution = Literal["draft", "standard", "fine"]
ElementCount = Annotated[float, Field(ge=3, le=64)]
AxisRatio = Annotated[float, Field(ge=0.5, le=2)]
PatchSize = Annotated[float, Field(ge=2, le=1000)]

# The order of the tetrahedra, and the cortical thickness over the surface's node spacing.
RESOLUTIONS: dict[str, tuple[Literal[1, 2], float]] = {
    "draft": (2, 2.5),
    "standard": (2, 5.0),
    "fine": (2, 8.0),
}
LINEAR_DRAFT = (1, 3.5)
"""The draft of solver versions 1 to 4."""


class ReadSettings(Settings):
    """How to read a scan, as with the options of `foldcast measure`."""

    hemisphere: Literal["left", "right", "both"] | None = None
    """The side to take from a file that holds both."""
    kind: Literal["wm", "midthickness", "pial"] | None = None
    """The surface to make from a segmentation; the white one unless given."""
    scheme: str | None = Field(None, pattern=r"^[A-Za-z-]+$")
    """The name of a segmentation's label scheme, to use instead of automatic detection."""
    scheme_file: AbsolutePath | None = None
    """A file that defines a custom label scheme."""
    labels: tuple[int, ...] = ()
    """Labels that the surface encloses, instead of those of the scheme."""
    midline: float | None = None
    """World x in mm at which to cut a volume flat."""
    unit: Literal["m", "cm", "mm", "um"] | None = None
    """Unit of the file's coordinates."""
    frame: int = -1
    """Frame of a trajectory, from 0; negative frames count from the end."""
    # Omitted from dumps when unset, so that the hashes of stored settings do not change.
    affine: Literal["sform", "qform", "pixdim"] | None = Field(
        default=None, exclude_if=lambda value: value is None
    )
    """The field to trust in a NIfTI header whose sform, qform and pixdim conflict."""


DEFAULT_READ_SETTINGS = ReadSettings()


class GeometrySettings(Settings):
    """Sizes, shared by all cases of a study."""

    radius_mm: float = Field(10.0, gt=0, le=1000)
    """Radius of spheres and sectors; the scale of ellipsoids."""
    ellipsoid_axes: tuple[AxisRatio, AxisRatio, AxisRatio] = (1.25, 1.0, 0.8)
    """Semi-axes of ellipsoids, in radii."""
    uniform_elements_per_cm3: float | None = Field(None, gt=0)
    """Instead of a named resolution, mesh uniformly at this density. The paper uses 1e6."""


class MeshSettings(GeometrySettings):
    """The `mesh` section of a config."""

    patch_width: PatchSize | None = None
    """Width of sectors and plates, in cortical thicknesses. Unset: 40, times (ratio / 25)^(1/3)
    above a modulus ratio of 25."""
    plate_depth: PatchSize | None = None
    """Depth of plates, in cortical thicknesses. Unset: 10, times the same factor."""
    resolution: Resolution | None = None
    """How accurate and how costly the mesh is; `standard` unless given. See docs/method.md."""
    elements_through_cortex: ElementCount | None = None
    """Instead of a named resolution, use linear tetrahedra with edges of the cortical thickness
    over this."""
    element_budget: int = Field(1_500_000, ge=1000, le=100_000_000)
    """A sphere or ellipsoid that needs more tetrahedra is simulated as a sector. The count leaves
    out the refinement at the grey-white interface, which about doubles a quadratic mesh."""
    allow_unresolved: bool = False
    """Accept a uniform or an imported mesh with fewer than three elements through the cortex."""

    @model_validator(mode="after")
    def _check_single_resolution(self) -> Self:
        for name in ("elements_through_cortex", "uniform_elements_per_cm3"):
            if getattr(self, name) and self.resolution not in (None, "draft"):
                raise ValueError(f"give either resolution: {self.resolution} or {name}, not both")
        return self


class MeshSpec(GeometrySettings):
    """One mesh. Equal specs give identical meshes. See `hash_spec` before changing a default."""

    domain: Domain
    thickness_mm: Thickness
    patch_width: PatchSize = 40.0
    plate_depth: PatchSize = 10.0
    """Folds five thicknesses apart strain a base this deep by under 0.1% of the surface."""
    elements_through_cortex: float = Field(3.5, gt=0)
    """Cortical thickness over the node spacing at the surface of a graded or an imported mesh."""
    order: Literal[1, 2] = 1
    """Linear tetrahedra, or quadratic ones, whose edges are two such spacings long."""
    surface: Path | None = None
    """The closed surface that a `scan` domain fills."""
    mesh_file: Path | None = None
    """The tetrahedra of a `mesh` domain, which are grown without remeshing."""
    reading: ReadSettings = DEFAULT_READ_SETTINGS
    own_cortex: bool = Field(default=False, exclude_if=lambda value: not value)
    """The cortex lies between a segmentation's two surfaces, and `thickness_mm` is its median."""

    @property
    def resolution(self) -> str:
        """The name of the resolution, or `custom`."""
        names = {mesh: name for name, mesh in RESOLUTIONS.items()} | {LINEAR_DRAFT: "draft"}
        named = names.get((self.order, self.elements_through_cortex))
        is_graded = not (self.uniform_elements_per_cm3 or self.mesh_file)
        return named if named and is_graded else "custom"
