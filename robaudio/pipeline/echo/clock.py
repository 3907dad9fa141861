"""How late the echo is, to a fraction of a sample, and how fast that drifts.

A Kalman filter of those two numbers. The longer the robot has been silent, the more it believes the
next sentence, and that sentence in turn tells it the drift precisely.
"""

import math

import numpy as np

from robaudio.compiled.arithmetic import clip, single
from robaudio.compiled.jit import kernel
from robaudio.compiled.structs import Floats, Struct, array
from robaudio.core.constants import BINS
from robaudio.pipeline.echo.blocks import BLOCK

REACH = 12  # samples on each side, of the fractional delay
_LONGEST_DELAY = 120_000.0  # samples: 7.5 s
_CLOCK_BINS = 160
_PPM = 1e-6 * BLOCK  # as samples in a block
_MOST_DRIFT, _USUAL_DRIFT = 500 * _PPM, 60 * _PPM
_LEAST_DRIFT = 4 * _PPM  # a smaller estimate is taken for noise
_MOST_DOUBT, _LEAST_NOISE = 4.0, 1e-3  # samples²: of the delay, and of one measurement
_DELAY_WANDERING, _DRIFT_WANDERING = 2e-5, 3e-10  # variances gained in a block
_HALF_TRUSTED = 30.0  # information, 1/samples²
_ABSORBED_WEIGHT = 6.0  # the path's first partition shows only a part of what the whole absorbs


class Clock(Struct):
    delay: np.float64  # samples
    drift: float  # samples in a block
    delay_variance: float
    covariance: float
    drift_variance: float
    taps: Floats = array(2 * REACH)


@kernel
def set_delay(clock: Clock, delay: np.float64) -> None:
    clock.delay, clock.delay_variance, clock.covariance = delay, 0.1, 0.0
    if clock.drift_variance == 0:
        clock.drift_variance = _USUAL_DRIFT * _USUAL_DRIFT


@kernel
def design_delay(clock: Clock) -> int:
    """A windowed sinc, shorter where the delay leaves no look-ahead; returns its reach."""
    whole = int(clock.delay)
    reach, fraction, total = min(REACH, whole + 1), np.float32(clock.delay - whole), 0.0
    for j in range(2 * reach):
        angle = math.pi * (single(j - reach) + fraction) + 1e-9
        clock.taps[j] = math.sin(angle) / angle * (1.0 + math.cos(angle / single(reach)))
        total += clock.taps[j]
    for j in range(2 * reach):
        clock.taps[j] /= total
    return reach


@kernel
def measure_lag(spectrum: Floats, change: Floats, weights: Floats) -> tuple[float, float]:
    """The delay δ for which `change` is nearest to −jωδ·spectrum, and its information."""
    slope, information = 0.0, 1e-12
    for k in range(_CLOCK_BINS):
        omega, real, imag = single(k) * (math.pi / single(BINS)), spectrum[0, k], spectrum[1, k]
        slope += weights[k] * omega * (change[0, k] * imag - change[1, k] * real)
        information += weights[k] * omega * omega * (real * real + imag * imag)
    return slope / information, information


@kernel
def learn_clock(clock: Clock, lag: float, information: float, absorbed: float) -> None:
    """The echo came `lag` samples after its estimate, and the path has moved by `absorbed`."""
    noise = 1.0 / information + _LEAST_NOISE
    gain = clock.delay_variance / (clock.delay_variance + noise)
    moved, slope = gain * clip(lag, -1.0, 1.0), clock.covariance / clock.delay_variance
    clock.delay += moved
    trust = information / (information + _HALF_TRUSTED)
    drift = clock.drift + slope * (moved + _ABSORBED_WEIGHT * trust * absorbed)
    clock.drift = clip(drift, -_MOST_DRIFT, _MOST_DRIFT)
    clock.drift_variance -= gain * slope * clock.covariance
    clock.covariance *= 1.0 - gain
    clock.delay_variance *= 1.0 - gain


@kernel
def run_clock(clock: Clock) -> None:
    """Once a block, silent or not."""
    drift = clock.drift if abs(clock.drift) > _LEAST_DRIFT else 0.0
    clock.delay = min(max(clock.delay + drift, 0.0), _LONGEST_DELAY)  # type: ignore[assignment]
    if clock.delay_variance < _MOST_DOUBT:
        clock.delay_variance += 2.0 * clock.covariance + clock.drift_variance + _DELAY_WANDERING
        clock.covariance += clock.drift_variance
        clock.drift_variance += _DRIFT_WANDERING
