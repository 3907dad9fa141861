"""The learned suppressor's inputs. None depends on the signal's level.

Bins are pooled into 128 cells: singly to 2 kHz, where harmonics are resolved, in twos to 4 kHz and
in fours above. Four cells make a band, the unit that the network works on.
"""

import math

import numpy as np

from robaudio.compiled.arithmetic import TINY_POWER, clip, follow, log, power, settling_rate, single
from robaudio.compiled.jit import inline, kernel
from robaudio.compiled.memory import zero
from robaudio.compiled.structs import Floats, Struct, array
from robaudio.core.constants import BINS
from robaudio.pipeline.beams.mvdr import ALL, LEARNT
from robaudio.pipeline.beams.stage import Beams
from robaudio.pipeline.suppression.floor import Floor

FEATURE_VERSION = 2  # raise it whenever the numbers that the network sees change
CELLS, BANDS, BAND_CELLS = 128, 32, 4
BINS_IN_CELL = np.repeat([1, 2, 4], [64, 32, 32])
CELL_OF_BIN = np.repeat(np.arange(CELLS), BINS_IN_CELL)
# A band's inputs: the pair's features, the conditions, the array's features, and padding.
PAIR_FEATURES, CONDITIONS, ARRAY_FEATURES = 14, 8, 11
PAIR_INPUTS = PAIR_FEATURES * BAND_CELLS + CONDITIONS
BAND_INPUTS = PAIR_INPUTS + (ARRAY_FEATURES + 1) * BAND_CELLS
ICA_FEATURES = 4, 5, 6
_HALF_SECOND = 32  # frames
# In a very quiet room every ratio would saturate, so none sees further than this under the peak.
_PEDESTAL, _PEAK_DECAY = 1e-5, 0.97
_LASTING = 4  # frames

(
    _BEAM,
    _FLOOR,
    _NULL,
    _PROJECTED,
    _ICA_NOISE,
    _ICA_SPEECH,
    _CANCELLED,
    _CROSS_REAL,
    _CROSS_IMAG,
    _NULL_WEIGHT_REAL,
    _NULL_WEIGHT_IMAG,
    _ECHO,
    _NOISE_LEVEL,
    _MVDR,  # four rows for each beam: its power, its product with the pair's beam, and its SNR
) = range(14)
_SUMMED_SNR = _MVDR + 8


class Conditions(Struct):
    """What holds for the whole frame."""

    microphones: int
    steered: bool
    low_latency: bool
    echo_present: bool
    log_spacing: float  # over 35 mm
    side: float  # the sine of the angle from the pair's broadside
    confidence: float  # in the tracked direction


class Features(Struct):
    frames: int
    peak: float  # of the beam's mean power, where it lasted: a knock must not deafen
    levels: Floats = array(_LASTING)  # the latest of that power
    bins: Floats = array(_SUMMED_SNR + 1, BINS)
    cells: Floats = array(_SUMMED_SNR + 1, CELLS)
    mean_beam: Floats = array(CELLS)  # running means of log powers
    mean_ica_noise: Floats = array(CELLS)
    lowest_beam: Floats = array(CELLS)  # in the present half second
    echo_tail: Floats = array(CELLS)
    values: Floats = array(PAIR_FEATURES + ARRAY_FEATURES, CELLS)
    inputs: Floats = array(BANDS, BAND_INPUTS)


