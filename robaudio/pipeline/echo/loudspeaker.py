"""From the reference to what leaves the loudspeaker: delayed, on another clock, and clipped.

The clipping curve is gain·(x − depth·excess), where the excess is how far x passes ±level, with a
rounded knee. Its four numbers are fitted by recursive Gauss-Newton steps on the canceller's error.
"""

import math

import numpy as np

from robaudio.compiled.arithmetic import clip, single
from robaudio.compiled.jit import kernel
from robaudio.compiled.structs import Floats, Struct, array
from robaudio.core.constants import BINS, FRAME
from robaudio.pipeline.echo.blocks import BLOCK, EMPHASIS, LINES, clear, copy

PARAMETERS = 4
_GAIN, _DEPTH, _LEVEL, _KNEE = range(PARAMETERS)
_RING = 8192  # samples
_LONGEST_DELAY = 7000.0  # samples
REACH = 12  # samples on each side, of the fractional delay
_PRIOR = 20.0  # information that every parameter has from the start
_MOST_INFORMATION = 100.0  # on the depth, from one block
_FORGETTING = 0.05  # in each block that reaches the knee
_PEAK_DECAY = 0.9992  # in each loud block: 20 s
_LOUDEST = 4.0  # a peak beyond it is damage
_CLOCK_BINS = 200
_CLOCK_PRIOR = 300.0  # information, 1/samples², at which half of a measured lag is believed
_DELAY_GAIN, _DRIFT_GAIN = 0.2, 0.008
_MOST_DRIFT = 300e-6 * BLOCK
_LEAST_DRIFT = 8e-6 * BLOCK  # a smaller estimate is taken for noise


class Loudspeaker(Struct):
    delay: np.float64  # samples
    drift: float  # samples in a block
    settled_drift: float
    peak: float  # of the reference
    gain: float
    depth: float  # 0 for a linear loudspeaker
    level: float
    knee: float  # half of its width, over the level
    written: int
    clipped: bool  # the knee was reached in this block
    ring: Floats = array(2 * _RING)  # written twice, so any span is whole
    taps: Floats = array(2 * REACH)
    shaped: Floats = array(PARAMETERS, BLOCK + 2 * REACH)
    # Two blocks of the emphasised output, and of its derivatives by depth, log level and knee.
    # The output is also its own derivative by log gain.
    frames: Floats = array(PARAMETERS, FRAME)
    information: Floats = array(PARAMETERS, PARAMETERS)
    equations: Floats = array(PARAMETERS, PARAMETERS + 1)


def configure_loudspeaker(speaker: Loudspeaker) -> None:
    speaker.gain, speaker.knee = 1.0, 0.4


@kernel
def feed(speaker: Loudspeaker, reference: Floats) -> float:
    """Take in one hop of the reference, and return its peak."""
    ring, peak = speaker.ring[speaker.written :], 0.0
    for n in range(len(reference)):
        sample = reference[n] if abs(reference[n]) > 1e-9 else 0.0
        ring[n] = ring[n + _RING] = reference[n] = sample
        peak = max(peak, abs(sample))
    speaker.written = (speaker.written + len(reference)) % _RING
    return peak


@kernel
def follow_peak(speaker: Loudspeaker, peak: float) -> None:
    """Keep the knee where the reference reaches, or nothing could be learned about it."""
    peak = min(peak, _LOUDEST)
    if peak > speaker.peak:
        kept = speaker.peak / peak  # what quieter sound taught may not hold up here
        for i in range(PARAMETERS):
            for j in range(PARAMETERS):
                speaker.information[i, j] *= max(kept * kept * kept * kept, 1e-6)
        speaker.peak = peak
        if speaker.depth < 0.3:
            speaker.level = 0.4 * peak
    elif peak > 0.01 * speaker.peak:
        speaker.peak *= _PEAK_DECAY
    speaker.level = clip(speaker.level, 0.005 * speaker.peak, 0.9 * speaker.peak)


@kernel
def _design_delay(speaker: Loudspeaker) -> int:
    """A windowed sinc, shorter where the delay leaves no look-ahead; returns its reach."""
    whole = int(speaker.delay)
    reach, fraction, total = min(REACH, whole + 1), np.float32(speaker.delay - whole), 0.0
    for j in range(2 * reach):
        angle = math.pi * (single(j - reach) + fraction) + 1e-9
        speaker.taps[j] = math.sin(angle) / angle * (1.0 + math.cos(angle / single(reach)))
        total += speaker.taps[j]
    for j in range(2 * reach):
        speaker.taps[j] /= total
    return reach


