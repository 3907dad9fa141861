"""Weighted prediction error (Nakatani et al. 2010), block by block and with no delay.

Late reverberation is what earlier frames of all the microphones predict of this one. The hop loop
subtracts that; the adaptation fits the predictor, weighing most the frames in which the suppressor
heard least speech.
"""

from robaudio.compiled.arithmetic import TINY_POWER, single
from robaudio.compiled.complex_vectors import (
    PAIRED_LANES,
    complex_of,
    conj,
    get,
    get_group,
    put,
    put_group,
    squared,
)
from robaudio.compiled.jit import inline, kernel, large_kernel
from robaudio.compiled.memory import zero
from robaudio.compiled.structs import Complexes, Floats, Struct, array
from robaudio.compiled.vectors import LANES, at_least, spread
from robaudio.core.constants import PHASES
from robaudio.core.geometry import MOST_MICROPHONES
from robaudio.dsp.hermitian import entry, factorise, mean_diagonal, solve
from robaudio.pipeline.handover import IDLE, POSTED, SOLVED, Handover, hand_over, state_of

_GROUPS = 14  # to 3.5 kHz; above that it gains little that the suppressor does not
_DELAY = 4  # frames; nearer ones overlap this one, or hold its wanted early reflections
_MOST_TAPS, _MOST_INPUTS = 8, 28  # frames, and frames × microphones
_BLOCK = 16  # frames in a job
_EARLY_BLOCKS, _BLOCKS_A_FIT = 8, 4  # after the first few, not every job refits
_RING = 64  # frames; the spare ones are written while a block is being read
_MEMORY = 0.984  # for each block: 16 s
_LOADING, _EARLY_LOADING = 1e-3, 1.0  # the second fades with the frames seen
_LEAST_SPEECH = 0.4  # share of a bin's power that is assumed to be speech
_MOST_GROWTH = 1.0  # of a bin's power; past it the prediction is wrong, and is withdrawn
_ENTRIES = _MOST_INPUTS * (_MOST_INPUTS + 1) // 2


class Dereverberation(Struct):
    """Rows of inputs run over the microphones within a frame, and from the oldest frame on."""

    # The hop loop's own.
    count: int  # of microphones
    selection: int  # the layout's
    frames: int
    ready: bool
    current: int  # of `filters`
    history: Floats = array(PHASES, _GROUPS, _RING * MOST_MICROPHONES, PAIRED_LANES)
    speech_powers: Floats = array(_RING, _GROUPS * LANES)
    predictions: Floats = array(MOST_MICROPHONES, PAIRED_LANES)
    # Handed back and forth.
    handover: Handover
    job_count: int
    job_selection: int
    job_frames: int
    job_refits: bool
    filters: Floats = array(2, _GROUPS, MOST_MICROPHONES * _MOST_INPUTS, PAIRED_LANES)
    # The adaptation's own.
    fitted_selection: int
    covariance: Floats = array(_GROUPS, _ENTRIES, PAIRED_LANES)
    cross: Floats = array(_GROUPS, MOST_MICROPHONES * _MOST_INPUTS, PAIRED_LANES)
    window: Floats = array((_BLOCK + _DELAY + _MOST_TAPS) * MOST_MICROPHONES, PAIRED_LANES)
    weights: Floats = array(_BLOCK * LANES)
    weighted: Floats = array(_BLOCK, PAIRED_LANES)
    factor: Floats = array(_ENTRIES, PAIRED_LANES)


