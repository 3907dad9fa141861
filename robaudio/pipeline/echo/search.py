"""Where the reference is to be heard in the microphone, and whether the estimate still fits.

The search is a cross-correlation with every bin given the same weight (GCC-PHAT). Only a real path
makes a sharp peak in that; two voices at one pitch do not.
"""

import math

import numpy as np

from robaudio.compiled.arithmetic import TINY_POWER, follow, single
from robaudio.compiled.jit import kernel, stay_out_of_line
from robaudio.compiled.structs import Floats, Struct, array
from robaudio.core.constants import BINS, FRAME
from robaudio.pipeline.echo.blocks import (
    BLOCK,
    EMPHASIS_GAINS,
    LINES,
    Transform,
    copy,
    forward_rows,
    split,
    to_frame,
)

MICROPHONE, ERROR, REFERENCE = range(3)
LAGS = 66  # blocks: up to 1.04 s
_FIRST_BIN, _BINS = 6, 160  # 190 Hz to 5.2 kHz
_RATE = 0.06  # of the correlation
_LARGE_ERROR = 0.03  # of the microphone's power; a person under the echo seldom reaches it


class Search(Struct):
    newest: int  # in `played`, where older blocks follow
    strongest: int  # lag in blocks
    disagreement: float  # 0 for a right estimate; near 0.5 for that of another path
    lasting_disagreement: float  # its slower mean, while the error is large
    loudest_estimate: float  # fading
    estimate_is_loud: bool
    window: Floats = array(FRAME)
    deemphasis: Floats = array(BINS)
    frames: Floats = array(3, FRAME)
    spectra: Floats = array(3, 2, LINES)
    powers: Floats = array(3)  # smoothed
    heard: Floats = array(2, _BINS)  # the microphone's phases
    played: Floats = array(LAGS, 2, _BINS)  # the reference's
    played_powers: Floats = array(LAGS)  # smoothed
    sounded: Floats = array(LAGS)  # 1 for a block that was not silent, else 0
    crossed: Floats = array(LAGS, 2, _BINS)
    chances: Floats = array(LAGS)  # the variance of `crossed` by chance, over its settled value
    padded: Floats = array(2, LINES)


def configure_search(search: Search) -> None:
    search.window[:] = np.hanning(FRAME + 2)[1:-1]
    search.deemphasis[:] = EMPHASIS_GAINS**-2


@kernel
def _weighted_power(spectrum: Floats) -> float:
    stay_out_of_line()
    total = 0.0
    for k in range(_FIRST_BIN, _FIRST_BIN + _BINS):
        total += (spectrum[0, k] * spectrum[0, k] + spectrum[1, k] * spectrum[1, k]) * single(k)
    return total


@kernel
def _whiten(spectrum: Floats, phases: Floats) -> None:
    stay_out_of_line()
    for b in range(_BINS):
        real, imag = spectrum[0, _FIRST_BIN + b], spectrum[1, _FIRST_BIN + b]
        size = math.sqrt(real * real + imag * imag + TINY_POWER)
        phases[0, b], phases[1, b] = real / size, imag / size


@kernel
def correlate(heard: Floats, played: Floats, crossed: Floats, rate: float) -> float:
    """Average the phases' product into `crossed`, and return its power."""
    stay_out_of_line()
    strength = 0.0
    for b in range(crossed.shape[1]):
        # The offset keeps the averages from fading into denormal numbers.
        real = heard[0, b] * played[0, b] + heard[1, b] * played[1, b] + 1e-9
        imag = heard[1, b] * played[0, b] - heard[0, b] * played[1, b] + 1e-9
        crossed[0, b] += rate * (real - crossed[0, b])
        crossed[1, b] += rate * (imag - crossed[1, b])
        strength += crossed[0, b] * crossed[0, b] + crossed[1, b] * crossed[1, b]
    return strength


