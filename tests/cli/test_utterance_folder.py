"""`enhance --utterances` and `--plot`, with two people who take turns."""

import json
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from matplotlib.colors import to_rgb
from matplotlib.image import imread
from scipy import signal
from virtual_audio import wait_until

import robaudio
from robaudio import simulation
from robaudio.cli import main
from robaudio.files.plot import _COLOURS

RATE = 16000
TURNS = [(1.0, 50), (4.0, -40)]  # seconds, azimuth


@pytest.fixture(scope="module")
def turns(speech):
    voices = speech[-3 * RATE : -RATE], signal.resample_poly(speech, 8, 10)[RATE : 3 * RATE]
    rng, room, mixture = np.random.default_rng(0), simulation.Room(rt60=0.25), 0
    for voice, (start, azimuth) in zip(voices, TURNS, strict=True):
        padded = np.pad(voice / voice.std(), (round(start * RATE), round((5 - start) * RATE)))
        scene = simulation.scene(rng, padded, None, 25, azimuth, 1.0, room, simulation.pair(0.05))
        mixture += scene.mixture
    return np.ascontiguousarray(np.rint(mixture * 32768), np.int16)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, turns):
    monkeypatch.chdir(tmp_path)
    soundfile.write("in.wav", turns, RATE)


def enhance(words):
    return main(["enhance", "--spacing", "0.05", *words.split()])


def index(folder="said"):
    return [json.loads(line) for line in Path(folder, "index.jsonl").read_text().splitlines()]


def contents():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_each_turn_is_a_file_with_its_time_talker_and_azimuth(turns):
    assert enhance("in.wav --utterances said") == 0
    front = robaudio.FrontEnd(spacing=0.05)
    expected = [*front.process(turns).utterances, *front.flush().utterances]
    assert len({entry["talker"] for entry in index()}) == 2
    for entry, utterance, (start, azimuth) in zip(index(), expected, TURNS, strict=True):
        audio, rate = soundfile.read(Path("said", entry["file"]), dtype="int16")
        np.testing.assert_array_equal(audio, utterance.pcm16)
        assert (entry["version"], rate) == (1, RATE)
        assert entry["end"] - entry["start"] == pytest.approx(len(audio) / RATE, abs=0.002)
        assert start - 0.8 < entry["start"] < start + 0.3
        assert entry["azimuth"] == pytest.approx(azimuth, abs=12)


def test_one_microphone_gives_an_index_that_is_still_json(turns):
    soundfile.write("mono.wav", turns[:, 0], RATE)
    assert enhance("mono.wav --utterances said") == 0
    assert {entry["azimuth"] for entry in index()} == {None}


def test_nothing_is_replaced_without_force_and_no_input_ever(turns, capsys):
    assert enhance("in.wav --utterances said") == 0
    before = contents()
    for words, said in [
        ("in.wav --utterances said", "--force"),
        ("said/utterance-0002.wav --utterances said --force", "is an input"),
        ("in.wav --utterances new -o new/utterance-0001.wav", "two outputs"),
        ("in.wav --utterances new --events new/index.jsonl", "two outputs"),
        ("in.wav --utterances in.wav --force", "give a folder"),
        ("in.wav --utterances -", "takes a folder"),
    ]:
        assert enhance(words) == 1
        assert said in capsys.readouterr().err
        assert contents() == before
    soundfile.write("short.wav", turns[: 4 * RATE], RATE)
    assert enhance("short.wav --utterances said --force") == 0
    assert len(index()) == 1
    assert "utterance-0002.wav and any after it are left" in capsys.readouterr().err


def test_a_failure_late_in_the_run_leaves_no_utterance():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2 * 6 * RATE, limits[1]))
    try:
        status = enhance("in.wav -o out.wav --utterances said")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 1
    assert list(contents()) == ["in.wav"]


def test_many_inputs_get_a_folder_each_and_results_are_no_inputs():
    Path("takes/day").mkdir(parents=True)
    for name in ("takes/a.wav", "takes/day/a.wav"):
        Path(name).hardlink_to("in.wav")
    for _ in range(2):
        assert enhance("takes -o clean/ --utterances takes/said --force") == 0
        assert len(index("takes/said/a")) == len(index("takes/said/day/a")) == 2
        assert len(list(Path("clean").rglob("*.wav"))) == 2


def test_from_a_pipe_each_appears_as_it_ends(turns):
    command = [sys.executable, "-m", "robaudio", "enhance", "-", "--utterances", "said"]
    with subprocess.Popen([*command, "--spacing", "0.05"], stdin=subprocess.PIPE) as process:
        process.stdin.write(turns[: 4 * RATE].tobytes())
        process.stdin.flush()
        [first] = wait_until(lambda: Path("said/index.jsonl").exists() and index(), 120)
        assert soundfile.info(Path("said", first["file"])).duration > 1.5
        process.stdin.write(turns[4 * RATE : 5 * RATE + RATE // 2].tobytes())
    assert len(index()) == 2  # the one under way is kept


def test_the_plot_gives_each_talker_a_colour_at_their_time_and_bearing():
    assert enhance("in.wav --plot run.png") == 0
    panel = imread("run.png")[-190:, :, :3]  # below the legend
    (y1, x1), (y2, x2) = (
        np.argwhere(abs(panel - to_rgb(colour)).max(axis=2) < 0.02).mean(axis=0)
        for colour in _COLOURS[:2]
    )
    assert x2 > x1 + 300
    assert y2 > y1 + 40
