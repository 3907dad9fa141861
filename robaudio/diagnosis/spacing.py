"""The distance between two microphones, from how alike they hear a room.

The coherence of a talker plus diffuse sound is Γ(f) = a·exp(j·kd·sin θ) + (1 − a)·sin(kd)/(kd),
with k = 2πf/c. Each candidate d is scored by its best fit over a and θ.
"""

import numpy as np
from scipy.ndimage import uniform_filter1d

from robaudio.diagnosis.findings import Finding
from robaudio.dsp.acoustics import SOUND_SPEED, diffuse_coherence

_CANDIDATES = np.geomspace(0.005, 0.4, 48)  # m
_TOLERANCE = 1.3  # an array's body makes its spacing look this much larger or smaller
_CLEAR_MISFIT = 0.14  # root-mean-square coherence that the set spacing leaves unexplained


def judge_spacing(
    powers: np.ndarray, cross: np.ndarray, frequencies: np.ndarray, spacing: float
) -> Finding:
    """`powers` is (2, frames, bands) and `cross` (frames, bands), at the bands' `frequencies`."""
    level = uniform_filter1d(powers.sum(axis=0), 5, axis=1)
    floor = np.percentile(level, 10, axis=0)
    # Fading sound is mostly reverberation, and well above the microphones' own hiss.
    fading = (level > 8 * floor) & (level < np.roll(level, 2, axis=0))
    near = np.abs(np.log(_CANDIDATES / spacing)) < np.log(_TOLERANCE)
    for cells in (fading, level < 3 * floor):
        weights, counts = cells / level, cells.sum(axis=0)
        scale = np.sqrt((weights * powers).sum(axis=1).prod(axis=0)) + 1e-30
        coherence, trust = (weights * cross).sum(axis=0) / scale, counts / (counts + 20)
        if trust.mean() < 0.15:
            continue
        misfits = _misfits(coherence, trust, frequencies)
        best = np.argmax(misfits <= 1.05 * misfits.min())  # the smallest that fits
        estimate = _CANDIDATES[best]
        # Steady hiss looks like wide spacing, but cannot turn the coherence negative.
        dips = uniform_filter1d(coherence.real, 9).min() < -0.12
        if cells is not fading and estimate > spacing and not dips and not near[best]:
            continue
        wider = misfits[2 * spacing < _CANDIDATES].min(initial=1.0)
        if near[best] and wider**2 - misfits[best] ** 2 > _CLEAR_MISFIT**2 / 2:
            return Finding("spacing", "ok", f"the sound fits a spacing of {1000 * spacing:g} mm")
        if misfits[near].min() ** 2 - misfits[best] ** 2 > _CLEAR_MISFIT**2:
            return Finding(
                "spacing",
                "problem",
                f"the spacing is set to {1000 * spacing:g} mm but sounds like about "
                f"{1000 * estimate:.0f} mm. Measure it, and give --spacing in metres, or --array.",
            )
    unsure = "this sound does not reveal the spacing; try talking from one side, along the pair"
    return Finding("spacing", "note", unsure)


def _misfits(coherence: np.ndarray, trust: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """The weighted root-mean-square error that each candidate spacing leaves."""
    phases = _CANDIDATES[:, None, None] * 2 * np.pi * frequencies / SOUND_SPEED
    direct = np.exp(1j * phases * np.linspace(-1, 1, 41)[:, None])  # (spacings, angles, bands)
    diffuse = diffuse_coherence(frequencies, _CANDIDATES[:, None, None])
    weights = trust / trust.sum()
    errors = []
    for share in np.linspace(0, 1, 11):
        model = share * direct + (1 - share) * diffuse
        overlap, power = (model.conj() * coherence).real @ weights, np.abs(model) ** 2 @ weights
        shrink = np.clip(overlap / power, 0.85, 1)  # a little hiss lowers all of it
        errors.append(np.abs(coherence) ** 2 @ weights - 2 * shrink * overlap + shrink**2 * power)
    return np.sqrt(np.maximum(np.min(errors, axis=(0, 2)), 0))
