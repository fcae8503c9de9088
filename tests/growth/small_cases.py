"""Cases that take a second or two."""

import subprocess

import h5py

from foldcast.config.mesh import MeshSettings
from foldcast.config.simulation import SimulationSpec
from foldcast.growth.backends.cpu.backend import CpuBackend
from foldcast.growth.backends.cpu.communicator import Communicator
from foldcast.growth.model.tracing import resolve_components
from foldcast.growth.solver.simulation import Simulation
from foldcast.io.processes import build_job_environment
from foldcast.library.extract import extract_trajectory
from foldcast.library.trajectory import Trajectory
from foldcast.meshing.sizing import resolve_mesh_spec
from foldcast.simulate.case_runner import build_grow_command

PHYSICS = {
    **{"material": "gent", "gent_limit": 4, "bulk_modulus": 8, "skull_growth": 0.12},
    **{"core_growth": 0.1, "thickening": 0.2, "growth_anisotropy": 0.3},
    **{"growth_variation": 0.3, "growth_drift": 0.5, "thickness_variation": 0.2},
    **{"variation_length": 6, "growth_direction": (1, 2, 0)},
}


def create_small_spec(
    shape="sphere", thickness=1.2, radius_mm=4.0, patch_width=8, resolution="linear", **settings
):
    size = (
        {"elements_through_cortex": 3.5} if resolution == "linear" else {"resolution": resolution}
    )
    geometry = MeshSettings(radius_mm=radius_mm, patch_width=patch_width, **size)
    mesh = resolve_mesh_spec(geometry, shape, thickness)
    return SimulationSpec(mesh=mesh, **{"modulus_ratio": 0.8, "frames": 10} | settings)


def create_backend(meshed, **settings):
    spec = resolve_components(create_small_spec(**settings))
    return CpuBackend(Communicator(), spec, meshed(spec))


def start_process(command):
    # Waiting ranks yield their core, since a test may start more ranks than there are cores.
    environment = build_job_environment() | {"MPIR_CVAR_ENABLE_HEAVY_YIELD": "1"}
    return subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def wait_for_process(job):
    output, _ = job.communicate(timeout=300)
    return job.returncode, output


def run_grow_command(spec, mesh_file, frames_file, ranks=1):
    status, output = wait_for_process(
        start_process(build_grow_command(spec, mesh_file, frames_file, ranks))
    )
    assert status == 0, output
    return output


def read_dataset(frames_file, name="points"):
    with h5py.File(frames_file) as file:
        return file[name][:]


def run_in_process(spec, mesh_file, directory):
    Simulation(Communicator(), spec, mesh_file, directory / "kept").run_to_end(
        directory / "frames.h5", 1e9
    )
    return directory / "frames.h5"


def simulate_in_process(spec, mesh_file, directory):
    extract_trajectory(run_in_process(spec, mesh_file, directory), directory / "case.vtkhdf")
    return Trajectory(directory / "case.vtkhdf")
