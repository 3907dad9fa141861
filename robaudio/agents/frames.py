"""The front end as the frameworks want it: for each frame in, a mono frame as long comes out."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from robaudio.compiled.structs import Floats
from robaudio.core.chunks import Chunk, to_pcm16
from robaudio.core.constants import RATE
from robaudio.core.samples import as_float32
from robaudio.dsp.resampling import new_resampler, resample
from robaudio.frontend import FrontEnd

OnChunk = Callable[[Chunk], None]
_MOST_AHEAD = 2  # s of playback that may wait for its microphone audio
_RESAMPLING_DELAY = 0.0045  # s at most, on the way out


class _Queue:
    """Mono audio that comes at one rate and is taken at another. What is missing is silence."""

    def __init__(self, rate_in: int, rate_out: int, silence: int = 0) -> None:
        self.rate_in, self._ratio = rate_in, rate_out / rate_in
        self._resampler = new_resampler(rate_in, rate_out, [0])
        self._samples, self._longest = np.zeros(silence, np.float32), _MOST_AHEAD * rate_out

    def put(self, samples: Floats) -> None:
        new = np.empty((1, int(len(samples) * self._ratio) + 2), np.float32)
        _, count = resample(self._resampler, samples.reshape(-1, 1), 0, new, 0, new.size)
        self._samples = np.concatenate([self._samples[-self._longest :], new[0, :count]])

    def take(self, count: int) -> Floats:
        taken, self._samples = self._samples[:count], self._samples[count:]
        return np.concatenate([taken, np.zeros(count - len(taken), np.float32)])


class FrameCleaner:
    """Takes and gives interleaved int16. Keywords are those of `Settings`."""

    def __init__(self, rate: int, on_chunk: OnChunk | None, **settings: Any) -> None:
        settings.setdefault("gain", "auto")
        self.front = FrontEnd(rate, **settings)
        self._on_chunk = on_chunk
        self._reference: _Queue | None = None
        cleaned_rate = self.front.settings.output_rate
        delay = self.front.latency + (0 if rate == cleaned_rate else _RESAMPLING_DELAY)
        self._cleaned = _Queue(cleaned_rate, rate, silence=math.ceil(delay * rate))

    def clean(self, pcm: bytes | memoryview, n_channels: int) -> bytes:
        block = _samples(pcm, n_channels)
        reference = self._reference.take(len(block)) if self._reference else None
        chunk = self.front.process(block, reference)
        self._cleaned.put(chunk.speech)
        if self._on_chunk:
            self._on_chunk(chunk)
        return to_pcm16(self._cleaned.take(len(block))).tobytes()

    def first_microphone(self, pcm: bytes | memoryview, n_channels: int) -> bytes:
        """What stands in for `clean` while that is switched off."""
        self._reference = None
        first = self.front.settings.microphones(n_channels).channels[0]
        return to_pcm16(_samples(pcm, n_channels)[:, first]).tobytes()

    def played(self, pcm: bytes | memoryview, rate: int, n_channels: int) -> None:
        """Queue what goes to the loudspeaker next. The microphone's frames use it up."""
        if not self._reference or self._reference.rate_in != rate:
            self._reference = _Queue(rate, self.front.rate)
        self._reference.put(_samples(pcm, n_channels).mean(axis=1))

    def forget_played(self) -> None:
        self._reference = None


def load_kernels(**settings: Any) -> None:
    """Check the settings and compile, so that neither waits for the first frame."""
    FrontEnd(**settings)
    FrameCleaner(RATE, None).clean(bytes(4), 2)


def _samples(pcm: bytes | memoryview, n_channels: int) -> Floats:
    samples = np.frombuffer(pcm, np.int16)
    if len(samples) % n_channels:
        raise ValueError(f"a frame of {len(samples)} samples cannot hold {n_channels} channels")
    return as_float32(samples.reshape(-1, n_channels))
