"""Score `measure --age`, `compare` and `--by`, for docs/results.md.

    python benchmarks/development.py DATA [SECTION ...]      (named sections are printed instead)

Expensive results are cached in results/forecasts, as in forecasts.py.
"""

import subprocess
import sys
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path

import brains
import numpy as np
from ages import report_ages
from development_groups import report_groups
from forecasts import rewrite_section
from newborn_registration import compute_dice, report_areas, report_manual_lobes
from scipy.spatial.transform import Rotation
from verification_cases import format_table

from foldcast.atlas.lobes import LOBES
from foldcast.atlas.template_analysis import TemplateAnalysis
from foldcast.library.trajectory import Trajectory
from foldcast.measuring.longitudinal.expansion import SurfaceDeformation
from foldcast.registration.affine import register_affine
from foldcast.surface.measures.features import SurfaceFeatures
from foldcast.surface.measures.fold_spacing import compute_fold_spacing
from foldcast.surface.mesh import Surface
from foldcast.surface.search.closest_point import find_closest_points

HEADING = "## Measuring development"
INTRODUCTION = (
    "`python benchmarks/development.py DATA` writes this section. The series are those of the "
    "forecasts above, and individual newborns of ALBERTs and M-CRIB. The settings "
    "of the matching were chosen on the dHCP templates, on eight of the newborns, and "
    "on the simulations with a growing core and with regional growth, which are therefore no "
    "independent test."
)
FWHM_PER_SIGMA = 2.355  # a Gaussian's full width at half maximum
SPHERES = {
    "Regional growth": {"growth-variation": 0.5, "variation-length": 20, "core-growth": 0.4},
    "Even growth": {"core-growth": 0.4},
}


def report_lobes(data: Path) -> Iterator[str]:
    """Yield the paragraphs on the Dice overlap of the lobes with manual ones, and across ages."""
    templates = list(brains.load_preterm_series(data, "wm").values())
    parcellations = [
        TemplateAnalysis.from_scan(template, "a template").lobes for template in templates
    ]
    areas = templates[-1].inner.surface.vertex_areas
    dice = [compute_dice(*pair, areas) for pair in combinations(parcellations, 2)]
    yield "### Lobes"
    yield from report_manual_lobes(data)
    yield (
        "No manual parcellation of a younger brain was available, but the dHCP templates of weeks "
        "28 to 40 share their vertices. Each is parcellated independently, and this is the mean "
        "Dice overlap between two of them."
    )
    yield format_table(
        " | ".join(list(LOBES)[1:]), [[f"{value:.2f}" for value in np.mean(dice, axis=0)]]
    )


def shuffle_surface(
    surface: Surface, seed: int, is_rotated: bool = True
) -> tuple[SurfaceFeatures, np.ndarray]:
    """Renumber the vertices of `surface` at random, translate it, and rotate it if `is_rotated`.

    Returns:
        The new surface, and the new positions (V, 3) in the original vertex order.
    """
    order = np.random.default_rng(seed).permutation(len(surface.points))
    rotation = Rotation.random(rng=seed) if is_rotated else Rotation.identity()
    points = rotation.apply(surface.points.astype(float)) + 30
    return SurfaceFeatures(Surface(points[order], np.argsort(order)[surface.triangles])), points


def report_registration(data: Path) -> Iterator[str]:
    """Yield the paragraphs on the registration error between two dHCP templates."""
    rows = []
    for kind in ("wm", "pial"):
        series = brains.load_preterm_series(data, kind)
        earlier, (later, truth) = series[30.2].inner, shuffle_surface(series[37.3].inner.surface, 1)
        deformation = SurfaceDeformation.from_surfaces(
            earlier, later, "shape", "the later template"
        )
        homogeneous = np.column_stack([earlier.surface.points, np.ones(len(truth))])
        oracle_points = homogeneous @ np.linalg.lstsq(homogeneous, truth)[0]
        nonrigid_error, affine_error, oracle_error = (
            np.linalg.norm(points - truth, axis=1).mean()
            for points in (
                deformation.points,
                register_affine(earlier, later).transform_points(homogeneous[:, :3]),
                oracle_points,
            )
        )
        centres = deformation.points[earlier.surface.triangles].mean(axis=1)
        centre_distance = find_closest_points(later.surface, centres).distance.mean()
        distance = max(centre_distance, deformation.summary["match_distance_mm"])
        rows.append(
            [
                kind,
                f"{distance:.3f}",
                *(f"{error:.2f}" for error in (nonrigid_error, affine_error, oracle_error)),
            ]
        )
    yield "### Matching two scans"
    yield (
        "The dHCP template of week 30 is matched to that of week 37, in a random pose and "
        "numbering. The distance between the matched and the later surface is the larger of the "
        "two directions. The other columns are mean distances to the templates' own matching "
        "vertex, all in mm. The best affine map is fitted to the same vertices."
    )
    yield format_table(
        "Kind | Distance | `compare` | Affine map from shape | Best affine map", rows
    )


