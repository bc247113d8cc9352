"""Numba intrinsics for SIMD vectors of bytes, which only kernels can call.

They exist for `look_up_bytes`: a table lookup is a single instruction on common processors, but the compiler
never derives that instruction from a loop. No offset or index is checked.
"""

from collections.abc import Sequence
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

VECTOR_BYTES = 128  # LLVM splits a vector over as many registers as the processor needs.
LOOKUP_TABLE_BYTES = 16
NULL_INDEX = 128  # Looking up this index gives zero, in every table.

# Processor feature or architecture -> the lookup instruction and its width in bytes, in order of preference.
LOOKUP_INSTRUCTIONS = {
    "+avx512bw": ("llvm.x86.avx512.pshuf.b.512", 64),
    "+avx2": ("llvm.x86.avx2.pshuf.b", 32),
    "+ssse3": ("llvm.x86.ssse3.pshuf.b.128", 16),
    "aarch64": ("llvm.aarch64.neon.tbl1.v16i8", 16),
    "arm64": ("llvm.aarch64.neon.tbl1.v16i8", 16),
}
_LLVM_BYTE = ir.IntType(8)
_LLVM_INT32 = ir.IntType(32)
_LLVM_VECTOR = ir.VectorType(_LLVM_BYTE, VECTOR_BYTES)
_LLVM_TABLE = ir.VectorType(_LLVM_BYTE, LOOKUP_TABLE_BYTES)


class _ByteVectorType(numba.types.Type):
    """The Numba type of a vector of `VECTOR_BYTES` bytes."""


_BYTE_VECTOR = _ByteVectorType("ByteVector")
register_model(_ByteVectorType)(
    lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, _LLVM_VECTOR)
)


@intrinsic
def create_zero_vector(typing_context: Any) -> Any:
    """Return a vector of zeros."""
    return _BYTE_VECTOR(), lambda *_: _LLVM_VECTOR(None)


@intrinsic
def add_vectors(typing_context: Any, first: Any, second: Any) -> Any:
    """Return the bytewise sum of the vectors `first` and `second`, which wraps on overflow."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.add(*arguments)

    return _BYTE_VECTOR(_BYTE_VECTOR, _BYTE_VECTOR), generate_code


@intrinsic
def load_vector(typing_context: Any, array: Any, offset: Any) -> Any:
    """Return the vector that starts `offset` bytes into the contiguous byte `array`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_emit_pointer(context, builder, signature, arguments, _LLVM_VECTOR), align=1)

    return _BYTE_VECTOR(array, numba.intp), generate_code


@intrinsic
def store_vector(typing_context: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write `vector` to the contiguous byte `array`, starting `offset` bytes into it."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = _emit_pointer(context, builder, signature, arguments, _LLVM_VECTOR)
        builder.store(arguments[2], pointer, align=1)

    return numba.void(array, numba.intp, _BYTE_VECTOR), generate_code


@intrinsic
def look_up_bytes(typing_context: Any, array: Any, offset: Any, indices: Any) -> Any:
    """Look up each byte of a vector in a table of `LOOKUP_TABLE_BYTES` entries.

    Args:
        typing_context: Supplied by Numba, as for every intrinsic.
        array: A contiguous byte array that contains the table.
        offset: The table's offset in `array`, in bytes.
        indices: A vector whose bytes are each less than `LOOKUP_TABLE_BYTES`, or `NULL_INDEX`.

    Returns:
        The vector of table entries, with zero for `NULL_INDEX`.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        table = builder.load(_emit_pointer(context, builder, signature, arguments, _LLVM_TABLE), align=1)
        triple, _, features = context.codegen().magic_tuple()
        capabilities = {triple.partition("-")[0], *features.split(",")}
        for capability, (name, width) in LOOKUP_INSTRUCTIONS.items():
            if capability in capabilities:
                return _emit_native_lookup(builder, table, arguments[2], name, width)
        return _emit_scalar_lookup(builder, table, arguments[2])

    return _BYTE_VECTOR(array, numba.intp, _BYTE_VECTOR), generate_code


def _emit_pointer(context: Any, builder: Any, signature: Any, arguments: Any, pointee_type: Any) -> Any:
    """Return a pointer to a `pointee_type` at offset `arguments[1]` of the array `arguments[0]`."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), pointee_type.as_pointer())


def _emit_native_lookup(builder: Any, table: Any, indices: Any, instruction_name: str, width: int) -> Any:
    """Split `indices` into parts of `width` bytes, look each up with one instruction, and join the parts."""

    def select_lanes(first: Any, second: Any, lanes: Sequence[int]) -> Any:
        return builder.shuffle_vector(first, second, ir.VectorType(_LLVM_INT32, len(lanes))(list(lanes)))

    part_type = ir.VectorType(_LLVM_BYTE, width)
    function_type = ir.FunctionType(part_type, [part_type, part_type])
    instruction = cgutils.get_or_insert_function(builder.module, function_type, instruction_name)
    # The wide instructions look up within each group of 16 bytes, so each group needs a copy of the table.
    repeated_table = select_lanes(table, table, [lane % LOOKUP_TABLE_BYTES for lane in range(width)])
    parts = []
    for start in range(0, VECTOR_BYTES, width):
        part_indices = select_lanes(indices, indices, range(start, start + width))
        parts.append(builder.call(instruction, [repeated_table, part_indices]))
    while len(parts) > 1:
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [select_lanes(first, second, range(2 * first.type.count)) for first, second in pairs]
    return parts[0]


def _emit_scalar_lookup(builder: Any, table: Any, indices: Any) -> Any:
    """Look up `indices` one byte at a time, for a processor that has none of the `LOOKUP_INSTRUCTIONS`."""
    zeros = _LLVM_VECTOR(None)
    entries = zeros
    for lane in map(_LLVM_INT32, range(VECTOR_BYTES)):
        index = builder.and_(builder.extract_element(indices, lane), _LLVM_BYTE(LOOKUP_TABLE_BYTES - 1))
        entries = builder.insert_element(entries, builder.extract_element(table, index), lane)
    is_null = builder.icmp_signed("<", indices, zeros)  # NULL_INDEX is negative as a signed byte.
    return builder.select(is_null, zeros, entries)
