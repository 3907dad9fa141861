"""What is wrong with a few seconds of raw microphone audio, and what to do about it."""

import time

import numpy as np

from robaudio.core.geometry import Microphones
from robaudio.core.settings import Settings
from robaudio.diagnosis.findings import Finding
from robaudio.diagnosis.signals import examine_signals
from robaudio.frontend import FrontEnd

SHORTEST = 1.0  # s of audio
_MOST_LOAD = 0.5  # of one core; live audio needs room to catch up after a stall


def diagnose(
    audio: np.ndarray, rate: int, settings: Settings, talker_is_left: bool = False
) -> list[Finding]:
    """Examine (samples, channels) float32, in which somebody should talk."""
    if len(audio) < SHORTEST * rate:
        raise ValueError(f"that is under {SHORTEST:g} s of audio: give a few seconds of speech")
    microphones = settings.microphones(audio.shape[1])
    findings = examine_signals(audio, rate, microphones)

    front = FrontEnd(rate, **settings.keywords() | {"direction": None})
    front.process(audio[:1])  # loads the kernels
    start = time.perf_counter()
    azimuths = front.process(audio[1:]).azimuth
    findings.append(judge_load((time.perf_counter() - start) * rate / len(audio)))
    if talker_is_left:
        findings.append(judge_mounting(azimuths[np.isfinite(azimuths)], microphones, settings))
    return findings


def judge_load(load: float) -> Finding:
    """`load` is elapsed time over the audio's duration, so it counts other programs' use too."""
    took = f"the front end takes {load:.1%} of real time here"
    if load <= _MOST_LOAD:
        return Finding("cpu", "ok", took)
    remedy = "Stop other programs, drop --low-latency, or use --suppressor subtraction."
    return Finding("cpu", "problem", f"too little CPU: {took}. {remedy}")


def judge_mounting(azimuths: np.ndarray, microphones: Microphones, settings: Settings) -> Finding:
    """`azimuths` are bearings, in the robot's frame, of a talker who stood at its left."""
    if not len(azimuths):
        return Finding("mounting", "problem", "no bearing was heard. Talk longer, and louder.")
    heard = np.angle(np.exp(1j * np.radians(azimuths[len(azimuths) // 2 :])).mean(), deg=True)
    told = f"a voice from the left (90°) is heard at {heard:.0f}°"
    if not microphones.in_a_line:
        error = (90 - heard + 180) % 360 - 180
        if abs(error) < 30:
            return Finding("mounting", "ok", told)
        right = (settings.mounting + error + 180) % 360 - 180
        remedy = f"Try --mounting {right:.0f}, and see that the array is not upside down."
        return Finding("mounting", "problem", f"{told}. {remedy}")

    # A line measures only the sine of the angle from its broadside.
    measured, expected = np.sin(np.radians(np.array([heard, 90.0]) - settings.mounting))
    if abs(measured - expected) < 0.45:
        if abs(expected) > 0.4:
            return Finding("mounting", "ok", told)
        doubt = "the pair faces sideways, so this cannot show swapped channels"
        return Finding("mounting", "note", f"{told}, which fits; but {doubt}")
    if abs(measured + expected) < 0.45:
        first, second = microphones.channels[:2]
        remedy = f"Left and right are swapped: use --channels {second},{first}."
    else:
        remedy = "Set --mounting to where the pair faces, in degrees to the robot's left."
    return Finding("mounting", "problem", f"{told}. {remedy}")
