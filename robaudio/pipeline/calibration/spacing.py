"""The distance between two microphones, and their skew, from how alike they hear a room.

A plane wave with diffuse sound, at microphones d apart of which the second is s early, has

    Γ(ω) = g(ω) · exp(jωs) · (a · exp(jωτ) + (1 − a) · sinc(ωd / c)),    |τ| ≤ d / c,

where g is the share that is not the microphones' own hiss. Each candidate d is scored by its best
fit, with an a and a τ for each kind of sound.
"""

import math

import numpy as np

from robaudio.compiled.arithmetic import clip, single
from robaudio.compiled.jit import inline, kernel
from robaudio.compiled.memory import zero
from robaudio.compiled.structs import Floats, Integers, Struct, array
from robaudio.core.constants import FRAME, RATE
from robaudio.core.settings import DEFAULT_SPACING
from robaudio.dsp.acoustics import SOUND_SPEED, diffuse_coherence
from robaudio.pipeline.calibration.coherence import (
    FADING,
    FIRST_BIN,
    KINDS,
    ONSET,
    STEADY,
    ZONE_BINS,
    ZONES,
    Coherence,
)

CANDIDATES = 40
_SAMPLE = 6  # steps of delay
DELAY_STEP = 1 / (_SAMPLE * RATE)  # s
_LEAST_WEIGHT = 5.0  # of a fit that is to be believed
_RATIO = 1.1  # from one candidate to the next
_SPACINGS = (DEFAULT_SPACING * _RATIO ** np.arange(-11, CANDIDATES - 11)).astype(np.float32)
_REACHES = (_SPACINGS / SOUND_SPEED / DELAY_STEP + 0.5).astype(np.float32)  # in steps

_BAND_BINS = 4
_BANDS = ZONES * ZONE_BINS // _BAND_BINS
_BASS_BANDS = 24  # under and over 3 kHz, the plane wave has its own share
_FREQUENCIES = (FIRST_BIN + _BAND_BINS * (np.arange(_BANDS) + 0.5) - 0.5) * RATE / FRAME
_DIFFUSE = diffuse_coherence(_FREQUENCIES[:, None], _SPACINGS).astype(np.float32)
_LONGEST_DELAY, _LONGEST_SKEW = 120, 36  # steps
_NEAR_PEAK = np.array([-6, -4, -2, -1, 0, 1, 2, 4, 6])  # diffuse sound moves the peak
_MIDDLE = _LONGEST_DELAY + _LONGEST_SKEW + 8
_PHASES = 2 * np.pi * DELAY_STEP * np.outer(np.arange(-_MIDDLE, _MIDDLE + 1), _FREQUENCIES)
_COSINES, _SINES = np.cos(_PHASES).astype(np.float32), np.sin(_PHASES).astype(np.float32)

_HISSES = np.array(
    [0, 0.1, 0.25, 0.45, 0.65, 0.82, 1, 1.2], np.float32
)  # shares of the lowest floor
_COLOUR = (1 + 700 / _FREQUENCIES).astype(np.float32)  # of the most hiss that is tried
_WORTHS = np.array([0.5, 1, 1], np.float32)  # of each kind
_RELUCTANCE, _SKEW_RELUCTANCE = 0.02, 0.06  # to take tails or floor for a plane wave
_MACHINE = 0.72  # directness of a floor that is a machine nearby; diffuse at 21.5 mm, it has 0.65
_LEAST_MISFIT = 0.004  # what no real room and array would come within
_BODY_EFFECT = 1.3  # a housing or an uneven room makes a spacing seem this much more or less
# In units of misfit.
_AS_GOOD, _CONTRADICTION = 0.15, 0.38


class Misfits(Struct):
    """Fits to different sounds can be added up, field by field."""

    weight: float
    unit: float  # what even the best candidate leaves, apart from scatter
    by_spacing: Floats = array(CANDIDATES)


class Fit(Struct):
    misfits: Misfits  # without a skew
    skew: int  # steps; the best, even if it is hardly better than none
    likely_gain: float  # units of misfit that it removes, if tails and floor are mostly diffuse
    sure_gain: float  # whatever they are: none for a lone plane wave, which a skew can mimic
    skewed: Misfits  # with it
    delays: Integers = array(KINDS)  # steps by which the main plane wave is early at the second
    directness: Floats = array(KINDS)  # roughly its share
    # Working memory.
    weight: float
    scatter: float
    energy: float
    coherence: Floats = array(KINDS, 2, _BANDS)  # real and imaginary
    trust: Floats = array(KINDS, _BANDS)
    hiss: Floats = array(KINDS, _BANDS)  # share of the power, if all of the lowest floor is hiss
    terms: Floats = array(3, _BANDS)
    products: Floats = array(3, CANDIDATES)
    by_delay: Floats = array(len(_NEAR_PEAK), CANDIDATES)
    errors: Floats = array(CANDIDATES)


