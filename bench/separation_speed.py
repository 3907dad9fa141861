"""Batch ICA beside pyroomacoustics' and ssspy's AuxIVA, and the methods for rooms side by side.

All three AuxIVAs take the same spectra, iterate alike from the identity and project back.
"""

import argparse
import logging
from functools import partial
from pathlib import Path

import numpy as np
import pyroomacoustics
from measuring import print_table, timed
from rivet2009 import METHODS
from separation_tools import excerpts, recordings, sdr_gain
from ssspy.bss.iva import AuxLaplaceIVA

from robaudio import separation, simulation
from robaudio.core.constants import RATE
from robaudio.separation.auxiliary import auxiliary_ica
from robaudio.separation.bands import Bands
from robaudio.separation.spectra import to_audio, to_spectra
from robaudio.simulation.demo import SHIPPED_SPEECH

SECONDS = 7
ITERATIONS = 30
SQUARE = [(0, 0), (0.045, 0), (0.045, -0.045), (0, -0.045)]
AZIMUTHS = (-40, 35, 125, -140)


def ours(spectra: np.ndarray) -> np.ndarray:
    bands = Bands(spectra)
    return bands.outputs(bands.project_back(auxiliary_ica(bands, ITERATIONS)))


# Each with the order of axes that it wants, from (channels, frames, bins).
AUXIVAS = {
    "robaudio": (ours, (0, 1, 2)),
    "pyroomacoustics": (partial(pyroomacoustics.bss.auxiva, n_iter=ITERATIONS), (1, 2, 0)),
    "ssspy": (lambda x: AuxLaplaceIVA(record_loss=False)(x, n_iter=ITERATIONS), (0, 2, 1)),
}
ROOM_METHODS = {
    "ica": separation.ica,
    "infomax": separation.infomax,
    "fd-desm": separation.fd_desm,
    "fd-desm, unrefined": partial(separation.fd_desm, refine=False),
    "ica, two talkers": partial(separation.ica, n_talkers=2, positions=SQUARE[:2]),
}


def talkers(rng: np.random.Generator, pool: list[np.ndarray], n: int) -> np.ndarray:
    """(talkers, samples, microphones): as many talkers as microphones, at RT60 0.25 s."""
    room = simulation.Room(rt60=0.25)
    responses = [room.response(rng, SQUARE[:n], 1.0, azimuth) for azimuth in AZIMUTHS[:n]]
    return np.array(list(map(simulation.play, excerpts(rng, pool, n, SECONDS), responses)))


def compare(scenes: list[np.ndarray], frame: int) -> list[str]:
    results = np.empty((len(scenes), len(AUXIVAS), 2))
    for images, row in zip(scenes, results, strict=True):
        mixture = images.sum(0)
        spectra = to_spectra(mixture, frame, frame // 2)
        for cell, (method, axes) in zip(row, AUXIVAS.values(), strict=True):
            outputs, seconds = timed(partial(method, spectra.transpose(axes).copy()))
            sources = to_audio(outputs.transpose(np.argsort(axes)), frame // 2, len(mixture))
            cell[:] = seconds, sdr_gain(images[..., 0], mixture[:, 0], sources)
    seconds, gains = results[..., 0].min(0), results[..., 1].mean(0)
    cells = [f"{1e3 * s:.0f} ms, {g:.2f} dB" for s, g in zip(seconds, gains, strict=True)]
    return [*cells, f"{seconds[1:].min() / seconds[0]:.0f}×"]


def rate_method(method, scenes: list[np.ndarray]) -> list[str]:
    runs = [timed(partial(method, images.sum(0), RATE)) for images in scenes]
    gains = [
        sdr_gain(images[..., 0], images.sum(0)[:, 0], result.sources)
        for images, (result, _) in zip(scenes, runs, strict=True)
    ]
    return [f"{1e3 * min(seconds for _, seconds in runs):.0f}", f"{np.mean(gains):.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech", type=Path, nargs="?", help="a folder; unset: the shipped voice")
    parser.add_argument("--scenes", type=int, default=5)
    arguments = parser.parse_args()
    logging.getLogger("robaudio").setLevel(logging.ERROR)

    rng = np.random.default_rng(0)
    if arguments.speech:
        pool = recordings([arguments.speech], SECONDS)
    else:
        (voice,) = recordings([SHIPPED_SPEECH])
        pool = [np.roll(voice, 37_000 * n) for n in range(4)]
    scenes = {n: [talkers(rng, pool, n) for _ in range(arguments.scenes)] for n in (2, 4)}
    print_table(
        ["channels", "frame", *AUXIVAS, "against the faster"],
        ([n, frame, *compare(scenes[n], frame)] for n in scenes for frame in (512, 2048)),
    )

    print_table(
        ["two talkers, two microphones", "ms", "SDR gain, dB"],
        ([name, *rate_method(method, scenes[2])] for name, method in ROOM_METHODS.items()),
    )
    steady = rng.laplace(size=(SECONDS * RATE, 4))
    desk = np.hstack([excerpts(rng, pool, 2, SECONDS).T, steady]) @ rng.uniform(-1, 1, (6, 6))
    print_table(
        ["six channels without delays", "ms"],
        ([name, f"{1e3 * timed(partial(run, desk), 3)[1]:.0f}"] for name, run in METHODS.items()),
    )
    one_talker = partial(separation.infomax, n_talkers=1, positions=simulation.pair())
    sentence = simulation.scene(rng, excerpts(rng, pool, 1, SECONDS)[0]).mixture
    seconds = timed(partial(one_talker, sentence, RATE), 3)[1]
    print(f"Infomax and a solver on a {SECONDS} s sentence, as in the paper: {seconds:.2f} s")


if __name__ == "__main__":
    main()
