"""The content-addressed store of trajectories. A file is immutable, and named by its settings hash.

Snakemake deletes the outputs of a job that it considers failed, even one that only timed out after
its work or shared a cluster job with a failure. A simulation therefore writes a hidden backup and
hard-links its output to that. The backup link is removed only when no job can be running.
"""

import re
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

from foldcast.config.case import STORED_NAME_PATTERN, Case
from foldcast.config.mesh import MeshSpec
from foldcast.config.simulation import SimulationSpec
from foldcast.config.spec_hash import hash_spec
from foldcast.config.study import Study
from foldcast.errors import FoldcastError
from foldcast.growth.version import SOLVER_VERSION
from foldcast.io.files import write_atomically
from foldcast.io.locks import acquire_lock, open_lock_file
from foldcast.library import layout
from foldcast.library.layout import get_output_paths
from foldcast.study.store.legacy_results import find_legacy_cases
from foldcast.study.store.registry import CaseRegistry, get_solver_version

BACKUP_PREFIX, CLAIMS_FILE = ".spare-", ".claims"
FIRST_VISCOUS_VERSION, FIRST_QUADRATIC_DRAFT_VERSION = 4, 5


def get_backup_link_path(trajectory: Path) -> Path:
    """Return the path of the hidden hard link that protects `trajectory` from Snakemake."""
    return trajectory.with_name(BACKUP_PREFIX + trajectory.name)


def publish_trajectory(trajectory: Path) -> None:
    """Link `trajectory` and its volume frames to their backups, unless they already exist."""
    _link_case(get_backup_link_path(trajectory), trajectory)


def create_backup_link(trajectory: Path) -> None:
    """Link a backup to an existing `trajectory`, before Snakemake deletes it as an old output."""
    if trajectory.exists():
        _link_case(trajectory, get_backup_link_path(trajectory))


def get_lock_offset(case_identity: str) -> int:
    """Return the offset of the byte that represents `case_identity` in a store's lock files."""
    return int(case_identity[:12], 16)


def _link_case(source: Path, destination: Path) -> None:
    for existing, new in zip(get_output_paths(source), get_output_paths(destination), strict=True):
        if existing.exists() and not new.exists():
            try:
                new.hardlink_to(existing)
            except OSError:  # Not every file system has hard links.
                with write_atomically(new) as temporary:
                    shutil.copyfile(existing, temporary)


def verify_output_hash(spec: MeshSpec | SimulationSpec, output: Path) -> None:
    """Check that the hash in the name of `output`, if it has one, is still that of `spec`.

    Raises:
        FoldcastError: The hashes differ, because a scan or a map was edited during the run.
    """
    match = re.search(r"-([0-9a-f]{16})-v\d+\.", output.name)
    if match and match[1] != hash_spec(spec):
        raise FoldcastError("a scan or a map has changed since the run began: run again")


