"""Time the command line, with its peak memory: short, many and long files, a pipe, `separate`.

The peers are minimal scripts: WebRTC's noise suppression on the first channel, and
pyroomacoustics' AuxIVA.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import soundfile
from measuring import print_table

from robaudio.core.chunks import to_pcm16
from robaudio.core.constants import RATE
from robaudio.simulation.demo import demo_scene

PEER = """
import sys, pathlib, soundfile, pywebrtc_audio
source, folder = map(pathlib.Path, sys.argv[1:])
for path in sorted(source.iterdir()) if source.is_dir() else [source]:
    suppressor = pywebrtc_audio.NoiseSuppressor(level=2)
    with soundfile.SoundFile(folder / path.name, "w", 16000, 1) as output:
        for block in soundfile.blocks(path, 32000, dtype="float32"):
            output.write(suppressor.process(block[:, 0].copy()))
"""
PIPE_PEER = """
import sys, numpy, pywebrtc_audio
suppressor = pywebrtc_audio.NoiseSuppressor(level=2)
while block := sys.stdin.buffer.read(64000):
    sys.stdout.buffer.write(suppressor.process(numpy.frombuffer(block, "<i2")[::2].copy()))
"""
SEPARATING_PEER = """
import sys, soundfile, pyroomacoustics as pra
audio, rate = soundfile.read(sys.argv[1])
spectra = pra.bss.auxiva(pra.transform.stft.analysis(audio, 2048, 512, pra.hann(2048)), n_iter=30)
sources = pra.transform.stft.synthesis(spectra, 2048, 512)
soundfile.write(sys.argv[2] + "/sources.wav", sources, rate)
"""
# A child's peak memory counts from its parent's, so a small process does the measuring.
METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


def measure(*words: object, given: bytes = b"") -> list[str]:
    """Elapsed seconds, CPU seconds and peak megabytes of a Python command."""
    start = time.perf_counter()
    command = [sys.executable, "-S", "-c", METER, sys.executable, *map(str, words)]
    cpu, kilobytes = map(float, subprocess.check_output(command, input=given).split())
    return [f"{time.perf_counter() - start:.2f}", f"{cpu:.2f}", f"{kilobytes / 1024:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=1000, help="how many files of 2 s")
    parser.add_argument("--minutes", type=float, nargs="+", default=[1, 60], help="long files")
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

        sentence, raw = folder / "sentence.wav", to_pcm16(audio).tobytes() * 5
        soundfile.write(sentence, audio, RATE)
        enhance, separate = (
            ("-m", "robaudio", command, "--force", "-o", results)
            for command in ("enhance", "separate")
        )
        measure(*enhance, short), measure(*separate, sentence)  # these fill the cache

        def rows() -> Iterator[list[str]]:
            with mock.patch.dict(os.environ, NUMBA_CACHE_DIR=str(folder / "cold")):
                yield ["`compile`, from nothing", *measure("-m", "robaudio", "compile")]
            yield ["`--help`", *measure("-m", "robaudio", "--help")]
            for case, source in cases.items():
                yield [case, *measure(*enhance, source), *measure("-c", PEER, source, results)]
            yield [f"{arguments.files} files, `--jobs 1`", *measure(*enhance, many, "--jobs", 1)]
            for title, *options in (
                ("`--utterances`", "--utterances", results / "said"),
                ("`--report`", "--report", results / "report.html"),
            ):
                for case in list(cases)[2:]:
                    yield [f"{case}, {title}", *measure(*enhance, cases[case], *options)]
            yield ["12 s with `--plot`", *measure(*enhance, sentence, "--plot", results / "a.png")]
            ours = measure("-m", "robaudio", "enhance", "-", "-o", "-", given=raw)
            yield ["a minute through a pipe", *ours, *measure("-c", PIPE_PEER, given=raw)]
            theirs = measure("-c", SEPARATING_PEER, sentence, results)
            yield ["`separate`, 12 s", *measure(*separate, sentence), *theirs]

        columns = ["elapsed s", "CPU s", "peak MB"]
        print_table(["", *columns, *(f"peer's {column}" for column in columns)], rows())


if __name__ == "__main__":
    main()
