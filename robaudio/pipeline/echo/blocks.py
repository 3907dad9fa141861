"""The canceller's framing: it learns once a block, from transforms of two blocks.

A spectrum here is (2, LINES), real parts and then imaginary ones, which vectorises well.
"""

import numpy as np

from robaudio.compiled.jit import kernel, stay_out_of_line
from robaudio.compiled.structs import Complexes, Floats, Struct, array
from robaudio.core.constants import BINS, FRAME, HOP
from robaudio.core.geometry import MOST_MICROPHONES
from robaudio.dsp.fourier import irfft, rfft

BLOCK = HOP
LINES = BINS + 8  # the bin at 8 kHz, and zeros that fill its vector
EMPHASIS = 0.75  # learning sees x[n] − 0.75·x[n − 1], or the bass would leak over the treble
EMPHASIS_GAINS = np.abs(1 - EMPHASIS * np.exp(-1j * np.pi * np.arange(BINS) / BINS))


class Transform(Struct):
    frame: Floats = array(FRAME)
    bins: Complexes = array(BINS + 1)
    many_frames: Floats = array(2 * MOST_MICROPHONES, FRAME)
    many_bins: Complexes = array(2 * MOST_MICROPHONES, BINS + 1)


@kernel
def split(bins: Complexes, spectrum: Floats) -> None:
    stay_out_of_line()
    for k in range(BINS + 1):
        spectrum[0, k], spectrum[1, k] = bins[k].real, bins[k].imag


@kernel
def join(spectrum: Floats, bins: Complexes) -> None:
    stay_out_of_line()
    for k in range(BINS + 1):
        bins[k] = complex(spectrum[0, k], spectrum[1, k])


@kernel
def forward_rows(transform: Transform, rows: int) -> None:
    """From the first `rows` of `many_frames` to `many_bins`."""
    for row in range(rows):
        rfft(transform.many_frames[row], transform.many_bins[row])


@kernel
def backward_rows(transform: Transform, rows: int) -> None:
    for row in range(rows):
        irfft(transform.many_bins[row], transform.many_frames[row])


@kernel
def to_spectrum(transform: Transform, frame: Floats, spectrum: Floats) -> None:
    stay_out_of_line()
    rfft(frame[:], transform.bins[:])
    split(transform.bins[:], spectrum)


@kernel
def to_frame(transform: Transform, spectrum: Floats) -> None:
    """Into `transform.frame`."""
    stay_out_of_line()
    join(spectrum, transform.bins[:])
    irfft(transform.bins[:], transform.frame[:])


@kernel
def add_filtered(signal: Floats, response: Floats, total: Floats) -> None:
    """total += signal·response, for spectra."""
    stay_out_of_line()
    for k in range(LINES):
        a, b, c, d = signal[0, k], signal[1, k], response[0, k], response[1, k]
        total[0, k] += a * c - b * d
        total[1, k] += a * d + b * c


@kernel
def clear(values: Floats) -> None:
    stay_out_of_line()
    for n in range(len(values)):
        values[n] = 0.0


@kernel
def copy(source: Floats, target: Floats) -> None:
    """As many as `source` has."""
    stay_out_of_line()
    for n in range(len(source)):
        target[n] = source[n]
