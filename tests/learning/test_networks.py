"""The paper's two networks, and the batch stream."""

from itertools import islice

import numpy as np
import pytest
import torch
from torch import nn
from torch_geometric.data import Batch, Data

from foldcast.config.learning import TASKS, LearningSettings, TrainingSpec
from foldcast.errors import FoldcastError
from foldcast.learning.models.weights import build_network
from foldcast.learning.training.batch_stream import iter_batches
from foldcast.library.resampling import count_frames_per_step
from foldcast.library.trajectory import Trajectory


def create_network(task, model="pt", **settings):
    torch.manual_seed(0)
    return build_network(TrainingSpec(model=model, **{task: {"patch_vertices": 200} | settings}))


def create_batch(network, path, noisy=False):
    rng = np.random.default_rng(0)
    graphs = network.sample_examples(Trajectory(path), 2, rng, noisy=noisy)
    return Batch.from_data_list([Data(**vars(graph)) for graph in graphs])


@pytest.fixture(scope="module")
def sphere(library):
    return library.parent / "sphere0.vtkhdf"


def test_curvature_layer_widths():
    network = create_network("curvature")
    widths = [layer.out_features for layer in network.modules() if isinstance(layer, nn.Linear)]
    assert widths == [64, 64, 128, 128, 256, 256, 2, 1, 512, 512, 256, 128, 32, 3]


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(("model", "uses_normals"), [("pt", True), ("sl", False)])
def test_only_pt_uses_normals(sphere, task, model, uses_normals):
    network = create_network(task, model)
    for parameter in network.parameters():
        nn.init.normal_(parameter, std=0.1)
    batch = create_batch(network, sphere)
    before = network(batch)
    batch.normal = -batch.normal
    assert torch.equal(network(batch), before) != uses_normals


@pytest.mark.parametrize(
    ("domain", "learns_index"), [("sphere", True), ("ellipsoid", True), ("sector", False)]
)
def test_gyrification_gradient_by_domain(make_case, tmp_path, domain, learns_index):
    network = create_network("curvature")
    network.compute_losses(create_batch(network, make_case(tmp_path / "case.vtkhdf", domain)))[
        0
    ].backward()
    for name, parameter in network.named_parameters():
        assert parameter.grad.any() == (learns_index or "gyrification" not in name), name


def test_curvature_units(wrinkled):
    network = create_network("curvature")
    nn.init.zeros_(network.curvature_head.weight)
    for bias, power in [((1.0, -1.0), 1), ((-1.0, 1.0), 2)]:
        network.curvature_head.bias.data = torch.tensor(bias)
        doubled = type(wrinkled)(2 * wrinkled.points, wrinkled.triangles)
        large, small = (
            network.estimate_curvature(surface).curvature.total for surface in (doubled, wrinkled)
        )
        np.testing.assert_allclose(2**power * large, small, 1e-5)


def test_rollout_integrates_acceleration(wrinkled):
    network, previous, current = create_network("forecast"), wrinkled.points, 1.01 * wrinkled.points
    network.decoder[-1].bias.data = torch.tensor([0.0, 0.0, 0.1])
    edge_length = np.linalg.norm(np.subtract(*previous[wrinkled.edges.T]), axis=1).mean()
    inertial = np.array([current + step * (current - previous) for step in range(1, 5)])
    offsets = [
        step.points for step in network.iter_rollout(wrinkled, previous, current, 4)
    ] - inertial
    expected = np.outer([1, 3, 6, 10], [0, 0, 0.1 * edge_length])[:, None]
    np.testing.assert_allclose(offsets, np.broadcast_to(expected, offsets.shape), atol=1e-5)


def test_target_corrects_noise(sphere):
    network = create_network("forecast", noise=0.01)
    clean, noisy = (create_batch(network, sphere, noisy).get_example(0) for noisy in (False, True))

    def integrate_displacement(graph):
        return graph.motion[:, :3] + graph.motion[:, 3:] + graph.acceleration

    assert (noisy.motion - clean.motion).std() == pytest.approx(0.01, rel=0.2)
    torch.testing.assert_close(
        integrate_displacement(noisy), integrate_displacement(clean), atol=1e-5, rtol=0
    )


@pytest.mark.parametrize(("growth_step", "frames"), [(0.01, 1), (0.2, 2), (0.31, 3), (2, 10)])
def test_frames_per_step(sphere, growth_step, frames):
    assert count_frames_per_step(Trajectory(sphere), growth_step) == frames


@pytest.mark.parametrize("echo_factor", [1, 2])
@pytest.mark.parametrize("first_step", [5, 16, 17, 33])
def test_stream_resumes_at_step(sphere, first_step, echo_factor):
    network = create_network("forecast", steps=64)  # the smallest shuffle buffer, of 16 batches
    network.echo_factor = echo_factor
    actual = next(iter_batches(network, [sphere], 1, seed=3, first_step=first_step, noisy=True))
    expected = next(
        islice(iter_batches(network, [sphere], 1, seed=3, noisy=True), first_step, None)
    )
    assert torch.equal(actual.geometry, expected.geometry)


def test_unknown_model_rejected():
    spec = (
        LearningSettings()
        .create_training_specs()["curvature-sl-seed0"]
        .model_copy(update={"model": "new"})
    )
    with pytest.raises(FoldcastError, match="the model new has no curvature network"):
        build_network(spec)
