"""What training minimises: error energy, compressed spectral error, lost intelligibility."""

import functools

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from robaudio.core.constants import FREQUENCIES
from robaudio.pipeline.suppression.features import BINS_IN_CELL, CELL_OF_BIN, CELLS
from robaudio.training.examples import (
    AIMED,
    BEAM,
    CANCELLED_NOISE,
    ICA_NOISE,
    LEARNT,
    NULL,
    TARGET,
)

_COMPRESSION = 0.3
_LOST_SPEECH = 1.5  # its weight against left-over noise
_LOST_ONSET = 6.0  # and how much more as a word begins: a plosive is all too like a knock
_ERROR_FLOOR = 0.04  # error power that is good enough, beside speech of power 1
_SEGMENT, _SEGMENT_STEP = 24, 8  # frames; STOI correlates envelopes over 384 ms
_FALSE_START, _NEAR_SPEECH = 3.0, 16  # its weight, and frames
_LATE_START = 2.0  # the weight of missing speech as a word begins
_WEIGHTS = {"energy": 1.0, "compressed": 16.0, "envelope": 3.0, "activity": 0.6}


def apply_filter(terms: Tensor, spectra: Tensor) -> Tensor:
    """As `suppression.network.apply_filter`; the result is (frames, batch, 2, CELLS)."""
    gain, cancelled, projected, real, imaginary, aimed, learnt = terms[:, :, :, None].unbind(2)
    null = spectra[:, :, NULL]
    turned_null = torch.stack([-null[:, :, 1], null[:, :, 0]], dim=2)
    noise = cancelled * spectra[:, :, CANCELLED_NOISE] + projected * spectra[:, :, ICA_NOISE]
    beam = spectra[:, :, BEAM] + aimed * spectra[:, :, AIMED] + learnt * spectra[:, :, LEARNT]
    return gain.sigmoid() * (beam - noise + real * null + imaginary * turned_null)


@functools.cache
def _tables(device: torch.device) -> tuple[Tensor, Tensor]:
    """Each cell's share of the bins (CELLS), and third-octave bands from 150 Hz (CELLS, 17)."""
    band_of_bin = np.round(3 * np.log2(np.maximum(FREQUENCIES, 1) / 150))
    bands = np.eye(CELLS)[CELL_OF_BIN].T @ (band_of_bin[:, None] == np.arange(17))
    shares = BINS_IN_CELL / BINS_IN_CELL.sum()
    return torch.tensor(shares).float().to(device), torch.tensor(bands).float().to(device)


def _power(spectrum: Tensor) -> Tensor:
    real, imaginary = spectrum.unbind(2)
    return real * real + imaginary * imaginary


def _envelope_error(output_power: Tensor, target_power: Tensor, activity: Tensor) -> Tensor:
    """One minus the correlation of band envelopes, where there is speech."""
    _, bands = _tables(activity.device)
    present = activity.unfold(0, _SEGMENT, _SEGMENT_STEP).mean(-1)
    output, target = (
        (power @ bands + 1e-4).sqrt().unfold(0, _SEGMENT, _SEGMENT_STEP)
        for power in (output_power, target_power)
    )
    output, target = output - output.mean(-1, keepdim=True), target - target.mean(-1, keepdim=True)
    norms = (output.square().sum(-1) + 1e-3) * (target.square().sum(-1) + 1e-3)
    correlation = ((output * target).sum(-1) * norms.rsqrt()).mean(-1)
    return ((1 - correlation) * (2 * present - 0.5).clamp(0, 1)).mean()


def _activity_error(logits: Tensor, activity: Tensor, onset: Tensor) -> Tensor:
    """Cross-entropy, heavier away from any speech: there a mistake is a false start."""
    near = functional.max_pool1d(activity.T, 2 * _NEAR_SPEECH + 1, 1, _NEAR_SPEECH).T
    weights = 1 + (_FALSE_START - 1) * (1 - near) + (_LATE_START - 1) * onset * activity
    return functional.binary_cross_entropy_with_logits(logits, activity, weights)


def losses(terms: Tensor, logits: Tensor, spectra: Tensor, labels: Tensor) -> dict[str, Tensor]:
    """The `total` and its parts, from the model's outputs and examples: (frames, batch, ...)."""
    (shares, _), (activity, onset) = _tables(terms.device), labels.unbind(2)
    output, target = apply_filter(terms, spectra), spectra[:, :, TARGET]
    output_power, target_power = _power(output) + 1e-7, _power(target) + 1e-7
    output_size, target_size = (
        (power.log() * (_COMPRESSION / 2)).exp() for power in (output_power, target_power)
    )
    product = (output * target).sum(2)
    error_power = (output_power + target_power - 2 * product) @ shares
    excess = output_size - target_size
    lost = _LOST_SPEECH + _LOST_ONSET * onset[..., None]
    magnitude = excess.square() * torch.where(excess < 0, lost, 1.0)
    cosine = product * (output_power * target_power).rsqrt()
    phase = 2 * output_size * target_size * (1 - cosine)
    parts = {
        "energy": (error_power.mean(0) + _ERROR_FLOOR).log().mean(),
        "compressed": (magnitude + 0.25 * phase).mean(),
        "envelope": _envelope_error(output_power, target_power, activity),
        "activity": _activity_error(logits, activity, onset),
    }
    total = torch.stack([_WEIGHTS[name] * part for name, part in parts.items()]).sum()
    return {"total": total, **parts}
