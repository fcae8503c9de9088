"""The report's sections on the paper's analyses."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import pandas as pd

from foldcast.analysis.claim_metrics import REQUIRED_SHAPES
from foldcast.analysis.figures import PLOT_FUNCTIONS
from foldcast.analysis.results import AnalysisResult
from foldcast.reporting.page import PanelsBlock, Section, TableBlock

ANALYSES = {
    "latent": (
        "Latent distance",
        "How far each test input lies from the training frames, by a kernel density of their "
        "principal latent components. Beyond 1 is far. A cube and a noise-covered sphere should "
        "be far, and held-out spheres near. It flags out-of-distribution inputs, and does not "
        "estimate the error: for that, a forecast states a range. Correlations are over all "
        "inputs and steps.",
    ),
    "weights": (
        "Weights on spheres and on ellipsoids",
        "The mean and variance of each layer's weights, after equally short trainings of the "
        "curvature networks from the same initial weights. That start alone makes them correlate, "
        "so the correlation with the untrained network and that of the changes are given too.",
    ),
    "activations": (
        "Activations on spheres and on brains",
        "Each hidden neuron's mean activation in the curvature networks. The correlation and the "
        "relative difference are means over layers, and the deviations are over seeds.",
    ),
    "bottleneck": (
        "Information bottleneck",
        "The information that the last latent features keep of the input, through short trainings "
        "of the curvature networks. Compression is the fraction lost from the peak to the end.",
    ),
    "ridges": (
        "Vertices and ridges over time",
        "The vertex-ridge network of each sphere, of each real time course, and of the networks' "
        "forecasts from a third of the way through it. The table has "
        "medians over them; the rise is the rank correlation of the ridge count with time.",
    ),
}


def build_analysis_sections(analyses: Mapping[str, Path]) -> Iterator[Section]:
    """Yield a section for every analysis. `analyses` has the table files of those that ran."""
    for name, (title, text) in ANALYSES.items():
        if name not in analyses:
            requirement = "a built-in model among learning.models"
            if "latent" in analyses:
                requirement = f"`{REQUIRED_SHAPES[name]}` among grid.shapes"
            yield Section(title, [f"Not run: it needs {requirement}."])
            continue
        table, summary = AnalysisResult.read_csv(analyses[name])
        summary = summary.round(3)
        tables = _build_latent_tables(summary) if name == "latent" else [_build_table(summary)]
        yield Section(title, [text, PanelsBlock(PLOT_FUNCTIONS[name](table)), *tables])


def _build_latent_tables(summary: pd.DataFrame) -> list[TableBlock]:
    named = summary.assign(network=summary.model + " " + summary.task)
    captions = {
        "median_distance": "Median latent distance.",
        "correlation_with_error": "Rank correlation of the latent distance with the error.",
        "range_correlation_with_error": "Rank correlation of the stated range with the error.",
    }
    return [
        _build_table(named.pivot_table(column, "dataset", "network").reset_index(), caption)
        for column, caption in captions.items()
        if summary[column].notna().any()
    ]


def _build_table(rows: pd.DataFrame, caption: str = "") -> TableBlock:
    header = [column.replace("_", " ") for column in rows]
    return TableBlock(header, list(rows.itertuples(index=False)), caption)
