"""One picture of a run: before, after, speech activity and talkers, in bounded memory."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from robaudio.core.chunks import Chunk
from robaudio.core.constants import RATE

_MOST_COLUMNS = 2000
_RANGE = 65.0  # dB shown below the loudest
# Okabe and Ito's colours, which the colour-blind can tell apart
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000")


class _Timeline:
    """Rows in time order. When there are too many, neighbours merge into their larger value."""

    def __init__(self, width: int, step: float) -> None:
        self.columns = np.empty((0, width), np.float32)
        self._waiting = self.columns
        self._step, self._merged = step, 1

    def add(self, rows: np.ndarray) -> None:
        rows = np.concatenate([self._waiting, rows], dtype=np.float32)
        merged, self._waiting = _merge(rows, self._merged)
        self.columns = np.concatenate([self.columns, merged])
        while len(self.columns) > _MOST_COLUMNS:
            self.columns, odd = _merge(self.columns, 2)
            self._waiting = np.concatenate([odd.repeat(self._merged, axis=0), self._waiting])
            self._merged *= 2

    @property
    def edges(self) -> np.ndarray:
        """Seconds at which the columns begin and the last one ends."""
        return np.arange(len(self.columns) + 1) * self._step * self._merged


def _merge(rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest of each `count` rows, ignoring NaN, and the rows left over."""
    whole = len(rows) // count * count
    return np.fmax.reduce(rows[:whole].reshape(-1, count, rows.shape[1]), axis=1), rows[whole:]


