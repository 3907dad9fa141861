"""Writing what lies beside a raw recording: its settings, its controls and what was played."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from robaudio.files.folders import REFERENCE_SUFFIX, REPLAY_SUFFIX
from robaudio.files.replay import beside, header
from robaudio.files.wav import WavFile
from robaudio.live.realtime.ring import Cursor
from robaudio.live.runtime import Runtime

OWNER_ONLY = 0o600


class Companions:
    """Those of a new file that begins at the stream's frame `first`. They replace any others."""

    def __init__(self, runtime: Runtime, start_time: float, path: Path, first: int) -> None:
        device_buffer, ring = runtime.input.device_buffer, runtime.engine.reference_ring
        self._runtime, self._path, self._first, self._rate = (
            runtime,
            path,
            first,
            device_buffer.rate,
        )
        blocks = runtime.engine.references[: ring.slots * ring.step].reshape(ring.slots, ring.step)
        self._played, self._changes_read = Cursor(ring, blocks), 0
        self._written: dict[str, Any] = {}
        self._reference: WavFile | None = None
        facts = self._rate, device_buffer.n_channels, start_time + first / self._rate
        self._unwritten = json.dumps(header(runtime.settings, *facts)).encode() + b"\n"
        for suffix in REPLAY_SUFFIX, REFERENCE_SUFFIX:
            beside(path, suffix).unlink(missing_ok=True)
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        self._log = os.open(beside(path, REPLAY_SUFFIX), flags, OWNER_ONLY)

    def catch_up(self) -> None:
        """Raises OSError if the disk is full, and may be called again."""
        entries, self._changes_read = self._runtime.history.since(self._changes_read)
        latest = {max(time - self._first / self._rate, 0.0): state for time, state in entries}
        for time, state in latest.items():
            new = {n: v for n, v in vars(state).items() if (n, v) not in self._written.items()}
            self._written |= new
            self._unwritten += json.dumps({"time": round(time, 6), **new}).encode() + b"\n"
        while self._unwritten:
            self._unwritten = self._unwritten[os.write(self._log, self._unwritten) :]
        for start, blocks in self._played.take():
            samples = blocks.ravel()[max(self._first - start, 0) :]
            if samples.any():  # silence takes no room on the disk
                if not self._reference:
                    path = beside(self._path, REFERENCE_SUFFIX)
                    self._reference = WavFile(path, self._rate, 1, np.float32, False, OWNER_ONLY)
                self._reference.write(max(start - self._first, 0), samples)

    def close(self) -> None:
        os.close(self._log)
        if self._reference:
            self._reference.close()
