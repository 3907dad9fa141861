import sys

import pytest
from virtual_audio import virtual_audio

from robaudio.live.realtime.offline import load_live_kernels


@pytest.fixture(scope="session")
def compiled():
    """A warm cache, so that no test waits for a compiler in real time."""
    load_live_kernels()


@pytest.fixture
def audio(compiled):
    with virtual_audio() as devices:
        yield devices


@pytest.fixture
def live(audio):
    """Starts `robaudio live` on the virtual microphone, in a process of its own."""

    def start(*arguments, suppressor="none", gain=0, **options):
        command = sys.executable, "-m", "robaudio", "live", "--input", "microphone"
        settings = "--suppressor", suppressor, "--gain", gain
        return audio.spawn(*command, *settings, *arguments, **options)

    return start
