"""The product of one block of a sparse matrix's row with up to four columns, as SIMD code.

LLVM does not vectorise across the columns of gathered rows by itself.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

# A vertex with up to seven neighbours fits. A fixed length avoids a mispredicted branch per row.
BLOCK_LENGTH = 8
LANE_COUNT = 4  # The columns of values in one SIMD register.
ALIGNMENT = 4  # in bytes, since a row need not start at a multiple of its size


def _type_block_product(
    _: Any, target: Any, row: Any, factor: Any, values: Any, indices: Any, weights: Any, block: Any
) -> Any:
    return types.void(target, row, factor, values, indices, weights, block), _emit_block_product


def _emit_block_product(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    target, values, indices, weights = (
        context.make_array(signature.args[i])(context, builder, arguments[i]).data
        for i in (0, 3, 4, 5)
    )
    dtype, lane_count = signature.args[3].dtype, LANE_COUNT if signature.args[3].ndim == 2 else 1
    row_pointer = ir.VectorType(context.get_value_type(dtype), lane_count).as_pointer()

    def locate_row(data: Any, index: Any) -> Any:
        offset = builder.zext(index, cgutils.intp_t)
        return builder.gep(builder.bitcast(data, row_pointer), [offset])

    start, terms = builder.mul(arguments[6], cgutils.intp_t(BLOCK_LENGTH)), []
    for offset in range(BLOCK_LENGTH):
        entry = [builder.add(start, cgutils.intp_t(offset))]
        index, weight = (builder.load(builder.gep(data, entry)) for data in (indices, weights))
        lanes = builder.load(locate_row(values, index), align=ALIGNMENT)
        terms.append(_emit_scaled_vector(builder, weight, lanes))
    while len(terms) > 1:  # A pairwise sum has the shortest chain of dependent additions.
        terms = [*terms[2:], builder.fadd(*terms[:2])]
    factor = context.cast(builder, arguments[2], signature.args[2], dtype)
    product = _emit_scaled_vector(builder, factor, terms[0])
    address = locate_row(target, arguments[1])
    builder.store(builder.fadd(builder.load(address, align=ALIGNMENT), product), address, ALIGNMENT)


def _emit_scaled_vector(builder: Any, scalar: Any, lanes: Any) -> Any:
    first = builder.insert_element(lanes.type(ir.Undefined), scalar, cgutils.int32_t(0))
    mask = ir.VectorType(cgutils.int32_t, lanes.type.count)([0] * lanes.type.count)
    return builder.fmul(builder.shuffle_vector(first, first, mask), lanes)


# Calls omit the typing context that an intrinsic is defined with, which type checkers cannot see.
_create_intrinsic: Callable[[Any], Any] = extending.intrinsic

add_block_product = _create_intrinsic(_type_block_product)
"""Called as (target, row, factor, values, indices, weights, block) in a kernel.

It adds `factor` times the sum of `weights[k] * values[indices[k]]`, over the BLOCK_LENGTH entries k
of `block`, to `target[row]`. `target` and `values` are contiguous, (V,) or (V, LANE_COUNT), with
the type of `weights`. `row` and `indices` are uint32.
"""
