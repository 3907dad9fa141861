"""What each hop says of the microphones, and the events that users get of it."""

from collections.abc import Iterator
from typing import Any

from robaudio.compiled.structs import Struct

BOTH, FIRST_ONLY, SECOND_ONLY, IDENTICAL, SINGLE = range(5)

_ONE = "suppressing noise with one microphone"
MICROPHONE_STATES = {
    BOTH: ("ok", "both microphones work again"),
    FIRST_ONLY: ("one_microphone", f"the second microphone is dead or only noise: {_ONE}"),
    SECOND_ONLY: ("one_microphone", f"the first microphone is dead or only noise: {_ONE}"),
    IDENTICAL: ("one_microphone", f"both channels carry the same signal: {_ONE}"),
    SINGLE: ("one_microphone", f"the input has one channel: {_ONE}"),
}


class MicrophoneReport(Struct):
    state: int  # a key of MICROPHONE_STATES


def microphone_events(report: MicrophoneReport) -> Iterator[dict[str, Any]]:
    """Those of a hop in which the report changed."""
    state, message = MICROPHONE_STATES[report.state]
    yield {"type": "device", "state": state, "message": message}
