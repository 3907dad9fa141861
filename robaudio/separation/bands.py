"""Spectra laid out for the frequency-domain methods: bin by bin, and whitened."""

from collections.abc import Iterator

import numpy as np

from robaudio.compiled.jit import kernel
from robaudio.compiled.structs import Complexes, Floats
from robaudio.separation.algebra import mixing_of, whitener
from robaudio.separation.products import (
    Matrices,
    as_real,
    average_terms,
    fill_terms,
    multiply,
    new_rows,
    pack,
    unpack,
)


class Bands:
    """Spectra x (channels, frames, bins), held as z = Qx with E[zzᴴ] = I in every bin.

    Close microphones differ by 60 dB less than they agree, so float32 is enough only after
    whitening. The methods' `rows` (bins, outputs, channels) apply to z; `rows @ whiten` to x.
    """

    def __init__(self, spectra: Complexes) -> None:
        self.n_channels, self.n_frames, self.n_bins = spectra.shape
        self.parts = new_rows(self.n_bins, 2 * self.n_channels, self.n_frames)
        self.covariance = np.empty((self.n_bins, self.n_channels, self.n_channels), complex)
        _split(np.ascontiguousarray(spectra, np.complex64), self.parts, self.covariance)
        self.levels = np.sqrt(self.covariance.sum(0).diagonal().real)  # the microphones' gains
        self.levels /= self.levels[0]
        self.whiten = np.ascontiguousarray(whitener(self.covariance))
        self.colour = np.linalg.inv(self.whiten)  # the rows that give the microphones again
        scratch = new_rows(*self.parts.shape[1:])
        _transform_in_place(self.whiten, self.parts, self.new_real(self.n_channels), scratch)

    def __iter__(self) -> Iterator[Complexes]:
        """Each bin's z, (frames, channels)."""
        for band in self.parts[..., : self.n_frames]:
            yield (band[0::2] + 1j * band[1::2]).T

    def total_powers(self) -> Floats:
        """zᴴz, (bins, frames)."""
        return np.einsum("fit,fit->ft", self.parts, self.parts)[:, : self.n_frames]

    def mixing(self, rows: Matrices) -> Matrices:
        """(bins, microphones, outputs): how each output sounds at each microphone."""
        return self.colour @ mixing_of(rows, np.eye(self.n_channels))

    def project_back(self, rows: Matrices) -> Matrices:
        """Rows scaled so that each output is its source as the first microphone hears it."""
        return self.mixing(rows)[:, 0, :, None] * rows

    def outputs(self, rows: Matrices) -> Complexes:
        """y = rows · z, as spectra (outputs, frames, bins)."""
        outputs = np.empty((self.n_bins, rows.shape[1], self.n_frames), np.complex64)
        scratch = new_rows(2 * rows.shape[1], self.n_frames)
        _outputs(
            np.ascontiguousarray(rows, complex),
            self.parts,
            self.new_real(rows.shape[1]),
            scratch,
            outputs,
        )
        return outputs.transpose(1, 2, 0)

    def powers(self, rows: Matrices) -> Floats:
        """|y|², (bins, outputs, frames)."""
        moduli = abs(self.outputs(rows).transpose(2, 0, 1))
        return np.square(moduli, out=moduli)

    def covariances(self, weights: Floats) -> Matrices:
        """E[weight · zzᴴ], (bins, K, channels, channels), for weights (bins, K, frames)."""
        result = np.empty((*weights.shape[:2], self.n_channels, self.n_channels), complex)
        means = np.empty((self.n_channels**2, weights.shape[1]), np.float32)
        padded = new_rows(*weights.shape)
        padded[..., : self.n_frames] = weights
        _covariances(self.parts, padded, self.n_frames, self.new_terms(), means, result)
        return result

    def quadratic_forms(self, matrices: Matrices) -> Floats:
        """zᴴMz, (bins, K, frames), for Hermitian matrices (bins, K, channels, channels)."""
        result = new_rows(*matrices.shape[:2], self.n_frames)
        matrices = np.ascontiguousarray(matrices, complex)
        _quadratic_forms(
            self.parts, matrices, self.new_terms(), self.new_forms(matrices.shape[1]), result
        )
        return result[..., : self.n_frames]

    def new_terms(self) -> Floats:
        return new_rows(self.n_channels**2, self.n_frames)

    def new_forms(self, n_outputs: int) -> Floats:
        return np.empty((n_outputs, self.n_channels**2), np.float32)

    def new_real(self, n_outputs: int) -> Floats:
        return np.empty((2 * n_outputs, 2 * self.n_channels), np.float32)


@kernel
def _split(spectra: Complexes, parts: Floats, covariance: Matrices) -> None:
    n_channels, n_frames, n_bins = spectra.shape
    for f in range(n_bins):
        for i in range(n_channels):
            a, b = parts[f, 2 * i], parts[f, 2 * i + 1]
            for t in range(n_frames):
                a[t], b[t] = spectra[i, t, f].real, spectra[i, t, f].imag
            for j in range(i + 1):
                c, d = parts[f, 2 * j], parts[f, 2 * j + 1]
                real = imag = np.float64(0)
                for t in range(n_frames):
                    real += np.float64(a[t]) * c[t] + np.float64(b[t]) * d[t]
                    imag += np.float64(b[t]) * c[t] - np.float64(a[t]) * d[t]
                covariance[f, i, j] = complex(real / n_frames, imag / n_frames)
                covariance[f, j, i] = covariance[f, i, j].conjugate()


@kernel
def _transform_in_place(matrices: Matrices, parts: Floats, real: Floats, scratch: Floats) -> None:
    for f in range(len(parts)):
        as_real(matrices[f], real)
        multiply(real, parts[f], scratch, 0.0)
        for row in range(scratch.shape[0]):
            for t in range(scratch.shape[1]):
                parts[f, row, t] = scratch[row, t]


@kernel
def _outputs(
    rows: Matrices, parts: Floats, real: Floats, scratch: Floats, outputs: Complexes
) -> None:
    for f in range(len(parts)):
        as_real(rows[f], real)
        multiply(real, parts[f], scratch, 0.0)
        for k in range(outputs.shape[1]):
            for t in range(outputs.shape[2]):
                outputs[f, k, t] = complex(scratch[2 * k, t], scratch[2 * k + 1, t])


@kernel
def _covariances(
    parts: Floats, weights: Floats, n_frames: int, terms: Floats, means: Floats, result: Matrices
) -> None:
    for f in range(len(parts)):
        fill_terms(parts[f], terms)
        average_terms(terms, weights[f], n_frames, means)
        for k in range(result.shape[1]):
            unpack(means, k, result[f, k])


@kernel
def _quadratic_forms(
    parts: Floats, matrices: Matrices, terms: Floats, forms: Floats, result: Floats
) -> None:
    for f in range(len(parts)):
        fill_terms(parts[f], terms)
        for k in range(result.shape[1]):
            pack(matrices[f, k], forms, k)
        multiply(forms, terms, result[f], 0.0)
