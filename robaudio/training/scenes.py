"""Random arrays, rooms, talkers and noises: what users will bring, as training material."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy import signal

from robaudio.compiled.structs import Floats
from robaudio.simulation import Room, early_part, looped, pair, play
from robaudio.stft import HOP, RATE
from robaudio.training import sources
from robaudio.training.corpus import Corpus
from robaudio.training.sources import Rng, decibels, log_uniform, unit

_WARM_UP = RATE // 2  # so that noise is already sounding when a scene begins


@dataclass(frozen=True)
class Setup:
    """What stays the same for one run of the front end."""

    spacing: float
    microphones: int
    low_latency: bool
    own_noise: bool  # the corpus's noise is this robot's own, and is used as recorded


@dataclass(frozen=True)
class TrainingScene:
    """Speech has unit power while it lasts."""

    mixture: Floats  # (samples, 2), with the echo canceller's leavings
    target: Floats
    echo_estimate: Floats
    direction: float | None


def random_setup(rng: Rng, own_spacing: float | None) -> Setup:
    """When tuning to one robot, half of the runs use its spacing and noise."""
    spacing = 0.0215 if rng.random() < 0.4 else log_uniform(rng, 0.015, 0.085)
    own_noise = own_spacing is not None and rng.random() < 0.5
    microphones = 1 if rng.random() < 0.05 else 2
    spacing = own_spacing if own_spacing and own_noise else spacing
    return Setup(spacing, microphones, rng.random() < 0.1, own_noise)


def random_room(rng: Rng) -> Room:
    rt60 = rng.uniform(0.15, 0.7) if rng.random() < 0.68 else rng.uniform(0.7, 1.2)
    side = (2.5 + 10.5 * rt60) * log_uniform(rng, 0.65, 1.4)
    if rng.random() < 0.07:  # a bare room, where reverberation drowns the direct sound
        rt60, side = rng.uniform(0.7, 1.5), rng.uniform(5, 9)
    size = side, side * rng.uniform(0.65, 1), max(2.4, side * rng.uniform(0.3, 0.45))
    place = rng.uniform(0.2, 0.8), rng.uniform(0.2, 0.8), rng.uniform(0.4, 1.6) / size[2]
    treble = 1.0 if rng.random() < 0.4 else rng.uniform(0.5, 1)
    return Room(size, rt60, place, rng.uniform(0, 360), rng.uniform(0.06, 0.1 + 0.2 * rt60), treble)


class _Stage:
    """One room with one array in it."""

    def __init__(self, rng: Rng, corpus: Corpus, setup: Setup, length: int) -> None:
        self.rng, self.corpus, self.setup, self.length = rng, corpus, setup, length
        self.room, self.positions = random_room(rng), pair(setup.spacing)

    def azimuth(self) -> float:
        return self.rng.uniform(-1, 1) * self.rng.choice([15, 65, 180], p=[0.15, 0.55, 0.3])

    def elsewhere(self, azimuth: float, least_gap: float) -> float:
        """An azimuth that the pair can tell from this one; the gap is in its sine."""
        while True:
            other = self.rng.uniform(-180, 180) if self.rng.random() < 0.5 else self.azimuth()
            if abs(np.sin(np.radians(other)) - np.sin(np.radians(azimuth))) >= least_gap:
                return other

    def response(self, distance: float, azimuth: float) -> Floats:
        height = distance * self.rng.uniform(-0.1, 0.3)
        return self.room.response(self.rng, self.positions, distance, azimuth, height)

    def talker(self, azimuth: float, moves: bool) -> tuple[Floats, Floats]:
        """What the pair hears of a talker, and the target. Walking is a series of small jumps."""
        rng = self.rng
        dry = sources.voice(rng, self.corpus.speech, self.length)
        distance = log_uniform(rng, 0.4, 1.8) if rng.random() < 0.9 else rng.uniform(1.5, 3)
        walks = rng.random() < 0.4
        n_places = (6 if walks else 2) if moves else 1
        cuts = np.linspace(0, self.length, n_places + 1).astype(int)
        if n_places == 2 and rng.random() < 0.5:  # somebody else takes over
            other = sources.voice(rng, self.corpus.speech, self.length - cuts[1])
            dry[cuts[1] :] = other * decibels(rng, -6, 6)
        spoken = sources.with_pauses(rng, dry)
        heard, stride = np.zeros((self.length, 3), np.float32), rng.uniform(-15, 15)
        for start, stop in itertools.pairwise(cuts):
            response = self.response(distance, azimuth)
            response /= np.linalg.norm(response[:, 0])
            early = early_part(response)
            paths = np.hstack([response, np.pad(early, ((0, len(response) - len(early)), (0, 0)))])
            part = play(np.pad(spoken[start:stop], (0, min(len(paths), self.length - stop))), paths)
            heard[start : start + len(part)] += part
            azimuth = azimuth + stride if walks else self.azimuth()
        heard *= np.sqrt(np.mean(spoken**2) / (np.mean(heard[:, 0] ** 2) + 1e-12))
        return heard[:, :2], heard[:, 2]

    def far(self, sounds: list[Floats]) -> Floats:
        paths = (self.room.tail(self.rng, self.positions) for _ in sounds)
        return unit(sum(map(play, sounds, paths))[_WARM_UP:])  # type: ignore[index]

    def near(self, sound: Floats, distance: float, azimuth: float) -> Floats:
        return unit(play(sound, self.response(distance, azimuth))[_WARM_UP:])

    def ambience(self) -> Floats:
        rng, length, kind = self.rng, self.length + _WARM_UP, self.rng.random()
        if kind < 0.27:
            talkers = int(rng.integers(2, 5))
            crowd = [sources.unit(self._murmur(talkers, length)) for _ in range(3)]
            return self.far(crowd)
        if kind < 0.42:
            sound = sources.steady_noise(rng, length)
            sound *= np.exp(rng.choice([0, 0.3]) * sources.wander(rng, length, rng.uniform(0.2, 3)))
            return self.far([looped(rng, sound, length) for _ in range(3)])
        return self.far(sources.recorded_noise(rng, self.corpus.noise, length, 3))

    def _murmur(self, talkers: int, length: int) -> Floats:
        rng, speech = self.rng, self.corpus.speech
        voices = sum(looped(rng, speech.pick(rng), length) for _ in range(talkers))
        return sources.recolour(rng, np.asarray(voices), 100, 0.15)

    def noise(self, azimuth: float) -> Floats:
        """At unit power, apart from any knocks."""
        rng, length, kind = self.rng, self.length + _WARM_UP, self.rng.random()
        noise = self.ambience()
        if self.setup.own_noise:
            return unit(self._own_noise() + noise * decibels(rng, -45, -8))
        if kind < 0.25:  # an appliance or a loudspeaker
            (sound,) = sources.recorded_noise(rng, self.corpus.noise, length)
            place = self.elsewhere(azimuth, rng.choice([0, 0.5], p=[0.15, 0.85]))
            point = self.near(sound, rng.uniform(0.5, 2.5), place)
            noise = point + noise * decibels(rng, -25, -3)
        elif kind < 0.34:  # the robot's own
            point = self.near(sources.machine(rng, length), rng.uniform(0.08, 0.5), self.azimuth())
            noise = point + noise * decibels(rng, -25, 5)
        elif kind < 0.44:
            noise += self.ambience() * decibels(rng, -10, 0)
        if rng.random() < 0.04:  # mains hum, the same on both channels
            phase = 2 * np.pi * rng.choice([50, 60]) * np.arange(self.length) / RATE
            noise += unit(np.tanh(rng.uniform(1, 9) * np.sin(phase)))[:, None] * rng.random()
        noise = unit(noise)
        if rng.random() < 0.1:
            knocks = self.near(sources.knocks(rng, length), rng.uniform(0.1, 2), self.azimuth())
            noise += knocks * decibels(rng, -10, 3)
        return noise

    def _own_noise(self) -> Floats:
        rng, recording = self.rng, self.corpus.noise.pick(self.rng)
        if recording.ndim == 2:
            # Two stretches at once, so that a short recording cannot be learnt by heart.
            first, second = (looped(rng, recording, self.length) for _ in range(2))
            return unit(first + rng.choice([0, rng.uniform(-1, 1)]) * second)
        sound = looped(rng, recording, self.length + _WARM_UP)
        return self.near(sound, rng.uniform(0.08, 0.5), self.azimuth())

    def echo(self) -> tuple[Floats, Floats]:
        """What an echo canceller leaves of the robot's voice, and its estimate of that echo."""
        rng = self.rng
        played = sources.with_pauses(rng, sources.voice(rng, self.corpus.speech, self.length))
        path = self.response(rng.uniform(0.1, 0.4), self.azimuth())
        path /= np.linalg.norm(path[:, 0])
        limit = np.abs(played).max() * rng.uniform(0.2, 1) + 1e-9
        distortion = play(played - played.clip(-limit, limit), path) * decibels(rng, -20, 0)
        error_path = self.room.tail(rng, self.positions)
        unmodelled = rng.choice([0, int(rng.integers(RATE // 10, RATE // 4))])
        error_path[:unmodelled] *= rng.uniform(0.1, 1)
        error_path += rng.uniform(-1, 1) * np.resize(path, error_path.shape)
        mismatch = play(played, error_path) * decibels(rng, -35, -15)
        mismatch *= np.exp(0.5 * sources.wander(rng, self.length, 2.0))[:, None]
        loudness = decibels(rng, 0, 24)
        estimate = play(loudness * played, path[:, :1])[:, 0]
        return (loudness * (distortion + mismatch)).astype(np.float32), estimate


def random_scene(rng: Rng, corpus: Corpus, setup: Setup, unspoken: float) -> TrainingScene:
    """`unspoken` is the chance that nobody speaks."""
    length = HOP * round(rng.uniform(8, 15) * RATE / HOP)
    stage, kind = _Stage(rng, corpus, setup, length), rng.random()
    steered, echoes = kind < 0.13 and setup.microphones == 2, kind > 0.92
    azimuth = stage.azimuth()
    mixture, target = stage.talker(azimuth, moves=not steered and rng.random() < 0.25)
    if not steered and rng.random() < 0.03:  # with no direction given, both voices are wanted
        other, others_target = stage.talker(stage.azimuth(), moves=False)
        mixture, target = 0.7 * (mixture + other), 0.7 * (target + others_target)
    if rng.random() < max(unspoken, 0.15 * echoes):
        mixture, target = 0 * mixture, 0 * target

    rival = steered and rng.random() < 0.8
    if rival:
        other, _ = stage.talker(stage.elsewhere(azimuth, 0.45), moves=False)
        mixture = mixture + other * decibels(rng, -5, 3)
    quiet = rng.random() < (0.7 if rival or echoes else 0.15)
    mixture = mixture + stage.noise(azimuth) * decibels(rng, *((-40, -12) if quiet else (-12, 5)))
    echo_estimate = np.zeros(length, np.float32)
    if echoes:
        residue, echo_estimate = stage.echo()
        mixture += residue
    mixture += rng.standard_normal(mixture.shape, np.float32) * decibels(rng, -55, -32)
    direction = azimuth + rng.normal(0, 3) if steered else None
    return TrainingScene(mixture, target, echo_estimate, direction)


def mismatch_filter(rng: Rng) -> tuple[np.ndarray, np.ndarray]:
    """(b, a) of the second microphone against the first: gain, bass roll-off and a tiny delay."""
    severity = rng.choice([0, 0.3, 1], p=[0.4, 0.3, 0.3])
    corners = rng.uniform(30, 100) * (1 + severity * rng.uniform(-0.2, 0.2, 2))
    zero, pole = np.exp(-2 * np.pi * corners / RATE)
    lag = severity * rng.uniform(-0.08, 0.08)  # samples
    return decibels(rng, -3, 3) * signal.convolve([1, -zero], [1 - lag, lag]), np.array([1, -pole])
