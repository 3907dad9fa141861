"""An audio filter for Pipecat's transports, with the bot's own audio as the echo reference."""

from typing import Any

from pipecat.audio.filters.base_audio_filter import BaseAudioFilter
from pipecat.frames.frames import FilterControlFrame, FilterEnableFrame, Frame, InputAudioRawFrame
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor

from robaudio.agents.frames import FrameCleaner, OnChunk, load_kernels
from robaudio.frontend import FrontEnd


class RobaudioFilter(BaseAudioFilter):
    """Give it as `audio_in_filter`, and its `reference` as `audio_out_filter`.

    Pipecat does not tell a filter the number of channels, so these two must equal the transport's
    `audio_in_channels` and `audio_out_channels`. Other keywords are those of `Settings`.
    """

    def __init__(
        self,
        input_channels: int = 1,
        output_channels: int = 1,
        on_chunk: OnChunk | None = None,
        **settings: Any,
    ) -> None:
        load_kernels(**settings)
        self._n_channels, self._on_chunk, self._settings = input_channels, on_chunk, settings
        self._cleaner, self._enabled = FrameCleaner(16000, on_chunk, **settings), True
        self.front.settings.microphones(input_channels)
        self.reference = _Reference(self, output_channels)

    @property
    def front(self) -> FrontEnd:
        """To steer, once the transport has started."""
        return self._cleaner.front

    async def start(self, sample_rate: int) -> None:
        self._cleaner = FrameCleaner(sample_rate, self._on_chunk, **self._settings)

    async def stop(self) -> None:
        pass

    async def process_frame(self, frame: FilterControlFrame) -> None:
        if isinstance(frame, FilterEnableFrame):
            self._enabled = frame.enable

    async def filter(self, audio: bytes) -> bytes:
        take = self._cleaner.clean if self._enabled else self._cleaner.first_microphone
        return take(audio, self._n_channels)


class _Reference(BaseAudioFilter):
    """Sees the bot's audio just before the transport plays it, and leaves it as it is."""

    def __init__(self, owner: RobaudioFilter, n_channels: int) -> None:
        self._owner, self._n_channels = owner, n_channels

    async def start(self, sample_rate: int) -> None:
        self._rate = sample_rate

    async def stop(self) -> None:
        pass

    async def process_frame(self, frame: FilterControlFrame) -> None:
        pass

    async def filter(self, audio: bytes) -> bytes:
        self._owner._cleaner.played(audio, self._rate, self._n_channels)
        return audio


class MarkMono(FrameProcessor):
    """Put it after an input of several channels: a filter cannot relabel the frames itself."""

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        if isinstance(frame, InputAudioRawFrame):
            frame.num_channels = 1
        await self.push_frame(frame, direction)
