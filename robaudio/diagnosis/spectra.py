"""A recording in the chain's frames, at its shorter hop, which catches onsets early."""

import numpy as np
from scipy import fft

from robaudio.compiled.structs import Complexes
from robaudio.core.constants import FRAME, LOW_LATENCY_HOP, RATE
from robaudio.dsp.resampling import resample_array
from robaudio.dsp.stft import windows


def spectra_of(audio: np.ndarray, rate: int) -> Complexes:
    """(channels, frames, bins) of (samples, channels), without the frames of digital silence."""
    finite = np.nan_to_num(audio, posinf=0, neginf=0).clip(-4, 4).astype(np.float32)
    samples = resample_array(finite - finite.mean(axis=0), rate, RATE).T
    frames = np.lib.stride_tricks.sliding_window_view(samples, FRAME, axis=1)[:, ::LOW_LATENCY_HOP]
    frames = frames - frames.mean(axis=2, keepdims=True)
    sizes = frames.std(axis=(0, 2))
    sounding = sizes > 1e-4 * np.median(sizes) + 1e-9
    return np.ascontiguousarray(
        fft.rfft(frames[:, sounding] * windows()[0].astype(np.float32)), np.complex64
    )
