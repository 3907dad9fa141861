import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scenes import RATE, SUPPRESSORS, talker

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
        (np.zeros((900, 4)), RATE, {}, "--channels"),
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
