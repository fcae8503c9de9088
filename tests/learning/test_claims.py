"""The decision rule of each claim, on values that satisfy it and on values that do not."""

import pandas as pd
import pytest

from foldcast.analysis.ablation import compute_effects, judge_effects
from foldcast.analysis.claim_metrics import ClaimMetrics, MissingMetricError
from foldcast.analysis.claims import CLAIMS, evaluate_claims

REAL = ("one", "two", "three")
NORMALS_CLAIM = "It is the normals"
PAPER_VALUES = {
    "spheres": {"pt": 0.1, "sl": 0.1, "constant": 0.3},
    "ellipsoids": {"pt": 0.1, "sl": 0.4, "constant": 0.3},
    "brains": {"pt": 0.04, "sl": 7.01, "constant": 0.1},
    "relative_distance": {"pt": 0.008, "uniform_scaling": 0.008},
    "curvature_correlation": {"pt": 0.8, "uniform_scaling": 0.8},
    "latent": {"pt": 0.6},
    "weights": {"pt": 0.9, "sl": 0.4},
    "activations": {"pt": 0.2, "sl": 0.8},
    "bottleneck": {"spheres": 0.34, "plates": 0.31},
    "ridges": {"simulations": 0.9, "scans": 0.9, "pt": 0.8},
}
# The prefix of each claim's text, and a change of values that refutes only that claim.
REFUTATIONS = [
    ("PT and SL both", "spheres", {"sl": 0.2}),
    ("PT and SL both", "spheres", {"pt": 0.2}),
    ("PT is clearly better", "ellipsoids", {"sl": 0.14}),
    ("PT errs by under 0.5", "brains", {"pt": 0.6, "constant": 0.9}),
    ("PT errs by under 0.5", "brains", {"pt": 0.11}),
    ("SL fails", "brains", {"sl": 0.108}),
    ("PT errs by under 0.01", "relative_distance", {"pt": 0.018}),
    ("PT keeps", "curvature_correlation", {"pt": 0.6}),
    ("The latent distance", "latent", {"pt": -0.39}),
    ("Spheres and ellipsoids", "weights", {"pt": 0.6}),
    ("Spheres and ellipsoids", "weights", {"sl": 0.895}),
    ("Brains excite", "activations", {"sl": 0.25}),
    ("PT compresses", "bottleneck", {"plates": 0.335}),
    ("The ridge networks", "ridges", {"pt": 0.1}),
    ("The ridge networks", "ridges", {"pt": 0.0}),
    ("The ridge networks", "ridges", {"simulations": -0.9}),
]


def create_claim_metrics(values, deviation=0.01):
    """Build the metrics and summaries of a run from `values`, shaped like `PAPER_VALUES`."""

    def create_frame(name, key, column):
        return pd.DataFrame(values[name].items(), columns=[key, column])

    def repeat_for_datasets(datasets, rows, **columns):
        return pd.concat(rows.assign(dataset=dataset, **columns) for dataset in datasets)

    curvature = {"task": "curvature", "metric": "mae", "horizon": 0}
    metrics = [
        repeat_for_datasets([name], create_frame(name, "model", "value"), **curvature)
        for name in ("spheres", "ellipsoids")
    ]
    metrics.append(repeat_for_datasets(REAL, create_frame("brains", "model", "value"), **curvature))
    for metric, weeks in (("relative_distance", 1), ("curvature_correlation", 5)):
        rows = create_frame(metric, "model", "value")
        metrics.append(
            repeat_for_datasets(REAL, rows, task="forecast", metric=metric, horizon=weeks)
        )
    summaries = {
        "latent": repeat_for_datasets(
            REAL, create_frame("latent", "model", "correlation_with_error"), task="forecast"
        ),
        "weights": create_frame("weights", "model", "mean_change_correlation").assign(
            deviation=deviation
        ),
        "activations": create_frame("activations", "model", "difference"),
        "bottleneck": create_frame("bottleneck", "trained_on", "compression").assign(
            model="pt", deviation=deviation
        ),
        "ridges": create_frame("ridges", "source", "rise_with_time"),
    }
    return ClaimMetrics(pd.concat(metrics), summaries)


def add_authors_design(metrics, brains, sphere_error=0.1):
    """Add the authors' models to `metrics`. `brains` has each one's error for each seed."""
    rows = [
        {"model": f"authors_{model}", "dataset": dataset, "seed": seed, "value": value}
        for model, errors in brains.items()
        for seed, error in enumerate(errors)
        for dataset, value in [("spheres", sphere_error), *((name, error) for name in REAL)]
    ]
    scores = pd.DataFrame(rows).assign(task="curvature", metric="mae", horizon=0)
    return ClaimMetrics(pd.concat([metrics.metrics, scores]), metrics.summaries)


def judge_paper_claims(metrics):
    """Return the claims that `pt` and `sl` can test."""
    claims = evaluate_claims(metrics)
    return claims[~claims.claim.str.startswith(NORMALS_CLAIM)]


def test_paper_values_reproduce_all_claims():
    verdicts = judge_paper_claims(create_claim_metrics(PAPER_VALUES)).verdict
    assert list(verdicts) == ["reproduced"] * 11


