"""Regenerate docs/verification.md. Finished cases are cached, so an interrupted run resumes.

    python benchmarks/verification.py [SECTION ...]

Named sections are printed instead. SECTION is a function below without its `report_`, as in radii.
"""

import re
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from exact import TissueModel, find_critical_growth, solve_smooth_sphere
from scipy.fft import dctn
from scipy.interpolate import griddata
from verification_cases import ROOT, CaseResult, format_table, format_verdict, simulate_case
from verification_convergence import report_gyrification, report_onset, report_path
from verification_published import report_published

from foldcast.errors import FoldcastError
from foldcast.library.trajectory import Trajectory
from foldcast.meshing.shapes import create_solid
from foldcast.study.plan.cost import estimate_cost
from foldcast.surface.measures.fold_spacing import compute_fold_spacing
from foldcast.surface.search.self_intersection import find_self_intersections

SMOOTH_CASES = {
    "The paper's model": {"growth": 0.25},
    "Modulus ratio 0.65": {"growth": 0.2, "modulus_ratio": 0.65},
    "Core growth 0.5": {"growth": 0.8, "core_growth": 0.5},
    "Core growth 1, beyond the cortex's": {"growth": 0.2, "core_growth": 1},
    "Thickening 0.5": {"growth": 0.2, "thickening": 0.5},
    "Isotropic law, ratio 2": {"growth": 0.2, "growth_law": "isotropic", "modulus_ratio": 2},
    "Gent, limit 2": {"growth": 0.25, "material": "gent", "gent_limit": 2},
    "Bulk modulus 50": {"growth": 0.2, "bulk_modulus": 50},
    "Skull growth 0.01": {"growth": 0.2, "skull_growth": 0.01},
}


def report_radii() -> Iterator[str]:
    """Yield the section that compares unfolded spheres with the radial solution."""
    yield "## Each law before folding"
    yield (
        "A perfect sphere of radius 10 mm with T = 1.2 mm has a solution in one dimension, which "
        "`benchmarks/exact.py` finds by shooting. The simulation is a sector 4 T wide. The error "
        "is relative to the displacement. Stress is in shear moduli of the core."
    )
    rows, errors = [], []
    for name, settings in SMOOTH_CASES.items():
        trajectory = simulate_case(
            "sector", 1.2, patch_width=4, imperfection=0, frames=1, **settings
        ).trajectory
        radius, traction = solve_smooth_sphere(TissueModel(**settings), 10, 1.2)
        mean = np.linalg.norm(trajectory.points(-1).astype(float), axis=1).mean()
        errors.append((mean - radius) / (radius - 10))
        normals, stress = trajectory.field("normals", -1), trajectory.field("stress", -1)
        tensors = stress[:, [[0, 3, 5], [3, 1, 4], [5, 4, 2]]]
        radial = np.einsum("pi,pij,pj->p", normals, tensors, normals).mean()
        stresses = f"{round(traction, 3) + 0:.3f}", f"{radial:.3f}"
        rows.append((name, settings["growth"], f"{radius:.5f}", f"{errors[-1]:+.2%}", *stresses))
    yield format_table(
        "Case | alpha | Exact radius (mm) | Error | Exact radial stress | Simulated", rows
    )
    yield format_verdict("every free surface is within 0.5%", np.abs(errors[:-1]).max() < 0.005)
    yield "The skull is a stiff spring, and its error is the depth to which the surface enters it."
    uniform_growth = dict.fromkeys(("growth", "core_growth", "thickening"), 0.6)
    trajectory = simulate_case(
        "sector", 1.2, patch_width=4, modulus_ratio=3, frames=1, **uniform_growth
    ).trajectory
    max_stress = np.abs(trajectory.field("stress", -1)).max()
    yield format_verdict(
        f"uniform growth by 60% leaves a stress of {max_stress:.0e} at most", max_stress < 1e-3
    )


