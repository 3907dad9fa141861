"""Kernels before they are compiled, and fingerprints of all that their machine code depends on.

A fingerprint is taken of the functions and constants in memory, which are what gets compiled. It
does not depend on where the sources lie, nor on what has happened to them since their import.
"""

import functools
import hashlib
from collections.abc import Callable, Iterator
from types import CodeType, ModuleType
from typing import Any

import numpy as np

CONTIGUOUS, ALIGNED, WRITEABLE = 0x1, 0x100, 0x400  # NumPy's flags
_ARRAY_FLAGS = CONTIGUOUS | ALIGNED | WRITEABLE


def digest(*parts: str | bytes) -> str:
    encoded = (part.encode() if isinstance(part, str) else part for part in parts)
    return hashlib.sha256(b"\0".join(encoded)).hexdigest()[:32]


def kind_of(argument: Any) -> Any:
    """What compiled code takes for granted about an argument from Python."""
    if isinstance(argument, np.ndarray):
        return argument.dtype, argument.ndim, argument.flags.num & _ARRAY_FLAGS
    kind = type(argument)
    if kind is int or kind is bool:
        return kind
    if isinstance(argument, tuple):
        return kind, *map(kind_of, argument)
    return argument.dtype if isinstance(argument, np.void) else kind


class TargetConstant(int):
    """A number that follows from the target CPU, for which the cache accounts by itself."""


class Intrinsic:
    """Stands for `name` in the compiler, or for what that makes of the `parameters`."""

    def __init__(self, name: str, *parameters: Any) -> None:
        self.name, self.parameters = name, parameters

    @functools.cached_property
    def _numba_type_(self) -> Any:
        from robaudio.compiled.compiler.translation import intrinsic_type

        return intrinsic_type(self)


class Definition:
    """A function to compile. Its `linking` to its callers is "linked", "inlined" or "apart"."""

    def __init__(self, function: Callable[..., Any], linking: str) -> None:
        functools.update_wrapper(self, function)  # type: ignore[arg-type]
        self.function, self.linking = function, linking
        self.name = f"{function.__module__}.{function.__qualname__}"

    def __reduce__(self) -> str:
        return self.function.__qualname__

    @functools.cached_property
    def _numba_type_(self) -> Any:
        from robaudio.compiled.compiler.translation import callee_type

        return callee_type(self)

    @functools.cached_property
    def fingerprint(self) -> str:
        return digest(*(known._survey[0] for known in self._reach()))

    @property
    def size(self) -> int:
        """Bytecode, with that of its callees: a measure of the time that compiling takes."""
        return sum(len(known.function.__code__.co_code) for known in self._reach())

    def _reach(self) -> list["Definition"]:
        reached, seen = [self], {self}
        for known in reached:
            reached += [callee for callee in known._survey[1] if callee not in seen]
            seen.update(known._survey[1])
        return reached

    @functools.cached_property
    def _survey(self) -> tuple[str, list["Definition"]]:
        """This function's own description, and the kernels that it names."""
        function, callees = self.function, dict[Definition, None]()
        names = list(_names_in(function.__code__))
        used = (
            function.__code__,
            function.__defaults__,
            function.__annotations__.get("return") if self.linking == "apart" else None,
            tuple(cell.cell_contents for cell in function.__closure__ or ()),
            tuple(_look_up(names, function.__globals__, set())),
        )
        return f"{self.name} {self.linking} {describe(used, callees)}", list(callees)


def _names_in(code: CodeType) -> Iterator[str]:
    """Of globals and attributes alike."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _look_up(names: list[str], scope: dict[str, Any], seen: set[ModuleType]) -> Iterator[Any]:
    for name in names:
        if name in scope:
            yield name, (value := scope[name])
            if isinstance(value, ModuleType) and value not in seen:
                seen.add(value)
                yield from _look_up(names, vars(value), seen)


@functools.cache
def _layout(dtype: np.dtype[Any]) -> str:
    return digest(repr(dtype.descr))


def describe(value: Any, callees: dict[Definition, None]) -> str:
    """Text that differs wherever numba would see a difference. Kernels are added to `callees`."""
    if isinstance(value, TargetConstant):
        return "target's"
    if value is None or isinstance(value, (str, int, float, complex, bytes, np.generic)):
        return f"{type(value).__name__} {value!r}"
    if isinstance(value, tuple):
        items = ",".join([describe(item, callees) for item in value])
        return f"{getattr(value, '_fields', '')}({items})"
    if isinstance(value, Definition):
        callees[value] = None
        return value.name
    if isinstance(value, Intrinsic):
        return value.name + describe(value.parameters, callees)
    if isinstance(value, CodeType):
        bytecode = value.co_code, value.co_argcount, value.co_varnames, value.co_names
        return describe((*bytecode, value.co_consts), callees)
    if isinstance(value, np.ndarray):
        return f"{_layout(value.dtype)}{value.shape}{value.strides}{digest(value.tobytes())}"
    if isinstance(value, np.dtype):
        return _layout(value)
    if type(value).__module__.startswith("numba"):
        raise TypeError(f"the cache cannot follow {value!r}: declare it through compiled.jit")
    # Modules, classes and NumPy's functions. numba refuses all others, if they are really used.
    return f"{getattr(value, '__name__', '')}{getattr(value, '_fields', '')}"
