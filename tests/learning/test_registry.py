"""The registry of networks, and studies of the authors' design and of a user's class."""

import json
import re
import signal
import sys
from pathlib import Path
from types import ModuleType

import pandas as pd
import pytest
from pydantic import ValidationError
from torch import nn

from foldcast.config.learning import LearningSettings
from foldcast.errors import FoldcastError
from foldcast.evaluation.metrics import average_scores
from foldcast.learning.models.base import Network
from foldcast.learning.models.metadata import read_model_metadata
from foldcast.learning.models.weights import load_invariant_network, load_model, save_model
from foldcast.learning.training.trainer import Trainer
from foldcast.reporting.charts import ChartWriter
from foldcast.study.report.claims import build_claim_sections
from foldcast.study.report.scores import summarise_scores

from .conftest import list_finished_cases
from .test_evaluation import evaluate_dataset, train_models, write_series

PAGE = Path(__file__).parents[2] / "docs" / "own-networks.md"
CLASS_PATH = "own_networks:DampedVelocity"
AUTHORS = ["authors_pt", "authors_sl", "authors_control"]


@pytest.fixture
def module(monkeypatch):
    """The example of the manual, importable as `own_networks`."""
    example = ModuleType("own_networks")
    exec(re.search(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.S)[1], vars(example))
    monkeypatch.setitem(sys.modules, "own_networks", example)
    return example


def create_specs(**settings):
    learning = LearningSettings(models=[CLASS_PATH], custom={"DampedVelocity": settings})
    return learning.create_training_specs()


def score_models(directory, library, models, series=None):
    """Score `models` on the held-out spheres and on any `series`, and return the mean scores."""
    scores = [evaluate_dataset(directory, models, list_finished_cases(library), "spheres")]
    scores += [evaluate_dataset(directory, models, [], "brains", series)] if series else []
    return average_scores(scores)


def test_spec_keys_are_stable():
    """Snakemake retrains a model whose spec has another JSON."""
    keys = ["model", "seed", "holdout", "trains_on", "snapshots", "curvature", "forecast"]
    for spec in LearningSettings().create_training_specs().values():
        actual = list(json.loads(spec.model_dump_json()))
        assert actual == [*keys, "invariant_curvature", "invariant_forecast"]


def test_jobs_by_model(module):
    learning = LearningSettings(models=["authors_sl", CLASS_PATH], seeds=[3])
    assert list(learning.create_training_specs()) == [
        "curvature-authors_sl-seed3",
        "forecast-DampedVelocity-seed3",
    ]
    assert {spec.model for spec in learning.create_probe_specs(["plates"]).values()} == {
        "authors_sl"
    }
    assert LearningSettings(models=[CLASS_PATH]).list_analyses(["weights"]) == ["ridges"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"models": ["ptt"]}, "or package.module:Class, not 'ptt'"),
        ({"models": ["a:constant"]}, "capital letter"),
        ({"models": ["a:Net", "b:Net"]}, "no other model has"),
        ({"models": ["a:PT"]}, "no other model has"),
        ({"custom": {"pt": {}}}, "custom.pt is the name of no class"),
    ],
)
def test_invalid_model_names(settings, message):
    with pytest.raises(ValidationError, match=message):
        LearningSettings(**settings)


@pytest.mark.parametrize(
    ("base", "attributes", "message"),
    [
        (object, {}, "not a subclass"),
        (Network, {}, "does not implement compute_losses, sample_examples"),
        (None, {"version": None}, "declares no version"),
        (None, {"estimate_curvature": print}, "exactly one of the methods"),
    ],
)
def test_invalid_classes(module, base, attributes, message):
    module.DampedVelocity = type("DampedVelocity", (base or module.DampedVelocity,), attributes)
    with pytest.raises(FoldcastError, match=message):
        create_specs()


def test_unknown_parameter(module):
    (spec,) = create_specs(parameters={"depth": 2}).values()
    with pytest.raises(FoldcastError, match=r"custom\.DampedVelocity\.parameters.*depth"):
        Trainer(spec)


@pytest.mark.slow
def test_custom_resume_and_version(module, library, tmp_path, monkeypatch, capsys):
    module.build_mlp = lambda *_: nn.Sequential(nn.Linear(1, 8), nn.Dropout(), nn.Linear(8, 1))
    specs, run_step = create_specs(steps=6, patches=1), Trainer.run_step
    expected = train_models(specs, library, tmp_path / "whole")[0].read_bytes()

    def interrupt_step(trainer, batch):
        if trainer.step == 2:
            signal.raise_signal(signal.SIGTERM)
        run_step(trainer, batch)

    monkeypatch.setattr(Trainer, "run_step", interrupt_step)
    with pytest.raises(FoldcastError, match="stopped at step 3"):
        train_models(specs, library, tmp_path)
    (path,) = train_models(specs, library, tmp_path)
    assert "resuming from step 3" in capsys.readouterr().out
    assert path.read_bytes() == expected
    module.DampedVelocity.version = 2
    assert create_specs(steps=6, patches=1) != specs
    with pytest.raises(FoldcastError, match="version 2, not a forecast network of version 1"):
        load_model(path)
    del module.DampedVelocity
    with pytest.raises(FoldcastError, match="is the DampedVelocity forecast model"):
        load_invariant_network(path, Network, "forecast")


@pytest.mark.slow
def test_custom_class_is_scored(module, library, tmp_path):
    specs = create_specs(steps=2, patches=1, parameters={"width": 8})
    (path,) = train_models(specs, library, tmp_path)
    model = load_model(path)
    gain = model.network.gain[-1]
    assert gain.in_features == 8
    nn.init.zeros_(gain.weight), nn.init.ones_(gain.bias)
    save_model(model, path)
    scores = score_models(tmp_path, library, [path])
    errors = scores.query("metric == 'mae' and horizon == 3").set_index("model").value
    assert errors["DampedVelocity"] == pytest.approx(errors["constant_velocity"], rel=1e-4)
    assert summarise_scores(scores)[1].header[-1] == "DampedVelocity"


@pytest.mark.slow
def test_ablation_of_trained_models(library, wrinkled, tmp_path):
    settings = {"steps": 1, "patches": 1, "patch_vertices": 8, "latent_frames": 4}
    learning = LearningSettings(models=AUTHORS, authors_curvature=settings | {"chamfer_weight": 0})
    models = train_models(learning.create_training_specs(), library, tmp_path)
    scores = score_models(tmp_path, library, models, write_series(tmp_path, wrinkled, 2))
    records = list(map(read_model_metadata, models))
    ablation, claims = build_claim_sections(scores, {}, records, 0, ChartWriter(tmp_path))
    errors = scores.query("metric == 'mae' and dataset == 'brains'").set_index("model").value
    effects = pd.read_csv(tmp_path / "ablation.csv", index_col="dataset").loc["brains"]
    assert effects.normals_min == pytest.approx(errors.authors_control / errors.authors_pt, 1e-4)
    assert effects.coordinates_max == pytest.approx(
        errors.authors_sl / errors.authors_control, 1e-4
    )
    assert "passes no verdict" in str(ablation)
    assert "chamfer_weight=0" in str(claims)
