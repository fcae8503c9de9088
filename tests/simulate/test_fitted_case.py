"""`foldcast simulate` with `--age --to`, `--target`, `--growth-from` and `--growth-fields`."""

import json

import nibabel
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from foldcast import FoldcastError, ReadOptions, simulate_growth
from foldcast.config.spec_hash import hash_spec
from foldcast.measuring import measure, save
from foldcast.scans.formats.gifti_writer import write_surface
from foldcast.scans.formats.vertex_maps import read_vertex_map
from foldcast.scans.read import read_scan
from foldcast.simulate import growth_report
from foldcast.simulate.growth_targets import TargetSeries, compute_volume_ratio, forecast_targets
from foldcast.simulate.observed_growth import apply_observed_growth, read_observed_growth
from foldcast.simulate.options import resolve_simulation_spec
from foldcast.surface.mesh import Surface
from foldcast.surface.search.closest_point import find_closest_points
from foldcast.surface.sphere_meshes import create_fibonacci_sphere

from ..atlas.brains import create_brain
from ..measuring.test_development import assert_gifti_readable, needs_workbench

SPHERE = create_fibonacci_sphere(600)
EARLIER = Surface(SPHERE.points * (4, 6, 5), SPHERE.triangles)
STRETCHED = EARLIER.points * (1.3 + 0.1 * np.tanh(EARLIER.points[:, 1:2] / 3))
LATER = Surface(Rotation.from_rotvec([0, 1, 1]).apply(STRETCHED) + 30, SPHERE.triangles)
QUICK = {"frames": 2, "slowdown": 0.1, "thickness": 2, "resolution": "draft"}


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    directory = tmp_path_factory.mktemp("fitted")
    write_surface(directory / "earlier.wm.surf.gii", EARLIER, "left")
    write_surface(directory / "later.wm.surf.gii", LATER, "left")
    return {"surface": directory / "earlier.wm.surf.gii", "target": directory / "later.wm.surf.gii"}


@pytest.fixture(scope="module")
def grown(scans):
    output = scans["surface"].with_name("case.vtkhdf")
    return simulate_growth(output, **scans, age=24, to=28, **QUICK)


@pytest.mark.slow
def test_ends_on_target(grown, scans):
    assert find_closest_points(EARLIER, grown.points(0)).distance.mean() < 0.05
    assert find_closest_points(LATER, grown.points(-1)).distance.mean() < 0.1
    assert grown.summary["target_distance_mm"] < 0.1 and list(grown.weeks) == [24, 26, 28]
    assert grown.core_sizes[-1] ** 3 == pytest.approx(LATER.volume / EARLIER.volume, 0.04)
    requested = resolve_simulation_spec(**scans, age=24, to=28, thickness_mm=2, **QUICK)
    assert hash_spec(grown.requested_spec) == hash_spec(requested)


@pytest.mark.slow
def test_maps_have_scan_vertices(grown):
    directory, y = grown.path.with_suffix(".report"), EARLIER.points[:, 1]
    files = json.loads((directory / "summary.json").read_text())["files"]
    assert all((directory / name).exists() for name in files.values())
    area = read_vertex_map(directory / files["area_growth"])
    assert area[y > 3].mean() > 1.1 * area[y < -3].mean()
    assert not list(directory.glob("*stress*"))


@pytest.mark.slow
def test_determined_stress_is_written(grown, tmp_path, monkeypatch):
    summarise = growth_report._summarise_case
    monkeypatch.setattr(
        growth_report,
        "_summarise_case",
        lambda *case: summarise(*case) | {"is_stress_determined": True},
    )
    growth_report.save_growth_report(grown, tmp_path)
    for name in ("stress", "target.stress"):
        assert len(read_vertex_map(tmp_path / f"{name}.shape.gii")) == len(EARLIER.points)


@pytest.mark.slow
def test_rerun_with_thicker_cortex(grown, scans):
    settings = {"growth_fields": grown.path, "thickening": 0.3}
    thicker = simulate_growth(surface=scans["surface"], **settings, **QUICK)
    ratios = thicker.field("thickness_growth", -1) / grown.field("thickness_growth", -1)
    assert ratios == pytest.approx(1.3, 0.01) and thicker.spec.weeks == (24, 28)
    assert thicker.surface(-1).volume > 1.08 * grown.surface(-1).volume
    assert np.array_equal(thicker.read_growth_fields().area, grown.read_growth_fields().area)


