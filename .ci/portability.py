"""`write FILE` stores some inputs and this machine's results; `compare FILE` checks another's."""

import ctypes
import platform
import sys

import numpy as np

from robaudio import FrontEnd, Settings
from robaudio.compiled import machine
from robaudio.live.realtime.callbacks import callback_code
from robaudio.live.realtime.offline import OfflineEngine

RING = {"array": "respeaker-usb"}
CASES = {
    "pair": {},
    "ring": RING,
    "ring, low latency": {**RING, "low_latency": True},
    "ring, subtraction": {**RING, "suppressor": "subtraction"},
}
LEAST_AGREEMENT = 40  # dB; only the rounding differs, but a threshold can make more of it


def scene(settings):
    from robaudio.diagnosis.latency_scene import busiest_scene

    n_channels = 6 if "array" in settings else 2
    return busiest_scene(Settings(**settings), 16000, n_channels, "array" in settings).audio


def through_the_callback(audio):
    """As PortAudio would call it, and on through the live engine."""
    offline, pointer, long = OfflineEngine(Settings()), ctypes.c_void_p, ctypes.c_ulong
    prototype = ctypes.CFUNCTYPE(ctypes.c_int, pointer, pointer, long, pointer, long, pointer)
    symbol, _ = callback_code(on_server=False)
    callback, shared = prototype(machine.load(symbol)), offline.device_buffer
    for block in audio[:16000].reshape(-1, shared.block, 2):
        callback(block.ctypes.data, None, shared.block, None, 0, shared.address)
    offline.hop_loop()
    return np.concatenate([chunk.speech for chunk in offline.chunks()])


def results(inputs):
    found = {name: FrontEnd(**CASES[name]).process(inputs[name]).speech for name in CASES}
    return found | {"the device callback": through_the_callback(inputs["pair"])}


def main(verb, path):
    if verb == "write":
        inputs = {name: scene(settings) for name, settings in CASES.items()}
        np.savez(path, **inputs, **{f"{k} out": v for k, v in results(inputs).items()})
        return 0
    stored, agreements = np.load(path), []
    for name, output in results(stored).items():
        wanted = stored[f"{name} out"]
        agreements.append(20 * np.log10(wanted.std() / ((output - wanted).std() + 1e-20)))
        print(f"{platform.machine()}, {name}: the difference is {agreements[-1]:.0f} dB down")
    return int(not all(each > LEAST_AGREEMENT for each in agreements))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
