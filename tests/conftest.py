import os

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


# Two lanes mostly wait for audio in real time. The third computes, in the time that they leave.
LANES = {"live": "devices", "diagnosis": "devices", "test_docs.py": "devices"}
LANES |= dict.fromkeys(["ros", "monitor", "examples", "agents"], "programs")


def lane_of(item):
    return LANES.get(item.path.relative_to(item.config.rootpath).parts[1], "computing")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(pytest.mark.xdist_group(lane_of(item)))


def pytest_runtest_setup(item):
    if hasattr(item.config, "workerinput") and lane_of(item) == "computing" and not os.nice(0):
        os.nice(10)
