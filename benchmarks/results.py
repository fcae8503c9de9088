"""Write docs/results.md and docs/training.png from the finished runs of `make results`.

python benchmarks/results.py DATA RESULTS_DIRECTORY
"""

import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import development
import forecasts
import grown
import library_curve
import numpy as np
import pandas as pd
import sulci
from forecasts import ROOT
from verification_cases import format_table

from foldcast.analysis.results import AnalysisResult
from foldcast.evaluation.metrics import read_dataframe
from foldcast.learning.models.metadata import read_model_metadata
from foldcast.learning.models.weights import load_model
from foldcast.scans.read import read_scan, read_vertex_map
from foldcast.study.report.training import compute_late_gain

MODELS = ["invariant", "pt", "sl"]
BASELINES = ["no_change", "uniform_scaling", "wrinkles", "constant_velocity"]
SIMULATED = {"spheres": "Held-out spheres", "ellipsoids": "Ellipsoids"}
REAL = {
    "wu-wm": "Wu, right white",
    "wu-pial": "Wu, right pial",
    "bifida-wm": "Spina bifida, marching cubes",
    "preterm-wm": "dHCP preterm, white",
    "preterm-pial": "dHCP preterm, pial",
    "crl-wm": "CRL, marching cubes",
    "crl-pial": "CRL, right pial",
    "neonatal": "dHCP neonatal",
    "fsaverage5": "fsaverage5",
}


def tabulate_scores(
    metrics: pd.DataFrame, task: str, rows: dict[str, tuple], methods: list[str]
) -> str:
    """Tabulate the mean ± standard deviation over seeds of each of `methods` on `task`.

    `rows` maps each row's title to its dataset, metric and horizon in `metrics`.
    """
    grouped = metrics[metrics.task == task].groupby(["dataset", "metric", "horizon", "model"]).value
    means, deviations = grouped.mean(), grouped.std().dropna()

    def format_cell(*key: object) -> str:
        text = f"{means[key]:#.3g}" if key in means else ""
        return (
            f"{text} ± {np.format_float_positional(deviations[key], 1, fractional=False)}"
            if key in deviations
            else text
        )

    header = " | ".join(["", *(f"`{method}`" for method in methods)]).strip()
    return format_table(
        header, ([title, *(format_cell(*key, m) for m in methods)] for title, key in rows.items())
    )


def tabulate_dataframe(rows: pd.DataFrame) -> str:
    """Format `rows` as a Markdown table, with numbers to two decimals."""
    cells = rows.map(lambda x: x if isinstance(x, str) else "" if pd.isna(x) else f"{x:.2f}")
    return format_table(" | ".join(rows).replace("_", " "), cells.itertuples(index=False))


def report_learned_curvature(data: Path, run: Path) -> Iterator[str]:
    """Yield the paragraphs on the curvature network in the results directory `run`."""
    metrics = read_dataframe(run / "metrics.csv").query("task == 'curvature'")
    means = metrics.groupby(["dataset", "metric", "model"]).value.mean()
    rows = []
    for name, title in REAL.items():
        clean, noisy = (means[name, metric] for metric in ("mae", "noisy_mae"))
        errors = *clean[["invariant", "constant"]], *noisy[["invariant", "smoothed_quadric"]]
        gain = 1 - noisy.invariant / noisy.smoothed_quadric
        rows.append([title, *(f"{e:#.3g}" for e in (*errors, noisy.quadric)), f"{gain:.1%}"])
    yield "## Learned curvature"
    yield (
        "This is the mean absolute error of |H| + |K| against the geometric estimator, in 1/mm. On "
        "a noisy surface, vertices are moved at random by 0.2 edge lengths, and the truth is that "
        "of the clean one. The network's training data were designed while looking at left "
        "surfaces of the last four sets. The first five were not used in development."
    )
    header = (
        "Set | Network, clean | `constant`, clean | Network, noisy | `smoothed_quadric`, noisy | "
        "`quadric`, noisy | Network below smoothing"
    )
    yield format_table(header, rows)
    network, errors = load_model(run / "models/curvature-invariant-seed0.safetensors").network, []
    for path in sorted((data / "neonatal-dhcp").glob("*.surf.gii")):
        maps = (str(path).replace(".surf.", f"_workbench-{k}.shape.") for k in ("mean", "gauss"))
        workbench_curvature = sum(np.abs(read_vertex_map(Path(file))) for file in maps)
        predicted = network.estimate_curvature(read_scan(path).surface).curvature.total
        errors.append(np.abs(predicted - workbench_curvature))
    yield f"Against Connectome Workbench, the neonatal error is {np.mean(errors):.3f}."


