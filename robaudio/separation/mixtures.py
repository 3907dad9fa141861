"""What every batch method takes, refuses and returns."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robaudio.compiled.structs import Doubles, Floats
from robaudio.core.samples import as_array
from robaudio.separation.limits import ChannelError, Limits

_CHUNK = 1 << 16  # samples that are widened to float64 at a time
_RANK_TOLERANCE = 1e-11  # of the channels' correlation matrix: 110 dB
_PCM16_STEP = 2.0**-15


@dataclass(frozen=True)
class Separation:
    """Separated sources, as the first channel holds them. With `rest`, they add up to it."""

    sources: Floats  # (samples, sources)
    unmixing: NDArray[Any]  # (sources, channels); by frequency, complex (bins, sources, channels)
    rest: Floats | None = None  # (samples,): what belongs to no source, if the method leaves any
    azimuths: tuple[float, ...] | None = None  # degrees, one for each source, if it finds them


def check_mixture(
    audio: ArrayLike, rate: int | None, limits: Limits
) -> tuple[NDArray[Any], Doubles, Doubles]:
    """Refuse what cannot be separated. Returns float samples, their mean and their covariance."""
    samples = as_array(audio)
    if samples.ndim not in (1, 2) or samples.dtype.kind not in "fi":
        raise ValueError("audio must be floats or signed integers, shaped (samples, channels)")
    limits.check(len(samples), samples.shape[1] if samples.ndim == 2 else 1, rate)
    if samples.dtype.kind == "i":
        samples = np.divide(samples, -float(np.iinfo(samples.dtype).min), dtype=np.float32)
    ones = np.ones(_CHUNK)
    with np.errstate(invalid="ignore"):
        mean: Any = sum(ones[: len(chunk)] @ chunk for chunk in chunks(samples)) / len(samples)
    if not np.isfinite(mean).all():
        raise ValueError("the input holds NaN or infinite samples: repair or cut them first")
    covariance: Any = sum(chunk.T @ chunk for chunk in chunks(samples, mean)) / len(samples)
    _check_rank(samples, covariance)
    return samples, mean, covariance


def chunks(
    samples: NDArray[Any], mean: Doubles | float = 0.0, size: int = _CHUNK
) -> Iterator[Doubles]:
    """Consecutive float64 pieces less their mean, so that long audio is never copied whole."""
    for start in range(0, len(samples), size):
        yield np.subtract(samples[start : start + size], mean, dtype=np.float64)


def _check_rank(samples: NDArray[Any], covariance: Doubles) -> None:
    levels = np.sqrt(covariance.diagonal())
    for channel in np.flatnonzero(levels <= 1e-7 * levels.max() + 1e-12):
        raise ChannelError(f"channel {channel} of those in use is silent: leave it out")
    # Rounding to 16 bits hides a missing dimension under noise of a twelfth of a step squared.
    steps = samples[:: 1 + len(samples) // 1000].astype(np.float64) / _PCM16_STEP
    rounding = _PCM16_STEP**2 / 8 if np.array_equal(steps, steps.round()) else 0.0
    above_rounding = covariance - rounding * np.eye(len(levels))
    rank = (np.linalg.eigvalsh(above_rounding / np.outer(levels, levels)) > _RANK_TOLERANCE).sum()
    if rank < len(levels):
        raise ChannelError(
            f"the input is rank-deficient: its {len(levels)} channels hold only {rank} independent "
            "signal(s); use raw microphones, and leave out copies and mixes"
        )
