"""What stands between the cleaned audio and a loudspeaker: a peak limiter and a howl stopper."""

from robaudio.compiled.jit import inline
from robaudio.compiled.structs import Floats, Struct

CEILING = 0.89  # -1 dBFS

_RELEASE, _GLIDE = 0.2, 0.02  # s: of the limiter, and of the volume
_SPANS = 64  # a second; half a span's swing is its level, which leaves out DC
_WINDOW = 16  # spans: longer than a trip round the loop, and than a syllable
_LOUD = 0.02  # -34 dBFS; a window that never falls below it is a sustained sound
_GROWTH = 1.06  # 0.5 dB from one window to the next
_ALERT = 20  # windows after a howl in which any sustained sound counts as one
_RECOVERY = 1.003  # for each window: 0.1 dB a second
_LOWEST_VOLUME = 0.01


class Guard(Struct):
    release: float  # for each sample, likewise the next
    glide: float
    span: int  # samples
    volume: float  # 1 until it howls
    applied: float
    envelope: float
    count: int  # samples
    highest: float  # of this span
    lowest: float
    floor: float  # the lowest level in this window
    last_floor: float
    limited: int  # spans of this window at the ceiling
    rising: int  # windows in a row, likewise the next
    pinned: int
    alert: int


def configure_guard(guard: Guard, rate: int) -> None:
    guard.release, guard.glide = 1 - 1 / (_RELEASE * rate), 1 / (_GLIDE * rate)
    guard.span = rate // _SPANS
    guard.volume = guard.applied = guard.floor = 1.0


@inline
def _judge(guard: Guard) -> None:
    """A howl swells without a pause, or stays at the ceiling. A steady tone does neither."""
    sustained = guard.floor > _LOUD
    guard.rising = guard.rising + 1 if guard.floor > _GROWTH * guard.last_floor else 0
    guard.pinned = guard.pinned + 1 if 2 * guard.limited >= _WINDOW else 0
    fading = _GROWTH * guard.floor < guard.last_floor
    if guard.pinned >= 2 or (sustained and (guard.rising >= 5 or (guard.alert and not fading))):
        guard.volume, guard.alert = max(0.5 * guard.volume, _LOWEST_VOLUME), _ALERT
    elif guard.alert:
        guard.alert -= 1
    else:
        guard.volume = min(_RECOVERY * guard.volume, 1.0)
    guard.last_floor, guard.floor, guard.limited = guard.floor, 1.0, 0


@inline
def protect(guard: Guard, samples: Floats) -> None:
    """Limit `samples` in place, and turn them down while they howl."""
    for n in range(len(samples)):
        guard.highest, guard.lowest = max(guard.highest, samples[n]), min(guard.lowest, samples[n])
        guard.envelope = max(abs(samples[n]), guard.release * guard.envelope, CEILING)
        guard.applied += guard.glide * (guard.volume - guard.applied)
        samples[n] *= guard.applied * CEILING / guard.envelope
        guard.count += 1
        if guard.count % guard.span == 0:
            level = 0.5 * (guard.highest - guard.lowest)
            guard.floor = min(guard.floor, level)
            guard.limited += level > CEILING
            guard.highest, guard.lowest = -1.0, 1.0
            if guard.count % (guard.span * _WINDOW) == 0:
                _judge(guard)
