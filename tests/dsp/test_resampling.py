import numpy as np
import pytest

from robaudio.dsp.resampling import new_resampler, resample, resample_array, set_drift


def tone(frequency, rate, seconds=0.5, phase=0.3):
    return np.sin(2 * np.pi * frequency * np.arange(round(rate * seconds)) / rate + phase)


@pytest.mark.parametrize("rate", [8000, 11025, 22050, 44100, 48000, 47999, 192000])
def test_a_tone_keeps_its_level_and_phase_both_ways(rate):
    frequency = 0.42 * min(rate, 16000)
    for rate_in, rate_out in (rate, 16000), (16000, rate):
        output = resample_array(tone(frequency, rate_in, 1), rate_in, rate_out)
        middle = slice(rate_out // 10, -rate_out // 10)
        assert len(output) == rate_out
        assert output[middle] == pytest.approx(tone(frequency, rate_out, 1)[middle], abs=5e-4)


@pytest.mark.parametrize("frequency", [8400, 12000, 20000])
def test_what_would_alias_is_75_db_down(frequency):
    output = resample_array(tone(frequency, 44100), 44100, 16000)
    assert abs(output[200:-200]).max() < 10 ** (-75 / 20)


def test_drift_changes_the_pitch_by_its_ratio():
    resampler = new_resampler(16000, 16000, [0], drifts=True)
    set_drift(resampler, 1.0001)
    source, target = tone(1000, 16000, 5).astype(np.float32), np.zeros((1, 70_000), np.float32)
    resample(resampler, source[:, None], 0, target, 0, 70_000)
    assert target[0, 100:] == pytest.approx(tone(1000.1, 16000, 5)[100:70_000], abs=5e-4)
