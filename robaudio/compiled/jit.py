"""The decorators that make kernels. numba is imported only when one is not in the cache."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from robaudio.compiled import library
from robaudio.compiled.definitions import Definition, Intrinsic, kind_of

Function = TypeVar("Function", bound=Callable[..., Any])


class _Kernel(Definition):
    """Python can call it with numbers, arrays, structs and tuples of those."""

    def __init__(self, function: Callable[..., Any], linking: str) -> None:
        super().__init__(function, linking)
        self._entries: dict[tuple[Any, ...], Callable[..., Any]] = {}

    def __call__(self, *arguments: Any) -> Any:
        kinds = tuple(map(kind_of, arguments))
        entry = self._entries.get(kinds)
        if entry is None:
            entry = self._entries[kinds] = library.python_entry(self, kinds)
        return entry(arguments)


def kernel(function: Function) -> Function:
    """Compile for the real-time path: no GIL, and any allocation is a compile error.

    Float literals and float globals are float32. Write `np.float64(x)` where precision matters,
    and remember that an int64 times a float32 is a float64.
    """
    return cast(Function, _Kernel(function, "linked"))


def inline(function: Function) -> Function:
    """A small `kernel` that only other kernels call; it is merged into their loops."""
    return cast(Function, Definition(function, "inlined"))


def large_kernel(function: Function) -> Function:
    """A `kernel` that is a part by itself: compiled once for all callers, on any free core.

    Its result is annotated as None, bool, int or float, so that its callers need not wait for it.
    """
    return cast(Function, _Kernel(function, "apart"))


def intrinsic(stub: Callable[..., Any]) -> Any:
    """Declare a function for kernels that `compiler` writes in LLVM's terms, under this name."""
    return Intrinsic(stub.__name__)


def c_function(name: str, signature: str) -> Any:
    """Declare a function of the C library for kernels; `signature` is in numba's notation."""
    return Intrinsic("c_function", name, signature)


@intrinsic
def stay_out_of_line() -> None:
    """Keep the calling kernel a function of its own.

    Merged into a loop over a matrix, its rows would seem to overlap, and it would not vectorise.
    """


@functools.cache
def c_function_code(function: Callable[..., Any], signature: str) -> tuple[str, bytes]:
    """The symbol and machine code of a C function, for `machine.load` in another process."""
    return library.c_entry(Definition(function, "linked"), signature)
