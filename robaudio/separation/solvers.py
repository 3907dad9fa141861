"""Which of ICA's two outputs is the speech, bin by bin (Even, Saruwatari and Shikano 2008).

Speech is spikier than diffuse noise. With m = |y| / √E|y|², the speech is the output with

- `kurtosis`: the larger E[m⁴];
- `laplacian`: the larger 1 / E[m];
- `pdf`: the smaller mean × deviation of the 10 likeliest of 300 values of m;
- `joint-pdf`: the smaller mean over the 20 likeliest of 50 × 50 values of (m₀, m₁);
- `doa`, the baseline: the direction nearer to the talker's.

A name that ends in `-doa` then overturns the bins that clearly contradict the talker's direction.
"""

import math

import numpy as np
from numpy.typing import NDArray

from robaudio.compiled.arithmetic import TINY_POWER
from robaudio.compiled.jit import inline, kernel
from robaudio.compiled.structs import Complexes, Floats, Integers, Struct, array

MAX_BINS = 1025

_FEATURES = ("kurtosis", "laplacian", "pdf", "joint-pdf", "doa")
_KURTOSIS, _LAPLACIAN, _PDF, _JOINT_PDF, _DOA = range(len(_FEATURES))
_PDF_CELLS, _PDF_PEAKS = 300, 10  # the paper's K and L
_JOINT_CELLS, _JOINT_PEAKS = 50, 20
_LARGEST_MODULUS = 5.0  # where the densities' grid ends; their peaks lie below 1.5
_SILVERMAN = 0.49  # his bandwidth factor 1.06, times the deviation 0.46 of Gaussian noise's m
_MAX_REACH = 64  # cells on either side of a Gaussian kernel's centre
_OUTLIER_RATIO = 2.0  # how much more talker the "noise" must hold than the "speech"


class Solver(Struct):
    feature: int
    uses_direction: bool
    energy: Floats = array(2, MAX_BINS)  # Σ|y|²
    spikiness: Floats = array(2, MAX_BINS)  # the output with more of it is the speech
    density: Floats = array(_JOINT_CELLS * _JOINT_CELLS)
    gaussian: Floats = array(2 * _MAX_REACH + 1)
    peaks: Integers = array(_JOINT_PEAKS)  # the densest cells, densest first


def configure_solver(solver: Solver, name: str) -> None:
    feature = name.removesuffix("-doa")
    if feature not in _FEATURES or name == "doa-doa":
        raise ValueError(
            f"unknown solver {name!r}: use one of {', '.join(_FEATURES)}, "
            "or one of the first four followed by -doa"
        )
    solver.feature = _FEATURES.index(feature)
    solver.uses_direction = name.endswith("doa")


def new_solver(name: str) -> Solver:
    solver = Solver()
    configure_solver(solver, name)
    return solver


@kernel
def find_swaps(
    solver: Solver,
    powers: Floats,
    demix: Complexes,
    steering: Complexes,
    coherence: Floats,
    swaps: NDArray[np.uint8],
) -> None:
    """Set `swaps` (bins,) where output 1, not output 0, is the speech.

    `powers` (2, frames, bins) is |y|², at any scale from 1e-15 to 1e15; `demix` is (output,
    microphone, bins). `steering` (bins,) is the talker's response at microphone 1 relative to
    microphone 0, and `coherence` (bins,) that of diffuse noise; these three matter only if
    `solver.uses_direction`.
    """
    if solver.feature != _DOA:
        _measure_moments(solver, powers)
    if solver.feature == _PDF or solver.feature == _JOINT_PDF:
        _measure_densities(solver, powers)
    for f in range(len(swaps)):
        if solver.feature == _DOA:
            # An output's direction is the one that the other output's filter cancels.
            swaps[f] = _null_match(demix, 0, f, steering[f]) > _null_match(demix, 1, f, steering[f])
            continue
        speech = 1 if solver.spikiness[1, f] > solver.spikiness[0, f] else 0
        if solver.uses_direction:
            in_speech = _talker_gain(demix, speech, f, steering[f], coherence[f])
            in_noise = _talker_gain(demix, 1 - speech, f, steering[f], coherence[f])
            if in_noise > _OUTLIER_RATIO * in_speech:
                speech = 1 - speech
        swaps[f] = speech == 1


@inline
def _null_match(demix: Complexes, output: int, f: int, steering: complex) -> float:
    """The cosine between the phase that a filter cancels and the talker's."""
    product = demix[output, 0, f].conjugate() * demix[output, 1, f] * steering
    return -product.real / abs(product)


