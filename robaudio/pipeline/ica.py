"""Block-wise ICA over the last four seconds of a pair, for the front end's noise estimate.

Auxiliary-function ICA (Ono and Miyabe 2010) with the closed-form update for two sources: one
warm-started iteration every quarter of a second. Output 0 is the speech, output 1 the noise. The
learned suppressor's verdict on each bin is part of both sources' models; it leans on ICA less than
subtraction does, and needs an iteration only once a second.

The hop loop calls `remember` and `estimate_noise`; any thread may call `adapt_ica`.
"""

import math

import numpy as np
from numpy.typing import NDArray

from robaudio.compiled.arithmetic import TINY_POWER, power, scaled, single
from robaudio.compiled.jit import inline, kernel, large_kernel
from robaudio.compiled.structs import Complexes, Floats, Struct, array
from robaudio.core.constants import BINS, FREQUENCIES
from robaudio.dsp.acoustics import diffuse_coherence
from robaudio.pipeline.beams.pair import SELF_NOISE
from robaudio.pipeline.handover import IDLE, POSTED, SOLVED, Handover, hand_over, state_of
from robaudio.separation.pair_update import LEAST_DETERMINANT, LOADING, solve_pair, unit_trace
from robaudio.separation.solvers import Solver, configure_solver, find_swaps

_BLOCK = 16  # frames between iterations, at first
_EARLY_FRAMES = 128
_WINDOW_BLOCKS = 16
_RING_BLOCKS = 20  # the spare ones are written while the window is being read
_MODEL_FLOOR = 0.2  # of a source's variance, where the suppressor gave it nothing
_PULL = 0.3  # weight of the tracked direction in the noise row's covariance
_MOST_PROJECTED = 4.0  # largest amplitude of the projected-back noise, for diffuse noise of 1


class NoiseFilter(Struct):
    row: Complexes = array(2, BINS)  # cancels the talker; diffuse noise passes at unit power
    projection: Complexes = array(BINS)  # from that row's output back to the first microphone


class Ica(Struct):
    # The hop loop's own.
    frames: int
    period: int  # frames between iterations
    current: NoiseFilter
    # Terms are |x0|², |x1|², the real and imaginary parts of x1·conj(x0), and speech's share.
    terms: Floats = array(_RING_BLOCKS * _BLOCK, 5, BINS)
    block_sums: Floats = array(_RING_BLOCKS, 4, BINS)
    # Handed back and forth.
    handover: Handover
    blocks: int
    steering: Complexes = array(BINS)
    coherence: Floats = array(BINS)
    solved: NoiseFilter
    # The adaptation's own.
    pull: float
    trust: float  # in the suppressor's shares
    demix: Complexes = array(2, 2, BINS)  # output, microphone, bin
    forms: Floats = array(2, 4, BINS)  # an output's power is its form times the terms
    covariance: Floats = array(4, BINS)
    weighted: Floats = array(2, 4, BINS)
    powers: Floats = array(2 * _WINDOW_BLOCKS * _BLOCK * BINS)
    swaps: NDArray[np.uint8] = array(BINS)
    solver: Solver


def configure_ica(ica: Ica, solver: str, spacing: float, learned: bool) -> None:
    """Only the `learned` suppressor knows more of the sources than ICA does itself."""
    ica.trust, ica.period = float(learned), 4 * _BLOCK if learned else _BLOCK
    configure_solver(ica.solver, solver)
    ica.pull = _PULL * ica.solver.uses_direction
    ica.demix[:] = np.array([[0.5, 0.5], [0.5, -0.5]])[..., None]  # a talker straight ahead
    null_gain = 1 / np.sqrt(0.5 * (1 - diffuse_coherence(FREQUENCIES, spacing)) + SELF_NOISE)
    for noise_filter in ica.current, ica.solved:
        noise_filter.row[:] = ica.demix[1] * null_gain
        noise_filter.projection[:] = 1 / null_gain


@inline
def _copy_filter(source: NoiseFilter, target: NoiseFilter) -> None:
    for k in range(BINS):
        target.row[0, k], target.row[1, k] = source.row[0, k], source.row[1, k]
        target.projection[k] = source.projection[k]


