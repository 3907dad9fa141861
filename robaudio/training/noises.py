"""What else the microphones hear in a scene. Each result is (samples, microphones)."""

import numpy as np

from robaudio.compiled.structs import Floats
from robaudio.core.constants import RATE
from robaudio.simulation import looped
from robaudio.training import lures, sources
from robaudio.training.corpus import Corpus
from robaudio.training.sources import decibels, log_uniform, unit
from robaudio.training.stage import WARM_UP, Place, Stage


class Noises:
    def __init__(self, stage: Stage, corpus: Corpus, length: int) -> None:
        self._stage, self._rng, self._corpus = stage, stage.rng, corpus
        self._length = length + WARM_UP
        self.places: list[Place] = []  # of the point sources so far

    def background(self, talkers: list[Place], nearby: bool = False) -> Floats:
        """At unit power. With `nearby` there is always a source that may pass for a talker."""
        rng, length, noise = self._rng, self._length, self._ambience()
        if self._stage.setup.own_noise:
            return unit(self._own_noise() + noise * decibels(rng, -45, -8))
        kind = rng.uniform(0, 0.42 if nearby else 1)
        if kind < 0.31:  # an appliance or a loudspeaker
            if kind < 0.08:
                sound = sources.music(rng, self._corpus.speech, length)
            else:
                (sound,) = sources.recorded_noise(rng, self._corpus.noise, length)
            distance = log_uniform(rng, 0.1, 0.5) if rng.random() < 0.2 else rng.uniform(0.5, 2.5)
            point = self._point(sound, distance, talkers if rng.random() < 0.85 else [])
            noise = point + noise * decibels(rng, -25, -3)
        elif kind < 0.37:
            noise = self._on_the_robot(sources.machine(rng, length)) + noise * decibels(rng, -35, 3)
        elif kind < 0.42:
            noise = self._fan() + noise * decibels(rng, -35, -5)
        elif kind < 0.49:
            noise += self._ambience() * decibels(rng, -10, 0)
        if rng.random() < 0.04:  # mains hum
            phase = 2 * np.pi * rng.choice([50, 60]) * np.arange(length) / RATE
            hum = np.tanh(rng.uniform(1, 9) * np.sin(phase)).astype(np.float32)
            noise += self._stage.through_body(hum) * rng.random()
        return unit(noise)

    def events(self) -> Floats:
        """Sounds that come and go, at their loudest about as loud as speech of unit power."""
        rng, length, kind = self._rng, self._length, self._rng.random()
        distance = log_uniform(rng, 0.3, 3)
        if kind < 0.22:
            heard = self._on_the_robot(lures.servo(rng, length))
        elif kind < 0.44:
            heard = self._point(lures.mouth_noise(rng, length), distance, [])
        elif kind < 0.54:
            heard = self._point(sources.knocks(rng, length), distance, [])
        else:
            (sound,) = sources.recorded_noise(rng, self._corpus.noise, length)
            sound = lures.loud_parts(rng, sound) if rng.random() < 0.5 else sound
            heard = self._point(sound, distance, [])
        tenths = heard[: len(heard) // 1600 * 1600, 0].reshape(-1, 1600)
        return heard * (2 / (tenths.std(axis=1).max() + 1e-6))

    def _point(self, sound: Floats, distance: float, away_from: list[Place]) -> Floats:
        self.places.append(self._stage.place(distance, away_from))
        return self._stage.near(sound, self.places[-1])

    def _on_the_robot(self, sound: Floats) -> Floats:
        if self._rng.random() < 0.35:
            return self._stage.through_body(sound)
        return self._point(sound, log_uniform(self._rng, 0.08, 1.2), [])

    def _fan(self) -> Floats:
        """In the same head as the microphones: a hum, and air that each feels in its own way."""
        rng, length = self._rng, self._length
        pitches = log_uniform(rng, 40, 700) * (1 + 0.003 * sources.wander(rng, length, 1))
        hum = sources.tone(rng, pitches, 30, rng.uniform(0, 1.2)) * decibels(rng, -15, 8)
        fan = self._point(hum + sources.steady_noise(rng, length), rng.uniform(0.05, 0.2), [])
        air = sources.steady_noise(rng, length)
        felt = self._stage.at_each_microphone(
            lambda: looped(rng, air, len(fan)) * decibels(rng, -5, 5)
        )
        return unit(fan + felt * decibels(rng, -18, 3))

    def _ambience(self) -> Floats:
        rng, length, kind = self._rng, self._length, self._rng.random()
        if kind < 0.31:
            groups, talkers = rng.integers(3, 6), int(rng.integers(2, 5))
            return self._stage.far([self._murmur(talkers) for _ in range(groups)])
        if kind < 0.44:
            sound = sources.steady_noise(rng, length)
            sound *= np.exp(rng.choice([0, 0.3]) * sources.wander(rng, length, rng.uniform(0.2, 3)))
            return self._stage.far([looped(rng, sound, length) for _ in range(3)])
        if kind < 0.47:
            return self._stage.far([sources.music(rng, self._corpus.speech, length)])
        return self._stage.far(sources.recorded_noise(rng, self._corpus.noise, length, 3))

    def _murmur(self, talkers: int) -> Floats:
        rng, speech = self._rng, self._corpus.speech
        voices = sum(looped(rng, speech.pick(rng), self._length) for _ in range(talkers))
        return sources.recolour(rng, np.asarray(voices), 100, 0.15)

    def _own_noise(self) -> Floats:
        rng, recording = self._rng, self._corpus.noise.pick(self._rng)
        n_microphones = len(self._stage.setup.positions)
        if recording.ndim == 1 or recording.shape[1] < n_microphones:
            sound = sources.stretch(rng, recording, self._length, 1.0)
            return self._point(sound, rng.uniform(0.08, 0.5), [])
        # Two stretches at once, so that a short recording cannot be learnt by heart.
        first, second = (looped(rng, recording, self._length - WARM_UP) for _ in range(2))
        return unit(first + rng.choice([0, rng.uniform(-1, 1)]) * second)[:, :n_microphones]
