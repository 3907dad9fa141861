"""From chunks of any length to audio messages of one length, with steady capture times."""

import collections
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from robaudio.core.chunks import Chunk, to_pcm16
from robaudio.core.constants import RATE

LENGTH = 512  # samples; whisper_ros's voice detector takes no other number at 16 kHz

_MEMORY = 2.0  # s


class Packet(NamedTuple):
    time: float  # of the first sample, in the stream's seconds
    pcm16: NDArray[np.int16]
    speech_probability: float


class Packets:
    """A packet never spans a gap: the one before it is filled up with silence."""

    def __init__(self) -> None:
        self._start = 0  # the capture time of what is held, in samples
        self._held = np.empty((2, 0), np.float32)  # speech, and each sample's probability

    def add(self, chunk: Chunk) -> Iterator[Packet]:
        speech, start = chunk.narrow_band.speech, round(chunk.time * RATE)
        if not len(speech):
            return
        if start != self._start + self._held.shape[1]:
            self._held = np.pad(self._held, ((0, 0), (0, -self._held.shape[1] % LENGTH)))
            yield from self._take()
            self._start = start
        probability = chunk.speech_probability.repeat(chunk.hop)[: len(speech)]
        self._held = np.hstack([self._held, [speech, probability]])
        yield from self._take()

    def _take(self) -> Iterator[Packet]:
        while self._held.shape[1] >= LENGTH:
            speech, probability = self._held[:, :LENGTH]
            yield Packet(self._start / RATE, to_pcm16(speech), float(probability.mean()))
            self._start, self._held = self._start + LENGTH, self._held[:, LENGTH:]


class CaptureClock:
    """The Unix time of the stream's time zero, without the jitter of the device's callbacks.

    A late callback can only make zero seem later, so the earliest recent reading is the best.
    Forgetting old ones follows drift, and steps of the system clock.
    """

    def __init__(self) -> None:
        self._rising = collections.deque[tuple[float, float]]()  # (stream time, reading)

    def observe(self, time: float, zero: float) -> None:
        while self._rising and self._rising[-1][1] >= zero:
            self._rising.pop()
        self._rising.append((time, zero))
        while self._rising[0][0] < time - _MEMORY:
            self._rising.popleft()

    @property
    def zero(self) -> float:
        return self._rising[0][1]
