"""Many inputs: find the audio in folders, and give each file an output of its own."""

import itertools
import logging
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

# Some of these soundfile cannot read. They are listed so that each is told how to convert it.
AUDIO_SUFFIXES = frozenset(
    {".wav", ".wave", ".rf64", ".w64", ".bwf", ".flac", ".ogg", ".oga", ".opus", ".mp3"}
    | {".aif", ".aiff", ".aifc", ".au", ".caf", ".m4a", ".aac", ".wma", ".amr", ".wv", ".ac3"}
    | {".mp4", ".m4b", ".m4v", ".mov", ".mkv", ".mka", ".webm", ".avi", ".3gp", ".3gpp"}
)
REPLAY_SUFFIX, REFERENCE_SUFFIX = ".replay", ".reference"  # after a live recording's name
_MOST_NAMED = 5  # of the files that were skipped

log = logging.getLogger("robaudio")


def audio_in(folder: Path) -> list[Path]:
    """The audio files in a folder and below it, in order, except hidden ones."""
    return [path for path in _entries(folder) if _is_audio(path)]


def _entries(folder: Path) -> list[Path]:
    """Files, and the folders that were not searched: links to others, and unreadable ones."""
    found: list[Path] = []
    errors: list[OSError] = []
    for root, folders, files in os.walk(folder, onerror=errors.append):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [Path(root, name) for name in files if not name.startswith(".")]
        found += [Path(root, name) for name in folders if Path(root, name).is_symlink()]
    return sorted(found + [Path(error.filename) for error in errors])


def _is_audio(path: Path) -> bool:
    return path.suffix.lower() in AUDIO_SUFFIXES and not path.is_dir()


def pair_with_outputs(
    inputs: Iterable[Path], destination: Path, also_written: Path | None = None
) -> list[tuple[Path, Path]]:
    """Each input file with a WAV file in `destination`; a name that is taken gets -2, -3, ..."""
    pairs, taken = [], set()
    written = [folder.resolve() for folder in (destination, also_written) if folder]
    for source, name in _named(inputs, written):
        stem = name.with_suffix("")
        names = (f"{stem}-{n}.wav" if n > 1 else f"{stem}.wav" for n in itertools.count(1))
        free = next(name for name in names if name.casefold() not in taken)
        taken.add(free.casefold())  # some file systems ignore case
        pairs.append((source, destination / free))
    return pairs


def _named(inputs: Iterable[Path], written: list[Path]) -> Iterator[tuple[Path, Path]]:
    for given in inputs:
        if not given.is_dir():
            yield given, Path(given.name)
            continue
        names = [path.relative_to(given) for path in _entries(given)]
        for folder in written:
            if (root := given.resolve()) in folder.parents:  # earlier results are no inputs
                names = [name for name in names if folder not in (root / name).parents]
        names = [name for name in names if name.suffix not in (REPLAY_SUFFIX, REFERENCE_SUFFIX)]
        skipped = [name for name in names if not _is_audio(given / name)]
        if len(skipped) == len(names):
            raise ValueError(f"there are no audio files in {given}: give files, or another folder")
        if skipped:
            log.warning(
                "%s: skipped %s%s: only audio files are taken, by their endings",
                given,
                ", ".join(map(str, skipped[:_MOST_NAMED])),
                f" and {len(skipped) - _MOST_NAMED} more" * (len(skipped) > _MOST_NAMED),
            )
        yield from ((given / name, name) for name in names if _is_audio(given / name))
