"""The stress, strain and energy at one quadrature point, and the growth that responds to them.

With a growth response, Fe = F Z G^-1. G is the prescribed growth, and the point's state Z is the
inverse of the further growth, a full tensor in the growth axes. Z is folded into the point's D^-1,
so the force kernel does not see it.
"""

from typing import Any

from foldcast.growth.kernels.quadrature import (
    MIN_J,
    EdgeMatrix,
    QuadraturePoint,
    compute_point_stretches,
    multiply_components,
)
from foldcast.growth.model.constitutive import (
    ConstitutiveModel,
    GrowthState,
    compute_energy_density,
    compute_energy_derivatives,
    compute_shear_modulus,
)
from foldcast.jit.branchless import maximum
from foldcast.jit.decorators import jit_inline
from foldcast.jit.vec3 import Vec3, add_scaled_vec3, combine_vec3, cross, dot, scale_vec3

Matrix = tuple[Vec3, Vec3, Vec3]
"""Three rows."""
SymmetricTensor = tuple[Any, Any, Any, Any, Any, Any]
"""The components xx, yy, zz, xy, yz and xz."""


@jit_inline
def compute_point_fields(
    edges: EdgeMatrix,
    mean_j: Any,
    pointwise_fraction: float,
    point: QuadraturePoint,
    model: ConstitutiveModel,
    state: GrowthState,
) -> tuple[SymmetricTensor, SymmetricTensor, Any, Any, Any]:
    """Compute what a frame stores. The arguments are those of `compute_corner_loads`.

    Returns:
        The Cauchy stress and Fe Fe^T in the mesh's axes, the energy per unit of grown volume, and
        the grown and the current volume that the point integrates.
    """
    stretches = compute_point_stretches(point, model.law, state)
    transposed, j = _compute_elastic_deformation(edges, point, stretches)
    left_tensor = _compute_gram_matrix(_transpose_matrix(transposed))
    modulus = compute_shear_modulus(point.cortex_fraction, model.modulus_ratio)
    effective_j = mean_j + pointwise_fraction * (j - mean_j)
    i1, i2 = _compute_invariants(left_tensor)
    energy = compute_energy_density(model.material, model.bulk_modulus, i1, i2, j, effective_j)
    grown_volume = point.weighted_modulus / modulus * stretches[0] * stretches[1] * stretches[2]
    stress = _compute_stress(left_tensor, j, effective_j, modulus, model)
    return stress, _pack_symmetric(left_tensor), modulus * energy, grown_volume, j * grown_volume


@jit_inline
def advance_growth_state(
    inverse_growth: Matrix,
    alpha_step: Any,
    edges: EdgeMatrix,
    mean_j: Any,
    pointwise_fraction: float,
    point: QuadraturePoint,
    model: ConstitutiveModel,
    state: GrowthState,
) -> Matrix:
    """Integrate the growth response over `alpha_step`, and return the new Z.

    The whole growth tensor is multiplied by exp(L alpha_step), where L is the response's rate. The
    exponential's second-order series is positive definite for any step, so Z stays invertible.
    The other arguments are those of `compute_corner_loads`, with the present Z in `point`.
    """
    stretches = compute_point_stretches(point, model.law, state)
    transposed, j = _compute_elastic_deformation(edges, point, stretches)
    modulus = compute_shear_modulus(point.cortex_fraction, model.modulus_ratio)
    effective_j = mean_j + pointwise_fraction * (j - mean_j)
    # In an isotropic material, Fe^T Fe in place of Fe Fe^T gives the stress without the rotation.
    s = _compute_stress(_compute_gram_matrix(transposed), j, effective_j, modulus, model)
    grown_volume = 1 / _compute_determinant(inverse_growth)
    z0, z1, z2 = inverse_growth
    xx, yy, zz, xy, yz, xz = model.response.compute_rate(
        state.alpha, point.cortex_fraction, j, grown_volume, s[0], s[1], s[2], s[3], s[4], s[5],
        z0[0], z0[1], z0[2], z1[0], z1[1], z1[2], z2[0], z2[1], z2[2],
    )  # fmt: skip
    rate = (xx, xy, xz), (xy, yy, yz), (xz, yz, zz)
    return (
        _advance_row(inverse_growth[0], rate, alpha_step, stretches),
        _advance_row(inverse_growth[1], rate, alpha_step, stretches),
        _advance_row(inverse_growth[2], rate, alpha_step, stretches),
    )


