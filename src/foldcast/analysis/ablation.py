"""Separate two causes of PT's advantage over SL: the normals, and the absence of coordinates.

The authors' PT and SL differ in both. Their control has neither input, so the ratio control / PT
isolates the normals, and SL / control the coordinates. The three networks of one seed share their
initial weights and batches, so the ratios are taken seed by seed.
"""

from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from foldcast.analysis.claim_metrics import (
    AUTHORS_PREFIX,
    MIN_ERROR_RATIO,
    SEED_REQUIREMENT,
    ClaimMetrics,
    MissingMetricError,
    is_majority,
    select_real_datasets,
)

EFFECTS = {"normals": ("control", "pt"), "coordinates": ("sl", "control")}
"""The models whose errors are the numerator and the denominator of each effect's ratio."""
_CONCLUSIONS = {
    (True, True): "Both matter: the normals help, and so does the absence of coordinates.",
    (True, False): "It is the normals that transfer; removing the coordinates does not explain it.",
    (False, True): "PT's advantage comes from the absence of coordinates, not from the normals.",
    (False, False): "Neither the normals nor the absence of coordinates gives a clear advantage.",
}


class AblationOutcome(NamedTuple):
    """The result of the ablation on real brains."""

    conclusion: str
    evidence: str
    has_effect_of_normals: bool


def compute_effects(metrics: ClaimMetrics) -> pd.DataFrame:
    """Return, by dataset, the mean errors in 1/mm and each effect's range over seeds.

    The columns are `pt`, `control`, `sl` and `constant`, and `<effect>_min` and `<effect>_max`.

    Raises:
        MissingMetricError: The run lacks one of the three models.
    """
    metrics = replace(metrics, prefix=AUTHORS_PREFIX)
    errors = metrics.get_seed_errors(["pt", "control", "sl"])
    table = errors.groupby("dataset").mean()
    table["constant"] = metrics.get_seed_errors(["constant"]).constant.droplevel("seed")
    for effect, (numerator, denominator) in EFFECTS.items():
        ratios = (errors[numerator] / errors[denominator]).groupby("dataset")
        table[f"{effect}_min"], table[f"{effect}_max"] = ratios.min(), ratios.max()
    return table


def judge_effects(metrics: ClaimMetrics) -> AblationOutcome:
    """Decide which of the two effects are present on real brains.

    An effect is present if its ratio reaches `MIN_ERROR_RATIO` on most real sets with every seed,
    and absent if on no more than half of them it does so with any seed.

    Raises:
        MissingMetricError: The run lacks a model or a second seed, a model has not learned, or an
            effect is neither present nor absent.
    """
    metrics = replace(metrics, prefix=AUTHORS_PREFIX)
    real = select_real_datasets(compute_effects(metrics).reset_index())
    if len(metrics.get_seed_errors(["pt"]).index.unique("seed")) < 2:
        raise MissingMetricError(SEED_REQUIREMENT)
    metrics.require_learned_curvature(["pt", "control", "sl"])
    is_clear = real.filter(regex="_(min|max)$") >= MIN_ERROR_RATIO
    for effect in EFFECTS:
        if is_majority(is_clear[f"{effect}_min"]) != is_majority(is_clear[f"{effect}_max"]):
            raise MissingMetricError(f"seeds that agree on the effect of the {effect}")
    normals, coordinates = is_clear.normals_min, is_clear.coordinates_min
    evidence = (
        f"Of {len(real)} real sets, "
        f"the normals divide the error by {MIN_ERROR_RATIO:g} or more on {normals.sum()}, and "
        f"removing the coordinates does on {coordinates.sum()}. PT beats the constant on "
        f"{(real.pt < real.constant).sum()}, and the control on "
        f"{(real.control < real.constant).sum()}."
    )
    is_present = is_majority(normals), is_majority(coordinates)
    return AblationOutcome(_CONCLUSIONS[is_present], evidence, is_present[0])
