"""Who is where: up to four tracks, from the bins that the suppressor took for anyone's speech.

Each such bin is explained by a mixture of the tracks and of sound from anywhere. It moves the
tracks that explain it. A track's support, and the suspicion of a newcomer in each direction, are
fading sums of how much better the bins fit with that source than without it.
"""

import math

from robaudio.compiled.arithmetic import TINY_POWER, clip, follow, log, power, single
from robaudio.compiled.complex_vectors import get, put
from robaudio.compiled.jit import inline, kernel, large_kernel
from robaudio.compiled.memory import zero
from robaudio.compiled.structs import Complexes, Floats, Struct, array
from robaudio.compiled.vectors import LANES
from robaudio.core.constants import BINS, MOST_TALKERS
from robaudio.dsp.directions import (
    DIRECTIONS,
    END_GROUP,
    FIRST_GROUP,
    DirectionFinder,
    assume_noise,
    azimuth_of,
    degrees_apart,
    highest,
    is_behind,
    match,
    mirrored,
    observe,
    place,
    point_of,
    points_apart,
    wrap,
)
from robaudio.dsp.hermitian import entry, mean_diagonal
from robaudio.pipeline.beams.mvdr import ALL, Mvdr
from robaudio.pipeline.calibration.layout import Layout
from robaudio.pipeline.tracking.bearing import Bearing, add_vote, count_votes, relocate

LONG_AGO = 1 << 30  # ticks
_MEASURED_NOISE = 0.9  # its share beside diffuse sound, in what is whitened away
_LEAST_WEIGHT = 0.06  # of a bin that votes
_NOISE_MARGIN = 0.7  # over the noise's whitened power, under which a bin has no weight
# Degrees from a track, past which a bin's own best direction does not move it.
_GATE_IN_A_LINE, _GATE = 40.0, 30.0
_TRIED_SHARE = 0.1  # of the bins, that a source is given when it is put to the test
_SHARE_MEMORY = 40.0  # summed weight
_LEAST_SHARE = 0.03
_ANYWHERE = 0.15  # the least share of sound from anywhere
_SUPPORT_FADE = 0.75  # in a tick
_SUPPORTED = 1.0
_SUSPICION_FADE = 0.9
_SUSPECTED = 1.8
_APART_IN_A_LINE, _APART = 20.0, 28.0  # degrees, under which two talkers are one
_TRACK_HASTE = 0.4
_FIRST_WEIGHT = 4.0  # of the votes that a new track is taken to have
_UNSURE = 30
_STILL_TALKING = 20  # ticks
_LEANING = 33.0  # degrees
_EARLY_TICKS, _WHITENING_TICKS = 60, 3  # after the first, one group of bins is renewed this often
_CLEARED_FADE = 0.99


class Track(Struct):
    exists: bool
    moves: bool
    azimuth: float  # in the robot's frame
    point: int  # of the finder's grid
    share: float  # of recent bins
    support: float
    quiet: int  # ticks since it was last supported
    bearing: Bearing
    explained: float  # of the bin at hand, and then of this frame's weight
    claimed: float


class Tracker(Struct):
    haste: float  # scales the fading of `loudest`
    facing: float  # degrees by which the array's frame is turned from the robot's
    placed_facing: float  # when the bearings' votes were last turned with it
    apart: float  # degrees
    gate: float
    ticks: int
    unsure: int  # ticks of speech to come, in which only `loudest` knows the revised geometry
    loudest: Bearing  # of all the votes
    tracks: list[Track] = array(MOST_TALKERS)
    suspicion: Floats = array(DIRECTIONS)
    cleared: Floats = array(DIRECTIONS)  # raises the threshold where a suspect came to nothing
    earlier_power: Floats = array(BINS)
    weights: Floats = array(BINS)
    finder: DirectionFinder


@kernel
def _whiten_against(finder: DirectionFinder, layout: Layout, mvdr: Mvdr, group: int) -> None:
    noise = mvdr.covariance[group]
    level = mean_diagonal(noise, finder.count)
    scale = _MEASURED_NOISE / (level + 1e-14)
    for n in range(entry(finder.count, 0)):
        diffuse = get(layout.diffuse[group], n) * (1.0 - scale * level)
        put(finder.factors[group], n, get(noise, n) * scale + diffuse)
    assume_noise(finder, group)


@inline
def _relocate_track(tracker: Tracker, track: Track, weight: float) -> None:
    azimuth = wrap(track.azimuth - tracker.facing)
    track.point = point_of(tracker.finder, azimuth)
    relocate(track.bearing, tracker.finder, azimuth, weight)


