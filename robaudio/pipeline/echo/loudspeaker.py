"""What a loudspeaker adds to its reference: a weighted sum of terms, learned from the error.

Hinges on either side of zero draw any curve, such as lopsided clipping, and the sharpest of
them moves to where the corner is. Products with the bass, which is what moves the cone, give
distortion that depends on frequency. Products with the recent level give compression. The weights
are fitted by recursive least squares.
"""

import numpy as np

from robaudio.compiled.arithmetic import clip, single
from robaudio.compiled.jit import kernel, stay_out_of_line
from robaudio.compiled.structs import Floats, Integers, Struct, array
from robaudio.pipeline.echo.blocks import BLOCK, copy
from robaudio.pipeline.echo.clock import REACH

_KNOTS = np.array([0, 0.07, 0.15, 0.25, 0.37, 0.52, 0.7, 1], np.float32)  # at first; over `scale`
_HINGES = len(_KNOTS) - 1  # on each side
_PRODUCTS = 12
_SHIFTS = 2 * _HINGES + _PRODUCTS  # the last two terms: the effect of moving a knot on each side
TERMS = _SHIFTS + 2
SPAN = BLOCK + 2 * REACH
_LOUDEST = 4.0  # a peak beyond it is damage
_PEAK_DECAY = 0.9992  # in each loud block: 20 s
FITTED_BINS = 160  # to 5 kHz
_DAMPING = 20.0  # information that every weight has from the start
_MOST_INFORMATION = 1e5  # from one block
_FORGETTING = 0.05  # in a block that brings that much
_LEAK = 0.1  # toward no distortion, for weights that nothing tells of
_LONGEST_STEP = 0.2
_SHARP = 0.25  # fall in slope, from which a hinge counts as a corner


class Loudspeaker(Struct):
    peak: float  # of the reference
    scale: float  # a recent peak: the terms' unit
    weights: Floats = array(TERMS)
    knots: Floats = array(2, _HINGES + 1)
    sharpest: Integers = array(2)
    states: Floats = array(6)  # two cones' places and speeds, and two levels
    drivers: Floats = array(5, SPAN)  # the sound, the cones and the levels
    terms: Floats = array(TERMS, SPAN)
    curve: Floats = array(_HINGES + 1)
    information: Floats = array(TERMS, TERMS)
    equations: Floats = array(TERMS, TERMS + 4)


@kernel
def _rescale(speaker: Loudspeaker, scale: float) -> None:
    """Move the knots, and keep the curve."""
    ratio, curve = scale / (speaker.scale + 1e-12), speaker.curve
    for side in range(2):
        hinges, slope = speaker.weights[side * _HINGES :], 0.0
        for j in range(_HINGES + 1):
            curve[j] = 0.0
            for i in range(_HINGES):
                curve[j] += hinges[i] * max(_KNOTS[j] - speaker.knots[side, i] / ratio, 0.0)
        for j in range(_HINGES):
            hinges[j] = (curve[j + 1] - curve[j]) / (_KNOTS[j + 1] - _KNOTS[j]) - slope
            slope += hinges[j]
        copy(_KNOTS, speaker.knots[side])
    kept = min(ratio, 1.0 / ratio)
    kept *= kept * kept * kept  # what was learned at another level may not hold at this one
    for i in range(TERMS):
        if ratio > 3.0 or i >= 2 * _HINGES:
            speaker.weights[i] *= kept if ratio > 1.5 else 1.0
        for j in range(TERMS):
            speaker.information[i, j] *= max(0.5 * kept, 1e-6)
    speaker.scale = scale


@kernel
def follow_peak(speaker: Loudspeaker, peak: float) -> None:
    """Once a block: keep the knots where the reference reaches."""
    if peak > 0.01 * speaker.peak:
        speaker.peak = max(_PEAK_DECAY * speaker.peak, min(peak, _LOUDEST))
    if speaker.peak > 1.25 * speaker.scale or speaker.peak < 0.6 * speaker.scale:
        _rescale(speaker, speaker.peak)


@kernel
def _drive(speaker: Loudspeaker, sound: Floats, hop: int) -> None:
    """Fill `drivers`. The next span will begin `hop` samples into this one."""
    states, drivers, unit = speaker.states, speaker.drivers, 1.0 / (speaker.scale + 1e-9)
    low, low_speed, high, high_speed = states[0], states[1], states[2], states[3]
    fast, slow = states[4], states[5]
    for n in range(len(sound)):
        if n == hop:
            states[0], states[1], states[2], states[3] = low, low_speed, high, high_speed
            states[4], states[5] = fast, slow
        x = clip(unit * sound[n], -1.5, 1.5) + 1e-9  # which keeps the states from denormal numbers
        low_speed += 0.118 * (x - low - 1.4 * low_speed)  # resonant at 300 Hz
        high_speed += 0.275 * (x - high - 1.4 * high_speed)  # and at 700 Hz
        low, high = low + 0.118 * low_speed + 1e-12, high + 0.275 * high_speed + 1e-12
        low_speed, high_speed = low_speed + 1e-12, high_speed + 1e-12
        fast += 0.006 * (abs(x) - fast)  # 10 ms
        slow += 0.0008 * (abs(x) - slow)  # 80 ms
        drivers[0, n], drivers[1, n], drivers[2, n] = x, low, high
        drivers[3, n], drivers[4, n] = 3.0 * fast, 3.0 * slow


