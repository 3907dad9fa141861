import numpy as np
import pytest
from scipy import ndimage

from robaudio.core.settings import SOLVERS
from robaudio.separation.solvers import MAX_BINS, find_swaps, new_solver

FEATURES = ("kurtosis", "laplacian", "pdf", "joint-pdf")


def outputs(n_bins=64, n_frames=300):
    """Powers, filters and steering of a spiky talker and Gaussian noise, and who is where."""
    rng, bins = np.random.default_rng(0), np.arange(n_bins)
    speech = rng.integers(2, size=n_bins)
    powers = rng.exponential(size=(2, n_frames, n_bins))
    powers[speech, :, bins] *= rng.exponential(size=(n_bins, n_frames)) ** 2
    steering = np.exp(1j * np.linspace(0, 2, n_bins))
    demix = np.ones((2, 2, n_bins), complex)
    demix[speech, 1, bins], demix[1 - speech, 1, bins] = 1 / steering, -1 / steering
    return powers, demix, steering, speech


def solve(name, powers, demix, steering):
    swaps, coherence = np.empty(len(steering), np.uint8), np.full(len(steering), 0.1, np.float32)
    demix, steering = demix.astype(np.complex64), steering.astype(np.complex64)
    find_swaps(new_solver(name), powers.astype(np.float32), demix, steering, coherence, swaps)
    return swaps


@pytest.mark.parametrize("name", SOLVERS)
def test_finds_the_speech_at_any_scale(name):
    powers, demix, steering, speech = outputs(MAX_BINS)
    scales = 10 ** np.random.default_rng(1).uniform(-12, 12, (2, 1, MAX_BINS))
    assert (solve(name, powers * scales, demix, steering) == speech).mean() > 0.995


@pytest.mark.parametrize("name", FEATURES)
def test_direction_overturns_the_bins_where_a_bell_is_spikier(name):
    powers, demix, steering, speech = outputs()
    powers[1 - speech[20], :4, 20] *= 1e4
    assert np.flatnonzero(solve(name, powers, demix, steering) != speech).tolist() == [20]
    assert np.array_equal(solve(f"{name}-doa", powers, demix, steering), speech)


def test_direction_leaves_unclear_bins_alone():
    powers, demix, steering, speech = outputs()
    off = steering * np.exp(1.7j)  # a little nearer to the wrong null than to the right one
    assert np.array_equal(solve("laplacian-doa", powers, demix, off), speech)
    assert np.array_equal(solve("doa", powers, demix, off), 1 - speech)


def likeliest(moduli, cells, n_peaks):
    """(dimensions, peaks): the densest cells of a smoothed histogram of (frames, dimensions)."""
    counts = np.histogramdd(moduli, cells, [(0, 5)] * moduli.shape[1])[0]
    width = 0.49 * len(moduli) ** -0.2 * cells / 5
    density = ndimage.gaussian_filter(counts, width, mode="constant", radius=int(3 * width))
    return np.array(np.unravel_index(np.argsort(-density, None)[:n_peaks], density.shape)) + 0.5


@pytest.mark.parametrize("name", FEATURES)
def test_follows_the_papers_equation_where_the_outputs_are_alike(name):
    powers, demix, steering, _ = outputs()
    powers = np.random.default_rng(2).gamma(0.7, size=powers.shape)
    expected = []
    for m in np.sqrt(powers / powers.mean(1, keepdims=True)).T:
        peaks = [likeliest(m[:, [k]], 300, 10) for k in range(2)]
        smaller_is_speech = {
            "kurtosis": -(m**4).mean(0),
            "laplacian": m.mean(0),
            "pdf": [p.mean() * p.std() for p in peaks],
            "joint-pdf": likeliest(m, 50, 20).mean(1),
        }
        expected.append(np.argmin(smaller_is_speech[name]))
    assert (solve(name, powers, demix, steering) == expected).mean() > 0.95


@pytest.mark.parametrize("name", FEATURES)
def test_a_silent_output_is_not_the_speech(name):
    powers, demix, steering, speech = outputs()
    powers[1 - speech, :, np.arange(len(speech))] = 0
    assert np.array_equal(solve(name, powers, demix, steering), speech)


@pytest.mark.parametrize("name", ["", "doa-doa", "Laplacian"])
def test_unknown_name(name):
    with pytest.raises(ValueError, match="unknown solver"):
        new_solver(name)
