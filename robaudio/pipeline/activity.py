"""From a probability in each hop to the start and end of speech."""

from robaudio.compiled.arithmetic import log
from robaudio.compiled.jit import kernel
from robaudio.compiled.structs import Struct
from robaudio.core.chunks import BEARING, SPEECH_END, SPEECH_START
from robaudio.core.constants import RATE

# Log odds above _DOUBT add up until speech counts as started: in one hop if it is certain, in
# 60 ms at a probability of 0.983, and never below 0.95.
_DOUBT, _ONSET = 3.0, 0.06
_BEARING_INTERVAL = 0.1  # seconds
_VOICE_HOLD = 0.1  # seconds; bridges the closures within words


class Activity(Struct):
    hop: int
    evidence: float  # log odds × seconds
    pause: int  # all counts are in samples
    silence: int
    since_bearing: int
    in_speech: bool  # between a start and its end, pauses included
    voiced: bool  # someone speaks now


def configure_activity(activity: Activity, hop: int, pause: float) -> None:
    activity.hop, activity.pause = hop, round(pause * RATE)


@kernel
def detect(activity: Activity, probability: float) -> int:
    """Take in one hop, and return its events."""
    events, hop = 0, activity.hop
    activity.silence = 0 if probability > 0.5 else activity.silence + hop
    excess = log((probability + 1e-4) / (1.0001 - probability)) - _DOUBT
    activity.evidence = max(0.0, activity.evidence + max(excess, -1.0) * hop / RATE)
    if not activity.in_speech and activity.evidence >= _ONSET:
        activity.in_speech, activity.since_bearing, events = True, RATE, SPEECH_START
    elif activity.in_speech and activity.silence >= max(activity.pause, hop):
        activity.in_speech, events = False, SPEECH_END
    if activity.in_speech:
        activity.evidence = 0.0
    activity.voiced = activity.in_speech and activity.silence < _VOICE_HOLD * RATE
    activity.since_bearing += hop
    if activity.voiced and activity.since_bearing >= _BEARING_INTERVAL * RATE:
        activity.since_bearing = 0
        events |= BEARING
    return events
