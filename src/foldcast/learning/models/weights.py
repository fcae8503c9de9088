"""Weights files. They are safetensors, so they contain no code."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from foldcast.config.class_paths import import_class
from foldcast.config.learning import TrainingSpec
from foldcast.config.model_registry import CustomClass
from foldcast.errors import FoldcastError
from foldcast.io.files import write_atomically
from foldcast.learning.models.base import LatentNetwork, Network, select_device
from foldcast.learning.models.latent_space import LatentSpace
from foldcast.learning.models.metadata import (
    CHECKSUM_PLACEHOLDER,
    METADATA_KEY,
    ModelMetadata,
    insert_checksum,
    read_model_metadata,
)

Weights = dict[str, torch.Tensor]


@dataclass(frozen=True)
class TrainedModel:
    """The contents of a weights file."""

    network: Network
    metadata: ModelMetadata
    snapshots: dict[int, Weights] = field(default_factory=dict)
    """A probe's intermediate weights, by training step."""

    def iter_snapshots(self) -> Iterator[tuple[int, Network]]:
        """Yield the step and the network of each snapshot, in training order."""
        for step in sorted(self.snapshots):
            network = build_network(self.metadata.spec)
            network.load_state_dict(self.snapshots[step])
            yield step, network.to(select_device()).eval()


def build_network(spec: TrainingSpec) -> Network:
    """Build the untrained network that `spec` selects in the registry.

    Raises:
        FoldcastError: The model is unknown, or a user's class has another version than `spec` or
            rejects its parameters.
    """
    class_path, section, arguments, _ = spec.entry
    if spec.custom_class and (current := CustomClass.from_path(class_path)) != spec.custom_class:
        raise FoldcastError(
            f"{class_path} is now a {current.task} network of version {current.version}, not a "
            f"{spec.task} network of version {spec.custom_class.version}: run the study again"
        )
    try:
        return import_class(class_path, class_path)(spec.settings, **arguments)
    except (TypeError, ValueError) as error:
        raise FoldcastError(
            f"{class_path} rejects its settings and learning.{section}.parameters {arguments}: "
            f"{error}"
        ) from error


def save_model(model: TrainedModel, path: Path) -> None:
    """Write the weights, metadata and checksum of `model` to `path` atomically."""
    groups = {"weights": model.network.state_dict()}
    groups |= {f"step{step}": weights for step, weights in model.snapshots.items()}
    if isinstance(model.network, LatentNetwork) and not model.snapshots:
        arrays = vars(model.network.latent_space).items()
        groups["latent"] = {name: torch.tensor(np.ascontiguousarray(a)) for name, a in arrays}
    # safetensors rejects tied and strided tensors, which a user's class may have.
    tensors = {
        f"{group}/{name}": t.clone(memory_format=torch.contiguous_format)
        for group, weights in groups.items()
        for name, t in weights.items()
    }
    metadata = json.dumps({"sha256": CHECKSUM_PLACEHOLDER} | model.metadata.model_dump(mode="json"))
    with write_atomically(path) as partial:
        partial.write_bytes(
            insert_checksum(safetensors.torch.save(tensors, {METADATA_KEY: metadata}))
        )


def load_model(path: Path, device: torch.device | None = None) -> TrainedModel:
    """Load the weights file `path` in evaluation mode, on `device` or else on `select_device()`.

    The file of a user's network names its class, whose module this imports.

    Raises:
        FoldcastError: The file is damaged, of a newer format or of another architecture.
    """
    metadata, groups = read_model_metadata(path), dict[str, Weights]()
    for key, tensor in safetensors.torch.load_file(path).items():
        group, _, name = key.partition("/")
        groups.setdefault(group, {})[name] = tensor
    try:
        network = build_network(metadata.spec)
        if metadata.format_version == 1 and metadata.spec.section == "invariant_forecast":
            # Format 1 was trained on outer surfaces only, so its depth embedding is zero.
            groups["weights"]["per_depth"] = torch.zeros_like(network.get_parameter("per_depth"))
        network.load_state_dict(groups.pop("weights"))
        if isinstance(network, LatentNetwork) and not metadata.spec.snapshots:
            arrays = {name: tensor.numpy() for name, tensor in groups.pop("latent").items()}
            network.latent_space = LatentSpace(**arrays)
    except (RuntimeError, KeyError, TypeError) as error:
        raise FoldcastError(f"{path} holds weights of another architecture: retrain it") from error
    snapshots = {int(group.removeprefix("step")): weights for group, weights in groups.items()}
    return TrainedModel(network.to(device or select_device()).eval(), metadata, snapshots)


def load_invariant_network[N: Network](path: Path, network_class: type[N], task: str) -> N:
    """Load the weights file `path`, which a user passed as --model, on the CPU.

    Raises:
        FoldcastError: It holds a probe, or no `network_class`, the `invariant` one for `task`.
    """
    # Checked before loading, so that a file from elsewhere cannot have a module imported.
    spec = read_model_metadata(path).spec
    if (spec.model, spec.task) != ("invariant", task) or spec.snapshots or spec.custom_class:
        raise FoldcastError(
            f"{path} is the {spec.model} {'probe' if spec.snapshots else spec.task} model: "
            f"--model takes a run's {task}-invariant weights"
        )
    network = load_model(path, torch.device("cpu")).network
    assert isinstance(network, network_class)
    return network
