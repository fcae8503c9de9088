"""The paths in a results directory. Every command imports this, so it must stay lightweight."""

from pathlib import Path

CASES, LIBRARY, METRICS, REPORT = "cases", "library.csv", "metrics.csv", "report.html"
STATE = ".foldcast"
FIT_RECORD = "fit.h5"  # beside the raw frames of a case whose growth is fitted
FIELDS_GROUP = "growth_fields"  # in that file, and in the case's trajectory
RUN_LOCK, LIBRARY_LOCK = f"{STATE}/run.lock", f"{STATE}/library.lock"


def get_results_directory(study_name: str) -> Path:
    """Return the results directory of `study_name`, relative to the working directory."""
    return Path("results", study_name)


def get_log_path(rule: str, name: str = "") -> str:
    """Return the log file of the job `name` of `rule`, relative to the results directory."""
    return f"logs/{rule}/{name}.log" if name else f"logs/{rule}.log"


def get_volume_path(trajectory: Path) -> Path:
    """Return the path of the optional file of volume frames beside `trajectory`."""
    return trajectory.with_suffix(".volume.vtkhdf")


def get_report_directory(trajectory: Path) -> Path:
    """Return the directory of a fitted case's maps and page, beside its `trajectory`."""
    return trajectory.with_suffix(".report")


def get_output_paths(trajectory: Path) -> tuple[Path, Path]:
    """Return the volume file of `trajectory` and then `trajectory`, in the order of writing.

    The trajectory is last because its existence marks the case as finished.
    """
    return get_volume_path(trajectory), trajectory