@kernel
def distort(speaker: Loudspeaker, sound: Floats, hop: int) -> None:
    """Fill `terms` from a span of the reference, and add their weighted sum to it."""
    stay_out_of_line()
    _drive(speaker, sound, hop)
    drivers, terms, length = speaker.drivers, speaker.terms, len(sound)
    for j in range(_HINGES):
        high, low = speaker.scale * speaker.knots[0, j], -speaker.scale * speaker.knots[1, j]
        for n in range(length):
            terms[j, n] = sound[n] - high if sound[n] > high else 0.0
            terms[_HINGES + j, n] = sound[n] - low if sound[n] < low else 0.0
    for side in range(2):
        hinge, step = (
            terms[side * _HINGES + speaker.sharpest[side]],
            speaker.scale * (0.2 - 0.4 * single(side)),
        )
        for n in range(length):
            terms[_SHIFTS + side, n] = step if hinge[n] != 0 else 0.0
    for which in range(2):
        first, cone, level = 2 * _HINGES + 6 * which, drivers[1 + which], drivers[3 + which]
        for n in range(length):
            x, bass = sound[n], speaker.scale * cone[n]
            terms[first, n], terms[first + 1, n] = x * cone[n], x * cone[n] * cone[n]
            terms[first + 2, n], terms[first + 3, n] = bass * cone[n], bass * cone[n] * cone[n]
            terms[first + 4, n], terms[first + 5, n] = x * level[n], bass * drivers[3, n]
    for j in range(_SHIFTS):
        weight = speaker.weights[j]
        for n in range(length):
            sound[n] += weight * terms[j, n]


@kernel
def _product(first: Floats, second: Floats) -> float:
    total = 0.0
    for k in range(2 * FITTED_BINS):
        total += first[k] * second[k]
    return total


@kernel
def _move_knot(speaker: Loudspeaker, side: int) -> None:
    """Turn the step that was fitted at the sharpest hinge into a move of its knot."""
    hinges, knots, j = (
        speaker.weights[side * _HINGES :],
        speaker.knots[side],
        speaker.sharpest[side],
    )
    if j > 0 and hinges[j] < -_SHARP:
        move = clip(-0.2 * speaker.weights[_SHIFTS + side] / hinges[j], -0.01, 0.01)
        knots[j] = clip(knots[j] + move, knots[j - 1] + 0.02, knots[j + 1] - 0.02)
    speaker.weights[_SHIFTS + side] = 0.0
    for i in range(1, _HINGES):
        j = i if j == 0 or hinges[i] < hinges[j] - 0.05 else j
    speaker.sharpest[side] = j


@kernel
def learn_distortion(speaker: Loudspeaker, effects: Floats, error: Floats) -> None:
    """`effects` (TERMS, 2·FITTED_BINS) are the terms' echoes; they and the error are whitened."""
    known, system = speaker.information, speaker.equations
    # No block may count for much, or many well-cancelled ones would outvote a rare loud one.
    telling = _product(effects[0], effects[0])
    worth = _MOST_INFORMATION / (_MOST_INFORMATION + telling)
    forgetting = _FORGETTING * (1.0 - worth)
    for i in range(TERMS):
        for j in range(i, TERMS):
            # The error fills half of a frame, so the effects count half.
            added = 0.5 * worth * _product(effects[i], effects[j]) + 1e-9
            system[i, j] = known[i, j] = (1.0 - forgetting) * known[i, j] + added
        system[i, i] += _DAMPING + 1e-4 * known[i, i]
        if i >= _SHIFTS:
            side = i - _SHIFTS
            if speaker.weights[side * _HINGES + speaker.sharpest[side]] >= -_SHARP:
                system[i, i] += 1e3 * known[i, i]  # there is no corner to move
        system[i, TERMS] = (
            worth * _product(effects[i], error) - _LEAK * (1.0 - worth) * speaker.weights[i]
        )
    for i in range(TERMS):  # Gaussian elimination on the upper triangle
        for j in range(i + 1, TERMS):
            factor = system[i, j] / system[i, i]
            for n in range(j, TERMS + 1):
                system[j, n] -= factor * system[i, n]
    largest = _LONGEST_STEP
    for i in range(TERMS - 1, -1, -1):
        for j in range(i + 1, TERMS):
            system[i, TERMS] -= system[i, j] * system[j, TERMS]
        system[i, TERMS] /= system[i, i]
        largest = max(largest, abs(system[i, TERMS]))
    for i in range(TERMS):
        step = system[i, TERMS] * _LONGEST_STEP / largest
        speaker.weights[i] = clip(speaker.weights[i] + step, -3.0, 3.0)
    for side in range(2):
        _move_knot(speaker, side)
