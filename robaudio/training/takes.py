"""Run scenes through the product's own chain, and keep what the network saw and had to work with.

The chain runs the latest weights, because the tracker and the canceller listen to the network's
output: the features then match those of real use, mistakes included.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import signal

from robaudio.chain import Chain, adapt, new_chain, push, steer, step
from robaudio.chunks import Hop
from robaudio.compiled.jit import kernel
from robaudio.compiled.structs import Complexes, Floats, Integers
from robaudio.settings import Settings
from robaudio.stft import BINS, FRAME, HOP, LOW_LATENCY_HOP, RATE, analyse, windows
from robaudio.suppression.features import BAND_INPUTS, BANDS, BINS_IN_CELL, CELLS
from robaudio.suppression.weights import install_weights
from robaudio.training.corpus import Corpus
from robaudio.training.scenes import Setup, mismatch_filter, random_scene, random_setup
from robaudio.training.sources import Rng, decibels

BEAM, NULL, CANCELLED_NOISE, ICA_NOISE, TARGET = range(5)
_FIRST_BIN_OF_CELL = np.cumsum(BINS_IN_CELL) - BINS_IN_CELL
_LEVEL = 0.02  # of speech at the microphones
_LONG_TAKE_SCENES = 6  # over a minute without a reset


@dataclass(frozen=True)
class Take:
    """One run of the front end. A cell's spectra are those of one of its bins, drawn each frame."""

    inputs: NDArray[np.float16]  # (frames, BANDS, BAND_INPUTS)
    spectra: NDArray[np.float16]  # (frames, 5, real and imaginary, CELLS); speech has power 1
    activity: NDArray[np.float16]  # (frames): the target is within 30 dB of its loudest frame

    def __len__(self) -> int:
        return len(self.activity)


@kernel
def _record(
    chain: Chain,
    hop: Hop,
    audio: tuple[Floats, Floats, Floats],
    target_frame: tuple[Floats, Complexes],
    bins: Integers,
    inputs: Floats,
    spectra: Floats,
) -> None:
    mixture, echo_estimate, target = audio
    recent, wanted = target_frame
    beam = chain.beam
    for frame in range(len(inputs)):
        push(chain, mixture, echo_estimate, frame * HOP)
        # The step refits the canceller after using it, so take it first.
        for c in range(CELLS):
            canceller = beam.canceller[bins[frame, c]]
            spectra[frame, CANCELLED_NOISE, 0, c] = canceller.real
            spectra[frame, CANCELLED_NOISE, 1, c] = canceller.imag
        step(chain, hop)
        adapt(chain)
        analyse(chain.stft, target[frame * HOP :], recent, wanted)
        for band in range(BANDS):
            for n in range(BAND_INPUTS):
                inputs[frame, band, n] = chain.features.inputs[band, n]
        for c in range(CELLS):
            k, kept = bins[frame, c], spectra[frame]
            cancelled = complex(kept[CANCELLED_NOISE, 0, c], kept[CANCELLED_NOISE, 1, c])
            cancelled *= beam.null[k]
            values = (
                beam.toward[k],
                beam.null[k],
                cancelled,
                chain.ica.projected_noise[k],
                wanted[k],
            )
            for n in range(5):
                kept[n, 0, c], kept[n, 1, c] = values[n].real, values[n].imag


def training_chain(setup: Setup, weights: Mapping[str, Floats]) -> Chain:
    settings = Settings(spacing=setup.spacing, suppressor="subtraction", mode="listen")
    chain = new_chain(settings, RATE, setup.microphones)
    chain.learned, chain.cancels_echo = True, False
    install_weights(chain.network.weights, weights)
    if setup.low_latency:  # one of the states that take turns: the same window, every 16 ms
        chain.stft.analysis[:] = windows(FRAME, LOW_LATENCY_HOP)[0]
        chain.conditions.low_latency = True
    return chain


def random_take(
    rng: Rng, corpus: Corpus, weights: Mapping[str, Floats], own_spacing: float | None
) -> Take:
    setup = random_setup(rng, own_spacing)
    chain, mismatch = training_chain(setup, weights), mismatch_filter(rng)
    target_frame = np.zeros(FRAME, np.float32), np.zeros(BINS + 1, np.complex64)
    parts = []
    for index in range(_LONG_TAKE_SCENES if rng.random() < 0.05 else 1):
        scene, level = random_scene(rng, corpus, setup), _LEVEL * decibels(rng, -6, 6)
        mixture = np.ascontiguousarray(level * scene.mixture, np.float32)
        mixture[:, 1] = signal.lfilter(*mismatch, mixture[:, 1])
        if index and scene.direction is None and rng.random() < 0.06:
            mixture[:, 1] = 0  # a channel dies for a while
        steer(chain, np.float32(math.nan if scene.direction is None else scene.direction))  # type: ignore[arg-type]

        frames = len(mixture) // HOP
        bins = _FIRST_BIN_OF_CELL + rng.integers(0, 4, (frames, CELLS)) % BINS_IN_CELL
        inputs = np.empty((frames, BANDS, BAND_INPUTS), np.float32)
        spectra = np.empty((frames, 5, 2, CELLS), np.float32)
        echo_estimate, target = (
            np.ascontiguousarray(level * sound, np.float32)
            for sound in (scene.echo_estimate, scene.target)
        )
        _record(chain, Hop(), (mixture, echo_estimate, target), target_frame, bins, inputs, spectra)
        spectra /= level * math.sqrt(FRAME / 2)

        energy = np.sum(target.reshape(frames, HOP) ** 2, axis=1)
        energy[1:] += energy[:-1].copy()
        parts.append((inputs, spectra, energy > 1e-3 * energy.max()))
    return Take(*(_to_half(np.concatenate(column)) for column in zip(*parts, strict=True)))


def _to_half(values: np.ndarray) -> NDArray[np.float16]:
    return torch.from_numpy(values).half().numpy()  # much faster than NumPy's conversion
