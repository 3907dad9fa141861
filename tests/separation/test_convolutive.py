from functools import partial

import numpy as np
import pyroomacoustics
import pytest
from scipy import signal

from robaudio.core.constants import RATE
from robaudio.core.settings import SOLVERS
from robaudio.separation import fd_desm, ica, infomax
from robaudio.separation.alignment import align
from robaudio.separation.auxiliary import auxiliary_ica
from robaudio.separation.bands import Bands
from robaudio.separation.natural_gradient import infomax_ica
from robaudio.separation.spectra import to_audio, to_spectra
from robaudio.simulation import pair, si_sdr

SQUARE = [(0, 0), (0.045, 0), (0.045, -0.045), (0, -0.045)]
LINE = [(0.03 * n, 0) for n in range(8)]


@pytest.fixture(scope="module")
def duet(conversation):
    return conversation(pair(0.05), [-30, 40])


@pytest.mark.parametrize("n_channels", [2, 3, 4])
def test_auxiliary_ica_agrees_with_pyroomacoustics(conversation, n_channels):
    scene = conversation(SQUARE[:n_channels], [-60, 30, 120, -150][:n_channels])
    spectra = to_spectra(scene.mixture, 512, 256)
    bands = Bands(spectra)
    ours = bands.outputs(bands.project_back(auxiliary_ica(bands, 60)))
    theirs = pyroomacoustics.bss.auxiva(spectra.transpose(1, 2, 0), n_iter=60).transpose(2, 0, 1)
    gains = [scene.gains(to_audio(y, 256, len(scene.mixture))).max(1) for y in (ours, theirs)]
    assert gains[0].mean() > max(gains[1].mean() - 0.2, 3)
    assert gains[0].mean() < gains[1].mean() + 1


def test_infomax_adapts_its_score_to_sub_and_super_gaussian_sources():
    rng, shape = np.random.default_rng(0), (1000, 8)
    moduli = np.stack([rng.exponential(size=shape) ** 2, np.ones(shape), np.ones(shape)])
    sources = moduli / np.sqrt((moduli**2).mean(1, keepdims=True))
    sources = sources * np.exp(2j * np.pi * rng.random(moduli.shape))
    mixing = rng.standard_normal((8, 3, 3)) + 1j * rng.standard_normal((8, 3, 3))
    bands = Bands(np.einsum("fmk,ktf->mtf", mixing, sources))
    gains = np.sort(abs(infomax_ica(bands) @ bands.whiten @ mixing), axis=2)
    assert (gains[..., 1] / gains[..., 2]).max() < 0.1


def test_align_undoes_shuffled_bins(voices):
    bands = Bands(to_spectra(voices[:, :3] @ (np.eye(3) + 0.5), 512, 256))
    rows = np.linalg.inv(np.eye(3) + 0.5) @ bands.colour
    orders = np.random.default_rng(0).permuted(np.tile([0, 1, 2], (257, 1)), axis=1)
    aligned = align(bands, np.take_along_axis(rows, orders[..., None], 1))
    sources = abs(aligned @ bands.whiten @ (np.eye(3) + 0.5)).argmax(2)[4:200]
    assert (sources == sources[30]).all(1).mean() > 0.95


@pytest.mark.parametrize(
    ("method", "options", "least"),
    [(ica, {}, 10), (infomax, {}, 10), (fd_desm, {}, 10), (fd_desm, {"refine": False}, 6)],
)
def test_separates_two_talkers_in_a_room(duet, method, options, least):
    result = method(duet.mixture, RATE, **options)
    assert duet.gains(result.sources).max(1).min() > least
    assert si_sdr(duet.mixture[:, 0], result.sources.sum(1)) > 50
    again = np.einsum("fkm,mtf->ktf", result.unmixing, to_spectra(duet.mixture, 2048, 512))
    assert si_sdr(result.sources[:, 0], to_audio(again, 512, len(duet.mixture))[:, 0]) > 40


def test_speech_comes_before_noise(conversation):
    scene = conversation(pair(0.05), [20], snr=5)
    assert scene.gains(ica(scene.mixture, RATE).sources).argmax() == 0


@pytest.mark.parametrize(("method", "solver"), [(infomax, None), *((ica, s) for s in SOLVERS)])
def test_one_talker_is_cancelled_from_the_noise(conversation, method, solver):
    scene = conversation(pair(), [25], snr=10)
    result = method(scene.mixture, RATE, n_talkers=1, positions=pair(), solver=solver)
    assert result.azimuths == pytest.approx([25], abs=5)
    assert si_sdr(scene.images[0], result.rest) < -12  # it is +10 dB at the microphone