@pytest.mark.slow
def test_measure_exports_stress(grown, tmp_path):
    save(measure(grown.path), tmp_path)
    tensor = np.column_stack(nibabel.load(tmp_path / "stress_tensor.func.gii").agg_data())
    assert np.array_equal(tensor, grown.field("stress", -1))
    thickness = read_vertex_map(tmp_path / "thickness.shape.gii")
    assert np.array_equal(thickness, grown.field("thickness", -1))


@pytest.mark.slow
@needs_workbench
def test_maps_open_in_workbench(grown):
    assert_gifti_readable(grown.path.with_suffix(".report"), "CortexLeft")


@pytest.mark.slow
def test_forecast_targets(tmp_path):
    write_surface(path := tmp_path / "scan.wm.surf.gii", create_brain(31, edge_mm=3), "left")
    scan = read_scan(path)
    series = forecast_targets(scan, (31.5, 33))
    assert series.times == pytest.approx([1 / 3, 1])
    last = Surface(series.points[-1], scan.surface.triangles)
    assert last.volume / scan.surface.volume == pytest.approx(compute_volume_ratio(31.5, 33))


def test_observed_growth(tmp_path):
    write_surface(tmp_path / "earlier.gii", Surface(5 * EARLIER.points, SPHERE.triangles))
    write_surface(tmp_path / "later.gii", Surface(5 * LATER.points, SPHERE.triangles))
    summary = {"earlier": {"age_weeks": 23}, "later": {"age_weeks": 28}, "volume_ratio": 2.2}
    summary["files"] = {"earlier": "earlier.gii", "matched": "later.gii"}
    (path := tmp_path / "summary.json").write_text(json.dumps(summary))
    for name, weeks in (("earlier", (23, 28)), ("later", (28, 33))):
        scan = read_scan(tmp_path / f"{name}.gii")
        series, start = TargetSeries(np.ones(1), scan.surface.points[None]), scan.surface
        observed = read_observed_growth(path, scan, weeks[0])
        last = Surface(
            apply_observed_growth(series, start, weeks, observed).points[0], start.triangles
        )
        ratios, y = last.vertex_areas / start.vertex_areas, EARLIER.points[:, 1]
        assert ratios[y > 3].mean() > 1.05 * ratios[y < -3].mean()
        assert (last.volume / start.volume == pytest.approx(2.2)) == (name == "earlier")
    with pytest.raises(FoldcastError, match="at week 28"):
        read_observed_growth(path, scan, 25)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"age": 23}, "give --surface, --age and --to"),
        ({"age": 30, "to": 25}, "two rising ages"),
        ({"age": 30, "to": 41}, "from 20 to 40"),
        ({"age": 23, "to": 30, "core_growth": 1}, "leave out --core-growth"),
        ({"age": 23, "to": 30, "device": "cuda"}, "does not run on a GPU"),
        ({"target": "a.gii", "growth_fields": "b.h5"}, "either --target or --growth-fields"),
        ({"target": "a.gii", "excess_growth": 1}, "leave out --excess-growth"),
        ({"growth_fields": "missing.h5"}, "cannot read"),
        ({"thickness": 1, "excess_growth": 0.5}, "needs a scan that is grown between two ages"),
    ],
)
def test_invalid_options(scans, settings, cause):
    with pytest.raises(FoldcastError, match=cause):
        simulate_growth(surface=scans["surface"], **settings)


@pytest.mark.slow
def test_frame_keeps_its_cortex(grown):
    frames = {"surface": grown.path, "target": grown.path, "reading": ReadOptions(frame=0)}
    assert resolve_simulation_spec(**frames).mesh.thickness_mm == 2


def test_other_side_rejected(scans, tmp_path):
    write_surface(path := tmp_path / "later.wm.surf.gii", LATER, "right")
    with pytest.raises(FoldcastError, match="hemisphere=right"):
        simulate_growth(surface=scans["surface"], target=path)
