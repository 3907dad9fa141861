import copy
import itertools
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scenes import RATE, SUPPRESSORS, assert_speech_alternates, decibels, talker

from robaudio import FrontEnd, enhance
from robaudio.dsp.resampling import resample_array


def in_blocks(audio, sizes, rate=RATE, **options):
    front, chunks, start = FrontEnd(rate, **options), [], 0
    for size in itertools.cycle(sizes):
        if start >= len(audio):
            return [*chunks, front.flush()]
        chunks.append(front.process(audio[start : start + size]))
        start += size


def joined(chunks, field="speech"):
    return np.concatenate([getattr(chunk, field) for chunk in chunks])


@pytest.mark.parametrize("suppressor", SUPPRESSORS)
@pytest.mark.parametrize("size", [1, 32, 441, 1024])
def test_the_block_size_changes_no_sample(suppressor, size):
    audio = talker().mixture[8000:32_001]
    chunks = in_blocks(audio, [size], suppressor=suppressor)
    assert np.array_equal(joined(chunks), enhance(audio, RATE, suppressor=suppressor))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    sizes=st.lists(st.integers(0, 3000), min_size=1, max_size=6).filter(lambda s: sum(s) > 50),
    length=st.integers(0, 30_000),
    rate=st.sampled_from([8000, 16000, 22050, 44100, 48000, 192000]),
    low_latency=st.booleans(),
)
def test_any_cutting_at_any_rate_gives_the_same_output(sizes, length, rate, low_latency):
    audio, options = (
        talker().mixture[12_000:][:length],
        {"low_latency": low_latency, "gain": "auto"},
    )
    chunks, whole = (
        in_blocks(audio, sizes, rate, **options),
        in_blocks(audio, [30_000], rate, **options),
    )
    speech = joined(chunks)
    assert speech.dtype == np.float32
    assert speech.shape == (round(length * RATE / rate),)
    assert np.array_equal(speech, enhance(audio, rate, **options))
    for field in "noise", "speech_probability", "azimuth":
        assert np.array_equal(joined(chunks, field), joined(whole, field), equal_nan=True)
    assert len(joined(chunks, "azimuth")) == -(-len(speech) // chunks[0].hop)
    assert [e for c in chunks for e in c.events] == [e for c in whole for e in c.events]
    starts = np.cumsum([0] + [len(chunk.speech) for chunk in chunks[:-1]]) / RATE
    assert [chunk.time for chunk in chunks] == pytest.approx(starts)


@pytest.mark.parametrize("low_latency", [False, True])
def test_no_suppressor_reconstructs_the_first_chosen_microphone(low_latency):
    audio = np.random.default_rng(0).uniform(-0.5, 0.9, (9000, 4))
    output = enhance(audio, RATE, suppressor="none", channels=(2, 0), low_latency=low_latency)
    assert output == pytest.approx(audio[:, 2], abs=1e-6)


@pytest.mark.parametrize("suppressor", SUPPRESSORS)
@pytest.mark.parametrize(("rate", "low_latency"), [(16000, False), (16000, True), (44100, False)])
def test_output_never_depends_on_input_beyond_the_latency(suppressor, rate, low_latency):
    options = {"suppressor": suppressor, "low_latency": low_latency}
    audio = resample_array(talker().mixture[:40_000], RATE, rate)
    original, latency = enhance(audio, rate, **options), FrontEnd(rate, **options).latency
    for change in np.random.default_rng(0).integers(rate, 2 * rate, 4):
        altered = np.concatenate([audio[:change], -3 * audio[change:]])
        first_difference = np.argmax(enhance(altered, rate, **options) != original)
        assert change / rate - latency <= first_difference / RATE + 1e-9 <= change / rate + 0.001


@pytest.mark.parametrize(
    ("rate", "low_latency", "most"),
    [(16000, False, 0.032), (16000, True, 0.008), (48000, True, 0.01)],
)
def test_latency_is_the_longest_wait_of_a_click(rate, low_latency, most):
    front = FrontEnd(rate, suppressor="none", low_latency=low_latency)
    waits = []
    for click in 1023, 1024, 1025, 1100:  # output samples, around the start of a hop
        audio = np.zeros((rate // 8, 2), np.float32)
        audio[click * rate // RATE] = 0.5
        front.reset()
        fed = next(
            n
            for n in range(len(audio))
            if front.process(audio[n : n + 1]).speech.max(initial=0) > 0.14
        )
        waits.append(fed / rate - click / RATE)
    assert max(waits) == pytest.approx(front.latency, abs=1e-6)
    assert front.latency <= most


@pytest.mark.parametrize("dtype", [np.int16, np.int32, ">i2"])
def test_integers_are_scaled_by_their_full_range(dtype):
    scale = -float(np.iinfo(dtype).min)
    integers = (talker().mixture[:20_000] * scale).astype(dtype)
    assert enhance(integers, RATE) == pytest.approx(enhance(integers / scale, RATE), abs=1e-6)


def test_loud_output_saturates_and_never_wraps():
    audio = talker().mixture
    chunk = FrontEnd(suppressor="none", gain=40).process(audio)
    wanted = np.clip(100 * 32768 * audio[: len(chunk.speech), 0], -32768, 32767)
    assert abs(chunk.speech).max() == 1
    assert chunk.pcm16.dtype == np.int16
    assert abs(chunk.pcm16 - wanted).max() < 2


def test_reset_starts_afresh():
    audio, front = talker().mixture[:40_000], FrontEnd()
    first = front.process(audio)
    front.flush()
    with pytest.raises(ValueError, match="reset"):
        front.process(audio)
    front.reset()
    again = front.process(audio)
    assert again.time == 0
    assert np.array_equal(again.speech, first.speech)


def test_steering_before_the_first_block_overrides_the_setting():
    audio, front = talker().mixture[:40_000], FrontEnd(direction=-60, channels=(0, 1))
    front.steer(None)
    assert np.array_equal(front.process(audio).speech, FrontEnd().process(audio).speech)


def test_front_ends_in_threads_do_not_disturb_each_other():
    inputs = [talker().mixture, talker().mixture[::-1], talker(snr=15).mixture]
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda audio: joined(in_blocks(audio, [700])), inputs))
    for audio, result in zip(inputs, results, strict=True):
        assert np.array_equal(result, enhance(audio, RATE))


@pytest.mark.parametrize(
    ("audio", "rate", "options", "message"),
    [
        (np.zeros((900, 4)), RATE, {"channels": (0, 4)}, "no channel 4"),
        (np.zeros((2, 900)), RATE, {}, "transpose"),
        (np.zeros((9, 2, 2)), RATE, {}, "samples, channels"),
        (np.zeros((900, 2), np.uint8), RATE, {}, "uint8"),
        (np.full((900, 2), 3000.0), RATE, {}, "within ±1"),
        (np.zeros((900, 2)), 100, {}, "sample rate"),
        (np.zeros((900, 2)), RATE, {"solvr": "kurtosis"}, "solver"),
    ],
)
def test_bad_arguments_name_their_cause(audio, rate, options, message):
    with pytest.raises(ValueError, match=message):
        enhance(audio, rate, **options)


def test_blocks_must_keep_their_shape():
    front = FrontEnd()
    front.process(np.zeros((100, 2)))
    with pytest.raises(ValueError, match="2 channels"):
        front.process(np.zeros(100))
    with pytest.raises(ValueError, match="100 samples"):
        front.process(np.zeros((100, 2)), reference=np.zeros(99))


def kinds(chunks):
    return [event["type"] for chunk in chunks for event in chunk.events]


def notices(chunks, kind):
    return [event["state"] for chunk in chunks for event in chunk.events if event["type"] == kind]


@pytest.mark.parametrize(
    "twin_of", [copy.copy, copy.deepcopy, lambda f: pickle.loads(pickle.dumps(f))]
)
def test_a_copy_carries_on_by_itself(twin_of):
    audio, front = talker(snr=10).mixture, FrontEnd(reference_rate=24000)
    front.process(audio[:48_000], np.zeros(72_000))
    twin, steered = twin_of(front), twin_of(front)
    steered.steer(-60)
    copied, _, original = ([f.process(audio[48_000:]), f.flush()] for f in (twin, steered, front))
    assert np.array_equal(joined(copied), joined(original))
    assert [c.events for c in copied] == [c.events for c in original]
    first = [next(u for c in chunks for u in c.utterances) for chunks in (copied, original)]
    assert first[0].start < 3
    assert np.array_equal(first[0].speech, first[1].speech)


def test_a_pickle_works_in_another_process():
    audio, front = talker().mixture, FrontEnd()
    front.process(audio[:30_000])
    program = (
        "import pickle, sys; f, a = pickle.load(sys.stdin.buffer); print(f.process(a).speech.sum())"
    )
    given = pickle.dumps((front, audio[30_000:50_000]))
    result = subprocess.run(
        [sys.executable, "-c", program], input=given, capture_output=True, check=True
    )
    assert result.stdout.decode().strip() == str(front.process(audio[30_000:50_000]).speech.sum())


def test_flush_closes_each_talker_and_gives_their_utterance():
    front = FrontEnd()
    first, last = front.process(talker(snr=10).mixture[:40_000]), front.flush()
    assert_speech_alternates([first, last])
    assert kinds([last])[-2:] == ["talker_end", "speech_end"]
    assert [utterance.end for utterance in last.utterances] == pytest.approx([2.5])


@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    switches=st.sets(st.integers(10, 59), min_size=1, max_size=6),
    low_latency=st.booleans(),
)
def test_muting_closes_speech_and_starts_still_alternate(switches, low_latency):
    front, chunks = FrontEnd(low_latency=low_latency), []
    for n, block in enumerate(talker(snr=10).mixture[:96_000].reshape(60, -1, 2)):
        front.muted ^= n in switches
        chunks.append(front.process(block))
        if front.muted:
            assert kinds(chunks).count("speech_start") == kinds(chunks).count("speech_end")
    chunks.append(front.flush())
    assert_speech_alternates(chunks)
    assert sum(len(chunk.utterances) for chunk in chunks) <= kinds(chunks).count("talker_start")


def test_speech_that_goes_on_after_muting_is_a_new_utterance():
    audio, front = talker(snr=10).mixture, FrontEnd(pause=1)
    chunks = [front.process(audio[:40_000])]
    front.muted = True
    chunks.append(front.process(audio[40_000:43_200]))
    front.muted = False
    chunks += [front.process(audio[43_200:]), front.flush()]
    before, after = (utterance for chunk in chunks for utterance in chunk.utterances)
    assert 2.5 <= before.end < 2.55 and after.start < 3 and after.end > 10


@pytest.mark.parametrize("size", [1, 160, 8000])
@pytest.mark.parametrize("as_reference", [False, True])
def test_floats_at_integer_scale_are_refused_in_any_block(size, as_reference):
    audio, front = talker().mixture[:8000], FrontEnd()
    chunks = [front.process(0 * audio), front.process(audio)]
    with pytest.raises(ValueError, match="reference's float" if as_reference else "^float"):
        for block in audio.reshape(-1, size, 2):
            front.process(*((block, 32768 * block[:, 0]) if as_reference else (32768 * block,)))
    if size > 1:
        chunks += [front.process(audio), front.flush()]
        assert np.array_equal(joined(chunks), enhance(np.vstack([0 * audio, audio, audio]), RATE))


@pytest.mark.parametrize("value", [0.0, np.nan])
@pytest.mark.parametrize("seconds", [0.5, 10])
def test_input_without_sound_is_told_once(value, seconds, caplog):
    chunks = in_blocks(np.full((round(seconds * RATE), 2), value), [4000])
    assert notices(chunks, "device") == ["silent"]
    assert "nothing can be heard" in caplog.text


def test_returning_sound_is_told_but_not_each_pause_nor_muting():
    word = np.pad(talker().mixture[20_000:28_000], ((0, 3 * RATE), (0, 0)))
    assert notices(in_blocks(np.tile(word, (5, 1)), [4000]), "device") == ["silent", "ok"]
    front = FrontEnd()
    front.muted = True
    assert kinds([front.process(word), front.flush()]) == []


@pytest.mark.parametrize(
    ("options", "state", "reason"),
    [
        ({"direction": 20, "channels": (0,)}, "unavailable", "two working microphones"),
        ({"ignore": [(0, 40)], "channels": (0,)}, "unavailable", "two working microphones"),
        ({"ignore": [(0, 360)]}, "nothing_left", "every direction"),
        ({"ignore": [(90, 270)]}, "nothing_left", "mirror"),
    ],
)
def test_steering_that_cannot_work_says_why(options, state, reason, caplog):
    audio, front = talker().mixture[:8000], FrontEnd(**options)
    assert notices([front.process(audio)], "steering") == [state]
    assert reason in caplog.text
    front.steer(None)
    front.ignore([] if "channels" in options else [(110, 160)])
    assert notices([front.process(audio)], "steering") == ["ok"]


@pytest.mark.parametrize("bad", [np.nan, np.inf, "left", True])
def test_bad_angles_are_refused_and_change_nothing(bad):
    front = FrontEnd(direction=10, width=50)
    calls = (
        front.steer,
        front.set_heading,
        lambda a: front.steer(0, a),
        lambda a: front.ignore([(0, a)]),
    )
    for call in calls:
        with pytest.raises(ValueError, match="degrees"):
            call(bad)
    assert front.controls == FrontEnd(direction=10, width=50).controls


def test_interleaved_bytes_are_the_same_audio():
    pcm = (talker().mixture[:20_000] * 32768).astype("<i2")
    front = FrontEnd(input_channels=2)
    chunk = front.process(pcm.tobytes(), bytearray(40_000))
    assert np.array_equal(chunk.speech, FrontEnd().process(pcm, np.zeros(20_000)).speech)
    for refused, data in (front, bytes(6)), (FrontEnd(), bytes(8)):
        with pytest.raises(ValueError, match="input_channels"):
            refused.process(data)


@pytest.mark.parametrize("reference_rate", [22050, 48000])
def test_a_reference_at_its_own_rate_cancels_as_well(speech, reference_rate):
    voice = speech[: 4 * RATE]
    hiss = np.random.default_rng(0).normal(0, 1e-4, (len(voice), 2))
    heard = hiss + np.stack([0.5 * np.roll(voice, 8), 0.4 * np.roll(voice, 9)], axis=1)
    played = resample_array(voice, RATE, reference_rate)
    front, chunks = FrontEnd(reference_rate=reference_rate), []
    for start in range(0, len(voice), 250):
        first, last = (n * reference_rate // RATE for n in (start, start + 250))
        chunks.append(front.process(heard[start : start + 250], played[first:last]))
    output = joined([*chunks, front.flush()])
    assert len(output) == len(voice)
    assert decibels(output[2 * RATE :]) < decibels(heard[2 * RATE :]) - 40
