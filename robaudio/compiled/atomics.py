"""Acquire and release access to a struct's `int` fields, for handing data between threads.

Whatever a thread wrote before `store_release(state, "count", n)` is visible to the thread that
reads n from `load_acquire(state, "count")`, on ARM as on x86. Those are for kernels; Python has
`store_shared` and `load_shared`.
"""

import functools
from collections.abc import Callable
from typing import Any

from robaudio.compiled.jit import intrinsic, kernel
from robaudio.compiled.structs import Struct, address_of, pointer_cast


@intrinsic
def load_acquire(struct: Struct, field: str) -> Any:
    """The field's value."""


@intrinsic
def store_release(struct: Struct, field: str, value: int) -> None:
    """Set the field."""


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