def report_wrinkles() -> Iterator[str]:
    """Yield the section that compares a stiff layer's wrinkles with linear stability analysis."""
    yield "## A stiff layer wrinkles"
    ratio, width, seeds = 10, 20, range(6)
    layer = {"modulus_ratio": ratio, "growth_anisotropy": 1}
    yield (
        f"A cortex {ratio} times as stiff as the core grows along x only, on a plate {width} T "
        "wide with an imperfection of 0.003. The classical result is for a thin plate on a "
        "half-space: a wavelength of 2π T (ratio / 3)^(1/3) at a strain of (3 / ratio)^(2/3) / 4. "
        "Linear stability is that of this model, whose layer is thick and has a graded edge, from "
        "`benchmarks/exact.py`. In the simulation, the height of each wave along x rises towards a "
        "pole, which one fit finds from the frames before it (Southwell's method). The fit pools "
        f"{len(seeds)} seeds, since a single imperfection may barely excite a mode. The walls "
        "admit wavelengths of 40 T divided by an integer."
    )
    settings = {"imperfection": 0.003, "growth": 0.07, "frames": 14, "slowdown": 2}
    runs = [
        simulate_case("plate", 1, patch_width=width, seed=seed, **settings, **layer)
        for seed in seeds
    ]
    amplitudes = np.array([_compute_mode_amplitudes(run.trajectory, width) for run in runs])
    poles = {
        2 * width / n: _fit_pole(runs[0].trajectory.alpha, amplitudes[..., n]) for n in range(3, 8)
    }
    critical_growth = partial(find_critical_growth, **layer)
    yield format_table(
        "Wavelength (T) | Critical strain by linear stability | Simulated",
        (
            (
                f"{length:.1f}",
                f"{_compute_strain(critical_growth(length)):.3f}",
                f"{_compute_strain(pole):.3f}",
            )
            for length, pole in poles.items()
        ),
    )
    exact = min(np.arange(8, 13, 0.5), key=critical_growth)
    first = min(poles, key=poles.__getitem__)
    results = {
        "Classical": (2 * np.pi * (ratio / 3) ** (1 / 3), (3 / ratio) ** (2 / 3) / 4),
        "Linear stability": (exact, _compute_strain(critical_growth(exact))),
        "Simulation": (first, _compute_strain(poles[first])),
    }
    yield "The first mode to become unstable is:"
    rows = ((name, f"{length:.1f}", f"{strain:.3f}") for name, (length, strain) in results.items())
    yield format_table("Source | Wavelength (T) | Compressive strain", rows)
    errors = np.divide(results["Simulation"], results["Linear stability"]) - 1
    yield format_verdict("both are within 5% of linear stability", abs(errors).max() < 0.05)


def _compute_strain(alpha: float) -> float:
    return 1 - 1 / (1 + 2 * alpha)


def _compute_mode_amplitudes(plate: Trajectory, width: float) -> np.ndarray:
    """Return the amplitude of each cosine mode along x by a DCT: (frames, half wavelengths)."""
    grid_points = tuple((np.indices((80, 80)) + 0.5) * width / 80 - width / 2)
    heights = [
        griddata(plate.points(0)[:, :2], plate.points(i)[:, 2], grid_points)
        for i in range(len(plate))
    ]
    return dctn(heights, axes=(1, 2))[..., 0]


def _fit_pole(alpha: np.ndarray, heights: np.ndarray) -> float:
    """Return the alpha at which (a + b alpha) / (1 - alpha / pole) diverges: Southwell's method.

    It is fitted to `heights`, (seeds, frames), with an a and a b for each seed.
    """
    lines = np.kron(np.eye(len(heights)), np.vander(alpha, 2))
    design = np.column_stack([(alpha * heights).ravel(), lines])
    inverse = np.linalg.lstsq(design, heights.ravel())[0][0]
    return 1 / inverse if inverse > 0 else np.inf


def report_alignment() -> Iterator[str]:
    """Yield the section on the direction of folds under anisotropic growth."""
    yield "## Folds run across the faster growth"
    yield (
        "A plate 12 T wide grows to alpha = 0.5 with `growth_anisotropy: 0.6`. The surface slopes "
        "across its folds, so the main axis of its normals should be the direction of growth."
    )
    rows, errors = [], []
    for degrees in (0, 90):
        direction = (round(np.cos(np.radians(degrees))), round(np.sin(np.radians(degrees))), 0)
        growth = {"growth": 0.5, "growth_anisotropy": 0.6, "growth_direction": direction}
        trajectory = simulate_case("plate", 1, patch_width=12, frames=1, **growth).trajectory
        slopes = trajectory.field("normals", -1)[:, :2]
        variances, axes = np.linalg.eigh(slopes.T @ slopes)
        errors.append(np.degrees(np.arccos(min(abs(axes[:, 1] @ direction[:2]), 1))))
        rows.append((direction, f"{errors[-1]:.1f}°", f"{variances[1] / variances.sum():.0%}"))
    yield format_table(
        "Growth direction | Angle to the main axis | Fraction of the slope variance", rows
    )
    yield format_verdict("the folds are within 10° of crossing the growth", max(errors) < 10)


