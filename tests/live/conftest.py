import sys

import pytest
from virtual_audio import virtual_audio

from robaudio.compiled.structs import address_of
from robaudio.core.settings import Settings
from robaudio.live.realtime.callbacks import callback_code
from robaudio.live.realtime.offline import OfflineEngine
from robaudio.live.realtime.pouring import load_pouring
from robaudio.live.realtime.system import await_wakeup_at


@pytest.fixture(scope="session")
def compiled():
    """A warm cache, so that no test waits for a compiler in real time."""
    offline = OfflineEngine(Settings(suppressor="none"))
    offline.hop_loop()
    offline.adaptation_loop()
    await_wakeup_at(address_of(offline.engine.wakeup), 0)
    load_pouring()
    for on_server in False, True:
        callback_code(on_server)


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
