"""Each tracked talker's own audio and utterances, at no cost while one person speaks at a time.

A lone talker's audio is everyone's. As soon as two are in play, each gets a slot that is steered
at them. The tracker only suspects a newcomer: the slot's own probability of speech confirms them.
"""

import math

from robaudio.compiled.arithmetic import single
from robaudio.compiled.atomics import load_acquire
from robaudio.compiled.jit import inline, kernel, large_kernel
from robaudio.compiled.memory import zero
from robaudio.compiled.structs import Struct, array
from robaudio.core.chunks import ENDED, STARTED
from robaudio.core.constants import HOP, MOST_TALKERS, RATE
from robaudio.dsp.directions import mirrored, wrap
from robaudio.pipeline.activity import Activity, ActivityRule, begin, detect
from robaudio.pipeline.echo.stage import suppress_echo_again
from robaudio.pipeline.slot import Common, Slot, conclude, open_slot, suppress, take_in
from robaudio.pipeline.tracking.attention import UNIT, UNSTEERED, Attention
from robaudio.pipeline.tracking.tracker import (
    LONG_AGO,
    Tracker,
    clear,
    gap,
    join_loudest,
    start_track,
    suspect,
)

NOBODY = -1
# In ticks of 16 ms:
_IN_PLAY = 625  # after a talker's last word, for which their slot is kept ready
_REMEMBERED = 3750  # the same, for their track and id
_RECENT = 8  # within which the tracker must have heard a talker, for their speech to start
_SETTLING = 3  # in which a new slot still believes what it was copied from
_OUTVOTED = 12  # for which only other tracks were heard
_PROBATION, _LAPSE = 75, 25  # after which a suspect is nobody: in all, and since last heard
_IGNORED_PROBATION = 12  # heard ones that confirm a suspect who gets no slot
_UNCLAIMED = 15  # after which speech that no track has claimed is given to the likeliest
_LEAST_REACH = 20.0  # degrees from the steered direction, within which a talker is the one meant
_THIRD_DOUBT = 3.0  # odds against a third voice at once, which is often the reflection of two
_MERGING = 0.6  # of the tracker's `apart`


class Role(Struct):
    """What the chain makes of the track with the same index."""

    id: int  # 0 while only a suspect
    wanted: bool  # neither ignored nor steered away
    in_play: bool
    separated: bool  # its slot runs
    leaving: bool  # this hop is its last
    event: int  # of this hop: STARTED, ENDED or 0
    probability: float
    age: int  # these are in ticks
    heard: int  # by the tracker, in all
    idle: int  # since the last word
    slot_age: int
    since_bearing: int  # samples
    activity: Activity


class Talkers(Struct):
    most: int  # with a slot at once, besides a suspect
    separates: bool  # else there is one track, which follows the loudest voice
    only: int  # its index
    last_id: int
    steered: int  # the index of the track that stands in the steered direction, or NOBODY
    direction: float
    width: float
    selective: bool  # some directions are not wanted
    excluding: bool  # so the output is the wanted slots' sum
    unclaimed: Activity  # speech while no track is in speech
    unclaimed_for: int  # samples
    roles: list[Role] = array(MOST_TALKERS)
    slots: list[Slot] = array(MOST_TALKERS)


@kernel
def _is_wanted(talkers: Talkers, tracker: Tracker, attention: Attention, azimuth: float) -> bool:
    if not talkers.selective:
        return True
    image = mirrored(tracker.finder, azimuth - tracker.facing) + tracker.facing
    if attention.ignored[math.floor(azimuth) % 360] or attention.ignored[math.floor(image) % 360]:
        return False
    off = min(abs(wrap(azimuth - talkers.direction)), abs(wrap(image - talkers.direction)))
    return off <= 0.5 * talkers.width


@kernel
def _admit(talkers: Talkers, tracker: Tracker, azimuth: float, urgent: bool) -> int:
    """Start a suspect's track, in place of the longest idle if need be; NOBODY without room."""
    chosen, longest = NOBODY, -1 if urgent else _LAPSE
    for t in range(MOST_TALKERS - 1, -1, -1):
        role = talkers.roles[t]
        idle = role.idle if tracker.tracks[t].exists else 2 * LONG_AGO
        if idle >= longest and not role.activity.in_speech and t != talkers.steered:
            chosen, longest = t, idle
    if chosen != NOBODY:
        zero(talkers.roles[chosen])
        talkers.roles[chosen].idle = LONG_AGO
        start_track(tracker, tracker.tracks[chosen], azimuth)
    return chosen


