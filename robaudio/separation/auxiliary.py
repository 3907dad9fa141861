"""Auxiliary-function ICA over a whole recording, for any number of channels."""

import math
from typing import Any, NamedTuple

import numpy as np

from robaudio.compiled.arithmetic import power, scaled
from robaudio.compiled.jit import inline, kernel
from robaudio.compiled.structs import Floats
from robaudio.separation.bands import Bands
from robaudio.separation.pair_update import LEAST_DETERMINANT, solve_pair, unit_trace
from robaudio.separation.products import (
    Matrices,
    average_terms,
    fill_terms,
    multiply,
    new_rows,
    pack,
    unpack,
)

_POWER_FLOOR = 1e-6  # the outputs' powers are near 1
_LOADING = 1e-6  # of a weighted covariance's diagonal


class _Scratch(NamedTuple):
    n_frames: int
    terms: Floats  # (channels², frames)
    forms: Floats  # (outputs, channels²)
    means: Floats  # (channels², outputs)
    weights: Floats  # (outputs, frames)
    matrix: Matrices  # (channels, channels)
    vector: Matrices  # (channels,)


def auxiliary_ica(
    bands: Bands, n_iterations: int = 30, locality: float = 0.0, start: Matrices | None = None
) -> Matrices:
    """Rows (bins, outputs, channels) that make the outputs independent.

    Each iteration sets V_k = E[zzᴴ / r_k] and w_k = (W V_k)⁻¹ e_k with w_kᴴ V_k w_k = 1, where
    r_k² = locality·|y_k|² + (1 − locality)·mean over the bins of |y_k|². Locality 0 is AuxIVA,
    whose bins keep one order; 1 treats each bin alone. The default `start` is the microphones.
    """
    if not 0 <= locality <= 1:
        raise ValueError(f"locality must be 0 to 1, not {locality}")
    n, rows = bands.n_channels, bands.colour if start is None else start
    rows = np.ascontiguousarray(rows / np.linalg.norm(rows, axis=2, keepdims=True), complex)
    inverses: Any = np.linalg.inv(rows)
    scratch = _Scratch(
        n_frames=bands.n_frames,
        terms=bands.new_terms(),
        forms=bands.new_forms(n),
        means=np.empty((n * n, n), np.float32),
        weights=new_rows(n, bands.n_frames),
        matrix=np.empty((n, n), complex),
        vector=np.empty(n, complex),
    )
    local: Any = np.float32(locality)
    totals = new_rows(n, bands.n_frames)
    for iteration in range(-1, n_iterations):  # the first sweep only measures the start's powers
        shared, totals = totals * ((1 - locality) / bands.n_bins), new_rows(*totals.shape)
        _sweep(
            bands.parts,
            rows,
            inverses,
            iteration >= 0,
            local,
            shared,
            totals,
            scratch,
        )
    return rows


@kernel
def _sweep(
    parts: Floats,
    rows: Matrices,
    inverses: Matrices,
    update: bool,
    locality: float,
    shared: Floats,
    totals: Floats,
    scratch: _Scratch,
) -> None:
    """Update each bin and add its new powers to `totals`, while its terms are in the cache."""
    for f in range(len(parts)):
        fill_terms(parts[f], scratch.terms)
        if update:
            if locality > 0 or f == 0:
                _weigh_frames(rows[f], locality, shared, scratch)
            average_terms(scratch.terms, scratch.weights, scratch.n_frames, scratch.means)
            if rows.shape[1] == 2:
                _update_pair(rows[f], scratch.means)
            else:
                for k in range(rows.shape[1]):
                    _update_row(rows[f], inverses[f], k, scratch)
        _measure_powers(rows[f], scratch, totals, 1.0)


@kernel
def _measure_powers(rows: Matrices, scratch: _Scratch, powers: Floats, kept: float) -> None:
    """powers = kept·powers + |y|²."""
    for k in range(len(rows)):
        for i in range(len(rows)):
            for j in range(i + 1):
                scratch.matrix[i, j] = rows[k, i].conjugate() * rows[k, j]
        pack(scratch.matrix, scratch.forms, k)
    multiply(scratch.forms, scratch.terms, powers, kept)


@inline
def _weigh_frames(rows: Matrices, locality: float, shared: Floats, scratch: _Scratch) -> None:
    weights = scratch.weights
    _measure_powers(rows, scratch, weights, 0.0)
    for k in range(weights.shape[0]):
        for t in range(weights.shape[1]):
            level = abs(locality * weights[k, t] + shared[k, t])
            weights[k, t] = 1.0 / math.sqrt(level + _POWER_FLOOR)


@inline
def _update_pair(rows: Matrices, means: Floats) -> None:
    covariances = unit_trace(means, 0), unit_trace(means, 1)
    first, second, determinant = solve_pair(covariances[0], covariances[1])
    if not power(determinant) > LEAST_DETERMINANT:
        return
    for k in range(2):
        (a, b, c), (u, v) = covariances[k], second if k else first
        level = a * power(u) + b * power(v) + 2 * (v * c * u.conjugate()).real
        scale = 1.0 / math.sqrt(level * (means[0, k] + means[1, k] + _POWER_FLOOR))
        rows[k, 0], rows[k, 1] = scaled(u, scale), scaled(v, scale)


@inline
def _update_row(rows: Matrices, inverse: Matrices, k: int, scratch: _Scratch) -> None:
    """Solve V w = (column k of W⁻¹), and keep W⁻¹ current by Sherman and Morrison's formula."""
    n, matrix, w = len(rows), scratch.matrix, scratch.vector
    unpack(scratch.means, k, matrix)
    for i in range(n):
        matrix[i, i] += _LOADING * (matrix[i, i].real + 1.0)
        w[i] = inverse[i, k]
    for i in range(n):  # V is positive definite, so elimination needs no pivoting
        matrix[i, i] = 1.0 / matrix[i, i].real
        for j in range(i + 1, n):
            factor = scaled(matrix[j, i], matrix[i, i].real)
            w[j] -= factor * w[i]
            for m in range(i + 1, j + 1):
                matrix[j, m] -= factor * matrix[m, i].conjugate()
    level = np.float64(0)
    for i in range(n - 1, -1, -1):
        for j in range(i + 1, n):
            w[i] -= matrix[j, i].conjugate() * w[j]
        w[i] = scaled(w[i], matrix[i, i].real)
        level += (w[i].conjugate() * inverse[i, k]).real
    if not level > 0:
        return
    scale = 1.0 / math.sqrt(level)
    for i in range(n):
        rows[k, i], inverse[i, k] = scaled(w[i].conjugate(), scale), scaled(inverse[i, k], scale)
    for j in range(n):
        if j != k:
            overlap = rows[k, 0] * inverse[0, j]
            for i in range(1, n):
                overlap += rows[k, i] * inverse[i, j]
            for i in range(n):
                inverse[i, j] -= inverse[i, k] * overlap
