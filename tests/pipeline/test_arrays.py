"""What more microphones, and dereverberation, are worth."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scenes import RATE, SUPPRESSORS, decibels, events_of, talker, voices

from robaudio import FrontEnd, enhance, simulation
from robaudio.dsp.stft import windows
from robaudio.simulation import Room, si_sdr

RING = [(0.0, 0.0), (0.045, 0.0), (0.045, -0.045), (0.0, -0.045)]
MORE = [(0.022, 0.02), (0.065, -0.022), (-0.02, -0.022)]


def profile(positions):
    """The simulator's y is ahead, and a profile's is to the left of x."""
    return {"positions": [(x, -y) for x, y in positions]}


def scores(scene, positions, counts, **settings):
    outputs = (
        enhance(scene.mixture[:, :n], RATE, array=profile(positions[:n]), mode="listen", **settings)
        for n in counts
    )
    return [si_sdr(scene.target, output) for output in outputs]


@pytest.mark.parametrize("suppressor", SUPPRESSORS)
def test_each_further_microphone_helps(suppressor):
    scene = talker(snr=0, positions=tuple(RING + MORE))
    one, two, four, seven = scores(scene, RING + MORE, (1, 2, 4, 7), suppressor=suppressor)
    assert one + 0.3 < two < four - 0.8
    assert seven > four - 0.1


@pytest.mark.parametrize(("rt60", "least_gain"), [(0.15, -1.0), (0.7, 1.0)])
def test_late_reverberation_is_predicted_away_and_dry_speech_left_alone(rt60, least_gain):
    scene = talker(snr=40, distance=1.5, room=Room(rt60=rt60), positions=tuple(RING))
    front, dry = FrontEnd(array=profile(RING)), []
    for block in np.split(scene.mixture[: 700 * 256], 700):
        front.process(block)
        dry.append(front._chain.common.spectra[0].copy())
    target, heard = (
        np.fft.rfft(sliding_window_view(np.pad(each, (256, 0)), 512)[::256] * windows()[0])
        for each in (scene.target, scene.mixture[:, 0])
    )
    before, after = (
        si_sdr(
            *(
                np.array(x)[250:700, 4:96].astype(complex).ravel().view(float)
                for x in (target, each)
            )
        )
        for each in (heard, dry)
    )
    assert after > min(before + least_gain, 20)


@pytest.mark.parametrize("suppressor", SUPPRESSORS)
@pytest.mark.parametrize(("stretch", "height"), [(1.4, 0.0), (0.7, 0.0), (1.0, 1.2)])
def test_the_talker_survives_a_housing_or_a_height_that_was_not_assumed(
    suppressor, stretch, height
):
    rng, places = np.random.default_rng(0), np.array(RING) * stretch
    response = Room(rt60=0.2).response(rng, places, 0.8, 60, height)
    voice = 0.02 * voices()[0] / np.linalg.norm(response[:, 0])
    heard = simulation.play(voice, response)
    heard += 1e-3 * simulation.diffuse(rng, places, len(heard))
    target = simulation.play(voice, simulation.early_part(response))[:, 0]
    output = enhance(heard, RATE, array=profile(RING), suppressor=suppressor)
    assert si_sdr(target, output) > (8 if suppressor == "learned" else 6)
    assert decibels(output) == pytest.approx(decibels(target), abs=3)


@pytest.mark.parametrize("snr", [20, 45, 70, 100])
def test_short_words_start_speech_however_quiet_the_room(snr):
    rng, dry = np.random.default_rng(snr), np.zeros(13 * RATE)
    for n in range(6):
        dry[(1 + 2 * n) * RATE :][:6400] = (
            voices()[n % 3][n * RATE :][:6400] * np.hanning(6400) ** 0.3
        )
    response = Room().response(rng, simulation.pair(), 1.0, 20)
    heard = simulation.play(0.03 * dry / np.linalg.norm(response[:, 0]), response)
    heard += 0.03 * 10 ** (-snr / 20) * rng.standard_normal(heard.shape, np.float32)
    starts = [event["time"] for event in events_of(heard, "talker_start")]
    assert starts == pytest.approx(np.arange(1.2, 12, 2), abs=0.3)


def test_sensitivity_trades_faint_words_for_false_starts():
    audio = talker(snr=-6).mixture
    firsts = [
        min((e["time"] for e in events_of(audio, "speech_start", sensitivity=each)), default=99)
        for each in (0, 0.5, 1)
    ]
    assert firsts[0] > firsts[1] > firsts[2] > 1