@kernel
def _pool(features: Features, beams: Beams, floor: Floor, echo: Floats) -> None:
    bins, cells, beam, mvdr = features.bins, features.cells, beams.pair, beams.mvdr
    for k in range(BINS):
        toward, null, null_weight = beam.toward[k], beam.null[k], beam.null_weight[k]
        cross = toward * null.conjugate()
        bins[_BEAM, k], bins[_NULL, k] = power(toward), power(null)
        bins[_CANCELLED, k] = power(toward - beam.predicted[k])
        bins[_CROSS_REAL, k], bins[_CROSS_IMAG, k] = cross.real, cross.imag
        bins[_NULL_WEIGHT_REAL, k], bins[_NULL_WEIGHT_IMAG, k] = null_weight.real, null_weight.imag
    for k in range(BINS):
        bins[_PROJECTED, k] = power(beams.projected_noise[k])
        bins[_ICA_NOISE, k] = power(beams.noise[k])
        bins[_ICA_SPEECH, k] = power(beam.toward[k] - beams.projected_noise[k])
        bins[_FLOOR, k], bins[_ECHO, k] = floor.power[k], echo[k]
        bins[_NOISE_LEVEL, k], bins[_SUMMED_SNR, k] = mvdr.level[k], mvdr.snrs[ALL, k]
    for b in range(2):
        rows = bins[_MVDR + 4 * b :]
        for k in range(BINS):
            cross = mvdr.beams[b, k] * beam.toward[k].conjugate()
            rows[0, k], rows[3, k] = power(mvdr.beams[b, k]), mvdr.snrs[b, k]
            rows[1, k], rows[2, k] = cross.real, cross.imag
    for row in range(len(bins)):
        for c in range(64):
            cells[row, c] = bins[row, c]
        for c in range(32):
            cells[row, 64 + c] = 0.5 * (bins[row, 64 + 2 * c] + bins[row, 65 + 2 * c])
        for c in range(32):
            k = 128 + 4 * c
            pairs = bins[row, k] + bins[row, k + 1], bins[row, k + 2] + bins[row, k + 3]
            cells[row, 96 + c] = 0.25 * (pairs[0] + pairs[1])


@inline
def _log_ratio(above: float, below: float) -> float:
    """Scaled so that ±1 is about ±9 dB, and bounded to −30 dB and 26 dB."""
    return 0.5 * log(clip(above / below, 1e-3, 400.0))


@kernel
def _follow_peak(features: Features, tick: bool) -> float:
    """The pedestal: a power that is added wherever the beam is compared with its past."""
    level = TINY_POWER
    for c in range(CELLS):
        level += features.cells[_BEAM, c] / single(CELLS)
    if tick:
        features.levels[features.frames % _LASTING] = lasting = level
        for n in range(_LASTING):
            lasting = min(lasting, features.levels[n])
        features.peak = max(_PEAK_DECAY * features.peak, lasting)
    return _PEDESTAL * max(features.peak, level) + TINY_POWER


@kernel
def _update_means(features: Features, paired: bool, pedestal: float) -> None:
    rate = settling_rate(0.01, features.frames)
    ica_rate = rate if paired else 0.0
    features.frames += 1
    cells, lowest = features.cells, features.lowest_beam
    if features.frames % _HALF_SECOND == 1:
        # After near silence a mean would take many seconds to climb back by itself.
        for c in range(CELLS):
            if features.frames > 1:
                features.mean_beam[c] = max(features.mean_beam[c], lowest[c])
            lowest[c] = math.inf
    for c in range(CELLS):
        level, noise = log(cells[_BEAM, c] + pedestal), log(cells[_ICA_NOISE, c] + pedestal)
        lowest[c] = min(lowest[c], level)
        features.mean_beam[c] = follow(features.mean_beam[c], level, rate)
        # Kept relative to the beam's mean, so that it stays sound while there is no pair.
        noise = min(noise - features.mean_beam[c], 9.0)
        features.mean_ica_noise[c] = follow(features.mean_ica_noise[c], noise, ica_rate)
        features.echo_tail[c] = follow(features.echo_tail[c], cells[_ECHO, c], 0.12)


