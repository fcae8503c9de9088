"""The interface between networks and the training loop, and the layers that networks share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cache
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from foldcast.config.training import TrainingSettings
from foldcast.learning.data.graphs import SurfaceGraph
from foldcast.learning.models.latent_space import LatentSpace
from foldcast.learning.protocols import CurvatureEstimate
from foldcast.library.trajectory import Trajectory
from foldcast.surface.mesh import Surface


class Network(nn.Module, ABC):
    """A trainable model that also defines its training examples and its loss.

    A subclass adds the method of one task's protocol in `learning.protocols`.
    """

    settings: TrainingSettings
    patches_per_frame = 4
    """The examples that amortise the cost of reading one frame and of simulating its scan."""
    echo_factor = 1
    """Data echoing: the uses of each example, for networks whose examples cost more than a step."""
    max_gradient_norm = 1.0
    """Gradients are clipped to this norm. Infinity disables the clipping."""

    def __init__(self, settings: TrainingSettings) -> None:
        super().__init__()
        self.settings = settings

    @abstractmethod
    def sample_examples(
        self, trajectory: Trajectory, count: int, rng: np.random.Generator, *, noisy: bool
    ) -> Iterator[SurfaceGraph]:
        """Yield `count` graphs with targets, from one random frame of `trajectory`.

        `noisy` enables the noise that is used in training but not in validation.
        """

    @abstractmethod
    def compute_losses(self, batch: SurfaceGraph) -> tuple[Tensor, Tensor]:
        """Return the loss to minimise on `batch`, and the error that selects the best weights."""

    def calibrate_scales(self, batch: SurfaceGraph) -> None:
        """Set any normalisation buffers from `batch`, the first training examples."""

    @property
    def device(self) -> torch.device:
        """The device of the parameters."""
        return next(self.parameters()).device


class LatentNetwork(Network):
    """A network that also returns a descriptor of its input, for the latent distance."""

    latent_space: LatentSpace
    """Fitted when training ends."""
    latent_margin = 1.5
    """The out-of-distribution threshold over the largest training distance; a margin for scans."""

    @abstractmethod
    def compute_descriptor(self, scan: Surface, thickness_mm: float) -> NDArray:
        """Return the pooled latent features (D,) of `scan`, with a cortex of `thickness_mm`."""

    @abstractmethod
    def sample_training_descriptor(
        self, trajectory: Trajectory, rng: np.random.Generator
    ) -> NDArray:
        """Return the descriptor (D,) of a random whole frame, augmented but without noise."""

    @staticmethod
    def pool_features(latent: Tensor, surface: Surface) -> NDArray[np.float64]:
        """Return the area-weighted mean and standard deviation of `latent` (V, C), as (2 C,)."""
        weights = torch.from_numpy(surface.vertex_areas / surface.area).to(latent)
        mean = weights @ latent
        return torch.cat([mean, (weights @ (latent - mean).square()).sqrt()]).double().cpu().numpy()


class CurvatureModel(LatentNetwork):
    """A curvature network. Its `forward` maps a graph to latent features, (V, C)."""

    @abstractmethod
    def estimate_curvature(self, surface: Surface) -> CurvatureEstimate:
        """Predict H in 1/mm and K in 1/mm² at each vertex of `surface`."""

    def compute_descriptor(self, scan: Surface, thickness_mm: float) -> NDArray:
        """Return the descriptor of `scan`. Curvature networks ignore `thickness_mm`."""
        return self.estimate_curvature(scan).descriptor


def build_mlp(*widths: int) -> nn.Sequential:
    """Build a multilayer perceptron of layer `widths`, with SiLU and Kaiming initialisation."""
    layers: list[nn.Module] = []
    for fan_in, fan_out in pairwise(widths):
        linear = nn.Linear(fan_in, fan_out)
        nn.init.kaiming_normal_(linear.weight, nonlinearity="relu" if layers else "linear")
        layers += [linear, nn.SiLU()]
    return nn.Sequential(*layers[:-1])


def compute_masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """Return the mean of `values` where `mask` is true, or zero if it is false everywhere."""
    return (values * mask).sum() / mask.sum().clamp(min=1)


def sample_late_frame(first: int, last: int, rng: np.random.Generator) -> int:
    """Draw a frame in [first, last] with linearly rising probability: early ones have no folds."""
    return int(rng.integers(first, last + 1, size=2).max())


@cache
def select_device() -> torch.device:
    """Return a CUDA device if torch can run a kernel on it, and otherwise the CPU.

    `torch.cuda.is_available` is also true for GPUs that are too old for this build of torch.
    """
    if torch.cuda.is_available():
        try:
            return torch.ones(1, device="cuda").add(1).device
        except RuntimeError as error:
            print(f"using the CPU, since torch cannot run on this GPU: {error}", flush=True)
    return torch.device("cpu")
