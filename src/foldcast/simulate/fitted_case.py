"""The stages that precede the solver's job in a case whose growth is fitted."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from foldcast.config.mesh import MeshSpec
from foldcast.config.simulation import SimulationSpec
from foldcast.errors import FoldcastError
from foldcast.growth.model.fitted_growth import FittedGrowth
from foldcast.growth.solver.growth_fit import GrowthFit, GrowthTargets, fit_growth
from foldcast.library.fit_record import FitRecord
from foldcast.library.layout import FIT_RECORD
from foldcast.meshing import sizing
from foldcast.meshing.build import write_mesh
from foldcast.meshing.scan import ScanSolid
from foldcast.scans.scan import Scan
from foldcast.simulate import growth_targets
from foldcast.simulate.fitted_options import resize_mesh
from foldcast.simulate.individual_growth import compose_growth, compute_excess_fractions
from foldcast.simulate.observed_growth import apply_observed_growth, read_observed_growth
from foldcast.surface.mesh import Surface
from foldcast.surface.search.closest_point import find_closest_points

# The settings that `compose_growth` applies to the fields, so that the solver must not see them.
_COMPOSED_SETTINGS = (
    *("thickening", "growth_map", "late_growth_map", "growth_variation", "growth_drift"),
    "skull_growth",
)
# The fit depends on none of these, so that cases which differ only in them have the same fields.
_RUN_SETTINGS = (*_COMPOSED_SETTINGS, "imperfection", "volume_frames", "slowdown")
COARSE_SPACING_MM = 1.5  # of a fit's nodes at the last age, if the excess needs a finer mesh anyway
RETRY_COARSENING = 1.25  # of the node spacing, which smooths the fields
# Of a growth law's steps, without and with a skull. No onset has to be resolved.
STEP_FRACTIONS = {False: 0.3, True: 0.5}


def prepare_fitted_case(spec: SimulationSpec, mesh_file: Path, directory: Path) -> SimulationSpec:
    """Fit or read the fields of `spec`, and return the spec that makes the solver run them.

    Args:
        spec: A case whose `is_fitted` is true.
        mesh_file: The mesh of `spec.mesh`.
        directory: Gets the `FitRecord` and the solver's fields. Existing ones are used again.
    """
    record_file, fields_file = directory / FIT_RECORD, directory / "fields.h5"
    if not (record_file.exists() and fields_file.exists()):
        scan = ScanSolid(spec.mesh).load_scan()
        if spec.growth_fields:
            record = FitRecord.read_hdf5(spec.growth_fields)._replace(diagnostics=None)
        else:
            record = _fit_case(spec, scan, mesh_file, directory)
        compose_growth(record, spec, scan.kind or "wm").write_hdf5(fields_file)
        record.write_hdf5(record_file, spec)
    has_skull = spec.skull_growth is not None or bool(compute_excess_fractions(spec, 1.0) > 0)
    return _reset_settings(spec, _COMPOSED_SETTINGS).model_copy(
        update={
            "growth_fields": fields_file.absolute(),
            "skull_growth": 0.0 if has_skull else None,
            "ends_at_rest": not has_skull,
            "slowdown": max(STEP_FRACTIONS[has_skull] * spec.slowdown, 0.1),
        }
    )


def _fit_case(spec: SimulationSpec, scan: Scan, mesh_file: Path, directory: Path) -> FitRecord:
    print("registering " + ("the two scans" if spec.target else "the reference"), flush=True)
    series, surface = _compute_targets(spec, scan), scan.surface
    last = series.final or Surface(series.points[-1], surface.triangles)
    fit_spec = _create_fit_spec(spec, np.cbrt(last.volume / surface.volume))
    targets = GrowthTargets(surface, series.times, series.points, series.final)
    fit = _fit_with_retry(
        fit_spec, targets, mesh_file if fit_spec.mesh == spec.mesh else None, directory
    )
    if series.pose:
        diagnostics = {
            "explained_fraction": float(fit.explained_fraction),
            "is_stress_determined": fit.is_stress_determined,
        }
        last = Surface(series.pose[0].apply(last.points) + series.pose[1], last.triangles)
        fields = _move_shapes(fit.fields, *series.pose)
        return FitRecord(fields, spec.weeks, True, last, diagnostics=diagnostics)
    assert series.cortex_mask is not None
    closest = find_closest_points(surface, fit.fields.surface.points)
    mask = closest.interpolate_values(surface, series.cortex_mask)
    return FitRecord(fit.fields, spec.weeks, False, last, mask)


def _fit_with_retry(
    spec: SimulationSpec, targets: GrowthTargets, mesh_file: Path | None, directory: Path
) -> GrowthFit:
    """Fit on `mesh_file`, or on a new mesh of `spec`. If elements invert, use a coarser one."""

    def fit_on_mesh(mesh: MeshSpec, path: Path | None) -> GrowthFit:
        if path is None:
            write_mesh(mesh, path := directory / "fit-mesh.h5")
        print(f"fitting on about {sizing.estimate_elements(mesh):,} tetrahedra", flush=True)
        return fit_growth(spec.model_copy(update={"mesh": mesh}), path, targets)

    try:
        return fit_on_mesh(spec.mesh, mesh_file)
    except FoldcastError as error:
        print(f"{error}; retrying on a coarser mesh", flush=True)
    count = spec.mesh.elements_through_cortex / RETRY_COARSENING
    return fit_on_mesh(spec.mesh.model_copy(update={"elements_through_cortex": count}), None)


def _create_fit_spec(spec: SimulationSpec, scale: float) -> SimulationSpec:
    """Return the settings of the fit for `spec`, whose body grows by the linear factor `scale`.

    Only a run on the fit's own mesh reproduces its shape closely. An excess reshapes the folds
    anyway, so its fit uses a coarser mesh and a softer cortex, which are cheaper.
    """
    has_excess, update = compute_excess_fractions(spec, 1.0) > 0, dict[str, object]()
    if has_excess:
        update["modulus_ratio"] = 1.0
    if has_excess or spec.mesh.order == 1:
        update["mesh"] = resize_mesh(spec.mesh, COARSE_SPACING_MM / scale)
    return _reset_settings(spec, _RUN_SETTINGS).model_copy(update=update)


def _compute_targets(spec: SimulationSpec, scan: Scan) -> growth_targets.TargetSeries:
    if spec.target:
        later = growth_targets.read_later_scan(spec.mesh, scan, spec.target)
        return growth_targets.register_target(scan, later)
    assert spec.weeks
    series = growth_targets.forecast_targets(scan, spec.weeks)
    if not spec.comparison:
        return series
    observed = read_observed_growth(spec.comparison, scan, spec.weeks[0])
    return apply_observed_growth(series, scan.surface, spec.weeks, observed)


def _move_shapes(fields: FittedGrowth, rotation: Rotation, translation: np.ndarray) -> FittedGrowth:
    """Apply a growing part of a rigid motion to `shapes`, so that the last gets all of it."""
    centre = fields.surface.centroid
    shift = rotation.apply(centre) + translation - centre
    shapes = [
        (rotation**time).apply(shape - centre) + centre + time * shift
        for time, shape in zip(fields.times, fields.shapes, strict=True)
    ]
    return replace(fields, shapes=np.stack(shapes))


def _reset_settings(spec: SimulationSpec, names: tuple[str, ...]) -> SimulationSpec:
    defaults = {name: SimulationSpec.model_fields[name].default for name in names}
    return spec.model_copy(update=defaults)
