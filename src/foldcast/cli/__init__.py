"""The `foldcast` command. Each command imports its heavy libraries only when it runs."""

import sys

from cyclopts import App, Group

from foldcast.errors import FoldcastError
from foldcast.version import get_version

app = App(
    name="foldcast",
    help="Simulate cortical folding, and measure and forecast real brains.",
    version=get_version,
)
SCAN_GROUP, SIMULATION_GROUP = (
    Group.create_ordered("Your scans"),
    Group.create_ordered("Simulations"),
)
# Only the command that runs is imported, so `--help` cannot read these summaries from docstrings.
COMMANDS = {
    SCAN_GROUP: {
        "measure": (
            "measure:measure_scans",
            "Measure one scan or a cohort: curvature, folds, lobes and age.",
        ),
        "compare": (
            "compare:compare_scans",
            "Match two scans of one brain, and map the growth between them.",
        ),
        "forecast": (
            "forecast:forecast_scans",
            "Forecast a brain's later weeks. A research tool, not a diagnosis.",
        ),
        "atlas": ("atlas:fit_atlas", "Fit a reference brain to your own series of scans."),
    },
    SIMULATION_GROUP: {
        "simulate": ("simulate:simulate_case", "Grow one shape or scan until it folds."),
        "plan": ("workflow:plan_study", "Show what a study will cost, without running it."),
        "run": ("workflow:run_study", "Run a study, or whatever is left of it."),
        "status": ("workflow:show_status", "Show what is done, running and failed in a study."),
        "clean": (
            "workflow:clean_results",
            "List the files that a study no longer needs, and ask to delete them. "
            "Cases that another study uses in a shared store are kept.",
        ),
        "export": ("benchmark:export_library", "Write a study's cases as a benchmark."),
        "score": ("benchmark:score_models", "Score your model on a benchmark, beside baselines."),
    },
}
WORKFLOW_COMMANDS = {
    "mesh": "stages:generate_mesh",
    "grow": "stages:run_solver",
    "store": "stages:add_case_to_store",
    "catalogue": "workflow:write_library_index",
    "visit": "cohort:measure_series_scan",
    "cohort": "cohort:summarise_cohort",
    "train": "learn:run_training",
    "train-entry": "benchmark:train_entry",
    "evaluate": "learn:run_evaluation",
    "gather": "learn:gather_scores",
    "average": "learn:write_mean_scores",
    "analyse": "learn:write_analysis",
    "report": "learn:write_study_report",
}
"""The hidden commands that the workflow's rules call."""
for group, commands in COMMANDS.items():
    for index, (name, (target, summary)) in enumerate(commands.items()):
        app.command(f"foldcast.cli.{target}", name=name, help=summary, group=group, sort_key=index)
for name, target in WORKFLOW_COMMANDS.items():
    app.command(f"foldcast.cli.{target}", name=name, show=False)


def main() -> None:
    """Run the command line. A FoldcastError is printed as one line, with exit status 1."""
    try:
        app()
    except FoldcastError as error:
        sys.exit(f"foldcast: {error}")
