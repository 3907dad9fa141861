"""The learned suppressor's inputs. None depends on the signal's level.

Bins are pooled into 128 cells: singly to 2 kHz, where harmonics are resolved, in twos to 4 kHz and
in fours above. Four cells make a band, the unit that the network works on.
"""

import math

import numpy as np

from robaudio.compiled.arithmetic import TINY_POWER, clip, follow, log, power, settling_rate, single
from robaudio.compiled.jit import inline, kernel
from robaudio.compiled.structs import Floats, Struct, array
from robaudio.core.constants import BINS
from robaudio.pipeline.beams.pair import Beam
from robaudio.pipeline.ica import Ica
from robaudio.pipeline.suppression.floor import Floor

FEATURE_VERSION = 1  # raise it whenever the numbers that the network sees change
CELLS, BANDS, BAND_CELLS = 128, 32, 4
BINS_IN_CELL = np.repeat([1, 2, 4], [64, 32, 32])
CELL_OF_BIN = np.repeat(np.arange(CELLS), BINS_IN_CELL)
CELL_FEATURES, CONDITIONS = 14, 8
BAND_INPUTS = CELL_FEATURES * BAND_CELLS + CONDITIONS
ICA_FEATURES = 4, 5, 6
_HALF_SECOND = 32  # frames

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
) = range(12)


class Conditions(Struct):
    """What holds for the whole frame."""

    paired: bool
    steered: bool
    low_latency: bool
    echo_present: bool
    log_spacing: float  # over 35 mm
    confidence: float  # in the tracked direction


class Features(Struct):
    frames: int
    bins: Floats = array(12, BINS)
    cells: Floats = array(12, CELLS)
    mean_beam: Floats = array(CELLS)  # running means of log powers
    mean_ica_noise: Floats = array(CELLS)
    lowest_beam: Floats = array(CELLS)  # in the present half second
    echo_tail: Floats = array(CELLS)
    values: Floats = array(CELL_FEATURES, CELLS)
    inputs: Floats = array(BANDS, BAND_INPUTS)


@kernel
def _pool(features: Features, beam: Beam, ica: Ica, floor: Floor, echo: Floats) -> None:
    bins, cells = features.bins, features.cells
    for k in range(BINS):
        toward, null, null_weight = beam.toward[k], beam.null[k], beam.null_weight[k]
        cross = toward * null.conjugate()
        bins[_BEAM, k], bins[_NULL, k] = power(toward), power(null)
        bins[_CANCELLED, k] = power(toward - null_weight * null)
        bins[_CROSS_REAL, k], bins[_CROSS_IMAG, k] = cross.real, cross.imag
        bins[_NULL_WEIGHT_REAL, k], bins[_NULL_WEIGHT_IMAG, k] = null_weight.real, null_weight.imag
    for k in range(BINS):
        bins[_PROJECTED, k] = power(ica.projected_noise[k])
        bins[_ICA_NOISE, k] = power(ica.noise[k])
        bins[_ICA_SPEECH, k] = power(beam.toward[k] - ica.projected_noise[k])
        bins[_FLOOR, k], bins[_ECHO, k] = floor.power[k], echo[k]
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
def _update_means(features: Features, paired: bool) -> None:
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
        level, noise = log(cells[_BEAM, c] + TINY_POWER), log(cells[_ICA_NOISE, c] + TINY_POWER)
        lowest[c] = min(lowest[c], level)
        features.mean_beam[c] = follow(features.mean_beam[c], level, rate)
        # Kept relative to the beam's mean, so that it stays sound while there is no pair.
        noise = min(noise - features.mean_beam[c], 9.0)
        features.mean_ica_noise[c] = follow(features.mean_ica_noise[c], noise, ica_rate)
        features.echo_tail[c] = follow(features.echo_tail[c], cells[_ECHO, c], 0.12)


@kernel
def compute_features(
    features: Features,
    beam: Beam,
    ica: Ica,
    floor: Floor,
    echo: Floats,
    conditions: Conditions,
    tick: bool,
) -> None:
    """Fill `features.inputs` for this frame; the running means move only on a 16 ms `tick`."""
    _pool(features, beam, ica, floor, echo)
    if tick:
        _update_means(features, conditions.paired)
    cells, values, paired = features.cells, features.values, single(conditions.paired)
    broadband = 0.0
    for c in range(4, 100):
        broadband += features.mean_beam[c] / 96.0
    for c in range(CELLS):
        toward = cells[_BEAM, c] + TINY_POWER
        level, noise = log(toward), log(cells[_ICA_NOISE, c] + TINY_POWER) - features.mean_beam[c]
        values[0, c] = clip(0.5 * (level - features.mean_beam[c]), -5.0, 5.0)
        values[1, c] = clip(0.3 * (level - broadband), -4.0, 4.0)
        values[2, c] = 0.5 * log(clip(toward / (cells[_FLOOR, c] + TINY_POWER), 0.01, 1e5))
        values[3, c] = paired * _log_ratio(cells[_NULL, c], toward)
        values[4, c] = paired * (_log_ratio(cells[_PROJECTED, c], toward) + 0.7)
        values[5, c] = paired * clip(0.5 * (noise - features.mean_ica_noise[c]), -5.0, 5.0)
        values[6, c] = 2.0 * _log_ratio(cells[_ICA_SPEECH, c], toward)
    for c in range(CELLS):
        toward = cells[_BEAM, c] + TINY_POWER
        values[7, c] = 2.0 * _log_ratio(cells[_CANCELLED, c], toward)
        values[8, c] = 3.0 * cells[_CROSS_REAL, c] / (toward + cells[_NULL, c])
        values[9, c] = 3.0 * cells[_CROSS_IMAG, c] / (toward + cells[_NULL, c])
        values[10, c] = paired * clip(2.0 * cells[_NULL_WEIGHT_REAL, c], -3.0, 3.0)
        values[11, c] = paired * clip(2.0 * cells[_NULL_WEIGHT_IMAG, c], -3.0, 3.0)
        values[12, c] = 0.3 * log(min(1.0 + cells[_ECHO, c] / toward, 1e5))
        values[13, c] = 0.3 * log(min(1.0 + features.echo_tail[c] / toward, 1e5))

    side = math.sin(math.radians(beam.azimuth))
    shared = (
        1.0 - paired,
        single(conditions.steered),
        single(conditions.low_latency),
        single(conditions.echo_present),
        paired * conditions.log_spacing,
        side,
        abs(side),
        paired * conditions.confidence,
    )
    for band in range(BANDS):
        for feature in range(CELL_FEATURES):
            for c in range(BAND_CELLS):
                value = values[feature, BAND_CELLS * band + c]
                features.inputs[band, BAND_CELLS * feature + c] = value
        for condition in range(CONDITIONS):
            features.inputs[band, CELL_FEATURES * BAND_CELLS + condition] = shared[condition]
