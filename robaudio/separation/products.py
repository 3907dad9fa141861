"""The inner loops of the frequency-domain methods. Each runs along the frames of one bin.

A `band` is (2·channels, frames): each channel's real part, then its imaginary part. Its `terms`
(channels², frames) hold x xᴴ: first |x_i|², then both parts of x_i·conj(x_j) for each j < i.
Weighted covariances and quadratic forms are then real matrix products with the terms.
All rows of frames come from `new_rows`; a band is zero in their padding.
"""

import math

import numpy as np
from numpy.typing import NDArray

from robaudio.compiled.jit import inline, kernel
from robaudio.compiled.structs import Floats
from robaudio.compiled.vectors import LANES, load, spread, store, total

Matrices = NDArray[np.complex128]

_TILE = 4 * LANES  # frames


def new_rows(*shape: int) -> Floats:
    """Zeros whose last axis is aligned, and padded to whole tiles."""
    padded = (*shape[:-1], shape[-1] + -shape[-1] % _TILE)
    memory = np.zeros(math.prod(padded) + _TILE, np.float32)
    return memory[-memory.ctypes.data // 4 % _TILE :][: math.prod(padded)].reshape(padded)


@kernel
def multiply(matrix: Floats, rows: Floats, result: Floats, kept: float) -> None:
    """result = kept·result + matrix·rows, in tiles of two rows that stay in registers."""
    keep = spread(kept)
    for t in range(0, rows.shape[1], _TILE):
        t1, t2, t3 = t + LANES, t + 2 * LANES, t + 3 * LANES
        for k in range(0, len(matrix), 2):
            m = min(k + 1, len(matrix) - 1)  # a tile at the edge repeats a row
            a0, a1 = keep * load(result, k, t), keep * load(result, k, t1)
            a2, a3 = keep * load(result, k, t2), keep * load(result, k, t3)
            b0, b1 = keep * load(result, m, t), keep * load(result, m, t1)
            b2, b3 = keep * load(result, m, t2), keep * load(result, m, t3)
            for i in range(len(rows)):
                u, v = spread(matrix[k, i]), spread(matrix[m, i])
                x0, x1 = load(rows, i, t), load(rows, i, t1)
                x2, x3 = load(rows, i, t2), load(rows, i, t3)
                a0, a1, a2, a3 = a0 + u * x0, a1 + u * x1, a2 + u * x2, a3 + u * x3
                b0, b1, b2, b3 = b0 + v * x0, b1 + v * x1, b2 + v * x2, b3 + v * x3
            _store_tile(result, k, t, (a0, a1, a2, a3))
            _store_tile(result, m, t, (b0, b1, b2, b3))


@inline
def _store_tile(result: Floats, row: int, t: int, vectors: tuple[object, ...]) -> None:
    for i in range(4):
        store(result, row, t + i * LANES, vectors[i])


@kernel
def as_real(matrix: Matrices, real: Floats) -> None:
    """The real matrix, twice as high and wide, that does to a band what a complex one would."""
    for i in range(matrix.shape[0]):
        for j in range(matrix.shape[1]):
            real[2 * i, 2 * j] = real[2 * i + 1, 2 * j + 1] = matrix[i, j].real
            real[2 * i, 2 * j + 1], real[2 * i + 1, 2 * j] = -matrix[i, j].imag, matrix[i, j].imag


@kernel
def fill_terms(band: Floats, terms: Floats) -> None:
    term = len(band) // 2
    for i in range(len(band) // 2):
        for t in range(0, band.shape[1], LANES):
            a, b = load(band, 2 * i, t), load(band, 2 * i + 1, t)
            store(terms, i, t, a * a + b * b)
        for j in range(i):
            for t in range(0, band.shape[1], LANES):
                a, b = load(band, 2 * i, t), load(band, 2 * i + 1, t)
                c, d = load(band, 2 * j, t), load(band, 2 * j + 1, t)
                store(terms, term, t, a * c + b * d)
                store(terms, term + 1, t, b * c - a * d)
            term += 2


@kernel
def average_terms(terms: Floats, weights: Floats, n_frames: int, means: Floats) -> None:
    """means (terms, outputs) = terms·weightsᵀ / n_frames, in tiles of 4 × 2."""
    last, share = len(terms) - 1, 1.0 / np.float32(n_frames)
    for k in range(0, len(weights), 2):
        m = min(k + 1, len(weights) - 1)
        for h in range(0, len(terms), 4):
            i, j, n = min(h + 1, last), min(h + 2, last), min(h + 3, last)
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = spread(0.0)
            for t in range(0, terms.shape[1], LANES):
                u, v = load(weights, k, t), load(weights, m, t)
                x0, x1 = load(terms, h, t), load(terms, i, t)
                x2, x3 = load(terms, j, t), load(terms, n, t)
                a0, a1, a2, a3 = a0 + u * x0, a1 + u * x1, a2 + u * x2, a3 + u * x3
                b0, b1, b2, b3 = b0 + v * x0, b1 + v * x1, b2 + v * x2, b3 + v * x3
            means[h, k], means[h, m] = share * total(a0), share * total(b0)
            means[i, k], means[i, m] = share * total(a1), share * total(b1)
            means[j, k], means[j, m] = share * total(a2), share * total(b2)
            means[n, k], means[n, m] = share * total(a3), share * total(b3)


@kernel
def unpack(means: Floats, output: int, matrix: Matrices) -> None:
    """The Hermitian matrix that one column of averaged terms stands for."""
    term = len(matrix)
    for i in range(len(matrix)):
        matrix[i, i] = means[i, output]
        for j in range(i):
            matrix[i, j] = complex(means[term, output], means[term + 1, output])
            matrix[j, i] = matrix[i, j].conjugate()
            term += 2


@inline
def pack(matrix: Matrices, forms: Floats, output: int) -> None:
    """The row of `forms` whose product with the terms is xᴴMx; it reads M's lower triangle."""
    term = len(matrix)
    for i in range(len(matrix)):
        forms[output, i] = matrix[i, i].real
        for j in range(i):
            forms[output, term] = 2 * matrix[i, j].real
            forms[output, term + 1] = 2 * matrix[i, j].imag
            term += 2
