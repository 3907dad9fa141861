"""Audio from files and pipes, block by block. All decoding is soundfile's."""

import contextlib
import io
import logging
import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

BLOCK = 32768  # samples read at a time
RAW_FORMATS = {"u8": "PCM_U8", "s16le": "PCM_16", "s24le": "PCM_24", "s32le": "PCM_32"}
RAW_FORMATS |= {"f32le": "FLOAT"}
SAMPLE_BYTES = {"PCM_U8": 1, "ULAW": 1, "ALAW": 1, "PCM_16": 2, "PCM_24": 3, "PCM_32": 4}
SAMPLE_BYTES |= {"FLOAT": 4, "DOUBLE": 8}

_WAV_MAGIC = (b"RIFF", b"RF64")
_OTHER_MAGIC = (b"fLaC", b"OggS", b"FORM", b"RIFX", b"ID3\x03", b"ID3\x04")
_LONGEST_HEADER = 1 << 24  # bytes
_TAIL = 4096  # bytes; fewer zeros than this after the samples are padding
_UNKNOWN_FRAMES = 2**63 - 1
# How libsndfile's log tells of a file shorter than its header says.
_SHORTFALL = re.compile(r"^ *(?:data|SSND|Riff size|riff) : (\d+) \(should be (\d+)\)", re.M)
# And of a file that goes on past the samples that its header admits.
_SURPLUS = re.compile(r"> file length \d+\. Exiting parser|Should be >= 0")
# What may follow a WAV file's samples: a chunk of under 16 MB, a tag, or another WAV file.
_NOT_SAMPLES = re.compile(rb"[\w ]{4}...\0|ID3|TAG|APETAGEX|RIFF|RF64", re.S)

log = logging.getLogger("robaudio")


@dataclass(frozen=True)
class Layout:
    """How samples are stored; `subtype` is soundfile's name, such as PCM_16."""

    rate: int
    n_channels: int
    subtype: str


@dataclass(frozen=True)
class Recording:
    """An open input. `blocks` yields (samples, channels) float32, once."""

    name: str
    layout: Layout
    frames: int | None  # None where the length is not known in advance
    blocks: Iterator[np.ndarray]
    is_pipe: bool = False


class _ForwardFile(soundfile.SoundFile):
    """soundfile seeks after each read, which fails in streamed FLAC and disturbs MP3 decoding."""

    def seekable(self) -> bool:
        return False


def read_audio(path: str | Path, longest: float = np.inf) -> tuple[np.ndarray, int]:
    """A file as (samples, channels) float32, and its rate. Reading ends past `longest` seconds."""
    with open_audio(Path(path)) as recording:
        return read_start(recording, longest), recording.layout.rate


def read_start(recording: Recording, longest: float) -> np.ndarray:
    """Its blocks up to the one that passes `longest` seconds; the rest can still be read."""
    layout, count = recording.layout, 0
    blocks = [np.empty((0, layout.n_channels), np.float32)]
    for block in recording.blocks:
        blocks.append(block)
        count += len(block)
        if count > longest * layout.rate:
            break
    return np.concatenate(blocks)


@contextlib.contextmanager
def open_audio(path: Path) -> Iterator[Recording]:
    """Open an audio file. Raises OSError if it is missing and ValueError if it is not audio."""
    name = str(path)
    with path.open("rb") as stream:
        if not path.is_file():
            yield open_pipe(stream, name, None)
        elif not stream.peek(1):
            log.warning("%s is empty", name)
            yield Recording(name, Layout(16000, 1, "PCM_16"), 0, iter(()))
        else:
            with _decode(os.fsencode(path), name) as file:
                layout = Layout(file.samplerate, file.channels, file.subtype)
                is_plain = layout.subtype in SAMPLE_BYTES and stream.peek(4)[:4] in _WAV_MAGIC
                if is_plain and _skip_wrong_header(stream, name):
                    frames = (path.stat().st_size - stream.tell()) // _frame_bytes(layout)
                    yield Recording(name, layout, frames, _raw_blocks(stream, layout))
                else:
                    known = None if file.frames == _UNKNOWN_FRAMES else file.frames
                    yield Recording(name, layout, known, _decoded_blocks(file, name, is_plain))


def open_pipe(stream: io.BufferedReader, name: str, raw: Layout | None) -> Recording:
    """WAV, or else raw PCM laid out as `raw`. Blocks are yielded as soon as they arrive."""
    magic = stream.read(4)
    if magic in _WAV_MAGIC:
        header, size = _read_wav_header(magic, stream)
        with _decode(io.BytesIO(header), name) as file:
            layout = Layout(file.samplerate, file.channels, file.subtype)
        if layout.subtype in SAMPLE_BYTES:
            return Recording(name, layout, None, _piped_blocks(stream, name, layout, size), True)
    elif raw and magic not in _OTHER_MAGIC:
        return Recording(name, raw, None, _raw_blocks(stream, raw, magic), True)
    raise ValueError(f"{name} must carry uncompressed WAV, or raw PCM as '-': or give it as a file")


