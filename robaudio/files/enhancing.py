"""Stream one recording through the front end, into whichever results are wanted."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from robaudio.core.chunks import Chunk, to_pcm16
from robaudio.core.settings import Settings
from robaudio.files.outputs import check_picture, is_stream, printable, staged, writing_to
from robaudio.files.plot import Overview
from robaudio.files.reading import SAMPLE_BYTES, Recording
from robaudio.files.replay import Replay, replay_of
from robaudio.files.utterance_folder import utterance_writer
from robaudio.files.writing import Write, audio_writer, byte_writer, event_lines
from robaudio.frontend import FrontEnd
from robaudio.pipeline.chain import hop_of
from robaudio.pipeline.controls import ControlState

Watch = Callable[[Chunk, ControlState], None]
# Opens a further result, which takes every chunk and appears when the given stack ends well.
Watcher = Callable[
    [Recording, Settings, contextlib.ExitStack], contextlib.AbstractContextManager[Watch]
]


@dataclass(frozen=True)
class Results:
    """Where results go. Audio to a stream is raw s16le; audio to a file follows its suffix."""

    speech: Path | None
    noise: Path | None = None
    events: Path | None = None
    plot: Path | None = None
    utterances: Path | None = None  # a folder

    def __post_init__(self) -> None:
        check_picture(self.plot)

    @property
    def paths(self) -> list[Path]:
        return [path for path in vars(self).values() if path]


def enhance_recording(
    recording: Recording,
    results: Results,
    settings: Settings,
    advance: Callable[[float], None],
    watcher: Watcher | None = None,
) -> None:
    """`advance` hears of each block's share of the whole. If it raises, no file is left."""
    with replay_of(recording, settings) as replay:
        _enhance(recording, results, replay, advance, watcher)


def _enhance(
    recording: Recording,
    results: Results,
    replay: Replay,
    advance: Callable[[float], None],
    watcher: Watcher | None,
) -> None:
    layout, settings = recording.layout, replay.settings
    front = FrontEnd(layout.rate, **settings.keywords())
    first = 0 if recording.frames == 0 else settings.microphones(layout.n_channels).channels[0]
    overview = (
        Overview(layout.rate, hop_of(settings), settings.ignore or ()) if results.plot else None
    )
    # 16 bits would ruin a quiet recording that came with more.
    subtype = "PCM_24" if SAMPLE_BYTES.get(layout.subtype, 2) > 2 else "PCM_16"

    closed, pipes_only = threading.Event(), not watcher and all(map(is_stream, results.paths))

    def run() -> Iterator[tuple[np.ndarray, Chunk]]:
        for block in recording.blocks:
            yield from ((piece[:, first], chunk) for piece, chunk in replay.process(front, block))
            advance(len(block) / recording.frames if recording.frames else 0.0)
            # A closed pipe ends the work, but a file's other results are still made whole.
            if closed.is_set() and (recording.is_pipe or pipes_only):
                break
        yield np.empty(0, np.float32), front.flush()

    with contextlib.ExitStack() as together, contextlib.ExitStack() as stack:

        def mono_writer(path: Path) -> Write:
            return stack.enter_context(
                _mono_writer(path, settings.output_rate, subtype, closed.set, together)
            )

        if watcher:
            watch = stack.enter_context(watcher(recording, settings, together))
        if results.speech:
            write_speech = mono_writer(results.speech)
        if results.noise:
            write_noise = mono_writer(results.noise)
        if results.events:
            write_events = stack.enter_context(
                byte_writer(results.events, closed.set, recording.is_pipe, together)
            )
        if results.utterances:
            write_utterance = stack.enter_context(
                utterance_writer(
                    results.utterances, subtype, None if recording.is_pipe else together
                )
            )
        for microphone, chunk in run():
            if results.speech:
                write_speech(chunk.speech)
            for utterance in chunk.utterances if results.utterances else ():
                write_utterance(utterance)
            if results.noise:
                write_noise(chunk.noise)
            if results.events:
                write_events(event_lines(chunk.events).encode())
            if watcher:
                watch(chunk.narrow_band, front.controls)
            if overview:
                overview.add(microphone, chunk.narrow_band)
        if overview and results.plot:
            with staged(results.plot, together) as temporary, writing_to(results.plot):
                overview.save(temporary, printable(Path(recording.name).name))


@contextlib.contextmanager
def _mono_writer(
    path: Path,
    rate: int,
    subtype: str,
    on_closed: Callable[[], None],
    together: contextlib.ExitStack,
) -> Iterator[Write]:
    if is_stream(path):
        with byte_writer(path, on_closed) as write_bytes:
            yield lambda samples: write_bytes(to_pcm16(samples).astype("<i2").tobytes())
    else:
        with audio_writer(path, rate, 1, subtype, together) as write:
            yield write
