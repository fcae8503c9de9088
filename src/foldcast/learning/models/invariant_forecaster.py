"""The `invariant` forecaster, which predicts vertex displacements from a single surface."""

from collections.abc import Iterable, Iterator
from itertools import cycle, islice

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial import KDTree
from torch import Tensor, nn

from foldcast.config.training import InvariantForecastSettings
from foldcast.learning.data.augmentation import (
    FrameView,
    add_segmentation_artefacts,
    create_view,
    sample_depth,
    simulate_scan_view,
)
from foldcast.learning.data.graphs import SurfaceGraph, as_tensor
from foldcast.learning.models.base import LatentNetwork, build_mlp, compute_masked_mean
from foldcast.learning.models.diffusion_layers import VECTOR_CHANNELS, DiffusionBlock
from foldcast.learning.models.heat_diffusion import GraphHeatKernel
from foldcast.learning.models.scale_space import FEATURE_COUNT, SCALES, build_scale_graph
from foldcast.learning.protocols import ForecastRequest, ForecastStep
from foldcast.library.trajectory import Trajectory
from foldcast.surface.mesh import Surface
from foldcast.surface.processing.decimation import decimate_surface
from foldcast.surface.topology import find_unmatched_edges

# Lengths are in cortical thicknesses.
BLOCK_SIGMAS = (0.8, 1.2, 1.8, 1.0)  # of successive blocks
TRAINING_SPACING = 0.75  # between the vertices of a decimated training mesh
WALL_MARGIN = 2.0  # the border of a sector that is excluded from the loss
THICKNESS_JITTER = 0.3  # a brain's effective thickness is only known roughly
SCANNED_EDGE_MM = 0.9  # finer meshes cost more, and their detail is below the first scale
SCAN_PROBABILITY = 0.8
PIAL_SCAN_PROBABILITY = 0.3  # a pial surface costs three times as much to reconstruct
ARTEFACT_PROBABILITY = 0.5
GROWTH_LOSS_OFFSET = 0.08  # keeps the shortest steps from dominating the loss
TOLERANCE = 1e-3  # of the blocks' smoothing
NORMAL_LOG_OFFSET = 0.01  # a negligible change of the normal between scales
TANGENTIAL_WEIGHT = 0.3  # tangential motion does not change the shape