@jit_inline
def compute_growth_stresses(
    edges: EdgeMatrix,
    mean_j: Any,
    pointwise_fraction: float,
    point: QuadraturePoint,
    model: ConstitutiveModel,
    state: GrowthState,
) -> tuple[Any, Any]:
    """Compute the Kirchhoff stresses that work on growth, in the point's own shear moduli.

    The arguments are those of `compute_point_fields`.

    Returns:
        The mean of the two tangential components in the growth axes, and the normal component.
    """
    stretches = compute_point_stretches(point, model.law, state)
    transposed, j = _compute_elastic_deformation(edges, point, stretches)
    effective_j = mean_j + pointwise_fraction * (j - mean_j)
    stress = _compute_stress(_compute_gram_matrix(transposed), j, effective_j, j, model)
    return 0.5 * (stress[0] + stress[1]), stress[2]


@jit_inline
def apply_growth_state(initial: QuadraturePoint, inverse_growth: Matrix) -> QuadraturePoint:
    """Return the data of a point with the state Z, from its `initial` data."""
    determinant = _compute_determinant(inverse_growth)
    return QuadraturePoint(
        _multiply_matrices(initial.inverse_edges, inverse_growth),
        initial.inverse_determinant * determinant,
        initial.weighted_modulus / determinant,
        initial.cortex_fraction,
        initial.early_rate,
        initial.rate_change,
    )


@jit_inline
def _advance_row(row: Vec3, rate: Matrix, alpha_step: Any, stretches: Vec3) -> Vec3:
    """Return row G^-1 exp(-L alpha_step) G."""
    start = row[0] / stretches[0], row[1] / stretches[1], row[2] / stretches[2]
    midpoint = add_scaled_vec3(start, -0.5 * alpha_step, _multiply_row(start, rate))
    end = add_scaled_vec3(start, 0 - alpha_step, _multiply_row(midpoint, rate))
    return multiply_components(end, stretches)


@jit_inline
def _compute_elastic_deformation(
    edges: EdgeMatrix, point: QuadraturePoint, stretches: Vec3
) -> tuple[Matrix, Any]:
    """Return Fe^T and J."""
    rows = _multiply_matrices(_transpose_matrix(point.inverse_edges), edges)
    transposed = (
        scale_vec3(1 / stretches[0], rows[0]),
        scale_vec3(1 / stretches[1], rows[1]),
        scale_vec3(1 / stretches[2], rows[2]),
    )
    return transposed, maximum(_compute_determinant(transposed), MIN_J)


@jit_inline
def _compute_stress(
    tensor: Matrix, j: Any, effective_j: Any, modulus: Any, model: ConstitutiveModel
) -> SymmetricTensor:
    """Return mu (2 / J (dW/dI1 b + dW/dI2 (I1 b - b^2)) + dW/dJ I) for the `tensor` b."""
    i1, i2 = _compute_invariants(tensor)
    dw_di1, dw_di2, dw_dj, _, _ = compute_energy_derivatives(
        model.material, model.bulk_modulus, i1, i2, j, effective_j
    )
    factor, spherical = 2 * modulus / j, modulus * dw_dj
    p, q = factor * (dw_di1 + dw_di2 * i1), factor * dw_di2
    b, square = _pack_symmetric(tensor), _pack_symmetric(_compute_gram_matrix(tensor))
    return (
        p * b[0] - q * square[0] + spherical,
        p * b[1] - q * square[1] + spherical,
        p * b[2] - q * square[2] + spherical,
        p * b[3] - q * square[3],
        p * b[4] - q * square[4],
        p * b[5] - q * square[5],
    )


@jit_inline
def _compute_invariants(m: Matrix) -> tuple[Any, Any]:
    trace = m[0][0] + m[1][1] + m[2][2]
    return trace, 0.5 * (trace * trace - dot(m[0], m[0]) - dot(m[1], m[1]) - dot(m[2], m[2]))


@jit_inline
def _compute_determinant(m: Matrix) -> Any:
    return dot(m[0], cross(m[1], m[2]))


@jit_inline
def _compute_gram_matrix(m: Matrix) -> Matrix:
    """Return m m^T."""
    return _multiply_matrices(m, _transpose_matrix(m))


@jit_inline
def _multiply_row(row: Vec3, m: Matrix) -> Vec3:
    return combine_vec3(row[0], m[0], row[1], m[1], row[2], m[2])


@jit_inline
def _multiply_matrices(a: Matrix, b: Matrix) -> Matrix:
    return _multiply_row(a[0], b), _multiply_row(a[1], b), _multiply_row(a[2], b)


@jit_inline
def _transpose_matrix(m: Matrix) -> Matrix:
    return (m[0][0], m[1][0], m[2][0]), (m[0][1], m[1][1], m[2][1]), (m[0][2], m[1][2], m[2][2])


@jit_inline
def _pack_symmetric(m: Matrix) -> SymmetricTensor:
    return m[0][0], m[1][1], m[2][2], m[0][1], m[1][2], m[0][2]
