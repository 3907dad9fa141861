"""All that `play` takes, turned into mono float32: at once, or block by block."""

import asyncio
from collections.abc import AsyncIterable, Iterable, Iterator, Sized
from typing import Any

from robaudio.compiled.structs import Floats
from robaudio.core.samples import (
    OVERSCALE_REMEDY,
    OVERSCALED,
    Samples,
    as_float32,
    is_bytes,
    overscale,
)

Playable = Samples | Iterable[Samples] | AsyncIterable[Samples]

_MOST_CHANNELS = 8


def as_mono(audio: Any) -> Floats | Iterator[Floats]:
    if isinstance(audio, AsyncIterable):
        try:
            return _blocks(_from_event_loop(audio, asyncio.get_running_loop()))
        except RuntimeError:
            raise ValueError("asynchronous blocks must be played from their event loop") from None
    if isinstance(audio, Iterable) and not _is_whole(audio):
        return _blocks(audio)
    return _mono(audio)


def _is_whole(audio: Any) -> bool:
    """Whether it is samples, rather than a collection or a generator of blocks."""
    if hasattr(audio, "__array__") or isinstance(audio, str) or is_bytes(audio):
        return True
    if not isinstance(audio, Sized) or not hasattr(audio, "__getitem__"):
        return False
    if not len(audio) or is_bytes(audio[0]):
        return False
    return len(getattr(audio[0], "shape", ())) == 0


def _mono(audio: Samples) -> Floats:
    if isinstance(audio, bytes) and audio[:4] == b"RIFF" and audio[8:12] == b"WAVE":
        raise ValueError("these bytes are a WAV file: read it with soundfile, or give bare int16")
    samples = as_float32(audio)
    if samples.ndim != 1 and not (samples.ndim == 2 and 1 <= samples.shape[1] <= _MOST_CHANNELS):
        raise ValueError(f"audio must be (samples) or (samples, channels), not {samples.shape}")
    if overscale(samples.ravel(), 0) >= OVERSCALED:
        raise ValueError(f"float samples {OVERSCALE_REMEDY}")
    return samples if samples.ndim == 1 else samples.mean(axis=1)


def _blocks(blocks: Iterable[Any]) -> Iterator[Floats]:
    odd = b""  # a network cuts bytes anywhere
    for block in blocks:
        if is_bytes(block):
            data = odd + bytes(block)
            block, odd = data[: len(data) & ~1], data[len(data) & ~1 :]
        yield _mono(block)


def _from_event_loop(blocks: AsyncIterable[Any], loop: asyncio.AbstractEventLoop) -> Iterator[Any]:
    source = aiter(blocks)

    async def following() -> Any:
        return await anext(source, None)

    while (block := asyncio.run_coroutine_threadsafe(following(), loop).result()) is not None:
        yield block
