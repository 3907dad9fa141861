"""Where a live stream's audio comes from and goes to, checked before any device is touched."""

import math
import numbers
import os
from dataclasses import dataclass
from pathlib import Path

from robaudio.core.limits import MOST_CHANNELS, check_rate
from robaudio.files.folders import AUDIO_SUFFIXES
from robaudio.files.outputs import check_outputs, is_stream
from robaudio.live.defaults import DEFAULT_BUFFER, DEFAULT_WAIT

_FILE_SUFFIXES = AUDIO_SUFFIXES | {".raw", ".pcm"}
MOST_KEPT = 60  # s; the input's buffer holds them
_KEPT_FOR_MONITOR = 30

Place = str | os.PathLike[str]


@dataclass(frozen=True)
class Routing:
    """The keywords of `listen` that are not settings.

    Attributes:
        device: the microphone array, by any words of its name; None for the default input.
        output: for the cleaned audio: a device's name, a .wav file, or - or a pipe for raw s16le.
        record: for all raw channels: a .wav file, or a folder for time-stamped files.
        keep_last: seconds of raw audio, up to 60, that `save_last` may write.
            Unset: none, or 30 for a monitor's button.
        events: for events as JSON lines: a file, or -.
        microphone: offer the cleaned audio to other programs as the source "robaudio".
        speaker: the output device for `play` and `echo_sink`; None for the default.
        echo_sink: offer the sink "robaudio_speaker", whose audio is played and its echo cancelled.
        duration: seconds after which the stream ends by itself.
        input_rate, input_channels: the input's format, where the device's own is not wanted.
        buffer: seconds of an output device's buffer. Less gives less delay, and more dropouts.
        wait: seconds to wait for a device that is missing at the start; may be infinite.
        force: replace files that exist.
        monitor: serve a page that shows what is heard: True, a port, or "ADDRESS:PORT".
    """

    device: str | None = None
    output: Place | None = None
    record: Place | None = None
    events: Place | None = None
    microphone: bool = False
    speaker: str | None = None
    echo_sink: bool = False
    duration: float | None = None
    input_rate: int | None = None
    input_channels: int | None = None
    buffer: float = DEFAULT_BUFFER
    wait: float = DEFAULT_WAIT
    force: bool = False
    monitor: bool | int | str | None = False
    keep_last: float | None = None

    def __post_init__(self) -> None:
        for name in (self.device, self.speaker):
            if not isinstance(name, str | None):
                raise ValueError(f"give a device by its name, not {name!r}: numbers move")
        if self.device == "-":
            raise ValueError("live needs a device: for a pipe, use `robaudio enhance - -o -`")
        if self.duration is not None and not 0 < self.duration < math.inf:
            raise ValueError(f"duration must be a positive number of seconds, not {self.duration}")
        if self.keep_last is None and self.monitor is not None and self.monitor is not False:
            object.__setattr__(self, "keep_last", _KEPT_FOR_MONITOR)
        if self.keep_last is not None and not (
            isinstance(self.keep_last, numbers.Real) and 0 < self.keep_last <= MOST_KEPT
        ):
            raise ValueError(
                f"`keep_last` must be above 0 and at most {MOST_KEPT} seconds, not "
                f"{self.keep_last!r}: for more, use `record`"
            )
        if not 0.008 <= self.buffer <= 1:
            raise ValueError(f"buffer must be 0.008 to 1 seconds, not {self.buffer}")
        if not self.wait >= 0:
            raise ValueError(f"wait must be 0 or more seconds, not {self.wait}")
        if self.input_channels is not None and not 1 <= self.input_channels <= MOST_CHANNELS:
            raise ValueError(f"input_channels must be 1 to {MOST_CHANNELS}")
        if self.input_rate is not None:
            check_rate(self.input_rate)
        if "" in (self.output, self.record, self.events):
            raise ValueError("output, record and events cannot be empty: name one, or leave it out")
        self._check_files()

    def _check_files(self) -> None:
        record = None if self.record is None else Path(self.record)
        recordings = [
            path for path in (self.output_path, not self.records_to_folder and record) if path
        ]
        for recording in recordings:
            if recording.suffix.lower() != ".wav" and (
                recording == record or not is_stream(recording)
            ):
                raise ValueError(
                    f"{recording} must end in .wav, the format that stays playable whatever happens"
                    + ("; end a new folder's name with /" if recording == record else "")
                )
        files = [*recordings, *([Path(self.events)] if self.events else [])]
        check_outputs(files, (), self.force)
        folders = [path.parent for path in files if not is_stream(path)]
        for folder in [*folders, *([record] if record and self.records_to_folder else [])]:
            existing = next(f for f in (folder, *folder.absolute().parents) if f.exists())
            if not (existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)):
                raise PermissionError(f"cannot write in {folder}: choose another folder")

    @property
    def output_path(self) -> Path | None:
        """`output` if it is a file or a pipe; None if it names a device or nothing."""
        if self.output is None:
            return None
        path = Path(self.output)
        is_path = not isinstance(self.output, str) or self.output.startswith(("/", "./", "../"))
        return path if is_path or path.suffix.lower() in _FILE_SUFFIXES or is_stream(path) else None

    @property
    def records_to_folder(self) -> bool:
        return self.record is not None and (
            os.fspath(self.record).endswith("/") or Path(self.record).is_dir()
        )
