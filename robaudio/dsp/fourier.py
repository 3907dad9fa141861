"""The real FFT for kernels, of a frame at either output rate.

Even and odd samples are the parts of a complex signal of half the length. That is transformed by
Stockham's algorithm, eight points to a row, and the two parts are then told apart by symmetry.
"""

import numpy as np

from robaudio.compiled.arithmetic import single
from robaudio.compiled.complex_vectors import (
    PAIRED_LANES,
    as_complex,
    complex_of,
    conj,
    get,
    get_group,
    picker,
    put,
    put_group,
)
from robaudio.compiled.jit import kernel, large_kernel
from robaudio.compiled.memory import stack_array
from robaudio.compiled.structs import Complexes, Floats
from robaudio.compiled.vectors import LANES
from robaudio.core.constants import FRAME, FULL_RATE, RATE

_LONG_FRAME = FRAME * FULL_RATE // RATE
_MOST_ROWS = _LONG_FRAME // PAIRED_LANES
_HALVINGS = FRAME.bit_length() - 2  # the long frame is left with thirds after them
_LANE_HALVINGS = 3  # these interleave within rows, and leave the lanes in bit-reversed order

_workspace = stack_array(2 * _MOST_ROWS, PAIRED_LANES)  # each pass writes the half it does not read
_zip_low, _zip_high = picker(0, 8, 1, 9, 2, 10, 3, 11), picker(4, 12, 5, 13, 6, 14, 7, 15)
_in_order = picker(0, 4, 2, 6, 1, 5, 3, 7)
_mirrored = picker(8, 7, 6, 5, 4, 3, 2, 1)  # of the rows that hold bins −1 and −0 of a row


def _twiddles(frame: int) -> Floats:
    """Rows of complex vectors: a factor for each bin, then half as many for each halving."""
    bins, butterflies = np.arange(frame // 2), np.arange(frame // 4)
    factors = [0.5 - 0.5j * np.exp(-2j * np.pi * bins / frame)]
    factors += [np.exp(-4j * np.pi * (butterflies >> n << n) / frame) for n in range(_HALVINGS)]
    rows = np.concatenate(factors).reshape(-1, LANES)
    return np.hstack([rows.real, rows.imag]).astype(np.float32)


_TWIDDLES, _LONG_TWIDDLES = _twiddles(FRAME), _twiddles(_LONG_FRAME)


@kernel
def _transform(work: Floats, rows: int, twiddles: Floats) -> None:
    """The complex FFT of the first `rows`, in place: the halvings are even in number."""
    half, source, target = rows // 2, 0, _MOST_ROWS
    for halving in range(_HALVINGS):
        factors, run = rows + halving * half, 1 << max(halving - _LANE_HALVINGS, 0)
        for row in range(half):
            a, b = get(work, source + row), get(work, source + half + row)
            low, high = a + b, (a - b) * get(twiddles, factors + row)
            if halving < _LANE_HALVINGS:
                low, high = _zip_low(low, high), _zip_high(low, high)
            place = target + 2 * row - (row & run - 1)
            put(work, place, low)
            put(work, place + run, high)
        source, target = target, source
    if rows == _MOST_ROWS:
        third = rows // 3
        for row in range(third):
            a, b, c = get(work, row), get(work, row + third), get(work, row + 2 * third)
            middle, side = a - (b + c) * 0.5, (b - c) * 0.8660254
            turned = complex_of(side.imag, side.real * -1.0)
            put(work, row, a + b + c)
            put(work, row + third, middle + turned)
            put(work, row + 2 * third, middle - turned)
    for row in range(rows):
        put(work, row, _in_order(get(work, row), get(work, row)))


@large_kernel
def rfft(frame: Floats, bins: Complexes) -> None:
    """As NumPy's."""
    work, rows, pairs = _workspace(), len(frame) // PAIRED_LANES, as_complex(frame)
    twiddles = _TWIDDLES if len(frame) == FRAME else _LONG_TWIDDLES
    for row in range(rows):
        put(work, row, get_group(pairs, row))
    _transform(work, rows, twiddles)
    put(work, rows, get(work, 0))
    for row in range(rows):
        image = conj(_mirrored(get(work, rows - row - 1), get(work, rows - row)))
        put_group(bins, row, image + (get(work, row) - image) * get(twiddles, row))
    bins[0], bins[len(pairs)] = work[0, 0] + work[0, LANES], work[0, 0] - work[0, LANES]


@large_kernel
def irfft(bins: Complexes, frame: Floats) -> None:
    """As NumPy's: the conjugate of the forward transform of the conjugate."""
    work, rows, pairs = _workspace(), len(frame) // PAIRED_LANES, as_complex(frame)
    twiddles = _TWIDDLES if len(frame) == FRAME else _LONG_TWIDDLES
    for row in range(rows):
        image = _mirrored(get_group(bins, rows - row - 1), get_group(bins, rows - max(row, 1)))
        put(work, row, image + (conj(get_group(bins, row)) - image) * get(twiddles, row))
    first, last = bins[0].real, bins[len(pairs)].real
    work[0, 0], work[0, LANES] = 0.5 * (last + first), 0.5 * (last - first)
    _transform(work, rows, twiddles)
    for row in range(rows):
        put_group(pairs, row, conj(get(work, row)) * (1.0 / single(len(pairs))))