@inline
def _confirm(talkers: Talkers, role: Role) -> None:
    if role.id == 0:
        role.id = talkers.last_id = talkers.last_id + 1
    role.idle = 0


@kernel
def _retire(talkers: Talkers, tracker: Tracker) -> None:
    """Mark the suspects who came to nothing, the forgotten, and the younger of two that met."""
    for t in range(MOST_TALKERS):
        role, track = talkers.roles[t], tracker.tracks[t]
        if not track.exists:
            continue
        role.age, role.idle, role.slot_age = role.age + 1, role.idle + 1, role.slot_age + 1
        role.heard += track.quiet == 0
        if not talkers.separates:
            role.leaving = t != talkers.only
        elif t == talkers.steered:
            continue
        elif role.id == 0:
            role.leaving = role.age > _PROBATION or track.quiet > _LAPSE
            if role.leaving:
                clear(tracker, track)
        else:
            role.leaving = role.idle > _REMEMBERED
        for other in range(MOST_TALKERS):
            elder = talkers.roles[other]
            if (
                not talkers.separates
                or not tracker.tracks[other].exists
                or elder.leaving
                or other == t
            ):
                continue
            outranks = other == talkers.steered or (elder.id > 0 and not 0 < role.id < elder.id)
            if (
                outranks
                and gap(tracker, track.azimuth, tracker.tracks[other].azimuth)
                < _MERGING * tracker.apart
            ):
                role.leaving = True


@kernel
def _find_steered(talkers: Talkers, tracker: Tracker) -> None:
    """The nearest talker within reach; or else a suspect stands by, so that no word is lost."""
    reach, standing_by = max(0.5 * talkers.width, _LEAST_REACH), talkers.steered
    talkers.steered = NOBODY
    for t in range(MOST_TALKERS):
        off = gap(tracker, tracker.tracks[t].azimuth, talkers.direction)
        if tracker.tracks[t].exists and talkers.roles[t].id > 0 and off < reach:
            talkers.steered, reach = t, off
    if talkers.steered != NOBODY:
        return
    if standing_by == NOBODY or talkers.roles[standing_by].id > 0:
        standing_by = _admit(talkers, tracker, talkers.direction, True)
    if standing_by != NOBODY:
        talkers.steered = standing_by
        tracker.tracks[standing_by].azimuth = talkers.direction


@kernel
def _latest(talkers: Talkers, tracker: Tracker) -> int:
    """The track of whoever spoke last, or else a new one."""
    latest, least = NOBODY, 2 * LONG_AGO
    for t in range(MOST_TALKERS):
        if tracker.tracks[t].exists and talkers.roles[t].idle < least:
            latest, least = t, talkers.roles[t].idle
    return _admit(talkers, tracker, 0.0, True) if latest == NOBODY else latest


@kernel
def _look_around(talkers: Talkers, tracker: Tracker, steers: bool) -> None:
    """Bring the set of tracks up to date."""
    if not talkers.separates:
        talkers.only = _latest(talkers, tracker)
        join_loudest(tracker, tracker.tracks[talkers.only])
        talkers.steered = talkers.only if steers else NOBODY
    elif steers:
        _find_steered(talkers, tracker)
    else:
        talkers.steered = NOBODY
    _retire(talkers, tracker)
    on_probation = False
    for t in range(MOST_TALKERS):
        role, track = talkers.roles[t], tracker.tracks[t]
        track.moves = role.id > 0 or t != talkers.steered
        on_probation |= track.exists and role.id == 0 and track.moves
    if talkers.separates and not on_probation:
        azimuth = suspect(tracker)
        t = NOBODY if math.isnan(azimuth) else _admit(talkers, tracker, azimuth, False)
        if t != NOBODY:
            tracker.tracks[t].quiet = 0


@kernel
def _claim_on_slot(talkers: Talkers, t: int) -> int:
    """The larger, the sooner a talker gets one of too few slots."""
    role = talkers.roles[t]
    speaking = role.activity.in_speech and role.separated
    return 2 * LONG_AGO * (speaking + 2 * (t == talkers.steered)) - 8 * role.idle - t


