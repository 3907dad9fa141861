"""Run scenes through the product's own chain, and keep what the network saw and had to work with.

The chain runs the latest weights, because the tracker and the beams learn from the network's
output: the features then match those of real use, mistakes included.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from scipy import ndimage, signal
from torch import Tensor

from robaudio.compiled.jit import inline, kernel
from robaudio.compiled.structs import Complexes, Floats, Integers, Struct, array
from robaudio.core.chunks import Hop
from robaudio.core.constants import BINS, FRAME, HOP, LOW_LATENCY_HOP, RATE
from robaudio.core.geometry import Position
from robaudio.core.settings import DEFAULT_SPACING, Settings
from robaudio.dsp.stft import analyse, windows
from robaudio.pipeline.beams import mvdr
from robaudio.pipeline.calibration.layout import revise
from robaudio.pipeline.chain import Chain, adapt, new_chain, push, step
from robaudio.pipeline.echo.stage import suppress_echo_again
from robaudio.pipeline.slot import Slot, conclude, open_slot, suppress
from robaudio.pipeline.suppression.features import BAND_INPUTS, BANDS, BINS_IN_CELL, CELLS
from robaudio.training.corpus import Corpus
from robaudio.training.scenes import MOST_AIMS, TrainingScene, random_scene
from robaudio.training.setups import Setup, mismatch_filter, random_setup
from robaudio.training.sources import Rng, decibels
from robaudio.training.stage import Stage, Talker

# AIMED and LEARNT are those beams less the pair's BEAM.
BEAM, NULL, CANCELLED_NOISE, ICA_NOISE, AIMED, LEARNT, TARGET = range(7)
_N_SPECTRA, _N_INPUTS = 7, BANDS * BAND_INPUTS
EXAMPLE_FRAMES = 768
EXAMPLE_SHAPE = EXAMPLE_FRAMES, _N_INPUTS + _N_SPECTRA * 2 * CELLS + 2  # see `split`
MOST_EXAMPLES = 2 * (1 + MOST_AIMS)  # from one run

_FIRST_BIN_OF_CELL = np.cumsum(BINS_IN_CELL) - BINS_IN_CELL
_LEVEL = 0.02  # of speech at the microphones
_SECOND_SCENE = 0.22  # the share of runs that go on, in the same room, without a reset
_PAUSE = 12  # frames of silence, after which speech is an onset
_LARGEST = 3e4  # half precision has room for it

Array = TypeVar("Array", np.ndarray, Tensor)


def split(example: Array) -> tuple[Array, Array, Array]:
    """An example is what one slot met in one scene, with a row for each frame. Its parts are:

    inputs (..., BANDS, BAND_INPUTS);
    spectra (..., 7, real and imaginary, CELLS), each cell's from one of its bins, drawn each frame;
    labels (..., 2): a wanted talker is within 30 dB of their loudest frame, and is just beginning.
    """
    frames = example.shape[:-1]
    inputs = example[..., :_N_INPUTS].reshape(*frames, BANDS, BAND_INPUTS)
    spectra = example[..., _N_INPUTS:-2].reshape(*frames, _N_SPECTRA, 2, CELLS)
    return inputs, spectra, example[..., -2:]


@dataclass(frozen=True)
class Tuning:
    """The robot that is being tuned to, and the weights to stay close to away from its noise."""

    positions: tuple[Position, ...]
    original: Mapping[str, Floats]


class _Listener(Struct):
    start: int  # its slot's first frame
    scale: float  # gives its target unit power
    recent_target: Floats = array(FRAME)
    target: Complexes = array(BINS + 1)


class _Recorder(Struct):
    imitates: bool  # the chain's own output is the target
    placed: int  # how many microphones have known places
    hop: Hop
    listeners: list[_Listener] = array(1 + MOST_AIMS)  # to everyone, and to each aim
    slots: list[Slot] = array(MOST_AIMS)


@inline
def _keep(slot: Slot, listener: _Listener, imitates: bool, bins: Integers, row: Floats) -> None:
    for band in range(BANDS):
        inputs = row[band * BAND_INPUTS :]
        for n in range(BAND_INPUTS):
            inputs[n] = slot.features.inputs[band, n]
    pair, beams, spectra = slot.beams.pair, slot.beams.mvdr.beams, row[_N_INPUTS:]
    for c in range(CELLS):
        k = bins[c]
        values = (
            pair.toward[k],
            pair.null[k],
            pair.predicted[k],
            slot.beams.projected_noise[k],
            beams[mvdr.AIMED, k] - pair.toward[k],
            beams[mvdr.LEARNT, k] - pair.toward[k],
            slot.speech[k] if imitates else listener.target[k],
        )
        for n in range(_N_SPECTRA):
            spectra[2 * n * CELLS + c] = listener.scale * values[n].real
            spectra[(2 * n + 1) * CELLS + c] = listener.scale * values[n].imag
    if imitates:
        row[-2] = slot.probability


@kernel
def _record(
    chain: Chain,
    recorder: _Recorder,
    audio: tuple[Floats, Floats, Floats],
    azimuths: Floats,
    bins: Integers,
    examples: Floats,
) -> None:
    """The talker slots run beside the chain, as its own would, but at the given azimuths.

    The first row of those is everyone's, and overrules the tracker where it is not NaN.
    """
    (mixture, reference, targets), common, everyone = audio, chain.common, chain.everyone
    for frame in range(len(bins)):
        if not math.isnan(azimuths[0, frame]):
            chain.tracker.loudest.azimuth = azimuths[0, frame]
        push(chain, mixture, reference, frame * HOP)
        step(chain, recorder.hop)
        for n in range(len(examples)):
            listener, slot = recorder.listeners[n], recorder.slots[n - 1] if n else everyone
            samples = targets[n][frame * HOP :]
            analyse(chain.stft, samples, listener.recent_target[:], listener.target[:])
            if frame == listener.start - 1:
                open_slot(slot, everyone)
            if frame < listener.start:
                continue
            if n:
                suppress(slot, common, azimuths[n, frame], chain.tracker.loudest.confidence)
                slot.probability = suppress_echo_again(
                    common.echo, slot.speech[:], slot.probability, everyone.probability
                )
                conclude(slot, common)
            _keep(slot, listener, recorder.imitates, bins[frame], examples[n, frame])
        adapt(chain)
        if common.layout.placed > recorder.placed:
            common.layout.placed = recorder.placed
            revise(common.layout, False)


def _labels(talker: Talker) -> Floats:
    energy = np.square(talker.early).reshape(-1, HOP).sum(axis=1)
    energy[1:] += energy[:-1].copy()
    active = energy > 1e-3 * energy.max()
    begins = active & (np.convolve(active, np.ones(_PAUSE))[: len(active)] == 1)
    onset = ndimage.maximum_filter1d(begins, 9, origin=1)  # from 3 frames before to 5 after
    return np.stack([active, onset], axis=1).astype(np.float32)


class Run:
    """One front end, which hears scene after scene."""

    def __init__(
        self, rng: Rng, setup: Setup, weights: Mapping[str, Floats], imitates: bool = False
    ) -> None:
        n_microphones, self._rng, self._recorder = len(setup.positions), rng, _Recorder()
        self._mismatches = [mismatch_filter(rng) for _ in range(n_microphones - 1)]
        self._recorder.imitates = imitates
        self._recorder.placed = 2 if setup.declared is None else n_microphones
        self.chain = new_chain(_settings(rng, setup), RATE, n_microphones, weights=weights)
        self.chain.talkers.most = 0
        if setup.low_latency:  # one of the states that take turns: the same window, every 16 ms
            self.chain.stft.analysis[:] = windows(FRAME, LOW_LATENCY_HOP)[0]
            self.chain.common.low_latency = True

    def hear(self, scene: TrainingScene) -> Floats:
        """The example of everyone, and one for each aim.

        Until a talker slot opens, its example is everyone's, whose state it then takes over.
        """
        rng, recorder, frames = self._rng, self._recorder, len(scene.mixture) // HOP
        level = _LEVEL * decibels(rng, -6, 6)
        mixture = np.ascontiguousarray(level * scene.mixture)
        for microphone, mismatch in enumerate(self._mismatches, 1):
            mixture[:, microphone] = signal.lfilter(*mismatch, mixture[:, microphone])
        wanted = [scene.talkers, *([aim.talker] if aim.talker else [] for aim in scene.aims)]
        starts = [0, *(aim.start for aim in scene.aims)]
        examples = np.zeros((len(wanted), frames, EXAMPLE_SHAPE[1]), np.float32)
        targets = np.zeros((len(wanted), len(mixture)), np.float32)
        for n, (talkers, start) in enumerate(zip(wanted, starts, strict=True)):
            loudest = max((talker.level for talker in talkers), default=1.0)
            recorder.listeners[n].start = start
            recorder.listeners[n].scale = 1 / (level * loudest * math.sqrt(FRAME / 2))
            for talker in [] if recorder.imitates else talkers:
                targets[n] += level * talker.early
                examples[n, :, -2:] = np.maximum(examples[n, :, -2:], _labels(talker))
        azimuths = np.array([scene.misled, *(aim.azimuths for aim in scene.aims)], np.float32)
        bins = _FIRST_BIN_OF_CELL + rng.integers(0, 4, (frames, CELLS)) % BINS_IN_CELL
        audio = mixture, np.ascontiguousarray(level * scene.reference), targets
        _record(self.chain, recorder, audio, azimuths, bins, examples)
        for example, start in zip(examples, starts, strict=True):
            example[:start] = examples[0, :start]
        return examples[:, -EXAMPLE_FRAMES:]


def _settings(rng: Rng, setup: Setup) -> Settings:
    declared = setup.declared
    if len(setup.positions) == 1 or (declared is None and len(setup.positions) == 2):
        return Settings(mode="listen")
    if declared is None:  # of the pair, the spacing is assumed or has been measured
        declared = setup.positions * [1, 1]
        declared[:2] = (0, 0), (rng.choice([DEFAULT_SPACING, declared[1, 0]]), 0)
    positions = {str(channel): [x, -y] for channel, (x, y) in enumerate(declared.tolist())}
    profile = {"version": 1, "n_channels": len(declared), "positions": positions, "pair": [0, 1]}
    return Settings(array=profile, mode="listen")


def random_examples(
    rng: Rng, corpus: Corpus, weights: Mapping[str, Floats], tuning: Tuning | None
) -> list[Floats]:
    """Those of one run, each of EXAMPLE_SHAPE."""
    setup = random_setup(rng, tuning.positions if tuning else None)
    if tuning and not setup.own_noise:
        run = Run(rng, setup, tuning.original, imitates=True)
    else:
        run = Run(rng, setup, weights)
    stage, n_scenes = Stage(rng, setup), 1 + (rng.random() < _SECOND_SCENE)
    scenes = (random_scene(stage, corpus, EXAMPLE_FRAMES) for _ in range(n_scenes))
    examples = (example for scene in scenes for example in run.hear(scene))
    return [
        example for example in examples if -_LARGEST < example.min() <= example.max() < _LARGEST
    ]
