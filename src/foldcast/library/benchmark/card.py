"""A benchmark's data card, in Markdown."""

import re
from collections.abc import Iterable

import pandas as pd

from foldcast.library.benchmark.manifest import Manifest
from foldcast.library.benchmark.splits import FILE_DOMAINS

CARD_NAME = "README.md"
SUMMARY = (
    "Finite-element simulations of cortical folding: a growing cortex on a soft core. Each case is "
    "a surface mesh through time, with its curvature and stress. The tasks are to estimate "
    "curvature, to forecast the folds, and to infer thickness, growth and stress from one shape."
)
CITATION = "foldcast {manifest.foldcast_version}, benchmark {manifest.identity}"
_DESCRIBED_COLUMNS = (
    *("domain", "thickness_mm", "modulus_ratio", "imperfection", "viscosity", "resolution"),
    *("solver_version", "gyrification_index", "fold_spacing_mm", "expected_error", "growth_step"),
)
_TEMPLATE = """\
# {name}: a benchmark of cortical folding

{summary}

- Licence: {license}
- Cite it as: {citation}. Only scores with the same identifier are comparable.

```sh
foldcast score DIRECTORY --model package.module:Class
```

In Python, `foldcast.Frames(DIRECTORY).split()` gives `train`, `validation` and `test` as
torch-geometric datasets. foldcast's docs/benchmark.md defines the tasks, metrics and baselines.

## Splits

{splits}

Models may use `train` and `validation`, and are scored on the others. A case keeps its split when
the library grows. Cases that share an imperfection or a scan fold alike, and form a group, which is
in at most one of `train`, `validation` and `test`. The splits named `ood_` are out of distribution,
by shape or by parameters.

## Parameters and final measurements

{ranges}

## Files

- `library.csv` has a row for each case: its split, its parameters, and measurements that were made
  on the solver's own mesh.
- `cases/*.vtkhdf` are the trajectories, which h5py, VTK and ParaView read. Lengths are in mm, and
  stresses in shear moduli of the core.
- `shapes/*.h5` are the inference task. Each shape is a group with `points`, `triangles` and
  `stress`, and the attributes `thickness` and `growth`.
- `benchmark.json` lists the settings, the cases and each file's SHA-256.
- `splits.json` records the split of each group, and `croissant.json` is Croissant metadata.

Every surface is remeshed to {vertices:,} vertices, and its fields are interpolated linearly. A
trajectory's vertices are material points, and `growth_step` above is the excess growth between its
frames. An inference shape is smoothed, remeshed, rotated and scaled to area 1, and a patch is cut
to a random disc.

## Limits

- These are simulations of one mechanical model. A good score does not show that a method works on
  real brains, and the data are not for clinical use.
- Late folding is sensitive to small differences, so no forecast can match every vertex.
- A coarse solver mesh understates the gyrification index; `expected_error` says by what fraction.
- The answers of the held-out splits are in these files, so scores rely on a model not reading them.
{scans}"""
_SCAN_NOTE = "- Some cases were grown from users' scans or meshes, whose own terms of use apply.\n"


def format_card(manifest: Manifest, table: pd.DataFrame) -> str:
    """Return the card of the benchmark `manifest`, whose library.csv holds `table`."""
    return _TEMPLATE.format(
        name=_escape_text(manifest.name),
        summary=SUMMARY,
        license=_escape_text(manifest.settings.license),
        citation=CITATION.format(manifest=manifest),
        splits=_format_splits(manifest, table),
        ranges=_format_ranges(manifest, table),
        vertices=manifest.settings.vertices,
        scans=_SCAN_NOTE if table["domain"].isin(FILE_DOMAINS).any() else "",
    )


def _format_splits(manifest: Manifest, table: pd.DataFrame) -> str:
    rows = []
    for split in manifest.splits:
        cases = [case for case in manifest.cases if case.split == split]
        group_count = table["group"][table["split"] == split].nunique()
        frame_count = sum(case.frame_count for case in cases)
        shape_count = sum(case.shape_count for case in cases)
        rows.append((f"`{split}`", len(cases), group_count, frame_count, shape_count))
    return _format_table(("Split", "Cases", "Groups", "Frames", "Inference shapes"), rows)


def _format_ranges(manifest: Manifest, table: pd.DataFrame) -> str:
    known = table.dropna(axis="columns", how="all")
    rows = [
        (
            _format_name(name),
            *(_format_range(known[name][known["split"] == s]) for s in manifest.splits),
        )
        for name in known
        if name in _DESCRIBED_COLUMNS or "." in name
    ]
    return _format_table(("Column", *(f"`{split}`" for split in manifest.splits)), rows)


def _format_name(column: str) -> str:
    """Return a heading of library.csv as code, or as text if a user gave it other characters."""
    return f"`{column}`" if re.fullmatch(r"[\w.-]+", column) else _escape_text(column)


def _format_range(column: pd.Series) -> str:
    values = column.dropna()
    if values.dtype.kind in "if" and len(values):
        return " to ".join(dict.fromkeys(f"{value:.3g}" for value in (values.min(), values.max())))
    return _escape_text(", ".join(sorted(set(map(str, values)))))


def _format_table(headings: tuple[str, ...], rows: Iterable[tuple]) -> str:
    lines = (headings, ("---",) * len(headings), *rows)
    return "\n".join(f"| {' | '.join(map(str, cells))} |" for cells in lines)


def _escape_text(text: str) -> str:
    """Return `text` on one line, with no character that Markdown or HTML would interpret."""
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", " ".join(text.split()))
