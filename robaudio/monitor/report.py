"""The view of a recording, as one page that holds its data and its audio."""

import base64
import contextlib
import logging
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from robaudio.core.chunks import Chunk
from robaudio.core.constants import RATE
from robaudio.core.settings import Settings
from robaudio.files.enhancing import Watch
from robaudio.files.reading import Recording
from robaudio.files.writing import audio_writer, byte_writer
from robaudio.monitor import readings
from robaudio.monitor.document import document
from robaudio.monitor.view import View, encode, name_of, note, setup, unprocessed_audio
from robaudio.pipeline.controls import ControlState

LONGEST = 3600  # s, as of a file in a `record` folder. A browser must hold the whole page
_PIECE = 3 << 18  # bytes of audio in an element
_log = logging.getLogger("robaudio")


def _check(path: Path, recording: Recording) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"end the report {path} in .html")
    if (recording.frames or 0) > (LONGEST + 1) * recording.layout.rate:
        raise ValueError(
            f"a report holds {LONGEST // 60} minutes at most: cut {recording.name} into parts, "
            "or leave out `report`"
        )


@contextlib.contextmanager
def report_writer(
    path: Path, recording: Recording, settings: Settings, together: contextlib.ExitStack
) -> Iterator[Watch]:
    """A function that takes every chunk in order. The file appears when `together` ends well."""
    _check(path, recording)
    with (
        byte_writer(path, lambda: None, False, together) as write,
        tempfile.TemporaryDirectory(prefix="robaudio-") as folder,
        contextlib.ExitStack() as tracks,
    ):
        report = _Report(write, Path(folder), tracks)
        report.begin(recording, settings)
        yield report.add
        report.finish()


class _Report:
    """Everything is written as it comes, so memory does not grow with the recording."""

    def __init__(
        self, write: Callable[[bytes], object], folder: Path, tracks: contextlib.ExitStack
    ) -> None:
        self._write, self._folder, self._tracks = write, folder, tracks
        self._view, self._full = View(), False
        self._write_raw, self._write_cleaned = (
            tracks.enter_context(self._clip(name)) for name in ("raw", "cleaned")
        )

    def begin(self, recording: Recording, settings: Settings) -> None:
        self._write(document("recording").encode())
        self._send([setup(Path(recording.name).name)])
        if recording.frames != 0:
            self._view.status(0.0, readings.of_array(settings, recording.layout.n_channels))

    def add(self, chunk: Chunk, controls: ControlState) -> None:
        if chunk.time > LONGEST + 1:  # only an input of unknown length comes so far
            if not self._full:
                message = f"the report ends here, at its limit of {LONGEST // 60} minutes"
                _log.warning(message)
                self._send([note(LONGEST, "warning", message.capitalize() + ".")])
            self._full = True
            return
        self._send(
            self._view.status(chunk.time, readings.of_controls(controls)) + self._view.add(chunk)
        )
        self._write_raw(unprocessed_audio(chunk))
        self._write_cleaned(chunk.speech)
        for utterance in chunk.utterances:
            with self._clip(name_of(utterance)) as write:
                write(utterance.speech)

    def finish(self) -> None:
        self._send(self._view.flush())
        self._tracks.close()

    def _send(self, messages: list[Any]) -> None:
        if messages:
            self._write(f'<script type="application/json">{encode(messages)}</script>\n'.encode())

    @contextlib.contextmanager
    def _clip(self, name: str) -> Iterator[Callable[[Any], object]]:
        """Audio that joins the page when it is complete. Every browser plays MP3."""
        path = self._folder / f"{name}.mp3"
        with audio_writer(path, RATE, 1, "PCM_16") as write:
            yield write
        with path.open("rb") as file:
            while piece := file.read(_PIECE):
                start = f'<script type="audio/mpeg" data-clip="{name}">'.encode()
                self._write(start + base64.b64encode(piece) + b"</script>\n")
        path.unlink()
