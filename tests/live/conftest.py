import sys

import pytest
from virtual_audio import virtual_audio

from robaudio.compiled.structs import address_of
from robaudio.core.settings import Settings
from robaudio.live.realtime.device_buffer import callback_code
from robaudio.live.realtime.offline import DrivenEngine
from robaudio.live.realtime.system import await_bell_at


@pytest.fixture(scope="session")
def compiled():
    """A warm cache, so that no test waits for a compiler in real time."""
    driven = DrivenEngine(Settings(suppressor="none"))
    driven.hop_loop()
    driven.adaptation_loop()
    await_bell_at(address_of(driven.engine.bell), 0)
    callback_code()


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
