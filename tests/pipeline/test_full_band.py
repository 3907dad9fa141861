"""`output_rate=48000`."""

import functools

import numpy as np
import pytest
import soundfile
from scenes import RATE, decibels, talker
from scipy import signal

from robaudio import FrontEnd, Settings, enhance
from robaudio.dsp.resampling import resample_array
from robaudio.files.enhancing import Results, enhance_recording
from robaudio.files.reading import open_audio
from robaudio.simulation import si_sdr

FULL = 48_000


def band(audio, low, high):
    sections = signal.butter(8, [low, high], "band", fs=FULL, output="sos")
    return signal.sosfiltfilt(sections, audio, axis=0)


@functools.cache
def scene():
    """The mixture, and the voice's top: its own fricatives moved up to 9–12 kHz."""
    narrow = talker(snr=15, lead=2.0)
    mixture, voice = (resample_array(each, RATE, FULL) for each in (narrow.mixture, narrow.target))
    carrier = np.cos(2 * np.pi * 5000 / FULL * np.arange(len(voice)))
    top = band(band(voice, 4000, 7000) * carrier, 9000, 12_000)
    hiss = band(np.random.default_rng(0).normal(0, top.std(), mixture.shape), 8500, 20_000)
    return mixture + hiss + top[:, None], top


@pytest.mark.parametrize(
    ("rate", "low_latency"), [(48_000, False), (44_100, True), (16_000, False)]
)
def test_without_a_suppressor_the_two_bands_join_into_the_microphone(rate, low_latency):
    tones = np.array([300, 6000, 7300, 7600, 9000, 19_000])
    tones = tones[tones < 0.4 * rate + 1500 * (rate > RATE)]

    def sound(rate, length):
        return 0.1 * np.sin(2 * np.pi * np.outer(np.arange(length) / rate, tones)).sum(axis=1)

    options = {"suppressor": "none", "output_rate": FULL, "low_latency": low_latency}
    output = enhance(sound(rate, rate // 2 + 1), rate, **options)
    assert len(output) == round((rate // 2 + 1) * FULL / rate)
    error = (output - sound(FULL, len(output)))[2000:-2000]
    assert decibels(error) < decibels(output) - (33 if low_latency else 45)  # its window leaks more


def test_the_top_follows_the_suppressor_and_the_rest_is_unchanged():
    mixture, top = scene()
    output = enhance(mixture, FULL, output_rate=FULL, mode="listen")
    narrow = resample_array(enhance(mixture, FULL, mode="listen"), RATE, FULL)
    assert si_sdr(band(narrow, 50, 6500), band(output, 50, 6500)) > 40
    before, after = (band(each, 8500, 20_000) for each in (mixture[:, 0], output))
    pause = slice(FULL, 2 * FULL)
    assert decibels(after[pause]) < decibels(before[pause]) - 25
    assert si_sdr(top, after) > si_sdr(top, before) + 8
    assert decibels(after) == pytest.approx(decibels(top), abs=4)


def test_chunks_are_at_48_khz_however_they_are_cut_and_utterances_at_16():
    mixture = scene()[0][FULL : 4 * FULL + 7]
    front, plain = FrontEnd(FULL, output_rate=FULL, direction=25), FrontEnd(FULL, direction=25)
    chunks = [*map(front.process, np.array_split(mixture, 301)), front.flush()]
    expected = [plain.process(mixture), plain.flush()]
    whole = enhance(mixture, FULL, output_rate=FULL, direction=25)
    assert np.array_equal(np.concatenate([chunk.speech for chunk in chunks]), whole)
    narrow = np.concatenate([chunk.narrow_band.speech for chunk in chunks])
    assert np.array_equal(narrow, np.concatenate([chunk.speech for chunk in expected]))
    assert np.array_equal(chunks[-1].utterances[0].speech, expected[-1].utterances[0].speech)
    chunk = next(chunk for chunk in chunks[200:] if chunk.talkers)
    assert (chunk.rate, front.hop, front.latency) == (FULL, 768, plain.latency)
    assert len(chunk.noise) == len(chunk.pcm16) == front.hop * len(chunk.azimuth)
    assert chunk.talkers[0].speech == pytest.approx(chunk.speech, abs=1e-6)


def test_files_are_written_at_the_output_rate(tmp_path):
    soundfile.write(tmp_path / "in.wav", scene()[0][:FULL], FULL)
    results = Results(tmp_path / "out.wav", tmp_path / "noise.flac")
    with open_audio(tmp_path / "in.wav") as recording:
        enhance_recording(recording, results, Settings(output_rate=FULL), lambda _: None)
    for found in map(soundfile.info, results.paths):
        assert (found.samplerate, found.frames) == (FULL, FULL)
