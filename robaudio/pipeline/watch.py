"""Watching for the reasons for which nobody would be heard: no sound, muting, and the sectors."""

import math

from robaudio.compiled.arithmetic import single
from robaudio.compiled.atomics import load_acquire
from robaudio.compiled.jit import inline, kernel
from robaudio.compiled.structs import Floats, Struct
from robaudio.core.chunks import MUTING, NOTICED, Hop
from robaudio.core.constants import RATE
from robaudio.core.notices import CANNOT_AIM, MIRRORED_AWAY, NO_SOUND, NOTHING_LEFT
from robaudio.dsp.directions import mirrored
from robaudio.pipeline.tracking.attention import UNSTEERED, Attention
from robaudio.pipeline.tracking.tracker import Tracker

PATIENCE = 2 * RATE  # samples without sound before the first notice
_MOST_PATIENCE = 30 * RATE
_MUTED_HOPS = 3  # after which nothing from before the muting is left to put out
_SECTORS_INTERVAL = 8  # hops
_FEWEST_DEGREES = 3


class Watch(Struct):
    muted: bool  # the block being pushed was zeroed on purpose
    muted_hops: int
    sounded: bool  # or was muted, ever
    silence: int  # samples
    patience: int  # grows, so that the pauses of a synthetic voice are told once
    input_trouble: int
    steering_trouble: int
    reported: int
    block_overscale: int  # tallies that `FrontEnd` carries between blocks
    reference_overscale: int


@kernel
def watch_input(watch: Watch, microphones: Floats, lanes: int, length: int) -> None:
    """Look at a hop of microphones (lanes, samples), in which NaN has become zero."""
    watch.muted_hops = watch.muted_hops + 1 if watch.muted else 0
    if watch.muted:
        watch.sounded, watch.silence = True, 0
        return
    for m in range(lanes):
        for n in range(1, length):
            if microphones[m, n] != microphones[m, 0]:
                if watch.input_trouble:
                    watch.patience = min(2 * watch.silence, _MOST_PATIENCE)
                watch.sounded, watch.silence, watch.input_trouble = True, 0, 0
                return
    watch.silence += length
    if watch.silence >= max(watch.patience, PATIENCE):
        watch.input_trouble = NO_SOUND


@inline
def _trouble_with_sectors(attention: Attention, tracker: Tracker) -> int:
    meant, left = 0, 0
    for degree in range(360):
        if not attention.ignored[degree]:
            image = mirrored(tracker.finder, single(degree) + 0.5 - tracker.facing) + tracker.facing
            meant, left = meant + 1, left + (attention.ignored[math.floor(image) % 360] == 0)
    if meant < _FEWEST_DEGREES:
        return NOTHING_LEFT
    return MIRRORED_AWAY if left < max(meant // 4, _FEWEST_DEGREES) else 0


@kernel
def watch_attention(
    watch: Watch, attention: Attention, tracker: Tracker, can_aim: bool, steps: int
) -> None:
    if steps % _SECTORS_INTERVAL:
        return
    steers = load_acquire(attention, "steered") != UNSTEERED
    ignores = load_acquire(attention, "ignoring") > 0
    if not can_aim:
        watch.steering_trouble = CANNOT_AIM * (steers or ignores)
    elif ignores and not steers:  # the steered direction is heard whatever the sectors say
        watch.steering_trouble = _trouble_with_sectors(attention, tracker)
    else:
        watch.steering_trouble = 0


@kernel
def report_watch(watch: Watch, hop: Hop) -> None:
    troubles = watch.input_trouble | watch.steering_trouble
    hop.notices.troubles, hop.notices.changed = troubles, troubles ^ watch.reported
    hop.muted = watch.muted_hops >= _MUTED_HOPS
    hop.events |= NOTICED * (troubles != watch.reported)
    hop.events |= MUTING * (watch.muted_hops == _MUTED_HOPS)
    watch.reported = troubles
