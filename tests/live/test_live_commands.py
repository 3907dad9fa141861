"""`robaudio live` and `robaudio latency` on real PortAudio streams."""

import json
import os
import pty
import re
import resource
import signal
import time
from subprocess import PIPE

import matplotlib.image
import numpy as np
import pytest
import soundfile
from pystoi import stoi
from scipy.signal import correlate
from virtual_audio import onset, wait_until

from robaudio.cli import main
from robaudio.cli.live import status_line
from robaudio.live.statistics import Statistics, TalkerStatus
from robaudio.simulation.demo import demo_scene

RATE = 16000
HISS = np.random.default_rng(0).normal(0, 0.05, (30 * RATE, 2))


def has_seconds(path, seconds):
    return path.exists() and path.stat().st_size > 2 * RATE * seconds


def aligned(recording, played):
    return recording[correlate(recording, played, "valid").argmax() :][: len(played)]


def test_a_played_scene_leaves_the_loudspeaker_more_intelligible(audio, live, tmp_path):
    scene, tap, record = demo_scene(), audio.record(), tmp_path / "raw.wav"
    options = "--output", "loudspeaker", "--record", record, "--buffer", 0.2, "--mode", "listen"
    process = live(*options, suppressor="learned", gain="auto")
    wait_until(lambda: has_seconds(record, 2))
    audio.play(scene.mixture).wait()
    time.sleep(1)
    process.terminate()
    assert process.wait(30) == 0
    before = aligned(soundfile.read(record)[0][:, 0], scene.mixture[:, 0])
    after = aligned(tap(), scene.mixture[:, 0])
    assert stoi(scene.target, after, RATE) > stoi(scene.target, before, RATE) + 0.01