@kernel
def _lowest_floor(floors: Floats, empty: float) -> float:
    """The third lowest, as a converter's filter may take the top two."""
    lowest, second, third = math.inf, math.inf, math.inf
    for zone in range(ZONES):
        floor = floors[zone] if floors[zone] > empty else math.inf
        lowest, second, third = (
            min(lowest, floor),
            min(second, max(lowest, floor)),
            min(third, max(second, floor)),
        )
    return min(third, 1e9)


@kernel
def _read_kind(fit: Fit, coherence: Coherence, kind: int) -> None:
    empty = 0.003 * coherence.floor[5]  # as above half of an input's lower rate
    hiss = 1.4 * _lowest_floor(coherence.floor[:], empty) * _BAND_BINS / ZONE_BINS
    sums, values, bass = coherence.sums[kind], fit.coherence[kind], 0.0
    for band in range(_BANDS):
        zone, first, second, real, imag = band * _BAND_BINS // ZONE_BINS, 1e-12, 1e-12, 0.0, 0.0
        for k in range(band * _BAND_BINS, (band + 1) * _BAND_BINS):
            first, second = first + sums[0, k], second + sums[1, k]
            real, imag = real + sums[2, k], imag + sums[3, k]
        scale, count = 1.0 / math.sqrt(first * second), coherence.counts[kind, zone]
        values[0, band], values[1, band] = real * scale, imag * scale
        fit.hiss[kind, band] = min(hiss * coherence.weights[kind, zone] / (first + second), 1e3)
        trust = _WORTHS[kind] * count / (count + 25.0)
        fit.trust[kind, band] = trust if coherence.floor[zone] > empty else 0.0
        bass = max(bass, math.hypot(real, imag) * scale) if band < 2 else bass
    if bass < 0.7 and (kind != ONSET or coherence.counts[kind, 0] > 0):
        zero(fit.trust[kind])  # wind or hiss: sound is alike at long wavelengths


@kernel
def _summarise_kind(fit: Fit, kind: int) -> None:
    real, imag, trust = fit.coherence[kind, 0], fit.coherence[kind, 1], fit.trust[kind]
    weight, highest = 1e-9, -math.inf
    for band in range(_BANDS):
        weight += trust[band]
        fit.energy += trust[band] * (real[band] * real[band] + imag[band] * imag[band])
    for band in range(1, _BANDS - 1):
        bend = real[band] - 0.5 * (real[band - 1] + real[band + 1])
        twist = imag[band] - 0.5 * (imag[band - 1] + imag[band + 1])
        fit.scatter += min(trust[band - 1], trust[band + 1]) * (bend * bend + twist * twist) / 1.5
    for row in range(_MIDDLE - _LONGEST_DELAY, _MIDDLE + _LONGEST_DELAY + 1):
        match = 0.0
        for band in range(_BANDS):
            match += trust[band] * (
                real[band] * _COSINES[row, band] + imag[band] * _SINES[row, band]
            )
        if match > highest:
            highest, fit.delays[kind] = match, row - _MIDDLE
    fit.directness[kind] = highest / (weight + 1.0)
    fit.weight += weight


