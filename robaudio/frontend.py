"""The streaming front end for arrays and files, where adaptation runs in step with the input."""

import dataclasses
import logging
import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robaudio.compiled.jit import kernel
from robaudio.compiled.structs import Floats, address_of
from robaudio.core.chunks import MICROPHONES_CHANGED, Chunk, Hop
from robaudio.core.constants import RATE
from robaudio.core.limits import MOST_CHANNELS, check_rate
from robaudio.core.settings import Settings
from robaudio.core.utterances import Utterances
from robaudio.pipeline.chain import (
    Chain,
    adapt,
    chain_at,
    hop_is_ready,
    new_chain,
    push,
    step,
)
from robaudio.pipeline.tracking import attention

_NO_REFERENCE = np.empty(0, np.float32)
_FLOAT32 = np.dtype(np.float32)
_STEPS = {2: np.array(2.0**-15, _FLOAT32), 4: np.array(2.0**-31, _FLOAT32)}  # by bytes in a sample
_ENHANCE_BLOCK = 1 << 18  # samples; bounds the working memory of a long array
_log = logging.getLogger("robaudio")


@kernel
def _run(address: int, block: Floats, reference: Floats, hops: NDArray[Any]) -> tuple[int, int]:
    """Process a whole block into `hops`; return their number, and all their events' bits."""
    chain = chain_at(address)
    count, position, events = np.int64(0), np.int64(0), np.int64(0)
    while True:
        position = push(chain, block, reference, position)  # type: ignore[assignment, arg-type]
        if not hop_is_ready(chain):
            return count, events  # type: ignore[return-value]
        if step(chain, hops[count]):
            events |= hops[count].events
            count += 1
        adapt(chain)


def as_float32(samples: ArrayLike) -> Floats:
    """Contiguous float32 samples; integers are scaled by their full range."""
    samples = np.asarray(samples)
    if samples.dtype == _FLOAT32:
        return samples if samples.flags.carray else samples.copy()
    if samples.dtype.kind == "f":
        with np.errstate(over="ignore"):
            return samples.astype(_FLOAT32, "C")
    if samples.dtype.kind != "i" or samples.itemsize not in _STEPS:
        raise ValueError(f"samples must be float32, float64, int16 or int32, not {samples.dtype}")
    converted = samples.astype(_FLOAT32, "C")
    converted *= _STEPS[samples.itemsize]
    return converted


