"""The rows and columns of library.csv, which lists every case, whether or not it finished."""

from collections.abc import Iterable
from typing import Any

from foldcast.config.case import Case
from foldcast.config.simulation import SimulationSpec
from foldcast.growth.version import SOLVER_VERSION
from foldcast.io.tables import format_rows
from foldcast.library.index_error import estimate_index_error

PARAMETER_COLUMNS = (
    "case",
    "shape",
    "domain",
    "thickness_mm",
    "modulus_ratio",
    "imperfection",
    "seed",
)
MEASUREMENT_COLUMNS = (
    "tetrahedra",
    "elements_through_cortex",
    "gyrification_index",
    "min_jacobian",
    "onset_growth",
    "fold_spacing_mm",
    "seconds",
)
ACCURACY_COLUMNS = ("resolution", "expected_error", "solver_version", "older_solver")
FOLD_COLUMNS = (
    "crease_growth",
    "area_mm2",
    "hull_area_mm2",
    "sulcal_depth_mm",
    "gyral_thickness_mm",
    "sulcal_thickness_mm",
)
COLUMNS = (
    *PARAMETER_COLUMNS,
    "status",
    *MEASUREMENT_COLUMNS,
    "file",
    "reason",
    "log",
    *ACCURACY_COLUMNS,
    "foldcast_version",
    *FOLD_COLUMNS,
    "imperfection_thickness_mm",
    "viscosity",
)


def list_parameter_columns(spec: SimulationSpec) -> dict[str, Any]:
    """Return the columns that depend only on `spec`. A case grown between ages has three more."""
    ages = {}
    if spec.weeks:
        ages = dict(zip(("age_weeks", "to_weeks"), spec.weeks, strict=True))
        ages["excess_growth"] = spec.excess_growth
    return ages | {
        "domain": spec.mesh.domain,
        "thickness_mm": spec.mesh.thickness_mm,
        "modulus_ratio": spec.modulus_ratio,
        "imperfection": spec.imperfection,
        "imperfection_thickness_mm": spec.imperfection_thickness or spec.mesh.thickness_mm,
        "seed": spec.seed,
        "viscosity": spec.viscosity,
        "resolution": spec.mesh.resolution,
    }


def build_row(case: Case, status: str, **columns: Any) -> dict[str, Any]:
    """Return the row of `case` with this `status`. `columns` adds or overrides values."""
    spec = case.spec
    return {
        "case": case.name,
        "shape": case.shape,
        "status": status,
        **list_parameter_columns(spec),
        **columns,
        # Files before format 3 store an estimate even for settings at which it does not hold.
        "expected_error": estimate_index_error(spec, columns.get("solver_version", SOLVER_VERSION)),
        **case.varied,
    }


def format_csv(rows: Iterable[dict[str, Any]]) -> str:
    """Format `rows` as CSV: `COLUMNS`, then any other measures and varied settings, sorted."""
    rows = list(rows)
    extra_columns = sorted({name for row in rows for name in row}.difference(COLUMNS))
    return format_rows(rows, [*COLUMNS, *extra_columns])
