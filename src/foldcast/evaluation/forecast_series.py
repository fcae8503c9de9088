"""Score forecasts of a real series, from every scan to each later one within the horizon."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from foldcast.atlas import norms
from foldcast.atlas.hemisphere_scan import HemisphereScan
from foldcast.atlas.reference import Reference, load_reference
from foldcast.atlas.template_registration import TemplateRegistration
from foldcast.config.learning import WEEKLY_GROWTH, EvaluationSettings
from foldcast.evaluation.datasets import format_scan_label
from foldcast.evaluation.examples import PredictionExample, collect_example_values
from foldcast.evaluation.forecast_simulations import ForecastersByMethod
from foldcast.evaluation.metrics import MethodId, ScoreTable
from foldcast.evaluation.model_outputs import ModelOutput, run_forecaster
from foldcast.evaluation.predictors import (
    UNIFORM_SCALING,
    Prediction,
    Predictor,
    compute_forecast_errors,
    create_baseline_predictors,
    create_learned_predictors,
    create_scaled_predictor,
)
from foldcast.evaluation.scan_history import ScanHistory
from foldcast.forecasting.displacement import compute_latent_distance, create_displacement_model
from foldcast.forecasting.hemisphere_forecast import THICKNESS_MM
from foldcast.forecasting.history import build_history
from foldcast.learning.protocols import Forecaster, ForecastRequest
from foldcast.scans.cohort.series import ScanRecord, group_by_subject, read_series
from foldcast.scans.read import read_scan_record
from foldcast.surface.measures.features import SurfaceFeatures
from foldcast.surface.mesh import Surface


def score_series(
    forecasters: ForecastersByMethod, path: Path, settings: EvaluationSettings, scores: ScoreTable
) -> list[PredictionExample]:
    """Add the errors of every forecast within a real series to `scores`.

    Args:
        forecasters: The networks, which are scored with the baselines.
        path: The table or atlas directory of the series.
        settings: The horizons to score.
        scores: The table that receives the rows.

    Returns:
        One example, or none if no pair of scans lies within the horizon.
    """
    examples: list[PredictionExample] = []
    for records, sequence in read_series_sequences(path):
        labels = [
            format_scan_label(record, scan.side)
            for record, scan in zip(records, sequence, strict=True)
        ]
        examples = _score_sequence(forecasters, sequence, labels, settings, scores) or examples
    return examples


def read_series_sequences(
    path: Path,
) -> Iterator[tuple[list[ScanRecord], Sequence[HemisphereScan]]]:
    """Yield the records and the scans of each subject's hemisphere in the series at `path`.

    Scans outside `norms.AGE_RANGE` cannot be forecast, and are skipped.
    """
    for records in group_by_subject(read_series(path)).values():
        in_range = [
            record
            for record in records
            if norms.AGE_RANGE[0] <= record.age_weeks <= norms.AGE_RANGE[1]
        ]
        yield from ((in_range, sequence) for sequence in read_hemisphere_sequences(in_range))


def read_hemisphere_sequences(records: Sequence[ScanRecord]) -> list[Sequence[HemisphereScan]]:
    """Read one subject's `records` as a sequence of scans for each hemisphere, in order of age.

    A single record gives no forecast to score, so it is not read.
    """
    if len(records) < 2:
        return []
    history = build_history(
        [read_scan_record(record) for record in records], [record.age_weeks for record in records]
    )
    return list(zip(*(observed.parts for observed in history), strict=True))


def load_independent_reference(sequence: Sequence[HemisphereScan]) -> Reference | None:
    """Return the shipped reference, or None if it was fitted to the scans in `sequence`."""
    reference = load_reference()
    return (
        None if reference.is_fitted_to([scan.fingerprints[0] for scan in sequence]) else reference
    )


def _score_sequence(
    forecasters: ForecastersByMethod,
    sequence: Sequence[HemisphereScan],
    labels: Sequence[str],
    settings: EvaluationSettings,
    scores: ScoreTable,
) -> list[PredictionExample]:
    """Score forecasts from each scan of `sequence`. The example starts in its first third."""
    if not (reference := load_independent_reference(sequence)):
        print("the reference was fitted to this series, so no method that uses it is scored")
    examples: list[PredictionExample] = []
    for index, (start, label) in enumerate(zip(sequence, labels, strict=True)):
        ends = [end for end in sequence if _is_scored_horizon(end.age - start.age, settings)]
        if not ends:
            continue
        print(f"forecast of {label}", flush=True)
        registration = TemplateRegistration.from_scan(start, reference) if reference else None
        history = ScanHistory(sequence[: index + 1])
        predictors = create_network_predictors(forecasters, history, registration)
        predictors |= create_baseline_predictors(history, registration)
        for end in ends:
            predictions = {method: predict(end.age) for method, predict in predictors.items()}
            for method, prediction in predictions.items():
                errors = compute_forecast_errors(prediction, end, start.kind)
                scores.add_metrics(method, label, round(end.age - start.age), errors)
        if not examples or index <= len(sequence) // 3:
            surfaces = {
                method: prediction.shapes[start.kind].surface
                for method, prediction in predictions.items()
            }
            examples = [_create_example(scores.dataset, label, start, surfaces, end)]
    return examples


def _is_scored_horizon(weeks: float, settings: EvaluationSettings) -> bool:
    return 1 <= round(weeks) <= settings.horizon and settings.is_shape_step(round(weeks))


def _create_example(
    dataset: str,
    label: str,
    start: HemisphereScan,
    predictions: Mapping[MethodId, Surface],
    end: HemisphereScan,
) -> PredictionExample:
    points_by_method = {
        method: surface.points
        for method, surface in predictions.items()
        if method.seed is not None or method == UNIFORM_SCALING
    }
    truth, title = end.inner.surface, f"{label}, to week {end.age:g}"
    values = collect_example_values(truth.points, points_by_method)
    return PredictionExample(
        "forecast", dataset, title, start.inner.surface, values, truth.triangles
    )


def create_network_predictors(
    forecasters: ForecastersByMethod,
    history: ScanHistory,
    registration: TemplateRegistration | None,
) -> dict[MethodId, Predictor]:
    """Return the predictors of `forecasters`, which start from the last scan of `history`.

    Each is rolled out, unless `_PREDICTOR_FACTORIES` has a recipe under its name.
    """
    predictors: dict[MethodId, Predictor] = {}
    for method, model in forecasters.items():
        create = _PREDICTOR_FACTORIES.get(method.name, _create_rollout_predictor)
        predictors |= create(model, method, history, registration)
    return predictors


def _create_twin_predictors(
    network: Any, method: MethodId, history: ScanHistory, registration: TemplateRegistration | None
) -> dict[MethodId, Predictor]:
    """Return the twin, if there is a `registration`, and `physics`, as `foldcast forecast` runs.

    The first that is present reports the latent distance.
    """
    start = history.scans[-1]
    predictors = create_learned_predictors(
        start, registration, create_displacement_model(network), method
    )
    (name, predict), *_ = predictors.items()
    distance = compute_latent_distance(network, start.inner.surface)
    return predictors | {name: lambda age: predict(age)._replace(latent_distance=distance)}


def _create_rollout_predictor(
    model: Forecaster, method: MethodId, history: ScanHistory, _: TemplateRegistration | None
) -> dict[MethodId, Predictor]:
    """Return the rollout of `model`, interpolated between its steps and scaled to normal growth."""
    start, growth_step = history.scans[-1], getattr(model, "growth_step", WEEKLY_GROWTH)
    request = _create_request(history, growth_step)
    rollout = run_forecaster(model, method, request)
    outputs = [ModelOutput(request.surface.points, {})]

    def predict_age(age: float) -> Prediction:
        steps = (age - start.age) * WEEKLY_GROWTH / growth_step
        while len(outputs) <= (last := math.ceil(steps - 0.01)):
            outputs.append(next(rollout))
        before, after = outputs[last - 1].values, outputs[last].values
        surface = Surface(after + (last - steps) * (before - after), request.surface.triangles)
        prediction = create_scaled_predictor(
            start, lambda _: {start.kind: SurfaceFeatures(surface)}
        )
        distance = outputs[last].diagnostics.get("latent_distance")
        return prediction(age)._replace(latent_distance=distance)

    return {method: predict_age}


def _create_request(history: ScanHistory, growth_step: float) -> ForecastRequest:
    """Return the request from the last scan of `history` to the end of `norms.AGE_RANGE`.

    The first scan is the rest shape, and the last two give the initial velocity.
    """
    scan, step_weeks = history.scans[-1], growth_step / WEEKLY_GROWTH
    surface = scan.inner.surface
    steps = np.arange((norms.AGE_RANGE[1] - scan.age) // step_weeks + 2)
    return ForecastRequest(
        surface=surface,
        previous_points=surface.points - step_weeks * history.weekly_displacement,
        rest_surface=history.first_surface,
        thickness_mm=THICKNESS_MM,
        excess_growth=growth_step * steps,
        core_sizes=np.ones(len(steps)),
        growth_centre=surface.centroid,
    )


_PREDICTOR_FACTORIES: dict[str, Callable[..., dict[MethodId, Predictor]]] = {
    "invariant": _create_twin_predictors
}
