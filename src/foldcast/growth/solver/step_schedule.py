"""The step counts and constants of the two schemes, both damped dynamics under the same forces.

Folding starts from a slow mode, which lags if growth is too fast, most of all under a stiff cortex.
A quadratic mesh therefore concentrates its steps around the expected onset. A linear mesh spaces
them evenly.
"""

import math
from bisect import bisect_right

from foldcast.config.simulation import SimulationSpec
from foldcast.growth.solver.onset import FoldEvents
from foldcast.meshing import shapes, sizing

# The fast scheme, by element order. A fold's period in steps grows with the number of nodes through
# the cortex, so step counts are multiplied by that number, and the damping is divided by it.
MASS_OVER_STIFFNESS = {1: 0.75, 2: 0.8}
DAMPING_PER_STEP = {1: 0.12, 2: 0.03}
STEPS_PER_ALPHA = {1: 4000 / 3, 2: 1000}
ONSET_STEPS_PER_ALPHA = 7000  # at a modulus ratio of 1
ONSET_STEPS_EXPONENT = 0.75  # of the modulus ratio
ONSET_WINDOW = (0.65, 1.5)  # in units of the expected strain at onset
# The spacing in alpha of the probes of the gyrification index, before and after that window.
EARLY_PROBE_SPACING, LATE_PROBE_SPACING = 0.05, 0.01
PROBES_PER_ONSET = 50  # Within the window, the spacing is the expected onset over this.
# The drag starts at a probe, so probes are denser from this fraction of the onset's threshold on.
CLOSE_PROBE_FACTOR, CLOSE_PROBE_THRESHOLD = 5, 0.25
MAX_RESPONSE_STEP = 0.5  # the largest fraction of a strain that one update of the response relaxes

# The paper's scheme, with lengths in radii and stresses in shear moduli of the core.
PAPER_DENSITY = 0.01
PAPER_DAMPING = 0.5
PAPER_GROWTH_RATE = 1.829


def count_nodes_through_cortex(spec: SimulationSpec) -> float:
    """Return the cortical thickness in node spacings, but at least 3."""
    return max(spec.mesh.thickness_mm / sizing.compute_node_spacing(spec.mesh), 3)


def compute_paper_time_step(spec: SimulationSpec) -> float:
    """Return the paper's time step 0.05 a sqrt(rho / K), for a node spacing a in radii."""
    node_spacing = sizing.compute_node_spacing(spec.mesh) / spec.mesh.radius_mm
    return 0.05 * node_spacing * math.sqrt(PAPER_DENSITY / spec.bulk_modulus)


