"""Small matrix products for the hop loop, where a BLAS call could take a lock or wake threads."""

from typing import Any

from robaudio.compiled.arithmetic import single
from robaudio.compiled.jit import inline
from robaudio.compiled.structs import Bytes, Floats
from robaudio.compiled.vectors import WIDE_LANES, load_wide, store

Triple = tuple[Any, Any, Any]


@inline
def _load(matrix: Floats, row: int, columns: Triple) -> Triple:
    a, b, c = columns
    return load_wide(matrix, row, a), load_wide(matrix, row, b), load_wide(matrix, row, c)


@inline
def _store(matrix: Floats, row: int, columns: Triple, vectors: Triple) -> None:
    store(matrix, row, columns[0], vectors[0])
    store(matrix, row, columns[1], vectors[1])
    store(matrix, row, columns[2], vectors[2])


@inline
def _add_scaled(sums: Triple, each: float, vectors: Triple) -> Triple:
    return sums[0] + each * vectors[0], sums[1] + each * vectors[1], sums[2] + each * vectors[2]


@inline
def add_product(inputs: Floats, weights: Floats, outputs: Floats) -> None:
    """outputs (rows, n) += inputs (rows, k) @ weights (k, n); rows is a multiple of 4, n of 16.

    A tile of four rows by three vectors stays in registers. One at the edge repeats a vector.
    """
    last = weights.shape[1] - WIDE_LANES
    for column in range(0, weights.shape[1], 3 * WIDE_LANES):
        columns = column, min(column + WIDE_LANES, last), min(column + 2 * WIDE_LANES, last)
        for row in range(0, len(outputs), 4):
            a, b = _load(outputs, row, columns), _load(outputs, row + 1, columns)
            c, d = _load(outputs, row + 2, columns), _load(outputs, row + 3, columns)
            for k in range(len(weights)):
                taps = _load(weights, k, columns)
                a = _add_scaled(a, inputs[row, k], taps)
                b = _add_scaled(b, inputs[row + 1, k], taps)
                c = _add_scaled(c, inputs[row + 2, k], taps)
                d = _add_scaled(d, inputs[row + 3, k], taps)
            _store(outputs, row, columns, a)
            _store(outputs, row + 1, columns, b)
            _store(outputs, row + 2, columns, c)
            _store(outputs, row + 3, columns, d)


@inline
def add_vector_product(inputs: Floats, weights: Bytes, steps: Floats, outputs: Floats) -> None:
    """outputs (n) += (steps · inputs) (k) @ weights (k, n); k is a multiple of 4.

    Each weight is used once, so fetching it is the whole cost: 8 bits quarter that.
    """
    for group in range(weights.shape[0] // 4):
        k = 4 * group
        a, b = steps[k] * inputs[k], steps[k + 1] * inputs[k + 1]
        c, d = steps[k + 2] * inputs[k + 2], steps[k + 3] * inputs[k + 3]
        for n in range(weights.shape[1]):
            first = a * single(weights[k, n]) + b * single(weights[k + 1, n])
            outputs[n] += first + c * single(weights[k + 2, n]) + d * single(weights[k + 3, n])
