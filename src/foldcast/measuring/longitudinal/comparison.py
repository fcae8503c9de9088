"""Longitudinal comparison: the correspondence and the growth between two scans of one brain."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from foldcast.atlas.hemisphere_scan import (
    HemisphereScan,
    match_hemisphere_order,
    resolve_surface_kinds,
    split_hemispheres,
)
from foldcast.atlas.lobes import LOBES
from foldcast.atlas.shape_validation import TemplateMismatchError
from foldcast.atlas.template_analysis import TemplateAnalysis
from foldcast.errors import FoldcastError
from foldcast.io.threads import map_in_threads
from foldcast.measuring.longitudinal.expansion import MatchingMethod, SurfaceDeformation
from foldcast.measuring.regions import iter_regions
from foldcast.scans.ages import parse_age
from foldcast.scans.options import DEFAULT_READ_OPTIONS, ReadOptions, parse_choice
from foldcast.scans.parcellations import Parcellation
from foldcast.scans.read import Scan, Source, read_scan
from foldcast.surface.measures.components import merge_vertex_values
from foldcast.surface.mesh import Surface
from foldcast.surface.topology import mark_large_components

AgePair = tuple[float, float]
WHOLE_SURFACE_REGION = "whole surface"
MatchOption = Literal["auto", MatchingMethod]
NOTEBOOK_KEYS = ("expansion", "volume_ratio", "distance_mm", "shape_distance_mm", "matched_by")


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The result of `compare`. Arrays are indexed by the earlier scan's repaired vertices."""

    earlier: Scan
    later: Scan
    ages: AgePair | None
    matched: Surface
    """The later surface, resampled to the earlier one's vertices, in the later scan's frame."""
    maps: dict[str, NDArray[np.float64]]
    direction: NDArray[np.float64]
    """The direction of principal stretch, in the earlier scan's frame, (V, 3)."""
    lobes: Parcellation | None
    pose: NDArray[np.float64]
    """Rows: the earlier brain's RAS axes, (3, 3). It is the identity if they are unknown."""
    summary: dict[str, Any]

    def __repr__(self) -> str:
        names = self.earlier.path.name, self.later.path.name, self.summary["expansion"]
        return "<Comparison of {} with {}: {:.3g} times the area>".format(*names)

    def _repr_html_(self) -> str:
        """Show the areal expansion and the main results in a notebook."""
        from foldcast.reporting.notebook import format_notebook_html

        surface, expansion = self.earlier.surface, self.maps["expansion"]
        low, high = np.percentile(expansion, (3, 97))
        high = max(high, low + 0.01)  # A uniform expansion would give an empty colour range.
        return format_notebook_html(
            f"Comparison of {self.earlier.path.name} with {self.later.path.name}",
            {key: self.summary[key] for key in NOTEBOOK_KEYS},
            Surface(surface.points @ self.pose.T, surface.triangles),
            expansion,
            f"Areal expansion, from {low:.3g} (purple) to {high:.3g} (yellow)",
            view="right" if self.summary["regions"][0]["hemisphere"] == "right" else "left",
            limits=(low, high),
            colormap="viridis",
        )


