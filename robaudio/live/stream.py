"""All that users do with a live stream."""

import atexit
import collections
import functools
import itertools
import math
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from numpy.typing import ArrayLike

from robaudio.compiled.atomics import load_shared
from robaudio.compiled.structs import Floats, address_of
from robaudio.core.chunks import Chunk
from robaudio.core.limits import check_rate
from robaudio.core.settings import Settings
from robaudio.core.utterances import Utterance, Utterances
from robaudio.files.outputs import is_stream
from robaudio.frontend import as_float32
from robaudio.live import recordings
from robaudio.live.devices.discovery import settings_in_force
from robaudio.live.realtime.reader import Reader
from robaudio.live.realtime.ring import Cursor
from robaudio.live.realtime.system import Wakeup, await_wakeup_at
from robaudio.live.runtime import GOODBYE, POLL, Runtime, join_all
from robaudio.live.statistics import Statistics, measure


class Stream:
    """Cleaned live audio; made by `robaudio.listen`. Iterate it for chunks, and close it.

    Capture, processing and playback go on whatever the calling program does. Chunks wait for
    their consumer for over a minute; after that the oldest are dropped, and a `gap` says so.
    An error on a background thread ends the stream, and is raised by the loop or by `close`.
    One thread iterates; everything else may be used from any.

    Attributes:
        hop: output samples for each value of a chunk's probability and azimuth.
        start_time: the Unix time of the stream's time zero.
    """

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self.hop, self._raised = runtime, runtime.hop, False
        self._chunks = _Chunks(runtime, runtime.engine.listeners[0])
        self._utterances, self._heard = Utterances(runtime.settings), collections.deque[Utterance]()
        self._writers: list[threading.Thread] = []
        self._pid = os.getpid()
        atexit.register(self._shut_down)
        try:
            runtime.start()
            if runtime.errors:
                self.close()
        except BaseException:
            self._shut_down()
            raise
        self.start_time = self.unix_time(0.0)
        routing, path = runtime.routing, runtime.routing.output_path
        if path:
            chunks = _Chunks(runtime, runtime.engine.listeners[1] if is_stream(path) else None)
            self._writers.append(
                runtime.spawn(lambda: recordings.write_speech(chunks, path, routing.force))
            )
        if routing.events:
            task = functools.partial(
                recordings.write_events, _Chunks(runtime), Path(routing.events)
            )
            self._writers.append(runtime.spawn(lambda: task(routing.force)))
        if routing.record:
            self._writers.append(runtime.spawn(self._record))

    def _record(self) -> None:
        routing, runs = self._runtime.routing, self.raw()
        if routing.record and (first := next(runs, None)):
            runs, path = itertools.chain([first], runs), Path(routing.record)
            if routing.records_to_folder:
                recordings.write_raw_folder(runs, self.rate, path, self.start_time)
            else:
                recordings.write_raw(runs, self.rate, path, routing.force)

    def __iter__(self) -> Iterator[Chunk]:
        return self

    def __next__(self) -> Chunk:
        """All that was captured since the last chunk, up to any gap. It may hold events alone."""
        chunk = next(self._chunks, None)
        if chunk is None:
            self._raise_error()
            raise StopIteration
        if self.muted:  # captured before muting began, but not handed out by then
            for field in ("speech", "noise", "unprocessed", "speech_probability", "confidence"):
                chunk.hops[field] = 0
            chunk.hops["azimuth"] = math.nan
        return chunk

    def utterances(self) -> Iterator[Utterance]:
        """Whole utterances, ready for a recogniser. It consumes the stream's chunks."""
        while True:
            while self._heard:
                yield self._heard.popleft()
            chunk = next(self, None)
            if chunk is None:
                yield from self._utterances.flush()
                return
            if len(chunk.hops):
                self._heard += self._utterances.add(chunk)
            elif not self._runtime.input.connected:  # no pause will come to close it
                self._heard += self._utterances.flush()

    def raw(self) -> Iterator[tuple[int, Floats]]:
        """The device's own audio from the start, as runs of (first frame, (frames, channels))."""
        runtime, device_buffer = self._runtime, self._runtime.input.device_buffer
        while not load_shared(runtime.engine, "input"):
            if runtime.ended.wait(POLL):
                return
        cursor, ended = Cursor(device_buffer.state.ring, device_buffer.blocks), False
        last = (
            round(runtime.routing.duration * device_buffer.rate)
            if runtime.routing.duration
            else 1 << 62
        )
        while not ended:
            ended = runtime.ended.wait(POLL)
            for start, blocks in cursor.take():
                if start < last:
                    yield start, blocks.reshape(-1, device_buffer.n_channels)[: last - start]
        if runtime.silent_until and device_buffer.state.moved:
            yield (
                min(round(runtime.silent_until * device_buffer.rate), last),
                device_buffer.blocks[0, :0],
            )

    def steer(self, azimuth: float | None) -> None:
        """Listen toward an azimuth in degrees and turn other voices down; None resumes tracking."""
        self._runtime.steer(azimuth)

    @property
    def muted(self) -> bool:
        """While set, samples are zeroed as they leave the device, so they reach nothing at all."""
        return bool(self._runtime.input.device_buffer.state.muted)

    @muted.setter
    def muted(self, muted: bool) -> None:
        self._runtime.input.device_buffer.state.muted = bool(muted)

    def play(self, audio: ArrayLike, rate: int) -> None:
        """Queue (samples) or (samples, channels) on the loudspeaker, and cancel its echo.

        It plays in mono, after what is already queued. The call returns at once, unless it must
        first open the default loudspeaker or about a minute is queued.
        """
        samples, rate = as_float32(audio), check_rate(rate)
        if samples.ndim != 1 and not (samples.ndim == 2 and 1 <= samples.shape[1] <= 8):
            raise ValueError(f"audio must be (samples) or (samples, channels), not {samples.shape}")
        self._runtime.speaker_voice().play(
            samples if samples.ndim == 1 else samples.mean(axis=1), rate
        )

    def stop_playing(self) -> None:
        """Drop all that `play` has queued."""
        if self._runtime.voice:
            self._runtime.voice.stop()

    @property
    def playing(self) -> bool:
        """Whether some of what `play` queued has yet to reach the device."""
        runtime = self._runtime
        return bool(runtime.voice and runtime.voice.queued and not runtime.stopping.is_set())

    @property
    def settings(self) -> Settings:
        """Those in force, with the profile that the device's name suggested."""
        return settings_in_force(self._runtime.settings, self._runtime.input.n_channels)

    @property
    def rate(self) -> int:
        """The input device's sample rate; 0 until it is found. Chunks are always at 16 kHz."""
        return self._runtime.input.device_buffer.rate

    @property
    def latency(self) -> float:
        """The chain's own delay in seconds, resampling included; NaN until the input is found."""
        return math.nan if self._runtime.chain is None else float(self._runtime.chain.latency)

    @property
    def time(self) -> float:
        """The present, in the stream's seconds. It keeps counting while the input is away."""
        return self._runtime.time

    def unix_time(self, seconds: float) -> float:
        """A recent stream time as Unix time. Unlike `start_time`, it follows the clocks' drift."""
        return time.time() - (self.time - seconds)

    def statistics(self) -> Statistics:
        """Levels, gain, delay, load and drops at this moment."""
        return measure(self._runtime)

    def wait(self, timeout: float) -> bool:
        """True once the stream has ended and its files and pipes are written; else False."""
        runtime = self._runtime
        return runtime.ended.wait(timeout) and (
            bool(runtime.errors) or join_all(self._writers, timeout)
        )

    def close(self) -> None:
        """Release the devices and finish the files. It returns even if a device is frozen."""
        self._shut_down()
        self._raise_error()

    def _shut_down(self) -> None:
        atexit.unregister(self._shut_down)
        if os.getpid() != self._pid:  # a fork has none of the threads to wait for
            return
        self._runtime.stopping.set()
        self._runtime.ended.wait(3 * GOODBYE)
        join_all(self._writers, GOODBYE)

    def _raise_error(self) -> None:
        if self._runtime.errors and not self._raised:
            self._raised = True
            raise self._runtime.errors[0]

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.close()
        else:
            self._shut_down()


class _Chunks:
    """A runtime's chunks until it ends. Not a generator, which one Ctrl-C would finish for good."""

    def __init__(self, runtime: Runtime, wakeup: Wakeup | None = None) -> None:
        """With a wakeup it wakes for each hop; without, it looks now and then."""
        self._runtime, self._wakeup = runtime, 0 if wakeup is None else address_of(wakeup)
        self._reader = Reader(runtime.engine, runtime.journal, runtime.routing.duration)
        self._pending = collections.deque[Chunk]()
        self._finished = False

    def __iter__(self) -> Iterator[Chunk]:
        return self

    def __next__(self) -> Chunk:
        while not self._pending:
            if self._finished:
                raise StopIteration
            if self._wakeup:
                await_wakeup_at(self._wakeup, round(1000 * POLL))
            else:
                self._runtime.ended.wait(POLL)
            self._finished = self._runtime.ended.is_set()
            self._pending += self._reader.take()
            if self._finished and self._runtime.silent_until:
                self._pending.append(self._reader.finish(self._runtime.silent_until))
        return self._pending.popleft()
