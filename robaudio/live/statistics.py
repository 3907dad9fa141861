"""How a live stream is doing, for the status line and for diagnostics."""

import math
from dataclasses import dataclass

import numpy as np

from robaudio.compiled.atomics import load_shared
from robaudio.core.constants import RATE
from robaudio.core.echo_report import ECHO_STATES
from robaudio.core.microphone_report import describe_microphones
from robaudio.live.runtime import Runtime

_LEVEL_TIME = 0.1  # s
_QUIETEST = 1e-12  # -120 dBFS


@dataclass(frozen=True)
class TalkerStatus:
    id: int
    azimuth: float  # NaN with one microphone
    speaking: bool
    ignored: bool


@dataclass(frozen=True)
class Statistics:
    """Times are in seconds. What is not known yet is NaN."""

    time: float
    absent: tuple[str, ...]  # the names of devices that are being waited for
    levels: tuple[float, ...] = ()  # RMS of the pair's raw channels, in dBFS
    output_level: float = math.nan
    gain: float = math.nan  # dB
    volume: float = 0.0  # dB; below 0 while an output device is turned down for howling
    speech_probability: float = math.nan
    azimuth: float = math.nan
    talkers: tuple[TalkerStatus, ...] = ()  # all who are tracked, by id
    microphones: str = "ok"  # or why only one is in use
    echo: str = "idle"  # or "searching", "ok", or the state of the last `echo` event
    echo_delay: float = math.nan  # from the playback reference to its echo
    echo_removed: float = math.nan  # dB, by subtraction alone
    delay: float = math.nan  # to a chunk, or to the output device with its nominal buffer
    load: float = math.nan  # time spent in the chain over time heard
    lost: float = 0.0  # input that was never processed
    dropped: float = 0.0  # cleaned audio that was too late for an output device


def _decibels(samples: np.ndarray) -> float:
    return 10 * math.log10(np.mean(np.square(np.nan_to_num(samples), dtype=float)) + _QUIETEST)


def measure(runtime: Runtime) -> Statistics:
    engine, device_buffer = runtime.engine, runtime.input.device_buffer
    absent = tuple(
        supervisor.name or f"default {supervisor.kind}"
        for supervisor in runtime.supervisors
        if not supervisor.connected
    )
    count = load_shared(engine.ring, "count")
    if not count or runtime.chain is None:
        return Statistics(runtime.time, absent)
    last_second = np.arange(max(count - RATE // runtime.hop, 0), count) % engine.ring.slots
    hops = np.asarray(engine.hops)[last_second[-round(_LEVEL_TIME * RATE / runtime.hop) :]]
    received = load_shared(device_buffer.state.ring, "count")
    recent = np.arange(received - round(_LEVEL_TIME / runtime.period), received) % len(
        device_buffer.blocks
    )
    pair = runtime.chain.intake.resampler.channels[: min(runtime.chain.intake.resampler.lanes, 2)]
    state, reason = describe_microphones(hops[-1]["microphones"])
    backlog = max(received - engine.blocks_read, 0) * runtime.period
    margin = max(engine.monitor.margin, engine.microphone.margin)
    onward = margin + runtime.routing.buffer if margin else 0
    heard = count * runtime.hop / RATE
    return Statistics(
        time=runtime.time,
        absent=absent,
        levels=tuple(_decibels(device_buffer.blocks[recent, :, channel]) for channel in pair),
        output_level=_decibels(hops["speech"][:, : runtime.hop]),
        gain=float(hops[-1]["gain_db"]),
        volume=20 * math.log10(engine.guard.volume),
        speech_probability=float(hops["speech_probability"].max()),
        azimuth=float(hops[-1]["azimuth"]),
        talkers=tuple(
            TalkerStatus(*lane)
            for lane in sorted(
                hops[-1]["talkers"][["id", "azimuth", "in_speech", "ignored"]].tolist()
            )
            if lane[0]
        ),
        microphones=state if state == "ok" else reason,
        echo=ECHO_STATES[hops[-1]["echo"]["state"]],
        echo_delay=float(hops[-1]["echo"]["delay"]),
        echo_removed=float(hops[-1]["echo"]["removed"]),
        delay=float(runtime.chain.latency + max(backlog, onward)),
        load=float(engine.costs[last_second].mean() * RATE / runtime.hop + engine.adapting / heard),
        lost=int(device_buffer.state.lost + engine.missed) / device_buffer.rate,
        dropped=runtime.dropped,
    )
