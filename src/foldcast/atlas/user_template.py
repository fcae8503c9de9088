"""A user's surface template, such as dhcpSym, and the matching of a scan to it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from foldcast.atlas.hemisphere_scan import split_hemispheres
from foldcast.atlas.reference import Side, load_reference
from foldcast.atlas.shape_validation import fit_hemisphere_shape
from foldcast.atlas.template_analysis import TemplateAnalysis
from foldcast.errors import FoldcastError
from foldcast.io.files import hash_file
from foldcast.registration.spherical.matching import SurfaceMatching
from foldcast.registration.spherical.spherical_surface import SphericalSurface
from foldcast.scans.formats.file_types import is_volume
from foldcast.scans.options import as_path
from foldcast.scans.read import read_hemispheres
from foldcast.scans.scan import Scan

TemplatePaths = Path | str | Sequence[Path | str]


@dataclass(frozen=True, eq=False)
class UserTemplate:
    """One hemisphere of a template.

    Attributes:
        scan: The template as it was read, with its side.
        spherical: Its repaired surface, mapped to the sphere.
    """

    scan: Scan
    spherical: SphericalSurface

    def match_scan(self, analysis: TemplateAnalysis) -> SurfaceMatching:
        """Match the scan of `analysis`, as the moving surface, to this template, as the fixed one.

        The two are aligned directly, since they may share folds that the reference lacks. The
        template's vertices then go onto `analysis.matching.moving_sphere`.
        """
        to_scan = SurfaceMatching.from_surfaces(self.spherical, analysis.spherical)
        return to_scan.replace_fixed_sphere(analysis.matching.moving_sphere.points).swap_surfaces()


def load_templates(paths: TemplatePaths) -> dict[Side, UserTemplate]:
    """Read the surface files `paths`. The side of each is stated in it, or found from its shape.

    Raises:
        FoldcastError: A file is unreadable or is not the anatomical surface of a hemisphere, or two
            are of the same side.
    """
    templates: dict[Side, UserTemplate] = {}
    for path in map(as_path, paths if isinstance(paths, list | tuple) else [paths]):
        if is_volume(path):
            raise FoldcastError(f"--template takes a surface file, but {path} is a volume")
        for side, template in _load_template_file(path, path.is_file() and hash_file(path)):
            if previous := templates.get(side):
                raise FoldcastError(
                    f"the templates {previous.scan.path} and {path} are both {side} hemispheres: "
                    "give one for each side"
                )
            templates[side] = template
    return templates


def describe_missing_template(side: str) -> str:
    """Return the note for a scan's `side` that is not resampled, since it has no template."""
    return f"The {side} hemisphere has no template: give --template for each side."


@lru_cache(maxsize=2)
def _load_template_file(path: Path, digest: object) -> list[tuple[Side, UserTemplate]]:
    """Map each hemisphere of `path` once for all scans. `digest` only keys the cache."""
    return [_map_template(scan) for scan in read_hemispheres(path)]


def _map_template(scan: Scan) -> tuple[Side, UserTemplate]:
    try:
        hemisphere, *others = split_hemispheres(scan, 0, [scan.kind or "wm"])
        if others:
            raise FoldcastError(f"{scan.path} has {1 + len(others)} large parts")
        side = fit_hemisphere_shape(hemisphere, load_reference(), scan.path).side
        spherical = SphericalSurface.from_surface(scan.surface, scan.path)
        return side, UserTemplate(replace(scan, hemisphere=side), spherical)
    except FoldcastError as error:
        raise FoldcastError(
            f"--template takes a white, midthickness or pial surface, but {error}"
        ) from error
