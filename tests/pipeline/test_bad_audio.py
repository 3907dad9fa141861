"""Damaged and odd signals, through both suppressors."""

import numpy as np
import pytest
from scenes import RATE, SUPPRESSORS, decibels, events_of, quality, talker, unprocessed
from scipy import signal

from robaudio import FrontEnd, enhance

pytestmark = pytest.mark.parametrize("suppressor", SUPPRESSORS)
SPOILT, RECOVERED = slice(2 * RATE, 4 * RATE), slice(6 * RATE, None)


def spikes(value):
    def spoil(audio):
        audio[::5000, 0] = audio[77::7000, 1] = value
        return audio

    return spoil


DAMAGE = {
    "silence": lambda audio: 0 * audio,
    "empty band": lambda audio: signal.sosfilt(signal.butter(12, 0.2, output="sos"), audio, axis=0),
    "noiseless tone": lambda audio: 0.05 * np.sin(0.3 * np.arange(len(audio))[:, None] + [0, 0.05]),
    "clipping": lambda audio: np.clip(30 * audio, -1, 1),
    "DC": lambda audio: audio + np.array([0.3, -0.2]),
    "NaN": spikes(np.nan),
    "infinity": spikes(-np.inf),
    "huge": spikes(1e30),
    "denormal": lambda audio: 1e-38 * audio,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_results_are_normal_two_seconds_after_damage(suppressor, damage):
    scene, audio = talker(), talker().mixture
    audio[SPOILT] = DAMAGE[damage](audio[SPOILT])
    normal = quality(scene, None, RECOVERED, suppressor=suppressor)
    allowed = 1 if suppressor == "learned" else 1.5  # subtraction's beams learn more slowly
    assert quality(scene, audio, RECOVERED, suppressor=suppressor) > normal - allowed


@pytest.mark.parametrize("damage", DAMAGE)
def test_lasting_damage_leaves_every_number_finite_and_normal(suppressor, damage):
    front = FrontEnd(suppressor=suppressor, gain="auto")
    front.process(talker().mixture[:RATE])
    chunk = front.process(DAMAGE[damage](np.tile(talker().mixture, (3, 1))))
    assert abs(chunk.speech).max() <= 1
    assert np.isfinite(chunk.noise).all()
    assert np.isfinite(chunk.speech_probability).all()
    assert not denormal_fields(front._chain)


def denormal_fields(struct):
    """Denormal numbers are what makes silence slow."""
    found = []
    for name in struct.dtype.names:
        values = struct[name]
        if values.dtype.names:
            found += denormal_fields(values)
        elif values.dtype.kind in "fc":
            sizes = abs(np.asarray(values).real)
            found += [name] * bool(((sizes > 0) & (sizes < np.finfo(np.float32).tiny)).any())
    return found


def test_digital_silence_stays_silent(suppressor):
    chunk = FrontEnd(suppressor=suppressor, gain="auto").process(np.zeros((3 * RATE, 2)))
    assert not chunk.speech.any()
    assert [event["state"] for event in chunk.events] == ["silent"]


def test_a_steady_offset_changes_nothing(suppressor):
    scene = talker()
    offset = quality(scene, scene.mixture + 0.2, slice(RATE, -RATE), suppressor=suppressor)
    assert offset == pytest.approx(
        quality(scene, None, slice(RATE, -RATE), suppressor=suppressor), abs=0.3
    )


def test_loud_and_faint_speech_are_suppressed_alike(suppressor):
    audio = talker().mixture  # at −30 dBFS
    loud = enhance(audio * 10, RATE, suppressor=suppressor, gain=-20)
    faint = enhance(audio / 100, RATE, suppressor=suppressor, gain=40)
    assert decibels(loud - faint) < decibels(loud) - 40


@pytest.mark.parametrize("gain", [2, 0.5, -1])
def test_a_gain_mismatch_or_inverted_polarity_costs_under_a_third_of_a_decibel(suppressor, gain):
    scene = talker()
    mismatched = quality(scene, scene.mixture * [1, gain], suppressor=suppressor)
    assert mismatched > quality(scene, suppressor=suppressor) - 0.3


@pytest.mark.parametrize(
    ("mixing", "reason"),
    [
        ([[1, 1], [0, 0]], "same signal"),
        ([[1, 0], [0, 0]], "second microphone is dead"),
        ([[0, 1], [0, 0]], "first microphone is dead"),
        ([[1, 0.003], [0, 0]], "second microphone is dead"),
        ([1, 0], "one channel"),
    ],
)
def test_without_a_pair_one_microphone_serves_and_a_line_says_why(
    suppressor, mixing, reason, caplog
):
    scene = talker()
    assert quality(scene, scene.mixture @ mixing, suppressor=suppressor) > unprocessed(scene) + 3
    assert len(caplog.messages) == 1
    assert reason in caplog.messages[0]


@pytest.mark.parametrize("channel", [0, 1])
@pytest.mark.parametrize("hiss", [0, 1e-4, 0.03, 0.3])
def test_the_good_channel_carries_on_while_the_other_is_out(suppressor, channel, hiss):
    scene, audio = talker(azimuth=0, distance=0.5), talker(azimuth=0, distance=0.5).mixture
    audio[3 * RATE : 7 * RATE, channel] = hiss * np.random.default_rng(0).standard_normal(4 * RATE)
    out, back = events_of(audio, "device", suppressor=suppressor)
    assert ("first", "second")[channel] in out["message"]
    assert 2.95 < out["time"] < 3.5
    assert back["state"] == "ok"
    assert 7 < back["time"] < 7.6
    during, after = slice(4 * RATE, 7 * RATE), slice(9 * RATE, None)
    assert quality(scene, audio, during, suppressor=suppressor) > unprocessed(scene, during) + 1.5
    normal = quality(scene, None, after, suppressor=suppressor)
    assert quality(scene, audio, after, suppressor=suppressor) > normal - 1


def test_the_verdict_on_the_microphones_does_not_flicker(suppressor):
    time = np.arange(4 * RATE)[:, None] / RATE
    tones = 0.1 * np.sin(2 * np.pi * time * [440, 1000])
    assert len(events_of(tones, "device", suppressor=suppressor)) <= 1


@pytest.mark.parametrize("spacing", [0.015, 0.085])
def test_a_healthy_pair_is_never_given_up(suppressor, spacing):
    scene = talker(snr=25, azimuth=80, spacing=spacing)
    self_noise = 1e-4 * np.random.default_rng(0).standard_normal((3 * RATE, 2))
    audio = np.concatenate([self_noise, scene.mixture, self_noise]) * [1, 1.5]
    assert events_of(audio, "device", suppressor=suppressor, spacing=spacing) == []
