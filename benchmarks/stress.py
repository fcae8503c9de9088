"""Fit growth to two frames of simulations whose stress is known, for docs/stress.md.

    python benchmarks/stress.py

The fit sees two surfaces, the cortex's nominal thickness and the modulus ratio. This rewrites
that page's two tables, and docs/stress.png. The fits are cached in results/stress.
"""

import json
import re
from contextlib import nullcontext
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from verification_cases import ROOT, format_table, simulate_case

from foldcast import Trajectory, simulate_growth
from foldcast.growth.solver import growth_fit
from foldcast.library.stress import TENSOR_INDICES, compute_tangential_stress
from foldcast.reporting.rasteriser import render_surface
from foldcast.scans.formats.gifti_writer import write_surface
from foldcast.surface.measures.features import SurfaceFeatures
from foldcast.surface.search.closest_point import find_closest_points

FIT_DIRECTORY = ROOT / "results" / "stress"
THICKNESS_MM, NODES_THROUGH_CORTEX = 1.5, 3.4
UNIFORM = {"growth": 0.6, "seed": 2}
FIELD_TITLES = {
    "tangential": "Mean tangential stress",
    "von_mises": "Von Mises stress",
    "energy": "Strain energy",
    "contact_pressure": "Contact pressure",
    "growth": "Tangential growth",
}


class Case(NamedTuple):
    """A simulation, whose first and last frames are fitted."""

    title: str
    shape: str
    settings: dict
    is_regional: bool = False
    """Whether to force the regional fit, which real brains get."""


CASES = {
    "uniform": Case("Uniform growth", "sphere", UNIFORM),
    "smooth": Case(
        "Growth varies by 25%; the core grows and the cortex thickens",
        "ellipsoid",
        {"growth": 0.9, "growth_variation": 0.25, "core_growth": 0.2, "thickening": 0.2, "seed": 4},
    ),
    "patchy": Case(
        "Growth varies by 70% and thickness by 30%, from gyrus to gyrus",
        "sphere",
        UNIFORM | {"growth_variation": 0.7, "thickness_variation": 0.3, "variation_length": 8},
    ),
    "regional": Case("Uniform growth, with the regional fit forced", "sphere", UNIFORM, True),
}


class Result(NamedTuple):
    """The maps of one case, by FIELD_TITLES, at the vertices of the true last frame."""

    truth: Trajectory
    true_maps: dict[str, NDArray]
    fitted_maps: dict[str, NDArray]
    regressed_maps: dict[str, NDArray]
    """Each true map's own least-squares fit on mean curvature and depth."""
    summary: dict


def fit_case(name: str, case: Case, truth: Trajectory) -> tuple[Trajectory, dict]:
    """Return the trajectory that `simulate --target` fits to `truth`, and its summary.json."""
    output = FIT_DIRECTORY / f"{name}.vtkhdf"
    if not output.exists():
        paths = [FIT_DIRECTORY / f"{name}.{index}.surf.gii" for index in (0, 1)]
        for path, frame in zip(paths, (0, -1), strict=True):
            write_surface(path, truth.surface(frame), None)
        settings = {"thickness": THICKNESS_MM, "modulus_ratio": truth.spec.modulus_ratio}
        forced = patch.object(growth_fit, "MIN_EXPLAINED_FRACTION", np.inf)
        with forced if case.is_regional else nullcontext():
            simulate_growth(output, surface=paths[0], target=paths[1], frames=2, **settings)
    summary = json.loads((output.with_suffix(".report") / "summary.json").read_bytes())
    return Trajectory(output), summary


def compute_maps(trajectory: Trajectory) -> dict[str, NDArray]:
    """Return the fields of FIELD_TITLES in the last frame."""
    stress = trajectory.field("stress", -1)
    tensors = stress.astype(float)[:, TENSOR_INDICES]
    squared_deviator = (tensors**2).sum(axis=(1, 2)) - np.einsum("vii->v", tensors) ** 2 / 3
    return {
        "tangential": compute_tangential_stress(stress, trajectory.field("normals", -1)),
        "von_mises": np.sqrt(1.5 * squared_deviator.clip(0)),
    } | {name: trajectory.field(name, -1) for name in ("energy", "contact_pressure", "growth")}


