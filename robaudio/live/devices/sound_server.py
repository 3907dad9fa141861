"""The devices of a PulseAudio or PipeWire server, and robaudio's own there, through `pactl`."""

import contextlib
import json
import os
import re
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PREFIX = "pulse:"  # before the name of a server's source or sink, where a device is named
MICROPHONE, ECHO_SINK = "robaudio", "robaudio_speaker"
ECHO_SINK_RATE = 48000

_PATIENCE = 3  # s
_TERMS = {"input": ("source-output", "source"), "output": ("sink-input", "sink")}
_PID, _NAMESPACE, _STREAM = "robaudio.pid", "robaudio.namespace", "robaudio.stream"
_TOKEN = f"s{os.urandom(8).hex()}"
_PLUG_IN_THREADS = {"threaded-ml", "alsa-pipewire"}  # started by the servers' ALSA plug-ins


@dataclass(frozen=True)
class Endpoint:
    """A source or a sink."""

    index: int
    name: str
    model: str  # with its sound card's name, which a HAT's source does not have in its own
    rate: int
    channels: list[str]  # the server's names for them, in the device's order
    owner: dict[str, str]  # the `owner_marks` of the robaudio that made it, if one did


def _pactl(*arguments: str) -> str:
    environment = {**os.environ, "LC_ALL": "C"}
    try:
        return subprocess.run(
            ["pactl", *arguments],
            capture_output=True,
            check=True,
            text=True,
            errors="replace",
            timeout=_PATIENCE,
            env=environment,
            start_new_session=True,  # a second Ctrl-C must not cut the cleaning up short
        ).stdout
    except FileNotFoundError:
        raise OSError("pactl is missing: install pulseaudio-utils") from None
    except subprocess.SubprocessError as error:
        cause = " ".join(str(getattr(error, "stderr", None) or "no answer").split())
        raise OSError(f"the sound server failed ({cause}): start PulseAudio or PipeWire") from None


def _list(what: str) -> list[dict[str, Any]]:
    try:
        return list(json.loads(_pactl("--format=json", "list", what)))
    except ValueError:
        raise OSError(f"pactl cannot list the {what}: it needs version 16") from None


def endpoints(kind: str) -> list[Endpoint]:
    """The server's sources, for "input", or its sinks."""
    return [_endpoint(device) for device in _list(f"{_TERMS[kind][1]}s")]


def _endpoint(device: dict[str, Any]) -> Endpoint:
    name, properties = device["name"], device["properties"]
    card = None if name.endswith(".monitor") else properties.get("alsa.card_name")
    rate = re.search(r"(\d+)Hz", device["sample_specification"])
    return Endpoint(
        index=device["index"],
        name=name,
        model=f"{card} ({name})" if card else name,
        rate=int(rate[1]) if rate else 0,
        channels=device["channel_map"].split(","),
        owner=_owner(properties),
    )


def owner_marks() -> dict[str, str]:
    """Properties that tell this process's devices and streams, also from another container's."""
    marks = {_PID: str(os.getpid())}
    with contextlib.suppress(OSError):
        marks[_NAMESPACE] = str(Path("/proc/self/ns/pid").stat().st_ino)
    return marks


def _owner(properties: dict[str, str]) -> dict[str, str]:
    return {key: properties[key] for key in (_PID, _NAMESPACE) if key in properties}


def mark_streams(owner: dict[str, str]) -> None:
    """Give all of this process's streams properties, whichever plug-in or library opens them."""
    marks = " ".join(f"{key}={value}" for key, value in {**owner, _STREAM: _TOKEN}.items())
    os.environ["PULSE_PROP"] = f"{os.environ.get('PULSE_PROP', '')} {marks}".strip()
    given = os.environ.get("PIPEWIRE_PROPS", "").strip().removeprefix("{").removesuffix("}")
    os.environ["PIPEWIRE_PROPS"] = f"{{ {given} {marks} }}"


