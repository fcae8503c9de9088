"""Test the latent distance as an out-of-distribution score and as a predictor of error."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy.stats import spearmanr

from foldcast.analysis.results import AnalysisResult
from foldcast.learning.data.graphs import compute_mean_edge_length
from foldcast.learning.data.patches import add_vertex_noise
from foldcast.learning.models.base import LatentNetwork
from foldcast.learning.models.latent_space import MAX_LATENT_DISTANCE
from foldcast.learning.models.weights import TrainedModel
from foldcast.surface.mesh import Surface
from foldcast.surface.sphere_meshes import triangulate_sphere

RADIUS_MM, THICKNESS_MM = 25.0, 2.0  # the size of a fetal brain
KEYS = ["task", "model", "seed", "dataset", "sample", "horizon"]


def compute_latent_distances(
    models: Sequence[TrainedModel], scores: pd.DataFrame
) -> AnalysisResult:
    """Tabulate latent distance against error, and summarise it by task, model and dataset.

    Args:
        models: The networks, which are also run on two synthetic outliers: a cube and a noisy
            sphere.
        scores: The scores of single surfaces, from every test set.
    """
    model_scores = scores[scores.seed.notna()]
    wide = model_scores.pivot_table("value", KEYS, "metric").reset_index()
    # Scans have no corresponding vertices, so their error is the distance between surfaces.
    wide["error"] = wide.mae.fillna(wide.get("distance", np.nan))
    wide = wide.reindex(columns=[*KEYS, "latent_distance", "stated_range", "error"])
    table = pd.concat(
        [wide.dropna(subset="latent_distance"), pd.DataFrame(_score_outlier_surfaces(models))]
    )
    groups = table.groupby(["task", "model", "dataset"])
    return AnalysisResult(
        table, groups.apply(_summarise_distances, include_groups=False).reset_index()
    )


def _summarise_distances(rows: pd.DataFrame) -> pd.Series:
    return pd.Series(
        {
            "median_distance": rows.latent_distance.median(),
            "share_far": (rows.latent_distance > MAX_LATENT_DISTANCE).mean(),
            "correlation_with_error": _compute_error_correlation(rows, "latent_distance"),
            "range_correlation_with_error": _compute_error_correlation(rows, "stated_range"),
        }
    )


def _compute_error_correlation(rows: pd.DataFrame, column: str) -> float:
    """Return Spearman's correlation of `column` with the error; NaN under three distinct values."""
    paired = rows[[column, "error"]].dropna()
    return (
        spearmanr(paired[column], paired.error).statistic if paired.nunique().min() > 2 else np.nan
    )


def _score_outlier_surfaces(models: Sequence[TrainedModel]) -> Iterator[dict[str, object]]:
    outliers = {"cube": create_cube(), "noise": create_noisy_sphere()}
    for model in models:
        spec, network = model.metadata.spec, model.network
        if not isinstance(network, LatentNetwork):
            continue
        for name, surface in outliers.items():
            distance = network.latent_space.compute_distance(
                network.compute_descriptor(surface, THICKNESS_MM)
            )
            keys = (spec.task, spec.model, spec.seed, name, name, 0)
            yield dict(zip(KEYS, keys, strict=True)) | {"latent_distance": distance}


def create_cube(cell_count: int = 40) -> Surface:
    """Return a triangulated cube of half-width `RADIUS_MM`, with `cell_count` squares per edge."""
    grid = np.indices((cell_count + 1,) * 3).reshape(3, -1).T * (2 / cell_count) - 1
    points = grid[np.abs(grid).max(axis=1) > 1 - 1 / cell_count]
    return Surface(RADIUS_MM * points, triangulate_sphere(points).triangles)


def create_noisy_sphere() -> Surface:
    """Return a sphere whose vertices are displaced at random by about one edge length."""
    unit_sphere = triangulate_sphere(create_cube().points)
    sphere = Surface(RADIUS_MM * unit_sphere.points, unit_sphere.triangles)
    return add_vertex_noise(sphere, compute_mean_edge_length(sphere), np.random.default_rng(0))
