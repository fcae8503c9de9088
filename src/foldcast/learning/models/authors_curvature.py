"""The curvature network as the paper's authors designed it in their public code.

It is a PointNet-style encoder on k nearest points, with inputs and targets in mm, unscaled.
docs/learning.md lists what is taken from their design and what is assumed.
"""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial import KDTree
from torch import Tensor, nn

from foldcast.config.training import AuthorsCurvatureSettings
from foldcast.learning.data.graphs import SurfaceGraph, as_tensor
from foldcast.learning.data.point_graphs import build_point_graph
from foldcast.learning.models.base import CurvatureModel
from foldcast.learning.models.edge_max_layer import EdgeMaxLayer
from foldcast.learning.protocols import CurvatureEstimate
from foldcast.library.trajectory import Trajectory
from foldcast.surface.measures.curvature import Curvature
from foldcast.surface.mesh import Surface

ENCODER_WIDTHS = (3, 64, 128, 256)


class AuthorsCurvature(CurvatureModel):
    """Three edge layers, with heads for |H| + |K| and the gyrification index, and a decoder.

    Args:
        settings: The optimiser's settings, k and the weights of the loss.
        vertex_input: What a sender passes besides its offset: `normal` for PT, `position` for SL,
            or None for the control. The control gets zeros, so that all three start from the same
            weights.
    """

    settings: AuthorsCurvatureSettings
    patches_per_frame, echo_factor = 16, 2
    # The chamfer term would scale the curvature head's gradient down to Adam's epsilon.
    max_gradient_norm = math.inf

    def __init__(
        self,
        settings: AuthorsCurvatureSettings,
        *,
        vertex_input: Literal["normal", "position"] | None,
    ) -> None:
        super().__init__(settings)
        self.vertex_input = vertex_input
        self.layers = nn.ModuleList(EdgeMaxLayer(*pair) for pair in pairwise(ENCODER_WIDTHS))
        self.curvature_head = _build_relu_mlp(256, 128, 1)
        self.gyrification_head = nn.Linear(256, 1)
        self.code_head = nn.Linear(256, 512)
        self.decoder = _build_relu_mlp(512, 512, 256, 128, 32, 3)

    def forward(self, graph: SurfaceGraph) -> Tensor:
        """Return the latent features (N, 256) at the targets of a `build_point_graph` graph.

        Each layer runs only on the vertices that the next one reads.
        """
        position = graph.position
        features = getattr(graph, self.vertex_input) if self.vertex_input else 0 * position
        for max_hops, layer in zip(range(len(self.layers))[::-1], self.layers, strict=True):
            is_receiver = graph.hops <= max_hops
            senders = graph.neighbour_index.T[is_receiver]
            feature_rows = (graph.hops <= max_hops + 1).cumsum(0) - 1
            offsets = position[senders] - position[is_receiver][:, None]
            features = layer(features, feature_rows[senders], offsets)
        return features

    @torch.inference_mode()
    def estimate_curvature(self, surface: Surface) -> CurvatureEstimate:
        """Predict |H| + |K| at each vertex of `surface`. The sum is returned as H, with K zero."""
        vertices = np.arange(len(surface.points))
        graph = self._build_graph(KDTree(surface.points), surface.vertex_normals, vertices)
        latent = self(graph.to(self.device))
        total = self.curvature_head(latent)[:, 0].double().cpu().numpy()
        return CurvatureEstimate(
            Curvature(total, np.zeros_like(total)), self.pool_features(latent, surface)
        )

    def compute_losses(self, batch: SurfaceGraph) -> tuple[Tensor, Tensor]:
        """Return the sum of the three weighted squared errors, and the absolute curvature error."""
        latent, is_target = self(batch), batch.hops == 0
        residuals = self.curvature_head(latent)[:, 0].float() - batch.curvature
        loss, sizes = residuals.square().mean(), batch.batch[is_target].bincount().tolist()
        if weight := self.settings.gyrification_weight:
            values = self.gyrification_head(latent)[:, 0].float().split(sizes)
            errors = map(
                estimate_pooled_error, values, batch.gyrification, batch.frame_size, strict=True
            )
            loss = loss + weight * (torch.stack(list(errors)) * batch.is_closed).mean()
        if weight := self.settings.chamfer_weight:
            decoded = self.decoder(self.code_head(latent)).float().split(sizes)
            targets = batch.position[is_target].split(sizes)
            distances = map(estimate_chamfer_distance, decoded, targets, batch.tree, strict=True)
            loss = loss + weight * torch.stack(list(distances)).mean()
        return loss, residuals.abs().mean()

    def sample_examples(
        self, trajectory: Trajectory, count: int, rng: np.random.Generator, *, noisy: bool
    ) -> Iterator[SurfaceGraph]:
        """Yield `count` uniform samples of the vertices of one whole frame. `noisy` is ignored."""
        frame = int(rng.integers(len(trajectory)))
        tree = KDTree(trajectory.points(frame), balanced_tree=False)
        normals = trajectory.field("normals", frame)
        fields = (trajectory.field(f"{name}_curvature", frame) for name in Curvature._fields)
        total = sum(map(np.abs, fields), start=np.zeros(tree.n))
        for _ in range(count):
            targets = rng.choice(tree.n, min(self.settings.patch_vertices, tree.n), replace=False)
            graph = self._build_graph(tree, normals, targets)
            graph.tree, graph.frame_size = tree, torch.tensor([tree.n])
            graph.curvature = as_tensor(total[targets])
            graph.loss_mask = torch.ones(len(targets), dtype=torch.bool)
            graph.gyrification = as_tensor(trajectory.scalars["gyrification_index"][[frame]])
            graph.is_closed = torch.tensor([trajectory.is_closed])
            yield graph

    def sample_training_descriptor(
        self, trajectory: Trajectory, rng: np.random.Generator
    ) -> NDArray:
        """Return the descriptor of a random frame of `trajectory`."""
        surface = trajectory.surface(int(rng.integers(len(trajectory))))
        return self.estimate_curvature(surface).descriptor

    def _build_graph(self, tree: KDTree, normals: NDArray, targets: NDArray) -> SurfaceGraph:
        return build_point_graph(tree, normals, targets, self.settings.neighbours, len(self.layers))


