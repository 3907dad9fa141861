"""Acquire and release access to a struct's `int` fields, for handing data between threads.

Whatever a thread wrote before `store_release(state, "count", n)` is visible to the thread that
reads n from `load_acquire(state, "count")`, on ARM as on x86. Those are for kernels; Python has
`store_shared` and `load_shared`.
"""

import functools
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from robaudio.compiled.jit import kernel
from robaudio.compiled.structs import Struct, address_of, pointer_cast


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


class _Word(Struct):
    value: int


_word_at = pointer_cast(_Word)


@kernel
def _access(address: int, storing: bool, value: int) -> int:
    if storing:
        store_release(_word_at(address), "value", value)
    return load_acquire(_word_at(address), "value")


def load_shared(struct: Struct, field: str) -> int:
    """`load_acquire` for Python code."""
    return shared_loader(struct, field)()


def shared_loader(struct: Struct, field: str) -> Callable[[], int]:
    """`load_shared` with the field found once, which is most of its cost. Keep the struct alive."""
    return functools.partial(_access, _field_address(struct, field), False, 0)


def store_shared(struct: Struct, field: str, value: int) -> None:
    """`store_release` for Python code."""
    _access(_field_address(struct, field), True, value)


def _field_address(struct: Any, field: str) -> int:
    return address_of(struct) + int(struct.dtype.fields[field][1])
