"""Loads, stores, gathers, scatters and prefetches of SIMD values. None checks its bounds.

A row is WIDTH consecutive 4-byte values of a C-contiguous array, whatever the array's shape.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from foldcast.growth.backends.cpu.simd import (
    FLOAT_VECTOR,
    INT32,
    WIDTH,
    emit_shuffle,
    intrinsic,
    simd_type,
)
from foldcast.jit.decorators import jit_inline

PREFETCH_DISTANCE = 96 // WIDTH  # blocks
_NODE_VECTOR = ir.VectorType(ir.FloatType(), 4)


def _get_data_pointer(context: Any, builder: Any, array_type: Any, array: Any) -> Any:
    return context.make_array(array_type)(context, builder, array).data


def _get_row_pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = _get_data_pointer(context, builder, signature.args[0], values[0])
    return builder.gep(builder.bitcast(data, FLOAT_VECTOR.as_pointer()), [values[1]])


def _is_contiguous(array_type: Any, dtype: Any) -> bool:
    return isinstance(array_type, types.Array) and (array_type.layout, array_type.dtype) == (
        "C",
        dtype,
    )


@intrinsic
def load_unaligned(_: Any, array: Any, offset: Any) -> Any:
    """Load WIDTH values of a float32 array, starting at the flat index `offset`."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.gep(_get_data_pointer(context, builder, array, values[0]), [values[1]])
        return builder.load(builder.bitcast(first, FLOAT_VECTOR.as_pointer()), align=4)

    if _is_contiguous(array, types.float32):
        return simd_type(array, types.intp), generate_code
    return None


@jit_inline
def load_row(array: NDArray, row: int) -> Any:
    """Load one row of a float32 array."""
    return load_unaligned(array, row * WIDTH)


@intrinsic
def store_row(_: Any, array: Any, row: Any, value: Any) -> Any:
    """Store a SIMD value in one row of a float32 array."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _get_row_pointer(context, builder, signature, values), align=4)

    if value == simd_type:
        return types.void(array, types.intp, simd_type), generate_code
    return None


@intrinsic
def prefetch_row(_: Any, array: Any, row: Any) -> Any:
    """Prefetch one row, which may lie beyond the end of the array."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = _get_row_pointer(context, builder, signature, values)
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, INT32, INT32, INT32])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        read, max_locality, data_cache = INT32(0), INT32(3), INT32(1)
        address = builder.bitcast(pointer, cgutils.voidptr_t)
        builder.call(function, [address, read, max_locality, data_cache])

    return types.void(array, types.intp), generate_code


@jit_inline
def prefetch_block(array: NDArray, block: int, rows_per_block: int) -> None:
    """Prefetch the block PREFETCH_DISTANCE after `block`.

    The force loops' bodies are longer than the CPU's out-of-order window.
    """
    for row in range(rows_per_block):
        prefetch_row(array, (block + PREFETCH_DISTANCE) * rows_per_block + row)


def _get_node_pointers(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    nodal, indices = (
        _get_data_pointer(context, builder, signature.args[i], values[i]) for i in (0, 1)
    )
    nodal = builder.bitcast(nodal, _NODE_VECTOR.as_pointer())
    row = builder.gep(indices, [builder.mul(values[2], values[2].type(WIDTH))])
    nodes = (builder.load(builder.gep(row, [INT32(lane)])) for lane in range(WIDTH))
    return [builder.gep(nodal, [builder.zext(node, ir.IntType(64))]) for node in nodes]


def _emit_concatenation(builder: Any, vectors: Sequence[Any]) -> Any:
    """Join `vectors`, whose count is a power of two."""
    if len(vectors) == 1:
        return vectors[0]
    middle = len(vectors) // 2
    low, high = (
        _emit_concatenation(builder, half) for half in (vectors[:middle], vectors[middle:])
    )
    return emit_shuffle(builder, low, high, range(2 * low.type.count))


def _emit_transpose(builder: Any, rows: Sequence[Any]) -> list[Any]:
    """Transpose the 4 x 4 matrix that four vectors hold in each group of four lanes."""

    def shuffle_groups(first: Any, second: Any, *pattern: int) -> Any:
        indices = [group + index for group in range(0, WIDTH, 4) for index in pattern]
        return emit_shuffle(builder, first, second, indices)

    low = [shuffle_groups(*pair, 0, WIDTH, 1, WIDTH + 1) for pair in (rows[:2], rows[2:])]
    high = [shuffle_groups(*pair, 2, WIDTH + 2, 3, WIDTH + 3) for pair in (rows[:2], rows[2:])]
    return [
        shuffle_groups(half[0], half[1], start, start + 1, WIDTH + start, WIDTH + start + 1)
        for half in (low, high)
        for start in (0, 2)
    ]


@intrinsic
def gather_nodes(_: Any, nodal: Any, indices: Any, row: Any) -> Any:
    """Gather the four columns of float32 `nodal`, (N, 4), at one row of the int32 `indices`."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointers = _get_node_pointers(context, builder, signature, values)
        loaded = [builder.load(pointer, align=4) for pointer in pointers]
        rows = [_emit_concatenation(builder, loaded[first::4]) for first in range(4)]
        return context.make_tuple(builder, signature.return_type, _emit_transpose(builder, rows))

    if _is_contiguous(nodal, types.float32) and _is_contiguous(indices, types.int32):
        return types.UniTuple(simd_type, 4)(nodal, indices, types.intp), generate_code
    return None


@jit_inline
def gather_four_nodes(nodal: NDArray, indices: NDArray, block: int) -> tuple[Any, Any, Any, Any]:
    """Apply `gather_nodes` to the four rows of one block of `indices`, (blocks, 4, WIDTH)."""
    return (
        gather_nodes(nodal, indices, 4 * block),
        gather_nodes(nodal, indices, 4 * block + 1),
        gather_nodes(nodal, indices, 4 * block + 2),
        gather_nodes(nodal, indices, 4 * block + 3),
    )


@intrinsic
def scatter_add(_: Any, nodal: Any, indices: Any, row: Any, columns: Any) -> Any:
    """Add four SIMD `columns` to `nodal`, (N, 4), at one row of `indices`, which may repeat."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        rows = _emit_transpose(builder, cgutils.unpack_tuple(builder, values[3]))
        for lane, pointer in enumerate(_get_node_pointers(context, builder, signature, values)):
            source, start = rows[lane % 4], lane // 4 * 4
            addend = emit_shuffle(builder, source, source, range(start, start + 4))
            builder.store(builder.fadd(builder.load(pointer, align=4), addend), pointer, align=4)

    if _is_contiguous(nodal, types.float32) and _is_contiguous(indices, types.int32):
        return types.void(nodal, indices, types.intp, types.UniTuple(simd_type, 4)), generate_code
    return None


def pack_blocks(rows: NDArray) -> NDArray:
    """Rearrange (N, K) as (blocks, K, WIDTH), padding the last block with the last row."""
    padded = np.pad(rows, ((0, -len(rows) % WIDTH), (0, 0)), mode="edge")
    return np.ascontiguousarray(padded.reshape(-1, WIDTH, rows.shape[1]).transpose(0, 2, 1))
