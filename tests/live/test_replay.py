"""`save_last` and `record`, and `robaudio enhance` on what they write."""

import json
import stat
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from scenes import RATE, talker
from virtual_audio import wait_until

import robaudio
from robaudio.files.enhancing import Results, enhance_recording
from robaudio.files.reading import open_audio
from robaudio.files.replay import beside, header


def replayed(path, **settings):
    results = Results(path.with_name("out.wav"), events=path.with_name("out.jsonl"))
    with open_audio(path) as recording:
        enhance_recording(recording, results, robaudio.Settings(**settings), lambda _: None)
    events = map(json.loads, results.events.read_text().splitlines())
    return soundfile.read(results.speech)[0], [event["type"] for event in events]


def lines_beside(path):
    return [json.loads(line) for line in beside(path, ".replay").read_text().splitlines()]


def stored(path, *changes, **settings):
    soundfile.write(path, talker(snr=10).mixture[: 4 * RATE], RATE, "FLOAT")
    lines = header(robaudio.Settings(**settings), RATE, 2, 0.0), *changes
    beside(path, ".replay").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def test_a_replay_knows_the_robots_voice_and_keeps_nothing_muted(audio, speech, tmp_path):
    record = tmp_path / "take.wav"
    routing = {"speaker": "microphone_feed", "buffer": 0.1, "record": record, "keep_last": 3}
    with robaudio.listen("microphone", gain=0, mode="listen", **routing) as stream:
        audio.play(np.random.default_rng(0).normal(0, 5e-4, (20 * RATE, 2)))
        said = stream.play(speech, RATE)
        stream.set_heading(20)
        wait_until(lambda: said.seconds_played > 4.5, 20)
        stream.ignore([(50, 70)])
        stream.muted, muted_at = True, stream.time
        wait_until(lambda: stream.time > muted_at + 0.5)
        saved = stream.save_last(30, tmp_path / "incident")
        with pytest.raises(FileExistsError):
            stream.save_last(1, saved)

    first, *changes = lines_beside(record)
    assert (first["version"], first["settings"]["mode"]) == (1, "listen")
    assert changes[-1]["muted"] and changes[-1]["time"] == pytest.approx(muted_at, abs=0.2)
    raw, last = soundfile.read(record)[0], soundfile.read(saved)[0]
    assert not raw[round(changes[-1]["time"] * RATE) + 256 :].any()
    late = slice(3 * RATE, round(muted_at * RATE))
    assert replayed(record)[0][late].std() < 0.1 * raw[late].std()

    own, opening, *_, closing = lines_beside(saved)
    offset = round((changes[-1]["time"] - closing["time"]) * RATE)
    assert (opening["time"], opening["heading"], own["settings"]) == (0, 20, first["settings"])
    assert len(last) == 3 * RATE
    assert np.array_equal(last[: 2 * RATE], raw[offset:][: 2 * RATE])
    whole, part = (soundfile.read(beside(path, ".reference"))[0] for path in (record, saved))
    assert part.any() and np.array_equal(part[:RATE], whole[offset:][:RATE])
    assert [stat.S_IMODE(path.stat().st_mode) for path in saved.parent.iterdir()] == [0o600] * 3

    beside(record, ".reference").unlink()
    assert "speech_start" in replayed(record)[1]  # without it, the robot is a person


def test_nothing_is_saved_unless_enabled(audio, tmp_path):
    with robaudio.listen("microphone") as stream, pytest.raises(ValueError, match="keep_last"):
        stream.save_last(30, tmp_path)
    assert not list(tmp_path.iterdir())
    with pytest.raises(ValueError, match="at most 60"):
        robaudio.listen("microphone", keep_last=61)


def test_controls_are_replayed_at_their_times(tmp_path):
    changes = {"time": 1.5, "direction": -50, "width": 40}, {"time": 2.5, "heading": -75}
    path = stored(tmp_path / "take.wav", *changes, {"time": 3.5, "muted": True}, mode="listen")
    front = robaudio.FrontEnd(mode="listen", gain="auto")
    steps = [lambda: front.steer(-50, 40), lambda: front.set_heading(-75)]
    steps += [lambda: setattr(front, "muted", True), lambda: None]
    expected = []
    for block, step in zip(
        np.split(soundfile.read(path)[0], [24_000, 40_000, 56_000]), steps, strict=True
    ):
        expected.append(front.process(block).speech)
        step()
    output = replayed(path)[0]
    assert output == pytest.approx(np.concatenate([*expected, front.flush().speech]), abs=1e-6)


def test_options_win_over_what_is_stored_even_at_their_defaults(tmp_path):
    (tmp_path / "takes").mkdir()
    path = stored(tmp_path / "takes/a.wav", {"time": 0, "direction": -60}, mode="listen", gain=0)
    options = "--mode", "asr", "--direction", "25", "-o", tmp_path / "clean"
    command = sys.executable, "-m", "robaudio", "enhance", path.parent, *options
    told = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "replaying" in told and "skipped" not in told
    expected = robaudio.enhance(soundfile.read(path)[0], RATE, direction=25)
    assert soundfile.read(tmp_path / "clean/a.wav")[0] == pytest.approx(expected, abs=1e-6)


def test_a_users_profile_travels_with_the_recording(tmp_path):
    profile = tmp_path / "head.json"
    profile.write_text(json.dumps({"version": 1, "positions": [[0, 0], [0, 0.0215]]}))
    path = stored(tmp_path / "take.wav", array=profile)
    profile.unlink()
    assert "speech_start" in replayed(path)[1]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "newer robaudio"),
        ('"n_channels": 2', '"n_channels": 6', "another rate or channels"),
        ('"mode": "asr"', '"mode": 3', r"take\.wav\.replay: `mode`"),
        ('"heading": 5', '"heading": "left"', "damaged"),
        ('{"version"', "", "first line"),
    ],
)
def test_a_wrong_companion_is_named(tmp_path, old, new, message):
    log = beside(stored(tmp_path / "take.wav", {"time": 1, "heading": 5}), ".replay")
    log.write_text(log.read_text().replace(old, new))
    with pytest.raises(ValueError, match=message):
        replayed(tmp_path / "take.wav")


def test_a_line_cut_short_by_a_crash_is_skipped(tmp_path, caplog):
    log = beside(stored(tmp_path / "take.wav", {"time": 1, "muted": True}), ".replay")
    log.write_text(log.read_text()[:-9])
    assert replayed(tmp_path / "take.wav")[0][2 * RATE :].any()
    assert "damaged line" in caplog.text
