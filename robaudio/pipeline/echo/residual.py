"""What the canceller leaves of the echo: turn it down, and never take it for a person.

Its power in each bin is the sum of the filter's own doubt, a share of the echo's estimate, the
reverberation that outlasts the filter, and distortion, which is learned in bands.
"""

import math

import numpy as np

from robaudio.compiled.arithmetic import TINY_POWER, clip, follow, log, power, scaled, single
from robaudio.compiled.jit import kernel
from robaudio.compiled.memory import zero
from robaudio.compiled.structs import Complexes, Floats, Struct, array
from robaudio.core.constants import BINS, HOP
from robaudio.pipeline.echo.blocks import EMPHASIS
from robaudio.pipeline.echo.canceller import Canceller
from robaudio.pipeline.echo.path import PARTITIONS
from robaudio.pipeline.echo.supervisor import is_lost

_BANDS, _BAND_BINS = 16, 16
_DISTORTION_QUANTILE = 0.05  # share of a loud frame's bins that may pass the distortion's estimate
_UNTRIED_DISTORTION = 0.01  # assumed when the reference is louder than it has been
_SPEECH_BINS = 6, 128  # 190 Hz to 4 kHz
_ABOVE_NOISE = 6.0  # times the floor
_ENOUGH_BINS = 9.0
# Under an echo, a voice is likelier by these log odds: when the echo may explain it, and when not.
_EXPLAINED, _UNEXPLAINED = 1.0, 3.0
_SUREST = 0.983  # speech then takes 60 ms to start: time to notice a moved loudspeaker
_SETTLING = 90.0  # ticks
_NOBODY = 0.1  # a probability of speech
_LEAST_GAIN = 0.01
_BARGE_IN_RANGE = 6.0  # log odds
_PAUSE = 125.0  # ticks between a robot's phrases


class Residual(Struct):
    rate: float  # ticks in a hop
    margin: float  # over `bound`, from which a bin counts as unexplained
    start_odds: float
    eagerness: float  # log odds that the setting adds
    tune: Floats = array(16)
    gate: float  # a gain for all bins: low while the robot is alone
    talking: float  # ticks for which the robot still counts as talking
    learned: bool
    active: bool
    settled: float  # ticks since the canceller last had to learn its path anew
    trusts: bool  # the suppressor can tell a person from this echo by itself
    drowns: bool  # before cancelling, the echo was a good part of the sound
    peak: float  # of the reference, when it last rose
    loudness: float  # of the echo, fading fast
    loudest: float
    audible_bins: float  # smoothed counts
    unexplained_bins: float
    openness: float  # 1 when the sound is more than the robot's voice
    distortion: Floats = array(_BANDS)  # over `loudness`
    deemphasis: Floats = array(BINS)  # of power
    tilt: Floats = array(BINS)  # weights of `loudness`
    doubt: Floats = array(BINS)  # all of these are powers in the frame of the last tick
    earlier_echo: Floats = array(BINS)
    late: Floats = array(BINS)
    bound: Floats = array(BINS)  # that the residual seldom passes in this frame
    echo: Floats = array(BINS)
    heard: Floats = array(BINS)
    gains: Floats = array(BINS)


def configure_residual(
    residual: Residual, hop: int, learned: bool, start_odds: float, barge_in: float
) -> None:
    """Without the `learned` suppressor, which knows an echo too, a voice must stand out more."""
    residual.learned, residual.start_odds = learned, start_odds
    residual.eagerness = _BARGE_IN_RANGE * (barge_in - 0.5)
    residual.tune[:10] = 0.0, 1.5, 1.06, 0.003, 0.1, 0.6, 2.0, 0.02, 90, 1.0
    residual.margin = 1.0 if learned else 2.5
    emphasis = np.abs(1 - EMPHASIS * np.exp(-1j * np.pi * np.arange(BINS) / BINS))
    residual.deemphasis[:], residual.tilt[:] = emphasis**-2, emphasis / BINS
    residual.rate, residual.gains[:] = hop / HOP, 1


