"""From the reference to what leaves the loudspeaker now: kept, distorted and delayed.

A stereo reference is held as its middle, (left + right) / 2, and its side, (left − right) / 2.
"""

from robaudio.compiled.jit import kernel, stay_out_of_line
from robaudio.compiled.structs import Floats, Struct, array
from robaudio.core.constants import FRAME
from robaudio.pipeline.echo.blocks import BLOCK, EMPHASIS, clear, copy
from robaudio.pipeline.echo.clock import Clock, design_delay
from robaudio.pipeline.echo.loudspeaker import SPAN, TERMS, Loudspeaker, distort

MIDDLE, SIDE = range(2)
_RING = 1 << 17  # samples; more than the longest delay and the path together


class Playback(Struct):
    lanes: int  # 2 once the reference has had a side
    written: int
    peak: float  # of what has been rendered of this block, before its distortion
    clock: Clock
    speaker: Loudspeaker
    span: Floats = array(SPAN)
    # Two blocks, emphasised. The terms are delayed by whole samples only.
    frames: Floats = array(2, FRAME)
    term_frames: Floats = array(TERMS, FRAME)
    ring: Floats = array(2, _RING)


@kernel
def feed(playback: Playback, reference: Floats, hop: int) -> float:
    """Take in one hop, (middle and side, samples), and return its energy."""
    energy = 0.0
    for lane in range(2):
        ring, before = playback.ring[lane][playback.written :], energy
        for n in range(hop):
            sample = reference[lane, n] if abs(reference[lane, n]) > 1e-9 else 0.0
            ring[n] = reference[lane, n] = sample
            energy += sample * sample
        if energy > 1.0001 * before:
            playback.lanes = max(playback.lanes, lane + 1)
    playback.written = (playback.written + hop) % _RING
    return energy


@kernel
def _add_emphasised(source: Floats, gain: float, target: Floats) -> None:
    stay_out_of_line()
    later = source[1:]
    for n in range(len(target)):
        target[n] += gain * (later[n] - EMPHASIS * source[n])


@kernel
def _make_room(frame: Floats) -> None:
    copy(frame[BLOCK:], frame)
    clear(frame[BLOCK:])


@kernel
def render(playback: Playback, filled: int, hop: int, age: int) -> None:
    """Put the hop fed `age` samples ago into the frames, `filled` samples into their block."""
    clock, at = playback.clock, BLOCK + filled
    reach = design_delay(clock)
    first = playback.written - age - hop - int(clock.delay) - reach - 1
    span = playback.span[: hop + 2 * reach]
    for lane in range(playback.lanes):
        ring, frame = playback.ring[lane], playback.frames[lane]
        start = first % _RING
        copy(ring[start : start + len(span)], span)
        copy(ring[: max(start + len(span) - _RING, 0)], span[_RING - start :])
        if filled == 0:
            _make_room(frame)
        if lane == MIDDLE:
            peak = playback.peak if filled else 0.0
            for n in range(len(span)):
                peak = peak if peak > abs(span[n]) else abs(span[n])
            playback.peak = peak
            distort(playback.speaker, span, hop)
        for j in range(2 * reach):
            _add_emphasised(span[j:], clock.taps[j], frame[at : at + hop])
    for term in range(TERMS):
        frame = playback.term_frames[term]
        if filled == 0:
            _make_room(frame)
        _add_emphasised(playback.speaker.terms[term][reach:], 1.0, frame[at : at + hop])
