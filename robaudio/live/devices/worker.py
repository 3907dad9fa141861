"""The small process that holds one PortAudio stream; `devices.Worker` is its other end.

PortAudio sees a replugged device only after a restart that closes every stream of the process,
and hangs for good when it closes a frozen one. In a process of its own both are cured by a kill,
and the streams of the user's program are left alone. The audio never meets Python here: the
callback is `buffer.callback_code`, compiled and working on the shared buffer.

Usage: worker.py input|output QUERY PROBE. It answers with a JSON line that describes the device,
reads one that orders a stream, answers again, and ends when its standard input closes.
"""

import base64
import contextlib
import ctypes
import json
import mmap
import os
import queue
import re
import sys
import tempfile
import threading
from typing import Any

from robaudio.live.defaults import ELASTIC_CHANNELS
from robaudio.live.devices import sound_server
from robaudio.live.realtime.priority import raise_priority

_CARD_NUMBER = re.compile(r"\s*\(hw:\d+,\d+\)$")
_kept: list[Any] = []  # all that the running stream needs


def _answer(**message: Any) -> None:
    print(json.dumps(message), flush=True)


def _aim_at_server(kind: str, name: str) -> None:
    """Make one source or sink of the sound server ALSA's only device."""
    configuration = tempfile.TemporaryFile("w", buffering=1)  # noqa: SIM115
    configuration.write("pcm.default { type pulse }\n")
    _kept.append(configuration)
    os.environ["ALSA_CONFIG_PATH"] = f"/dev/fd/{configuration.fileno()}"
    os.environ["PULSE_SOURCE" if kind == "input" else "PULSE_SINK"] = name


def _match(devices: list[dict[str, Any]], query: str) -> list[dict[str, Any]]:
    """By whole name, else by words in it. A card's number may change when it is replugged."""
    words = _CARD_NUMBER.sub("", query).lower().split()
    exact = [device for device in devices if device["name"].lower() == query.lower()]
    return exact[:1] or [d for d in devices if all(word in d["name"].lower() for word in words)]


def _describe(sounddevice: Any, kind: str, device: dict[str, Any], probe: bool) -> dict[str, Any]:
    index, n_channels = device["index"], device[f"max_{kind}_channels"]
    elastic = n_channels >= ELASTIC_CHANNELS
    check = getattr(sounddevice, f"check_{kind}_settings")
    rates = []
    for rate in (16000, 48000) if probe else ():
        with contextlib.suppress(sounddevice.PortAudioError):
            check(index, min(2, n_channels), "float32", samplerate=rate)
            rates.append(rate)
    rates.append(round(device["default_samplerate"]))
    model = device["name"]
    if probe and elastic and kind == "input":
        # Only the sound server knows what is behind its plug-in, and only while it is open.
        with sounddevice.RawInputStream(rates[0], device=index, channels=1, latency=0.04):
            if source := sound_server.own_source():
                model, rate, n_channels = source
                rates, elastic = [rate], False
    known_channels = None if elastic else n_channels
    return {"name": device["name"], "model": model, "n_channels": known_channels, "rates": rates}


def _load_callback(symbol: str, bitcode: bytes) -> int:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_default_triple().create_target_machine(
        llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), opt=1, jit=True
    )
    module = llvm.parse_bitcode(bitcode)
    # Some numba versions leave in the code for an exception, which the callback cannot raise.
    abort = ctypes.cast(ctypes.CDLL(None).abort, ctypes.c_void_p).value
    for function in module.functions:
        if function.is_declaration and function.name.startswith("numba_"):
            llvm.add_symbol(function.name, abort)
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    _kept.append(engine)
    return int(engine.get_function_address(symbol))


def _start(sounddevice: Any, kind: str, index: int, order: dict[str, Any]) -> None:
    callback = _load_callback(order["symbol"], base64.b64decode(order["bitcode"]))
    if sys.platform == "linux":  # ALSA's four periods would tie a deep buffer to a long delay
        ctypes.CDLL(sounddevice._libname).PaAlsa_SetNumPeriods(order["periods"])
    device_buffer = sounddevice._ffi.from_buffer(mmap.mmap(order["device_buffer"], 0))
    raise_priority()  # PortAudio's thread inherits it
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


def _serve(kind: str, query: str, probe: bool, orders: "queue.Queue[str]") -> None:
    try:
        if query.startswith(sound_server.PREFIX):
            _aim_at_server(kind, query.removeprefix(sound_server.PREFIX))
            query = "default"
        import sounddevice

        everything = list(sounddevice.query_devices())
        devices = [device for device in everything if device[f"max_{kind}_channels"] > 0]
        default = sounddevice.default.device[kind]
        found = _match(devices, query) if query else [d for d in devices if d["index"] == default]
        only = _describe(sounddevice, kind, found[0], probe) if len(found) == 1 else None
        _answer(device=only, matches=[device["name"] for device in found], listing=everything)
        order = json.loads(orders.get())
        _start(sounddevice, kind, found[0]["index"], order)
        _answer(started=True)
        if order["home"]:
            sound_server.stay_off_our_devices(kind, order["home"])
    except Exception as error:
        _answer(error=" ".join(str(error).split()), fatal="sounddevice" not in sys.modules)


if __name__ == "__main__":
    _orders: "queue.Queue[str]" = queue.Queue()
    _arguments = sys.argv[1], sys.argv[2], sys.argv[3] == "probe", _orders
    threading.Thread(target=_serve, args=_arguments).start()
    for _line in sys.stdin:
        _orders.put(_line)
    os._exit(0)  # without PortAudio's exit handler, which hangs on a frozen device
