"""CPU of each feature of the Python interface, beside its fastest peer in the same run."""

import functools
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pywebrtc_audio
from material import read
from measuring import print_table, timed
from peers import bearings
from rooms import ARRAYS, POSITIONS, Hall, as_heard_by

import robaudio
from robaudio.core.constants import RATE
from robaudio.dsp.resampling import resample_array
from robaudio.simulation.demo import SHIPPED_SPEECH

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

    return timed(work)[1]


def four_ways(make: Maker, *lanes: np.ndarray) -> list[float]:
    """In blocks of 2 s like a file, at once, in blocks of 10 ms, and as recordings of a second."""
    whole = len(lanes[0])
    second = whole // SECONDS
    cuts = (2 * second, whole), (whole, whole), (second // 100, whole), (second, second)
    return [seconds_for(make, list(lanes), *cut) for cut in cuts]


def ours(**settings: object) -> Maker:
    return functools.partial(robaudio.FrontEnd, **settings)


def sounds() -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """One, two and three people who talk at once in noise; the first over the robot; its voice."""
    rng, speech, length = np.random.default_rng(0), read(SHIPPED_SPEECH), SECONDS * RATE
    hall = Hall(rng, 0.4)
    voices = [  # of other pitches and paces
        np.resize(resample_array(speech, rate, RATE), length)
        for rate in (16000, 19000, 14000, 21000)
    ]
    people = [hall.voice(voices[n], azimuth, 1.5)[0] for n, azimuth in enumerate((20, -45, 80))]
    noise = 0.2 * hall.ambience(list(rng.standard_normal((4, length), np.float32)))
    crowds = [hall.recorded(noise + sum(people[:n])) for n in (1, 2, 3)]
    echo = hall.recorded(2 * hall.voice(voices[3], 180, 0.2, hall.height)[0])
    return crowds, crowds[0] + echo, 0.1 * voices[3]


def main() -> None:
    logging.disable(logging.WARNING)
    crowds, both, played = sounds()
    audio, ring = as_heard_by("pair", crowds[0]), as_heard_by("ring", crowds[0])
    fast, first = resample_array(audio, RATE, 48_000), audio[:, 0].copy()
    on_ring = functools.partial(ours, **ARRAYS["ring"])
    suppressor = functools.partial(pywebrtc_audio.NoiseSuppressor, level=2)
    all_on = dict.fromkeys(["echo_cancellation", "noise_suppression", "auto_gain_control"], True)
    cases = {
        "WebRTC: noise": (suppressor, first),
        "WebRTC: speech activity": (pywebrtc_audio.VoiceDetector, first),
        "pair": (ours(), audio),
        "pair, steered": (ours(direction=20), audio),
        "pair, `low_latency`": (ours(low_latency=True), audio),
        "pair, digital silence": (ours(), 0 * audio),
        "pair, subtraction": (ours(suppressor="subtraction"), audio),
        "pair, two talkers at once": (ours(), as_heard_by("pair", crowds[1])),
        "ring": (on_ring(), ring),
        "ring, `low_latency`": (on_ring(low_latency=True), ring),
        "ring, subtraction": (on_ring(suppressor="subtraction"), ring),
        "ring, two talkers at once": (on_ring(), as_heard_by("ring", crowds[1])),
        "ring, three talkers at once": (on_ring(talkers=3), as_heard_by("ring", crowds[2])),
        "WebRTC: noise, at 48 kHz": (functools.partial(suppressor, 48_000), fast[:, 0].copy()),
        "pair, from 48 kHz": (ours(rate=48_000), fast),
        "pair, from and to 48 kHz": (ours(rate=48_000, output_rate=48_000), fast),
        "WebRTC: noise, echo and gain": (
            functools.partial(pywebrtc_audio.AudioProcessor, **all_on),
            both[:, 0].astype(np.float32),
            played,
        ),
        "pair, over the robot's voice": (ours(), as_heard_by("pair", both), played),
        "ring, over the robot's voice": (on_ring(), as_heard_by("ring", both), played),
        "ring, with a silent reference": (on_ring(), ring, 0 * played),
    }
    # In rounds, so that a slow spell of the machine does not fall on one row.
    rounds = [[four_ways(*case) for case in cases.values()] for _ in range(REPEATS)]
    times = dict(zip(cases, np.min(rounds, axis=0), strict=True))
    unit = times["WebRTC: noise"][0]
    print(f"CPU as a multiple of WebRTC's on a minute, which is {unit / SECONDS:.4f} of real time:")
    rows = [[name, *(f"{each / unit:.1f}" for each in row)] for name, row in times.items()]
    print_table(
        ["", "blocks of 2 s", "a minute at once", "blocks of 10 ms", "recordings of 1 s"], rows
    )

    locate = functools.partial(
        bearings, audio, POSITIONS["pair"], "SRP", range(62, 62 * SECONDS, 62)
    )
    peer = timed(locate)[1]
    with ThreadPoolExecutor(2) as pool:
        enhance = functools.partial(robaudio.enhance, rate=RATE)
        one, two = (
            timed(lambda n=n: list(pool.map(enhance, n * [audio])), REPEATS, time.perf_counter)[1]
            for n in (1, 2)
        )
    print(f"pyroomacoustics' SRP-PHAT, once a second: {peer / unit:.1f} × WebRTC")
    for name in "pair", "pair, over the robot's voice":
        added = (times[name][2] - times[name][0]) / (100 * SECONDS)
        print(f"A call of `process` adds {1e6 * added:.1f} µs to {name}")
    print(f"Two threads get through {2 * one / two:.2f} times as much as one\n")


if __name__ == "__main__":
    main()