@pytest.mark.slow
def test_authors_design_decides_verdict():
    metrics = create_claim_metrics(PAPER_VALUES)
    claims = evaluate_claims(add_authors_design(metrics, {"pt": [0.04], "sl": [0.05]}))
    row = claims[claims.claim.str.startswith("SL fails")].iloc[0]
    authors, own = row.ours.split("With foldcast's design (reproduced)")
    assert row.verdict == "not reproduced"
    assert "0.050 for sl" in authors
    assert "7.010 for sl" in own
    assert claims[claims.claim.str.startswith("PT keeps")].verdict.item() == "reproduced"
    untrained = evaluate_claims(add_authors_design(metrics, {"pt": [0.04], "sl": [0.05]}, 0.4))
    assert untrained.verdict[row.name] == "not tested"
    withheld = evaluate_claims(add_authors_design(metrics, {"pt": [0.04]}), has_verdicts=False)
    assert not withheld.ours.str.contains("reproduced").any()


@pytest.mark.parametrize(("model", "claim"), [("sl", "SL fails"), ("control", NORMALS_CLAIM)])
def test_unlearned_model_decides_nothing(model, claim):
    brains = {"pt": [0.04] * 2, "control": [0.08] * 2, "sl": [7] * 2}
    metrics = add_authors_design(create_claim_metrics(PAPER_VALUES), brains)
    rows = metrics.metrics
    rows.loc[(rows.model == f"authors_{model}") & (rows.dataset == "spheres"), "value"] = 0.4
    claims = evaluate_claims(metrics)
    row = claims[claims.claim.str.startswith(claim)].iloc[0]
    assert row.verdict == "not tested"
    assert f"`authors_{model}` that beats the constant" in row.ours


@pytest.mark.parametrize(
    ("control", "sl", "conclusion", "is_normals"),
    [
        (0.08, 7.0, "Both matter", True),
        (0.08, 0.09, "It is the normals", True),
        (0.05, 7.0, "PT's advantage comes from the absence", False),
        (0.05, 0.06, "Neither", False),
    ],
)
def test_ablation_conclusion(control, sl, conclusion, is_normals):
    brains = {"pt": [0.04, 0.05], "control": [control] * 2, "sl": [sl] * 2}
    metrics = add_authors_design(create_claim_metrics(PAPER_VALUES), brains)
    description, _, has_effect = judge_effects(metrics)
    assert description.startswith(conclusion)
    assert has_effect == is_normals
    effects = compute_effects(metrics).loc["one", ["normals_min", "normals_max", "constant"]]
    assert list(effects) == pytest.approx([control / 0.05, control / 0.04, 0.1])


@pytest.mark.parametrize(
    ("brains", "requirement"),
    [
        ({"pt": [0.04, 0.07], "control": [0.08] * 2, "sl": [7] * 2}, "seeds that agree"),
        ({"pt": [0.04], "control": [0.08], "sl": [7]}, "a second seed"),
        ({"pt": [0.04] * 2, "sl": [7] * 2}, "`authors_control` among"),
    ],
)
def test_ablation_without_conclusion(brains, requirement):
    with pytest.raises(MissingMetricError, match=requirement):
        judge_effects(add_authors_design(create_claim_metrics(PAPER_VALUES), brains))


@pytest.mark.parametrize(("claim", "name", "change"), REFUTATIONS)
def test_single_claim_refutation(claim, name, change):
    claims = judge_paper_claims(
        create_claim_metrics(PAPER_VALUES | {name: PAPER_VALUES[name] | change})
    )
    (refuted,) = claims.query("verdict != 'reproduced'").itertuples()
    assert refuted.claim.startswith(claim)
    assert refuted.verdict == "not reproduced"


def test_refutations_cover_all_claims():
    prefixes = (NORMALS_CLAIM, *(refutation[0] for refutation in REFUTATIONS))
    assert all(claim.text.startswith(prefixes) for claim in CLAIMS)


def test_untested_claims_name_missing_data():
    too_short = {"ridges": PAPER_VALUES["ridges"] | {"pt": float("nan")}}
    complete = create_claim_metrics(PAPER_VALUES | too_short, deviation=float("nan"))
    metrics = complete.metrics.query("model != 'sl' and dataset != 'ellipsoids' and horizon != 5")
    summaries = {name: rows for name, rows in complete.summaries.items() if name != "weights"}
    untested = evaluate_claims(ClaimMetrics(metrics, summaries)).query("verdict == 'not tested'")
    assert [text.removeprefix("This run lacks ") for text in untested.ours] == [
        "`sl` among learning.models.",
        "ellipsoids.",
        "`sl` among learning.models.",
        "`authors_pt` among learning.models.",
        "a series with two scans of one subject that are 5 weeks apart.",
        "`ellipsoid` among grid.shapes.",
        "a second seed among learning.seeds.",
        "four weeks of forecasts by `pt`, from a series with two scans of one subject.",
    ]


def test_malformed_summary_raises():
    complete = create_claim_metrics(PAPER_VALUES)
    summaries = {**complete.summaries, "activations": pd.DataFrame({"model": ["pt", "sl"]})}
    with pytest.raises(AttributeError, match="difference"):
        evaluate_claims(ClaimMetrics(complete.metrics, summaries))
