"""The training scenes hold what they claim to."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

from robaudio.core.constants import HOP, RATE
from robaudio.simulation import Room, play, play_together
from robaudio.simulation.demo import SHIPPED_SPEECH
from robaudio.training import speaking
from robaudio.training.corpus import load_corpora
from robaudio.training.scenes import KINDS, random_scene
from robaudio.training.setups import Setup, random_setup
from robaudio.training.stage import Stage

SQUARE = np.array([[0, 0], [0.05, 0], [0.05, 0.05], [0, 0.05]])


@pytest.fixture(scope="module")
def corpus():
    return load_corpora([SHIPPED_SPEECH], [SHIPPED_SPEECH], None, lambda: None)[0]


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(1, 30_000), st.integers(1, 5000))
def test_playing_is_convolution(length, taps):
    rng = np.random.default_rng(length)
    sources = rng.standard_normal((2, length))
    responses = [rng.standard_normal((n, 3), np.float32) for n in (taps, taps // 2 + 1)]
    first, second = (
        signal.fftconvolve(source[:, None], response)[:length]
        for source, response in zip(sources, responses, strict=True)
    )
    assert np.allclose(play(sources[0], responses[0]), first, atol=1e-3)
    assert np.allclose(play_together(sources, responses), first + second, atol=1e-3)


def test_a_room_knows_how_far_a_source_can_stand():
    room = Room((6, 4, 3), place=(0.25, 0.5, 0.5), heading=90)
    assert room.reach(0) == pytest.approx((4.3, 1.3))
    assert room.reach(180)[0] == pytest.approx(1.3)
    assert room.reach(90)[0] == pytest.approx(1.8)


def test_words_are_cut_with_their_weak_beginnings():
    rng = np.random.default_rng(0)
    envelope = np.repeat(
        [0.001, 0.08, 1], [RATE // 2, RATE // 20, RATE // 4]
    )  # pause, burst, vowel
    words = (np.tile(envelope, 8) * rng.standard_normal(8 * len(envelope))).astype(np.float32)
    spoken = speaking.cut_to(rng, words, [(1.0, 0.6), (3.0, 0.6)], 4 * RATE)
    assert not spoken[:RATE].any()
    assert not spoken[2 * RATE : 3 * RATE].any()
    for word in spoken[RATE : 2 * RATE], spoken[3 * RATE :]:
        vowel = np.argmax(abs(word) > 0.5)
        assert word[vowel - 750 : vowel].std() == pytest.approx(0.08, rel=0.2)
        assert (word**2).sum() == pytest.approx(RATE / 4, rel=0.1)


@pytest.mark.parametrize("kind", KINDS)
def test_any_scene_is_finite_and_whole(corpus, kind):
    for seed in range(8):
        rng = np.random.default_rng([seed, len(kind)])
        setup = random_setup(rng)
        scene = random_scene(Stage(rng, setup), corpus, 250, kind)
        assert scene.mixture.shape[1] == len(setup.positions)
        assert np.isfinite(scene.mixture).all()
        assert scene.reference.any() == (kind == "echo")
        assert setup.can_aim or not scene.aims
        assert all(len(aim.azimuths) * HOP == len(scene.mixture) for aim in scene.aims)


def test_slots_aim_at_their_talker_and_away_from_all_others(corpus):
    errors, gaps, n_empty = [], [], 0
    for seed in range(16):
        stage = Stage(np.random.default_rng(seed), Setup(SQUARE, SQUARE))
        scene = random_scene(stage, corpus, 200, "several")
        for aim in scene.aims:
            n_empty += aim.talker is None
            for talker in scene.talkers:
                off = abs((aim.azimuths.mean() - talker.places[0].azimuth + 180) % 360 - 180)
                (errors if talker is aim.talker else gaps).append(off)
    assert n_empty >= 1
    assert len(errors) > 16
    assert max(errors) < 12 < 20 < min(gaps)


def test_talkers_are_heard_from_where_they_are_said_to_stand():
    for seed in range(12):
        stage = Stage(np.random.default_rng(seed), Setup(SQUARE, SQUARE))
        place = stage.place(4.0)  # often beyond the wall
        where = place.distance, place.azimuth, place.height
        response = stage.room.response(stage.rng, SQUARE, *where)
        direct = abs(signal.resample(response[:128], 128 * 32))[60 * 32 : 68 * 32]
        arrivals = np.argmax(direct > 0.6 * direct[: 6 * 32].max(axis=0), axis=0)
        azimuth = np.degrees(np.arctan2(arrivals[0] - arrivals[1], arrivals[0] - arrivals[3]))
        assert abs((azimuth - place.azimuth + 180) % 360 - 180) < 10
