import numpy as np
import pytest
from scenes import RATE, SUPPRESSORS, events_of, talker

from robaudio import FrontEnd, simulation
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
