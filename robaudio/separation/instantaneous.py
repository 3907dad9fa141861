"""Separation of instantaneous mixtures x(t) = A s(t), as a mixing desk makes them."""

import logging
import numbers
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robaudio.compiled.structs import Doubles
from robaudio.core.limits import check_rate
from robaudio.separation import cumulants, pauses
from robaudio.separation.algebra import adjoint, mixing_of, whitener
from robaudio.separation.limits import INSTANTANEOUS, check_count
from robaudio.separation.mixtures import Separation, check_mixture, chunks

_WINDOW = 0.1  # s, as in the paper
_STEPS_PER_WINDOW = 4
_EMPHASIS = 0.95  # keeps hum and rumble from filling the pauses
_FRAME = 0.032  # s: the refinement's spectra
_MOST_PATCHES = 1 << 17  # about a minute's worth at 16 kHz
_MOST_IMAGINARY = 1.5  # chance gives about 0.5
_FAINT = 0.03  # of a source's amplitude in its strongest channel

log = logging.getLogger("robaudio")


def desm(
    audio: ArrayLike,
    rate: int,
    *,
    n_talkers: int | None = None,
    refine: bool = True,
    threshold: float = 0.05,
    angle: float = 10.0,
) -> Separation:
    """Extract the sources that pause, by Rivet's Direction Estimation of Separating Matrix.

    With R₁ the covariance of all of `audio` (samples, channels) and R₂(τ) that of 100 ms, solve
    R₂ φ = λ R₁ φ. Where the least λ is under `threshold` (η) a source is silent, and φ is the row
    that extracts it. A kernel PCA of those φ, with a kernel `angle` (θ₀) degrees wide, gives the
    rows B = WᵀKV and, unless `n_talkers` is given, their number. The source with the most pauses
    comes first. `refine=False` stops there, as the paper does; the default looks for pauses after
    a high-pass filter, and then improves each row with `pauses.refine_rows`.
    """
    for keyword, value, most in ("threshold", threshold, 1), ("angle", angle, 90):
        if not (isinstance(value, numbers.Real) and 0 < float(value) < most):
            raise ValueError(f"`{keyword}` must lie between 0 and {most}, not {value!r}")
    samples, mean, covariance = check_mixture(audio, check_rate(rate), INSTANTANEOUS)
    if n_talkers is not None:
        check_count("n_talkers", n_talkers, len(mean))
    windows = _window_covariances(samples, mean, rate, _EMPHASIS if refine else 0.0)
    whiten = whitener(windows.mean(0))
    values, directions = pauses.quietest_directions(whiten @ windows @ whiten.T)
    rows = pauses.principal_directions(directions[values <= threshold], angle, n_talkers) @ whiten
    if not len(rows):
        raise ValueError(
            "DESM found no pauses: no source falls silent for 100 ms at a time; try jade, or "
            "fd-desm or ica for a recording made in a room"
        )
    if len(rows) < (n_talkers or 0):
        raise ValueError(
            f"DESM found pauses of {len(rows)} source(s), not {n_talkers}: ask for fewer talkers, "
            "or try jade"
        )
    rows /= np.sqrt(np.einsum("ki,ij,kj->k", rows, covariance, rows))[:, None]
    if refine:
        whiten = whitener(covariance)
        patches = _patches(samples, mean, whiten, rate)
        rows = pauses.refine_rows(rows @ np.linalg.inv(whiten), patches) @ whiten
    _warn_of_delays(samples, mean, covariance)
    return _project_back(samples, rows, covariance)


def jade(audio: ArrayLike) -> Separation:
    """Separate as many sources as channels, by Cardoso and Souloumiac's JADE.

    After whitening, the rotation U maximises Σᵢₖₗ cum(yᵢ, yᵢ, yₖ, yₗ)²: it makes the fourth-order
    cumulant matrices as diagonal as they can jointly be. The largest kurtosis comes first.
    """
    samples, mean, covariance = check_mixture(audio, None, INSTANTANEOUS)
    whiten = whitener(covariance)
    tensor = cumulants.cumulant_tensor(chunk @ whiten.T for chunk in chunks(samples, mean, 4096))
    rotation = cumulants.diagonalise_jointly(tensor)
    kurtosis = np.einsum("ijkl,ai,aj,ak,al->a", tensor, *[rotation] * 4)
    # Five deviations of the kurtosis that this many independent Gaussian samples show by chance.
    n_gaussian = (abs(kurtosis) < max(5 * np.sqrt(24 / len(samples)), 0.1)).sum()
    if n_gaussian == len(kurtosis):
        raise ValueError(
            "the input is steady Gaussian noise with no pauses or peaks, which JADE cannot "
            "separate: it needs sources such as speech or music"
        )
    if n_gaussian > 1:
        log.warning(f"{n_gaussian} sources are nearly Gaussian, so they may stay mixed together")
    _warn_of_delays(samples, mean, covariance)
    return _project_back(samples, rotation[np.argsort(-kurtosis)] @ whiten, covariance)


