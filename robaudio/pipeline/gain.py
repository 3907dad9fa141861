"""The output's gain: fixed, or brought to −26 dBFS during speech."""

import math

from robaudio.compiled.arithmetic import clip, follow, settling_rate, single
from robaudio.compiled.jit import kernel
from robaudio.compiled.structs import Floats, Struct
from robaudio.core.constants import RATE

_TARGET_DB = -26.0
_LEAST_DB, _MOST_DB = -20.0, 50.0
_MEMORY = 2.0  # seconds of speech
_SLEW = 60.0  # dB a second
_CEILING = 0.95


class Gain(Struct):
    automatic: bool
    decibels: float
    earlier_factor: float
    factor: float  # reached at the end of the last hop
    speech_power: float
    speech_hops: int


def configure_gain(gain: Gain, setting: float | str) -> None:
    gain.automatic = setting == "auto"
    gain.decibels = 0.0 if gain.automatic else float(setting)
    gain.factor = 10 ** (gain.decibels / 20)


@kernel
def _adapt(gain: Gain, speech: Floats, speaking: bool) -> float:
    """The factor for the end of this hop."""
    energy, peak = 0.0, 1e-9
    for n in range(len(speech)):
        energy += speech[n] * speech[n]
        peak = max(peak, abs(speech[n]))
    if speaking:
        seconds = single(len(speech)) / single(RATE)
        rate = settling_rate(seconds / _MEMORY, gain.speech_hops)
        gain.speech_hops += 1
        gain.speech_power = follow(gain.speech_power, energy / single(len(speech)), rate)
        wanted = clip(
            _TARGET_DB - 10.0 * math.log10(gain.speech_power + 1e-20), _LEAST_DB, _MOST_DB
        )
        gain.decibels += clip(wanted - gain.decibels, -4.0 * _SLEW * seconds, _SLEW * seconds)
    gain.factor = min(gain.factor, _CEILING / peak)  # a bang is turned down, not clipped
    return min(10.0 ** (gain.decibels / 20.0), _CEILING / peak, 1.2 * gain.factor)


@kernel
def choose_gain(gain: Gain, speech: Floats, speaking: bool) -> None:
    """Once a hop, before `amplify`."""
    end = _adapt(gain, speech, speaking) if gain.automatic else gain.factor
    gain.earlier_factor, gain.factor = gain.factor, end


@kernel
def amplify(gain: Gain, samples: Floats) -> None:
    """Scale one hop in place, and keep it within ±1."""
    start, step = gain.earlier_factor, (gain.factor - gain.earlier_factor) / single(len(samples))
    for n in range(len(samples)):
        samples[n] = clip(samples[n] * (start + step * single(n + 1)), -1.0, 1.0)
