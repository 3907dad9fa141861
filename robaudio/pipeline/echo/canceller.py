"""Subtract the loudspeaker's echo from every microphone, hop by hop and with no delay.

Nothing is subtracted, or learned, until the reference has been found in the microphone.
"""

from robaudio.compiled.jit import kernel
from robaudio.compiled.structs import Floats, Struct, array
from robaudio.core.constants import FRAME
from robaudio.core.geometry import MOST_MICROPHONES
from robaudio.pipeline.echo.blocks import (
    BLOCK,
    EMPHASIS,
    LINES,
    Transform,
    add_filtered,
    backward_rows,
    clear,
    copy,
    forward_rows,
    join,
    split,
    to_spectrum,
)
from robaudio.pipeline.echo.loudspeaker import (
    PARAMETERS,
    REACH,
    Loudspeaker,
    configure_loudspeaker,
    feed,
    follow_peak,
    learn_clock,
    learn_curve,
    render,
    run_clock,
)
from robaudio.pipeline.echo.path import (
    PARTITIONS,
    Path,
    begin_block,
    forget,
    learn_path,
    predict,
    unsettle,
    weigh,
)
from robaudio.pipeline.echo.search import (
    ERROR,
    LAGS,
    MICROPHONE,
    REFERENCE,
    Search,
    configure_search,
    error_over_reference,
    find_peak,
    listen,
)

_RINGING = LAGS + PARTITIONS + 2  # blocks after the reference's last sound
_CLEAR_PEAK = 0.15  # chance reaches about half of it
_LEAD = 64  # taps kept ahead of the strongest arrival
_VOTES = 8  # blocks in a row that must agree on a new delay
_STALE = 0.25  # disagreement at which the path has changed
_SLOWLY_STALE = 0.08  # the same, if it lasts: the reflections have changed but not the direct sound
_PATIENCE = 60  # blocks that a changed path is given, before it can be unsettled again
_BLIND = 20  # of those, in which its doubt is no guide to its error
_TRIAL = 50  # loud blocks without an echo, after which there is taken to be none
_EARLY_PARTITIONS = 3  # through which the clipping curve is learned


class Canceller(Struct):
    hop: int
    microphones: int
    lead: int  # the microphone that last steered the learning
    filled: int  # samples of this block
    block_peak: float  # of the reference
    # Counts of blocks:
    ringing: int  # for which an echo may still come
    untried: int  # loud ones, until an echo would have been found
    unexplained: int  # for which an echo may come that has not been found
    votes: int
    patience: int
    found: bool
    echoes: Floats = array(MOST_MICROPHONES)  # the estimates' last samples
    errors: Floats = array(MOST_MICROPHONES, BLOCK + 1)  # after the last sample of the block before
    transform: Transform
    search: Search
    speaker: Loudspeaker
    path: Path
    clipped_blocks: int  # a bit for each block that reached the knee, the newest lowest
    derivatives: Floats = array(_EARLY_PARTITIONS, PARAMETERS, 2, LINES)
    effects: Floats = array(PARAMETERS, 2, LINES)


def configure_canceller(canceller: Canceller, hop: int, microphones: int) -> None:
    canceller.hop, canceller.microphones = hop, microphones
    configure_search(canceller.search)
    configure_loudspeaker(canceller.speaker)


@kernel
def _subtract(canceller: Canceller, incoming: Floats, estimate: Floats, lead: int) -> None:
    path, transform, filled, hop = (
        canceller.path,
        canceller.transform,
        canceller.filled,
        canceller.hop,
    )
    if filled == 0:
        begin_block(path, canceller.microphones)
    render(canceller.speaker, filled, hop)
    to_spectrum(transform, canceller.speaker.frames[0], path.played[path.newest])
    predict(path, canceller.microphones)
    for m in range(canceller.microphones):
        join(path.estimates[m], transform.many_bins[m])
    backward_rows(transform, canceller.microphones)
    for m in range(canceller.microphones):
        samples, echo = incoming[m], transform.many_frames[m][BLOCK + filled :]
        last = canceller.echoes[m]
        energy = 0.0
        for n in range(hop):
            last = echo[n] = echo[n] + EMPHASIS * last
            energy += samples[n] * samples[n]
        canceller.echoes[m] = last if abs(last) > 1e-15 else 0.0
        if energy > 0:  # a muted microphone stays silent
            for n in range(hop):
                samples[n] -= echo[n]
            if m == lead:
                copy(echo[:hop], estimate)
        copy(samples[:hop], canceller.errors[m][1 + filled :])


@kernel
def _is_stale(search: Search) -> bool:
    return search.disagreement > _STALE or search.lasting_disagreement > _SLOWLY_STALE


