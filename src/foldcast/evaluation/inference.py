"""Score the thickness, growth and stress that are inferred from single shapes."""

from collections.abc import Iterable, Mapping

import numpy as np

from foldcast.evaluation.metrics import MethodId, ScoreTable, compute_map_errors
from foldcast.evaluation.model_outputs import run_mechanics_estimator
from foldcast.learning.protocols import MechanicsEstimate, MechanicsEstimator
from foldcast.library.benchmark.shapes import LabelledShape


def score_inference(
    models: Mapping[MethodId, MechanicsEstimator],
    shapes: Iterable[tuple[str, LabelledShape]],
    scores: ScoreTable,
) -> None:
    """Add the errors of `models` on each of the named `shapes` to `scores`."""
    samples = list(shapes)
    # A case's shapes are stored in order of growth, which the order of the calls must not reveal.
    for index in np.random.default_rng(0).permutation(len(samples)):
        label, shape = samples[index]
        print(f"mechanics of {label}", flush=True)
        for method, model in models.items():
            estimate = run_mechanics_estimator(model, method, shape.surface)
            errors = compute_inference_errors(estimate, shape)
            scores.add_metrics(method, label, 0, errors, task="inference")


def compute_inference_errors(estimate: MechanicsEstimate, truth: LabelledShape) -> dict[str, float]:
    """Return the errors of `estimate`, and the coverage and the width of its ranges.

    Those of the thickness are relative to the true one. A constant stress map has correlation 0.
    """
    errors = {}
    for name, value, (low, high), true_value, unit in (
        ("thickness", *estimate[:2], truth.thickness, truth.thickness),
        ("growth", *estimate[2:4], truth.growth, 1.0),
    ):
        errors[f"{name}_error"] = float(abs(value - true_value) / unit)
        errors[f"{name}_within_range"] = float(low <= true_value <= high)
        errors[f"{name}_range_width"] = float((high - low) / unit)
    stress = compute_map_errors(estimate.stress, truth.stress)
    return errors | {
        "stress_mae": stress["mae"],
        "stress_correlation": stress.get("correlation", 0.0),
    }
