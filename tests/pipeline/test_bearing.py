import numpy as np
import pytest
from scenes import RATE, SUPPRESSORS, events_of, talker

from robaudio import FrontEnd, simulation
from robaudio.core.settings import Settings
from robaudio.simulation import Room, si_sdr
from robaudio.training.sources import machine


def bearings(audio, **settings):
    return np.array([event["azimuth"] for event in events_of(audio, "bearing", **settings)])


@pytest.mark.parametrize("suppressor", SUPPRESSORS)
@pytest.mark.parametrize(("azimuth", "spacing"), [(-50, 0.0215), (10, 0.0215), (35, 0.066)])
def test_the_talker_is_found(suppressor, azimuth, spacing):
    audio = talker(3 if suppressor == "learned" else 20, azimuth, spacing).mixture
    errors = abs(bearings(audio, spacing=spacing, suppressor=suppressor) - azimuth)
    assert np.median(errors) < (5 if suppressor == "learned" else 10)


def test_there_is_a_bearing_only_while_someone_speaks():
    chunk = FrontEnd().process(talker().mixture)
    times = np.arange(len(chunk.azimuth)) * chunk.hop / RATE
    assert np.isnan(chunk.azimuth[(times < 1) | (times > 11.5)]).all()
    assert np.isfinite(chunk.azimuth[(times > 2) & (times < 7)]).mean() > 0.8
    confidences = [event["confidence"] for event in chunk.events if event["type"] == "bearing"]
    assert 0.1 < np.median(confidences) <= max(confidences) <= 1


def test_a_pair_cannot_tell_front_from_back():
    assert np.median(bearings(talker(azimuth=150).mixture)) == pytest.approx(30, abs=5)


@pytest.mark.parametrize("azimuth", [-130, 20, 100, 179])
def test_a_round_array_gives_the_full_circle(azimuth):
    microphones = Settings(array="respeaker-usb").microphones(6)
    heard = talker(azimuth=azimuth, positions=microphones.positions).mixture
    audio = np.zeros((len(heard), 6))
    audio[:, microphones.channels] = heard
    errors = (bearings(audio, array="respeaker-usb") - azimuth + 180) % 360 - 180
    assert np.median(abs(errors)) < 5


def test_the_mounting_angle_turns_bearings_into_the_robots_frame():
    assert np.median(bearings(talker(azimuth=25).mixture, mounting=180)) == pytest.approx(
        -155, abs=5
    )


def test_a_jump_is_followed_within_a_second_of_speech():
    before, after = talker(azimuth=-35).mixture, talker(azimuth=30).mixture
    chunk = FrontEnd().process(np.concatenate([before[: 4 * RATE], after[4 * RATE :]]))
    later = chunk.azimuth[4 * RATE // chunk.hop :]
    assert abs(later[np.isfinite(later)][RATE // chunk.hop :] - 30).max() < 15


@pytest.mark.parametrize("seed", range(10))
def test_motors_and_hum_never_become_the_talker(speech, seed):
    rng, voice = np.random.default_rng(seed), np.pad(speech, (10 * RATE, 0))
    hum = 0.02 * np.tanh(4 * np.sin(2 * np.pi * 50 * np.arange(len(voice)) / RATE))
    scene = simulation.scene(rng, voice, machine(rng, len(voice)), 3, 30, noise_azimuth=-50)
    events = events_of(scene.mixture + hum[:, None], "bearing")
    assert events[0]["time"] > 10
    assert np.median([event["azimuth"] for event in events]) == pytest.approx(30, abs=8)


@pytest.mark.parametrize("mounting", [0, 90])
def test_steering_chooses_either_of_two_talkers(speech, mounting):
    rng, azimuths = np.random.default_rng(0), (-20, 40)
    other = np.interp(
        np.arange(len(speech)) * 1.15, np.arange(len(speech)), speech, period=len(speech)
    )
    scenes = [
        simulation.scene(rng, voice, snr=30, azimuth=azimuth, room=Room(rt60=0.3))
        for voice, azimuth in zip((speech, np.roll(other, 4 * RATE)), azimuths, strict=True)
    ]
    audio, front = scenes[0].mixture + scenes[1].mixture, FrontEnd(mounting=mounting)
    for scene, azimuth in zip(scenes, azimuths, strict=True):
        front.reset()
        front.steer(azimuth + mounting)
        output = front.process(audio).speech
        target = scene.target[: len(output)]
        assert si_sdr(target, output) > si_sdr(target, audio[: len(output), 0]) + 3
    front.steer(None)
    front.reset()
    assert np.array_equal(
        front.process(audio).speech, FrontEnd(mounting=mounting).process(audio).speech
    )
