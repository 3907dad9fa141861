"""Acquire and release access to a struct's `int` fields, for handing data between threads.

Whatever a thread wrote before `store_release(state, "count", n)` is visible to the thread that
reads n from `load_acquire(state, "count")`, on ARM as on x86. Both work inside kernels only.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic


def _field_pointer(builder: Any, record: Any, value: Any, name: Any) -> Any:
    offset = record.offset(name.literal_value)
    return cgutils.get_record_member(builder, value, offset, ir.IntType(64))


def _is_int_field(record: Any, name: Any) -> bool:
    return (
        isinstance(name, types.StringLiteral) and record.typeof(name.literal_value) == types.int64
    )


@intrinsic(prefer_literal=True)
def load_acquire(_: Any, record: Any, name: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(
            _field_pointer(builder, record, arguments[0], name), "acquire", 8
        )

    return (types.int64(record, name), generate) if _is_int_field(record, name) else None


@intrinsic(prefer_literal=True)
def store_release(_: Any, record: Any, name: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = _field_pointer(builder, record, arguments[0], name)
        builder.store_atomic(arguments[2], pointer, "release", 8)

    return (
        (types.void(record, name, types.int64), generate) if _is_int_field(record, name) else None
    )