@kernel
def _fit_part(fit: Fit, bands: tuple[int, int], peak: int, reluctance: float) -> None:
    """Add the error in these bands to `by_delay`; the wave's share has a closed form."""
    weights, real, imag = fit.terms[0], fit.terms[1], fit.terms[2]
    heard_diffuse, diffuse_power, wave_diffuse = fit.products[0], fit.products[1], fit.products[2]
    zero(fit.products)
    wave_power = 0.0
    for band in range(*bands):
        weight, heard = weights[band], real[band]
        wave_power += weight
        for d in range(CANDIDATES):
            fit.products[0, d] += heard * _DIFFUSE[band, d]
            fit.products[1, d] += weight * _DIFFUSE[band, d] * _DIFFUSE[band, d]
    for n in range(len(_NEAR_PEAK)):
        row, heard_wave = _MIDDLE + peak + _NEAR_PEAK[n], 0.0
        zero(wave_diffuse)
        for band in range(*bands):
            heard_wave += real[band] * _COSINES[row, band] + imag[band] * _SINES[row, band]
            weight = weights[band] * _COSINES[row, band]
            for d in range(CANDIDATES):
                fit.products[2, d] += weight * _DIFFUSE[band, d]
        delay = single(abs(row - _MIDDLE))
        for d in range(CANDIDATES):
            along = heard_wave - heard_diffuse[d] - wave_diffuse[d] + diffuse_power[d]
            length = (1.0 + reluctance) * wave_power - 2.0 * wave_diffuse[d] + diffuse_power[d]
            share = clip(along / (abs(length) + 1e-6), 0.0, single(delay <= _REACHES[d]))
            gained = share * (2.0 * along - share * length)
            fit.by_delay[n, d] += diffuse_power[d] - 2.0 * heard_diffuse[d] - gained


@kernel
def _try(fit: Fit, hiss: int, skew: int, reluctance: float) -> float:
    """Fill `errors` for one choice of hiss and skew, and return the least."""
    cosines, sines = _COSINES[_MIDDLE + skew], _SINES[_MIDDLE + skew]
    for d in range(CANDIDATES):
        fit.errors[d] = fit.energy
    for kind in range(KINDS):
        for band in range(_BANDS):
            amount = _HISSES[hiss] if hiss < len(_HISSES) else _COLOUR[band]
            sound = max(1.0 - amount * fit.hiss[kind, band], 0.0)
            real, imag = fit.coherence[kind, 0, band], fit.coherence[kind, 1, band]
            weight = fit.trust[kind, band] * sound
            fit.terms[0, band] = weight * sound
            fit.terms[1, band] = weight * (real * cosines[band] + imag * sines[band])
            fit.terms[2, band] = weight * (imag * cosines[band] - real * sines[band])
        zero(fit.by_delay)
        for bands in (0, _BASS_BANDS), (_BASS_BANDS, _BANDS):
            _fit_part(fit, bands, fit.delays[kind] - skew, reluctance * single(kind != ONSET))
        for d in range(CANDIDATES):
            least = fit.by_delay[0, d]
            for n in range(1, len(_NEAR_PEAK)):
                least = min(least, fit.by_delay[n, d])
            fit.errors[d] += least
    least = fit.errors[0]
    for d in range(CANDIDATES):
        least = min(least, fit.errors[d])
    return least


@inline
def _unit(fit: Fit, least: float) -> float:
    return max(least - 0.9 * fit.scatter, 0.0) + _LEAST_MISFIT * (fit.weight + 15.0)


@kernel
def _profile(fit: Fit, skew: int, reluctance: float, misfits: Misfits) -> tuple[float, int]:
    """Fill `misfits`, with the best hiss for each spacing. Returns the least error and its hiss."""
    least, best_hiss = math.inf, 0
    for hiss in range(len(_HISSES) + 1):
        error = _try(fit, hiss, skew, reluctance)
        for d in range(CANDIDATES):
            earlier = misfits.by_spacing[d] if hiss else math.inf
            misfits.by_spacing[d] = min(earlier, fit.errors[d])
        if error < least:
            least, best_hiss = error, hiss
    misfits.weight, misfits.unit = fit.weight, _unit(fit, least)
    return least, best_hiss


@kernel
def _skew_gain(fit: Fit, reluctance: float) -> float:
    unskewed, _ = _profile(fit, 0, reluctance, fit.skewed)
    least, _ = _profile(fit, fit.skew, reluctance, fit.skewed)
    return (unskewed - least) / fit.skewed.unit


@kernel
def _find_skew(fit: Fit, hiss: int) -> None:
    """Whole samples first, as a fault in a driver gives."""
    least = unskewed = _try(fit, hiss, 0, _SKEW_RELUCTANCE)
    for skew in range(-_LONGEST_SKEW, _LONGEST_SKEW + 1, _SAMPLE):
        error = _try(fit, hiss, skew, _SKEW_RELUCTANCE)
        if error < least:
            fit.skew, least = skew, error
    whole, margin = fit.skew, 0.3 * _unit(fit, least)
    for skew in range(max(whole - 2, -_LONGEST_SKEW), min(whole + 2, _LONGEST_SKEW) + 1, 4):
        error = _try(fit, hiss, skew, _SKEW_RELUCTANCE)
        if error < least - margin:
            fit.skew, least, margin = skew, error, 0.0
    if unskewed - least > 0.2 * _unit(fit, least):
        fit.likely_gain = _skew_gain(fit, _SKEW_RELUCTANCE)
        fit.sure_gain = _skew_gain(fit, 0.0)


