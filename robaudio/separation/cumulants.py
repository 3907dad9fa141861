"""JADE's two steps: fourth-order cumulants, and their joint diagonalisation."""

import itertools
import math
from collections.abc import Iterable

import numpy as np

from robaudio.compiled.structs import Doubles

_MOST_SWEEPS = 100
_SMALLEST_ANGLE = 1e-6  # radians


def cumulant_tensor(white_chunks: Iterable[Doubles]) -> Doubles:
    """cum(zᵢ, zⱼ, zₖ, zₗ) = E[zᵢzⱼzₖzₗ] − δᵢⱼδₖₗ − δᵢₖδⱼₗ − δᵢₗδⱼₖ, from chunks (samples, n)."""
    sums, n_samples = np.zeros(()), 0
    for chunk in white_chunks:
        channels = np.ascontiguousarray(chunk.T)
        products = np.concatenate([channels[i:] * row for i, row in enumerate(channels)])
        sums, n_samples = sums + products @ products.T, n_samples + len(chunk)
    first, second = np.triu_indices(len(channels))
    pair = np.empty((len(channels), len(channels)), int)
    pair[first, second] = pair[second, first] = range(len(first))
    deltas = np.multiply.outer(np.eye(len(channels)), np.eye(len(channels)))
    gaussian = deltas + deltas.swapaxes(1, 2) + deltas.swapaxes(1, 3)
    return sums[pair][..., pair] / n_samples - gaussian


def diagonalise_jointly(tensor: Doubles) -> Doubles:
    """The rotation U that makes all U T[:, :, k, l] Uᵀ most diagonal, by Jacobi sweeps."""
    n = len(tensor)
    matrices, rotation = tensor.reshape(n, n, -1).copy(), np.eye(n)
    for _ in range(_MOST_SWEEPS):
        turned = False
        for p, q in itertools.combinations(range(n), 2):
            on, off = matrices[p, p] - matrices[q, q], 2 * matrices[p, q]
            angle = math.atan2(2 * on @ off, on @ on - off @ off) / 4
            if abs(angle) > _SMALLEST_ANGLE:
                turned, plane = True, slice(p, q + 1, q - p)
                givens = np.array(
                    [[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]]
                )
                rotation[plane] = givens @ rotation[plane]
                matrices[:, plane] = givens @ matrices[:, plane]
                matrices[plane] = np.tensordot(givens, matrices[plane], 1)
        if not turned:
            break
    return rotation
