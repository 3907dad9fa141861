"""Run scenes through the product's own chain, and keep what the network saw and had to work with.

The chain runs the latest weights, because the tracker and the null_weight listen to the network's
output: the features then match those of real use, mistakes included.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import signal

from robaudio.compiled.jit import kernel
from robaudio.compiled.structs import Complexes, Floats, Integers, Struct, array
from robaudio.core.chunks import Hop
from robaudio.core.constants import BINS, FRAME, HOP, LOW_LATENCY_HOP, RATE
from robaudio.core.settings import Settings
from robaudio.dsp.stft import analyse, windows
from robaudio.pipeline.chain import Chain, adapt, new_chain, push, steer, step
from robaudio.pipeline.suppression.features import BAND_INPUTS, BANDS, BINS_IN_CELL, CELLS
from robaudio.training.corpus import Corpus
from robaudio.training.scenes import Setup, mismatch_filter, random_scene, random_setup
from robaudio.training.sources import Rng, decibels

BEAM, NULL, CANCELLED_NOISE, ICA_NOISE, TARGET = range(5)
_FIRST_BIN_OF_CELL = np.cumsum(BINS_IN_CELL) - BINS_IN_CELL
_LEVEL = 0.02  # of speech at the microphones
_LONG_EXAMPLE_SCENES = 6  # over a minute without a reset
_ECHO_SEARCH = 50  # frames in which the robot's voice passes, and nothing tells it from a person's


@dataclass(frozen=True)
class Example:
    """One run of the front end. A cell's spectra are those of one of its bins, drawn each frame."""

    inputs: NDArray[np.float16]  # (frames, BANDS, BAND_INPUTS)
    spectra: NDArray[np.float16]  # (frames, 5, real and imaginary, CELLS); speech has power 1
    activity: NDArray[np.float16]  # (frames): the target is within 30 dB of its loudest frame

    def __len__(self) -> int:
        return len(self.activity)


@dataclass(frozen=True)
class Tuning:
    """The robot that is being tuned to, and the weights to stay close to away from its noise."""

    spacing: float
    original: Mapping[str, Floats]


class _Recorder(Struct):
    imitates: bool  # the chain's own output is the target
    hop: Hop
    recent_target: Floats = array(FRAME)
    target: Complexes = array(BINS + 1)
    null_weight: Complexes = array(BINS)


@kernel
def _record(
    chain: Chain,
    recorder: _Recorder,
    audio: tuple[Floats, Floats, Floats],
    bins: Integers,
    example: tuple[Floats, Floats, Floats],
) -> None:
    mixture, reference, target = audio
    inputs, spectra, activity = example
    beam, projected = chain.beam, chain.ica.projected_noise
    for frame in range(len(inputs)):
        for k in range(BINS):  # the step refits the null_weight after using it
            recorder.null_weight[k] = beam.null_weight[k]
        push(chain, mixture, reference, frame * HOP)
        step(chain, recorder.hop)
        adapt(chain)
        analyse(chain.stft, target[frame * HOP :], recorder.recent_target[:], recorder.target[:])
        if recorder.imitates:
            activity[frame] = recorder.hop.speech_probability
        for band in range(BANDS):
            for n in range(BAND_INPUTS):
                inputs[frame, band, n] = chain.features.inputs[band, n]
        for c in range(CELLS):
            k = bins[frame, c]
            wanted = chain.speech[k] if recorder.imitates else recorder.target[k]
            cancelled = recorder.null_weight[k] * beam.null[k]
            values = beam.toward[k], beam.null[k], cancelled, projected[k], wanted
            for n in range(5):
                spectra[frame, n, 0, c], spectra[frame, n, 1, c] = values[n].real, values[n].imag


def _training_chain(setup: Setup, weights: Mapping[str, Floats]) -> Chain:
    settings = Settings(spacing=setup.spacing, mode="listen")
    chain = new_chain(settings, RATE, setup.microphones, weights=weights)
    if setup.low_latency:  # one of the states that example turns: the same window, every 16 ms
        chain.stft.analysis[:] = windows(FRAME, LOW_LATENCY_HOP)[0]
        chain.conditions.low_latency = True
    return chain


def random_example(
    rng: Rng, corpus: Corpus, weights: Mapping[str, Floats], tuning: Tuning | None
) -> Example:
    setup, recorder = random_setup(rng, tuning.spacing if tuning else None), _Recorder()
    if tuning and not setup.own_noise:
        recorder.imitates, weights = True, tuning.original
    chain, mismatch = _training_chain(setup, weights), mismatch_filter(rng)
    n_scenes, unspoken = (_LONG_EXAMPLE_SCENES, 0.35) if rng.random() < 0.05 else (1, 0.1)
    parts = []
    for index in range(n_scenes):
        scene, level = random_scene(rng, corpus, setup, unspoken), _LEVEL * decibels(rng, -6, 6)
        mixture, reference, target = (
            np.ascontiguousarray(level * sound, np.float32)
            for sound in (scene.mixture, scene.reference, scene.target)
        )
        mixture[:, 1] = signal.lfilter(*mismatch, mixture[:, 1])
        if index and scene.direction is None and rng.random() < 0.06:
            mixture[:, 1] = 0  # a channel dies for a while
        steer(chain, scene.direction)

        frames = len(mixture) // HOP
        energy = np.sum(target.reshape(frames, HOP) ** 2, axis=1)
        energy[1:] += energy[:-1].copy()
        activity = (energy > 1e-3 * energy.max()).astype(np.float32)
        bins = _FIRST_BIN_OF_CELL + rng.integers(0, 4, (frames, CELLS)) % BINS_IN_CELL
        inputs = np.empty((frames, BANDS, BAND_INPUTS), np.float32)
        spectra = np.empty((frames, 5, 2, CELLS), np.float32)
        _record(chain, recorder, (mixture, reference, target), bins, (inputs, spectra, activity))
        spectra /= level * math.sqrt(FRAME / 2)
        kept = slice(_ECHO_SEARCH if reference.any() else 0, None)
        parts.append((inputs[kept], spectra[kept], activity[kept]))
    return Example(*(_to_half(np.concatenate(column)) for column in zip(*parts, strict=True)))


def _to_half(values: np.ndarray) -> NDArray[np.float16]:
    return torch.from_numpy(values).half().numpy()  # much faster than NumPy's conversion
