"""The loops over quadrature points that do not depend on the element's order.

Arrays are (blocks, points per cell, rows, WIDTH). `kinematics` holds the edge matrix and the mean
J, from an element's `store_kinematics`, and `states` holds the growth state Z.
"""

from numpy.typing import NDArray

from foldcast.growth.backends.cpu.jit import jit_loop
from foldcast.growth.backends.cpu.quadrature_data import (
    KINEMATIC_ROWS,
    load_quadrature_point,
    load_simd_matrix,
    store_quadrature_point,
    store_simd_matrix,
    store_simd_rows,
)
from foldcast.growth.backends.cpu.simd import broadcast
from foldcast.growth.backends.cpu.simd_memory import load_row
from foldcast.growth.kernels import point_fields
from foldcast.growth.model.constitutive import ConstitutiveModel, GrowthState

STATE_ROWS, FIELD_ROWS = 9, 15


@jit_loop
def evaluate_fields(
    kinematics: NDArray,
    data: NDArray,
    pointwise_fraction: float,
    model: ConstitutiveModel,
    state: GrowthState,
    fields: NDArray,
) -> None:
    """Fill `fields` with the flattened results of `compute_point_fields`."""
    for index in range(data.shape[0] * data.shape[1]):
        edges = load_simd_matrix(kinematics, index * KINEMATIC_ROWS)
        mean_j = load_row(kinematics, index * KINEMATIC_ROWS + 9)
        stress, left_tensor, energy, grown_volume, volume = point_fields.compute_point_fields(
            edges, mean_j, pointwise_fraction, load_quadrature_point(data, index), model, state
        )
        store_simd_rows(fields, index * FIELD_ROWS, stress)
        store_simd_rows(fields, index * FIELD_ROWS + 6, left_tensor)
        store_simd_rows(fields, index * FIELD_ROWS + 12, (energy, grown_volume, volume))


@jit_loop
def evaluate_growth_stresses(
    kinematics: NDArray,
    data: NDArray,
    pointwise_fraction: float,
    model: ConstitutiveModel,
    state: GrowthState,
    stresses: NDArray,
) -> None:
    """Fill `stresses` with the two results of `compute_growth_stresses`."""
    for index in range(data.shape[0] * data.shape[1]):
        edges = load_simd_matrix(kinematics, index * KINEMATIC_ROWS)
        mean_j = load_row(kinematics, index * KINEMATIC_ROWS + 9)
        values = point_fields.compute_growth_stresses(
            edges, mean_j, pointwise_fraction, load_quadrature_point(data, index), model, state
        )
        store_simd_rows(stresses, 2 * index, values)


@jit_loop
def advance_states(
    kinematics: NDArray,
    data: NDArray,
    pointwise_fraction: float,
    model: ConstitutiveModel,
    state: GrowthState,
    alpha_step: float,
    states: NDArray,
) -> None:
    """Apply `advance_growth_state` to `states` in place."""
    for index in range(data.shape[0] * data.shape[1]):
        inverse_growth = point_fields.advance_growth_state(
            load_simd_matrix(states, index * STATE_ROWS),
            alpha_step,
            load_simd_matrix(kinematics, index * KINEMATIC_ROWS),
            load_row(kinematics, index * KINEMATIC_ROWS + 9),
            pointwise_fraction,
            load_quadrature_point(data, index),
            model,
            state,
        )
        store_simd_matrix(states, index * STATE_ROWS, inverse_growth)


@jit_loop
def apply_stretches(initial_data: NDArray, inverse_stretches: NDArray, data: NDArray) -> None:
    """Fill `data` as `apply_states` does, for a diagonal Z from two rows, 1 / g_t and 1 / g_n."""
    zero = broadcast(0.0)
    for index in range(data.shape[0] * data.shape[1]):
        along = load_row(inverse_stretches, 2 * index)
        across = load_row(inverse_stretches, 2 * index + 1)
        state = (along, zero, zero), (zero, along, zero), (zero, zero, across)
        point = point_fields.apply_growth_state(load_quadrature_point(initial_data, index), state)
        store_quadrature_point(data, index, point)


@jit_loop
def apply_states(initial_data: NDArray, states: NDArray, data: NDArray) -> None:
    """Fill `data` with the result of `apply_growth_state` for each point."""
    for index in range(data.shape[0] * data.shape[1]):
        point = point_fields.apply_growth_state(
            load_quadrature_point(initial_data, index), load_simd_matrix(states, index * STATE_ROWS)
        )
        store_quadrature_point(data, index, point)
