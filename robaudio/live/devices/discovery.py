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
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from robaudio.core.geometry import Profile, recognise
from robaudio.core.limits import check_rate
from robaudio.core.settings import Settings
from robaudio.live.devices import cards, sound_server
from robaudio.live.devices.worker import Request

_PATIENCE = 8  # s for an answer; PortAudio tries every device as it starts
_NO_DEVICE = "\0"  # a query that matches nothing
_CHATTER = re.compile(rb"ALSA lib |Expression '|.*[Jj]ack|Cannot connect to server")  # of any scan


class DeviceUnavailable(OSError, ValueError):
    """A device is missing, busy or frozen. Its name may be wrong, or it may yet turn up."""


@dataclass(frozen=True)
class Device:
    name: str  # for a sound server's source or sink, with `sound_server.PREFIX`
    model: str  # what an array is recognised by
    n_channels: int | None  # None if it converts to any number
    rates: Sequence[int]  # that it accepts, the best first
    rivals: list[str] | None = None  # see `cards.rivals_of`
    unidentified: str | None = None  # why a sound server does not say what is behind it


class Worker:
    """A process that finds one device and runs its stream (see `worker.py`).

    Args:
        files: the descriptors that the stream will use.
        pinned: keep to the device that a sound server has behind the name now.
        known: what an earlier worker found. Only that device will do, in place of `query`.
        probe: find out which rates it takes.
    """

    def __init__(
        self,
        kind: str,
        query: str | None,
        files: Sequence[int] = (),
        pinned: bool = False,
        known: Device | None = None,
        probe: bool = False,
    ) -> None:
        self.label = f"the {kind} device {query!r}" if query else f"the default {kind} device"
        self._request = Request(
            kind,
            query=known.name if known else query or "",
            probe=probe and not known,
            pinned=pinned and not known,
            rivals=known.rivals if known else None,
            owner=sound_server.owner_marks(),
        )
        program = Path(__file__).with_name("worker.py")
        self._process = subprocess.Popen(
            [sys.executable, program, json.dumps(dataclasses.asdict(self._request))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=files,
            env={**os.environ, "PYTHONPATH": os.pathsep.join([str(program.parents[3]), *sys.path])},
            start_new_session=True,  # Ctrl-C is for the parent
        )
        self._last_words = ""
        self._listener = threading.Thread(target=self._listen, name="robaudio", daemon=True)
        self._listener.start()

    def _listen(self) -> None:
        assert self._process.stderr
        with self._process.stderr as lines:
            for line in lines:
                if line.strip() and not _CHATTER.match(line):
                    self._last_words = " ".join(line.decode(errors="replace").split())

    def crash(self, patience: float = 0) -> str | None:
        """How the process ended, if it has."""
        try:
            status = self._process.wait(patience)
        except subprocess.TimeoutExpired:
            return None
        self._listener.join(1)
        ending = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        return ": ".join(filter(None, [f"its process ended with {ending}", self._last_words]))

    def _answer(self) -> dict[str, Any]:
        assert self._process.stdout
        waiting = select.poll()
        waiting.register(self._process.stdout, select.POLLIN)
        if not waiting.poll(1000 * _PATIENCE):
            raise DeviceUnavailable(
                f"{self.label} does not answer: replug it, or restart the sound server"
            )
        if not (line := self._process.stdout.readline()):
            raise DeviceUnavailable(f"cannot open {self.label} ({self.crash(patience=1)})")
        answer = json.loads(line)
        if "fatal" in answer:
            raise OSError(answer["fatal"])
        if "absent" in answer:
            raise DeviceUnavailable(f"cannot find {self.label}: {answer['absent']}")
        if "error" in answer:
            remedy = "check `input_rate` and `input_channels`, and that nothing else is using it"
            cause = f"cannot open {self.label} ({answer['error']}): {remedy}"
            raise DeviceUnavailable(self._busy() or cause)
        return dict(answer)

    def _busy(self) -> str | None:
        program = cards.holder(self._request.kind, self._request.query)
        remedy = f"stop that program, or choose a device that begins with {sound_server.PREFIX!r}"
        return program and f"{self.label} is held by {program}: {remedy} (see `robaudio devices`)"

    def listing(self) -> list[dict[str, Any]]:
        """PortAudio's description of every device. The query must have matched none."""
        return list(self._answer()["listing"])

    def find(self) -> Device:
        answer, kind, query = self._answer(), self._request.kind, self._request.query
        if answer["device"]:
            return Device(**answer["device"])
        if answer["matches"]:
            choices = ", ".join(map(repr, answer["matches"]))
            raise ValueError(f"{self.label} could be {choices}: give more of its name")
        present = ", ".join(map(repr, answer["choices"]))
        choice = f", or choose one of {present}" if present else ""
        cause = f"cannot find {self.label}: plug it in{choice}"
        others = [d["name"] for d in answer.get("listing", ()) if not d[f"max_{kind}_channels"]]
        if query and (named := cards.match(others, query)):
            cause = f"{named[0]!r} has no {kind}s: check its firmware and driver{choice}"
        raise DeviceUnavailable(self._busy() or f"{cause} (see `robaudio devices`)")

    def start(self, **order: Any) -> None:
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):  # the missing answer tells
            self._process.stdin.write(json.dumps(order).encode() + b"\n")
            self._process.stdin.flush()
        self._answer()

    def kill(self) -> None:
        """Safe from any thread, and ends any wait for an answer."""
        if self._process.poll() is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):  # macOS, for a zombie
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
            self._listener.join(1)


