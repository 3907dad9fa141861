import numpy as np
import pytest
import soundfile
from scipy import signal
from virtual_audio import virtual_audio, wait_until

from robaudio import simulation
from robaudio.cli import main
from robaudio.core.settings import Settings
from robaudio.diagnosis import diagnose, judge_load
from robaudio.diagnosis.signals import examine_signals


def record(speech, positions=None, azimuth=40.0, snr=25.0):
    rng = np.random.default_rng(1)
    return simulation.scene(rng, speech[:80000], None, snr, azimuth, positions=positions).mixture


@pytest.fixture(scope="module")
def healthy(speech):
    return record(speech)


def problems(findings):
    return {finding.topic: finding.message for finding in findings if finding.verdict == "problem"}


def examine(audio, rate=16000, **settings):
    return problems(examine_signals(audio, rate, Settings(**settings).microphones(audio.shape[1])))


def gated(samples):
    power = np.convolve(samples**2, np.ones(400) / 400, "same")
    return samples * power / (power + np.percentile(power, 60))


def hiss(like, seed=0):
    return np.random.default_rng(seed).normal(0, like.std() / 2, len(like))


@pytest.mark.parametrize(
    ("damage", "topic", "words"),
    [
        (lambda a, b: [a], "channels", "one channel only"),
        (lambda a, b: [a, 0.7 * a], "identical", "identical"),
        (lambda a, b: [gated(a), b], "processed", "already processed"),
        (lambda a, b: [np.roll(a, 640), b], "processed", "40 ms apart"),
        (lambda a, b: [a, b[::-1]], "unrelated", "not hear the same"),
        (lambda a, b: [a, 0 * b + 0.1], "dead", "channel 1 is dead"),
        (lambda a, b: [hiss(a), b], "dead", "channel 0 is dead"),
        (lambda a, b: [0 * a, 0 * b], "dead", "silence"),
        (lambda a, b: [hiss(a), hiss(b, 1)], "quiet", "Talk"),
        (lambda a, b: [a, b.clip(-0.12, 0.12)], "clipping", "channel 1 clips"),
        (lambda a, b: [a, -b], "polarity", "inverted"),
        (lambda a, b: [a / 2, b], "gain", "channel 0 is 6."),
        (lambda a, b: [a, np.r_[np.nan, b[1:]]], "samples", "NaN"),
    ],
)
def test_each_fault_is_named_and_nothing_else(healthy, damage, topic, words):
    found = examine(np.stack(damage(*healthy.T), axis=1))
    assert list(found) == [topic]
    assert words in found[topic]


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
@pytest.mark.parametrize("level", [1.0, 1e-3])
def test_a_good_pair_has_no_problem_at_any_rate_or_level(healthy, rate, level):
    assert examine(level * signal.resample_poly(healthy, rate, 16000), rate) == {}


def test_stretches_of_digital_silence_are_not_taken_for_processing(healthy):
    assert examine(np.r_[0 * healthy, 0 * healthy, healthy]) == {}


@pytest.mark.parametrize(("true", "wrong"), [(0.06, 0.0215), (0.0215, 0.08)])
def test_a_wrong_spacing_is_noticed_and_estimated(speech, true, wrong):
    audio = record(speech, simulation.pair(true))
    assert examine(audio, spacing=true) == {}
    estimate = examine(audio, spacing=wrong)["spacing"].split("about ")[1].split()[0]
    assert int(estimate) == pytest.approx(1000 * true, rel=0.25)


def test_load():
    assert [judge_load(load).verdict for load in (0.05, 0.8)] == ["ok", "problem"]


@pytest.mark.parametrize(
    ("azimuth", "given", "remedy"),
    [
        (90, {}, None),
        (45, {"mounting": 45}, None),
        (-90, {"mounting": 180}, None),
        (90, {"channels": (1, 0)}, "--channels 0,1"),
        (0, {}, "Set --mounting"),
    ],
)
def test_a_word_from_the_left_checks_a_pairs_mounting(speech, azimuth, given, remedy):
    settings = Settings(suppressor="subtraction", **given)
    found = problems(diagnose(record(speech, azimuth=azimuth), 16000, settings, True))
    assert remedy in found["mounting"] if remedy else "mounting" not in found


def test_a_circle_is_told_its_mounting(speech):
    settings = Settings(array="respeaker-usb", suppressor="subtraction")
    microphones, audio = settings.microphones(6), np.zeros((80000, 6), np.float32)
    audio[:, microphones.channels] = record(speech, microphones.positions, azimuth=-150.0)
    advice = problems(diagnose(audio, 16000, settings, True))["mounting"]
    assert float(advice.split("--mounting ")[1].split(",")[0]) == pytest.approx(-120, abs=10)


def test_the_command_reports_on_a_file(tmp_path, healthy, capsys):
    path = str(tmp_path / "take.flac")
    soundfile.write(path, healthy, 16000)
    assert main(["doctor", path, "--suppressor", "subtraction"]) == 0
    assert "fits a spacing of 21.5 mm" in capsys.readouterr().out
    soundfile.write(path, healthy * [1, -1], 16000)
    assert main(["doctor", path, "--suppressor", "subtraction"]) == 1
    assert "inverted polarity" in capsys.readouterr().out


def test_the_command_listens_to_a_device_and_stores_nothing(tmp_path, monkeypatch, healthy, capsys):
    monkeypatch.chdir(tmp_path)
    with virtual_audio() as devices:
        devices.play(np.tile(healthy * [1, -1], (12, 1)))
        heard = devices.record("feed.monitor")
        wait_until(lambda: heard().any())
        assert main(["doctor", "--input", "microphone", "--duration", "3"]) == 1
        report = capsys.readouterr()
        assert main(["doctor", "--input", "nonesuch"]) == 1
    assert "talk now" in report.err
    assert "inverted polarity" in report.out
    assert "robaudio devices" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
