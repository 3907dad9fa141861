"""The live path on virtual devices and in simulated time.

Usage: python bench/live.py [stalls|start|cpu|latency|drift|memory ...] [--minutes 10] [--hours 3]
"""

import argparse
import contextlib
import multiprocessing
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import soundfile
from measuring import print_table

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from simulated_devices import RATE, Devices, tone_delay, tones, worst_click
from virtual_audio import onset, virtual_audio

import robaudio
from robaudio.core.settings import Settings
from robaudio.core.utterances import Utterances
from robaudio.diagnosis.latency import busy_program, time_hops
from robaudio.diagnosis.latency_scene import Workload
from robaudio.live.defaults import DEFAULT_BUFFER
from robaudio.live.realtime.offline import OfflineEngine
from robaudio.simulation.demo import demo_scene

RAMP_STEP = 2.0**-24  # exact in float32 for 17 minutes; then the ramp starts again
PEER = """
import sys, time, pywebrtc_audio, sounddevice
suppressor = pywebrtc_audio.NoiseSuppressor(level=2)
def callback(captured, *_):
    sys.stdout.buffer.write(suppressor.process(captured[:, 0].copy()).tobytes())
    sys.stdout.flush()
with sounddevice.InputStream(16000, 160, "microphone", 2, "int16", callback=callback):
    time.sleep(1e6)
"""


@contextlib.contextmanager
def through_robaudio(record: Path, buffer: float):
    routing = {"output": "loudspeaker", "record": record, "buffer": buffer}
    with robaudio.listen("microphone", **routing, gain=0) as stream:
        # The default suppressor runs, but the tone is let past it so that its jumps can be counted.
        chain = stream._runtime.chain
        chain.output.passes_through, chain.stft.averaging[:] = True, 0
        yield


@contextlib.contextmanager
def through_python_callback(record: Path, buffer: float):
    import sounddevice

    blocks = []
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # ALSA prints a line for every dropout

    def callback(captured, wanted, *_):
        blocks.append(captured.copy())
        wanted[:] = captured[:, :1]

    devices = "microphone", "loudspeaker"
    with sounddevice.Stream(RATE, 256, devices, 2, latency=buffer, callback=callback):
        yield
    soundfile.write(record, np.concatenate(blocks), RATE, "FLOAT")


def stall_run(path, seconds: int, buffer: float) -> None:
    count = np.arange(seconds * RATE)
    ramp = (count % 2**24 + 1) * RAMP_STEP
    with virtual_audio() as audio, tempfile.TemporaryDirectory() as folder:
        record, tap = Path(folder, "raw.wav"), audio.record()
        with path(record, buffer):
            time.sleep(1)
            player = audio.play(np.stack([tones(count / RATE), ramp], axis=1))
            with busy_program():
                player.wait()
            time.sleep(1)
        raw, output = soundfile.read(record)[0][:, 1], tap()
    arrived = raw[raw > 0]
    breaks = np.count_nonzero(np.rint(np.diff(arrived) / RAMP_STEP) % 2**24 != 1)
    output = output[onset(output) + 100 :][: len(count) - 500]
    spoilt = sum(worst_click(output[n : n + RATE + 4]) > 1e-3 for n in range(0, len(output), RATE))
    print(
        f"{path.__name__:24} ramp: {len(count) - len(arrived)} samples lost, {breaks} breaks; "
        f"tone: jumps in {spoilt} of {seconds} s"
    )


def stalls(options) -> None:
    """Side by side in time, each in a busy program of its own."""
    runs = [
        multiprocessing.get_context("spawn").Process(
            target=stall_run, args=(path, round(60 * options.minutes), options.buffer)
        )
        for path in (through_robaudio, through_python_callback)
    ]
    for run in runs:
        run.start()
    for run in runs:
        run.join()
        assert run.exitcode == 0


def commands(options) -> dict[str, list[str]]:
    """Each writes cleaned audio to its standard output."""
    ours = "-m", "robaudio", "live", "--input", "microphone", "--suppressor", options.suppressor
    return {
        "robaudio": [sys.executable, *ours, "--output", "-"],
        "WebRTC in a Python callback": [sys.executable, "-c", PEER],
    }


