"""Spectral subtraction driven by the ICA noise.

A null on the talker also removes most low-frequency noise, so the ICA noise cannot be subtracted
as it is. It says instead how far the noise now stands above its floor.

It runs twice. The first pass, on the pair's beam, detects speech and feeds the tracker. The second,
on the array's beams, is the output. Those beams learn from both, since with the second alone they
could cancel the talker and never hear of it.
"""

import math

from robaudio.compiled.arithmetic import TINY_POWER, follow, power, scaled, single
from robaudio.compiled.jit import inline, kernel
from robaudio.compiled.structs import Complexes, Floats, Struct, array
from robaudio.core.constants import BINS
from robaudio.pipeline.beams.mvdr import AIMED, ALL, LEARNT
from robaudio.pipeline.beams.stage import Beams
from robaudio.pipeline.suppression.floor import Floor, track_floor

_OVER_SUBTRACTION, _BOLDER = 1.4, 0.6  # the second pass adds that for a pair, and again for more
_AIMED_SHARE, _LEARNT_SHARE = 0.2, 0.5  # of the second pass's beam; the rest is the pair's
_SPATIAL_RATE = 0.5
_MOST_SPATIAL = 30.0  # times the noise that the floor suggests
# What the first pass counts for, as the beams learn: enough to undo a mistake of the second.
_FIRST_FOR_TALKER, _FIRST_AGAINST_NOISE = 0.05, 0.5
_LEAST_SHARE = 0.3  # of any bin that counts as speech while somebody speaks
_LEAST_GAIN = 0.15
_VOICE_BINS = 4, 32  # 125 Hz to 1 kHz
_SETTLING_FRAMES = 10  # until then the floor is a guess
_EVEN_ODDS = 0.05  # of `passing`; noise alone exceeds it a tenth of the time


class Subtraction(Struct):
    ica_floor: Floor
    ica_power: Floats = array(BINS)  # smoothed
    surge: Floats = array(BINS)  # of the noise's power over its floor
    beam: Complexes = array(BINS)  # the second pass's
    beam_floor: Floor
    spatial: Floats = array(BINS)  # its noise, as the directions without the talker tell it
    final_gains: Floats = array(BINS)
    sure: Complexes = array(BINS)  # see `hedge`
    unsure: Floats = array(BINS)
    earlier_power: Floats = array(2, BINS)  # of each pass
    gains: Floats = array(BINS)
    passing: float  # recent mean of gain⁴ in the voice's bins


@kernel
def update_noise(state: Subtraction, floor: Floor, ica_noise: Complexes, paired: bool) -> None:
    """Follow the noise's surge, and note how much has stood above the noise; every 16 ms."""
    passing = 0.0
    for k in range(_VOICE_BINS[0], _VOICE_BINS[1]):
        passing += state.gains[k] ** 4 / single(_VOICE_BINS[1] - _VOICE_BINS[0])
    state.passing = follow(state.passing, passing, 0.2) if floor.frames > _SETTLING_FRAMES else 0.0
    if paired:
        track_floor(state.ica_floor, ica_noise)
    for k in range(BINS):
        state.ica_power[k] = follow(state.ica_power[k], power(ica_noise[k]), 0.25)
        surge = state.ica_power[k] / (state.ica_floor.power[k] + TINY_POWER) if paired else 1.0
        state.surge[k] = math.sqrt(surge)


@inline
def _gain(earlier: Floats, k: int, beam: complex, noise: float) -> float:
    now = power(beam) + TINY_POWER
    smoothed, earlier[k] = now + 0.4 * (earlier[k] - now), now
    return max(1.0 - noise / smoothed, _LEAST_GAIN)


@kernel
def subtract(state: Subtraction, floor: Floor, beam: Complexes, speech: Complexes) -> float:
    """The first pass: write `speech`, and return the probability that someone speaks."""
    for k in range(BINS):
        noise = _OVER_SUBTRACTION * (floor.power[k] * state.surge[k] + TINY_POWER)
        state.gains[k] = _gain(state.earlier_power[0], k, beam[k], noise)
        speech[k] = scaled(beam[k], state.gains[k])
    odds = (state.passing / _EVEN_ODDS) ** 4
    return odds / (1.0 + odds)


@kernel
def subtract_again(
    state: Subtraction, beams: Beams, count: int, tick: bool, speech: Complexes
) -> None:
    """The second pass: write `speech`, from the beams of `count` microphones."""
    mvdr, snrs = beams.mvdr.beams, beams.mvdr.snrs
    over = _OVER_SUBTRACTION + _BOLDER * single(min(count - 1, 2))
    for k in range(BINS):
        beam = scaled(beams.pair.toward[k], 1.0 - _AIMED_SHARE - _LEARNT_SHARE)
        state.beam[k] = (
            beam + scaled(mvdr[AIMED, k], _AIMED_SHARE) + scaled(mvdr[LEARNT, k], _LEARNT_SHARE)
        )
    if tick:
        track_floor(state.beam_floor, state.beam[:])
    if tick and count > 2:
        for k in range(BINS):
            elsewhere = max(snrs[ALL, k] - snrs[LEARNT, k], 0.0) / single(count - 1)
            noise = elsewhere * power(mvdr[LEARNT, k]) / (snrs[LEARNT, k] + 1e-12)
            state.spatial[k] = follow(state.spatial[k], noise, _SPATIAL_RATE)
    for k in range(BINS):
        noise = state.beam_floor.power[k] * state.surge[k] + TINY_POWER
        if count > 2:
            noise *= math.sqrt(min(state.spatial[k] / noise, _MOST_SPATIAL))
        gain = _gain(state.earlier_power[1], k, state.beam[k], over * noise)
        state.final_gains[k], speech[k] = gain, scaled(state.beam[k], gain)


@kernel
def hedge(state: Subtraction, first: Complexes, share: Floats, probability: float) -> None:
    """Subtraction leaves noise in the speech and speech in the noise. So the beams learn the talker
    from the `sure` bins alone, and the noise only from what is not even `unsure` in either pass."""
    for k in range(BINS):
        gain = state.final_gains[k]
        second = scaled(state.beam[k], gain * gain * gain * gain * gain)
        state.sure[k] = second + scaled(first[k], _FIRST_FOR_TALKER * share[k] * share[k])
        state.unsure[k] = max(
            _FIRST_AGAINST_NOISE * share[k], gain * gain, _LEAST_SHARE * probability
        )
