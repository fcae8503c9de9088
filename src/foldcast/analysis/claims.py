"""Check each of the paper's claims against a run's metrics, by a stated rule."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from foldcast.analysis.ablation import judge_effects
from foldcast.analysis.claim_metrics import (
    AUTHORS_PREFIX,
    MIN_ERROR_RATIO,
    SEED_REQUIREMENT,
    SERIES_REQUIREMENT,
    ClaimMetrics,
    MissingMetricError,
    is_majority,
    select_real_datasets,
)

REPRODUCED, NOT_REPRODUCED, UNTESTED = "reproduced", "not reproduced", "not tested"
MAX_ACCURATE_ERROR = 0.5  # 1/mm; the paper's bound on the error of an accurate model
DESIGN_NAMES = {AUTHORS_PREFIX: "the authors' design", "": "foldcast's design"}
BOTH_DESIGNS = tuple(DESIGN_NAMES)  # the authors published curvature networks, and no forecaster

ClaimOutcome = tuple[str, bool]
"""A sentence with the run's values, and whether they satisfy the rule."""


class Claim(NamedTuple):
    """A claim of the paper, with its decision rule as text and as a function."""

    text: str
    rule: str
    test: Callable[[ClaimMetrics], ClaimOutcome]
    designs: tuple[str, ...]
    """The prefixes of the designs that can test it. The first that a run has gives the verdict."""
    learned_models: tuple[str, ...]
    """In the authors' design, the models that must have learned the curvature of spheres."""


CLAIMS: list[Claim] = []


def evaluate_claims(metrics: ClaimMetrics, *, has_verdicts: bool = True) -> pd.DataFrame:
    """Return the table of claims.csv: each claim, its value in `metrics`, its rule and verdict.

    Without `has_verdicts`, every verdict is `none`.
    """
    rows = []
    for claim in CLAIMS:
        views = [replace(metrics, prefix=prefix) for prefix in claim.designs]
        views = [view for view in views if view.has_design] or views[-1:]
        outcomes = {DESIGN_NAMES[view.prefix]: _judge_claim(claim, view) for view in views}
        description, verdict = next(iter(outcomes.values()))
        if claim.designs == BOTH_DESIGNS and views[0].prefix:
            description = " ".join(
                f"With {design}{f' ({outcome})' * has_verdicts}: {text}"
                for design, (text, outcome) in outcomes.items()
            )
        rows.append((claim.text, description, claim.rule, verdict if has_verdicts else "none"))
    return pd.DataFrame(rows, columns=["claim", "ours", "rule", "verdict"])


def _judge_claim(claim: Claim, metrics: ClaimMetrics) -> tuple[str, str]:
    """Return the description and the verdict of `claim`, for the design of `metrics`."""
    try:
        description, is_satisfied = claim.test(metrics)
        # That design learns slowly, and a short training must decide nothing.
        if metrics.prefix == AUTHORS_PREFIX:
            metrics.require_learned_curvature(claim.learned_models)
    except MissingMetricError as error:
        return f"This run lacks {error}.", UNTESTED
    return description, REPRODUCED if is_satisfied else NOT_REPRODUCED


def _register_claim(
    text: str,
    rule: str,
    designs: tuple[str, ...] = ("",),
    learned_models: tuple[str, ...] = ("pt",),
) -> Callable[[Callable[[ClaimMetrics], ClaimOutcome]], None]:
    """Return a decorator that appends its function to `CLAIMS`, with the other fields."""
    return lambda test: CLAIMS.append(Claim(text, rule, test, designs, learned_models))


def _format_range(values: pd.Series, digits: int = 3) -> str:
    low, high = (f"{value:.{digits}f}" for value in (values.min(), values.max()))
    return low if low == high else f"{low} to {high}"


def _format_errors(errors: pd.DataFrame) -> str:
    ranges = ", ".join(f"{_format_range(errors[name])} for {name}" for name in errors)
    return f"The error per mm is {ranges}."


def _format_against_scaling(scores: pd.DataFrame, digits: int) -> str:
    pt, scaling = (_format_range(scores[name], digits) for name in ("pt", "uniform_scaling"))
    return f"{pt} for pt, and {scaling} for uniform scaling"


