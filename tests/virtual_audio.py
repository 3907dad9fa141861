"""A private PulseAudio server with a virtual microphone and loudspeaker, for real streams.

PortAudio sees `microphone`, which hears what is played to `microphone_feed`, and `loudspeaker`,
which `loudspeaker_tap` records. Samples pass unchanged at the device's own format.
"""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
import time
import unittest
from collections.abc import Iterator
from pathlib import Path

import numpy as np

# The order in which ALSA's plug-in names channels; the server would remix any other.
CHANNEL_NAMES = {
    1: "mono",
    2: "front-left,front-right",
    4: "front-left,front-right,rear-left,rear-right",
    6: "front-left,front-right,rear-left,rear-right,front-center,lfe",
}
ALSA_DEVICES = {
    "microphone": "feed.monitor",
    "microphone_feed": "feed",
    "loudspeaker": "loudspeaker",
    "loudspeaker_tap": "loudspeaker.monitor",
}
DAEMON_SETTINGS = {
    "exit-idle-time": -1,
    "use-pid-file": "no",
    "enable-shm": "no",
    "realtime-scheduling": "no",
    "rescue-streams": "no",  # or an unplugged microphone's streams would move to another source
}


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


def onset(recording: np.ndarray) -> int:
    return int(np.flatnonzero(np.abs(recording) > 0.01)[0])


class VirtualAudio:
    def __init__(self, folder: Path, rate: int, n_channels: int):
        self.folder, self.rate, self.n_channels = folder, rate, n_channels
        self.processes: list[subprocess.Popen] = []
        devices = [f"pcm.{k} {{ type pulse device {v} }}" for k, v in ALSA_DEVICES.items()]
        (folder / "alsa.conf").write_text("\n".join(["pcm.default { type pulse }", *devices]))
        (folder / "client.conf").write_text("autospawn = no\nenable-shm = no\n")
        (folder / "daemon.conf").write_text(
            "".join(f"{name} = {value}\n" for name, value in DAEMON_SETTINGS.items())
        )
        self.variables = {
            "ALSA_CONFIG_PATH": str(folder / "alsa.conf"),
            "PULSE_SERVER": f"unix:{folder}/socket",
            "PULSE_CLIENTCONFIG": str(folder / "client.conf"),
            "PULSE_COOKIE": str(folder / "cookie"),
            "PULSE_SOURCE": "feed.monitor",
            "PULSE_SINK": "loudspeaker",
            "JACK_NO_START_SERVER": "1",
            "JACK_DEFAULT_SERVER": folder.name,
        }

    def spawn(self, *command, extra_variables=(), **options) -> subprocess.Popen:
        """Start a program that sees these devices and no others, and ends with the server."""
        variables = {**os.environ, **self.variables, **dict(extra_variables)}
        self.processes.append(subprocess.Popen(list(map(str, command)), env=variables, **options))
        return self.processes[-1]

    def pactl(self, *arguments) -> str:
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
        return self.spawn("pactl", *arguments, **pipes).communicate(timeout=30)[0].strip()

    def start(self) -> None:
        private = dict.fromkeys(["HOME", "PULSE_RUNTIME_PATH", "PULSE_STATE_PATH"], self.folder)
        private["PULSE_CONFIG"] = self.folder / "daemon.conf"
        private["DBUS_SESSION_BUS_ADDRESS"] = f"unix:path={self.folder}/absent"
        protocol = f"module-native-protocol-unix auth-anonymous=1 socket={self.folder}/socket"
        command = "setpriv", "--pdeathsig", "KILL", "pulseaudio", "-n", "-L", protocol
        # Like hardware, it must not share a scheduling group with the program under test.
        options = {"stderr": subprocess.DEVNULL, "start_new_session": True}
        self.server = self.spawn(*command, extra_variables=private, **options)
        wait_until(lambda: self.pactl("info"))
        self.plug("spare")  # the server's default, whose streams would move if it were unplugged
        self.plug("loudspeaker")
        self.plug("feed")

    def _layout(self, n_channels) -> list[str]:
        return [f"rate={self.rate}", f"channels={n_channels}", "format=float32le"]

    def plug(self, sink="feed") -> None:
        """Connect the microphone (`feed`) or the `loudspeaker`."""
        n_channels = self.n_channels if sink == "feed" else 2
        layout = *self._layout(n_channels), f"channel_map={CHANNEL_NAMES[n_channels]}"
        self.pactl("load-module", "module-null-sink", f"sink_name={sink}", "norewinds=1", *layout)

    def unplug(self, sink="feed") -> None:
        for line in self.pactl("list", "short", "modules").splitlines():
            if f"sink_name={sink}" in line.split():
                self.pactl("unload-module", line.split()[0])

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        self.server.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.server.send_signal(signal.SIGCONT)

    def _pacat(self, device, n_channels, *options, **streams) -> subprocess.Popen:
        layout = [f"--{option}" for option in self._layout(n_channels)]
        channels = f"--channel-map={CHANNEL_NAMES[n_channels]}"
        command = "pacat", "--raw", "-d", device, *layout, channels, *options
        return self.spawn(*command, start_new_session=True, **streams)

    def play(self, audio: np.ndarray, sink="feed") -> subprocess.Popen:
        """Start playing (samples, channels), by default into the microphone."""
        with tempfile.TemporaryFile() as file:
            file.write(audio.astype(np.float32).tobytes())
            file.seek(0)
            return self._pacat(sink, audio.shape[1], "--latency-msec=2000", stdin=file)

    def record(self, source="loudspeaker.monitor"):
        """Start recording in mono. Returns a function that gives all that has arrived so far."""
        path = self.folder / f"recording-{len(self.processes)}"
        with path.open("wb") as file:
            self._pacat(source, 1, "--record", "--latency-msec=20", stdout=file)
        wait_until(lambda: path.stat().st_size)
        return lambda: np.fromfile(path, np.float32)

    def stop(self) -> None:
        for process in reversed(self.processes):
            with process:
                process.kill()


@contextlib.contextmanager
def virtual_audio(rate=16000, n_channels=2) -> Iterator[VirtualAudio]:
    """A running server. For the length of the block, this process's streams reach it alone."""
    if not shutil.which("pulseaudio"):
        raise unittest.SkipTest("needs pulseaudio, pulseaudio-utils and libasound2-plugins")
    with tempfile.TemporaryDirectory(prefix="audio-") as folder:  # short, for the socket
        audio, before = VirtualAudio(Path(folder), rate, n_channels), dict(os.environ)
        try:
            audio.start()
            os.environ.update(audio.variables)
            yield audio
        finally:
            os.environ.clear()
            os.environ.update(before)
            audio.stop()
