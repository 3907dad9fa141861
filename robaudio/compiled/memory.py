"""Copying and zeroing whole structs inside kernels, and room on the stack."""

from typing import Any

from robaudio.compiled.definitions import Intrinsic
from robaudio.compiled.jit import intrinsic


@intrinsic
def copy_struct(source: Any, target: Any) -> None:
    """Both are of one class."""


@intrinsic
def zero(target: Any) -> None:
    """Fill a struct, or a contiguous array, with zeros."""


def stack_array(*shape: int) -> Any:
    """Return a function that gives a kernel uninitialised float32 until it returns."""
    return Intrinsic("stack_array", shape)
