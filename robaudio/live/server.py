"""What PortAudio cannot do with a PulseAudio or PipeWire server, done through `pactl`."""

import contextlib
import json
import os
import re
import subprocess
from collections.abc import Iterator
from typing import Any

PREFIX = "pulse:"  # before the name of a server's source or sink, where a device is named
MICROPHONE, ECHO_SINK = "robaudio", "robaudio_speaker"
ECHO_SINK_RATE = 48000

_PATIENCE = 2  # s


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


def own_source() -> tuple[str, int, int] | None:
    """Name, rate and channels of the source that this process is recording, if there is one."""
    with contextlib.suppress(OSError, ValueError, KeyError):
        pid = str(os.getpid())
        streams = _list("source-outputs")
        used = [
            s["source"] for s in streams if s["properties"].get("application.process.id") == pid
        ]
        for source in _list("sources"):
            layout = re.search(r"(\d+)ch (\d+)Hz", source["sample_specification"])
            if source["index"] in used and layout:
                return source["name"], int(layout[2]), int(layout[1])
    return None


@contextlib.contextmanager
def _module(name: str, *options: str) -> Iterator[None]:
    """A module for the length of the block. One that a killed robaudio left behind is replaced."""
    for line in _pactl("list", "short", "modules").splitlines():
        if line.split()[1:3] == [name, options[0]]:
            owner = re.search(r"robaudio\.pid=(\d+)", line)
            if not owner or _is_running(int(owner[1])):
                raise OSError(f"the sound server already has {options[0]}: stop what made it")
            _pactl("unload-module", line.split()[0])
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
    layout = f"rate={rate}", "channels=1", "format=float32le", "norewinds=1"
    return _module("module-null-sink", *_labelled("sink", name), *layout)


@contextlib.contextmanager
def microphone(rate: int) -> Iterator[str]:
    """Offer the source `MICROPHONE` to all programs. Yields the output device that feeds it."""
    feed = f"{MICROPHONE}_feed"
    source = *_labelled("source", MICROPHONE), f"master={feed}.monitor"
    with _null_sink(feed, rate), _module("module-remap-source", *source):
        yield PREFIX + feed


@contextlib.contextmanager
def echo_sink() -> Iterator[str]:
    """Offer the sink `ECHO_SINK` to all programs. Yields the input device that hears it."""
    with _null_sink(ECHO_SINK, ECHO_SINK_RATE):
        yield f"{PREFIX}{ECHO_SINK}.monitor"
