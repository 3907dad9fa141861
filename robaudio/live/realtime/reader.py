"""Turning the engine's hops into chunks, with every gap and device event in its place."""

import collections
import threading

import numpy as np

from robaudio.core.chunks import Chunk, Event, Hop
from robaudio.core.constants import RATE
from robaudio.live.realtime.engine import Engine
from robaudio.live.realtime.ring import Cursor

_MOST_EVENTS = 4096
_NO_HOPS = np.empty(0, Hop.dtype)


def gap_event(time: float, duration: float, where: str) -> Event:
    return {"time": round(time, 6), "type": "gap", "duration": round(duration, 6), "where": where}


class Journal:
    """The latest events that come from no hop, for any number of readers."""

    def __init__(self) -> None:
        self.count = 0
        self._events: collections.deque[Event] = collections.deque(maxlen=_MOST_EVENTS)
        self._lock = threading.Lock()

    def add(self, event: Event) -> None:
        with self._lock:
            self._events.append(event)
            self.count += 1

    def since(self, count: int) -> tuple[list[Event], int]:
        if count == self.count:
            return [], count
        with self._lock:
            return list(self._events)[count - self.count :], self.count


class Reader:
    """One consumer's view of a stream from its start. A slow one holds up nothing else."""

    def __init__(self, engine: Engine, journal: Journal, duration: float | None = None) -> None:
        self._cursor, self._hop = (
            Cursor(engine.ring, np.asarray(engine.hops)),
            int(engine.ring.step),
        )
        self._journal, self._events_read = journal, 0
        self._last = round(duration * RATE) if duration else 1 << 62
        self._expected = 0  # the next sample's capture time

    def take(self) -> list[Chunk]:
        """All that is new: a chunk for each gapless run, or one without audio for events alone."""
        chunks = []
        for start, hops in self._cursor.take():
            if start < self._last:
                gaps, length = self._skip_to(start), min(len(hops) * self._hop, self._last - start)
                hops = hops[: -(-length // self._hop)]
                chunks.append(Chunk(hops, self._hop, start / RATE, gaps, length))
                self._expected = start + length
        events, self._events_read = self._journal.since(self._events_read)
        if events:
            chunks.append(Chunk(_NO_HOPS, self._hop, self._expected / RATE, events))
        return chunks

    def finish(self, time: float) -> Chunk:
        """The gap up to the stream's end at `time`, for a device that never returned."""
        gaps = self._skip_to(min(round(time * RATE), self._last))
        return Chunk(_NO_HOPS, self._hop, self._expected / RATE, gaps)

    def _skip_to(self, start: int) -> list[Event]:
        expected, self._expected = self._expected, max(start, self._expected)
        missing = start - expected
        return [gap_event(expected / RATE, missing / RATE, "input")] if missing > 0 else []
