"""Where talkers stand: the front end's direction finder, on a mixing matrix's columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from robaudio.compiled.jit import kernel
from robaudio.compiled.structs import Complexes, Floats
from robaudio.compiled.vectors import LANES
from robaudio.core.constants import BINS, FREQUENCIES, RATE
from robaudio.core.geometry import Position, in_a_line
from robaudio.dsp import directions
from robaudio.dsp.acoustics import coherence_matrices
from robaudio.dsp.directions import DIRECTIONS, END_GROUP, FIRST_GROUP, DirectionFinder
from robaudio.separation.products import Matrices

_SELF_NOISE = 0.1  # assumed beside diffuse noise of power 1


class Directions:
    """An array in diffuse noise. Of `n_bins` up to 8 kHz, those below `highest` Hz count."""

    def __init__(
        self, positions: Sequence[Position], n_bins: int, highest: float = RATE / 2
    ) -> None:
        self._places = (np.asarray(positions, float) - positions[0]).astype(np.float32, "C")
        self.is_line, self._stride = in_a_line(positions), n_bins // BINS
        self.frequencies = np.linspace(0, RATE / 2, n_bins)
        self.coherence = coherence_matrices(self.frequencies, self._places)
        end = min(END_GROUP * LANES, int(np.searchsorted(FREQUENCIES, highest)))
        self.band = slice(FIRST_GROUP * LANES * self._stride, end * self._stride, self._stride)

        self._finder, count = DirectionFinder(), len(self._places)
        noise = self.coherence[:: self._stride][: END_GROUP * LANES] + _SELF_NOISE * np.eye(count)
        entries = noise[(..., *np.tril_indices(count))].reshape(END_GROUP, LANES, -1)
        self._finder.factors[:, : entries.shape[2], :LANES] = entries.swapaxes(1, 2)
        _prepare(self._finder, self._places, self.is_line)

    def steering(self, azimuths: Sequence[float]) -> Matrices:
        """(bins, microphones, azimuths): plane waves, relative to the first microphone."""
        one: Any = np.float32(1)
        steps = [
            [directions.bin_rotation(at, one * a, one) for a in azimuths] for at in self._places
        ]
        return np.exp(1j * np.angle(steps) * (self.frequencies / FREQUENCIES[1])[:, None, None])

    def match(self, columns: Matrices) -> Floats:
        """(band, K, DIRECTIONS): log-likelihoods, from 0 up, of columns (bins, mics, K).

        Only phases count, so microphones may differ in gain.
        """
        phases = np.exp(1j * np.angle(columns[:: self._stride])).T.astype(np.complex64, "C")
        likelihoods = np.empty((len(columns[self.band]), len(phases), DIRECTIONS), np.float32)
        _match(self._finder, phases, likelihoods)
        return likelihoods - likelihoods.min()

    def azimuth(self, scores: Floats) -> float:
        """Of the peak in (DIRECTIONS) scores."""
        return round(directions.azimuth_of(self._finder, scores, int(scores.argmax())), 1)

    def find(self, columns: Matrices, weights: Floats, n_talkers: int) -> list[float]:
        """The one or two azimuths that best explain the columns, weighted by (bins, K).

        Each bin is free to pair its columns with the directions either way round.
        """
        votes = self.match(columns) * weights[self.band, :, None].astype(np.float32)
        if n_talkers == 1:
            return [self.azimuth(votes.max(1).sum(0))]
        straight = votes[:, 0, :, None] + votes[:, 1, None]
        scores = np.maximum(straight, straight.swapaxes(1, 2)).sum(0)  # of every two directions
        first, second = np.unravel_index(scores.argmax(), scores.shape)
        return [self.azimuth(scores[second]), self.azimuth(scores[first])]


@kernel
def _prepare(finder: DirectionFinder, places: Floats, is_line: bool) -> None:
    directions.place(finder, places, is_line, 0.0)
    for group in range(FIRST_GROUP, END_GROUP):
        directions.assume_noise(finder, group)


@kernel
def _match(finder: DirectionFinder, spectra: Complexes, likelihoods: Floats) -> None:
    for column in range(len(spectra)):
        for n in range(len(likelihoods)):
            if n % LANES == 0:
                directions.observe(finder, spectra[column], FIRST_GROUP + n // LANES)
            directions.match(finder, FIRST_GROUP * LANES + n)
            for d in range(DIRECTIONS):
                likelihoods[n, column, d] = finder.log_likelihood[d]
