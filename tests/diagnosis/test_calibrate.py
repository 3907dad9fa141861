"""`robaudio calibrate`, judged by the bearings that its profile then gives."""

import functools
import json

import numpy as np
import pytest
import soundfile
from scenes import RATE, talker
from virtual_audio import virtual_audio, wait_until

from robaudio import FrontEnd, simulation
from robaudio.cli import listening, main
from robaudio.core.settings import Settings
from robaudio.diagnosis.mounting import mean_bearing
from robaudio.diagnosis.placing import calibrate
from robaudio.simulation.demo import SHIPPED_SPEECH

# Places as forward + j·left in the robot's frame, in the order of the channels.
ARRAYS = {
    "pair": 0.03 * np.exp(1j * np.radians([-70, 110])),
    "narrow pair": 0.01075 * np.exp(1j * np.radians([80, -100])),
    "triangle": 0.03 * np.exp(1j * np.radians([137, 17, 257])),
    "square": 0.032 * np.exp(1j * np.radians([200, 20, 110, 290])),
    "line": np.array([0.01, -0.03, 0.03, -0.01]) * 1j,
    "seven": np.insert(0.043 * np.exp(1j * np.radians([70, 250, 10, 130, 310, 190])), 4, 0),
}
SQUARE = [(-0.032, 0), (0, -0.032), (0.032, 0), (0, 0.032)]


@functools.cache
def heard(array, azimuth, seed=0):
    voice = soundfile.read(SHIPPED_SPEECH)[0][seed * RATE :][: 4 * RATE]
    positions = [(place.imag, place.real) for place in ARRAYS[array]]
    rng = np.random.default_rng(seed)
    return simulation.scene(
        rng, np.pad(voice, (8000, 0)), None, 20, azimuth, positions=positions
    ).mixture


def recordings(array):
    return [heard(array, azimuth, seed) for seed, azimuth in enumerate((0, 90, -35))]


def bearing(audio, **settings):
    return mean_bearing(FrontEnd(**settings).process(audio).azimuth)


@pytest.mark.parametrize("array", ["triangle", "square", "seven", "line"])
def test_bearings_are_within_five_degrees_afterwards(array):
    profile, _ = calibrate(recordings(array), RATE, Settings())
    for azimuth in -35, 40 if array == "line" else 155:
        assert bearing(heard(array, azimuth, 2), array=profile) == pytest.approx(azimuth, abs=5)


@pytest.mark.parametrize(("array", "mounting"), [("pair", 20), ("narrow pair", -10)])
def test_a_pairs_spacing_order_and_mounting_are_found(array, mounting):
    profile, _ = calibrate(recordings(array), RATE, Settings())
    microphones = Settings(array=profile).microphones(2)
    assert microphones.channels == tuple(np.argsort(ARRAYS[array].imag))
    assert microphones.mounting == pytest.approx(mounting, abs=2)
    assert microphones.spacing == pytest.approx(2 * abs(ARRAYS[array][0]), rel=0.08)
    for azimuth in mounting - 35, mounting + 30:
        assert bearing(heard(array, azimuth, 2), array=profile) == pytest.approx(azimuth, abs=5)


def test_zero_is_ahead_whichever_pair_is_chosen():
    profile, _ = calibrate(recordings("square"), RATE, Settings())
    for pair in (0, 1), (3, 0), (2, 1):
        found = bearing(heard("square", 155, 2), array=profile, channels=pair)
        assert found == pytest.approx(155, abs=5)


def test_only_raw_channels_are_placed_and_an_inverted_one_is_named():
    def device(audio):
        return np.c_[np.roll(audio[:, 0], 900), audio * [1, 1, -1, 1], 0 * audio[:, 0]]

    profile, lines = calibrate([device(each) for each in recordings("square")], RATE, Settings())
    assert (list(profile.positions), profile.n_channels) == ([1, 2, 3, 4], 6)
    assert any("inverted polarity on channel 3" in line for line in lines)
    assert bearing(device(heard("square", 155, 2)), array=profile) == pytest.approx(155, abs=5)