class CaseStore:
    """The trajectories that `study` can use, as listed at construction.

    Attributes:
        private_directory: `cases/` in the study's results directory.
        directory: The directory for new trajectories: `execution.store`, or else the private one.
        versions: The trajectory paths by settings hash, and then by solver version.
        linear_draft_identities: The hashes with an accepted file from a solver with linear drafts.
    """

    def __init__(self, study: Study) -> None:
        self.results_directory = layout.get_results_directory(study.name)
        self.private_directory = self.results_directory / layout.CASES
        self.directory = study.execution.store or self.private_directory
        self._min_version = SOLVER_VERSION if study.execution.redo_older_cases else 0
        self.versions: dict[str, dict[int, Path]] = defaultdict(dict)
        for key, path in find_legacy_cases(self.results_directory).items():
            self.versions[key][1] = path
        for directory in (self.private_directory, self.directory):
            for name in sorted(_list_names(directory), reverse=True):
                name = name.removeprefix(BACKUP_PREFIX)
                if not name.startswith(".") and (match := STORED_NAME_PATTERN.fullmatch(name)):
                    self.versions[match["identity"]][int(match["version"])] = directory / name
        self.linear_draft_identities = {
            identity
            for identity, versions in self.versions.items()
            if self._min_version <= min(versions) < FIRST_QUADRATIC_DRAFT_VERSION
        }

    def get_path(self, case: Case) -> Path:
        """Return the trajectory of `case` from the newest accepted solver, or else a new path."""
        versions = self.versions.get(case.identity, {})
        # An older file has the default's hash, but no viscosity, so it is no point of such a sweep.
        needs_viscosity = "simulation.viscosity" in case.varied
        min_version = max(self._min_version, FIRST_VISCOUS_VERSION * needs_viscosity)
        if versions and max(versions) >= min_version:
            return versions[max(versions)]
        return self.directory / f"{case.label}-{case.identity}-v{SOLVER_VERSION}.vtkhdf"

    def has_linear_draft(self, case: Case) -> bool:
        """Return whether a solver with linear drafts finished `case`, in an accepted file."""
        return (
            case.identity in self.linear_draft_identities
            and self.get_path(case) in self.versions[case.identity].values()
        )

    def claim_cases(self, cases: Iterable[Case]) -> list[Case]:
        """Lock the `cases` that are missing or still have a backup link, until the process exits.

        Returns:
            The cases that this process has locked.

        Raises:
            FoldcastError: Another study holds a missing case, or a listed file has been deleted.
        """
        files = ((case, self.get_path(case)) for case in cases)
        pending = [
            case for case, file in files if get_backup_link_path(file).exists() or not file.exists()
        ]
        if not pending:
            return []
        claims = open_lock_file(
            self.directory / CLAIMS_FILE
        )  # It stays open until the process exits.
        claimed = []
        for case in pending:
            file = self.get_path(case)
            is_missing = not (file.exists() or get_backup_link_path(file).exists())
            if is_missing and get_solver_version(file.name) != SOLVER_VERSION:
                raise FoldcastError(f"{file} was deleted while the run was starting: run again")
            if acquire_lock(claims, get_lock_offset(case.identity)):
                claimed.append(case)
            elif not file.exists():
                raise FoldcastError(
                    f"another study is making {case.name} in {self.directory}: "
                    "wait for it, or stop it"
                )
        return claimed

    def is_claimed(self, case: Case) -> bool:
        """Return whether an active run has locked `case`. The caller must hold no claims itself."""
        if not (self.directory / CLAIMS_FILE).exists():
            return False
        with (self.directory / CLAIMS_FILE).open("rb") as claims:
            return not acquire_lock(claims.fileno(), get_lock_offset(case.identity), shared=True)

    def finalize_cases(self, claimed: Iterable[Case]) -> None:
        """Restore the `claimed` cases from their backups and delete those. No job may be active."""
        for file in map(self.get_path, claimed):
            if get_backup_link_path(file).exists():
                publish_trajectory(file)
                for backup in reversed(get_output_paths(get_backup_link_path(file))):
                    backup.unlink(missing_ok=True)

    def register_cases(self, files: Collection[Path]) -> None:
        """Record that this study uses `files`, so that another study's `clean` keeps them.

        Every registry gets every name, since a user may move the files into the store at any time.
        """
        for registry in self.get_registries() if files else ():
            if registry.is_writable():
                with registry.acquire_lock():
                    registry.update_entry(file.name for file in files)

    def get_registries(self) -> list[CaseRegistry]:
        """Return the registries of the store, and of the private directory if that is distinct."""
        directories = [*filter(Path.exists, [self.private_directory]), self.directory]
        distinct = {directory.resolve(): directory for directory in directories}
        return [CaseRegistry(distinct[key], self.results_directory) for key in sorted(distinct)]


def _list_names(directory: Path) -> list[str]:
    try:
        return [path.name for path in directory.iterdir()]
    except FileNotFoundError:
        return []
    except OSError as error:
        raise FoldcastError(f"cannot read {directory}: {error.strerror}") from error
