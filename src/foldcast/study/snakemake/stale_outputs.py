"""Detection of outputs that Snakemake would wrongly treat as up to date.

Snakemake trusts a file for which it has no metadata, as after a results directory is moved or a job
outlives its run. Such a file is rebuilt, unless it is a mesh or a model that passes verification.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from snakemake.io import IOFile

from foldcast.errors import FoldcastError
from foldcast.library import layout
from foldcast.study.plan.jobs import JobPlan

# Every declared output but the trajectories.
DERIVED_PATTERNS = (
    *(f"{name}/**/[!.]*.*" for name in ("meshes", "models", "scores", "analyses")),
    *(layout.LIBRARY, layout.METRICS, layout.REPORT, "figures"),
    *("benchmark/benchmark.json", "entries/[!.]*.safetensors", f"entries/{layout.METRICS}"),
    *(f"series/*/{name}" for name in (layout.REPORT, "measurements.csv", "lobes.csv")),
)


def list_derived_files(results_directory: Path) -> list[Path]:
    """Return the existing outputs in `results_directory`, except the trajectories."""
    return [path for pattern in DERIVED_PATTERNS for path in results_directory.glob(pattern)]


def find_stale_outputs(plan: JobPlan, persistence: Any, is_exclusive: bool) -> Iterator[str]:
    """Yield the paths of the outputs that must be rebuilt.

    Args:
        plan: The study's jobs.
        persistence: Snakemake's metadata store.
        is_exclusive: Whether no other run is active. Snakemake's markers of incomplete jobs are
            then stale, and are removed.
    """
    required_meshes = {
        case.mesh_name for name, case in plan.cases.items() if not plan.files[name].exists()
    }
    for path in list_derived_files(plan.results_directory):
        file, is_weights = IOFile(str(path)), path.suffix == ".safetensors"
        record = persistence.metadata(file)
        # Every output is written atomically, so a killed job invalidates only the metadata.
        is_stale = bool(persistence._filter_incomplete_keys([str(path)]))
        if is_weights and record:  # Its cases may have moved to a store.
            is_stale |= not all(Path(name).exists() for name in record.input)
        if is_stale and is_exclusive:
            persistence.cleanup_metadata(file)
            record = None
        try:
            if path.parent.name == "meshes":
                if path.stem.rpartition("-v")[0] in required_meshes:
                    _verify_mesh(path)
            elif is_weights and path.stem in plan.trainings:
                is_recorded = record and record.endtime == path.stat().st_mtime
                if not _is_current_model(plan, path, is_recorded):
                    yield str(path)
            elif not (record and (path.is_dir() or path.stat().st_size)):
                yield str(path)
        except FoldcastError as error:
            print(f"foldcast: {error}; it will be made again", file=sys.stderr)
            yield str(path)


def _verify_mesh(path: Path) -> None:
    from foldcast.io.hdf5 import verify_hdf5

    verify_hdf5(path, "mesh file")


def _is_current_model(plan: JobPlan, path: Path, is_recorded: bool) -> bool:
    """Verify the weights at `path`. Unless `is_recorded`, also compare their spec and split."""
    from foldcast.learning.models.metadata import read_model_metadata

    record, spec = read_model_metadata(path), plan.trainings[path.stem]
    if is_recorded or record.spec != spec:
        return bool(is_recorded)
    from foldcast.learning.data.split import split_cases

    cases = plan.list_trajectories("spheres", spec.trains_on)
    if not all(case.exists() for case in cases):
        return False
    split = split_cases(cases, spec.holdout).select_for_training(spec)
    expected = [{case.name for case in subset} for subset in (split.training, split.validation)]
    return expected == [set(record.training_cases), set(record.validation_cases)]
