"""Splitting a scan into validated hemispheres: the input of template registration and forecasts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import permutations

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import QhullError

from foldcast.atlas.reference import ScanFingerprint, Side
from foldcast.errors import FoldcastError
from foldcast.registration.affine import register_affine
from foldcast.scans.options import Kind
from foldcast.scans.read import Scan, require_brain_size
from foldcast.surface.measures.features import SurfaceFeatures

MAX_VERTEX_COUNT = 400_000
MAX_OPENING_FRACTION = 0.02  # vector area of the holes over the area, after capping the medial wall
MIN_SOLIDITY = 0.2  # volume over the convex hull's; adult white matter has about 0.5


@dataclass(frozen=True, eq=False)
class HemisphereScan:
    """The surfaces of one hemisphere at a known age.

    Attributes:
        age: The gestational age, in weeks.
        shapes: The surfaces by kind, the innermost first. All have the same vertex numbering.
        side: The hemisphere's side, or None if it is unknown.
        medial_wall: The medial wall mask, (V,), or None if the scan marks none.
        vertex_indices: The indices of this hemisphere's vertices in the whole scan.
        cerebellum_mm3: The whole cerebellum's volume for the age estimate, if it is known.
    """

    age: float
    shapes: dict[str, SurfaceFeatures]
    side: Side | None = None
    medial_wall: NDArray[np.bool_] | None = None
    vertex_indices: NDArray[np.int64] | slice = field(default_factory=lambda: slice(None))
    cerebellum_mm3: float | None = None

    @property
    def kind(self) -> str:
        """The kind of the innermost surface."""
        return next(iter(self.shapes))

    @property
    def inner(self) -> SurfaceFeatures:
        """The innermost surface."""
        return self.shapes[self.kind]

    @property
    def fingerprints(self) -> list[ScanFingerprint]:
        """The age, volume and gyrification index of each surface."""
        return [
            ScanFingerprint(self.age, kind, shape.surface.volume, shape.gyrification_index)
            for kind, shape in self.shapes.items()
        ]


def resolve_surface_kinds(
    scans: Sequence[Scan], kind: Kind | None = None, nested: bool = True
) -> tuple[Kind, ...]:
    """Return the surface kinds that every one of `scans` can provide, the innermost first.

    Args:
        scans: Surfaces, segmentations or both.
        kind: The requested kind. It overrides what the files' names and metadata state.
        nested: Whether to return both "wm" and "pial" if all scans are segmentations.

    Raises:
        FoldcastError: The surface files state different kinds, and `kind` is None.
    """
    if all(scan.cortex for scan in scans):
        single_kind: Kind = kind or scans[-1].kind or "wm"
        return ("wm", "pial") if nested else (single_kind,)
    paths: dict[Kind, object] = {scan.kind or "wm": scan.path for scan in scans if not scan.cortex}
    if not kind and len(paths) > 1:
        conflict = " and ".join(f"{path} is {kind}" for kind, path in paths.items())
        raise FoldcastError(f"by name or metadata, {conflict}: say which with --kind")
    return (kind,) if kind else tuple(paths)


def split_hemispheres(
    scan: Scan, age: float, kinds: Sequence[Kind], allow_any_size: bool = False
) -> list[HemisphereScan]:
    """Validate `scan` and return its hemispheres. A whole brain in one component is not split.

    Args:
        scan: A surface or a segmentation.
        age: The gestational age, in weeks.
        kinds: The surface kinds to extract, as `resolve_surface_kinds` returns them.
        allow_any_size: Whether to skip the size check for a simulation (.vtkhdf).

    Raises:
        FoldcastError: `scan` is not of a brain's size, is cropped, has more than
            `MAX_VERTEX_COUNT` vertices, encloses no volume or has a large opening.
    """
    if not (allow_any_size and scan.path.suffix == ".vtkhdf"):
        require_brain_size(scan)
    _validate_solid(scan)
    if scan.cortex or scan.sides:
        sides = scan.sides or (scan,)
        offsets = np.cumsum([0, *(len(side.surface.points) for side in sides)])
        return [
            HemisphereScan(
                age,
                _extract_shapes(side, kinds, scan.sided_parts.parts),
                side.hemisphere,
                side.medial_wall,
                slice(start, end),
            )
            for side, start, end in zip(sides, offsets, offsets[1:], strict=False)
        ]
    parts, part_sides, _, pose = scan.sided_parts
    if len(parts) > 1:
        # Sides inferred from x alone are not comparable between scans in different poses.
        known_sides = [None] * len(parts) if pose is None else part_sides
        return [
            HemisphereScan(
                age,
                {kinds[0]: SurfaceFeatures(part.surface)},
                side,
                vertex_indices=part.vertex_indices,
            )
            for part, side in zip(parts, known_sides, strict=True)
        ]
    # The structure "Cortex" denotes both sides, and also an unknown side.
    side = None if scan.hemisphere == "both" else scan.hemisphere
    return [HemisphereScan(age, _extract_shapes(scan, kinds, parts), side, scan.medial_wall)]


def match_hemisphere_order(
    earlier: Sequence[HemisphereScan], later: Sequence[HemisphereScan]
) -> list[HemisphereScan]:
    """Return the hemispheres of `later` in the order of those of `earlier`, in any pose.

    If a side is unknown, choose the permutation with the smallest affine registration residual.
    """
    if len(later) == 1 or all(part.side for part in (*earlier, *later)):
        return list(later)

    def compute_total_residual(permutation: Iterable[HemisphereScan]) -> float:
        return sum(
            register_affine(moving.inner, fixed.inner).residual
            for moving, fixed in zip(earlier, permutation, strict=True)
        )

    return list(min(permutations(later), key=compute_total_residual))


def _extract_shapes(
    scan: Scan, kinds: Sequence[Kind], measured: Sequence[SurfaceFeatures]
) -> dict[str, SurfaceFeatures]:
    """Return the surfaces of `scan` by kind. One that is in `measured` shares its cached values."""
    known = {shape.surface: shape for shape in measured}
    surfaces = (scan.cortex.get_surface(kind) if scan.cortex else scan.surface for kind in kinds)
    return {
        kind: known.get(surface) or SurfaceFeatures(surface)
        for kind, surface in zip(kinds, surfaces, strict=True)
    }


def _validate_solid(scan: Scan) -> None:
    """Raise `FoldcastError` unless every component of `scan` encloses a complete hemisphere."""
    surface = scan.surface
    if scan.is_cropped:
        raise FoldcastError(
            f"{scan.path} has a field of view that cuts off part of the brain, and ages, lobes, "
            "growth and forecasts need a whole hemisphere: segment an image that covers it all"
        )
    if len(surface.points) > MAX_VERTEX_COUNT:
        raise FoldcastError(
            f"{scan.path} has {len(surface.points):,} vertices, over the limit of "
            f"{MAX_VERTEX_COUNT:,}: decimate it"
        )
    for part in scan.sided_parts.parts:
        if not _has_enclosed_volume(part):
            raise FoldcastError(f"{scan.path} encloses no brain's volume: give a whole hemisphere")
        opening_area = part.main_surface.opening_area
        if opening_area > MAX_OPENING_FRACTION * part.main_surface.area:
            raise FoldcastError(
                f"{scan.path} has a wide opening of {opening_area:,.0f} mm² that is no medial "
                "wall, so cortex is missing: give a whole hemisphere"
            )


def _has_enclosed_volume(part: SurfaceFeatures) -> bool:
    """Return whether `part` is not an open patch and has a solidity above `MIN_SOLIDITY`."""
    try:
        return (
            not part.outward_field and part.surface.volume > MIN_SOLIDITY * part.convex_hull.volume
        )
    except QhullError:
        return False
