from dataclasses import dataclass

import numpy as np
import pytest
from scipy import signal

from robaudio import simulation
from robaudio.core.constants import RATE

LENGTH = 6 * RATE


@pytest.fixture(scope="session")
def voices(speech):
    """(samples, 4): the shipped voice at four pitches, each saying something else at any time."""
    copies = [signal.resample_poly(speech, up, 10) for up in (10, 8, 12, 9)]
    voices = np.stack([np.roll(x, 37_000 * n)[:LENGTH] for n, x in enumerate(copies)], axis=1)
    return voices / voices.std(0)


@dataclass
class Conversation:
    mixture: np.ndarray
    images: np.ndarray  # (talkers, samples) at the first microphone

    def gains(self, sources):
        """(talkers, sources): how many dB of SI-SDR each source has over the first microphone."""
        before = [simulation.si_sdr(image, self.mixture[:, 0]) for image in self.images]
        after = [[simulation.si_sdr(image, y) for y in sources.T] for image in self.images]
        return np.array(after) - np.array(before)[:, None]


@pytest.fixture(scope="session")
def conversation(voices):
    """Makes talkers at the given azimuths in a room, with diffuse noise `snr` dB under each."""

    def make(positions, azimuths, snr=40, rt60=0.2):
        rng, room = np.random.default_rng(0), simulation.Room(rt60=rt60)
        scenes = [
            simulation.scene(rng, voice, None, snr, azimuth, 0.8, room, positions)
            for voice, azimuth in zip(voices.T, azimuths, strict=False)
        ]
        mixture = sum(scene.speech for scene in scenes) + scenes[0].noise
        return Conversation(mixture, np.array([scene.speech[:, 0] for scene in scenes]))

    return make
