"""The paper's encoder-decoder for curvature (its Methods and Figure S4)."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import silu
from torch_geometric.nn import global_mean_pool
from torch_geometric.utils import scatter

from foldcast.config.training import CurvatureSettings
from foldcast.learning.data.graphs import (
    SurfaceGraph,
    as_tensor,
    build_curvature_graph,
    compute_curvature_scales,
    standardise_points,
)
from foldcast.learning.data.patches import coarsen_randomly, remove_unused_vertices, sample_patch
from foldcast.learning.models.base import (
    CurvatureModel,
    build_mlp,
    compute_masked_mean,
    sample_late_frame,
)
from foldcast.learning.protocols import CurvatureEstimate
from foldcast.library.trajectory import Trajectory
from foldcast.surface.measures.curvature import Curvature, compute_curvature
from foldcast.surface.mesh import Surface

DECODER_STRIDE = 16  # the decoder costs twice the encoder, so its loss is sampled
# Curvature depends on the differences along edges, so they get larger gains than the values.
VALUE_GAIN, OFFSET_GAIN, NORMAL_DIFFERENCE_GAIN = 0.2, 2.0, 5.0


class PaperCurvature(CurvatureModel):
    """Blocks of 64, 128 and 256 channels, with heads for curvature, gyrification and a decoder.

    `uses_normals` is true for the model `pt`, and false for its control `sl`.
    """

    settings: CurvatureSettings

    def __init__(self, settings: CurvatureSettings, *, uses_normals: bool) -> None:
        super().__init__(settings)
        self.uses_normals = uses_normals
        features = 6 if uses_normals else 3
        self.edge_block = build_mlp(2 * features, 64, 64)
        self.vertex_blocks = nn.ModuleList(
            [build_mlp(2 * 64, 128, 128), build_mlp(2 * 128, 256, 256)]
        )
        self.curvature_head = nn.Linear(256, 2)
        self.gyrification_head = nn.Linear(256, 1)
        self.code_head = nn.Linear(256, 512)
        self.decoder = build_mlp(512, 512, 256, 128, 32, 3)

    def forward(self, graph: SurfaceGraph) -> Tensor:
        """Return the latent features (V, 256) of a `graph` from `build_curvature_graph`."""
        senders, receivers = graph.edge_index
        inputs = [VALUE_GAIN * graph.coordinates[receivers], OFFSET_GAIN * graph.offset]
        if self.uses_normals:
            normal = graph.normal[receivers]
            inputs += [
                VALUE_GAIN * normal,
                NORMAL_DIFFERENCE_GAIN * (graph.normal[senders] - normal),
            ]
        # Only the hidden layer needs both ends of an edge; the rest runs once per vertex.
        hidden = self.edge_block[:-1](torch.cat(inputs, dim=1))
        latent = self.edge_block[-1](scatter(hidden, receivers, 0, graph.num_nodes, "max"))
        for block in self.vertex_blocks:
            aggregated = scatter(latent.index_select(0, senders), receivers, 0, len(latent), "mean")
            latent = block(torch.cat([latent, aggregated], dim=1))
        return silu(latent)

    @torch.inference_mode()
    def estimate_curvature(self, surface: Surface) -> CurvatureEstimate:
        """Predict |H| in 1/mm and |K| in 1/mm² at each vertex of `surface`."""
        graph = build_curvature_graph(surface).to(self.device)
        latent = self(graph)
        magnitudes = self.curvature_head(latent).clamp(min=0) / compute_curvature_scales(graph)
        return CurvatureEstimate(
            Curvature(*magnitudes.T.double().cpu().numpy()), self.pool_features(latent, surface)
        )

    def compute_losses(self, batch: SurfaceGraph) -> tuple[Tensor, Tensor]:
        """Return the weighted sum of the three heads' L1 errors, and the curvature error alone."""
        latent = self(batch)
        local = (self.curvature_head(latent) - batch.curvature).abs().sum(dim=1)
        error = compute_masked_mean(local, batch.loss_mask)
        index = 1 + global_mean_pool(self.gyrification_head(latent).float(), batch.batch)[:, 0]
        gyrification = compute_masked_mean((index - batch.gyrification).abs(), batch.is_closed)
        decoded = self.decoder(self.code_head(latent[::DECODER_STRIDE]))
        coordinates = (decoded - batch.coordinates[::DECODER_STRIDE]).abs().mean()
        loss = (
            error
            + self.settings.gyrification_weight * gyrification
            + self.settings.coordinate_weight * coordinates
        )
        return loss, error

    def sample_examples(
        self, trajectory: Trajectory, count: int, rng: np.random.Generator, *, noisy: bool
    ) -> Iterator[SurfaceGraph]:
        """Yield `count` patches of one remeshed frame, with their targets. `noisy` is ignored."""
        frame, reference, points = self._sample_frame(trajectory, rng)
        coordinates = standardise_points(points)
        for _ in range(count):
            patch = sample_patch(reference, self.settings.patch_vertices, rng)
            surface = Surface(patch.extract_vectors(points), patch.triangles)
            graph = build_curvature_graph(surface, patch.extract_vectors(coordinates))
            graph.curvature = as_tensor(
                np.abs(compute_curvature(surface)).T
            ) * compute_curvature_scales(graph)
            graph.loss_mask = torch.from_numpy(patch.loss_mask)
            graph.gyrification = as_tensor(trajectory.scalars["gyrification_index"][[frame]])
            graph.is_closed = torch.tensor([trajectory.is_closed])
            yield graph

    def sample_training_descriptor(
        self, trajectory: Trajectory, rng: np.random.Generator
    ) -> NDArray:
        """Return the descriptor of a random remeshed frame of `trajectory`."""
        _, reference, points = self._sample_frame(trajectory, rng)
        return self.estimate_curvature(
            remove_unused_vertices(points, reference.triangles)
        ).descriptor

    def _sample_frame(
        self, trajectory: Trajectory, rng: np.random.Generator
    ) -> tuple[int, Surface, NDArray]:
        frame = sample_late_frame(0, len(trajectory) - 1, rng)
        limits = self.settings.coarsening, self.settings.patch_vertices
        return frame, *coarsen_randomly(
            trajectory.surface(0), trajectory.points(frame), *limits, rng
        )
