"""What the canceller leaves of the echo: turn it down, and never take it for a person."""

import math

from robaudio.compiled.arithmetic import TINY_POWER, clip, follow, log, power, scaled, single
from robaudio.compiled.jit import kernel
from robaudio.compiled.memory import zero
from robaudio.compiled.structs import Complexes, Floats, Struct, array
from robaudio.core.constants import BINS, HOP
from robaudio.core.settings import Settings
from robaudio.pipeline.echo.bound import Bound, configure_bound, estimate_bound, learn_bound
from robaudio.pipeline.echo.canceller import Canceller
from robaudio.pipeline.echo.supervisor import is_lost

_SPEECH_BINS = 6, 128  # 190 Hz to 4 kHz
_ABOVE_NOISE = 6.0  # times the floor
_ENOUGH_BINS = 9.0
_MASKED = 1.8  # log odds by which speech is likelier where the echo may mask it
_BARGE_IN_RANGE = 6.0  # log odds
_SUREST = 1.06  # over the threshold. A start then takes 60 ms: time to notice a moved loudspeaker
_FULLY_OPEN = 0.75  # log odds over the threshold, at which the gate is
_SETTLING = 60.0  # ticks
_PAUSE, _GAP = 125.0, 20.0  # ticks between a robot's phrases, and between its words
_NOBODY = 0.1  # a probability of speech
_LEAST_GAIN, _SHUT = 0.01, 0.003  # in a bin, and of the gate


class Residual(Struct):
    rate: float  # ticks in a hop
    margin: float  # over the bound, from which a bin counts as unexplained
    start_odds: float
    eagerness: float  # log odds that `barge_in` adds
    learned: bool
    active: bool
    settled: float  # ticks since the canceller last had to learn its path anew
    trusts: bool  # the suppressor can tell a person from this echo by itself
    drowns: bool  # before cancelling, the echo was a good part of the sound
    talking: float  # ticks for which the robot still counts as talking
    audible_bins: float  # smoothed counts
    unexplained_bins: float
    openness: float  # 1 when the sound is more than the robot's voice
    gate: float  # a gain for all bins: low while the robot is alone
    bound: Bound
    heard: Floats = array(BINS)
    gains: Floats = array(BINS)


def configure_residual(residual: Residual, hop: int, settings: Settings, start_odds: float) -> None:
    """Without the learned suppressor, which knows an echo too, a voice must stand out more."""
    residual.learned, residual.start_odds = settings.suppressor == "learned", start_odds
    residual.margin = 1.0 if residual.learned else 2.5
    residual.eagerness = _BARGE_IN_RANGE * (settings.barge_in - 0.5)
    residual.rate, residual.gains[:] = hop / HOP, 1
    configure_bound(residual.bound)


@kernel
def _judge(residual: Residual, floor: Floats, margin: float) -> None:
    """Of the bins where more than noise is heard or expected, do enough pass the echo too?"""
    audible, unexplained, bound = 0.0, 0.0, residual.bound.power
    for k in range(_SPEECH_BINS[0], _SPEECH_BINS[1]):
        surplus = residual.heard[k] - _ABOVE_NOISE * floor[k]
        audible += single(max(surplus, bound[k] - floor[k]) > 0.0)
        unexplained += single(surplus > margin * bound[k])
    rate = 0.6 * residual.rate
    residual.audible_bins = follow(residual.audible_bins, audible, rate)
    residual.unexplained_bins = follow(residual.unexplained_bins, unexplained, rate)
    share = (residual.unexplained_bins + 1.0) / (min(residual.audible_bins, _ENOUGH_BINS) + 1.0)
    residual.openness = clip(2.0 * share - 0.4, 0.0, 1.0)


@kernel
def _log_odds(probability: float) -> float:
    return log((probability + 1e-6) / (1.000001 - probability))


@kernel
def _discount(residual: Residual, probability: float) -> float:
    """The probability of speech that is not the robot's own."""
    # It may have taken the uncancelled echo for a talker, and must first let go of that.
    lets_go = residual.learned and probability < _NOBODY
    residual.trusts = residual.settled > _SETTLING and (residual.trusts or lets_go)
    if residual.talking > _PAUSE - _GAP:
        odds = _log_odds(probability) + residual.eagerness
        odds += _MASKED * (1.0 - residual.openness)
        odds = min(odds, residual.start_odds + _SUREST) if residual.drowns else odds
        probability = 1.0 / (1.0 + math.exp(-odds))
    return probability if residual.trusts else min(probability, residual.openness)


@kernel
def _set_gate(residual: Residual, probability: float, lost: bool, pauses: bool) -> None:
    """Under the echo it opens for what may start speech; in the robot's pauses, for any sound."""
    opening = math.exp(2.0 * (_log_odds(probability) - residual.start_odds - _FULLY_OPEN))
    if pauses:
        sound = max(residual.unexplained_bins / _ENOUGH_BINS - 0.5, 2.5 * probability - 0.25, 0.0)
        opening = sound * sound
    closing = residual.gate * (1.0 - 0.2 * residual.rate)
    residual.gate = _SHUT if lost else clip(max(opening, closing), _SHUT, 1.0)


@kernel
def _turn_down(residual: Residual, speech: Complexes, alone: float) -> None:
    """By `gains`, less what the suppressor has already taken from the beam."""
    strength = 0.05 + 2.0 * alone  # a person's voice is worth more than the last of the echo
    for k in range(BINS):
        heard = residual.heard[k]
        gain = max(heard / (heard + strength * residual.bound.power[k]), _LEAST_GAIN)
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
    supervisor, bound = canceller.supervisor, residual.bound
    cancelling = canceller.ringing > 0 and supervisor.found
    lost = canceller.ringing > 0 and is_lost(supervisor, canceller.search)
    if not (cancelling or lost or residual.talking > 0):
        if residual.active:
            residual.active = residual.drowns = False
            for k in range(BINS):
                residual.gains[k] = 1.0
        return probability
    residual.active, heard, estimated = True, 0.0, 0.0
    for k in range(BINS):
        residual.heard[k] = power(beam[k]) + TINY_POWER
        heard, estimated = heard + residual.heard[k], estimated + echo[k]
    residual.drowns = 4.0 * estimated > heard
    talks = residual.drowns or (lost and cancelling)
    residual.talking = _PAUSE if talks else max(residual.talking - residual.rate, 0.0)

    if cancelling:
        estimate_bound(bound, canceller.path, canceller.lead, echo, tick)
    else:
        zero(bound.power)
    margin = 0.5 if in_speech else 3.0 if supervisor.patience > 0 else 1.0
    _judge(residual, floor, margin * residual.margin)
    residual.settled = residual.settled + residual.rate if supervisor.patience == 0 else 0.0
    if lost and not in_speech:  # it blocks a start, but cuts nobody off
        residual.settled = residual.openness = residual.unexplained_bins = 0.0
    alone = 0.0 if in_speech else 1.0 - residual.openness
    if tick and cancelling:
        learn_bound(bound, residual.heard[:], floor, canceller.playback.speaker.peak, alone)

    probability = _discount(residual, probability)
    _set_gate(residual, probability, lost, 30.0 * estimated < heard)
    if in_speech or not (lost or residual.talking > 0):
        residual.gate = 1.0
    _turn_down(residual, speech, alone)
    return probability
