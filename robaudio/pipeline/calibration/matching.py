"""Give the working microphones one gain and one polarity."""

import math

from robaudio.compiled.arithmetic import clip, follow, settling_rate
from robaudio.compiled.jit import kernel
from robaudio.compiled.structs import Floats, Integers, Struct, array
from robaudio.core.geometry import MOST_MICROPHONES
from robaudio.pipeline.calibration.comparison import BANDS, DB, Comparison

WIDEST_FOR_POLARITY = 0.31  # m; further apart, a talker to the side looks inverted
GUESSING_FRAMES = 10  # polarity is guessed afresh in each, while the noise floors are seeded
_OPPOSED = -0.45
_FRAMES_TO_INVERT = 4
_FRAMES_TO_KNOW_GAIN = 30


class Matching(Struct):
    log_gains: Floats = array(MOST_MICROPHONES)  # of power, by lane
    gains: Floats = array(MOST_MICROPHONES)  # of amplitude, with the polarity
    matched_frames: Integers = array(MOST_MICROPHONES)
    inverted: int  # a bit for each lane
    opposed_frames: int
    near: Floats = array(MOST_MICROPHONES, MOST_MICROPHONES)  # 1 if polarity can be told


@kernel
def knows_gain(matching: Matching, m: int) -> bool:
    return matching.matched_frames[m] > _FRAMES_TO_KNOW_GAIN


@kernel
def _sign(matching: Matching, m: int) -> float:
    return -1.0 if matching.inverted >> m & 1 else 1.0


@kernel
def _match_gain(matching: Matching, comparison: Comparison, m: int, lead: int) -> None:
    """In the bands where both hear the same, so that wind and hiss have no say."""
    ratio, weight = 0.0, 0.0
    for band in range(BANDS):
        likeness = max(comparison.band_likeness[max(m, lead), min(m, lead), band] - 0.3, 0.0)
        ratio += likeness * (comparison.levels[lead, band] - comparison.levels[m, band])
        weight += likeness
    if weight < 0.1 or abs(ratio) > 24.0 * DB * weight:
        return
    wanted, now = matching.log_gains[lead] + ratio / weight, matching.log_gains[m]
    wanted = clip(wanted, now - 1.0, now + 1.0) if knows_gain(matching, m) else wanted
    matching.log_gains[m] = follow(now, wanted, settling_rate(0.004, matching.matched_frames[m]))
    matching.matched_frames[m] += 1
    matching.matched_frames[lead] = max(matching.matched_frames[lead], matching.matched_frames[m])


@kernel
def _match_polarity(matching: Matching, comparison: Comparison, used: int, guesses: bool) -> None:
    """Invert the lane that most opposes its neighbours. The majority is taken to be right."""
    worst, least, balance, first = -1, 0.0, 0.0, -1
    for m in range(comparison.lanes):
        agreement, opposed = 0.0, False
        for other in range(comparison.lanes if used >> m & 1 else 0):
            if used >> other & 1 and other != m:
                signs = _sign(matching, m) * _sign(matching, other) * matching.near[m, other]
                agreement += signs * comparison.polarity[m, other]
                opposed |= signs * comparison.polarity[m, other] < _OPPOSED
        if opposed and agreement <= least:
            worst, least = m, agreement
    matching.opposed_frames = matching.opposed_frames + 1 if worst >= 0 else 0
    if worst < 0 or (matching.opposed_frames < _FRAMES_TO_INVERT and not guesses):
        return
    matching.inverted ^= 1 << worst
    for m in range(comparison.lanes):
        if used >> m & 1:
            balance, first = balance + _sign(matching, m), m if first < 0 else first
    if balance + 0.5 * _sign(matching, first) < 0:
        matching.inverted ^= used


@kernel
def match(matching: Matching, comparison: Comparison, used: int, lead: int) -> None:
    """Update `gains` for the lanes with a bit in `used`. `lead` is one of them."""
    guesses = comparison.frames <= GUESSING_FRAMES
    matching.inverted *= not guesses
    _match_polarity(matching, comparison, used, guesses)
    for m in range(comparison.lanes):
        if used >> m & 1 and m != lead:
            _match_gain(matching, comparison, m, lead)
        matching.gains[m] = _sign(matching, m) * math.exp(0.5 * matching.log_gains[m])
