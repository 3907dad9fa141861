"""Test scenes from a folder of speech and a folder of noise."""

import argparse
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from rooms import LEVEL, Hall
from scipy import signal

from robaudio import simulation
from robaudio.compiled.structs import Floats
from robaudio.core.constants import RATE
from robaudio.dsp.resampling import resample_array
from robaudio.files.reading import read_audio
from robaudio.training.corpus import audio_files

FAMILIES = "crowd", "machine", "far"
_HIGH_PASS = signal.butter(4, 100, "highpass", fs=RATE, output="sos")


@dataclass(frozen=True)
class Case:
    family: str
    sound: Floats  # (samples, 5): see `rooms.as_heard_by`
    target: Floats
    azimuth: float
    talker: Path


def read(path: Path, rumble: bool = False) -> Floats:
    """The first channel at 16 kHz and unit power, without its `rumble` unless asked."""
    audio, rate = read_audio(path)
    sound = resample_array(audio[:, 0], rate, RATE)
    sound = sound if rumble else signal.sosfilt(_HIGH_PASS, sound)
    return (sound / sound.std()).astype(np.float32)


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("speech", type=Path, help="a folder of clean sentences")
    parser.add_argument("noise", type=Path, help="a folder of noise and music")
    parser.add_argument("--scenes", type=int, default=8, help="of each family")
    parser.add_argument("--seed", type=int, default=0)
    return parser


class Material:
    def __init__(self, options: argparse.Namespace) -> None:
        self.talkers = audio_files([options.speech])
        self.noises = [read(path) for path in audio_files([options.noise])]
        self.rng = np.random.default_rng(options.seed)
        self.count = options.scenes

    def talker(self) -> Path:
        return self.talkers[self.rng.integers(len(self.talkers))]

    def babble(self, length: int, but: Path | None = None) -> Floats:
        """Three voices; a diffuse scene takes three stretches of them, which makes nine."""
        others = [path for path in self.talkers if path != but] or self.talkers
        voices = [
            np.concatenate([read(self.rng.choice(others)) for _ in range(4)]) for _ in range(3)
        ]
        return np.sum([simulation.looped(self.rng, voice, 4 * length) for voice in voices], axis=0)

    def noise(self) -> Floats:
        return self.noises[self.rng.integers(len(self.noises))]

    def cases(self) -> Iterator[Case]:
        """A sentence each, after a second of noise, within ±70°.

        `crowd` and `machine`: RT60 0.4 to 0.8 s, the talker 1 to 2 m away, 0 or 5 dB SNR; a diffuse
        babble, or a noise from a point 75° aside. `far`: RT60 0.6 to 1 s, 2.5 to 3.9 m, diffuse
        noise or babble at 10 dB.
        """
        rng = self.rng
        for family, n in itertools.product(FAMILIES, range(self.count)):
            talker, far = self.talker(), family == "far"
            voice = np.pad(read(talker), (RATE, RATE // 2))
            hall = Hall(rng, rng.uniform(0.6, 1.0) if far else rng.uniform(0.4, 0.8))
            azimuth, distance = rng.uniform(-70, 70), rng.uniform(*((2.5, 3.9) if far else (1, 2)))
            heard, target = hall.voice(voice, azimuth, distance)
            crowded = family == "crowd" or (far and n % 2)
            sound = self.babble(len(voice), talker) if crowded else self.noise()
            noise = hall.ambience([simulation.looped(rng, sound, len(voice)) for _ in range(4)])
            if family == "machine":
                machine = simulation.looped(rng, self.noise(), len(voice))
                beside, _ = hall.voice(machine, azimuth - np.copysign(75, azimuth), 2.0)
                noise = 0.45 * noise + 0.9 * beside
            snr = 10 if far else 5 * (n % 2)
            noise *= heard[:, 0].std() / noise[:, 0].std() * 10 ** (-snr / 20)
            yield Case(family, hall.recorded(heard + noise), LEVEL * target, azimuth, talker)
