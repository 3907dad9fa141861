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
    Transform,
    backward_rows,
    clear,
    copy,
    forward_rows,
    join,
    split,
    to_spectrum,
)
from robaudio.pipeline.echo.clock import learn_clock, measure_lag, run_clock
from robaudio.pipeline.echo.loudspeaker import follow_peak
from robaudio.pipeline.echo.path import (
    PARTITIONS,
    Path,
    learn_path,
    make_room,
    predict,
    slot_of,
    sum_tails,
    weigh,
)
from robaudio.pipeline.echo.playback import MIDDLE, Playback, feed, render
from robaudio.pipeline.echo.search import (
    ERROR,
    LAGS,
    MICROPHONE,
    REFERENCE,
    Search,
    configure_search,
    listen,
)
from robaudio.pipeline.echo.supervisor import Supervisor, follow_reference, supervise
from robaudio.pipeline.echo.tracing import Tracing, learn_loudspeaker


class Canceller(Struct):
    hop: int
    lead: int  # the microphone that last steered the learning
    filled: int  # samples of this block
    played_energy: float  # of the reference in this block
    sounds: bool  # this hop of the reference is more than hiss
    ringing: int  # blocks for which an echo may still come
    echoes: Floats = array(MOST_MICROPHONES)  # the estimates' last samples
    errors: Floats = array(MOST_MICROPHONES, BLOCK + 1)  # after the last sample of the block before
    transform: Transform
    search: Search
    supervisor: Supervisor
    tracing: Tracing
    path: Path
    playback: Playback


def configure_canceller(canceller: Canceller, hop: int, microphones: int) -> None:
    canceller.hop, canceller.path.microphones, canceller.playback.lanes = hop, microphones, 1
    configure_search(canceller.search)


@kernel
def _play(canceller: Canceller, filled: int, hop: int, age: int) -> None:
    """Bring the path's newest block of the reference up to `age` samples ago."""
    path, playback = canceller.path, canceller.playback
    if filled == 0:
        make_room(path, playback.lanes)
    render(playback, filled, hop, age)
    for lane in range(playback.lanes):
        to_spectrum(
            canceller.transform,
            playback.frames[lane],
            path.played[slot_of(path, lane * PARTITIONS)],
        )


@kernel
def _subtract(canceller: Canceller, incoming: Floats, estimate: Floats) -> None:
    path, transform = canceller.path, canceller.transform
    filled, hop = canceller.filled, canceller.hop
    _play(canceller, filled, hop, 0 * hop)  # a literal would compile it twice
    if filled == 0:
        sum_tails(path)
    predict(path)
    for m in range(path.microphones):
        join(path.estimates[m], transform.many_bins[m])
    backward_rows(transform, path.microphones)
    for m in range(path.microphones):
        samples, echo = incoming[m], transform.many_frames[m][BLOCK + filled :]
        last, energy = canceller.echoes[m], 0.0
        for n in range(hop):
            last = echo[n] = echo[n] + EMPHASIS * last
            energy += samples[n] * samples[n]
        canceller.echoes[m] = last if abs(last) > 1e-15 else 0.0
        if energy > 0:  # a muted microphone stays silent
            for n in range(hop):
                samples[n] -= echo[n]
            if m == canceller.lead:
                copy(echo[:hop], estimate)
        copy(samples[:hop], canceller.errors[m][1 + filled :])


@kernel
def _learn(canceller: Canceller) -> None:
    path, playback, transform = canceller.path, canceller.playback, canceller.transform
    for m in range(path.microphones):
        error, frame = canceller.errors[m], transform.many_frames[m]
        clear(frame[:BLOCK])
        for n in range(BLOCK):
            frame[BLOCK + n] = error[n + 1] - EMPHASIS * error[n]
        error[0] = error[BLOCK]
    forward_rows(transform, path.microphones)
    for m in range(path.microphones):
        split(transform.many_bins[m], path.errors[m])
        weigh(path, m)
    lead = canceller.lead
    learn_loudspeaker(canceller.tracing, playback, path, transform, lead)
    lag, information = measure_lag(path.estimates[lead], path.errors[lead], path.weights[lead])
    learn_path(path, transform, lead)
    absorbed, _ = measure_lag(path.responses[lead, 0], path.first_step[:], path.first_weights[:])
    learn_clock(playback.clock, 2.0 * lag, information, absorbed)
    follow_peak(playback.speaker, playback.peak)


@kernel
def _end_block(canceller: Canceller) -> None:
    search, supervisor = canceller.search, canceller.supervisor
    canceller.ringing -= 1
    heard, energy = search.frames[MICROPHONE], 0.0
    for n in range(BLOCK, FRAME):
        energy += heard[n] * heard[n]
    if energy == 0:
        return
    listen(search, canceller.transform, canceller.path.doubt[:])
    follow_reference(supervisor, canceller.played_energy)
    if supervisor.found:
        _learn(canceller)
    # Last, since learning needs the variances that predicted.
    path, clock = canceller.path, canceller.playback.clock
    if supervise(supervisor, search, canceller.transform, path, clock, canceller.lead):
        for age in range(PARTITIONS, -1, -1):  # the past, as it is at the new delay
            _play(canceller, canceller.filled, BLOCK + canceller.filled, age * BLOCK)
            follow_peak(canceller.playback.speaker, canceller.playback.peak)


@kernel
def cancel(canceller: Canceller, incoming: Floats, reference: Floats, lead: int) -> None:
    """Take the echo out of one hop, `incoming` (microphones, samples), in place.

    `reference` is (middle and side, samples). Its middle is replaced by the estimate of the echo at
    the `lead` microphone, which must be one that works: its error steers the learning.
    """
    hop, frames, canceller.lead = canceller.hop, canceller.search.frames, lead
    played, at = reference[MIDDLE][:hop], BLOCK + canceller.filled
    energy = feed(canceller.playback, reference, hop)
    canceller.played_energy += energy
    canceller.sounds = energy > 1e-6 * hop
    if energy > 0:
        late = max(LAGS, int(canceller.playback.clock.delay) // BLOCK)
        canceller.ringing = late + PARTITIONS + 2
    if canceller.ringing > 0:
        copy(played, frames[REFERENCE][at:])
        copy(incoming[lead][:hop], frames[MICROPHONE][at:])
        clear(played)
        if canceller.supervisor.found:
            _subtract(canceller, incoming, played)
        copy(incoming[lead][:hop], frames[ERROR][at:])
    canceller.filled = (canceller.filled + hop) % BLOCK
    if canceller.filled == 0:
        if canceller.ringing > 0:
            _end_block(canceller)
        canceller.played_energy = 0.0
        if canceller.supervisor.found:
            run_clock(canceller.playback.clock)
