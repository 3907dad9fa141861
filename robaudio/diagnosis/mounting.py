"""Whether bearings are in the robot's frame, from a talker at its left and perhaps one ahead."""

import math

import numpy as np

from robaudio.core.geometry import Microphones
from robaudio.core.settings import Settings
from robaudio.diagnosis.findings import Finding

_CLOSE = 30.0  # degrees
_MIRRORED = "the profile is mirrored, or the array upside down"
_CALIBRATE = "robaudio calibrate writes a profile that fits"


def mean_bearing(azimuths: np.ndarray) -> float:
    """Over the later half of a chunk's, when it has settled; NaN if there is none."""
    heard = azimuths[np.isfinite(azimuths)]
    if not len(heard):
        return math.nan
    return float(np.angle(np.exp(1j * np.radians(heard[len(heard) // 2 :])).mean(), deg=True))


def _turn(start: float, end: float) -> float:
    return math.remainder(end - start, 360)


def judge_mounting(
    left: float, ahead: float | None, microphones: Microphones, settings: Settings
) -> Finding:
    """`left` and `ahead` are where talkers at those places were heard, in the robot's frame."""
    if math.isnan(left + (ahead or 0)):
        return Finding("mounting", "problem", "no bearing was heard. Talk longer, and louder.")
    told = f"a voice from the left (90°) is heard at {left:.0f}°"
    if microphones.in_a_line:
        return _judge_line(left, told, microphones, settings)
    error = _turn(left, 90)
    remedy = f"--mounting {_turn(0, settings.mounting + error):.0f}"
    if ahead is not None:
        told += f", and one from ahead at {ahead:.0f}°"
        if _turn(ahead, left) < 0:
            return Finding("mounting", "problem", f"{told}: {_MIRRORED}. {_CALIBRATE}.")
        if abs(error) < _CLOSE:
            return Finding("mounting", "ok", told)
        return Finding("mounting", "problem", f"{told}. Try {remedy}, or robaudio calibrate.")
    # To one talker, every mirror sounds like some turn.
    if abs(error) < _CLOSE:
        doubt = "only --ahead can show a profile that is mirrored from front to back"
        return Finding("mounting", "ok", f"{told}; {doubt}")
    turned = f"the array is turned (try {remedy}, and then --left with --ahead)"
    causes = (_MIRRORED, turned) if abs(_turn(left, -90)) < _CLOSE else (turned, _MIRRORED)
    return Finding("mounting", "problem", f"{told}: either {', or '.join(causes)}. {_CALIBRATE}.")


def _judge_line(left: float, told: str, microphones: Microphones, settings: Settings) -> Finding:
    """A line measures only the sine of the angle from its broadside."""
    measured, expected = np.sin(np.radians(np.array([left, 90.0]) - microphones.mounting))
    if abs(measured - expected) < 0.45:
        if abs(expected) > 0.4:
            return Finding("mounting", "ok", told)
        doubt = "the pair faces sideways, so this cannot show swapped channels"
        return Finding("mounting", "note", f"{told}, which fits; but {doubt}")
    if abs(measured + expected) >= 0.45:
        remedy = "Set --mounting to where the pair faces, in degrees to the robot's left."
    elif settings.profile and settings.profile.mounting is not None:
        remedy = f"Left and right are swapped: {_MIRRORED}. {_CALIBRATE}."
    else:
        first, second = microphones.channels[:2]
        remedy = f"Left and right are swapped, as in a mirror: use --channels {second},{first}."
    return Finding("mounting", "problem", f"{told}. {remedy}")
