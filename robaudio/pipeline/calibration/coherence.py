"""How alike two microphones hear three kinds of sound: onsets, fading tails and the steady floor.

Onsets are mostly one plane wave, and tails and floor mostly diffuse. Each kind is summed apart.
"""

from robaudio.compiled.arithmetic import TINY_POWER, follow
from robaudio.compiled.complex_vectors import conj, get_group, put_group, squared
from robaudio.compiled.jit import inline, kernel
from robaudio.compiled.memory import zero
from robaudio.compiled.structs import Complexes, Floats, Struct, array
from robaudio.compiled.vectors import LANES, spread, total

ONSET, FADING, STEADY = range(3)
KINDS = 3
FIRST_BIN, ZONES, ZONE_BINS = 3, 14, 2 * LANES  # 94 Hz to 7.1 kHz; a zone is of one kind at a time

_LOUD, _NEAR_FLOOR, _FADED = 8.0, 3.0, 0.5  # powers, over the floor and over the recent peak
_FLOOR_RISE, _PEAK_FALL = 1.01, 0.85  # in a frame
_ONSET_SHADOW = 4  # frames after an onset anywhere, in which the floor holds some of that sound
_STEADY_WORTH = 0.05  # the floor tells little that is new in each frame


class Coherence(Struct):
    frames: int
    last_onset: int
    heard: float  # zones summed, by their worth
    level: Floats = array(ZONES)  # both microphones' power, smoothed
    peak: Floats = array(ZONES)
    floor: Floats = array(ZONES)
    counts: Floats = array(KINDS, ZONES)
    weights: Floats = array(KINDS, ZONES)
    # |x0|², |x1|², and the real and imaginary parts of x1·conj(x0); loud and faint frames alike.
    sums: Floats = array(KINDS, 4, ZONES * ZONE_BINS)


@kernel
def clear_sums(coherence: Coherence) -> None:
    coherence.heard = 0.0
    zero(coherence.counts)
    zero(coherence.weights)
    zero(coherence.sums)


@inline
def _kind_of(coherence: Coherence, zone: int, level: float) -> int:
    """-1 for none."""
    if level > _LOUD * coherence.floor[zone]:
        peak = coherence.peak[zone]
        return ONSET if level > peak else FADING if level < _FADED * peak else -1
    is_pause = coherence.frames > coherence.last_onset + _ONSET_SHADOW
    return STEADY if is_pause and level < _NEAR_FLOOR * coherence.floor[zone] else -1


@inline
def _add_to(sums: Floats, group: int, values: Floats) -> None:
    put_group(sums, group, get_group(sums, group) + values)


@kernel
def add_frame(coherence: Coherence, first: Complexes, second: Complexes) -> None:
    """Take in both microphones' spectra, every 16 ms."""
    first, second = first[FIRST_BIN:], second[FIRST_BIN:]
    coherence.frames += 1
    for zone in range(ZONES):
        powers = spread(TINY_POWER)
        for group in range(2 * zone, 2 * zone + 2):
            powers += squared(get_group(first, group)) + squared(get_group(second, group))
        level = total(powers)
        if coherence.frames < 3:  # the first frame is half empty
            coherence.level[zone] = coherence.peak[zone] = coherence.floor[zone] = level
            continue
        kind, smoothed = _kind_of(coherence, zone, level), follow(coherence.level[zone], level, 0.4)
        coherence.level[zone] = smoothed
        coherence.floor[zone] = min(_FLOOR_RISE * coherence.floor[zone], smoothed)
        coherence.peak[zone] = max(_PEAK_FALL * coherence.peak[zone], level)
        if kind < 0:
            continue
        # Dividing by the frame's own level alone would favour those in which the two differ.
        weight = 1.0 / level if kind == ONSET else 2.0 / (level + min(smoothed, 3.0 * level))
        coherence.heard += _STEADY_WORTH if kind == STEADY else 1.0
        coherence.counts[kind, zone] += 1.0
        coherence.last_onset = coherence.frames if kind == ONSET else coherence.last_onset
        coherence.weights[kind, zone] += weight
        sums = coherence.sums[kind]
        for group in range(2 * zone, 2 * zone + 2):
            one, other = get_group(first, group), get_group(second, group)
            cross = other * conj(one)
            _add_to(sums[0], group, squared(one) * weight + 1e-20)
            _add_to(sums[1], group, squared(other) * weight + 1e-20)
            _add_to(sums[2], group, cross.real * weight + 1e-20)
            _add_to(sums[3], group, cross.imag * weight + 1e-20)
