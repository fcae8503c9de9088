"""The paper's forecaster: a MeshGraphNet that decodes accelerations, and its rollout."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import silu
from torch_geometric.utils import scatter

from foldcast.config.training import ForecastSettings
from foldcast.learning.data.graphs import (
    SurfaceGraph,
    as_tensor,
    build_forecast_graph,
    compute_mean_edge_length,
)
from foldcast.learning.data.patches import sample_patch
from foldcast.learning.models.base import (
    LatentNetwork,
    build_mlp,
    compute_masked_mean,
    sample_late_frame,
)
from foldcast.learning.protocols import ForecastRequest, ForecastStep
from foldcast.library.resampling import count_frames_per_step
from foldcast.library.trajectory import Trajectory
from foldcast.surface.mesh import Surface


class MessagePassingBlock(nn.Module):
    """A residual update of the edges and then of the vertices, both with `width` channels."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.from_edge = nn.Linear(width, width)
        self.from_sender = nn.Linear(width, width, bias=False)
        self.from_receiver = nn.Linear(width, width, bias=False)
        self.edge_output = nn.Linear(width, width)
        self.vertex_update = build_mlp(2 * width, 2 * width, width)

    def forward(self, vertices: Tensor, edges: Tensor, edge_index: Tensor) -> tuple[Tensor, Tensor]:
        """Update `vertices` (V, width) and `edges` (E, width) over `edge_index` (2, E)."""
        senders, receivers = edge_index
        # A linear layer on [edge, sender, receiver], with the vertex parts done once per vertex.
        hidden = (
            self.from_edge(edges)
            + self.from_sender(vertices).index_select(0, senders)
            + self.from_receiver(vertices).index_select(0, receivers)
        )
        edges = edges + self.edge_output(silu(hidden))
        received = scatter(edges, receivers, 0, len(vertices), "mean")
        return vertices + 0.5 * self.vertex_update(torch.cat([vertices, received], dim=1)), edges


