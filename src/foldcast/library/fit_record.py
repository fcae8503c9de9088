"""The fitted growth of a case, which its trajectory stores in the group `growth_fields`."""

import json
from pathlib import Path
from typing import NamedTuple, Self

import h5py
import numpy as np
from numpy.typing import NDArray

from foldcast.config.simulation import SimulationSpec
from foldcast.errors import FoldcastError
from foldcast.growth.model.fitted_growth import FittedGrowth
from foldcast.io.hdf5 import create_hdf5, open_hdf5, write_datasets, write_json_attributes
from foldcast.library.layout import FIELDS_GROUP
from foldcast.surface.mesh import Surface


class FitRecord(NamedTuple):
    """Fitted fields, without a run's excess growth or changes, and what they were fitted to."""

    fields: FittedGrowth
    weeks: tuple[float, float] | None
    """The ages at the fields' times 0 and 1, if they are known."""
    has_own_folds: bool
    """Whether the fields were fitted to the subject's own later scan."""
    target: Surface | None
    """The last target in the last frame's coordinates, if it is known."""
    cortex_mask: NDArray[np.floating] | None = None
    """0 on the reference's medial wall and 1 elsewhere, at the fields' vertices, if it is known."""
    diagnostics: dict[str, float | bool] | None = None
    """`explained_fraction` and `is_stress_determined`, if this case fitted a later scan."""

    @classmethod
    def read_hdf5(cls, path: Path) -> Self:
        """Read a trajectory, or a file of `write_hdf5` or of `FittedGrowth.write_hdf5`.

        Raises:
            FoldcastError: The file has no growth fields, or they are invalid.
        """
        with open_hdf5(path, "file of growth fields") as file:
            if "VTKHDF" in file and FIELDS_GROUP not in file:
                raise FoldcastError(f"{path} was not grown with --age and --to or with --target")
            group = file.get(FIELDS_GROUP, file)
            weeks = json.loads(group.attrs.get("weeks", "null"))
            target = group.get("target")
            return cls(
                FittedGrowth.from_group(group, str(path)),
                weeks and (weeks[0], weeks[1]),
                json.loads(group.attrs.get("has_own_folds", "false")),
                Surface(target["points"][()], target["triangles"][()]) if target else None,
                group["cortex_mask"][()] if "cortex_mask" in group else None,
                json.loads(group.attrs.get("diagnostics", "null")),
            )

    def write_hdf5(self, path: Path, spec: SimulationSpec) -> None:
        """Write the record, with the `spec` that the trajectory will state as its parameters."""
        with create_hdf5(path) as file:
            write_json_attributes(file, parameters=spec.model_dump(mode="json"))
            self.fields.write_group(group := file.create_group(FIELDS_GROUP))
            write_json_attributes(
                group,
                weeks=self.weeks,
                has_own_folds=self.has_own_folds,
                diagnostics=self.diagnostics,
            )
            if self.cortex_mask is not None:
                write_datasets(group, cortex_mask=self.cortex_mask)
            if target := self.target:
                points, triangles = target.points.astype("f4"), target.triangles
                write_datasets(group.create_group("target"), points=points, triangles=triangles)


def copy_fit_record(path: Path, trajectory: h5py.File) -> dict[str, object]:
    """Copy the record in the file `path` to `trajectory`, and return the case's parameters."""
    with open_hdf5(path, "file of growth fields") as file:
        file.copy(FIELDS_GROUP, trajectory)
        return json.loads(file.attrs["parameters"])
