"""The processor in LiveKit's own audio stream, on a local track: no server is needed."""

import asyncio

import numpy as np
import pytest

rtc = pytest.importorskip("livekit.rtc", reason="no livekit: pip install '.[livekit]'")

from robaudio.agents.livekit import RobaudioProcessor  # noqa: E402


def frames_of(pcm, rate):
    n_channels = pcm.size // len(pcm)
    blocks = np.split(pcm, len(pcm) * 100 // rate)
    return [rtc.AudioFrame(block.tobytes(), rate, n_channels, len(block)) for block in blocks]


@pytest.mark.parametrize("rate", [24000, 48000])
def test_the_agent_hears_the_person_and_not_itself(exchange, rate):
    async def run():
        processor, cleaned = RobaudioProcessor(gain=0), []
        source = rtc.AudioSource(rate, 2, queue_size_ms=0)
        track = rtc.LocalAudioTrack.create_audio_track("microphones", source)
        stream = rtc.AudioStream(
            track, sample_rate=rate, num_channels=2, noise_cancellation=processor
        )
        said = frames_of(exchange.said(16000), 16000)
        for spoken, heard in zip(said, frames_of(exchange.heard(rate), rate), strict=True):
            processor.played(spoken)
            await source.capture_frame(heard)
            cleaned.append((await asyncio.wait_for(anext(stream), 60)).frame)
        await stream.aclose()
        await source.aclose()
        return cleaned

    frames = asyncio.run(run())
    layouts = {(f.sample_rate, f.num_channels, f.samples_per_channel) for f in frames}
    assert layouts == {(rate, 1, rate // 100)}
    removed, person = exchange.scores(b"".join(frame.data for frame in frames), rate)
    assert removed > 30
    assert person > 8


def test_another_track_with_other_channels_starts_afresh(exchange):
    processor, pair = RobaudioProcessor(), exchange.heard(48000)[:48000]
    for frame in frames_of(pair, 48000):
        processor._process(frame)
    mono, fresh = frames_of(pair[:, 0], 48000), RobaudioProcessor()
    outputs = [b"".join(each._process(frame).data for frame in mono) for each in (processor, fresh)]
    assert outputs[0] == outputs[1]
    assert any(outputs[0])
