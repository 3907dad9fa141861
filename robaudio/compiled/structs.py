"""Preallocated state that Python, kernels and C callbacks all see as one block of memory."""

import functools
import zlib
from typing import Any, ClassVar, TypeVar, get_args

import numpy as np
from numpy.typing import NDArray

from robaudio.compiled.definitions import Intrinsic

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Complexes = NDArray[np.complex64]
Integers = NDArray[np.int64]
Shorts = NDArray[np.int16]
Bytes = NDArray[np.int8]

_Self = TypeVar("_Self", bound="Struct")
_SCALARS = {int: np.int64, float: np.float32, bool: np.bool_, np.float64: np.float64}
_CACHE_LINE = 64


def array(*shape: int) -> Any:
    """Declare a field's shape: `window: Floats = array(512)`, or `lanes: list[Lane] = array(4)`."""
    return shape


def _field_dtype(annotation: Any, shape: tuple[int, ...] | None) -> np.dtype[Any]:
    if shape is None:
        return np.dtype(_SCALARS[annotation]) if annotation in _SCALARS else annotation.dtype
    element = get_args(annotation)[-1]
    element = (get_args(element) or [element])[0]  # before NumPy 2.5 it is dtype[float32]
    return np.dtype((element.dtype if issubclass(element, Struct) else element, shape))


class Struct:
    """Declares a C-like struct: `int` is int64, `float` is float32, arrays have fixed shapes.

    An instance is a zeroed NumPy record. Kernels take it by reference, without reference counts,
    and know its shapes when they are compiled.
    """

    dtype: ClassVar[np.dtype[Any]]

    def __init_subclass__(cls) -> None:
        names = list(cls.__annotations__)
        formats = [_field_dtype(cls.__annotations__[name], vars(cls).get(name)) for name in names]
        offsets, size, widest = [], 0, 8
        for field in formats:
            alignment = _CACHE_LINE if field.itemsize >= _CACHE_LINE else 8
            offsets.append(size + -size % alignment)
            size, widest = offsets[-1] + field.itemsize, max(widest, alignment)
        layout = {"names": names, "formats": formats, "offsets": offsets}
        fields = np.dtype({**layout, "itemsize": size + -size % widest}, align=True)  # type: ignore[call-overload]
        cls.dtype = np.dtype((np.record, fields), align=True)

    def __new__(cls: type[_Self]) -> _Self:
        memory = np.zeros(cls.dtype.itemsize + _CACHE_LINE, np.uint8)
        start = -memory.ctypes.data % _CACHE_LINE
        return memory[start : start + cls.dtype.itemsize].view(cls.dtype)[0]


def address_of(struct: Struct) -> int:
    """The struct's address: the cheapest handle for a kernel, and a callback's user data.

    It does not keep the struct alive.
    """
    return int(np.asarray(struct).ctypes.data)


@functools.cache
def _layout_version(dtype: np.dtype[Any]) -> int:
    return zlib.crc32(repr(dtype.descr).encode())


def freeze(struct: Struct) -> tuple[int, bytes]:
    """For a pickle: NumPy's own would lose the alignment, and fit any later layout unchecked."""
    return _layout_version(struct.dtype), _bytes_of(struct).tobytes()


def thaw(struct_class: type[_Self], frozen: tuple[int, bytes]) -> _Self:
    if frozen[0] != _layout_version(struct_class.dtype):
        raise ValueError("this was pickled by another version of robaudio: make a new one")
    struct = struct_class()
    _bytes_of(struct)[:] = np.frombuffer(frozen[1], np.uint8)
    return struct


def _bytes_of(struct: Struct) -> NDArray[np.uint8]:
    return np.asarray(struct).reshape(1).view(np.uint8)


def pointer_cast(struct_class: type[_Self]) -> Any:
    """Return a function for use inside kernels that turns an address into that struct."""
    return Intrinsic("struct_at", struct_class.dtype)
