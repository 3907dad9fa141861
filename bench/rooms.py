"""Rooms from pyroomacoustics, which shares no code with the simulator that robaudio trains on.

Talkers are directional, stand higher than the array, and do not always face it. Microphones differ
in gain and have their own noise. A 21.5 mm pair and a ReSpeaker's ring stand in the same place.
"""

import functools

import numpy as np
import pyroomacoustics as pra
from pyroomacoustics.directivities import CardioidFamily
from scipy import signal

import robaudio
from robaudio.core.constants import RATE

_RING = robaudio.Settings(array="respeaker-usb").microphones(6)
_PLACES = np.array([*_RING.positions, (0.0215, 0.0)]) @ [1, 1j]
LEVEL = 0.016  # of a recorded sound of unit power
POSITIONS = {"pair": [(0.0, 0.0), (0.0215, 0.0)], "ring": list(_RING.positions)}
ARRAYS = {"pair": {"spacing": 0.0215}, "ring": {"array": "respeaker-usb"}}


def as_heard_by(array: str, sound: np.ndarray) -> np.ndarray:
    """The device's channels, from (samples, 5)."""
    if array == "pair":
        return sound[:, [0, 4]].astype(np.float32)
    channels = np.zeros((len(sound), 6), np.float32)
    channels[:, _RING.channels] = sound[:, :4]
    return channels


class Hall:
    """One shoebox with the arrays near its middle. Sounds are (samples, 5), of unit power."""

    def __init__(self, rng: np.random.Generator, rt60: float) -> None:
        self.rng, self.rt60 = rng, rt60
        self.size = rng.uniform([8.5, 8.5, 2.8], [12, 10, 4])
        self.centre = complex(*self.size[:2] / 2 + rng.uniform(-0.3, 0.3, 2))
        self.height, self.rotation = rng.uniform(0.8, 1.3), np.exp(2j * np.pi * rng.random())
        self.gains = 10 ** (np.append(0, rng.uniform(-1.5, 1.5, 4)) / 20)
        self.response = functools.cache(self._response)

    def _response(self, azimuth: float, distance: float, height: float = 1.6) -> np.ndarray:
        absorption, order = pra.inverse_sabine(self.rt60, self.size)
        material = pra.Material(absorption)
        room = pra.ShoeBox(self.size, fs=RATE, materials=material, max_order=min(order, 36))
        places = self.centre + _PLACES * self.rotation
        room.add_microphone_array(np.stack([places.real, places.imag, np.full(5, self.height)]))
        outward = 1j * np.exp(-1j * np.radians(azimuth)) * self.rotation
        mouth = self.centre + distance * outward
        facing = -outward * np.exp(1j * np.radians(self.rng.uniform(-45, 45)))
        directivity = CardioidFamily(np.array([facing.real, facing.imag, 0]), p=0.7)
        room.add_source([mouth.real, mouth.imag, height], directivity=directivity)
        room.compute_rir()
        taps = min(len(each[0]) for each in room.rir)
        return (np.stack([each[0][:taps] for each in room.rir], axis=1) * self.gains).astype("f4")

    def voice(self, dry: np.ndarray, *place: float) -> tuple[np.ndarray, np.ndarray]:
        """What is heard, and the target: the direct sound plus 50 ms at the first microphone."""
        response = self.response(*place)
        response = response / np.linalg.norm(response[:, 0])
        early = np.argmax(abs(response[:, 0]) > 0.4 * abs(response[:, 0]).max()) + RATE // 20
        heard = signal.oaconvolve(dry[:, None], response, axes=0)[: len(dry)]
        return heard, signal.oaconvolve(dry, response[:early, 0])[: len(dry)]

    def ambience(self, sounds: list[np.ndarray]) -> np.ndarray:
        """Far sources, of which only the reverberation arrives."""
        total = 0
        for n, sound in enumerate(sounds):
            tail = self.response(45.0 + 90 * (n % 4), 3.8)[RATE // 12 + 100 * n :]
            running = np.tile(sound, 2)[-len(sound) - RATE :, None]  # began a second ago
            total = total + signal.oaconvolve(running, tail, axes=0)[RATE:][: len(sound)]
        return total / total[:, 0].std()

    def recorded(self, sound: np.ndarray) -> np.ndarray:
        """With the microphones' own noise 40 dB under unit power, at about −36 dBFS."""
        return LEVEL * (sound + 0.01 * self.rng.standard_normal(sound.shape, np.float32))
