"""All that users do with a live stream."""

import asyncio
import atexit
import contextlib
import dataclasses
import functools
import itertools
import math
import numbers
import os
import threading
import time
from collections.abc import AsyncIterable, Coroutine, Iterator
from pathlib import Path
from typing import Any

from robaudio.compiled.atomics import load_shared
from robaudio.compiled.structs import Floats
from robaudio.core.chunks import Chunk
from robaudio.core.constants import RATE
from robaudio.core.limits import check_rate
from robaudio.core.microphone_report import MEASURED
from robaudio.core.settings import Settings
from robaudio.core.utterances import Utterance
from robaudio.files.outputs import check_outputs, is_stream
from robaudio.live import recordings
from robaudio.live.companions import Companions
from robaudio.live.devices.discovery import settings_in_force
from robaudio.live.playable import Playable, as_mono
from robaudio.live.playback import Playback
from robaudio.live.readers import Bookmarks, Loop, Place
from robaudio.live.realtime.pouring import pour_speech
from robaudio.live.realtime.ring import Cursor
from robaudio.live.runtime import GOODBYE, LULL, POLL, Runtime, join_all
from robaudio.live.statistics import Statistics, measure
from robaudio.pipeline.controls import Steerable


class Stream(Steerable):
    """Cleaned live audio; made by `robaudio.listen`. Iterate it for chunks, and close it.

    Capture, processing and playback go on whatever the calling program does. Chunks wait for
    their consumer for over a minute; after that the oldest are dropped, and a `gap` says so.
    An error on a background thread ends the stream, and is raised by the loop or by `close`.
    All of it may be used from any thread or task. Loops that run side by side each get everything;
    a loop that follows another goes on where that one was left.

    Attributes:
        hop: output samples for each value of a chunk's probability and azimuth.
        start_time: the Unix time of the stream's time zero.
        monitor_url: the address of the `monitor` page, with its token; None without one.
    """

    monitor_url: str | None = None

    def __init__(self, runtime: Runtime) -> None:
        hop = runtime.hop * runtime.settings.output_rate // RATE
        self._runtime, self.hop, self._controls = runtime, hop, runtime.controls
        self._bookmarks = Bookmarks(runtime)
        self._saving = threading.Lock()  # or two could choose one name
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
        if path and is_stream(path):
            pour = functools.partial(
                pour_speech, runtime.engine, runtime.listeners.borrow(), routing.duration
            )
            self._writers.append(runtime.spawn(lambda: recordings.write_bytes(pour, path, True)))
        elif path:
            chunks = self._for_writer()
            self._writers.append(
                runtime.spawn(lambda: recordings.write_speech(chunks, path, routing.force))
            )
        if routing.events:
            task = functools.partial(
                recordings.write_events, self._for_writer(at_events=True), Path(routing.events)
            )
            self._writers.append(runtime.spawn(lambda: task(routing.force)))
        if routing.record:
            self._writers.append(runtime.spawn(self._record))

    def _for_writer(self, at_events: bool = False) -> Iterator[Chunk]:
        """In batches, and promptly `at_events`. Errors are left for the program's own loop."""
        runtime, place = self._runtime, Place(self._runtime)
        with runtime.event_listeners.borrow() as listener:
            while not place.finished:
                yield from iter(place.next_chunk, None)
                if not place.finished:
                    (listener.wait if at_events else runtime.ended.wait)(LULL)

    def _record(self) -> None:
        routing, runs = self._runtime.routing, self._raw(LULL)
        if routing.record and (first := next(runs, None)):
            runs, path = itertools.chain([first], runs), Path(routing.record)
            if routing.records_to_folder:
                recordings.write_raw_folder(runs, self.rate, path, self.start_time, self._accompany)
            else:
                recordings.write_raw(runs, self.rate, path, routing.force, self._accompany)

    def _accompany(self, path: Path, first: int) -> Companions:
        return Companions(self._runtime, self.start_time, path, first)

    @property
    def keep_last(self) -> float:
        """The most seconds that `save_last` can write; 0 unless the keyword enabled it."""
        return self._runtime.routing.keep_last or 0

    def save_last(self, seconds: float, path: str | os.PathLike[str], force: bool = False) -> Path:
        """Write the latest raw audio, up to `keep_last` seconds, for `robaudio enhance` to replay.

        `path` is a .wav file, or else a folder for a time-stamped one. Returns the file's path.
        """
        runtime, device_buffer, path = self._runtime, self._runtime.input.device_buffer, Path(path)
        if not self.keep_last:
            raise ValueError("nothing is kept for `save_last` unless the stream has `keep_last=30`")
        if not (isinstance(seconds, numbers.Real) and seconds > 0):
            raise ValueError(f"`seconds` must be a positive number, not {seconds!r}")
        if not (load_shared(runtime.engine, "input") and device_buffer.state.moved):
            raise ValueError("there is nothing to save, since no audio has come yet")
        runs = recordings.latest_runs(device_buffer, min(float(seconds), self.keep_last))
        first = runs[0][0]
        with self._saving:
            if path.suffix.lower() != ".wav" or path.is_dir():
                path = recordings.name_in(path, self.start_time + first / self.rate)
            check_outputs([path], (), force)
            recordings.write_raw(runs, self.rate, path, force, self._accompany, first, False)
        return path

    def __iter__(self) -> Loop[Chunk]:
        """Each chunk is all that came since the last, up to any gap. It may hold events alone."""
        return Loop(
            self._bookmarks.begin(), Place.next_chunk, self._runtime.listeners, self._bookmarks
        )

    __aiter__ = __iter__

    def __next__(self) -> Chunk:
        return self.read()

    def read(self, timeout: float | None = None) -> Chunk:
        """The next chunk, as `next` gives it; or TimeoutError after `timeout` seconds."""
        with contextlib.closing(iter(self)) as loop:
            return loop.read(timeout)

    def __anext__(self) -> Coroutine[Any, Any, Chunk]:
        return iter(self).__anext__()  # begun in the caller's task, whichever awaits it

    def utterances(self) -> Loop[Utterance]:
        """Whole utterances, ready for a recogniser, in place of the chunks that finish them."""
        return Loop(
            self._bookmarks.begin(),
            Place.next_utterance,
            self._runtime.event_listeners,
            self._bookmarks,
        )

    def chunks(self, backlog: bool = True) -> Loop[Chunk]:
        """A loop that no other follows on from. It begins at the stream's start, or else now."""
        place = Place(self._runtime, math.inf if backlog else 0)
        return Loop(place, Place.next_chunk, self._runtime.listeners)

    def raw(self) -> Iterator[tuple[int, Floats]]:
        """The device's own audio from the start, as runs of (first frame, (frames, channels))."""
        return self._raw(POLL)

    def _raw(self, interval: float) -> Iterator[tuple[int, Floats]]:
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
            ended = runtime.ended.wait(interval)
            for start, blocks in cursor.take():
                if start < last:
                    yield start, blocks.reshape(-1, device_buffer.n_channels)[: last - start]
        if runtime.silent_until and device_buffer.state.moved:
            yield (
                min(round(runtime.silent_until * device_buffer.rate), last),
                device_buffer.blocks[0, :0],
            )

    def play(self, audio: Playable, rate: int, interruptible: bool = False) -> Playback:
        """Queue audio on the loudspeaker, in mono, and cancel its echo.

        `audio` is (samples), (samples, channels) or bytes of mono int16; or any iterable of such
        blocks, which is drawn on as it plays. With `interruptible`, a person's speech stops it, and
        all else that is queued so. The call returns at once, unless it must first open the default
        loudspeaker or a minute is already queued.
        """
        mono, rate = as_mono(audio), check_rate(rate)
        playback = self._runtime.speaker().play(mono, rate, interruptible)
        if isinstance(audio, AsyncIterable):
            playback._feeder = asyncio.get_running_loop()
        return playback

    def stop_playing(self) -> None:
        """Drop all that `play` has queued."""
        if self._runtime.player:
            self._runtime.player.stop()

    @property
    def playing(self) -> bool:
        """Whether some of what `play` queued has yet to be heard."""
        return bool(self._runtime.player and self._runtime.player.playing)

    @property
    def settings(self) -> Settings:
        """Those in force, with the profile that the device's name suggested and the steering."""
        runtime, now = self._runtime, self.controls
        steered = dataclasses.replace(
            runtime.settings, direction=now.direction, width=now.width, ignore=now.ignore
        )
        settings = settings_in_force(steered, runtime.input.n_channels)
        report = None if runtime.chain is None else runtime.chain.calibration.report
        if report is not None and report.spacing_source == MEASURED and not settings.array:
            return dataclasses.replace(settings, spacing=round(float(report.spacing), 4))
        return settings

    @property
    def rate(self) -> int:
        """The input device's sample rate; 0 until it is found. Chunks have their own."""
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
        runtime = self._runtime
        if runtime.errors and not runtime.error_raised:
            runtime.error_raised = runtime.closed_with_error = True
            raise runtime.errors[0]

    def _shut_down(self) -> None:
        atexit.unregister(self._shut_down)
        if os.getpid() != self._pid:  # a fork has none of the threads to wait for
            return
        self._runtime.stopping.set()
        self._runtime.ended.wait(3 * GOODBYE)
        join_all(self._writers, GOODBYE)

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.close()
        else:
            self._shut_down()

    async def __aenter__(self) -> "Stream":
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        await asyncio.to_thread(self.__exit__, kind)