def compare(
    earlier: Scan | Source,
    later: Scan | Source,
    ages: Sequence[float | str] | None = None,
    *,
    match: MatchOption = "auto",
    options: ReadOptions = DEFAULT_READ_OPTIONS,
) -> Comparison:
    """Register two scans of one brain, and measure the growth between them.

    Args:
        earlier, later: Each a scan, a path or a nibabel image.
        ages: The two gestational ages, in weeks or as "weeks+days". They add the growth rates.
        match: "shape" finds the correspondence by non-rigid registration, and "numbering" by vertex
            index. "auto" uses the indices if the triangles are equal and an affine map fits.
        options: How to read a path or an image.

    Raises:
        FoldcastError: An argument is invalid, a scan is unreadable, or the scans do not contain the
            same hemispheres.
    """
    weeks = None if ages is None else parse_age_pair(ages)
    match = parse_choice(
        "match", match, {name: name for name in ("auto", *get_args(MatchingMethod))}
    )
    inputs = _read_without_islands(earlier, options), _read_without_islands(later, options)
    first, second = _select_matching_surfaces(*inputs, options)
    first = replace(first, repaired=first.repaired.copy_caps(second.repaired))
    second = replace(second, repaired=second.repaired.copy_caps(first.repaired))
    kind = first.kind or second.kind or "wm"
    earlier_parts, later_parts = (
        split_hemispheres(scan, 0, [kind], allow_any_size=True) for scan in (first, second)
    )
    if len(earlier_parts) != len(later_parts):
        raise FoldcastError(_format_side_mismatch(first, second))
    method = None if match == "auto" else match
    pairs = zip(earlier_parts, match_hemisphere_order(earlier_parts, later_parts), strict=True)
    deformations = map_in_threads(
        lambda pair: SurfaceDeformation.from_surfaces(*pair, method, second.path),
        [(start.inner, end.inner) for start, end in pairs],
    )
    analyses, notes = _register_templates(earlier_parts, first)
    notes += [
        f"{scan.path.name} names no kind, and is taken for a {kind} surface like the other."
        for scan in inputs
        if first.kind and not scan.kind
    ]
    if weeks and second.surface.volume < first.surface.volume:
        notes.append("The later scan is the smaller one: check the order of the two files.")

    def merge_parts(values: list[NDArray]) -> NDArray[np.float64]:
        return merge_vertex_values(earlier_parts, values)

    maps = {
        name: merge_parts([deformation.maps[name] for deformation in deformations])
        for name in deformations[0].maps
    }
    lobes = reference_expansion = None
    if analyses:
        labels = merge_parts(map_in_threads(lambda item: item.lobes, analyses))
        lobes = Parcellation(labels.astype(int), list(LOBES))
    if weeks:
        maps["rate"] = _compute_weekly_rate(
            merge_parts([deformation.smooth_expansion for deformation in deformations]), weeks
        )
    if weeks and analyses:
        reference_expansion = merge_parts(
            [item.compute_reference_expansion(kind, *weeks) for item in analyses]
        )
        maps["reference_rate"] = _compute_weekly_rate(reference_expansion, weeks)
        notes += _describe_extrapolation(analyses[0], weeks)
    sides = [item.side for item in analyses or earlier_parts]
    summary = {
        "earlier": _summarise_scan(first, weeks and weeks[0]),
        "later": _summarise_scan(second, weeks and weeks[1]),
        "kind": first.kind or second.kind,
        "matched_by": deformations[0].matching,
        "expansion": second.surface.area / first.surface.area,
        "volume_ratio": second.surface.volume / first.surface.volume,
        **{
            key: float(np.mean([deformation.summary[key] for deformation in deformations]))
            for key in deformations[0].summary
        },
        "regions": _compute_region_rows(
            first.surface, lobes, earlier_parts, sides, maps, reference_expansion, weeks
        ),
        "notes": [*notes, *(f"{s.path.name}: {n}" for s in (first, second) for n in s.notes)],
    }
    return Comparison(
        first,
        second,
        weeks,
        Surface(
            merge_parts([deformation.points for deformation in deformations]),
            first.surface.triangles,
        ),
        maps,
        merge_parts([deformation.stretch.direction for deformation in deformations]),
        lobes,
        analyses[0].affine.rotation.T if analyses else np.eye(3),
        summary,
    )


def parse_age_pair(ages: Sequence[float | str]) -> AgePair:
    """Parse `ages` into two strictly increasing ages in weeks, or raise a FoldcastError."""
    if isinstance(ages, str) or not hasattr(ages, "__len__") or len(ages) != 2:
        raise FoldcastError(f"--ages takes the two scans' ages, not {ages!r}")
    start, end = map(parse_age, ages)
    if end <= start:
        raise FoldcastError(
            f"--ages {start:g} {end:g}: the earlier scan comes first. For two surfaces of one "
            "age, leave the ages out"
        )
    return start, end