def estimate_pooled_error(values: Tensor, truth: Tensor, vertex_count: Tensor) -> Tensor:
    """Estimate, without bias, the squared error of a mean over all vertices of a frame.

    Args:
        values: The per-vertex outputs at N vertices drawn without replacement, (N,).
        truth: The target of the mean.
        vertex_count: The number of vertices of the frame.
    """
    sampling_variance = values.var() * (1 / len(values) - 1 / vertex_count)
    return (values.mean() - truth).square() - sampling_variance


def estimate_chamfer_distance(decoded: Tensor, sampled: Tensor, frame: KDTree) -> Tensor:
    """Return the sum of the mean squared distances in mm² to the frame, and from its sample.

    The first term is unbiased. The second is exact if `sampled` is the whole frame, and otherwise
    too large on average, since fewer decoded points leave wider gaps.

    Args:
        decoded: The points decoded at N vertices, (N, 3).
        sampled: The true positions of those vertices, (N, 3).
        frame: All true positions.
    """
    points = decoded.detach().nan_to_num().cpu().numpy()  # the trainer reports a non-finite loss
    closest = as_tensor(frame.data[frame.query(points)[1]]).to(decoded.device)
    covering = decoded[KDTree(points).query(sampled.cpu().numpy())[1]]
    return ((decoded - closest).square() + (covering - sampled).square()).sum(dim=1).mean()


def _build_relu_mlp(*widths: int) -> nn.Sequential:
    """Build a multilayer perceptron of layer `widths`, with ReLU and torch's initialisation."""
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])
