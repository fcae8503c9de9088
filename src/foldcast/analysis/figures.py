"""Plot the table of each analysis."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from foldcast.analysis.results import AnalysisResult
from foldcast.evaluation.plot_styles import get_line_style
from foldcast.learning.models.latent_space import MAX_LATENT_DISTANCE
from foldcast.reporting.charts import arrange_panels, create_panels, save_figure

SHAPE_COLOURS = {"spheres": "C0", "ellipsoids": "C1", "plates": "C2", "untrained": "0.7"}


def save_analysis(name: str, result: AnalysisResult, path: Path) -> None:
    """Write the tables of the analysis `name` at `path`, and its figure as a PNG beside them."""
    save_figure(PLOT_FUNCTIONS[name](result.table), path.with_suffix(".png"))
    result.write_csv(path)


def _plot_latent_distances(table: pd.DataFrame) -> Figure:
    groups = table.groupby(["task", "model"])
    figure, axes = create_panels([f"{model}, {task}" for task, model in groups.groups])
    colours = {name: f"C{index}" for index, name in enumerate(sorted(set(table.dataset)))}
    for panel, ((task, _), rows) in zip(axes, groups, strict=True):
        for dataset, points in rows.groupby("dataset"):
            style = {"color": colours[dataset], "label": dataset}
            if points.error.isna().all():
                panel.axvline(points.latent_distance.median(), **style)
            else:
                panel.plot(points.latent_distance, points.error, ".", ms=6, alpha=0.6, **style)
        panel.axvline(MAX_LATENT_DISTANCE, color="k", ls=":", label="limit")
        unit = "mm" if task == "forecast" else "1/mm"
        panel.set(xlabel="Latent distance", ylabel=f"Error, {unit}", xlim=(0, None), ylim=(0, None))
    return arrange_panels(figure)


def _plot_weights(table: pd.DataFrame) -> Figure:
    table = table[table.seed == table.seed.min()]
    panel_keys = [
        (moment, model) for moment in ("mean", "variance") for model in table.model.unique()
    ]
    figure, axes = create_panels([model for _, model in panel_keys])
    for panel, (moment, model) in zip(axes, panel_keys, strict=True):
        for shapes, rows in table[table.model == model].groupby("trained_on"):
            panel.plot(rows.layer, rows[moment], ".-", color=SHAPE_COLOURS[shapes], label=shapes)
        panel.set(xlabel="Layer", ylabel=f"{moment.capitalize()} of the weights")
    return arrange_panels(figure, column_count=table.model.nunique())


def _plot_activations(table: pd.DataFrame) -> Figure:
    groups = table[table.seed == table.seed.min()].groupby("model")
    figure, axes = create_panels(list(groups.groups))
    for panel, (_, rows) in zip(axes, groups, strict=True):
        for layer, neurons in rows.groupby("layer"):
            panel.plot(neurons.spheres, neurons.brains, ".", ms=4, label=f"layer {layer}")
        panel.axline((0, 0), slope=1, color="k", lw=0.6)
        panel.set(xlabel="Mean activation on spheres", ylabel="On brains")
    return arrange_panels(figure)


def _plot_bottleneck(table: pd.DataFrame) -> Figure:
    groups = table.groupby("model")
    figure, axes = create_panels(list(groups.groups))
    for panel, (_, rows) in zip(axes, groups, strict=True):
        for (shapes, _), curve in rows.groupby(["trained_on", "seed"]):
            panel.plot(curve.step, curve.bits, ".-", color=SHAPE_COLOURS[shapes], label=shapes)
        panel.set(xlabel="Training step", ylabel="I(X; H), bits", ylim=(0, None))
    return arrange_panels(figure)


def _plot_ridges(table: pd.DataFrame) -> Figure:
    sequences = table.groupby(["dataset", "source", "course"]).filter(lambda rows: len(rows) > 1)
    groups = sequences.groupby("dataset", sort=False)
    figure, axes = create_panels(list(groups.groups))
    for panel, (dataset, rows) in zip(axes, groups, strict=True):
        for (source, _), sequence in rows.groupby(["source", "course"]):
            style = {"lw": 0.8, "alpha": 0.6} if dataset == "spheres" else {"marker": "."}
            style |= (
                {"color": "0.2"} if source in ("simulations", "scans") else get_line_style(source)
            )
            panel.plot(sequence.time, sequence.ridges, label=source, **style)
        x_label = "Growth" if dataset == "spheres" else "Age, weeks"
        panel.set(xlabel=x_label, ylabel="Ridges", ylim=(0, None))
    return arrange_panels(figure)


PLOT_FUNCTIONS: dict[str, Callable[[pd.DataFrame], Figure]] = {
    "latent": _plot_latent_distances,
    "weights": _plot_weights,
    "activations": _plot_activations,
    "bottleneck": _plot_bottleneck,
    "ridges": _plot_ridges,
}