def _summarise_trajectory(trajectory: Trajectory) -> dict:
    """Return the summary with the fold spacing recomputed, since a cached one may be outdated."""
    outward = create_solid(trajectory.spec.mesh).get_patch_directions()
    return trajectory.summary | {
        "fold_spacing_mm": compute_fold_spacing(trajectory.surface(-1), outward)
    }


def _compare_runs(runs: dict[str, CaseResult], limits: dict[str, float]) -> Iterator[str]:
    """Yield a table of `runs`, and whether the first is within relative `limits` of the last."""
    names = {
        "onset_growth": "onset",
        "gyrification_index": "the index",
        "fold_spacing_mm": "spacing",
    }
    summaries = {name: _summarise_trajectory(run.trajectory) for name, run in runs.items()}
    yield format_table(
        "Run | Tetrahedra | Onset (alpha) | Gyrification index | Spacing (mm)",
        (
            (name, f"{summary['tetrahedra']:,}", *(f"{summary[key]:.3f}" for key in names))
            for name, summary in summaries.items()
        ),
    )
    first, *_, last = summaries.values()
    for key, limit in limits.items():
        change = first[key] / last[key] - 1
        claim = f"{names[key]} differs by {change:+.1%}, against a limit of {limit:.0%}"
        yield format_verdict(claim, abs(change) < limit)


def report_schemes() -> Iterator[str]:
    """Yield the section that compares the fast scheme with the paper's."""
    yield "## The fast scheme against the paper's"
    yield (
        "A sphere with T = 1.63 mm. The paper's scheme has its own time step, density, damping "
        "and growth rate, on a uniform mesh with the same surface edge length."
    )
    density = round(4e3 / (1.63 / 3.5) ** 3)
    runs = {
        "Fast, linear": simulate_case("sphere", 1.63, elements_through_cortex=3.5),
        "Paper's": simulate_case(
            "sphere", 1.63, scheme="paper", uniform_elements_per_cm3=density, frames=5
        ),
    }
    yield from _compare_runs(runs, {"gyrification_index": 0.1, "fold_spacing_mm": 0.1})


def report_sectors() -> Iterator[str]:
    """Yield the section that compares a sector with the whole sphere."""
    yield "## A sector against the whole sphere"
    yield "T = 0.6 mm, at the draft resolution. The sector is 40 T wide."
    common = {"resolution": "draft", "frames": 5}
    runs = {shape.title(): simulate_case(shape, 0.6, **common) for shape in ("sector", "sphere")}
    yield from _compare_runs(runs, {"gyrification_index": 0.05, "fold_spacing_mm": 0.15})


def sample_random_case(seed: int) -> tuple[str, float, dict]:
    """Return a shape, thickness and settings for `seed`. Each option has probability 0.5."""
    rng = np.random.default_rng([2027, seed])
    ranges = {"modulus_ratio": (0.5, 4), "core_growth": (0, 0.6), "thickening": (0, 0.6)}
    ranges |= {"growth_anisotropy": (0, 0.7), "growth_variation": (0.1, 0.7), "gent_limit": (5, 50)}
    ranges |= {"thickness_variation": (0, 0.4), "bulk_modulus": (2, 20), "skull_growth": (0.8, 1.2)}
    drawn = {name: round(rng.uniform(*limits), 2) for name, limits in ranges.items()}
    settings: dict = {name: value for name, value in drawn.items() if rng.random() < 0.5}
    settings["growth"] = round(rng.uniform(0.7, 1.1) * (1 + settings.get("core_growth", 0)), 2)
    shape = ("sphere", "ellipsoid", "sector", "plate")[seed % 4]
    thickness = round(rng.uniform(*((1.2, 1.63) if seed % 4 < 2 else (0.03, 1))), 2)
    if "gent_limit" in settings:
        settings["material"] = "gent"
    if "growth_variation" in settings:
        settings["growth_drift"] = round(rng.random(), 2)
    if not {"thickening", "growth_anisotropy"} & set(settings) and rng.random() < 0.5:
        settings["growth_law"] = "isotropic"
    if "skull_growth" in settings:  # Drawn as a fraction of the unconfined expansion.
        cortex_fraction = (0.6, 0.6, 0.3 * thickness, 0.1)[seed % 4]
        core = settings.get("core_growth", 0)
        cortex = (1 + settings["growth"]) ** 2 * (1 + settings.get("thickening", 0))
        volume = (1 + core) ** 3 * (1 - cortex_fraction) + cortex_fraction * cortex
        free_expansion = volume / (1 + core) ** 2 if shape == "plate" else volume ** (1 / 3)
        settings["skull_growth"] = round(
            core + settings["skull_growth"] * (free_expansion - 1 - core), 3
        )
    return shape, thickness, settings


