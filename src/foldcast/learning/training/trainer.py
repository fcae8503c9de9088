"""The state of a training run, and its optimisation and validation steps."""

import math
from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Batch

from foldcast.config.learning import TrainingSpec
from foldcast.errors import FoldcastError
from foldcast.learning.models.base import select_device
from foldcast.learning.models.metadata import TrainingProgress
from foldcast.learning.models.weights import Weights, build_network

WARM_UP_FRACTION = 0.05  # of the steps


class Trainer:
    """Optimises the network of `spec` with Adam, keeping the weights of least validation error."""

    def __init__(self, spec: TrainingSpec, device: torch.device | None = None) -> None:
        self.spec = spec
        torch.manual_seed(spec.seed)
        self.network = build_network(spec).to(device or select_device())
        self.optimiser = torch.optim.Adam(self.network.parameters(), fused=True)
        self.precision = _select_precision(spec, self.network.device)
        self.step = 0
        self.recent_errors: list[float] = []
        self.history: list[TrainingProgress] = []
        self.best_weights: Weights = {}
        self.snapshots: dict[int, Weights] = {}
        steps = spec.settings.steps
        # Quadratic spacing, because the weights change fastest at the start.
        self._snapshot_steps = set((np.linspace(0, 1, spec.snapshots + 1) ** 2 * steps).round())
        self._record_snapshot()

    def run_step(self, batch: Batch) -> None:
        """Take one optimiser step on `batch`, with gradient clipping.

        Raises:
            FoldcastError: The loss is not finite.
        """
        settings, device = self.spec.settings, self.network.device
        self.optimiser.param_groups[0]["lr"] = settings.learning_rate * self._compute_rate_factor()
        with torch.autocast(device.type, torch.bfloat16, enabled=self.precision == "bfloat16"):
            loss, error = self.network.compute_losses(batch.to(device))
        if not loss.isfinite():
            raise FoldcastError(
                f"training diverged at step {self.step}: "
                f"lower learning.{self.spec.section}.learning_rate from {settings.learning_rate}"
            )
        self.optimiser.zero_grad()
        loss.backward()
        if math.isfinite(max_norm := self.network.max_gradient_norm):
            torch.nn.utils.clip_grad_norm_(self.network.parameters(), max_norm)
        self.optimiser.step()
        self.step += 1
        self.recent_errors.append(error.item())
        self._record_snapshot()

    @torch.no_grad()
    def run_validation(self, batches: Sequence[Batch]) -> TrainingProgress:
        """Append the mean training error, and the mean error on `batches`, to `history`.

        This resets `recent_errors`, updates `best_weights` if the new entry is the best so far, and
        returns that entry.
        """
        self.network.eval()
        errors = [
            self.network.compute_losses(batch.to(self.network.device))[1].item()
            for batch in batches
        ]
        self.network.train()
        progress = TrainingProgress(
            step=self.step,
            training_error=sum(self.recent_errors) / len(self.recent_errors),
            validation_error=sum(errors) / len(errors) if errors else None,
        )
        self.recent_errors = []
        self.history.append(progress)
        if self.best_progress is progress:
            self.best_weights = deepcopy(self.network.state_dict())
        return progress

    @property
    def best_progress(self) -> TrainingProgress:
        """The entry of `history` with the least validation error, or the last if it has none."""
        return min(reversed(self.history), key=lambda point: point.validation_error or 0.0)

    def get_state(self) -> dict[str, Any]:
        """Return everything that `restore_state` needs. The keys are the checkpoint format."""
        return {
            "step": self.step,
            "weights": self.network.state_dict(),
            "optimiser": self.optimiser.state_dict(),
            "recent_errors": self.recent_errors,
            "history": [point.model_dump() for point in self.history],
            "best_weights": self.best_weights,
            "snapshots": self.snapshots,
            "random_state": torch.get_rng_state(),  # for a user's dropout
        }

    def restore_state(self, state: dict[str, Any]) -> None:
        """Resume from `state`, a result of `get_state` on any device."""
        self.step = state["step"]
        self.network.load_state_dict(state["weights"])
        self.optimiser.load_state_dict(state["optimiser"])
        self.recent_errors = state["recent_errors"]
        self.history = [TrainingProgress(**point) for point in state["history"]]
        self.best_weights, self.snapshots = state["best_weights"], state["snapshots"]
        torch.set_rng_state(state.get("random_state", torch.get_rng_state()))

    def _record_snapshot(self) -> None:
        if self.spec.snapshots and self.step in self._snapshot_steps:
            self.snapshots[self.step] = deepcopy(self.network.state_dict())

    def _compute_rate_factor(self) -> float:
        """Return the learning rate's factor: a linear warm-up times a cosine decay."""
        steps = self.spec.settings.steps
        warm_up = min(1.0, (self.step + 1) / (WARM_UP_FRACTION * steps))
        return warm_up * 0.5 * (1 + math.cos(math.pi * self.step / steps))


def _select_precision(spec: TrainingSpec, device: torch.device) -> str:
    """Select bfloat16 only if `device` supports it natively: emulation is slower than float32."""
    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return "bfloat16" if is_native and spec.settings.mixed_precision else "float32"
