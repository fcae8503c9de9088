"""Keep a dataset item's fields consistent with the positions that a transform gives it.

torch-geometric's spatial transforms change `pos` alone, and do not report the map that they drew.
The map is therefore recovered from the positions before and after each transform.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.transforms import Compose

from foldcast.errors import FoldcastError
from foldcast.library.stress import TENSOR_INDICES

Transform = Callable[[Data], Data]

LENGTH_EXPONENTS = {"thickness": 1, "mean_curvature": -1, "gaussian_curvature": -2}
SPATIAL_FIELDS = ("future", "rest_pos", "increments", "normals", "stress", *LENGTH_EXPONENTS)
INVARIANT_FIELDS = ("growth", "energy", "stretches", "contact_pressure")
"""Dimensionless values of a material point, which only a resampling of `pos` invalidates."""
FIT_TOLERANCE = 1e-5
"""The residual of a similarity, over the largest coordinate, that float32 rounding explains."""
MAX_NOISE_CORRELATION = 0.3
"""Displacements that correlate less than this along edges are input noise, not a deformation."""
_ROWS, _COLUMNS = [0, 1, 2, 0, 1, 0], [0, 1, 2, 1, 2, 2]


class TorchSimilarity(NamedTuple):
    """The map x -> scale * rotation @ x + translation. The rotation may include a reflection."""

    scale: Tensor
    rotation: Tensor
    translation: Tensor

    def transform_points(self, points: Tensor) -> Tensor:
        """Map float64 `points` of shape (..., 3)."""
        return self.scale * points @ self.rotation.T + self.translation

    def transform_field(self, name: str, values: Tensor) -> Tensor:
        """Map the float64 `values` of the field `name`, one of `SPATIAL_FIELDS`."""
        if name in ("future", "rest_pos"):
            return self.transform_points(values)
        if name == "increments":
            return self.scale * values @ self.rotation.T
        if name == "normals":
            return values @ self.rotation.T
        if name == "stress":
            tensors = self.rotation @ values[:, torch.tensor(TENSOR_INDICES)] @ self.rotation.T
            return tensors[:, _ROWS, _COLUMNS]
        return values * self.scale ** LENGTH_EXPONENTS[name]


def apply_transform(transform: Transform, item: Data) -> Data:
    """Apply a transform, and map each spatial field that it left unchanged as it mapped `pos`.

    Args:
        transform: Any torch-geometric transform or function. A `Compose` is applied step by step.
        item: An item of `Frames`.

    Raises:
        FoldcastError: The transform deforms or resamples `pos`, so that a field cannot follow.
    """
    if isinstance(transform, Compose):
        for step in transform.transforms:
            item = apply_transform(step, item)
        return item
    if not isinstance(item, Data) or item.pos is None:
        return transform(item)
    source = item.clone()  # A plain function may modify the item in place.
    result = transform(item)
    if not isinstance(result, Data) or result.pos is None or _is_unchanged("pos", source, result):
        return result
    stale = [name for name in SPATIAL_FIELDS if _is_unchanged(name, source, result)]
    if result.pos.shape == source.pos.shape:
        before, after = source.pos.cpu().double(), result.pos.cpu().double()
        if similarity := fit_similarity(before, after):
            for name in stale:
                mapped = similarity.transform_field(name, source[name].cpu().double())
                result[name] = mapped.to(result[name])
            if torch.det(similarity.rotation) < 0 and _is_unchanged("face", source, result):
                result.face = result.face.flip(0)  # Keep the winding outward.
            return result
        if _is_noise(after - before, source):
            return result
    else:
        stale += [name for name in INVARIANT_FIELDS if _is_unchanged(name, source, result)]
    if stale:
        raise FoldcastError(
            f"transform={transform!r} deforms or resamples `pos`, so {', '.join(stale)} would no "
            "longer match it. Fields follow rotations, reflections, translations and uniform "
            "scaling. Update them in the transform, or omit them with `fields` and `window`"
        )
    return result


def fit_similarity(before: Tensor, after: Tensor) -> TorchSimilarity | None:
    """Solve the orthogonal Procrustes problem for two (V, 3) float64 point sets.

    Returns:
        The similarity that maps `before` to `after`, without a reflection if coplanar points allow
        both, or None if there is none.
    """
    centred = before - before.mean(0)
    left, singular_values, right = torch.linalg.svd((after - after.mean(0)).T @ centred)
    scale = singular_values.sum() / centred.square().sum()
    tolerance = FIT_TOLERANCE * max(after.abs().max(), scale * before.abs().max())
    for handedness in (1, -1):
        signs = before.new_ones(3)
        signs[2] = handedness * torch.det(left @ right).sign()
        rotation = (left * signs) @ right
        similarity = TorchSimilarity(
            scale, rotation, after.mean(0) - scale * rotation @ before.mean(0)
        )
        if (similarity.transform_points(before) - after).abs().max() <= tolerance:
            return similarity
    return None


def _is_unchanged(name: str, source: Data, result: Data) -> bool:
    return name in source and name in result and torch.equal(source[name].cpu(), result[name].cpu())


def _is_noise(displacement: Tensor, item: Data) -> bool:
    """Whether the (V, 3) displacement is independent between neighbours, as `RandomJitter`'s is."""
    edges = item.edge_index if item.face is None else item.face[:2]
    if edges is None:
        return False
    first, second = displacement[edges.cpu()]
    return bool((first * second).sum().abs() < MAX_NOISE_CORRELATION * first.square().sum())
