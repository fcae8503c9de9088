"""The cost model of one case, from its element count. The rates are a 2 GHz Xeon's."""

from dataclasses import dataclass

from foldcast.config.simulation import SimulationSpec
from foldcast.growth.solver.step_schedule import StepSchedule
from foldcast.meshing import sizing

# The dictionaries are keyed by element order: 1 for linear and 2 for quadratic tetrahedra.
STEP_SECONDS_PER_ELEMENT = {1: 25e-9, 2: 75e-9}
STEP_SECONDS_PER_VERTEX = 100e-9  # contact
SKULL_SECONDS_PER_VERTEX = 80e-9
# Not timed: a step's memory traffic at half of an H100's bandwidth (docs/gpu.md).
GPU_STEP_SECONDS_PER_ELEMENT = {1: 0.3e-9, 2: 0.55e-9}
STARTUP_SECONDS = 5
SETUP_SECONDS_PER_ELEMENT = {1: 10e-6, 2: 60e-6}
FRAME_SECONDS_PER_VERTEX = 25e-6  # stress, checks and extraction
MESH_SECONDS_PER_ELEMENT = {1: 20e-6, 2: 45e-6}
SCAN_SECONDS_PER_VERTEX = 6e-5  # resampling a scan's surface
BYTES_PER_ELEMENT = {1: 700, 2: 2500}
MESHING_BYTES_PER_ELEMENT = {1: 500, 2: 1800}
NODES_PER_ELEMENT = {1: 0.2, 2: 1.5}
FRAME_BYTES_PER_VERTEX, FRAME_BYTES_PER_NODE = 37, 17  # compressed


@dataclass(frozen=True)
class CostEstimate:
    """The estimated size, memory, disk space and CPU time of one case."""

    element_count: int
    memory_mb: float
    """The peak memory of the simulation on one rank."""
    disk_mb: float
    """The size of the mesh file and the trajectory."""
    core_seconds: float
    """The CPU time of the simulation and the extraction."""
    host_seconds: float
    """The part of `core_seconds` that remains when the steps run on a GPU."""
    gpu_seconds: float
    """The time for which those steps occupy the GPU."""
    mesh_seconds: float
    mesh_memory_mb: float


def estimate_cost(spec: SimulationSpec) -> CostEstimate:
    """Estimate the cost of `spec` from its element, vertex and step counts, without meshing it."""
    order, frame_count = spec.mesh.order, spec.frames + 1
    element_count = sizing.estimate_elements(spec.mesh)
    vertex_count, node_count = (
        sizing.estimate_surface_vertices(spec.mesh),
        NODES_PER_ELEMENT[order] * element_count,
    )
    vertex_seconds = STEP_SECONDS_PER_VERTEX + SKULL_SECONDS_PER_VERTEX * (
        spec.skull_growth is not None
    )
    step_seconds = STEP_SECONDS_PER_ELEMENT[order] * element_count + vertex_seconds * vertex_count
    frame_bytes = (
        FRAME_BYTES_PER_VERTEX * vertex_count
        + FRAME_BYTES_PER_NODE * node_count * spec.volume_frames
    )
    remeshing_seconds = SCAN_SECONDS_PER_VERTEX * vertex_count * (spec.mesh.domain == "scan")
    step_count = StepSchedule(spec).estimate_total_steps()
    host_seconds = (
        STARTUP_SECONDS
        + SETUP_SECONDS_PER_ELEMENT[order] * element_count
        + FRAME_SECONDS_PER_VERTEX * vertex_count * frame_count
    )
    return CostEstimate(
        element_count=element_count,
        memory_mb=400 + BYTES_PER_ELEMENT[order] * element_count / 1e6,
        disk_mb=(frame_bytes * frame_count + 24 * node_count + 20 * order * element_count) / 1e6,
        core_seconds=host_seconds + step_seconds * step_count,
        host_seconds=host_seconds,
        gpu_seconds=GPU_STEP_SECONDS_PER_ELEMENT[order] * element_count * step_count,
        mesh_seconds=1 + MESH_SECONDS_PER_ELEMENT[order] * element_count + remeshing_seconds,
        mesh_memory_mb=200 + MESHING_BYTES_PER_ELEMENT[order] * element_count / 1e6,
    )