class InvariantForecaster(LatentNetwork):
    """Diffusion blocks on invariant features, and a head that weights equivariant vectors.

    The head is conditioned on the growth interval, so one pass reaches any trained horizon. Growth
    is the increase in `Trajectory.excess_growth`, and displacements exclude the core's growth.
    A surface's depth runs from 0 for the outer surface to 1 for the grey-white interface.
    """

    settings: InvariantForecastSettings
    echo_factor = 4
    latent_margin = 1.0  # the features are mesh-independent, so scans need no margin
    feature_centre: Tensor
    feature_scale: Tensor

    def __init__(self, settings: InvariantForecastSettings) -> None:
        super().__init__(settings)
        width = settings.width
        self.encoder = build_mlp(FEATURE_COUNT, width, width)
        self.per_depth = nn.Parameter(torch.zeros(width))
        self.vector_encoder = nn.Linear(len(SCALES), VECTOR_CHANNELS, bias=False)
        reaches = islice(cycle(BLOCK_SIGMAS), settings.layers)
        self.blocks = nn.ModuleList(DiffusionBlock(width, reach) for reach in reaches)
        self.head = build_mlp(width + 1, width, width, len(SCALES) + VECTOR_CHANNELS)
        for parameter in self.head[-1].parameters():
            nn.init.zeros_(parameter)  # training starts from zero displacement
        self.register_buffer("feature_centre", torch.zeros(FEATURE_COUNT))
        self.register_buffer("feature_scale", torch.ones(FEATURE_COUNT))

    def forward(self, graph: SurfaceGraph) -> tuple[Tensor, Tensor]:
        """Return the latent scalars (V, width) and the displacement basis (V, 3, N) of `graph`."""
        # asinh is linear for the small imperfections that seed folds, and compresses deep sulci.
        inputs = torch.asinh((graph.features - self.feature_centre) / self.feature_scale)
        scalars = self.encoder(inputs) + graph.depth * self.per_depth
        vectors, kernel = self.vector_encoder(graph.directions), GraphHeatKernel(graph, TOLERANCE)
        for block in self.blocks:
            scalars, vectors = block(scalars, vectors, graph.directions[:, :, :1], kernel)
        return scalars, torch.cat([graph.directions, vectors], dim=2)

    def decode_displacement(self, scalars: Tensor, vectors: Tensor, growth: Tensor) -> Tensor:
        """Map `forward`'s results and `growth` (V, 1) to displacements (V, 3) in thicknesses."""
        horizon = 4 * growth / self.settings.longest_growth - 2
        weights = self.head(torch.cat([scalars, horizon], dim=1)).float()
        return growth * (weights[:, None] * vectors).sum(dim=2)

    @torch.inference_mode()
    def predict_positions(
        self, surface: Surface, thickness_mm: float, growths: Iterable[float], depth: float = 0.0
    ) -> list[ForecastStep]:
        """Predict the vertices' positions after each growth interval, with one encoder pass.

        Args:
            surface: The current surface, in mm.
            thickness_mm: The cortical thickness, which sets the length scale.
            growths: Increments of excess growth, each from the current surface.
            depth: The surface's layer, from 0 (outer) to 1 (grey-white interface).
        """
        graph = build_scale_graph(surface, thickness_mm, depth).to(self.device)
        scalars, vectors = self(graph)
        intervals = [torch.full_like(scalars[:, :1], growth) for growth in growths]
        displacements = [
            self.decode_displacement(scalars, vectors, interval).cpu().double().numpy()
            for interval in intervals
        ]
        # The latent features are insensitive to planes and vertex noise, so append both measures.
        log_changes = (graph.directions[:, :, 1:].norm(dim=1) + NORMAL_LOG_OFFSET).log()
        pooled = self.pool_features(torch.hstack([scalars.asinh(), log_changes]), surface)
        descriptor = np.append(pooled, _compute_roughness(surface))
        return [ForecastStep(surface.points + thickness_mm * u, descriptor) for u in displacements]

    def compute_descriptor(self, scan: Surface, thickness_mm: float, depth: float = 0.0) -> NDArray:
        """Return the descriptor of `scan`. The arguments are those of `predict_positions`."""
        return self.predict_positions(scan, thickness_mm, [0.0], depth)[0].descriptor

    def sample_training_descriptor(
        self, trajectory: Trajectory, rng: np.random.Generator
    ) -> NDArray:
        """Return the descriptor of a random view of `trajectory`, at a perturbed thickness."""
        view = _sample_view(trajectory, rng)
        return self.compute_descriptor(view.surface, _perturb_thickness(view, rng), view.depth)

    def forecast(self, request: ForecastRequest) -> Iterator[ForecastStep]:
        """Yield the rollout from the one surface of `request`, scaled by the core's growth."""
        growths = request.excess_growth[1:] - request.excess_growth[0]
        steps = self.iter_rollout(request.surface, request.thickness_mm, growths)
        for number, step in enumerate(steps, start=1):
            yield step._replace(points=request.apply_core_growth(step.points, number))

    def iter_rollout(
        self, surface: Surface, thickness_mm: float, growths: NDArray
    ) -> Iterator[ForecastStep]:
        """Yield the outer `surface` after each of the ascending `growths`.

        Beyond `settings.longest_growth`, the last prediction becomes the next input.
        """
        while len(growths):
            count = max(int((growths < self.settings.longest_growth + 1e-6).sum()), 1)
            steps = self.predict_positions(surface, thickness_mm, growths[:count])
            yield from steps
            surface = Surface(steps[-1].points, surface.triangles)
            growths = growths[count:] - growths[count - 1]

    def calibrate_scales(self, batch: SurfaceGraph) -> None:
        """Set the features' centre and scale from their median and mean deviation in `batch`."""
        self.feature_centre.copy_(batch.features.median(dim=0).values)
        deviation = (batch.features - self.feature_centre).abs().mean(dim=0)
        self.feature_scale.copy_(deviation.clamp(min=1e-6) / 2)

    def compute_losses(self, batch: SurfaceGraph) -> tuple[Tensor, Tensor]:
        """Return the loss (chamfer distance plus vertex error) and the chamfer distance alone."""
        scalars, vectors = self(batch)
        predicted = batch.position + self.decode_displacement(scalars, vectors, batch.growth)
        error, distance = predicted - batch.target, _compute_chamfer_distance(predicted, batch)
        tracking = (error * batch.target_normal).sum(dim=1).abs() + TANGENTIAL_WEIGHT * error.norm(
            dim=1
        )
        loss = (distance + tracking / 2) / (batch.growth[:, 0] + GROWTH_LOSS_OFFSET)
        return compute_masked_mean(loss, batch.loss_mask), compute_masked_mean(
            distance, batch.loss_mask
        )

    def sample_examples(
        self, trajectory: Trajectory, count: int, rng: np.random.Generator, *, noisy: bool
    ) -> Iterator[SurfaceGraph]:
        """Yield one whole, randomly decimated surface `count` times, with random later targets.

        Segmentation artefacts are part of the task, so `noisy` is ignored and validation has them.
        """
        view, excess = _sample_view(trajectory, rng), trajectory.excess_growth
        start, thickness = excess[view.frame], trajectory.thicknesses_mm[view.frame]
        order = rng.permutation(len(view.surface.points))
        vertices, _ = coarse = decimate_surface(view.surface, TRAINING_SPACING * thickness, order)
        scored = torch.from_numpy(_is_interior(view, vertices))
        stop = np.searchsorted(excess, start + self.settings.longest_growth + 1e-6)
        ends = rng.integers(view.frame + 1, max(stop, view.frame + 2), count)
        for end, target in zip(ends, view.advect_vertices(ends), strict=True):
            has_artefacts, unit = rng.random() < ARTEFACT_PROBABILITY, _perturb_thickness(view, rng)
            surface = (
                add_segmentation_artefacts(view.surface, thickness, rng)
                if has_artefacts
                else view.surface
            )
            graph = build_scale_graph(surface, unit, view.depth, coarse)
            graph.loss_mask = scored
            graph.growth = torch.full((len(vertices), 1), max(float(excess[end] - start), 0))
            graph.target = as_tensor((target[vertices] - surface.centroid) / unit)
            graph.target_normal = as_tensor(
                Surface(target, surface.triangles).vertex_normals[vertices]
            )
            yield graph


