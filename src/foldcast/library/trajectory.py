"""The reader of trajectory files. docs/formats.md specifies their layout."""

import json
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from foldcast.config.simulation import SimulationSpec
from foldcast.errors import FoldcastError
from foldcast.io.hdf5 import open_hdf5, verify_hdf5
from foldcast.library.layout import get_volume_path
from foldcast.surface.mesh import Surface

if TYPE_CHECKING:
    from foldcast.growth.model.fitted_growth import FittedGrowth

FORMAT_VERSION = 3
# The numbers that an imported mesh's file gives its nodes and elements. All frames share them.
NODE_IDS, ELEMENT_IDS = "PointData/node_id", "CellData/element_id"
# The value that the solver had in effect before a setting existed, where the default differs.
_VALUES_BEFORE_SETTING = {"viscosity": 0.0}


def is_trajectory(path: Path) -> bool:
    """Return whether `path` is a trajectory, and not volume frames or another program's VTKHDF."""
    if path.suffix.lower() != ".vtkhdf" or not path.is_file():
        return False
    with open_hdf5(path, "VTKHDF file") as file:
        return "foldcast" in file and "VTKHDF/PointData/normals" in file


class Trajectory:
    """The outer surface of one simulation through time. Frames are read on demand.

    Args:
        path: A `.vtkhdf` trajectory file. It is not kept open.

    Attributes:
        format_version: The version of the file's layout.
        alpha: The growth variable at each frame, (T,).
        triangles: The vertex indices, (F, 3), which all frames share.
        vertex_count: V.
        fields: The names of the per-vertex arrays that `field` reads.
        node_ids: For an imported mesh, each vertex's node number in its file, (V,). Otherwise None.
        scalars: Per-frame measurements such as `gyrification_index`, each (T,).
        parameters, provenance, summary: The settings, the run's history and its final measurements.

    Raises:
        FoldcastError: The file is unreadable, damaged or of a newer format.
    """

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        with open_hdf5(self.path, "trajectory") as file:
            group = file["foldcast"]
            self.format_version = version = int(group.attrs["format_version"])
            if version > FORMAT_VERSION:
                raise FoldcastError(f"{path} has format version {version}: upgrade foldcast")
            self.parameters: dict[str, Any] = json.loads(group.attrs["parameters"])
            self.provenance: dict[str, Any] = json.loads(group.attrs["provenance"])
            self.summary: dict[str, Any] = json.loads(group.attrs["summary"])
            self.scalars: dict[str, NDArray] = {name: data[:] for name, data in group.items()}
            self.alpha: NDArray[np.float64] = file["VTKHDF/Steps/Values"][:]
            self.triangles: NDArray[np.int32] = file["VTKHDF/Connectivity"][:].reshape(-1, 3)
            grid = file["VTKHDF"]
            self.fields = tuple(
                name for name in grid["PointData"] if f"PointData/{name}" != NODE_IDS
            )
            self.node_ids: NDArray | None = grid[NODE_IDS][:] if NODE_IDS in grid else None
            self.vertex_count = int(file["VTKHDF/NumberOfPoints"][0])

    def __len__(self) -> int:
        return len(self.alpha)

    def __repr__(self) -> str:
        return (
            f"<Trajectory {self.path.name}: {self.domain}, {len(self)} frames, "
            f"{self.vertex_count:,} vertices>"
        )

    def _repr_html_(self) -> str:
        """Return a summary and a picture of the last frame, for Jupyter."""
        from foldcast.reporting.notebook import format_notebook_html

        summary = {
            "Domain": self.domain,
            "Cortical thickness, mm": self.thickness_mm,
            "Modulus ratio": self.parameters["modulus_ratio"],
            "Frames": len(self),
            "Vertices": self.vertex_count,
            "Final alpha": self.alpha[-1],
            "Onset alpha": self.summary.get("onset_growth"),
            "First crease alpha": self.summary.get("crease_growth"),
            "Gyrification index": self.summary.get("gyrification_index"),
            "Fold spacing, mm": self.summary.get("fold_spacing_mm"),
        }
        return format_notebook_html(
            f"Trajectory {self.path.name}",
            summary,
            self.surface(-1),
            self.field("mean_curvature", -1),
            caption="Mean curvature of the last frame",
        )

    @property
    def domain(self) -> str:
        """The simulated domain, such as `sphere`, `sector` or `scan`."""
        return str(self.parameters["mesh"]["domain"])

    @property
    def thickness_mm(self) -> float:
        """The cortical thickness before growth."""
        return float(self.parameters["mesh"]["thickness_mm"])

    @property
    def is_closed(self) -> bool:
        """Whether the surface has no boundary."""
        return self.domain not in ("sector", "plate")

    @property
    def core_sizes(self) -> NDArray[np.float64]:
        """The core's linear growth factor at each frame, (T,), starting at 1."""
        if self.is_fitted:  # The core grows unevenly, so the whole body's size stands for it.
            return np.cbrt(self.scalars["volume_mm3"] / self.scalars["volume_mm3"][0])
        return 1 + self.spec.core_growth * self.alpha / self.spec.growth

    @property
    def excess_growth(self) -> NDArray[np.float64]:
        """The cortex's growth relative to the core's, (T,). With a fixed core it equals alpha."""
        stretches = self._mean_stretches if self.is_fitted else 1 + self.alpha
        return (stretches / self.core_sizes - 1).clip(0)

    @property
    def is_fitted(self) -> bool:
        """Whether the case grew under fitted fields, instead of a growth law."""
        return "area_growth" in self.fields

    @property
    def weeks(self) -> NDArray[np.float64] | None:
        """The gestational age at each frame, (T,), or None if the case has no ages."""
        weeks = self.parameters.get("weeks")
        return np.interp(self.alpha, (0, self.alpha[-1]), weeks) if weeks else None

    @cached_property
    def _mean_stretches(self) -> NDArray[np.float64]:
        weights = self.surface(0).vertex_areas
        return np.array(
            [np.average(self.field("growth", i), weights=weights) for i in range(len(self))]
        )

    @property
    def thicknesses_mm(self) -> NDArray[np.float64]:
        """The cortex's nominal stress-free thickness at each frame, (T,)."""
        if "thickness_mm" in self.scalars:
            return self.scalars["thickness_mm"]
        # Formats 1 and 2 do not store it. Their two growth laws are linear in alpha.
        spec = self.spec
        rates = {"tangential": spec.thickening / spec.growth, "isotropic": 1.0}
        if spec.growth_law not in rates:
            raise FoldcastError(f"{self.path} has no thickness for growth_law={spec.growth_law}")
        return self.thickness_mm * (1 + rates[spec.growth_law] * self.alpha)

    @property
    def solver_version(self) -> int:
        """The version of the solver that wrote the file, or 1 if none is recorded."""
        return int(self.provenance.get("solver_version", 1))

    @cached_property
    def spec(self) -> SimulationSpec:
        """The settings that were in effect, also those that are newer than the file."""
        return SimulationSpec.model_validate(_VALUES_BEFORE_SETTING | self.parameters)

    @cached_property
    def requested_spec(self) -> SimulationSpec:
        """The settings that select this case in a study: any newer than the file are defaults."""
        return SimulationSpec.model_validate(self.parameters)

    def verify(self) -> None:
        """Read every frame and any volume frames, and raise FoldcastError if damaged or missing."""
        verify_hdf5(self.path, "trajectory")
        if self.parameters.get("volume_frames"):
            verify_hdf5(get_volume_path(self.path), "file of volume frames")

    def points(self, frame: int) -> NDArray[np.float32]:
        """Return the positions in mm at `frame`, (V, 3). A negative index counts from the end."""
        return self._read_frame("Points", frame)

    def surface(self, frame: int) -> Surface:
        """Return the outer surface at `frame`."""
        return Surface(self.points(frame), self.triangles)

    def compute_growth_centre(self, frame: int) -> NDArray[np.float64]:
        """Return the fixed point (3,) of the core's growth at `frame`, in mm.

        It is a closed surface's centroid. An open domain's slip boundaries fix it at the origin.
        """
        return self.surface(frame).centroid * self.is_closed

    def interface(self, frame: int) -> Surface:
        """Return the grey-white interface at `frame`, with the outer surface's connectivity."""
        return Surface(self.field("interface", frame), self.triangles)

    def field(self, name: str, frame: int) -> NDArray[np.float32]:
        """Return the per-vertex array `name`, one of `fields`, at `frame`, (V, ...).

        `energy`, `stretches` and `contact_pressure` need format version 3, and `interface`,
        `thickness` and `growth` need version 2.
        """
        self.require_fields(name)
        return self._read_frame(f"PointData/{name}", frame)

    def read_growth_fields(self) -> FittedGrowth:
        """Read the fitted fields, without the run's excess growth and changes.

        Raises:
            FoldcastError: The growth was not fitted.
        """
        from foldcast.library.fit_record import FitRecord

        return FitRecord.read_hdf5(self.path).fields

    def measure_folds(self, frame: int) -> dict[str, float | None]:
        """Return library.csv's areas, sulcal depth and fold thicknesses at `frame`."""
        from foldcast.library.fold_measures import measure_folds
        from foldcast.meshing.shapes import create_solid

        surface, outward = self.surface(frame), create_solid(self.spec.mesh).get_patch_directions()
        if "interface" not in self.fields:
            return measure_folds(surface, None, np.nan, outward)
        spacing = self.scalars["fold_spacing_mm"][frame]
        return measure_folds(surface, self.field("interface", frame), spacing, outward)

    def require_fields(self, *fields: str) -> None:
        """Raise FoldcastError unless the file stores all of `fields`."""
        if missing := [name for name in fields if name not in self.fields]:
            raise FoldcastError(f"{self.path} holds {', '.join(self.fields)}, but no {missing[0]}")

    def _read_frame(self, dataset: str, frame: int) -> NDArray[np.float32]:
        if not -len(self) <= frame < len(self):
            raise FoldcastError(f"{self.path} has frames 0 to {len(self) - 1}, not {frame}")
        start = frame % len(self) * self.vertex_count
        with open_hdf5(self.path, "trajectory") as file:
            return file["VTKHDF"][dataset][start : start + self.vertex_count]
