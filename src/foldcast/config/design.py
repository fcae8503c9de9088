"""Validate and expand a study's design: `grid.vary`, `grid.sample` and `grid.cases`."""

import math
from collections.abc import Iterator
from difflib import get_close_matches
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from pydantic import FiniteFloat, TypeAdapter, ValidationError

from foldcast.config.base import Settings
from foldcast.config.grid import (
    MAX_CASES,
    Grid,
    SampleRange,
    SettingValues,
    SobolSample,
    split_parameter_name,
)
from foldcast.config.mesh import ShapeName, Thickness
from foldcast.config.scan import ALL_SCANS_PREFIX, ScanSettings
from foldcast.config.simulation import Imperfection, ModulusRatio, Seed

SectionModels = dict[str, type[Settings]]
"""The models whose settings can vary, by the prefix of those settings' names."""
# The grid's built-in axes, by the name of each one's column in library.csv.
AXES = {
    "shape": "shapes",
    "thickness_mm": "thickness_mm",
    "modulus_ratio": "modulus_ratio",
    "imperfection": "imperfection",
    "seed": "seeds",
}
SAMPLE_DIGITS = 4  # Significant digits of a linear range's width, or of a log range's value.
_PARAMETER_ADAPTER: TypeAdapter = TypeAdapter(FiniteFloat)


class GridAxisValues(Settings):
    """One value for each of the grid's built-in axes."""

    shape: ShapeName = "sphere"
    thickness_mm: Thickness = 1.0
    modulus_ratio: ModulusRatio = 1.0
    imperfection: Imperfection = 0.0
    seed: Seed = 0


def get_axis_name(setting: str) -> str | None:
    """Return the built-in axis that `setting` names, or None.

    `seed`, `seeds` and `grid.seeds` all name the axis `seed`.
    """
    name = setting.removeprefix("grid.")
    return next((axis for axis, plural in AXES.items() if name in (axis, plural)), None)


def apply_overrides[S: Settings](settings: S, prefix: str, row: SettingValues) -> S:
    """Return `settings`, revalidated with the values of `row` whose names start with `prefix`."""
    overrides: SettingValues = {}
    for name in (name for name in row if name.startswith(prefix)):
        setting, parameter = split_parameter_name(name)
        key, value = setting.removeprefix(prefix), row[name]
        if parameter:
            value = overrides.get(key, getattr(settings, key)) | {parameter: value}
        overrides[key] = value
    if not overrides:
        return settings
    return type(settings).model_validate(dict(settings) | overrides)


def validate_grid(grid: Grid, sections: SectionModels, directory: Path | None) -> Grid:
    """Validate each value of a design against the field that it sets.

    Args:
        grid: The design.
        sections: The models of the settings that can vary.
        directory: The base of relative paths.

    Returns:
        A copy of `grid` with normalised values. Each axis of `vary` is sorted and deduplicated.

    Raises:
        ValueError: A setting is unknown or varied twice, or a value is invalid.
    """

    def validate_values(name: str, values: tuple) -> tuple:
        validated = (_validate_value(name, value, sections, directory) for value in values)
        unique = {repr(value): value for value in validated}
        return tuple(sorted(unique.values(), key=_get_sort_key))

    varied = [*grid.vary, *(grid.sample.ranges if grid.sample else ())]
    for names in (varied, *grid.cases):
        name_by_setting: dict[str, str] = {}
        for name in names:
            if (setting := get_axis_name(name) or name) in name_by_setting:
                raise ValueError(f"{name_by_setting[setting]} and {name} vary the same setting")
            name_by_setting[setting] = name
    for name, bounds in grid.sample.ranges.items() if grid.sample else ():
        if any(type(bound) not in (int, float) for bound in validate_values(name, bounds[:2])):
            raise ValueError(f"{name} is not a number, so it cannot be sampled")
    vary = {name: validate_values(name, values) for name, values in sorted(grid.vary.items())}
    cases = []
    for number, row in enumerate(grid.cases, start=1):
        try:
            cases.append(
                {key: _validate_value(key, row[key], sections, directory) for key in sorted(row)}
            )
        except ValueError as error:
            raise ValueError(f"case {number}: {error}") from None
    return grid.model_copy(update={"vary": vary, "cases": tuple(cases)})


def generate_points(grid: Grid, sections: SectionModels) -> Iterator[SettingValues]:
    """Yield each sampled point and listed case, crossed with the `vary` axes that it does not set.

    Raises:
        ValueError: `grid` has more than `MAX_CASES` points.
    """
    rows = [*(_sample_points(grid.sample, sections) if grid.sample else ()), *grid.cases] or [{}]
    point_count = 0
    for row in rows:
        fixed = {get_axis_name(name) or name for name in row}
        axes = {
            name: values
            for name, values in grid.vary.items()
            if (get_axis_name(name) or name) not in fixed
        }
        if (point_count := point_count + math.prod(map(len, axes.values()))) > MAX_CASES:
            raise ValueError(
                f"grid: {point_count:,} cases are more than the limit of {MAX_CASES:,}"
            )
        for values in product(*axes.values()):
            yield row | dict(zip(axes, values, strict=True))


