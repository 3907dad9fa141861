"""Finding sound devices by name, choosing their format, and saying why one cannot be had."""

import contextlib
import dataclasses
import json
import os
import re
import select
import signal
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from robaudio.core.geometry import recognise
from robaudio.core.limits import check_rate
from robaudio.core.settings import Settings

_PATIENCE = 8  # s for an answer; PortAudio tries every device as it starts


class DeviceUnavailable(OSError, ValueError):
    """A device is missing, busy or frozen. Its name may be wrong, or it may yet turn up."""


@dataclass(frozen=True)
class Device:
    name: str
    model: str  # behind a sound server's plug-in, the source's name; else `name`
    n_channels: int | None  # None if it converts to any number
    rates: Sequence[int]  # that it accepts, the best first


class Worker:
    """A process that finds one device and runs its stream (see `worker.py`)."""

    def __init__(self, kind: str, query: str | None, probe: bool, files: Sequence[int]) -> None:
        """`files` are the descriptors that the stream will use; `probe` asks for the format."""
        self._kind, self._query = kind, query or ""
        self.label = f"the {kind} device {query!r}" if query else f"the default {kind} device"
        program = Path(__file__).with_name("worker.py")
        self._process = subprocess.Popen(
            [sys.executable, program, kind, self._query, "probe" if probe else "known"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # ALSA complains of every device that it tries
            pass_fds=files,
            env={**os.environ, "PYTHONPATH": os.pathsep.join([str(program.parents[3]), *sys.path])},
            start_new_session=True,  # Ctrl-C is for the parent
        )

    def _answer(self) -> dict[str, Any]:
        assert self._process.stdout
        waiting = select.poll()
        waiting.register(self._process.stdout, select.POLLIN)
        if not waiting.poll(1000 * _PATIENCE):
            raise DeviceUnavailable(
                f"{self.label} does not answer: replug it, or restart the sound server"
            )
        line = self._process.stdout.readline()
        answer = json.loads(line or '{"error": "PortAudio stopped", "fatal": false}')
        if answer.get("fatal") and "not found" in answer["error"]:
            raise OSError("live audio needs PortAudio: sudo apt install libportaudio2")
        if "error" in answer:
            remedy = "check `input_rate` and `input_channels`, and that nothing else is using it"
            cause = f"cannot open {self.label} ({answer['error']}): {remedy}"
            raise DeviceUnavailable(self._busy() or cause)
        return dict(answer)

    def _busy(self) -> str | None:
        program = holder(self._kind, self._query)
        remedy = "stop that program, or go through the sound server with the device 'default'"
        return program and f"{self.label} is held by {program}: {remedy}"

    def listing(self) -> list[dict[str, Any]]:
        """PortAudio's description of every device."""
        return list(self._answer()["listing"])

    def find(self) -> Device:
        answer = self._answer()
        if len(answer["matches"]) > 1:
            choices = ", ".join(map(repr, answer["matches"]))
            raise ValueError(f"{self.label} could be {choices}: give more of its name")
        if answer["device"] is None:
            present = [d["name"] for d in answer["listing"] if d[f"max_{self._kind}_channels"]]
            choice = f", or choose one of {', '.join(map(repr, present))}" if present else ""
            missing = f"cannot find {self.label}: plug it in{choice} (see `robaudio devices`)"
            raise DeviceUnavailable(self._busy() or missing)
        return Device(**answer["device"])

    def start(self, **order: Any) -> None:
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):  # the missing answer tells
            self._process.stdin.write(json.dumps(order).encode() + b"\n")
            self._process.stdin.flush()
        self._answer()

    def kill(self) -> None:
        """Safe from any thread, and ends any wait for an answer."""
        if self._process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)  # its session: it may run pactl

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        for pipe in filter(None, (self._process.stdin, self._process.stdout)):
            with contextlib.suppress(BrokenPipeError):
                pipe.close()
        with contextlib.suppress(subprocess.TimeoutExpired):  # stuck in a driver
            self._process.wait(1)


def list_devices() -> list[dict[str, Any]]:
    """The devices present now, as `sounddevice.query_devices` describes them."""
    with Worker("input", None, probe=False, files=()) as worker:
        return worker.listing()


def holder(kind: str, query: str, proc: Path = Path("/proc")) -> str | None:
    """The program that has a sound card open, which hides the card from PortAudio."""
    for status in sorted(proc.glob(f"asound/card[0-9]*/pcm*{'pc'[kind == 'input']}/sub0/status")):
        with contextlib.suppress(OSError):
            owner = re.search(r"owner_pid\s*:\s*(\d+)", status.read_text())
            card = status.parents[2].name.removeprefix("card")
            title = re.search(rf"^ *{card} \[.*", (proc / "asound/cards").read_text(), re.MULTILINE)
            name = f"{title[0] if title else ''} hw:{card},".lower()
            if owner and query and query.split(": ")[0].lower() in name:
                return f"{(proc / owner[1] / 'comm').read_text().strip()} (process {owner[1]})"
    return None


def input_format(
    device: Device, settings: Settings, rate: int | None = None, n_channels: int | None = None
) -> tuple[Settings, int, int]:
    """The settings with the profile that the device's name suggests, and its rate and channels."""
    profile = settings.profile or recognise(device.model)
    if profile and not settings.array and settings.spacing is None:
        settings = dataclasses.replace(settings, array=profile.name)
    highest = max(1, *settings.channels or (), settings.echo_channel or 0)
    if settings.echo_channel is not None and not settings.channels:
        highest = max(highest, 2)
    needed = profile.n_channels if profile else highest + 1
    rate = check_rate(rate or (profile and profile.rate) or device.rates[0])
    return settings, rate, n_channels or device.n_channels or needed