@kernel
def _relocate_all(tracker: Tracker, weight: float) -> None:
    """The grid no longer means what it did."""
    loudest = wrap(tracker.loudest.azimuth + tracker.placed_facing - tracker.facing)
    known = min(tracker.loudest.weight, weight)
    relocate(tracker.loudest, tracker.finder, loudest, known)
    for t in range(MOST_TALKERS):
        _relocate_track(tracker, tracker.tracks[t], weight)
    zero(tracker.suspicion)
    tracker.placed_facing = tracker.facing


@large_kernel
def place_tracker(tracker: Tracker, layout: Layout, mvdr: Mvdr) -> None:
    """Call it whenever the layout changes."""
    finder = tracker.finder
    place(finder, layout.places[: layout.placed], layout.in_a_line, layout.broadside)
    for group in range(FIRST_GROUP, END_GROUP):
        _whiten_against(finder, layout, mvdr, group)
    tracker.apart = _APART_IN_A_LINE if layout.in_a_line else _APART
    if not math.isnan(layout.talker):
        tracker.loudest.azimuth, tracker.unsure = layout.talker, _UNSURE
    tracker.gate = _GATE_IN_A_LINE if layout.in_a_line else _GATE
    _relocate_all(tracker, 0.5)


@kernel
def face(tracker: Tracker, facing: float) -> float:
    """Keep the tracks still while the array turns. Returns the degrees of a turn taken up now."""
    tracker.facing = facing
    turned = abs(wrap(facing - tracker.placed_facing))
    if turned < 2.0:
        return 0.0
    _relocate_all(tracker, 2.0 * _FIRST_WEIGHT)
    return turned


@kernel
def start_track(tracker: Tracker, track: Track, azimuth: float) -> None:
    zero(track)
    track.exists, track.moves, track.azimuth = True, True, wrap(azimuth)
    track.share, track.quiet = _LEAST_SHARE, LONG_AGO
    _relocate_track(tracker, track, _FIRST_WEIGHT)


@kernel
def join_loudest(tracker: Tracker, track: Track) -> None:
    """For a track that has no evidence of its own."""
    track.azimuth, track.quiet = wrap(tracker.loudest.azimuth + tracker.facing), 0
    _relocate_track(tracker, track, _FIRST_WEIGHT)
    track.bearing.confidence = tracker.loudest.confidence


@kernel
def gap(tracker: Tracker, first: float, second: float) -> float:
    """Between two azimuths in the robot's frame, as the array hears them."""
    return degrees_apart(tracker.finder, first - tracker.facing, second - tracker.facing)


@kernel
def _weigh_bins(
    tracker: Tracker, spectrum: Complexes, share: Floats, snrs: Floats, probability: float
) -> None:
    noise = _NOISE_MARGIN * single(tracker.finder.count)
    for k in range(BINS):
        now, before = power(spectrum[k]), tracker.earlier_power[k]
        tracker.earlier_power[k] = max(now, 0.6 * before) + TINY_POWER
        onset = now / (now + before + TINY_POWER)  # the direct sound arrives first
        above_noise = max(1.0 - noise / (snrs[k] + 1e-9), 0.0)
        tracker.weights[k] = probability * probability * share[k] * onset * onset * above_noise


@kernel
def _vote(tracker: Tracker, weight: float, anywhere: float) -> None:
    """For the bin last matched. The tracks' shares and `anywhere` add up to one."""
    finder, fit = tracker.finder, anywhere
    best = highest(finder.likelihood[:])
    for t in range(MOST_TALKERS):
        track = tracker.tracks[t]
        track.explained = track.share * finder.likelihood[track.point] if track.exists else 0.0
        fit += track.explained
    for t in range(MOST_TALKERS):
        track = tracker.tracks[t]
        if track.exists:
            without = (fit - track.explained) / (1.0 - track.share)
            odds = finder.likelihood[track.point] / without
            track.support += weight * log(1.0 + _TRIED_SHARE * (odds - 1.0))
            track.claimed += weight * track.explained / fit
            off = points_apart(finder, best, track.point) / tracker.gate
            if off < 1.0:
                add_vote(track.bearing, finder, (1.0 - off * off) * weight * track.explained / fit)
    add_vote(tracker.loudest, finder, weight)
    for d in range(DIRECTIONS):
        odds = finder.likelihood[d] / fit
        tracker.suspicion[d] += weight * log(1.0 + _TRIED_SHARE * (odds - 1.0))