@kernel
def render(speaker: Loudspeaker, filled: int, hop: int) -> None:
    """Put the hop last fed into `frames`, `filled` samples into the block."""
    reach = _design_delay(speaker)
    source = speaker.ring[(speaker.written - hop - int(speaker.delay) - reach - 1) % _RING :]
    gain, depth, level, shaped = speaker.gain, speaker.depth, speaker.level + 1e-9, speaker.shaped
    knee, reached = speaker.knee * level, 0.0
    for n in range(hop + 2 * reach):
        over, signed = abs(source[n]) - level, math.copysign(gain, source[n])
        slope = clip(0.5 + 0.5 * over / knee, 0.0, 1.0)
        excess = signed * (knee * slope * slope + clip(over - knee, 0.0, math.inf))
        rounding = signed * depth * slope * (slope - 1.0)
        shaped[_GAIN, n] = gain * source[n] - depth * excess
        shaped[_DEPTH, n] = -excess
        shaped[_LEVEL, n] = signed * depth * level * slope + knee * rounding
        shaped[_KNEE, n] = level * rounding
        reached += slope
    speaker.clipped = reached > 0 or (speaker.clipped and filled > 0)
    for lane in range(PARAMETERS):
        if filled == 0:
            copy(speaker.frames[lane][BLOCK:], speaker.frames[lane])
            clear(speaker.frames[lane][BLOCK:])
        if lane == _GAIN or reached > 0:
            target = speaker.frames[lane][BLOCK + filled :]
            for j in range(2 * reach):
                tap, earlier, later = speaker.taps[j], shaped[lane][j:], shaped[lane][j + 1 :]
                for n in range(hop):
                    target[n] += tap * (later[n] - EMPHASIS * earlier[n])


@kernel
def _weighted_product(first: Floats, second: Floats, weights: Floats) -> float:
    total = 0.0
    for k in range(LINES):
        total += weights[k] * (first[0, k] * second[0, k] + first[1, k] * second[1, k])
    return total


@kernel
def learn_curve(speaker: Loudspeaker, effects: Floats, error: Floats, weights: Floats) -> None:
    """`effects` (PARAMETERS, 2, LINES) are the derivatives of the echo's estimate."""
    known, system = speaker.information, speaker.equations
    # No block may count for much, or many well-cancelled ones would outvote a rare loud one.
    telling = _weighted_product(effects[_DEPTH], effects[_DEPTH], weights)
    worth = _MOST_INFORMATION / (_MOST_INFORMATION + telling)
    for i in range(PARAMETERS):
        for j in range(PARAMETERS):
            # The error fills half of a frame, so the effects count half.
            added = 0.5 * worth * _weighted_product(effects[i], effects[j], weights) + 1e-9
            system[i, j] = known[i, j] = (1.0 - _FORGETTING) * known[i, j] + added
        system[i, i] += _PRIOR + 1e-4 * known[i, i]
        system[i, PARAMETERS] = worth * _weighted_product(effects[i], error, weights)
    for i in range(PARAMETERS):  # Gauss-Jordan elimination
        for j in range(PARAMETERS):
            factor = system[j, i] / system[i, i] if j != i else 0.0
            for n in range(PARAMETERS + 1):
                system[j, n] -= factor * system[i, n]
    for i in range(PARAMETERS):
        system[i, PARAMETERS] = clip(system[i, PARAMETERS] / system[i, i], -0.2, 0.2)
    speaker.gain = clip(speaker.gain * (1.0 + system[_GAIN, PARAMETERS]), 0.5, 2.0)
    speaker.depth = clip(speaker.depth + system[_DEPTH, PARAMETERS], 1e-6, 1.0)
    speaker.level *= 1.0 + system[_LEVEL, PARAMETERS]
    speaker.knee = clip(speaker.knee + system[_KNEE, PARAMETERS], 0.05, 1.0)


@kernel
def learn_clock(speaker: Loudspeaker, estimate: Floats, error: Floats, weights: Floats) -> None:
    """A phase-locked loop: an echo δ samples late leaves the error −jωδ·estimate."""
    slope, information = 0.0, 0.0
    for k in range(_CLOCK_BINS):
        omega, real, imag = single(k) * (math.pi / single(BINS)), estimate[0, k], estimate[1, k]
        slope += weights[k] * omega * (error[0, k] * imag - error[1, k] * real)
        information += 0.5 * weights[k] * omega * omega * (real * real + imag * imag)
    lag, trust = slope / (information + _CLOCK_PRIOR), information / (information + _CLOCK_PRIOR)
    speaker.drift = clip(speaker.drift + _DRIFT_GAIN * lag, -_MOST_DRIFT, _MOST_DRIFT)
    speaker.settled_drift += 0.02 * trust * (speaker.drift - speaker.settled_drift)
    speaker.delay += _DELAY_GAIN * lag + min(1.0, 10.0 * trust) * (
        speaker.drift - _coasting(speaker)
    )


@kernel
def _coasting(speaker: Loudspeaker) -> float:
    return speaker.settled_drift if abs(speaker.settled_drift) > _LEAST_DRIFT else 0.0


@kernel
def run_clock(speaker: Loudspeaker) -> None:
    """Once a block, silent or not."""
    speaker.delay = min(max(speaker.delay + _coasting(speaker), 0.0), _LONGEST_DELAY)  # type: ignore[assignment]
