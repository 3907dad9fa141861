import resource
from pathlib import Path

import numpy as np
import pytest
import soundfile

from robaudio import simulation
from robaudio.cli import main
from robaudio.core.settings import Settings
from robaudio.separation import limits


@pytest.fixture
def talkers(speech, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return np.stack([speech[:64_000], speech[80_000:144_000]], axis=1)


def record(talkers, positions):
    """Two talkers, at −40° and 30°. Returns the microphones, and each talker at the first."""
    rng, room = np.random.default_rng(0), simulation.Room(rt60=0.2)
    images = [
        simulation.play(voice, room.response(rng, positions, 1.0, azimuth))
        for voice, azimuth in zip(talkers.T, (-40, 30), strict=True)
    ]
    return sum(images), np.stack(images, axis=2)[:, 0]


def scores(references):
    """(references, files written): SI-SDR."""
    written = [soundfile.read(path)[0] for path in sorted(Path("out").iterdir())]
    return np.array([[simulation.si_sdr(x, y) for y in written] for x in references.T])


def separate(options=""):
    return main(["separate", "in.wav", "-o", "out", *options.split()])


@pytest.mark.parametrize("method", ["desm", "jade"])
def test_a_mix_keeps_its_rate(talkers, method, capsys):
    soundfile.write("in.wav", talkers @ [[0.6, 0.3], [-0.4, 0.7]], 22050)
    assert separate(f"--method {method}") == 0
    assert capsys.readouterr().out.split() == ["out/source-1.wav", "out/source-2.wav"]
    assert scores(talkers).max(1).min() > 25
    assert soundfile.info("out/source-1.wav").samplerate == 22050


@pytest.mark.parametrize("method", ["ica", "infomax", "fd-desm"])
def test_a_room(talkers, method):
    audio, images = record(talkers, simulation.pair(0.05))
    soundfile.write("in.wav", np.insert(audio, 0, 0, axis=1), 16000, "FLOAT")
    assert separate(f"--method {method} --channels 1,2") == 0
    assert scores(images).max(1).min() > 6


def test_two_talkers_on_an_array(talkers, capsys):
    audio, images = record(talkers, Settings(array="respeaker-usb").microphones(6).positions)
    soundfile.write("in.wav", np.pad(audio, [(0, 0), (1, 1)]), 16000, "FLOAT")
    assert separate("--talkers 2 --array respeaker-usb --noise noise.wav") == 0
    azimuths = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]
    assert azimuths == pytest.approx([-40, 30], abs=6)
    assert scores(images).diagonal().min() > 6
    parts = [soundfile.read(path)[0] for path in [*Path("out").iterdir(), "noise.wav"]]
    assert np.allclose(sum(parts), audio[:, 0], atol=1e-3)


def test_replaces_nothing_unless_forced(talkers, capsys):
    soundfile.write("in.wav", talkers @ [[0.6, 0.3], [-0.4, 0.7]], 16000)
    Path("out").mkdir()
    Path("out/source-2.wav").write_text("mine")
    assert separate("--method desm") == 1
    assert separate("--method desm --force --noise in.wav") == 1
    assert [path.read_text() for path in Path("out").iterdir()] == ["mine"]
    assert separate("--method desm --talkers 1 --force") == 0
    assert "source-2.wav is left from an earlier run" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--method best", "unknown method"),
        ("--channels 0", "at least 2 channels"),
        ("--channels 0,3", "--channels must be"),
        ("--channels 0,0", "--channels must be"),
        ("--talkers 2", "name the --array"),
        ("--solver pdf", "--talkers 1 takes two microphones: choose them (--channels)"),
        ("--method jade --talkers 2", "drop --talkers"),
        ("--method desm --solver pdf", "drop --solver"),
        ("--noise noise.wav", "--noise needs"),
    ],
)
def test_bad_requests_get_one_line(talkers, capsys, options, message):
    soundfile.write("in.wav", np.c_[talkers, talkers[::-1, 0]], 16000)
    assert separate(options) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not Path("out").exists()


def test_refuses_past_the_length_limit(talkers, capsys):
    soundfile.write("in.wav", np.zeros((601 * 8000, 2), np.int16), 8000, "PCM_U8")
    assert separate() == 1
    assert "limit of 10 minutes" in capsys.readouterr().err


def test_refuses_what_the_free_memory_cannot_hold(talkers, capsys, monkeypatch):
    soundfile.write("in.wav", talkers @ [[0.6, 0.3], [-0.4, 0.7]], 16000)
    Path("meminfo").write_text("MemTotal: 900000 kB\nMemAvailable: 3000 kB\nSwapFree: 906 kB\n")
    monkeypatch.setattr(limits, "_MEMORY_REPORT", Path("meminfo"))
    assert separate() == 1
    assert "needs about 0.0068 GB of memory and 0.004 GB are free" in capsys.readouterr().err


@pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="needs Linux")
def test_memory_that_is_denied_gets_one_line(talkers, capsys):
    mixed = talkers @ [[0.6, 0.3], [-0.4, 0.7]]
    soundfile.write("in.wav", mixed, 16000)
    assert separate() == 0  # loads the kernels
    soundfile.write("in.wav", np.tile(mixed, (140, 1)), 16000)
    capsys.readouterr()
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (used + 250_000_000, before[1]))
    try:
        status = separate("--force")
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)
    (line,) = capsys.readouterr().err.splitlines()
    assert status == 1
    assert "memory" in line
