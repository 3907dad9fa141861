"""Random arrays, and what is wrong with them."""

from dataclasses import dataclass

import numpy as np
from scipy import signal

from robaudio.compiled.structs import Doubles, Floats
from robaudio.core.constants import RATE
from robaudio.core.geometry import Position
from robaudio.core.settings import DEFAULT_SPACING, Settings
from robaudio.simulation import Positions, pair
from robaudio.training.sources import Rng, decibels, log_uniform

_LOW_LATENCY = 0.16  # its share of the runs


@dataclass(frozen=True)
class Setup:
    """What stays the same for one run of the front end. Positions are in the pair's frame."""

    positions: Doubles  # (microphones, 2)
    declared: Doubles | None  # what the front end is told, if anything
    low_latency: bool = False
    own_noise: bool = False  # the corpus's noise is this robot's own, and is used as recorded
    skew: int = 0  # samples by which a driver delays the second channel

    @property
    def can_aim(self) -> bool:
        """Whether an azimuth means to the front end what it means in the room."""
        if self.declared is None or len(self.positions) == 1 or self.skew:
            return False
        return bool(np.allclose(self.declared, self.positions, atol=0.003))

    @property
    def depth(self) -> float:
        """Metres from front to back: without any, both sound alike."""
        return float(np.ptp(self.positions[:, 1]))


def robot_positions(settings: Settings) -> tuple[Position, ...]:
    """Of the array that the settings name, or else of their pair."""
    if settings.profile:
        return settings.microphones(settings.profile.n_channels).positions
    return tuple(pair(settings.spacing or DEFAULT_SPACING))


def random_setup(rng: Rng, robot: Positions | None = None) -> Setup:
    """When tuning to one `robot`, half of the runs have its microphones and its noise."""
    low_latency = rng.random() < _LOW_LATENCY
    if robot is not None and rng.random() < 0.5:
        return Setup(np.array(robot), np.array(robot), low_latency, own_noise=True)
    if rng.random() < 0.56:
        return _random_pair(rng, low_latency)
    declared = _random_array(rng)
    positions = declared + rng.normal(0, 0.0007, declared.shape)
    return Setup(positions, None if rng.random() < 0.12 else declared, low_latency)


def _random_pair(rng: Rng, low_latency: bool) -> Setup:
    kind = rng.random()
    if kind < 0.08:
        return Setup(np.zeros((1, 2)), np.zeros((1, 2)), low_latency)
    if kind < 0.19:  # the spacing was left out, or mistyped
        mistyped = np.array(pair(log_uniform(rng, 0.015, 0.15))) if kind < 0.105 else None
        return Setup(np.array(pair(log_uniform(rng, 0.01, 0.2))), mistyped, low_latency)
    widest = 0.1 if rng.random() < 0.7 else 0.2
    spacing = DEFAULT_SPACING if rng.random() < 0.52 else log_uniform(rng, 0.014, widest)
    skew = int(rng.integers(-4, 5)) if kind < 0.22 else 0
    return Setup(np.array(pair(spacing)), np.array(pair(spacing)), low_latency, skew=skew)


def _random_array(rng: Rng) -> Doubles:
    """A ring, a line, or microphones wherever they fitted."""
    kind = rng.random()
    if kind < 0.72:
        n = rng.choice([3, 4, 6, 8], p=[0.1, 0.66, 0.19, 0.05])
        radius = log_uniform(rng, 0.025, 0.05 if n < 6 else 0.07 if n == 6 else 0.1)
        places = radius * np.exp(2j * np.pi * np.arange(n) / n * rng.choice([-1, 1]))
        places = np.append(places, 0) if n == 6 and rng.random() < 0.5 else places
    elif kind < 0.9:
        gaps = np.full(rng.integers(3, 7), log_uniform(rng, 0.018, 0.085))
        gaps *= rng.uniform(0.5, 2, len(gaps)) if rng.random() < 0.3 else 1
        places = np.cumsum(gaps) + 0j
    else:
        others = rng.normal(0, 0.04, (rng.integers(1, 4), 2)) @ np.array([1, 1j])
        places = np.append([0, log_uniform(rng, 0.02, 0.1)], others)
    places = (places - places[0]) * abs(places[1] - places[0]) / (places[1] - places[0])
    return np.stack([places.real, places.imag], axis=1).round(9)


def mismatch_filter(rng: Rng) -> tuple[Floats, Floats]:
    """(b, a) of a microphone against the first: gain, bass roll-off and a tiny delay."""
    severity = rng.choice([0, 0.3, 1], p=[0.4, 0.3, 0.3])
    corners = rng.uniform(30, 100) * (1 + severity * rng.uniform(-0.2, 0.2, 2))
    zero, pole = np.exp(-2 * np.pi * corners / RATE)
    lag = severity * rng.uniform(-0.08, 0.08)  # samples
    b = decibels(rng, -3, 3) * signal.convolve([1, -zero], [1 - lag, lag])
    return b.astype(np.float32), np.array([1, -pole], np.float32)


def break_microphone(rng: Rng, mixture: Floats) -> None:
    """One dies, hisses or is inverted; never the first, at which the target is defined."""
    start = 0 if rng.random() < 0.5 else rng.integers(len(mixture))
    channel, kind = mixture[start:, rng.integers(1, mixture.shape[1])], rng.random()
    if kind < 0.45:
        channel[:] = 0
    elif kind < 0.8:
        channel[:] = rng.standard_normal(len(channel), np.float32) * decibels(rng, -50, 5)
    else:
        channel *= -1