@inline
def _taps(count: int) -> int:
    return min(_MOST_TAPS, _MOST_INPUTS // count)


@kernel
def restart_dereverberation(state: Dereverberation, count: int, selection: int) -> None:
    state.count, state.selection, state.frames, state.ready = count, selection, 0, False


@kernel
def dereverberate(state: Dereverberation, spectra: Complexes, phase: int) -> None:
    """Store spectra (microphones, bins), and subtract their late reverberation in place."""
    count, taps = state.count, _taps(state.count)
    frame = state.frames - (phase > 0)  # `learn_reverberation` has counted this tick's
    for group in range(_GROUPS):
        history, filters = state.history[phase, group], state.filters[state.current, group]
        for m in range(count):
            put(history, frame % _RING * count + m, get_group(spectra[m], group))
        if not state.ready:
            continue
        before, after = spread(TINY_POWER), spread(TINY_POWER)
        for m in range(count):
            late = complex_of(0.0, 0.0)
            for tap in range(taps):
                earlier, row = (
                    (frame - _DELAY - taps + 1 + tap) % _RING * count,
                    (m * taps + tap) * count,
                )
                for n in range(count):
                    late += get(history, earlier + n) * conj(get(filters, row + n))
            put(state.predictions, m, late)
            heard = get_group(spectra[m], group)
            before += squared(heard)
            after += squared(heard - late)
        trust = 1.0 / at_least(after / (_MOST_GROWTH * before), 1.0)
        for m in range(count):
            dry = get_group(spectra[m], group) - get(state.predictions, m) * trust
            put_group(spectra[m], group, dry)
        if count == 1:
            put_group(spectra[1], group, get_group(spectra[0], group))


@kernel
def learn_reverberation(state: Dereverberation, speech: Complexes) -> None:
    """Note the suppressor's output, take up a finished fit, and post one if due; every 16 ms."""
    for group in range(_GROUPS):
        put_group(
            state.speech_powers[state.frames % _RING], group, squared(get_group(speech, group))
        )
    state.frames += 1
    if state_of(state.handover) == SOLVED:
        if state.job_refits and state.job_selection == state.selection:
            state.current, state.ready = 1 - state.current, True
        hand_over(state.handover, IDLE)
    if state.frames % _BLOCK == 0 and state_of(state.handover) == IDLE:
        state.job_count, state.job_selection = state.count, state.selection
        state.job_frames, blocks = state.frames, state.frames // _BLOCK
        state.job_refits = blocks < _EARLY_BLOCKS or blocks % _BLOCKS_A_FIT == 0
        hand_over(state.handover, POSTED)


@kernel
def _load_block(state: Dereverberation, group: int) -> None:
    """Fill `window` with the block and the frames that predict it, and `weights`."""
    count, reach = state.job_count, _DELAY + _taps(state.job_count) - 1
    recent = spread(0.0)
    for t in range(reach + _BLOCK):
        frame, level = state.job_frames - _BLOCK - reach + t, spread(0.0)
        for m in range(count):
            heard = get(state.history[0, group], frame % _RING * count + m) * single(frame >= 0)
            put(state.window, t * count + m, heard)
            level += squared(heard) / single(count)
        # Or one frame of sudden silence would outweigh minutes.
        recent = at_least(0.8 * recent, level)
        if t >= reach:
            speech = get_group(state.speech_powers[frame % _RING], group)
            variance = speech + _LEAST_SPEECH * level + 1e-3 * recent + TINY_POWER
            put_group(state.weights, t - reach, 1.0 / variance)


@kernel
def _accumulate(state: Dereverberation, group: int) -> None:
    count, window = state.job_count, state.window
    size, present = count * _taps(count), (_DELAY + _taps(count) - 1) * count
    covariance, cross = state.covariance[group], state.cross[group]
    for i in range(size):
        for t in range(_BLOCK):
            put(state.weighted, t, get(window, t * count + i) * get_group(state.weights, t))
        for j in range(i + 1 + count):
            is_input = j <= i
            column = j if is_input else present + j - i - 1
            sums, row = (covariance, entry(i, j)) if is_input else (cross, (j - i - 1) * size + i)
            product = get(sums, row) * _MEMORY + complex_of(1e-20, 1e-20)  # never denormal
            for t in range(_BLOCK):
                product += get(state.weighted, t) * conj(get(window, t * count + column))
            put(sums, row, product)


@kernel
def _fit(state: Dereverberation, group: int) -> None:
    size, covariance = state.job_count * _taps(state.job_count), state.covariance[group]
    scale = 1.0 / (mean_diagonal(covariance, size) + 1e-9)
    for n in range(entry(size, 0)):
        put(state.factor, n, get(covariance, n) * scale)
    factorise(state.factor[:], size, _LOADING + _EARLY_LOADING / single(state.job_frames))
    for m in range(state.job_count):
        taps = state.filters[1 - state.current, group][m * size :]
        for i in range(size):
            put(taps, i, get(state.cross[group], m * size + i) * scale)
        solve(state.factor[:], size, taps)


@large_kernel
def adapt_dereverberation(state: Dereverberation) -> bool:
    """Run the posted fit; False if none is posted."""
    if state_of(state.handover) != POSTED:
        return False
    if state.fitted_selection != state.job_selection:
        if state.fitted_selection:  # else they are still zero, and their pages untouched
            zero(state.covariance)
            zero(state.cross)
        state.fitted_selection = state.job_selection
    for group in range(_GROUPS):
        _load_block(state, group)
        _accumulate(state, group)
        if state.job_refits:
            _fit(state, group)
    hand_over(state.handover, SOLVED)
    return True