@kernel
def _describe_pair(features: Features, paired: float, pedestal: float) -> None:
    cells, values, broadband, least = features.cells, features.values, 0.0, log(pedestal)
    for c in range(4, 100):
        broadband += max(features.mean_beam[c], least) / 96.0
    for c in range(CELLS):
        toward, mean = cells[_BEAM, c] + pedestal, max(features.mean_beam[c], least)
        level, noise = log(toward), log(cells[_ICA_NOISE, c] + pedestal) - mean
        values[0, c] = clip(0.5 * (level - mean), -5.0, 5.0)
        values[1, c] = clip(0.3 * (level - broadband), -4.0, 4.0)
        values[2, c] = 0.5 * log(clip(toward / (cells[_FLOOR, c] + pedestal), 0.01, 1e5))
        values[5, c] = paired * clip(0.5 * (noise - features.mean_ica_noise[c]), -5.0, 5.0)
    for c in range(CELLS):
        toward = cells[_BEAM, c] + TINY_POWER
        values[3, c] = paired * _log_ratio(cells[_NULL, c], toward)
        values[4, c] = paired * (_log_ratio(cells[_PROJECTED, c], toward) + 0.7)
        values[6, c] = 2.0 * _log_ratio(cells[_ICA_SPEECH, c], toward)
        values[7, c] = 2.0 * _log_ratio(cells[_CANCELLED, c], toward)
        values[8, c] = 3.0 * cells[_CROSS_REAL, c] / (toward + cells[_NULL, c])
        values[9, c] = 3.0 * cells[_CROSS_IMAG, c] / (toward + cells[_NULL, c])
        values[10, c] = paired * clip(2.0 * cells[_NULL_WEIGHT_REAL, c], -3.0, 3.0)
        values[11, c] = paired * clip(2.0 * cells[_NULL_WEIGHT_IMAG, c], -3.0, 3.0)
        values[12, c] = 0.3 * log(min(1.0 + cells[_ECHO, c] / toward, 1e5))
        values[13, c] = 0.3 * log(min(1.0 + features.echo_tail[c] / toward, 1e5))


@kernel
def _describe_array(features: Features, microphones: int, pedestal: float) -> None:
    cells, values = features.cells, features.values[PAIR_FEATURES:]
    if microphones == 1:
        zero(values)
        return
    for b in range(2):
        rows, own = cells[_MVDR + 4 * b :], values[4 * b :]
        for c in range(CELLS):
            beam, toward = rows[0, c] + TINY_POWER, cells[_BEAM, c] + TINY_POWER
            own[0, c] = 0.7 * log(clip(beam / toward, 1e-3, 30.0))
            own[1, c] = 4.0 * rows[1, c] / (beam + toward) - 1.0
            own[2, c] = 4.0 * rows[2, c] / (beam + toward)
            own[3, c] = 3.0 * rows[3, c] / (cells[_SUMMED_SNR, c] + TINY_POWER) - 1.5
    for c in range(CELLS):
        learnt = cells[_MVDR + 4 * LEARNT + 3, c]
        elsewhere = (cells[_SUMMED_SNR, c] - learnt) / single(microphones - 1)
        real = cells[_NOISE_LEVEL, c] / (cells[_NOISE_LEVEL, c] + pedestal)
        values[8, c] = 0.5 * log(clip(1.0 + real * (learnt - 1.0), 0.01, 1e4))
        values[9, c] = 0.5 * log(clip(1.0 + real * (elsewhere - 1.0), 0.01, 1e4))
        values[10, c] = log(single(microphones)) - 0.4


@kernel
def compute_features(
    features: Features, beams: Beams, floor: Floor, echo: Floats, conditions: Conditions, tick: bool
) -> None:
    """Fill `features.inputs` for this frame; the running means move only on a 16 ms `tick`."""
    _pool(features, beams, floor, echo)
    paired, pedestal = single(conditions.microphones > 1), _follow_peak(features, tick)
    if tick:
        _update_means(features, conditions.microphones > 1, pedestal)
    _describe_pair(features, paired, pedestal)
    _describe_array(features, conditions.microphones, pedestal)
    shared = (
        1.0 - paired,
        single(conditions.steered),
        single(conditions.low_latency),
        single(conditions.echo_present),
        paired * conditions.log_spacing,
        paired * conditions.side,
        paired * abs(conditions.side),
        paired * conditions.confidence,
    )
    for band in range(BANDS):
        for feature in range(PAIR_FEATURES + ARRAY_FEATURES):
            first = BAND_CELLS * feature + (CONDITIONS if feature >= PAIR_FEATURES else 0)
            for c in range(BAND_CELLS):
                features.inputs[band, first + c] = features.values[feature, BAND_CELLS * band + c]
        for condition in range(CONDITIONS):
            features.inputs[band, PAIR_FEATURES * BAND_CELLS + condition] = shared[condition]
