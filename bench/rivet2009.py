"""Figure 4 of Rivet (2009): two talkers among music, mixed by random matrices, 2 to 10 sources."""

import argparse
import logging
import warnings
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from measuring import print_table, timed
from separation_tools import excerpts, recordings
from sklearn.decomposition import FastICA
from sklearn.exceptions import ConvergenceWarning

from robaudio.core.constants import RATE
from robaudio.separation import desm, jade, performance_index

SECONDS = 6
SIZES = range(2, 11)
METHODS = {
    "JADE": lambda audio: jade(audio).unmixing,
    "FastICA": lambda audio: FastICA(random_state=0).fit(audio).components_,
    "DESM as published": lambda audio: desm(audio, RATE, refine=False).unmixing,
    "DESM": lambda audio: desm(audio, RATE).unmixing,
}


def trial(method, audio: np.ndarray, mixing: np.ndarray) -> tuple[float, int, float]:
    """The index, the number of sources returned, and CPU seconds. A refusal is the worst score."""
    try:
        unmixing, seconds = timed(lambda: method(audio))
    except ValueError:
        return 1e6, 0, 0.0
    return performance_index(unmixing, mixing, 2), len(unmixing), seconds


def plot(indices: np.ndarray, path: Path) -> None:
    figure = Figure(figsize=(6.5, 4), layout="constrained")
    axes = figure.subplots()
    for name, values in zip(METHODS, indices.transpose(2, 1, 0), strict=True):
        low, median, high = np.percentile(values, [25, 50, 75], axis=0)
        axes.semilogy(SIZES, median, "o-", label=name)
        axes.fill_between(SIZES, low, high, alpha=0.15)
    axes.set(xlabel="sources, two of them talkers", ylabel="performance index (median, quartiles)")
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech", type=Path, help="a folder of speech")
    parser.add_argument("music", type=Path, help="a folder of at least eight pieces")
    parser.add_argument("--mixtures", type=int, default=100, help="for each number of sources")
    parser.add_argument("--plot", type=Path, default=Path("rivet2009.png"))
    arguments = parser.parse_args()
    logging.getLogger("robaudio").setLevel(logging.ERROR)
    warnings.simplefilter("ignore", ConvergenceWarning)

    rng = np.random.default_rng(2009)
    speech, music = (recordings([p], SECONDS, True) for p in (arguments.speech, arguments.music))
    results = np.empty((len(SIZES), arguments.mixtures, len(METHODS), 3))
    for n, trials in zip(SIZES, results, strict=True):
        for row in trials:
            pieces = excerpts(rng, music, max(n - 2, 1), SECONDS)[: n - 2]
            mixing = rng.uniform(-1, 1, (n, n))
            audio = np.vstack([excerpts(rng, speech, 2, SECONDS), pieces]).T @ mixing.T
            row[:] = [trial(method, audio, mixing) for method in METHODS.values()]

    indices, counts, seconds = np.moveaxis(results, 3, 0)
    medians = np.median(indices, axis=1)
    print_table(
        ["sources", *METHODS, "JADE / DESM", "DESM counts 2", "DESM misses a talker"],
        (
            [n, *(f"{m:.2g}" for m in row), f"{row[0] / row[3]:.0f}"]
            + [f"{np.mean(share):.0%}" for share in (count[:, 3] == 2, index[:, 3] > 1)]
            for n, row, count, index in zip(SIZES, medians, counts, indices, strict=True)
        ),
    )
    print_table(
        ["median ms", *METHODS],
        (
            [n, *(f"{1e3 * s:.0f}" for s in row)]
            for n, row in zip(SIZES, np.median(seconds, 1), strict=True)
        ),
    )
    plot(indices, arguments.plot)


if __name__ == "__main__":
    main()
