"""Float32 functions that vectorise, which calls into the C maths library would prevent."""

import math
from typing import Any

import numpy as np

from robaudio.compiled.jit import inline, intrinsic

TINY_POWER = 1e-18  # 200 dB below a full-scale bin; its square is still a normal float32
SILENCE = 1e-16  # a frame's summed power, below which it is digital silence


@intrinsic
def _split_exponent(x: float) -> Any:
    """(m, e) with x = m·2ᵉ and m in [1, 2), for a positive x."""


@inline
def log(x: float) -> float:
    """Natural logarithm of a positive number, within 1e-5."""
    mantissa, exponent = _split_exponent(x)
    z = (mantissa - 1.41421356) / (mantissa + 1.41421356)
    return 0.69314718 * (exponent + 0.5) + z * (2.0 + z * z * (0.66666667 + 0.4 * z * z))


@inline
def clip(x: float, low: float, high: float) -> float:
    x = x if x > low else low
    return x if x < high else high


@inline
def tanh(x: float) -> float:
    """Within 1e-4: Lambert's continued fraction, cut after seven terms."""
    x = clip(x, -4.97, 4.97)
    s = x * x
    above = x * (135135.0 + s * (17325.0 + s * (378.0 + s)))
    return above / (135135.0 + s * (62370.0 + s * (3150.0 + 28.0 * s)))


@inline
def sigmoid(x: float) -> float:
    return 0.5 + 0.5 * tanh(0.5 * x)


@inline
def follow(average: float, value: float, rate: float) -> float:
    """One step of an exponential average, which never decays into slow denormal numbers."""
    average += rate * (value - average)
    return average if math.fabs(average) > 1e-25 else 0.0


@inline
def single(n: float) -> float:
    """A number as float32, which keeps the expression around it in single precision."""
    return np.float32(n)  # type: ignore[return-value]


@inline
def power(z: complex) -> float:
    return z.real * z.real + z.imag * z.imag


@inline
def scaled(z: complex, factor: float) -> complex:
    """z·factor in two multiplications; numba would make the factor complex and spend four."""
    return complex(z.real * factor, z.imag * factor)


@inline
def settling_rate(rate: float, count: int) -> float:
    """The rate at which `follow` is a plain mean while few values have been seen."""
    return max(rate, 1.0 / single(count + 1))
