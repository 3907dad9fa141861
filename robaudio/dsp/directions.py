"""The direction finder: how like a plane wave from each direction one frequency bin is.

Both are first whitened against the noise. Without that, reverberation, which is in phase at close
microphones, would pull every estimate toward broadside, and a fan toward itself.

Use `place`, then `assume_noise` for each group, then `observe` a group and `match` its bins.
"""

import math
from typing import Any

import numpy as np

from robaudio.compiled.arithmetic import log, single
from robaudio.compiled.complex_vectors import (
    PAIRED_LANES,
    complex_of,
    conj,
    get,
    get_group,
    get_lane,
    put,
    put_group,
    squared,
)
from robaudio.compiled.jit import inline, kernel
from robaudio.compiled.structs import Complexes, Floats, Struct, array
from robaudio.compiled.vectors import LANES, at_least, largest, root, spread, total
from robaudio.core.constants import FRAME, RATE
from robaudio.core.geometry import MOST_MICROPHONES
from robaudio.dsp.acoustics import SOUND_SPEED
from robaudio.dsp.hermitian import MOST_ENTRIES, entry, factorise, solve, whiten

DIRECTIONS = 72
FIRST_GROUP, END_GROUP = 1, 28  # 250 Hz to 7 kHz
_VECTORS = DIRECTIONS // LANES
_REACHES = np.cos(np.radians([12, 45], dtype=np.float32))  # of a talker at these elevations
_PHASE_STEP = 2 * math.pi * RATE / FRAME / SOUND_SPEED  # radians for a bin and a metre
_MISMATCH = 0.01  # share of each microphone's power that is its own: self-noise and tolerance
_SHARPNESS = 0.93  # how nearly a speech bin is expected to be one plane wave
_UNLIKE = 1.0  # weight of vectors at random, over their mean density
_OUTLIERS = 0.1  # likelihood that any direction keeps, whatever one bin says


class DirectionFinder(Struct):
    """Azimuths are in degrees, in the frame of the microphones' places."""

    count: int  # of microphones
    in_a_line: bool  # then the grid spans the half circle about `broadside`
    broadside: float
    step: float
    elevations: int  # a line cannot tell them from azimuth, and has one
    as_heard: Floats = array(DIRECTIONS)  # see `degrees_apart`
    # A bin's plane waves are its group's times its lane's: whole, they would not fit in the cache.
    group_waves: Floats = array(END_GROUP, 2 * _VECTORS * MOST_MICROPHONES, PAIRED_LANES)
    lane_waves: Floats = array(LANES, 2 * _VECTORS * MOST_MICROPHONES, PAIRED_LANES)
    wave_scales: Floats = array(END_GROUP * LANES, 2 * DIRECTIONS)  # 1 / aᴴV⁻¹a
    factors: Floats = array(END_GROUP, MOST_ENTRIES, PAIRED_LANES)  # of the noise V
    observed: Floats = array(MOST_MICROPHONES, PAIRED_LANES)  # V⁻¹x / √(xᴴV⁻¹x)
    one_factor: Floats = array(MOST_ENTRIES, PAIRED_LANES)
    one_wave: Floats = array(MOST_MICROPHONES, PAIRED_LANES)
    likelihood: Floats = array(DIRECTIONS)  # of the bin last matched; its mean is 1
    log_likelihood: Floats = array(DIRECTIONS)


@inline
def wrap(degrees: float) -> float:
    """Into −180 to 180."""
    return degrees - 360.0 * single(math.floor(degrees / 360.0 + 0.5))


@kernel
def bin_rotation(place: Floats, azimuth: float, reach: float) -> complex:
    """What a plane wave at `place` (x, y) is multiplied by, from one bin to the next."""
    angle = math.radians(azimuth)
    phase = _PHASE_STEP * reach * (place[0] * math.sin(angle) + place[1] * math.cos(angle))
    return complex(math.cos(phase), math.sin(phase))


@inline
def _azimuth_at(finder: DirectionFinder, position: float) -> float:
    return finder.broadside + finder.step * (position - 0.5 * single(DIRECTIONS - 1))


