"""A noisy scene that needs no microphone and no download."""

from pathlib import Path

import numpy as np
import soundfile

from robaudio import simulation
from robaudio.core.constants import RATE

SHIPPED_SPEECH = Path(__file__).parents[1] / "data" / "speech.flac"  # ten seconds at 16 kHz
DESCRIPTION = "a talker 1 m from a 21.5 mm pair, 30° to the left, in a room as noisy as the voice"


def demo_scene() -> simulation.Scene:
    voice, _ = soundfile.read(SHIPPED_SPEECH, dtype="float32")
    return simulation.scene(np.random.default_rng(0), np.pad(voice, RATE), snr=0.0, azimuth=30.0)
