"""The log's plain words."""

import math

from robaudio.core.chunks import Event
from robaudio.core.utterances import Utterance
from robaudio.monitor.misses import Miss

_GOOD_STATES = ("ok", "connected", "spacing")


def _direction(azimuth: float) -> str:
    if math.isnan(azimuth):
        return ""
    side = "ahead" if abs(azimuth) < 10 else "to the left" if azimuth > 0 else "to the right"
    side = "behind" if abs(azimuth) > 135 else side
    return f" from {round(azimuth)}°, {side}".replace("-", "−")


def of_utterance(utterance: Utterance) -> str:
    seconds = utterance.end - utterance.start
    return f"Talker {utterance.talker} spoke for {seconds:.1f} s{_direction(utterance.azimuth)}."


def of_miss(miss: Miss) -> tuple[str, str]:
    """A label, and the whole reason with its remedy."""
    if miss.azimuth is not None:
        why = "away from the steered direction" if miss.steered else "in an ignored sector"
        label = "steered away" if miss.steered else "ignored sector"
        return label, f"Left out a voice{_direction(miss.azimuth)}: it is {why}."
    reached = (
        f"It reached {math.floor(100 * miss.peak)}%, and speech starts above {miss.threshold:.0%}"
    )
    return {
        "robot": (
            "robot was talking",
            "Near miss while the robot talked. If a person spoke, raise `barge_in`.",
        ),
        "faint": (
            "too faint",
            f"Near miss: too faint or unclear. {reached}. Come closer, or raise `sensitivity`.",
        ),
        "brief": (
            "too brief",
            f"Near miss: too brief. It was above the threshold for only "
            f"{1000 * miss.seconds_above:.0f} ms. A higher `sensitivity` starts sooner.",
        ),
        "unplaced": (
            "no direction",
            "Near miss: speech that did not clearly come from a direction that is listened to.",
        ),
    }[miss.reason]


def of_muting(muted: bool) -> str:
    return "The microphones were muted." if muted else "The microphones are on again."


def of_event(event: Event) -> tuple[str, str] | None:
    """A tone (plain or warning) and a sentence; None for what the lanes show already."""
    if event["type"] == "gap":
        what = "of input were lost" if event["where"] == "input" else "came too late to be played"
        return "warning", f"{event['duration']:.2f} s {what}."
    if message := event.get("message"):
        tone = "plain" if event.get("state") in _GOOD_STATES else "warning"
        return tone, f"{message[0].upper()}{message[1:]}."
    return None
