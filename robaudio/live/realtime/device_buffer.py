"""A device's samples and clock in shared memory, and how its callback moves them.

An input buffer is a ring that the callback fills. An output buffer is a timeline: writers add their
samples where they want them played, and the callback plays whatever is there and erases behind
itself. Late audio therefore never queues up.
"""

import math
import mmap
import os
import tempfile
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robaudio.compiled.atomics import load_acquire, store_release
from robaudio.compiled.jit import inline, kernel
from robaudio.compiled.structs import Doubles, Floats, Struct, address_of, array, pointer_cast
from robaudio.core.constants import HOP, RATE
from robaudio.live.realtime.ring import MOST_SLOTS, Ring, publish
from robaudio.live.realtime.system import wake

CAPACITY = 64  # s
HISTORY = 4  # s of played audio that an output buffer keeps, for the echo reference
LARGEST_DRIFT = 5e-4  # between a device's clock and the system's

_MOST_SAMPLES = 2**26  # address space only: memory is used up to the capacity
_MOST_STAGED = 2**17  # a block of 64 channels at 192 kHz fits
_WINDOW = 0.3  # s in which some callback comes on time, however they bunch
# A device that starts fills its buffer at once, and seems early. Short windows then set its clock.
_FIRST_WINDOWS, _FIRST_WINDOW = 4, 0.06
_UNMUTING = 0.15  # s in which a device may still deliver what it caught while muted
# Lasting lateness moves the pace soon, but is called a loss only when no buffer could explain it.
_PACE_STEP, _LOSS_STEP = 0.02, 0.1  # s


class Clock(Struct):
    origin: np.float64  # a callback on time that leaves `moved` at n comes at origin + n / rate
    window_origin: np.float64
    window_end: np.float64
    learning: int  # windows still to come that set the origin outright


class DeviceBuffer(Struct):
    is_input: bool
    muted: bool
    interrupted: bool  # set while no callback runs: time has passed without samples
    rate: int
    n_channels: int  # of the device; an output's timeline is mono
    block: int  # frames in each callback
    capacity: int  # frames
    wakeup_fd: int  # of the hop loop's wakeup; 0 for none
    moved: int  # frames that the callback has taken or given
    lost: int  # frames that an input has missed
    silent_until: int
    fed: int  # the frame up to which live audio has been added to an output; 0 while none is
    patience: float  # s past its time for which the callback can wait for more of that
    last_call: np.float64
    pace: Clock  # for placing audio in time
    tally: Clock  # for counting what was lost
    ring: Ring
    zeroed: NDArray[np.uint8] = array(MOST_SLOTS)  # for each of its slots: by muting
    calls: Doubles = array(MOST_SLOTS)  # for each of them: when it left or reached the device
    staging: Floats = array(_MOST_STAGED)  # for a sound server, whose pieces are no blocks
    samples: Floats = array(_MOST_SAMPLES)


device_buffer_at = pointer_cast(DeviceBuffer)


def block_time(hop: int = HOP) -> float:
    """Seconds between a device's callbacks: at most 8 ms, and never more than a hop."""
    return min(hop / RATE, 0.008)


