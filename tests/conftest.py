from importlib import resources

import numpy as np
import pytest
import soundfile


@pytest.fixture(scope="session")
def speech() -> np.ndarray:
    """10.1 s of one clean voice: (samples,) float32 at 16 kHz, read-only."""
    samples, _ = soundfile.read(resources.files("robaudio") / "data/speech.flac", dtype="float32")
    samples.setflags(write=False)
    return samples