def test_the_delay_is_back_at_its_baseline_a_second_after_a_stall(audio, live, tmp_path):
    events = tmp_path / "events.jsonl"
    process = live("--output", "loudspeaker", "--events", events)
    wait_until(events.exists)
    taps = audio.record("feed.monitor"), audio.record()

    def delay():
        """Of a burst: the microphone has had it for this much longer than the loudspeaker."""
        starts = [len(tap()) for tap in taps]
        audio.play(5 * HISS[: RATE // 4])
        wait_until(lambda: np.abs(taps[1]()[starts[1] :]).max(initial=0) > 0.1)
        recordings = [tap()[start:] for tap, start in zip(taps, starts, strict=True)]
        since = [len(recording) - onset(recording) for recording in recordings]
        time.sleep(0.4)
        return (since[0] - since[1]) / RATE

    time.sleep(0.8)
    baseline = delay()
    for victim in (process, audio.server):
        victim.send_signal(signal.SIGSTOP)
        time.sleep(2)
        victim.send_signal(signal.SIGCONT)
        time.sleep(1)
        assert delay() == pytest.approx(baseline, abs=0.1)
    process.terminate()
    process.wait(30)
    gaps = [e for e in map(json.loads, events.read_text().splitlines()) if e["type"] == "gap"]
    assert {gap["where"] for gap in gaps if gap["duration"] > 1.5} == {"playback", "input"}


def test_takes_survive_every_way_of_ending(audio, live, tmp_path):
    audio.play(HISS)
    endings = {signal.SIGINT: 0, signal.SIGTERM: 0, signal.SIGKILL: -signal.SIGKILL}
    files = {n: (tmp_path / f"{n}.wav", tmp_path / f"{n}-raw.wav") for n in endings}
    processes = {n: live("--output", out, "--record", raw) for n, (out, raw) in files.items()}
    for number, process in processes.items():
        wait_until(lambda number=number: has_seconds(files[number][0], 0.6))
        process.send_signal(number)
        assert process.wait(30) == endings[number]
        output, raw = (soundfile.read(path)[0] for path in files[number])
        np.testing.assert_allclose(output[: RATE // 2], raw[: RATE // 2, 0], atol=1e-4)
        assert output.std() > 0.01
    wait_until(lambda: not audio.pactl("list", "short", "source-outputs"))  # no process is left


def test_a_full_disk_does_not_stop_the_pipe(audio, live, tmp_path):
    audio.play(HISS)
    record = tmp_path / "raw.wav"
    process = live("-o", "-", "--record", record, "--duration", 2, stdout=PIPE, stderr=PIPE)
    wait_until(record.exists)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (100_000, 100_000))
    piped, said = process.communicate(timeout=30)
    pcm, raw = np.frombuffer(piped, "<i2"), soundfile.read(record)[0]
    assert (process.returncode, len(pcm)) == (0, 2 * RATE)
    assert RATE // 2 < len(raw) < 2 * RATE
    np.testing.assert_allclose(pcm[: len(raw)] / 32768, raw[:, 0], atol=1e-4)
    assert said.count(b"disk is full") == 1


def test_a_closed_pipe_ends_it_quietly(live):
    process = live("--output", "-", stdout=PIPE, stderr=PIPE)
    assert len(process.stdout.read(1000)) == 1000
    process.stdout.close()
    assert (process.wait(30), process.stderr.read()) == (0, b"")


def test_without_an_output_it_shows_a_meter_and_plays_and_stores_nothing(audio, live, tmp_path):
    audio.play(HISS)
    tap, (screen, terminal) = audio.record(), pty.openpty()
    process = live(
        "--duration", 1, stderr=terminal, cwd=tmp_path, extra_variables={"TERM": "xterm"}
    )
    assert process.wait(30) == 0
    shown = os.read(screen, 1 << 16).decode()
    os.close(screen)
    os.close(terminal)
    assert "--output" in shown
    assert re.search(r"in -2\d/-2\d out -2\d dB gain +\+0 dB delay \d+ ms load \d+% drops", shown)
    assert not tap().any()
    assert not any(tmp_path.iterdir())


def test_an_unknown_device_gets_one_line_and_costs_no_old_take(audio, tmp_path, capsys):
    take = tmp_path / "take.wav"
    take.write_text("precious")
    assert main(["live", "--input", "nothing", "--wait", "0.2", "-o", str(take), "--force"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "'nothing'" in line
    assert "robaudio devices" in line
    assert take.read_text() == "precious"


def test_latency_finds_the_round_trip_of_a_loop(audio, tmp_path, capsys):
    plot = tmp_path / "latency.png"
    loop = "--input microphone --output microphone_feed --buffer 0.2 --suppressor subtraction"
    assert main(["latency", *loop.split(), "--duration", "0.5", "--json", "--plot", str(plot)]) == 0
    report = json.loads(capsys.readouterr().out)
    trip = report["round_trip"]
    assert report["algorithmic_ms"] == pytest.approx(32, abs=0.1)
    # Both are measured, each in its own way: ours holds the algorithm's delay, and the rest the
    # output's buffer. Waiting for the callbacks' bunches can only add to them.
    assert 24 < trip["ours_ms"] < trip["total_ms"] - 100
    assert report["keeps_up"] == all(run["keeps_up"] for run in report["compute"].values())
    for run in report["compute"].values():
        assert 0 < run["median_ms"] <= run["p99_ms"] <= run["worst_ms"]
    assert matplotlib.image.imread(plot).std() > 0


def test_latency_plays_only_quietly_and_admits_an_open_loop(audio, capsys):
    tap = audio.record()
    loop = "--input microphone --output loudspeaker --buffer 0.2 --suppressor none"
    assert main(["latency", *loop.split()]) == 1
    assert "was not heard" in capsys.readouterr().err
    assert 0.01 < np.abs(tap()).max() < 0.06


def test_the_meter_shows_every_talker_within_80_columns():
    talkers = tuple(TalkerStatus(n, -100.0 - n, n == 1, n > 1) for n in range(1, 5))
    now = Statistics(0, (), (-120, -120), -120, 50, talkers=talkers, delay=0.1, load=1, lost=100)
    assert status_line(now).endswith("-101* (-102) (-103) (-104)")
    assert len(status_line(now)) <= 80
