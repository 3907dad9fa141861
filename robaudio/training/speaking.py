"""Who speaks when, and dry speech cut to fit at its own pauses, so that words begin as spoken."""

import numpy as np
from scipy import ndimage, signal

from robaudio.compiled.structs import Floats, Integers
from robaudio.core.constants import RATE
from robaudio.simulation import looped
from robaudio.training.corpus import Pool
from robaudio.training.sources import Rng, recolour, voice

Spans = list[tuple[float, float]]  # when each utterance starts, and how long it may last; seconds

_STEP = RATE // 100  # samples in a step of the level
_PAUSE = 11  # steps; longer than the closure of a plosive


def _spans(
    rng: Rng, seconds: float, start: float, spoken: tuple[float, float], pause: tuple[float, float]
) -> Spans:
    spans = []
    while start < seconds - 0.3:
        spans.append((start, min(rng.uniform(*spoken), seconds + 1 - start)))
        start += spans[-1][1] + rng.uniform(*pause)
    return spans


def sentences(rng: Rng, seconds: float) -> Spans:
    start = 0.0 if rng.random() < 0.2 else rng.uniform(0.1, 1.8)
    return _spans(rng, seconds, start, (3, 16), (0.1, 1.8))


def commands(rng: Rng, seconds: float) -> Spans:
    """Single words and short phrases, far apart."""
    longest, pause = float(rng.choice([0.7, 1.3, 2.5])), float(rng.choice([2, 4.5]))
    return _spans(rng, seconds, rng.uniform(0, 3.5), (0.35, longest), (0.5, pause))


def without_end(seconds: float) -> Spans:
    return [(0.0, 1.3 * seconds)]


def latecomer(rng: Rng, seconds: float) -> Spans:
    """Someone who is silent for much of the scene."""
    return _spans(rng, seconds, rng.uniform(0.5, 0.65 * seconds), (1.5, 6), (2, 7))


def turns(rng: Rng, seconds: float, n_talkers: int) -> list[Spans]:
    spans = _spans(rng, seconds, rng.uniform(0, 1.2), (0.7, 3.5), (-0.5, 0.5))
    return [spans[talker::n_talkers] for talker in range(n_talkers)]


def _levels(sound: Floats) -> Floats:
    """In dB against the mean, for each step."""
    powers = np.square(sound[: len(sound) // _STEP * _STEP]).reshape(-1, _STEP).mean(axis=1)
    return 10 * np.log10(powers / (powers.mean() + 1e-12) + 1e-9)


def _onsets(levels: Floats) -> Integers:
    """The steps at which sound begins after a pause, and soon becomes loud."""
    above = levels > np.clip(np.percentile(levels, 8) + 9, -32, -14)
    before = np.convolve(above, np.ones(_PAUSE))[: len(above)] - above
    soon = ndimage.maximum_filter1d(levels, 25, origin=-12)
    return np.flatnonzero(above & (before == 0) & (soon > -6))


def cut_to(rng: Rng, sound: Floats, spans: Spans, length: int) -> Floats:
    """Pieces of `sound` in silence. Each starts at an onset, and ends at its quietest moment."""
    levels, spoken, cursor = _levels(sound), np.zeros(length, np.float32), 0
    onsets, dips = _onsets(levels), ndimage.uniform_filter1d(levels, 5)
    for start, seconds in spans:
        steps = min(round(100 * seconds), len(levels) - 1)
        fitting = onsets[onsets + steps < len(levels)]
        if len(fitting):
            first = fitting[np.searchsorted(fitting, cursor) % len(fitting)]
            first = max(first - rng.integers(1, 5), 0)
        else:
            first = dips[: len(levels) - steps].argmin()
        shortest = first + max(steps * 6 // 10, steps - 100)
        cursor = shortest + dips[shortest : first + steps + 1].argmin()
        piece = sound[first * _STEP : cursor * _STEP].copy()
        piece[: _STEP // 2] *= np.linspace(0, 1, _STEP // 2)
        piece[-2 * _STEP :] *= np.linspace(1, 0, 2 * _STEP)
        room = spoken[round(start * RATE) :][: len(piece)]
        room += piece[: len(room)]
    return spoken


def _whispered(rng: Rng, sound: Floats) -> Floats:
    breath = rng.standard_normal(len(sound), np.float32)
    spoken, carrier = (signal.stft(each, nperseg=128)[2] for each in (sound, breath))
    formants = ndimage.uniform_filter1d(abs(spoken), rng.integers(1, 4), axis=0)
    tilt = np.linspace(1, rng.uniform(1, 8), len(formants), dtype=np.float32)[:, None]
    whisper = signal.istft(formants * tilt * carrier)[1][: len(sound)]
    return recolour(rng, whisper, rng.uniform(300, 800), 0.3)


def speak(rng: Rng, speech: Pool, spans: Spans, length: int) -> Floats:
    """One person's dry voice, of about unit power while it lasts."""
    durations = [seconds for _, seconds in spans]
    if max(durations, default=0) < 1.5:  # single words are best cut from speech with many pauses
        choices = (speech.pick(rng) for _ in range(3))
        speech = Pool([max(choices, key=lambda r: len(_onsets(_levels(looped(rng, r, 5 * RATE)))))])
    sound, style = voice(rng, speech, round((sum(durations) + 3) * RATE)), rng.random()
    if style < 0.03:
        sound = _whispered(rng, sound)
    elif style < 0.09:  # through a small loudspeaker, or a cheap microphone
        sound = recolour(rng, np.tanh(sound * rng.uniform(0.05, 0.5)), rng.uniform(150, 450), 0.5)
    return cut_to(rng, sound, spans, length)