@kernel
def remember(
    ica: Ica, spectra: Complexes, share: Floats, steering: Complexes, coherence: Floats
) -> None:
    """Store one frame (every 16 ms), take up a finished filter, and post a job when one is due."""
    terms = ica.terms[ica.frames % (_RING_BLOCKS * _BLOCK)]
    for k in range(BINS):
        cross = spectra[1, k] * spectra[0, k].conjugate()
        terms[0, k], terms[1, k] = power(spectra[0, k]), power(spectra[1, k])
        terms[2, k], terms[3, k], terms[4, k] = cross.real, cross.imag, share[k]
    sums = ica.block_sums[ica.frames // _BLOCK % _RING_BLOCKS]
    kept = single(ica.frames % _BLOCK > 0)
    for term in range(4):
        for k in range(BINS):
            sums[term, k] = kept * sums[term, k] + terms[term, k]
    ica.frames += 1

    if state_of(ica.handover) == SOLVED:
        _copy_filter(ica.solved, ica.current)
        hand_over(ica.handover, IDLE)
    period = ica.period if ica.frames > _EARLY_FRAMES else _BLOCK
    if ica.frames % period == 0 and state_of(ica.handover) == IDLE:
        ica.blocks = ica.frames // _BLOCK
        for k in range(BINS):
            ica.steering[k], ica.coherence[k] = steering[k], coherence[k]
        hand_over(ica.handover, POSTED)


@kernel
def estimate_noise(ica: Ica, spectra: Complexes, noise: Complexes, projected: Complexes) -> None:
    """Write the noise output, and its projection back to the first microphone."""
    row = ica.current.row
    for k in range(BINS):
        noise[k] = row[0, k] * spectra[0, k] + row[1, k] * spectra[1, k]
        projected[k] = ica.current.projection[k] * noise[k]


@kernel
def _normalise(ica: Ica, first_block: int) -> None:
    """Write each output's power as a form in the terms, scaled to a mean of one."""
    covariance, share = ica.covariance, 1.0 / single((ica.blocks - first_block) * _BLOCK)
    for term in range(4):
        for k in range(BINS):
            covariance[term, k] = 0.0
        for block in range(first_block, ica.blocks):
            sums = ica.block_sums[block % _RING_BLOCKS, term]
            for k in range(BINS):
                covariance[term, k] += share * sums[k]
    for output in range(2):
        form = ica.forms[output]
        for k in range(BINS):
            first, second = ica.demix[output, 0, k], ica.demix[output, 1, k]
            cross = scaled(second * first.conjugate(), 2.0)
            a, b = power(first) * (1.0 + LOADING), power(second) * (1.0 + LOADING)
            mean = a * covariance[0, k] + b * covariance[1, k] + TINY_POWER
            mean += cross.real * covariance[2, k] - cross.imag * covariance[3, k]
            form[0, k], form[1, k] = a / mean, b / mean
            form[2, k], form[3, k] = cross.real / mean, -cross.imag / mean


@kernel
def _weigh_frames(ica: Ica, first_frame: int, powers: Floats) -> None:
    """Fill powers (2, frames, bins), and sum each output's covariance weighted against them."""
    for output in range(2):
        for term in range(4):
            for k in range(BINS):
                ica.weighted[output, term, k] = 0.0
    for frame in range(powers.shape[1]):
        terms = ica.terms[(first_frame + frame) % (_RING_BLOCKS * _BLOCK)]
        for output in range(2):
            form, weighted, own = ica.forms[output], ica.weighted[output], powers[output, frame]
            broadband = 0.0
            for k in range(BINS):
                level = form[0, k] * terms[0, k] + form[1, k] * terms[1, k]
                own[k] = abs(level + form[2, k] * terms[2, k] + form[3, k] * terms[3, k])
                broadband += own[k]
            # Half the bin's own power and half the frame's: the second ties the bins together.
            broadband = broadband / single(BINS) + 1e-4
            for k in range(BINS):
                share = 1.0 - terms[4, k] if output else terms[4, k]
                weight = 1.0 / ((own[k] + broadband) * (ica.trust * share + _MODEL_FLOOR))
                weighted[0, k] += weight * terms[0, k]
                weighted[1, k] += weight * terms[1, k]
                weighted[2, k] += weight * terms[2, k]
                weighted[3, k] += weight * terms[3, k]


@kernel
def _update(ica: Ica) -> None:
    """New rows and their projection back. A bin whose result is unsound keeps what it had."""
    for k in range(BINS):
        speech_output = 1 if ica.swaps[k] else 0
        in_pauses = unit_trace(ica.weighted[speech_output], k)
        a, b, c = unit_trace(ica.weighted[1 - speech_output], k)
        # As if the talker had also been heard, without noise, from the tracked direction.
        pull = 0.5 * ica.pull
        in_speech = (a + pull, b + pull, c + scaled(ica.steering[k], pull))
        (s0, s1), (n0, n1), determinant = solve_pair(in_pauses, in_speech)
        if not power(determinant) > LEAST_DETERMINANT:
            continue
        ica.demix[0, 0, k], ica.demix[0, 1, k] = s0, s1
        ica.demix[1, 0, k], ica.demix[1, 1, k] = n0, n1
        diffuse = math.sqrt(
            1.0 + 2.0 * (SELF_NOISE + ica.coherence[k] * (n0 * n1.conjugate()).real)
        )
        projection = scaled(s1 * determinant.conjugate(), -diffuse / power(determinant))
        excess = max(1.0, math.sqrt(power(projection)) / _MOST_PROJECTED)
        ica.solved.row[0, k], ica.solved.row[1, k] = (
            scaled(n0, 1 / diffuse),
            scaled(n1, 1 / diffuse),
        )
        ica.solved.projection[k] = scaled(projection, 1.0 / excess)


@large_kernel
def adapt_ica(ica: Ica) -> bool:
    """Run the posted iteration and publish its filter whole; False if none is posted."""
    if state_of(ica.handover) != POSTED:
        return False
    first_block = max(0, ica.blocks - _WINDOW_BLOCKS)
    n_frames = (ica.blocks - first_block) * _BLOCK
    powers = ica.powers[: 2 * n_frames * BINS].reshape((2, n_frames, BINS))
    _normalise(ica, first_block)
    _weigh_frames(ica, first_block * _BLOCK, powers)
    find_swaps(ica.solver, powers, ica.demix[:], ica.steering[:], ica.coherence[:], ica.swaps[:])
    _update(ica)
    hand_over(ica.handover, SOLVED)
    return True
