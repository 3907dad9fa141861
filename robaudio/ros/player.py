"""Playing messages on a thread of their own, because `Stream.play` may wait and ROS must not."""

import contextlib
import queue
import threading
from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from robaudio.live.stream import Stream

_MOST_WAITING = 10_000  # messages, beyond the minute that the stream itself holds


class Player:
    def __init__(self, stream: Stream, refuse: Callable[[str], None]) -> None:
        self._stream, self._refuse, self._stops = stream, refuse, 0
        self._waiting = queue.Queue[tuple[int, NDArray[Any], int]](_MOST_WAITING)
        threading.Thread(target=self._run, name="robaudio", daemon=True).start()

    def play(self, samples: NDArray[Any], rate: int) -> None:
        try:
            self._waiting.put_nowait((self._stops, samples, rate))
        except queue.Full:
            self._refuse(f"{_MOST_WAITING} messages are waiting: send them at the pace of speech")

    def stop(self) -> None:
        self._stops += 1
        with contextlib.suppress(queue.Empty):
            while True:
                self._waiting.get_nowait()
        self._stream.stop_playing()

    def _run(self) -> None:
        while True:
            stops, samples, rate = self._waiting.get()
            try:
                self._stream.play(samples, rate)
            except (ValueError, OSError) as error:
                self._refuse(str(error))
            if stops != self._stops:  # the stop came while this one was on its way
                self._stream.stop_playing()
