"""Spectral subtraction driven by the ICA noise.

A null on the talker also removes most low-frequency noise, so the ICA noise cannot be subtracted
as it is. It says instead how far the noise now stands above its floor.
"""

import math

from robaudio.compiled.arithmetic import TINY_POWER, follow, power, scaled, single
from robaudio.compiled.jit import kernel
from robaudio.compiled.structs import Complexes, Floats, Struct, array
from robaudio.core.constants import BINS
from robaudio.pipeline.suppression.floor import Floor, track_floor

_OVER_SUBTRACTION = 1.4
_LEAST_GAIN = 0.15
_VOICE_BINS = 4, 32  # 125 Hz to 1 kHz
_SETTLING_FRAMES = 10  # until then the floor is a guess
_EVEN_ODDS = 0.05  # of `passing`; noise alone exceeds it a tenth of the time


class Subtraction(Struct):
    ica_floor: Floor
    ica_power: Floats = array(BINS)  # smoothed
    noise: Floats = array(BINS)  # power in the beam
    earlier_power: Floats = array(BINS)
    gains: Floats = array(BINS)
    passing: float  # recent mean of gain⁴ in the voice's bins


@kernel
def update_noise(state: Subtraction, floor: Floor, ica_noise: Complexes, paired: bool) -> None:
    """Estimate the beam's noise power, and note how much has stood above it; every 16 ms."""
    passing = 0.0
    for k in range(_VOICE_BINS[0], _VOICE_BINS[1]):
        passing += state.gains[k] ** 4 / single(_VOICE_BINS[1] - _VOICE_BINS[0])
    state.passing = follow(state.passing, passing, 0.2) if floor.frames > _SETTLING_FRAMES else 0.0
    if paired:
        track_floor(state.ica_floor, ica_noise)
    for k in range(BINS):
        state.ica_power[k] = follow(state.ica_power[k], power(ica_noise[k]), 0.25)
        surge = state.ica_power[k] / (state.ica_floor.power[k] + TINY_POWER) if paired else 1.0
        state.noise[k] = floor.power[k] * math.sqrt(surge) + TINY_POWER


@kernel
def subtract(state: Subtraction, beam: Complexes, speech: Complexes) -> float:
    """Write the enhanced frame to `speech`, and return the probability that someone speaks."""
    for k in range(BINS):
        now = power(beam[k]) + TINY_POWER
        smoothed = now + 0.4 * (state.earlier_power[k] - now)
        state.earlier_power[k] = now
        gain = max(1.0 - _OVER_SUBTRACTION * state.noise[k] / smoothed, _LEAST_GAIN)
        state.gains[k] = gain
        speech[k] = scaled(beam[k], gain)
    odds = (state.passing / _EVEN_ODDS) ** 4
    return odds / (1.0 + odds)
