import numpy as np
import pytest

from robaudio.dsp.fourier import irfft, rfft


@pytest.mark.parametrize("length", [512, 1536])
def test_the_transforms_are_numpys(length):
    rng = np.random.default_rng(0)
    frame, bins = rng.standard_normal(length, np.float32), np.zeros(length // 2 + 1, np.complex64)
    rfft(frame, bins)
    assert bins == pytest.approx(np.fft.rfft(frame.astype(float)), abs=3e-5)
    bins[:] = rng.standard_normal(len(bins)) + 1j * rng.standard_normal(len(bins))
    irfft(bins, frame)
    assert frame == pytest.approx(np.fft.irfft(bins.astype(complex)), abs=1e-7)
