"""Match the microphones' gains, and notice when the pair is no longer a pair."""

import math

from robaudio.compiled.arithmetic import TINY_POWER, follow, log, power, scaled, settling_rate
from robaudio.compiled.jit import kernel
from robaudio.compiled.structs import Complexes, Floats, Struct, array
from robaudio.core.constants import BINS
from robaudio.core.geometry import MOST_MICROPHONES

BOTH, FIRST_ONLY, SECOND_ONLY, IDENTICAL, SINGLE = range(5)
_BANDS, _BAND_BINS, _FIRST_BIN = 8, 16, 4  # 125 Hz to 4.1 kHz
_COHERENT_BINS = 16  # below 500 Hz, any real sound is alike at two close microphones
_FRAMES_TO_CONDEMN, _FRAMES_TO_REVISE = 3, 12  # so that the state cannot flicker
_DB = 0.2303  # one decibel of power, as a natural logarithm
_WIDEST_FOR_POLARITY = 0.1  # metres; further apart, a talker to the side looks inverted


class Health(Struct):
    state: int
    dissent: int  # frames in a row whose diagnosis was another state
    microphones: int
    checks_polarity: bool
    frames: int
    matched_frames: int
    log_gains: Floats = array(MOST_MICROPHONES)  # of power
    gains: Floats = array(MOST_MICROPHONES)  # of amplitude, with the polarity
    coherence: float  # of the low band, from -1 to 1
    difference: float  # log share of the second channel that is not a copy of the first
    level_ratio: float  # log, second over first
    imbalance: float  # mean size of that ratio over the bands
    band_levels: Floats = array(2, _BANDS)
    liveliness: Floats = array(2)


def configure_health(health: Health, microphones: int, spacing: float) -> None:
    health.microphones = microphones
    health.state = BOTH if microphones > 1 else SINGLE
    health.checks_polarity = spacing <= _WIDEST_FOR_POLARITY
    health.gains[:] = 1


@kernel
def _compare(first: Complexes, second: Complexes) -> tuple[float, float]:
    """The normalised correlation of two spectra, and the log of their power ratio."""
    cross, first_power, second_power = 0.0, TINY_POWER, TINY_POWER
    for k in range(len(first)):
        cross += first[k].real * second[k].real + first[k].imag * second[k].imag
        first_power += power(first[k])
        second_power += power(second[k])
    return cross / math.sqrt(first_power * second_power), log(second_power / first_power)


@kernel
def _measure_bands(health: Health, spectra: Complexes, rate: float) -> None:
    """Liveliness: sound changes from frame to frame and has a tilt, and a fault's hiss has not."""
    levels = health.band_levels
    for channel in range(2):
        change = 0.0
        for band in range(_BANDS):
            bins, total = spectra[channel][_FIRST_BIN + band * _BAND_BINS :], TINY_POWER
            for k in range(_BAND_BINS):
                total += power(bins[k])
            change += min(abs(log(total) - levels[channel, band]), 1.5) / _BANDS
            levels[channel, band] = log(total)
        change = change if change < 1.2 else 0.0  # all bands at once: the fault's own onset
        tilt = min(abs(levels[channel, 0] - levels[channel, _BANDS - 1]), 3.0)
        health.liveliness[channel] = follow(
            health.liveliness[channel], change + 0.05 * tilt, settling_rate(0.04, health.frames)
        )
    imbalance = 0.0
    for band in range(_BANDS):
        imbalance += min(abs(levels[1, band] + health.log_gains[1] - levels[0, band]), 20 * _DB)
    health.imbalance = follow(health.imbalance, imbalance / 8.0, rate)


@kernel
def _diagnose(health: Health) -> int:
    was_broken = health.state == FIRST_ONLY or health.state == SECOND_ONLY
    coherent = abs(health.coherence) > (0.6 if was_broken else 0.4)
    if coherent and abs(health.level_ratio) > (20.0 if was_broken else 24.0) * _DB:
        return FIRST_ONLY if health.level_ratio < 0 else SECOND_ONLY  # crosstalk on a dead channel
    tolerance = 4.5 if health.matched_frames > 30 else 8.0  # dB, until the gains are known
    if not coherent and health.imbalance > (tolerance - 1.5 if was_broken else tolerance) * _DB:
        margin = 0.1 if health.state == FIRST_ONLY else -0.1 if health.state == SECOND_ONLY else 0.0
        return FIRST_ONLY if health.liveliness[0] + margin > health.liveliness[1] else SECOND_ONLY
    copied = health.difference < (-42.0 if health.state == IDENTICAL else -52.0) * _DB
    return IDENTICAL if copied else BOTH


@kernel
def _match_gains(health: Health, spectra: Complexes) -> None:
    rate = settling_rate(0.004, health.matched_frames)
    health.matched_frames += 1
    reference = 0.0
    for channel in range(health.microphones):
        total = 1e-9
        for k in range(8, 96):  # magnitudes, so that no single tone decides
            total += math.sqrt(power(spectra[channel, k]))
        if channel == 0:
            reference = total
        elif total > 0.05 * reference:  # a dead channel keeps its gain
            ratio = 2.0 * log(reference / total)
            health.log_gains[channel] = follow(health.log_gains[channel], ratio, rate)
            health.gains[channel] = math.exp(0.5 * health.log_gains[channel])
    if health.checks_polarity and health.coherence < 0:
        health.gains[1] = -health.gains[1]


@kernel
def examine(health: Health, spectra: Complexes) -> None:
    """Update the state and the gains from one frame, (microphones, bins), every 16 ms."""
    if health.state == SINGLE:
        return
    rate = settling_rate(0.1, health.frames)
    coherence, _ = _compare(spectra[0][3:_COHERENT_BINS], spectra[1][3:_COHERENT_BINS])
    correlation, ratio = _compare(spectra[0][3:BINS], spectra[1][3:BINS])
    difference = log(max(1.0 - correlation * correlation, 1e-6))
    health.coherence = follow(health.coherence, coherence, rate)
    health.difference = follow(health.difference, difference, rate)
    health.level_ratio = follow(health.level_ratio, max(-7.0, min(ratio, 7.0)), rate)
    _measure_bands(health, spectra, rate)
    health.frames += 1
    diagnosis = _diagnose(health)
    health.dissent = 0 if diagnosis == health.state else health.dissent + 1
    if health.dissent >= (_FRAMES_TO_CONDEMN if health.state == BOTH else _FRAMES_TO_REVISE):
        health.state, health.dissent = diagnosis, 0
    if diagnosis == BOTH and abs(coherence) > 0.6 and abs(health.coherence) > 0.5:
        _match_gains(health, spectra)


@kernel
def equalise(health: Health, spectra: Complexes) -> None:
    """Apply the gains in place; without a pair, both channels become the good one."""
    for channel in range(1, health.microphones):
        gain = health.gains[channel]
        for k in range(BINS):
            spectra[channel, k] = scaled(spectra[channel, k], gain)
    if health.state != BOTH:
        good = 1 if health.state == SECOND_ONLY else 0
        for k in range(BINS):
            spectra[1 - good, k] = spectra[good, k]
