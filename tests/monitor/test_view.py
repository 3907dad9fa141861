import base64
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import robaudio
from robaudio.core.chunks import Chunk, Hop
from robaudio.monitor.columns import BANDS, COLUMN, FLOOR, LAYOUT
from robaudio.monitor.view import View, encode
from robaudio.simulation.demo import CONVERSATION_ARRAY, CONVERSATION_AZIMUTHS


def messages_of(chunks):
    view = View()
    messages = [message for chunk in chunks for message in view.add(chunk)] + view.flush()
    return json.loads(encode(messages), parse_constant=pytest.fail)


def of_type(kind, messages):
    return [message for message in messages if message["type"] == kind]


def columns_of(messages):
    runs = of_type("columns", messages)
    columns = [np.frombuffer(base64.b64decode(run["data"]), COLUMN) for run in runs]
    assert [run["first"] for run in runs] == np.cumsum([0, *map(len, columns)])[:-1].tolist()
    return np.concatenate(columns)


@pytest.mark.parametrize(("rate", "low_latency"), [(16000, False), (44100, True)])
def test_a_tone_shows_at_its_time_frequency_and_level_whatever_the_gain(rate, low_latency):
    time = np.arange(2 * rate) / rate
    tone = 0.01 * np.sin(2 * np.pi * 1000 * time) * (time >= 1)
    front = robaudio.FrontEnd(rate, suppressor="none", gain=20, low_latency=low_latency)
    chunks = map(front.process, np.array_split(np.c_[tone, tone], 37))
    decibels = columns_of(messages_of(chunks))["spectra"] / 2 + FLOOR
    for spectra in decibels.swapaxes(0, 1):
        assert spectra[-1].argmax() == pytest.approx(LAYOUT["kilohertz"][1] * BANDS - 0.5, abs=1)
        assert spectra[-1].max() == pytest.approx(-42, abs=2)
        assert (spectra.max(axis=1) > -50).argmax() * LAYOUT["seconds"] == pytest.approx(
            1, abs=0.02
        )


def hops_with(*spells, length=200):
    """Each spell is (first hop, last hop, field, value)."""
    hops = np.zeros(length, Hop.dtype)
    hops["index"], hops["start_odds"] = range(length), np.log(9)
    for first, last, field, value in spells:
        (hops["talkers"][:, 1] if field in ("ignored", "heard", "azimuth") else hops)[field][
            first:last
        ] = value
    return hops


IGNORED = [(50, 90, "ignored", True), (50, 90, "heard", True), (50, 90, "azimuth", 120)]


@pytest.mark.parametrize(
    ("spells", "label", "words"),
    [
        ([(50, 70, "speech_probability", 0.75)], "too faint", "75%, and speech starts above 90%"),
        ([(50, 53, "speech_probability", 0.91)], "too brief", "only 48 ms"),
        ([(50, 90, "speech_probability", 0.99)], "no direction", "direction"),
        (
            [(50, 70, "speech_probability", 0.75), (0, 99, "robot_speaks", True)],
            "robot was talking",
            "`barge_in`",
        ),
        (IGNORED, "ignored sector", "from 120°, to the left"),
    ],
)
@settings(max_examples=5, deadline=None, derandomize=True)
@given(cuts=st.sets(st.integers(1, 199)))
def test_a_near_miss_has_its_reason_however_the_chunks_are_cut(spells, label, words, cuts):
    parts = np.split(hops_with(*spells), sorted(cuts))
    chunks = [Chunk(hops, 256, hops["index"][0] * 0.016) for hops in parts]
    [miss] = of_type("miss", messages_of(chunks))
    assert (miss["label"], miss["time"], miss["end"]) == (
        label,
        0.8,
        round(spells[0][1] * 0.016, 3),
    )
    assert words in miss["text"]


def test_a_voice_that_was_steered_away_is_told_so_after_the_steering_ends():
    view, (during, after) = View(), np.split(hops_with(*IGNORED), [90])
    view.status(0.0, {"direction": 0})
    view.add(Chunk(during, 256, 0.0))
    view.status(1.44, {"direction": None})
    [miss] = of_type("miss", view.add(Chunk(after, 256, 1.44)))
    assert miss["label"] == "steered away"


@pytest.mark.parametrize(
    "spells",
    [
        [(50, 51, "speech_probability", 0.7)],
        [(50, 70, "speech_probability", 0.7), (90, 120, "in_speech", True)],
    ],
    ids=["a click", "a faint first word that the utterance holds"],
)
def test_what_is_no_near_miss(spells):
    assert of_type("miss", messages_of([Chunk(hops_with(*spells), 256, 0.0)])) == []


def test_the_conversation_shows_two_talkers_and_the_robot(conversation):
    front = robaudio.FrontEnd(array=CONVERSATION_ARRAY)
    messages = messages_of([front.process(conversation), front.flush()])
    assert [each["talker"] for each in of_type("utterance", messages)][:4] == [1, 2, 1, 2]
    columns = columns_of(messages)
    speaking = columns["talkers"][columns["talkers"]["in_speech"]]
    for talker, azimuth in enumerate(CONVERSATION_AZIMUTHS, 1):
        assert np.median(speaking["azimuth"][speaking["id"] == talker]) == pytest.approx(
            azimuth, abs=12
        )
    robot = columns["robot_speaks"].nonzero()[0] * LAYOUT["seconds"]
    assert (robot.min(), robot.max()) == pytest.approx((8.8, 12.3), abs=0.7)
    status = of_type("status", messages)[-1]
    assert status["channels"] == [1, 2, 3, 4] and status["health"] == ["ok"] * 4
    assert status["echo_removed"] > 3 and abs(status["echo_delay"]) < 0.03


@pytest.mark.filterwarnings("error")
def test_broken_samples_leave_the_view_readable():
    sound = np.random.default_rng(0).normal(0, 0.01, (48000, 2)).astype(np.float32)
    sound[20000:20300:3], sound[24000], sound[26000], sound[28000:40000] = np.nan, np.inf, 1e30, 0
    columns = columns_of(messages_of([robaudio.FrontEnd().process(sound)]))
    before = columns["spectra"][:, 0, 40:].mean(axis=1)
    assert before[-10:].mean() == pytest.approx(before[10:20].mean(), abs=2)
    assert before[130] == 0
