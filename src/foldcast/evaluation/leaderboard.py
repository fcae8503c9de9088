"""The tables that `foldcast score` prints."""

import pandas as pd

HEADINGS = {
    "curvature": {
        "mae": "error, 1/mm",
        "correlation": "correlation",
        "noisy_mae": "error with noise, 1/mm",
    },
    "forecast": {
        "mae": "vertex error, mm",
        "distance": "surface distance, mm",
        "rollout_index_error": "final index error",
        "rollout_spacing_error": "final spacing error",
    },
    "inference": {
        "thickness_error": "thickness error",
        "thickness_within_range": "its coverage",
        "growth_error": "growth error",
        "growth_within_range": "its coverage",
        "stress_correlation": "stress correlation",
    },
}
"""The headline metrics of each task. The models are ranked by the first."""


def format_leaderboard(means: pd.DataFrame) -> str:
    """Format `means`, from `compute_mean_scores`, as a table for each task and split."""
    blocks = []
    for task, headings in HEADINGS.items():
        splits = means[means["task"] == task].groupby("dataset")
        for split, rows in sorted(splits, key=lambda item: item[0] != "test"):
            horizon = rows["horizon"].max()
            title = f"{task} on {split}" + (f", at step {horizon}" if horizon else "")
            rows = rows[rows["horizon"].isin([0, horizon]) & rows["metric"].isin(headings)]
            blocks.append(f"{title}\n{_format_table(rows, headings)}")
    return "\n\n".join(blocks)


def _format_table(rows: pd.DataFrame, headings: dict[str, str]) -> str:
    names = [
        model if pd.isna(seed) else f"{model}, seed {seed:.0f}"
        for model, seed in zip(rows["model"], rows["seed"], strict=True)
    ]
    table = rows.assign(model=names).pivot(index="model", columns="metric", values="value")
    table = table.filter(list(headings)).sort_values(next(iter(headings)))
    table = table.rename(columns=headings).rename_axis(index=None, columns=None)
    return table.to_string(float_format="{:.3g}".format, na_rep="-")
