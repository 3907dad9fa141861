"""Separation of recordings made in a room, x(f, t) = A(f) s(f, t). Results are at 16 kHz.

The three methods differ in how they unmix each bin. `n_talkers` says what becomes of the outputs:

- None: as many sources as channels, their permutations aligned, the spikiest first.
- 1: a pair's talker and the noise (`rest`), told apart by `solver`, as in Even et al. (2008).
- 2: two voices in diffuse noise (see `talkers`), in order of azimuth.

`positions` are the microphones' (x, y) in metres, with azimuth = atan2(x, y). Only `n_talkers`
needs them.
"""

import functools
import logging
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from robaudio.compiled.structs import Floats
from robaudio.core.constants import FRAME, HOP, RATE
from robaudio.core.geometry import Position
from robaudio.core.limits import check_rate
from robaudio.core.settings import Settings
from robaudio.dsp.resampling import resample_array
from robaudio.separation import pauses, talkers
from robaudio.separation.alignment import align, excess_spikiness
from robaudio.separation.auxiliary import auxiliary_ica
from robaudio.separation.bands import Bands
from robaudio.separation.directions import Directions
from robaudio.separation.limits import CONVOLUTIVE, ChannelError, check_count, check_memory
from robaudio.separation.mixtures import Separation, check_mixture
from robaudio.separation.natural_gradient import infomax_ica
from robaudio.separation.products import Matrices
from robaudio.separation.solvers import new_solver
from robaudio.separation.spectra import to_audio, to_spectra

# Frame and hop for each `n_talkers`. Unmixing talkers needs frames that span the strong
# reflections; masking them needs frames short enough that a point holds one voice.
_FRAMING = {None: (2048, 512), 1: (FRAME, HOP), 2: (1024, 256)}
# Bytes at the peak for each sample at 16 kHz: whatever the channels, and for each of them.
_MEMORY = {None: (0, 53), 1: (0, 38), 2: (170, 23)}
_EMPTY = 10**-3.5  # of the median power in the telephone band
_SOLVER = "laplacian-doa"
_LOCALITY = 0.5
_REFINEMENTS = 10
_MOST_ITERATIONS = 100_000
_STRETCH = RATE // 10  # samples over which a level is measured
_LEAST_SWING = 2.0  # of a band's power; steady noise swings by 1.5 at most
_PAUSE = 0.25  # of a source's mean power: reverberation keeps pauses shallow

log = logging.getLogger("robaudio")


def ica(
    audio: ArrayLike,
    rate: int,
    *,
    n_talkers: int | None = None,
    positions: Sequence[Position] = (),
    solver: str | None = None,
    n_iterations: int = 30,
) -> Separation:
    """Auxiliary-function ICA of `audio` (samples, channels): w_k ← (W·E[xxᴴ / r_k])⁻¹ e_k.

    r_k² is half the output's power in the bin and half that in the frame, as in the front end.
    """
    check_count("n_iterations", n_iterations, _MOST_ITERATIONS)
    unmix = functools.partial(auxiliary_ica, n_iterations=n_iterations, locality=_LOCALITY)
    return _separate(audio, rate, unmix, n_talkers, positions, solver)


def infomax(
    audio: ArrayLike,
    rate: int,
    *,
    n_talkers: int | None = None,
    positions: Sequence[Position] = (),
    solver: str | None = None,
    n_iterations: int = 300,
) -> Separation:
    """Infomax with kernel-estimated scores φ: W ← W + μ (I − E[φ(y) yᴴ]) W in each bin."""
    check_count("n_iterations", n_iterations, _MOST_ITERATIONS)
    unmix = functools.partial(infomax_ica, n_iterations=n_iterations)
    return _separate(audio, rate, unmix, n_talkers, positions, solver)


def fd_desm(
    audio: ArrayLike,
    rate: int,
    *,
    n_talkers: int | None = None,
    positions: Sequence[Position] = (),
    solver: str | None = None,
    refine: bool = True,
) -> Separation:
    """DESM in each bin: R₂(f, τ) φ = λ R₁(f) φ, and a kernel PCA of the φ with small λ.

    `refine` then reweights all frames against each row's own output, by ten iterations of `ica`.
    """

    def unmix(bands: Bands) -> Matrices:
        rows = align(bands, np.array([pauses.rows_of_bin(band) for band in bands]))
        return auxiliary_ica(bands, _REFINEMENTS, _LOCALITY, rows) if refine else rows

    separation = _separate(audio, rate, unmix, n_talkers, positions, solver)
    levels = _stretch_means(separation.sources**2, _STRETCH)
    if (np.quantile(levels, 0.05, axis=0) > _PAUSE * levels.mean(0)).all():
        raise ValueError("fd-desm found no pauses: no source falls silent for 100 ms; try ica")
    return separation