@kernel
def place(finder: DirectionFinder, places: Floats, in_a_line: bool, broadside: float) -> None:
    """`places` is (microphones, 2), in metres from the first."""
    count = finder.count = len(places)
    finder.in_a_line, finder.broadside = in_a_line, broadside if in_a_line else 0.0
    finder.step = (180.0 if in_a_line else 360.0) / single(DIRECTIONS)
    finder.elevations = 1 if in_a_line else 2
    for d in range(DIRECTIONS):
        angle = _azimuth_at(finder, single(d)) - finder.broadside
        finder.as_heard[d] = math.degrees(math.sin(math.radians(angle))) if in_a_line else angle
    for v in range(finder.elevations * _VECTORS):
        reach = 1.0 if in_a_line else _REACHES[v // _VECTORS]
        for m in range(count):
            for lane in range(LANES):
                azimuth = _azimuth_at(finder, single(v % _VECTORS * LANES + lane))
                turned = bin_rotation(places[m], azimuth, reach)
                finder.one_wave[0, lane], finder.one_wave[0, LANES + lane] = (
                    turned.real,
                    turned.imag,
                )
            wave, rotation = complex_of(1.0, 0.0), get(finder.one_wave, 0)
            for lane in range(LANES):
                put(finder.lane_waves[lane], v * count + m, wave)
                wave *= rotation
            wave, rotation = complex_of(1.0, 0.0), wave
            for group in range(END_GROUP):
                put(finder.group_waves[group], v * count + m, wave)
                wave *= rotation


@inline
def _wave(finder: DirectionFinder, group: int, lane: int, row: int) -> Any:
    return get(finder.group_waves[group], row) * get(finder.lane_waves[lane], row)


@kernel
def assume_noise(finder: DirectionFinder, group: int) -> None:
    """Take up the covariance, with a diagonal of about one, that was put in `factors[group]`."""
    count, factor = finder.count, finder.factors[group]
    factorise(factor, count, _MISMATCH)
    for lane in range(LANES):
        k = group * LANES + lane
        for n in range(entry(count, 0)):
            put(finder.one_factor, n, get_lane(factor, n, lane))
        for v in range(finder.elevations * _VECTORS):
            for m in range(count):
                put(finder.one_wave, m, _wave(finder, group, lane, v * count + m))
            norm = whiten(finder.one_factor[:], count, finder.one_wave[:])
            put_group(finder.wave_scales[k], v, 1.0 / norm)


@kernel
def observe(finder: DirectionFinder, spectra: Complexes, group: int) -> None:
    """Prepare one group of spectra (microphones, bins) for `match`."""
    for m in range(finder.count):
        put(finder.observed, m, get_group(spectra[m], group))
    scale = 1.0 / root(solve(finder.factors[group], finder.count, finder.observed[:]))
    for m in range(finder.count):
        put(finder.observed, m, get(finder.observed, m) * scale)


@kernel
def match(finder: DirectionFinder, k: int) -> None:
    """Fill the likelihoods of bin k, under a complex angular Gaussian about each plane wave."""
    count, group, lane, sums = finder.count, k // LANES, k % LANES, spread(0.0)
    for v in range(_VECTORS):
        likelihood = spread(0.0)
        for point in range(v, finder.elevations * _VECTORS, _VECTORS):
            product = get_lane(finder.observed, 0, lane)  # where every wave is 1
            for m in range(1, count):
                wave = _wave(finder, group, lane, point * count + m)
                product += get_lane(finder.observed, m, lane) * conj(wave)
            cosine = squared(product) * get_group(finder.wave_scales[k], point)  # squared
            density = 1.0 / at_least(1.0 - _SHARPNESS * cosine, 1.0 - _SHARPNESS)
            likelihood += density * density
        put_group(finder.likelihood, v, likelihood)
        sums += likelihood
    # A bin that is like no plane wave, such as two voices in one, favours no direction.
    unlike = _UNLIKE * single(finder.elevations) * (1.0 + 13.0 / single(count - 1) ** 2)
    scale = 1.0 / (total(sums) / single(DIRECTIONS) + unlike)
    for d in range(DIRECTIONS):
        finder.likelihood[d] = (finder.likelihood[d] + unlike) * scale
        finder.log_likelihood[d] = log(finder.likelihood[d] + _OUTLIERS)


@inline
def highest(scores: Floats) -> int:
    """The index of the largest of DIRECTIONS scores."""
    most, best = get_group(scores, 0), 0
    for v in range(1, _VECTORS):
        most = at_least(most, get_group(scores, v))
    peak = largest(most)
    for d in range(DIRECTIONS):
        best = max(best, d if scores[d] == peak else 0)
    return best


@kernel
def azimuth_of(finder: DirectionFinder, scores: Floats, peak: int) -> float:
    """Of a peak in `scores` (DIRECTIONS), between the grid's points."""
    offset = 0.0
    if not finder.in_a_line or 0 < peak < DIRECTIONS - 1:
        left, right = scores[peak - 1], scores[(peak + 1) % DIRECTIONS]
        offset = 0.5 * (right - left) / (2.0 * scores[peak] - left - right + 1e-9)
    return wrap(_azimuth_at(finder, single(peak) + max(-0.5, min(offset, 0.5))))


@inline
def mirrored(finder: DirectionFinder, azimuth: float) -> float:
    """The other azimuth that sounds the same to a line; for other arrays, the same one."""
    return wrap(180.0 + 2.0 * finder.broadside - azimuth) if finder.in_a_line else azimuth


@inline
def is_behind(finder: DirectionFinder, azimuth: float) -> bool:
    return finder.in_a_line and abs(wrap(azimuth - finder.broadside)) > 90.0


@kernel
def point_of(finder: DirectionFinder, azimuth: float) -> int:
    """The grid's nearest point to an azimuth, or to its mirror image."""
    ahead = mirrored(finder, azimuth) if is_behind(finder, azimuth) else azimuth
    return min(
        int(wrap(ahead - finder.broadside) / finder.step + 0.5 * single(DIRECTIONS)), DIRECTIONS - 1
    )


@inline
def points_apart(finder: DirectionFinder, first: int, second: int) -> float:
    """`degrees_apart`, for two points of the grid."""
    degrees = abs(finder.as_heard[first] - finder.as_heard[second])
    return min(degrees, 360.0 - degrees)


@kernel
def degrees_apart(finder: DirectionFinder, first: float, second: float) -> float:
    """As the array hears it: for a line, the angle at its broadside with the same delay."""
    if not finder.in_a_line:
        return abs(wrap(first - second))
    sines = (
        math.sin(math.radians(first - finder.broadside)),
        math.sin(math.radians(second - finder.broadside)),
    )
    return math.degrees(abs(sines[0] - sines[1]))
