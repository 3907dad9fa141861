import os
import resource
import stat
import wave

import numpy as np
import pytest
import soundfile

from robaudio.files.wav import WavFile
from robaudio.live import recordings
from robaudio.live.routing import Routing


def noise(frames, n_channels=2):
    return np.random.default_rng(0).uniform(-1, 1, (frames, n_channels)).astype(np.float32)


def test_a_take_is_playable_after_every_write(tmp_path):
    path, pcm = tmp_path / "take.wav", np.arange(-500, 500, dtype=np.int16)
    file = WavFile(path, 16000, 1, np.int16, force=False, mode=0o666)
    for count in (1, 2):
        file.write(1000 * (count - 1), pcm)
        with wave.open(str(path)) as reader:
            assert reader.readframes(9999) == pcm.tobytes() * count
    file.close()


def test_gaps_are_silence_and_a_take_passes_4_gb(tmp_path):
    path, audio, far = tmp_path / "take.wav", noise(100, 6), 2**32 // 24 + 50
    recordings.write_raw([(0, audio), (far, audio)], 48000, path, force=False)  # a sparse file
    with soundfile.SoundFile(path) as file:
        assert (file.format, file.frames, file.samplerate) == ("RF64", far + 100, 48000)
        np.testing.assert_array_equal(file.read(200, "float32"), np.pad(audio, ((0, 100), (0, 0))))
        file.seek(far)
        np.testing.assert_array_equal(file.read(dtype="float32"), audio)


def test_a_full_disk_is_told_once_and_writing_resumes(tmp_path, caplog):
    path, audio = tmp_path / "take.wav", noise(4000)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def runs():
        try:
            resource.setrlimit(resource.RLIMIT_FSIZE, (80 + 8 * 500 + 3, limits[1]))
            yield from ((start, audio[start : start + 1000]) for start in (0, 1000, 2000))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        np.testing.assert_array_equal(soundfile.read(path, dtype="float32")[0], audio[:500])
        yield 3000, audio[3000:]

    recordings.write_raw(runs(), 16000, path, force=False)
    stored, _ = soundfile.read(path, dtype="float32")
    np.testing.assert_array_equal(stored[3000:], audio[3000:])
    assert not stored[501:3000].any()
    assert len(caplog.messages) == 1
    assert "disk is full" in caplog.text


def test_a_folder_gets_private_hourly_files_and_a_restart_overwrites_none(tmp_path):
    folder, audio, hour = tmp_path / "takes", noise(100), 3600 * 8000
    for _ in range(2):
        recordings.write_raw_folder([(hour - 60, audio)], 8000, folder, start_time=86400)
    stamps = [f"19700102T0{hour}0000Z{restart}" for hour in (0, 1) for restart in ("", "_1")]
    paths = sorted(folder.iterdir())
    assert [path.name for path in paths] == [f"robaudio-{stamp}.wav" for stamp in stamps]
    assert {stat.S_IMODE(path.stat().st_mode) for path in paths} == {0o600}
    first, _ = soundfile.read(paths[0], start=-60, dtype="float32")
    np.testing.assert_array_equal(np.vstack([first, soundfile.read(paths[2])[0]]), audio)


def test_a_file_that_appears_after_the_check_is_not_replaced(tmp_path):
    path = tmp_path / "take.wav"
    path.write_text("precious")
    with pytest.raises(FileExistsError):
        recordings.write_raw([(0, noise(10))], 16000, path, force=False)
    assert path.read_text() == "precious"


@pytest.mark.parametrize(
    ("keywords", "remedy"),
    [
        ({"output": "old.wav"}, "force=True"),
        ({"record": "old.wav"}, "force=True"),
        ({"events": "old.wav"}, "force=True"),
        ({"output": "new.wav", "record": "./new.wav", "force": True}, "two outputs"),
        ({"output": "-", "events": "-"}, "two outputs"),
        ({"output": "new.flac"}, r"end in \.wav"),
        ({"record": "folder"}, "with /"),
        ({"output": "old.wav/new.wav"}, "another folder"),
        ({"duration": float("nan")}, "positive"),
        ({"buffer": 0}, "0.008 to 1"),
        ({"device": 3}, "by its name"),
        ({"device": "-"}, "robaudio enhance"),
    ],
)
def test_bad_routing_is_refused_before_anything_is_touched(tmp_path, monkeypatch, keywords, remedy):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.wav").write_text("precious")
    with pytest.raises((ValueError, OSError), match=remedy):
        Routing(**keywords)
    assert os.listdir() == ["old.wav"]  # noqa: PTH208
    assert (tmp_path / "old.wav").read_text() == "precious"


def test_an_output_is_a_device_unless_it_looks_like_a_file():
    assert Routing(output="HDA Intel: S/PDIF (hw:0,1)").output_path is None
    assert [str(Routing(output=name).output_path) for name in ("-", "a.WAV")] == ["-", "a.WAV"]
