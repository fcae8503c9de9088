"""Dynamic relaxation: explicit, damped time stepping towards the growing body's equilibrium.

The fast scheme uses mass scaling. Each node gets the smallest mass that is stable for its current
stiffness, so no sliver or compressed element limits the time step. The paper's scheme keeps the
physical mass. After the onset of folding, the fast scheme applies the model's drag, which exceeds
its numerical damping and its inertia, so the path does not depend on the number of steps.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from foldcast.growth.backends.cpu.backend import CpuBackend
from foldcast.growth.backends.cpu.communicator import CollectiveError
from foldcast.growth.backends.cpu.prescribed_growth import align_to_surface
from foldcast.growth.kernels.node_update import StepParameters
from foldcast.growth.model.drag import compute_drag_density
from foldcast.growth.model.tracing import estimate_response_rate
from foldcast.growth.solver import step_schedule
from foldcast.meshing import sizing
from foldcast.surface.mesh import Surface
from foldcast.surface.search.closest_point import find_closest_points

MAX_SPEED = 0.02  # node spacings per step; far below the contact offset, to prevent tunnelling
MASS_DECAY = 0.98  # per step; a mass that followed each oscillation would amplify it
SKULL_UPDATE_INTERVAL = 32  # steps, in which a vertex moves less than a node spacing
DILATION_INTERVAL = 8  # steps
MAX_RESPONSE_INTERVAL = 16  # steps; an update of the growth response costs about two
FIELD_INTERVAL = 16  # substeps between two updates of the growth fields
MODE_INTERVAL, BASIS_INTERVAL = 8, 128  # substeps between the smooth modes' steps, and their bases
# The body is at rest once its surface moves by less than this RMS, in node spacings, in REST_STEPS.
REST_TOLERANCE, REST_STEPS, MAX_REST_STEPS = 0.005, 100, 5000
APPROACH_STEPS, APPROACH_DAMPING = 32, 0.08  # The damping is per step, and prevents overshoot.


class StopRequestedError(Exception):
    """Raised on every rank after `request_stop` was called on any rank."""


class StepPlan(NamedTuple):
    """The substeps of one call of `advance_growth`, in the form that all back ends take."""

    alphas: list[float]
    subdivision: int
    step: StepParameters
    skull_steps: range
    """The substeps that first update the skull's planes."""
    dilation_steps: range
    response_steps: dict[int, float]
    """The increment of alpha for each substep that updates the growth response."""


