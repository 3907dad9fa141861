"""The talker's direction, from the bins that the suppressor took for speech.

Each pair's spectrum is first whitened against diffuse noise. Without that, reverberation, which is
in phase at close microphones, would pull every estimate toward broadside.
"""

import functools
import itertools
import math

import numpy as np

from robaudio.compiled.arithmetic import TINY_POWER, log, power, single
from robaudio.compiled.jit import inline, kernel
from robaudio.compiled.structs import Complexes, Doubles, Floats, Integers, Struct, array
from robaudio.core.constants import FREQUENCIES
from robaudio.core.geometry import Microphones
from robaudio.dsp.acoustics import SOUND_SPEED, diffuse_coherence

_DIRECTIONS = 72
_MOST_PAIRS = 8
_FIRST_BIN, _USED_BINS = 10, 214  # 310 Hz to 7 kHz
_MISMATCH = 0.01  # share of each microphone's power that is its own: self-noise and tolerance
_SHARPNESS = 0.95  # how nearly a speech bin is expected to be one plane wave
_LEAST_WEIGHT = 0.02
_MEMORY = 10.0  # summed weight after which old evidence has faded to 1/e
_FADE = 0.03  # and its further loss in each frame of speech, however faint


class Bearing(Struct):
    azimuth: float  # degrees, in the pair's frame
    confidence: float
    first_direction: float
    direction_step: float
    full_circle: bool
    n_pairs: int
    pairs: Integers = array(_MOST_PAIRS, 2)
    whitening: Floats = array(_MOST_PAIRS, _USED_BINS)  # of the difference, against the sum
    plane_waves: Floats = array(_MOST_PAIRS, _USED_BINS, 2, _DIRECTIONS)
    earlier_power: Floats = array(_USED_BINS)
    evidence: Floats = array(_DIRECTIONS)  # log likelihood, fading
    weight: float
    haste: float  # scales the fading


def configure_bearing(bearing: Bearing, microphones: Microphones, learned: bool) -> None:
    """Microphones that are not in a line give the full circle."""
    places, count = np.array(microphones.positions), len(microphones.positions)
    pairs = list(itertools.combinations(range(count), 2))
    if len(pairs) > _MOST_PAIRS:
        pairs = [(m, (m + 1) % count) for m in range(count)]
    bearing.n_pairs = len(pairs)
    bearing.haste = 1.0 if learned else 0.15  # subtraction lets much more noise vote
    bearing.full_circle = not microphones.in_a_line
    bearing.direction_step = (360 if bearing.full_circle else 180) / _DIRECTIONS
    bearing.first_direction = -bearing.direction_step * (_DIRECTIONS - 1) / 2
    for p, (first, second) in enumerate(pairs):
        bearing.pairs[p] = first, second
        gap = places[second] - places[first]
        bearing.whitening[p], bearing.plane_waves[p] = _pair_tables(
            *gap, bearing.first_direction, bearing.direction_step
        )


@functools.lru_cache(4 * _MOST_PAIRS)  # they take as long as enhancing 0.1 s
def _pair_tables(x: float, y: float, first: float, step: float) -> tuple[Doubles, Doubles]:
    """The whitening (bins), and each direction's whitened plane wave (bins, 2, directions)."""
    angles = np.radians(first + step * np.arange(_DIRECTIONS))
    frequencies = FREQUENCIES[_FIRST_BIN:][:_USED_BINS, None]
    coherence = (1 - _MISMATCH) * diffuse_coherence(frequencies, math.hypot(x, y))
    whitening = np.sqrt((1 + coherence) / (1 - coherence))
    half_phase = np.pi * frequencies * (x * np.sin(angles) + y * np.cos(angles)) / SOUND_SPEED
    total, difference = np.cos(half_phase), whitening * np.sin(half_phase)
    wave = np.stack([total**2 - difference**2, 2 * total * difference], axis=1)
    return whitening[:, 0], wave / (total**2 + difference**2)[:, None]


@inline
def _vote(bearing: Bearing, spectra: Complexes, p: int, b: int, weight: float) -> None:
    """Add one bin's log likelihood under a complex angular Gaussian about each plane wave."""
    first = spectra[bearing.pairs[p, 0], _FIRST_BIN + b]
    second = spectra[bearing.pairs[p, 1], _FIRST_BIN + b]
    total, difference, whitening = first + second, second - first, bearing.whitening[p, b]
    difference_power = whitening * whitening * power(difference)
    scale = 1.0 / (power(total) + difference_power + TINY_POWER)
    u = (power(total) - difference_power) * scale
    v = 2.0 * whitening * (difference * total.conjugate()).imag * scale
    for d in range(_DIRECTIONS):
        cosine = u * bearing.plane_waves[p, b, 0, d] + v * bearing.plane_waves[p, b, 1, d]
        bearing.evidence[d] -= weight * log(1.0 - _SHARPNESS * 0.5 * (1.0 + cosine))


@kernel
def _find_peak(bearing: Bearing) -> None:
    evidence, best = bearing.evidence, 0
    for d in range(_DIRECTIONS):
        if evidence[d] > evidence[best]:
            best = d
    offset = 0.0
    if bearing.full_circle or 0 < best < _DIRECTIONS - 1:
        left, right = evidence[best - 1], evidence[(best + 1) % _DIRECTIONS]
        offset = 0.5 * (right - left) / (2.0 * evidence[best] - left - right + 1e-9)
    bearing.azimuth = bearing.first_direction + bearing.direction_step * (single(best) + offset)
    # A vote is worth 0.84 on average for diffuse sound, and 3 for a perfect plane wave.
    fit = evidence[best] / (bearing.weight * single(bearing.n_pairs))
    bearing.confidence = max(0.0, min(fit - 0.84, 1.0)) * min(1.0, 2.0 * bearing.weight / _MEMORY)


@kernel
def track(bearing: Bearing, spectra: Complexes, speech_share: Floats, probability: float) -> None:
    """Weigh one frame, (microphones, bins), by each bin's share of speech, every 16 ms.

    Old evidence fades only as new arrives, so the direction holds through pauses.
    """
    added = 0.0
    for b in range(_USED_BINS):
        now, before = power(spectra[0, _FIRST_BIN + b]), bearing.earlier_power[b]
        bearing.earlier_power[b] = max(now, 0.6 * before) + TINY_POWER
        onset = now / (now + before + TINY_POWER)  # the direct sound arrives first
        weight = probability * probability * speech_share[_FIRST_BIN + b] * onset * onset
        if weight > _LEAST_WEIGHT:
            added += weight
            for p in range(bearing.n_pairs):
                _vote(bearing, spectra, p, b, weight)
    if added > 0:
        fading = _MEMORY / (_MEMORY + min(added, 0.2 * _MEMORY)) * (1.0 - _FADE * probability**2)
        fading = 1.0 - bearing.haste * (1.0 - fading)
        bearing.weight = (bearing.weight + added) * fading
        for d in range(_DIRECTIONS):
            bearing.evidence[d] *= fading
        _find_peak(bearing)
