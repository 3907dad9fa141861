"""Two minimum-variance (MVDR) beams from all the microphones, in phase with the first.

Both reject one noise covariance V, of the bins that the suppressor removed. The `aimed` beam keeps
a plane wave from the tracked direction. The `learnt` beam keeps whatever correlates with the
suppressor's output, so it needs no geometry: it is ICA's extraction of one source, with the
suppressor as its source model.
"""

from typing import Any

from robaudio.compiled.arithmetic import single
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
from robaudio.compiled.jit import inline, kernel
from robaudio.compiled.structs import Complexes, Floats, Struct, array
from robaudio.compiled.vectors import at_least, root, spread
from robaudio.core.constants import BINS
from robaudio.core.geometry import MOST_MICROPHONES
from robaudio.dsp.hermitian import GROUPS, MOST_ENTRIES, entry, factorise, mean_diagonal, whiten
from robaudio.pipeline.calibration.layout import Layout

_NOISE_RATE, _TALKER_RATE = 0.012, 0.02  # in a frame
_DIFFUSE_PRIOR, _LOADING = 0.02, 0.002  # of V's mean diagonal
_AIMED_PRIOR = 0.05  # the same: until a talker is heard, the learnt beam is the aimed one
_DOUBTED_EVIDENCE = 4.0  # frames of noise that V counts for, when it is in doubt
_MOST_SURGE = 30.0  # a frame counts for at most this many times V, or a bang would stay for long
_STALE, _STALE_RATE = 10.0, 0.15  # times the recent peak; and the loss in a frame beyond that
_PEAK_DECAY = 0.9
_NEVER_DENORMAL = 1e-28
_YOUNG = 32  # frames


class Mvdr(Struct):
    frames: int
    evidence: Floats = array(BINS)  # frames of noise seen
    level: Floats = array(BINS)  # V's mean diagonal
    peak: Floats = array(BINS)  # of the microphones' mean power
    covariance: Floats = array(GROUPS, MOST_ENTRIES, PAIRED_LANES)
    factor: Floats = array(GROUPS, MOST_ENTRIES, PAIRED_LANES)  # of V / level
    talker: Floats = array(GROUPS, MOST_MICROPHONES, PAIRED_LANES)  # E[x·conj(speech)]
    whitened: Floats = array(3, MOST_MICROPHONES, PAIRED_LANES)  # each beam's wave, and x
    beams: Complexes = array(2, BINS)  # aimed and learnt
    snrs: Floats = array(3, BINS)  # of each beam, and summed over the whitened microphones


AIMED, LEARNT, ALL = range(3)


@kernel
def _factorise_noise(mvdr: Mvdr, layout: Layout, group: int) -> None:
    count, covariance, factor = layout.count, mvdr.covariance[group], mvdr.factor[group]
    level = mean_diagonal(covariance, count) + 1e-14
    put_group(mvdr.level, group, level)
    scale, prior = 1.0 / level, _DIFFUSE_PRIOR + 2.0 / (2.0 + get_group(mvdr.evidence, group))
    for n in range(entry(count, 0)):
        put(factor, n, get(covariance, n) * scale + get(layout.diffuse[group], n) * prior)
    factorise(factor, count, _LOADING)


