"""The workflow's rules for a `benchmark` section."""

import pytest

from foldcast.config.load import dump_study
from foldcast.errors import FoldcastError
from foldcast.study.plan.benchmark import hash_export_inputs, plan_benchmark_trainings
from foldcast.study.plan.jobs import JobPlan

from .small_study import count_jobs

GRID = "grid: {thickness_mm: [1.2]}\n"


@pytest.mark.parametrize(
    ("text", "is_enabled"),
    [("", False), ("benchmark: false", False), ("benchmark:", True), ("benchmark: true", True)],
)
def test_section_switch(load, text, is_enabled):
    study = load(GRID + text)
    assert bool(study.benchmark) == is_enabled
    assert load(dump_study(study)) == study


def test_networks_use_benchmark_step(load):
    text = GRID + "benchmark: {growth_step: 0.1, where: {seed: {max: 3}, shape: sphere}"
    study = load(text + ", networks: [pt]}")
    plan = JobPlan(load(dump_study(study)))
    specs = plan_benchmark_trainings(plan)
    assert plan.study == study
    assert list(specs) == ["benchmark-curvature-pt-seed0", "benchmark-forecast-pt-seed0"]
    assert specs["benchmark-forecast-pt-seed0"].settings.growth_step == 0.1
    assert hash_export_inputs(plan) == hash_export_inputs(JobPlan(load(text + "}")))
    with pytest.raises(FoldcastError, match=r"pt is not in learning\.models"):
        load(text + ", networks: [pt]}\nlearning: false")


@pytest.mark.slow
def test_dry_run_lists_jobs(new_study):
    new_study.write_config(benchmark={"networks": ["pt"]})
    jobs = count_jobs(new_study.run_workflow("entries/metrics.csv", "-n"))
    assert [jobs[rule] for rule in ("export", "benchmark_train", "score", "train")] == [1, 2, 1, 0]