@inline
def _talker_gain(
    demix: Complexes, output: int, f: int, steering: complex, coherence: float
) -> float:
    """|wᵀd|² / wᵀΓw*: a filter's gain for the talker over its gain for diffuse noise."""
    first, second = demix[output, 0, f], demix[output, 1, f]
    talker, total, difference = abs(first + second * steering), first + second, first - second
    return talker**2 / (
        (0.5 + 0.5 * coherence) * abs(total) ** 2 + (0.5 - 0.5 * coherence) * abs(difference) ** 2
    )


@inline
def _measure_moments(solver: Solver, powers: Floats) -> None:
    """One pass for the energy and either Σ|y|⁴ or Σ|y|. The floor makes silence steady."""
    _, n_frames, n_bins = powers.shape
    for output in range(2):
        energy, moment = solver.energy[output], solver.spikiness[output]
        for f in range(n_bins):
            energy[f] = moment[f] = 0.0
        for frame in range(n_frames):
            power = powers[output, frame]
            if solver.feature == _KURTOSIS:
                for f in range(n_bins):
                    floored = power[f] + TINY_POWER
                    energy[f] += floored
                    moment[f] += floored * floored
            else:
                for f in range(n_bins):
                    floored = power[f] + TINY_POWER
                    energy[f] += floored
                    moment[f] += math.sqrt(floored)
        for f in range(n_bins):
            if solver.feature == _KURTOSIS:
                moment[f] = moment[f] / (energy[f] * energy[f])
            else:
                moment[f] = energy[f] / (moment[f] * moment[f])


@inline
def _measure_densities(solver: Solver, powers: Floats) -> None:
    joint = solver.feature == _JOINT_PDF
    cells, n_peaks = (_JOINT_CELLS, _JOINT_PEAKS) if joint else (_PDF_CELLS, _PDF_PEAKS)
    reach = _sample_gaussian(solver.gaussian, powers.shape[1], cells)
    for f in range(powers.shape[2]):
        for output in range(2):
            if not (joint and output == 1):  # one joint density serves both outputs
                n_cells = _estimate_density(solver, powers, output, f, cells, reach)
                _find_peaks(solver, n_cells, n_peaks)
            mean = square = np.float64(0)
            for peak in range(n_peaks):
                cell = solver.peaks[peak]
                modulus = (cell // cells if joint and output == 1 else cell % cells) + 0.5
                mean += modulus / n_peaks
                square += modulus * modulus / n_peaks
            feature = mean if joint else mean * math.sqrt(square - mean * mean)
            solver.spikiness[output, f] = 1 / feature


@inline
def _sample_gaussian(gaussian: Floats, n_frames: int, cells: int) -> int:
    """Fill in the smoothing kernel around _MAX_REACH, and return how far it reaches."""
    width = _SILVERMAN * math.exp(-0.2 * math.log(n_frames + 1)) * cells / _LARGEST_MODULUS
    for tap in range(len(gaussian)):
        distance = (tap - _MAX_REACH) / width
        gaussian[tap] = math.exp(-0.5 * distance * distance)
    return min(int(3 * width), _MAX_REACH)


@inline
def _estimate_density(
    solver: Solver, powers: Floats, output: int, f: int, cells: int, reach: int
) -> int:
    """A histogram convolved with the Gaussian. The other output, if joint, runs down its rows."""
    rows = cells if solver.feature == _JOINT_PDF else 1
    for cell in range(rows * cells):
        solver.density[cell] = 0.0
    for frame in range(powers.shape[1]):
        across = cells * _grid_position(solver, powers, output, frame, f)
        down = cells * _grid_position(solver, powers, 1 - output, frame, f)
        if not across < cells:
            continue
        column = int(across)
        centre = 0 if rows == 1 or not down > 0 else int(down)
        start, stop = max(column - reach, 0), min(column + reach + 1, cells)
        taps = solver.gaussian[_MAX_REACH + start - column :]
        for row in range(max(centre - reach, 0), min(centre + reach + 1, rows)):
            weight = solver.gaussian[_MAX_REACH + row - centre]
            line = solver.density[row * cells + start :]
            for tap in range(stop - start):
                line[tap] += weight * taps[tap]
    return rows * cells


@inline
def _grid_position(solver: Solver, powers: Floats, output: int, frame: int, f: int) -> float:
    mean_power = solver.energy[output, f] / powers.shape[1]
    return math.sqrt((powers[output, frame, f] + TINY_POWER) / mean_power) / _LARGEST_MODULUS


@inline
def _find_peaks(solver: Solver, n_cells: int, n_peaks: int) -> None:
    """Insertion sort that keeps the densest cells only."""
    density, peaks = solver.density, solver.peaks
    for cell in range(n_cells):
        place = min(cell, n_peaks)
        while place > 0 and density[cell] > density[peaks[place - 1]]:
            if place < n_peaks:
                peaks[place] = peaks[place - 1]
            place -= 1
        if place < n_peaks:
            peaks[place] = cell
