"""A private PulseAudio or PipeWire server with a virtual microphone and loudspeaker.

PortAudio sees `microphone`, which hears what is played to `microphone_feed`, and `loudspeaker`,
which `loudspeaker_tap` records. Samples pass unchanged at the device's own format.
TEST_SOUND_SERVER=pipewire in the environment moves the tests that name no server to PipeWire.
There `microphone` is whatever source is the default, and `record` is 3 dB louder on stereo.
"""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from collections.abc import Iterator
from pathlib import Path

import numpy as np

# Debian's pipewire-alsa cannot be installed beside pulseaudio, so `make test` unpacks it here.
PIPEWIRE_ALSA = Path(sys.prefix) / "pipewire-alsa"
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

    def listed(self, what: str) -> list[dict]:
        return json.loads(self.pactl("--format=json", "list", what))

    def _serve(self, *command, **variables) -> subprocess.Popen:
        private = dict.fromkeys(["HOME", "PULSE_RUNTIME_PATH", "PULSE_STATE_PATH"], self.folder)
        private["DBUS_SESSION_BUS_ADDRESS"] = f"unix:path={self.folder}/absent"
        # Like hardware, it must not share a scheduling group with the program under test.
        options = {"stderr": subprocess.DEVNULL, "start_new_session": True}
        tied = "setpriv", "--pdeathsig", "KILL"
        return self.spawn(*tied, *command, extra_variables=private | variables, **options)

    def _start_server(self) -> None:
        protocol = f"module-native-protocol-unix auth-anonymous=1 socket={self.folder}/socket"
        settings = self.folder / "daemon.conf"
        self.server = self._serve("pulseaudio", "-n", "-L", protocol, PULSE_CONFIG=settings)
        wait_until(lambda: self.pactl("info"))

    def start(self) -> None:
        self._start_server()
        self.plug("spare")  # the server's default, whose streams would move if it were unplugged
        self.plug("loudspeaker")
        self.plug("feed")

    def _layout(self, n_channels) -> list[str]:
        return [f"rate={self.rate}", f"channels={n_channels}", "format=float32le"]

    def plug(self, sink="feed", channels: str | None = None) -> None:
        """Connect the microphone (`feed`), the `loudspeaker`, or a sink with these channels."""
        channels = channels or CHANNEL_NAMES[self.n_channels if sink == "feed" else 2]
        layout = *self._layout(len(channels.split(","))), f"channel_map={channels}"
        self.pactl("load-module", "module-null-sink", f"sink_name={sink}", "norewinds=1", *layout)

    def unplug(self, sink="feed") -> None:
        for line in self.pactl("list", "short", "modules").splitlines():
            if f"sink_name={sink}" in line.split():
                self.pactl("unload-module", line.split()[0])

    def make_default(self, kind: str, name: str) -> None:
        """`kind` is "source" or "sink"."""

        def is_default():
            self.pactl(f"set-default-{kind}", name)
            return self.pactl(f"get-default-{kind}") == name

        wait_until(is_default)

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        self.server.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.server.send_signal(signal.SIGCONT)

    def _pacat(self, device, channels, *options, **streams) -> subprocess.Popen:
        layout = [f"--{option}" for option in self._layout(len(channels.split(",")))]
        command = "pacat", "--raw", "-d", device, *layout, f"--channel-map={channels}", *options
        return self.spawn(*command, start_new_session=True, **streams)

    def play(self, audio: np.ndarray, sink="feed", channels=None) -> subprocess.Popen:
        """Start playing (samples, channels), by default into the microphone."""
        with tempfile.TemporaryFile() as file:
            file.write(audio.astype(np.float32).tobytes())
            file.seek(0)
            channels = channels or CHANNEL_NAMES[audio.shape[1]]
            return self._pacat(sink, channels, "--latency-msec=2000", stdin=file)

    def record(self, source="loudspeaker.monitor"):
        """Start recording in mono. Returns a function that gives all that has arrived so far."""
        path = self.folder / f"recording-{len(self.processes)}"
        with path.open("wb") as file:
            self._pacat(source, "mono", "--record", "--latency-msec=20", stdout=file)
        wait_until(lambda: path.stat().st_size)
        return lambda: np.fromfile(path, np.float32)

    def stop(self) -> None:
        for process in reversed(self.processes):
            with process:
                process.kill()


