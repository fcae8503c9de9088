"""`foldcast export`: a library's finished cases as a self-contained benchmark."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from foldcast.config.benchmark import ExportSettings
from foldcast.errors import FoldcastError
from foldcast.io.files import compute_sha256, hash_json, write_json_cache, write_text
from foldcast.io.output_directory import lock_output_directory, write_outputs
from foldcast.io.paths import redact_paths
from foldcast.io.tables import write_rows
from foldcast.io.threads import map_in_threads
from foldcast.library.benchmark.card import CARD_NAME, format_card
from foldcast.library.benchmark.croissant import CROISSANT_NAME, build_croissant
from foldcast.library.benchmark.manifest import MANIFEST_NAME, BenchmarkCase, Manifest
from foldcast.library.benchmark.shapes import sample_shapes, write_shapes
from foldcast.library.benchmark.splits import (
    RECORD_NAME,
    assign_splits,
    identify_group,
    read_split_records,
)
from foldcast.library.layout import CASES, LIBRARY
from foldcast.library.resampling import write_resampled_trajectory
from foldcast.library.selection import add_file_columns, match_cases, read_cases, select_cases
from foldcast.library.trajectory import Trajectory
from foldcast.version import get_version

COMMAND = "export"
_FIRST_COLUMNS = ("case", "split", "group", "status", "file")
_PRIVATE_COLUMNS = ("path", "reason", "log")


def export_benchmark(results: Path, output: Path, settings: ExportSettings) -> Manifest:
    """Resample the finished cases of a study, assign their splits, and describe them.

    Args:
        results: The study's results directory, which also gets a record of the splits.
        output: The directory to write. An earlier export in it is replaced, and keeps its splits.
        settings: The selection of cases, their resampling and the splits' definitions.

    Raises:
        FoldcastError: A filter matches no case, a case is damaged, or `output` holds other files.
    """
    names = (LIBRARY, MANIFEST_NAME, CARD_NAME, CROISSANT_NAME, RECORD_NAME)
    cases = _select_cases(results, settings)
    with lock_output_directory(output, COMMAND, names, [results / LIBRARY]) as output:
        recorded = read_split_records([results / RECORD_NAME, output / RECORD_NAME])
        splits, parts = assign_splits(cases, settings, recorded)
        if omitted_count := splits.isna().sum():
            print(
                f"{omitted_count} out-of-distribution cases are left out, because their groups "
                f"are in train or validation, now or in an earlier export (see {RECORD_NAME})",
                file=sys.stderr,
            )
        cases = cases.assign(split=splits)[splits.notna()]
        with write_outputs(output, COMMAND) as staged:
            manifest = _write_files(staged.path, results.resolve().name, cases, settings)
            _write_json(staged.path / RECORD_NAME, parts)
    write_json_cache(results / RECORD_NAME, parts)
    return manifest


def _select_cases(results: Path, settings: ExportSettings) -> pd.DataFrame:
    """Return the rows to export in order of name, with each one's `domain` and `group`."""
    if not (results / LIBRARY).is_file():
        raise FoldcastError(f"{results / LIBRARY} does not exist: run the study first")
    if (results / MANIFEST_NAME).is_file():
        raise FoldcastError(f"{results} is a benchmark already: export the study that it came from")
    filters = (settings.where, *settings.out_of_distribution.values())
    cases = add_file_columns(read_cases(results), ["domain", *(key for f in filters for key in f)])
    selected = select_cases(cases, settings.where).sort_values("case", ignore_index=True)
    for name, where in settings.out_of_distribution.items():
        # After a misspelt value, the cases to hold out would be recorded as training cases.
        if not match_cases(cases, where).any():
            raise FoldcastError(f"benchmark.out_of_distribution.{name} matches no finished case")
    return selected.assign(group=[identify_group(Trajectory(path)) for path in selected["path"]])


def _write_files(
    directory: Path, name: str, cases: pd.DataFrame, settings: ExportSettings
) -> Manifest:
    rows = cases.to_dict("records")
    exported = map_in_threads(lambda row: _export_case(row, directory, settings), rows)
    files = [file for case in exported for file in (case.trajectory, case.shapes)]
    manifest = Manifest(
        name=name,
        foldcast_version=get_version(),
        settings=settings,
        cases=exported,
        sha256={file: compute_sha256(directory / file) for file in files},
    )
    _write_json(directory / MANIFEST_NAME, manifest.model_dump(mode="json"))
    table = _build_table(cases).assign(
        file=[case.trajectory for case in exported],
        growth_step=[case.growth_step for case in exported],
    )
    write_rows(directory / LIBRARY, table.astype(object).to_dict("records"), _FIRST_COLUMNS)
    write_text(directory / CARD_NAME, format_card(manifest, table))
    _write_json(directory / CROISSANT_NAME, build_croissant(manifest, table, directory))
    return manifest


def _export_case(row: dict[str, Any], directory: Path, settings: ExportSettings) -> BenchmarkCase:
    """Write the files of one case. They depend on no other case, so they too stay as they are."""
    source = Trajectory(row["path"])
    trajectory, shapes_file = f"{CASES}/{source.path.name}", f"shapes/{source.path.stem}.h5"
    rng = np.random.default_rng(int(hash_json(redact_paths(source.parameters)), 16))
    try:
        write_resampled_trajectory(
            source, directory / trajectory, settings.vertices, settings.growth_step, rng
        )
        shapes = list(sample_shapes(source, row["group"], settings.vertices, rng))
    except FoldcastError as error:
        raise FoldcastError(f"cannot export the case {row['case']}: {error}") from error
    write_shapes(directory / shapes_file, shapes)
    print(f"exported {row['case']}\n", end="", file=sys.stderr, flush=True)
    excess_growth = Trajectory(directory / trajectory).excess_growth
    return BenchmarkCase(
        name=row["case"],
        split=row["split"],
        trajectory=trajectory,
        shapes=shapes_file,
        frame_count=len(excess_growth),
        growth_step=round(float(np.diff(excess_growth).mean()), 6),
        shape_count=len(shapes),
    )


def _build_table(cases: pd.DataFrame) -> pd.DataFrame:
    """Return the columns to publish. A varied setting that is a path keeps only its file name."""
    table = cases.drop(columns=list(_PRIVATE_COLUMNS), errors="ignore")
    for name in table.select_dtypes(exclude=["number", "bool"]).filter(like="."):
        table[name] = table[name].map(lambda value: str(value).rpartition("/")[2], "ignore")
    return table


def _write_json(path: Path, data: Any) -> None:
    write_text(path, json.dumps(data, indent=2) + "\n")