class PaperForecaster(LatentNetwork):
    """An encode-process-decode network on mesh and contact edges, which predicts accelerations.

    `uses_normals` is true for the model `pt`, and false for its control `sl`.
    """

    settings: ForecastSettings
    vertex_scale: Tensor
    edge_scale: Tensor
    acceleration_scale: Tensor

    def __init__(self, settings: ForecastSettings, *, uses_normals: bool) -> None:
        super().__init__(settings)
        self.uses_normals = uses_normals
        width, vertex_features, edge_features = settings.width, 9 if uses_normals else 6, 12
        self.vertex_encoder = build_mlp(vertex_features, 2 * width, width)
        self.edge_encoder = build_mlp(edge_features, width, width)
        self.blocks = nn.ModuleList(MessagePassingBlock(width) for _ in range(settings.layers))
        self.decoder = build_mlp(width, 2 * width, 3)
        for parameter in self.decoder[-1].parameters():
            nn.init.zeros_(parameter)  # training starts from constant velocity
        self.register_buffer("vertex_scale", torch.ones(vertex_features))
        self.register_buffer("edge_scale", torch.ones(edge_features))
        self.register_buffer("acceleration_scale", torch.ones(()))

    def forward(self, graph: SurfaceGraph) -> Tensor:
        """Return the latent features (V, width) of a `graph` from `build_forecast_graph`."""
        vertices = self.vertex_encoder(self._get_vertex_features(graph) / self.vertex_scale)
        edges = self.edge_encoder(graph.geometry / self.edge_scale)
        for block in self.blocks:
            vertices, edges = block(vertices, edges, graph.edge_index)
        return vertices

    def decode_acceleration(self, latent: Tensor) -> Tensor:
        """Map `latent` (V, width) to accelerations (V, 3) in reference edge lengths per step²."""
        return self.decoder(latent).float() * self.acceleration_scale

    @property
    def growth_step(self) -> float:
        """The excess growth in one step."""
        return self.settings.growth_step

    def forecast(self, request: ForecastRequest) -> Iterator[ForecastStep]:
        """Yield the rollout from the last two surfaces and the rest shape of `request`."""
        points = request.previous_points, request.surface.points
        return self.iter_rollout(request.rest_surface, *points, request.step_count)

    @torch.inference_mode()
    def iter_rollout(
        self, reference: Surface, previous: NDArray, current: NDArray, steps: int
    ) -> Iterator[ForecastStep]:
        """Yield an autoregressive rollout, by Verlet integration of the predicted accelerations.

        Args:
            reference: The mesh in its reference configuration.
            previous, current: Its positions in mm at two successive steps, each (V, 3).
            steps: The number of predictions.
        """
        for _ in range(steps):
            graph = build_forecast_graph(reference, previous, current).to(self.device)
            latent = self(graph)
            acceleration = (self.decode_acceleration(latent) * graph.length).cpu().numpy()
            previous, current = current, 2 * current - previous + acceleration
            yield ForecastStep(current, self.pool_features(latent, reference))

    def compute_descriptor(self, scan: Surface, thickness_mm: float) -> NDArray:
        """Return the descriptor of `scan` at rest. `thickness_mm` is ignored."""
        return next(self.iter_rollout(scan, scan.points, scan.points, 1)).descriptor

    def sample_training_descriptor(
        self, trajectory: Trajectory, rng: np.random.Generator
    ) -> NDArray:
        """Return the descriptor of a random frame of `trajectory`, with its true velocity."""
        stride = count_frames_per_step(trajectory, self.settings.growth_step)
        inputs = read_input_frames(trajectory, int(rng.integers(len(trajectory) - stride)), stride)
        return next(self.iter_rollout(trajectory.surface(0), *inputs, 1)).descriptor

    def calibrate_scales(self, batch: SurfaceGraph) -> None:
        """Set the scales of the inputs and the output to their root mean squares in `batch`."""
        self.vertex_scale.copy_(_compute_rms(self._get_vertex_features(batch)))
        self.edge_scale[:-1] = _compute_rms(batch.geometry[:, :-1])  # the last is a flag
        self.acceleration_scale.copy_(_compute_rms(batch.acceleration.ravel()))

    def compute_losses(self, batch: SurfaceGraph) -> tuple[Tensor, Tensor]:
        """Return the mean acceleration error on `batch`, normalised and in edge lengths."""
        residuals = self.decode_acceleration(self(batch)) - batch.acceleration
        error = compute_masked_mean(residuals.norm(dim=1), batch.loss_mask)
        return error / self.acceleration_scale, error

    def sample_examples(
        self, trajectory: Trajectory, count: int, rng: np.random.Generator, *, noisy: bool
    ) -> Iterator[SurfaceGraph]:
        """Yield `count` patches of one frame, with the accelerations that reach the next step.

        If `noisy`, the current positions get Gaussian noise, which the target corrects.
        """
        stride = count_frames_per_step(trajectory, self.settings.growth_step)
        frame = sample_late_frame(0, len(trajectory) - 1 - stride, rng)
        rest, states = trajectory.surface(0), read_input_frames(trajectory, frame, stride)
        future = trajectory.points(frame + stride)
        for _ in range(count):
            patch = sample_patch(rest, self.settings.patch_vertices, rng)
            reference = Surface(patch.extract_vectors(rest.points), patch.triangles)
            previous, current = map(patch.extract_vectors, states)
            if noisy:
                deviation = self.settings.noise * compute_mean_edge_length(reference)
                current = current + deviation * rng.standard_normal(current.shape, np.float32)
            graph = build_forecast_graph(reference, previous, current)
            acceleration = patch.extract_vectors(future) - 2 * current + previous
            graph.acceleration = as_tensor(acceleration) / graph.length
            graph.loss_mask = torch.from_numpy(patch.loss_mask)
            yield graph

    def _get_vertex_features(self, graph: SurfaceGraph) -> Tensor:
        return torch.cat([graph.motion, graph.normal], dim=1) if self.uses_normals else graph.motion


def read_input_frames(trajectory: Trajectory, frame: int, stride: int) -> tuple[NDArray, NDArray]:
    """Return the positions (V, 3) in mm at `frame - stride`, clamped to zero, and at `frame`."""
    return trajectory.points(max(frame - stride, 0)), trajectory.points(frame)


def _compute_rms(values: Tensor) -> Tensor:
    return values.square().mean(dim=0).sqrt().clamp(min=1e-6)
