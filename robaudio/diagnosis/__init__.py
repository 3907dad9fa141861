"""What is wrong with a few seconds of raw microphone audio, and what to do about it."""

import dataclasses
import time
from collections.abc import Iterable

import numpy as np

from robaudio.core.geometry import Microphones
from robaudio.core.microphone_report import describe_microphones, used_channels
from robaudio.core.settings import Settings
from robaudio.diagnosis.findings import Finding
from robaudio.diagnosis.mounting import judge_mounting, mean_bearing
from robaudio.diagnosis.quiet import process_quietly
from robaudio.diagnosis.signals import examine_signals
from robaudio.frontend import FrontEnd

SHORTEST = 1.0  # s of audio
_MOST_LOAD = 0.5  # of one core; live audio needs room to catch up after a stall


def diagnose(
    audio: np.ndarray,
    rate: int,
    settings: Settings,
    talker_is_left: bool = False,
    ahead: np.ndarray | None = None,
    rest: Iterable[np.ndarray] = (),
) -> list[Finding]:
    """Examine (samples, channels) float32, in which somebody should talk.

    `ahead` is a second recording, of a talker straight ahead. `rest` are the blocks that follow
    `audio`: they are not examined, but what `enhance` would refuse raises its ValueError.
    """
    if len(audio) < SHORTEST * rate:
        raise ValueError(f"that is under {SHORTEST:g} s of audio: give a few seconds of speech")
    microphones = settings.microphones(audio.shape[1])
    front = FrontEnd(rate, **settings.keywords() | {"direction": None})
    front.process(audio[:1])  # loads the kernels
    start = time.perf_counter()
    chunk = process_quietly(front, audio[1:])
    load = (time.perf_counter() - start) * rate / len(audio)
    for block in rest:
        front.process(block)

    findings = []
    if not microphones.placed:
        report = chunk.hops["microphones"][-1]
        findings.append(Finding("channels", "note", describe_microphones(report)[1]))
        microphones = _narrowed(microphones, used_channels(report))
    findings += examine_signals(audio, rate, microphones, 90.0 if talker_is_left else None)
    findings.append(judge_load(load))
    if talker_is_left and not microphones.placed:
        remedy = "Give --array, or run robaudio calibrate."
        findings.append(Finding("mounting", "problem", f"no bearings without a profile. {remedy}"))
    elif talker_is_left:
        front.reset()
        second = None if ahead is None else mean_bearing(process_quietly(front, ahead).azimuth)
        findings.append(judge_mounting(mean_bearing(chunk.azimuth), second, microphones, settings))
    return findings


def _narrowed(microphones: Microphones, channels: list[int]) -> Microphones:
    """With fewer than two left, all are examined, to say why."""
    return (
        dataclasses.replace(microphones, channels=tuple(channels))
        if len(channels) > 1
        else microphones
    )


def judge_load(load: float) -> Finding:
    """`load` is elapsed time over the audio's duration, so it counts other programs' use too."""
    took = f"the front end takes {load:.1%} of real time here"
    if load <= _MOST_LOAD:
        return Finding("cpu", "ok", took)
    remedy = "Stop other programs, drop --low-latency, or use --suppressor subtraction."
    return Finding("cpu", "problem", f"too little CPU: {took}. {remedy}")
