"""The closed-form update of two-source ICA, for the front end and the batch method.

Both new rows are generalised eigenvectors of the two outputs' weighted covariances.
"""

import math

import numpy as np

from robaudio.compiled.arithmetic import TINY_POWER, power, scaled
from robaudio.compiled.jit import inline
from robaudio.compiled.structs import Floats

LOADING = 1e-5  # of a covariance's trace, on its diagonal: float32 knows no finer
LEAST_DETERMINANT = 1e-8  # squared; below it the two rows are as good as one

Hermitian = tuple[float, float, complex]  # [[a, conj(c)], [c, b]] as (a, b, c)
Row = tuple[complex, complex]


@inline
def unit_trace(terms: Floats, k: int) -> Hermitian:
    """Column k of terms: |x0|², |x1|², and the real and imaginary parts of x1·conj(x0)."""
    scale = np.float64(1) / (terms[0, k] + terms[1, k] + TINY_POWER)
    cross = complex(terms[2, k] * scale, terms[3, k] * scale)
    return terms[0, k] * scale + LOADING, terms[1, k] * scale + LOADING, cross


@inline
def _generalised_row(top: Hermitian, bottom: Hermitian, side: float) -> Row:
    """The unit row w with the largest (side 1) or smallest (side -1) w·top·wᴴ / w·bottom·wᴴ."""
    (a, b, c), (p, q, r) = top, bottom
    determinant = p * q - power(r)
    half_trace = 0.5 * (a * q + b * p) - (c * r.conjugate()).real
    root = math.sqrt(max(half_trace * half_trace - determinant * (a * b - power(c)), 0.0))
    value = (half_trace + side * root) / determinant
    a, b, c = a - value * p, b - value * q, c - scaled(r, value)
    # Either column of top − value·bottom gives the row; the larger is the more exact.
    first, second = (c, complex(-a, 0.0)) if abs(a) > abs(b) else (complex(-b, 0.0), c.conjugate())
    scale = 1.0 / math.sqrt(power(first) + power(second))
    return scaled(first, scale), scaled(second, scale)


@inline
def solve_pair(first: Hermitian, second: Hermitian) -> tuple[Row, Row, complex]:
    """From each output's weighted covariance, its new unit row; and the rows' determinant."""
    upper, lower = _generalised_row(second, first, 1.0), _generalised_row(second, first, -1.0)
    return upper, lower, upper[0] * lower[1] - upper[1] * lower[0]
