"""The benefit of the doubt for a sound that rises out of silence and holds.

Until its vowel comes, the "ch" of a first word is just a hiss to the network. A knock has begun to
fade by its third frame, and gets no such benefit.
"""

from robaudio.compiled.arithmetic import TINY_POWER, power, scaled, single
from robaudio.compiled.jit import kernel
from robaudio.compiled.structs import Complexes, Floats, Struct
from robaudio.core.constants import BINS

_RISEN = 8.0  # times the floor
_CALM, _SOUND = 0.04, 0.1  # shares of the bins that have risen
_SILENCE, _FIRST, _LAST = 30, 2, 8  # ticks: of calm before it, and of the benefit after its start
_STEADY = 2.2  # the mean over the floor, which steady noise stays under
_HOLDS = 0.4  # of its peak power
_GAIN = 0.85


class Onset(Struct):
    calm: int  # ticks
    age: int  # ticks; 0 while there is none
    peak: float
    holds: bool


@kernel
def follow_onset(onset: Onset, beam: Complexes, floor: Floats) -> None:
    """Every 16 ms."""
    risen = level = 0.0
    for k in range(BINS):
        ratio = power(beam[k]) / (floor[k] + TINY_POWER)
        risen, level = risen + single(ratio > _RISEN) / single(BINS), level + ratio
    calm = risen <= _CALM and level < _STEADY * single(BINS)
    if onset.age:
        onset.age = onset.age + 1 if onset.age < _LAST else 0
    elif onset.calm >= _SILENCE and not calm:
        onset.age, onset.peak = 1, 0.0
    onset.calm = onset.calm + 1 if calm else 0
    onset.peak = max(onset.peak, level)
    onset.holds = onset.age > _FIRST and risen > _SOUND and level > _HOLDS * onset.peak


@kernel
def keep_onset(onset: Onset, beam: Complexes, floor: Floats, output: Complexes) -> None:
    """Let what stands above the floor into `output`."""
    for k in range(BINS if onset.holds else 0):
        clear = max(1.0 - 0.5 * _RISEN * floor[k] / (power(beam[k]) + TINY_POWER), 0.0)
        least = scaled(beam[k], _GAIN * clear)
        output[k] = least if power(least) > power(output[k]) else output[k]
