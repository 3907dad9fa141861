"""Folders of speech and noise, split into a part to train on and a part to validate on."""

import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from robaudio.compiled.structs import Floats
from robaudio.core.constants import RATE
from robaudio.core.settings import Settings
from robaudio.dsp.resampling import resample_array
from robaudio.files.folders import audio_in
from robaudio.files.reading import read_audio

MOST_HOURS = 40  # all audio is held in memory, at 230 MB an hour
_FILES_AT_ONCE = 64
_HELD_OUT_ONE_IN = 16
_FEWEST_GROUPS = 16  # with fewer, the end of each recording is held out instead


@dataclass
class Pool:
    """Recordings at 16 kHz and unit power: (samples), or (samples, microphones) as recorded."""

    recordings: list[Floats] = field(default_factory=list)

    def pick(self, rng: np.random.Generator, evenness: float = 0.2) -> Floats:
        """A random recording; evenness 0 favours by length, and 1 takes all alike."""
        odds = np.fromiter(map(len, self.recordings), float) ** (1 - evenness)
        return self.recordings[rng.choice(len(odds), p=odds / odds.sum())]


@dataclass
class Corpus:
    speech: Pool
    noise: Pool


def audio_files(places: Iterable[Path]) -> list[Path]:
    """The given files, and the audio files anywhere below the given folders."""
    files = []
    for place in places:
        found = audio_in(place) if place.is_dir() else [place]
        if not found:
            raise ValueError(f"no audio in {place}: give a folder of WAV, FLAC, Ogg or MP3 files")
        files += found
    return files


def load_corpora(
    speech: Sequence[Path],
    noise: Sequence[Path],
    robot: Settings | None,
    on_file: Callable[[], None],
) -> tuple[Corpus, Corpus]:
    """The parts for training and for validation. No speaker or noise file is in both.

    A speaker is the part of a file's name before the first dash, as in LibriSpeech. With `robot`,
    noise keeps the channels that those settings choose; otherwise only the first.
    """
    speech_pools = _load(speech, lambda path: path.stem.split("-")[0], None, on_file)
    noise_pools = _load(noise, lambda path: path.stem, robot, on_file)
    return Corpus(speech_pools[0], noise_pools[0]), Corpus(speech_pools[1], noise_pools[1])


def _load(
    paths: Sequence[Path],
    group_of: Callable[[Path], str],
    robot: Settings | None,
    on_file: Callable[[], None],
) -> tuple[Pool, Pool]:
    groups = sorted({group_of(path) for path in paths}, key=lambda g: zlib.crc32(g.encode()))
    held_out = set(groups[::_HELD_OUT_ONE_IN])
    training, validation, samples = Pool(), Pool(), 0
    for path, audio in zip(paths, _read_ahead(paths, robot), strict=True):
        on_file()
        samples += audio.size
        if samples > MOST_HOURS * 3600 * RATE:
            raise ValueError(f"more than {MOST_HOURS} hours of audio: train on fewer files")
        if len(audio) < RATE // 10 or not audio.any():
            continue
        audio /= audio.std()
        if len(groups) >= _FEWEST_GROUPS:
            (validation if group_of(path) in held_out else training).recordings.append(audio)
        else:
            cut = len(audio) * 85 // 100
            training.recordings.append(audio[:cut])
            validation.recordings.append(audio[cut:])
    if not (training.recordings and validation.recordings):
        raise ValueError(f"the recordings beside {paths[0]} are silent or too short to train on")
    return training, validation


def _read_ahead(paths: Sequence[Path], robot: Settings | None) -> Iterator[Floats]:
    """Decoding takes minutes on one core. A few files at a time, so that memory is bounded."""
    with ThreadPoolExecutor() as threads:
        for first in range(0, len(paths), _FILES_AT_ONCE):
            yield from threads.map(lambda p: _read(p, robot), paths[first : first + _FILES_AT_ONCE])


def _read(path: Path, robot: Settings | None) -> Floats:
    audio, rate = read_audio(path)
    microphones = robot.microphones(audio.shape[1]) if robot and audio.shape[1] > 1 else None
    if microphones and not microphones.placed:
        raise ValueError(f"{path} has {audio.shape[1]} channels: give the `array` or `channels`")
    channels = microphones.channels if microphones else (0,)
    chosen = audio[:, list(channels)] if len(channels) > 1 else audio[:, channels[0]]
    return resample_array(chosen, rate, RATE)
