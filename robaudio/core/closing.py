"""The one place that closes speech which something other than a pause cuts off.

The chain knows nothing of a gap, a lost device or the end, and goes on as if the talker had.
"""

import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robaudio.core.chunks import ENDED, MUTING, STARTED, TALKER_EVENT, Chunk, Event, Hop
from robaudio.core.constants import MOST_TALKERS, RATE
from robaudio.core.settings import Settings
from robaudio.core.utterances import Utterances

_ANYONE = MOST_TALKERS  # beside the talkers' lanes
_LEAD_IN = RATE // 4  # samples, of speech that is taken up again
NO_HOPS = np.empty(0, Hop.dtype)


class OpenSpeech:
    """Gives one reader's chunks their utterances, and makes their starts and ends alternate."""

    def __init__(self, settings: Settings) -> None:
        self._utterances = Utterances(settings)
        self._latest = NO_HOPS  # their last tells who is in speech
        self._closed: list[int] = []  # lanes that the chain may still hold to be in speech

    def __copy__(self) -> "OpenSpeech":
        twin = object.__new__(OpenSpeech)
        vars(twin).update(vars(self), _utterances=copy.copy(self._utterances))
        return twin

    def follow(self, chunk: Chunk, events: int) -> None:
        """Take the next chunk, whose hops have the bits `events` between them."""
        if events & MUTING:
            self._follow_in_parts(chunk)
        elif len(chunk.hops):
            if self._closed:
                self._resume(chunk.hops)
            chunk.utterances = self._utterances.add(chunk, events)
            self._latest = chunk.hops

    def close(self, chunk: Chunk, time: float | None = None) -> None:
        """Add to a chunk the ends and the utterances of all that is open; by default at its end."""
        time = round(chunk.time + chunk.length / RATE if time is None else time, 6)
        ends: list[Event] = []
        for hop in self._latest[-1:]:
            speaking = hop["talkers"]["id"][hop["talkers"]["in_speech"]].tolist()
            ends += [{"time": time, "type": "talker_end", "talker": each} for each in speaking]
            ends += [{"time": time, "type": "speech_end"}] * bool(hop["in_speech"])
        chunk.extra_events = [*chunk.extra_events, *ends]
        chunk.utterances = [*chunk.utterances, *self._utterances.flush()]
        self._latest, self._closed = NO_HOPS, [*range(MOST_TALKERS), _ANYONE]

    def _follow_in_parts(self, chunk: Chunk) -> None:
        cuts = (chunk.hops["events"] & MUTING).nonzero()[0].tolist()
        for number, (first, last) in enumerate(zip([0, *cuts], [*cuts, None], strict=True)):
            hops, time = chunk.hops[first:last], chunk.time + first * chunk.hop / RATE
            if number:
                self.close(chunk, time)
            length = min(len(hops) * chunk.hop, chunk.length - first * chunk.hop)
            part = Chunk(hops, chunk.hop, time, length=length)
            self.follow(part, int(np.bitwise_or.reduce(hops["events"])) & ~MUTING)
            chunk.utterances = [*chunk.utterances, *part.utterances]

    def _resume(self, hops: NDArray[Any]) -> None:
        """Hide what is left of closed speech, and start it afresh if it has another word."""
        still_closed, talkers = [], hops["talkers"]
        for lane in self._closed:
            if lane == _ANYONE:
                track = hops
                speaks = (hops["speech_probability"] > 0.5) | talkers["in_speech"].any(axis=1)
            else:
                track = talkers[:, lane]
                speaks = track["silence"] == 0
            settled = (speaks | ~track["in_speech"]) & ~hops["muted"]
            first = int(settled.argmax()) if settled.any() else len(hops)
            track["in_speech"][:first] = False
            track["events"][: first + 1] &= ~(STARTED | ENDED)
            if lane != _ANYONE:
                track["voiced"][:first], track["events"][:first] = False, 0
            if first == len(hops):
                still_closed.append(lane)
            elif track["in_speech"][first]:
                track["events"][first] |= STARTED
                if lane != _ANYONE:
                    hops["events"][first] |= TALKER_EVENT
                    track["lead_in"][first] = _LEAD_IN
        self._closed = still_closed
