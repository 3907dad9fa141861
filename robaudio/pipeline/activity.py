"""From a probability in each hop to the start and end of speech."""

from robaudio.compiled.arithmetic import log, single
from robaudio.compiled.jit import inline, kernel
from robaudio.compiled.structs import Struct
from robaudio.core.chunks import ENDED, STARTED
from robaudio.core.constants import RATE

# Log odds above `start_odds` add up until speech counts as started: in one hop if it is certain,
# and in 60 ms if they are higher by one.
_ONSET = 0.06
_SENSITIVITY_RANGE = 5.0  # log odds
_VOICE_HOLD = 0.1  # seconds; bridges the closures within words


class ActivityRule(Struct):
    hop: int  # all counts are in samples
    pause: int
    start_odds: float


class Activity(Struct):
    evidence: float  # log odds × seconds
    silence: int
    in_speech: bool  # between a start and its end, pauses included
    voiced: bool  # someone speaks now


def start_odds_for(fitted: float, sensitivity: float) -> float:
    """The suppressor's own threshold, moved by the setting."""
    return fitted + _SENSITIVITY_RANGE * (0.5 - sensitivity)


@inline
def begin(activity: Activity) -> int:
    """Start speech on other evidence than the probability's."""
    started, activity.in_speech = not activity.in_speech, True
    return STARTED if started else 0


@kernel
def detect(activity: Activity, rule: ActivityRule, probability: float, may_start: bool) -> int:
    """Take in one hop; return STARTED, ENDED or 0. Evidence waits until speech `may_start`."""
    event, hop = 0, rule.hop
    activity.silence = 0 if probability > 0.5 else activity.silence + hop
    excess = log((probability + 1e-4) / (1.0001 - probability)) - rule.start_odds
    evidence = activity.evidence + max(excess, -1.0) * single(hop) / single(RATE)
    activity.evidence = max(0.0, min(evidence, 2.0 * _ONSET))
    if not activity.in_speech and activity.evidence >= _ONSET and may_start:
        event = begin(activity)
    elif activity.in_speech and activity.silence >= max(rule.pause, hop):
        activity.in_speech, event = False, ENDED
    if activity.in_speech:
        activity.evidence = 0.0
    activity.voiced = activity.in_speech and activity.silence < _VOICE_HOLD * RATE
    return event
