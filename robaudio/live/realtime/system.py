"""The little that kernels need from the operating system: a clock, and a way to sleep and wake."""

import os
import time
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robaudio.compiled.jit import c_function, inline, intrinsic, kernel
from robaudio.compiled.structs import Struct, array, pointer_cast

_POLLIN = 1
_read = c_function("read", "intp(intc, uintp, uintp)")
write = c_function("write", "intp(intc, uintp, uintp)")
_poll = c_function("poll", "intc(uintp, ulong, intc)")


def clock_time() -> float:
    """Seconds on the clock that `now` reads inside kernels. All processes share it."""
    return time.clock_gettime(time.CLOCK_MONOTONIC)


@intrinsic
def now() -> Any:
    """`clock_time`, as a float64."""


@intrinsic
def call_at(address: int, *arguments: int) -> Any:
    """Call the C function at an address with six integers, of which it may ignore the last ones."""


class Wakeup(Struct):
    """A pipe that never blocks its writer, so that a callback can wake a kernel."""

    write_end: int  # the writing end; 0 until opened
    request: NDArray[np.int32] = array(2)  # struct pollfd: the reading end, and POLLIN
    drain: NDArray[np.uint8] = array(256)


wakeup_at = pointer_cast(Wakeup)


def open_wakeup(wakeup: Wakeup, owner: object) -> None:
    """It stays open while `owner` lives, so that no thread can meet a reused descriptor."""
    reader, wakeup.write_end = os.pipe()
    wakeup.request[:] = reader, _POLLIN
    for descriptor in (reader, int(wakeup.write_end)):
        os.set_blocking(descriptor, False)
        weakref.finalize(owner, os.close, descriptor).atexit = False


@inline
def wake(write_end: int, any_address: int) -> None:
    if write_end > 0:
        write(write_end, any_address, 1)


@inline
def await_wakeup(wakeup: Wakeup, milliseconds: int) -> None:
    _poll(wakeup.request.ctypes.data, 1, milliseconds)
    _read(wakeup.request[0], wakeup.drain.ctypes.data, len(wakeup.drain))


@kernel
def await_wakeup_at(address: int, milliseconds: int) -> None:
    await_wakeup(wakeup_at(address), milliseconds)


@inline
def sleep(milliseconds: int) -> None:
    _poll(0, 0, milliseconds)
