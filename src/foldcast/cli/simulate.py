"""`foldcast simulate`."""

from dataclasses import make_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter
from pydantic.fields import FieldInfo

from foldcast.cli.parameters import Output, ReadFlags
from foldcast.config.base import Device
from foldcast.config.mesh import Resolution, ShapeName
from foldcast.config.simulation import SimulationSettings
from foldcast.library.layout import get_report_directory
from foldcast.scans.options import DEFAULT_READ_OPTIONS


def _create_option_type(field: FieldInfo) -> Any:
    note = f" {field.default} unless given." if field.default else ""
    if field.default == {}:
        note = " Append .NAME to the option for each."
    flag = Parameter(help=f"{field.description}{note}", negative=(), show_default=False)
    annotation: Any = field.annotation
    return Annotated[annotation | None, flag]


# An option for each setting of a config's `simulation` section. `--scheme` is a scan's.
_SETTINGS = {k: v for k, v in SimulationSettings.model_fields.items() if k != "scheme"}
if TYPE_CHECKING:
    _Flags = object
else:
    _Flags = make_dataclass(
        "_Flags",
        [(k, _create_option_type(v), None) for k, v in _SETTINGS.items()],
        frozen=True,
    )
SimulationFlags = Annotated[_Flags, Parameter(name="*")]
_DEFAULT_FLAGS = _Flags()


def simulate_case(
    *,
    output: Output,
    shape: ShapeName | None = None,
    surface: Path | None = None,
    mesh: Path | None = None,
    age: str | None = None,
    to: str | None = None,
    target: Path | None = None,
    growth_from: Path | None = None,
    growth_fields: Path | None = None,
    thickness: float | None = None,
    modulus_ratio: float | None = None,
    seed: int = 0,
    imperfection: float | None = None,
    ranks: int = 1,
    device: Device = "cpu",
    radius: float | None = None,
    patch_width: float | None = None,
    plate_depth: float | None = None,
    resolution: Resolution | None = None,
    elements_through_cortex: float | None = None,
    element_budget: int | None = None,
    settings: SimulationFlags = _DEFAULT_FLAGS,
    reading: ReadFlags = DEFAULT_READ_OPTIONS,
) -> None:
    """Mesh one shape, grow it until it folds, and write its trajectory.

    Parameters
    ----------
    output
        The trajectory to write, a .vtkhdf file.
    shape
        The shape to grow; a sphere unless given. One that is over the budget becomes a sector.
    surface
        A closed cortical surface or a segmentation, to grow instead of a shape.
    mesh
        Your own tetrahedra, to grow without remeshing: a gmsh .msh, Abaqus .inp, or VTK .vtu or
        .vtk file. Their whole boundary is the cortex's surface.
    age
        The gestational age of the --surface in weeks. With --to, growth is fitted to the
        reference's development between the two ages, and after week 32 the brain folds further.
    to
        The age to grow it to.
    target
        The subject's later scan, to fit the growth to. --age and --to then only label the frames.
    growth_from
        The output of `foldcast compare --ages` on the subject's own scans, whose growth to use.
    growth_fields
        A trajectory or an .h5 file with growth fitted to this --surface, to run without fitting.
    thickness
        Cortical thickness in mm. It defaults to the lower quartile of a --thickness-map, and with
        fitted growth to a segmentation's own cortex, or else to 1.5.
    modulus_ratio
        Shear modulus of the cortex over that of the core; 1 unless given, and 4 for a scan that is
        grown past week 32.
    seed
        Seed of the imperfection, and of the folds that a scan adds after week 32.
    imperfection
        Root-mean-square height of the imperfection, in thicknesses: 0.03 on a shape and 0 on a
        --surface or --mesh, unless given.
    ranks
        MPI ranks, one core each.
    device
        Where the steps run; cuda is the first visible NVIDIA GPU, and is refused if there is none.
    radius
        Radius in mm; 10 unless given.
    patch_width
        Width of a sector or plate, in cortical thicknesses; 40 unless given, and more above a
        modulus ratio of 25.
    plate_depth
        Depth of a plate, in cortical thicknesses; 10 unless given, and more likewise.
    resolution
        How accurate and how costly the mesh is; standard unless given, but coarser for fitted
        growth.
    elements_through_cortex
        Make the draft mesh with this many elements through the cortex, instead of 3.5.
    element_budget
        The maximum number of tetrahedra; 1,500,000 unless given.
    """
    from foldcast.simulate.interface import simulate_growth

    trajectory = simulate_growth(
        output,
        shape=shape,
        surface=surface,
        mesh=mesh,
        age=age,
        to=to,
        target=target,
        growth_from=growth_from,
        growth_fields=growth_fields,
        thickness=thickness,
        modulus_ratio=modulus_ratio,
        seed=seed,
        imperfection=imperfection,
        ranks=ranks,
        device=device,
        radius=radius,
        patch_width=patch_width,
        plate_depth=plate_depth,
        resolution=resolution,
        elements_through_cortex=elements_through_cortex,
        element_budget=element_budget,
        **vars(settings),
        **vars(reading),
    )
    print(f"wrote {output}: gyrification index {trajectory.summary['gyrification_index']:.3f}")
    if trajectory.is_fitted:
        if target:
            print(f"it ends {trajectory.summary['target_distance_mm']:.2f} mm from {target}")
        print(f"wrote the stress and the growth fields to {get_report_directory(output)}")
