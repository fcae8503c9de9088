"""A whole config: the cases to simulate, the models to train, and how jobs are run."""

from collections.abc import Iterable, Iterator
from math import prod
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from foldcast.config import design
from foldcast.config.base import AbsolutePath, Device, ExistingPath, Settings
from foldcast.config.benchmark import BenchmarkSettings
from foldcast.config.grid import MAX_CASES, Grid, SettingValues
from foldcast.config.learning import LearningSettings
from foldcast.config.mesh import MeshSettings
from foldcast.config.scan import ALL_SCANS_PREFIX, ScanSettings
from foldcast.config.simulation import SimulationSettings

BUILT_IN_TEST_SETS = ("spheres", "ellipsoids", "plates", "fsaverage5")

Name = Annotated[str, Field(pattern=r"^\w[\w.-]*$", max_length=64, coerce_numbers_to_str=True)]


class GroupSettings(Settings):
    """The groups of a series that are compared, as with `foldcast measure --by`."""

    by: str = Field(coerce_numbers_to_str=True)
    """The column of the series' table that names each scan's group."""
    control: str | None = Field(None, coerce_numbers_to_str=True)
    """The group that the others are compared with. Unset: one named control, or the first."""
    covariates: tuple[str, ...] = ()
    """Further columns to allow for, such as sex and site."""


class ExecutionSettings(Settings):
    """Where cases are kept and how jobs are run. None of this changes a case."""

    store: AbsolutePath | None = None
    """The directory of trajectories, which studies can share. Unset: `cases/` in the results."""
    redo_older_cases: bool = False
    """Simulate again, beside the old file, each case that an older version of the solver made."""
    elements_per_rank: int = Field(250_000, ge=100)
    """A simulation gets one MPI rank for every so many tetrahedra, and at least one."""
    max_ranks: int = Field(16, ge=1, le=4096)
    """The maximum number of ranks for one simulation. On one machine, `--cores` also limits it."""
    node_cores: int | None = Field(None, ge=1)
    """Cores of a cluster's node. A case with more ranks takes several nodes. Unset: one node."""
    node_memory_mb: int | None = Field(None, ge=1000)
    """Memory of a cluster's node. No job requests more, and a larger case takes several nodes."""
    max_minutes: int = Field(1440, ge=1)
    """The maximum wall time that a cluster job requests. Longer work continues in further jobs."""
    launcher: str | None = Field(None, pattern=r"\{ranks\}")
    """The MPI launcher. Unset: `mpiexec -n {ranks}`, or on SLURM `srun --mpi=pmi2 -n {ranks}`."""
    checkpoint_seconds: float = Field(300, gt=0)
    """Time between checkpoints of a simulation or a training."""
    device: Device = "cpu"
    """Where simulations step. With `cuda`, their jobs request a GPU from the cluster."""
    cases_per_gpu: int = Field(8, ge=1, le=32)
    """With `device: cuda`, the most simulations that share a GPU at a time, with a core each."""
    gpu: bool = False
    """Request a GPU from the cluster for each training."""
    allow_partial_library: bool = False
    """Train and report without the cases that failed."""

    @field_validator("store")
    @classmethod
    def _check_store_directory(cls, store: Path | None) -> Path | None:
        if store and set("{}") & set(str(store)):
            raise ValueError(f"Snakemake would take the braces in {store} for a wildcard")
        if store and store.exists() and not store.is_dir():
            raise ValueError(f"{store} is not a directory")
        return store


