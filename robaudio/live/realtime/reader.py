"""Turning the engine's hops into chunks, with every gap and device event in its place."""

import collections
import copy
import functools
import math
import operator
import threading

import numpy as np

from robaudio.core.chunks import Chunk, Event
from robaudio.core.closing import NO_HOPS, OpenSpeech
from robaudio.core.constants import RATE
from robaudio.core.settings import Settings
from robaudio.live.realtime.engine import Engine, full_band_of
from robaudio.live.realtime.ring import Cursor

_MOST_EVENTS = 4096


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
    """One consumer's view of a stream. A slow one holds up nothing else."""

    def __init__(
        self,
        engine: Engine,
        journal: Journal,
        settings: Settings,
        duration: float | None = None,
        backlog: float = math.inf,
    ) -> None:
        """It begins up to `backlog` seconds before the present."""
        self._cursor = Cursor(
            engine.ring, np.asarray(engine.hops), backlog * RATE / int(engine.ring.step)
        )
        self._hop, self._speech = int(engine.ring.step), OpenSpeech(settings)
        self._journal, self._events_read = journal, 0 if backlog else journal.count
        self._last = round(duration * RATE) if duration else 1 << 62
        self._expected = 0  # the next sample's capture time
        self._joining = backlog < math.inf
        self._full_band = full_band_of(engine)

    def __copy__(self) -> "Reader":
        twin = object.__new__(Reader)
        vars(twin).update(
            vars(self), _cursor=copy.copy(self._cursor), _speech=copy.copy(self._speech)
        )
        return twin

    def take(self, cut_off: bool = False) -> list[Chunk]:
        """All that is new: a chunk for each gapless run, or one without audio for events alone.

        `cut_off` says that no audio is to follow, so that no pause will close the speech.
        """
        events, self._events_read = self._journal.since(self._events_read)
        chunks: list[Chunk] = []
        for start, hops in self._cursor.take():
            if start >= self._last:
                break
            if start > self._expected:
                self._close_speech(chunks)
            gaps, length = self._skip_to(start), min(len(hops) * self._hop, self._last - start)
            chunk = Chunk(hops[: -(-length // self._hop)], self._hop, start / RATE, gaps, length)
            if (full_band := self._full_band) is not None:
                chunk.widen(full_band[hops["index"] % len(full_band)])
            self._speech.follow(
                chunk, functools.reduce(operator.or_, chunk.hops["events"].tolist())
            )
            chunks.append(chunk)
            self._expected = start + length
        if cut_off:
            self._close_speech(chunks)
        if events:
            chunks.append(self._without_audio(events))
        return chunks

    def finish(self, time: float) -> Chunk:
        """The gap up to the stream's end at `time`, for a device that never returned."""
        return self._without_audio(self._skip_to(min(round(time * RATE), self._last)))

    def _without_audio(self, events: list[Event]) -> Chunk:
        chunk = Chunk(NO_HOPS, self._hop, self._expected / RATE, events)
        if self._full_band is not None:
            chunk.widen(self._full_band)
        return chunk

    def _close_speech(self, chunks: list[Chunk]) -> None:
        last = chunks[-1] if chunks else self._without_audio([])
        self._speech.close(last)
        if not chunks and (last.extra_events or last.utterances):
            chunks.append(last)

    def _skip_to(self, start: int) -> list[Event]:
        expected, self._expected = self._expected, max(start, self._expected)
        missing, self._joining = 0 if self._joining else start - expected, False
        return [gap_event(expected / RATE, missing / RATE, "input")] if missing > 0 else []