def expand_shape_axes(grid: Grid, point: SettingValues) -> Iterator[tuple[ShapeName, list[tuple]]]:
    """Yield each shape of `point`, with its thicknesses, modulus ratios, imperfections and seeds.

    Axes that `point` does not set take their values from `grid`.
    """
    fixed = {get_axis_name(name): (value,) for name, value in point.items()}
    for shape in fixed.get("shape", grid.shapes):
        other_axes = [fixed.get(axis, getattr(grid, AXES[axis])) for axis in list(AXES)[2:]]
        yield shape, [fixed.get("thickness_mm", grid.get_thicknesses(shape)), *other_axes]


def resolve_scan(name: str, scan: ScanSettings, point: SettingValues) -> ScanSettings:
    """Apply to the scan `name` the values of `point` for all scans, and then those for itself."""
    return apply_overrides(apply_overrides(scan, ALL_SCANS_PREFIX, point), f"scans.{name}.", point)


def list_seeds(grid: Grid, scan: ScanSettings, point: SettingValues) -> tuple[int, ...]:
    """Return the seed of each case that `scan` has at `point`."""
    if not scan.uses_grid_seeds:
        return (scan.seed or 0,)
    fixed = tuple(value for name, value in point.items() if get_axis_name(name) == "seed")
    return fixed or grid.seeds


def _sample_points(sample: SobolSample, sections: SectionModels) -> list[SettingValues]:
    """Scale a scrambled Sobol sequence to the ranges of `sample`. Integer settings get integers."""
    from scipy.stats import qmc

    names = sorted(sample.ranges, key=lambda name: get_axis_name(name) or name)
    sequence = qmc.Sobol(len(names), seed=sample.seed)
    fractions = sequence.random_base2(math.ceil(math.log2(sample.count)))[: sample.count]
    columns = []
    for name, column in zip(names, fractions.T.tolist(), strict=True):
        bounds = sample.ranges[name]
        is_integer = isinstance(_validate_value(name, bounds.low, sections), int)
        columns.append([_interpolate_range(bounds, fraction, is_integer) for fraction in column])
    return [dict(zip(names, values, strict=True)) for values in zip(*columns, strict=True)]


def _interpolate_range(bounds: SampleRange, fraction: float, is_integer: bool) -> float:
    """Return the rounded value at `fraction`, from 0 to 1, of `bounds` on its scale."""
    low, high = bounds.low, bounds.high + is_integer  # Truncation must reach the upper bound.
    if bounds.scale == "log":
        value = low * (high / low) ** fraction
        magnitude = min(value, high - low)
    else:
        value, magnitude = low + fraction * (high - low), high - low
    if is_integer:
        return int(value)
    return min(max(round(value, SAMPLE_DIGITS - math.ceil(math.log10(magnitude))), low), high)


def _validate_value(
    setting: str, value: Any, sections: SectionModels, directory: Path | None = None
) -> Any:
    """Validate `value` against the field named `setting`, and return it as JSON data."""
    field, parameter = split_parameter_name(setting)
    section, dot, key = (get_axis_name(field) or field).rpartition(".")
    model = sections.get(section + dot)
    # The workflow declares the file of volume frames for all cases or for none.
    if not model or key not in model.model_fields or key == "volume_frames":
        raise ValueError(
            f"{setting} is not a setting that can vary{_suggest_setting(setting, sections)}"
        )
    adapter = _PARAMETER_ADAPTER if parameter else _get_type_adapter(model, key)
    try:
        return adapter.dump_python(adapter.validate_python(value, context=directory), mode="json")
    except ValidationError as error:
        reason = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise ValueError(f"{setting}: {reason[0].lower()}{reason[1:]}, not {value!r:.80}") from None


@cache
def _get_type_adapter(model: type[Settings], key: str) -> TypeAdapter:
    return TypeAdapter(model.model_fields[key].rebuild_annotation())


def _suggest_setting(setting: str, sections: SectionModels) -> str:
    prefix_by_key = {
        key: prefix for prefix in reversed(sections) for key in sections[prefix].model_fields
    }
    matches = get_close_matches(
        setting.rpartition(".")[2], prefix_by_key.keys() - {"volume_frames"}, n=1
    )
    return f"; did you mean {prefix_by_key[matches[0]]}{matches[0]}?" if matches else ""


def _get_sort_key(value: Any) -> tuple:
    """Order numbers by value, before all other values."""
    return (0, value) if isinstance(value, int | float) else (1, repr(value))