@kernel
def form_beams(
    mvdr: Mvdr, layout: Layout, spectra: Complexes, steering: Complexes, tick: bool
) -> None:
    """Fill `beams` and `snrs` from this frame and the statistics of earlier ones."""
    count, white = layout.count, mvdr.whitened
    for group in range(GROUPS):
        if tick and (mvdr.frames < _YOUNG or (mvdr.frames + group) % 2):  # V changes slowly
            _factorise_noise(mvdr, layout, group)
        talker, scale = mvdr.talker[group], 1.0 / get_group(mvdr.level, group)
        first = get(talker, 0) * scale + complex_of(_AIMED_PRIOR, 0.0)
        over_first = conj(first) * (1.0 / (squared(first) + 1e-8))
        for m in range(count):
            aimed = get_group(steering[m], group)
            learnt = (get(talker, m) * scale + aimed * _AIMED_PRIOR) * over_first
            put(white[AIMED], m, aimed if layout.placed == count else learnt)
            put(white[LEARNT], m, learnt)
            put(white[ALL], m, get_group(spectra[m], group))
        put_group(mvdr.snrs[ALL], group, whiten(mvdr.factor[group], count, white[ALL]) * scale)
        for beam in range(2):
            norm, product = whiten(mvdr.factor[group], count, white[beam]), complex_of(0.0, 0.0)
            for m in range(count):
                product += get(white[ALL], m) * conj(get(white[beam], m))
            output = product * (1.0 / norm)
            put_group(mvdr.beams[beam], group, output)
            put_group(mvdr.snrs[beam], group, squared(output) * norm * scale)


@inline
def _unless_stale(size: Any, peak: Any) -> Any:
    """The share to keep of an average. One that dwarfs all recent sound would take ages to fade."""
    return 1.0 - _STALE_RATE * at_least(1.0 - _STALE * peak / size, 0.0)


@kernel
def learn_beams(
    mvdr: Mvdr, count: int, spectra: Complexes, speech: Complexes, share: Floats, probability: float
) -> None:
    """Take in a frame, the suppressor's output and its `share` of each bin; every 16 ms."""
    offset = complex_of(_NEVER_DENORMAL, _NEVER_DENORMAL)
    mvdr.frames += 1
    for group in range(GROUPS):
        covariance, talker = mvdr.covariance[group], mvdr.talker[group]
        now, learnt, level = spread(1e-14), spread(1e-28), get_group(mvdr.level, group)
        for m in range(count):
            now += squared(get_group(spectra[m], group)) / single(count)
            learnt += squared(get(talker, m)) / single(count)
        peak = at_least(_PEAK_DECAY * get_group(mvdr.peak, group), now)
        put_group(mvdr.peak, group, peak)
        absence = 1.0 - get_group(share, group)
        absence = absence * absence * absence * absence
        evidence = get_group(mvdr.evidence, group) + absence
        put_group(mvdr.evidence, group, evidence)
        rate = absence * at_least(1.0 / (evidence + 0.01), _NOISE_RATE)
        # While V is young, any level may be the right one.
        weight = rate / at_least(
            now / (_MOST_SURGE * level + now * at_least(1.0 - 0.1 * evidence, 0.0)), 1.0
        )
        talker_rate = _TALKER_RATE * probability
        noise_kept = _unless_stale(level, peak) * (1.0 - rate)
        talker_kept = _unless_stale(root(learnt), peak) * (1.0 - talker_rate)
        for i in range(count):
            heard = get_group(spectra[i], group)
            for j in range(i + 1):
                outer = heard * conj(get_group(spectra[j], group)) * weight + offset
                put(covariance, entry(i, j), get(covariance, entry(i, j)) * noise_kept + outer)
            seen = heard * conj(get_group(speech, group)) * talker_rate + offset
            put(talker, i, get(talker, i) * talker_kept + seen)


@kernel
def doubt_beams(mvdr: Mvdr, kept: float) -> None:
    """The talker or the array has moved: keep only a share of what was learnt, and learn fast."""
    mvdr.frames = 0
    for group in range(GROUPS):
        for m in range(MOST_MICROPHONES):
            put(
                mvdr.talker[group],
                m,
                get(mvdr.talker[group], m) * kept + complex_of(_NEVER_DENORMAL, _NEVER_DENORMAL),
            )
    for k in range(BINS):
        mvdr.evidence[k] = min(
            mvdr.evidence[k],
            max(kept * min(mvdr.evidence[k], 1.0 / _NOISE_RATE), _DOUBTED_EVIDENCE),
        )