def _decode(source: bytes | io.BytesIO, name: str) -> soundfile.SoundFile:
    try:
        return _ForwardFile(source)
    except (soundfile.LibsndfileError, TypeError) as error:  # TypeError: a name that ends in .raw
        converted = str(Path(name).with_suffix(".converted.wav"))
        raise ValueError(
            f"{name} is damaged or not audio that soundfile reads; if it plays, convert it: "
            f"ffmpeg -i {shlex.quote(name)} {shlex.quote(converted)}"
        ) from error


def _decoded_blocks(
    file: soundfile.SoundFile, name: str, end_is_checked: bool
) -> Iterator[np.ndarray]:
    count, broken = 0, False
    while not broken:
        block = np.empty((BLOCK, file.channels), np.float32)
        try:
            block = file.read(out=block)
        except soundfile.LibsndfileError:
            block, broken = block[: max(file.tell() - count, 0)], True
        if not len(block):
            break
        count += len(block)
        yield block
    seconds = count / file.samplerate
    slack = 0.02 * count if file.format == "MP3" else 0  # its length may be an estimate
    if (
        broken
        or count + slack < file.frames < _UNKNOWN_FRAMES
        or "lacks an end-of-stream" in file.extra_info
        or any(int(said) > int(held) + 8 for said, held in _SHORTFALL.findall(file.extra_info))
    ):
        log.warning("%s is truncated or damaged: using the %.2f s it holds", name, seconds)
    elif not end_is_checked and file.format != "W64" and _SURPLUS.search(file.extra_info):
        log.warning(
            "%s goes on past the %.2f s that its header states: the rest is not read", name, seconds
        )


def _frame_bytes(layout: Layout) -> int:
    return SAMPLE_BYTES[layout.subtype] * layout.n_channels


def _raw_blocks(
    stream: io.BufferedReader, layout: Layout, pending: bytes = b"", size: int | None = None
) -> Iterator[np.ndarray]:
    """Little-endian samples, `pending` first, up to the end or to `size` further bytes."""
    frame, left, ended = _frame_bytes(layout), size or 2**63, False
    while not ended:
        arrived = stream.read1(min(BLOCK * frame, left))
        pending, left, ended = pending + arrived, left - len(arrived), not arrived
        if whole := len(pending) // frame * frame:
            yield soundfile.read(
                io.BytesIO(pending[:whole]),
                dtype="float32",
                always_2d=True,
                samplerate=layout.rate,
                channels=layout.n_channels,
                format="RAW",
                subtype=layout.subtype,
                endian="LITTLE",
            )[0]
            pending = pending[whole:]


def _piped_blocks(
    stream: io.BufferedReader, name: str, layout: Layout, size: int | None
) -> Iterator[np.ndarray]:
    """The samples of a WAV whose header states `size` bytes, and any that follow them."""
    cut = (size or 0) % _frame_bytes(layout)
    if size is None or size > cut:
        yield from _raw_blocks(stream, layout, size=size and size - cut)
    if size is not None:
        pending = stream.read(cut)
        if _samples_follow(following := stream.read(_TAIL), size, name):
            yield from _raw_blocks(stream, layout, pending + following)


def _samples_follow(following: bytes, size: int, name: str) -> bool:
    """Whether a header is stale, as a recorder that crashed leaves it; if so, with a notice."""
    starts = following, following[size % 2 :]  # some writers forget to pad
    if any(start.startswith(_WAV_MAGIC) for start in starts):
        log.warning("%s holds several WAV files in a row: only the first is read", name)
    is_padding = len(following) < _TAIL and (len(following) < 8 or not any(following))
    if is_padding or any(map(_NOT_SAMPLES.match, starts)):
        return False
    log.warning("%s holds more audio than its header states: using all of it", name)
    return True


def _read_wav_header(magic: bytes, stream: io.BufferedReader) -> tuple[bytes, int | None]:
    """The bytes before the samples, and the samples' size unless the writer left a placeholder.

    A program that writes to a pipe puts 0, about 2³¹ or about 2³² there. libsndfile believes it,
    and would read nothing, or stop early in a long file.
    """
    header, long_size = magic + stream.read(8), None
    while len(chunk := stream.read(8)) == 8:
        header += chunk
        size = int.from_bytes(chunk[4:], "little")
        if chunk[:4] == b"data":
            if long_size is not None:
                return header, long_size or None
            placeholder = size == 0 or 0x7FFF0000 <= size <= 0x80000000 or size >= 0xFFFF0000
            return header, None if placeholder else size
        if len(header) + size > _LONGEST_HEADER:
            break
        header += (body := stream.read(size + size % 2))
        if chunk[:4] == b"ds64":
            long_size = int.from_bytes(body[8:16], "little")
    return header, 0


def _skip_wrong_header(stream: io.BufferedReader, name: str) -> bool:
    """Whether a WAV file states no length or too short a one; if so, move to its first sample."""
    size = _read_wav_header(stream.read(4), stream)[1]
    if size is None:
        return stream.peek(4)[:4] not in (b"LIST", b"id3 ", b"ID3 ")  # tags after no samples at all
    first = stream.tell()
    stream.seek(min(first + size, os.fstat(stream.fileno()).st_size))
    following = stream.read(_TAIL)
    stream.seek(first)
    return size > 0 and _samples_follow(following, size, name)
