"""Assemble and write the HTML report of a study."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from foldcast.config import yaml12
from foldcast.evaluation.examples import read_examples
from foldcast.evaluation.metrics import read_dataframe
from foldcast.io.paths import redact_paths
from foldcast.io.provenance import collect_provenance
from foldcast.learning.models.metadata import ModelMetadata, read_model_metadata
from foldcast.library.layout import METRICS
from foldcast.library.trajectory import Trajectory
from foldcast.reporting.charts import ChartWriter
from foldcast.reporting.page import DISCLAIMER, Block, Section, TableBlock, write_page
from foldcast.study.report.analyses import build_analysis_sections
from foldcast.study.report.claims import build_claim_sections
from foldcast.study.report.library import (
    build_cases_section,
    build_parameters_section,
    build_shapes_section,
    summarise_library,
)
from foldcast.study.report.scores import (
    build_curvature_section,
    build_forecast_section,
    summarise_scores,
)
from foldcast.study.report.training import build_holdout_warnings, build_training_section


def write_report(output: Path, config: Path, library: Path, learning_paths: Sequence[Path]) -> None:
    """Write a study's report, and beside it `figures/`, with each chart and its data.

    Args:
        output: The HTML file to write.
        config: The resolved config.
        library: The study's library.csv.
        learning_paths: metrics.csv and the files of the models, examples and analyses. Empty if the
            study trains nothing.
    """
    settings, cases = yaml12.parse_yaml(config.read_bytes()), read_dataframe(library)
    done = cases[cases.status == "done"]
    done = done.assign(file=[library.parent / file for file in done.file])
    charts = ChartWriter(output.with_name("figures"))
    records = [
        read_model_metadata(path) for path in learning_paths if path.suffix == ".safetensors"
    ]
    sections = [build_shapes_section(done), build_parameters_section(done, charts)]
    summary = summarise_library(cases)
    if learning_paths:
        sections = _add_learning_sections(
            sections, settings, summary, records, learning_paths, charts
        )
    else:
        sections.insert(0, Section("Summary", summary))
    sections += [
        build_cases_section(cases),
        _build_cost_section(output.with_name("benchmarks")),
        _build_provenance_section(settings, list(done.file), records),
    ]
    subtitle = f"{len(done)} of {len(cases)} simulations finished"
    subtitle += f"; {len(records)} networks scored" * bool(records) + f". {DISCLAIMER}"
    write_page(output, f"foldcast run: {output.resolve().parent.name}", sections, subtitle)


def _add_learning_sections(
    simulations: list[Section],
    settings: dict[str, Any],
    notes: list[Block],
    records: list[ModelMetadata],
    learning_paths: Sequence[Path],
    charts: ChartWriter,
) -> list[Section]:
    scores = read_dataframe(next(path for path in learning_paths if path.name == METRICS))
    tables = {p.stem: p for p in learning_paths if p.suffix == ".csv" and p.name != METRICS}
    examples = [e for path in learning_paths if path.suffix == ".h5" for e in read_examples(path)]
    notes = [*notes, *build_holdout_warnings(records, set(scores.dataset))]
    tasks, probe_steps = {r.spec.task for r in records}, settings["learning"]["analyses"]["steps"]
    return [
        Section("Summary", [*notes, *summarise_scores(scores)]),
        *simulations,
        build_training_section(records, charts),
        *([build_curvature_section(scores, examples)] if "curvature" in tasks else []),
        *([build_forecast_section(scores, examples, charts)] if "forecast" in tasks else []),
        *build_analysis_sections(tables),
        *build_claim_sections(scores, tables, records, probe_steps, charts),
    ]


def _build_cost_section(benchmarks: Path) -> Section:
    """Summarise by rule the Snakemake benchmark files in the directory `benchmarks`."""
    rows = []
    for rule in ("mesh", "simulate", "train", "evaluate", "analyse"):
        files = [path for path in benchmarks.glob(f"{rule}/**/*.tsv") if path.stat().st_size]
        if files:
            jobs = pd.concat(pd.read_table(path, na_values="-") for path in files)
            rows.append([rule, len(jobs), jobs.s.sum() / 60, jobs.s.max() / 60, jobs.max_rss.max()])
    header = ["Rule", "Jobs", "Total minutes", "Longest job, minutes", "Peak memory, MB"]
    return Section("Cost", [TableBlock(header, rows, "Wall time of each job's last attempt.")])


def _build_provenance_section(
    settings: dict, paths: list[Path], records: list[ModelMetadata]
) -> Section:
    stages = [("simulation", Trajectory(path).provenance) for path in paths[:1]]
    stages += [("training", record.provenance) for record in records[:1]]
    stages += [("report", collect_provenance("report"))]
    versions = [[stage, *entry] for stage, fields in stages for entry in _flatten_fields(fields)]
    return Section(
        "Provenance",
        [
            TableBlock(
                ["Setting", "Value"], list(_flatten_fields(settings)), "The resolved config."
            ),
            "Every trajectory and weights file holds its own versions.",
            TableBlock(
                ["Stage", "Item", "Value"], versions, "Versions of the first case and model."
            ),
        ],
    )


def _flatten_fields(fields: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in fields.items():
        if isinstance(value, dict):
            yield from _flatten_fields(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", f"{redact_paths(value)!s:.300}"
