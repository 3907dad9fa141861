"""Test scenes from a folder of speech and a folder of noise."""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import signal

from robaudio import simulation
from robaudio.compiled.structs import Floats
from robaudio.core.constants import RATE
from robaudio.dsp.resampling import resample_array
from robaudio.files.reading import read_audio
from robaudio.simulation import Room, Scene
from robaudio.simulation.demo import SHIPPED_SPEECH
from robaudio.training.corpus import audio_files

FAMILIES = "hall", "babble", "appliance", "quiet"
_HIGH_PASS = signal.butter(4, 100, "highpass", fs=RATE, output="sos")


@dataclass(frozen=True)
class Case:
    family: str
    scene: Scene
    azimuth: float
    distance: float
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
    parser.add_argument("--spacing", type=float, default=0.0215)
    parser.add_argument("--seed", type=int, default=0)
    return parser


class Material:
    def __init__(self, options: argparse.Namespace) -> None:
        self.talkers = audio_files([options.speech])
        self.noises = [read(path) for path in audio_files([options.noise])]
        self.rng = np.random.default_rng(options.seed)
        self.spacing, self.count = options.spacing, options.scenes
        self.positions = simulation.pair(options.spacing)

    def talker(self) -> Path:
        return self.talkers[self.rng.integers(len(self.talkers))]

    def room(self, rt60: float | None = None) -> Room:
        size = tuple(self.rng.uniform([5.5, 4.5, 2.7], [9, 7, 3.5]))
        return Room(size, rt60 or self.rng.uniform(0.3, 0.6), specular=0.2)

    def babble(self, length: int, but: Path | None = None) -> Floats:
        """Three voices; a diffuse scene takes three stretches of them, which makes nine."""
        others = [path for path in self.talkers if path != but] or self.talkers
        voices = [
            np.concatenate([read(self.rng.choice(others)) for _ in range(4)]) for _ in range(3)
        ]
        return np.sum([simulation.looped(self.rng, voice, 4 * length) for voice in voices], axis=0)

    def cases(self, *families: str) -> Iterator[Case]:
        """`hall`: RT60 1 s, diffuse noise, the talker ahead at 0.5 or 1.5 m. The others have RT60
        0.3 to 0.6 s and the talker 0.6 to 1.4 m away within ±60°: `babble` in a diffuse crowd,
        `appliance` with a noise 50 to 75° to the side, `quiet` at 35 dB. SNRs are 0, 5, 10 dB."""
        rng = self.rng
        for family in families or FAMILIES:
            for n in range(self.count):
                talker = self.talker()
                voice = np.pad(read(talker), (RATE, RATE // 2))
                noise = self.noises[rng.integers(len(self.noises))]
                noise = self.babble(len(voice), talker) if family == "babble" else noise
                room, distance, azimuth = self.room(), rng.uniform(0.6, 1.4), rng.uniform(-60, 60)
                if family == "hall":
                    room, distance, azimuth = Room((16, 12, 6), 1.0, specular=0.3), n % 2 + 0.5, 0
                side = azimuth - np.copysign(rng.uniform(50, 75), azimuth)
                snr = 35 if family == "quiet" else 5 * (n % 3)
                source = side if family == "appliance" else None
                scene = simulation.scene(
                    rng, voice, noise, snr, azimuth, distance, room, self.positions, source
                )
                yield Case(family, scene, azimuth, distance, talker)


def noisy_speech(seconds: float) -> Floats:
    """(samples, 2) of the shipped voice in noise, for timings."""
    rng, voice = np.random.default_rng(0), read(SHIPPED_SPEECH)
    minute = simulation.scene(rng, np.resize(voice, 60 * RATE), azimuth=20).mixture
    return np.resize(minute, (round(seconds * RATE), 2))
