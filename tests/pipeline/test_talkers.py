"""Several people: tracks, their own audio and utterances, sectors, steering and heading."""

import functools

import numpy as np
import pytest
from pystoi import stoi
from scenes import ARRAYS, RATE, decibels, heard_by, voices

from robaudio import FrontEnd, simulation
from robaudio.simulation import Room, si_sdr
from robaudio.training.sources import steady_noise

LEFT, RIGHT = 45, -30


@functools.cache
def conversation(array, *spans, seconds=10):
    """Spans are (voice, azimuth, start, stop, dB). Returns the audio and each span's target."""
    rng, positions = np.random.default_rng(0), ARRAYS[array][1]
    sound, targets = 3e-4 * simulation.diffuse(rng, positions, seconds * RATE), []
    for voice, azimuth, start, stop, level in spans:
        dry, span = np.zeros(len(sound)), slice(round(start * RATE), round(stop * RATE))
        dry[span] = np.resize(voices()[voice], len(dry))[span]
        response = Room(rt60=0.3).response(rng, positions, 1.2, azimuth, 0.2)
        response *= 0.02 * 10 ** (level / 20) / np.linalg.norm(response[:, 0])
        sound += simulation.play(dry, response)
        targets.append(simulation.play(dry, simulation.early_part(response))[:, 0])
    return heard_by(array, sound), targets


def listen(array, audio, **settings):
    front = FrontEnd(**ARRAYS[array][0], **settings)
    chunk = front.process(audio)
    return chunk, sorted([*chunk.utterances, *front.flush().utterances], key=lambda u: u.start)


def nearest(chunk, azimuth):
    return min(chunk.talkers, key=lambda talker: abs(talker.azimuth - azimuth))


TOGETHER = (0, LEFT, 0.5, 10, 0), (1, RIGHT, 1.5, 10, 0)
TELEVISION = (1, 135, 0, 10, -5), (0, 0, 2, 4, 0), (0, 0, 6, 8, 0)


@pytest.mark.parametrize(
    ("array", "low_latency"), [("pair", False), ("ring", False), ("ring", True)]
)
def test_two_at_once_each_get_their_own_voice_and_both_stay_in_the_speech(array, low_latency):
    audio, targets = conversation(array, *TOGETHER)
    chunk, _ = listen(array, audio, mode="listen", low_latency=low_latency)
    assert sorted(talker.azimuth for talker in chunk.talkers) == pytest.approx(
        [RIGHT, LEFT], abs=10
    )
    for target, azimuth in zip(targets, (LEFT, RIGHT), strict=True):
        target, talker = target[: chunk.length], nearest(chunk, azimuth)
        assert si_sdr(target, talker.speech) > si_sdr(target, chunk.speech) + 5
        assert len(talker.pcm16) == len(chunk.speech) == len(talker.speech_probability) * chunk.hop
        assert (
            stoi(target, chunk.speech, RATE) > stoi(target, audio[: chunk.length, 1], RATE) - 0.01
        )
    assert not nearest(chunk, RIGHT).speech[:RATE].any()


@pytest.mark.parametrize("array", ["pair", "ring"])
def test_turns_are_one_utterance_each_and_ids_are_kept(array):
    spans = [(k % 2, (LEFT, RIGHT)[k % 2], 0.5 + 2.3 * k, 2.5 + 2.3 * k, 0) for k in range(4)]
    _, found = listen(array, conversation(array, *spans)[0])
    assert [each.talker for each in found] == [1, 2, 1, 2]
    for utterance, (_, azimuth, start, stop, _) in zip(found, spans, strict=True):
        assert utterance.azimuth == pytest.approx(azimuth, abs=10)
        assert utterance.start < start + 0.05
        assert stop - 0.2 < utterance.end < stop + 0.7


def test_a_command_ends_while_the_television_goes_on():
    chunk, found = listen("ring", conversation("ring", *TELEVISION)[0])
    person = nearest(chunk, 0).id
    ends = [
        e["time"] for e in chunk.events if (e["type"], e.get("talker")) == ("talker_end", person)
    ]
    assert ends == pytest.approx([4.6, 8.6], abs=0.4)
    assert [round(each.azimuth / 15) for each in found] == [9, 0, 0]


@pytest.mark.parametrize(
    "settings", [{"ignore": [(110, 160)]}, {"direction": 0}, {"direction": 40, "width": 100}]
)
def test_an_unwanted_voice_is_far_down_and_has_no_utterance(settings):
    audio, _ = conversation("ring", *TELEVISION)
    chunk, found = listen("ring", audio, **settings)
    assert [each.azimuth for each in found] == pytest.approx([0, 0], abs=10)
    assert [each.azimuth for each in chunk.ignored_talkers] == pytest.approx([135], abs=10)
    for alone in slice(0, 2 * RATE), slice(5 * RATE, 6 * RATE):
        assert decibels(chunk.speech[alone]) < decibels(audio[alone, 1]) - 15
    assert sum(event["type"] == "speech_start" for event in chunk.events) == 2


@pytest.mark.parametrize("settings", [{"direction": 0}, {"ignore": [(150, -150)]}])
def test_a_ring_tells_front_from_back(settings):
    behind, ahead = (
        conversation("ring", (0, azimuth, 0.5, 4, 0), seconds=4)[0] for azimuth in (180, 0)
    )
    chunk, found = listen("ring", behind, **settings)
    assert not found
    assert decibels(chunk.speech) < decibels(behind[:, 1]) - 15
    assert len(listen("ring", ahead, **settings)[1]) == 1


