"""The report's sections on the metrics and the example predictions."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from foldcast.analysis.claim_metrics import AUTHORS_PREFIX
from foldcast.config.model_registry import BUILT_IN_MODELS
from foldcast.evaluation.examples import PredictionExample
from foldcast.evaluation.metrics import UNITS
from foldcast.evaluation.plot_styles import get_line_style
from foldcast.reporting.charts import ChartWriter, arrange_panels, create_panels
from foldcast.reporting.colour_bar import ColourBar
from foldcast.reporting.page import (
    Block,
    GalleryBlock,
    ImageBlock,
    PanelsBlock,
    Section,
    TableBlock,
    WarningBlock,
)
from foldcast.reporting.rasteriser import compute_colour_limits, render_surface
from foldcast.surface.measures.curvature import compute_curvature
from foldcast.surface.mesh import Surface

TITLES = {"spheres": "held-out spheres", "fsaverage5": "real cortex (fsaverage5)"}
COLORMAP = "viridis"
HEADLINE_STEPS = 5
SEEDS_NOTE = "In the tables, ± is the deviation over training seeds."
AUTHORS_NOTE = (
    " The authors' own design measures curvature only. Besides offsets to the nearest points, its "
    "pt sees normals, its sl absolute positions, and the control neither."
)
SCAN_PAIR_NOTE = (
    "That takes two scans of one subject's hemisphere, both within weeks 20 to 40, whose gap is at "
    "most learning.evaluation.horizon weeks and is among shape_steps if that is set."
)
CURVATURE_TABLES = {
    "mae": "Mean absolute error, 1/mm.",
    "correlation": "Pearson correlation.",
    "noisy_mae": "Error on noisy surfaces, 1/mm.",
}
FORECAST_TABLES = {
    "distance": "Symmetric surface distance after rigid alignment, mm.",
    "deepening_distance": "Surface distance of the forecasts that start after folding has, mm.",
    "mae": "Mean distance between corresponding vertices, mm.",
    "gyrification_error": "Error in the gyrification index.",
    "curvature_correlation": "Correlation of smoothed mean curvature with the truth's.",
    "curvature_ratio": "Mean absolute curvature over the truth's.",
    "within_range": "Fraction of the true surface within the error range that foldcast states.",
}


def summarise_scores(scores: pd.DataFrame) -> list[Block]:
    """Return the summary of `scores`: each model's error beside that of the best baseline.

    On a series that the reference was fitted to, `physics` is shown instead of the twin.
    """
    models, rows = _list_models(scores), []
    for task, metric in (("curvature", "mae"), ("forecast", "distance")):
        means = _select_headline_rows(_average_over_seeds(scores, task, metric))
        for (dataset, step), row in means.iterrows():
            if "physics" in row and pd.isna(row.get("invariant")):
                row["invariant"] = row["physics"]
            baseline = row.drop([*models, "physics"], errors="ignore").idxmin()
            test = f"{task}, {_format_test_title(dataset, step)}"
            compared = [
                f"{row[name]:.3g} ({_format_change(row[name], row[baseline])})"
                if pd.notna(row.get(name))
                else None
                for name in models
            ]
            rows.append(
                [test, UNITS[task], f"{row[baseline]:.3g}, {_format_method(baseline)}", *compared]
            )
    has_authors_design = any(name.startswith(AUTHORS_PREFIX) for name in models)
    return [
        "Graph networks were trained on simulated spheres, then scored on shapes that they had not "
        "seen. The paper's pt sees positions and normals, and its sl positions only. invariant "
        "depends on neither pose nor numbering, and forecasts from a single surface."
        + (AUTHORS_NOTE if has_authors_design else ""),
        TableBlock(
            ["Test", "Unit", "Best baseline", *map(_format_method, models)],
            rows,
            "Mean error, and its change from the best baseline's. Lower is better.",
        ),
    ]


def build_curvature_section(scores: pd.DataFrame, examples: Sequence[PredictionExample]) -> Section:
    """Return the curvature tables of `scores`, and the maps of the curvature `examples`."""
    blocks: list[Block] = [
        "The paper's measure |H| + |K|. The truth is a quadric fit to each vertex's neighbours. "
        "The constant is each test surface's own median, which no other constant can beat. "
        "On a noisy surface, vertices are moved at random by 0.2 edge lengths, and the truth is "
        "that of the clean one. The smoothed quadric takes the best of 17 smoothings for each "
        f"surface. {SEEDS_NOTE}",
        *_build_tables(scores, "curvature", CURVATURE_TABLES),
    ]
    for example in (example for example in examples if example.task == "curvature"):
        blocks += [
            f"On {get_dataset_title(example.dataset)}: {example.label}.",
            _render_curvature_maps(example),
        ]
    return Section("Curvature", blocks)


def build_forecast_section(
    scores: pd.DataFrame, examples: Sequence[PredictionExample], charts: ChartWriter
) -> Section:
    """Return the forecast tables of `scores`, the `examples`, and a chart saved to `charts`."""
    distances = _average_over_seeds(scores, "forecast", "distance")
    unscored = set(scores.dataset) - set(scores[scores.task == "forecast"].dataset) - {"fsaverage5"}
    notes = [
        WarningBlock(f"The series {name} has no forecast. {SCAN_PAIR_NOTE}")
        for name in sorted(unscored)
    ]
    if distances.empty:
        return Section("Forecasts", notes or ["This run has no test trajectory or series."])
    chart = charts.save_chart("horizons", _plot_horizon_curves(distances), distances.reset_index())
    blocks: list[Block] = [
        *notes,
        "On simulations, pt, sl and constant velocity get two frames, and the rest one; scaling "
        "and wrinkles are told the true later volume and gyrification, and invariant the core's "
        "growth. On a series a step is a "
        "week; pt, sl and extrapolation also get the earlier scans, and all but no change follow "
        f"the same curve of volume. {SEEDS_NOTE}",
        PanelsBlock(chart, "Surface distance by horizon, averaged over training seeds."),
        *_build_tables(scores, "forecast", FORECAST_TABLES),
    ]
    for example in (example for example in examples if example.task == "forecast"):
        blocks += [
            f"On {get_dataset_title(example.dataset)}: {example.label}.",
            _render_forecast_maps(example),
        ]
    return Section("Forecasts", blocks)


def _average_over_seeds(scores: pd.DataFrame, task: str, metric: str) -> pd.DataFrame:
    """Return the mean `metric` by dataset and horizon, with a column per method, models first."""
    rows = scores[(scores.task == task) & (scores.metric == metric)]
    table = rows.pivot_table("value", ["dataset", "horizon"], "model")
    models = [name for name in _list_models(scores) if name in table]
    return table[[*models, *table.columns.drop(models)]]


def _list_models(scores: pd.DataFrame) -> list[str]:
    """Return the trained models in `scores`: the built-in ones, and then users' classes."""
    trained = set(scores.model[scores.seed.notna()]) - {"physics"}
    return [name for name in BUILT_IN_MODELS if name in trained] + sorted(
        trained - BUILT_IN_MODELS.keys()
    )