@kernel
def _compare(search: Search, doubt: Floats) -> None:
    """A stale estimate is itself, negated, a large part of the error, and more than is doubted."""
    heard, error, total, loudness = search.spectra[MICROPHONE], search.spectra[ERROR], 0.0, 0.0
    for k in range(_FIRST_BIN, _FIRST_BIN + _BINS):
        a, b, c, d = error[0, k], error[1, k], heard[0, k] - error[0, k], heard[1, k] - error[1, k]
        expected = doubt[k] * search.deemphasis[k] + TINY_POWER
        total -= 2.0 * (a * c + b * d) / (a * a + b * b + c * c + d * d + expected)
        loudness += (c * c + d * d) * single(k)
    search.loudest_estimate = max(follow(search.loudest_estimate, 0.0, 0.002), loudness)
    search.estimate_is_loud = loudness > 0.005 * search.loudest_estimate
    large = search.powers[ERROR] > _LARGE_ERROR * search.powers[MICROPHONE]
    now = total / single(_BINS) if search.estimate_is_loud else 0.0
    search.disagreement = follow(search.disagreement, now, 0.3)
    lasting = search.disagreement if large else 0.0
    search.lasting_disagreement = follow(search.lasting_disagreement, lasting, 0.1)


@kernel
def listen(search: Search, transform: Transform, doubt: Floats) -> None:
    """Take in the block that has been put in the second half of `frames`, and the path's doubt."""
    search.newest = (search.newest + LAGS - 1) % LAGS
    for signal in range(3):
        frame = search.frames[signal]
        for n in range(FRAME):
            transform.many_frames[signal, n] = frame[n] * search.window[n]
        copy(frame[BLOCK:], frame)
    forward_rows(transform, 3)
    for signal in range(3):
        split(transform.many_bins[signal], search.spectra[signal])
        now = _weighted_power(search.spectra[signal])
        search.powers[signal] = follow(search.powers[signal], now, 0.15)
    _whiten(search.spectra[MICROPHONE], search.heard[:])
    _whiten(search.spectra[REFERENCE], search.played[search.newest])
    search.played_powers[search.newest] = search.powers[REFERENCE]
    search.sounded[search.newest] = _weighted_power(search.spectra[REFERENCE]) > 0
    _compare(search, doubt)


@kernel
def scan(search: Search, first: int, last: int) -> None:
    """Correlate at the lags from `first` to `last`, in blocks, and set the `strongest`."""
    most = 0.0
    for lag in range(max(first, 0), min(last + 1, LAGS)):
        at = (search.newest + lag) % LAGS
        strength = correlate(search.heard[:], search.played[at], search.crossed[lag], _RATE)
        search.chances[lag] = follow(search.chances[lag], search.sounded[at], 2.0 * _RATE)
        strength /= search.chances[lag] + 0.1
        if strength > most:
            most, search.strongest = strength, lag


@kernel
def find_peak(search: Search, transform: Transform, around: int, reach: int) -> tuple[float, float]:
    """The highest peak within `reach` samples of a lag: its height, 0 to 1, and its lag."""
    stay_out_of_line()
    block = min(max((around + BLOCK // 2) // BLOCK, 0), LAGS - 1)
    for part in range(2):
        copy(search.crossed[block, part], search.padded[part][_FIRST_BIN:])
    to_frame(transform, search.padded[:])
    frame, height, lag = transform.frame, 1e-12, around
    for n in range(around - reach, around + reach):
        if abs(frame[(n - block * BLOCK) % FRAME]) > height:
            height, lag = abs(frame[(n - block * BLOCK) % FRAME]), n
    at = lag - block * BLOCK
    before, after = abs(frame[(at - 1) % FRAME]), abs(frame[(at + 1) % FRAME])
    fraction = 0.5 * (after - before) / max(2.0 * height - before - after, 0.5 * height)
    scale = single(BLOCK) / single(_BINS) / math.sqrt(0.9 * search.chances[block] + 0.1)
    return height * scale, single(lag) + fraction


@kernel
def path_power(search: Search, block: int) -> float:
    """The power of a path, at this lag, that would explain all that is heard."""
    played = search.played_powers[(search.newest + block) % LAGS]
    return search.powers[MICROPHONE] / (played + TINY_POWER)