class FrontEnd:
    """Enhances a stream, block by block. The output does not depend on how the input is cut up.

    Keywords are those of `Settings`. One instance serves one stream on one thread; only `steer`
    may be called from another. Instances share nothing and release the GIL while they work.

    Attributes:
        hop: output samples, at 16 kHz, for each value of a chunk's probability and azimuth.
        latency: seconds by which the output lags the input, resampling included.
    """

    def __init__(self, rate: int = RATE, **settings: Any) -> None:
        self.settings, self.rate = Settings(**settings), check_rate(rate)
        self._direction, self._width = self.settings.direction, self.settings.width
        self._sectors, self._heading = self.settings.ignore, 0.0
        self.reset()

    def reset(self) -> None:
        """Forget the stream and start again at time zero. The steering stays."""
        # The first block tells the number of channels. Until then a pair stands in for it, so
        # that a bad rate or weights file is refused here.
        pair = dataclasses.replace(self.settings, array=None, channels=None, echo_channel=None)
        self._open(pair, 2)
        self._channels = self._samples_in = self._hops_out = 0
        self._utterances = Utterances(self.settings)
        self._flushed = False

    def _open(self, settings: Settings, n_channels: int) -> None:
        self._chain: Chain = new_chain(settings, self.rate, n_channels)
        self._address, self._opened_for = address_of(self._chain), (settings, n_channels)
        self.hop, self.latency = int(self._chain.hop), float(self._chain.latency)
        self._hops_per_sample = RATE / (self.rate * self.hop)
        attention.steer(self._chain.attention, self._direction, self._width)
        attention.ignore(self._chain.attention, self._sectors)
        attention.set_heading(self._chain.attention, self._heading)

    def steer(self, azimuth: float | None, width: float = 30.0) -> None:
        """Hear only `width` degrees around an azimuth; None hears everyone again."""
        checked = Settings(direction=azimuth, width=width)
        self._direction, self._width = checked.direction, checked.width
        attention.steer(self._chain.attention, self._direction, self._width)

    def ignore(self, sectors: Iterable[tuple[float, float]] | None) -> None:
        """Leave out the voices in these sectors, each anticlockwise from one azimuth to another."""
        self._sectors = Settings(ignore=sectors).ignore
        attention.ignore(self._chain.attention, self._sectors)

    def set_heading(self, yaw: float) -> None:
        """Say how many degrees the array has turned to the left from its mounting."""
        self._heading = float(yaw)
        attention.set_heading(self._chain.attention, self._heading)

    def process(self, block: ArrayLike, reference: ArrayLike | None = None) -> Chunk:
        """Take (samples, channels), or (samples) of one channel, and return every finished hop.

        `reference` is what the robot's loudspeaker played during the block: (samples), same rate.
        """
        block = as_float32(block)
        if block.ndim != 2 or block.shape[1] != self._channels or self._flushed or not len(block):
            block = self._accept(block)
        played = _NO_REFERENCE if reference is None else _as_reference(reference, len(block))
        self._samples_in += len(block)
        hops = np.empty(int(len(block) * self._hops_per_sample) + 2, Hop.dtype)
        count, events = _run(self._address, block, played, hops)
        time = self._hops_out * self.hop / RATE
        self._hops_out += count
        chunk = Chunk(hops[:count], self.hop, time)
        chunk.utterances = self._utterances.add(chunk, events)
        if events & MICROPHONES_CHANGED:
            for event in chunk.events:
                if event["type"] in ("device", "calibration"):
                    _log.warning(event["message"])
        return chunk

    def _accept(self, block: Floats) -> Floats:
        """Check a block that is not simply more of the same, and open the stream on the first."""
        if self._flushed:
            raise ValueError("the stream was flushed: call reset() before giving it more audio")
        if block.ndim not in (1, 2):
            raise ValueError(f"audio must be (samples, channels), not of shape {block.shape}")
        block = block[:, None] if block.ndim == 1 else block
        if not len(block):
            return block
        n_channels = block.shape[1]
        if not self._channels:
            if n_channels > MOST_CHANNELS:
                raise ValueError(f"audio must be (samples, channels): transpose {block.shape}")
            if self._opened_for != (self.settings, n_channels):
                self._open(self.settings, n_channels)
            sizes = abs(block[:RATE])
            if np.count_nonzero((sizes > 4) & (sizes <= 2**31)) > max(sizes.size // 4, 64):
                raise ValueError("float samples must be within ±1: scale them, or pass integers")
            self._channels = n_channels
        elif n_channels != self._channels:
            raise ValueError(
                f"the stream has {self._channels} channels, but this block {n_channels}"
            )
        return block

    def flush(self) -> Chunk:
        """End the stream and return the rest of its output."""
        time = self._hops_out * self.hop / RATE
        owed = round(self._samples_in * RATE / self.rate) - self._hops_out * self.hop
        if self._flushed or not self._channels:
            return Chunk(np.empty(0, Hop.dtype), self.hop, time)
        self._flushed = True
        was_in_speech = self._chain.output.activity.in_speech
        silence = np.zeros((math.ceil(self.latency * self.rate) + 1, self._channels), np.float32)
        hops = np.empty(8, Hop.dtype)
        _run(self._address, silence, _NO_REFERENCE, hops)
        hops = hops[: -(-owed // self.hop)]
        open_ended = hops["in_speech"][-1] if len(hops) else was_in_speech
        closing = [{"time": round(time + owed / RATE, 6), "type": "speech_end"}]
        chunk = Chunk(hops, self.hop, time, closing if open_ended else (), length=owed)
        chunk.utterances = self._utterances.add(chunk) + self._utterances.flush()
        return chunk


def _as_reference(reference: ArrayLike, length: int) -> Floats:
    played = as_float32(reference)
    if played.shape not in ((length,), (length, 1), (length, 2)):
        raise ValueError(
            f"the reference must be {length} samples of one or two channels, not {played.shape}"
        )
    return played.ravel()


def enhance(audio: ArrayLike, rate: int, **settings: Any) -> Floats:
    """Return the speech in (samples, channels) of audio: mono, 16 kHz, aligned with the input.

    Keywords are those of `Settings`.
    """
    front, audio = FrontEnd(rate, **settings), np.atleast_1d(audio)
    starts = range(0, max(len(audio), 1), _ENHANCE_BLOCK)
    parts = [front.process(audio[start : start + _ENHANCE_BLOCK]).speech for start in starts]
    return np.concatenate([*parts, front.flush().speech])
