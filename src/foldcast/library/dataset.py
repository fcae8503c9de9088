"""A library of trajectories as a torch-geometric dataset. docs/dataset.md shows its use."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch_geometric.data import Data, Dataset

from foldcast.errors import FoldcastError
from foldcast.library.selection import (
    AlphaFilter,
    add_file_columns,
    group_rows,
    list_imperfection_columns,
    match_alphas,
    read_cases,
    require_columns,
    select_cases,
)
from foldcast.library.split import PARTS, compute_part_sizes, split_groups
from foldcast.library.trajectory import Trajectory
from foldcast.library.transforms import INVARIANT_FIELDS, Transform, apply_transform
from foldcast.surface.measures.curvature import compute_curvature
from foldcast.surface.mesh import Surface

# Each surface's fields. The outer one's geometry is stored, and the interface's is computed.
_GEOMETRY_FIELDS = ("normals", "mean_curvature", "gaussian_curvature")
_FIELDS = {
    "outer": (*_GEOMETRY_FIELDS, "stress", "thickness", *INVARIANT_FIELDS),
    "interface": (*_GEOMETRY_FIELDS, "thickness", "growth"),
}


class ColumnData(Data):
    """An item with columns, whose values stay as they are in a batch."""

    def __inc__(self, key: str, value: Any, *args: Any, **kwargs: Any) -> Any:
        """Offset no floats. torch-geometric takes `gyrification_index` for a vertex index."""
        is_float = torch.is_tensor(value) and value.is_floating_point()
        return 0 if is_float else super().__inc__(key, value, *args, **kwargs)


class Frames(Dataset):
    """One item for each stored frame, or each window of frames, of the finished cases.

    An item has `pos` (V, 3) in mm, `face`, `edge_index`, `alpha`, `frame`, `case`, and the selected
    fields and columns. With a window, `future` (V, window - 1, 3) holds the later positions.
    Frames are read on demand, and no file stays open, so any number of loader workers can share it.

    Args:
        library: A results directory, a benchmark, its library.csv, or a list of trajectory files.
        where: For columns of library.csv: a value, a list of values, or a predicate.
        alpha: Keeps the items whose first frame has this alpha, lies in this closed interval, or
            satisfies this predicate.
        window: The number of frames in an item.
        stride: The difference between the indices of an item's successive frames.
        surface: `outer`, or the grey-white `interface`.
        fields: Per-vertex arrays. By default, those of the surface that every case stores.
        columns: Numeric columns or settings to put on each item. A dot in a name becomes `_`.
        rest: Add `rest_pos` (V, 3), the positions before growth.
        increments: Add each step's displacement as `increments` (V, window - 1, 3), and its growth
            as `alpha_increments` (1, window - 1).
        transform: Applied to each item. The fields follow a similarity transform of `pos`.
    """

    def __init__(
        self,
        library: str | os.PathLike | Iterable[str | os.PathLike],
        *,
        where: Mapping[str, Any] | None = None,
        alpha: AlphaFilter | None = None,
        window: int = 1,
        stride: int = 1,
        surface: str = "outer",
        fields: Sequence[str] | None = None,
        columns: Sequence[str] = (),
        rest: bool = False,
        increments: bool = False,
        transform: Transform | None = None,
    ) -> None:
        super().__init__(transform=transform)
        if surface not in _FIELDS:
            raise FoldcastError(f"the surface is {surface!r}, not outer or interface")
        if min(window, stride) < 1:
            raise FoldcastError(f"window and stride are at least 1, not {window} and {stride}")
        if increments and window < 2:
            raise FoldcastError(f"increments=True needs a window of at least 2, not {window}")
        self.columns, where = _to_tuple(columns), where or {}
        cases = add_file_columns(read_cases(library), [*where, *self.columns])
        self.cases = self._all_cases = select_cases(cases, where)
        """The rows of library.csv that this dataset or subset covers. `path` is each one's file."""
        self.window, self.stride, self.surface = window, stride, surface
        self._requested_fields = None if fields is None else _to_tuple(fields)
        self._has_rest, self._has_increments = rest, increments
        if unknown := set(self._requested_fields or ()) - set(_FIELDS[surface]):
            known = ", ".join(_FIELDS[surface])
            raise FoldcastError(f"the {surface} surface has {known}, but no {min(unknown)}")
        require_columns(self.cases, self.columns, numeric=True)
        self._cached_trajectory: Trajectory | None = None
        if alpha is not None:
            self._indices = self._find_items_by_alpha(alpha)

    @property
    def transform(self) -> Transform | None:
        """The transform of each item, extended to the fields that depend on `pos`."""
        return self._transform and partial(apply_transform, self._transform)

    @transform.setter
    def transform(self, transform: Transform | None) -> None:
        self._transform = transform

    def trajectory(self, case: int) -> Trajectory:
        """Open row `case` of `cases`, for models that sample their own frames and patches."""
        return self._open_trajectory(self.cases["path"].iloc[case])

    def index_select(self, idx: Any) -> Frames:
        """Return the subset of the items `idx`. Its `cases` are those that the items come from."""
        subset = super().index_select(idx)
        rows = np.unique(self._find_case_rows(np.asarray(subset.indices(), np.int64)))
        subset.cases = self._all_cases.iloc[rows].reset_index(drop=True)
        return subset

    def _open_trajectory(self, path: Path) -> Trajectory:
        if self._cached_trajectory is None or self._cached_trajectory.path != path:
            self._cached_trajectory = Trajectory(path)
        return self._cached_trajectory

    def split(
        self,
        *fractions: float,
        seed: int = 0,
        by: str | Sequence[str] | None = None,
    ) -> list[Frames]:
        """Return a dataset for each of `fractions`, by a group split of the cases.

        Without arguments, a benchmark returns its frozen `train`, `validation` and `test`.

        Args:
            fractions: Of the groups, summing to 1. By default 0.8, 0.1 and 0.1.
            seed: The seed of the groups' shuffle.
            by: Cases with equal values in these columns form a group. By default they share their
                imperfection, and so fold alike. `by="case"` keeps only each trajectory whole.

        Raises:
            FoldcastError: The fractions are invalid, outnumber the groups, or would mix the
                splits of a benchmark.
        """
        is_benchmark = {"split", "group"} <= set(self.cases)
        if is_benchmark and not (fractions or seed or by):
            splits = self.cases["split"]
            return [self._select_rows(np.flatnonzero(splits == part)) for part in PARTS]
        if is_benchmark and self.cases["split"].nunique() > 1:
            raise FoldcastError(
                "a benchmark's splits are frozen: call split() without arguments, or select one "
                "with where={'split': 'train'} to divide it further"
            )
        if by is None:
            by = "group" if is_benchmark else list_imperfection_columns(self.cases)
        fractions, by = fractions or (0.8, 0.1, 0.1), _to_tuple(by)
        if min(fractions) <= 0 or abs(sum(fractions) - 1) > 1e-6:
            raise FoldcastError(f"fractions={fractions} must be positive and add up to 1")
        groups = group_rows(self.cases, by, seed)
        if len(groups) < len(fractions):
            raise FoldcastError(
                f"the cases form {len(groups)} group(s) by {' and '.join(by)}, too few for "
                f"{len(fractions)} parts: simulate more seeds, or split by other columns, such as "
                "case"
            )
        sizes = compute_part_sizes(fractions, len(groups))
        return [self._select_rows(rows) for rows in split_groups(groups, sizes)]

    def _select_rows(self, rows: Iterable[int]) -> Frames:
        """Return the subset whose `cases` are these `rows` of this dataset's."""
        cases = self.cases.iloc[sorted(rows)].reset_index(drop=True)
        item_rows = self._find_case_rows(np.asarray(self.indices(), np.int64))
        is_selected = self._all_cases["path"].iloc[item_rows].isin(cases["path"])
        subset = self.index_select(is_selected.to_numpy())
        subset.cases = cases
        return subset

    def _find_items_by_alpha(self, accepted: AlphaFilter) -> list[int]:
        """Return the indices of the items whose first frame's alpha is `accepted`."""
        counts = np.diff(self._contents[0])
        paths = zip(self._all_cases["path"], counts, strict=True)
        alphas = np.concatenate([Trajectory(path).alpha[:count] for path, count in paths])
        if not (mask := match_alphas(alphas, accepted)).any():
            raise FoldcastError(f"no item of the library begins at alpha={accepted}")
        return np.flatnonzero(mask).tolist()

    def len(self) -> int:
        """Return the number of items before any subsetting, as torch-geometric requires."""
        return int(self._contents[0][-1])

    def get(self, idx: int) -> Data:
        """Read item `idx` of the whole dataset, without the transform."""
        case = int(self._find_case_rows(idx))
        trajectory = self._open_trajectory(self._all_cases["path"].iloc[case])
        frame = int(idx - self._contents[0][case])
        surface = Surface(self._read_points(trajectory, frame), trajectory.triangles)
        arrays = {
            "pos": surface.points,
            "alpha": trajectory.alpha[[frame]],
            **self._read_fields(trajectory, frame, surface),
            **{name.replace(".", "_"): self._all_cases[name].iloc[[case]] for name in self.columns},
        }
        if self.window > 1:
            arrays |= self._read_window(trajectory, frame, surface.points)
        if self._has_rest:
            arrays["rest_pos"] = self._read_points(trajectory, 0)
        return (ColumnData if self.columns else Data)(
            face=torch.from_numpy(surface.triangles.T.astype(np.int64)),
            edge_index=torch.from_numpy(np.hstack([surface.edges.T, surface.edges.T[::-1]])),
            frame=torch.tensor([frame]),
            case=self._all_cases["case"].iloc[case],
            **{name: torch.from_numpy(np.array(array, "f4")) for name, array in arrays.items()},
        )

    @cached_property
    def _contents(self) -> tuple[NDArray[np.int64], tuple[str, ...]]:
        """The offset of each case's first item followed by the total, and the fields of an item."""
        counts, fields = [0], self._requested_fields
        shared = set(_FIELDS[self.surface])
        for trajectory in map(self._open_trajectory, self._all_cases["path"]):
            counts.append(max(len(trajectory) - (self.window - 1) * self.stride, 0))
            trajectory.require_fields(*(fields or ()), *({self.surface} - {"outer"}))
            shared &= set(trajectory.fields)
        return np.cumsum(counts), tuple(sorted(shared)) if fields is None else fields

    def _find_case_rows(self, items: Any) -> Any:
        """Return the row of `_all_cases` for each item index in `items`."""
        return np.searchsorted(self._contents[0], items, side="right") - 1

    def _read_points(self, trajectory: Trajectory, frame: int) -> NDArray[np.float32]:
        is_outer = self.surface == "outer"
        return trajectory.points(frame) if is_outer else trajectory.field("interface", frame)

    def _read_window(
        self, trajectory: Trajectory, frame: int, points: NDArray
    ) -> dict[str, NDArray]:
        """Return the arrays of the window that begins at `frame`, whose positions are `points`."""
        frames = range(frame, frame + self.window * self.stride, self.stride)
        future = np.stack([self._read_points(trajectory, index) for index in frames[1:]], axis=1)
        if not self._has_increments:
            return {"future": future}
        return {
            "future": future,
            "increments": np.diff(future, axis=1, prepend=points[:, None]),
            "alpha_increments": np.diff(trajectory.alpha[frames])[None],
        }

    def _read_fields(
        self, trajectory: Trajectory, frame: int, surface: Surface
    ) -> dict[str, NDArray]:
        names, computed = self._contents[1], {}
        if self.surface == "interface" and set(names) & set(_GEOMETRY_FIELDS):
            geometry = surface.vertex_normals, *compute_curvature(surface)
            computed = dict(zip(_GEOMETRY_FIELDS, geometry, strict=True))
        return {
            name: computed[name] if name in computed else trajectory.field(name, frame)
            for name in names
        }


def _to_tuple(names: str | Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)
