"""Whitening and projection back, for one real matrix or a stack of complex ones."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_EIGENVALUE_FLOOR = 1e-13  # of the largest: keeps an empty band finite


def adjoint(matrices: NDArray[Any]) -> NDArray[Any]:
    return matrices.conj().swapaxes(-1, -2)


def whitener(covariance: NDArray[Any]) -> NDArray[Any]:
    """Q with Q R Qᴴ = I, for covariances R (..., channels, channels)."""
    values, vectors = np.linalg.eigh(covariance)
    floored = np.maximum(values, _EIGENVALUE_FLOOR * values.max())
    return adjoint(vectors) / np.sqrt(floored)[..., None]


def mixing_of(unmixing: NDArray[Any], covariance: NDArray[Any]) -> NDArray[Any]:
    """A = R Bᴴ (B R Bᴴ)⁻¹, which projects outputs back: source k is A[m, k]·y_k at microphone m.

    It is B⁻¹ for a square B, and the least-squares fit if there are fewer outputs than channels.
    """
    cross = unmixing @ covariance
    return adjoint(np.linalg.solve(cross @ adjoint(unmixing), cross))
