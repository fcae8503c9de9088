"""Agreement of CUDA with the CPU. The other tests also use a GPU if torch finds one."""

from copy import deepcopy

import numpy as np
import pytest
import torch

from foldcast.bundle import MODELS_DIRECTORY
from foldcast.config.learning import LearningSettings
from foldcast.learning.models.weights import load_model
from foldcast.learning.training.batch_stream import sample_batch
from foldcast.learning.training.checkpoints import TrainingCheckpoints
from foldcast.learning.training.trainer import Trainer

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"),
]
CPU, GPU = torch.device("cpu"), torch.device("cuda")
TRAININGS = LearningSettings(models=["invariant", "pt", "authors_pt"]).create_training_specs()


def start_training(spec, device, library):
    trainer = Trainer(spec, device)
    batch = sample_batch(trainer.network, [library.parent / "sphere0.vtkhdf"], 2, seed=0)
    trainer.network.calibrate_scales(batch.clone().to(device))
    for _ in range(3):
        trainer.run_step(batch.clone())
    return trainer, batch


@pytest.mark.parametrize("name", TRAININGS)
def test_losses_and_gradients_agree(library, name):
    trainer, batch = start_training(TRAININGS[name], CPU, library)
    outputs = []
    for device in (CPU, GPU):
        network = deepcopy(trainer.network).to(device)
        loss = network.compute_losses(batch.clone().to(device))[0]
        gradients = torch.autograd.grad(loss, list(network.parameters()), materialize_grads=True)
        outputs.append(
            (loss.item(), torch.cat([gradient_part.ravel().cpu() for gradient_part in gradients]))
        )
    (loss, gradient), (gpu_loss, gpu_gradient) = outputs
    assert gpu_loss == pytest.approx(loss, rel=1e-4)
    assert (gpu_gradient - gradient).norm() < 0.01 * gradient.norm()


@pytest.mark.parametrize("devices", [(CPU, GPU), (GPU, CPU)], ids=["to-gpu", "to-cpu"])
@pytest.mark.parametrize("name", TRAININGS)
def test_resume_on_other_device(library, tmp_path, name, devices):
    first, batch = start_training(TRAININGS[name], devices[0], library)
    checkpoints = TrainingCheckpoints(tmp_path, "key")
    checkpoints.save_state(first.step, first.get_state())
    second = Trainer(TRAININGS[name], devices[1])
    second.restore_state(checkpoints.load_latest())
    errors = []
    for trainer in (first, second):
        trainer.run_step(batch.clone())
        errors.append(trainer.run_validation([batch.clone()]).validation_error)
    assert second.step == 4
    assert errors[1] == pytest.approx(errors[0], rel=1e-3)


def test_shipped_outputs_agree(wrinkled):
    outputs = []
    for device in (CPU, GPU):
        curvature, forecast = (
            load_model(MODELS_DIRECTORY / f"{task}.safetensors", device).network
            for task in ("curvature", "forecast")
        )
        predicted = forecast.predict_positions(wrinkled, 1.2, [0.2])[0].points
        outputs.append(
            np.column_stack([curvature.estimate_curvature(wrinkled).curvature.total, predicted])
        )
    np.testing.assert_allclose(*outputs, atol=1e-4)
