"""Named sulci: snapping, presence, and the shipped reference's labels."""

from functools import cache

import numpy as np
import pytest

from foldcast.atlas.lobes import LOBES, load_reference_lobes
from foldcast.atlas.reference import load_reference
from foldcast.atlas.sulci import SulcalPattern
from foldcast.atlas.sulcus_labels import SULCI, load_reference_sulci
from foldcast.surface.measures.features import SurfaceFeatures

from ..surface.test_sulcal_measures import create_centred_sheet


def label_sheet(compute_height, **guide_offsets):
    """Label a sheet from straight guides along y, at the x of `guide_offsets` by sulcus."""
    shape, y = SurfaceFeatures(create_centred_sheet(compute_height, 101, 100)), np.arange(-30, 31)
    guides = {
        name: [shape.kd_tree.query(np.column_stack([x + 0 * y, y, compute_height(x, y)]))[1]]
        for name, x in guide_offsets.items()
    }
    pattern = SulcalPattern.from_guides(shape, guides, 5, np.ones(101**2, bool))
    return pattern, shape.surface.points


def compute_groove(x):
    return -3 * np.exp(-(x**2) / 12)


@cache
def label_reference(side, age):
    hemisphere = load_reference().get_hemisphere(side)
    shape = SurfaceFeatures(hemisphere.evaluate_surface("wm", age))
    points, cortex_mask = shape.surface.points, ~hemisphere.medial_wall
    return SulcalPattern.from_correspondence(shape, side, points, cortex_mask)


def list_present(pattern):
    return {name for name, fundus in pattern.fundi.items() if fundus.stretches}


def test_snapping():
    pattern, points = label_sheet(lambda x, y: compute_groove(x - 2 * np.sin(y / 8)), central=2)
    x, y, _ = points[pattern.fundi["central"].vertices].T
    assert np.abs(x - 2 * np.sin(y / 8)).mean() < 1  # one edge; the guide is 2 mm away
    assert pattern.fundi["central"].compute_lengths(points).sum() == pytest.approx(61, abs=3)
    assert set(pattern.labels) == {0, 1}


def test_interruption():
    pattern, points = label_sheet(
        lambda x, y: compute_groove(x) * (1 - np.exp(-((y / 7) ** 4))), central=1
    )
    fundus = pattern.fundi["central"]
    assert len(fundus.stretches) == 2
    assert fundus.compute_lengths(points).sum() == pytest.approx(48, abs=3)


@pytest.mark.parametrize(
    ("name", "stretch_count", "end_y"), [("central", 1, 8), ("lateral", 2, 30)]
)
def test_piece_beyond_gyrus(name, stretch_count, end_y):
    pattern, points = label_sheet(
        lambda x, y: compute_groove(x) * (1 - np.exp(-(((y - 15) / 7) ** 4))), **{name: 1}
    )
    fundus = pattern.fundi[name]
    assert len(fundus.stretches) == stretch_count
    assert points[fundus.vertices, 1].max() == pytest.approx(end_y, abs=3)


def test_no_shared_fundus():
    pattern, _ = label_sheet(lambda x, y: compute_groove(x) + 0 * y, central=1, postcentral=-6)
    assert list_present(pattern) == {"central"}


def test_noise_is_no_sulcus():
    rng = np.random.default_rng(0)
    pattern, _ = label_sheet(lambda x, y: rng.normal(0, 0.1, np.shape(y)), central=0)
    assert not (list_present(pattern) or pattern.labels.any() or len(pattern.pits))


@pytest.mark.parametrize("side", ["left", "right"])
def test_reference_lobes(side):
    expected = {
        "frontal": ["precentral", "superior frontal", "inferior frontal", "olfactory", "orbital"],
        "parietal": ["postcentral"],
        "temporal": ["superior temporal", "inferior temporal", "occipitotemporal"],
    }
    for lobe, names in expected.items():
        for name in names:
            lobes = load_reference_lobes(side)[np.concatenate(load_reference_sulci(side)[name])]
            assert (lobes == list(LOBES).index(lobe)).mean() > 0.7, name


@pytest.mark.slow
@pytest.mark.parametrize("side", ["left", "right"])
def test_presence_by_age(side):
    early, middle, late = (label_reference(side, age) for age in (22, 27, 37))
    assert {"lateral"} <= list_present(early) <= {"lateral", "calcarine", "parieto-occipital"}
    assert {"central", "cingulate", "calcarine", "parieto-occipital"} <= list_present(middle)
    assert "inferior temporal" not in list_present(middle)
    assert list_present(late) == set(SULCI)
    assert len(early.pits) < len(middle.pits) < len(late.pits)
