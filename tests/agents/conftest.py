from dataclasses import dataclass

import numpy as np
import pytest
from scipy import signal

from robaudio import simulation
from robaudio.core.chunks import to_pcm16
from robaudio.simulation.robot import TalkingRobot

RATE = 16000


@dataclass
class Exchange:
    """The bot talks for 6 s; from 4 s on a person 10 dB under its echo talks too."""

    voice: np.ndarray
    microphones: np.ndarray
    person: np.ndarray

    def heard(self, rate):
        return np.ascontiguousarray(to_pcm16(signal.resample_poly(self.microphones, rate, RATE)))

    def said(self, rate):
        return to_pcm16(signal.resample_poly(self.voice, rate, RATE))

    def scores(self, pcm, rate):
        """dB of echo removed in the second before the person, and the person's SI-SDR."""
        output = signal.resample_poly(np.frombuffer(pcm, np.int16) / 32768, RATE, rate)
        alone, both = slice(3 * RATE, 4 * RATE), slice(4 * RATE, 5 * RATE + RATE // 2)
        removed = 20 * np.log10(self.microphones[alone, 0].std() / (output[alone].std() + 1e-9))
        lag = signal.correlate(output[4 * RATE :], self.person[both], "valid")[:1000].argmax()
        return removed, simulation.si_sdr(self.person[both], output[lag:][both])


@pytest.fixture(scope="session")
def exchange(speech):
    robot = TalkingRobot(np.random.default_rng(0), simulation.Room(rt60=0.25))
    voice = 0.5 * signal.resample_poly(speech, 5, 6)[: 6 * RATE]
    heard, person = robot.person(np.pad(speech[-3 * RATE : -RATE], (4 * RATE, 0)))
    microphones = robot.echo(voice, delay=0.08) + 2 * heard + robot.noise(len(voice))
    return Exchange(voice, microphones, person)