def report_random_cases() -> Iterator[str]:
    """Yield the section on robustness and cost estimates in twenty random cases."""
    yield "## Twenty random cases"
    yield (
        "Seeded draws across the settings, with a radius of 5.5 mm for whole shapes and a width of "
        "10 T for patches. Crossings are counted again in the stored frames. Retries are frames "
        "that were redone with smaller steps. The cost ratio is the core time that `foldcast plan` "
        "estimates over the measured one. The estimate was calibrated on the machine of this run, "
        "so this checks its dependence on the settings. Other machines have been up to 1.7 times "
        "as fast or as slow."
    )
    rows, cost_ratios, is_valid = [], [], True
    for seed in range(20):
        shape, thickness, case_settings = sample_random_case(seed)
        settings = ", ".join(f"{name} {value}" for name, value in case_settings.items())
        sizes = {"radius_mm": 5.5} if seed % 4 < 2 else {"patch_width": 10}
        try:
            run = simulate_case(shape, thickness, seed=seed, frames=20, **sizes, **case_settings)
        except FoldcastError as error:
            rows.append((shape, thickness, settings, f"failed: {error}"))
            is_valid = False
            continue
        trajectory, cost = run.trajectory, estimate_cost(run.trajectory.spec)
        crossings = sum(
            len(find_self_intersections(trajectory.surface(frame)))
            for frame in range(len(trajectory))
        )
        retries = sum(attempt["recoveries"] for attempt in trajectory.provenance["attempts"])
        is_valid &= crossings == 0 and trajectory.summary["min_jacobian"] > 0
        cost_ratios.append((cost.core_seconds + cost.mesh_seconds) / run.core_seconds)
        index, min_jacobian = (
            f"{trajectory.summary[key]:.2f}" for key in ("gyrification_index", "min_jacobian")
        )
        outcome = index, min_jacobian, crossings, retries, f"{cost_ratios[-1]:.2f}"
        rows.append((shape, thickness, settings, *outcome))
    yield format_table(
        "Shape | T (mm) | Settings | Index | Minimum J | Crossings | Retries | Cost ratio", rows
    )
    yield format_verdict("every case finishes with no crossing and no inverted element", is_valid)
    yield format_verdict(
        "every cost estimate is within a factor of two",
        0.5 < min(cost_ratios) <= max(cost_ratios) < 2,
    )


SECTIONS = (
    report_gyrification,
    report_path,
    report_onset,
    report_published,
    report_radii,
    report_wrinkles,
    report_alignment,
    report_random_cases,
    report_schemes,
    report_sectors,
)
PROCESSOR = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or ["unnamed"]
INTRODUCTION = f"""# Verification

`make verification` writes this page, in about two core-hours. Settings are the defaults unless
stated, and times are CPU time on one core ({PROCESSOR[0]}). [Method](method.md) defines
gyrification, onset and spacing. The test suite also checks that the compiled forces equal
DOLFINx's assembly for every material and growth law, and that one, two and three ranks agree."""

if __name__ == "__main__":
    if names := sys.argv[1:]:
        sections = {section.__name__.removeprefix("report_"): section for section in SECTIONS}
        for name in names:
            print(*sections[name](), sep="\n\n")
    else:
        paragraphs = [INTRODUCTION, *(part for section in SECTIONS for part in section())]
        (ROOT / "docs" / "verification.md").write_text("\n\n".join(paragraphs) + "\n", "utf-8")