def _select_headline_rows(means: pd.DataFrame) -> pd.DataFrame:
    """Return each dataset's row of `means` whose horizon is nearest to `HEADLINE_STEPS`."""
    offsets = np.abs(means.index.get_level_values("horizon") - HEADLINE_STEPS)
    return means.iloc[np.argsort(offsets, kind="stable")].groupby("dataset").head(1).sort_index()


def _build_tables(
    scores: pd.DataFrame, task: str, captions: dict[str, str]
) -> Iterator[TableBlock]:
    for metric, caption in captions.items():
        if (means := _select_headline_rows(_average_over_seeds(scores, task, metric))).empty:
            continue
        values = scores[(scores.task == task) & (scores.metric == metric)]
        deviations = values.groupby(["dataset", "horizon", "model"]).value.std().dropna()
        rows = [
            [
                _format_method(name),
                *(
                    _format_cell(value, deviations.get((*key, name)))
                    for key, value in method_means.items()
                ),
            ]
            for name, method_means in means.items()
        ]
        yield TableBlock(
            ["Method", *(_format_test_title(*key) for key in means.index)], rows, caption
        )


def _format_cell(value: float, deviation: float | None) -> str | float:
    return float(f"{value:.3g}") if deviation is None else f"{value:.3g} ± {deviation:.1g}"


