"""What the separation benchmarks share: source material and scoring."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from material import read
from scipy import linalg, optimize

from robaudio.core.constants import RATE
from robaudio.training.corpus import audio_files


def recordings(paths: Iterable[Path], seconds: float = 0, rumble: bool = False) -> list[np.ndarray]:
    """First channels at 16 kHz, of the files and folders' files that last at least `seconds`."""
    found = (read(file, rumble) for file in audio_files(paths))
    return [sound for sound in found if len(sound) >= seconds * RATE]


def excerpts(
    rng: np.random.Generator, pool: list[np.ndarray], n: int, seconds: float
) -> np.ndarray:
    """(n, samples) of unit power, from random places in different recordings."""
    length = round(seconds * RATE)
    chosen = [pool[i] for i in rng.choice(len(pool), n, replace=False)]
    cuts = np.array([x[rng.integers(len(x) - length + 1) :][:length] for x in chosen], float)
    return cuts / cuts.std(1, keepdims=True)


def sdr(reference: np.ndarray, estimates: np.ndarray) -> np.ndarray:
    """BSS Eval's SDR in dB of each of (samples, n): a 512-tap filter of the reference is signal."""
    size = 1 << (len(reference) + 512).bit_length()
    spectra = np.fft.rfft(np.vstack([reference, estimates.T]).astype(float), size)
    own, *cross = np.fft.irfft(spectra * spectra[0].conj())[:, :512]
    own[0] *= 1 + 1e-9
    explained = np.array([c @ linalg.solve_toeplitz(own, c) for c in cross])
    return 10 * np.log10(explained / (np.sum(estimates.astype(float) ** 2, 0) - explained))


def sdr_gain(images: np.ndarray, microphone: np.ndarray, estimates: np.ndarray) -> float:
    """Mean gain over the microphone, with the best one-to-one choice of estimates for `images`."""
    table = np.array([sdr(image, np.column_stack([microphone, estimates])) for image in images])
    gains = table[:, 1:] - table[:, :1]
    return float(gains[optimize.linear_sum_assignment(gains, maximize=True)].mean())
