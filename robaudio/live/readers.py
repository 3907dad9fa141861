"""Any number of loops over one stream, on threads or in asyncio, each with a place of its own."""

import asyncio
import collections
import copy
import math
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from robaudio.core.chunks import Chunk
from robaudio.core.utterances import Utterance
from robaudio.live.realtime.listeners import Listeners
from robaudio.live.realtime.reader import Reader
from robaudio.live.runtime import LULL, Runtime

Item = TypeVar("Item")


class Place:
    """How far one reader has come. Nothing here waits."""

    def __init__(self, runtime: Runtime, backlog: float = math.inf) -> None:
        self.runtime = runtime
        self._reader = Reader(
            runtime.engine, runtime.journal, runtime.settings, runtime.routing.duration, backlog
        )
        self._chunks, self._utterances = collections.deque[Chunk](), collections.deque[Utterance]()
        self.chunks_taken, self.finished, self.raised = 0, False, False
        self.edition: int | None = None  # of the bookmark that it stems from
        self.bookmarked = False  # and has not moved since

    def __copy__(self) -> "Place":
        twin = object.__new__(Place)
        moving = ("_reader", "_chunks", "_utterances")
        vars(twin).update(vars(self), **{name: copy.copy(vars(self)[name]) for name in moving})
        return twin

    def next_chunk(self) -> Chunk | None:
        if not self._chunks and not self.finished:
            runtime = self.runtime
            away = not (runtime.input.connected or runtime.stopping.is_set())
            ended = runtime.ended.is_set()
            self._chunks += self._reader.take(away or ended)
            if ended and runtime.silent_until:
                self._chunks.append(self._reader.finish(runtime.silent_until))
            self.finished = ended
        self.chunks_taken += bool(self._chunks)
        return self._chunks.popleft() if self._chunks else None

    def next_utterance(self) -> Utterance | None:
        while not self._utterances and (chunk := self.next_chunk()):
            self._utterances += chunk.utterances
        return self._utterances.popleft() if self._utterances else None


def _owner() -> object:
    loop = asyncio._get_running_loop()
    return (loop and asyncio.current_task(loop)) or threading.current_thread()


class Bookmarks:
    """Where a new loop begins: where the last one was left, and at first at the stream's start.

    Loops that run side by side part ways: the first to be left moves the shared bookmark, and
    each other thread or task goes on from its own last place.
    """

    def __init__(self, runtime: Runtime) -> None:
        self.lock = threading.RLock()  # a loop may be left by the garbage collector, at any time
        self._shared, self._edition = Place(runtime), 0
        self._shared.edition = 0
        self._own = weakref.WeakKeyDictionary[Any, Place]()

    def begin(self) -> Place:
        with self.lock:
            own = self._own.get(_owner())
            return copy.copy(self._shared if own is None or own.bookmarked else own)

    def moved(self, place: Place) -> None:
        self._own[_owner()], place.bookmarked = place, False

    def leave(self, place: Place, creator: object) -> None:
        with self.lock:
            if place.edition == self._edition:
                place.edition = self._edition = self._edition + 1
                self._shared, place.bookmarked = copy.copy(place), True
            elif isinstance(creator, asyncio.Task):  # `wait_for` may have read in another
                self._own[creator] = place


class Loop(Generic[Item]):
    """One reader of a stream, for `for` and `async for`. It gets everything, whoever else reads.

    A read that is cancelled, interrupted or timed out loses nothing.
    """

    def __init__(
        self,
        place: Place,
        take: Callable[[Place], Item | None],
        listeners: Listeners,
        bookmarks: Bookmarks | None = None,
    ) -> None:
        self._place, self._take, self._bookmarks, self._moved = place, take, bookmarks, False
        self._lock = bookmarks.lock if bookmarks else threading.RLock()
        self._listeners, self._creator = listeners, weakref.ref(_owner())

    def _poll(self, end: type[Exception]) -> Item | None:
        place, runtime = self._place, self._place.runtime
        with self._lock:
            before = place.chunks_taken
            item = self._take(place)
            moved = item is not None or place.chunks_taken > before
            if self._bookmarks and (moved or place.finished):
                self._bookmarks.moved(place)
            # A loop that ran to the end leaves the whole stream to one that starts late.
            self._moved = item is not None or ((moved or self._moved) and not place.finished)
        if item is None and place.finished:
            if runtime.errors and not place.raised and not runtime.closed_with_error:
                place.raised = runtime.error_raised = True
                raise runtime.errors[0]
            raise end
        return item

    def read(self, timeout: float | None = None) -> Item:
        """The next one. TimeoutError after `timeout` seconds, and StopIteration at the end."""
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        try:
            with self._listeners.borrow() as listener:
                while (item := self._poll(StopIteration)) is None:
                    if (left := deadline - time.monotonic()) <= 0:
                        raise TimeoutError(f"nothing came within {timeout:g} s")
                    listener.wait(min(left, LULL))
        except BaseException:
            self.close()  # its traceback may keep the loop alive for long
            raise
        return item

    def __iter__(self) -> "Loop[Item]":
        return self

    def __next__(self) -> Item:
        return self.read()

    def __aiter__(self) -> "Loop[Item]":
        return self

    async def __anext__(self) -> Item:
        try:
            with self._listeners.borrow() as listener:
                while (item := self._poll(StopAsyncIteration)) is None:
                    await listener.wait_async(LULL)
        except BaseException:
            self.close()
            raise
        return item

    def close(self) -> None:
        """Let the stream's next loop go on from here. Dropping the loop does the same."""
        if self._moved and self._bookmarks:
            self._moved = False
            self._bookmarks.leave(self._place, self._creator())

    async def aclose(self) -> None:
        self.close()

    __del__ = close
