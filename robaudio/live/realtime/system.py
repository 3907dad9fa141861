"""The little that kernels need from the operating system: a clock, and a way to sleep and wake."""

import os
import time
import weakref
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic
from numpy.typing import NDArray

from robaudio.compiled.jit import inline, kernel
from robaudio.compiled.structs import Struct, array, pointer_cast

_POLLIN = 1
_read = types.ExternalFunction("read", types.intp(types.intc, types.uintp, types.uintp))
_write = types.ExternalFunction("write", types.intp(types.intc, types.uintp, types.uintp))
_poll = types.ExternalFunction("poll", types.intc(types.uintp, types.ulong, types.intc))


def clock_time() -> float:
    """Seconds on the clock that `now` reads inside kernels. All processes share it."""
    return time.clock_gettime(time.CLOCK_MONOTONIC)


@intrinsic
def now(_: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word, long, double = ir.IntType(32), ir.IntType(64), ir.DoubleType()
        timespec = cgutils.alloca_once(builder, ir.ArrayType(long, 2))
        prototype = ir.FunctionType(word, [word, timespec.type])
        function = cgutils.get_or_insert_function(builder.module, prototype, "clock_gettime")
        builder.call(function, [word(time.CLOCK_MONOTONIC), timespec])
        parts = cgutils.unpack_tuple(builder, builder.load(timespec), 2)
        seconds, nanoseconds = (builder.sitofp(part, double) for part in parts)
        return builder.fadd(seconds, builder.fmul(nanoseconds, double(1e-9)))

    return types.float64(), generate


class Wakeup(Struct):
    """A pipe that never blocks its writer, so that a callback can wake a kernel."""

    write_end: int  # the writing end; 0 until opened
    request: NDArray[np.int32] = array(2)  # struct pollfd: the reading end, and POLLIN
    drain: NDArray[np.uint8] = array(256)


_wakeup_at = pointer_cast(Wakeup)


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
        _write(write_end, any_address, 1)


@inline
def await_wakeup(wakeup: Wakeup, milliseconds: int) -> None:
    _poll(wakeup.request.ctypes.data, 1, milliseconds)
    _read(wakeup.request[0], wakeup.drain.ctypes.data, len(wakeup.drain))


@kernel
def await_wakeup_at(address: int, milliseconds: int) -> None:
    await_wakeup(_wakeup_at(address), milliseconds)


@inline
def sleep(milliseconds: int) -> None:
    _poll(0, 0, milliseconds)
