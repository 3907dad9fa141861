"""DESM's steps (Rivet 2009): the directions in which a mixture falls silent are its unmixing rows.

Everything here is whitened, so that R₁ = I: generalised eigenvectors become plain ones, and the
rows of independent sources are orthogonal.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from robaudio.compiled.structs import Doubles

Vectors = NDArray[Any]  # real, or complex within one frequency bin

MOST_DIRECTIONS = 600  # the kernel matrix's side, however long the input

_FEWEST_WINDOWS = 3.0  # an eigenvalue of the kernel counts the windows that agree on a row
_LEAST_SHARE = 0.1  # of the largest eigenvalue
_MOST_CORRELATION = 0.5  # of a new source with those found before
_POWER_FLOOR = 1e-5  # of a source's mean power
_REFINEMENTS = 8
_ANGLE_IN_BIN = 25.0  # degrees: reverberation scatters the directions
_MOST_DIRECTIONS_IN_BIN = 100


def window_covariances(white: Vectors, step: int, n_steps: int) -> Vectors:
    """R₂(τ) of (samples, channels), for windows of `n_steps` steps that start at every step."""
    steps = white[: len(white) // step * step].reshape(-1, step, white.shape[1])
    sums = np.cumsum(
        steps.swapaxes(1, 2) @ steps.conj(), axis=0, dtype=np.result_type(white, float)
    )
    return (sums[n_steps:] - sums[:-n_steps]) / (n_steps * step)


def quietest_directions(covariances: Vectors) -> tuple[Doubles, Vectors]:
    """λ₁(τ) and φ₁(τ), the least eigenvalue of each window and its vector.

    Where two sources pause together φ₁ is any blend of their rows, so such windows are left out.
    """
    values, vectors = np.linalg.eigh(covariances)
    alone = values[:, 1] > 2 * values[:, 0] + _POWER_FLOOR
    return values[alone, 0], vectors[alone, :, 0]


def principal_directions(
    directions: Vectors, angle: float, n_rows: int | None, most: int = MOST_DIRECTIONS
) -> Vectors:
    """Unit rows B = WᵀKV, one for each significant eigenvalue of K, the largest first.

    K = max(0, (|φᵀφ′| − cos θ₀) / (1 − cos θ₀)), because φ and −φ are one direction.
    """
    directions = directions[:: 1 + len(directions) // (most + 1)]
    cosines, edge = directions @ directions.conj().T, np.cos(np.radians(angle))
    values, vectors = np.linalg.eigh(np.maximum((abs(cosines) - edge) / (1 - edge), 0))
    least = max(_FEWEST_WINDOWS, 0 if n_rows else _LEAST_SHARE * values.max(initial=0))
    rows = np.empty((0, directions.shape[1]))
    for weights in vectors.T[values >= least][::-1]:  # ψᵀK is ψᵀ but for its scale
        signs = cosines[abs(weights).argmax()]
        row = (weights * signs / (abs(signs) + 1e-12)) @ directions
        row /= np.linalg.norm(row)
        # A wide cluster has further eigenvectors, which only lead to its own row again.
        if np.linalg.norm(rows.conj() @ row) < _MOST_CORRELATION:
            rows = np.vstack([rows, row])
    return rows[:n_rows]


def refine_rows(rows: Doubles, covariances: Doubles) -> Doubles:
    """Repeat b ← the least eigenvector of Σ R / (bᵀRb), over all patches' covariances R.

    This weights each patch by the inverse of the row's own output power there, so the deepest
    pauses count the most. A row that drifts toward another source keeps its first estimate.
    """
    n_channels = rows.shape[1]
    flat, refined = covariances.reshape(len(covariances), -1), rows
    for _ in range(_REFINEMENTS):
        powers = np.einsum("ki,kj->kij", refined, refined).reshape(len(rows), -1) @ flat.T
        weighted = (1 / (powers + _POWER_FLOOR)) @ flat
        refined = np.linalg.eigh(weighted.reshape(-1, n_channels, n_channels))[1][:, :, 0]
    stayed = abs((refined * rows).sum(1, keepdims=True)) > 0.9
    return np.where(stayed, refined, rows)


def rows_of_bin(band: Vectors) -> Vectors:
    """A full unmixing matrix for one frequency bin, (frames, channels).

    A window spans twice as many frames as there are channels, and the quietest third count as
    pauses. Sources that show none get the rest of the space.
    """
    n_channels = band.shape[1]
    values, directions = quietest_directions(window_covariances(band, n_channels, 2))
    quiet = directions[np.sort(np.argsort(values)[: len(values) // 3])]
    found = principal_directions(quiet, _ANGLE_IN_BIN, n_channels, _MOST_DIRECTIONS_IN_BIN)
    basis = np.linalg.qr(found.T, "complete")[0].T
    return np.concatenate([found, basis[len(found) :]]).conj()
