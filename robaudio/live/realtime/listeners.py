"""Waking any number of threads and tasks as hops are published."""

import asyncio
import contextlib
import math
import os
import time
import weakref
from collections.abc import Sequence

from robaudio.compiled.structs import address_of
from robaudio.live.realtime.system import Wakeup, await_wakeup_at, open_wakeup


class Listener:
    """Borrow it before looking for news, and look again after each wait, which may end early.

    One without a pipe of its own waits for its `period`.
    """

    def __init__(self, lender: "Listeners", wakeup: Wakeup | None, period: float) -> None:
        self._lender = weakref.ref(lender)  # so that the pipes close as soon as it is dropped
        self._wakeup, self._period = wakeup, period
        self.address = 0  # the wakeup's, once it is open

    def __enter__(self) -> "Listener":
        if not self.address and self._wakeup is not None:
            open_wakeup(self._wakeup, self)
            self.address = address_of(self._wakeup)
        return self

    def __exit__(self, *_: object) -> None:
        if self.address and (lender := self._lender()):
            lender.free.append(self)

    def wait(self, timeout: float) -> None:
        if self.address:
            await_wakeup_at(self.address, math.ceil(1000 * timeout))
        else:
            time.sleep(min(timeout, self._period))

    async def wait_async(self, timeout: float) -> None:
        if self._wakeup is None:
            return await asyncio.sleep(min(timeout, self._period))
        loop, pipe = asyncio.get_running_loop(), int(self._wakeup.request[0])
        woken = asyncio.Event()
        timer = loop.call_later(timeout, woken.set)
        loop.add_reader(pipe, woken.set)
        try:
            await woken.wait()
        finally:
            timer.cancel()
            loop.remove_reader(pipe)
        self.wait(0)  # drains it

    def wake(self) -> None:
        if self.address and self._wakeup is not None:
            with contextlib.suppress(BlockingIOError):  # full of earlier calls
                os.write(self._wakeup.write_end, b"\0")


class Listeners:
    """Lends some of the engine's pipes. They are opened on first need, and so in order."""

    def __init__(self, wakeups: Sequence[Wakeup], period: float) -> None:
        self._all = [Listener(self, wakeup, period) for wakeup in wakeups]
        self.free, self._polling = self._all[::-1], Listener(self, None, period)

    def borrow(self) -> Listener:
        """For a `with` block."""
        try:
            return self.free.pop()
        except IndexError:
            return self._polling

    def wake(self) -> None:
        """For news that comes with no hop."""
        for listener in self._all:
            listener.wake()
