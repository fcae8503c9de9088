"""Element sizes, estimates of a mesh's size, and the choice of a domain within budget."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from foldcast.config.mesh import (
    DEFAULT_READ_SETTINGS,
    LINEAR_DRAFT,
    RESOLUTIONS,
    Domain,
    MeshSettings,
    MeshSpec,
    ReadSettings,
    ShapeName,
)
from foldcast.errors import FoldcastError
from foldcast.meshing import shapes

# By element order, in units of the surface's node spacing: the spacing at the grey-white interface,
# where the error of a folded mesh arises, and its increase with each further thickness of depth.
INTERFACE_SPACING = {1: 1.0, 2: 0.65}
GRADING = {1: 0.9, 2: 0.5}
# gmsh's tetrahedra for a target edge length h have a mean volume of h^3 over this.
ELEMENTS_PER_CUBIC_EDGE = 4.0
MAX_CORTEX_FRACTION = 0.6  # of the depth of a solid's deepest point
# Trajectories hold float32, which at this radius still resolves 1% of the node spacing.
MAX_RADIUS_IN_THICKNESSES = 10_000
# MeshSpec's default patch is three wavelengths wide and 0.8 deep at this modulus ratio.
MAX_DEFAULT_PATCH_RATIO = 25.0


class SizeProfile(NamedTuple):
    """Edge lengths in mm, which are linear in depth above and below the grey-white interface."""

    surface: float
    interface: float
    increase: float
    """With each thickness of depth below the interface."""
    thickness_mm: float

    def compute_edge_length(self, depth: NDArray[np.floating]) -> NDArray[np.float64]:
        """Return the edge length at each `depth` in mm."""
        below = depth / self.thickness_mm - 1
        slope = np.where(below > 0, self.increase, self.interface - self.surface)
        return self.interface + slope * below

    def format_edge_length(self, depth: str) -> str:
        """Return `compute_edge_length` as a gmsh formula of the formula `depth`."""
        below = f"(({depth})/{self.thickness_mm:.9f}-1)"
        above = f"{self.surface - self.interface:.9f}*max(0,-{below})"
        return f"{self.interface:.9f}+{above}+{self.increase:.9f}*max(0,{below})"


def compute_node_spacing(spec: MeshSpec) -> float:
    """Return the node spacing at the surface in mm. Element edges are `spec.order` times this."""
    if spec.uniform_elements_per_cm3:
        return 10 * (ELEMENTS_PER_CUBIC_EDGE / spec.uniform_elements_per_cm3) ** (1 / 3)
    return spec.thickness_mm / spec.elements_through_cortex


def compute_size_profile(spec: MeshSpec) -> SizeProfile:
    """Return the target edge lengths of `spec`."""
    edge = spec.order * compute_node_spacing(spec)
    if spec.uniform_elements_per_cm3:
        return SizeProfile(edge, edge, 0.0, spec.thickness_mm)
    return SizeProfile(
        edge, INTERFACE_SPACING[spec.order] * edge, GRADING[spec.order] * edge, spec.thickness_mm
    )


def compute_edge_length(spec: MeshSpec, depth: NDArray[np.floating]) -> NDArray[np.float64]:
    """Return the target edge length in mm at each `depth` in mm below the surface."""
    return compute_size_profile(spec).compute_edge_length(depth)


def estimate_surface_vertices(spec: MeshSpec) -> int:
    """Estimate the number of vertices of the outer surface of `spec`, without meshing."""
    if spec.mesh_file:
        from foldcast.meshing.imported.readers import load_mesh

        return len(load_mesh(spec).boundary[1])
    return round(
        shapes.create_solid(spec).compute_area() / (0.85 * compute_node_spacing(spec) ** 2)
    )


def estimate_elements(spec: MeshSpec, is_refined: bool = True) -> int:
    """Estimate the number of tetrahedra of `spec` to about 15%, without meshing.

    Args:
        spec: The mesh.
        is_refined: Whether the refinement at the interface counts. The element budget omits it, so
            that a change of that refinement turns no study's sphere into a sector.
    """
    if spec.mesh_file:
        from foldcast.meshing.imported.readers import load_mesh

        return len(load_mesh(spec).cells)
    solid = shapes.create_solid(spec)
    full_depth = (solid.area_exponent + 1) * solid.compute_volume() / solid.compute_area()
    depth = np.append(0, np.geomspace(compute_node_spacing(spec) / 10, full_depth, 200))
    layers = solid.compute_area() * (1 - depth / full_depth) ** solid.area_exponent
    profile = compute_size_profile(spec)
    if not is_refined:
        profile = profile._replace(interface=profile.surface)
    cubes = float(np.trapezoid(layers / profile.compute_edge_length(depth) ** 3, depth))
    return round(ELEMENTS_PER_CUBIC_EDGE * cubes)


def resolve_mesh_spec(
    settings: MeshSettings, shape: ShapeName, thickness_mm: float, modulus_ratio: float = 1.0
) -> MeshSpec:
    """Choose the mesh of a case.

    Args:
        settings: The config's `mesh` section.
        shape: The requested shape. A sphere or ellipsoid over the element budget becomes a sector.
        thickness_mm: The cortical thickness.
        modulus_ratio: Sets the fold wavelength, and so the default size of a sector or a plate.

    Raises:
        FoldcastError: The thickness does not suit the shape, or the mesh is over budget.
    """
    settings = resolve_patch_sizes(settings, modulus_ratio)
    spec = _create_shape_spec(settings, shape, thickness_mm)
    description = f"a {shape} with mesh.radius_mm {settings.radius_mm:g}"
    if thickness_mm > MAX_CORTEX_FRACTION * shapes.create_solid(spec).compute_core_radius():
        raise FoldcastError(f"thickness {thickness_mm:g} mm leaves no core in {description}")
    if shapes.create_solid(spec).compute_core_radius() > MAX_RADIUS_IN_THICKNESSES * thickness_mm:
        raise FoldcastError(
            f"thickness {thickness_mm:g} mm is lost to round-off in {description}: the radius "
            f"may be {MAX_RADIUS_IN_THICKNESSES:,} thicknesses at most; use a plate instead"
        )
    is_whole = shape in ("sphere", "ellipsoid")
    if is_whole and estimate_elements(spec, is_refined=False) > settings.element_budget:
        sector = _create_shape_spec(settings, "sector", thickness_mm)
        if shapes.Sector(sector).compute_half_angle() < shapes.MAX_SECTOR_HALF_ANGLE:
            spec = sector
    return _validate_budget(spec, settings)


def resolve_patch_sizes(settings: MeshSettings, modulus_ratio: float) -> MeshSettings:
    """Fill in unset patch sizes, which follow the wavelength: the cube root of `modulus_ratio`."""
    factor = max(modulus_ratio / MAX_DEFAULT_PATCH_RATIO, 1) ** (1 / 3)
    sizes = {
        name: getattr(settings, name) or float(round(factor * MeshSpec.model_fields[name].default))
        for name in ("patch_width", "plate_depth")
    }
    return settings.model_copy(update=sizes)


def resolve_scan_spec(
    settings: MeshSettings,
    surface: Path,
    thickness_mm: float,
    reading: ReadSettings = DEFAULT_READ_SETTINGS,
) -> MeshSpec:
    """Choose the mesh that fills a scan: if none is named, standard or else, over budget, a draft.

    Args:
        settings: The config's `mesh` section.
        surface: The file of a closed surface or a segmentation.
        thickness_mm: The cortical thickness that the mesh must resolve.
        reading: How to read `surface`.

    Raises:
        FoldcastError: The cortex leaves no core, or the mesh is over budget.
    """
    from foldcast.meshing.imported.readers import check_surface_format

    check_surface_format(surface)
    spec = _create_spec(settings, "scan", thickness_mm, surface=surface, reading=reading)
    require_core(spec, surface)
    is_default = spec.resolution == "standard" and not settings.resolution
    if is_default and estimate_elements(spec, is_refined=False) > settings.element_budget:
        draft = settings.model_copy(update={"resolution": "draft"})
        spec = _create_spec(draft, "scan", thickness_mm, surface=surface, reading=reading)
    return _validate_budget(spec, settings)


def require_core(spec: MeshSpec, path: Path) -> None:
    """Raise FoldcastError if the cortex of `spec` is too thick for the body in the file `path`."""
    radius = shapes.create_solid(spec).compute_core_radius()
    if spec.thickness_mm > MAX_CORTEX_FRACTION * radius:
        raise FoldcastError(
            f"thickness {spec.thickness_mm:g} mm leaves no core in {path}, which is about "
            f"{2 * radius:.2g} mm thick: lower the thickness, or give its unit if that is not mm"
        )


def _create_shape_spec(settings: MeshSettings, shape: ShapeName, thickness_mm: float) -> MeshSpec:
    """Keep the defaults of settings that do not affect `shape`, so they do not change its hash."""
    sizes = {name: getattr(settings, name) for name in shapes.get_shape_class(shape).settings}
    return _create_spec(settings, shape, thickness_mm, **sizes)


def _create_spec(
    settings: MeshSettings, domain: Domain, thickness_mm: float, **domain_settings: Any
) -> MeshSpec:
    has_explicit_size = settings.elements_through_cortex or settings.uniform_elements_per_cm3
    named = RESOLUTIONS[settings.resolution or "standard"]
    order, count = LINEAR_DRAFT if has_explicit_size else named
    return MeshSpec(
        domain=domain,
        thickness_mm=thickness_mm,
        order=order,
        elements_through_cortex=settings.elements_through_cortex or count,
        uniform_elements_per_cm3=settings.uniform_elements_per_cm3,
        **domain_settings,
    )


def _validate_budget(spec: MeshSpec, settings: MeshSettings) -> MeshSpec:
    case = f"a {spec.domain} with thickness {spec.thickness_mm:g} mm"
    is_coarse = spec.order == 1 and spec.thickness_mm < 2.99 * compute_node_spacing(spec)
    if is_coarse and not settings.allow_unresolved:
        raise FoldcastError(
            f"mesh.uniform_elements_per_cm3 gives edges of {compute_node_spacing(spec):.2g} mm, "
            f"too coarse for {case}: raise it, or set mesh.allow_unresolved"
        )
    if (elements := estimate_elements(spec, is_refined=False)) > settings.element_budget:
        raise FoldcastError(
            f"{case} needs about {elements:,} tetrahedra, "
            f"more than the element budget of {settings.element_budget:,}"
            + f" at patch_width {spec.patch_width:g}"
            * (spec.domain in ("sector", "plate"))
        )
    return spec
