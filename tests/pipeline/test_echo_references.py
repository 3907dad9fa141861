"""Which reference is used, and what is said of a useless one."""

import re

import numpy as np
import pytest
from talking_robot import (
    LENGTH,
    REFERENCE,
    VOICE,
    echo_of,
    parts,
    reduction,
    run,
    starts,
    subtracted,
    talking_robot,
)

import robaudio
from robaudio.core.constants import RATE

HISS = np.random.default_rng(0).normal(0, 1, LENGTH).astype(np.float32)


def told(chunk):
    return [(event["state"], event["message"]) for event in chunk.events if event["type"] == "echo"]


def states(chunk):
    return [state for state, _ in told(chunk)]


def with_channel(heard, channel):
    return np.column_stack([heard, channel]).astype(np.float32)


def test_a_silent_reference_changes_nothing():
    person = parts()[1][: 3 * RATE]
    assert np.array_equal(run(person, np.zeros(len(person)))[0], run(person, None)[0])


@pytest.mark.parametrize(("leak", "microphone"), [(3e-3, 0), (1e-3, 1)])
def test_a_reference_that_picks_up_a_microphone_is_ignored(leak, microphone):
    heard = 10 * (parts()[1] + talking_robot().noise(LENGTH))
    output, chunk = run(heard, leak * heard[:, microphone] + 1e-5 * HISS)
    assert np.array_equal(output, run(heard, None)[0])
    assert states(chunk) == ["crosstalk"]


def test_crosstalk_does_not_hide_real_playback():
    played = REFERENCE * (np.arange(LENGTH) > 4 * RATE)
    heard = echo_of(played) + 10 * parts()[1] * (np.arange(LENGTH) < 2 * RATE)[:, None]
    output, chunk = run(heard, played + 0.05 * heard[:, 0])
    assert states(chunk) == ["crosstalk", "ok"]
    assert len(starts(chunk)) == 1
    assert reduction(heard, output, 4 * RATE) > 45


@pytest.mark.parametrize(("lag", "state"), [(-0.3, "early"), (-0.01, "early"), (1.5, "late")])
def test_a_mistimed_reference_is_named_with_its_lag(lag, state):
    heard = np.roll(echo_of(delay=0.0), round(lag * RATE) - 64, axis=0)
    ((found, message),) = told(run(heard, REFERENCE)[1])
    assert found == state
    assert int(re.search(r"(\d+) ms", message)[1]) == pytest.approx(1000 * abs(lag), abs=20)


def test_a_reference_without_an_echo_is_named_once_and_so_is_its_return():
    heard = np.concatenate([talking_robot().noise(LENGTH) + parts()[1], parts()[0]])
    assert states(run(heard, np.tile(REFERENCE, 2))[1]) == ["unheard", "ok"]


def test_each_hop_reports_the_delay_and_the_echo_removed():
    heard = echo_of(delay=0.25)
    report = run(heard, REFERENCE)[1].hops["echo"]
    assert np.isnan([report["delay"][0], report["removed"][0]]).all()
    assert report["delay"][-1] == pytest.approx(0.254, abs=0.001)  # responses begin 4 ms early
    measured = reduction(heard, subtracted(heard, REFERENCE)[:, 0], 10 * RATE)
    assert report["removed"][-1] == pytest.approx(measured, abs=8)


@pytest.mark.parametrize("channel", ["zeros", "hiss", "crosstalk", "loud crosstalk"])
def test_an_echo_channel_without_the_sound_does_not_override_what_is_played(channel):
    heard = parts()[0]
    carried = {"zeros": 0 * HISS, "hiss": 3e-4 * HISS, "crosstalk": 3e-3 * heard[:, 0]}
    device = with_channel(heard, carried.get(channel, 0.15 * heard[:, 0]))
    output, chunk = run(device, REFERENCE, echo_channel=2)
    assert reduction(heard, output) > 55
    assert not starts(chunk)
    assert "silent_channel" in states(chunk)


@pytest.mark.parametrize("given", [None, 0 * REFERENCE, np.roll(REFERENCE, -RATE // 10)])
def test_an_echo_channel_that_carries_the_sound_is_used(given):
    output, chunk = run(with_channel(parts()[0], REFERENCE), given, echo_channel=2)
    assert reduction(parts()[0], output) > 55
    assert chunk.hops["echo"]["delay"][-1] == pytest.approx(0.044, abs=0.001)
    assert not chunk.events


def test_the_reference_follows_the_sound_from_one_loudspeaker_to_another():
    first = REFERENCE * (np.arange(LENGTH) < 4 * RATE)
    second = REFERENCE * (np.arange(LENGTH) > 6 * RATE)
    heard = echo_of(first) + echo_of(second, seed=1, azimuth=-100, distance=0.4, delay=0.2)
    for channel, given in (first, second), (second, first):
        output, chunk = run(with_channel(heard, channel), given, echo_channel=2)
        assert reduction(heard, output, 6 * RATE) > 45
        assert not starts(chunk)


def test_a_stereo_reference_cancels_what_its_mix_cannot():
    left, right = REFERENCE, 0.5 * REFERENCE + 0.7 * VOICE
    heard = echo_of(left, azimuth=70) + echo_of(right, seed=1, azimuth=-70)
    stereo = np.column_stack([left, right])
    mixed, both = (subtracted(heard, each)[:, 0] for each in (stereo.mean(axis=1), stereo))
    assert reduction(heard, both) > max(reduction(heard, mixed) + 5, 25)
    assert not starts(run(heard, stereo)[1])


@pytest.mark.parametrize("rate", [RATE, 44_100])
def test_block_sizes_do_not_matter(rate):
    heard, front = parts()[0][: 2 * rate], robaudio.FrontEnd(rate)
    played = np.column_stack([REFERENCE, 0.8 * REFERENCE + 0.1 * VOICE])[: 2 * rate]
    cuts = np.sort(np.random.default_rng(0).integers(0, len(heard), 100))
    blocks = zip(np.split(heard, cuts), np.split(played, cuts), strict=True)
    output = np.concatenate([front.process(*block).speech for block in blocks])
    assert np.array_equal(output, robaudio.FrontEnd(rate).process(heard, played).speech)
