"""How late the audio for an output has lately been, and so how long to hold it back."""

from robaudio.compiled.jit import inline
from robaudio.compiled.structs import Floats, Struct, array

_STEP, _STEPS = 0.0005, 128  # s of lateness for each bar of the histogram; their number
_MEMORY = 8.0  # s
_USUAL_SHARE = 0.9
_HYSTERESIS = 0.002  # s by which the usual lateness must fall, so that the delay can rest
_SPELL = 0.008  # s past the usual lateness
_LONGEST_SPELL = 0.1  # s; a longer one is a stall, which no bearable delay would cover
_FORGETTING = 0.00025  # s of a spell's lateness, each second
_SPARE = 0.004  # s on top of a spell that may come again


class Jitter(Struct):
    """All in seconds."""

    usual: float  # which nine pieces in ten keep to
    worst: float  # of the recent spells
    recurring: float  # which two of them have reached: one mishap costs no delay
    spell_peak: float  # of the one under way, likewise the next
    spell_length: float
    histogram: Floats = array(_STEPS)


@inline
def _note_usual(jitter: Jitter, lateness: float, seconds: float) -> None:
    jitter.histogram[min(int(lateness / _STEP), _STEPS - 1)] += lateness < _STEPS * _STEP
    kept, total = 1.0 - seconds / _MEMORY, 0.0
    for n in range(_STEPS):
        jitter.histogram[n] = kept * jitter.histogram[n] + 1e-12  # never denormal
        total += jitter.histogram[n]
    below, usual = 0.0, 0.0
    for n in range(_STEPS):
        if below < _USUAL_SHARE * total:
            below, usual = below + jitter.histogram[n], usual + _STEP
    if total > 0.5 and not jitter.usual - _HYSTERESIS < usual < jitter.usual:
        jitter.usual = usual


@inline
def _note_spells(jitter: Jitter, lateness: float, seconds: float) -> None:
    jitter.worst = max(jitter.worst - _FORGETTING * seconds, 0.0)
    jitter.recurring = max(jitter.recurring - _FORGETTING * seconds, 0.0)
    if lateness > jitter.usual + _SPELL:
        jitter.spell_peak = max(jitter.spell_peak, lateness)
        jitter.spell_length += seconds
        return
    if jitter.spell_peak <= _LONGEST_SPELL and jitter.spell_length <= 2 * _LONGEST_SPELL:
        jitter.recurring = max(jitter.recurring, min(jitter.spell_peak, jitter.worst))
        jitter.worst = max(jitter.worst, jitter.spell_peak)
    jitter.spell_peak = jitter.spell_length = 0.0


@inline
def follow_jitter(jitter: Jitter, lateness: float, seconds: float, patience: float) -> float:
    """Note how late `seconds` of audio are, and return the lateness to allow for.

    The output waits out the rest by itself, for up to `patience`.
    """
    _note_usual(jitter, max(lateness, 0.0), seconds)
    _note_spells(jitter, lateness, seconds)
    return max(jitter.usual, jitter.recurring + _SPARE - patience)
