"""Whether this computer keeps up: the time that each hop takes, on the live threads."""

import contextlib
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
from robaudio.diagnosis.latency_scene import Workload
from robaudio.live.realtime.offline import OfflineEngine
from robaudio.live.realtime.priority import raise_priority
from robaudio.live.realtime.system import clock_time, open_wakeup

MOST_LOAD = 0.8  # of a core, for one thread; above it a backlog takes too long to clear

_WARM_UP = 3.0  # s in which the talkers and the echo are found; they are not timed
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


@dataclass(frozen=True)
class HopTimes:
    """All by the wall clock."""

    costs: Floats  # s for each hop
    hop: float  # s
    adaptation: float  # the share of the time that its thread worked
    talkers: int  # the most that were tracked at once
    echo_removed: float  # dB at the end; NaN without a reference

    @property
    def load(self) -> float:
        """The share of the time that the hop loop worked."""
        return float(self.costs.mean() / self.hop)

    @property
    def keeps_up(self) -> bool:
        return max(self.load, self.adaptation) < MOST_LOAD


@contextlib.contextmanager
def _live_threads(offline: OfflineEngine) -> Iterator[None]:
    def hop_loop() -> None:
        raise_priority(real_time=True)
        offline.hop_loop()

    engine = offline.engine
    open_wakeup(engine.wakeup, offline)
    offline.device_buffer.state.wakeup_fd, engine.running = engine.wakeup.write_end, 1
    threads = [threading.Thread(target=loop) for loop in (hop_loop, offline.adaptation_loop)]
    try:
        for thread in threads:
            thread.start()
        yield
    finally:
        engine.running = 0
        for thread in threads:
            thread.join()


def time_hops(workload: Workload, seconds: float) -> HopTimes:
    """With the input paced as a device's."""
    offline = OfflineEngine(workload.settings, workload.rate, workload.audio.shape[1])
    engine, shape = offline.engine, offline.device_buffer.blocks.shape[1:]
    blocks = workload.audio[: len(workload.audio) // shape[0] * shape[0]].reshape(-1, *shape)
    period = shape[0] / workload.rate

    def send(first: int, end: int) -> None:
        audio = blocks[np.arange(first, end) % len(blocks)].reshape(-1, shape[1])
        offline.capture(audio, clock_time())

    sent = 0
    while sent * period < _WARM_UP:
        send(sent, sent := sent + 8)
        offline.hop_loop()
        offline.adaptation_loop()
    first_hop, engine.adapting = int(engine.ring.count), np.float64(0)
    with _live_threads(offline):
        zero, last = clock_time() - sent * period, sent + seconds / period
        while sent < last:
            time.sleep(max(zero + (sent + 1) * period - clock_time(), 0))
            send(sent, sent := max(int(min((clock_time() - zero) / period, last)), sent + 1))
    timed, hop = slice(first_hop, int(engine.ring.count)), int(offline.chain.hop) / RATE
    costs, hops = engine.costs[timed].copy(), np.asarray(engine.hops)[timed]
    return HopTimes(
        costs,
        hop,
        adaptation=float(engine.adapting) / (hop * len(costs)),
        talkers=int(np.count_nonzero(hops["talkers"]["id"], axis=1).max()),
        echo_removed=float(hops[-1]["echo"]["removed"]),
    )
