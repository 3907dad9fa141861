import io
import json
import os
import resource
import signal
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile
from matplotlib.image import imread
from scipy.signal import resample_poly

import robaudio
from robaudio import simulation
from robaudio.cli import main

FAST = ["--suppressor", "subtraction"]


@pytest.fixture(scope="module")
def pcm(speech):
    scene = simulation.scene(np.random.default_rng(0), speech[:48000], snr=20.0, azimuth=30.0)
    return np.ascontiguousarray(np.rint(scene.mixture * 32768), np.int16)


@pytest.fixture(scope="module")
def expected(pcm):
    return robaudio.enhance(pcm, 16000, suppressor="subtraction")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, pcm, expected):
    """A current folder that holds in.wav; `expected` has compiled the kernels."""
    monkeypatch.chdir(tmp_path)
    soundfile.write("in.wav", pcm, 16000)


def enhance(*words):
    return main(["enhance", *FAST, *words])


def start(*words, **options):
    command = [sys.executable, "-m", "robaudio", "enhance", *FAST, *words]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen(command, **pipes, **options)


def listing():
    return sorted(str(path) for path in Path().rglob("*") if path.is_file())


def test_all_results_of_one_file(expected, capsys):
    extras = ["--noise", "noise.flac", "--events", "events.jsonl", "--plot", "plot.png"]
    assert enhance("in.wav", "-o", "out.wav", *extras) == 0
    output, rate = soundfile.read("out.wav")
    assert rate == 16000
    np.testing.assert_allclose(output, expected, atol=1 / 32768)
    assert 0 < soundfile.read("noise.flac")[0].std() < output.std()
    events = [json.loads(line) for line in Path("events.jsonl").read_text().splitlines()]
    assert {event["type"] for event in events} >= {"speech_start", "bearing", "speech_end"}
    assert imread("plot.png").std() > 0.1
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(("rate", "name"), [(44100, "IN.FLAC"), (192000, "ünï cödé.Aiff")])
def test_other_rates_give_the_same_result(pcm, expected, rate, name):
    soundfile.write(name, resample_poly(pcm / 32768, rate, 16000), rate, "PCM_24")
    assert enhance(name, "-o", "out.wav") == 0
    assert simulation.si_sdr(expected, soundfile.read("out.wav")[0]) > 25


def test_a_very_quiet_recording_keeps_its_depth(pcm, expected):
    soundfile.write("quiet.wav", pcm / 32768 / 300, 16000, "FLOAT")
    assert enhance("quiet.wav", "-o", "out.wav") == 0
    assert simulation.si_sdr(expected, soundfile.read("out.wav")[0]) > 35


@pytest.mark.parametrize("n_samples", [None, 0, 3])
def test_empty_and_tiny_files(pcm, n_samples):
    Path("tiny.wav").touch()
    if n_samples is not None:
        soundfile.write("tiny.wav", pcm[:n_samples], 16000)
    assert enhance("tiny.wav", "-o", "out.wav", *["--plot", "out.png"] * (n_samples == 0)) == 0
    assert soundfile.info("out.wav").frames == (n_samples or 0)


