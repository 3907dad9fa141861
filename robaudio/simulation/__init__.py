"""Rooms and diffuse noise, for the demo, the tests and training.

Microphone positions are (x, y) in metres as in `geometry`; signals are (samples, microphones).
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft, signal

from robaudio.compiled.structs import Doubles, Floats
from robaudio.core.constants import RATE
from robaudio.dsp.acoustics import SOUND_SPEED, coherence_matrices

Positions = Sequence[tuple[float, float]] | Doubles

EARLY = 0.05  # seconds of reflections after the direct sound that count as wanted speech
_OVERSAMPLING = 16  # reflections land between samples: close microphones hear tiny delays
_LEAD = 64  # samples before the direct sound, for the ringing of a fractional delay
_WALL_GAP = 0.2  # metres that a source keeps from any wall


def pair(spacing: float = 0.0215) -> Positions:
    return (0.0, 0.0), (spacing, 0.0)


@dataclass(frozen=True)
class Room:
    """A shoebox, with the array at `place` (fractions of the size), turned by `heading` degrees.

    Reflections are mirror images for the first `specular` seconds, and diffuse noise after that.
    `treble` is the diffuse part's reverberation time at 8 kHz, as a share of `rt60`.
    """

    size: tuple[float, float, float] = (7.0, 5.5, 3.0)
    rt60: float = 0.4
    place: tuple[float, float, float] = (0.45, 0.4, 0.4)
    heading: float = 0.0
    specular: float = 0.1
    treble: float = 1.0

    def response(
        self,
        rng: np.random.Generator,
        positions: Positions,
        distance: float,
        azimuth: float,
        height: float = 0.0,
    ) -> Floats:
        """Impulse responses (taps, microphones) from a point source `height` above the array."""
        early = self._mirror_images(positions, distance, azimuth, height)
        late = self.tail(rng, positions, len(early))
        # The tail carries on from the level that the last reflections have.
        last = slice(len(early) * 2 // 3, len(early) - _LEAD)
        late *= early[last].std() / late[last].std()
        late[: last.stop] = early[: last.stop]
        return late

    def tail(self, rng: np.random.Generator, positions: Positions, least_taps: int = 0) -> Floats:
        """Impulse responses (taps, microphones) from a far source: reverberation alone."""
        taps = fft.next_fast_len(max(round(self.rt60 * RATE), least_taps), real=True)
        noise = diffuse(rng, positions, taps)
        bass = signal.lfilter([0.4], [1, -0.6], noise, axis=0)
        decay = -6.91 * np.arange(taps)[:, None] / (self.rt60 * RATE)
        response = bass * np.exp(decay) + (noise - bass) * np.exp(decay / self.treble)
        return (response / np.linalg.norm(response[:, 0])).astype(np.float32)

    def reach(self, azimuth: float) -> tuple[float, float]:
        """How far from the array a source can stand at this azimuth, and how high above it."""
        size, angle = np.array(self.size), np.radians(azimuth + self.heading)
        centre, heading = size * self.place, np.array([np.sin(angle), np.cos(angle), 1])
        room = np.where(heading > 0, size - centre, centre) - _WALL_GAP
        across, along, up = np.maximum(room, 0.01) / (abs(heading) + 1e-9)
        return float(min(across, along)), float(up)

    def _mirror_images(
        self, positions: Positions, distance: float, azimuth: float, height: float
    ) -> Doubles:
        size = np.array(self.size)
        centre, rotation = size * self.place, np.exp(-1j * np.radians(self.heading))
        flat = np.asarray(positions) @ np.array([1, 1j])
        flat = (flat - flat.mean()) * rotation
        microphones = centre + np.stack([flat.real, flat.imag, 0 * flat.real], axis=1)
        offset = 1j * distance * np.exp(-1j * np.radians(azimuth)) * rotation
        source = centre + np.array([offset.real, offset.imag, height])
        source = source.clip(_WALL_GAP, size - _WALL_GAP)

        direct = np.linalg.norm(source - centre)
        taps = fft.next_fast_len(round(self.specular * RATE) + 2 * _LEAD, real=True)
        reach = direct + (taps - _LEAD - 16) / RATE * SOUND_SPEED
        orders = [np.arange(-n, n + 1) for n in np.ceil(reach / size).astype(int)]
        images = [
            order * side + np.where(order % 2, side - at, at)
            for order, side, at in zip(orders, size, source, strict=True)
        ]
        surface = 2 * (size @ np.roll(size, 1))
        absorption = min(0.161 * size.prod() / (surface * self.rt60), 0.9)  # Sabine
        strength = (1 - absorption) ** (0.5 * sum(np.ix_(*map(np.abs, orders))))

        fine = np.zeros((len(microphones), taps * _OVERSAMPLING))
        for line, microphone in zip(fine, microphones, strict=True):
            squares = [(image - at) ** 2 for image, at in zip(images, microphone, strict=True)]
            paths = np.sqrt(sum(np.ix_(*squares)))
            heard = paths < reach
            paths, amplitude = paths[heard], strength[heard] / paths[heard]
            arrival = ((paths - direct) / SOUND_SPEED * RATE + _LEAD) * _OVERSAMPLING
            slot, fraction = arrival.astype(int), arrival % 1
            line += np.bincount(slot, amplitude * (1 - fraction), len(line))
            line += np.bincount(slot + 1, amplitude * fraction, len(line))
        # Mirror images all have one sign, which piles up an offset that real rooms lack.
        frequencies = fft.rfftfreq(taps, 1 / RATE)
        passband = np.clip((RATE / 2 - frequencies) / 400, 0, 1)
        early = fft.irfft(fft.rfft(fine)[:, : len(frequencies)] * passband, taps)
        return signal.lfilter([1, -1], [1, -0.99], early).T


def diffuse(rng: np.random.Generator, positions: Positions, length: int) -> Floats:
    """White noise (length, microphones) of unit power that comes from all directions alike."""
    mixing = _diffuse_mixing(tuple(map(tuple, positions)), length)
    independent = fft.rfft(rng.standard_normal((length, len(positions))), axis=0)
    spectrum = np.einsum("fij,fj->fi", mixing, independent)
    return fft.irfft(spectrum, length, axis=0).astype(np.float32)


@functools.lru_cache(3)  # a room's responses all have one length
def _diffuse_mixing(positions: Positions, length: int) -> NDArray[np.floating]:
    coherence = coherence_matrices(fft.rfftfreq(length, 1 / RATE), positions)
    return np.linalg.cholesky(coherence + 1e-7 * np.eye(len(positions)))


def early_part(response: Floats) -> Floats:
    """(taps, 1): the direct sound and EARLY seconds more, at the first microphone."""
    return response[: np.abs(response[: 2 * _LEAD, 0]).argmax() + round(EARLY * RATE), :1]


def play(source: NDArray[np.floating], response: Floats) -> Floats:
    """What the microphones hear of a source (samples): (samples, microphones)."""
    return play_together([source], [response])


def play_together(sources: Sequence[NDArray[np.floating]], responses: Sequence[Floats]) -> Floats:
    """The sum of `play` over sources of one length, by overlap-save with one inverse transform."""
    length, taps = len(sources[0]), max(map(len, responses))
    if not length:
        return np.zeros((0, responses[0].shape[1]), np.float32)
    size = fft.next_fast_len(taps + min(length, max(3 * taps, 4096)), real=True)
    step, total = size - taps, 0
    for source, response in zip(sources, responses, strict=True):
        padded = np.pad(source.astype(np.float32, copy=False), (taps, -length % step))
        blocks = fft.rfft(sliding_window_view(padded, size)[::step])
        total = total + fft.rfft(response.T, size)[:, None] * blocks
    heard = fft.irfft(total, size)[:, :, taps:]
    return heard.reshape(len(heard), -1)[:, :length].T


@dataclass(frozen=True)
class Scene:
    speech: Floats  # (samples, microphones)
    noise: Floats
    target: Floats  # (samples): the early part of the speech at the first microphone

    @property
    def mixture(self) -> Floats:
        return self.speech + self.noise


def scene(
    rng: np.random.Generator,
    voice: NDArray[np.floating],
    noise: NDArray[np.floating] | None = None,
    snr: float = 5.0,
    azimuth: float = 0.0,
    distance: float = 1.0,
    room: Room | None = None,
    positions: Positions | None = None,
    noise_azimuth: float | None = None,
) -> Scene:
    """A talker in noise at `snr` dB, at −30 dBFS in all.

    The noise is a recording, looped, or else a steady rumble. It is diffuse, or with
    `noise_azimuth` a point source 1.2 m away.
    """
    room, length = room or Room(), len(voice)
    positions = pair() if positions is None else positions
    response = room.response(rng, positions, distance, azimuth)
    speech, target = play(voice, response), play(voice, early_part(response))[:, 0]

    if noise is None:
        noise = signal.lfilter([1, -1], [1, -1.87, 0.873], rng.standard_normal(length + RATE))
    if noise_azimuth is None:
        paths = [room.tail(rng, positions) for _ in range(3)]
    else:
        paths = [room.response(rng, positions, 1.2, noise_azimuth)]
    stretches = (looped(rng, noise, length + RATE) for _ in paths)
    ambience = np.sum([play(*each)[RATE:] for each in zip(stretches, paths, strict=True)], axis=0)
    ambience *= speech[:, 0].std() / ambience[:, 0].std() * 10 ** (-snr / 20)
    ambience += 0.005 * speech[:, 0].std() * rng.standard_normal(ambience.shape, np.float32)

    level = np.float32(10 ** (-30 / 20) / (speech + ambience)[:, 0].std())
    return Scene(level * speech, level * ambience, level * target)


def looped(rng: np.random.Generator, recording: NDArray[np.floating], length: int) -> Floats:
    """`length` samples from a random place in a recording, going round as often as needed."""
    first = recording[rng.integers(len(recording)) :][:length]
    laps, rest = divmod(length - len(first), len(recording))
    return np.concatenate([first, *[recording] * laps, recording[:rest]], dtype=np.float32)


def si_sdr(target: NDArray[np.floating], output: NDArray[np.floating]) -> float:
    """Scale-invariant signal-to-distortion ratio, in dB."""
    scaled = target * (target @ output) / (target @ target)
    return float(10 * np.log10(np.sum(scaled**2) / np.sum((output - scaled) ** 2)))
