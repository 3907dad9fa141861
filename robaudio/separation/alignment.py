"""Permutations between any sources: one source's share of the power rises in all bins together."""

import numpy as np

from robaudio.compiled.structs import Floats, Integers
from robaudio.separation.bands import Bands
from robaudio.separation.products import Matrices

_GLOBAL_ROUNDS, _LOCAL_ROUNDS = 8, 6
_NEIGHBOURHOOD = 1 / 16  # of all bins, on either side: 500 Hz
_GAUSSIAN_SPIKINESS = 2 / np.sqrt(np.pi)


def align(bands: Bands, rows: Matrices) -> Matrices:
    """Reorder each bin's rows so that their power shares correlate best with the other bins'.

    The shares are matched first to their mean over all bins, then to that over nearby bins.
    """
    shares = power_shares(bands, rows)
    shares -= shares.mean(2, keepdims=True)
    shares /= np.linalg.norm(shares, axis=2, keepdims=True) + 1e-6
    for iteration in range(_GLOBAL_ROUNDS + _LOCAL_ROUNDS):
        if iteration < _GLOBAL_ROUNDS:
            # Speech is clearest under 4 kHz.
            centres: np.ndarray = shares[: len(shares) // 2].mean(0)
        else:
            centres = nearby_mean(shares) - shares / (2 * _reach(shares) + 1)
        order = _assign(centres @ shares.swapaxes(1, 2))
        bins = np.arange(bands.n_bins)[:, None]
        rows, shares = rows[bins, order], shares[bins, order]
    return rows


def power_shares(bands: Bands, rows: Matrices) -> Floats:
    """(bins, outputs, frames): each output's share of the power at the microphones."""
    loudness = np.linalg.norm(bands.mixing(rows), axis=1)
    powers = bands.powers(rows * (loudness / loudness.max(1, keepdims=True))[..., None]) + 1e-12
    return powers / powers.sum(1, keepdims=True)


def excess_spikiness(bands: Bands, rows: Matrices) -> Floats:
    """(bins, outputs): by how much the Laplacian solver's feature exceeds Gaussian noise's."""
    powers = bands.powers(rows) + 1e-12
    return np.maximum(np.sqrt(powers.mean(2)) / np.sqrt(powers).mean(2) - _GAUSSIAN_SPIKINESS, 0)


def nearby_mean(values: Floats) -> Floats:
    """The mean over the bins (axis 0) within 500 Hz."""
    reach, means = _reach(values), np.empty_like(values)
    total = values[:reach].sum(0)
    for f in range(len(values)):
        if f + reach < len(values):
            total += values[f + reach]
        if f > reach:
            total -= values[f - reach - 1]
        np.divide(total, min(f + reach + 1, len(values)) - max(f - reach, 0), out=means[f])
    return means


def _reach(values: Floats) -> int:
    return int(_NEIGHBOURHOOD * len(values))


def _assign(scores: Floats) -> Integers:
    """(bins, sources): each source's output, from scores (bins, sources, outputs), best first.

    Scores are centred first, which makes this greedy choice the best one for two sources.
    """
    n_bins, n, _ = scores.shape
    scores = scores - scores.mean(1, keepdims=True)
    scores -= scores.mean(2, keepdims=True)
    order, bins = np.empty((n_bins, n), np.int64), np.arange(n_bins)
    for _ in range(n):
        source, output = np.divmod(scores.reshape(n_bins, -1).argmax(1), n)
        order[bins, source] = output
        scores[bins, source] = scores[bins, :, output] = -np.inf
    return order
