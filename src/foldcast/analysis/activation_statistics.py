"""Statistics of a curvature network's weights and activations (the paper's equations 11 to 14)."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from torch import Tensor, nn

from foldcast.analysis.results import AnalysisResult
from foldcast.learning.models.base import CurvatureModel
from foldcast.learning.models.weights import TrainedModel
from foldcast.surface.mesh import Surface


def compute_weight_statistics(probes: Sequence[TrainedModel]) -> AnalysisResult:
    """Correlate the layers' weight moments between training on spheres and on ellipsoids.

    Args:
        probes: Short trainings on both shapes. Those of one seed have the same initial weights.
    """
    rows = []
    for probe in probes:
        spec = probe.metadata.spec
        states = {spec.trains_on: probe.network, "untrained": next(probe.iter_snapshots())[1]}
        for shapes, network in states.items():
            rows += [
                (spec.model, spec.seed, shapes, *moments)
                for moments in compute_layer_moments(network)
            ]
    keys = ["model", "seed", "trained_on", "layer"]
    table = pd.DataFrame(rows, columns=[*keys, "mean", "variance"]).drop_duplicates(keys)
    seeds = table.groupby(["model", "seed"]).apply(_compute_weight_correlations).groupby("model")
    return AnalysisResult(
        table, seeds.mean().assign(deviation=seeds.mean_change_correlation.std()).reset_index()
    )


def compute_layer_moments(network: nn.Module) -> Iterator[tuple[int, float, float]]:
    """Yield each linear layer's number, from 1, and the mean and variance of weight plus bias."""
    layers = (module for module in network.modules() if isinstance(module, nn.Linear))
    for number, layer in enumerate(layers, start=1):
        strengths = (layer.weight + layer.bias[:, None]).detach()
        yield number, strengths.mean().item(), strengths.var(correction=0).item()


def _compute_weight_correlations(rows: pd.DataFrame) -> pd.Series:
    """Correlate the moments and their changes, since a shared initialisation inflates the first."""
    correlations: dict[str, float] = {}
    for moment in ("mean", "variance"):
        by_shape = rows.pivot(index="layer", columns="trained_on", values=moment)
        changes = by_shape.drop(columns="untrained").sub(by_shape.untrained, axis="index")
        correlations |= {
            f"{moment}_correlation": by_shape.spheres.corr(by_shape.ellipsoids),
            f"{moment}_correlation_untrained": by_shape.spheres.corr(by_shape.untrained),
            f"{moment}_change_correlation": changes.spheres.corr(changes.ellipsoids),
        }
    return pd.Series(correlations)


def compute_activation_statistics(
    models: Sequence[TrainedModel], spheres: Sequence[Surface], brains: Sequence[Surface]
) -> AnalysisResult:
    """Compare the mean activations of each curvature network on `spheres` and on `brains`."""
    rows = []
    for model in models:
        if isinstance(network := model.network, CurvatureModel):
            means = (compute_mean_activations(network, surfaces) for surfaces in (spheres, brains))
            for layer, pair in enumerate(zip(*means, strict=True), start=1):
                key = (model.metadata.spec.model, model.metadata.spec.seed, layer)
                rows += [
                    (*key, neuron, *activations)
                    for neuron, activations in enumerate(zip(*pair, strict=True))
                ]
    table = pd.DataFrame(rows, columns=["model", "seed", "layer", "neuron", "spheres", "brains"])
    layers = table.groupby(["model", "seed", "layer"]).apply(_compare_activations)
    seeds = layers.groupby(["model", "seed"]).mean().groupby("model")
    return AnalysisResult(
        table, seeds.mean().join(seeds.std().add_suffix("_deviation")).reset_index()
    )


def compute_mean_activations(network: CurvatureModel, surfaces: Iterable[Surface]) -> list[NDArray]:
    """Return the mean activation of each neuron of `network` over `surfaces`, by forward hooks.

    Returns:
        An array (C,) for each hidden layer that curvature estimation evaluates.
    """
    means_by_layer: dict[int, list[NDArray]] = {}

    def record_activation(number: int, layer: nn.Module, inputs: object, output: Tensor) -> None:
        means_by_layer.setdefault(number, []).append(output.mean(dim=0).cpu().numpy())

    with ExitStack() as hooks:
        for number, layer in enumerate(network.modules()):
            if isinstance(layer, nn.SiLU | nn.ReLU):
                hooks.enter_context(layer.register_forward_hook(partial(record_activation, number)))
        for surface in surfaces:
            network.estimate_curvature(surface)
    return [np.mean(means, axis=0) for means in means_by_layer.values()]


def _compare_activations(rows: pd.DataFrame) -> pd.Series:
    difference = np.linalg.norm(rows.brains - rows.spheres) / np.linalg.norm(rows.spheres)
    return pd.Series({"correlation": rows.spheres.corr(rows.brains), "difference": difference})
