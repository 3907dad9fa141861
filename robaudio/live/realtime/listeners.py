"""Waking any number of threads and tasks as each hop is published."""

import asyncio
import contextlib
import math
import threading
import time
from collections.abc import Iterator

from robaudio.compiled.structs import address_of
from robaudio.core.constants import RATE
from robaudio.live.realtime.engine import Engine
from robaudio.live.realtime.system import Wakeup, await_wakeup_at, open_wakeup


class Listeners:
    """Lends the engine's pipes, each opened on first need. Waiters past the last of them poll.

    A wait may end early, so look again after each.
    """

    def __init__(self, engine: Engine) -> None:
        self._wakeups = [(wakeup, address_of(wakeup)) for wakeup in engine.listeners]
        self._lent: set[int] = set()
        self._lock, self._period = threading.Lock(), int(engine.ring.step) / RATE

    @contextlib.contextmanager
    def _borrowed(self) -> Iterator[tuple[Wakeup, int] | None]:
        """Always the first that is free, so that a hop since the last wait has left its byte."""
        with self._lock:
            number = next((n for n in range(len(self._wakeups)) if n not in self._lent), -1)
            self._lent.add(number)
        try:
            if number >= 0 and not self._wakeups[number][0].write_end:
                open_wakeup(self._wakeups[number][0], self)
            yield self._wakeups[number] if number >= 0 else None
        finally:
            self._lent.discard(number)

    def wait(self, timeout: float) -> None:
        with self._borrowed() as borrowed:
            if borrowed:
                await_wakeup_at(borrowed[1], math.ceil(1000 * timeout))
            else:
                time.sleep(min(timeout, self._period))

    async def wait_async(self, timeout: float) -> None:
        with self._borrowed() as borrowed:
            if not borrowed:
                return await asyncio.sleep(min(timeout, self._period))
            loop, woken, pipe = asyncio.get_running_loop(), asyncio.Event(), borrowed[0].request[0]
            timer = loop.call_later(timeout, woken.set)
            loop.add_reader(int(pipe), woken.set)
            try:
                await woken.wait()
            finally:
                timer.cancel()
                loop.remove_reader(int(pipe))
            await_wakeup_at(borrowed[1], 0)  # drains it
