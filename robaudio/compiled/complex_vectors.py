"""Eight complex numbers in two registers, so that eight frequency bins share each instruction.

They have `.real` and `.imag`, add, subtract and multiply, and scale by a vector or a float32. In
memory, one is a row of a matrix (rows, PAIRED_LANES): the real parts, then the imaginary ones.
"""

from typing import Any

from robaudio.compiled.definitions import Intrinsic
from robaudio.compiled.jit import inline, intrinsic
from robaudio.compiled.structs import Floats
from robaudio.compiled.vectors import LANES, spread

PAIRED_LANES = 2 * LANES


@intrinsic
def complex_of(real: Any, imag: Any) -> Any:
    """From two vectors, or numbers for every lane."""


@intrinsic
def conj(value: Any) -> Any:
    """The conjugate."""


@inline
def squared(value: Any) -> Any:
    """|z|², a vector."""
    return value.real * value.real + value.imag * value.imag


@intrinsic
def get(matrix: Floats, row: int) -> Any:
    """Read a row."""


@intrinsic
def put(matrix: Floats, row: int, value: Any) -> None:
    """Write a row."""


@inline
def get_lane(matrix: Floats, row: int, lane: int) -> Any:
    """One lane of a row, in every lane."""
    return complex_of(spread(matrix[row, lane]), spread(matrix[row, LANES + lane]))


@intrinsic
def get_group(values: Any, group: int) -> Any:
    """Elements LANES·group and on, of an ordinary float32 or complex64 array."""


@intrinsic
def put_group(values: Any, group: int, vector: Any) -> None:
    """The converse."""


@intrinsic
def as_complex(values: Floats) -> Any:
    """A complex64 view, in which neighbours are real and imaginary parts."""


def picker(*lanes: int) -> Any:
    """Return a function of two complex vectors that takes these lanes; the second's are 8 to 15."""
    return Intrinsic("picker", lanes)
