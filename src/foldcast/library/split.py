"""The group split of cases into training, validation and test sets.

The workflow imports this module, so it must not import torch or pandas.
"""

import hashlib
from collections.abc import Container, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

PARTS = ("train", "validation", "test")


def format_group_key(parameters: Mapping[str, Any]) -> str:
    """Return the key of the cases that share the imperfection of a trajectory's `parameters`."""
    thickness = parameters.get("imperfection_thickness") or parameters["mesh"]["thickness_mm"]
    return f"{float(thickness)} {parameters['seed']}"


def split_groups[Item](
    groups: Mapping[str, Sequence[Item]], part_sizes: Sequence[int], deferred: Container[str] = ()
) -> list[list[Item]]:
    """Divide items into parts, keeping each group within one part.

    The groups are shuffled by sorting on the SHA-256 of their keys, so the result depends on
    neither their order nor a random generator. Stored weights and users' seeds rely on this order.

    Args:
        groups: The items of each group, by key. To seed the shuffle, put the seed in the keys.
        part_sizes: The number of groups in each part.
        deferred: The keys of groups that are sorted after all others, into the last parts.

    Returns:
        The items of each part.
    """
    keys = sorted(groups, key=lambda key: (key in deferred, hashlib.sha256(key.encode()).digest()))
    return [
        [item for key in keys[start:stop] for item in groups[key]]
        for start, stop in pairwise(accumulate(part_sizes, initial=0))
    ]


def compute_part_sizes(fractions: Sequence[float], group_count: int) -> list[int]:
    """Apportion `group_count` groups to `fractions` by largest deficit, at least one to each."""
    sizes = [1] * len(fractions)
    for _ in range(group_count - len(fractions)):
        deficits = [f * group_count - size for f, size in zip(fractions, sizes, strict=True)]
        sizes[deficits.index(max(deficits))] += 1
    return sizes
