import numpy as np
import pytest
import soundfile

from robaudio.simulation.demo import SHIPPED_SPEECH


@pytest.fixture(scope="session")
def speech() -> np.ndarray:
    """10.1 s of one clean voice: (samples,) float32 at 16 kHz, read-only."""
    samples, _ = soundfile.read(SHIPPED_SPEECH, dtype="float32")
    samples.setflags(write=False)
    return samples
