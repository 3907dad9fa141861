"""From chunks to the messages that the page draws, alike for a stream and for a recording."""

import base64
import json
from collections.abc import Iterable
from typing import Any

import numpy as np

from robaudio.compiled.structs import Floats
from robaudio.core.chunks import Chunk
from robaudio.core.constants import RATE
from robaudio.core.utterances import Utterance
from robaudio.files.outputs import printable
from robaudio.monitor import readings, wording
from robaudio.monitor.columns import LAYOUT, Columns
from robaudio.monitor.misses import Miss, NearMisses

Message = dict[str, Any]  # its `type` is setup, columns, status, utterance, miss or note

_READING_INTERVAL = 0.5  # s


def encode(messages: Iterable[Message]) -> str:
    """JSON that is also safe inside a page's script element."""
    return json.dumps(list(messages), separators=(",", ":")).replace("<", "\\u003c")


def setup(title: str, **facts: Any) -> Message:
    """The first message."""
    return {"type": "setup", "title": printable(title), "layout": LAYOUT, **facts}


def note(time: float, tone: str, text: str) -> Message:
    return {"type": "note", "time": round(time, 3), "tone": tone, "text": printable(text)}


def name_of(utterance: Utterance) -> str:
    """That by which the page asks for its audio."""
    return f"{utterance.talker}-{round(1000 * utterance.end)}"


def unprocessed_audio(chunk: Chunk) -> Floats:
    """One microphone with the output's gain, so that the two compare by ear."""
    gains = 10 ** (chunk.hops["gain_db"][:, None] / 20)
    return np.clip(chunk.hops["unprocessed"][:, : chunk.hop] * gains, -1, 1).ravel()[: chunk.length]


class View:
    """Give it every chunk in order."""

    def __init__(self) -> None:
        self._columns, self._misses = Columns(), NearMisses()
        self._status: dict[str, Any] = {}
        self._next_reading = 0.0

    def status(self, time: float, changes: dict[str, Any]) -> list[Message]:
        """A whole status, if these change it."""
        before, self._status = self._status, self._status | changes
        messages = [] if self._status == before else [self.whole_status(time)]
        if self._status.get("muted", False) != before.get("muted", False):
            messages.append(note(time, "plain", wording.of_muting(self._status["muted"])))
        return messages

    def whole_status(self, time: float) -> Message:
        return {"type": "status", "time": round(time, 3), **self._status}

    def add(self, chunk: Chunk) -> list[Message]:
        messages = []
        if len(chunk.hops):
            first, columns = self._columns.add(chunk)
            data = base64.b64encode(columns.tobytes()).decode()
            messages.append({"type": "columns", "first": first, "data": data})
            messages += self._read_hops(chunk)
            steered = self._status.get("direction") is not None
            messages += map(_miss, self._misses.add(chunk, steered))
        for event in chunk.events:
            if words := wording.of_event(event):
                messages.append(note(event["time"], *words))
        return [*messages, *map(_utterance, chunk.utterances)]

    def flush(self) -> list[Message]:
        return list(map(_miss, self._misses.flush()))

    def _read_hops(self, chunk: Chunk) -> list[Message]:
        messages, time = [], max(self._next_reading, chunk.time)
        while (n := round((time - chunk.time) * RATE / chunk.hop)) < len(chunk.hops):
            messages += self.status(time, readings.of_hop(chunk.hops[n]))
            self._next_reading = time = time + _READING_INTERVAL
        return messages


def _miss(miss: Miss) -> Message:
    label, text = wording.of_miss(miss)
    span = {"time": round(miss.start, 3), "end": round(miss.end, 3)}
    return {"type": "miss", **span, "label": label, "text": text}


def _utterance(utterance: Utterance) -> Message:
    return {
        "type": "utterance",
        "time": round(utterance.start, 3),
        "end": round(utterance.end, 3),
        "talker": utterance.talker,
        "name": name_of(utterance),
        "text": wording.of_utterance(utterance),
    }
