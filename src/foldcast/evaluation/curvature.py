"""Score estimates of curvature, on clean surfaces and on noisy ones."""

from collections.abc import Iterable, Mapping

import numpy as np

from foldcast.evaluation.baselines import fit_constant_baseline, fit_smoothed_quadric_baseline
from foldcast.evaluation.datasets import LabelledSurface
from foldcast.evaluation.examples import PredictionExample, collect_example_values
from foldcast.evaluation.metrics import MethodId, ScoreTable, compute_map_errors
from foldcast.evaluation.model_outputs import run_curvature_estimator
from foldcast.learning.data.graphs import compute_mean_edge_length
from foldcast.learning.data.patches import add_vertex_noise
from foldcast.learning.protocols import CurvatureEstimator
from foldcast.surface.measures.curvature import compute_curvature

VERTEX_NOISE = 0.2  # root-mean-square displacement of each vertex, in mean edge lengths
CONSTANT, QUADRIC = MethodId("constant"), MethodId("quadric")


def score_curvature(
    models: Mapping[MethodId, CurvatureEstimator],
    surfaces: Iterable[LabelledSurface],
    scores: ScoreTable,
    *,
    with_noise: bool,
    with_quadric: bool = False,
) -> PredictionExample:
    """Add the errors of `models` and the baselines to `scores`, and return the last maps.

    Args:
        models: The estimators.
        surfaces: The test set.
        scores: The table that receives the rows.
        with_noise: Also score each surface with Gaussian noise on its vertices.
        with_quadric: Score the quadric fit on clean surfaces, whose truth is from another mesh.
    """
    for labelled in surfaces:
        label, surface, truth = labelled
        print(f"curvature of {label}", flush=True)
        maps = {}
        for method, model in models.items():
            maps[method], diagnostics = run_curvature_estimator(model, method, surface)
            scores.add_metrics(method, label, 0, diagnostics)
        baselines = {CONSTANT: fit_constant_baseline(truth)}
        baselines |= {QUADRIC: compute_curvature(surface).total} if with_quadric else {}
        for method, predicted in (maps | baselines).items():
            scores.add_metrics(method, label, 0, compute_map_errors(predicted, truth))
        if with_noise:
            _score_with_noise(models, labelled, scores)
    return PredictionExample(
        "curvature", scores.dataset, label, surface, collect_example_values(truth, maps)
    )


def _score_with_noise(
    models: Mapping[MethodId, CurvatureEstimator], labelled: LabelledSurface, scores: ScoreTable
) -> None:
    label, surface, truth = labelled
    noisy = add_vertex_noise(
        surface, VERTEX_NOISE * compute_mean_edge_length(surface), np.random.default_rng(0)
    )
    maps = {
        method: run_curvature_estimator(model, method, noisy).values
        for method, model in models.items()
    }
    maps |= {
        CONSTANT: fit_constant_baseline(truth),
        QUADRIC: compute_curvature(noisy).total,
        MethodId("smoothed_quadric"): fit_smoothed_quadric_baseline(noisy, truth),
    }
    for method, predicted in maps.items():
        error = compute_map_errors(predicted, truth)["mae"]
        scores.add_metrics(method, label, 0, {"noisy_mae": error})
