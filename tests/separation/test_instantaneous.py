import tracemalloc

import numpy as np
import pytest
from scipy import linalg, optimize, signal

from robaudio.core.constants import RATE
from robaudio.separation import desm, jade, pauses, performance_index


def mix(voices, n_talkers, n_sources, seed=0):
    """Talkers, then sources that never pause. Returns the mixture, A and the sources."""
    rng = np.random.default_rng(seed)
    steady = rng.laplace(size=(len(voices), n_sources - n_talkers))
    sources = np.hstack([voices[:, :n_talkers], signal.lfilter([1], [1, -0.5], steady, axis=0)])
    mixing = rng.uniform(-1, 1, (n_sources, n_sources))
    return sources @ mixing.T, mixing, sources


@pytest.mark.parametrize(("n_talkers", "n_sources"), [(1, 2), (2, 2), (2, 3), (3, 6), (2, 10)])
@pytest.mark.parametrize(("refine", "most"), [(False, 0.1), (True, 0.005)])
def test_desm_counts_and_extracts_the_talkers(voices, n_talkers, n_sources, refine, most):
    audio, mixing, _ = mix(voices, n_talkers, n_sources)
    unmixing = desm(audio, RATE, refine=refine).unmixing
    assert unmixing.shape == (n_talkers, n_sources)
    assert performance_index(unmixing, mixing, n_talkers) < most


def test_desm_has_under_a_tenth_of_jades_index(voices):
    ratios = [
        performance_index(desm(audio, RATE).unmixing, mixing, 2)
        / performance_index(jade(audio).unmixing, mixing, 2)
        for audio, mixing, _ in (mix(voices, 2, n, seed=n) for n in range(3, 8))
    ]
    assert np.median(ratios) < 0.1


def test_sources_are_projected_back_and_add_up(voices, caplog):
    audio, mixing, sources = mix(voices, 2, 4, seed=1)
    result = desm(audio, RATE)
    order = abs(result.unmixing @ mixing).argmax(1)
    assert (result.sources - (sources * mixing[0])[:, order]).std() < 0.02 * audio[:, 0].std()
    assert np.allclose(result.sources.sum(1) + result.rest, audio[:, 0], atol=1e-5)
    assert np.allclose(jade(audio).sources.sum(1), audio[:, 0], atol=1e-5)
    assert not caplog.records


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x * 1e-6,
        lambda x: x + 3,
        lambda x: (x * 1000).astype(np.int16),
        lambda x: np.pad(x, [(2 * RATE, 0), (0, 0)]),
    ],
    ids=["faint", "offset", "int16", "leading silence"],
)
def test_desm_ignores_what_leaves_the_mixing_alone(voices, change):
    audio, mixing, _ = mix(voices, 2, 3)
    unmixing = desm(change(audio), RATE).unmixing
    assert len(unmixing) == 2
    assert performance_index(unmixing, mixing, 2) < 0.005


def test_desm_at_another_rate(voices):
    audio, mixing, _ = mix(signal.resample_poly(voices, 441, 160), 2, 3)
    assert performance_index(desm(audio, 44100).unmixing, mixing, 2) < 0.005


def test_desm_returns_as_many_talkers_as_asked_or_refuses(voices):
    audio = mix(voices, 2, 4)[0]
    assert desm(audio, RATE, n_talkers=1).sources.shape == (len(audio), 1)
    with pytest.raises(ValueError, match="pauses of 2"):
        desm(audio, RATE, n_talkers=3)
    with pytest.raises(ValueError, match="no pauses"):
        desm(mix(voices, 0, 3)[0], RATE)


def test_the_kernel_stays_small_for_an_hour_of_pauses():
    rng = np.random.default_rng(0)
    directions = np.eye(3)[rng.integers(2, size=144_000)] * rng.choice([-1, 1], (144_000, 1))
    tracemalloc.start()
    rows = pauses.principal_directions(directions, 10, None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.allclose(abs(rows).sum(0), [1, 1, 0])
    assert peak < 30e6


def test_jade_finds_the_maximum_that_a_general_optimiser_does(voices):
    audio = mix(voices, 2, 3)[0][::5]
    centred = audio - audio.mean(0)
    whiten = linalg.inv(linalg.cholesky(np.cov(centred.T, bias=True), lower=True))

    def unmixing(angles):
        return linalg.expm(np.cross(np.eye(3), angles)) @ whiten

    def contrast(angles):
        y = centred @ unmixing(angles).T
        return sum(
            np.sum(((y.T * y[:, i] ** 2) @ y / len(y) - np.diag(1 + 2 * np.eye(3)[i])) ** 2)
            for i in range(3)
        )

    best = optimize.minimize(lambda angles: -contrast(angles), [0.1, 0.2, 0.3]).x
    assert performance_index(jade(audio).unmixing, linalg.inv(unmixing(best)), 3) < 1e-3


def test_jade_agrees_with_fastica_and_orders_by_kurtosis():
    decomposition = pytest.importorskip("sklearn.decomposition")
    rng = np.random.default_rng(0)
    draws = rng.exponential, rng.laplace, rng.logistic, rng.uniform
    mixing = rng.uniform(-1, 1, (4, 4))
    audio = np.stack([draw(size=100_000) for draw in draws], axis=1) @ mixing.T
    unmixing = jade(audio).unmixing
    peer = decomposition.FastICA(fun="cube", tol=1e-8, random_state=0).fit(audio)
    assert performance_index(unmixing, peer.mixing_, 4) < 0.05
    assert abs(unmixing @ mixing).argmax(1).tolist() == [0, 1, 2, 3]


def test_performance_index():
    assert performance_index([[0, -3, 0], [2, 0, 0]], np.eye(3), 2) == 0
    assert performance_index([[1, 0.1, -0.2], [0.1, 2, 0]], np.eye(3), 2) == pytest.approx(0.35)
    assert performance_index([[1, 0.1, 0]], np.eye(3), 2) > 1


def test_warns_of_gaussian_sources_that_stay_mixed(voices, caplog):
    gaussian = np.random.default_rng(0).standard_normal((len(voices), 2))
    jade(np.hstack([voices[:, :1], gaussian]) @ (np.eye(3) + 1))
    assert "2 sources are nearly Gaussian" in caplog.text


def test_warns_of_a_source_that_the_first_channel_lacks(voices, caplog):
    desm(voices[:, :2], RATE)
    assert "faint in the first channel" in caplog.text


def test_warns_of_a_room(conversation, caplog):
    jade(conversation([(0, 0), (0.05, 0)], [-30, 40]).mixture)
    assert "use ica or fd-desm" in caplog.text
