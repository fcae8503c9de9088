"""The report's section on training: learning curves and convergence."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.figure import Figure

from foldcast.evaluation.plot_styles import get_line_style
from foldcast.learning.models.metadata import ModelMetadata
from foldcast.reporting.charts import ChartWriter, arrange_panels, create_panels
from foldcast.reporting.page import PanelsBlock, Section, TableBlock, WarningBlock

ERROR_LABELS = {
    "curvature": "Error of |H| L and |K| L\N{SUPERSCRIPT TWO}",
    "forecast": "One-step error / L",
    "invariant_curvature": "Error of H L and K L\N{SUPERSCRIPT TWO}, with noise",
    "invariant_forecast": "Surface distance / thickness",
    "authors_curvature": "Error of |H| + |K|, 1/mm",
}


def build_holdout_warnings(
    records: Sequence[ModelMetadata], datasets: set[str]
) -> list[WarningBlock]:
    """Warn if the models in `records` have no validation set, or `datasets` no held-out spheres."""
    is_validated = all(record.validation_cases for record in records)
    missing = [] if is_validated else ["validation, so the last weights are used"]
    missing += [] if "spheres" in datasets else ["a held-out test"]
    advice = "That takes three combinations of thickness and seed."
    return (
        [WarningBlock(f"Too few spheres for {' or for '.join(missing)}. {advice}")]
        if missing
        else []
    )


def build_training_section(records: Sequence[ModelMetadata], charts: ChartWriter) -> Section:
    """Return a table of the trainings in `records`, and their curves, saved to `charts`."""
    header = ["Task", "Model", "Seed", "Steps", "Step chosen", "Late gain", "Device", "Precision"]
    rows = [
        [
            *(record.spec.task, record.spec.model, record.spec.seed, record.spec.settings.steps),
            *(
                record.chosen_step,
                _format_percent(compute_late_gain(record)),
                record.device,
                record.precision,
            ),
        ]
        for record in records
    ]
    # The authors' networks skip sectors, so the others have the whole split.
    largest = max(records, key=lambda record: len(record.training_cases + record.validation_cases))
    caption = "Training (faint) and validation (solid) error. L is the mesh's edge length."
    return Section(
        "Training",
        [
            f"Networks see spheres only: {len(largest.training_cases)} for training, and "
            f"{len(largest.validation_cases)} for validation, which picks the step to keep.",
            PanelsBlock(_plot_training_curves(records, charts), caption),
            "The late gain is how far the least validation error fell in the last quarter of the "
            "steps. Above a few percent, the network would gain from more steps.",
            TableBlock(header, rows),
        ],
    )


def compute_late_gain(record: ModelMetadata) -> float | None:
    """Return the relative fall in the best validation error over the last quarter of the steps.

    It is None if `record` has no validation error before that quarter.
    """
    errors = {
        point.step: point.validation_error for point in record.history if point.validation_error
    }
    earlier = [error for step, error in errors.items() if step <= 0.75 * record.spec.settings.steps]
    return 1 - min(errors.values()) / min(earlier) if earlier else None


def _format_percent(fraction: float | None) -> str | None:
    return None if fraction is None else f"{fraction:.1%}"


def _plot_training_curves(records: Sequence[ModelMetadata], charts: ChartWriter) -> Figure:
    table = pd.DataFrame(
        {"section": record.spec.section, "model": record.spec.model, "seed": record.spec.seed}
        | point.model_dump()
        for record in records
        for point in record.history
    )
    sections = table.groupby("section")
    figure, axes = create_panels([name.replace("_", " ") for name in sections.groups])
    for panel, (section, rows) in zip(axes, sections, strict=True):
        for (model, _), curve in rows.groupby(["model", "seed"]):
            style = get_line_style(model)
            style["marker"] = ""
            panel.plot(curve.step, curve.training_error, color=style["color"], alpha=0.3)
            panel.plot(curve.step, curve.validation_error.astype(float), label=model, **style)
        panel.set(xlabel="Step", ylabel=ERROR_LABELS.get(section, "Error"), ylim=(0, None))
    return charts.save_chart("training", arrange_panels(figure, column_count=2), table)
