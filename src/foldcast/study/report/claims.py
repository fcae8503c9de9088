"""The report's sections on the paper's claims, and on the ablation of PT's inputs."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from foldcast.analysis.ablation import EFFECTS, compute_effects, judge_effects
from foldcast.analysis.claim_metrics import (
    AUTHORS_PREFIX,
    REQUIRED_SHAPES,
    ClaimMetrics,
    MissingMetricError,
)
from foldcast.analysis.claims import NOT_REPRODUCED, REPRODUCED, UNTESTED, evaluate_claims
from foldcast.analysis.results import AnalysisResult
from foldcast.config.training import AuthorsCurvatureSettings
from foldcast.io.tables import write_table
from foldcast.learning.models.metadata import ModelMetadata
from foldcast.reporting.charts import ChartWriter
from foldcast.reporting.page import Block, Section, TableBlock, WarningBlock
from foldcast.study.report.scores import get_dataset_title

# No verdict is given if a network of these sections trained on fewer vertices, or its probes for
# fewer steps.
MIN_TRAINING_VERTICES = {
    "curvature": 5_000_000,
    "forecast": 2_000_000,
    "authors_curvature": 5_000_000,
}
MIN_PROBE_STEPS = {"curvature": 500, "authors_curvature": 2000}
NO_VERDICT = "These networks are barely trained, so this page passes no verdict on the paper."


def build_claim_sections(
    scores: pd.DataFrame,
    analyses: Mapping[str, Path],
    records: Sequence[ModelMetadata],
    probe_steps: int,
    charts: ChartWriter,
) -> Iterator[Section]:
    """Yield the sections of the ablation, if the run has one, and of the claims, with their tables.

    Args:
        scores: The rows of metrics.csv.
        analyses: The table file of each analysis that ran, by name.
        records: The metadata of the scored models. If any is undertrained, no verdict is given.
        probe_steps: The number of training steps of each probe.
        charts: The writer whose directory receives claims.csv and ablation.csv.
    """
    summaries = {name: AnalysisResult.read_csv(path).summary for name, path in analyses.items()}
    metrics, has_probes = ClaimMetrics(scores, summaries), analyses.keys() & REQUIRED_SHAPES.keys()
    has_verdicts = not any(
        _is_undertrained(record, probe_steps if has_probes else None) for record in records
    )
    notes = _build_design_warnings(records)
    if replace(metrics, prefix=AUTHORS_PREFIX).has_design:
        blocks = _build_ablation_blocks(metrics, has_verdicts, charts.output_directory)
        yield Section("Normals or coordinates", [*notes, *blocks])
    claims = evaluate_claims(metrics, has_verdicts=has_verdicts)
    blocks = _build_claim_blocks(claims, has_verdicts, charts.output_directory)
    yield Section("The paper's claims", [*notes, *blocks])


def _build_design_warnings(records: Sequence[ModelMetadata]) -> list[Block]:
    """Warn if the authors' networks were trained with another k or loss than the authors'."""
    changes = {
        f"{name}={getattr(settings, name):g}"
        for record in records
        if (settings := record.spec.authors_curvature)
        for name in ("neighbours", "gyrification_weight", "chamfer_weight")
        if getattr(settings, name) != getattr(AuthorsCurvatureSettings(), name)
    }
    text = f"This run departs from the authors' design, with {', '.join(sorted(changes))}."
    return [WarningBlock(text)] if changes else []


def _build_claim_blocks(
    claims: pd.DataFrame, has_verdicts: bool, output_directory: Path
) -> list[Block]:
    write_table(output_directory / "claims.csv", claims)
    header = ["Zhao et al. (arXiv 2509.05305)", "This run", "Reproduced if", "Verdict"]
    verdict_counts = Counter(claims.verdict)
    summary: Block = (
        f"Of {len(claims)} claims, {verdict_counts[REPRODUCED]} are reproduced and "
        f"{verdict_counts[NOT_REPRODUCED]} are not. This run lacks the means to test "
        f"{verdict_counts[UNTESTED] or 'none'}."
    )
    if not has_verdicts:
        summary, claims, header = WarningBlock(NO_VERDICT), claims[["claim", "ours"]], header[:2]
    return [summary, TableBlock(header, list(claims.itertuples(index=False)))]


def _build_ablation_blocks(
    metrics: ClaimMetrics, has_verdicts: bool, output_directory: Path
) -> list[Block]:
    blocks: list[Block] = [
        "The authors' pt has normals and no coordinates, and their sl has coordinates and no "
        "normals. The control has neither. All three have the same graphs, batches and initial "
        "weights."
    ]
    try:
        effects = compute_effects(metrics)
        write_table(output_directory / "ablation.csv", effects.reset_index())
        blocks.append(_build_effects_table(effects))
        if not has_verdicts:
            return [*blocks, WarningBlock(NO_VERDICT)]
        conclusion, evidence, _ = judge_effects(metrics)
        blocks.append(f"{conclusion} {evidence}")
    except MissingMetricError as error:
        blocks.append(WarningBlock(f"There is no conclusion, since this run lacks {error}."))
    return blocks


def _build_effects_table(effects: pd.DataFrame) -> TableBlock:
    models = ["pt", "control", "sl", "constant"]
    header = ["Test", *models, *(f"{name}: {' / '.join(pair)}" for name, pair in EFFECTS.items())]
    rows = [
        [
            get_dataset_title(dataset),
            *(float(f"{row[model]:.3g}") for model in models),
            *(f"{row[f'{name}_min']:.2f} to {row[f'{name}_max']:.2f}" for name in EFFECTS),
        ]
        for dataset, row in effects.iterrows()
    ]
    caption = "Mean absolute error in 1/mm, and the range of each ratio over the training seeds."
    return TableBlock(header, rows, caption)


def _is_undertrained(record: ModelMetadata, probe_steps: int | None) -> bool:
    settings, section = record.spec.settings, record.spec.section
    vertex_count = settings.steps * settings.patches * settings.patch_vertices
    has_short_probes = probe_steps is not None and probe_steps < MIN_PROBE_STEPS.get(section, 0)
    return has_short_probes or vertex_count < MIN_TRAINING_VERTICES.get(section, 0)
