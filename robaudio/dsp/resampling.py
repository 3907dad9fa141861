"""One polyphase resampler for arrays, files and live audio, with a ratio that can follow drift.

Output sample k lies at input time k·rate_in/rate_out exactly, on every lane: the resampler waits
for its look-ahead instead of shifting the signal.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from robaudio.compiled.arithmetic import clip, single
from robaudio.compiled.jit import kernel
from robaudio.compiled.structs import Doubles, Floats, Integers, Struct, array

MOST_LANES = 8
LOUDEST_SAMPLE = 64.0  # beyond it a sample is damage, and would poison running averages

_CROSSINGS = 32  # of the sinc on each side, at the lower rate: 2 ms at 16 kHz
_KAISER_BETA = 8.0  # 80 dB of stop band
_CUTOFF = 0.96  # of the lower Nyquist frequency
_PHASES = 256  # for each sample of the lower rate, interpolated linearly
_STEEPEST_RATIO = 24  # 192 kHz to 8 kHz
_MOST_TAPS = 2 * _CROSSINGS * _STEEPEST_RATIO
_CLOCK_BITS = 24


class Resampler(Struct):
    lanes: int
    channels: Integers = array(MOST_LANES)  # the source column of each lane; -1 for silence
    look_ahead: int  # input samples; 0 when samples are only copied
    phases: int
    # Time is kept in integers, so that it is exact for ever at a fixed ratio.
    input_period: int
    nominal_period: int
    output_period: int
    clock: int  # the next output's time, past the centre of the history
    head: int
    history: Floats = array(MOST_LANES, 2 * _MOST_TAPS)  # written twice, so any span is whole
    table: Floats = array(2 * _CROSSINGS * _PHASES + 3 * _MOST_TAPS)  # (phases + 1, taps)
    taps: Floats = array(_MOST_TAPS)


def configure_resampler(
    resampler: Resampler,
    rate_in: int,
    rate_out: int,
    channels: Sequence[int],
    drifts: bool = False,
) -> None:
    """Prepare a zeroed resampler. Equal rates are only copied, unless the ratio `drifts`."""
    if not 0 < rate_in <= _STEEPEST_RATIO * rate_out:
        raise ValueError(f"cannot resample from {rate_in} Hz to {rate_out} Hz")
    resampler.lanes = len(channels)
    resampler.channels[: len(channels)] = channels
    resampler.input_period = int(rate_out) << _CLOCK_BITS
    resampler.nominal_period = resampler.output_period = int(rate_in) << _CLOCK_BITS
    if rate_in == rate_out and not drifts:
        return
    table = _sinc_table(min(1.0, rate_out / rate_in))
    resampler.phases, resampler.look_ahead = len(table) - 1, table.shape[1] // 2
    resampler.clock = (resampler.look_ahead + 1) * resampler.input_period
    resampler.table[: table.size] = table.ravel()


@functools.lru_cache(8)  # one takes as long as enhancing a third of a second
def _sinc_table(bandwidth: float) -> Doubles:
    """(phases + 1, taps), for a share of the input's band."""
    half, phases = math.ceil(_CROSSINGS / bandwidth), math.floor(_PHASES * bandwidth)
    offsets = np.arange(1 - half, half + 1) - np.arange(phases + 1)[:, None] / phases
    taper = np.i0(_KAISER_BETA * np.sqrt(1 - (offsets / half) ** 2))
    table = np.sinc(_CUTOFF * bandwidth * offsets) * taper
    return table / table.sum(axis=1, keepdims=True)


def response(rate_in: int, rate_out: int, frequencies: Doubles) -> Doubles:
    """The gain at these frequencies, in Hz, between two different rates."""
    taps = _sinc_table(min(1.0, rate_out / rate_in))[0]
    delays = (np.arange(len(taps)) + 1 - len(taps) // 2) / rate_in
    return np.cos(2 * np.pi * np.outer(frequencies, delays)) @ taps


def new_resampler(
    rate_in: int, rate_out: int, channels: Sequence[int], drifts: bool = False
) -> Resampler:
    resampler = Resampler()
    configure_resampler(resampler, rate_in, rate_out, channels, drifts)
    return resampler


@kernel
def set_drift(resampler: Resampler, ratio: np.float64) -> None:
    """Consume `ratio` times the nominal input for each output; needs `drifts=True`."""
    resampler.output_period = int(resampler.nominal_period * ratio)


@kernel
def _clean(source: Floats, position: int, channel: int) -> float:
    sample = source[position, channel] if channel >= 0 else 0.0
    audible = 1e-20 < abs(sample) < math.inf  # neither NaN, infinite nor nearly denormal
    return clip(sample, -LOUDEST_SAMPLE, LOUDEST_SAMPLE) if audible else 0.0


@kernel
def _interpolate(resampler: Resampler, target: Floats, filled: int) -> None:
    n_taps = 2 * resampler.look_ahead
    phase, remainder = divmod(resampler.clock * resampler.phases, resampler.input_period)
    fraction = single(remainder) / single(resampler.input_period)
    before, after = resampler.table[phase * n_taps :], resampler.table[(phase + 1) * n_taps :]
    for n in range(n_taps):
        resampler.taps[n] = before[n] + fraction * (after[n] - before[n])
    for lane in range(resampler.lanes):
        span, total = resampler.history[lane][resampler.head :], 0.0
        for n in range(n_taps):
            total += resampler.taps[n] * span[n]
        target[lane, filled] = total


@kernel
def resample(
    resampler: Resampler, source: Floats, position: int, target: Floats, filled: int, wanted: int
) -> tuple[int, int]:
    """Read source (samples, channels) from `position`; write target (lanes, samples) from `filled`.

    Stops when the source is used up or `wanted` is reached, and returns the new (position, filled).
    NaN and infinite samples count as zero.
    """
    n_taps = 2 * resampler.look_ahead
    if n_taps == 0:
        count = min(len(source) - position, wanted - filled)
        for lane in range(resampler.lanes):
            channel, copy = resampler.channels[lane], target[lane][filled:]
            for n in range(count):
                copy[n] = _clean(source, position + n, channel)
        return position + count, filled + count

    while filled < wanted:
        if resampler.clock < resampler.input_period:
            _interpolate(resampler, target, filled)
            resampler.clock += resampler.output_period
            filled += 1
        elif position < len(source):
            head = resampler.head
            for lane in range(resampler.lanes):
                sample = _clean(source, position, resampler.channels[lane])
                resampler.history[lane, head] = resampler.history[lane, head + n_taps] = sample
            resampler.head = head + 1 if head + 1 < n_taps else 0
            resampler.clock -= resampler.input_period
            position += 1
        else:
            break
    return position, filled


def resample_array(audio: NDArray[np.floating], rate_in: int, rate_out: int) -> Floats:
    """Resample (samples) or (samples, channels) to round(samples·rate_out/rate_in), aligned."""
    if audio.ndim == 2:
        return np.stack([resample_array(lane, rate_in, rate_out) for lane in audio.T], axis=1)
    resampler = new_resampler(rate_in, rate_out, [0])
    padded = np.pad(audio.astype(np.float32), (0, resampler.look_ahead + 1))
    target = np.empty((1, round(len(audio) * rate_out / rate_in)), np.float32)
    resample(resampler, padded[:, None], 0, target, 0, target.shape[1])
    return target[0]
