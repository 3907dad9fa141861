"""What the echo canceller says of itself in each hop, and the events that tell users."""

from collections.abc import Iterator
from typing import Any

from robaudio.compiled.structs import Struct

IDLE, SEARCHING, CANCELLING, UNHEARD, CROSSTALK, EARLY, LATE = range(7)  # faults from UNHEARD on
ECHO_STATES = "idle", "searching", "ok", "unheard", "crosstalk", "early", "late"
NEW_STATE, SILENT_CHANNEL = 1, 2  # bits of `news`

_HEARS_ITSELF = "the robot will hear its own voice"
_MESSAGES = {
    CANCELLING: "the echo is being cancelled, {ms} ms after its reference",
    UNHEARD: "the microphones hear no echo of the playback reference: unless the loudspeaker is "
    f"inaudible, the reference is not what it plays, and {_HEARS_ITSELF}",
    CROSSTALK: "the playback reference only picks up the microphones, and is ignored",
    EARLY: "the echo comes {ms} ms before its playback reference, so "
    f"{_HEARS_ITSELF}: give the reference sooner",
    LATE: "the echo comes {ms} ms after its playback reference, past the limit of 1 s, so "
    f"{_HEARS_ITSELF}: give the reference when it is played, not when it is queued",
}


class EchoReport(Struct):
    state: int
    news: int
    delay: float  # seconds from the reference to its echo; NaN if that is not known
    removed: float  # dB, by subtraction alone; NaN until an echo has been subtracted


def echo_events(report: EchoReport) -> Iterator[dict[str, Any]]:
    if report.news & SILENT_CHANNEL:
        message = "the echo channel does not carry what is played: cancelling with what is played"
        yield {"type": "echo", "state": "silent_channel", "message": message}
    if report.news & NEW_STATE:
        message = _MESSAGES[report.state].format(ms=f"{abs(1000 * report.delay):.0f}")
        yield {"type": "echo", "state": ECHO_STATES[report.state], "message": message}
