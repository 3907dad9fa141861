import numpy as np
import pytest
from scenes import RATE, SUPPRESSORS, decibels, events_of, talker, voices
from scipy import linalg, signal

from robaudio import FrontEnd, enhance, simulation
from robaudio.training.corpus import Pool
from robaudio.training.sources import music


@pytest.mark.parametrize("suppressor", SUPPRESSORS)
@pytest.mark.parametrize("low_latency", [False, True])
def test_speech_starts_and_ends_on_time(suppressor, low_latency):
    audio = talker(snr=10).mixture  # words from 1.2 to 10.9 s
    options = {"suppressor": suppressor, "low_latency": low_latency, "pause": 0.9}
    (start,), (end,) = (
        events_of(audio, kind, **options) for kind in ("speech_start", "speech_end")
    )
    assert 1.15 < start["time"] < 1.5
    assert end["time"] == pytest.approx(10.9 + 0.9, abs=0.3)


@pytest.mark.parametrize("suppressor", SUPPRESSORS)
def test_noise_alone_starts_nothing(suppressor):
    assert events_of(np.tile(talker().noise, (3, 1)), "speech_start", suppressor=suppressor) == []


@pytest.mark.parametrize("seed", range(6))
def test_music_starts_nothing(speech, seed):
    rng = np.random.default_rng(seed)
    tune = music(rng, Pool([speech]), 10 * RATE)
    assert events_of(simulation.scene(rng, tune, snr=30).mixture, "speech_start") == []


def test_speech_that_runs_to_the_end_is_closed_there():
    assert events_of(talker().mixture[: 3 * RATE], "speech_end") == [
        {"time": 3, "type": "speech_end"}
    ]


def test_most_frames_are_judged_rightly():
    scene = talker()
    probability = FrontEnd().process(scene.mixture).speech_probability[::2]
    energy = np.sum(scene.target[: 512 * len(probability)].reshape(-1, 512) ** 2, axis=1)
    assert np.mean((probability > 0.5) == (energy > 1e-3 * energy.max())) > 0.9


def test_a_servo_with_vibrato_hardly_ever_starts_speech():
    rng, time, starts = np.random.default_rng(0), np.arange(4 * RATE) / RATE, 0
    for _ in range(10):
        vibrato = rng.uniform(0.01, 0.05) * np.sin(2 * np.pi * rng.uniform(3, 8) * time)
        phase = 2 * np.pi * np.cumsum(310 * (1 + vibrato)) / RATE
        whine = sum(np.sin(k * phase) / k for k in range(1, 8)) * (abs(time - 2.5) < 0.6)
        heard = 0.02 * whine[:, None] + rng.normal(0, 5e-4, (len(time), 2))
        starts += len(events_of(heard, "speech_start"))
    assert starts <= 1


def whispered(rng, voice):
    """Noise through each frame's linear predictor, which is not how training makes whispers."""
    whisper, window = np.zeros(len(voice)), np.hanning(400)
    voice = signal.lfilter([1, -0.95], 1, voice)
    for start in range(0, len(voice) - 400, 200):
        frame = voice[start : start + 400] * window
        lags = np.correlate(frame, frame, "full")[399:418] * np.append(1.0001, np.ones(18))
        poles = np.append(1, -linalg.solve_toeplitz(lags[:-1], lags[1:]))
        noise = signal.lfilter([1], poles, rng.standard_normal(400))
        whisper[start : start + 400] += window * noise * frame.std() / noise.std()
    return whisper


@pytest.mark.parametrize("voice", range(3))
def test_a_whisper_is_heard(voice):
    rng = np.random.default_rng(voice)
    dry = np.pad(whispered(rng, voices()[voice][: 2 * RATE]), (2 * RATE, RATE))
    scene = simulation.scene(rng, dry, None, 20, 20, 0.8)
    assert 2 < events_of(scene.mixture, "speech_start")[0]["time"] < 2.6
    assert decibels(enhance(scene.mixture, RATE, mode="listen")) > decibels(scene.target) - 3


def after_silence(sound, mode):
    """The dB that its first 60 ms lose, 30 dB above the room's noise."""
    rng = np.random.default_rng(0)
    scene = simulation.scene(rng, np.pad(sound, (3 * RATE, RATE)), None, 30, 20, 1.0)
    first = np.argmax(abs(scene.target) > 0.1 * scene.target.std()) + np.arange(round(0.06 * RATE))
    return decibels(scene.target[first]) - decibels(enhance(scene.mixture, RATE, mode=mode)[first])


@pytest.mark.parametrize("mode", ["asr", "listen"])
def test_the_hiss_that_opens_a_first_word_is_kept(mode):
    band = signal.butter(2, (2500, 6000), "bandpass", fs=RATE)
    hiss = signal.lfilter(*band, np.random.default_rng(0).standard_normal(1600))
    word = np.concatenate([0.4 * hiss * np.linspace(0.3, 1, 1600), voices()[0][: 2 * RATE]])
    assert after_silence(word, mode) < 6


def test_a_knock_gets_no_such_benefit():
    knock = np.random.default_rng(0).standard_normal(320) * np.exp(-np.arange(320) / 60)
    assert after_silence(np.concatenate([3 * knock, np.zeros(RATE), voices()[0]]), "listen") > 15
