"""The information bottleneck: mutual information of a network's input and features (Note S2).

A network is deterministic, so I(X; H) is finite only if noise is added to the features H. They are
first scaled to a total variance of one, so that their magnitude adds no information.
"""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy.special import logsumexp

from foldcast.analysis.results import AnalysisResult
from foldcast.learning.models.weights import TrainedModel
from foldcast.learning.training.batch_stream import sample_batch
from foldcast.learning.training.training_loop import FIXED_SEED

NOISE = 0.25  # standard deviation of the Gaussian noise on each feature
SAMPLE_COUNT, PATCH_COUNT = 1500, 16  # the estimate cannot exceed log2(SAMPLE_COUNT) = 10.6 bits


def estimate_mutual_information(features: NDArray, noise: float, rng: np.random.Generator) -> float:
    """Estimate I(H; H + Z) in bits for Gaussian noise Z, by Monte Carlo integration.

    The estimate is the mean log ratio of a noisy sample's density given its source to its density
    under the Gaussian mixture of all sources.

    Args:
        features: Samples of H, (N, C).
        noise: The standard deviation of Z.
        rng: The generator of Z.
    """
    sources = np.asarray(features / noise, np.float32)
    noisy = sources + rng.standard_normal(sources.shape, np.float32)
    log_densities = noisy @ sources.T - np.square(sources).sum(axis=1) / 2
    ratios = log_densities.diagonal() - logsumexp(log_densities, axis=1, b=1 / len(sources))
    return float(ratios.mean() / np.log(2))


def compute_information_curves(
    probes: Sequence[TrainedModel], cases: Sequence[Path]
) -> AnalysisResult:
    """Estimate I(X; H) at each snapshot of `probes`, and its compression from peak to end.

    `cases` must include the trajectories that the probes were trained on.
    """
    paths_by_name = {path.name: path for path in cases}
    rows = [row for probe in probes for row in _compute_information_curve(probe, paths_by_name)]
    table = pd.DataFrame(rows, columns=["model", "trained_on", "seed", "step", "bits"])
    bits = table.groupby(["model", "trained_on", "seed"]).bits
    extremes = pd.DataFrame({"peak_bits": bits.max(), "final_bits": bits.last()})
    extremes["compression"] = 1 - extremes.final_bits / extremes.peak_bits
    seeds = extremes.groupby(["model", "trained_on"])
    summary = seeds.mean().assign(deviation=seeds.compression.std(), seeds=seeds.size())
    return AnalysisResult(table, summary.reset_index())


@torch.inference_mode()
def _compute_information_curve(
    probe: TrainedModel, paths_by_name: dict[str, Path]
) -> Iterator[tuple]:
    spec = probe.metadata.spec
    paths = [paths_by_name[name] for name in probe.metadata.training_cases]
    patch_count = max(PATCH_COUNT, math.ceil(SAMPLE_COUNT / spec.settings.patch_vertices))
    batch = sample_batch(probe.network, paths, patch_count, FIXED_SEED).to(probe.network.device)
    candidates = batch.loss_mask.nonzero()[:, 0].tolist()
    indices = np.random.default_rng(0).permutation(candidates)[:SAMPLE_COUNT]
    for step, network in probe.iter_snapshots():
        latent = network(batch)[indices].cpu().numpy()
        scaled = (latent - latent.mean(axis=0)) / np.sqrt(latent.var(axis=0).sum())
        bits = estimate_mutual_information(scaled, NOISE, np.random.default_rng(0))
        yield spec.model, spec.trains_on, spec.seed, step, bits
