"""What the microphones' signals have in common, and how each behaves: the evidence of health."""

from robaudio.compiled.arithmetic import TINY_POWER, follow, log, settling_rate, single
from robaudio.compiled.complex_vectors import (
    PAIRED_LANES,
    complex_of,
    conj,
    get,
    get_group,
    put,
    squared,
)
from robaudio.compiled.jit import inline, kernel
from robaudio.compiled.structs import Complexes, Floats, Struct, array
from robaudio.compiled.vectors import LANES, root, spread, total
from robaudio.core.geometry import MOST_MICROPHONES

DB = 0.2303  # one decibel of power, as a natural logarithm
BANDS = 8  # of 500 Hz, from 94 Hz; one more, TOP, lies above where wind reaches
TOP = BANDS

_FIRST_BIN, _GROUPS, _TOP_GROUP = 3, 2 * BANDS, 24
_MOST = MOST_MICROPHONES
_RATE = 0.1
_DEEPEST = 35 * DB  # under the loudest, that a smoothed level may sink; so it can soon rise again


class Comparison(Struct):
    """Matrices between lanes are symmetric. Levels are natural logarithms of power."""

    lanes: int
    frames: int
    levels: Floats = array(_MOST, BANDS + 1)  # in this frame
    smoothed: Floats = array(_MOST, BANDS + 1)
    energies: Floats = array(_MOST)  # of the bands under TOP, in this frame
    change: Floats = array(_MOST)  # from frame to frame: 0.3 in steady noise, more in speech
    tilt: Floats = array(_MOST)  # sound has one, and a fault's hiss has not
    likeness: Floats = array(_MOST, _MOST)  # squared phase coherence where it is highest, to 1
    band_likeness: Floats = array(_MOST, _MOST, BANDS)  # below the diagonal only
    polarity: Floats = array(_MOST, _MOST)  # from -1 to 1, under 340 Hz
    difference: Floats = array(_MOST, _MOST)  # log share of one that is not a copy of the other
    directions: Floats = array(_MOST, _GROUPS, PAIRED_LANES)  # each bin over its size
    phases: Floats = array(_MOST * (_MOST - 1) // 2, _GROUPS, PAIRED_LANES)


@kernel
def _measure_lane(comparison: Comparison, m: int, spectrum: Complexes) -> None:
    levels, energy, change = comparison.levels[m], 0.0, 0.0
    for band in range(BANDS):
        powers = spread(0.0)
        for group in range(2 * band, 2 * band + 2):
            value = get_group(spectrum, group)
            sizes = squared(value) + TINY_POWER
            put(comparison.directions[m], group, value * (1.0 / root(sizes)))
            powers += sizes
        power = total(powers)
        level = log(power)
        change += min(abs(level - levels[band]), 1.5) / single(BANDS)
        levels[band], energy = level, energy + power
    top = squared(get_group(spectrum, _TOP_GROUP)) + squared(get_group(spectrum, _TOP_GROUP + 1))
    levels[TOP], comparison.energies[m] = log(total(top + TINY_POWER)), energy
    change = change if change < 1.2 else 0.0  # all bands at once: the fault's own onset
    rate = settling_rate(0.04, comparison.frames)
    comparison.change[m] = follow(comparison.change[m], change, rate)
    comparison.tilt[m] = follow(
        comparison.tilt[m], min(abs(levels[0] - levels[BANDS - 1]), 3.0), rate
    )


@kernel
def _compare_lanes(comparison: Comparison, i: int, j: int, spectra: Complexes, rate: float) -> None:
    phases, products, most = comparison.phases[(i * (i - 1) >> 1) + j], spread(0.0), 0.0
    first, second = spectra[i][_FIRST_BIN:], spectra[j][_FIRST_BIN:]
    for band in range(BANDS):
        in_band = 0.0
        for group in range(2 * band, 2 * band + 2):
            turn = get(comparison.directions[i], group) * conj(get(comparison.directions[j], group))
            mean = get(phases, group) * (1.0 - rate) + turn * rate + complex_of(1e-9, 1e-9)
            put(phases, group, mean)
            likeness = total(squared(mean)) / single(LANES)
            most, in_band = max(most, likeness), in_band + 0.5 * likeness
            products += (get_group(first, group) * conj(get_group(second, group))).real
        comparison.band_likeness[i, j, band] = in_band
    product = total(products)
    copied = (product / comparison.energies[i]) * (product / comparison.energies[j])
    difference = follow(comparison.difference[i, j], log(max(1.0 - copied, 1e-6)), rate)
    polarity = total(get(phases, 0).real) / single(LANES)
    comparison.difference[i, j] = comparison.difference[j, i] = difference
    comparison.polarity[i, j] = comparison.polarity[j, i] = polarity
    comparison.likeness[i, j] = comparison.likeness[j, i] = most


@kernel
def compare(comparison: Comparison, spectra: Complexes) -> None:
    """Take in one frame, (lanes, bins), every 16 ms."""
    rate, levels = settling_rate(_RATE, comparison.frames), comparison.levels
    for i in range(comparison.lanes):
        _measure_lane(comparison, i, spectra[i][_FIRST_BIN:])
        for j in range(i):
            _compare_lanes(comparison, i, j, spectra, rate)
    for band in range(BANDS + 1):
        loudest = levels[0, band]
        for m in range(comparison.lanes):
            loudest = max(loudest, levels[m, band])
        for m in range(comparison.lanes):
            level = max(levels[m, band] - loudest, -_DEEPEST)
            comparison.smoothed[m, band] = follow(comparison.smoothed[m, band], level, rate)
    comparison.frames += 1


@inline
def is_silent(comparison: Comparison, m: int) -> bool:
    return comparison.energies[m] < 1e3 * TINY_POWER


@inline
def mean_level(levels: Floats) -> float:
    mean = 0.0
    for band in range(BANDS):
        mean += levels[band] / single(BANDS)
    return mean
