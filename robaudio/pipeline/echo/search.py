"""Where the reference is to be heard: in the microphone, and in what the canceller leaves of it.

Both are cross-correlations with every bin given the same weight (GCC-PHAT). Only a real path
makes a sharp peak in those; two voices at one pitch do not.
"""

import math

import numpy as np

from robaudio.compiled.arithmetic import TINY_POWER, follow, single
from robaudio.compiled.jit import kernel, stay_out_of_line
from robaudio.compiled.structs import Floats, Struct, array
from robaudio.core.constants import FRAME
from robaudio.pipeline.echo.blocks import (
    BLOCK,
    LINES,
    Transform,
    copy,
    forward_rows,
    split,
    to_frame,
)

MICROPHONE, ERROR, REFERENCE = range(3)
LAGS = 22  # blocks: up to 340 ms
_FIRST_BIN, _BINS = 6, 160  # 190 Hz to 5.2 kHz
_SLOW, _FAST = 0.06, 0.15  # rates of the microphone's correlation, and of the error's
_LARGE_ERROR = 0.03  # of the microphone's power; a person under the echo seldom reaches it


class Search(Struct):
    newest: int  # in `played`, where older blocks follow
    lag: int  # samples, of the peak last looked for
    disagreement: float  # 0 for a right estimate; near 0.5 for that of another path
    lasting_disagreement: float  # its slower mean, while the error is large
    window: Floats = array(FRAME)
    frames: Floats = array(3, FRAME)
    spectra: Floats = array(3, 2, LINES)
    phases: Floats = array(2, 2, _BINS)
    played: Floats = array(LAGS, 2, _BINS)  # the reference's phases
    powers: Floats = array(3)  # smoothed
    played_powers: Floats = array(LAGS)
    crossed: Floats = array(2, LAGS, 2, _BINS)
    strongest: int  # lag in blocks, at the microphone
    padded: Floats = array(2, LINES)


def configure_search(search: Search) -> None:
    search.window[:] = np.hanning(FRAME + 2)[1:-1]


@kernel
def _whiten(search: Search, signal: int, phases: Floats) -> None:
    stay_out_of_line()
    spectrum, total = search.spectra[signal], 0.0
    for b in range(_BINS):
        real, imag = spectrum[0, _FIRST_BIN + b], spectrum[1, _FIRST_BIN + b]
        size = real * real + imag * imag + TINY_POWER
        total += size * single(_FIRST_BIN + b)
        phases[0, b], phases[1, b] = real / math.sqrt(size), imag / math.sqrt(size)
    search.powers[signal] = follow(search.powers[signal], total, _FAST)


@kernel
def _correlate(heard: Floats, played: Floats, crossed: Floats, rate: float) -> float:
    stay_out_of_line()
    strength = 0.0
    for b in range(_BINS):
        # The offset keeps the averages from fading into denormal numbers.
        real = heard[0, b] * played[0, b] + heard[1, b] * played[1, b] + 1e-9
        imag = heard[1, b] * played[0, b] - heard[0, b] * played[1, b] + 1e-9
        crossed[0, b] += rate * (real - crossed[0, b])
        crossed[1, b] += rate * (imag - crossed[1, b])
        strength += crossed[0, b] * crossed[0, b] + crossed[1, b] * crossed[1, b]
    return strength


@kernel
def listen(search: Search, transform: Transform) -> None:
    """Take in the block that has been put in the second half of `frames`."""
    search.newest = (search.newest + LAGS - 1) % LAGS
    for signal in range(3):
        frame = search.frames[signal]
        for n in range(FRAME):
            transform.many_frames[signal, n] = frame[n] * search.window[n]
        copy(frame[BLOCK:], frame)
    forward_rows(transform, 3)
    for signal in range(3):
        split(transform.many_bins[signal], search.spectra[signal])
        phases = search.played[search.newest] if signal == REFERENCE else search.phases[signal]
        _whiten(search, signal, phases)
    search.played_powers[search.newest] = search.powers[REFERENCE]
    most = 0.0
    for lag in range(LAGS):
        played = search.played[(search.newest + lag) % LAGS]
        _correlate(search.phases[ERROR], played, search.crossed[ERROR, lag], _FAST)
        strength = _correlate(
            search.phases[MICROPHONE], played, search.crossed[MICROPHONE, lag], _SLOW
        )
        if strength > most:
            most, search.strongest = strength, lag

    # A stale estimate is itself, negated, a large part of the error.
    heard, error, total = search.spectra[MICROPHONE], search.spectra[ERROR], 0.0
    for k in range(_FIRST_BIN, _FIRST_BIN + _BINS):
        a, b, c, d = error[0, k], error[1, k], heard[0, k] - error[0, k], heard[1, k] - error[1, k]
        total -= 2.0 * (a * c + b * d) / (a * a + b * b + c * c + d * d + TINY_POWER)
    search.disagreement = follow(search.disagreement, total / single(_BINS), 0.3)
    large = search.powers[ERROR] > _LARGE_ERROR * search.powers[MICROPHONE]
    lasting = search.disagreement if large else 0.0
    search.lasting_disagreement = follow(search.lasting_disagreement, lasting, 0.1)


@kernel
def find_peak(search: Search, transform: Transform, crossed: Floats, block: int) -> float:
    """The height, 0 to 1, of the highest peak within a block of a lag; its place goes to `lag`."""
    stay_out_of_line()
    for part in range(2):
        copy(crossed[block, part], search.padded[part][_FIRST_BIN:])
    to_frame(transform, search.padded[:])
    height, place = 0.0, 0
    for n in range(FRAME):
        if abs(transform.frame[n]) > height:
            height, place = abs(transform.frame[n]), n
    search.lag = block * BLOCK + (place + BLOCK) % FRAME - BLOCK
    return height * single(BLOCK) / single(_BINS)


@kernel
def error_over_reference(search: Search, block: int) -> float:
    """The power of a path, at this lag, that would explain the whole error."""
    return search.powers[ERROR] / (
        search.played_powers[(search.newest + block) % LAGS] + TINY_POWER
    )