class SharedBuffer:
    """A buffer, and the unnamed file through which a device's process reaches it."""

    def __init__(self) -> None:
        self.file = _memory_file()
        weakref.finalize(self, self.file.close)
        self.file.truncate(DeviceBuffer.dtype.itemsize)
        memory = mmap.mmap(self.file.fileno(), DeviceBuffer.dtype.itemsize)
        self.state: DeviceBuffer = np.frombuffer(memory, DeviceBuffer.dtype)[0]
        self.address = address_of(self.state)
        self.rate = 0

    def configure(self, is_input: bool, rate: int, n_channels: int, period: float) -> None:
        """Once, when the device's format is known. `period` is the seconds in a block."""
        self.rate, self.n_channels, self.block = rate, n_channels, round(rate * period)
        width = n_channels if is_input else 1
        slots = min(MOST_SLOTS, CAPACITY * rate // self.block, _MOST_SAMPLES // self.block // width)
        device_buffer = self.state
        device_buffer.is_input, device_buffer.rate, device_buffer.n_channels = (
            is_input,
            rate,
            n_channels,
        )
        device_buffer.block, device_buffer.capacity = self.block, slots * self.block
        device_buffer.ring.slots, device_buffer.ring.step = slots, self.block
        for clock in (device_buffer.pace, device_buffer.tally):
            clock.origin = clock.window_origin = np.float64(math.inf)
        device_buffer.pace.learning = _FIRST_WINDOWS
        self.blocks = device_buffer.samples[: device_buffer.capacity * width].reshape(
            slots, self.block, width
        )
        self.blocks.fill(0)  # takes the page faults now, not in the callback

    @property
    def position(self) -> float:
        """Seconds that an input has covered, gaps included."""
        return int(self.state.moved + self.state.lost) / self.rate


def _memory_file() -> Any:
    if hasattr(os, "memfd_create"):
        return os.fdopen(os.memfd_create("robaudio"), "r+b")
    return tempfile.TemporaryFile()


@inline
def _follow(clock: Clock, origin: np.float64, time: np.float64, step: float, least: float) -> Any:
    """Take in one callback's origin, and return the seconds by which the clock has stepped.

    Callbacks come late and in bunches but never early, so the origin is a running minimum. It
    steps if a whole window is late by over `step`, or at once if `least` is known to be missing.
    """
    clock.window_origin = min(clock.window_origin, origin)
    missing: Any = np.float64(0)
    if least > 0:
        missing = max(origin - clock.origin, least)
    elif time >= clock.window_end:
        rise = clock.window_origin - clock.origin
        if clock.learning:
            clock.origin, clock.learning = clock.window_origin, clock.learning - 1
        elif rise > step:
            missing = rise
        else:
            clock.origin += min(max(rise, 0.0), LARGEST_DRIFT * _WINDOW)
    if missing > 0 or time >= clock.window_end:
        window = _FIRST_WINDOW if clock.learning else _WINDOW
        clock.window_origin, clock.window_end = origin, time + window
    clock.origin = min(clock.origin + missing, origin)
    return missing


@inline
def keep_time(device_buffer: DeviceBuffer, time: np.float64, flagged: bool) -> Any:
    """Note the callback for one more block, and return the seconds that went missing before it."""
    origin = time - (device_buffer.moved + device_buffer.block) / device_buffer.rate
    broken = (flagged and device_buffer.moved > 0) or device_buffer.interrupted
    least = broken * device_buffer.block / device_buffer.rate
    device_buffer.interrupted, device_buffer.last_call = False, time
    if broken and not device_buffer.is_input:
        device_buffer.pace.learning = _FIRST_WINDOWS
    _follow(device_buffer.pace, origin, time, _PACE_STEP, least)
    return _follow(device_buffer.tally, origin, time, _LOSS_STEP, least)


@inline
def receive(device_buffer: DeviceBuffer, block: Any, time: np.float64, overflowed: bool) -> None:
    """Store one block that arrived at `time`: interleaved samples, as an array or a pointer."""
    device_buffer.lost += int(keep_time(device_buffer, time, overflowed) * device_buffer.rate)
    if device_buffer.muted:
        device_buffer.silent_until = device_buffer.moved + int(_UNMUTING * device_buffer.rate)
    audible = device_buffer.moved >= device_buffer.silent_until
    slot = device_buffer.samples[
        device_buffer.moved % device_buffer.capacity * device_buffer.n_channels :
    ]
    for n in range(device_buffer.block * device_buffer.n_channels):
        slot[n] = block[n] if audible else 0.0
    device_buffer.zeroed[device_buffer.ring.count % device_buffer.ring.slots] = not audible
    device_buffer.calls[device_buffer.ring.count % device_buffer.ring.slots] = time
    publish(device_buffer.ring, device_buffer.moved + device_buffer.lost)
    store_release(device_buffer, "moved", device_buffer.moved + device_buffer.block)


@inline
def awaits_audio(device_buffer: DeviceBuffer, time: np.float64) -> bool:
    """Whether live audio has yet to fill an output's next block, and there is time to wait."""
    end, pace = device_buffer.moved + device_buffer.block, device_buffer.pace
    short = max(device_buffer.moved, 1) <= load_acquire(device_buffer, "fed") < end
    if not (short and time < pace.origin + end / device_buffer.rate + device_buffer.patience):
        return False
    if not pace.learning:  # the wait delays the next callbacks, which is not the device's drift
        pace.window_end = time + _WINDOW
    return True


@inline
def transmit(device_buffer: DeviceBuffer, block: Any, time: np.float64) -> None:
    """Fill one block of interleaved samples at `time`, after `keep_time` for the request."""
    device_buffer.calls[device_buffer.moved % device_buffer.capacity // device_buffer.block] = time
    due = device_buffer.samples[device_buffer.moved % device_buffer.capacity :]
    oldest = (
        device_buffer.moved
        + device_buffer.capacity
        - HISTORY * device_buffer.rate // device_buffer.block * device_buffer.block
    )
    expired = device_buffer.samples[oldest % device_buffer.capacity :]
    for n in range(device_buffer.block):
        expired[n] = 0.0
        for channel in range(device_buffer.n_channels):
            block[n * device_buffer.n_channels + channel] = min(max(due[n], -1.0), 1.0)
    store_release(device_buffer, "moved", device_buffer.moved + device_buffer.block)


@kernel
def exchange(address: int, audio: Floats, time: np.float64, flagged: bool) -> int:
    """Act as the device: deliver or fetch whole blocks, interleaved, all at `time`.

    Returns the number of samples, which is less where an output's callback would wait.
    """
    device_buffer = device_buffer_at(address)
    for start in range(0, len(audio), device_buffer.block * device_buffer.n_channels):
        if device_buffer.is_input:
            receive(device_buffer, audio[start:], time, flagged and start == 0)
        elif awaits_audio(device_buffer, time):
            return start
        else:
            keep_time(device_buffer, time, flagged and start == 0)
            transmit(device_buffer, audio[start:], time)
    wake(device_buffer.wakeup_fd, address)
    return len(audio)
