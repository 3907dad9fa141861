"""The robot's own voice: audio queued on the loudspeaker's timeline."""

import threading
import time

import numpy as np

from robaudio.compiled.atomics import load_shared
from robaudio.compiled.structs import Floats
from robaudio.dsp.resampling import new_resampler, resample
from robaudio.live.realtime.device_buffer import HISTORY, SharedBuffer

_LEAD = 0.05  # s between a call and the first frame that it affects


class Voice:
    def __init__(self, device_buffer: SharedBuffer) -> None:
        self.device_buffer, self._timeline = device_buffer, device_buffer.blocks.reshape(-1)
        self._room = len(self._timeline) - (HISTORY + 2) * device_buffer.rate
        self._end = self._stops = self._rate = 0
        self._playing, self._editing = threading.Lock(), threading.Lock()

    @property
    def queued(self) -> float:
        """Seconds that the device has yet to fetch."""
        return max(self._end - self._moved(), 0) / self.device_buffer.rate

    def _moved(self) -> int:
        return load_shared(self.device_buffer.state, "moved")

    def play(self, audio: Floats, rate: int) -> None:
        """Queue mono audio. It waits only while the timeline is full, or until `stop`."""
        stops, second = self._stops, self.device_buffer.rate
        with self._playing:
            if rate != self._rate or not self.queued:  # else the pieces join without a seam
                self._rate, self._resampler = rate, new_resampler(rate, second, [0])
            source, used, frames = audio.reshape(-1, 1), 0, np.empty((1, second), np.float32)
            while used < len(source) and stops == self._stops:
                if self._end - self._moved() > self._room:
                    time.sleep(0.1)
                    continue
                used, made = resample(self._resampler, source, used, frames, 0, second)
                with self._editing:
                    if stops == self._stops:
                        self._append(frames[0, :made])

    def _append(self, frames: Floats) -> None:
        moved = self._moved()
        if self._end < moved + self.device_buffer.block:
            self._end = moved + round(_LEAD * self.device_buffer.rate)
        self._timeline[self._places(self._end, self._end + len(frames))] += frames
        self._end += len(frames)

    def _places(self, start: int, end: int) -> np.ndarray:
        return np.arange(start, end) % len(self._timeline)

    def stop(self, fade: float = 0.02) -> None:
        """Fade out what comes next, and erase the rest."""
        with self._editing:
            self._stops += 1
            start = self._moved()
            faded = min(start + round(fade * self.device_buffer.rate), self._end)
            if start < self._end:
                self._timeline[self._places(start, faded)] *= np.linspace(1, 0, faded - start)
                for second in range(faded, self._end, self.device_buffer.rate):  # the nearest first
                    self._timeline[
                        self._places(second, min(second + self.device_buffer.rate, self._end))
                    ] = 0
            self._end, self._rate = faded, 0
