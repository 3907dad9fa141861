"""The filter inside Pipecat's own transports and pipeline, with a simulated room between them."""

import asyncio

import numpy as np
import pytest

pytest.importorskip("pipecat", reason="no pipecat: pip install '.[pipecat]'")

from pipecat.frames.frames import FilterEnableFrame, InputAudioRawFrame, TTSAudioRawFrame
from pipecat.pipeline.pipeline import Pipeline
from pipecat.tests.utils import run_test
from pipecat.transports.base_input import BaseInputTransport
from pipecat.transports.base_output import BaseOutputTransport
from pipecat.transports.base_transport import TransportParams

from robaudio.agents.pipecat import MarkMono, RobaudioFilter

OUT_RATE = 24000


class Microphones(BaseInputTransport):
    async def start(self, frame):
        await super().start(frame)
        await self.set_transport_ready(frame)


class Loudspeaker(BaseOutputTransport):
    """For each stretch that it plays, the microphones deliver as long a stretch."""

    def __init__(self, params, microphones, heard):
        super().__init__(params)
        self.microphones, self.heard, self.played = microphones, heard, b""

    async def start(self, frame):
        await super().start(frame)
        await self.set_transport_ready(frame)

    async def write_audio_frame(self, frame):
        self.played += frame.audio
        rate = self.microphones.sample_rate
        count = len(frame.audio) // 2 * rate // OUT_RATE
        block, self.heard = self.heard[:count], self.heard[count:]
        for half in np.split(block, 2):
            await self.microphones.push_audio_frame(InputAudioRawFrame(half.tobytes(), rate, 2))
        await self.microphones._audio_in_queue.join()
        return True


def converse(exchange, rate, robaudio_filter, reference):
    """The frames that reach the bot's recogniser, and the audio that the loudspeaker got."""
    params = TransportParams(
        audio_in_enabled=True,
        audio_in_channels=2,
        audio_in_sample_rate=rate,
        audio_in_filter=robaudio_filter,
        audio_out_enabled=True,
        audio_out_sample_rate=OUT_RATE,
        audio_out_filter=reference,
        audio_out_end_silence_secs=0,
    )

    async def run():
        microphones = Microphones(params)
        loudspeaker = Loudspeaker(params, microphones, exchange.heard(rate))
        pipeline = Pipeline([loudspeaker, microphones, MarkMono()])
        speak = TTSAudioRawFrame(exchange.said(OUT_RATE).tobytes(), OUT_RATE, 1)
        frames, _ = await run_test(pipeline, frames_to_send=[speak], start_timeout=60)
        return [f for f in frames if isinstance(f, InputAudioRawFrame)], loudspeaker.played

    return asyncio.run(run())


@pytest.mark.parametrize("rate", [16000, 48000])
def test_the_bot_hears_the_person_and_not_itself(exchange, rate):
    events = []
    cleaner = RobaudioFilter(2, on_chunk=lambda chunk: events.extend(chunk.events), gain=0)
    frames, played = converse(exchange, rate, cleaner, cleaner.reference)
    assert played == exchange.said(OUT_RATE).tobytes()
    assert {(f.num_channels, f.num_frames, len(f.audio)) for f in frames} == {
        (1, rate // 50, rate // 25)
    }
    removed, person = exchange.scores(b"".join(frame.audio for frame in frames), rate)
    assert removed > 30
    assert person > 8
    starts = [event["time"] for event in events if event["type"] == "speech_start"]
    assert 4 < starts[0] < 5


def test_without_the_reference_the_echo_stays(exchange):
    frames, _ = converse(exchange, 16000, RobaudioFilter(2, gain=0), None)
    assert exchange.scores(b"".join(frame.audio for frame in frames), 16000)[0] < 10


def test_switched_off_it_gives_the_first_microphone_as_it_is():
    async def run():
        cleaner = RobaudioFilter(6, array="respeaker-usb")
        await cleaner.start(16000)
        await cleaner.process_frame(FilterEnableFrame(False))
        return await cleaner.filter(np.arange(18, dtype=np.int16).tobytes())

    assert np.frombuffer(asyncio.run(run()), np.int16).tolist() == [1, 7, 13]


def test_a_bad_setting_is_refused_before_the_pipeline_runs():
    with pytest.raises(ValueError, match=r"ReSpeaker .* has 6"):
        RobaudioFilter(array="respeaker-usb")