@kernel
def _summarise(fit: Fit) -> None:
    fit.weight = fit.scatter = fit.energy = 0.0
    for kind in range(KINDS):
        _summarise_kind(fit, kind)


@kernel
def fit_pair(fit: Fit, coherence: Coherence) -> None:
    """Fill in `fit`. The weight of its misfits is zero if too little was heard."""
    zero(fit)
    for kind in range(KINDS):
        _read_kind(fit, coherence, kind)
    _summarise(fit)
    if fit.weight < _LEAST_WEIGHT:
        return
    _, hiss = _profile(fit, 0, _RELUCTANCE, fit.misfits)
    if fit.directness[STEADY] > _MACHINE:
        # Its delay would pass for a skew, between microphones that are all but in one place.
        zero(fit.trust[STEADY])
        _summarise(fit)
    if fit.weight >= _LEAST_WEIGHT:
        _find_skew(fit, hiss)


@kernel
def objection(misfits: Misfits, narrowest: float, widest: float) -> float:
    """By how many units the best spacing in this range fits worse than the best of all."""
    least, within = math.inf, math.inf
    for d in range(CANDIDATES):
        least = min(least, misfits.by_spacing[d])
        above = _SPACINGS[d] * 1.05 >= narrowest or d == CANDIDATES - 1
        if above and (_SPACINGS[d] <= 1.05 * widest or d == 0):
            within = min(within, misfits.by_spacing[d])
    return (within - least) / (misfits.unit + 1e-9)


@kernel
def best_spacing(misfits: Misfits) -> tuple[float, bool]:
    """In metres, and whether the sound pins it down. Else it is about the narrowest that fits."""
    least, narrowest, widest, logs, weights = math.inf, math.inf, 0.0, 0.0, 1e-9
    for d in range(CANDIDATES):
        least = min(least, misfits.by_spacing[d])
    for d in range(CANDIDATES):
        merit = _AS_GOOD - (misfits.by_spacing[d] - least) / (misfits.unit + 1e-9)
        if merit > 0:
            narrowest, widest = min(narrowest, _SPACINGS[d]), _SPACINGS[d]
            logs, weights = logs + merit * math.log(_SPACINGS[d]), weights + merit
    return min(math.exp(logs / weights), 1.2 * narrowest), widest < 1.7 * narrowest


@kernel
def contradicts(misfits: Misfits, spacing: float) -> bool:
    """Whether the sound rules a spacing out, even as an array's body may make it seem."""
    return objection(misfits, spacing / _BODY_EFFECT, spacing * _BODY_EFFECT) > _CONTRADICTION


@kernel
def hints_at_skew(fit: Fit, spacing: float) -> bool:
    """Whether the sound fits the `spacing` that is expected with a skew, and only with one."""
    narrowest, widest = spacing / _BODY_EFFECT, spacing * _BODY_EFFECT
    is_saved = objection(fit.skewed, narrowest, widest) < 2.0 * _AS_GOOD
    return fit.likely_gain > 1.1 and is_saved and objection(fit.misfits, narrowest, widest) > 0.3


@kernel
def lacks_tails(fit: Fit) -> bool:
    """Without them, the direct sound of one source nearby passes for a much narrower pair."""
    weight = 0.0
    for band in range(_BANDS):
        weight += fit.trust[FADING, band]
    return weight < _LEAST_WEIGHT


@kernel
def shows_skew(fit: Fit, spacing: float) -> bool:
    """A room's sound can lean to one side like a small skew, or a large one at a wide pair."""
    if fit.likely_gain < 0.8:
        return False
    if lacks_tails(fit) and objection(fit.skewed, spacing / _BODY_EFFECT, 1.0) > _AS_GOOD:
        return False
    if best_spacing(fit.skewed)[0] > 0.07 or abs(fit.skew) < _SAMPLE:
        return fit.sure_gain > 1.2
    needed = 0.2 if fit.likely_gain > 2.0 else 0.35
    return fit.sure_gain > (0.08 if hints_at_skew(fit, spacing) else needed)
