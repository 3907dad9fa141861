"""Rings of time-stamped slots. The one writer never waits; each reader keeps its own place."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robaudio.compiled.atomics import shared_loader, store_release
from robaudio.compiled.jit import inline
from robaudio.compiled.structs import Integers, Struct, array

MOST_SLOTS = 16384
SAFETY_SLOTS = 64  # readers keep this far from where the writer is about to come round


class Ring(Struct):
    """The bookkeeping of a ring; its owner holds the slots' contents."""

    count: int  # slots ever published
    slots: int
    step: int  # samples in a slot
    starts: Integers = array(MOST_SLOTS)  # each slot's capture time in samples; a jump is a gap


@inline
def publish(ring: Ring, start: int) -> None:
    """Hand over slot `count % slots`, which the caller has filled."""
    ring.starts[ring.count % ring.slots] = start
    store_release(ring, "count", ring.count + 1)


class Cursor:
    """One reader's place in a ring whose slots are the rows of `contents`."""

    def __init__(self, ring: Ring, contents: NDArray[Any], backlog: float = math.inf) -> None:
        """It begins up to `backlog` slots before the newest."""
        self._row, self._dtype = contents.shape[1:], contents.dtype
        # As bytes: NumPy would copy records field by field, and its calls cost more than a hop.
        self._starts, self._bytes = ring.starts.data, contents.reshape(-1).view(np.uint8).data
        self._row_size = contents.strides[0]
        self._count = shared_loader(ring, "count")
        self._next = int(max(self._count() - backlog, 0))
        self._slots, self._step = int(ring.slots), int(ring.step)

    def take(self) -> list[tuple[int, NDArray[Any]]]:
        """Copies of all new slots, as gapless runs, each with the capture time of its start."""
        count = self._count()
        if count == self._next:
            return []
        first = max(self._next, count - self._slots + SAFETY_SLOTS)
        begin, size = first % self._slots, self._row_size
        end = min(begin + count - first, self._slots)
        data = bytearray(self._bytes[begin * size : end * size])
        starts = self._starts[begin:end].tolist()
        if wrapped := count - first - len(starts):
            data += self._bytes[: wrapped * size]
            starts += self._starts[:wrapped].tolist()
        overwritten, self._next = max(0, self._count() + 1 - self._slots - first), count
        contents = np.ndarray((len(starts), *self._row), self._dtype, data)
        runs, begin = [], overwritten
        for end in range(begin + 1, len(starts) + 1):
            if end == len(starts) or starts[end] != starts[end - 1] + self._step:
                runs.append((starts[begin], contents[begin:end]))
                begin = end
        return runs
