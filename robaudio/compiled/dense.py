"""Small matrix products for the hop loop, where a BLAS call could take a lock or wake threads."""

from typing import Any

import numpy as np

from robaudio.compiled.jit import inline, intrinsic, kernel
from robaudio.compiled.structs import Bytes, Floats, Shorts
from robaudio.compiled.vectors import WIDE_LANES, load_wide, store

TILE = 32  # outputs of a vector product that are summed at once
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


def tiled(codes: Bytes) -> Bytes:
    """A matrix (k, n) as `add_vector_product` reads it: by tile, then by pair of rows."""
    k, n = codes.shape
    return codes.reshape(k // 2, 2, n // TILE, TILE).transpose(2, 0, 3, 1).reshape(k, n)


@intrinsic
def _add_tile(codes: Bytes, inputs: Shorts, unit: float, outputs: Floats) -> None:
    """outputs (TILE) += unit · inputs (k) @ one tile, with which `codes` begin."""


@kernel
def add_vector_product(
    inputs: Floats, codes: Bytes, steps: Floats, room: Shorts, outputs: Floats
) -> None:
    """outputs (n) += (steps · inputs) (k) @ `tiled` codes (k, n). k is even, and at most 512.

    Each weight is used once, so fetching and widening it is the whole cost. The inputs are rounded
    to 16 bits in `room`, so that the sums can be of integers.
    """
    size, unit = len(inputs), 1e-30
    for k in range(size):
        unit = max(unit, abs(steps[k] * inputs[k]) / 32000.0)
    for k in range(size):
        scaled = steps[k] * inputs[k] / unit
        room[k] = np.int32(scaled + (0.5 if scaled > 0.0 else -0.5))
    flat = codes.reshape(codes.size)
    for first in range(0, len(outputs), TILE):
        _add_tile(flat[first * size :], room[:size], unit, outputs[first:])
