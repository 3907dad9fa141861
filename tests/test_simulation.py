import numpy as np
import pytest
from scipy import signal

from robaudio.simulation import Room, diffuse, pair, scene


def test_diffuse_noise_has_the_coherence_of_a_spherical_field():
    noise = diffuse(np.random.default_rng(0), pair(0.06), 160_000)
    frequencies, cross = signal.csd(*noise.T, fs=16000, nperseg=64)
    coherence = cross / signal.welch(noise[:, 0], 16000, nperseg=64)[1]
    assert coherence[2:-1] == pytest.approx(np.sinc(2 * frequencies * 0.06 / 343)[2:-1], abs=0.06)


@pytest.mark.parametrize(("azimuth", "heading"), [(40, 0), (-60, 130), (0, 75)])
def test_the_microphone_on_the_talkers_side_hears_it_first(azimuth, heading):
    response = Room(heading=heading).response(np.random.default_rng(0), pair(), 1.0, azimuth)
    first, second = np.fft.rfft(response[:128].T * np.hanning(128))[:, 16]  # 2 kHz, direct sound
    lead = np.angle(second / first) / (2 * np.pi * 2000)
    assert lead * 343 / 0.0215 == pytest.approx(np.sin(np.radians(azimuth)), abs=0.02)


@pytest.mark.parametrize("rt60", [0.3, 1.0])
def test_a_room_rings_for_its_reverberation_time(rt60):
    response = Room(rt60=rt60).response(np.random.default_rng(0), pair(), 2.0, 0)[:, 0]
    left = 10 * np.log10(np.cumsum(response[::-1] ** 2)[::-1] / np.sum(response**2))
    assert 2 * (np.argmax(left < -40) - np.argmax(left < -10)) / 16000 == pytest.approx(
        rt60, rel=0.2
    )


def test_a_scene_has_the_snr_asked_for(speech):
    made = scene(np.random.default_rng(0), speech, snr=7)
    assert 20 * np.log10(made.speech[:, 0].std() / made.noise[:, 0].std()) == pytest.approx(
        7, abs=0.1
    )
