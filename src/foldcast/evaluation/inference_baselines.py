"""The baselines of the inference task: a constant, and regressions on classical measures."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from foldcast.learning.protocols import INTERVAL_PROBABILITY, MechanicsEstimate
from foldcast.library.benchmark.shapes import LabelledShape
from foldcast.surface.measures.features import SurfaceFeatures
from foldcast.surface.mesh import Surface

RIDGE_PENALTY = 1e-3  # For one sample's features. It only matters with very few shapes.
MIN_RELATIVE_DEPTH = 1e-4  # Over the root of the area. It keeps a convex shape's logarithm finite.
VERTICES_PER_SHAPE = 512  # On which the stress is fitted. A shape's vertices are in random order.


class ConstantMechanics:
    """The means of the training shapes, as a linear regression with no features.

    The ranges are conformal, from the residuals of a leave-one-group-out cross-validation.

    Args:
        shapes: The training shapes, each of area 1.
    """

    def __init__(self, shapes: Sequence[LabelledShape]) -> None:
        rows, stress_rows = [], []
        for shape in shapes:
            shape_features, vertex_features = self.compute_features(shape.surface)
            rows.append(shape_features)
            stress_rows.append(np.c_[vertex_features, shape.stress][:VERTICES_PER_SHAPE])
        features, stress_table = np.array(rows), np.vstack(stress_rows)
        targets = np.array([(np.log(shape.thickness), shape.growth) for shape in shapes])
        self._weights = _fit_ridge(features, targets)
        self._margins = _compute_margins(features, targets, [shape.group for shape in shapes])
        self._stress_weights = _fit_ridge(stress_table[:, :-1], stress_table[:, -1])

    def compute_features(self, surface: Surface) -> tuple[NDArray, NDArray]:
        """Return the regressors of `surface`, (P,), and of its vertices, (V, Q). The first is 1."""
        return np.ones(1), np.ones((len(surface.points), 1))

    def infer_mechanics(self, surface: Surface) -> MechanicsEstimate:
        """Evaluate the regressions on `surface`, in any unit."""
        scale = np.sqrt(surface.area)
        features, vertex_features = self.compute_features(
            Surface(surface.points / scale, surface.triangles)
        )
        log_thickness, growth = (features @ self._weights + np.outer([0, -1, 1], self._margins)).T
        thickness = scale * np.exp(log_thickness)
        return MechanicsEstimate(
            thickness[0],
            (thickness[1], thickness[2]),
            growth[0],
            (growth[1], growth[2]),
            vertex_features @ self._stress_weights,
        )


class RegressedMechanics(ConstantMechanics):
    """Regressions on the gyrification index, fold spacing and depth, and on curvature and depth."""

    def compute_features(self, surface: Surface) -> tuple[NDArray, NDArray]:
        """Return logarithms of the three measures, and each vertex's curvature and depth.

        The latter are in fold spacings. The curvature of a crease is unbounded, so it is
        compressed.
        """
        measures = SurfaceFeatures(surface)
        spacing, depth = measures.fold_spacing or 1.0, measures.sulcal_depth
        mean_depth = np.average(depth, weights=surface.vertex_areas) + MIN_RELATIVE_DEPTH
        curvature = np.arcsinh(spacing * measures.mean_curvature)
        return (
            np.r_[1, np.log([measures.gyrification_index, spacing, mean_depth])],
            np.column_stack([np.ones(len(depth)), curvature, depth / spacing]),
        )


def _fit_ridge(features: NDArray, targets: NDArray) -> NDArray:
    """Return the weights that map `features` (N, P) to `targets`. The first has no penalty."""
    penalty = np.diag(RIDGE_PENALTY * (np.arange(features.shape[1]) > 0))
    return np.linalg.solve(features.T @ features + penalty, features.T @ targets)


def _compute_margins(features: NDArray, targets: NDArray, groups: Sequence[str]) -> NDArray:
    """Return the half-width of the range of each column of `targets` (N, 2).

    With a single group, one shape is left out at a time. A single shape gives no width.
    """
    count = len(groups)
    folds = np.array(groups) if len(set(groups)) > 1 else np.arange(count)
    residuals = np.zeros_like(targets)
    for is_held_out in (folds == fold for fold in np.unique(folds) if count > 1):
        weights = _fit_ridge(features[~is_held_out], targets[~is_held_out])
        residuals[is_held_out] = abs(features[is_held_out] @ weights - targets[is_held_out])
    return np.sort(residuals, axis=0)[min(math.ceil((count + 1) * INTERVAL_PROBABILITY), count) - 1]
