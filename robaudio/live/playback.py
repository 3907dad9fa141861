"""What `play` queues: in order, each with a handle, and stopped by a person where asked."""

import asyncio
import collections
import concurrent.futures
import logging
import threading
from collections.abc import Generator, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robaudio.compiled.structs import Floats
from robaudio.core.chunks import STARTED
from robaudio.core.constants import RATE
from robaudio.live.realtime.engine import Engine
from robaudio.live.realtime.listeners import Listeners
from robaudio.live.realtime.ring import Cursor
from robaudio.live.realtime.voice import Voice

_MOST_WAITING = 1.0  # s that wait beside a full timeline, before their producer does
_POLL = 0.04  # s; a start of speech is acted on at once
# Speech that began earlier has no start to give. It interrupts once it is this sure for this long.
_SURE, _INSISTING = 0.9, 0.2 * RATE
_log = logging.getLogger("robaudio")


class Playback:
    """One call of `play`. `await` it in asyncio, in place of `wait`.

    Attributes:
        interrupted: whether a person's speech stopped it; `stop` does not count.
    """

    def __init__(self, player: "Player", rate: int, interruptible: bool) -> None:
        self._player, self._rate, self._interruptible = player, rate, interruptible
        self.interrupted = False
        self._pieces = collections.deque[Floats]()  # mono, each a second at most
        self._erased = collections.deque[Floats]()  # at the device's rate, to be placed again
        self._placed = collections.deque[tuple[int, Floats]]()
        self._given = self._passed = 0  # samples in all; the device's frames that were heard
        self._complete = False  # no more will be given
        self._feeder: asyncio.AbstractEventLoop | None = None  # of asynchronous blocks
        self._error: Exception | None = None
        self._outcome = concurrent.futures.Future[float]()  # the seconds played
        self._outcome.set_running_or_notify_cancel()  # so that a cancelled `await` leaves it be

    @property
    def done(self) -> bool:
        """Whether it has ended, for any reason."""
        return self._outcome.done()

    @property
    def seconds_played(self) -> float:
        """How much of the audio has left the loudspeaker, not counting waits for its blocks."""
        return self._player.seconds_played(self)

    def wait(self, timeout: float | None = None) -> bool:
        """True once it has ended, False after `timeout` seconds. Raises what its iterable did."""
        feeds = self._feeder and self._feeder is asyncio._get_running_loop()
        if feeds and timeout is None and not (self._complete or self.done):
            raise RuntimeError("`wait` would hold up the event loop that feeds it: `await` it")
        if not concurrent.futures.wait([self._outcome], timeout).done:
            return False
        if self._error:
            raise self._error
        return True

    def __await__(self) -> Generator[Any, None, bool]:
        yield from asyncio.wrap_future(self._outcome)
        return self.wait()

    def stop(self) -> None:
        """Fade it out, or take it off the queue. What was queued after it moves up."""
        self._player.stop([self])

    def __repr__(self) -> str:
        state = "interrupted" if self.interrupted else "done" if self.done else "under way"
        return f"Playback({state}, seconds_played={self.seconds_played:.2f})"

    def _frames_before(self, place: int) -> int:
        within = (min(max(place - start, 0), len(frames)) for start, frames in self._placed)
        return self._passed + sum(within)