@kernel
def _estimate(residual: Residual, canceller: Canceller, tick: bool) -> None:
    path, echo, loudness = canceller.path, residual.echo, 0.0
    for k in range(BINS):
        loudness += residual.tilt[k] * echo[k]
    loudness = max(loudness, 0.5 * residual.loudness, TINY_POWER)
    for k in range(BINS):
        doubt = (
            residual.tune[9] * (2.0 * path.doubt[k] + 4.0 * residual.doubt[k]) + residual.late[k]
        )
        linear = doubt * residual.deemphasis[k] + residual.tune[7] * (
            echo[k] + 0.3 * residual.earlier_echo[k]
        )
        residual.bound[k] = linear + 4.0 * residual.distortion[k // _BAND_BINS] * loudness
    if not tick:
        return
    residual.loudness = loudness
    oldest = path.played[(path.newest + PARTITIONS - 1) % PARTITIONS]
    last = path.responses[canceller.lead, PARTITIONS - 1]
    for k in range(BINS):
        played = oldest[0, k] * oldest[0, k] + oldest[1, k] * oldest[1, k]
        leaving = played * (last[0, k] * last[0, k] + last[1, k] * last[1, k])
        residual.late[k] = follow(residual.late[k], 4.0 * leaving, 0.25)
        residual.doubt[k], residual.earlier_echo[k] = path.doubt[k], echo[k]


@kernel
def _learn_distortion(residual: Residual, floor: Floats, peak: float, alone: float) -> None:
    """Follow a high quantile in loud frames; upward only slowly, unless the robot is `alone`."""
    untried = peak > 1.15 * residual.peak
    residual.peak = peak if untried else min(peak, residual.peak)
    residual.loudest = max(0.995 * residual.loudest, residual.loudness)
    rate = 0.5 if residual.loudness > 0.1 * residual.loudest + TINY_POWER else 0.0
    for band in range(_BANDS):
        level, above = residual.distortion[band], 0.0
        for k in range(band * _BAND_BINS, (band + 1) * _BAND_BINS):
            known = 3.0 * floor[k] + residual.doubt[k] * residual.deemphasis[k]
            above += single(residual.heard[k] > known + level * residual.loudness)
        step = rate * (above / single(_BAND_BINS) - _DISTORTION_QUANTILE)
        level *= 1.0 + min(step, step * (0.02 + 0.98 * alone))
        residual.distortion[band] = clip(level, _UNTRIED_DISTORTION if untried else 1e-5, 10.0)


@kernel
def _judge(residual: Residual, floor: Floats, margin: float) -> None:
    """Of the bins where more than noise is heard or expected, do enough pass the echo too?"""
    audible, unexplained = 0.0, 0.0
    for k in range(_SPEECH_BINS[0], _SPEECH_BINS[1]):
        surplus = residual.heard[k] - _ABOVE_NOISE * floor[k]
        audible += single(max(surplus, residual.bound[k] - floor[k]) > 0.0)
        unexplained += single(surplus > margin * residual.bound[k])
    rate = 0.6 * residual.rate
    residual.audible_bins = follow(residual.audible_bins, audible, rate)
    residual.unexplained_bins = follow(residual.unexplained_bins, unexplained, rate)
    share = (residual.unexplained_bins + 1.0) / (min(residual.audible_bins, _ENOUGH_BINS) + 1.0)
    residual.openness = clip(2.0 * share - 0.4, 0.0, 1.0)


@kernel
def _measure(
    residual: Residual, canceller: Canceller, floor: Floats, in_speech: bool, tick: bool
) -> None:
    """Fill `bound` and `openness`."""
    supervisor = canceller.supervisor
    if not supervisor.found or canceller.ringing == 0:
        zero(residual.bound)
        residual.openness = 1.0
        return
    _estimate(residual, canceller, tick)
    margin = 0.5 if in_speech else 3.0 if supervisor.patience > 0 else 1.0
    _judge(residual, floor, margin * residual.margin)
    residual.settled = residual.settled + residual.rate if supervisor.patience == 0 else 0.0


@kernel
def _discount(residual: Residual, probability: float) -> float:
    """The probability of speech that is not the robot's own."""
    # It may have taken the uncancelled echo for a talker, and must first let go of that.
    lets_go, T = residual.learned and probability < _NOBODY, residual.tune
    residual.trusts = residual.settled > T[8] and (residual.trusts or lets_go)
    if residual.drowns:
        odds = log((probability + 1e-6) / (1.000001 - probability)) + residual.eagerness
        odds += T[0] + (T[1] - T[0]) * residual.openness
        probability = 1.0 / (1.0 + math.exp(-min(odds, residual.start_odds + T[2])))
    return probability if residual.trusts else min(probability, residual.openness)


@kernel
def _turn_down(residual: Residual, speech: Complexes, alone: float) -> None:
    """By `gains`, less what the suppressor has already taken from the beam."""
    strength = (
        0.05 + residual.tune[6] * alone
    )  # a person's voice is worth more than the last of the echo
    for k in range(BINS):
        heard = residual.heard[k]
        gain = max(heard / (heard + strength * residual.bound[k]), _LEAST_GAIN)
        taken = math.sqrt(heard / (power(speech[k]) + TINY_POWER))
        speech[k] = scaled(speech[k], residual.gate * clip(gain * taken, gain, 1.0))
        residual.gains[k] = residual.gate * gain


@kernel
def suppress_residual(
    residual: Residual,
    canceller: Canceller,
    echo: Floats,
    floor: Floats,
    beam: Complexes,
    speech: Complexes,
    probability: float,
    in_speech: bool,
    tick: bool,
) -> float:
    """Turn `speech` down, and return the probability that it is a person's.

    `echo` is the power of the canceller's estimate, and `floor` that of the steady noise.
    """
    ringing, T = canceller.ringing > 0, residual.tune
    lost = ringing and is_lost(canceller.supervisor, canceller.search)
    if not (lost or residual.talking > 0 or (ringing and canceller.supervisor.found)):
        if residual.active:
            residual.active = residual.drowns = False
            for k in range(BINS):
                residual.gains[k] = 1.0
        return probability
    residual.active, excess = True, 0.0
    for k in range(BINS):
        residual.heard[k], residual.echo[k] = power(beam[k]) + TINY_POWER, echo[k]
        excess += 4.0 * echo[k] - residual.heard[k]
    residual.drowns = excess > 0
    residual.talking = _PAUSE if residual.drowns else max(residual.talking - residual.rate, 0.0)
    _measure(residual, canceller, floor, in_speech, tick)
    if lost and (canceller.supervisor.found or not in_speech):
        residual.settled = residual.openness = residual.unexplained_bins = 0.0
    alone = 0.0 if in_speech else 1.0 - residual.openness
    if tick and ringing and canceller.supervisor.found:
        _learn_distortion(residual, floor, canceller.playback.speaker.peak, alone)
    probability = _discount(residual, probability)

    opening = clip((probability - T[4]) / (T[5] - T[4]), 0.0, 1.0)
    gated = not in_speech and (lost or residual.talking > 0)
    closing = 0.0 if lost else residual.gate * (1.0 - 0.2 * residual.rate)
    residual.gate = max(opening * opening, closing, T[3]) if gated else 1.0
    _turn_down(residual, speech, alone)
    return probability
