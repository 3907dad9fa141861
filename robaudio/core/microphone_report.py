"""What each hop says of the microphones, and the events that users get of it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robaudio.compiled.structs import Floats, Struct, array
from robaudio.core.geometry import MOST_MICROPHONES

# A microphone's health. The first two are in use.
WORKING, INVERTED, DEAD, COPY, PROCESSED = range(5)
HEALTH_NAMES = ("ok", "inverted", "dead or only noise", "a copy of another", "not a raw microphone")
# Where the spacing in force comes from.
ASSUMED, GIVEN, MEASURED = range(3)
SPACING_SOURCES = ("assumed", "given", "measured")
# Bits of a report's news.
NEW_HEALTH, NEW_POLARITY, NEW_SPACING, WRONG_SPACING, NEW_SKEW, WRONG_PLACES = 1, 2, 4, 8, 16, 32

_ONE = "suppressing noise with one microphone"


class SurveyNews(Struct):
    """What a hop's news of a spacing or a skew is about."""

    channels: NDArray[np.uint8] = array(2)
    spacing: float  # m, as it was set
    heard_spacing: float
    skew: float  # s by which the second was early, and is now delayed


class MicrophoneReport(Struct):
    """Arrays hold `count` microphones, in the order of `Microphones.channels`."""

    news: int  # what this hop has events for
    count: int
    input_channels: int  # without a profile, all that might be microphones; else 0
    channels: NDArray[np.uint8] = array(MOST_MICROPHONES)  # of the input
    health: NDArray[np.uint8] = array(MOST_MICROPHONES)
    levels: Floats = array(MOST_MICROPHONES)  # dBFS over about 0.1 s, after echo cancellation
    pair: NDArray[np.uint8] = array(2)  # the channels between which `spacing` lies
    spacing: float  # m, in force; 0 with one microphone
    spacing_source: int
    heard_spacing: float  # m; 0 until the sound reveals it
    survey: SurveyNews


def listed(channels: Sequence[int]) -> str:
    """Such as "channels 1, 2 and 4"."""
    *others, last = sorted(channels)
    return f"channels {', '.join(map(str, others))} and {last}" if others else f"channel {last}"


def _with_health(report: MicrophoneReport, *healths: int) -> list[int]:
    return [int(report.channels[m]) for m in range(report.count) if report.health[m] in healths]


def used_channels(report: MicrophoneReport) -> list[int]:
    return sorted(_with_health(report, WORKING, INVERTED))


def microphone_faults(report: MicrophoneReport) -> list[str]:
    """Why each of the other channels is not used."""
    found = [(health, _with_health(report, health)) for health in (DEAD, COPY, PROCESSED)]
    faults = [
        f"{listed(channels)}: {HEALTH_NAMES[health]}"
        if len(channels) > 1
        else f"{listed(channels)} is {HEALTH_NAMES[health]}"
        for health, channels in found
        if channels
    ]
    if report.input_channels > report.count:
        faults.append(f"only the first {report.count} of {report.input_channels} are examined")
    return faults


def describe_microphones(report: MicrophoneReport) -> tuple[str, str]:
    """A `device` event's state (ok, fewer_microphones or one_microphone) and its message."""
    used, faults = used_channels(report), microphone_faults(report)
    state = "one_microphone" if len(used) < 2 else "fewer_microphones" if faults else "ok"
    if report.count == 1:
        return state, f"the input has one channel: {_ONE}"
    if report.input_channels:
        why = f" ({'; '.join(faults)})" if faults else ""
        remedy = "for those, name the `array` or run robaudio calibrate"
        message = f"no profile: using {listed(used)}{why}, without bearings; {remedy}"
        return "ok" if len(used) > 1 else state, message
    if not faults:
        return state, f"{'both' if report.count == 2 else 'all'} microphones work again"
    if report.count > 2:
        onward = f"carrying on with {listed(used)}" if len(used) > 1 else _ONE
        return state, f"{'; '.join(faults)}: {onward}"
    if _with_health(report, COPY):
        return state, f"both channels carry the same signal: {_ONE}"
    which = "first" if report.health[0] == DEAD else "second"
    channel = listed(_with_health(report, DEAD))
    return state, f"the {which} microphone is dead or only noise: {_ONE} ({channel} is out)"


def _calibration(state: str, message: str, **facts: Any) -> dict[str, Any]:
    return {"type": "calibration", "state": state, "message": message, **facts}


def microphone_events(report: MicrophoneReport) -> Iterator[dict[str, Any]]:
    """Those of a hop whose report has news. Each has a `message` that is fit to be logged."""
    survey = report.survey
    pair, skew = survey.channels.tolist(), float(survey.skew)
    spacing, heard = float(survey.spacing), float(survey.heard_spacing)
    if report.news & NEW_HEALTH:
        state, message = describe_microphones(report)
        used, unused = used_channels(report), sorted(_with_health(report, DEAD, COPY, PROCESSED))
        yield {"type": "device", "state": state, "message": message, "used": used, "unused": unused}
    if report.news & NEW_POLARITY:
        inverted = sorted(_with_health(report, INVERTED))
        message = "no channel is inverted any more"
        if inverted and report.count == 2:
            message = f"one of {listed(report.pair.tolist())} has inverted polarity: corrected"
        elif inverted:
            message = f"inverted polarity on {listed(inverted)}: corrected"
        yield _calibration("polarity", message, channels=inverted)
    if report.news & NEW_SPACING:
        message = f"measured a spacing of {1000 * heard:.0f} mm between {listed(pair)}"
        yield _calibration("spacing", message, channels=pair, spacing=round(heard, 4))
    if report.news & WRONG_SPACING:
        message = (
            f"the spacing of {listed(pair)} is set to {1000 * spacing:.3g} mm but sounds like "
            f"{1000 * heard:.0f} mm: check the `spacing` or the `array`"
        )
        yield _calibration("wrong_spacing", message, channels=pair, spacing=round(heard, 4))
    if report.news & WRONG_PLACES:
        message = (
            "the sound contradicts the array's profile, so bearings may be wrong: channels may be "
            "swapped, which robaudio doctor can name"
        )
        yield _calibration("wrong_profile", message)
    if report.news & NEW_SKEW:
        message = f"{listed(pair)} have no skew any more"
        if skew:
            early, late = pair[::-1] if skew > 0 else pair
            message = f"skew: channel {early} is {1e6 * abs(skew):.0f} µs ahead of channel {late}"
            message += ": corrected"
        yield _calibration("skew", message, channels=pair, skew=round(skew, 7))
