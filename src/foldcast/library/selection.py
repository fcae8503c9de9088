"""Reading, filtering and grouping the finished cases of a library."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foldcast.config.benchmark import ValueRange
from foldcast.errors import FoldcastError
from foldcast.io.table_model import normalize_number
from foldcast.io.tables import read_table
from foldcast.library.index_table import list_parameter_columns
from foldcast.library.trajectory import Trajectory

ALPHA_TOLERANCE = 1e-6  # A stored alpha may have a rounding error.
AlphaFilter = float | tuple[float, float] | Callable[[float], bool]
_BOOLEANS = {"true": True, "false": False, "": np.nan}


def read_cases(library: str | os.PathLike | Iterable[str | os.PathLike]) -> pd.DataFrame:
    """Return a row for each finished case, with its file in the column `path`.

    Args:
        library: A results directory, its library.csv, or one or more trajectory files. Files give
            the columns of `describe_trajectory`.
    """
    if not isinstance(library, str | os.PathLike):
        paths = [Path(path).expanduser().absolute() for path in library]
        rows = [describe_trajectory(Trajectory(path)) for path in paths]
        table = pd.DataFrame({"case": [path.stem for path in paths], "path": paths})
        return table.join(pd.DataFrame(rows))
    file = Path(library).expanduser().absolute()
    if file.suffix == ".vtkhdf":
        return read_cases([file])
    file = file / "library.csv" if file.is_dir() else file
    table = _read_library(file)
    done = table[table["status"] == "done"]
    return done.assign(
        path=pd.Series({row: file.parent / name for row, name in done["file"].items()})
    )


def describe_trajectory(trajectory: Trajectory) -> dict[str, Any]:
    """Return the columns of library.csv that a file holds, and every setting by its dotted name."""
    spec = trajectory.spec
    sections = {"mesh": spec.mesh, "simulation": spec}
    settings = {
        f"{section}.{name}": value
        for section, model in sections.items()
        for name, value in model
        if isinstance(value, int | float | str)
    }
    return {
        "shape": trajectory.domain,
        **list_parameter_columns(spec),
        "solver_version": trajectory.solver_version,
        **trajectory.summary,
        **settings,
    }


def add_file_columns(cases: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """Return `cases` with those of the columns `names` that it lacks and that its files hold."""
    if missing := [name for name in dict.fromkeys(names) if name not in cases]:
        rows = [describe_trajectory(Trajectory(path)) for path in cases["path"]]
        return cases.join(pd.DataFrame(rows, cases.index).filter(missing))
    return cases


def _read_library(path: Path) -> pd.DataFrame:
    """Read library.csv, also as a spreadsheet saves it, with numeric and Boolean columns typed."""
    table = read_table(path, {name: name for name in ("case", "status", "file")})
    table.log_notices()
    columns = {key: [record.cells[key] for record in table.records] for key in table.headings}
    return pd.DataFrame({key: _parse_column(key, cells) for key, cells in columns.items()})


def _parse_column(heading: str, cells: list[str]) -> pd.Series:
    if heading not in ("case", "file", "group"):
        with suppress(ValueError):
            return pd.to_numeric(pd.Series([normalize_number(cell) or None for cell in cells]))
        with suppress(KeyError):
            return pd.Series([_BOOLEANS[cell.lower()] for cell in cells])
    return pd.Series([cell or None for cell in cells])


def require_columns(cases: pd.DataFrame, names: Iterable[str], numeric: bool = False) -> None:
    """Raise FoldcastError unless `cases` has the columns `names`, with numbers if `numeric`."""
    for name in names:
        if name not in cases:
            raise FoldcastError(
                f"the library has no column {name}, only {', '.join(cases.columns)}"
            )
        if numeric and not pd.api.types.is_numeric_dtype(cases[name]):
            raise FoldcastError(f"the library's column {name} does not hold numbers")


def select_cases(cases: pd.DataFrame, where: Mapping[str, Any]) -> pd.DataFrame:
    """Return the rows of `cases` that match `where`, and raise FoldcastError if there are none."""
    if cases.empty or not (mask := match_cases(cases, where)).any():
        raise FoldcastError(f"the library has no finished case{f' with {where}' if where else ''}")
    return cases[mask].reset_index(drop=True)


def match_cases(cases: pd.DataFrame, where: Mapping[str, Any]) -> NDArray[np.bool_]:
    """Return whether each row of `cases` matches all of `where`.

    `where` maps a column to a value, a list of values or a predicate.
    """
    require_columns(cases, where)
    ranges = [name for name, accepted in where.items() if isinstance(accepted, ValueRange)]
    require_columns(cases, ranges, numeric=True)
    mask = np.ones(len(cases), bool)
    for name, accepted in where.items():
        if callable(accepted):
            mask &= np.array([pd.notna(value) and accepted(value) for value in cases[name]], bool)
        else:
            mask &= cases[name].isin(
                accepted if pd.api.types.is_list_like(accepted) else [accepted]
            )
    return mask


def match_alphas(alphas: NDArray, accepted: AlphaFilter) -> NDArray[np.bool_]:
    """Return whether each of `alphas` (N,) matches a value, a closed interval or a predicate."""
    if callable(accepted):
        return np.array([accepted(value) for value in alphas.round(6).tolist()], bool)
    try:
        low, high = np.broadcast_to(np.asarray(accepted, float), 2)
    except (TypeError, ValueError) as error:
        raise FoldcastError(
            f"alpha={accepted!r} is not a number, (low, high) or a function"
        ) from error
    return (alphas >= low - ALPHA_TOLERANCE) & (alphas <= high + ALPHA_TOLERANCE)


def list_imperfection_columns(cases: pd.DataFrame) -> tuple[str, str]:
    """Return the two columns of `cases` that determine the imperfection's pattern."""
    # Earlier releases' tables lack this column, and their imperfections follow the thickness.
    scale = "imperfection_thickness_mm"
    return scale if scale in cases else "thickness_mm", "seed"


def group_rows(cases: pd.DataFrame, by: Sequence[str], seed: int) -> dict[str, list[int]]:
    """Return the row indices of each group of `cases` with equal values in the columns `by`.

    The keys include `seed`, which thereby seeds `split_groups`. Their format must not change.
    """
    require_columns(cases, by)
    groups: dict[str, list[int]] = {}
    for row, values in enumerate(cases[list(by)].to_numpy(object).tolist()):
        groups.setdefault(f"{seed} {values}", []).append(row)
    return groups
