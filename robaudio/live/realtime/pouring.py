"""Writing each hop to a pipe as it is published. Python would cost more than the hop itself."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robaudio.compiled.arithmetic import clip
from robaudio.compiled.atomics import load_acquire
from robaudio.compiled.jit import inline, kernel
from robaudio.compiled.structs import Struct, address_of, array, pointer_cast
from robaudio.core.chunks import FULL_BAND_SOUNDS
from robaudio.core.constants import FULL_RATE, HOP, RATE
from robaudio.live.realtime.engine import Engine, engine_at
from robaudio.live.realtime.listeners import Listener
from robaudio.live.realtime.ring import SAFETY_SLOTS
from robaudio.live.realtime.system import await_wakeup, wakeup_at, write

_PATIENCE = 500  # ms


class _Pouring(Struct):
    engine: int  # an address, likewise the next
    wakeup: int
    descriptor: int
    last: int  # the capture time at which to stop, in samples
    next: int  # hop
    size: int  # bytes of `pcm16`, likewise the next
    written: int
    pcm16: NDArray[np.int16] = array(HOP * FULL_RATE // RATE)


_pouring_at = pointer_cast(_Pouring)


@inline
def _convert(pouring: _Pouring, engine: Engine, slot: int) -> None:
    ring, ratio = engine.ring, engine.output_rate // RATE
    wide = engine.full_band[slot * FULL_BAND_SOUNDS * ratio * ring.step :]
    speech = wide if ratio > 1 else engine.hops[slot].speech[:]
    length = ratio * min(max(pouring.last - ring.starts[slot], 0), ring.step)
    for n in range(length):
        pouring.pcm16[n] = round(clip(32768.0 * speech[n], -32768.0, 32767.0))
    pouring.size = 2 * length


@kernel
def pour(address: int) -> bool:
    """True at the stream's end; False if a hop could not be written whole."""
    if not address:
        return True
    pouring: Any = _pouring_at(address)
    engine = engine_at(pouring.engine)
    while True:
        finished = load_acquire(engine, "finished")
        count = load_acquire(engine.ring, "count")
        if pouring.next < count:
            pouring.next = max(pouring.next, count - engine.ring.slots + SAFETY_SLOTS) + 1
            _convert(pouring, engine, (pouring.next - 1) % engine.ring.slots)
            pouring.written = write(pouring.descriptor, pouring.pcm16.ctypes.data, pouring.size)
            if pouring.written < pouring.size:
                return False
        elif finished:
            return True
        else:
            await_wakeup(wakeup_at(pouring.wakeup), _PATIENCE)


def load_pouring() -> None:
    """Compile it, or take it from the cache, before any audio waits for that."""
    pour(0)


def pour_speech(
    engine: Engine, listener: Listener, duration: float | None, descriptor: int
) -> Iterator[bytes]:
    """Write s16le to the end. What the system refuses is yielded, for the caller to learn why."""
    pouring = _Pouring()
    pouring.engine, pouring.descriptor = address_of(engine), descriptor
    pouring.last = round(duration * RATE) if duration else 1 << 62
    with listener:
        pouring.wakeup = listener.address
        while not pour(address_of(pouring)):
            yield pouring.pcm16.view(np.uint8)[max(pouring.written, 0) : pouring.size].tobytes()
