"""Scenes that need no microphone and no download."""

from pathlib import Path

import numpy as np
import soundfile
from scipy import signal

from robaudio import simulation
from robaudio.compiled.structs import Floats
from robaudio.core.constants import RATE
from robaudio.core.settings import Settings

SHIPPED_SPEECH = Path(__file__).parents[1] / "data" / "speech.flac"  # ten seconds at 16 kHz
DESCRIPTION = "a talker 1 m from a 21.5 mm pair, 30° to the left, in a room as noisy as the voice"
CONVERSATION_ARRAY = "respeaker-usb"
CONVERSATION_AZIMUTHS = 40.0, -70.0

_CONVERSATION_LENGTH = 20 * RATE
_MURMUR = 0.38  # of the voice's level: about what is only just missed
_SECOND_SENTENCE = round(7.1 * RATE)


def _shipped_voice() -> Floats:
    return soundfile.read(SHIPPED_SPEECH, dtype="float32")[0]


def demo_scene() -> simulation.Scene:
    voice = np.pad(_shipped_voice(), RATE)
    return simulation.scene(np.random.default_rng(0), voice, snr=0.0, azimuth=30.0)


def _part(pitch: int, *lines: tuple[float, Floats]) -> Floats:
    """Lines at their times in seconds. The one voice plays every part, at `pitch` percent."""
    part = np.zeros(_CONVERSATION_LENGTH, np.float32)
    for time, line in lines:
        said = signal.resample_poly(line, 100, pitch)
        part[round(time * RATE) :][: len(said)] = said
    return part


def conversation() -> Floats:
    """All channels of CONVERSATION_ARRAY: two people in turn, the robot, both at once, a murmur."""
    settings, rng, room = (
        Settings(array=CONVERSATION_ARRAY),
        np.random.default_rng(1),
        simulation.Room(),
    )
    assert settings.profile
    microphones = settings.microphones(settings.profile.n_channels)
    long, short = np.split(_shipped_voice(), [_SECOND_SENTENCE])
    murmur = _MURMUR * short[RATE // 4 : RATE // 2 + RATE // 8]
    first = _part(100, (1.0, short), (13.0, long[: 4 * RATE]), (18.4, murmur))
    second = _part(122, (4.6, long[: 4 * RATE]), (15.0, long[4 * RATE :]))
    robot = _part(88, (8.8, short))

    left, right = CONVERSATION_AZIMUTHS
    scene = simulation.scene(rng, first, None, 5.0, left, 1.2, room, microphones.positions)
    voices = [(second, 1.2, right, 1.0), (robot, 0.2, 180.0, 2.0)]
    sound = scene.mixture
    for voice, distance, azimuth, loudness in voices:
        heard = simulation.play(voice, room.response(rng, microphones.positions, distance, azimuth))
        sound += heard * (loudness * scene.speech.std() / heard.std())
    channels = np.zeros((_CONVERSATION_LENGTH, settings.profile.n_channels), np.float32)
    channels[:, microphones.channels], channels[:, microphones.echo_channel] = sound, robot
    return channels