def report_claims(run: Path) -> Iterator[str]:
    """Yield the paragraphs on the paper's claims, from the results directory `run`."""
    metrics = read_dataframe(run / "metrics.csv")
    yield "## The paper's claims"
    yield (
        "The rest of this page is from the `study` config, in which all three models train on the "
        "paper's kind of sphere alone. Its `invariant` is therefore not the one that ships. The "
        "paper's own atlas was not available. [Learning](learning.md#departures-from-the-paper) "
        "lists the other departures. PT is the paper's network with normals, and SL is the same "
        "without them. The rules were fixed before this run, but after a trial with other rules, "
        "and a figure close to its limit could fall either way. ± is the deviation over the "
        "training seeds."
    )
    claims = read_dataframe(run / "figures" / "claims.csv").itertuples(index=False)
    yield format_table("Zhao et al. (arXiv 2509.05305) | Here | Reproduced if | Verdict", claims)
    yield from report_training(run)
    yield "### Curvature"
    yield "The mean absolute error of |H| + |K| on clean surfaces, in 1/mm:"
    rows = {title: (name, "mae", 0) for name, title in (SIMULATED | REAL).items()}
    yield tabulate_scores(metrics, "curvature", rows, [*MODELS, "constant"])
    yield "### Forecasts"
    yield (
        "These are distances five steps ahead on simulations, in mm. `pt`, `sl` and "
        "`constant_velocity` get two frames, and the others one."
    )
    titles = {"distance": "between surfaces", "mae": "per vertex"}
    rows = {f"{SIMULATED[d]}, {title}": (d, m, 5) for d in SIMULATED for m, title in titles.items()}
    yield tabulate_scores(metrics, "forecast", rows, [*MODELS, *BASELINES])
    yield (
        "On real series, `pt`, `sl` and `extrapolation` extrapolate the displacement since the "
        "previous scan, and `physics` gets one scan. Distances are in mm."
    )
    columns = {"one week": ("distance", 1), "five weeks": ("distance", 5)}
    columns["correlation at five weeks"] = "curvature_correlation", 5
    datasets = [name for name in REAL if name in set(metrics.query("task == 'forecast'").dataset)]
    rows = {f"{REAL[d]}, {title}": (d, *key) for d in datasets for title, key in columns.items()}
    methods = ["pt", "sl", "extrapolation", "uniform_scaling", "physics"]
    yield tabulate_scores(metrics, "forecast", rows, methods)
    yield from report_analyses(run)


def report_training(run: Path) -> Iterator[str]:
    """Copy the training curves of `run` into docs/, and yield their paragraphs."""
    shutil.copy(run / "figures" / "training.png", ROOT / "docs" / "training.png")
    records = [read_model_metadata(path) for path in sorted(run.glob("models/[cf]*.safetensors"))]
    gain = max(compute_late_gain(record) for record in records if record.spec.model != "invariant")
    yield "### Training"
    yield "![Training and validation errors of every network, by step](training.png)"
    yield (
        "Faint lines are training errors, and solid ones validation errors. In the last quarter of "
        f"its steps, no `pt` or `sl` network lowered its validation error by more than {gain:.1%}."
    )


def report_analyses(run: Path) -> Iterator[str]:
    """Yield the paragraphs that tabulate the analyses of `run`."""

    def read_summary(name: str) -> pd.DataFrame:
        return AnalysisResult.read_csv(run / "analyses" / f"{name}.csv").summary

    yield "### Analyses"
    yield (
        "[Analyses](analyses.md) defines these. The rank correlation of the latent distance with "
        "the error of forecasts is:"
    )
    latent = read_summary("latent").query("task == 'forecast'")
    yield tabulate_dataframe(
        latent.pivot_table("correlation_with_error", "model", "dataset").reset_index()
    )
    yield "The information bottleneck, with the deviation of the compression over seeds:"
    yield tabulate_dataframe(read_summary("bottleneck").drop(columns="seeds"))
    yield "Weights on spheres against ellipsoids, and activations on spheres against brains:"
    weights = read_summary("weights")[["model", "mean_correlation", "mean_change_correlation"]]
    activations = read_summary("activations").set_index("model")[["correlation", "difference"]]
    yield tabulate_dataframe(weights.join(activations.add_prefix("activation_"), on="model"))
    yield "The rank correlation of the number of ridges with time:"
    yield tabulate_dataframe(
        read_summary("ridges").pivot_table("rise_with_time", "dataset", "source").reset_index()
    )


def generate_page(data: Path, results: Path) -> Iterator[str]:
    """Yield every paragraph of docs/results.md, from the directories `data` and `results`."""
    yield "# Results"
    yield Path(__file__).with_name("results.md").read_text().strip()
    yield from forecasts.generate_section(data)
    yield from library_curve.generate_section(data, results)
    yield from report_learned_curvature(data, results / "shipped")
    yield from development.build_section(data)
    yield from grown.build_section(data)
    yield from sulci.build_section(data)
    yield from report_claims(results / "study")


if __name__ == "__main__":
    data, results = map(Path, sys.argv[1:])
    (ROOT / "docs" / "results.md").write_text("\n\n".join(generate_page(data, results)) + "\n")
    forecasts.draw_forecasts(
        data, forecasts.load_shipped_displacement(), ROOT / "docs" / "forecasts.png"
    )