class _Spectrogram:
    """Magnitudes up to 8 kHz in 32 ms frames, at any rate; a full-scale sine is 1."""

    def __init__(self, rate: int) -> None:
        self._hop = round(0.016 * rate)
        self._window = np.hanning(2 * self._hop).astype(np.float32) * 2 / self._hop
        self._samples = np.zeros(self._hop // 2, np.float32)
        self.top = min(rate, RATE) / 2
        self._bins = round(self.top * 2 * self._hop / rate)
        self.timeline = _Timeline(self._bins, self._hop / rate)

    def add(self, samples: np.ndarray) -> None:
        self._samples = np.concatenate([self._samples, np.nan_to_num(samples, posinf=0, neginf=0)])
        if len(self._samples) >= len(self._window):
            frames = sliding_window_view(self._samples, len(self._window))[:: self._hop]
            self.timeline.add(np.abs(np.fft.rfft(frames * self._window)[:, : self._bins]))
            self._samples = self._samples[len(frames) * self._hop :]

    def decibels(self) -> np.ndarray:
        return 20 * np.log10(self.timeline.columns.T + 1e-10)


class _Talkers:
    """Each talker's utterances and bearings. In a long run, only some bearings are kept."""

    def __init__(self) -> None:
        self._bearings: dict[tuple[int, int], tuple[float, float]] = {}  # by talker and column
        self._utterances: list[tuple[int, float, float, float]] = []
        self._column = 0.05  # s

    def add(self, chunk: Chunk) -> None:
        self._utterances += [(u.talker, u.start, u.end, u.azimuth) for u in chunk.utterances]
        for event in chunk.events:
            if event["type"] == "bearing":
                column = int(event["time"] / self._column)
                self._bearings[event["talker"], column] = event["time"], event["azimuth"]
        while chunk.time > _MOST_COLUMNS * self._column:
            self._column *= 2
            self._bearings = {(talker, n // 2): at for (talker, n), at in self._bearings.items()}

    def draw(self, axes: Any, ignored: Sequence[tuple[float, float]]) -> None:
        """Bearings are dots. An utterance is a band at its azimuth, or at zero without one."""
        bearings = np.reshape([(key[0], *at) for key, at in self._bearings.items()], (-1, 3))
        utterances = np.nan_to_num(np.reshape(self._utterances, (-1, 4)))
        talkers = np.union1d(bearings[:, 0], utterances[:, 0])
        colours = np.array(_COLOURS)

        def coloured(ids: np.ndarray) -> np.ndarray:
            return colours[np.searchsorted(talkers, ids) % len(colours)]

        ids, starts, ends, azimuths = utterances.T
        axes.hlines(azimuths, starts, ends, colors=list(coloured(ids)), linewidth=9, alpha=0.25)
        axes.scatter(*bearings[:, 1:].T, s=6, color=list(coloured(bearings[:, 0])), linewidth=0)
        for talker, colour in zip(talkers, colours, strict=False):
            axes.plot([], [], "o", color=colour, label=f"talker {talker:.0f}")
        if len(talkers):
            axes.legend(
                loc="lower right",
                bbox_to_anchor=(1, 1),
                ncols=len(colours),
                frameon=False,
                borderaxespad=0,
                handletextpad=0,
                columnspacing=1,
            )
        for first, last in ignored:
            width = 360 if last - first >= 360 else (last - first) % 360
            for start in (first % 360, first % 360 - 360, first % 360 - 720):
                axes.axhspan(start, start + width, color="0.9", zorder=0)
        reach = 180 if np.any(np.abs(np.append(bearings[:, 2], azimuths)) > 90) or ignored else 90
        axes.set(ylim=(-1.1 * reach, 1.1 * reach), yticks=np.linspace(-reach, reach, 5))


class Overview:
    """Collects a run block by block, then draws it."""

    def __init__(self, rate: int, hop: int, ignored: Sequence[tuple[float, float]] = ()) -> None:
        self._before, self._after = _Spectrogram(rate), _Spectrogram(RATE)
        self._tracks = _Timeline(3, hop / RATE)
        self._talkers, self._ignored = _Talkers(), ignored

    def add(self, microphone: np.ndarray, chunk: Chunk) -> None:
        """Samples of the first microphone, and what the front end returned for them."""
        self._before.add(microphone)
        self._after.add(chunk.speech)
        tracks = [chunk.speech_probability, chunk.hops["in_speech"], chunk.hops["gain_db"]]
        self._tracks.add(np.stack(tracks, axis=1))
        self._talkers.add(chunk)

    def save(self, path: Path, title: str) -> None:
        from matplotlib.figure import Figure  # slow to import, and rarely needed

        figure = Figure(figsize=(11, 7.5), layout="constrained")
        figure.suptitle(title, parse_math=False)
        before, after, activity, bearing = figure.subplots(
            4, sharex=True, height_ratios=[3, 3, 1.1, 2.2]
        )
        edges, (probability, in_speech, gain) = self._tracks.edges, self._tracks.columns.T
        # One colour scale for both, but for the output gain.
        loudest = np.percentile(np.append(self._before.decibels(), -100), 99.9)
        panels = [
            (before, self._before, "Before", loudest),
            (after, self._after, "After", loudest + (np.median(gain) if len(gain) else 0)),
        ]
        for axes, spectrogram, name, top in panels:
            axes.set_title(name, loc="left")
            axes.set(ylabel="kHz", ylim=(0, RATE / 2000))
            if (levels := spectrogram.decibels()).size:
                image = axes.imshow(
                    levels,
                    origin="lower",
                    aspect="auto",
                    extent=(0, spectrogram.timeline.edges[-1], 0, spectrogram.top / 1000),
                    cmap="magma",
                    vmin=top - _RANGE,
                    vmax=top,
                )
                figure.colorbar(image, ax=axes, label="dBFS", pad=0.01)

        activity.fill_between(edges[:-1], in_speech, step="post", color="0.85", linewidth=0)
        activity.plot(edges[:-1], probability, color="0.25", linewidth=1)
        activity.set_title("Speech probability; shaded while anyone speaks", loc="left")
        activity.set(ylim=(0, 1.05), yticks=[0, 1])
        self._talkers.draw(bearing, self._ignored)
        bearing.set_title("Talkers" + "; grey is ignored" * bool(self._ignored), loc="left")
        bearing.set(xlim=(0, max(edges[-1], 0.1)), xlabel="seconds", ylabel="degrees")
        bearing.grid(alpha=0.3)
        with warnings.catch_warnings():
            # Some scripts have no font.
            warnings.filterwarnings("ignore", "Glyph|Matplotlib currently")
            figure.savefig(path, dpi=110)