def get_dataset_title(dataset: str) -> str:
    """Return the name that the report gives the test set `dataset`."""
    return TITLES.get(dataset, dataset)


def _format_test_title(dataset: str, step: int) -> str:
    return get_dataset_title(dataset) + (f", step {step}" if step else "")


def _format_method(name: str) -> str:
    return name.replace("_", " ")


def _format_change(error: float, baseline: float) -> str:
    return f"{error / baseline - 1:+z.0%}" if baseline else "baseline exact"


def _choose_view(example: PredictionExample) -> str:
    if example.dataset in ("spheres", "ellipsoids"):
        return "oblique"
    return "right" if ", right" in example.label else "left"


def _render_curvature_maps(example: PredictionExample) -> GalleryBlock:
    # The extreme curvature of creases would otherwise compress the colour scale.
    upper_limit = float(np.percentile(example.values_by_method["truth"], 90))
    colour_bar = ColourBar.from_values(
        "|H| + |K|, 1/mm", (0, upper_limit), *example.values_by_method.values(), colormap=COLORMAP
    )
    draw = partial(
        render_surface,
        view=_choose_view(example),
        limits=colour_bar.limits,
        colormap=COLORMAP,
        size=300,
    )
    subject = f"Map of |H| + |K| on {example.label}"
    pictures = [
        ImageBlock(draw(example.surface, values), name, alt=f"{subject}: {_format_method(name)}.")
        for name, values in example.values_by_method.items()
    ]
    return GalleryBlock(pictures, colour_bar)


def _render_forecast_maps(example: PredictionExample) -> GalleryBlock:
    shapes = {
        name: Surface(points, example.surface.triangles)
        for name, points in example.values_by_method.items()
    }
    if example.true_triangles is not None:
        shapes["truth"] = Surface(example.values_by_method["truth"], example.true_triangles)
    shapes = {"start": example.surface} | shapes
    means = {name: compute_curvature(shape).mean for name, shape in shapes.items()}
    colour_bar = ColourBar.from_values(
        "H, 1/mm", compute_colour_limits(means["truth"]), *means.values()
    )
    width = 1.1 * np.ptp(shapes["truth"].points, axis=0).max()
    style = {
        "view": _choose_view(example),
        "limits": colour_bar.limits,
        "width_mm": width,
        "size": 300,
    }
    subject = f"Surface of {example.label}, coloured by mean curvature"
    images = {
        _format_method(name): render_surface(shapes[name], means[name], **style) for name in shapes
    }
    pictures = [
        ImageBlock(image, name, alt=f"{subject}: {name}.") for name, image in images.items()
    ]
    return GalleryBlock(pictures, colour_bar)


def _plot_horizon_curves(errors: pd.DataFrame) -> Figure:
    datasets = list(errors.index.unique("dataset"))
    figure, axes = create_panels([get_dataset_title(dataset) for dataset in datasets])
    for dataset, panel in zip(datasets, axes, strict=True):
        for name, curve in errors.loc[dataset].dropna(axis="columns", how="all").items():
            panel.plot(curve, label=_format_method(name), **get_line_style(name))
        panel.set(xlabel="Steps ahead", ylabel="Distance, mm", ylim=(0, None))
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    return arrange_panels(figure)
