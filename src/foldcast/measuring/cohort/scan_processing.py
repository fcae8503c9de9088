"""Measurement of one scan of a cohort: its table rows, and its cached output directory."""

import json
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from foldcast.atlas.reference import SIDES
from foldcast.atlas.shape_validation import TemplateMismatchError
from foldcast.atlas.user_template import describe_missing_template, load_templates
from foldcast.errors import FoldcastError
from foldcast.io.files import hash_file, hash_json, read_json_cache, write_atomically, write_text
from foldcast.io.output_directory import lock_output_directory, write_outputs
from foldcast.io.output_manifest import REPORT_NAME, get_version_fields, list_owned_files
from foldcast.io.paths import redact_paths
from foldcast.io.tables import Row
from foldcast.measuring.cohort.columns import CENTILE_COLUMNS, COLUMNS, get_extra_column_name
from foldcast.measuring.scan.estimators import LearnedEstimator
from foldcast.measuring.scan.measurement import Estimator, Measurement, geometric, measure
from foldcast.measuring.scan.outputs import stage_measurement
from foldcast.measuring.scan.page import list_warnings
from foldcast.measuring.scan.slices import rotate_to_ras
from foldcast.reporting.page import Link
from foldcast.reporting.rasteriser import render_surface
from foldcast.scans.cohort.series import ScanRecord
from foldcast.scans.formats.file_types import list_image_files
from foldcast.scans.options import DEFAULT_READ_OPTIONS, ReadOptions
from foldcast.scans.read import Scan, read_scan_record
from foldcast.version import get_version

CACHE_NAME, THUMBNAIL_NAME = ".finished.json", "picture.png"
THUMBNAIL_PIXELS, THUMBNAIL_CURVATURE_LIMIT = 200, 0.4


@dataclass(frozen=True)
class ScanProcessor:
    """Measures each scan of a cohort with the same settings, which are those of `measure`."""

    options: ReadOptions = DEFAULT_READ_OPTIONS
    smoothing_mm: float = 0.0
    estimator: Estimator = geometric
    parcellation: Path | None = None
    atlas: Path | None = None
    templates: tuple[Path, ...] = ()

    def process_scan(self, record: ScanRecord, output_directory: Path | None = None) -> list[Row]:
        """Measure the scan of `record`, and write its files to `output_directory` if there is one.

        Returns:
            A row for each hemisphere of a segmentation, or one row for a surface. Exceptions do not
            propagate: a failure gives one row with the message in `error`.
        """
        try:
            with (
                lock_output_directory(output_directory, "measure", ())
                if output_directory
                else nullcontext()
            ):
                rows = self._measure_and_save(record, output_directory)
        except FoldcastError as error:
            rows = [{"error": str(error)}]
        except Exception as error:  # One failing scan must not abort the cohort.
            rows = [{"error": f"{record.path}: unexpected {type(error).__name__}: {error}"}]
        return [_create_base_row(record) | row for row in rows]

    def load_cached_rows(
        self, record: ScanRecord, output_directory: Path | None
    ) -> list[Row] | None:
        """Return the rows of `record` that are cached in `output_directory`.

        The result is None unless the scan, the settings and every output file are unchanged.
        """
        if not output_directory or record.listing_error:
            return None
        cache = read_json_cache(output_directory / CACHE_NAME)
        if not cache.get("key") or cache["key"] != self._compute_cache_key(record):
            return None
        is_intact = all(
            _hash_file(output_directory / name) == digest for name, digest in cache["files"].items()
        )
        return [_create_base_row(record) | row for row in cache["rows"]] if is_intact else None

    def _measure_and_save(self, record: ScanRecord, output_directory: Path | None) -> list[Row]:
        if record.listing_error:
            raise FoldcastError(record.listing_error)
        key, scan = self._compute_cache_key(record), read_scan_record(record, self.options)
        rows, digests = [], dict[str, str]()
        if output_directory:
            (output_directory / CACHE_NAME).unlink(missing_ok=True)
        for number, side in enumerate(scan.sides or [scan], 1):
            result = self._measure_hemisphere(side, record)
            rows.append(_convert_summary_to_row(result.summary))
            if output_directory:
                name = side.hemisphere if side.hemisphere and side.hemisphere != "both" else number
                subdirectory = Path(f"{name}" if scan.sides else "")
                cohort_directory = output_directory.parents[1]
                directory = output_directory / subdirectory
                _save_scan(result, record, directory, cohort_directory)
                rows[-1]["folder"] = directory.relative_to(cohort_directory).as_posix()
                files = list_owned_files(directory, "measure")
                digests |= {(subdirectory / n).as_posix(): d for n, d in files.items()}
        if output_directory:
            cache = {"key": key, "rows": rows, "files": digests} | get_version_fields()
            write_text(output_directory / CACHE_NAME, json.dumps(cache))
        return rows

    def _measure_hemisphere(self, scan: Scan, record: ScanRecord) -> Measurement:
        age = None if np.isnan(record.age_weeks) else record.age_weeks
        keywords: dict[str, Any] = {"estimator": self.estimator, "parcellation": self.parcellation}
        # Each side is measured alone, and `measure` refuses one that has no template.
        side, templates = scan.hemisphere, load_templates(self.templates)
        lacks_template = bool(templates) and side in SIDES and side not in templates
        references: dict[str, Any] = {"atlas": self.atlas}
        references |= {} if lacks_template else {"template": self.templates}
        try:
            result = measure(scan, self.smoothing_mm, age=age, lobes=True, **keywords, **references)
            result.summary["notes"] += [describe_missing_template(str(side))] * lacks_template
        except TemplateMismatchError as error:
            result = measure(scan, self.smoothing_mm, **keywords)
            result.summary["notes"].append(f"No lobes or estimated age: {error}.")
            result.summary["outlier"] = str(error).replace(str(scan.path), "it")
        return result

    def _compute_cache_key(self, record: ScanRecord) -> str | None:
        """Hash the inputs and settings. A custom estimator cannot be hashed, and gives None."""
        if not (self.estimator is geometric or isinstance(self.estimator, LearnedEstimator)):
            return None
        scheme = record.scheme or self.options.scheme
        files = [Path(scheme)] if scheme and Path(scheme).is_file() else []
        for image in filter(None, [record.path, self.parcellation]):
            files += list_image_files(image)
        files += filter(None, [self.atlas, *self.templates])
        return hash_json(
            [
                [get_version(), getattr(self.estimator, "digest", None), self.smoothing_mm],
                [asdict(self.options), scheme, record.hemisphere, record.age_weeks],
                [record.subject, record.path.name, *map(_hash_file, files)],
            ]
        )


