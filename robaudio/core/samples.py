"""Audio as callers give it, turned into float32 within ±1."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from robaudio.compiled.jit import kernel
from robaudio.compiled.structs import Floats

Samples = ArrayLike | bytes | bytearray | memoryview

OVERSCALED = 192  # of `overscale`: 64 such samples in a row
OVERSCALE_REMEDY = "must be within ±1: scale them, or pass integers"
_FLOAT32 = np.dtype(np.float32)
_STEPS = {2: np.array(2.0**-15, _FLOAT32), 4: np.array(2.0**-31, _FLOAT32)}  # by bytes in a sample


def is_bytes(samples: object) -> bool:
    if isinstance(samples, memoryview):
        return samples.itemsize == 1
    return isinstance(samples, bytes | bytearray)


def as_array(audio: Any) -> np.ndarray:
    try:
        return np.asarray(audio)
    except ValueError:
        raise ValueError(
            "audio must be (samples, channels), but its rows differ in length"
        ) from None


def as_float32(samples: Samples) -> Floats:
    """Contiguous float32 samples. Integers are scaled by their full range; bytes hold int16."""
    if type(samples) is not np.ndarray:
        samples = _from_bytes(samples) if is_bytes(samples) else as_array(samples)
    if samples.dtype == _FLOAT32:
        return samples if samples.flags.carray else samples.copy()
    if samples.dtype.kind == "f":
        with np.errstate(over="ignore"):
            return samples.astype(_FLOAT32, "C")
    if samples.dtype.kind != "i" or samples.itemsize not in _STEPS:
        raise ValueError(f"samples must be float32, float64, int16 or int32, not {samples.dtype}")
    converted = samples.astype(_FLOAT32, "C")
    converted *= _STEPS[samples.itemsize]
    return converted


def _from_bytes(data: Any) -> np.ndarray:
    if len(data := bytes(data)) % 2:
        raise ValueError(f"bytes must hold whole int16 samples, and {len(data)} is odd")
    return np.frombuffer(data, "<i2")


@kernel
def overscale(samples: Floats, so_far: int) -> int:
    """A tally that reaches OVERSCALED where over a quarter of the samples look like integers.

    Carried from block to block, it does not depend on how they are cut. Spikes leave no trace.
    """
    suspect = False
    for n in range(len(samples)):
        suspect |= abs(samples[n]) > 4.0
    if not suspect:
        return max(so_far - len(samples), 0)
    for n in range(len(samples)):
        so_far = so_far + 3 if 4.0 < abs(samples[n]) <= 2147483648.0 else max(so_far - 1, 0)
        if so_far >= OVERSCALED:
            break
    return so_far
