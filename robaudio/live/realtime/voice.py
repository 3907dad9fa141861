"""The robot's own voice: audio placed on the loudspeaker's timeline, and taken off it again."""

import numpy as np

from robaudio.compiled.atomics import load_shared
from robaudio.compiled.structs import Floats
from robaudio.dsp.resampling import new_resampler, resample
from robaudio.live.realtime.device_buffer import HISTORY, SharedBuffer

_LEAD = 0.05  # s between a call and the first frame that it affects
_FADE = 0.02  # s


class Voice:
    """For one thread at a time. Places count frames from the device's start."""

    def __init__(self, device_buffer: SharedBuffer) -> None:
        self.device_buffer, self._timeline = device_buffer, device_buffer.blocks.reshape(-1)
        self.rate = device_buffer.rate
        self._room = len(self._timeline) - (HISTORY + 2) * self.rate
        self._end = self._rate_in = 0

    @property
    def moved(self) -> int:
        """The place of the next frame that the device will fetch."""
        return load_shared(self.device_buffer.state, "moved")

    @property
    def has_room(self) -> bool:
        """For another second."""
        return self._end - self.moved <= self._room

    def convert(self, audio: Floats, rate: int) -> Floats:
        """Mono audio at the device's rate. Pieces that follow each other join without a seam."""
        if rate != self._rate_in or self._end <= self.moved:
            self._rate_in, self._resampler = rate, new_resampler(rate, self.rate, [0])
        frames = np.empty((1, len(audio) * self.rate // rate + 2), np.float32)
        _, made = resample(self._resampler, audio.reshape(-1, 1), 0, frames, 0, frames.size)
        return frames[0, :made]

    def append(self, frames: Floats) -> int:
        """Place them after all others, and return where."""
        moved = self.moved
        if self._end < moved + self.device_buffer.block:
            self._end = moved + round(_LEAD * self.rate)
        start, self._end = self._end, self._end + len(frames)
        self._timeline[self._places(start, self._end)] += frames
        return start

    def _places(self, start: int, end: int) -> np.ndarray:
        return np.arange(start, end) % len(self._timeline)

    def erase_from(self, place: int) -> int:
        """Erase all from there on, with a fade if it is being played; return where it now ends."""
        moved = self.moved
        if place < moved + self.device_buffer.block:
            place = min(moved + round(_FADE * self.rate), self._end)
            if moved < place:
                self._timeline[self._places(moved, place)] *= np.linspace(1, 0, place - moved)
        for second in range(place, self._end, self.rate):  # the nearest first
            self._timeline[self._places(second, min(second + self.rate, self._end))] = 0
        self._end, self._rate_in = place, 0
        return place