def behind_open_stream(kind: str) -> Endpoint | None:
    """Where this process's marked stream leads; None if not to a server.

    Raises OSError if it does lead to a server, and that will not tell.
    """
    stream_kind, device_kind = _TERMS[kind]
    expected, deadline = _has_plug_in_thread(), time.monotonic() + _PATIENCE
    try:
        while time.monotonic() < deadline:  # PipeWire links a stream some time after it opens
            streams = _list(f"{stream_kind}s")
            own = [s[device_kind] for s in streams if s["properties"].get(_STREAM) == _TOKEN]
            if not own and not expected:
                return None
            if found := [endpoint for endpoint in endpoints(kind) if endpoint.index in own]:
                return found[0]
            time.sleep(0.05)
        raise OSError(f"the sound server gives it no {device_kind}")
    except OSError:
        if expected:
            raise
    return None


def _has_plug_in_thread() -> bool:
    for name in Path("/proc/self/task").glob("*/comm"):
        with contextlib.suppress(OSError):  # that thread has just ended
            if name.read_text().strip() in _PLUG_IN_THREADS:
                return True
    return False


def remove_leftovers() -> None:
    """The devices of a robaudio that was killed."""
    for line in reversed(_pactl("list", "short", "modules").splitlines()):
        owner = _owner(dict(re.findall(r"(robaudio\.\w+)=(\d+)", line)))
        if _PID in owner and not _is_running(owner):
            _pactl("unload-module", line.split()[0])


def _is_running(owner: dict[str, str]) -> bool:
    if owner.get(_NAMESPACE) not in (None, owner_marks().get(_NAMESPACE)):
        # Another container's process numbers mean nothing here, but its streams end with it.
        streams = _list("sink-inputs") + _list("source-outputs")
        return any(_owner(stream["properties"]) == owner for stream in streams)
    try:
        os.kill(int(owner[_PID]), 0)
    except PermissionError:  # another user's
        return True
    except (ProcessLookupError, OverflowError):
        return False
    return True


@contextlib.contextmanager
def _module(name: str, *options: str) -> Iterator[None]:
    if options[0] in _pactl("list", "short", "modules").split():
        taken = options[0].partition("=")[2]
        raise OSError(f"the sound server already has {taken}: stop the robaudio that made it")
    index = _pactl("load-module", name, *options).strip()
    try:
        yield
    finally:
        with contextlib.suppress(OSError):  # the server has gone, and the module with it
            _pactl("unload-module", index)


def _labelled(kind: str, name: str) -> tuple[str, str]:
    marks = {"device.description": name, **owner_marks()}
    properties = " ".join(f"{key}={value}" for key, value in marks.items())
    return f"{kind}_name={name}", f"{kind}_properties='{properties}'"


def _null_sink(name: str, rate: int) -> contextlib.AbstractContextManager[None]:
    # Without norewinds, PulseAudio rewrites audio that the sink's monitor has already delivered.
    layout = f"rate={rate}", "channels=1", "channel_map=mono", "format=float32le", "norewinds=1"
    return _module("module-null-sink", *_labelled("sink", name), *layout)


@contextlib.contextmanager
def microphone(rate: int) -> Iterator[str]:
    """Offer the source `MICROPHONE` to all programs. Yields the output device that feeds it."""
    feed = f"{MICROPHONE}_feed"
    layout = f"rate={rate}", "channels=1", "channel_map=mono", "master_channel_map=mono"
    source = *_labelled("source", MICROPHONE), f"master={feed}.monitor", *layout
    with _null_sink(feed, rate), _module("module-remap-source", *source):
        yield PREFIX + feed


@contextlib.contextmanager
def echo_sink() -> Iterator[str]:
    """Offer the sink `ECHO_SINK` to all programs. Yields the input device that hears it."""
    with _null_sink(ECHO_SINK, ECHO_SINK_RATE):
        yield f"{PREFIX}{ECHO_SINK}.monitor"