def performance_index(unmixing: ArrayLike, mixing: ArrayLike, n_talkers: int) -> float:
    """Rivet's PI = Σᵢ (Σⱼ |Cᵢⱼ| / maxₖ |Cᵢₖ| − 1), with C = BA. It is 0 for a perfect extraction.

    The talkers are the first `n_talkers` columns of `mixing`. Each is scored on the row that
    extracts it best, relative to its own entry there, so a talker that was missed scores over 1.
    """
    gains = abs(np.asarray(unmixing) @ np.asarray(mixing))
    with np.errstate(divide="ignore"):
        return float((gains.sum(1, keepdims=True) / gains[:, :n_talkers] - 1).min(0).sum())


def _window_covariances(
    samples: NDArray[Any], mean: Doubles, rate: int, emphasis: float
) -> Doubles:
    """R₂(τ) of x(t) − emphasis·x(t − 1). A filter that all channels share leaves A as it is."""
    step = round(_WINDOW * rate / _STEPS_PER_WINDOW)
    emphasised = (c[1:] - emphasis * c[:-1] for c in chunks(samples, mean, 1024 * step + 1))
    return np.concatenate(
        [pauses.window_covariances(chunk, step, _STEPS_PER_WINDOW) for chunk in emphasised]
    )


def _sample_spectra(
    samples: NDArray[Any], mean: Doubles, whiten: Doubles, size: int, most: int
) -> NDArray[np.complex128]:
    """(frames, channels, size / 2), without DC: at `most` so many frames, from all over."""
    starts = np.linspace(0, len(samples) - size, min(2 * len(samples) // size, most), dtype=int)
    frames = np.lib.stride_tricks.sliding_window_view(samples, size, axis=0)[starts]
    window = np.hanning(size) / np.linalg.norm(np.hanning(size))
    return np.fft.rfft(whiten @ (frames - mean[:, None]) * window)[..., 1:]


def _patches(samples: NDArray[Any], mean: Doubles, whiten: Doubles, rate: int) -> Doubles:
    """Covariances of time-frequency patches, one frame by eight bins."""
    size = 16 * round(_FRAME * rate / 16)
    spectra = _sample_spectra(samples, mean, whiten, size, _MOST_PATCHES * 16 // size)
    parts = spectra.view(np.float64).reshape(len(spectra), len(mean), -1, 16).swapaxes(1, 2)
    return (parts @ parts.swapaxes(2, 3)).reshape(-1, len(mean), len(mean)) / 8


def _warn_of_delays(samples: NDArray[Any], mean: Doubles, covariance: Doubles) -> None:
    """Without delays every cross-spectrum is real, so a steady imaginary part betrays a room."""
    spectra = _sample_spectra(samples, mean, whitener(covariance), 128, 512).transpose(2, 1, 0)
    spectra = whitener((spectra @ adjoint(spectra)).real) @ spectra
    spectra /= np.linalg.norm(spectra, axis=1, keepdims=True) + 1e-12
    imaginary = ((spectra @ adjoint(spectra)).imag ** 2).sum((1, 2)) / spectra.shape[2]
    if np.quantile(imaginary, 0.75) > _MOST_IMAGINARY:
        log.warning(
            "the channels differ by delays, as microphones in a room do, and this method cannot "
            "undo those: use ica or fd-desm"
        )


def _project_back(samples: NDArray[Any], unmixing: Doubles, covariance: Doubles) -> Separation:
    mixing = mixing_of(unmixing, covariance)
    for source in np.flatnonzero(abs(mixing[0]) < _FAINT * abs(mixing).max(0)):
        log.warning(
            f"source {source + 1} is faint in the first channel, and so in the result: to hear it, "
            f"put channel {abs(mixing[:, source]).argmax()} of those in use first"
        )
    filters = (mixing[0, :, None] * unmixing).T
    sources = np.concatenate([(chunk @ filters).astype(np.float32) for chunk in chunks(samples)])
    if len(unmixing) == len(covariance):
        return Separation(sources, unmixing)
    return Separation(sources, unmixing, (samples[:, 0] - sources.sum(1)).astype(np.float32))
