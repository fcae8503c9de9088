"""Normative analysis of one brain: lobes, age estimate, volume centiles and departure map."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from foldcast.atlas.age_model import NORM_WEEKS
from foldcast.atlas.centiles import NEWBORN_END_WEEK, compute_volume_centiles, get_study
from foldcast.atlas.developmental_flags import compute_relative_depth, list_flags
from foldcast.atlas.growth_curves import GrowthCurves, measure_cerebellum
from foldcast.atlas.hemisphere_scan import HemisphereScan, split_hemispheres
from foldcast.atlas.lobes import LOBES
from foldcast.atlas.reference import Reference, Side, load_reference
from foldcast.atlas.shape_validation import TemplateMismatchError
from foldcast.atlas.template_analysis import TemplateAnalysis
from foldcast.atlas.user_template import UserTemplate, describe_missing_template
from foldcast.errors import FoldcastError
from foldcast.io.threads import map_in_threads
from foldcast.scans.ages import AGE_RANGE_WEEKS
from foldcast.scans.parcellations import Parcellation
from foldcast.scans.scan import Scan
from foldcast.surface.measures.components import merge_vertex_values
from foldcast.surface.mesh import Surface


@dataclass(frozen=True, eq=False)
class NormativeAnalysis:
    """A scan registered to the reference. Maps are indexed by the scan's repaired vertices."""

    scan: Scan
    age: float | None
    """The stated age in weeks."""
    parts: list[TemplateAnalysis]
    templates: dict[Side, UserTemplate] = field(default_factory=dict)
    """The user's templates, to which the maps are resampled too."""

    @classmethod
    def from_scan(cls, scan: Scan, age: float | None, reference: Reference | None = None) -> Self:
        """Register `reference` to each hemisphere of `scan`, whose stated `age` is in weeks.

        A segmentation is registered by its white surface, whichever surface is measured. The
        default reference is the shipped one.
        """
        try:
            hemispheres = split_hemispheres(
                scan, age or 0, ["wm" if scan.cortex else scan.kind or "wm"]
            )
        except FoldcastError as error:
            raise TemplateMismatchError(str(error)) from error
        cerebellum_mm3 = measure_cerebellum(scan.segmentation) if scan.segmentation else None

        def analyse_hemisphere(part: HemisphereScan) -> TemplateAnalysis:
            part = replace(part, cerebellum_mm3=cerebellum_mm3)
            return TemplateAnalysis.from_scan(part, scan.path, reference)

        return cls(scan, age, map_in_threads(analyse_hemisphere, hemispheres))

    def add_templates(self, templates: dict[Side, UserTemplate]) -> Self:
        """Return a copy with `templates`, or raise a FoldcastError if the scan has no such side."""
        if templates and not any(part.side in templates for part in self.parts):
            ((side, template),) = templates.items()
            raise FoldcastError(
                f"the template {template.scan.path} is a {side} hemisphere, but {self.scan.path} "
                f"is a {self.parts[0].side} one"
            )
        return replace(self, templates=templates)

    @property
    def kind(self) -> str:
        """The scan's surface kind, which is wm if the scan states none."""
        return self.scan.kind or "wm"

    @property
    def oriented_scan(self) -> Scan:
        """The scan, with the hemisphere from the registration, and its pose too if it had none."""
        first, scan = self.parts[0], self.scan
        return replace(
            scan,
            hemisphere=first.side if len(self.parts) == 1 else scan.hemisphere,
            pose=first.affine.rotation.T if scan.pose is None else scan.pose,
        )

    @property
    def lobes(self) -> Parcellation:
        """The lobe of each vertex, over all hemispheres."""
        labels = map_in_threads(lambda part: part.lobes, self.parts)
        return Parcellation(self._concatenate_values(labels).astype(int), list(LOBES))

    @cached_property
    def maps(self) -> dict[str, NDArray[np.float64]]:
        """The signed distance in mm from the reference of the stated age, if there is one."""
        if (age := self.age) is None:
            return {}

        def compute_departure(part: TemplateAnalysis) -> NDArray[np.float64]:
            return part.compute_reference_distance(self.get_part_surface(part), self.kind, age)

        distances = map_in_threads(compute_departure, self.parts)
        return {"departure": self._concatenate_values(distances)}

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The entries for summary.json. Estimated ages are means over the hemispheres."""
        estimates = [part.estimate for part in self.parts]
        reference_ages = self.parts[0].hemisphere.ages
        development = map_in_threads(self._summarise_part, self.parts)
        return {
            "age_weeks": self.age,
            "reference_age_weeks": self.age and float(np.clip(self.age, *reference_ages)),
            "estimated_age_weeks": float(np.mean([estimate.weeks for estimate in estimates])),
            "estimated_age_range_weeks": np.mean(
                [estimate.range for estimate in estimates], 0
            ).tolist(),
            "folding_age_weeks": float(np.mean([estimate.by_folds for estimate in estimates])),
            "size_age_weeks": float(np.mean([estimate.by_size for estimate in estimates])),
            "flags": list(dict.fromkeys(flag for part in development for flag in part["flags"])),
            "development": development,
        }

    @property
    def notes(self) -> list[str]:
        """The distinct messages for the reader, in order."""
        return list(dict.fromkeys(self._iter_notes()))

    def get_part_surface(self, part: TemplateAnalysis) -> Surface:
        """Return the hemisphere of the measured surface that `part` describes."""
        points = self.scan.surface.points[part.scan.vertex_indices]
        return Surface(points, part.scan.inner.surface.triangles)

    @property
    def _scheme_title(self) -> str | None:
        return self.scan.segmentation.scheme_title if self.scan.segmentation else None

    def _summarise_part(self, part: TemplateAnalysis) -> dict[str, Any]:
        volume = self._estimate_pial_volume(part)
        centiles = (
            []
            if self.age is None
            else compute_volume_centiles(volume, self.age, self._scheme_title)
        )
        return {
            "hemisphere": part.side,
            "estimated_age_weeks": part.estimate.weeks,
            "estimated_age_range_weeks": part.estimate.range,
            "folding_age_weeks": part.estimate.by_folds,
            "size_age_weeks": part.estimate.by_size,
            "pial_volume_mm3": volume,
            "volume_centiles": [centile._asdict() for centile in centiles],
            "flags": self._list_part_flags(part),
        }

    def _list_part_flags(self, part: TemplateAnalysis) -> list[str]:
        curves = GrowthCurves(part.hemisphere, part.scan.kind)
        return list_flags(part.estimate, compute_relative_depth(part.scan.inner), curves, self.age)

    def _estimate_pial_volume(self, part: TemplateAnalysis) -> float:
        """Return the pial volume in mm³. Without a pial surface, use the shipped ratio."""
        surface = self.get_part_surface(part)
        if cortex := self.scan.cortex:
            return Surface(cortex.pial.points[part.scan.vertex_indices], surface.triangles).volume
        # A user's atlas may have only one kind of surface.
        age, template = self.age or part.estimate.weeks, load_reference().get_hemisphere(part.side)
        return (
            surface.volume
            * template.evaluate_surface("pial", age).volume
            / template.evaluate_surface(self.kind, age).volume
        )

    def _concatenate_values(self, values: list[NDArray]) -> NDArray[np.float64]:
        return merge_vertex_values([part.scan for part in self.parts], values)

    def _iter_notes(self) -> Iterator[str]:
        if not self.scan.kind:
            yield "It is assumed to be a white surface. If it is another kind, give --kind."
        for part in self.summary["development"]:
            if part["flags"]:
                yield f"The {part['hemisphere']} hemisphere {' and '.join(part['flags'])}."
        first = get_study(self._scheme_title)[1][0]
        if self.age and not first <= self.age < NEWBORN_END_WEEK:
            yield (
                f"No centile is given: the norms for this kind of scan apply to weeks {first:g} to "
                f"{NEWBORN_END_WEEK - 1}."
            )
        elif self.age and not self.scan.cortex and self.kind != "pial":
            yield "With no pial surface, the centiles use the reference's cortical volume fraction."
        for part in self.parts:
            if self.templates and part.side not in self.templates:
                yield describe_missing_template(part.side)
            if count := part.spherical.mesh.handle_count:
                yield (
                    f"The {part.side} hemisphere has {count} small handle{'s' * (count > 1)}. Its "
                    "sphere lacks a ring of triangles at each, where the surface was cut."
                )
            if part.is_poor_fit:
                yield f"The reference fits the {part.side} hemisphere poorly: check its lobes."
            if part.estimate.range[0] == AGE_RANGE_WEEKS[0]:
                yield (
                    f"It is smaller than a usual brain of week {NORM_WEEKS[0]:g}, where the norms "
                    "begin, so it may be much younger than estimated."
                )
            if part.estimate.range[1] == AGE_RANGE_WEEKS[1]:
                yield (
                    f"It is larger than a usual brain of week {NORM_WEEKS[1]:g}, where the norms "
                    "end, so it may be much older than estimated."
                )
