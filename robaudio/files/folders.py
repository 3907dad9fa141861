"""Many inputs: find the audio in folders, and give each file an output of its own."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

# Some of these soundfile cannot read. They are listed so that nobody's files are skipped silently.
AUDIO_SUFFIXES = frozenset(
    {".wav", ".wave", ".rf64", ".w64", ".bwf", ".flac", ".ogg", ".oga", ".opus", ".mp3"}
    | {".aif", ".aiff", ".aifc", ".au", ".caf", ".m4a", ".aac", ".wma", ".amr"}
)


def audio_in(folder: Path) -> list[Path]:
    """The audio files in a folder and below it, in order, except hidden ones."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in AUDIO_SUFFIXES
        and not path.is_dir()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )


def pair_with_outputs(inputs: Iterable[Path], destination: Path) -> list[tuple[Path, Path]]:
    """Each input file with a WAV file in `destination`; a name that is taken gets -2, -3, ..."""
    pairs, taken = [], set()
    for source, name in _named(inputs, destination.resolve()):
        stem = name.with_suffix("")
        names = (f"{stem}-{n}.wav" if n > 1 else f"{stem}.wav" for n in itertools.count(1))
        free = next(name for name in names if name.casefold() not in taken)
        taken.add(free.casefold())  # some file systems ignore case
        pairs.append((source, destination / free))
    return pairs


def _named(inputs: Iterable[Path], destination: Path) -> Iterator[tuple[Path, Path]]:
    for given in inputs:
        if not given.is_dir():
            yield given, Path(given.name)
            continue
        found = [path.relative_to(given) for path in audio_in(given)]
        if (root := given.resolve()) in destination.parents:  # earlier results are no inputs
            found = [name for name in found if destination not in (root / name).parents]
        if not found:
            raise ValueError(f"there are no audio files in {given}: give files, or another folder")
        yield from ((given / name, name) for name in found)
