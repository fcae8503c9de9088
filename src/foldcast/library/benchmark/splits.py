"""The frozen splits of a benchmark: a case keeps its split, whatever cases are added later."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal

import pandas as pd
from pydantic import TypeAdapter, ValidationError

from foldcast.config.benchmark import ExportSettings
from foldcast.config.case import parse_case_label
from foldcast.errors import FoldcastError
from foldcast.library.selection import match_cases
from foldcast.library.split import format_group_key
from foldcast.library.trajectory import Trajectory

Part = Literal["train", "validation", "test"]
TEST_FRACTION = VALIDATION_FRACTION = 0.15
OOD_PREFIX = "ood_"
FILE_DOMAINS = ("scan", "mesh")
RECORD_NAME = "splits.json"
_PRIORITY: tuple[Part, ...] = ("train", "test", "validation")


def identify_group(trajectory: Trajectory) -> str:
    """Return the key of the cases that fold like `trajectory`, and so must share its split.

    A scan's own shape sets its folds, whatever its thickness and seed. Without an imperfection,
    the mesh sets them, whatever the seed.
    """
    if trajectory.domain in FILE_DOMAINS:
        return parse_case_label(trajectory.path)
    if not trajectory.spec.imperfection:
        return f"{trajectory.thickness_mm} smooth"
    return format_group_key(trajectory.parameters)


def assign_splits(
    cases: pd.DataFrame, settings: ExportSettings, recorded: Mapping[str, Part]
) -> tuple[pd.Series, dict[str, Part]]:
    """Assign each case to a split.

    Args:
        cases: The library's rows, with the columns `domain` and `group`.
        settings: The definitions of the out-of-distribution splits.
        recorded: The part of each group in earlier exports, which it keeps.

    Returns:
        Each case's split, and `recorded` with the new groups. The split is missing for a case that
        is held out by its parameters, but whose group is in `train` or `validation`.

    Raises:
        FoldcastError: No case is left to train on.
    """
    has_training_shape = cases["domain"].isin(settings.training_shapes)
    splits = (OOD_PREFIX + cases["domain"]).mask(has_training_shape)
    for name, where in settings.out_of_distribution.items():
        splits[splits.isna() & match_cases(cases, where)] = OOD_PREFIX + name
    is_in_distribution = splits.isna()
    if not is_in_distribution.any():
        raise FoldcastError(
            "no case is left to train on: each is held out by benchmark.out_of_distribution, or "
            f"has a domain outside benchmark.training_shapes={list(settings.training_shapes)}"
        )
    is_held_out = has_training_shape & ~is_in_distribution
    parts: dict[str, Part] = dict.fromkeys(cases["group"][is_held_out], "test")
    parts |= recorded
    parts |= assign_groups(cases["group"][is_in_distribution], recorded)
    case_parts = cases["group"].map(parts)
    splits = splits.mask(is_in_distribution, case_parts).mask(is_held_out & (case_parts != "test"))
    return splits, dict(sorted(parts.items()))


def assign_groups(keys: Iterable[str], recorded: Mapping[str, Part]) -> dict[str, Part]:
    """Return the part of each group in `keys`: the `recorded` one, or else one by its key's hash.

    The hash may leave a part of a small library empty. The new group nearest to that part then
    moves into it, unless this would empty a part that comes earlier in `_PRIORITY`.
    """
    positions = {key: _hash_to_fraction(key) for key in keys}
    parts = {key: recorded.get(key) or _get_part(position) for key, position in positions.items()}
    for index, part in enumerate(_PRIORITY):
        sizes = Counter(parts.values())
        movable = [
            key
            for key in positions.keys() - recorded.keys()
            if sizes[parts[key]] > 1 or parts[key] in _PRIORITY[index:]
        ]
        if movable and not sizes[part]:
            parts[(max if part == "train" else min)(movable, key=positions.__getitem__)] = part
    return parts


def read_split_records(paths: Iterable[Path]) -> dict[str, Part]:
    """Merge those of the records `paths` that exist.

    Raises:
        FoldcastError: One is damaged, or two give a group different parts.
    """
    merged: dict[str, Part] = {}
    for path in filter(Path.is_file, paths):
        try:
            parts = TypeAdapter(dict[str, Part]).validate_json(path.read_bytes())
        except (OSError, ValidationError) as error:
            raise FoldcastError(
                f"{path} is no readable record of splits: restore it, or delete it to start anew"
            ) from error
        if conflicts := [key for key, part in parts.items() if merged.get(key, part) != part]:
            raise FoldcastError(
                f"{path} puts the group '{conflicts[0]}' in {parts[conflicts[0]]}, but this "
                f"library was exported with it in {merged[conflicts[0]]}: choose another -o"
            )
        merged |= parts
    return merged


def _hash_to_fraction(key: str) -> float:
    return int.from_bytes(hashlib.sha256(key.encode()).digest()) / 2**256


def _get_part(position: float) -> Part:
    if position < TEST_FRACTION:
        return "test"
    return "validation" if position < TEST_FRACTION + VALIDATION_FRACTION else "train"