def test_a_quiet_newcomer_is_found_and_their_first_word_kept():
    chunk, found = listen(
        "ring", conversation("ring", (0, LEFT, 0.5, 7, 0), (1, RIGHT, 4, 7, -12), seconds=7)[0]
    )
    _, second = (event for event in chunk.events if event["type"] == "talker_start")
    assert 4 < second["time"] < 4.5
    assert found[1].talker == second["talker"]
    assert found[1].start < 4.05


@pytest.mark.parametrize("array", ["pair", "ring"])
@pytest.mark.parametrize("direction", [None, 60])
def test_a_track_and_the_steering_stay_still_while_the_head_turns(array, direction):
    headings, front, chunks = [0, 20, 40, 60], FrontEnd(**ARRAYS[array][0], direction=direction), []
    spans = [(0, 60 - yaw, 1.5 * n, 1.5 * n + 1.5, 0) for n, yaw in enumerate(headings)]
    audio, targets = conversation(array, *spans, seconds=6)
    for yaw, block in zip(headings, np.split(audio, 4), strict=True):
        front.set_heading(yaw)
        chunks.append(front.process(block))
    assert [talker.id for chunk in chunks for talker in chunk.talkers] == [1] * 4
    assert chunks[-1].talkers[0].azimuth == pytest.approx(60, abs=6)
    assert decibels(chunks[-1].speech) == pytest.approx(decibels(targets[-1][-24_000:]), abs=3)


@pytest.mark.parametrize("array", ["pair", "ring"])
def test_a_walking_talker_keeps_one_track(array):
    spans = [(0, -40 + 8 * n, 0.5 * n, 0.5 * n + 0.5, 0) for n in range(10)]
    (talker,) = listen(array, conversation(array, *spans, seconds=5)[0])[0].talkers
    assert talker.azimuth == pytest.approx(32, abs=10)


@pytest.mark.parametrize("array", ["pair", "ring"])
def test_a_fan_beside_the_array_gets_no_track_and_pulls_none(array):
    rng, (audio, _) = np.random.default_rng(1), conversation(array, (0, RIGHT, 4, 8, 0), seconds=8)
    fan = simulation.play(
        steady_noise(rng, len(audio)), Room().response(rng, ARRAYS[array][1], 0.15, 60)
    )
    (talker,) = listen(array, audio + heard_by(array, 0.02 * fan / fan.std()))[0].talkers
    assert talker.azimuth == pytest.approx(RIGHT, abs=8)


def test_those_whom_the_microphones_cannot_tell_apart_are_one():
    mirrored, _ = conversation("pair", (0, 30, 0.5, 5, 0), (1, 150, 1.5, 5, 0), seconds=5)
    assert [talker.azimuth for talker in listen("pair", mirrored)[0].talkers] == pytest.approx(
        [30], abs=8
    )
    chunk, found = listen("pair", conversation("pair", *TOGETHER)[0][:, 0])
    (talker,) = chunk.talkers
    assert np.isnan([talker.azimuth, found[0].azimuth]).all()
    assert np.array_equal(talker.speech[RATE:], chunk.speech[RATE:])


def test_a_lone_talker_needs_no_slot_and_the_setting_bounds_the_slots():
    def slots(spans, **settings):
        lanes = listen("ring", conversation("ring", *spans)[0], **settings)[0].hops["talkers"]
        return ((lanes["source"] == 2) & (lanes["id"] > 0)).sum(axis=1)

    three = (*TOGETHER, (2, 170, 3, 10, 0))
    assert slots(TOGETHER[:1]).mean() < 0.05
    assert [np.median(slots(three, talkers=n)[300:]) for n in (1, 2, 3)] == [1, 2, 3]


@pytest.mark.parametrize("seed", range(6))
def test_any_conversation_in_any_blocks_gives_the_same_well_formed_result(seed):
    rng = np.random.default_rng(seed)
    starts, array = rng.uniform(0, 6, 5), ("pair", "ring")[seed % 2]
    spans = [
        (n % 3, rng.uniform(-180, 180), at, at + rng.uniform(0.3, 2), rng.uniform(-9, 0))
        for n, at in enumerate(starts)
    ]
    audio, _ = conversation(array, *spans, seconds=8)
    settings = {
        "talkers": 1 + seed % 4,
        "longest_utterance": 1.5,
        "ignore": [(20, 70)] * (seed % 3 == 0),
    }
    whole, expected = listen(array, audio, **settings)
    front = FrontEnd(**ARRAYS[array][0], **settings)
    chunks = [
        *map(front.process, np.split(audio, np.sort(rng.integers(0, len(audio), 150)))),
        front.flush(),
    ]
    found = sorted((each for chunk in chunks for each in chunk.utterances), key=lambda u: u.start)
    assert [(u.talker, u.start, u.end) for u in found] == [
        (u.talker, u.start, u.end) for u in expected
    ]
    assert all(np.array_equal(a.speech, b.speech) for a, b in zip(found, expected, strict=True))
    assert all(0 < each.end - each.start <= 1.5 for each in found)
    for talker in whole.talkers:
        pieces = [
            next((t.speech for t in c.talkers if t.id == talker.id), 0 * c.speech)
            for c in chunks[:-1]
        ]
        assert np.array_equal(np.concatenate(pieces), talker.speech)

    speaking = set()
    for event in (event for chunk in chunks for event in chunk.events):
        who = event.get("talker", "anyone")
        if event["type"].endswith(("_start", "_end")):
            assert (who in speaking) == event["type"].endswith("_end")
            speaking ^= {who}
        assert "anyone" in speaking or not speaking
        assert event["type"] != "bearing" or who in speaking
    assert found
    assert not speaking