@pytest.mark.parametrize(
    ("order", "words"),
    [
        ([0, 3, 1, 2], "fits the given"),
        ([0, 2, 1, 3], "mirrored"),
        ([0, 3, 2, 1], "in other places"),
    ],
)
def test_given_positions_are_checked_and_kept(order, words):
    takes = [audio[:, order] for audio in recordings("square")]
    profile, lines = calibrate(takes, RATE, Settings(array=SQUARE))
    assert any(words in line for line in lines)
    places = [complex(*profile.positions[channel]) for channel in range(4)]
    assert np.abs(places) == pytest.approx(0.032, abs=1e-4)
    assert places == pytest.approx(ARRAYS["square"][order], abs=0.003)


@pytest.mark.parametrize(
    ("array", "spoil", "settings", "words"),
    [
        ("square", lambda a, b, c: [a, b, c], {"array": 2.5 * np.array(SQUARE)}, "does not fit"),
        ("triangle", lambda a, b, c: [a, b, c], {"array": SQUARE}, "has 4 microphones"),
        ("square", lambda a, b, c: [a, a, c], {}, "third voice"),
        ("square", lambda a, b, c: [a, b[:8000], c], {}, "robot's left is under 2 s"),
        ("pair", lambda a, b, c: [a, b, c], {"spacing": 0.02}, "sounds like (5[6-9]|6[0-3]) mm"),
        (
            "pair",
            lambda a, b, c: [a, talker(snr=-60, spacing=0.06).mixture, c],
            {},
            "no one clear voice.*left",
        ),
        ("pair", lambda *each: [audio * [1, 0] for audio in each], {}, "only channel 0"),
    ],
)
def test_what_cannot_be_calibrated_is_refused_with_the_cause(array, spoil, settings, words):
    with pytest.raises(ValueError, match=words):
        calibrate(spoil(*recordings(array)), RATE, Settings(**settings))


def test_the_command_writes_a_profile_that_enhance_takes(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = ["ahead.flac", "left.flac", "other.flac"]
    for name, audio in zip(names, recordings("triangle"), strict=True):
        soundfile.write(name, audio, RATE)
    assert main(["calibrate", *names[:2]]) == 1
    assert main(["calibrate", *names]) == 0
    told = capsys.readouterr()
    assert "--array array.json" in told.out
    assert "run robaudio calibrate" not in told.err
    assert main(["calibrate", *names]) == 1  # it would replace the profile
    assert (
        main(
            ["enhance", "left.flac", "-o", "out.wav", "--array", "array.json", "--events", "events"]
        )
        == 0
    )
    events = map(json.loads, (tmp_path / "events").read_text().splitlines())
    bearings = [event["azimuth"] for event in events if event["type"] == "bearing"]
    assert np.median(bearings) == pytest.approx(90, abs=5)


def test_the_command_walks_a_person_through_it(tmp_path, monkeypatch, capsys):
    """The person obeys each "talk now"."""
    takes, say, path = iter(recordings("pair")), listening.say, tmp_path / "robot.json"
    with virtual_audio() as devices:
        fed = devices.record("feed.monitor")

        def obey(line):
            say(line)
            if "talk now" not in line:
                return
            before = len(fed())
            devices.play(next(takes)[4000:56000])
            wait_until(lambda: fed()[before:].any())

        monkeypatch.setattr(listening, "say", obey)
        monkeypatch.setattr(listening, "_WALK", 0.0)
        assert (
            main(["calibrate", "--input", "microphone", "--duration", "3.6", "-o", str(path)]) == 0
        )
    assert "talk now, from the robot's left" in capsys.readouterr().err
    assert Settings(array=path).microphones(2).mounting == pytest.approx(20, abs=3)
    assert list(tmp_path.iterdir()) == [path]
