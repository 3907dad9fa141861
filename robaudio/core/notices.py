"""Why the chain cannot hear, or cannot do as it was told: each hop's report, and its events."""

from collections.abc import Iterator
from typing import Any

from robaudio.compiled.structs import Struct

NO_SOUND, CANNOT_AIM, NOTHING_LEFT, MIRRORED_AWAY = 1, 2, 4, 8  # bits

_STEERING_TROUBLES = {
    CANNOT_AIM: (
        "unavailable",
        "`direction` and `ignore` have no effect, so everyone is heard: they need a suppressor "
        "and two working microphones whose places are known",
    ),
    NOTHING_LEFT: (
        "nothing_left",
        "the sectors of `ignore` cover every direction, so nobody is heard: each runs "
        "anticlockwise from its first angle to its second",
    ),
    MIRRORED_AWAY: (
        "nothing_left",
        "microphones in a line cannot tell front from back, and with their mirror images the "
        "sectors of `ignore` leave next to nothing to hear: narrow them",
    ),
    0: ("ok", "`direction` and `ignore` no longer meet any trouble"),
}
_SOUND = {
    NO_SOUND: (
        "silent",
        "the microphones give only zeros, a constant or NaN, so nothing can be heard: check the "
        "channels, the wiring and any mute switch",
    ),
    0: ("ok", "the microphones give sound again"),
}


class NoticeReport(Struct):
    troubles: int  # bits
    changed: int  # those of them that this hop set or cleared


def notice_events(report: NoticeReport) -> Iterator[dict[str, Any]]:
    for kind, texts in ("device", _SOUND), ("steering", _STEERING_TROUBLES):
        if report.changed & sum(texts):
            state, message = texts[report.troubles & sum(texts)]
            yield {"type": kind, "state": state, "message": message}
