import numpy as np
import pytest
import soundfile
from scipy import signal
from virtual_audio import virtual_audio, wait_until

from robaudio import simulation
from robaudio.cli import main
from robaudio.core.geometry import load_profile
from robaudio.core.settings import Settings
from robaudio.diagnosis import diagnose, judge_load
from robaudio.diagnosis.signals import examine_signals

RESPEAKER = {"array": "respeaker-usb"}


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


@pytest.fixture(scope="module")
def ring(speech):
    """A ReSpeaker's six channels, with a talker at the robot's left and one ahead."""
    microphones, recordings = (
        Settings(**RESPEAKER).microphones(6),
        np.zeros((2, 80000, 6), np.float32),
    )
    for audio, azimuth in zip(recordings, (90.0, 0.0), strict=True):
        audio[:, microphones.channels] = record(speech, microphones.positions, azimuth)
    return recordings


@pytest.mark.parametrize(
    ("damage", "topic", "words"),
    [
        (lambda x: 0 * x, "dead", "channel {} is dead"),
        (hiss, "dead", "channel {} is dead"),
        (lambda x: -x, "polarity", "polarity on channel {}."),
        (lambda x: x / 2, "gain", "channel {} is 6."),
        (lambda x: np.roll(x, 640), "processed", "channel {} is the odd one out"),
    ],
)
@pytest.mark.parametrize("channel", [1, 4])
def test_every_microphone_of_an_array_is_examined(ring, channel, damage, topic, words):
    audio = ring[0].copy()
    audio[:, channel] = damage(audio[:, channel])
    found = examine(audio, **RESPEAKER)
    assert list(found) == [topic]
    assert words.format(channel) in found[topic]


@pytest.mark.parametrize(
    ("order", "named"), [([0, 1, 2, 4, 3, 5], "3 and 4"), ([0, 2, 1, 3, 4, 5], "1 and 2")]
)
def test_swapped_channels_are_named(ring, order, named):
    assert examine(ring[0], **RESPEAKER) == {}
    assert named in examine(ring[0][:, order], **RESPEAKER)["order"]
    found = problems(diagnose(ring[0][:, order], 16000, Settings(**RESPEAKER), True))
    assert found["order"].startswith(f"channels {named} are swapped.")


@pytest.mark.parametrize("order", [[0, 2, 1, 4, 3, 5], [0, 4, 3, 2, 1, 5], [0, 3, 2, 1, 4, 5]])
def test_a_mirrored_profile_is_named(ring, order):
    settings, (left, ahead) = Settings(**RESPEAKER), ring[:, :, order]
    assert problems(diagnose(ring[0], 16000, settings, True, ring[1])).keys() <= {"cpu"}
    assert (
        ": the profile is mirrored"
        in problems(diagnose(left, 16000, settings, True, ahead))["mounting"]
    )
    alone = diagnose(left, 16000, settings, True)[-1]
    assert "mirrored" in alone.message


def test_a_profiles_own_mounting_counts(speech):
    array = {"positions": load_profile("pico-pair").positions, "mounting": 180}
    found = diagnose(record(speech, azimuth=-90.0), 16000, Settings(array=array), True)
    assert found[-1].verdict == "ok"


def test_without_a_profile_it_says_which_channels_serve(ring):
    channels, *others = diagnose(ring[0], 16000, Settings())
    assert "using channels 1, 2, 3 and 4" in channels.message
    assert problems(others).keys() <= {"cpu"}


def test_a_skew_is_named(speech):
    audio = record(speech, snr=10.0)
    audio[:, 1] = np.roll(audio[:, 1], 2)
    assert "channel 0 is 125 µs ahead" in examine(audio)["skew"]


@pytest.mark.parametrize("spoilt", [slice(None), slice(-16000, None)])
def test_the_command_never_passes_what_enhance_refuses(tmp_path, healthy, capsys, spoilt):
    path, audio = str(tmp_path / "take.wav"), np.tile(healthy, (6, 1))
    audio[spoilt] *= 32768
    soundfile.write(path, audio, 16000, "FLOAT")
    assert main(["enhance", path, "-o", str(tmp_path / "out.wav")]) == 1
    refusal = capsys.readouterr().err.splitlines()[-1]
    assert main(["doctor", path, "--duration", "2"]) == 1
    assert capsys.readouterr().err.splitlines()[-1].split(": ")[-1] == refusal.split(": ")[-1]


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