class Player:
    """The queue of one loudspeaker. `run` must be on a thread for as long as it is used."""

    def __init__(self, voice: Voice, engine: Engine, listeners: Listeners, buffer: float) -> None:
        self.voice, self._engine, self._listeners = voice, engine, listeners
        self._delay = round(buffer * voice.rate)  # from the timeline to the air
        self._queue: list[Playback] = []
        self._changed, self._closed = threading.Condition(), False
        self._cursor: Cursor | None = None  # while a person may interrupt
        self._insisting = 0

    @property
    def playing(self) -> bool:
        return bool(self._queue)

    def play(self, audio: Floats | Iterator[Floats], rate: int, interruptible: bool) -> Playback:
        """Mono audio, or its blocks, which are drawn on a thread of their own."""
        playback = Playback(self, rate, interruptible)
        with self._changed:
            if self._closed:
                raise ValueError("the stream has ended: nothing can be played on it")
            earlier = self._queue[-1:]
            self._queue.append(playback)
            if isinstance(audio, np.ndarray):
                playback._complete = True
                self._give(playback, audio)
                while earlier and not (self.voice.has_room or earlier[0].done or playback.done):
                    self._changed.wait(_POLL)
            else:
                draw = threading.Thread(
                    target=self._draw, args=(playback, audio), name="robaudio", daemon=True
                )
                draw.start()
                self._advance()
        return playback

    def _draw(self, playback: Playback, blocks: Iterator[Floats]) -> None:
        try:
            for block in blocks:
                with self._changed:
                    if not playback.done:
                        self._give(playback, block)
                    while not playback.done and self._must_wait(playback):
                        self._changed.wait(_POLL)
                if playback.done:
                    break
        except Exception as error:
            playback._error = error
            _log.warning(f"the blocks given to `play` ended early: {error}")
        finally:
            playback._complete = True

    def _must_wait(self, playback: Playback) -> bool:
        return sum(map(len, playback._pieces)) > _MOST_WAITING * playback._rate

    def _give(self, playback: Playback, audio: Floats) -> None:
        rate, audio = playback._rate, audio.copy()  # callers reuse their buffers
        playback._pieces += (audio[start : start + rate] for start in range(0, len(audio), rate))
        playback._given += len(audio)
        self._advance()

    def _advance(self) -> None:
        """Place what fits, and end what has been heard."""
        voice = self.voice
        for playback in self._queue:
            while voice.has_room and (playback._erased or playback._pieces):
                if playback._erased:
                    frames = playback._erased.popleft()
                else:
                    frames = voice.convert(playback._pieces.popleft(), playback._rate)
                playback._placed.append((voice.append(frames), frames))
            if playback._erased or playback._pieces or not playback._complete:
                break
        heard = voice.moved - self._delay
        while self._queue:
            first = self._queue[0]
            while first._placed and first._placed[0][0] + len(first._placed[0][1]) <= heard:
                first._passed += len(first._placed.popleft()[1])
            if first._placed or first._erased or first._pieces or not first._complete:
                break
            self._end(first, first._given / first._rate)
        if not (self._queue and self._queue[0]._interruptible):
            self._cursor = None
        elif not self._cursor:
            self._cursor = Cursor(self._engine.ring, np.asarray(self._engine.hops), backlog=0)
            self._insisting = 0
        self._changed.notify_all()

    def _end(self, playback: Playback, seconds: float) -> None:
        self._queue.remove(playback)
        for held in playback._pieces, playback._erased, playback._placed:
            held.clear()
        playback._outcome.set_result(seconds)

    def seconds_played(self, playback: Playback) -> float:
        with self._changed:
            if playback.done:
                return playback._outcome.result()
            return playback._frames_before(self.voice.moved - self._delay) / self.voice.rate

    def stop(self, playbacks: list[Playback] | None = None, interrupted: bool = False) -> None:
        """These, or all."""
        with self._changed:
            chosen = [each for each in self._queue if playbacks is None or each in playbacks]
            moved = cut = self.voice.moved
            spans = [span for each in chosen for span in each._placed]
            if coming := [start for start, frames in spans if start + len(frames) > moved]:
                cut = self.voice.erase_from(coming[0])
                for later in self._queue:
                    while later not in chosen and later._placed:
                        start, frames = later._placed[-1]
                        if start + len(frames) <= cut:
                            break
                        later._placed.pop()
                        later._passed += max(cut - start, 0)
                        later._erased.appendleft(frames[max(cut - start, 0) :])
            for playback in chosen:
                playback.interrupted = interrupted
                self._end(playback, playback._frames_before(cut) / self.voice.rate)
            self._advance()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self.stop()

    def run(self) -> None:
        with self._listeners.borrow() as listener:
            while not self._closed:
                with self._changed:
                    self._changed.wait_for(lambda: self._queue or self._closed)
                    runs = self._cursor.take() if self._cursor else ()
                    if any(self._interrupts(hops) for _, hops in runs):
                        self.stop([each for each in self._queue if each._interruptible], True)
                    self._advance()
                listener.wait(_POLL)

    def _interrupts(self, hops: NDArray[Any]) -> bool:
        if ((hops["events"] | hops["talkers"]["events"].T) & STARTED).any():
            return True
        hop = int(self._engine.ring.step)
        for sure in (hops["in_speech"] & (hops["speech_probability"] > _SURE)).tolist():
            self._insisting = self._insisting + hop if sure else max(self._insisting - hop, 0)
            if self._insisting >= _INSISTING:
                return True
        return False
