"""Random arrays, rooms, talkers and noises: what users will bring, as training material."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy import signal

from robaudio.compiled.structs import Floats
from robaudio.core.constants import HOP, RATE
from robaudio.simulation import Room, early_part, looped, pair, play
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

    mixture: Floats  # (samples, 2)
    target: Floats
    reference: Floats  # what the robot's loudspeaker plays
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

    def talker(self, azimuth: float, moves: bool, stray: bool = False) -> tuple[Floats, Floats]:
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
        spoken = sources.with_pauses(rng, dry, stray)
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
        if kind < 0.46:
            return self.far([sources.music(rng, self.corpus.speech, length)])
        return self.far(sources.recorded_noise(rng, self.corpus.noise, length, 3))

    def _murmur(self, talkers: int, length: int) -> Floats:
        rng, speech = self.rng, self.corpus.speech
        voices = sum(looped(rng, speech.pick(rng), length) for _ in range(talkers))
        return sources.recolour(rng, np.asarray(voices), 100, 0.15)

    def noise(self, azimuth: float, lures: bool) -> Floats:
        """At unit power, apart from any knocks. What `lures` is near, and may pass for a talker."""
        rng, length = self.rng, self.length + _WARM_UP
        kind = rng.uniform(0, 0.42 if lures else 1)
        noise = self.ambience()
        if self.setup.own_noise:
            return unit(self._own_noise() + noise * decibels(rng, -45, -8))
        if kind < 0.31:  # an appliance or a loudspeaker
            if kind < 0.09:
                sound = sources.music(rng, self.corpus.speech, length)
            else:
                (sound,) = sources.recorded_noise(rng, self.corpus.noise, length)
            place = self.elsewhere(azimuth, rng.choice([0, 0.5], p=[0.15, 0.85]))
            point = self.near(sound, rng.uniform(0.5, 2.5), place)
            noise = point + noise * decibels(rng, -25, -3)
        elif kind < 0.40:  # the robot's own
            distance = log_uniform(rng, 0.08, 1.5)
            point = self.near(sources.machine(rng, length), distance, self.azimuth())
            noise = point + noise * decibels(rng, -35, 3)
        elif kind < 0.49:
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
        """The robot's voice at the microphones, and its reference. It talks from the start."""
        rng = self.rng
        spoken = sources.with_pauses(rng, sources.voice(rng, self.corpus.speech, self.length))
        reference = np.roll(spoken, -np.argmax(spoken != 0))
        limit = np.abs(reference).max() * rng.uniform(0.2, 1) + 1e-9
        lopsided = 1.0 if rng.random() < 0.6 else rng.uniform(1, 2)  # beyond the canceller's model
        played = np.pad(reference.clip(-limit * lopsided, limit), (int(rng.integers(RATE // 4)), 0))
        heard = play(played[: self.length], self.response(rng.uniform(0.1, 0.5), self.azimuth()))
        return unit(heard) * decibels(rng, 6, 24), reference


def random_scene(rng: Rng, corpus: Corpus, setup: Setup, unspoken: float) -> TrainingScene:
    """`unspoken` is the chance that nobody speaks."""
    length = HOP * round(rng.uniform(8, 15) * RATE / HOP)
    stage, kind = _Stage(rng, corpus, setup, length), rng.random()
    steered, echoes = kind < 0.12 and setup.microphones == 2, kind > 0.75
    azimuth = stage.azimuth()
    moves, stray = not steered and rng.random() < 0.25, rng.random() < (0.6 if echoes else 0.12)
    mixture, target = stage.talker(azimuth, moves, stray)
    if not steered and rng.random() < 0.03:  # with no direction given, both voices are wanted
        other, others_target = stage.talker(stage.azimuth(), moves=False)
        mixture, target = 0.7 * (mixture + other), 0.7 * (target + others_target)
    silent = rng.random() < max(unspoken, 0.25 * echoes)
    if silent:
        mixture, target = 0 * mixture, 0 * target

    rival = steered and rng.random() < 0.8
    if rival:
        other, _ = stage.talker(stage.elsewhere(azimuth, 0.45), moves=False)
        mixture = mixture + other * decibels(rng, -5, 3)
    quiet = rng.random() < (0.7 if rival else 0.5 if echoes else 0.15)
    noise = stage.noise(azimuth, lures=silent and rng.random() < 0.7)
    mixture = mixture + noise * decibels(rng, *((-40, -12) if quiet else (-12, 5)))
    reference = np.zeros(length, np.float32)
    if echoes:
        echo, reference = stage.echo()
        mixture += echo
    mixture += rng.standard_normal(mixture.shape, np.float32) * decibels(rng, -55, -32)
    direction = azimuth + rng.normal(0, 3) if steered else None
    return TrainingScene(mixture, target, reference, direction)


def mismatch_filter(rng: Rng) -> tuple[np.ndarray, np.ndarray]:
    """(b, a) of the second microphone against the first: gain, bass roll-off and a tiny delay."""
    severity = rng.choice([0, 0.3, 1], p=[0.4, 0.3, 0.3])
    corners = rng.uniform(30, 100) * (1 + severity * rng.uniform(-0.2, 0.2, 2))
    zero, pole = np.exp(-2 * np.pi * corners / RATE)
    lag = severity * rng.uniform(-0.08, 0.08)  # samples
    return decibels(rng, -3, 3) * signal.convolve([1, -zero], [1 - lag, lag]), np.array([1, -pole])
