import numpy as np
import pytest
from pystoi import stoi
from scenes import RATE, SUPPRESSORS, decibels, quality, talker, unprocessed

from robaudio import FrontEnd, enhance
from robaudio.core.settings import SOLVERS
from robaudio.simulation import Room, si_sdr


@pytest.mark.parametrize("spacing", [0.0215, 0.064])
@pytest.mark.parametrize("noise_azimuth", [None, -45])
def test_both_suppressors_gain_and_the_learned_one_gains_more(spacing, noise_azimuth):
    scene = talker(spacing=spacing, noise_azimuth=noise_azimuth)
    subtraction = quality(scene, spacing=spacing, suppressor="subtraction")
    assert subtraction > unprocessed(scene) + 2
    assert quality(scene, spacing=spacing) > subtraction + 1
    output = enhance(scene.mixture, RATE, spacing=spacing)
    assert stoi(scene.target, output, RATE) > stoi(scene.target, scene.mixture[:, 0], RATE) + 0.04


@pytest.mark.parametrize("suppressor", SUPPRESSORS)
def test_listen_removes_more_noise_than_asr(suppressor):
    audio, pause = talker().mixture, slice(RATE // 2, RATE)
    asr, listen = (enhance(audio, RATE, suppressor=suppressor, mode=m) for m in ("asr", "listen"))
    assert decibels(listen[pause]) + 2 < decibels(asr[pause]) < decibels(audio[pause]) - 4


@pytest.mark.parametrize("suppressor", SUPPRESSORS)
def test_clean_speech_is_not_harmed(suppressor):
    scene = talker(snr=40)
    assert quality(scene, suppressor=suppressor, mode="asr") > unprocessed(scene) - 0.7


@pytest.mark.parametrize("suppressor", SUPPRESSORS)
def test_low_latency_costs_little(suppressor):
    scene = talker()
    normal = quality(scene, suppressor=suppressor)
    assert quality(scene, suppressor=suppressor, low_latency=True) > normal - 1.5


@pytest.mark.parametrize("suppressor", SUPPRESSORS)
def test_speech_needs_no_noise_before_it_and_survives_minutes_of_it(suppressor):
    scene, options = talker(), {"suppressor": suppressor, "mode": "listen"}
    normal = quality(scene, None, slice(RATE, None), **options)
    spoken, target = scene.mixture[RATE:], scene.target[RATE:]
    for lead in scene.noise[:0], np.tile(scene.noise, (10, 1)):
        output = enhance(np.concatenate([lead, spoken]), RATE, **options)[len(lead) :]
        assert si_sdr(target, output) > normal - 1


@pytest.mark.parametrize("solver", SOLVERS)
def test_every_solver_keeps_the_talker_out_of_the_noise(solver):
    scene = talker(snr=10, distance=0.4, room=Room(rt60=0.15))
    chunk = FrontEnd(solver=solver, suppressor="subtraction").process(scene.mixture)
    settled = slice(4 * RATE, len(chunk.noise))
    noise, speech = chunk.noise[settled], scene.target[settled]
    leak = noise @ speech / (speech @ speech)
    assert abs(leak) < (0.15 if solver.endswith("doa") else 0.35)
    assert noise @ scene.noise[settled, 0] > 0, "it is in phase with the noise at the microphone"


@pytest.mark.parametrize("level", [-15, -45, -70])
def test_automatic_gain_brings_speech_to_its_level_and_rests_in_noise(level):
    scene = talker(snr=15)
    audio = np.concatenate([scene.mixture, np.tile(scene.noise, (2, 1))]) * 10 ** (
        (level + 30) / 20
    )
    chunk = FrontEnd(gain="auto").process(audio)
    assert decibels(chunk.pcm16[3 * RATE : 11 * RATE] / 32768) == pytest.approx(-26, abs=3)
    assert abs(chunk.speech).max() < 1
    assert np.ptp(chunk.hops["gain_db"][13 * RATE // chunk.hop :]) == 0