@kernel
def _assign_slots(talkers: Talkers, tracker: Tracker, everyone: Slot) -> None:
    playing = 0
    for t in range(MOST_TALKERS):
        playing += talkers.roles[t].in_play
    for t in range(MOST_TALKERS):
        role, ahead = talkers.roles[t], 0
        needs = role.in_play and role.wanted and (playing > 1 or t == talkers.steered)
        if needs and role.id > 0 and not role.separated and tracker.tracks[t].quiet == 0:
            role.idle = 0
        for other in range(MOST_TALKERS):
            rival = talkers.roles[other]
            if rival.in_play and rival.wanted and rival.id > 0:
                ahead += _claim_on_slot(talkers, other) > _claim_on_slot(talkers, t)
        needs = needs and (role.id == 0 or ahead < talkers.most)
        if needs and not role.separated:
            open_slot(talkers.slots[t], everyone)
            role.slot_age, role.activity.evidence = 0, 0.0
            # What it last took for its own speech may have been the other's first syllable.
            role.activity.silence = max(
                role.activity.silence, min(tracker.tracks[t].quiet, _LAPSE) * HOP
            )
        role.separated = needs


@large_kernel
def cast_roles(
    talkers: Talkers, tracker: Tracker, attention: Attention, common: Common, everyone: Slot
) -> None:
    """Decide who is tracked, who is wanted and who gets a slot; every 16 ms."""
    layout, steered = common.layout, load_acquire(attention, "steered")
    steers = layout.oriented and steered != UNSTEERED
    talkers.separates = common.learned and layout.oriented and not tracker.unsure
    talkers.selective = steers or (layout.oriented and load_acquire(attention, "ignoring") > 0)
    talkers.direction = wrap(UNIT * single(steered)) if steers else 0.0
    talkers.width = UNIT * single(load_acquire(attention, "width")) if steers else 360.0
    _look_around(talkers, tracker, steers)
    talkers.excluding, speaking = steers, False
    for t in range(MOST_TALKERS):
        role, track = talkers.roles[t], tracker.tracks[t]
        role.wanted = t == talkers.steered or _is_wanted(talkers, tracker, attention, track.azimuth)
        if (
            track.exists
            and not role.wanted
            and track.quiet == 0
            and role.heard > _IGNORED_PROBATION
        ):
            _confirm(talkers, role)
        recent = role.id == 0 or role.idle < _IN_PLAY or track.quiet < _LAPSE
        role.in_play = track.exists and not role.leaving and (recent or t == talkers.steered)
        talkers.excluding |= role.in_play and not role.wanted
        speaking |= role.activity.in_speech
    if not speaking and tracker.loudest.weight > 0:  # a first syllable has no track yet
        loudest = tracker.loudest.azimuth + tracker.facing
        talkers.excluding |= not _is_wanted(talkers, tracker, attention, loudest)
    _assign_slots(talkers, tracker, everyone)


@large_kernel
def separate(talkers: Talkers, tracker: Tracker, common: Common, everyone: Slot) -> None:
    """Run the open slots, and add to everyone's `speech` what they hear besides."""
    confirmed = 0
    for t in range(MOST_TALKERS):
        confirmed += talkers.roles[t].in_play and talkers.roles[t].id > 0
    may_lose_one = confirmed > 1 and common.layout.count > 2  # a pair cancels too little for that
    for t in range(MOST_TALKERS):
        if talkers.roles[t].separated:
            slot, track = talkers.slots[t], tracker.tracks[t]
            narrow = t == talkers.steered and (
                talkers.width < 2.0 * _LEAST_REACH or not talkers.separates
            )
            azimuth = wrap((talkers.direction if narrow else track.azimuth) - tracker.facing)
            suppress(slot, common, azimuth, tracker.loudest.confidence)
            slot.probability = suppress_echo_again(
                common.echo, slot.speech[:], slot.probability, everyone.probability
            )
            conclude(slot, common)
            if may_lose_one and talkers.roles[t].id > 0 and slot.probability > 0.5:
                take_in(everyone, slot)