def _hash_file(path: Path) -> str | None:
    """Hash `path`, or return None if it is unreadable. An input's reader reports the cause."""
    try:
        return hash_file(path)
    except FoldcastError:
        return None


def _save_scan(
    result: Measurement, record: ScanRecord, directory: Path, cohort_directory: Path
) -> None:
    """Write a scan's outputs to `directory`, with a link to the page in `cohort_directory`."""
    page = (cohort_directory / REPORT_NAME).relative_to(directory, walk_up=True)
    back_link = Link("Back to the cohort", page.as_posix())
    with write_outputs(directory, "measure", [record.path], overwrite=True) as outputs:
        stage_measurement(result, outputs, record.subject, back_link)
        outputs.summary["warnings"] = list_warnings(result)
        _save_thumbnail(result, outputs.path / THUMBNAIL_NAME)


def _create_base_row(record: ScanRecord) -> Row:
    """Return a row with every column, filled only with the metadata of `record`."""
    metadata: Row = {
        "subject": record.subject,
        "hemisphere": record.hemisphere,
        "path": str(record.path),
    }
    metadata |= {"age_source": record.age_source or None, "foldcast_version": get_version()}
    metadata |= {} if np.isnan(record.age_weeks) else {"age_weeks": record.age_weeks}
    extra = {get_extra_column_name(key): text for key, text in record.extra_columns.items()}
    return dict.fromkeys(COLUMNS) | metadata | extra


def _convert_summary_to_row(summary: dict[str, Any]) -> Row:
    reasons = [f"No {key}: {reason}." for key, reason in summary["undefined"].items()]
    row = {key: summary[key] for key in COLUMNS if summary.get(key) is not None}
    row["flags"] = "; ".join(summary.get("flags", ())) or None
    if parts := summary.get("development"):
        row["estimated_age_low"], row["estimated_age_high"] = summary["estimated_age_range_weeks"]
    if parts and len(parts) == 1:
        row |= {
            CENTILE_COLUMNS[centile["study"]]: centile["centile"]
            for centile in parts[0]["volume_centiles"]
        }
    return redact_paths(row | {"notes": " ".join(reasons + summary["notes"])})


def _save_thumbnail(result: Measurement, path: Path) -> None:
    scan = result.scan
    view = "right" if scan.hemisphere == "right" else "left"
    limits = -THUMBNAIL_CURVATURE_LIMIT, THUMBNAIL_CURVATURE_LIMIT
    surface, mean_curvature = rotate_to_ras(scan, scan.surface), result.clean_maps["mean"]
    image = Image.fromarray(
        render_surface(surface, mean_curvature, size=THUMBNAIL_PIXELS, limits=limits, view=view)
    )
    with write_atomically(path) as temporary_path:
        image.crop(image.getbbox()).quantize().save(temporary_path)
