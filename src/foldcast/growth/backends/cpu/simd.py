"""A numba type of WIDTH float32 SIMD lanes, so that one loop body handles WIDTH elements.

LLVM does not vectorise a loop that gathers and scatters through node indices. With this type a
kernel is ordinary arithmetic, which LLVM maps to the vector width of the CPU. Nodal arrays hold
four floats per node, so that one node is one 128-bit load.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, codegen, config
from numba.extending import models, overload, register_model

from foldcast.jit import branchless
from foldcast.jit.decorators import INLINE_OPTIONS

# Calls omit the typing context that an intrinsic is defined with, which type checkers cannot see.
intrinsic: Callable[[Any], Any] = extending.intrinsic

# The features that numba compiles for, which are part of its cache's key.
_OVERRIDE = config.CPU_FEATURES  # type: ignore[attr-defined]
_FEATURES = codegen.get_host_cpu_features() if _OVERRIDE is None else _OVERRIDE
WIDTH = (
    16 if "+avx512f" in _FEATURES else 8
)  # One register. On AVX2, 16 lanes spill and are slower.
FLOAT_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
INT32 = ir.IntType(32)
_INT_VECTOR = ir.VectorType(INT32, WIDTH)
_FUSION_FLAGS = ("contract", "nsz")


class _SimdType(types.Type):
    def __init__(self) -> None:
        super().__init__("SimdFloat32")


simd_type = _SimdType()
register_model(_SimdType)(
    lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, FLOAT_VECTOR)
)


def emit_shuffle(builder: Any, first: Any, second: Any, indices: Sequence[int]) -> Any:
    """Emit an LLVM shufflevector that selects `indices` from the concatenation of two vectors."""
    return builder.shuffle_vector(first, second, ir.VectorType(INT32, len(indices))(list(indices)))


def _emit_broadcast(context: Any, builder: Any, value: Any, numba_type: Any) -> Any:
    if numba_type == simd_type:
        return value
    scalar = context.cast(builder, value, numba_type, types.float32)
    first = builder.insert_element(FLOAT_VECTOR(ir.Undefined), scalar, INT32(0))
    return emit_shuffle(builder, first, first, [0] * WIDTH)


def _create_typer(emit: Callable[..., Any], return_type: Any = simd_type) -> Callable[..., Any]:
    """Type an intrinsic `emit(builder, *vectors)`, broadcasting any scalar argument."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arguments = zip(values, signature.args, strict=True)
        return emit(builder, *(_emit_broadcast(context, builder, *pair) for pair in arguments))

    return lambda *argument_types: (return_type(*argument_types), generate_code)


def _create_unary(emit: Callable[..., Any], return_type: Any = simd_type) -> Any:
    return intrinsic(lambda _, a: _create_typer(emit, return_type)(a))


def _create_binary(emit: Callable[..., Any], return_type: Any = simd_type) -> Any:
    return intrinsic(lambda _, a, b: _create_typer(emit, return_type)(a, b))


def _emit_llvm_call(builder: Any, name: str, return_type: Any, value: Any) -> Any:
    signature = ir.FunctionType(return_type, [FLOAT_VECTOR])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{WIDTH}f32")
    return builder.call(function, [value])


def _register_operators(instruction: str, *operators: Any) -> None:
    apply = _create_binary(
        lambda builder, a, b: getattr(builder, instruction)(a, b, flags=_FUSION_FLAGS)
    )
    for python_operator in operators:
        overload(python_operator)(
            lambda a, b: (lambda a, b: apply(a, b)) if simd_type in (a, b) else None
        )


_register_operators("fadd", operator.add, operator.iadd)
_register_operators("fsub", operator.sub, operator.isub)
_register_operators("fmul", operator.mul, operator.imul)
_register_operators("fdiv", operator.truediv)


def _emit_select_less(builder: Any, a: Any, b: Any, if_less: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), if_less, otherwise)


def _emit_less_mask(builder: Any, a: Any, b: Any) -> Any:
    mask = builder.bitcast(builder.fcmp_ordered("<", a, b), ir.IntType(WIDTH))
    return builder.zext(mask, ir.IntType(64))


def _emit_bits_as_float(builder: Any, value: Any) -> Any:
    return builder.sitofp(builder.bitcast(value, _INT_VECTOR), FLOAT_VECTOR)


def _emit_float_as_bits(builder: Any, value: Any) -> Any:
    return builder.bitcast(builder.fptosi(value, _INT_VECTOR), FLOAT_VECTOR)


broadcast = _create_unary(lambda builder, a: a)
"""Copy a scalar to all lanes."""
reduce_min = _create_unary(
    lambda builder, a: _emit_llvm_call(builder, "vector.reduce.fmin", ir.FloatType(), a), types.f4
)
"""The smallest lane, as a scalar."""
compute_less_mask = _create_binary(_emit_less_mask, types.int64)
"""An integer whose bit i is set where a[i] < b[i]."""
read_bits = _create_unary(_emit_bits_as_float)
"""The bit pattern of a positive x as a number, which is close to 2^23 (log2(x) + 127)."""
write_bits = _create_unary(_emit_float_as_bits)
"""The inverse of `read_bits`."""
round_to_integer = _create_unary(
    lambda builder, a: _emit_llvm_call(builder, "rint", FLOAT_VECTOR, a)
)
_sqrt = _create_unary(lambda builder, a: _emit_llvm_call(builder, "sqrt", FLOAT_VECTOR, a))
_select_less = intrinsic(lambda _, a, b, c, d: _create_typer(_emit_select_less)(a, b, c, d))


@overload(branchless.select_less, jit_options=INLINE_OPTIONS, strict=False)
def _overload_select_less(*argument_types: Any) -> Any:
    return (lambda a, b, c, d: _select_less(a, b, c, d)) if simd_type in argument_types else None


@overload(branchless.sqrt, jit_options=INLINE_OPTIONS, strict=False)
def _overload_sqrt(value_type: Any) -> Any:
    return (lambda value: _sqrt(value)) if value_type == simd_type else None
