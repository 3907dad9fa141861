"""The streaming front end for arrays and files, where adaptation runs in step with the input."""

import copy
import dataclasses
import math
import numbers
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robaudio.compiled.jit import kernel
from robaudio.compiled.structs import Floats, address_of, freeze, thaw
from robaudio.core.chunks import SPEECH_EVENTS, Chunk, Hop, full_band_dtype, log_messages
from robaudio.core.closing import OpenSpeech
from robaudio.core.constants import RATE
from robaudio.core.limits import MOST_CHANNELS, check_rate
from robaudio.core.samples import (
    OVERSCALE_REMEDY,
    OVERSCALED,
    Samples,
    as_array,
    as_float32,
    is_bytes,
    overscale,
)
from robaudio.core.settings import Settings
from robaudio.dsp.alignment import Aligner
from robaudio.pipeline.chain import Chain, adapt, chain_at, hop_is_ready, new_chain, push, step
from robaudio.pipeline.controls import Controls, Steerable
from robaudio.pipeline.full_band import copy_full_band
from robaudio.pipeline.watch import PATIENCE

_NO_REFERENCE = _NO_FULL_BAND = np.empty(0, np.float32)
_ENHANCE_BLOCK = 1 << 15  # samples; bounds the working memory of a long array
_HOP_SIZE = Hop.dtype.itemsize
_LAST_HOPS = 8  # at most, within the latency
_BLOCK_REFUSED, _REFERENCE_REFUSED = -1, -2


@kernel
def _run(
    address: int,
    block: Floats,
    reference: Floats,
    muted: bool,
    hops: NDArray[Any],
    full_band: Floats,
) -> tuple[int, int]:
    """Process a whole block into `hops`; return their number, and all their events' bits.

    Floats at an integer's scale are refused before any is taken, with a negative number.
    """
    chain = chain_at(address)
    count, position, events = np.int64(0), np.int64(0), np.int64(0)
    watch = chain.watch
    in_block = overscale(block.reshape(block.size), watch.block_overscale)
    in_reference = overscale(reference.reshape(reference.size), watch.reference_overscale)
    if max(in_block, in_reference) >= OVERSCALED:
        return _BLOCK_REFUSED if in_block >= OVERSCALED else _REFERENCE_REFUSED, events  # type: ignore[return-value]
    watch.block_overscale, watch.reference_overscale, watch.muted = in_block, in_reference, muted
    while True:
        position = push(chain, block, reference, position)  # type: ignore[assignment, arg-type]
        if not hop_is_ready(chain):
            return count, events  # type: ignore[return-value]
        if step(chain, hops[count]):
            events |= hops[count].events
            copy_full_band(chain.full_band, full_band, count)  # type: ignore[arg-type]
            count += 1
        adapt(chain)


def _refusal(code: int) -> ValueError:
    whose = "" if code == _BLOCK_REFUSED else "the reference's "
    return ValueError(f"{whose}float samples {OVERSCALE_REMEDY}")


