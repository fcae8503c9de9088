"""The `invariant` curvature network, which predicts the signed H and K of the denoised surface."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from foldcast.config.training import InvariantCurvatureSettings
from foldcast.learning.data.graphs import (
    SurfaceGraph,
    as_tensor,
    compute_curvature_scales,
    compute_mean_edge_length,
)
from foldcast.learning.data.local_frames import (
    BAND_COUNT,
    FEATURE_COUNT,
    FINE_BAND_COUNT,
    build_band_graph,
)
from foldcast.learning.data.mesh_augmentation import (
    PatchSource,
    sample_ellipsoid_source,
    sample_patch_source,
)
from foldcast.learning.data.patches import add_vertex_noise, remove_unused_vertices, sample_patch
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
from foldcast.surface.topology import extract_submesh, label_components

MESSAGE_WIDTH = 18  # channels that a vertex sends to its neighbours
CLEAN_PROBABILITY, ELLIPSOID_PROBABILITY = 0.25, 0.04
TOTAL_WEIGHT = 6.0  # of the error in |H| + |K|, which the signed errors alone underestimate
GAUSSIAN_WEIGHT = 0.1  # of the relative error in K
# The offsets are in curvature times edge length. Above a loss's offset, its error is relative.
LOSS_OFFSET, GAUSSIAN_LOSS_OFFSET = 0.1, 0.02
BAND_LOG_OFFSET = 1e-5
MIN_COMPONENT_VERTICES = 100  # the bands' smoothing shrinks a smaller component to a point


class InvariantCurvature(CurvatureModel):
    """Message passing on invariant features, which predicts weights for each vertex's bands."""

    settings: InvariantCurvatureSettings
    patches_per_frame, echo_factor = 12, 3

    def __init__(self, settings: InvariantCurvatureSettings) -> None:
        super().__init__(settings)
        width = settings.width
        self.encoder = build_mlp(FEATURE_COUNT, width, width)
        self.senders = nn.ModuleList(
            nn.Linear(width, MESSAGE_WIDTH) for _ in range(settings.layers)
        )
        self.updates = nn.ModuleList(
            build_mlp(width + MESSAGE_WIDTH, width, width) for _ in self.senders
        )
        self.head = nn.Linear(width, 2 * BAND_COUNT + 3)
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)

    def forward(self, graph: SurfaceGraph) -> Tensor:
        """Return the latent features (V, width) of a `graph` from `build_band_graph`."""
        senders, receivers = graph.edge_index
        latent = self.encoder(graph.features)
        # A third of the channels is isotropic, a third weighted along folds, a third across them.
        alignment = graph.fold_alignment
        filters = [torch.ones_like(alignment), 1 - alignment, 1 + alignment]
        weights = torch.cat(filters, dim=1).repeat_interleave(MESSAGE_WIDTH // 3, dim=1)
        degree = receivers.bincount(minlength=len(latent)).clamp(min=1)[:, None]
        for send, update in zip(self.senders, self.updates, strict=True):
            messages = send(latent)
            differences = messages.index_select(0, senders) - messages.index_select(0, receivers)
            sums = weights.new_zeros(messages.shape).index_add_(0, receivers, differences * weights)
            latent = latent + 0.5 * update(torch.cat([latent, 2 * (sums / degree)], dim=1))
        return latent

    def _decode_curvature(self, latent: Tensor, graph: SurfaceGraph) -> tuple[Tensor, Tensor]:
        """Return H and K in units of the local edge length, each (V,)."""
        raw, rest = self.head(latent).float().split(2 * BAND_COUNT, dim=1)
        fine, coarse = raw.unflatten(1, (BAND_COUNT, 2)).tensor_split([FINE_BAND_COUNT], dim=1)
        # A sigmoid gate saturates to suppress a noisy band fully, which a linear weight does not.
        weights = torch.cat([2 * (4 * fine).sigmoid(), 1 + coarse], dim=1)
        (shift, gain, bias), strength = rest.T, graph.strength[:, 0]
        mean = (weights[:, :, 0] * graph.bands[:, :, 0]).sum(dim=1) + shift * strength
        deviator = (weights[:, :, 1:] * graph.bands[:, :, 1:]).sum(dim=1)
        return mean, (1 + gain) * (mean**2 - deviator.square().sum(dim=1)) + bias * strength**2

    def estimate_curvature(self, surface: Surface) -> CurvatureEstimate:
        """Predict signed H in 1/mm and K in 1/mm² at each vertex of `surface`.

        Secondary components of under `MIN_COMPONENT_VERTICES` get the quadric fit instead, and are
        excluded from the network's input and the descriptor.
        """
        labels = label_components(surface)
        is_small = (labels > 0) & (np.bincount(labels)[labels] < MIN_COMPONENT_VERTICES)
        if not is_small.any():
            return self._run_inference(surface)
        body, kept = extract_submesh(surface, ~is_small[surface.triangles[:, 0]])
        maps, learned = np.array(compute_curvature(surface)), self._run_inference(body)
        maps[:, kept] = learned.curvature
        return CurvatureEstimate(Curvature(*maps), learned.descriptor)

    @torch.inference_mode()
    def _run_inference(self, surface: Surface) -> CurvatureEstimate:
        graph = build_band_graph(surface).to(self.device)
        latent = self(graph)
        dimensionless = torch.stack(self._decode_curvature(latent, graph))
        maps = (dimensionless / compute_curvature_scales(graph).T).double().cpu().numpy()
        # The latent features omit the bands' magnitudes, which separate planes from low curvature.
        features = torch.hstack([latent, (graph.bands.norm(dim=2) + BAND_LOG_OFFSET).log()])
        return CurvatureEstimate(Curvature(*maps), self.pool_features(features, surface))

    def compute_losses(self, batch: SurfaceGraph) -> tuple[Tensor, Tensor]:
        """Return the weighted L1 loss on `batch`, and the normalised error of signed H and K."""
        mean, gaussian = self._decode_curvature(self(batch), batch)
        true_mean, true_gaussian = batch.curvature.T
        total = mean.abs() + gaussian.abs() - batch.curvature.abs().sum(dim=1)
        signed = (mean - true_mean).abs() + (gaussian - true_gaussian).abs()
        loss = (signed + TOTAL_WEIGHT * total.abs()) / (batch.patch_curvature + LOSS_OFFSET)
        # At low curvature K is negligible in the terms above, and keeps a bias of some percent.
        gaussian_scale = (batch.patch_curvature + GAUSSIAN_LOSS_OFFSET) ** 2
        loss += GAUSSIAN_WEIGHT * (gaussian - true_gaussian).abs() / gaussian_scale
        error, mask = signed / (1 + batch.patch_curvature), batch.loss_mask
        return compute_masked_mean(loss, mask), compute_masked_mean(error, mask)

    def sample_examples(
        self, trajectory: Trajectory, count: int, rng: np.random.Generator, *, noisy: bool
    ) -> Iterator[SurfaceGraph]:
        """Yield `count` noisy patches of one frame, with the clean quadric fit as their target.

        Denoising is part of the task, so `noisy` is ignored and validation has noise too.
        """
        frame = sample_late_frame(0, len(trajectory) - 1, rng)
        frame_source = self._sample_source(trajectory, frame, rng)
        for _ in range(count):
            is_ellipsoid = rng.random() < ELLIPSOID_PROBABILITY
            source = sample_ellipsoid_source(rng) if is_ellipsoid else frame_source
            patch = sample_patch(source.reference, self.settings.patch_vertices, rng)
            surface = Surface(patch.extract_vectors(source.points), patch.triangles)
            clean = source.augment_surface(surface, rng)
            noise = (rng.random() > CLEAN_PROBABILITY) * rng.uniform(0, self.settings.noise)
            noise_mm = noise * compute_mean_edge_length(clean)
            graph = build_band_graph(add_vertex_noise(clean, noise_mm, rng))
            target = as_tensor(np.transpose(compute_curvature(clean)))
            graph.curvature = target * compute_curvature_scales(graph)
            graph.patch_curvature = graph.curvature.abs().sum(dim=1).mean().repeat(len(target))
            graph.loss_mask = torch.from_numpy(patch.loss_mask)
            yield graph

    def sample_training_descriptor(
        self, trajectory: Trajectory, rng: np.random.Generator
    ) -> NDArray:
        """Return the descriptor of a random remeshed frame of `trajectory`, or of an ellipsoid."""
        frame = int(rng.integers(len(trajectory)))
        if rng.random() < ELLIPSOID_PROBABILITY:
            source = sample_ellipsoid_source(rng)
        else:
            source = self._sample_source(trajectory, frame, rng)
        surface = remove_unused_vertices(source.points, source.reference.triangles)
        if rng.random() < 0.5:
            surface = source.augment_surface(surface, rng)
        return self.estimate_curvature(surface).descriptor

    def _sample_source(
        self, trajectory: Trajectory, frame: int, rng: np.random.Generator
    ) -> PatchSource:
        limits = self.settings.coarsening, self.settings.patch_vertices
        return sample_patch_source(trajectory, frame, *limits, rng)
