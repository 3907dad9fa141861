"""Measuring the delay: the time that a hop takes, and the round trip through a device loop."""

import contextlib
import dataclasses
import gc
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from robaudio.compiled.structs import Floats
from robaudio.core.constants import RATE
from robaudio.core.settings import Settings
from robaudio.dsp.resampling import resample_array
from robaudio.live.realtime.engine import LONGEST_PROBE
from robaudio.live.realtime.offline import OfflineEngine
from robaudio.live.realtime.priority import raise_priority
from robaudio.live.realtime.system import clock_time, open_wakeup
from robaudio.live.routing import Routing
from robaudio.live.runtime import Runtime
from robaudio.live.stream import Stream
from robaudio.simulation.demo import demo_scene

PROBE_LEVEL = 0.01  # RMS: -40 dBFS

_PROBE_START, _PROBE_LENGTH = 3 * RATE // 4, 3 * RATE // 2  # after the fade-in
_CLEAR_PEAK = 8  # times the correlation's RMS; chance gives under 5
_SPIN = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: sum(range(100000))"


@contextlib.contextmanager
def busy_program(processes: int = 0) -> Iterator[None]:
    """A thread that holds the GIL and collects all garbage, beside `processes` that spin."""
    done = threading.Event()

    def churn() -> None:
        heap = [[n] for n in range(500_000)]
        while not done.is_set():
            heap[:100_000] = [[sum(range(20))] for _ in range(100_000)]
            gc.collect()

    thread = threading.Thread(target=churn, daemon=True)
    with contextlib.ExitStack() as stack:
        for _ in range(processes):
            stack.callback(
                stack.enter_context(subprocess.Popen([sys.executable, "-c", _SPIN])).kill
            )
        thread.start()
        stack.callback(thread.join)
        stack.callback(done.set)
        yield


def _noisy_speech(rate: int, n_channels: int) -> Floats:
    """The demo's pair, repeated across the channels."""
    return resample_array(demo_scene().mixture, RATE, rate)[:, np.arange(n_channels) % 2]


def time_hops(offline: OfflineEngine, seconds: float) -> Floats:
    """The wall-clock seconds of each hop, on the live threads, with input paced as a device's."""
    engine, device_buffer = offline.engine, offline.device_buffer
    audio = _noisy_speech(device_buffer.rate, device_buffer.n_channels)
    blocks = audio[: len(audio) // device_buffer.block * device_buffer.block].reshape(
        -1, *device_buffer.blocks.shape[1:]
    )
    offline.hop_loop()  # these three compile now
    offline.adaptation_loop()
    offline.capture(blocks[0], clock_time())
    open_wakeup(engine.wakeup, offline)
    device_buffer.state.wakeup_fd, engine.running = engine.wakeup.write_end, 1

    def hop_loop() -> None:
        raise_priority(real_time=True)
        offline.hop_loop()

    threads = [threading.Thread(target=loop) for loop in (hop_loop, offline.adaptation_loop)]
    try:
        for thread in threads:
            thread.start()
        start, period, sent = clock_time(), device_buffer.block / device_buffer.rate, 0
        while sent * period < seconds:
            time.sleep(max(start + (sent + 1) * period - clock_time(), 0))
            due = max(int((clock_time() - start) / period), sent + 1)
            audio = blocks[np.arange(sent, due) % len(blocks)].reshape(-1, device_buffer.n_channels)
            offline.capture(audio, clock_time())
            sent = due
    finally:
        engine.running = 0
        for thread in threads:
            thread.join()
    return engine.costs[: engine.ring.count].copy()


@dataclass(frozen=True)
class RoundTrip:
    """Seconds from a sound at the input until its cleaned copy is back there."""

    total: float
    algorithm: float
    margin: float  # the wait between a hop and the output's call for it
    correlation: Floats = dataclasses.field(repr=False)  # at 16 kHz from no delay; 1 at its peak

    @property
    def devices(self) -> float:
        return self.total - self.algorithm - self.margin


def time_round_trip(
    device: str | None, output: str, buffer: float, settings: Settings
) -> RoundTrip:
    """Run the live path with a quiet noise in the place of its output, and listen for that noise.

    The noise leaves when the cleaned copy of the same input samples would have, so its delay in
    the recording is the whole round trip, and nothing can feed back.
    """
    probe = np.zeros(LONGEST_PROBE, np.float32)
    noise = np.random.default_rng(0).standard_normal(_PROBE_LENGTH)
    probe[_PROBE_START : _PROBE_START + _PROBE_LENGTH] = PROBE_LEVEL * noise
    longest = 0.6 + 2 * buffer  # s of round trip
    duration = (_PROBE_START + _PROBE_LENGTH) / RATE + longest
    routing = Routing(device, output, duration=duration, buffer=buffer, wait=0, force=True)
    if routing.output_path:
        raise ValueError(f"the round trip needs an output device, and {output} is a file")
    runtime = Runtime(routing, settings, probe)
    with Stream(runtime) as stream:
        runs = list(stream.raw())
        glitches = stream.statistics()
    if glitches.lost or glitches.dropped > 0.05:
        raise OSError("audio was dropped during the measurement: try again, or a larger --buffer")
    audio = np.concatenate([audio for _, audio in runs])
    channel = stream.settings.microphones(audio.shape[1]).channels[0]
    heard = resample_array(audio[:, channel], stream.rate, RATE)
    size = len(heard) + len(probe)
    cross = np.fft.rfft(heard, size) * np.fft.rfft(probe, size).conj()
    whitened = np.fft.irfft(cross / (np.abs(cross) + 1e-20), size)  # so that hum cannot drown it
    correlation = np.abs(whitened[: round(longest * RATE)]).astype(np.float32)
    if not correlation.max() > _CLEAR_PEAK * whitened.std():
        raise OSError(
            f"the probe played to {output!r} was not heard: loop it to the input with a cable, "
            "or put the loudspeaker by the microphones and turn it up"
        )
    total = int(correlation.argmax()) / RATE
    return RoundTrip(
        total, stream.latency, float(runtime.engine.margin), correlation / correlation.max()
    )
