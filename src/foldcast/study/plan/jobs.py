"""The job plan of a study: its cases, trainings, test sets and analyses, and their inputs."""

from collections.abc import Collection, Iterable
from functools import cache, cached_property
from pathlib import Path

from foldcast.config.learning import TrainingShapes
from foldcast.config.study import Study
from foldcast.growth.version import SOLVER_VERSION
from foldcast.io.files import hash_file, hash_json
from foldcast.scans.cohort.discovery import build_directory_names
from foldcast.scans.cohort.group_design import GroupDesign
from foldcast.scans.cohort.series import ScanRecord, group_by_subject, is_pial_series, read_series
from foldcast.study.plan.grid import expand_grid
from foldcast.study.store.case_store import CaseStore
from foldcast.version import NEXT_RELEASE, get_version

# The shapes that are compared with spheres, and the analysis that compares them.
ANALYSIS_BY_SHAPE: dict[TrainingShapes, str] = {"ellipsoids": "weights", "plates": "bottleneck"}


class JobPlan:
    """The jobs of a study, and the paths of their outputs.

    Args:
        study: The validated config.
        skipped: The names of cases to exclude from training and all downstream jobs.

    Attributes:
        files: The trajectory path of each case by name, whether or not the file exists.
        by_file: The cases by the stem of their trajectory path.
        by_mesh: One case for each mesh, by the stem of the mesh file.
        datasets: The case names of each dataset, without the skipped cases.
        models: The training specs of the models that are evaluated, by name.
        trainings: `models`, and the training specs of the probes.
    """

    def __init__(self, study: Study, skipped: Collection[str] = ()) -> None:
        self.study, self.store = study, CaseStore(study)
        self.cases = expand_grid(study, self.store)
        self.results_directory = self.store.results_directory
        self.files = {name: self.store.get_path(case) for name, case in self.cases.items()}
        self.by_file = {self.files[name].stem: case for name, case in self.cases.items()}
        self.by_mesh = {f"{c.mesh_name}-v{SOLVER_VERSION}": c for c in self.cases.values()}
        self.skipped, self.datasets = set(skipped), dict[str, list[str]](spheres=[])
        for name in sorted(self.cases.keys() - self.skipped):
            self.datasets.setdefault(self.cases[name].dataset, []).append(name)
        probe_shapes = [shapes for shapes in ANALYSIS_BY_SHAPE if shapes in self.datasets]
        self.models, self.trainings, self.analyses = {}, {}, []
        if learning := study.learning:
            self.models = learning.create_training_specs()
            self.trainings = self.models | learning.create_probe_specs(probe_shapes)
            self.analyses = learning.list_analyses([ANALYSIS_BY_SHAPE[s] for s in probe_shapes])

    def list_trajectories(self, *datasets: str) -> list[Path]:
        """Return the trajectory paths of `datasets`. Unknown and repeated names are ignored."""
        names = (name for key in dict.fromkeys(datasets) for name in self.datasets.get(key, ()))
        return [self.files[name] for name in names]

    @cached_property
    def sphere_group_count(self) -> int:
        """The number of distinct (thickness, seed) pairs, by which spheres are held out."""
        spheres = (self.cases[name].spec for name in self.datasets["spheres"])
        return len({(s.imperfection_thickness or s.mesh.thickness_mm, s.seed) for s in spheres})

    @cached_property
    def test_sets(self) -> list[str]:
        """The names of the evaluated datasets. Plates are used only by an analysis."""
        excluded = {"plates"} if self.sphere_group_count > 1 else {"plates", "spheres"}
        simulated = self.datasets.keys() - excluded
        return ["fsaverage5", *sorted(simulated), *sorted(self.study.series)] if self.models else []

    @cached_property
    def scan_records(self) -> dict[str, dict[str, ScanRecord]]:
        """The scans of each series, by output directory name. Access validates `study.groups`."""
        records_by_series = {name: read_series(path) for name, path in self.study.series.items()}
        for name, groups in self.study.groups.items():
            GroupDesign.from_scans(records_by_series[name], groups.by, groups.control)
        return {
            k: dict(zip(build_directory_names(records), records, strict=True))
            for k, records in records_by_series.items()
        }

    def hash_scan_inputs(self, series: str, scan: str) -> str:
        """Hash the code version, and the content, age and read options of `scan` in `series`."""
        record = self.scan_records[series][scan]
        scheme = Path(record.scheme or "")
        read_options = [record.hemisphere, hash_file(scheme) if scheme.is_file() else record.scheme]
        return hash_json(
            [get_version(), record.age_weeks, read_options, _hash_scan_file(record.path)]
        )

    def hash_cohort_inputs(self, series: str) -> str:
        """Hash the inputs, subject, path and extra columns of every scan in `series`."""
        rows = [
            [
                self.hash_scan_inputs(series, scan),
                record.subject,
                str(record.path),
                record.extra_columns,
            ]
            for scan, record in self.scan_records[series].items()
        ]
        return hash_json(rows)

    def get_analysis_inputs(self, name: str) -> tuple[list[str], list[str]]:
        """Return the names of the trainings and of the datasets that the analysis `name` reads."""
        probes = {key: spec for key, spec in self.trainings.items() if spec.snapshots}
        first_seed = min(spec.seed for spec in self.models.values())
        first_seed_models = [key for key, spec in self.models.items() if spec.seed == first_seed]
        return {
            "latent": (list(self.models), []),
            "activations": (
                [k for k, s in self.models.items() if s.task == "curvature"],
                ["spheres"],
            ),
            "ridges": (
                [key for key in first_seed_models if self.models[key].task == "forecast"],
                ["spheres"],
            ),
            "weights": ([key for key in probes if probes[key].trains_on != "plates"], []),
            "bottleneck": (
                [key for key in probes if probes[key].trains_on != "ellipsoids"],
                ["spheres", "plates"],
            ),
        }[name]

    def hash_inputs(
        self, trainings: Iterable[str], series: Iterable[str] = (), scores: bool = False
    ) -> str:
        """Hash the settings and cases from which a job's inputs derive, and foldcast's version.

        As a Snakemake param, the hash reruns a job whose inputs have changed, even if a copy has
        lost their timestamps. No training has this param.

        Args:
            trainings: The names of the trainings that the job depends on.
            series: The names of the series that it reads. With any series, the hash includes the
                exact code version; otherwise only the release number.
            scores: Whether it also depends on the scores of every test set.
        """
        specs = [self.trainings[name] for name in trainings]
        datasets = ["spheres", *(spec.trains_on for spec in specs)] if specs else []
        cases = self.list_trajectories(*datasets, *(self.test_sets if scores else ()))
        paths = [self.study.series[name] for name in (self.study.series if scores else series)]
        settings = [
            *specs,
            *([self.study.learning.evaluation] if scores and self.study.learning else []),
        ]
        dependencies = [[s.model_dump_json() for s in settings], [path.name for path in cases]]
        version = get_version() if paths else NEXT_RELEASE
        return hash_json([version, dependencies, sorted(map(hash_series, paths))])


_hash_scan_file = cache(hash_file)


@cache
def hash_series(path: Path) -> str:
    """Hash the subjects, ages and scan contents of the series file `path`.

    Raises:
        FoldcastError: A subject's sequence of scans is ambiguous. Calling this at start-up reports
            the error before any job runs.
    """
    subjects = []
    for key, records in group_by_subject(read_series(path)).items():
        is_pial = is_pial_series([record.path for record in records], "list them as two series")
        subjects.append([key, is_pial, [(v.age_weeks, _hash_scan_file(v.path)) for v in records]])
    return hash_json(subjects)
