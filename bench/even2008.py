"""The experiment of Even, Saruwatari and Shikano (2008), in a simulated station hall.

A talker stands 0.5 or 1.5 m ahead of a 21.5 mm pair, at RT60 1 s, in diffuse noise with a bell.
Infomax unmixes each sentence, and each solver picks the noise. The score is the noise reduction
rate (NRR): how much higher the noise-to-speech ratio is in that estimate than at the microphone.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from measuring import print_table, timed
from separation_tools import excerpts, recordings

from robaudio import simulation
from robaudio.core.constants import FRAME, HOP, RATE
from robaudio.core.settings import SOLVERS
from robaudio.separation.bands import Bands
from robaudio.separation.directions import Directions
from robaudio.separation.natural_gradient import infomax_ica
from robaudio.separation.solvers import find_swaps, new_solver
from robaudio.separation.spectra import to_spectra
from robaudio.separation.talkers import one_talker, solver_inputs

SECONDS = 7
DISTANCES = (0.5, 1.5)
SNRS = (0, 5, 10, 15, 20, 25)
HALL = simulation.Room(size=(16, 12, 6), rt60=1.0, place=(0.47, 0.36, 0.2))
DIRECTIONS = Directions(simulation.pair(), FRAME // 2 + 1)
SPEECH_BAND = (DIRECTIONS.frequencies >= 300) & (DIRECTIONS.frequencies <= 4000)
CURVES = (*SOLVERS, "sorted by direction", "null at the talker")
MEASURES = ("broadband NRR", "per-bin NRR")


def hall_scene(rng, voice, noise, bell, distance) -> tuple[np.ndarray, np.ndarray]:
    """Spectra of the speech and of the noise, equally strong. The bell has a fifth of the noise."""
    scene = simulation.scene(rng, voice, noise, 0, 0, distance, HALL)
    strike = np.pad(bell, (rng.integers(len(voice) - RATE), len(voice)))[: len(voice)]
    ringing = simulation.play(strike, HALL.tail(rng, simulation.pair()))
    ambience = (scene.noise + 0.5 * ringing * scene.noise.std() / ringing.std()) / np.sqrt(1.25)
    return to_spectra(scene.speech, FRAME, HOP), to_spectra(ambience, FRAME, HOP)


def noise_reduction(filters: np.ndarray, speech: np.ndarray, noise: np.ndarray) -> list[float]:
    """In dB, for filters (bins, microphones): the paper's, and the mean over 300 to 4000 Hz."""
    before = np.array([np.sum(abs(x[0]) ** 2, 0) for x in (noise, speech)])
    after = np.array(
        [np.sum(abs(np.einsum("fm,mtf->tf", filters, x)) ** 2, 0) for x in (noise, speech)]
    )
    broadband = 10 * np.log10(after.sum(1) / before.sum(1))
    per_bin = 10 * np.log10(after[:, SPEECH_BAND] / before[:, SPEECH_BAND]).mean(1)
    return [broadband[0] - broadband[1], per_bin[0] - per_bin[1]]


def score_curves(bands: Bands, rows: np.ndarray, speech: np.ndarray, noise: np.ndarray) -> list:
    def score(noise_rows: np.ndarray) -> list[float]:
        return noise_reduction((noise_rows @ bands.whiten)[:, 0], speech, noise)

    voices = (one_talker(bands, rows, DIRECTIONS, new_solver(name)) for name in SOLVERS)
    scores = [score(bands.colour[:, :1] - voice.rows) for voice in voices]
    # The two-talker rule: order each bin's outputs by direction, and call the better one the noise.
    mixing = bands.mixing(rows)
    order = np.argsort(np.angle(mixing[:, 1] / mixing[:, 0]))
    ordered = np.take_along_axis(bands.project_back(rows), order[..., None], 1)
    scores.append(np.max([score(ordered[:, [k]]) for k in range(2)], axis=0))
    return [*scores, score(bands.project_back(np.array([[1, -1]]) @ bands.colour))]


def solver_times(bands: Bands, rows: np.ndarray) -> list[float]:
    inputs, swaps = solver_inputs(bands, rows, DIRECTIONS, 0.0), np.empty(bands.n_bins, np.uint8)
    return [
        timed(lambda s=s: find_swaps(s, *inputs, swaps), 20)[1] for s in map(new_solver, SOLVERS)
    ]


def plot(means: np.ndarray, path: Path) -> None:
    figure = Figure(figsize=(9.5, 6.5), layout="constrained")
    grid = figure.subplots(2, 2, sharex=True)
    styles = [f"C{n}:" for n in range(4)] + ["C4-"] + [f"C{n}-" for n in range(4)] + ["C4:", "k--"]
    for (measure, distance), axes in np.ndenumerate(grid):
        for curve, style in enumerate(styles):
            axes.plot(SNRS, means[distance, :, curve, measure], style, label=CURVES[curve])
        axes.set(title=f"{DISTANCES[distance]} m", ylabel=f"{MEASURES[measure]} (dB)")
        axes.grid(alpha=0.3)
    figure.supxlabel("SNR at the microphone (dB)", fontsize="medium")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside right center")
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech", type=Path, help="a folder of speech")
    parser.add_argument("--noise", type=Path, nargs="+", required=True, help="crowds, traffic")
    parser.add_argument("--bell", type=Path, nargs="+", required=True, help="strikes of a bell")
    parser.add_argument("--sentences", type=int, default=20)
    parser.add_argument("--plot", type=Path, default=Path("even2008.png"))
    arguments = parser.parse_args()

    rng = np.random.default_rng(2008)
    voices = excerpts(rng, recordings([arguments.speech], SECONDS), arguments.sentences, SECONDS)
    noises, bells = recordings(arguments.noise), recordings(arguments.bell)
    scores = np.empty((len(voices), len(DISTANCES), len(SNRS), len(CURVES), len(MEASURES)))
    for n, d in np.ndindex(scores.shape[:2]):
        sounds = voices[n], noises[n % len(noises)], bells[n % len(bells)]
        speech, noise = hall_scene(rng, *sounds, DISTANCES[d])
        for s, snr in enumerate(SNRS):
            bands = Bands(speech + 10 ** (-snr / 20) * noise)
            rows = infomax_ica(bands)
            scores[n, d, s] = score_curves(bands, rows, speech, noise)

    means = scores.mean(0)
    cases = [(m, d, s) for m in range(2) for d in range(2) for s in (0, 4)]
    heads = [f"{MEASURES[m]}, {DISTANCES[d]} m, {SNRS[s]} dB" for m, d, s in cases]
    times = [f"{1e3 * seconds:.2g}" for seconds in solver_times(bands, rows)] + ["", ""]
    print_table(
        ["solver", *heads, "ms"],
        (
            [name, *(f"{means[d, s, c, m]:.1f}" for m, d, s in cases), times[c]]
            for c, name in enumerate(CURVES)
        ),
    )
    plot(means, arguments.plot)


if __name__ == "__main__":
    main()