@_register_claim(
    "PT and SL both measure the curvature of spheres accurately.",
    "On held-out spheres, each errs by less than half as much as the best constant.",
    BOTH_DESIGNS,
)
def _check_sphere_curvature(metrics: ClaimMetrics) -> ClaimOutcome:
    errors = metrics.get_curvature_errors(["pt", "sl", "constant"], "spheres")
    max_error = max(errors.pt.item(), errors.sl.item())
    return _format_errors(errors), 2 * max_error < errors.constant.item()


@_register_claim(
    "PT is clearly better than SL on ellipsoids.",
    "SL errs by at least one and a half times as much as PT.",
    BOTH_DESIGNS,
    learned_models=("pt", "sl"),
)
def _check_ellipsoid_curvature(metrics: ClaimMetrics) -> ClaimOutcome:
    errors = metrics.get_curvature_errors(["pt", "sl"], "ellipsoids")
    return _format_errors(errors), errors.sl.item() >= MIN_ERROR_RATIO * errors.pt.item()


@_register_claim(
    "PT errs by under 0.5 per mm on brains.",
    "On every real set, PT errs by less than 0.5 per mm and by less than the best constant.",
    BOTH_DESIGNS,
)
def _check_pt_brain_curvature(metrics: ClaimMetrics) -> ClaimOutcome:
    errors = metrics.get_curvature_errors(["pt", "constant"])
    limits = errors.constant.clip(upper=MAX_ACCURATE_ERROR)
    return _format_errors(errors), (errors.pt < limits).all()


@_register_claim(
    "SL fails on brains, with an error of 7.01 per mm.",
    "On most real sets, SL errs by more than the paper's bound for PT of 0.5 per mm, or by ten "
    "times as much as PT. The paper's own ratio is at least 14.",
    BOTH_DESIGNS,
    learned_models=("pt", "sl"),
)
def _check_sl_brain_curvature(metrics: ClaimMetrics) -> ClaimOutcome:
    errors = metrics.get_curvature_errors(["pt", "sl", "constant"])
    comparison = (
        f"SL beats the constant on {(errors.sl < errors.constant).sum()} of {len(errors)} sets."
    )
    limits = (10 * errors.pt).clip(upper=MAX_ACCURATE_ERROR)
    return f"{_format_errors(errors)} {comparison}", is_majority(errors.sl > limits)


@_register_claim(
    "It is the normals that let PT transfer to brains.",
    "On most real sets and with every seed, the control, which has neither normals nor "
    "coordinates, errs by at least one and a half times as much as PT.",
    (AUTHORS_PREFIX,),
)
def _check_normals(metrics: ClaimMetrics) -> ClaimOutcome:
    outcome = judge_effects(metrics)
    return outcome.evidence, outcome.has_effect_of_normals


@_register_claim(
    "PT errs by under 0.01 one week ahead.",
    "The paper gives no unit, so the most lenient is taken. On at least one real series, the "
    "distance between the surfaces is under 0.01 of the brain's radius.",
)
def _check_one_week_forecast(metrics: ClaimMetrics) -> ClaimOutcome:
    errors = metrics.get_forecast_scores(["pt", "uniform_scaling"], "relative_distance", 1)
    description = f"In radii, the distance is {_format_against_scaling(errors, 3)}."
    return description, errors.pt.min() < 0.01


@_register_claim(
    "PT keeps the brain's main structures five weeks ahead.",
    "On most real series, the forecast's folds correlate with the true ones at 0.7 or more. The "
    "claim does not ask for more than uniform scaling achieves.",
)
def _check_five_week_forecast(metrics: ClaimMetrics) -> ClaimOutcome:
    correlations = metrics.get_forecast_scores(
        ["pt", "uniform_scaling"], "curvature_correlation", 5
    )
    description = f"The correlation is {_format_against_scaling(correlations, 2)}."
    return description, is_majority(correlations.pt >= 0.7)


