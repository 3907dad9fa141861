"""The vector kernels against plain NumPy, at sizes that fill no whole tile."""

import numpy as np
import pytest

from robaudio.separation.algebra import adjoint
from robaudio.separation.bands import Bands
from robaudio.separation.spectra import to_audio, to_spectra


@pytest.mark.parametrize("n_channels", range(2, 9))
def test_products(n_channels):
    rng = np.random.default_rng(n_channels)
    n_frames = rng.integers(20, 100)

    def draw(*shape):
        return rng.standard_normal(shape) + 1j * rng.standard_normal(shape)

    spectra = draw(n_channels, n_frames, 5) + 30 * draw(n_frames, 5)
    bands = Bands(spectra)
    z = bands.whiten @ spectra.transpose(2, 0, 1)
    assert np.allclose(z @ adjoint(z) / n_frames, np.eye(n_channels), atol=1e-4)

    rows, weights = draw(5, 3, n_channels), rng.random((5, 3, n_frames))
    assert np.allclose(bands.outputs(rows).transpose(2, 0, 1), rows @ z, atol=1e-3)
    weighted = np.einsum("fkt,fit,fjt->fkij", weights, z, z.conj()) / n_frames
    assert np.allclose(bands.covariances(weights), weighted, atol=1e-4)
    forms = np.einsum("fit,fkij,fjt->fkt", z.conj(), weighted, z)
    assert np.allclose(bands.quadratic_forms(weighted), forms, atol=1e-3)
    images = bands.outputs(bands.project_back(draw(5, n_channels, n_channels)))
    assert np.allclose(images.sum(0), spectra[0], atol=1e-2)


@pytest.mark.parametrize(("frame", "hop"), [(512, 256), (1024, 256), (2048, 512)])
@pytest.mark.parametrize("n_samples", [1, 4096, 5001])
def test_spectra_give_the_audio_back(frame, hop, n_samples):
    audio = np.random.default_rng(0).standard_normal((n_samples, 2))
    assert np.allclose(to_audio(to_spectra(audio, frame, hop), hop, n_samples), audio, atol=1e-5)
