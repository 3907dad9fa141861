"""Two talkers in diffuse noise, beside pyroomacoustics' AuxIVA and ILRMA.

The peers run at two frame lengths, and the truth picks their best two outputs. With --measured
and --real, the same on measured responses and on recordings; each folder has a geometry.json.
"""

import argparse
import json
import logging
from pathlib import Path

import numpy as np
import pyroomacoustics
from measuring import print_table
from separation_tools import excerpts, recordings, sdr_gain

from robaudio import separation, simulation
from robaudio.core.constants import RATE
from robaudio.files.reading import read_audio
from robaudio.separation.spectra import to_audio, to_spectra

SECONDS = 7
SNRS = (5, 10, 15)  # dB: both talkers over the noise
PEER_FRAMES, PEER_HOP, PEER_ITERATIONS = (1024, 2048), 512, 40
HEADS = [
    "AuxIVA",
    "ILRMA",
    "best peer in each scene",
    "ica",
    "--talkers 2",
    "its linear part",
]


def circle(n: int, radius: float) -> np.ndarray:
    angles = 2 * np.pi * np.arange(n) / n
    return radius * np.column_stack([np.cos(angles), np.sin(angles)])


ARRAYS = {
    "pair, 21.5 mm": simulation.pair(),
    "pair, 58 mm": simulation.pair(0.058),
    "4 on a 64 mm circle": circle(4, 0.032),
    "8 on a 100 mm circle": circle(8, 0.05),
}


def run_peer(method, mixture: np.ndarray, frame: int) -> np.ndarray:
    np.random.seed(0)  # noqa: NPY002  ILRMA draws its start from the global generator
    spectra = to_spectra(mixture / mixture.std(), frame, PEER_HOP).transpose(1, 2, 0)
    outputs = method(spectra.astype(complex), n_iter=PEER_ITERATIONS)
    return to_audio(outputs.transpose(2, 0, 1), PEER_HOP, len(mixture))


def compare(mixture: np.ndarray, images: np.ndarray, positions) -> tuple[list[float], tuple]:
    """SDR gains in the order of HEADS, and the azimuths found."""

    def gain(sources: np.ndarray) -> float:
        return sdr_gain(images, mixture[:, 0], sources)

    peers = [
        max(gain(run_peer(method, mixture, frame)) for frame in PEER_FRAMES)
        for method in (pyroomacoustics.bss.auxiva, pyroomacoustics.bss.ilrma)
    ]
    plain = gain(separation.ica(mixture, RATE).sources)
    result = separation.ica(mixture, RATE, n_talkers=2, positions=positions)
    linear = np.einsum("fkm,mtf->ktf", result.unmixing, to_spectra(mixture, 1024, 256))
    ours = [gain(result.sources), gain(to_audio(linear, 256, len(mixture)))]
    return [*peers, max(peers), plain, *ours], result.azimuths


def score_scenes(rng, speech, noises, positions, cases) -> list[str]:
    """Mean gains and the median error of direction, over cases of (responses, azimuths)."""
    gains, errors = [], []
    for n, (responses, azimuths) in enumerate(cases):
        voices = map(simulation.play, excerpts(rng, speech, 2, SECONDS), responses)
        images = np.array([voice / voice[:, 0].std() for voice in voices])
        recording = noises[rng.integers(len(noises))]
        noise = simulation.scene(rng, images[0, :, 0], recording, 0, positions=positions).noise
        noise *= np.sqrt(2) / noise[:, 0].std() * 10 ** (-SNRS[n % len(SNRS)] / 20)
        hiss = 0.01 * rng.standard_normal(noise.shape)
        scores, found = compare(images.sum(0) + noise + hiss, images[..., 0], positions)
        gains.append(scores)
        errors += list(abs(np.sort(azimuths) - found))
    return [*(f"{g:.1f}" for g in np.mean(gains, 0)), f"{np.median(errors):.0f}°"]


def simulated_case(rng: np.random.Generator, positions) -> tuple[list[np.ndarray], list[float]]:
    room = simulation.Room(tuple(rng.uniform([5.5, 4.5, 2.7], [9, 7, 3.5])), rng.uniform(0.3, 0.6))
    first = rng.uniform(-60, 60)
    azimuths = [first, first - np.copysign(rng.uniform(30, 70), first)]
    return [room.response(rng, positions, rng.uniform(0.8, 1.5), a) for a in azimuths], azimuths


def measured_cases(rng, folder: Path, n_microphones: int, n_scenes: int) -> tuple[np.ndarray, list]:
    """Every second microphone from the middle of the 32 in line, and sources 20° or more apart."""
    geometry = json.loads((folder / "geometry.json").read_text())
    channels = 16 - n_microphones + 2 * np.arange(n_microphones)
    positions = np.array(geometry["arrays"]["line32"]["mics"])[channels, :2]
    sources = [
        (read_audio(folder / name)[0][:, channels], facts["source"][:2] - positions.mean(0))
        for name, facts in geometry["files"].items()
        if facts["array"] == "line32"
    ]
    cases = []
    while len(cases) < n_scenes:
        responses, places = zip(*(sources[i] for i in rng.choice(len(sources), 2)), strict=True)
        azimuths = [np.degrees(np.arctan2(*place)) for place in places]
        if np.ptp(azimuths) >= 20:
            cases.append((responses, azimuths))
    return positions, cases


def report_recordings(folder: Path) -> None:
    """Directions only: these recordings come without each talker's own signal to score against."""
    geometry = json.loads((folder / "geometry.json").read_text())
    rows = []
    for path in sorted([*folder.glob("respeaker-2src-*"), *folder.glob("lab-babble-snr*")]):
        array = geometry["arrays"][geometry["files"][path.name]["array"]]
        positions = np.array(array["mics"])[:, :2]
        result = separation.ica(*read_audio(path), n_talkers=2, positions=positions)
        rows.append([path.stem, *result.azimuths])
    print_table(["recording", "first azimuth", "second"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech", type=Path, help="a folder of speech")
    parser.add_argument("--noise", type=Path, nargs="+", required=True, help="files or folders")
    parser.add_argument("--measured", type=Path, help="the folder with office-line32-*.wav")
    parser.add_argument("--real", type=Path, help="the folder with respeaker-* and lab-babble-*")
    parser.add_argument("--scenes", type=int, default=6, help="for a pair; fewer for larger arrays")
    arguments = parser.parse_args()
    logging.getLogger("robaudio").setLevel(logging.ERROR)

    rng = np.random.default_rng(2)
    speech, noises = recordings([arguments.speech], SECONDS), recordings(arguments.noise)
    n_scenes = {2: arguments.scenes, 4: arguments.scenes // 2, 8: arguments.scenes // 3}
    arrays = {
        name: (positions, [simulated_case(rng, positions) for _ in range(n_scenes[len(positions)])])
        for name, positions in ARRAYS.items()
    }
    for n in (2, 4) if arguments.measured else ():
        arrays[f"measured, {n} at 60 mm"] = measured_cases(rng, arguments.measured, n, n_scenes[n])
    print_table(
        ["SDR gain, dB", "scenes", *HEADS, "direction error"],
        (
            [name, len(cases), *score_scenes(rng, speech, noises, positions, cases)]
            for name, (positions, cases) in arrays.items()
        ),
    )
    if arguments.real:
        report_recordings(arguments.real)


if __name__ == "__main__":
    main()
