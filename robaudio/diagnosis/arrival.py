"""When one talker's voice reaches each microphone."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from robaudio.compiled.structs import Complexes, Doubles
from robaudio.core.constants import FREQUENCIES
from robaudio.dsp.acoustics import SOUND_SPEED

_BINS = slice(10, 224)  # 300 Hz to 7 kHz
_CELLS = 2500  # of time and frequency that vote: the sharpest onsets
_COARSE = np.arange(-0.7, 0.7, 0.004)  # m of path
_FINE = np.arange(-0.012, 0.012, 0.0002)
_MEMORY = 23  # frames, over which an onset must be the loudest
_SHARPNESS = 12.0  # of a cell's vote; the mode of their phases, unlike the mean, ignores echoes
_LEAST_CELLS = 150
_LEAST_AGREEMENT = 0.4


@dataclass(frozen=True)
class Arrival:
    leads: Doubles  # m by which each microphone is nearer to the talker than their middle is
    is_clear: bool  # there was a voice, and it came from one place


def measure_arrival(spectra: Complexes) -> Arrival:
    """`spectra` is (microphones, frames, bins), all of one polarity."""
    count, cells = len(spectra), spectra[:, :, _BINS]
    if cells.shape[1] < 2 * _MEMORY:
        return Arrival(np.zeros(count), False)
    power = ndimage.uniform_filter1d((abs(cells) ** 2).mean(axis=0), 3, axis=1) + 1e-20
    floor = 4 * np.percentile(power, 20, axis=0)
    before = np.roll(ndimage.maximum_filter1d(power, _MEMORY, axis=0), _MEMORY // 2 + 2, axis=0)
    rise = power / (before + floor)  # the direct sound arrives first
    rise[: _MEMORY + 2] = 0
    chosen = (rise >= np.sort(rise, axis=None)[-min(_CELLS, rise.size)]) & (rise > 2.5)
    if chosen.sum() < _LEAST_CELLS:
        return Arrival(np.zeros(count), False)
    phases, weights = np.angle(cells[:, chosen]), np.log(rise[chosen]) ** 2
    wavenumbers = 2 * np.pi * FREQUENCIES[_BINS][chosen.nonzero()[1]] / SOUND_SPEED
    coarse = np.exp(-1j * np.outer(_COARSE, wavenumbers).astype(np.float32)) * weights

    paths, pairs = np.zeros((count, count)), list(itertools.combinations(range(count), 2))
    for a, b in pairs:
        turn = phases[b] - phases[a]
        near = _COARSE[(coarse @ np.exp(1j * turn)).real.argmax()] + _FINE
        votes = np.exp(_SHARPNESS * np.cos(turn - np.outer(near, wavenumbers))) @ weights
        paths[b, a] = near[votes.argmax()]
    leads = (paths - paths.T).mean(axis=1)
    aligned = phases - np.outer(leads, wavenumbers)
    agreements = [np.average(np.cos(aligned[a] - aligned[b]), weights=weights) for a, b in pairs]
    return Arrival(leads, min(agreements) > _LEAST_AGREEMENT)


def fit_wave(leads: Doubles, positions: Doubles) -> tuple[Doubles, float]:
    """The plane wave that best gives these leads at positions (microphones, 2).

    Returns its direction, about one long if the talker is level, and the largest error in metres.
    """
    centred = positions - positions.mean(axis=0)
    direction = np.linalg.lstsq(centred, leads, rcond=0.05)[0]
    return direction, float(abs(centred @ direction - leads).max())


def tolerance(positions: Doubles) -> float:
    """Metres by which a room, a housing or a near talker may move a lead."""
    return 0.004 + 0.1 * float(np.linalg.norm(positions[:, None] - positions, axis=2).max())
