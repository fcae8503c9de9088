"""Studies whose drafts were finished by a solver with linear draft meshes."""

import pytest

from foldcast.config.study import Study
from foldcast.study.plan.grid import expand_grid
from foldcast.study.plan.jobs import JobPlan

from .fake_solver import FakeStudy, write_trajectory


def store_linear_case(study, version, **mesh):
    config = study.get_config().model_dump(exclude_unset=True)
    linear = Study(**config | {"mesh": {"elements_through_cortex": 3.5, **mesh}})
    case = next(iter(expand_grid(linear).values()))
    path = study.results / "cases" / f"{case.label}-{case.identity}-v{version}.vtkhdf"
    write_trajectory(path, case.spec, version)
    return path


@pytest.fixture
def study(tmp_path):
    return FakeStudy(tmp_path, ratios=(0.8, 1.0))


def test_finished_linear_draft_is_kept(study):
    older = store_linear_case(study, 3)
    study.run_jobs()
    study.run_clean()
    assert study.get_files()[0] == older
    assert older.exists()
    with study.patch_environment():
        assert [case.spec.mesh.order for case in JobPlan(study.get_config()).cases.values()] == [
            1,
            2,
        ]


def test_current_linear_case_is_no_draft(study):
    assert store_linear_case(study, study.solver_version) not in study.get_files()


def test_linear_sector_is_kept(study):
    older = store_linear_case(study, 3, element_budget=40_000, patch_width=8)
    assert "sphere" in older.name
    mesh = {"resolution": "draft", "element_budget": 40_000, "patch_width": 8}
    config = Study(**study.get_config().model_dump(exclude_unset=True) | {"mesh": mesh})
    with study.patch_environment():
        domains = [case.spec.mesh.domain for case in JobPlan(config).cases.values()]
    assert domains == ["sector", "sphere"]


def test_redo_keeps_linear_draft_until_replaced(study):
    older = store_linear_case(study, 3)
    study.redo = True
    study.run_clean()
    assert older.exists()
    study.run_jobs()
    study.redo = False
    assert older not in study.get_files()