def simulate_cached(name: str, options: dict) -> Trajectory:
    """Run `foldcast simulate` with `options`, unless the trajectory `name` is cached."""
    if not (path := brains.CACHE_DIRECTORY / f"{name}.vtkhdf").exists():
        flags = [f"--{key}={value}" for key, value in (options | {"output": path}).items()]
        subprocess.run([sys.executable, "-m", "foldcast", "simulate", *flags], check=True)
    return Trajectory(path)


def report_expansion(data: Path) -> Iterator[str]:
    """Yield the paragraphs that compare estimated areal expansion with a simulation's true one."""
    brains.load_simulated_series(data, 1)
    cases = {
        "A brain with a growing core": Trajectory(brains.CACHE_DIRECTORY / "simulated-1.vtkhdf")
    }
    for name, options in SPHERES.items():
        common = {"thickness": 1.3, "growth": 1.3, "seed": 11, "frames": 12}
        cases[f"{name} on a sphere"] = simulate_cached(name.replace(" ", "-"), common | options)
    rows = []
    for name, trajectory in cases.items():
        last = len(trajectory) - 1
        for first, later in (
            (0, last // 2),
            (0, last),
            (last // 2, 3 * last // 4),
            (last // 2, last),
        ):
            start, end = (
                Surface(trajectory.points(i).astype(float), trajectory.triangles)
                for i in (first, later)
            )
            start_shape = SurfaceFeatures(start)
            end_shape = shuffle_surface(end, later, is_rotated=first > 0)[0]
            deformation = SurfaceDeformation.from_surfaces(start_shape, end_shape, "shape", name)
            expansion_map, final = deformation.maps["expansion"], trajectory.surface(last)
            spacing_mm = compute_fold_spacing(final) * np.cbrt(start.volume / final.volume)
            maps = np.column_stack([expansion_map, end.vertex_areas / start.vertex_areas])
            estimated, true = start_shape.diffusion.smooth_values(
                maps, spacing_mm / FWHM_PER_SIGMA
            ).T
            indices = f"{start_shape.gyrification_index:.2f} to {end_shape.gyrification_index:.2f}"
            variation = f"{true.std() / true.mean():.0%}"
            rows.append([name, indices, variation, f"{np.corrcoef(estimated, true)[0, 1]:.2f}"])
    yield "### Expansion against a simulation's own"
    yield (
        "Two frames are matched by shape, the later one renumbered and, unless the first is still "
        "smooth and so has no defined pose, rotated at random. The estimated and the true "
        "expansion are smoothed by a Gaussian whose full width at half height is the last frame's "
        "fold spacing. The spread is the true map's standard deviation over its mean."
    )
    yield format_table("Simulation | Gyrification index | Spread | Correlation", rows)


def report_speed(data: Path) -> Iterator[str]:
    """Yield the paragraphs on the time and memory of one newborn, from a small process."""
    script = Path(__file__).with_name("newborn_speed.py")
    yield subprocess.check_output([sys.executable, script, data], text=True).strip()


SECTIONS = {
    "ages": report_ages,
    "speed": report_speed,
    "areas": report_areas,
    "lobes": report_lobes,
    "matching": report_registration,
    "expansion": report_expansion,
    "groups": report_groups,
}


def build_section(data: Path) -> list[str]:
    """Return all Markdown paragraphs on development, for the brains in the directory `data`."""
    return [HEADING, INTRODUCTION, *(text for report in SECTIONS.values() for text in report(data))]


if __name__ == "__main__":
    data_directory = Path(sys.argv[1]).resolve()
    for name in sys.argv[2:]:
        print(*SECTIONS[name](data_directory), sep="\n\n")
    if not sys.argv[2:]:
        rewrite_section(build_section(data_directory))