@kernel
def _move(tracker: Tracker, track: Track, probability: float, heard: float) -> None:
    """End a frame whose votes weighed `heard`."""
    track.share = follow(
        track.share, track.claimed / (heard + 1e-9), heard / (heard + _SHARE_MEMORY)
    )
    track.share, track.claimed = max(track.share, _LEAST_SHARE), 0.0
    track.quiet = 0 if track.support > _SUPPORTED else track.quiet + 1
    track.support = clip(_SUPPORT_FADE * track.support, 1e-9, 4.0 * _SUPPORTED)
    if not track.moves:
        _relocate_track(tracker, track, _FIRST_WEIGHT)
    elif track.bearing.added > 1e-3:
        count_votes(
            track.bearing, tracker.finder, probability * single(track.quiet == 0), _TRACK_HASTE
        )
        # A line hears a talker whom its own turning has put behind it as their mirror image.
        azimuth = track.bearing.azimuth
        if is_behind(tracker.finder, track.azimuth - tracker.facing):
            azimuth = mirrored(tracker.finder, azimuth)
        track.azimuth, track.point = (
            wrap(azimuth + tracker.facing),
            point_of(tracker.finder, azimuth),
        )


@large_kernel
def follow_talkers(
    tracker: Tracker,
    layout: Layout,
    mvdr: Mvdr,
    spectra: Complexes,
    share: Floats,
    probability: float,
) -> None:
    """Take in one frame (microphones, bins) and each bin's `share` of speech; every 16 ms."""
    finder, claimed = tracker.finder, 0.0
    tracker.ticks += 1
    tracker.unsure = max(tracker.unsure - (probability > 0.5), 0)
    period = 1 if tracker.ticks < _EARLY_TICKS else _WHITENING_TICKS
    if tracker.ticks % period == 0:
        group = FIRST_GROUP + tracker.ticks // period % (END_GROUP - FIRST_GROUP)
        _whiten_against(finder, layout, mvdr, group)
    _weigh_bins(tracker, spectra[0], share, mvdr.snrs[ALL], probability)
    for t in range(MOST_TALKERS):
        claimed += tracker.tracks[t].share * single(tracker.tracks[t].exists)
    for t in range(MOST_TALKERS):
        tracker.tracks[t].share *= min(1.0, (1.0 - _ANYWHERE) / (claimed + 1e-9))
    observed = -1
    for k in range(FIRST_GROUP * LANES, END_GROUP * LANES):
        if tracker.weights[k] > _LEAST_WEIGHT:
            if k // LANES != observed:
                observed = k // LANES
                observe(finder, spectra, observed)
            match(finder, k)
            _vote(tracker, tracker.weights[k], max(1.0 - claimed, _ANYWHERE))
    for t in range(MOST_TALKERS):
        if tracker.tracks[t].exists:
            _move(tracker, tracker.tracks[t], probability, tracker.loudest.added)
    count_votes(tracker.loudest, finder, probability, tracker.haste)
    for d in range(DIRECTIONS):
        tracker.suspicion[d] = max(_SUSPICION_FADE * tracker.suspicion[d], 1e-9)
        tracker.cleared[d] = max(_CLEARED_FADE * tracker.cleared[d], 1e-9)


@kernel
def _is_phantom(tracker: Tracker, azimuth: float) -> bool:
    """To a pair, two voices seem to meet between them, and reverberation to lean to broadside."""
    finder, left, right, leans = tracker.finder, False, False, False
    point = point_of(finder, azimuth - tracker.facing)
    for t in range(MOST_TALKERS):
        track = tracker.tracks[t]
        if track.exists and track.quiet < _STILL_TALKING:
            left, right = left or track.point > point, right or track.point < point
            inward = (track.point - point) * (track.point - DIRECTIONS // 2) > 0
            leans |= inward and points_apart(finder, point, track.point) < _LEANING
    return finder.count == 2 and (leans or (left and right))


@kernel
def suspect(tracker: Tracker) -> float:
    """The azimuth of a likely newcomer, in the robot's frame; NaN if there is none."""
    scores, best, most = tracker.suspicion, math.nan, 0.0
    if scores[highest(scores[:])] < _SUSPECTED:
        return best
    for d in range(DIRECTIONS):
        left, right = d - 1, (d + 1) % DIRECTIONS
        if tracker.finder.in_a_line:
            left, right = max(left, 0), min(d + 1, DIRECTIONS - 1)
        excess = scores[d] - _SUSPECTED * (1.0 + tracker.cleared[d])
        if excess <= most or scores[d] < max(scores[left], scores[right]):
            continue
        azimuth, is_new = azimuth_of(tracker.finder, scores[:], d) + tracker.facing, True
        for t in range(MOST_TALKERS):
            if (
                tracker.tracks[t].exists
                and gap(tracker, tracker.tracks[t].azimuth, azimuth) < tracker.apart
            ):
                is_new = False
        if is_new and not _is_phantom(tracker, azimuth):
            best, most = azimuth, excess
    return best


@kernel
def clear(tracker: Tracker, track: Track) -> None:
    """A suspect was nobody, so it was probably a reflection: ask more of the next one there."""
    for d in range(DIRECTIONS):
        if points_apart(tracker.finder, d, track.point) < 0.5 * tracker.apart:
            tracker.cleared[d] += 1.0
