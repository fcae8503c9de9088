"""Bayesian inversion of the growth curves: the posterior age, given a hemisphere's measures.

Two latent variables are summed out on a grid. Head size scales the hull, the cerebellum and,
allometrically, the gyrification index. Sharpness runs from a smooth average to an individual.
Residuals follow Student's t distribution, which limits the effect of one distorted measure.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from foldcast.atlas.growth_curves import GrowthCurves, evaluate_log_cerebellum
from foldcast.scans.ages import AGE_RANGE_WEEKS

COVERAGE = 0.9  # probability that the true age lies in the estimate's interval
PRIOR_WEEKS = (18.0, 45.0)  # the uniform prior's support
NORM_WEEKS = (20.0, 44.0)  # beyond these, the interval is open on that side
SHARPNESS_PRIOR = {-1.0: 0.08, -0.5: 0.14, 0.0: 0.24, 0.5: 0.24, 1.0: 0.3}
DEGREES_OF_FREEDOM = 5

# Standard deviations of logarithms. Head size is linear: the published 8% to 10% in volume.
HEAD_SIZE_STD = 0.03
RADIUS_STD = 0.02  # at a given head size, from the protocol and the head's proportions
CEREBELLUM_STD, CEREBELLUM_EXPONENT = 0.09, 2.5  # the exponent is that of head size
INDEX_STD = (0.01, 0.07)  # a constant, and a fraction of the expected log index
# A cerebellum may be cropped, partly labelled or hypoplastic. This floor then ignores it.
CEREBELLUM_LIKELIHOOD_FLOOR = 0.01
MATURATION_STD = 0.025  # of the age: the pace of development, and the error of dating a pregnancy
# The fold pattern's precision falls linearly to 0 between these weeks, as folds become individual.
PATTERN_WEEKS, PATTERN_STD_WEEKS = (28.0, 36.0), 0.8

_COVERAGE_Z = float(ndtri((1 + COVERAGE) / 2))
_AGES = np.linspace(*PRIOR_WEEKS, 271)[:, None, None]
_SHARPNESSES = np.array(list(SHARPNESS_PRIOR))[:, None]
_HEAD_SIZES = HEAD_SIZE_STD * np.linspace(-4, 4, 33)


class AgeFeatures(NamedTuple):
    """The measures from which an age is estimated. None omits a measure.

    Attributes:
        hull_radius_mm: The result of `compute_hull_radius`.
        gyrification_index: The area over that of the convex hull.
        cerebellum_mm3: The whole cerebellum's volume, in the protocol of the published curve.
        pattern_weeks: The age at which the reference's folds correlate best with the scan's.
    """

    hull_radius_mm: float
    gyrification_index: float
    cerebellum_mm3: float | None = None
    pattern_weeks: float | None = None


class AgeEstimate(NamedTuple):
    """An estimated gestational or postmenstrual age. All ages are in weeks.

    Attributes:
        weeks: The posterior mean, given all measures.
        range: The interval that contains the true age with probability `COVERAGE`.
        by_size: The posterior mean, given the hull radius and the cerebellum.
        by_folds: The posterior mean, given the fold pattern and the gyrification index.
        features: The measures.
    """

    weeks: float
    range: tuple[float, float]
    by_size: float
    by_folds: float
    features: AgeFeatures


def compute_age_z_score(weeks: float, bounds: tuple[float, float], age: float) -> float:
    """Return the estimate `weeks` minus `age`, in standard deviations of its range `bounds`."""
    bound = bounds[0] if age < weeks else bounds[1]
    return float((weeks - age) / max(abs(bound - weeks), 1e-9) * _COVERAGE_Z)


def infer_age(features: AgeFeatures, curves: GrowthCurves) -> AgeEstimate:
    """Compute the posterior mean and a normal interval of the age that explains `features`."""
    size = _compute_size_likelihood(features, curves)
    by_size = _compute_posterior_moments(size)[0]
    folds = _compute_fold_likelihood(features, curves, by_size)
    weeks, std = _compute_posterior_moments(size * folds)
    half_width = _COVERAGE_Z * float(np.hypot(std, MATURATION_STD * weeks))
    bounds = (
        AGE_RANGE_WEEKS[0] if by_size < NORM_WEEKS[0] else weeks - half_width,
        AGE_RANGE_WEEKS[1] if _exceeds_norms(features, curves) else weeks + half_width,
    )
    return AgeEstimate(weeks, bounds, by_size, _compute_posterior_moments(folds)[0], features)


def compute_pattern_precision(size_weeks: float) -> float:
    """Return the pattern age's inverse standard deviation, per week, at the age `size_weeks`."""
    return float(np.interp(size_weeks, PATTERN_WEEKS, (1 / PATTERN_STD_WEEKS, 0)))


