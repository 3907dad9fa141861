"""Carrying audio between devices whose clocks differ, at a steady delay.

Each buffer ties its frames to the system's clock, so a moment is a place on any output's timeline.
A small error in that place is steered out by the resampler's ratio, a large one by a jump.
The delay is a margin for the lateness that has been measured.
"""

from typing import Any

import numpy as np

from robaudio.compiled.arithmetic import single
from robaudio.compiled.atomics import load_acquire, store_release, store_shared
from robaudio.compiled.jit import inline, kernel
from robaudio.compiled.structs import Floats, Struct, array
from robaudio.dsp.resampling import Resampler, configure_resampler, resample, set_drift
from robaudio.live.realtime.device_buffer import (
    LARGEST_DRIFT,
    DeviceBuffer,
    SharedBuffer,
    device_buffer_at,
)
from robaudio.live.realtime.jitter import Jitter, follow_jitter

LONGEST_BLOCK = 2048  # frames: 8 ms at 192 kHz fit

HEADROOM = 0.0025  # s of margin beyond the lateness, for the slack and for drift

_SLIP = 0.03  # s of error beyond which to jump
_UNSURE = 0.5  # s after a jump in which clocks are still being learnt
_UNSURE_SLIP, _OPENING_SLIP = 0.004, 0.001  # s: then, and while the sound fades in
# Each is the s of error to ignore, so that devices on one clock stay sample for sample, and the s
# in which the rest settles: slow, so that jitter does not become pitch, or a wavering echo path.
_PLAYING, _READING = (0.0015, 10.0), (0.004, 40.0)
_OPENING, _FADE = 0.4, 0.01  # s
_LONGEST_LEAD = 1.5  # s; an output that is further behind has stalled


class Playout(Struct):
    """Follows an output's timeline, to write on it or to read back what was played."""

    device_buffer: int  # its address; 0 until attached
    position: int  # the next frame
    on_track: bool
    opening: float  # two fades from 0 to 1: at the start, and after each jump
    fade: float
    dropped: np.float64  # s
    dropped_at: np.float64  # clock time, likewise the next
    sure_from: np.float64
    headroom: float  # s
    margin: float  # s from when audio could be ready until it is fetched, with resampling
    jitter: Jitter
    rate_in: int
    resampler: Resampler
    frames: Floats = array(1, LONGEST_BLOCK)


def attach(
    playout: Playout,
    device_buffer: SharedBuffer,
    rate_in: int,
    rate_out: int,
    headroom: float = HEADROOM,
) -> None:
    """Safe while the hop loop runs, once."""
    playout.rate_in, playout.headroom = rate_in, headroom
    configure_resampler(playout.resampler, rate_in, rate_out, [0], drifts=True)
    store_shared(playout, "device_buffer", device_buffer.address)


@inline
def _trim(error: float, slack: float, settling: float) -> Any:
    excess = error - min(max(error, -slack), slack)
    return min(max(excess / settling, -LARGEST_DRIFT), LARGEST_DRIFT)


@inline
def _can_steer(playout: Playout, error: float, time: np.float64) -> bool:
    if abs(error) >= _SLIP:
        playout.sure_from = time + _UNSURE
    return abs(error) < (_SLIP if time >= playout.sure_from else _UNSURE_SLIP)


@inline
def _drop(playout: Playout, seconds: float, time: np.float64) -> None:
    if playout.opening >= 1 and seconds > 0:
        playout.dropped, playout.dropped_at = playout.dropped + seconds, time


@inline
def _realign(
    playout: Playout, device_buffer: DeviceBuffer, moved: int, wanted: int, time: np.float64
) -> None:
    """Take back what is queued past `wanted`, and go on from there if it is still to come."""
    playout.on_track = moved <= wanted <= moved + _LONGEST_LEAD * device_buffer.rate
    resume = wanted if playout.on_track else moved
    for frame in range(resume, playout.position):
        device_buffer.samples[frame % device_buffer.capacity] = 0.0
    _drop(playout, (playout.position - resume) / device_buffer.rate, time)
    playout.position, playout.fade = resume, 0.0


@kernel
def play_out(playout: Playout, samples: Floats, ready: np.float64, time: np.float64) -> None:
    """Add (samples, 1) to the timeline. They could have come at clock time `ready`."""
    address = load_acquire(playout, "device_buffer")
    device_buffer = device_buffer_at(address)
    moved = load_acquire(device_buffer, "moved") if address else 0
    if moved == 0:
        return
    seconds = single(len(samples) / playout.rate_in)
    allowed = follow_jitter(playout.jitter, single(time - ready), seconds, device_buffer.patience)
    due = ready + allowed + playout.headroom
    playout.margin = single(due - ready + playout.resampler.look_ahead / playout.rate_in)
    wanted = int((due - device_buffer.pace.origin) * device_buffer.rate)
    error = (playout.position - wanted) / device_buffer.rate
    lead = (playout.position - moved) / device_buffer.rate
    near = _can_steer(playout, error, due) and (playout.opening >= 1 or abs(error) < _OPENING_SLIP)
    if near and playout.on_track and 0 <= lead <= _LONGEST_LEAD:
        set_drift(playout.resampler, 1 + _trim(error, _PLAYING[0], _PLAYING[1]))
    else:
        _realign(playout, device_buffer, moved, wanted, time)
    if not playout.on_track:
        _drop(playout, seconds, time)
        store_release(device_buffer, "fed", 0)
        return
    start: Any = np.int64(0)  # a literal 0 would compile `resample` once more
    used = start
    while used < len(samples):
        frames = playout.frames[:]
        used, made = resample(playout.resampler, samples, used, frames, start, frames.shape[1])
        for n in range(made):
            playout.opening = min(playout.opening + 1 / (_OPENING * device_buffer.rate), 1.0)
            playout.fade = min(playout.fade + 1 / (_FADE * device_buffer.rate), 1.0)
            gain = playout.opening * playout.fade
            device_buffer.samples[(playout.position + n) % device_buffer.capacity] += (
                gain * frames[0, n]
            )
        playout.position += made
    store_release(device_buffer, "fed", playout.position)


@kernel
def read_back(playout: Playout, count: int, due: np.float64) -> int:
    """Put `count` samples from clock time `due` on into `frames`; return 0 without an output."""
    address = load_acquire(playout, "device_buffer")
    device_buffer, frames = device_buffer_at(address), playout.frames[:]
    if address == 0 or load_acquire(device_buffer, "moved") == 0:
        return 0
    wanted = max(int((due - device_buffer.pace.origin) * device_buffer.rate), 0)
    error = (playout.position - wanted) / device_buffer.rate
    if _can_steer(playout, error, due):
        set_drift(playout.resampler, 1 - _trim(error, _READING[0], _READING[1]))
    else:
        playout.position = wanted
    timeline = device_buffer.samples[: device_buffer.capacity].reshape(
        (device_buffer.capacity, np.int64(1))
    )
    made: Any = np.int64(0)
    while made < count:
        start = playout.position % device_buffer.capacity
        end, made = resample(playout.resampler, timeline, start, frames, made, count)
        playout.position += end - start
    return count