def _read_without_islands(source: Scan | Source, options: ReadOptions) -> Scan:
    """Read a scan without islands and cavities, which would be unmatched and count as growth."""
    scan = source if isinstance(source, Scan) else read_scan(source, options)
    if scan.segmentation or mark_large_components(scan.surface).all():
        return scan
    notes = (*scan.notes, "Its small separate pieces were left out.")
    return replace(scan, repaired=scan.repaired.remove_islands(), notes=notes)


def _select_matching_surfaces(first: Scan, second: Scan, options: ReadOptions) -> tuple[Scan, Scan]:
    """From a segmentation, select the hemisphere and the surface kind that the other scan has."""
    scans_with_kind = [scan for scan in (first, second) if scan.cortex or scan.kind]
    (kind,) = resolve_surface_kinds(scans_with_kind or [first], options.kind, nested=False)
    if {first.hemisphere, second.hemisphere} == {"left", "right"}:
        raise FoldcastError(_format_side_mismatch(first, second))
    selected = (
        next((side for side in scan.sides if side.hemisphere == partner.hemisphere), scan)
        for scan, partner in ((first, second), (second, first))
    )
    return tuple(  # type: ignore[return-value]
        scan.as_kind(kind) if scan.cortex else replace(scan, kind=kind if scans_with_kind else None)
        for scan in selected
    )


def _format_side_mismatch(first: Scan, second: Scan) -> str:
    return (
        f"{first.path} and {second.path} do not hold the same hemispheres: compare one side at a "
        "time, with --hemisphere"
    )


def _register_templates(
    parts: list[HemisphereScan], scan: Scan
) -> tuple[list[TemplateAnalysis], list[str]]:
    """Return each hemisphere's template analysis and no notes, or no analyses and the reason."""
    try:
        return map_in_threads(partial(TemplateAnalysis.from_scan, name=scan.path.name), parts), []
    except TemplateMismatchError as error:
        return [], [f"There are no lobes, since {error}."]


def _describe_extrapolation(analysis: TemplateAnalysis, ages: AgePair) -> list[str]:
    first, last = analysis.hemisphere.ages
    message = f"Outside weeks {first:g} to {last:g}, the reference grows in size and not in folds."
    return [message] * (ages[0] < first or ages[1] > last)


def _compute_weekly_rate(expansion: Any, ages: AgePair) -> Any:
    """Convert an areal `expansion` between `ages` into compound growth, in per cent a week."""
    return 100 * (expansion ** (1 / (ages[1] - ages[0])) - 1)


def _summarise_scan(scan: Scan, age: object) -> dict[str, Any]:
    sizes = {"area_mm2": scan.surface.area, "volume_mm3": scan.surface.volume}
    return {"input": str(scan.path), "age_weeks": age, **sizes}


def _compute_region_rows(
    surface: Surface,
    lobes: Parcellation | None,
    parts: list[HemisphereScan],
    side_names: Sequence[str | None],
    maps: dict[str, NDArray],
    reference_expansion: NDArray | None,
    ages: AgePair | None,
) -> list[dict[str, Any]]:
    """Return area-weighted means for each whole hemisphere, and then for each of its lobes."""
    whole = Parcellation(np.zeros(len(surface.points), int), [WHOLE_SURFACE_REGION])
    sides = [(name, part.vertex_indices) for name, part in zip(side_names, parts, strict=True)]
    rows = []
    for regions in filter(None, (whole, lobes)):
        for row, indices, areas in iter_regions(surface, regions, sides):
            fields = {
                "expansion": maps["expansion"],
                "anisotropy": maps["anisotropy"],
                "distance_mm": np.abs(maps["distance"]),
                "shape_distance_mm": np.abs(maps["shape_distance"]),
            }
            if reference_expansion is not None:
                fields["reference_expansion"] = reference_expansion
            row |= {k: float(np.average(v[indices], weights=areas)) for k, v in fields.items()}
            for prefix in ("", "reference_"):
                if ages and f"{prefix}expansion" in row:
                    row[f"{prefix}percent_per_week"] = _compute_weekly_rate(
                        row[f"{prefix}expansion"], ages
                    )
            rows.append(row)
    return rows