class DynamicRelaxation:
    """Steps a back end through growth. Construction sets its masses and damping, collectively.

    `damping_per_step` replaces the fast scheme's numerical damping, as a fraction of the velocity.
    """

    def __init__(self, backend: CpuBackend, damping_per_step: float | None = None) -> None:
        self.backend, spec = backend, backend.spec
        self._relaxes_dilation = spec.mesh.domain == "sector" and spec.scheme == "fast"
        self._max_speed = MAX_SPEED * sizing.compute_node_spacing(spec.mesh)
        self._is_stop_requested = False
        self.response_rate = estimate_response_rate(backend.model)
        volumes, mesh = backend.compute_nodal_volumes(), backend.mesh
        if spec.scheme == "fast":
            self._mass_scaling = step_schedule.MASS_OVER_STIFFNESS[spec.mesh.order], MASS_DECAY
            backend.masses[:] = self._mass_scaling[0] * backend.compute_nodal_stiffness()
            node_count = step_schedule.count_nodes_through_cortex(spec)
            damping = step_schedule.DAMPING_PER_STEP[spec.mesh.order] / node_count
            self._min_damping = backend.masses * (damping_per_step or damping)
            points, thickness = mesh.reference[: mesh.owned_count], spec.mesh.thickness_mm
            density = compute_drag_density(mesh.surface, points, thickness)
            self._drag = spec.viscosity * volumes * density
        else:
            self._mass_scaling = 0.0, 1.0
            volumes /= spec.mesh.radius_mm**2
            time_step = step_schedule.compute_paper_time_step(spec)
            backend.masses[:] = step_schedule.PAPER_DENSITY * volumes / time_step**2
            self._min_damping = step_schedule.PAPER_DAMPING * volumes / time_step
            self._drag = np.zeros_like(volumes)

    def advance_growth(
        self, start: float, end: float, step_count: int, subdivision: int = 1, has_drag: bool = True
    ) -> float:
        """Integrate from alpha `start` to `end`. This is collective.

        Args:
            start, end: The growth variable alpha, which rises linearly with the steps.
            step_count: The number of whole steps.
            subdivision: The number of substeps in each step.
            has_drag: Whether the model's drag acts, as it does after the onset of folding.

        Returns:
            The smallest J at the end. If an element inverts, the method returns early with a value
            that is not positive, and if the solution diverges, with minus infinity.

        Raises:
            StopRequestedError: `request_stop` was called on some rank.
        """
        backend, substep_count = self.backend, step_count * subdivision
        alpha_per_step = (end - start) / step_count
        drag = self._drag / alpha_per_step if has_drag else 0
        np.maximum(self._min_damping, drag, out=backend.damping)
        constants = np.array([*self._mass_scaling, 1 / subdivision, self._max_speed], np.float32)
        plan = StepPlan(
            np.linspace(start, end, substep_count + 1)[1:].tolist(),
            subdivision,
            StepParameters(*constants),
            range(0, substep_count * bool(backend.skull), SKULL_UPDATE_INTERVAL * subdivision),
            range(0, substep_count * self._relaxes_dilation, DILATION_INTERVAL * subdivision),
            self._schedule_response(alpha_per_step, step_count, subdivision),
        )
        min_j = self._run_substeps(plan)
        if min_j <= 0:
            return min_j
        if backend.prescribed and not backend.skull:  # A skull sets the pose by contact.
            align_to_surface(backend.mesh, backend.prescribed.compute_shape(end))
        return backend.update_mean_j(end)

    def relax_to_rest(self, alpha: float, subdivision: int = 1) -> float:
        """Step at a constant `alpha` until the surface stops, and return as `advance_growth` does.

        Raises:
            CollectiveError: The surface still moves after MAX_REST_STEPS.
        """
        mesh, spacing = self.backend.mesh, sizing.compute_node_spacing(self.backend.spec.mesh)
        for _ in range(MAX_REST_STEPS // REST_STEPS):
            before = mesh.gather_surface_points()
            min_j = self.advance_growth(alpha, alpha, REST_STEPS, subdivision, has_drag=False)
            movement = np.linalg.norm(mesh.gather_surface_points() - before) / len(before) ** 0.5
            if min_j <= 0 or movement < REST_TOLERANCE * spacing:
                return min_j
        raise CollectiveError(
            f"the surface still moves after {MAX_REST_STEPS:,} steps at alpha {alpha:.3g}: "
            "raise slowdown, or unset ends_at_rest"
        )

    def approach_shape(self, alpha: float, points: NDArray, subdivision: int = 1) -> float:
        """Step at a constant `alpha` while the free surface comes closer to `points`, (V, 3).

        The state is then the closest one. The result is that of `advance_growth`.
        """
        backend, triangles = self.backend, self.backend.mesh.surface.triangles
        shape, damping = Surface(points, triangles), self._min_damping

        def measure_distance() -> float:
            return find_closest_points(shape, backend.mesh.gather_surface_points()).distance.mean()

        self._min_damping = np.maximum(damping, APPROACH_DAMPING * backend.masses)
        best_distance, best_state = measure_distance(), backend.state
        for _ in range(MAX_REST_STEPS // APPROACH_STEPS):
            min_j = self.advance_growth(alpha, alpha, APPROACH_STEPS, subdivision, has_drag=False)
            if min_j <= 0 or (distance := measure_distance()) >= best_distance:
                break
            best_distance, best_state = distance, backend.state
        backend.state, self._min_damping = best_state, damping
        return backend.update_mean_j(alpha)

    def request_stop(self) -> None:
        """Make `advance_growth` raise within a few steps. A signal handler may call this."""
        self._is_stop_requested = True

    def _run_substeps(self, plan: StepPlan) -> float:
        """Return a positive value, or the failure that `advance_growth` describes."""
        backend, contact, subdivision = self.backend, self.backend.contact, plan.subdivision
        max_move = self._max_speed / subdivision
        min_j, substeps_until_check = 1.0, 0
        contact.rebuild_lists(subdivision)
        for substep, alpha in enumerate(plan.alphas):
            if substeps_until_check == 0:
                min_j, slack = self._reduce_status(min_j, contact.compute_slack(subdivision))
                if min_j <= 0:
                    return min_j
                if slack < 2 * max_move:
                    contact.rebuild_lists(subdivision)
                    slack = contact.compute_slack(subdivision)
                substeps_until_check = int(slack / max_move)
            if backend.skull and substep in plan.skull_steps:
                backend.skull.update_planes(alpha)
            if substep % FIELD_INTERVAL == 0:
                backend.apply_prescribed_growth(
                    float(np.mean(plan.alphas[substep : substep + FIELD_INTERVAL]))
                )
            min_j = min(backend.accumulate_forces(alpha), min_j)
            if substep in plan.response_steps:
                backend.internal_forces.advance_response(alpha, plan.response_steps[substep])
            if substep in plan.dilation_steps:
                backend.relax_dilation_mode()
            if (modes := backend.smooth_modes) and substep % BASIS_INTERVAL == 0:
                modes.update_basis()
            if modes and substep % MODE_INTERVAL == MODE_INTERVAL - 1:
                modes.relax_modes(MODE_INTERVAL * max_move, backend.compute_skull_loads(alpha))
                substeps_until_check = 1
            backend.integrate_step(plan.step)
            substeps_until_check -= 1
        return self._reduce_status(min_j, contact.compute_slack())[0]

    def _schedule_response(
        self, alpha_per_step: float, step_count: int, subdivision: int
    ) -> dict[int, float]:
        """Return the increment of alpha for each substep that updates the growth response."""
        if self.backend.model.response is None:
            return {}
        relaxation = self.response_rate * alpha_per_step / step_schedule.MAX_RESPONSE_STEP
        interval = max(1 / max(relaxation, 1 / MAX_RESPONSE_INTERVAL), 1 / subdivision)
        substep_count = step_count * subdivision
        update_count = math.ceil(step_count / interval)
        midpoints = (np.arange(update_count) + 0.5) * substep_count / update_count
        return dict.fromkeys(
            midpoints.astype(int).tolist(), alpha_per_step * step_count / update_count
        )

    def _reduce_status(self, min_j: float, slack: float) -> list[float]:
        """Return the smallest J and contact slack of all ranks, and propagate a stop request."""
        if not math.isfinite(min_j + slack):
            min_j, slack = -math.inf, 0
        status = self.backend.comm.reduce_min(np.array([min_j, slack, not self._is_stop_requested]))
        if not status[2]:
            raise StopRequestedError
        return status[:2].tolist()
