"""The small process that holds one device's stream; `discovery.Worker` is its other end.

PortAudio sees a replugged device only after a restart that closes every stream of the process,
and hangs for good when it closes a frozen one. In a process of its own both are cured by a kill,
and the streams of the user's program are left alone. The callback is
`callbacks.callback_code`, compiled and working on the shared buffer.

Its argument is a `Request` as JSON. It answers with a JSON line that describes the device, reads
one that orders a stream, answers again, and ends with its parent or its standard input.
"""

import base64
import contextlib
import ctypes
import json
import mmap
import os
import queue
import sys
import threading
import time
from dataclasses import dataclass
from typing import Any

from robaudio.live.defaults import ELASTIC_CHANNELS
from robaudio.live.devices import cards, sound_server
from robaudio.live.devices.server_stream import ServerStream
from robaudio.live.devices.sound_server import PREFIX, Endpoint
from robaudio.live.realtime.priority import raise_priority

_PLACEHOLDER = "auto_null"  # a server's default while it has no device
_kept: list[Any] = []  # all that the running stream needs


@dataclass(frozen=True)
class Request:
    kind: str  # "input" or "output"
    query: str  # empty for the default
    probe: bool  # find out the format
    pinned: bool  # keep to the device that a sound server has behind the name now
    rivals: list[str] | None  # to find the card `query` again: those it must not be taken for
    owner: dict[str, str]  # `sound_server.owner_marks` of the parent


def _answer(**message: Any) -> None:
    print(json.dumps(message), flush=True)


def _describe_endpoint(kind: str, endpoint: Endpoint) -> dict[str, Any]:
    as_it_is = {"n_channels": len(endpoint.channels), "rates": [endpoint.rate]}
    converted = {"n_channels": None, "rates": [16000, 48000]}
    layout = as_it_is if kind == "input" else converted
    return {"name": PREFIX + endpoint.name, "model": endpoint.model, **layout}


def _find_on_server(request: Request) -> Endpoint | None:
    try:
        present = {PREFIX + each.name: each for each in sound_server.endpoints(request.kind)}
    except OSError as error:
        _answer(absent=str(error))
        return None
    endpoint = present.get(request.query)
    device = endpoint and _describe_endpoint(request.kind, endpoint)
    _answer(device=device, matches=[], choices=list(present))
    return endpoint


def _find_in_portaudio(request: Request) -> Endpoint | int | None:
    """PortAudio's index of the device, or the server's device behind it."""
    try:
        import sounddevice
    except OSError:
        _answer(fatal="live audio needs PortAudio: sudo apt install libportaudio2")
        return None
    kind, query, listing = request.kind, request.query, list(sounddevice.query_devices())
    usable = {each["name"]: each for each in listing[::-1] if each[f"max_{kind}_channels"]}
    names = list(usable)[::-1]
    if request.rivals is not None:
        matches = cards.match_again(names, query, request.rivals)
    elif query:
        matches = cards.match(names, query)
    else:
        default = sounddevice.default.device[kind]
        matches = [each["name"] for each in listing if each["index"] == default]
    if len(matches) != 1:
        _answer(device=None, matches=matches, choices=names, listing=listing)
        return None
    found = usable[matches[0]] if query else listing[default]
    device = _describe(sounddevice, request, found) | {"rivals": cards.rivals_of(matches[0], names)}
    endpoint = None
    if request.pinned and device["n_channels"] is None:
        # Only the sound server knows what is behind its plug-in, and only while it is open.
        stream = getattr(sounddevice, f"Raw{kind.title()}Stream")
        with stream(device["rates"][0], device=found["index"], channels=1, latency=0.04):
            try:
                endpoint = sound_server.behind_open_stream(kind)
            except OSError as error:
                device["unidentified"] = str(error)
    if endpoint and (endpoint.owner == request.owner or endpoint.name.startswith(_PLACEHOLDER)):
        _answer(absent=f"it leads to {endpoint.name}: plug the real one in, or name it")
        return None
    _answer(device=_describe_endpoint(kind, endpoint) if endpoint else device, matches=matches)
    return endpoint or int(found["index"])


def _describe(sounddevice: Any, request: Request, device: dict[str, Any]) -> dict[str, Any]:
    n_channels = device[f"max_{request.kind}_channels"]
    check = getattr(sounddevice, f"check_{request.kind}_settings")
    rates = []
    for rate in (16000, 48000) if request.probe else ():
        with contextlib.suppress(sounddevice.PortAudioError):
            check(device["index"], min(2, n_channels), "float32", samplerate=rate)
            rates.append(rate)
    return {
        "name": device["name"],
        "model": device["name"],
        "n_channels": None if n_channels >= ELASTIC_CHANNELS else n_channels,
        "rates": [*rates, round(device["default_samplerate"])],
    }


def _load_callback(symbol: str, code: bytes) -> int:
    from robaudio.compiled.machine import load  # a process that only describes is spared LLVM

    return load(symbol, code)


def _start_portaudio(
    kind: str, index: int, callback: int, memory: mmap.mmap, order: dict[str, Any]
) -> None:
    import sounddevice

    if sys.platform == "linux":  # ALSA's four periods would tie a deep buffer to a long delay
        ctypes.CDLL(sounddevice._libname).PaAlsa_SetNumPeriods(order["periods"])
    device_buffer = sounddevice._ffi.from_buffer(memory)
    stream = sounddevice._StreamBase(
        kind,
        order["rate"],
        order["block"],
        index,
        order["n_channels"],
        "float32",  # PortAudio converts the integers that hardware insists on
        order["latency"],
        callback=callback,
        userdata=device_buffer,
        dither_off=True,
    )
    _kept.extend((device_buffer, stream))
    stream.start()
    _answer(started=True)


def _run_on_server(
    kind: str, endpoint: Endpoint, callback: int, memory: mmap.mmap, order: dict[str, Any]
) -> None:
    stream = ServerStream(kind, endpoint, **order)
    _answer(started=True)
    stream.run(callback, ctypes.addressof(ctypes.c_char.from_buffer(memory)))


def _serve(request: Request, orders: "queue.Queue[str]") -> None:
    try:
        on_server = request.query.startswith(PREFIX)
        found = _find_on_server(request) if on_server else _find_in_portaudio(request)
        if found is None:
            return
        order = json.loads(orders.get())
        callback = _load_callback(order.pop("symbol"), base64.b64decode(order.pop("code")))
        memory = mmap.mmap(order.pop("device_buffer"), 0)
        raise_priority()  # PortAudio's thread inherits it
        if isinstance(found, Endpoint):
            _run_on_server(request.kind, found, callback, memory, order)
        else:
            _start_portaudio(request.kind, found, callback, memory, order)
    except Exception as error:
        _answer(error=" ".join(str(error).split()))


def _end_with(parent: int) -> None:
    """A fork of a killed parent would hold the standard input open, and so the microphone."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(0)


if __name__ == "__main__":
    _request = Request(**json.loads(sys.argv[1]))
    sound_server.mark_streams(_request.owner)
    _orders: "queue.Queue[str]" = queue.Queue()
    threading.Thread(target=_end_with, args=[os.getppid()]).start()
    threading.Thread(target=_serve, args=(_request, _orders)).start()
    for _line in sys.stdin:
        _orders.put(_line)
    os._exit(0)  # without PortAudio's exit handler, which hangs on a frozen device