class VirtualPipeWire(VirtualAudio):
    """As Debian 12 has it: PipeWire's own ALSA plug-in as `default`, and none of PulseAudio's.

    All of PortAudio's inputs lead to the default source, which is `feed.monitor` at first.
    """

    def __init__(self, folder: Path, rate: int, n_channels: int):
        super().__init__(folder, rate, n_channels)
        plug_in = next(PIPEWIRE_ALSA.rglob("libasound_module_pcm_pipewire.so"))
        targets = {"default": "-1"} | ALSA_DEVICES
        devices = [f'pcm.{k} {{ type pipewire playback_node "{v}" }}' for k, v in targets.items()]
        files = {
            "alsa.conf": "\n".join([f'pcm_type.pipewire.lib "{plug_in}"', *devices]),
            "pipewire/pipewire.conf.d/1.conf": f"context.properties={{default.clock.rate={rate}}}",
            # WirePlumber's policy, without its search for real cards, cameras and Bluetooth.
            "wireplumber/main.lua.d/90-enable-all.lua": 'load_module("metadata") '
            "default_access.enable() device_defaults.enable() stream_defaults.enable()",
            "wireplumber/main.lua.d/50-default-access-config.lua": "",
            "wireplumber/bluetooth.lua.d/90-enable-all.lua": "",
        }
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        del self.variables["PULSE_SOURCE"], self.variables["PULSE_SINK"]
        self.variables |= {
            "PULSE_SERVER": f"unix:{folder}/pulse/native",
            "PIPEWIRE_RUNTIME_DIR": str(folder),
            "PIPEWIRE_REMOTE": "pipewire-0",
        }

    def _start_server(self) -> None:
        folders = "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "XDG_STATE_HOME"
        private = dict.fromkeys(folders, self.folder) | {
            "PULSE_RUNTIME_PATH": self.folder / "pulse"
        }
        self.server = self._serve("pipewire", **private)
        wait_until((self.folder / "pipewire-0").exists)
        self._serve("wireplumber", **private)
        self._serve("pipewire-pulse", **private)
        wait_until(lambda: "auto_null" in self.pactl("get-default-sink"))

    def start(self) -> None:
        super().start()
        self.make_default("sink", "loudspeaker")
        self.make_default("source", "feed.monitor")


@contextlib.contextmanager
def virtual_audio(rate=16000, n_channels=2, server=None) -> Iterator[VirtualAudio]:
    """A running server. For the length of the block, this process's streams reach it alone."""
    if not shutil.which("pulseaudio"):
        raise unittest.SkipTest("needs pulseaudio, pulseaudio-utils and libasound2-plugins")
    server = server or os.environ.get("TEST_SOUND_SERVER", "pulseaudio")
    policy = Path("/usr/share/wireplumber/main.lua.d")
    if server == "pipewire" and not (policy.exists() and PIPEWIRE_ALSA.exists()):
        raise unittest.SkipTest("needs Debian 12's PipeWire and WirePlumber: run `make test`")
    kind = {"pulseaudio": VirtualAudio, "pipewire": VirtualPipeWire}[server]
    with tempfile.TemporaryDirectory(prefix="audio-") as folder:  # short, for the socket
        audio, before = kind(Path(folder), rate, n_channels), dict(os.environ)
        try:
            audio.start()
            os.environ.update(audio.variables)
            yield audio
        finally:
            os.environ.clear()
            os.environ.update(before)
            audio.stop()
