"""The most work that some settings can give: all their talkers at once, over the robot's voice."""

import dataclasses
from dataclasses import dataclass

import numpy as np
import soundfile
from scipy import signal

from robaudio import simulation
from robaudio.compiled.structs import Floats
from robaudio.core.constants import RATE
from robaudio.core.settings import Settings
from robaudio.dsp.resampling import resample_array
from robaudio.simulation.demo import SHIPPED_SPEECH

_LENGTH = 7 * RATE  # the shipped voice's first sentence
_ENTRANCES = 2 * RATE // 3  # apart, as a tracker finds people one by one
_TALKERS = (50.0, 100), (-45.0, 122), (0.0, 110), (-85.0, 135)  # azimuth, and pitch in percent
_ROBOTS_PITCH = 88


@dataclass(frozen=True)
class Workload:
    settings: Settings
    rate: int
    audio: Floats  # (samples, channels), to be looped


def busiest_scene(settings: Settings, rate: int, n_channels: int, echo: bool) -> Workload:
    """With `echo`, the reference is in the echo channel, which is added if there is none."""
    microphones = settings.microphones(n_channels)
    channels, positions = list(microphones.channels), microphones.positions
    if not microphones.placed:
        positions = tuple((n * microphones.spacing, 0.0) for n in range(len(channels)))
    recording = soundfile.read(SHIPPED_SPEECH, _LENGTH, dtype="float32")[0]
    rng, room = np.random.default_rng(0), simulation.Room(rt60=0.3)

    def voice(pitch: int, start: int) -> Floats:
        said = np.resize(signal.resample_poly(recording, 100, pitch), _LENGTH - start)
        return np.pad(said, (start, 0))

    def heard(sound: Floats, distance: float, azimuth: float) -> Floats:
        images = simulation.play(sound, room.response(rng, positions, distance, azimuth))
        return images * (0.02 / images.std())

    audio = np.zeros((_LENGTH, n_channels + 1), np.float32)
    audio[:, channels] = 0.002 * simulation.diffuse(rng, positions, _LENGTH)
    for n, (azimuth, pitch) in enumerate(_TALKERS[: settings.talkers]):
        audio[:, channels] += heard(voice(pitch, (n + 1) * _ENTRANCES), 1.0, azimuth)
    if echo and microphones.echo_channel is None:
        settings = dataclasses.replace(settings, echo_channel=n_channels)
        n_channels += 1
    if echo:
        robot = audio[:, settings.microphones(n_channels).echo_channel] = voice(_ROBOTS_PITCH, 0)
        audio[:, channels] += heard(robot, 0.2, 180.0)
    return Workload(settings, rate, resample_array(audio[:, :n_channels].copy(), RATE, rate))
