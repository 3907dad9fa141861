"""Short-time spectra of whole recordings, with the front end's windows at any frame length."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from robaudio.compiled.structs import Complexes, Floats
from robaudio.dsp.stft import windows


def to_spectra(audio: NDArray[Any], frame: int, hop: int) -> Complexes:
    """(samples, channels) to (channels, frames, bins). `hop` divides half of `frame`."""
    window = windows(frame, frame // 2)[0].astype(np.float32)
    padding = (frame - hop, frame - hop + -len(audio) % hop)
    spectra = np.empty(
        (audio.shape[1], (len(audio) + sum(padding) - frame) // hop + 1, frame // 2 + 1),
        np.complex64,
    )
    for channel, spectrum in zip(audio.T, spectra, strict=True):
        padded = np.pad(channel.astype(np.float32), padding)
        spectrum[:] = np.fft.rfft(
            np.lib.stride_tricks.sliding_window_view(padded, frame)[::hop] * window
        )
    return spectra


def to_audio(spectra: Complexes, hop: int, n_samples: int) -> Floats:
    """The inverse of `to_spectra`, by overlap and add."""
    n_channels, n_frames, n_bins = spectra.shape
    frame = 2 * (n_bins - 1)
    window = (windows(frame, frame // 2)[1] * 2 * hop / frame).astype(np.float32)
    hops = np.zeros((n_channels, n_frames + frame // hop, hop), np.float32)
    for channel, spectrum in zip(hops, spectra, strict=True):
        frames = np.fft.irfft(spectrum) * window
        for part in range(frame // hop):
            channel[part : part + n_frames] += frames[:, part * hop : (part + 1) * hop]
    return hops.reshape(n_channels, -1)[:, frame - hop : frame - hop + n_samples].T
