"""Time the command line: --help, one short file, many files and one long file, with peak memory.

The peer is WebRTC's noise suppression on the first channel, in a minimal script of its own.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import soundfile

from robaudio.demo import demo_scene
from robaudio.stft import RATE

PEER = """
import sys, pathlib, soundfile, pywebrtc_audio
source, folder = map(pathlib.Path, sys.argv[1:])
for path in sorted(source.iterdir()) if source.is_dir() else [source]:
    suppressor = pywebrtc_audio.NoiseSuppressor(level=2)
    with soundfile.SoundFile(folder / path.name, "w", 16000, 1) as output:
        for block in soundfile.blocks(path, 32000, dtype="float32"):
            output.write(suppressor.process(block[:, 0].copy()))
"""
# A child's peak memory counts from its parent's, so a small process does the measuring.
METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


def measure(*words: object) -> str:
    """Table cells: elapsed seconds, CPU seconds and peak megabytes of a Python command."""
    start = time.perf_counter()
    command = [sys.executable, "-S", "-c", METER, sys.executable, *map(str, words)]
    cpu, kilobytes = map(float, subprocess.check_output(command).split())
    return f"{time.perf_counter() - start:.2f} | {cpu:.2f} | {kilobytes / 1024:.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=1000, help="how many files of 2 s")
    parser.add_argument("--minutes", type=float, nargs="+", default=[1, 60], help="long files")
    parser.add_argument("--no-peer", action="store_true")
    arguments = parser.parse_args()
    audio = demo_scene().mixture[: 12 * RATE]

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        short, many, results = folder / "short.wav", folder / "many", folder / "results"
        many.mkdir()
        results.mkdir()
        soundfile.write(short, audio[RATE : 3 * RATE], RATE)
        for index in range(arguments.files):
            os.link(short, many / f"{index}.wav")
        cases = {"one file of 2 s": short, f"{arguments.files} files of 2 s": many}
        for minutes in arguments.minutes:
            path = cases[f"one file of {minutes:g} min"] = folder / f"{minutes}.wav"
            with soundfile.SoundFile(path, "w", RATE, 2, format="RF64") as file:
                for _ in range(round(5 * minutes)):
                    file.write(audio)

        enhance = "-m", "robaudio", "enhance", "--force", "-o", results
        measure(*enhance, short)  # fills numba's cache
        print("| | elapsed s | CPU s | peak MB | WebRTC: elapsed s | CPU s | peak MB |")
        print("| --- " * 7 + "|")
        print(f"| `--help` | {measure('-m', 'robaudio', '--help')} | | | |")
        for case, source in cases.items():
            peer = "| |" if arguments.no_peer else measure("-c", PEER, source, results)
            print(f"| {case} | {measure(*enhance, source)} | {peer} |", flush=True)


if __name__ == "__main__":
    main()