@pytest.mark.parametrize(
    ("method", "positions", "azimuths", "least"),
    [
        (ica, pair(), [-30, 40], 6),
        (infomax, pair(0.058), [0, 45], 4),
        (fd_desm, pair(0.058), [-50, -10], 4),
        (ica, SQUARE, [-140, 100], 8),
        (ica, LINE, [-20, 20], 8),
    ],
)
def test_two_talkers_in_diffuse_noise(conversation, caplog, method, positions, azimuths, least):
    scene = conversation(positions, azimuths, snr=8, rt60=0.35)
    mismatch = 1.2 ** np.sin(np.arange(len(positions)))
    result = method(scene.mixture * mismatch, RATE, n_talkers=2, positions=positions)
    assert result.azimuths == pytest.approx(azimuths, abs=8)
    assert scene.gains(result.sources).diagonal().min() > least
    assert not caplog.records


@pytest.mark.parametrize("spacing", [0.0215, 0.058])
@pytest.mark.parametrize("rate", [8000, 11025, 16000])
def test_directions_in_audio_that_has_or_had_a_rate_of_8_khz(conversation, spacing, rate):
    narrow = signal.resample_poly(conversation(pair(spacing), [-40, 40], snr=20).mixture, 1, 2)
    audio = signal.resample_poly(narrow, rate, 8000)
    result = ica(audio, rate, n_talkers=2, positions=pair(spacing))
    assert result.azimuths == pytest.approx([-40, 40], abs=6)


def test_says_when_there_is_no_second_talker(conversation, caplog):
    ica(conversation(pair(), [25], snr=15).mixture, RATE, n_talkers=2, positions=pair())
    assert "only one talker" in caplog.text


def test_says_when_the_spacing_cannot_be_right(duet, caplog):
    ica(duet.mixture, RATE, n_talkers=2, positions=pair(0.02))
    assert "check the spacing" in caplog.text


@pytest.mark.parametrize("method", [ica, infomax, fd_desm])
@pytest.mark.parametrize("n_talkers", [None, 2])
def test_silence_clipping_and_an_empty_band_stay_finite(duet, method, n_talkers):
    narrow = signal.resample_poly(duet.mixture[: 2 * RATE].clip(-0.1, 0.1), 1, 2)
    audio = 1e-5 * np.pad(narrow, [(4000, 0), (0, 0)])
    result = method(audio, 8000, n_talkers=n_talkers, positions=pair(0.05))
    assert result.sources.shape == (2 * len(audio), 2)
    assert 0.1 < result.sources.std() / audio.std() < 3
    assert np.isfinite(result.unmixing).all()


@pytest.mark.parametrize("method", [ica, partial(infomax, n_iterations=20), fd_desm])
def test_the_shortest_input_on_the_most_channels(conversation, method):
    audio = conversation(LINE, [-20, 20]).mixture[:RATE]
    assert si_sdr(audio[:, 0], method(audio, RATE).sources.sum(1)) > 30


def test_fd_desm_refuses_sources_that_vary_but_never_pause():
    rng = np.random.default_rng(0)
    swell = 1 + 0.35 * np.sin(np.arange(4 * RATE)[:, None] * [2e-4, 3e-4])
    with pytest.raises(ValueError, match="fd-desm found no pauses"):
        fd_desm(rng.standard_normal(swell.shape) * swell @ [[1, 0.5], [0.4, 1]], RATE)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_talkers": 3}, "1 or 2"),
        ({"n_talkers": 2}, "positions"),
        ({"n_talkers": 2, "positions": [(0, 0), (0, 0)]}, "positions"),
        ({"n_talkers": 2, "positions": [(0, 0), 0.02]}, "positions"),
        ({"solver": "pdf"}, "n_talkers=1"),
        ({"n_talkers": 1, "positions": pair(), "solver": "best"}, "`solver` must be one of"),
        ({"n_talkers": [2]}, "1 or 2"),
        ({"n_iterations": 1.5}, "`n_iterations` must be"),
    ],
)
def test_refuses_a_request(duet, options, message):
    with pytest.raises(ValueError, match=message):
        ica(duet.mixture, RATE, **options)