def compute_index_std(log_index: NDArray) -> NDArray[np.float64]:
    """Return the log index's standard deviation at a given head size, from its expected value."""
    return INDEX_STD[0] + INDEX_STD[1] * np.maximum(log_index, 0)


def _exceeds_norms(features: AgeFeatures, curves: GrowthCurves) -> bool:
    """Return whether the hull is a standard deviation larger than the median of the last week."""
    median = curves.evaluate_log_radius(NORM_WEEKS[1], 1)
    return bool(np.log(features.hull_radius_mm) > median + HEAD_SIZE_STD)


def _compute_size_likelihood(features: AgeFeatures, curves: GrowthCurves) -> NDArray[np.float64]:
    """Return the likelihood of the hull and the cerebellum, (ages, sharpnesses, head sizes)."""
    expected = curves.evaluate_log_radius(_AGES, _SHARPNESSES) + _HEAD_SIZES
    likelihood = _evaluate_density(np.log(features.hull_radius_mm), expected, RADIUS_STD)
    if not features.cerebellum_mm3:
        return likelihood
    expected = evaluate_log_cerebellum(_AGES) + CEREBELLUM_EXPONENT * _HEAD_SIZES
    z = (np.log(features.cerebellum_mm3) - expected) / CEREBELLUM_STD
    return likelihood * (np.exp(-(z**2) / 2) + CEREBELLUM_LIKELIHOOD_FLOOR)


def _compute_fold_likelihood(
    features: AgeFeatures, curves: GrowthCurves, size_weeks: float
) -> NDArray[np.float64]:
    """Return the likelihood of the index and the pattern, (ages, sharpnesses, head sizes)."""
    median = curves.evaluate_log_index(_AGES, _SHARPNESSES)
    likelihood = _evaluate_density(
        np.log(features.gyrification_index), median * (1 + _HEAD_SIZES), compute_index_std(median)
    )
    precision = compute_pattern_precision(size_weeks)
    if features.pattern_weeks is None or not precision:
        return likelihood
    expected = np.clip(_AGES, *curves.atlas.ages)
    return likelihood * _evaluate_density(features.pattern_weeks, expected, 1 / precision)


def _evaluate_density(value: float, median: NDArray, scale: NDArray | float) -> NDArray[np.float64]:
    """Return Student's t density at `value`, up to a constant factor."""
    squared_z = ((value - median) / scale) ** 2
    return (1 + squared_z / DEGREES_OF_FREEDOM) ** (-(DEGREES_OF_FREEDOM + 1) / 2) / scale


def _compute_posterior_moments(likelihood: NDArray) -> tuple[float, float]:
    """Sum out the latent variables, and return the age's mean and standard deviation in weeks."""
    head_size_prior = np.exp(-((_HEAD_SIZES / HEAD_SIZE_STD) ** 2) / 2)
    posterior = likelihood @ head_size_prior @ np.array(list(SHARPNESS_PRIOR.values()))
    mean = np.average(_AGES.ravel(), weights=posterior)
    return float(mean), float(np.sqrt(np.average((_AGES.ravel() - mean) ** 2, weights=posterior)))
