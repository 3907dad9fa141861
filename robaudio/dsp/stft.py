"""Framing: a streaming short-time Fourier transform with exact reconstruction."""

from typing import Any

import numpy as np

from robaudio.compiled.jit import kernel
from robaudio.compiled.structs import Complexes, Doubles, Floats, Struct, array
from robaudio.core.constants import FRAME, HOP
from robaudio.dsp.fourier import irfft, rfft


def windows(frame: int = FRAME, hop: int = HOP) -> tuple[Doubles, Doubles]:
    """Analysis and synthesis windows whose product is a Hann window on the last two hops.

    The delay is therefore two hops, however long the frame. Both are the square root of a Hann
    window when the hop is half the frame.
    """
    rise = np.sin(0.5 * np.pi * (np.arange(frame - hop) + 0.5) / (frame - hop))
    product = np.sin(0.5 * np.pi * (np.arange(2 * hop) + 0.5) / hop) ** 2
    analysis = np.concatenate([rise, np.sqrt(product[hop:])])
    return analysis, np.pad(product, (frame - 2 * hop, 0)) / analysis


class Stft(Struct):
    """The kernels below take any struct with these fields, of any frame."""

    hop: int
    analysis: Floats = array(FRAME)
    synthesis: Floats = array(FRAME)
    averaging: Floats = array(FRAME)  # weights that measure a frame's offset; zero to keep DC
    frame: Floats = array(FRAME)


def configure_stft(stft: Stft, hop: int, remove_dc: bool = False) -> None:
    stft.hop = hop
    stft.analysis[:], stft.synthesis[:] = windows(FRAME, hop)
    # Removing each frame's mean, unlike a high-pass filter, leaves the phase of speech alone.
    smooth = np.hanning(FRAME)
    stft.averaging[:] = remove_dc * smooth / smooth.sum()


@kernel
def analyse(stft: Any, samples: Floats, recent: Floats, spectrum: Complexes) -> None:
    """Slide one hop of samples into `recent`, a frame long, and transform it to `spectrum`."""
    hop, frame = stft.hop, len(stft.frame)
    kept, fresh = recent[hop:], recent[frame - hop :]
    for n in range(frame - hop):
        recent[n] = kept[n]
    for n in range(hop):
        fresh[n] = samples[n]
    offset = 0.0
    for n in range(frame):
        offset += stft.averaging[n] * recent[n]
    for n in range(frame):
        stft.frame[n] = (recent[n] - offset) * stft.analysis[n]
    rfft(stft.frame[:], spectrum[:])


@kernel
def synthesise(stft: Any, spectrum: Complexes, overlap: Floats, samples: Floats) -> None:
    """Overlap and add: `samples` gets the hop before the one last analysed."""
    frame = len(stft.frame)
    irfft(spectrum[:], stft.frame[:])
    for n in range(frame):
        stft.frame[n] *= stft.synthesis[n]
    older, newer = stft.frame[frame - 2 * stft.hop :], stft.frame[frame - stft.hop :]
    for n in range(stft.hop):
        samples[n] = overlap[n] + older[n]
        overlap[n] = newer[n]
