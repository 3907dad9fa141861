"""Infomax ICA with score functions estimated from the data, as Even et al. (2008) run it."""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from robaudio.compiled.arithmetic import power, scaled
from robaudio.compiled.jit import inline, kernel
from robaudio.compiled.structs import Floats
from robaudio.separation.bands import Bands
from robaudio.separation.products import Matrices, as_real, multiply, new_rows

_CELLS = 48  # of the histogram, equally wide in r / (1 + r) for the modulus r
_WIDTH = 0.35  # of the kernel at r = 0; a narrower one makes a step of 0.3 unstable on speech
_WIDENING = 0.25  # per unit of r, since large values are rare
_HALVE_EVERY = 100  # iterations


class _Scratch(NamedTuple):
    n_frames: int
    real_rows: Floats
    outputs: Floats  # (2·outputs, frames)
    cells: NDArray[np.uint32]  # (frames,)
    gains: Floats  # (frames,): φ(y) / y, over the number of frames
    counts: Floats  # (cells,)
    sums: Floats  # (2·cells,)
    change: Matrices  # (outputs, channels)


def infomax_ica(bands: Bands, n_iterations: int = 300, step: float = 0.3) -> Matrices:
    """Rows (bins, outputs, channels) from W ← W + μ (I − E[φ(y) yᴴ]) W, in each bin alone.

    W starts as the identity on the microphones, and μ = `step` is halved every 100 iterations.
    The score φ(y) = −∂ log p(y) / ∂y* comes from a kernel estimate of each output's density, made
    anew in every iteration. The update's diagonal only scales, so unit variance takes its place.
    """
    n, rows = bands.n_channels, bands.colour.copy()
    scratch = _Scratch(
        n_frames=bands.n_frames,
        real_rows=bands.new_real(n),
        outputs=new_rows(2 * n, bands.n_frames),
        cells=new_rows(bands.n_frames).view(np.uint32),
        gains=new_rows(bands.n_frames),
        counts=np.empty(_CELLS, np.float32),
        sums=np.empty(2 * _CELLS, np.float32),
        change=np.empty((n, n), complex),
    )
    steps = step * 0.5 ** (np.arange(n_iterations) // _HALVE_EVERY)
    _descend(bands.parts, rows, steps, _kernel_table(), scratch)
    return rows


@functools.cache
def _kernel_table() -> Floats:
    """(cells, 2·cells): what one sample adds to the density p(r), and to −p′(r) / 2r.

    Phases are uniform, so a sample stands for a ring of Gaussians around the origin.
    """
    share = (np.arange(_CELLS) + 0.5) / _CELLS
    r, ring = share / (1 - share), (share / (1 - share))[:, None, None]
    cosines = np.cos(np.pi * (np.arange(32)[:, None] + 0.5) / 32)
    variance = _WIDTH**2 + (_WIDENING * ring) ** 2
    exponent = (r**2 + ring**2 - 2 * r * ring * cosines) / variance
    density = np.exp(-exponent) * (exponent < 40) / variance  # no denormals
    slope = density * (1 - ring * cosines / r) / variance
    return np.concatenate([density.mean(1), slope.mean(1)], axis=1, dtype=np.float32)


@kernel
def _descend(
    parts: Floats, all_rows: Matrices, steps: NDArray[np.float64], table: Floats, scratch: _Scratch
) -> None:
    n, y, change = all_rows.shape[1], scratch.outputs, scratch.change
    for f in range(len(parts)):
        rows = all_rows[f]
        for step in steps:
            _normalise(rows)
            as_real(rows, scratch.real_rows)
            multiply(scratch.real_rows, parts[f], y, 0.0)
            for k in range(n):
                _estimate_score(y[2 * k], y[2 * k + 1], table, scratch)
                for i in range(n):
                    change[k, i] = 0
                for j in range(n):
                    if j != k:
                        gradient = _correlate(scratch.gains, y, k, j)
                        for i in range(n):
                            change[k, i] += gradient * rows[j, i]
            for k in range(n):
                for i in range(n):
                    rows[k, i] -= scaled(change[k, i], step)
        _normalise(rows)


@kernel
def _normalise(rows: Matrices) -> None:
    for k in range(len(rows)):
        variance = np.float64(0)
        for i in range(len(rows)):
            variance += power(rows[k, i])
        for i in range(len(rows)):
            rows[k, i] = scaled(rows[k, i], 1.0 / math.sqrt(variance))


@inline
def _estimate_score(real: Floats, imag: Floats, table: Floats, scratch: _Scratch) -> None:
    """Fill `scratch.gains` from φ(y) / y = −p′(r) / (2r·p(r)), with a smoothed histogram of r."""
    cells, counts, sums = scratch.cells, scratch.counts, scratch.sums
    for t in range(len(real)):
        r = math.sqrt(real[t] * real[t] + imag[t] * imag[t])
        place = np.float32(_CELLS) * r / (1.0 + r)
        cells[t] = np.int32(place if place < np.float32(_CELLS - 1) else np.float32(_CELLS - 1))
    for cell in range(_CELLS):
        counts[cell] = sums[cell] = sums[_CELLS + cell] = 0.0
    for t in range(scratch.n_frames):
        counts[cells[t]] += 1.0
    for cell in range(_CELLS):
        count, added = counts[cell], table[cell]
        if count > 0:
            for at in range(2 * _CELLS):
                sums[at] += count * added[at]
    for cell in range(_CELLS):
        sums[cell] = sums[_CELLS + cell] / (sums[cell] * np.float32(scratch.n_frames))
    for t in range(scratch.n_frames):
        scratch.gains[t] = sums[cells[t]]


@inline
def _correlate(gains: Floats, y: Floats, k: int, j: int) -> complex:
    """E[φ(y_k)·conj(y_j)]."""
    a, b, c, d = y[2 * k], y[2 * k + 1], y[2 * j], y[2 * j + 1]
    real = imag = 0.0
    for t in range(len(gains)):
        real += gains[t] * (a[t] * c[t] + b[t] * d[t])
        imag += gains[t] * (b[t] * c[t] - a[t] * d[t])
    return complex(real, imag)
