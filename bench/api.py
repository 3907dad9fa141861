"""CPU of the Python interface, beside WebRTC's noise suppressor (the fastest peer) in one run."""

import functools
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pywebrtc_audio
from material import noisy_speech, print_table

import robaudio
from robaudio.resampling import resample_array
from robaudio.stft import RATE

BLOCK = 160
VARIANTS: dict[str, dict[str, object]] = {
    "learned": {},
    "learned, `low_latency`": {"low_latency": True},
    "subtraction": {"suppressor": "subtraction"},
    "subtraction, `low_latency`": {"suppressor": "subtraction", "low_latency": True},
}


def best_time(work: Callable[[], object], clock: Callable[[], float] = time.process_time) -> float:
    times = []
    for _ in range(4):  # the first may compile
        started = clock()
        work()
        times.append(clock() - started)
    return min(times)


def in_blocks(make: Callable[[], object], audio: np.ndarray) -> None:
    process = make().process
    for start in range(0, len(audio), BLOCK):
        process(audio[start : start + BLOCK])


def main() -> None:
    audio, second = noisy_speech(60), noisy_speech(1)
    mono = np.ascontiguousarray(audio[:, 0])
    webrtc = functools.partial(pywebrtc_audio.NoiseSuppressor, level=2)
    unit = best_time(lambda: webrtc().process(mono))
    times = {
        "WebRTC": [
            unit,
            best_time(lambda: in_blocks(webrtc, mono)),
            best_time(lambda: webrtc().process(mono[:RATE])) * 60,
        ]
    }
    for name, settings in VARIANTS.items():
        enhance = functools.partial(robaudio.enhance, rate=RATE, **settings)
        front_end = functools.partial(robaudio.FrontEnd, **settings)
        times[name] = [
            best_time(functools.partial(enhance, audio)),
            best_time(functools.partial(in_blocks, front_end, audio)),
            best_time(functools.partial(enhance, second)) * 60,
        ]
    print(
        f"CPU as a multiple of WebRTC's on a whole minute, which is {unit / 60:.4f} of real time:"
    )
    rows = [[name, *(f"{each / unit:.2f}" for each in row)] for name, row in times.items()]
    print_table(["", "a minute at once", f"blocks of {BLOCK}", "a second at once"], rows)

    whole, blocks, _ = times["learned"]
    fast = resample_array(audio, RATE, 48_000)
    silence = np.concatenate([second, np.zeros_like(audio)])[: len(audio)]
    with ThreadPoolExecutor(2) as pool:
        enhance = functools.partial(robaudio.enhance, rate=RATE)
        one = best_time(lambda: enhance(audio), time.perf_counter)
        two = best_time(lambda: list(pool.map(enhance, [audio, audio])), time.perf_counter)
    print_table(
        ["learned", ""],
        [
            [
                "added by a call of `process`",
                f"{(blocks - whole) * BLOCK / len(audio) * 1e6:.1f} µs",
            ],
            [
                "48 kHz input",
                f"{best_time(lambda: robaudio.enhance(fast, 48_000)) / unit:.2f} × WebRTC",
            ],
            ["digital silence", f"{best_time(lambda: enhance(silence)) / unit:.2f} × WebRTC"],
            ["throughput of two threads", f"{2 * one / two:.2f} × one"],
        ],
    )


if __name__ == "__main__":
    main()
