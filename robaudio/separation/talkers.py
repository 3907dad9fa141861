"""One or two talkers in diffuse noise, each with a direction, from ICA's rows in any order."""

import logging
from typing import NamedTuple

import numpy as np

from robaudio.compiled.structs import Complexes, Floats
from robaudio.separation.algebra import adjoint
from robaudio.separation.alignment import excess_spikiness, nearby_mean
from robaudio.separation.bands import Bands
from robaudio.separation.directions import Directions
from robaudio.separation.products import Matrices
from robaudio.separation.solvers import Solver, find_swaps

_N_ITERATIONS = 10
_REVERBERATION = 0.3  # a talker's diffuse part at the start, beside a direct sound of power 1
_SELF_NOISE = 0.03
_LEAST_PRIOR = 1e-3
_LEAST_GAIN = 0.2
_LEAST_GAP = 12.0  # degrees between two talkers
_END_OF_LINE = 87.0  # degrees
_LEAST_ENERGY, _LEAST_MATCH = 0.1, 0.4  # of the other talker's

log = logging.getLogger("robaudio")


class Voices(NamedTuple):
    spectra: Complexes  # (talkers, frames, bins), at the first microphone
    rows: Matrices  # their linear filters
    azimuths: tuple[float, ...]


def one_talker(bands: Bands, rows: Matrices, directions: Directions, solver: Solver) -> Voices:
    """A pair's speech output, which `solver` picks in each bin, projected back."""
    found = _vote(bands, rows, directions, 1)
    swaps = np.empty(bands.n_bins, np.uint8)
    find_swaps(solver, *solver_inputs(bands, rows, directions, found[0]), swaps)
    speech = bands.project_back(rows)[np.arange(bands.n_bins), swaps, None]
    return Voices(bands.outputs(speech), speech, tuple(found))


def solver_inputs(
    bands: Bands, rows: Matrices, directions: Directions, azimuth: float
) -> tuple[Floats, Complexes, Complexes, Floats]:
    """The powers, filters, steering and coherence that `find_swaps` takes."""
    return (
        np.ascontiguousarray(bands.powers(rows).transpose(1, 2, 0)),
        np.ascontiguousarray((rows @ bands.whiten * bands.levels).transpose(1, 2, 0), np.complex64),
        directions.steering([azimuth])[:, 1, 0].astype(np.complex64),
        directions.coherence[:, 0, 1].astype(np.float32),
    )


def two_talkers(bands: Bands, rows: Matrices, directions: Directions) -> Voices:
    """The statistical and DOA solvers, joined by a spatial mixture model.

    The two directions and a diffuse field start three classes, p(z | k) ∝ (zᴴR_k⁻¹z)^−M / det R_k.
    EM refits them, sharing each frame's priors between nearby bins, which leaves no permutation to
    solve. A voice is its class's Wiener filter, times the root of its posterior γ.
    """
    waves = directions.steering(_vote(bands, rows, directions, 2)).swapaxes(1, 2)[..., None]
    diffuse, own = directions.coherence[:, None], _SELF_NOISE * np.eye(bands.n_channels)
    classes = np.concatenate([waves @ adjoint(waves) + _REVERBERATION * diffuse, diffuse], 1) + own
    whiten = (bands.whiten * bands.levels)[:, None]
    posteriors = _fit_mixture(bands, whiten @ classes @ adjoint(whiten))[:, :2]

    covariances = bands.covariances(posteriors)
    columns = bands.colour @ np.linalg.eigh(covariances)[1][..., -1].swapaxes(1, 2)
    matches = directions.match(columns).mean(0)
    azimuths = np.array([directions.azimuth(scores) for scores in matches])
    order = np.argsort(azimuths)
    filters = (bands.colour[:, None, :1] @ covariances)[:, order, 0]  # the mixture's own is I
    gains = np.maximum(np.sqrt(posteriors[:, order]), _LEAST_GAIN).transpose(1, 2, 0)
    voices = Voices(bands.outputs(filters) * gains, filters, tuple(azimuths[order].tolist()))
    _warn_of_doubts(voices, matches.max(1), directions)
    return voices


def _warn_of_doubts(voices: Voices, matches: Floats, directions: Directions) -> None:
    """With a single talker, the second class takes up reverberation or noise."""
    energies = np.linalg.norm(voices.spectra, axis=(1, 2)) ** 2
    gap = voices.azimuths[1] - voices.azimuths[0]
    if (
        min(gap, 360 - gap) < _LEAST_GAP
        or energies.min() < _LEAST_ENERGY * energies.max()
        or matches.min() < _LEAST_MATCH * matches.max()
    ):
        log.warning(
            "there may be only one talker: one voice is faint, has no clear direction, or comes "
            "from where the other does"
        )
    elif directions.is_line and max(map(abs, voices.azimuths)) > _END_OF_LINE:
        log.warning("a voice comes from the very end of the array: if not, check the spacing")


def _vote(bands: Bands, rows: Matrices, directions: Directions, n_talkers: int) -> list[float]:
    """Each bin's two spikiest outputs vote for their directions, by how spiky they are."""
    spikiness = excess_spikiness(bands, rows)
    spikiest = np.argsort(-spikiness)[:, :2]
    columns = np.take_along_axis(bands.mixing(rows), spikiest[:, None], 2)
    return directions.find(columns, np.take_along_axis(spikiness, spikiest, 1), n_talkers)


def _fit_mixture(bands: Bands, classes: Matrices) -> Floats:
    """Posteriors (bins, classes, frames), after iterating R_k ← E[γ_k zzᴴ / zᴴR_k⁻¹z]."""
    identity = np.eye(bands.n_channels)
    posteriors = _posteriors(bands, classes, np.ones(1, np.float32))[0]
    distances = bands.total_powers()[:, None] + np.float32(1e-6)
    for _ in range(_N_ITERATIONS):
        classes = bands.covariances(posteriors / distances) + 1e-12 * identity
        classes /= np.trace(classes, axis1=2, axis2=3).real[..., None, None]
        priors = np.maximum(nearby_mean(posteriors), _LEAST_PRIOR)
        posteriors, distances = _posteriors(bands, classes + 1e-5 * identity, priors)
    return posteriors


def _posteriors(bands: Bands, classes: Matrices, priors: Floats) -> tuple[Floats, Floats]:
    """γ_k ∝ prior·p(z | k), and the distances zᴴR_k⁻¹z."""
    # With unit determinants, the likelihood is a power of the distance alone.
    volumes = np.exp(np.linalg.slogdet(classes)[1] / bands.n_channels)[..., None, None]
    distances = abs(bands.quadratic_forms(np.linalg.inv(classes / volumes))) + np.float32(1e-6)
    nearness = (distances.min(1, keepdims=True) / distances).clip(1e-3)
    posteriors = nearness**bands.n_channels * priors
    return posteriors / posteriors.sum(1, keepdims=True), distances
