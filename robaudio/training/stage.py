"""One room with one array in it: where sources stand, and what the microphones hear of them."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import fft, signal

from robaudio.compiled.structs import Floats
from robaudio.core.constants import HOP, RATE
from robaudio.dsp.acoustics import SOUND_SPEED
from robaudio.simulation import Room, early_part, play, play_together
from robaudio.training.setups import Setup
from robaudio.training.sources import Rng, decibels, log_uniform, unit

WARM_UP = RATE // 2  # samples that a noise has sounded for when a scene begins
WALK = 5  # the places of a talker who walks
_LEAST_ANGLE, _LEAST_SIDE = 30, 0.4  # between two whom a ring, or a line, should tell apart
_DIRECT_TAPS = 84


@dataclass(frozen=True)
class Place:
    distance: float  # metres along the floor
    azimuth: float
    height: float = 0.0  # above the array

    @property
    def side(self) -> float:
        """All that a line of microphones knows of a direction: −1 to 1."""
        level = self.distance / math.hypot(self.distance, self.height)
        return math.sin(math.radians(self.azimuth)) * level


@dataclass(frozen=True)
class Talker:
    heard: Floats  # (samples, microphones)
    early: Floats  # the direct sound and early reflections at the first microphone
    places: list[Place]  # for equal parts of the scene
    level: float  # of what is heard, while they speak


def random_room(rng: Rng) -> Room:
    kind = rng.random()
    rt60 = rng.uniform(0.15, 0.7) if kind < 0.66 else rng.uniform(0.7, 1.3)
    side = max((2.5 + 10.5 * rt60) * log_uniform(rng, 0.55, 1.4), 3.0)
    if kind < 0.04:  # a booth, or a voice added to a recording without any room
        rt60, side = 0.06, rng.uniform(5, 12)
    elif rng.random() < 0.14:  # bare, so that reverberation drowns the direct sound
        rt60, side = rng.uniform(0.6, 1.7), rng.uniform(4.5, 9)
    size = side, side * rng.uniform(0.65, 1), max(2.4, side * rng.uniform(0.28, 0.45))
    x, y = rng.uniform(0.1, 0.9, 2) if rng.random() < 0.5 else rng.uniform(0.3, 0.7, 2)
    place = x, y, rng.uniform(0.3, 1.6) / size[2]
    treble = 1.0 if rng.random() < 0.4 else rng.uniform(0.4, 1)
    return Room(
        size, rt60, place, rng.uniform(0, 360), rng.uniform(0.05, 0.08 + 0.1 * rt60), treble
    )


class Stage:
    def __init__(self, rng: Rng, setup: Setup) -> None:
        self.rng, self.setup, self.room = rng, setup, random_room(rng)
        self._scatter = rng.choice([0, 0.1, 0.3], p=[0.45, 0.35, 0.2])
        # Sound that must go round a housing finds the microphones farther apart.
        self._diffuse_positions = setup.positions * (1 + self._scatter * rng.uniform(0, 1.5))

    def place(self, distance: float, away_from: list[Place] | None = None) -> Place:
        """Inside the room, and where the array can tell it from the others, if there is room."""
        rng, best = self.rng, (-math.inf, Place(distance, 0))
        for _ in range(40):
            anywhere = self.setup.depth > 0.005 or (away_from and rng.random() < 0.5)
            spread = 180 if anywhere else rng.choice([15, 70, 180], p=[0.15, 0.55, 0.3])
            rise = rng.uniform(-0.15, 0.35) if rng.random() < 0.7 else rng.uniform(0.3, 1.2)
            place = self._inside(Place(distance, rng.uniform(-spread, spread), distance * rise))
            gaps = [self.gap(place, other) for other in away_from or []]
            fit = min([place.distance / min(distance, 0.7), *gaps])
            if fit >= 1:
                return place
            best = max(best, (fit, place), key=lambda each: each[0])
        return best[1]

    def gap(self, one: Place, other: Place) -> float:
        """From 1 up, the array should tell the two apart."""
        if self.setup.depth < 0.025:
            return abs(one.side - other.side) / _LEAST_SIDE
        return abs((one.azimuth - other.azimuth + 180) % 360 - 180) / _LEAST_ANGLE

    def _inside(self, place: Place) -> Place:
        distance, height = self.room.reach(place.azimuth)
        distance = min(place.distance, distance)
        height = min(place.height * distance / place.distance, height, 1.3)
        return Place(distance, place.azimuth, height)

    def response(self, place: Place) -> Floats:
        rng, where = self.rng, (place.distance, place.azimuth, place.height)
        response = self.room.response(rng, self.setup.positions, *where)
        if rng.random() < 0.5:  # a mouth is directional, and may be turned away
            response[:_DIRECT_TAPS] *= decibels(rng, -6, 4)
        if self._scatter:  # a housing colours each microphone differently, most in the treble
            taps = np.diff(rng.standard_normal((9, response.shape[1])), axis=0)
            taps *= self._scatter * np.exp(-np.arange(8) / 3)[:, None] / 1.5
            for channel, colour in zip(response.T, taps.T, strict=True):
                channel += np.convolve(channel, colour.astype(np.float32))[: len(channel)]
        return response / np.linalg.norm(response[:, 0])

    def walk(self, start: Place) -> list[Place]:
        """Walking is a series of small jumps."""
        stride = self.rng.uniform(-15, 15)
        return [
            self._inside(replace(start, azimuth=start.azimuth + n * stride)) for n in range(WALK)
        ]

    def talker(self, spoken: Floats, places: list[Place], level: float = 1.0) -> Talker:
        length, n = len(spoken), len(self.setup.positions)
        heard = np.zeros((n + 1, length), np.float32).T
        cuts = np.linspace(0, length, len(places) + 1).astype(int)
        for place, (start, stop) in zip(places, itertools.pairwise(cuts), strict=True):
            response = self.response(place)
            early = early_part(response)
            paths = np.hstack([response, np.pad(early, ((0, len(response) - len(early)), (0, 0)))])
            part = play(np.pad(spoken[start:stop], (0, min(len(paths), length - stop))), paths)
            heard[start : start + len(part)] += part
        spoken_hops = np.count_nonzero(spoken[::HOP]) + 1
        heard *= level * math.sqrt(spoken_hops * HOP / (np.square(heard[:, 0]).sum() + 1e-9))
        return Talker(heard[:, :n], heard[:, n], places, level)

    def near(self, sound: Floats, place: Place) -> Floats:
        """A point source, at unit power and without its first WARM_UP samples."""
        return unit(play(sound, self.response(place))[WARM_UP:])

    def far(self, sounds: list[Floats]) -> Floats:
        """As `near`, for sources of which only reverberation arrives."""
        return unit(play_together(sounds, [self._tail() for _ in sounds])[WARM_UP:])

    def _tail(self) -> Floats:
        rng, positions = self.rng, self.setup.positions
        tail = self.room.tail(rng, self._diffuse_positions)
        if rng.random() < 0.35:  # more comes from one side
            angle, frequencies = rng.uniform(0, 2 * np.pi), fft.rfftfreq(len(tail), 1 / RATE)
            leads = positions @ np.array([np.sin(angle), np.cos(angle)]) / SOUND_SPEED
            wave = fft.rfft(self.room.tail(rng, positions[:1]), axis=0)
            wave = wave * np.exp(2j * np.pi * frequencies[:, None] * leads)
            tail += fft.irfft(wave, len(tail), axis=0) * decibels(rng, -10, 0)
        return tail

    def through_body(self, sound: Floats) -> Floats:
        """As `near`, for what the robot's frame carries to every microphone at once."""
        heard = np.tile(sound[WARM_UP:], (len(self.setup.positions), 1))
        if self.rng.random() < 0.4:
            for channel in heard:
                channel[:] = signal.lfilter([1, *self.rng.normal(0, 0.3, 3)], 1, channel)
        return unit(heard.T)

    def at_each_microphone(self, make: Callable[[], Floats]) -> Floats:
        """Sounds that the microphones do not share, such as their hiss or the air on them."""
        return np.stack([make() for _ in self.setup.positions]).T