@_register_claim(
    "The latent distance rises with the error of a forecast.",
    "On most real series, their rank correlation over all starts and steps is 0.3 or more for PT.",
)
def _check_latent_distance(metrics: ClaimMetrics) -> ClaimOutcome:
    summary = select_real_datasets(metrics.get_analysis_summary("latent", ["pt"]))
    rows = summary.query("task == 'forecast' and model == 'pt'")
    if (correlations := rows.correlation_with_error.dropna()).empty:
        raise MissingMetricError("a series with at least three forecasts")
    description = f"The rank correlation is {_format_range(correlations, 2)}."
    return description, is_majority(correlations >= 0.3)


@_register_claim(
    "Spheres and ellipsoids teach PT the same weights, and SL different ones.",
    "The changes in the layers' mean weights correlate at 0.7 or more for PT, and less for SL by "
    "more than either varies over seeds.",
    BOTH_DESIGNS,
    learned_models=("pt", "sl"),
)
def _check_weights(metrics: ClaimMetrics) -> ClaimOutcome:
    rows = (
        metrics.get_analysis_summary("weights", ["pt", "sl"]).set_index("model").loc[["pt", "sl"]]
    )
    (pt, sl), deviation = rows.mean_change_correlation, _get_seed_deviation(rows)
    description = (
        f"They correlate at {pt:.2f} for pt and {sl:.2f} for sl, and vary by {deviation:.2f}."
    )
    return description, pt >= 0.7 and pt - sl > deviation


@_register_claim(
    "Brains excite PT's neurons as spheres do, and SL's differently.",
    "Between spheres and brains, SL's mean activations differ at least one and a half times as "
    "much as PT's.",
    BOTH_DESIGNS,
    learned_models=("pt", "sl"),
)
def _check_activations(metrics: ClaimMetrics) -> ClaimOutcome:
    rows = metrics.get_analysis_summary("activations", ["pt", "sl"]).set_index("model")
    pt, sl = rows.difference[["pt", "sl"]]
    return f"They differ by {pt:.0%} for pt and {sl:.0%} for sl.", sl >= MIN_ERROR_RATIO * pt


@_register_claim(
    "PT compresses its input more on spheres (34%) than on plates (31%).",
    "The compression on spheres exceeds that on plates by more than either varies over seeds.",
    BOTH_DESIGNS,
)
def _check_compression(metrics: ClaimMetrics) -> ClaimOutcome:
    summary = metrics.get_analysis_summary("bottleneck", ["pt"])
    rows = summary.query("model == 'pt'").set_index("trained_on")
    (spheres, plates) = rows.compression[["spheres", "plates"]]
    deviation = _get_seed_deviation(rows)
    description = (
        f"It is {spheres:.0%} on spheres and {plates:.0%} on plates, and varies by {deviation:.0%}."
    )
    return description, spheres - plates > deviation


@_register_claim(
    "The ridge networks of forecast brains evolve as those of spheres do.",
    "The number of ridges rises with time, at a rank correlation of 0.5 or more, on spheres and in "
    "PT's forecasts of most real series.",
)
def _check_ridges(metrics: ClaimMetrics) -> ClaimOutcome:
    rows = metrics.get_analysis_summary("ridges").dropna(subset="rise_with_time")
    spheres, scans, forecasts = (
        rows.rise_with_time[rows.source == source] for source in ("simulations", "scans", "pt")
    )
    if spheres.empty or forecasts.empty:
        raise MissingMetricError(f"four weeks of forecasts by `pt`, from {SERIES_REQUIREMENT}")
    description = f"It is {_format_range(spheres, 2)} on spheres"
    description += f" and {_format_range(forecasts, 2)} in the forecasts"
    description += (
        f", beside {_format_range(scans, 2)} in the scans themselves." if len(scans) else "."
    )
    return description, spheres.item() >= 0.5 and is_majority(forecasts >= 0.5)


def _get_seed_deviation(rows: pd.DataFrame) -> float:
    """Return the largest standard deviation over training seeds in `rows`."""
    if rows.deviation.isna().any():
        raise MissingMetricError(SEED_REQUIREMENT)
    return float(rows.deviation.max())
