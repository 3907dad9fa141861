"""Where talkers stand, from the columns of a mixing matrix and the array's geometry."""

from collections.abc import Sequence

import numpy as np

from robaudio.compiled.structs import Floats
from robaudio.core.constants import RATE
from robaudio.core.geometry import Position, in_a_line
from robaudio.dsp.acoustics import SOUND_SPEED, coherence_matrices
from robaudio.separation.algebra import whitener
from robaudio.separation.products import Matrices

_BAND = (200, 7000)  # Hz
_MOST_BINS = 256  # more would only cost time
_ELEVATIONS = (0, 30, 55)  # degrees; a line of microphones cannot tell them from azimuth
_SELF_NOISE = 0.1  # assumed beside diffuse noise of power 1


class Directions:
    """A grid of directions, and what an array hears from each of them."""

    def __init__(
        self, positions: Sequence[Position], n_bins: int, highest: float = RATE / 2
    ) -> None:
        places = np.asarray(positions, float) - positions[0]
        self.is_line = in_a_line(positions)
        azimuths = np.arange(-90.0, 91.0) if self.is_line else np.arange(-178.0, 181.0, 2)
        heights = np.radians(_ELEVATIONS[: 1 if self.is_line else None])
        self.azimuths = np.tile(azimuths, len(heights))
        angles, reach = np.radians(self.azimuths), np.repeat(np.cos(heights), len(azimuths))
        self.leads = places @ (reach * [np.sin(angles), np.cos(angles)]) / SOUND_SPEED  # s
        self.frequencies = np.linspace(0, RATE / 2, n_bins)
        self.coherence = coherence_matrices(self.frequencies, places)
        low, high = np.searchsorted(self.frequencies, (_BAND[0], min(_BAND[1], highest)))
        self.band = slice(low, high, max(1, n_bins // _MOST_BINS))

    def steering(self, chosen: Sequence[int] | slice, bins: slice = slice(None)) -> Matrices:
        """(bins, microphones, directions): a plane wave, relative to the first microphone."""
        return np.exp(2j * np.pi * self.frequencies[bins, None, None] * self.leads[:, chosen])

    def match(self, columns: Matrices) -> Floats:
        """(band, K, directions), 0 to 1: how like each direction columns (bins, mics, K) are.

        Only phases count, so microphones may differ in gain. Diffuse noise is whitened first, or
        every direction would match at low frequencies.
        """
        n_microphones = len(self.leads)
        whiten = whitener(self.coherence[self.band] + _SELF_NOISE * np.eye(n_microphones))
        heard = whiten @ np.exp(1j * np.angle(columns[self.band]))
        waves = whiten @ self.steering(slice(None), self.band)
        heard, waves = (v / np.linalg.norm(v, axis=1, keepdims=True) for v in (heard, waves))
        return (abs(heard.conj().swapaxes(1, 2) @ waves) ** 4).astype(np.float32)

    def find(self, columns: Matrices, weights: Floats, n_talkers: int) -> list[int]:
        """The one or two directions that best explain the columns, weighted by (bins, K).

        Each bin is free to pair its columns with the directions either way round.
        """
        votes = self.match(columns) * weights[self.band, :, None].astype(np.float32)
        found = [int(votes.max(1).sum(0).argmax())] * n_talkers
        for _ in range(6 * (n_talkers - 1)):  # place each talker in turn, given the other
            straight = votes[:, 0] + votes[:, 1, found[1], None]
            crossed = votes[:, 1] + votes[:, 0, found[1], None]
            found = [found[1], int(np.maximum(straight, crossed).sum(0).argmax())]
        return found