class StepSchedule:
    """The number of steps in each interval of alpha, for one case.

    Args:
        spec: The case.
        response_rate: The result of `estimate_response_rate`.

    Attributes:
        expected_onset: The estimated alpha at the onset of folding, or 0 for a scan.
        probes: The alphas at which the solver tests for the onset. They do not depend on the stored
            frames, so neither does the onset. A scan has none.
    """

    def __init__(self, spec: SimulationSpec, response_rate: float = 0.0) -> None:
        self._spec, ratio = spec, max(spec.modulus_ratio, 1)
        self.expected_onset, self._window = 0.0, (0.0, 0.0)
        self.probes: list[float] = []
        if shapes.create_solid(spec.mesh).has_onset():
            strain = _estimate_onset_strain(spec, ratio)
            low, high = ONSET_WINDOW[0] / (1 + spec.growth_variation), ONSET_WINDOW[1]
            self.expected_onset = self._convert_to_alpha(strain)
            self._window = (
                self._convert_to_alpha(low * strain),
                self._convert_to_alpha(high * strain),
            )
            self.probes = [
                *_divide_interval(0, self._window[0], EARLY_PROBE_SPACING),
                *_divide_interval(
                    *self._window, max(strain, self.expected_onset) / PROBES_PER_ONSET
                ),
                *_divide_interval(self._window[1], spec.growth, LATE_PROBE_SPACING),
            ]
        if spec.scheme == "paper":
            self._base_rate = self._onset_rate = 1 / (
                PAPER_GROWTH_RATE * compute_paper_time_step(spec)
            )
        else:
            # A higher bulk modulus raises the scaled masses, but not the stiffness of a fold.
            mass_factor = max((3 * spec.bulk_modulus + 4) / 19, 1)
            scale = count_nodes_through_cortex(spec) * math.sqrt(mass_factor)
            # A linear mesh's own error exceeds the lag of a stiff cortex, up to a ratio of 10.
            lag_factor = math.sqrt(ratio if spec.mesh.order == 2 else max(ratio / 10, 1))
            self._base_rate = self._onset_rate = (
                scale * lag_factor * STEPS_PER_ALPHA[spec.mesh.order]
            )
            if spec.mesh.order == 2:
                self._onset_rate = scale * ONSET_STEPS_PER_ALPHA * ratio**ONSET_STEPS_EXPONENT
        min_rate = response_rate / MAX_RESPONSE_STEP
        self._base_rate = max(self._base_rate, min_rate)
        self._onset_rate = max(self._onset_rate, min_rate)

    def find_next_probe(self, alpha: float, events: FoldEvents) -> float:
        """Return the first probe after `alpha`, or infinity if no event is pending."""
        index, onset = bisect_right(self.probes, alpha), events.onset
        if index == len(self.probes) or None not in (onset.alpha, events.crease.alpha):
            return math.inf
        end = self.probes[index]
        if not events.is_folded and onset.last_value > CLOSE_PROBE_THRESHOLD * onset.threshold:
            start = self.probes[index - 1]
            close_probes = _divide_interval(start, end, (end - start) / CLOSE_PROBE_FACTOR)
            return close_probes[bisect_right(close_probes, alpha)]
        return end

    def count_steps(self, start: float, end: float, is_folded: bool) -> int:
        """Return the steps from alpha `start` to `end`. Once `is_folded`, the window is ignored."""
        overlap = max(min(end, self._window[1]) - max(start, self._window[0]), 0)
        in_window = 0 if is_folded else overlap
        count = self._onset_rate * in_window + self._base_rate * (end - start - in_window)
        # If the core grows faster than the cortex, the core sets the strain rate.
        core_factor = max(self._spec.core_growth / self._spec.growth, 1)
        return math.ceil(count * core_factor * self._spec.slowdown)

    def estimate_total_steps(self) -> int:
        """Return the steps of the whole run, if folding starts at `expected_onset`."""
        onset = self.expected_onset
        return self.count_steps(0, onset, False) + self.count_steps(onset, self._spec.growth, True)

    def _convert_to_alpha(self, strain: float) -> float:
        """Return the alpha at which the cortex exceeds the core by `strain`, or the final alpha."""
        final_alpha = self._spec.growth
        strain_rate = 1 - (1 + strain) * self._spec.core_growth / final_alpha
        return strain / strain_rate if strain < strain_rate * final_alpha else final_alpha


def _estimate_onset_strain(spec: SimulationSpec, modulus_ratio: float) -> float:
    """Fitted to thin and thick spheres at modulus ratios 1 and 10, to within about 15%.

    Above 10, the strain follows the classical law of a stiff film, ratio^(-2/3).
    """
    solid = shapes.create_solid(spec.mesh)
    curvature = solid.area_exponent / 2 * spec.mesh.thickness_mm / solid.compute_core_radius()
    flat = 0.33 / math.sqrt(modulus_ratio) * min(10 / modulus_ratio, 1) ** (1 / 6)
    return flat + 0.6 * curvature


def _divide_interval(start: float, end: float, max_spacing: float) -> list[float]:
    """Return evenly spaced values in (start, end] that are at most `max_spacing` apart."""
    count = math.ceil((end - start) / max_spacing - 1e-9)
    return [end - (end - start) * remaining / count for remaining in reversed(range(count))]