class Study(Settings):
    """The root of a config: all the settings of `foldcast run`."""

    name: str = Field(
        pattern=r"^[^./\\{}\n][^/\\{}\n]*$", max_length=200, coerce_numbers_to_str=True
    )
    """The directory under results/. By default, the config's file name without its suffix."""
    mesh: MeshSettings = MeshSettings()
    simulation: SimulationSettings = SimulationSettings()
    scans: dict[Name, ScanSettings] = Field(default_factory=dict)
    """Real surfaces to grow, by name."""
    grid: Grid = Grid()
    series: dict[Name, ExistingPath] = Field(default_factory=dict)
    """Real series to measure and test on, by name: each a table of scans or an atlas directory."""
    groups: dict[Name, GroupSettings] = Field(default_factory=dict)
    """By the name of a series, the groups to compare in it."""
    learning: LearningSettings | None = LearningSettings()
    """`false` disables training, which is also the default for a study with no shapes."""
    benchmark: BenchmarkSettings | None = None
    """With this section, or `true`, a run also exports and scores a [benchmark](benchmark.md)."""
    execution: ExecutionSettings = ExecutionSettings()

    @model_validator(mode="before")
    @classmethod
    def _normalise_sections(cls, data: dict[str, Any]) -> dict[str, Any]:
        """Give an empty section its defaults, and read an optional one's `false` as None."""
        if str(data.get("benchmark", False)).lower() in ("none", "true", "yes", "on"):
            data = {**data, "benchmark": {}}
        data = {key: value for key, value in data.items() if value is not None}
        return data | {
            key: None
            for key in ("learning", "benchmark")
            if str(data.get(key)).lower() in ("false", "no", "off")
        }

    @field_validator("grid")
    @classmethod
    def _validate_grid(cls, grid: Grid, info: ValidationInfo) -> Grid:
        return design.validate_grid(
            grid, _get_section_models(info.data.get("scans", ())), info.context
        )

    @field_validator("series")
    @classmethod
    def _check_series_names(cls, series: dict[str, Path]) -> dict[str, Path]:
        for name in series:
            if name in BUILT_IN_TEST_SETS or name.startswith("scan-"):
                raise ValueError(f"the name {name} is taken by a built-in test set")
        return series

    @model_validator(mode="after")
    def _validate_design(self) -> Self:
        """Check the constraints between sections, and disable training if there are no shapes."""
        if unknown := sorted(self.groups.keys() - self.series.keys()):
            raise ValueError(f"groups.{unknown[0]} is the name of no series")
        case_count, shapes, points = 0, set(), list(self.generate_points())
        seeded: set[str] = set()
        for point in points:
            scans = [design.resolve_scan(name, scan, point) for name, scan in self.scans.items()]
            case_count += sum(len(design.list_seeds(self.grid, scan, point)) for scan in scans)
            seeded |= {"seed"} if any(scan.uses_grid_seeds for scan in scans) else set()
            for shape, axes in design.expand_shape_axes(self.grid, point):
                if not axes[0] and (
                    not (self.scans or self.series) or self.grid.shapes != Grid().shapes
                ):
                    raise ValueError("grid.thickness_mm is missing")
                case_count += prod(map(len, axes))
                shapes |= {shape} if axes[0] else set()
        if case_count > MAX_CASES:
            raise ValueError(f"grid: {case_count:,} cases are more than the limit of {MAX_CASES:,}")
        for axis, plural in design.AXES.items():
            is_set = all(axis in map(design.get_axis_name, point) for point in points)
            if is_set and len(getattr(self.grid, plural) or ()) > 1:
                raise ValueError(f"grid.{plural} would be ignored, since every case sets {axis}")
            is_varied = any(axis in map(design.get_axis_name, point) for point in points)
            if is_varied and not shapes and axis not in seeded:
                raise ValueError(f"grid: {axis} is for shapes; a scan's is scans.NAME.{axis}")
        if not shapes and "learning" not in self.model_fields_set:
            object.__setattr__(self, "learning", None)
        if self.learning and not {"sphere", "sector"} & shapes:
            raise ValueError(
                "grid.shapes has no sphere or sector to train on: add one, or set `learning: false`"
            )
        return self

    @model_validator(mode="after")
    def _check_benchmark_networks(self) -> Self:
        for name in self.benchmark.networks if self.benchmark else ():
            if not (self.learning and name in self.learning.models):
                raise ValueError(f"benchmark.networks: {name} is not in learning.models")
        return self

    def generate_points(self) -> Iterator[SettingValues]:
        """Yield, for each point of the design, the values of the settings that it varies."""
        return design.generate_points(self.grid, _get_section_models(self.scans))

    def dump_settings(self) -> dict[str, Any]:
        """Return every setting, defaults included, as JSON data that loads to an equal study."""
        data = self.model_dump(mode="json")
        data["scans"] = dict(sorted(data["scans"].items()))
        data["series"] = dict(sorted(data["series"].items()))
        return data | {key: data[key] or False for key in ("learning", "benchmark")}


def _get_section_models(scans: Iterable[str]) -> design.SectionModels:
    scan_models = {f"scans.{name}.": ScanSettings for name in scans}
    scan_models |= {ALL_SCANS_PREFIX: ScanSettings} if scan_models else {}
    return {
        "": design.GridAxisValues,
        "mesh.": MeshSettings,
        "simulation.": SimulationSettings,
        **scan_models,
    }
