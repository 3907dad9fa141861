"""What lies beside a live recording so that it can be enhanced as it was heard, and doing so.

NAME.wav.replay holds JSON lines: a header with the version and the settings, and then the controls
as they changed. NAME.wav.reference is a mono WAV file of what the robot played, if it did.
"""

import contextlib
import dataclasses
import itertools
import json
import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from robaudio.core.geometry import profile_names, profile_source
from robaudio.core.settings import Settings
from robaudio.files.folders import REFERENCE_SUFFIX, REPLAY_SUFFIX
from robaudio.files.reading import Recording, open_audio

if TYPE_CHECKING:
    from robaudio.core.chunks import Chunk
    from robaudio.frontend import FrontEnd

REPLAY_VERSION = 1

_LONGEST_LINE = 1 << 20  # bytes
_GIVE_WAY = {  # stored settings that cannot stand beside a given one
    "array": ("spacing", "channels", "echo_channel"),
    "spacing": ("array",),
    "suppressor": ("weights",),
    "weights": ("suppressor",),
}
log = logging.getLogger("robaudio")


def beside(path: Path, suffix: str) -> Path:
    return path.with_name(path.name + suffix)


def header(settings: Settings, rate: int, n_channels: int, start_time: float) -> dict[str, Any]:
    """A profile of the user's own is stored whole, since its file may be on another machine."""
    stored = settings.keywords()
    if settings.array and settings.array not in profile_names():
        stored["array"] = json.loads(profile_source(settings.profile))
    stored["weights"] = settings.weights and os.path.realpath(settings.weights)
    stored["gain"] = "auto" if settings.gain is None else settings.gain
    facts = {"rate": rate, "n_channels": n_channels, "start_time": round(start_time, 3)}
    return {"version": REPLAY_VERSION, **facts, "settings": stored}


class Replay:
    """Feeds a front end a recording's blocks, with whatever was stored beside them.

    Attributes:
        settings: the stored ones, but for those that the user gave.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings, self._given = settings, settings.given
        self._changes: Iterator[tuple[int, dict[str, Any]]] = iter(())
        self._due: tuple[int, dict[str, Any]] | None = None
        self._references: Iterator[np.ndarray] | None = None
        self._reference, self._position, self._name = np.empty(0, np.float32), 0, ""

    def process(self, front: "FrontEnd", block: np.ndarray) -> Iterator[tuple[np.ndarray, "Chunk"]]:
        """The block in pieces, cut where a control changed, each with its chunk."""
        while len(block):
            while self._due and self._due[0] <= self._position:
                self._apply(front, self._due[1])
                self._due = next(self._changes, None)
            length = min(len(block), self._due[0] - self._position) if self._due else len(block)
            piece, block, self._position = block[:length], block[length:], self._position + length
            yield piece, front.process(piece, self._next_reference(length))

    def _apply(self, front: "FrontEnd", change: dict[str, Any]) -> None:
        change = {name: change[name] for name in change.keys() - self._given}
        now = vars(front.controls) | change
        try:
            if change.keys() & {"direction", "width"}:
                front.steer(now["direction"], now["width"])
            if "ignore" in change:
                front.ignore(now["ignore"])
            front.set_heading(now["heading"])
        except ValueError as error:
            raise ValueError(f"{self._name} is damaged: {error}") from None
        front.muted = now["muted"]

    def _next_reference(self, length: int) -> np.ndarray | None:
        if self._references is None:
            return None
        while len(self._reference) < length:  # it ends with the last sound
            more = next(self._references, np.zeros((length, 1), np.float32))
            self._reference = np.concatenate([self._reference, more[:, 0]])
        taken, self._reference = self._reference[:length], self._reference[length:]
        return taken

    def _load(self, path: Path, recording: Recording, stack: contextlib.ExitStack) -> None:
        self._name, layout = str(beside(path, REPLAY_SUFFIX)), recording.layout
        file = stack.enter_context(beside(path, REPLAY_SUFFIX).open("rb"))
        lines = _objects(file, self._name)
        first, remedy = next(lines, {}), "move it away to enhance the audio alone"
        if isinstance(first.get("version"), int) and first["version"] > REPLAY_VERSION:
            raise ValueError(f"{self._name} is from a newer robaudio: upgrade, or {remedy}")
        if first.get("version") != REPLAY_VERSION or not isinstance(first.get("settings"), dict):
            raise ValueError(f"{self._name} has no valid first line: {remedy}")
        if (first.get("rate"), first.get("n_channels")) != (layout.rate, layout.n_channels):
            raise ValueError(f"{self._name} is for audio of another rate or channels: {remedy}")
        self.settings = self._merged(first["settings"])
        self._changes = (
            (round(line.pop("time") * layout.rate), line)
            for line in lines
            if isinstance(line.get("time"), int | float) and 0 <= line["time"] < 1e12
        )
        self._due = next(self._changes, None)
        if (reference := beside(path, REFERENCE_SUFFIX)).is_file():
            self._references = stack.enter_context(open_audio(reference)).blocks
        log.warning("replaying with the settings and controls in %s", self._name)

    def _merged(self, stored: dict[str, Any]) -> Settings:
        dropped = set(itertools.chain(*(_GIVE_WAY.get(name, ()) for name in self._given)))
        merged = {name: stored[name] for name in stored.keys() - dropped}
        merged |= {name: getattr(self.settings, name) for name in self._given}
        try:
            settings = Settings(**merged)
        except ValueError as error:
            raise ValueError(f"with the settings in {self._name}: {error}") from None
        if (
            settings.weights
            and "weights" not in self._given
            and not Path(settings.weights).exists()
        ):
            log.warning("%s is not here, so the shipped weights are used", settings.weights)
            return dataclasses.replace(settings, weights=None)
        return settings


def _objects(file: IO[bytes], name: str) -> Iterator[dict[str, Any]]:
    """A power cut or a full disk may have left part of a line."""
    told = False
    while line := file.readline(_LONGEST_LINE):
        try:
            found = json.loads(line)
        except (ValueError, RecursionError):
            found = None
        if isinstance(found, dict):
            yield found
        elif line.strip() and not told:
            told = True
            log.warning("%s has a damaged line, which is skipped", name)


@contextlib.contextmanager
def replay_of(recording: Recording, settings: Settings) -> Iterator[Replay]:
    """For any recording: one with nothing beside it is fed as it is."""
    replay, path = Replay(settings), Path(recording.name)
    with contextlib.ExitStack() as stack:
        if not recording.is_pipe and os.path.isfile(beside(path, REPLAY_SUFFIX)):  # noqa: PTH113 (a long name)
            replay._load(path, recording, stack)
        yield replay
