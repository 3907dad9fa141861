"""The round trip through a loop of devices, and robaudio's part of it."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from robaudio.compiled.structs import Floats
from robaudio.core.constants import RATE
from robaudio.core.settings import Settings
from robaudio.dsp.resampling import resample_array
from robaudio.live.realtime.device_buffer import SharedBuffer
from robaudio.live.realtime.engine import LONGEST_PROBE
from robaudio.live.routing import Routing
from robaudio.live.runtime import Runtime
from robaudio.live.stream import Stream

PROBE_LEVEL = 0.01  # RMS: -40 dBFS

_PROBE_SPAN = np.arange(3 * RATE // 4, 9 * RATE // 4)  # after the fade-in
_CLEAR_PEAK = 8  # times the correlation's RMS; chance gives under 5


@dataclass(frozen=True)
class RoundTrip:
    """Seconds from a sound at the input until its cleaned copy is back there."""

    total: float
    ours: float  # from the input's handing a sample over until the output takes its cleaned copy
    correlation: Floats = dataclasses.field(repr=False)  # at 16 kHz from no delay; 1 at its peak

    @property
    def devices(self) -> float:
        return self.total - self.ours


def new_probe() -> Floats:
    probe = np.zeros(LONGEST_PROBE, np.float32)
    probe[_PROBE_SPAN] = PROBE_LEVEL * np.random.default_rng(0).standard_normal(len(_PROBE_SPAN))
    return probe


def _correlate(audio: Floats, rate: int, probe: Floats) -> Floats:
    """In units of its RMS, for each delay at 16 kHz; the negative ones are at the end."""
    heard = resample_array(audio, rate, RATE)
    size = len(heard) + len(probe)
    cross = np.fft.rfft(heard, size) * np.fft.rfft(probe, size).conj()
    whitened = np.fft.irfft(cross / (np.abs(cross) + 1e-20), size)  # so that hum cannot drown it
    return (np.abs(whitened) / (whitened.std() + 1e-20)).astype(np.float32)


def time_inside(microphone: SharedBuffer, output: SharedBuffer, probe: Floats) -> float:
    """The mean time between the two callbacks that a sample of the probe has passed."""

    def calls(device: SharedBuffer, samples: np.ndarray) -> np.ndarray:
        return device.state.calls[samples * device.rate // RATE // device.block]

    played = output.blocks.reshape(-1)[: output.state.moved]
    correlation = _correlate(played, output.rate, probe)
    shift = (int(correlation.argmax()) + len(probe)) % len(correlation) - len(probe)
    return float(np.mean(calls(output, _PROBE_SPAN + shift) - calls(microphone, _PROBE_SPAN)))


def time_round_trip(
    device: str | None, output: str, buffer: float, settings: Settings
) -> RoundTrip:
    """Run the live path with a quiet noise in the place of its output, and listen for that noise.

    The noise leaves when the cleaned copy of the same input samples would have, so its delay in
    the recording is the whole round trip, and nothing can feed back.
    """
    probe, longest = new_probe(), 0.6 + 2 * buffer  # s of round trip
    duration = _PROBE_SPAN[-1] / RATE + longest
    routing = Routing(device, output, duration=duration, buffer=buffer, wait=0, force=True)
    if routing.output_path:
        raise ValueError(f"the round trip needs an output device, and {output} is a file")
    runtime = Runtime(routing, settings, probe)
    with Stream(runtime) as stream:
        runs = list(stream.raw())
        glitches = stream.statistics()
    if glitches.lost or glitches.dropped > 0.05:
        raise OSError("audio was dropped during the measurement: try again, or a larger --buffer")
    audio = np.concatenate([audio for _, audio in runs])
    channel = stream.settings.microphones(audio.shape[1]).channels[0]
    correlation = _correlate(audio[:, channel], stream.rate, probe)[: round(longest * RATE)]
    if not correlation.max() > _CLEAR_PEAK:
        raise OSError(
            f"the probe played to {output!r} was not heard: loop it to the input with a cable, "
            "or put the loudspeaker by the microphones and turn it up"
        )
    microphone, loudspeaker = (supervisor.device_buffer for supervisor in runtime.supervisors)
    ours = time_inside(microphone, loudspeaker, probe)
    return RoundTrip(int(correlation.argmax()) / RATE, ours, correlation / correlation.max())
