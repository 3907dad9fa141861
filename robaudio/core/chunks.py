"""What the chain puts out: one record a hop, and the chunk that presents several to users."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robaudio.compiled.structs import Floats, Struct, array
from robaudio.core.constants import HOP, RATE

SPEECH_START, SPEECH_END, BEARING, MICROPHONES_CHANGED = 1, 2, 4, 8  # bits of a hop's events
BOTH, FIRST_ONLY, SECOND_ONLY, IDENTICAL, SINGLE = range(5)

Event = dict[str, Any]

_ONE = "suppressing noise with one microphone"
MICROPHONE_STATES = {
    BOTH: ("ok", "both microphones work again"),
    FIRST_ONLY: ("one_microphone", f"the second microphone is dead or only noise: {_ONE}"),
    SECOND_ONLY: ("one_microphone", f"the first microphone is dead or only noise: {_ONE}"),
    IDENTICAL: ("one_microphone", f"both channels carry the same signal: {_ONE}"),
    SINGLE: ("one_microphone", f"the input has one channel: {_ONE}"),
}


class Hop(Struct):
    index: int  # of hops put out before this one
    events: int
    microphones: int  # a key of MICROPHONE_STATES
    speech_probability: float
    azimuth: float  # in the robot's frame; NaN without speech
    confidence: float
    gain_db: float
    in_speech: bool
    speech: Floats = array(HOP)  # a shorter hop fills the start
    noise: Floats = array(HOP)


def to_pcm16(samples: Floats) -> NDArray[np.int16]:
    """Round to 16 bits, saturating."""
    return np.rint(samples * 32768.0).clip(-32768.0, 32767.0).astype(np.int16)


class Chunk:
    """Consecutive hops of output. `time` is that of the first sample, in seconds of input."""

    __slots__ = ("_extra_events", "_length", "hop", "hops", "time")

    def __init__(
        self,
        hops: NDArray[Any],
        hop: int,
        time: float,
        extra_events: Iterable[Event] = (),
        length: int | None = None,
    ) -> None:
        self.hops, self.hop, self.time = hops, hop, time
        self._extra_events, self._length = extra_events, length

    def _samples(self, field: str) -> Floats:
        return self.hops[field][:, : self.hop].flatten()[: self._length]

    @property
    def speech(self) -> Floats:
        """Mono, 16 kHz, within ±1."""
        return self._samples("speech")

    @property
    def pcm16(self) -> NDArray[np.int16]:
        return to_pcm16(self.speech)

    @property
    def noise(self) -> Floats:
        """ICA's noise at the first microphone; with one microphone, what was removed."""
        return self._samples("noise")

    @property
    def speech_probability(self) -> Floats:
        """One value a hop."""
        return self.hops["speech_probability"].copy()

    @property
    def azimuth(self) -> Floats:
        """One value a hop, in degrees; NaN without speech."""
        return self.hops["azimuth"].copy()

    @property
    def events(self) -> list[Event]:
        """Dicts with a `time` and a `type`, in order of time."""
        events = list(self._extra_events)
        for index in self.hops["events"].nonzero()[0].tolist():
            time = round(self.time + index * self.hop / RATE, 6)
            events += [{"time": time, **event} for event in _events_of(self.hops[index])]
        return sorted(events, key=lambda event: event["time"])

    def __repr__(self) -> str:
        return f"Chunk(time={self.time:.3f}, samples={len(self.speech)})"


def _events_of(hop: Hop) -> Iterable[Event]:
    if hop.events & MICROPHONES_CHANGED:
        state, message = MICROPHONE_STATES[hop.microphones]
        yield {"type": "device", "state": state, "message": message}
    if hop.events & SPEECH_START:
        yield {"type": "speech_start"}
    if hop.events & BEARING and not math.isnan(hop.azimuth):
        azimuth, confidence = round(float(hop.azimuth), 1), round(float(hop.confidence), 2)
        yield {"type": "bearing", "azimuth": azimuth, "confidence": confidence}
    if hop.events & SPEECH_END:
        yield {"type": "speech_end"}
