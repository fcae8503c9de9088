"""The workflow's split of trajectories into training, validation and test sets."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from foldcast.config.case import parse_case_label
from foldcast.config.learning import Holdout, TrainingSpec, get_dataset_name
from foldcast.errors import FoldcastError
from foldcast.library.split import format_group_key, split_groups
from foldcast.library.trajectory import Trajectory


@dataclass(frozen=True)
class DataSplit:
    """The trajectory files of each set. Validation selects the weights; tests are only scored."""

    training: list[Path]
    validation: list[Path]
    tests: dict[str, list[Path]]
    """By dataset name: `spheres`, `ellipsoids`, `plates`, and one for each scan."""

    def get_test_cases(self, dataset: str) -> list[Path]:
        """Return the test files of `dataset`.

        An unknown scan name selects all scans: in a shared store, a scan's file may have the name
        that another study gave it.
        """
        scans = [
            path for name in self.tests if name.startswith("scan-") for path in self.tests[name]
        ]
        return self.tests.get(dataset) or (scans if dataset.startswith("scan-") else [])

    def select_for_training(self, spec: TrainingSpec) -> DataSplit:
        """Return the split that the training `spec` uses.

        A probe is never scored, so it may train on a test set. It has no validation set, and so
        keeps its last weights.

        Raises:
            FoldcastError: The network trains on no sectors, and all training cases are sectors.
        """
        split = self
        if spec.snapshots:
            cases = self.training if spec.trains_on == "spheres" else self.tests[spec.trains_on]
            split = DataSplit(cases, [], {})
        if spec.entry.trains_on_sectors:
            return split
        if not (training := _exclude_sectors(split.training)):
            raise FoldcastError(
                f"{spec.model} trains on whole spheres, but all {len(split.training)} training "
                "cases are sectors: add thicker spheres, or raise mesh.element_budget"
            )
        return DataSplit(training, _exclude_sectors(split.validation), split.tests)


def _exclude_sectors(paths: list[Path]) -> list[Path]:
    return [path for path in paths if Trajectory(path).domain != "sector"]


def split_cases(paths: Iterable[Path], holdout: Holdout) -> DataSplit:
    """Split the trajectory files `paths` by the fractions in `holdout`, whatever their order.

    Spheres of one thickness and seed share their mesh and imperfections, and so fold alike at every
    modulus ratio: they form one group. `imperfection_thickness`, where set, replaces the thickness.
    With under three groups there is no validation set, and with one there are no test spheres
    either. Whole spheres are held out before sectors, which have no volume for the scaling
    baselines. Other domains are only tested.

    Raises:
        FoldcastError: No file is a sphere or a sector.
    """
    groups: dict[str, list[Path]] = defaultdict(list)
    is_sector: dict[str, bool] = {}
    tests: dict[str, list[Path]] = defaultdict(list)
    for case in _deduplicate_cases(paths):
        (groups if case.is_training else tests)[case.group].append(case.path)
        is_sector[case.group] = case.domain == "sector"
    if not groups:
        raise FoldcastError("the library has no finished sphere, and networks train on spheres")
    count = len(groups)
    test_count = max(1, round(holdout.test * count)) if count > 1 else 0
    validation_count = min(max(1, round(holdout.validation * count)), count - test_count - 1)
    sizes = test_count, validation_count, count - test_count - validation_count
    sectors = {key for key in groups if is_sector[key]}
    test, validation, training = split_groups(groups, sizes, deferred=sectors)
    return DataSplit(training, validation, ({"spheres": test} if test else {}) | tests)


@dataclass(frozen=True)
class _Case:
    path: Path
    domain: str
    is_training: bool
    group: str


def _deduplicate_cases(paths: Iterable[Path]) -> list[_Case]:
    """Return one case per simulation: an ellipsoid simulated as a sector duplicates a sphere."""
    cases = {}
    for path in sorted(paths):
        trajectory = Trajectory(path)
        dataset = get_dataset_name(trajectory.domain, parse_case_label(path))
        is_training = dataset == "spheres"
        group = format_group_key(trajectory.parameters) if is_training else dataset
        key = json.dumps(trajectory.parameters, sort_keys=True)
        cases[key] = _Case(path, trajectory.domain, is_training, group)
    return [cases[key] for key in sorted(cases)]