def list_devices() -> list[dict[str, Any]]:
    """The devices present now, as `sounddevice.query_devices` describes them."""
    with Worker("input", _NO_DEVICE) as worker:
        return worker.listing()


def find_input(name: str | None) -> Device:
    """As a stream would find it."""
    with Worker("input", name, pinned=True, probe=True) as worker:
        return worker.find()


def input_format(
    device: Device, settings: Settings, rate: int | None = None, n_channels: int | None = None
) -> tuple[Settings, int, int]:
    """The settings with the profile that the device's name suggests, and its rate and channels."""
    if device.unidentified and n_channels not in (1, 2):
        raise ValueError(
            f"cannot tell which microphone {device.name!r} is, nor keep its channels apart "
            f"({device.unidentified}): mend that, or name the sound card itself"
        )
    profile = settings.profile or recognise(device.model)
    if profile and not settings.array and settings.spacing is None:
        settings = dataclasses.replace(settings, array=profile.name)
    if device.name.startswith(sound_server.PREFIX) and device.n_channels:
        _check_source(device.model, device.n_channels, settings.profile, n_channels)
    highest = max(1, *settings.channels or (), settings.echo_channel or 0)
    if settings.echo_channel is not None and not settings.channels:
        highest = max(highest, 2)
    needed = profile.n_channels if profile else highest + 1
    best = settings.output_rate if settings.output_rate in device.rates else device.rates[0]
    rate = check_rate(rate or (profile and profile.rate) or best)
    return settings, rate, n_channels or device.n_channels or needed


def _check_source(model: str, offered: int, profile: Profile | None, asked: int | None) -> None:
    """A server gives a card the channels of its card profile, often fewer than it has."""
    needed = asked or (profile.n_channels if profile else 0)
    if offered < needed:
        advice = profile.advice if profile and offered <= 2 else ""  # as other firmware gives
        raise ValueError(
            f"the sound server offers {model} with {offered} of {needed} channels: switch its card "
            "to a multichannel or pro-audio profile (`pactl list cards`, `pactl set-card-profile`)."
            + (advice and f" If it has none: {advice}")
        )


def settings_in_force(settings: Settings, n_channels: int) -> Settings:
    """With what the profile and the device decide filled in. A spacing to be measured is unset."""
    if not n_channels:  # the device has yet to be found
        return settings
    chosen = settings.microphones(n_channels)
    return dataclasses.replace(
        settings,
        channels=chosen.channels[:2] if chosen.placed else None,
        echo_channel=chosen.echo_channel,
        spacing=round(chosen.spacing, 6) or None if settings.array else settings.spacing,
        gain="auto" if settings.gain is None else settings.gain,
    )
