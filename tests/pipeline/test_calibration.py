"""The chain finds out for itself which microphones work, and how a pair is spaced."""

import functools

import numpy as np
import pytest
from scenes import RATE, quality, talker, unprocessed
from scipy import signal

from robaudio import FrontEnd, Settings, simulation
from robaudio.core.microphone_report import DEAD, MEASURED, WORKING

RING = {"array": "respeaker-usb"}
LINE = ((0, 0), (0.04, 0), (0.15, 0), (0.3, 0))
EIGHT = tuple((0.05 * np.cos(a), 0.05 * np.sin(a)) for a in np.arange(8) * np.pi / 4)
OUT = slice(3 * RATE, 7 * RATE)


def run(audio, **settings):
    """The chunk, and its events about the microphones."""
    chunk = FrontEnd(**settings).process(audio)
    return chunk, [event for event in chunk.events if event["type"] in ("device", "calibration")]


def bearing(chunk, start=4, stop=7):
    return np.nanmedian(chunk.azimuth[start * RATE // chunk.hop : stop * RATE // chunk.hop])


@functools.cache
def array_scene(array, azimuth=120, **options):
    settings = Settings(array=array)
    microphones = settings.microphones(settings.profile.n_channels)
    scene = talker(snr=10, azimuth=azimuth, positions=microphones.positions, **options)
    audio = np.zeros((len(scene.target), settings.profile.n_channels), np.float32)
    audio[:, microphones.channels] = scene.mixture
    audio.flags.writeable = False
    return scene, audio


def hiss(samples, level=0.02):
    return level * np.random.default_rng(0).standard_normal(samples.shape)


@pytest.mark.parametrize(
    ("spacing", "snr", "rt60"),
    [(0.01, 5, 0.4), (0.04, 40, 0.5), (0.058, 5, 0.3), (0.14, 15, 0.9), (0.2, 0, 0.4)],
)
def test_an_unset_spacing_is_measured_and_adopted(spacing, snr, rt60):
    scene = talker(snr, spacing=spacing, room=simulation.Room(rt60=rt60))
    chunk, events = run(scene.mixture)
    assert {event["state"] for event in events} == {"spacing"}
    assert events[0]["time"] < (4 if spacing > 0.02 else 8)
    assert events[-1]["spacing"] == pytest.approx(spacing, rel=0.15)
    assert f"{1000 * events[-1]['spacing']:.0f} mm" in events[-1]["message"]
    report = chunk.hops["microphones"][-1]
    assert (report.spacing_source, report.spacing) == (MEASURED, pytest.approx(spacing, rel=0.15))
    told, no_events = run(scene.mixture, spacing=spacing)
    assert not no_events
    assert bearing(chunk, 5, 10) == pytest.approx(bearing(told, 5, 10), abs=5)
    assert quality(scene) > quality(scene, spacing=spacing) - 0.5


def test_a_talker_stays_the_same_person_when_the_spacing_is_adopted():
    chunk, (adopted, *_) = run(talker(40, 30, 0.14).mixture[: 5 * RATE])
    starts = [event for event in chunk.events if event["type"] == "talker_start"]
    assert adopted["time"] > 1  # the room was silent until they spoke
    assert {event["talker"] for event in starts} == {1}


@pytest.mark.parametrize("seed", range(8))
def test_the_assumed_spacing_is_left_alone_when_it_is_right(seed):
    rng = np.random.default_rng(seed)
    scene = talker(
        rng.choice([0, 10, 35]),
        rng.uniform(-80, 80),
        distance=rng.uniform(0.4, 2),
        room=simulation.Room(rt60=rng.uniform(0.2, 0.9)),
        noise_azimuth=rng.uniform(-90, 90) if seed % 2 else None,
    )
    assert run(scene.mixture + hiss(scene.mixture, 10 ** rng.uniform(-4, -2.5)))[1] == []


@pytest.mark.parametrize(
    ("spacing", "distance", "azimuth"),
    [(0.0215, 0.1, -70), (0.0215, 0.3, 80), (0.045, 0.15, 60), (0.14, 0.25, -20)],
)
def test_a_machine_nearby_is_neither_a_skew_nor_a_narrower_pair(spacing, distance, azimuth):
    rng, audio = np.random.default_rng(3), talker(40, spacing=spacing, lead=4.0).mixture
    response = simulation.Room().response(rng, simulation.pair(spacing), distance, azimuth)
    fan = simulation.play(rng.standard_normal(len(audio)), response)
    assert run((audio + 0.005 * fan / fan.std())[: 9 * RATE], spacing=spacing)[1] == []


def test_a_given_spacing_is_kept_but_contradicted_once():
    chunk, (event,) = run(talker(spacing=0.09).mixture, spacing=0.03)
    assert (event["state"], event["spacing"]) == ("wrong_spacing", pytest.approx(0.09, rel=0.15))
    assert chunk.hops["microphones"][-1].spacing == pytest.approx(0.03)


def test_swapped_channels_contradict_the_profile():
    _, (event,) = run(array_scene("respeaker-usb")[1][:, [0, 1, 2, 4, 3, 5]], **RING)
    assert event["state"] == "wrong_profile"


@pytest.mark.parametrize(("samples", "settings"), [(1, {}), (-2, {}), (3, {"spacing": 0.0215})])
def test_a_skew_is_named_and_corrected(samples, settings):
    scene, audio, later = talker(), talker().mixture, slice(5 * RATE, None)
    audio[:, 1] = np.roll(audio[:, 1], -samples)
    chunk, (event,) = run(audio, **settings)
    assert (event["state"], event["skew"]) == ("skew", pytest.approx(samples / RATE, rel=0.01))
    assert bearing(chunk, 5, 10) == pytest.approx(bearing(run(scene.mixture)[0], 5, 10), abs=3)
    assert quality(scene, audio, later, **settings) > quality(scene, None, later) - 0.5


@pytest.mark.parametrize(
    ("array", "channel"),
    [("respeaker-usb", 1), ("respeaker-usb", 2), ("respeaker-usb", 4), (EIGHT, 6)],
)
@pytest.mark.parametrize("level", [0, 1e-4, 0.3])
def test_the_rest_carry_on_with_bearings_while_one_is_out(array, channel, level):
    audio = array_scene(array)[1].copy()
    audio[OUT, channel] = hiss(audio[OUT, channel], level)
    chunk, (out, back) = run(audio, array=array)
    assert (out["state"], out["unused"]) == ("fewer_microphones", [channel])
    assert f"channel {channel} is dead" in out["message"]
    assert 2.95 < out["time"] < 3.5
    assert (back["state"], back["unused"]) == ("ok", [])
    assert 7 < back["time"] < 7.7
    assert bearing(chunk) == pytest.approx(120, abs=6)


def test_two_that_are_left_face_the_front_and_one_has_no_bearing():
    audio = array_scene("respeaker-usb", 30)[1].copy()
    audio[:, 1:3] = 0
    audio[7 * RATE :, 3] = 0
    chunk, events = run(audio, **RING)
    assert [(event["state"], event["used"]) for event in events] == [
        ("fewer_microphones", [3, 4]),
        ("one_microphone", [4]),
    ]
    assert bearing(chunk) == pytest.approx(30, abs=6)
    assert np.isnan(chunk.azimuth[-200:]).all()
    assert chunk.speech_probability[-200:].max() > 0.9


@pytest.mark.parametrize("channels", [[1], [3], [2, 4]])
def test_inverted_microphones_are_named_and_corrected(channels):
    audio = array_scene("respeaker-usb")[1].copy()
    audio[OUT, channels] *= -1
    chunk, events = run(audio, **RING)
    assert {event["state"] for event in events} == {"polarity"}
    assert [event["channels"] for event in events if event["time"] < 7][-1] == channels
    assert events[-1]["channels"] == []
    assert bearing(chunk) == pytest.approx(120, abs=6)


def test_a_loose_wire_does_not_flood_the_events():
    audio = np.tile(array_scene("respeaker-usb")[1], (2, 1))
    audio[np.arange(len(audio)) % RATE < RATE // 4, 3] = 0
    assert 1 <= len(run(audio, **RING)[1]) <= 7  # of 48 changes


def wind(shape):
    rng = np.random.default_rng(2)
    rumble = signal.sosfilt(
        signal.butter(2, 150, fs=RATE, output="sos"), rng.normal(size=shape), axis=0
    )
    gusts = np.exp(signal.resample(rng.normal(0, 0.7, (48, shape[1])), shape[0]))
    return 0.04 * rumble / rumble.std() * gusts * rng.uniform(0.3, 1, shape[1])


@pytest.mark.parametrize("array", [LINE[::3], LINE, EIGHT])
@pytest.mark.parametrize("trial", ["wind", "near source", "silence"])
def test_a_healthy_array_is_never_given_up(array, trial):
    audio = array_scene(array, 80, distance=0.25 if trial == "near source" else 2.0)[1].copy()
    audio += wind(audio.shape) * (trial == "wind")
    audio[OUT] = hiss(audio[OUT], 1e-4) if trial == "silence" else audio[OUT]
    _, events = run(audio * np.geomspace(1, 1.5, len(array)), array=array)
    assert [
        event for event in events if event["type"] == "device" or event["state"] == "polarity"
    ] == []


def test_each_hop_reports_every_level_and_health():
    audio = hiss(np.zeros((RATE, 1)), 0.1) * [0, 1, 0, 0, 0, 0]
    audio[:, 2:4] = np.c_[np.roll(audio[:, 1], 1), np.roll(audio[:, 1], 2) / 2]
    report = run(audio, **RING)[0].hops["microphones"][-1]
    assert report.channels[: report.count].tolist() == [1, 2, 3, 4]
    assert report.health[:4].tolist() == [WORKING, WORKING, WORKING, DEAD]
    assert report.levels[:3] == pytest.approx([-20, -20, -26], abs=1)
    assert report.levels[3] < -120


def gated(samples):
    power = np.convolve(samples**2, np.ones(400) / 400, "same")
    return 3 * samples * (power / (power + np.percentile(power, 60))) ** 2


@pytest.mark.parametrize("first", [lambda x: x, gated, lambda x: np.roll(x, 700)])
def test_without_a_profile_the_raw_channels_are_found_and_used(first, caplog):
    scene, audio = array_scene("respeaker-usb")
    audio = np.c_[first(audio[:, 1]), audio[:, 1:]]
    audio[5 * RATE : 7 * RATE, 5] = scene.target[: 2 * RATE]  # the playback
    chunk, events = run(audio)
    choices = [event for event in events if event["type"] == "device"]
    assert choices[-1]["used"] == [1, 2, 3, 4]
    assert choices[-1]["time"] < 3
    assert "using channels 1, 2, 3 and 4" in caplog.text
    assert np.isnan(chunk.azimuth).all()
    assert chunk.hops["microphones"][-1].spacing == pytest.approx(0.045, rel=0.15)
    later = slice(3 * RATE, None)
    assert quality(scene, audio, later) > quality(scene, audio, later, **RING) - 1
    assert quality(scene, audio, later) > unprocessed(scene, later) + 1


def test_channels_past_the_eighth_are_said_to_be_left_out():
    audio = array_scene(EIGHT)[1][: 2 * RATE]
    (event,) = [each for each in run(np.c_[audio, audio[:, :3]])[1] if each["type"] == "device"]
    assert event["used"] == list(range(8))
    assert "only the first 8 of 11" in event["message"]


@pytest.mark.parametrize("low_latency", [False, True])
def test_what_is_measured_does_not_depend_on_the_blocks(low_latency):
    audio, front = talker(spacing=0.09).mixture[: 3 * RATE], FrontEnd(low_latency=low_latency)
    whole, events = run(audio, low_latency=low_latency)
    assert events
    parts = [front.process(block).speech for block in np.array_split(audio, 37)]
    assert np.array_equal(np.concatenate(parts), whole.speech)
