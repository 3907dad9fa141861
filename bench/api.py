"""CPU of each feature of the Python interface, beside its fastest peer in the same run."""

import functools
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pywebrtc_audio
from material import noisy_speech, read
from measuring import print_table, timed
from peers import bearings

import robaudio
from robaudio.core.constants import RATE
from robaudio.dsp.resampling import resample_array
from robaudio.simulation import Room, pair
from robaudio.simulation.demo import SHIPPED_SPEECH
from robaudio.simulation.robot import TalkingRobot

SECONDS, REPEATS = 60, 4  # the first repeat may compile
Maker = Callable[[], object]


def seconds_for(make: Maker, lanes: list[np.ndarray], block: int, span: int) -> float:
    """To give `lanes` to `make().process` in blocks, with a new processor after each `span`."""
    blocks = [[lane[at : at + block] for lane in lanes] for at in range(0, len(lanes[0]), block)]

    def work() -> None:
        for first in range(0, len(blocks), span // block):
            process = make().process
            for each in blocks[first : first + span // block]:
                process(*each)

    return timed(work, REPEATS)[1]


def three_ways(make: Maker, *lanes: np.ndarray) -> list[float]:
    """At once, in blocks of 10 ms, and as separate recordings of a second."""
    whole = len(lanes[0])
    second = whole // SECONDS
    cuts = (whole, whole), (second // 100, whole), (second, second)
    return [seconds_for(make, list(lanes), *cut) for cut in cuts]


def ours(**settings: object) -> Maker:
    return functools.partial(robaudio.FrontEnd, **settings)


def main() -> None:
    audio = noisy_speech(SECONDS)
    played = 0.1 * np.resize(np.roll(read(SHIPPED_SPEECH), 3 * RATE), len(audio))
    both = 0.2 * audio + TalkingRobot(np.random.default_rng(0), Room()).echo(played)
    fast, first = resample_array(audio, RATE, 48_000), audio[:, 0].copy()
    suppressor = functools.partial(pywebrtc_audio.NoiseSuppressor, level=2)
    all_on = dict.fromkeys(["echo_cancellation", "noise_suppression", "auto_gain_control"], True)
    cases = {
        "WebRTC: noise": (suppressor, first),
        "WebRTC: speech activity": (pywebrtc_audio.VoiceDetector, first),
        "noise, activity and bearing": (ours(), audio),
        "the same, steered": (ours(direction=20), audio),
        "the same, `low_latency`": (ours(low_latency=True), audio),
        "the same, of digital silence": (ours(), 0 * audio),
        "subtraction": (ours(suppressor="subtraction"), audio),
        "subtraction, `low_latency`": (ours(suppressor="subtraction", low_latency=True), audio),
        "WebRTC: noise, at 48 kHz": (functools.partial(suppressor, 48_000), fast[:, 0].copy()),
        "robaudio at 48 kHz": (ours(rate=48_000), fast),
        "WebRTC: noise, echo and gain": (
            functools.partial(pywebrtc_audio.AudioProcessor, **all_on),
            both[:, 0].copy(),
            played,
        ),
        "everything, while both talk": (ours(gain="auto"), both, played),
        "everything, with a silent reference": (ours(gain="auto"), audio, 0 * played),
    }
    times = {name: three_ways(*case) for name, case in cases.items()}
    unit = times["WebRTC: noise"][0]
    print(f"CPU as a multiple of WebRTC's on a minute, which is {unit / SECONDS:.4f} of real time:")
    rows = [[name, *(f"{each / unit:.1f}" for each in row)] for name, row in times.items()]
    print_table(["", "a minute at once", "blocks of 10 ms", "recordings of 1 s"], rows)

    peer = timed(functools.partial(bearings, audio[: 10 * RATE], pair(), "SRP"))[1] * SECONDS / 10
    with ThreadPoolExecutor(2) as pool:
        enhance = functools.partial(robaudio.enhance, rate=RATE)
        one, two = (
            timed(lambda n=n: list(pool.map(enhance, n * [audio])), REPEATS, time.perf_counter)[1]
            for n in (1, 2)
        )
    print(f"pyroomacoustics' SRP-PHAT, once a second: {peer / unit:.1f} × WebRTC")
    for name in "noise, activity and bearing", "everything, while both talk":
        added = (times[name][1] - times[name][0]) / (100 * SECONDS)
        print(f"A call of `process` adds {1e6 * added:.1f} µs to {name}")
    print(f"Two threads get through {2 * one / two:.2f} times as much as one\n")


if __name__ == "__main__":
    main()