@kernel
def _claim_for_likeliest(talkers: Talkers, tracker: Tracker, attention: Attention) -> None:
    """Speech whose direction is vague must still become somebody's utterance."""
    loudest = tracker.loudest.azimuth + tracker.facing
    if talkers.steered != NOBODY or not _is_wanted(talkers, tracker, attention, loudest):
        return
    chosen, nearest = NOBODY, 2.0 * tracker.apart
    for t in range(MOST_TALKERS):
        off = gap(tracker, tracker.tracks[t].azimuth, loudest)
        if (
            tracker.tracks[t].exists
            and talkers.roles[t].wanted
            and not talkers.roles[t].leaving
            and off <= nearest
        ):
            chosen, nearest = t, off
    if chosen == NOBODY:
        chosen = _admit(talkers, tracker, loudest, True)
    for t in range(MOST_TALKERS):  # their slots have not heard it, so it is taken from everyone's
        role = talkers.roles[t]
        if role.wanted or t == chosen:
            role.idle, role.in_play, role.separated = max(role.idle, _IN_PLAY), t == chosen, False
    role = talkers.roles[chosen]
    role.wanted, role.activity.silence = True, talkers.unclaimed.silence
    role.event = begin(role.activity)
    _confirm(talkers, role)


@large_kernel
def detect_talkers(
    talkers: Talkers, tracker: Tracker, attention: Attention, rule: ActivityRule, anyones: float
) -> None:
    """Start and end each talker's speech; every hop."""
    playing, speaking, claimed, quietest = 0, 0, False, LONG_AGO
    for t in range(MOST_TALKERS):
        speaking += talkers.roles[t].activity.in_speech
        if talkers.roles[t].in_play:
            playing, quietest = playing + 1, min(quietest, tracker.tracks[t].quiet)
    for t in range(MOST_TALKERS):
        role, track = talkers.roles[t], tracker.tracks[t]
        if role.separated:
            settled = role.slot_age >= _SETTLING or (role.activity.in_speech and track.quiet == 0)
            # A slot may be fooled by another's voice; then only the other's track has support.
            credible = settled and track.quiet < quietest + _OUTVOTED
            role.probability = talkers.slots[t].probability * single(credible)
            if role.id == 0 and speaking > 1:
                role.probability /= role.probability + _THIRD_DOUBT * (1.0 - role.probability)
        else:
            role.probability = anyones * single(role.in_play and role.wanted and playing == 1)
        role.event = detect(role.activity, rule, role.probability, track.quiet < _RECENT)
        if role.activity.in_speech and (role.leaving or not role.wanted):
            role.event = 0 if role.event == STARTED else ENDED
            role.activity.in_speech = role.activity.voiced = False
        if role.activity.voiced or role.event == STARTED:
            _confirm(talkers, role)
        claimed |= role.activity.in_speech or role.event == ENDED
        claimed |= track.exists and not role.wanted and track.quiet < _LAPSE
    if claimed:
        zero(talkers.unclaimed)
    else:
        detect(talkers.unclaimed, rule, anyones, True)
    talkers.unclaimed_for = talkers.unclaimed_for + rule.hop if talkers.unclaimed.in_speech else 0
    if talkers.unclaimed.in_speech and talkers.unclaimed_for >= min(
        _UNCLAIMED * HOP, rule.pause - rule.hop
    ):
        _claim_for_likeliest(talkers, tracker, attention)
        zero(talkers.unclaimed)


@kernel
def lead_in(talkers: Talkers, tracker: Tracker, t: int) -> int:
    """Samples before this hop for a talker's first word: fewer if another has just spoken."""
    others_silence = LONG_AGO
    for other in range(MOST_TALKERS):
        role = talkers.roles[other]
        if other != t and role.in_play and role.id > 0:
            silence = role.activity.silence if role.wanted else tracker.tracks[other].quiet * HOP
            others_silence = min(others_silence, silence)
    own = talkers.roles[t].slot_age * HOP if talkers.roles[t].separated else 0
    return max(others_silence - RATE // 10, min(own, _LAPSE * HOP // 2) + _UNCLAIMED * HOP)


@kernel
def dismiss(talkers: Talkers, tracker: Tracker) -> None:
    """Once those who are leaving have been reported."""
    for t in range(MOST_TALKERS):
        if talkers.roles[t].leaving:
            zero(talkers.roles[t])
            tracker.tracks[t].exists = False