def start(options) -> None:
    def first_audio(audio, command, **variables) -> float:
        began = time.perf_counter()
        process = audio.spawn(*command, stdout=subprocess.PIPE, extra_variables=variables)
        assert process.stdout.read(2)
        seconds = time.perf_counter() - began
        process.terminate()
        process.wait()
        return seconds

    rows = []
    for name, command in commands(options).items():
        with virtual_audio() as audio, tempfile.TemporaryDirectory() as cache:
            cold, *warm = (first_audio(audio, command, NUMBA_CACHE_DIR=cache) for _ in range(6))
        rows.append([name, f"{cold:.1f}", f"{statistics.median(warm):.2f}"])
    print_table(["seconds from the command to its first audio", "cold", "warm"], rows)


def cpu(options) -> None:
    """Of the command and its devices' processes, over 20 s of noisy speech."""
    rows, scene = [], np.tile(demo_scene().mixture, (2, 1))
    for name, command in commands(options).items():
        with virtual_audio() as audio:
            process = audio.spawn(*command, stdout=subprocess.PIPE)
            process.stdout.read(2 * RATE)
            audio.play(scene)
            family = [parent := psutil.Process(process.pid), *parent.children()]
            before = [sum(each.cpu_times()[:2]) for each in family]
            process.stdout.read(20 * 2 * RATE)
            spent = sum(sum(each.cpu_times()[:2]) for each in family) - sum(before)
        rows.append([name, f"{100 * spent / 20:.1f}"])
    own = time_hops(Workload(Settings(suppressor=options.suppressor), RATE, scene), 20)
    rows.append(["robaudio's kernels, at that pace", f"{100 * (own.load + own.adaptation):.1f}"])
    print_table(["live, to a pipe", "% of one core"], rows)


def latency(options) -> None:
    loop = "--input", "microphone", "--output", "microphone_feed"
    command = sys.executable, "-m", "robaudio", "latency", "--suppressor", options.suppressor
    with virtual_audio() as audio:
        for choice in ([], ["--low-latency"], ["--low-latency", "--buffer", "0.024"]):
            print("robaudio latency", *choice, flush=True)
            audio.spawn(*command, *loop, *choice, "--duration", 10).wait()


def drift(options) -> None:
    for ppm in (100, -100):
        devices, delays, click, last = Devices(ppm * 1e-6), [], 0.0, np.zeros(0)
        devices.run(2)
        for _ in range(round(60 * options.hours)):
            played, times = devices.run(60)
            delays.append(1000 * tone_delay(played[: 2 * RATE], times[: 2 * RATE]))
            click, last = max(click, worst_click(np.concatenate([last, played]))), played[-4:]
        print(
            f"{ppm:+} ppm, {options.hours:g} h: delay {min(delays):.1f} to {max(delays):.1f} ms, "
            f"{delays[-1]:.1f} at the end; worst click {20 * np.log10(click):.0f} dBFS; "
            f"{devices.engine.monitor.dropped:g} s dropped"
        )


def memory(options) -> None:
    settings = Settings(suppressor=options.suppressor)
    offline, utterances, heard = OfflineEngine(settings), Utterances(settings), 0
    scene = demo_scene().mixture
    pieces = scene[: len(scene) // 4096 * 4096].reshape(-1, 4096, 2)
    total, sizes = round(options.days * 86400 * RATE / 4096), []
    for count in range(1, total + 1):
        offline.capture(pieces[count % len(pieces)], count * 4096 / RATE)
        offline.hop_loop()
        offline.adaptation_loop()
        heard += sum(len(utterances.add(chunk)) for chunk in offline.chunks())
        if count % (total // 24) == 0:
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            sizes.append(pages * resource.getpagesize() / 1e6)
    print(
        f"{24 * options.days:g} h, {heard} utterances: {sizes[0]:.1f} MB resident after the first "
        f"24th, at most {max(sizes):.1f}, {sizes[-1]:.1f} at the end"
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (stalls, start, cpu, latency, drift, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--minutes", type=float, default=10, help="of `stalls`, in real time")
    parser.add_argument("--buffer", type=float, default=DEFAULT_BUFFER, help="of `stalls`")
    parser.add_argument("--hours", type=float, default=3, help="of `drift`, simulated")
    parser.add_argument("--days", type=float, default=1, help="of `memory`, simulated")
    parser.add_argument("--suppressor", default=Settings().suppressor)
    arguments = parser.parse_args()
    print(f"{len(os.sched_getaffinity(0))} cores, load {os.getloadavg()[0]:.1f}", flush=True)
    for name in arguments.parts:
        parts[name](arguments)
