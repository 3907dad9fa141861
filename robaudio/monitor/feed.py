"""A stream's frames, made once for all open pages, and not at all while there is none."""

import asyncio
import collections
import contextlib
import time
from collections.abc import AsyncGenerator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from robaudio.core.chunks import Chunk, to_pcm16
from robaudio.core.constants import RATE
from robaudio.core.utterances import Utterance
from robaudio.files.outputs import printable
from robaudio.live.readers import Place
from robaudio.live.runtime import Runtime
from robaudio.live.statistics import measure
from robaudio.monitor import readings
from robaudio.monitor.view import View, encode, name_of, setup, unprocessed_audio

# Seconds between frames. Each costs about the same, however many columns it holds, and the page
# plays those out at its own rate.
INTERVAL = 0.1
PAST = 30.0  # s that a page is shown when it opens
_FIGURES_INTERVAL = 0.5  # s
_MOST_WAITING = 20  # frames for one page; a slower one loses the oldest
_MOST_KEPT = 120 * RATE  # samples of utterances


@dataclass(frozen=True)
class Frame:
    text: str
    chunks: Sequence[Chunk] = ()  # that have audio

    def audio(self, kind: str) -> bytes:
        """Raw or cleaned, as 16-bit samples."""
        parts = [unprocessed_audio(each) if kind == "raw" else each.speech for each in self.chunks]
        return to_pcm16(np.concatenate(parts)).astype("<i2").tobytes()


class Feed:
    """Use it within one event loop."""

    def __init__(self, runtime: Runtime, start_time: float) -> None:
        self._runtime = runtime
        self._setup = setup(runtime.routing.device or "default input", start_time=start_time)
        self._pages: list[asyncio.Queue[Frame]] = []
        self._array: dict[str, Any] = {}
        self._pump: asyncio.Task[None] | None = None
        self._past = collections.deque[str](maxlen=round(PAST / INTERVAL))
        self.utterances: dict[str, Utterance] = {}  # the latest, by name

    async def frames(self) -> AsyncGenerator[Frame, None]:
        """One page's: what came before it opened, and then the newest."""
        past = list(self._past)
        with self._subscription() as waiting:
            for text in (encode([self._setup]), *past):
                yield Frame(text)
            while True:
                yield await waiting.get()

    @contextlib.contextmanager
    def _subscription(self) -> Iterator[asyncio.Queue[Frame]]:
        self._pages.append(waiting := asyncio.Queue[Frame](_MOST_WAITING))
        self._pump = self._pump or asyncio.create_task(self._run())
        try:
            yield waiting
        finally:
            self._pages.remove(waiting)
            if not self._pages:
                self._pump.cancel()
                self._pump = None
                self._past.clear()
                self.utterances.clear()

    async def _run(self) -> None:
        runtime, place, view = self._runtime, Place(self._runtime, PAST), View()
        view.status(0.0, readings.of_controls(runtime.controls.state))
        figures_due = -np.inf
        while True:
            chunks = [chunk.narrow_band for chunk in iter(place.next_chunk, None)]
            messages, now = [], runtime.time
            for chunk in chunks:
                messages += view.add(chunk)
                self._keep(chunk.utterances)
            messages += view.status(now, readings.of_controls(runtime.controls.state))
            # Whole, so that a page that has lost frames recovers, and knows that we are there.
            if not figures_due - _FIGURES_INTERVAL <= now < figures_due:
                view.status(now, self._figures())
                messages.append(view.whole_status(now))
                figures_due = now + _FIGURES_INTERVAL
            if messages:
                recent = [c for c in chunks if 0 < c.length < RATE]  # else nobody could catch up
                self._publish(Frame(encode(messages), recent))
            await asyncio.sleep(INTERVAL - time.monotonic() % INTERVAL)

    def _figures(self) -> dict[str, Any]:
        runtime, now = self._runtime, measure(self._runtime)
        if not self._array and runtime.chain is not None:
            self._array = readings.of_array(
                runtime.settings, runtime.input.device_buffer.n_channels
            )
        return {
            **self._array,
            "absent": list(map(printable, now.absent)),
            "delay": readings.figure(now.delay, 3),
            "load": readings.figure(now.load, 3),
            "drops": readings.figure(now.lost + now.dropped, 1),
        }

    def _keep(self, utterances: Sequence[Utterance]) -> None:
        for utterance in utterances:
            while sum(len(kept.speech) for kept in self.utterances.values()) > _MOST_KEPT:
                del self.utterances[next(iter(self.utterances))]
            self.utterances[name_of(utterance)] = utterance

    def _publish(self, frame: Frame) -> None:
        self._past.append(frame.text)
        for waiting in self._pages:
            if waiting.full():
                waiting.get_nowait()
            waiting.put_nowait(frame)
