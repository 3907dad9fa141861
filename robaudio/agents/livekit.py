"""A frame processor for LiveKit's audio streams."""

from typing import Any

from livekit import rtc

from robaudio.agents.frames import FrameCleaner, OnChunk, load_kernels
from robaudio.frontend import FrontEnd


class RobaudioProcessor(rtc.FrameProcessor[rtc.AudioFrame]):
    """Give it as `noise_cancellation`. Frames come out mono, at their own rate and length.

    Keywords are those of `Settings`.
    """

    def __init__(self, on_chunk: OnChunk | None = None, **settings: Any) -> None:
        load_kernels(**settings)
        self._on_chunk, self._settings, self._enabled = on_chunk, settings, True
        self._cleaner = FrameCleaner(48000, on_chunk, **settings)  # LiveKit's usual rate
        self._layout: tuple[int, int] | None = None

    @property
    def front(self) -> FrontEnd:
        """To steer, once frames come."""
        return self._cleaner.front

    @property
    def enabled(self) -> bool:
        return self._enabled

    @enabled.setter
    def enabled(self, value: bool) -> None:
        self._enabled = value
        self.forget_played()

    def played(self, frame: rtc.AudioFrame) -> None:
        """Call it with each frame as it goes to the loudspeaker, to cancel its echo."""
        if self._enabled:
            self._cleaner.played(frame.data, frame.sample_rate, frame.num_channels)

    def forget_played(self) -> None:
        """Call it when frames that were `played` are dropped, as by `AudioSource.clear_queue`."""
        self._cleaner.forget_played()

    def _process(self, frame: rtc.AudioFrame) -> rtc.AudioFrame:
        rate, n_channels = layout = frame.sample_rate, frame.num_channels
        if rate != self.front.rate or self._layout not in (None, layout):
            self._cleaner = FrameCleaner(rate, self._on_chunk, **self._settings)
        self._layout = layout
        cleaned = self._cleaner.clean(frame.data, n_channels)
        return rtc.AudioFrame(cleaned, rate, 1, frame.samples_per_channel, userdata=frame.userdata)

    def _close(self) -> None:
        self._layout = (0, 0)  # another stream starts afresh
