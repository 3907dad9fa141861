"""A folder with a WAV file for each utterance, and an index of times, talkers and azimuths."""

import contextlib
import itertools
import json
import logging
import math
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from robaudio.files.outputs import OutputGuard

if TYPE_CHECKING:
    from robaudio.core.utterances import Utterance

INDEX, INDEX_VERSION = "index.jsonl", 1
_NAME = re.compile(r"utterance-(\d{4,})\.wav")

log = logging.getLogger("robaudio")


def _earlier(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*") if _NAME.fullmatch(path.name))


def admit_folder(folder: Path, guard: OutputGuard, others: Iterable[Path]) -> None:
    """Raise if a file that the folder may get is an input, one of the `others`, or in the way."""
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file: give a folder for the utterances")
    inside = Path(os.path.realpath(folder))
    for path in others:
        real = Path(os.path.realpath(path))
        if real == inside or (real.parent == inside and _NAME.fullmatch(real.name)):
            raise ValueError(f"{path} is named for two outputs: give each its own")
    for path in [folder / INDEX, *_earlier(folder)]:
        guard.admit(path)


@contextlib.contextmanager
def utterance_writer(
    folder: Path, subtype: str, together: contextlib.ExitStack | None
) -> Iterator[Callable[["Utterance"], None]]:
    """Without `together` each file appears at once, and then its line in the index."""
    from robaudio.core.constants import RATE  # the checks above must not wait for NumPy
    from robaudio.files.writing import byte_writer, write_audio

    numbers, left = itertools.count(1), set(_earlier(folder))

    def write(utterance: "Utterance") -> None:
        path = folder / f"utterance-{next(numbers):04}.wav"
        write_audio(path, utterance.speech, RATE, subtype, together)
        left.discard(path)
        entry = {
            "version": INDEX_VERSION,
            "file": path.name,
            "start": round(utterance.start, 3),
            "end": round(utterance.end, 3),
            "talker": utterance.talker,
            "azimuth": None if math.isnan(utterance.azimuth) else round(utterance.azimuth, 1),
        }
        write_index(json.dumps(entry).encode() + b"\n")

    with byte_writer(folder / INDEX, lambda: None, together is None, together) as write_index:
        yield write
    if left:
        log.warning("%s and any after it are left from an earlier run", min(left))