@kernel
def _supervise(canceller: Canceller, lead: int) -> None:
    """Set the delay, and unsettle the path when it is wrong."""
    search, speaker, path = canceller.search, canceller.speaker, canceller.path
    clear_peak = (
        find_peak(search, canceller.transform, search.crossed[MICROPHONE], search.strongest)
        > _CLEAR_PEAK
    )
    lag, tap = search.lag, search.lag - int(speaker.delay)
    covered = canceller.found and min(REACH, lag) <= tap < BLOCK
    canceller.votes = canceller.votes + 1 if clear_peak and lag >= 0 and not covered else 0
    afresh = canceller.votes > (_VOTES if canceller.found else 0)
    if afresh:
        # A short delay is shared between the lead and the fractional delay's look-ahead.
        speaker.delay = max(lag - _LEAD, min(lag - 2 * REACH, 2 * REACH), 0)  # type: ignore[assignment]
        canceller.found, canceller.votes, canceller.patience = True, 0, _PATIENCE
        forget(path)
    if canceller.found:
        block = min((int(speaker.delay) + _LEAD + BLOCK // 2) // BLOCK, LAGS - 1)
        peak = (
            1.0 if afresh else find_peak(search, canceller.transform, search.crossed[ERROR], block)
        )
        share = min(4.0 * peak * peak, 1.0) if peak > _CLEAR_PEAK else 0.0
        stale = _is_stale(search) and canceller.patience == 0
        canceller.patience = _PATIENCE if stale else max(canceller.patience - 1, 0)
        if stale or share > 0:
            unsettle(path, lead, share * error_over_reference(search, block), 3.0 if stale else 0.0)


@kernel
def _trace_curve(canceller: Canceller, lead: int) -> bool:
    """Fill `effects`, if any block that matters to them reached the knee."""
    speaker, path, effects = canceller.speaker, canceller.path, canceller.effects
    clipped = canceller.clipped_blocks = (2 * canceller.clipped_blocks + speaker.clipped) % 256
    if clipped % (2 << _EARLY_PARTITIONS) == 0:
        return False
    for lane in range(1, PARAMETERS):
        newest = canceller.derivatives[path.newest % _EARLY_PARTITIONS, lane]
        to_spectrum(canceller.transform, speaker.frames[lane], newest)
        clear(effects[lane, 0])
        clear(effects[lane, 1])
        for p in range(_EARLY_PARTITIONS):
            if (clipped >> p) % 4:  # a frame spans two blocks
                derivative = canceller.derivatives[(path.newest + p) % _EARLY_PARTITIONS, lane]
                add_filtered(derivative, path.responses[lead, p], effects[lane])
    copy(path.estimates[lead, 0], effects[0, 0])
    copy(path.estimates[lead, 1], effects[0, 1])
    return True


@kernel
def _learn(canceller: Canceller, lead: int) -> None:
    path, speaker, transform = canceller.path, canceller.speaker, canceller.transform
    for m in range(canceller.microphones):
        error, frame = canceller.errors[m], transform.many_frames[m]
        clear(frame[:BLOCK])
        for n in range(BLOCK):
            frame[BLOCK + n] = error[n + 1] - EMPHASIS * error[n]
        error[0] = error[BLOCK]
    forward_rows(transform, canceller.microphones)
    for m in range(canceller.microphones):
        split(transform.many_bins[m], path.errors[m])
        weigh(path, m)
    if _trace_curve(canceller, lead):
        learn_curve(speaker, canceller.effects[:], path.errors[lead], path.weights[lead])
    learn_clock(speaker, path.estimates[lead], path.errors[lead], path.weights[lead])
    learn_path(path, transform, canceller.microphones, lead)


@kernel
def _end_block(canceller: Canceller, lead: int) -> None:
    speaker, search, peak = canceller.speaker, canceller.search, canceller.block_peak
    if peak > 2.0 * speaker.peak:
        canceller.untried = _TRIAL
    canceller.unexplained = max(canceller.unexplained - 1, 0)
    if canceller.untried > 0 and peak > 0.1 * speaker.peak:
        canceller.untried, canceller.unexplained = canceller.untried - 1, LAGS + 8
    follow_peak(speaker, peak)
    canceller.ringing -= 1

    heard, energy = search.frames[MICROPHONE], 0.0
    for n in range(BLOCK, FRAME):
        energy += heard[n] * heard[n]
    if energy > 0:
        listen(search, canceller.transform)
        if canceller.found:
            _learn(canceller, lead)
        _supervise(canceller, lead)  # last, since learning needs the variances that predicted


@kernel
def is_lost(canceller: Canceller) -> bool:
    """Whether there may be an echo of which the filter knows nothing yet."""
    if not canceller.found:
        return canceller.unexplained > 0
    return _is_stale(canceller.search) or canceller.patience > _PATIENCE - _BLIND


@kernel
def cancel(canceller: Canceller, incoming: Floats, reference: Floats, lead: int) -> None:
    """Take the echo out of one hop, `incoming` (microphones, samples), in place.

    `reference` is replaced by the estimate of the echo at the `lead` microphone, which must be one
    that works: its error steers the learning.
    """
    hop, frames, canceller.lead = canceller.hop, canceller.search.frames, lead
    played, at = reference[:hop], BLOCK + canceller.filled
    peak = feed(canceller.speaker, played)
    canceller.block_peak = max(canceller.block_peak, peak)
    if peak > 0:
        canceller.ringing = _RINGING
    if canceller.ringing > 0:
        copy(played, frames[REFERENCE][at:])
        copy(incoming[lead][:hop], frames[MICROPHONE][at:])
        clear(played)
        if canceller.found:
            _subtract(canceller, incoming, played, lead)
        copy(incoming[lead][:hop], frames[ERROR][at:])
    canceller.filled = (canceller.filled + hop) % BLOCK
    if canceller.filled == 0:
        if canceller.ringing > 0:
            _end_block(canceller, lead)
        canceller.block_peak = 0.0
        run_clock(canceller.speaker)
