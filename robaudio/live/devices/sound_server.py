"""What PortAudio cannot do with a PulseAudio or PipeWire server, done through `pactl`."""

import contextlib
import itertools
import json
import os
import re
import subprocess
from collections.abc import Iterator
from typing import Any

PREFIX = "pulse:"  # before the name of a server's source or sink, where a device is named
MICROPHONE, ECHO_SINK = "robaudio", "robaudio_speaker"
ECHO_SINK_RATE = 48000

_PATIENCE = 3  # s
_TERMS = {"input": ("source-output", "source"), "output": ("sink-input", "sink")}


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
    return list(json.loads(_pactl("--format=json", "list", what)))


def _own_stream(kind: str) -> tuple[int, dict[str, Any]] | None:
    """This process's stream, and the source or sink that it is on."""
    stream_kind, device_kind = _TERMS[kind]
    with contextlib.suppress(OSError, ValueError, KeyError):
        for stream in _list(f"{stream_kind}s"):
            if stream["properties"].get("application.process.id") == str(os.getpid()):
                devices = {device["index"]: device for device in _list(f"{device_kind}s")}
                return stream["index"], devices[stream[device_kind]]
    return None


def own_source() -> tuple[str, int, int] | None:
    """Name, rate and channels of the source that this process is recording, if there is one."""
    own = _own_stream("input")
    layout = own and re.search(r"(\d+)ch (\d+)Hz", own[1]["sample_specification"])
    return (own[1]["name"], int(layout[2]), int(layout[1])) if own and layout else None


def default_device(kind: str) -> str:
    return _pactl(f"get-default-{_TERMS[kind][1]}").strip()


def stay_off_our_devices(kind: str, home: str) -> None:
    """For ever: take this process's stream back home when it lands on a device of robaudio's.

    Making one the default moves all streams to it, and ours would then hear only itself.
    """
    stream_kind = _TERMS[kind][0]
    command, environment = ["pactl", "subscribe"], {**os.environ, "LC_ALL": "C"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as news:
        changes = (line for line in news.stdout or () if f"'change' on {stream_kind}" in line)
        for _ in itertools.chain(["at first"], changes):
            if own := _own_stream(kind):
                if not own[1]["name"].startswith(MICROPHONE):
                    home = own[1]["name"]
                elif not home.startswith(MICROPHONE):
                    with contextlib.suppress(OSError):
                        _pactl(f"move-{stream_kind}", str(own[0]), home)


def remove_leftovers() -> None:
    """The devices of a robaudio that was killed."""
    for line in reversed(_pactl("list", "short", "modules").splitlines()):
        owner = re.search(r"robaudio\.pid=(\d+)", line)
        if owner and not _is_running(int(owner[1])):
            _pactl("unload-module", line.split()[0])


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


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True


def _labelled(kind: str, name: str) -> tuple[str, str]:
    properties = f"device.description={name} robaudio.pid={os.getpid()}"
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
