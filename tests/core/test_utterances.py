import numpy as np
import pytest
from scenes import RATE, talker

from robaudio import FrontEnd, enhance
from robaudio.core.settings import Settings
from robaudio.core.utterances import Utterances
from robaudio.simulation import si_sdr


def utterances_of(audio, gap_at=np.inf, **settings):
    front, cutter, found = FrontEnd(**settings), Utterances(Settings(**settings)), []
    for start in range(0, len(audio), 1000):
        chunk = front.process(audio[start : start + 1000])
        chunk.time += 5 * (chunk.time > gap_at)
        found += cutter.add(chunk)
    return found + cutter.add(front.flush()) + cutter.flush()


def test_each_talker_comes_whole_with_times_and_bearing():
    left, right = talker(snr=10, azimuth=-40).mixture, talker(snr=10, azimuth=25).mixture
    audio = np.concatenate([left, right])
    output, found = enhance(audio, RATE), utterances_of(audio, pause=1)
    assert [each.azimuth for each in found] == pytest.approx([-40, 25], abs=6)
    for utterance, offset in zip(found, (0, len(left) / RATE), strict=True):
        assert 0.4 < utterance.start - offset < 1.15  # the words last from 1.2 to 10.9 s
        assert 10.9 < utterance.end - offset < 11.5
        span = slice(round(utterance.start * RATE), round(utterance.end * RATE))
        assert si_sdr(output[span], utterance.speech) > 10
        assert utterance.pcm16 == pytest.approx(32768 * utterance.speech, abs=0.5)
    first = found[0]  # alone so far, so their audio is everyone's
    assert np.array_equal(first.speech, output[round(first.start * RATE) : round(first.end * RATE)])
    assert [each.talker for each in found] == [1, 2]


def test_a_short_pause_setting_splits_the_sentences():
    assert len(utterances_of(talker(snr=10).mixture, pause=0.2)) >= 2


def test_a_long_utterance_is_cut_without_losing_a_sample():
    audio = talker(snr=10).mixture
    (whole,), parts = (
        utterances_of(audio, pause=1),
        utterances_of(audio, pause=1, longest_utterance=2),
    )
    assert max(part.end - part.start for part in parts) <= 2 + 1e-9
    assert np.array_equal(
        np.concatenate([part.speech for part in parts])[: len(whole.speech)], whole.speech
    )


def test_a_gap_ends_an_utterance():
    before, after = utterances_of(talker(snr=10).mixture, gap_at=4, pause=1)
    assert after.start - before.end == pytest.approx(5)
