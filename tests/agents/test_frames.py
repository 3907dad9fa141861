import numpy as np
import pytest
from scipy import signal

from robaudio.agents.frames import FrameCleaner
from robaudio.core.chunks import to_pcm16


@pytest.mark.parametrize("rate", [8000, 16000, 24000, 44100, 48000])
@pytest.mark.parametrize("low_latency", [False, True])
def test_frames_of_any_size_come_back_as_long_with_one_constant_delay(speech, rate, low_latency):
    pcm = to_pcm16(signal.resample_poly(speech[16000:32000], rate, 16000))
    cuts = np.sort(np.random.default_rng(0).integers(0, len(pcm), 300))
    outputs = []
    for frames in ([pcm], np.split(pcm, cuts)):
        cleaner = FrameCleaner(rate, None, suppressor="none", gain=0, low_latency=low_latency)
        outputs.append(b"".join(cleaner.clean(frame.tobytes(), 1) for frame in frames))
    assert outputs[0] == outputs[1]
    output = np.frombuffer(outputs[0], np.int16).astype(float)
    lag = signal.correlate(output, pcm[: rate // 2].astype(float), "valid").argmax()
    assert len(output) == len(pcm)
    assert lag / rate < (0.018 if low_latency else 0.042)
    assert np.corrcoef(output[lag:], pcm[:-lag])[0, 1] > 0.98
