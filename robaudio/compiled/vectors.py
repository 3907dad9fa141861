"""Eight float32 in a register, for kernels whose loops are too short for LLVM's own vectoriser.

It would begin each loop with overlap checks and end it with a scalar tail. Vectors add, subtract,
multiply and divide, with one another and with a float32. They are read from and written to
C-contiguous matrices, without a bounds check.
"""

from typing import Any

from robaudio.compiled.definitions import TargetConstant
from robaudio.compiled.jit import intrinsic
from robaudio.compiled.machine import targets
from robaudio.compiled.structs import Floats

LANES = 8  # LLVM splits a vector in two for NEON
WIDE_LANES = TargetConstant(16 if "+avx512f" in targets()[0].features else LANES)


@intrinsic
def load(matrix: Floats, row: int, column: int) -> Any:
    """From that column on."""


@intrinsic
def load_wide(matrix: Floats, row: int, column: int) -> Any:
    """WIDE_LANES, which fill the widest register. They only add, and scale by a float32."""


@intrinsic
def store(matrix: Floats, row: int, column: int, vector: Any) -> None:
    """Of either width."""


@intrinsic
def spread(value: float) -> Any:
    """One number in every lane."""


@intrinsic
def total(vector: Any) -> Any:
    """Of the lanes."""


@intrinsic
def largest(vector: Any) -> Any:
    """Of the lanes."""


@intrinsic
def root(vector: Any) -> Any:
    """The square root in each lane."""


@intrinsic
def at_least(vector: Any, least: Any) -> Any:
    """The larger in each lane; `least` where the vector is NaN."""
