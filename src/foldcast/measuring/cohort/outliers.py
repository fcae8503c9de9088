"""Outlier detection in a cohort, by the error of the estimated age and by the trend with age.

The limits are corrected for the number of tests by Bonferroni's method, so that the two checks
together flag any scan of a normal cohort with a probability below 5%.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from foldcast.atlas.developmental_flags import list_age_flags
from foldcast.io.tables import Row
from foldcast.measuring.cohort.design import CohortDesign
from foldcast.measuring.cohort.normative_model import Observations
from foldcast.scans.cohort.group_design import MIN_CONTROL_COUNT

# By column: the measure's name, and the minimum standard deviation of its logarithm.
OUTLIER_MEASURES = {
    "volume_mm3": ("volume", 0.05),
    "gyrification_index": ("gyrification index", 0.02),
    "average_thickness_mm": ("thickness", 0.06),
}
AGE_ERROR_RATE, TREND_ERROR_RATE = 0.01, 0.025  # for a whole cohort
MIN_AGE_ERROR_WEEKS = 3.0  # A smaller error is no outlier, however narrow the estimate's range.
MAX_REMOVED_FRACTION, MAX_REMOVED_COUNT = 0.2, 10  # of the subjects, in the search for outliers


def mark_outliers(rows: list[Row], design: CohortDesign | None = None) -> list[str]:
    """Fill the column `outlier`. Trends are fitted per group, surface kind and hemisphere count.

    Args:
        rows: The cohort's rows, which are modified.
        design: The groups and covariates, if there are any.

    Returns:
        A sentence for each check that was skipped for some rows.
    """
    design, strata, unchecked = design or CohortDesign(), defaultdict(list), Counter[str]()
    measured = [row for row in rows if not row["error"]]
    dated = [row for row in measured if row["age_weeks"]]
    for row in dated:
        _check_estimated_age(row, AGE_ERROR_RATE / len(dated))
        strata[design.get_group(row), row["kind"], row["hemisphere"] == "both"].append(row)
    test_count = sum(bool(row[key]) for row in dated for key in OUTLIER_MEASURES)
    for stratum in strata.values():
        # Scans outside the groups need not have the covariates.
        model = design if design.is_included(stratum[0]) else replace(design, covariates=())
        for key, (name, _) in OUTLIER_MEASURES.items():
            if valid := [row for row in stratum if (row[key] or 0) > 0]:
                unchecked[name] += _check_trend(valid, key, model, TREND_ERROR_RATE / test_count)
    return _describe_skipped_checks(unchecked, len(measured) - len(dated), len(measured))


def _add_reason(row: Row, reason: str) -> None:
    row["outlier"] = "; ".join(filter(None, [row["outlier"], reason]))


def _check_estimated_age(row: Row, error_rate: float) -> None:
    """Flag `row` if its estimated age differs from the stated one at the two-sided `error_rate`."""
    weeks, age = row["estimated_age_weeks"], row["age_weeks"]
    if weeks is not None and abs(weeks - age) > MIN_AGE_ERROR_WEEKS:
        bounds = row["estimated_age_low"] or weeks, row["estimated_age_high"] or weeks
        for flag in list_age_flags(weeks, bounds, age, -ndtri(error_rate / 2)):
            _add_reason(row, flag)


def _check_trend(rows: Sequence[Row], key: str, design: CohortDesign, error_rate: float) -> int:
    """Flag the `rows` whose `key` is far from the others' trend. Return the unchecked count."""
    name, min_deviation = OUTLIER_MEASURES[key]
    # The scans of fewer subjects, such as the weeks of an atlas, are compared with each other.
    unit = "subject" if len({row["subject"] for row in rows}) >= MIN_CONTROL_COUNT else "path"
    observations = design.create_observations(rows, np.log([row[key] for row in rows]), unit)
    probabilities = _test_stepwise(observations, min_deviation, error_rate)
    for row, probability in zip(rows, probabilities, strict=True):
        if min(probability, 1 - probability) < error_rate / 2:
            _add_reason(row, f"{'high' if probability > 0.5 else 'low'} {name} for its age")
    return int(np.isnan(probabilities).sum())


def _test_stepwise(observations: Observations, min_deviation: float, error_rate: float) -> NDArray:
    """Return each value's probability of a lower one, without the subjects that mask each other.

    This is the generalised extreme Studentised deviate test: the most extreme subject is removed
    repeatedly, and the last step in which it was significant at `error_rate` counts.
    """
    subjects, is_kept = observations.subjects, np.ones(len(observations.subjects), bool)
    result = current = observations.compute_probabilities(is_kept, min_deviation)
    max_count = min(int(MAX_REMOVED_FRACTION * (subjects.max() + 1)), MAX_REMOVED_COUNT)
    tails = np.fmin(0.5 - np.abs(current - 0.5), 1)
    for _ in range(max_count - 1):
        is_kept &= subjects != subjects[tails.argmin()]
        current = observations.compute_probabilities(is_kept, min_deviation)
        tails = np.where(is_kept, np.fmin(0.5 - np.abs(current - 0.5), 1), 1)
        if tails.min() < error_rate / 2:
            result = np.where(np.isnan(current), result, current)
    return result


def _describe_skipped_checks(unchecked: Counter[str], undated: int, row_count: int) -> list[str]:
    """`unchecked` counts the rows with too few peers by measure, `undated` those without an age."""
    names_by_count = defaultdict(list)
    for name, count in (+unchecked).items():
        names_by_count[count].append(name)
    messages = [
        f"The outlier checks against the cohort's trend ({', '.join(names)}) were skipped for "
        f"{count} of {row_count} rows: they need at least {MIN_CONTROL_COUNT} scans of one group, "
        "and more with covariates."
        for count, names in names_by_count.items()
    ]
    if undated:
        names = ["estimated age", *(name for name, _ in OUTLIER_MEASURES.values())]
        messages.append(
            f"The outlier checks that need an age ({', '.join(names)}) were skipped for "
            f"{undated} of {row_count} rows, which have none."
        )
    return messages
