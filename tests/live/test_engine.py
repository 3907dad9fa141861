import numpy as np
import pytest
from scenes import assert_speech_alternates, talker

from robaudio import enhance, simulation
from robaudio.core.settings import Settings
from robaudio.live.realtime.offline import OfflineEngine

RATE = 16000


def passing(rate=RATE, n_channels=2, **settings):
    return OfflineEngine(Settings(suppressor="none", gain=0, **settings), rate, n_channels)


def feed(offline, audio, start=0.0, overflowed=False, process=True):
    """Deliver `audio`, captured from time `start`, four blocks at a time and on time."""
    rate, size = offline.device_buffer.rate, 4 * offline.device_buffer.block
    for first in range(0, len(audio) - size + 1, size):
        time = start + (first + size) / rate
        offline.capture(audio[first : first + size], time, overflowed and first == 0)
        if process:
            offline.hop_loop()
            offline.adaptation_loop()


def clock_signal(start, seconds):
    """Each sample tells its own capture time, in thousands of seconds."""
    times = start + np.arange(round(seconds * RATE)) / RATE
    return np.repeat(times[:, None] / 1000, 2, axis=1)


def gaps_of(chunks):
    return [event for chunk in chunks for event in chunk.events if event["type"] == "gap"]


def assert_times_are_capture_times(chunks):
    for chunk in chunks:
        middle = len(chunk.speech) // 2
        assert 1000 * chunk.speech[middle] == pytest.approx(chunk.time + middle / RATE, abs=0.03)


@pytest.mark.parametrize(("rate", "low_latency"), [(16000, False), (44100, False), (48000, True)])
def test_live_output_is_that_of_the_offline_chain(rate, low_latency):
    audio = np.random.default_rng(0).normal(0, 0.1, (rate, 4)).astype(np.float32)
    offline = passing(rate, 4, channels=(2, 1), low_latency=low_latency)
    feed(offline, audio)
    (chunk,) = offline.chunks()
    expected = enhance(audio, rate, suppressor="none", channels=(2, 1), low_latency=low_latency)
    assert chunk.time == 0
    assert len(chunk.speech) > 0.9 * RATE
    np.testing.assert_allclose(chunk.speech, expected[: len(chunk.speech)], atol=1e-6)


@pytest.mark.parametrize("flagged", [True, False])
def test_samples_that_the_device_lost_are_a_gap(flagged):
    offline = passing()
    feed(offline, clock_signal(0, 3.2))
    feed(offline, clock_signal(4.7, 3.2), start=4.7, overflowed=flagged)
    chunks = offline.chunks()
    (gap,) = gaps_of(chunks)
    assert gap["duration"] == pytest.approx(1.5, abs=0.03)
    assert gap["time"] == pytest.approx(3.2, abs=0.02 if flagged else 0.7)
    assert gap["time"] + gap["duration"] == pytest.approx(chunks[1].time)
    assert_times_are_capture_times(chunks)


def test_small_unflagged_losses_are_a_gap_once_they_add_up():
    offline = passing()
    for start in 1.66 * np.arange(5):
        feed(offline, clock_signal(start, 1.6), start)
    assert sum(gap["duration"] for gap in gaps_of(offline.chunks())) == pytest.approx(
        0.24, abs=0.02
    )


def test_late_callbacks_that_catch_up_are_no_gap():
    offline, random, time = passing(), np.random.default_rng(0), 0.0
    for block in range(1, 5000):
        time = max(time, block * 0.008 + (0.45 if random.random() < 0.003 else 0))
        offline.capture(np.zeros((128, 2)), time)
    assert offline.device_buffer.state.lost == 0


@pytest.mark.parametrize("low_latency", [False, True])
def test_chunks_wait_a_minute_and_then_the_loss_is_a_gap(low_latency):
    offline = passing(low_latency=low_latency)
    feed(offline, clock_signal(0, 64))
    (chunk,) = offline.chunks()
    assert (chunk.time, gaps_of([chunk])) == (0, [])
    seconds = offline.engine.ring.slots * offline.chain.hop / RATE + 8
    feed(offline, clock_signal(64, seconds), start=64)
    (later,) = offline.chunks()
    (gap,) = gaps_of([later])
    assert gap["time"] == len(chunk.speech) / RATE
    assert gap["time"] + gap["duration"] == pytest.approx(later.time)
    assert_times_are_capture_times([later])


def test_input_that_the_hop_loop_slept_through_is_a_gap():
    offline = passing()
    feed(offline, clock_signal(0, 1.6))
    feed(offline, clock_signal(1.6, 80), start=1.6, process=False)
    feed(offline, clock_signal(81.6, 1.6), start=81.6)
    chunks = offline.chunks()
    assert sum(gap["duration"] for gap in gaps_of(chunks)) == pytest.approx(80, abs=0.05)
    assert_times_are_capture_times(chunks)


@pytest.mark.parametrize("cause", ["gap", "muting"])
def test_speech_is_closed_where_it_is_cut_and_starts_again(cause):
    offline, audio = OfflineEngine(Settings(pause=1)), talker(snr=10).mixture
    feed(offline, audio[:40_960])
    offline.device_buffer.state.muted = cause == "muting"
    feed(offline, audio[40_960 : 44_032 if cause == "muting" else 0], start=2.56)
    offline.device_buffer.state.muted = False
    feed(offline, np.vstack([audio[44_032:], audio[:RATE]]), 2.752, overflowed=cause == "gap")
    chunks = offline.chunks()
    assert_speech_alternates(chunks)
    before, after = (utterance for chunk in chunks for utterance in chunk.utterances)
    assert before.end == pytest.approx(2.56, abs=0.04)
    assert after.start < 3.2 and after.end > 10


def test_muted_samples_are_stored_nowhere():
    offline, loud = passing(), np.full((16384, 2), 0.5)
    offline.device_buffer.state.muted = True
    feed(offline, loud)
    offline.device_buffer.state.muted = False
    feed(offline, loud[:2048], start=1.024)  # still in the device's buffer as muting ended
    assert not offline.device_buffer.blocks.any()
    assert not offline.chunks()[0].speech.any()
    feed(offline, loud, start=1.152)
    assert offline.chunks()[0].speech[-1] == pytest.approx(0.5)


@pytest.mark.parametrize("channel", [0, 1])
@pytest.mark.parametrize("hiss", [0.0, 0.3])
def test_the_good_channel_carries_on_while_the_other_is_broken(speech, channel, hiss):
    random = np.random.default_rng(0)
    scene = simulation.scene(random, np.tile(speech, 2), snr=20)
    audio, broken = scene.mixture, slice(5 * RATE, 12 * RATE)
    audio[broken, channel] = random.normal(0, hiss, 7 * RATE)
    offline = OfflineEngine(Settings(suppressor="subtraction", gain=0))
    feed(offline, audio)
    (chunk,) = offline.chunks()
    for span in (slice(7 * RATE, 12 * RATE), slice(15 * RATE, 19 * RATE)):
        assert simulation.si_sdr(scene.speech[span, 1 - channel], chunk.speech[span]) > 8
    states = [event["state"] for event in chunk.events if event["type"] == "device"]
    assert states == ["one_microphone", "ok"]