def _sample_view(trajectory: Trajectory, rng: np.random.Generator) -> FrameView:
    frame = int(rng.integers(len(trajectory) - 1))
    view = create_view(trajectory, frame, sample_depth(trajectory, rng))
    is_scanned = rng.random() < (SCAN_PROBABILITY if view.depth else PIAL_SCAN_PROBABILITY)
    return simulate_scan_view(view, SCANNED_EDGE_MM, rng) if is_scanned else view


def _perturb_thickness(view: FrameView, rng: np.random.Generator) -> float:
    error = np.exp(THICKNESS_JITTER * rng.uniform(-1, 1))
    return view.trajectory.thicknesses_mm[view.frame] * error


def _compute_roughness(surface: Surface) -> float:
    """Return the median of 1 - cos over the angles between face and vertex normals."""
    corners = surface.vertex_normals.take(surface.triangles.T, axis=0).mean(axis=0)
    projections = np.einsum("ij,ij->i", corners, surface.area_vectors)
    return float(1 - np.median(projections / surface.triangle_areas.clip(1e-300)))


def _compute_chamfer_distance(predicted: Tensor, batch: SurfaceGraph) -> Tensor:
    """Return the symmetric chamfer distance (V,), with each target vertex treated as a disc."""
    separation = 1e3 * batch.batch[:, None]  # a fourth coordinate separates the examples
    sources, targets = (
        torch.hstack([x.detach(), separation]).cpu().numpy() for x in (predicted, batch.target)
    )
    forward, backward = KDTree(targets).query(sources)[1], KDTree(sources).query(targets)[1]

    def measure_to_disc(offsets: Tensor, normals: Tensor) -> Tensor:
        height = (offsets * normals).sum(dim=1, keepdim=True)
        radial = (offsets - height * normals).norm(dim=1, keepdim=True) - TRAINING_SPACING / 2
        return torch.hstack([height, radial.relu()]).norm(dim=1)

    distance = measure_to_disc(predicted - batch.target[forward], batch.target_normal[forward])
    return (distance + measure_to_disc(predicted[backward] - batch.target, batch.target_normal)) / 2


def _is_interior(view: FrameView, vertices: NDArray) -> NDArray[np.bool_]:
    """Mask the `vertices` that are over `WALL_MARGIN` from a sector's boundary."""
    if view.trajectory.domain != "sector":
        return np.ones(len(vertices), bool)
    rest = view.trajectory.surface(0)
    boundary = KDTree(rest.points[find_unmatched_edges(rest)[:, 0]])
    return boundary.query(rest.points[vertices])[0] > WALL_MARGIN * view.trajectory.thickness_mm
