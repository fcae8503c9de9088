"""The sections of docs/verification.md on error against cost."""

from collections.abc import Iterable, Iterator

import numpy as np
from verification_cases import CaseResult, format_table, format_verdict, simulate_case

from foldcast.config.mesh import RESOLUTIONS

THICK = {"shape": "sphere", "thickness": 1.63}
THIN = {"shape": "sector", "thickness": 0.1, "patch_width": 12}
PLATE = {"shape": "plate", "thickness": 1, "patch_width": 12}
CASES = {"A sphere with T = 1.63 mm": THICK, "A sector with T = 0.1 mm, 12 T wide": THIN}
NODE_COUNTS = (3.5, 5, 6.5, 8)
SECTOR_SEEDS = (0, 1, 2)
SLOWDOWN = 3
ONSET_POWER = 1.5  # between a crease's first order and a smooth wrinkle's second
LAG_POWER = 2 / 3  # a bifurcation that is crossed with inertia is late by the rate to this power


def extrapolate_limit(counts: tuple[float, ...], values: list[float], power: float = 1) -> float:
    """Extrapolate `values` to infinite node `counts`, by least squares in 1 / count^`power`."""
    return float(np.polyfit(np.array(counts) ** -float(power), values, 1)[1])


def report_gyrification() -> Iterator[str]:
    """Yield the section on the mesh convergence of the gyrification index."""
    yield "## Gyrification: error against core time"
    yield (
        "The index is at alpha 1 and a modulus ratio of 1. A crease has a sharp tip, so the error "
        "falls only in proportion to the node spacing, and the limit is a straight line through "
        "the four finest meshes. A finer mesh also folds into another pattern. That scatters the "
        "index of the narrow sector, which has few folds, so its error is that of the mean of "
        f"{len(SECTOR_SEEDS)} seeds."
    )
    for (title, common), seeds in zip(CASES.items(), ((0,), SECTOR_SEEDS), strict=True):
        meshes = [{"elements_through_cortex": 3.5}, {"resolution": "draft"}]
        meshes += [{"nodes": count} for count in NODE_COUNTS]
        runs = [[simulate_case(**common, **mesh, seed=seed) for seed in seeds] for mesh in meshes]
        indices = np.array(
            [[run.trajectory.summary["gyrification_index"] for run in row] for row in runs]
        )
        limits = np.array([extrapolate_limit(NODE_COUNTS, column) for column in indices[2:].T])
        errors = indices.mean(axis=1) / limits.mean() - 1
        rows = [
            (*_describe_runs(row), _format_indices(values), f"{error:+.1%}")
            for row, values, error in zip(runs, indices, errors, strict=True)
        ]
        yield f"### {title}"
        yield format_table(
            "Elements | Nodes through T | Name | Tetrahedra | Core s | Index | Error",
            [*rows, ("quadratic", "limit", "", "", "", _format_indices(limits), "")],
        )
        error = -errors[meshes.index({"nodes": RESOLUTIONS["standard"][1]})]
        yield format_verdict(
            f"the default is {error:.1%} low, against a limit of 5%", abs(error) < 0.05
        )


def _format_indices(values: Iterable[float]) -> str:
    return ", ".join(f"{value:.3f}" for value in values)


def _describe_runs(runs: list[CaseResult]) -> tuple[str, ...]:
    """Return the table's cells on the mesh that `runs` share, and on their mean cost."""
    mesh, elements = runs[0].trajectory.spec.mesh, runs[0].trajectory.summary["tetrahedra"]
    is_named = mesh.order == 2 and mesh.resolution != "custom"
    return (
        ("linear", "quadratic")[mesh.order - 1],
        f"{mesh.elements_through_cortex:g}",
        mesh.resolution if is_named else "",
        f"{elements:,}",
        f"{np.mean([run.core_seconds for run in runs]):.0f}",
    )


def report_path() -> Iterator[str]:
    """Yield the section on how far the frames after onset depend on the number of steps."""
    yield "## The path after onset"
    yield (
        f"Each case is run with the default steps, and with {SLOWDOWN} times as many. The table "
        "has the mean distance between their vertices in thicknesses, at the given alpha after "
        "the onset and at alpha 1. Folding amplifies any difference, so this is the floor for "
        "the error of a forecaster."
    )
    rows, offsets, errors = [], (0.1, 0.25, 0.5), []
    cases = {"A sphere with T = 1.63 mm": THICK, "A plate 12 T wide": PLATE}
    for title, settings in {
        **cases,
        "The plate with no viscosity": PLATE | {"viscosity": 0},
    }.items():
        fast, slow = (simulate_case(**settings, slowdown=n).trajectory for n in (1, SLOWDOWN))
        distances = [
            np.linalg.norm(fast.points(frame) - slow.points(frame), axis=1).mean()
            for frame in range(len(fast))
        ]
        alphas = [*(fast.summary["onset_growth"] + offset for offset in offsets), 1]
        relative = np.interp(alphas, fast.alpha, distances) / fast.thickness_mm
        errors.append(relative[1])
        indices = ", ".join(f"{case.summary['gyrification_index']:.3f}" for case in (fast, slow))
        rows.append((title, *(f"{value:.3f}" for value in relative), indices))
    columns = " | ".join(f"+{offset}" for offset in offsets)
    yield format_table(f"Case | {columns} | Alpha 1 | Final indices", rows)
    yield format_verdict(
        "with the default viscosity, the distance at +0.25 is below 0.08 T",
        max(errors[: len(cases)]) < 0.08,
    )


def report_onset() -> Iterator[str]:
    """Yield the section on the convergence of the onset of folding, in mesh size and rate."""
    yield "## Onset"
    yield (
        "Onset depends on the mesh and on the rate of growth. The limit takes the quadratic runs "
        "to infinitely many nodes, with an error of the spacing to the power 1.5, and subtracts "
        f"the lag. That is found by growing the default {SLOWDOWN} times more slowly, and falls "
        "as the rate to the power 2/3."
    )
    rows, errors = [], []
    for title, common in CASES.items():
        for ratio, final in ((1, 0.44), (10, 0.24 if common is THICK else 0.13)):
            short_settings = common | {"modulus_ratio": ratio, "growth": final, "frames": 1}
            # At ratio 1 these are the runs above.
            settings, counts = (
                (common, NODE_COUNTS) if ratio == 1 else (short_settings, NODE_COUNTS[:3])
            )
            onsets = [_simulate_onset(**settings, nodes=count) for count in counts]
            slow_onset = _simulate_onset(**short_settings, slowdown=SLOWDOWN)
            lag = (onsets[1] - slow_onset) / (1 - SLOWDOWN**-LAG_POWER)
            exact = extrapolate_limit(counts, onsets, ONSET_POWER) - lag
            draft = _simulate_onset(
                **settings | ({"growth": 0.35} if ratio > 1 else {}), resolution="draft"
            )
            errors.append(onsets[1] / exact - 1)
            cells = (
                ", ".join(f"{value:.4f}" for value in onsets),
                f"{slow_onset:.4f}",
                f"{exact:.4f}",
            )
            rows.append((title, ratio, *cells, f"{errors[-1]:+.1%}", f"{draft / exact - 1:+.1%}"))
    yield format_table(
        "Case | Ratio | With 3.5, 5, 6.5, 8 nodes | Slower | Limit | Default | Draft", rows
    )
    yield format_verdict(
        "the default's onset is within 5% in every case", np.abs(errors).max() < 0.05
    )


def _simulate_onset(**settings) -> float:
    return simulate_case(**settings).trajectory.summary["onset_growth"]
