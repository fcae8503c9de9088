"""PointNet's message passing: a two-layer perceptron on each edge, aggregated by the maximum."""

from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import linear

from foldcast.jit.decorators import jit_inline, jit_kernel

CHUNK_VERTICES = 2048  # bounds the memory of the edge features on a whole surface
ZERO, ONE = np.float32(0), np.float32(1)


class EdgeMaxLayer(nn.Module):
    """Linear, ReLU and linear on each edge, then the maximum over a vertex's edges and a ReLU."""

    def __init__(self, input_width: int, width: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(input_width + 3, width)
        self.output = nn.Linear(width, width)
        self.activation = nn.ReLU()
        # torch's default shrinks the signal in every layer, which slows the start of training.
        for layer in (self.hidden, self.output):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
            nn.init.zeros_(layer.bias)

    def forward(self, features: Tensor, senders: Tensor, offsets: Tensor) -> Tensor:
        """Return the features (R, width) of R receivers.

        Args:
            features: The senders' features, (S, input_width).
            senders: The rows of `features` that each receiver gets, (R, k).
            offsets: The vectors from the receivers to those senders, (R, k, 3). They are constants.
        """
        # The first layer is linear in [feature, offset], so its wide part runs once per sender.
        feature_weight, offset_weight = self.hidden.weight.tensor_split([-3], dim=1)
        projected = linear(features, feature_weight, self.hidden.bias)
        parameters = projected, offset_weight.T.contiguous(), self.output.weight
        if projected.requires_grad and projected.is_cpu and projected.dtype == torch.float32:
            maxima = _SparseGradientMaximum.apply(*parameters, senders, offsets)
        else:
            chunks = zip(senders.split(CHUNK_VERTICES), offsets.split(CHUNK_VERTICES), strict=True)
            maxima = torch.cat([_compute_messages(*parameters, *c)[1].amax(dim=1) for c in chunks])
        return self.activation(maxima + self.output.bias)


def _compute_messages(
    projected: Tensor, offset_weight: Tensor, weight: Tensor, senders: Tensor, offsets: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the hidden features and the messages of the edges, each (R, k, C)."""
    gathered = projected.index_select(0, senders.flatten())
    hidden = gathered.addmm_(offsets.flatten(0, 1).to(gathered), offset_weight.to(gathered)).relu_()
    return hidden.unflatten(0, senders.shape), linear(hidden, weight).unflatten(0, senders.shape)


class _SparseGradientMaximum(torch.autograd.Function):
    """The maximum of `_compute_messages` over each receiver's edges, in float32 on the CPU.

    In each channel only one of k edges has a gradient, and none if the ReLU after it is inactive.
    Autograd would multiply all those zeros.
    """

    @staticmethod
    def forward(context: Any, *inputs: Tensor) -> Tensor:
        hidden, messages = _compute_messages(*inputs)
        maxima = messages.amax(dim=1)
        context.save_for_backward(*inputs, hidden, messages, maxima)
        return maxima

    @staticmethod
    def backward(context: Any, *output_gradients: Tensor) -> tuple[Tensor | None, ...]:
        tensors = *output_gradients, *context.saved_tensors
        gradient, *arrays = (tensor.detach().contiguous().numpy() for tensor in tensors)
        gradients = tuple(np.zeros_like(array) for array in arrays[:3])
        _backpropagate_maximum(gradient, *arrays[2:], gradients)
        return *map(torch.from_numpy, gradients), None, None


@partial(jit_kernel, fastmath=True)
def _backpropagate_maximum(
    gradient: NDArray,
    weight: NDArray,
    senders: NDArray,
    offsets: NDArray,
    hidden: NDArray,
    messages: NDArray,
    maxima: NDArray,
    gradients: tuple[NDArray, NDArray, NDArray],
) -> None:
    """Add to the `gradients` of `_compute_messages`'s three parameters, given that of `maxima`."""
    projected_gradient, offset_weight_gradient, weight_gradient = gradients
    receiver_count, edge_count, width = hidden.shape
    argmax, edge_gradient = np.zeros(width, np.int32), np.zeros((edge_count, width), np.float32)
    for receiver in range(receiver_count):
        features = hidden[receiver]
        for edge in range(edge_count):
            for channel in range(width):
                is_maximum = messages[receiver, edge, channel] == maxima[receiver, channel]
                argmax[channel] = np.int32(edge) if is_maximum else argmax[channel]
                edge_gradient[edge, channel] = 0
        for channel in range(width):
            scale = gradient[receiver, channel]
            if scale != 0:
                _add_row(edge_gradient, argmax[channel], scale, weight, channel)
                _add_row(weight_gradient, channel, scale, features, argmax[channel])
        for edge in range(edge_count):
            for channel in range(width):
                value = edge_gradient[edge, channel]
                edge_gradient[edge, channel] = value if features[edge, channel] > 0 else ZERO
            _add_row(projected_gradient, senders[receiver, edge], ONE, edge_gradient, edge)
            for axis in range(3):
                offset = offsets[receiver, edge, axis]
                _add_row(offset_weight_gradient, axis, offset, edge_gradient, edge)


@jit_inline
def _add_row(target: NDArray, row: int, scale: Any, source: NDArray, source_row: int) -> None:
    # Unsigned indices spare numba's checks for negative ones.
    for column in range(np.uint64(target.shape[1])):
        target[np.uint64(row), column] += scale * source[np.uint64(source_row), column]
