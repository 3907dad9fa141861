"""A power that what is left of the echo seldom passes, in each bin.

It is the sum of the filter's own doubt, the reverberation that outlasts the filter, and two parts
that are learned in bands: a leak, which has the echo's own spectrum, and distortion, which has not.
"""

from robaudio.compiled.arithmetic import TINY_POWER, clip, follow, single
from robaudio.compiled.jit import kernel
from robaudio.compiled.structs import Floats, Struct, array
from robaudio.core.constants import BINS
from robaudio.pipeline.echo.blocks import EMPHASIS_GAINS
from robaudio.pipeline.echo.path import PARTITIONS, Path, slot_of

_BANDS, _BAND_BINS = 16, 16
_DISTORTION_QUANTILE = 0.05  # share of a loud frame's bins that may pass the distortion's estimate
_UNTRIED_DISTORTION = 0.01  # assumed when the reference is louder than it has been
_LEAK_QUANTILE = 0.15  # the same, of the bins in which the echo is strong
_LEAST_LEAK, _MOST_LEAK = 0.003, 0.1
_HEADROOM = 4.0  # over those two quantiles


class Bound(Struct):
    peak: float  # of the reference, when it last rose
    loudness: float  # of the echo, fading fast
    loudest: float
    distortion: Floats = array(_BANDS)  # over `loudness`
    leak: Floats = array(_BANDS)  # over the echo's power
    deemphasis: Floats = array(BINS)  # of power
    tilt: Floats = array(BINS)  # weights of `loudness`
    doubt: Floats = array(BINS)  # these three are powers in the frame of the last tick
    earlier_echo: Floats = array(BINS)
    late: Floats = array(BINS)
    power: Floats = array(BINS)


def configure_bound(bound: Bound) -> None:
    bound.deemphasis[:], bound.tilt[:] = EMPHASIS_GAINS**-2, EMPHASIS_GAINS / BINS
    bound.leak[:] = _MOST_LEAK


@kernel
def estimate_bound(bound: Bound, path: Path, lead: int, echo: Floats, tick: bool) -> None:
    """`echo` is the power of the canceller's estimate."""
    loudness = 0.0
    for k in range(BINS):
        loudness += bound.tilt[k] * echo[k]
    loudness = max(loudness, 0.5 * bound.loudness, TINY_POWER)
    for band in range(_BANDS):
        leak = _HEADROOM * bound.leak[band]
        distortion = _HEADROOM * bound.distortion[band] * loudness
        for k in range(band * _BAND_BINS, (band + 1) * _BAND_BINS):
            doubt = path.doubt[k] + 2.0 * bound.doubt[k] + bound.late[k]
            leaked = leak * (echo[k] + 0.3 * bound.earlier_echo[k])
            bound.power[k] = doubt * bound.deemphasis[k] + leaked + distortion
    if not tick:
        return
    bound.loudness = loudness
    oldest, last = path.played[slot_of(path, PARTITIONS - 1)], path.responses[lead, PARTITIONS - 1]
    for k in range(BINS):
        played = oldest[0, k] * oldest[0, k] + oldest[1, k] * oldest[1, k]
        leaving = played * (last[0, k] * last[0, k] + last[1, k] * last[1, k])
        bound.late[k] = follow(bound.late[k], 4.0 * leaving, 0.25)
        bound.doubt[k], bound.earlier_echo[k] = path.doubt[k], echo[k]


@kernel
def learn_bound(bound: Bound, heard: Floats, floor: Floats, peak: float, alone: float) -> None:
    """Follow high quantiles in loud frames; upward only slowly, unless the robot is `alone`."""
    untried = peak > 1.15 * bound.peak
    bound.peak = peak if untried else min(peak, bound.peak)
    bound.loudest = max(0.995 * bound.loudest, bound.loudness)
    rate = 0.5 if bound.loudness > 0.1 * bound.loudest + TINY_POWER else 0.0
    rising, echo = 0.02 + 0.98 * alone, bound.earlier_echo
    for band in range(_BANDS):
        level, leak = bound.distortion[band], bound.leak[band]
        distorted, leaking = 0.0, 0.0
        for k in range(band * _BAND_BINS, (band + 1) * _BAND_BINS):
            known = 3.0 * floor[k] + bound.doubt[k] * bound.deemphasis[k]
            distorted += single(heard[k] > known + level * bound.loudness) - _DISTORTION_QUANTILE
            strong = single(echo[k] > 100.0 * (floor[k] + 0.1 * level * bound.loudness))
            leaking += strong * (single(heard[k] > leak * echo[k]) - _LEAK_QUANTILE)
        step = rate * distorted / single(_BAND_BINS)
        level *= 1.0 + min(step, step * rising)
        bound.distortion[band] = clip(level, _UNTRIED_DISTORTION if untried else 1e-5, 10.0)
        step = leaking / single(_BAND_BINS)
        bound.leak[band] = clip(leak * (1.0 + min(step, step * rising)), _LEAST_LEAK, _MOST_LEAK)
