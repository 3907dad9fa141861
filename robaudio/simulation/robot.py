"""A simulated robot that talks over a person, for the tests and the benchmark."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import signal

from robaudio.compiled.structs import Floats
from robaudio.core.constants import RATE
from robaudio.simulation import Positions, Room, diffuse, early_part, pair, play

ECHO_LEVEL = 0.05  # RMS at the first microphone
PERSON_AZIMUTH = -25.0
_PERSON_LEVEL = 0.1 * ECHO_LEVEL
_NOISE_LEVEL = 0.03 * _PERSON_LEVEL


@dataclass(frozen=True)
class TalkingRobot:
    """Each method gives one part of what the microphones hear, (samples, microphones)."""

    rng: np.random.Generator
    room: Room
    positions: Positions = pair()  # noqa: RUF009

    def echo(
        self,
        played: Floats,
        distance: float = 0.2,
        azimuth: float = 70.0,
        delay: float = 0.04,
        drift: float = 0.0,
    ) -> Floats:
        """Of what the loudspeaker has `played`, whose clock runs slow by `drift`."""
        length, played = len(played), np.pad(played, (round(delay * RATE), 0))
        if drift:
            padded = np.pad(played, (0, -len(played) % 100_000))
            played = signal.resample(padded, round(len(padded) * (1 + drift)))
        heard = play(
            played[:length], self.room.response(self.rng, self.positions, distance, azimuth)
        )
        return heard * np.float32(ECHO_LEVEL / heard[:, 0].std())

    def person(self, voice: Floats) -> tuple[Floats, Floats]:
        """A metre away and 20 dB under the echo; and the early part at the first microphone."""
        response = self.room.response(self.rng, self.positions, 1.0, PERSON_AZIMUTH)
        heard, target = play(voice, response), play(voice, early_part(response))[:, 0]
        level = np.float32(_PERSON_LEVEL / heard[:, 0].std())
        return level * heard, level * target

    def noise(self, length: int) -> Floats:
        """A quiet room, 30 dB under the person."""
        noise = signal.lfilter([1], [1, -0.8], diffuse(self.rng, self.positions, length), axis=0)
        return (noise * (_NOISE_LEVEL / noise.std())).astype(np.float32)


def first_syllable(person: Floats, start: int) -> int:
    """The next dip from which the voice rises to its usual level within 100 ms; else `start`."""
    step = RATE // 100
    levels = sliding_window_view(person[start:, 0], step)[::step].std(axis=1) / _PERSON_LEVEL
    spans = sliding_window_view(levels, 11)
    rises = (spans[:, 0] < 0.3) & (spans[:, 1] >= 0.3) & (spans.max(axis=1) > 1)
    return start + step * (1 + int(rises.argmax()))
