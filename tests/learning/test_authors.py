"""The authors' curvature design: its inputs, its sampled loss and its sparse gradient."""

import numpy as np
import pytest
import torch
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from torch import nn

from foldcast.config.learning import LearningSettings
from foldcast.errors import FoldcastError
from foldcast.learning.data.point_graphs import build_point_graph
from foldcast.learning.data.split import DataSplit
from foldcast.learning.models.authors_curvature import (
    estimate_chamfer_distance,
    estimate_pooled_error,
)
from foldcast.learning.models.edge_max_layer import EdgeMaxLayer
from foldcast.learning.models.weights import build_network
from foldcast.learning.training.batch_stream import sample_batch
from foldcast.library.trajectory import Trajectory


def create_spec(model="pt", **settings):
    learning = LearningSettings(models=[f"authors_{model}"], authors_curvature=settings)
    (spec,) = learning.create_training_specs().values()
    return spec


def create_network(model="pt", **settings):
    torch.manual_seed(0)
    return build_network(create_spec(model, **settings))


def run_reference_layer(layer, features, senders, offsets):
    messages = layer.output(layer.hidden(torch.cat([features[senders], offsets], dim=2)).relu())
    return messages.amax(dim=1).relu()


def test_layer_widths():
    layers = [layer for layer in create_network().modules() if isinstance(layer, nn.Linear)]
    assert [layer.in_features for layer in layers[:6]] == [6, 64, 67, 128, 131, 256]
    expected = [256, 128, 1, 1, 512, 512, 256, 128, 32, 3]
    assert [layer.out_features for layer in layers[5:]] == expected


@pytest.mark.slow
@pytest.mark.parametrize("model", ["pt", "sl", "control"])
@torch.no_grad()
def test_inputs_by_model(wrinkled, model):
    network = create_network(model)

    def compute_latent(points, normals):
        return network(build_point_graph(KDTree(points), normals, np.arange(8), 5, 3))

    points, normals = wrinkled.points, wrinkled.vertex_normals
    variants = [(points, -normals), (points + 5, normals), (2 * points, normals)]
    original = compute_latent(points, normals)
    changes = [not original.allclose(compute_latent(*pair), atol=1e-4) for pair in variants]
    assert changes == [model == "pt", model == "sl", True]


@pytest.mark.parametrize("neighbours", [2, 7])
@torch.no_grad()
def test_sample_matches_whole_frame(make_case, tmp_path, neighbours):
    path = make_case(tmp_path / "case.vtkhdf", frames=1, vertices=150)
    network = create_network(patch_vertices=8, neighbours=neighbours)
    batch = sample_batch(network, [path], 2, seed=0)
    points = batch.tree[0].data
    frame = int(np.array_equal(points, Trajectory(path).points(1)))
    senders = cdist(points, points).argsort(axis=1)[:, :neighbours]
    offsets = torch.tensor(points[senders] - points[:, None]).float()
    features = torch.tensor(Trajectory(path).field("normals", frame)).float()
    for layer in network.layers:
        features = run_reference_layer(layer, features, senders, offsets)
    targets = batch.tree[0].query(batch.position[batch.hops == 0])[1]
    torch.testing.assert_close(network(batch), features[targets])
    mean, gaussian = (Trajectory(path).field(f"{n}_curvature", frame) for n in ("mean", "gaussian"))
    np.testing.assert_allclose(batch.curvature, (abs(mean) + abs(gaussian))[targets], 1e-6)


@pytest.mark.slow
def test_sparse_gradient():
    torch.manual_seed(0)
    layer, features = EdgeMaxLayer(7, 40), torch.randn(30, 7, requires_grad=True)
    inputs = features, torch.randint(30, (20, 5)), torch.randn(20, 5, 3)
    weights, variables = torch.randn(20, 40), [features, *layer.parameters()]
    actual, expected = (
        torch.autograd.grad((output * weights).sum(), variables)
        for output in (layer(*inputs), run_reference_layer(layer, *inputs))
    )
    torch.testing.assert_close(actual, expected)


def test_pooled_error_is_unbiased():
    values = torch.tensor([0.0, 1, 3, 7, 8])
    samples = torch.combinations(values, 3)
    estimates = [estimate_pooled_error(sample, 2.0, torch.tensor(5)) for sample in samples]
    assert np.mean(estimates) == pytest.approx((values.mean().item() - 2) ** 2, rel=1e-5)


def test_chamfer_of_whole_frame():
    decoded, frame = np.random.default_rng(0).normal(size=(2, 30, 3))
    squares = cdist(decoded, frame, "sqeuclidean")
    actual = estimate_chamfer_distance(torch.tensor(decoded), torch.tensor(frame), KDTree(frame))
    assert actual.item() == pytest.approx(squares.min(axis=0).mean() + squares.min(axis=1).mean())


@pytest.mark.slow
@pytest.mark.parametrize(("name", "has_index"), [("sphere0", True), ("plate6", False)])
def test_gradients_by_domain(library, name, has_index):
    network = create_network(patch_vertices=8)
    batch = sample_batch(network, [library.with_name(f"{name}.vtkhdf")], 2, seed=0)
    network.compute_losses(batch)[0].backward()
    for key, parameter in network.named_parameters():
        assert parameter.grad.any() == (has_index or "gyrification" not in key), key


def test_sectors_are_excluded(library, make_case, tmp_path):
    sphere = library.with_name("sphere0.vtkhdf")
    sector = make_case(tmp_path / "sector.vtkhdf", "sector", frames=1, vertices=150)
    split = DataSplit([sector, sphere], [sector], {}).select_for_training(create_spec())
    assert (split.training, split.validation) == ([sphere], [])
    with pytest.raises(FoldcastError, match="authors_pt trains on whole spheres"):
        DataSplit([sector], [], {}).select_for_training(create_spec())