class FrontEnd(Steerable):
    """Enhances a stream, block by block. The output does not depend on how the input is cut up.

    Further keywords are those of `Settings`. One instance serves one stream on one thread; only
    `steer`, `ignore`, `set_heading` and `muted` may be used from another. Instances share nothing
    and release the GIL while they work. A copy or a pickle carries on by itself.

    Args:
        input_channels: how many are interleaved in blocks of bytes.
        reference_rate: that of the reference, where it is not `rate`.

    Attributes:
        hop: output samples for each value of a chunk's probability and azimuth.
        latency: seconds by which the output lags the input, resampling included.
    """

    def __init__(
        self,
        rate: int = RATE,
        *,
        input_channels: int | None = None,
        reference_rate: int | None = None,
        **settings: Any,
    ) -> None:
        self.settings, self.rate = Settings(**settings), check_rate(rate)
        self.reference_rate = self.rate if reference_rate is None else check_rate(reference_rate)
        if input_channels is not None and not (
            isinstance(input_channels, numbers.Integral) and 1 <= input_channels <= MOST_CHANNELS
        ):
            raise ValueError(
                f"`input_channels` must be 1 to {MOST_CHANNELS}, not {input_channels!r}"
            )
        self._input_channels = int(input_channels or 0)
        self._controls = Controls(self.settings)
        self.reset()

    def reset(self) -> None:
        """Forget the stream and start again at time zero. Steering, sectors and heading stay."""
        own_rate = self.reference_rate != self.rate
        self._aligner = Aligner(self.rate, self.reference_rate) if own_rate else None
        self._channels, self._samples_in, self._hops_out = self._input_channels, 0, 0
        self._speech, self._flushed = OpenSpeech(self.settings), False
        if self._channels:
            self._open(self.settings, self._channels)
        else:  # until the first block tells, a pair stands in, so that bad weights are refused now
            pair = dataclasses.replace(self.settings, array=None, channels=None, echo_channel=None)
            self._open(pair, 2)

    def _open(self, settings: Settings, n_channels: int) -> None:
        self._adopt(new_chain(settings, self.rate, n_channels))
        self._opened_for, self._hop = (settings, n_channels), int(self._chain.hop)
        self.hop = self._hop * self.settings.output_rate // RATE
        held_back = self._aligner.lag / self.rate if self._aligner else 0.0
        self.latency = float(self._chain.latency) + held_back
        self._hops_per_sample = RATE / (self.rate * self._hop)

    def _adopt(self, chain: Chain) -> None:
        self._chain, self._address = chain, address_of(chain)
        self._controls.attach(chain.attention)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_chain": freeze(self._chain)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._adopt(thaw(Chain, state["_chain"]))

    def __copy__(self) -> "FrontEnd":
        return copy.deepcopy(self)

    def process(self, block: Samples, reference: Samples | None = None) -> Chunk:
        """Take a block and return every finished hop. A block that is refused changes nothing.

        The block is (samples, channels), (samples) of one channel, or bytes of interleaved int16.
        `reference` is what the robot's loudspeaker played meanwhile, at `reference_rate`.
        """
        samples = as_float32(block)
        if samples.ndim != 2 or samples.shape[1] != self._channels or self._flushed:
            samples = self._accept(samples, is_bytes(block))
        length, muted = len(samples), self._controls.state.muted
        if muted:
            samples, reference = np.zeros_like(samples), None
        if self._aligner:
            samples, played = self._align(self._aligner, samples, reference)
        else:
            played = (
                _NO_REFERENCE if reference is None else _as_reference(reference, length).ravel()
            )
        room = (int(length * self._hops_per_sample) + 2) * _HOP_SIZE
        hops = np.frombuffer(np.empty(room, np.uint8), Hop.dtype)  # `empty` would walk its fields
        wide = _NO_FULL_BAND if self.hop == self._hop else self._room_for_full_band(len(hops))
        count, events = _run(self._address, samples, played, muted, hops, wide)
        if count < 0:
            raise _refusal(count)
        self._samples_in += length
        chunk = Chunk(hops[:count], self._hop, self._hops_out * self._hop / RATE)
        if wide is not _NO_FULL_BAND:
            chunk.widen(wide.view(full_band_dtype(self._hop)))
        if count:
            self._hops_out += count
            self._speech.follow(chunk, events)
            if events & ~SPEECH_EVENTS:
                log_messages(chunk)
        return chunk

    def _room_for_full_band(self, n_hops: int) -> Floats:
        return np.empty(n_hops, full_band_dtype(self._hop)).view(np.float32)

    def _accept(self, block: Floats, interleaved: bool) -> Floats:
        """Check a block that is not simply more of the same, and open the stream on the first."""
        if self._flushed:
            raise ValueError("the stream was flushed: call reset() before giving it more audio")
        if block.ndim not in (1, 2):
            raise ValueError(f"audio must be (samples, channels), not of shape {block.shape}")
        if block.ndim == 1:
            block = self._as_frames(block, interleaved)
        n_channels = block.shape[1]
        if not len(block):
            return np.empty((0, self._channels or 1), np.float32)
        if not self._channels:
            if not 1 <= n_channels <= MOST_CHANNELS:
                raise ValueError(f"audio must be (samples, channels): transpose {block.shape}")
            if self._opened_for != (self.settings, n_channels):
                self._open(self.settings, n_channels)
            self._channels = n_channels
        elif n_channels != self._channels:
            raise ValueError(
                f"the stream has {self._channels} channels, but this block {n_channels}"
            )
        return block

    def _as_frames(self, samples: Floats, interleaved: bool) -> Floats:
        n_channels = self._input_channels
        if interleaved and not n_channels:
            raise ValueError("bytes do not say how many channels they hold: give `input_channels`")
        if n_channels and len(samples) % n_channels:
            raise ValueError(
                f"{len(samples)} samples are not whole frames of `input_channels={n_channels}`"
            )
        return samples.reshape(-1, n_channels or 1)

    def _align(
        self, aligner: Aligner, block: Floats, reference: Samples | None
    ) -> tuple[Floats, Floats]:
        played = None
        if reference is not None:
            played = _as_reference(reference, aligner.expected(len(block)))
            if overscale(played.ravel(), 0) >= OVERSCALED:
                raise _refusal(_REFERENCE_REFUSED)
            played = played if played.ndim == 2 else played[:, None]
        if overscale(block.ravel(), 0) >= OVERSCALED:  # before the aligner has kept any of it
            raise _refusal(_BLOCK_REFUSED)
        if len(block):
            block, played = aligner.align(block, played)
        return block, _NO_REFERENCE if played is None else played.ravel()

    def flush(self) -> Chunk:
        """End the stream and return the rest of its output, with the end of any open speech."""
        hops, wide = np.empty(_LAST_HOPS, Hop.dtype), self._room_for_full_band(_LAST_HOPS)
        time = self._hops_out * self._hop / RATE
        owed = round(self._samples_in * RATE / self.rate) - self._hops_out * self._hop
        owed_out = (
            round(self._samples_in * self.settings.output_rate / self.rate)
            - self._hops_out * self.hop
        )
        if self._flushed or not self._samples_in:
            owed = owed_out = events = 0
        else:
            self._flushed, events = True, self._drain(hops, wide)
        count = -(-owed_out // self.hop)
        chunk = Chunk(hops[:count], self._hop, time, length=owed)
        if self.hop != self._hop:
            chunk.widen(wide.view(full_band_dtype(self._hop)), owed_out)
        self._speech.follow(chunk, events)
        self._speech.close(chunk)
        log_messages(chunk)
        return chunk

    def _drain(self, hops: NDArray[Any], full_band: Floats) -> int:
        """Push silence through for as long as the latency; return the hops' events' bits."""
        silence = np.zeros((math.ceil(self.latency * self.rate) + 1, self._channels), np.float32)
        played, watch = _NO_REFERENCE, self._chain.watch
        if self._aligner:
            silence, played = self._align(self._aligner, silence, None)
        watch.silence = 0 if watch.sounded else PATIENCE  # a silent stream is told, however short
        watch.block_overscale = watch.reference_overscale = 0
        return _run(self._address, silence, played, self.muted, hops, full_band)[1]


def _as_reference(reference: Samples, length: float) -> Floats:
    """At a rate of its own, `length` may have a fraction, which may be rounded either way."""
    played = as_float32(reference)
    if (
        not played.ndim
        or played.shape[1:] not in ((), (1,), (2,))
        or abs(len(played) - length) >= 1
    ):
        raise ValueError(
            f"the reference must be {round(length)} samples of one or two channels, not "
            f"{played.shape}; if its rate is not the block's, give `reference_rate`"
        )
    return played


def enhance(audio: ArrayLike, rate: int, **settings: Any) -> Floats:
    """Return the speech in (samples, channels) of audio: mono, aligned with the input.

    Keywords are those of `Settings`. The result is at 16 kHz, unless `output_rate` is 48000.
    """
    front, audio = FrontEnd(rate, **settings), np.atleast_1d(as_array(audio))
    starts = range(0, max(len(audio), 1), _ENHANCE_BLOCK)
    parts = [front.process(audio[start : start + _ENHANCE_BLOCK]).speech for start in starts]
    return np.concatenate([*parts, front.flush().speech])
