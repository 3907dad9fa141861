"""When each control was changed, for as far back as a recording can reach."""

import collections
import threading

from robaudio.live.realtime.device_buffer import CAPACITY
from robaudio.pipeline.controls import ControlState

Entry = tuple[float, ControlState]  # from this time of the input on


class ControlHistory:
    def __init__(self, first: ControlState) -> None:
        self._entries = collections.deque[Entry]([(0.0, first)])
        self._count, self._lock = 1, threading.Lock()

    def add(self, time: float, state: ControlState) -> None:
        with self._lock:
            if state != self._entries[-1][1]:
                self._entries.append((time, state))
                self._count += 1
            while len(self._entries) > 1 and self._entries[1][0] < time - 2 * CAPACITY:
                self._entries.popleft()

    def since(self, count: int) -> tuple[list[Entry], int]:
        """Those after the first `count` that are still known, and the next call's count."""
        with self._lock:
            fresh = range(-min(self._count - count, len(self._entries)), 0)
            return [self._entries[n] for n in fresh], self._count
