"""The steady noise, tracked by speech-presence probability (Gerkmann, Hendriks 2012)."""

from robaudio.compiled.arithmetic import TINY_POWER, follow, power, sigmoid, single
from robaudio.compiled.jit import kernel
from robaudio.compiled.structs import Complexes, Floats, Struct, array
from robaudio.core.constants import BINS

_SEED_FRAMES = 6
_SLOPE, _OFFSET = 0.969, 3.485  # ξ/(1 + ξ) and ln(1 + ξ), for speech ξ = 15 dB above the noise


class Floor(Struct):
    frames: int
    power: Floats = array(BINS)
    presence: Floats = array(BINS)  # recent mean of the probability


@kernel
def track_floor(floor: Floor, spectrum: Complexes) -> None:
    """Take in one frame, every 16 ms."""
    floor.frames += 1
    if floor.frames <= _SEED_FRAMES:
        for k in range(BINS):
            now = power(spectrum[k]) + TINY_POWER
            floor.power[k] = follow(floor.power[k], now, 1.0 / single(floor.frames))
        return
    for k in range(BINS):
        now = power(spectrum[k]) + TINY_POWER
        presence = sigmoid(_SLOPE * now / floor.power[k] - _OFFSET)
        floor.presence[k] = follow(floor.presence[k], presence, 0.1)
        # What has looked like speech for most of a second is probably louder noise.
        presence = min(presence, 0.99) if floor.presence[k] > 0.99 else presence
        floor.power[k] = follow(floor.power[k], now, 0.1 * (1.0 - presence))
