"""A live stream's files and pipes. Each is written on a thread of its own, in place."""

import contextlib
import itertools
import logging
import math
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

from robaudio.compiled.structs import Floats
from robaudio.core.chunks import Chunk
from robaudio.files.outputs import STANDARD_STREAM, is_stream, writing_to
from robaudio.files.wav import WavFile
from robaudio.files.writing import event_lines
from robaudio.live.companions import OWNER_ONLY, Companions
from robaudio.live.realtime.device_buffer import SharedBuffer
from robaudio.live.realtime.ring import Cursor

FILE_LENGTH = 3600  # s of each file in a folder, so that old ones can be deleted

Runs = Iterable[tuple[int, Floats]]  # each (first frame, (frames, channels))
Accompany = Callable[[Path, int], Companions]  # for a file and the stream's frame at its start

_ANYONE = 0o666
_log = logging.getLogger("robaudio")


class _Forgiving:
    """Guards each write: trouble with a disk is told once, and must not stop the live audio."""

    def __init__(self, path: Path) -> None:
        self._path, self._told = path, -np.inf

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> bool:
        if not isinstance(error, OSError) or isinstance(error, BrokenPipeError | FileExistsError):
            return False
        if time.monotonic() - self._told > 60:
            _log.warning(
                f"cannot write {self._path} ({error.strerror}): if the disk is full, make room; "
                "live audio goes on, and writing resumes when it can"
            )
        self._told = time.monotonic()
        return True


def _open_wav(
    path: Path, rate: int, n_channels: int, dtype: type, force: bool, mode: int
) -> WavFile:
    path.parent.mkdir(0o700 if mode == OWNER_ONLY else 0o777, parents=True, exist_ok=True)
    return WavFile(path, rate, n_channels, dtype, force or is_stream(path), mode)


def write_bytes(source: Callable[[int], Iterable[bytes]], path: Path, force: bool) -> None:
    """`source` is given the descriptor, and returns the pieces that it does not write itself.

    Unbuffered, since a thread that is stuck in a buffered pipe makes Python abort at exit.
    """
    if path == STANDARD_STREAM:
        descriptor = os.dup(sys.stdout.fileno())
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        replace = os.O_TRUNC if force or is_stream(path) else os.O_EXCL
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | replace, _ANYONE)
    forgiving = _Forgiving(path)
    try:
        for piece in source(descriptor):
            with forgiving:
                rest = memoryview(piece)
                while rest:
                    rest = rest[os.write(descriptor, rest) :]
    finally:
        os.close(descriptor)


def write_events(chunks: Iterable[Chunk], path: Path, force: bool) -> None:
    write_bytes(lambda _: (event_lines(chunk.events).encode() for chunk in chunks), path, force)


def write_speech(chunks: Iterable[Chunk], path: Path, force: bool) -> None:
    """To a WAV file, with gaps as silence."""
    file, forgiving = None, _Forgiving(path)
    with contextlib.ExitStack() as stack:
        for chunk in chunks:
            with forgiving:
                if not file and len(chunk.hops):  # a device that never came must cost no old file
                    file = _open_wav(path, chunk.rate, 1, np.int16, force, _ANYONE)
                    stack.callback(file.close)
                if file:
                    file.write(round(chunk.time * chunk.rate), chunk.pcm16)
                    file.extend(round(chunk.time * chunk.rate))


def write_raw(
    runs: Runs,
    rate: int,
    path: Path,
    force: bool,
    accompany: Accompany | None = None,
    first: int = 0,
    forgiving: bool = True,
) -> None:
    """To one WAV file that begins at the stream's frame `first`, with gaps as silence."""
    file, companions, lenient = None, None, _Forgiving(path)
    with contextlib.ExitStack() as stack:
        for start, audio in runs:
            with lenient if forgiving else writing_to(path):
                if not file:
                    file = _open_wav(path, rate, audio.shape[1], np.float32, force, OWNER_ONLY)
                    stack.callback(file.close)
                file.write(start - first, audio)
                file.extend(start - first)
                if accompany and not companions:
                    companions = accompany(path, first)
                    stack.callback(companions.close)
                if companions:
                    companions.catch_up()


def latest_runs(device_buffer: SharedBuffer, seconds: float) -> list[tuple[int, Floats]]:
    """What an input's last `seconds` hold, gaps counted."""
    length = math.ceil(seconds * device_buffer.rate)
    cursor = Cursor(
        device_buffer.state.ring, device_buffer.blocks, length / device_buffer.block + 1
    )
    runs = [(start, each.reshape(-1, device_buffer.n_channels)) for start, each in cursor.take()]
    first = runs[-1][0] + len(runs[-1][1]) - length
    return [
        (max(start, first), audio[max(first - start, 0) :])
        for start, audio in runs
        if start + len(audio) > first
    ]


def name_in(folder: Path, unix_time: float) -> Path:
    """One that is free, by the UTC of a file's start."""
    stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(unix_time))
    names = (folder / f"robaudio-{stamp}{f'_{n}' if n else ''}.wav" for n in itertools.count())
    return next(name for name in names if not os.path.lexists(name))


def write_raw_folder(
    runs: Runs, rate: int, folder: Path, start_time: float, accompany: Accompany | None = None
) -> None:
    """Like `write_raw`, to a new file for every `FILE_LENGTH`."""
    length = FILE_LENGTH * rate

    def pieces() -> Iterator[tuple[int, Floats]]:
        for start, audio in runs:
            cuts = range(length - start % length, len(audio), length)
            yield from zip([start + cut for cut in (0, *cuts)], np.split(audio, cuts), strict=True)

    for number, group in itertools.groupby(pieces(), key=lambda piece: piece[0] // length):
        path = name_in(folder, start_time + number * FILE_LENGTH)
        write_raw(group, rate, path, False, accompany, number * length)