def evaluate_case(name: str, case: Case) -> Result:
    """Simulate and fit `case`, unless both are cached."""
    truth, _ = simulate_case(
        case.shape, THICKNESS_MM, NODES_THROUGH_CORTEX, frames=2, slowdown=0.5, **case.settings
    )
    fitted, summary = fit_case(name, case, truth)
    shape, true_maps = SurfaceFeatures(truth.surface(-1)), compute_maps(truth)
    closest = find_closest_points(last := fitted.surface(-1), shape.surface.points)
    depth = shape.sulcal_depth
    design = np.column_stack([np.ones_like(depth), shape.mean_curvature, depth])
    return Result(
        truth,
        true_maps,
        {key: closest.interpolate_values(last, each) for key, each in compute_maps(fitted).items()},
        {key: design @ np.linalg.lstsq(design, each)[0] for key, each in true_maps.items()},
        summary,
    )


def format_correlations(result: Result, field: str) -> list[str]:
    """Return the correlations of the fit and of the regression with the true `field`."""
    truth = result.true_maps[field]
    return [
        f"{np.corrcoef(truth, maps[field])[0, 1]:.2f}"
        if np.ptp(truth) * np.ptp(maps[field])
        else "-"
        for maps in (result.fitted_maps, result.regressed_maps)
    ]


def format_means(result: Result, field: str) -> str:
    """Return the mean of the fitted `field`, and the true one in brackets."""
    return f"{result.fitted_maps[field].mean():.2f} ({result.true_maps[field].mean():.2f})"


def format_tables(results: dict[str, Result]) -> list[str]:
    """Return the table of the tangential stress, and that of the other fields."""
    stress_rows = [
        [
            CASES[name].title,
            f"{result.summary['explained_fraction']:.2f}",
            "yes" if result.summary["is_stress_determined"] else "no",
            f"{result.summary['target_distance_mm']:.2f}",
            *format_correlations(result, "tangential"),
            format_means(result, "tangential"),
        ]
        for name, result in results.items()
    ]
    fields = [*FIELD_TITLES][1:]
    field_rows = [
        [
            CASES[name].title,
            *("{} ({})".format(*format_correlations(result, field)) for field in fields),
            format_means(result, "growth"),
        ]
        for name, result in results.items()
    ]
    header = "Explained | Determined | Distance (mm) | Correlation | Regression | Mean (true)"
    titles = " | ".join(FIELD_TITLES[field] for field in fields)
    return [
        format_table(f"Simulation | {header}", stress_rows),
        format_table(f"Simulation | {titles} | Mean stretch (true)", field_rows),
    ]


def draw_stress(results: dict[str, Result]) -> None:
    """Draw the true, the fitted and the regressed stress of three cases on their true surfaces."""
    figure = Figure((7.5, 7), layout="constrained")
    limits, rows = (-2.5, 0.0), figure.subplots(3, 3)
    for row, name in zip(rows, ("uniform", "smooth", "patchy"), strict=True):
        result = results[name]
        maps = result.true_maps, result.fitted_maps, result.regressed_maps
        for axes, each in zip(row, maps, strict=True):
            surface = result.truth.surface(-1)
            axes.imshow(
                render_surface(surface, each["tangential"], limits=limits, colormap="viridis")
            )
            axes.set(xticks=[], yticks=[], frame_on=False)
        row[0].set_ylabel(f"{name.title()} growth")
    for axes, title in zip(rows[0], ("True", "Fitted", "Curvature and depth"), strict=True):
        axes.set_title(title)
    scale = rows[0, 0].scatter([], [], c=[], vmin=limits[0], vmax=limits[1], cmap="viridis")
    figure.colorbar(scale, ax=rows, shrink=0.5, label="Mean tangential stress (core shear moduli)")
    figure.savefig(ROOT / "docs" / "stress.png", dpi=90)


def main() -> None:
    """Evaluate all cases, and replace the tables that start with "Simulation"."""
    results = {}
    for name, case in CASES.items():
        results[name] = evaluate_case(name, case)
        print(*format_tables({name: results[name]}), sep="\n", flush=True)
    page, tables = ROOT / "docs" / "stress.md", iter(format_tables(results))
    pattern = r"^\| Simulation \|.*(\n\|.*)*"
    page.write_text(re.sub(pattern, lambda _: next(tables), page.read_text(), flags=re.MULTILINE))
    draw_stress(results)


if __name__ == "__main__":
    main()