def _separate(
    audio: ArrayLike,
    rate: int,
    unmix: Callable[[Bands], Matrices],
    n_talkers: int | None,
    positions: Sequence[Position],
    solver: str | None,
) -> Separation:
    pair_solver = new_solver(Settings(solver=solver or _SOLVER).solver)
    samples, mean, covariance = check_mixture(audio, check_rate(rate), CONVOLUTIVE)
    _check_request(len(mean), n_talkers, positions, solver)
    check_memory(len(samples) * RATE / rate * np.dot(_MEMORY[n_talkers], (1, len(mean))))
    level = np.float32(np.sqrt(covariance[0, 0]))
    samples = np.subtract(samples, mean, dtype=np.float32) / level
    samples = samples if rate == RATE else resample_array(samples, int(rate), RATE)
    frame, hop = _FRAMING[n_talkers]
    bands = Bands(to_spectra(samples, frame, hop))
    _check_variation(bands, frame, hop)
    rows = unmix(bands)

    if n_talkers is None:
        rows = align(bands, rows)
        rows = bands.project_back(rows[:, np.argsort(-excess_spikiness(bands, rows).mean(0))])
        sources = to_audio(bands.outputs(rows), hop, len(samples))
        return Separation(sources * level, rows @ bands.whiten)
    directions = Directions(positions, bands.n_bins, _bandwidth(bands, rate))
    if n_talkers == 1:
        voices = talkers.one_talker(bands, rows, directions, pair_solver)
    else:
        voices = talkers.two_talkers(bands, rows, directions)
    sources = to_audio(voices.spectra, hop, len(samples))
    rest = samples[:, 0] - sources.sum(1)
    return Separation(sources * level, voices.rows @ bands.whiten, rest * level, voices.azimuths)


def _check_request(
    n_channels: int, n_talkers: int | None, positions: Sequence[Position], solver: str | None
) -> None:
    if n_talkers not in list(_FRAMING):
        raise ValueError(
            f"`n_talkers` must be 1 or 2, not {n_talkers!r}; unset, it is one a channel"
        )
    if solver is not None and n_talkers != 1:
        raise ValueError("a `solver` tells one talker from noise: give it with `n_talkers=1`")
    if n_talkers == 1 and n_channels != 2:
        raise ChannelError("`n_talkers=1` takes two microphones: choose them")
    try:
        places: np.ndarray = np.asarray(positions, float)
    except (ValueError, TypeError):
        places = np.empty(0)
    if n_talkers and (places.shape != (n_channels, 2) or not 0 < np.ptp(places, 0).max() < np.inf):
        raise ValueError(f"directions need the (x, y) `positions` of all {n_channels} microphones")


def _bandwidth(bands: Bands, rate: int) -> float:
    """Hz up to which the phases are the room's, also in audio that once had a lower rate.

    Above lie the images of resampling, faint but with the phases of other frequencies.
    """
    frequencies, powers = np.linspace(0, RATE / 2, bands.n_bins), bands.covariance[:, 0, 0].real
    usual = np.median(powers[(frequencies > 300) & (frequencies < 3400)])
    empty = frequencies[(powers < _EMPTY * usual) & (frequencies > 3400)]
    edge = empty[0] if len(empty) > bands.n_bins // 8 else np.inf  # not a notch, or a codec's top
    return min(0.48 * rate, 0.85 * edge)


def _check_variation(bands: Bands, frame: int, hop: int) -> None:
    """Steady Gaussian sources cannot be told apart, and any answer would be chance."""
    powers = bands.total_powers()[: bands.n_bins // 2, frame // hop : -frame // hop]
    by_kilohertz = powers.reshape(4, -1, powers.shape[1]).mean(1)
    low, high = np.quantile(_stretch_means(by_kilohertz.T, _STRETCH // hop), [0.001, 0.999], axis=0)
    if (high < _LEAST_SWING * low).all():
        raise ValueError(
            "the input is steady noise with no pauses or peaks, which cannot be separated: "
            "it needs sources such as speech"
        )


def _stretch_means(values: Floats, length: int) -> Floats:
    return values[: len(values) // length * length].reshape(-1, length, values.shape[1]).mean(1)