def test_one_channel_works_and_says_why(pcm, capsys):
    soundfile.write("mono.wav", pcm[:, 0], 16000)
    assert enhance("mono.wav", "-o", "out.wav") == 0
    assert "one microphone" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("gone.wav -o out.wav", "gone.wav: No such file"),
        ("notes.wav -o out.wav", "ffmpeg -i"),
        ("four.wav -o out.wav --channels 0,4", "no channel 4"),
        ("fast.wav -o out.wav", "8000 to 192000"),
        ("in.wav -o in.wav --force", "is an input"),
        ("in.wav -o . --force", "is an input"),
        ("in.wav -o notes.wav", "--force"),
        ("in.wav -o out.wav --noise out.wav", "two outputs"),
        ("in.wav -o out.wav --noise noise.xyz", ".flac"),
        ("in.wav -o out.wav --plot plot.txt", ".png"),
        ("in.wav -o notes.wav/out.wav", "cannot write"),
        ("in.wav -o out.wav --solver best", "laplacian-doa"),
        ("in.wav -o out.wav --sauce", "--sauce"),
        ("in.wav -o out.wav --input-rate 8000", "raw PCM"),
        ("in.wav four.wav -o out.wav", "FOLDER"),
        ("in.wav", "--output"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(capsys, words, said):
    Path("notes.wav").write_text("not audio")
    soundfile.write("four.wav", np.zeros((9, 4)), 16000)
    soundfile.write("fast.wav", np.zeros((9, 2)), 384000)
    before = {name: Path(name).read_bytes() for name in listing()}
    assert enhance(*words.split()) != 0
    [line] = capsys.readouterr().err.splitlines()
    assert said in line
    assert {name: Path(name).read_bytes() for name in listing()} == before


def test_a_name_stays_text(capsys):
    name = "$\\frac{$ [red]<b>\x1b[2J.wav"
    Path("in.wav").rename(name)
    assert enhance(name, "-o", "out.wav", "--plot", "plot.svg") == 0
    assert "$\\frac{$ [red]" in Path("plot.svg").read_text()
    assert enhance(name, "-o", name) == 1
    assert "$\\frac{$ [red]<b>\\x1b[2J.wav" in capsys.readouterr().err


def test_many_files_with_one_bad_and_names_that_clash(pcm, capsys):
    lengths = {"a/x.wav": 1000, "a/X.flac": 2000, "a/deep/y.WAV": 3000, "b/x.wav": 4000}
    for name, length in lengths.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(name, pcm[:length], 16000)
    Path("a/bad.wav").write_text("not audio")
    Path("a/readme.txt").write_text("not an input")
    for again in ([], ["--force"]):
        assert enhance("a", "b/x.wav", "-o", "a/out", "--jobs", "3", *again) == 1
        made = {path.name: soundfile.info(path).frames for path in Path("a/out").rglob("*.*")}
        assert made == {"X.wav": 2000, "x-2.wav": 1000, "y.wav": 3000, "x-3.wav": 4000}
        skipped, bad, summary = capsys.readouterr().err.splitlines()
        assert "skipped readme.txt" in skipped
        assert "a/bad.wav" in bad
        assert "1 of 5" in summary


def test_a_folder_run_names_the_file_in_every_notice_and_skips_nothing_silently(pcm):
    Path("a").mkdir()
    soundfile.write("a/mono.wav", pcm[:, 0], 16000)
    soundfile.write("a/copied.wav", pcm[:, [0, 0]], 16000)
    Path("a/clip.mp4").write_bytes(b"\0\0\0\x20ftypisom" + bytes(200))
    Path("a/more").symlink_to(Path.cwd())
    soundfile.write("whole.mp3", pcm, 16000)
    Path("a/cut.mp3").write_bytes(Path("whole.mp3").read_bytes()[:9000])
    with start("a", "-o", "out/") as process:
        skipped, *notices, summary = process.stderr.read().decode().splitlines()
    assert "1 of 4 files failed" in summary
    assert "skipped more" in skipped
    named = {line.split()[1].strip(":") for line in notices}
    assert named == {"a/clip.mp4", "a/copied.wav", "a/cut.mp3", "a/mono.wav"}


def test_memory_does_not_grow_with_length(pcm):
    peaks = []
    for repeats in (10, 60):
        soundfile.write("long.wav", np.tile(pcm, (repeats, 1)), 16000)
        tracemalloc.start()
        extras = ["--events", "events.jsonl", "--longest-utterance", "5", "--force"]
        assert enhance("long.wav", "-o", "out.wav", *extras) == 0
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 1e6


@pytest.mark.parametrize("name", ["out.wav", "out.opus", "out.mp3"])
def test_a_full_disk_is_one_line_and_leaves_nothing(capsys, name):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))
    try:
        status = enhance("in.wav", "-o", name, "--events", "events.jsonl")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 1
    assert capsys.readouterr().err == f"robaudio: cannot write {name}: File too large\n"
    assert listing() == ["in.wav"]


@pytest.mark.parametrize("kind", ["wav", "raw", "profile"])
def test_pipes_equal_the_api(pcm, expected, monkeypatch, capsysbinary, kind):
    four = np.c_[0 * pcm[:, 0], pcm[:, 1], pcm[:, 0], 0 * pcm[:, 0]]
    data, options = {
        "wav": (Path("in.wav").read_bytes(), ""),
        "raw": (four / np.float32(32768), "--input-channels 4 --input-format f32le --channels 2,1"),
        "profile": (four, "--array ps-eye"),
    }[kind]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(data))))
    assert enhance("-", "-o", "-", *options.split()) == 0
    if kind == "profile":
        expected = robaudio.enhance(four, 16000, suppressor="subtraction", array="ps-eye")
    output = np.frombuffer(capsysbinary.readouterr().out, "<i2")
    np.testing.assert_allclose(output / 32768, expected, atol=1 / 32768)


def test_a_pipe_answers_at_once_and_ends_quietly_when_closed(pcm):
    with start("-", "-o", "-", bufsize=0) as process:
        process.stdin.write(pcm[:1024].tobytes())
        assert len(process.stdout.read(4096)) == 2 * 768  # while the input is still open
        process.stdout.close()
        process.stdin.write(pcm[:1024].tobytes())
        assert process.wait(60) == 0
        assert process.stderr.read() == b""


def test_a_closed_pipe_costs_no_file(pcm):
    with start("in.wav", "-o", "out.wav", "--noise", "-") as process:
        process.stdout.close()
        assert process.wait(60) == 0
    assert soundfile.info("out.wav").frames == soundfile.info("in.wav").frames
    with start("-", "-o", "take.wav", "--noise", "-", bufsize=0) as process:
        process.stdout.close()
        process.stdin.write(pcm[:1000].tobytes())  # and the input stays open
        assert process.wait(60) == 0
        assert process.stderr.read() == b""
    assert soundfile.info("take.wav").frames == 1000


def test_ctrl_c_on_a_pipe_keeps_the_take(pcm):
    with start("-", "-o", "out.wav", "--noise", "-", bufsize=0) as process:
        process.stdin.write(pcm[:1000].tobytes())
        process.stdout.read(1)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    assert soundfile.info("out.wav").frames == 1000


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_termination_leaves_no_half_written_file(number):
    os.mkfifo("stall")  # nobody reads it, so the work cannot finish
    with start("in.wav", "-o", "out.wav", "--noise", "stall") as process:
        while len(listing()) < 2 and process.poll() is None:
            time.sleep(0.05)
        time.sleep(0.2)
        process.send_signal(number)
        assert process.wait(60) == 130
    assert listing() == ["in.wav"]
