import resource

import numpy as np
import pytest
import soundfile

from robaudio.files import wav
from robaudio.files.outputs import check_outputs, staged
from robaudio.files.writing import AUDIO_FORMATS, audio_writer, write_audio


@pytest.mark.parametrize("link", ["symlink_to", "hardlink_to"])
def test_an_input_is_never_an_output_under_any_name(tmp_path, link):
    source, alias = tmp_path / "in.wav", tmp_path / "alias.wav"
    source.write_text("take")
    getattr(alias, link)(source)
    with pytest.raises(ValueError, match="is an input"):
        check_outputs([alias], [source], force=True)


def test_an_existing_file_needs_force_and_no_path_serves_twice(tmp_path):
    old = tmp_path / "old.wav"
    old.touch()
    check_outputs([old], [], force=True)
    with pytest.raises(FileExistsError, match="force=True"):
        check_outputs([old], [], force=False)
    with pytest.raises(ValueError, match="two outputs"):
        check_outputs([tmp_path / "a.wav", tmp_path / "sub/../a.wav"], [], force=True)


def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "out.wav"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), staged(path) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert [entry.read_text() for entry in tmp_path.iterdir()] == ["old"]


def test_a_private_file_stays_private_when_replaced(tmp_path):
    path = tmp_path / "out.wav"
    path.touch(0o600)
    write_audio(path, np.zeros(4), 16000)
    assert path.stat().st_mode & 0o777 == 0o600


def test_integer_files_saturate(tmp_path):
    write_audio(tmp_path / "loud.wav", np.array([3.0, -3.0, 0.5]), 16000)
    assert soundfile.read(tmp_path / "loud.wav", dtype="int16")[0].tolist() == [
        32767,
        -32768,
        16384,
    ]


@pytest.mark.parametrize("suffix", AUDIO_FORMATS)
def test_every_output_format(tmp_path, speech, suffix):
    path = tmp_path / f"out{suffix.upper()}"
    write_audio(path, speech[:16000], 16000)
    assert (soundfile.read(path)[0] - speech[:16000]).std() < 0.2 * speech[:16000].std()


@pytest.mark.parametrize("suffix", AUDIO_FORMATS)
def test_a_disk_that_fills_at_any_byte_is_an_error_and_leaves_nothing(tmp_path, speech, suffix):
    path = tmp_path / f"out{suffix}"
    write_audio(path, speech[:16000], 16000)
    size, limits = path.stat().st_size, resource.getrlimit(resource.RLIMIT_FSIZE)
    path.unlink()
    for room in (0, 30, size // 2, size - 1):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            with pytest.raises(OSError, match=f"cannot write .*out{suffix}: File too large"):
                write_audio(path, speech[:16000], 16000)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("subtype", "bits"), [("PCM_16", 16), ("PCM_24", 24), ("FLOAT", 24)])
@pytest.mark.parametrize(("n_channels", "container"), [(1, "WAV"), (3, "WAV"), (1, "RF64")])
def test_wav_in_odd_blocks_and_past_its_limit(
    tmp_path, monkeypatch, subtype, bits, n_channels, container
):
    if container == "RF64":  # any length goes on as RF64, so let the header's limit come early
        header = wav.WavFile._header
        monkeypatch.setattr(wav, "_LARGEST_SIZE", 500)
        full = (500).to_bytes(4, "little"), b"\xff" * 4
        monkeypatch.setattr(wav.WavFile, "_header", lambda file: header(file).replace(*full))
    audio = np.random.default_rng(0).uniform(-0.99, 0.99, (n_channels, 999)).astype("f4").T
    with audio_writer(tmp_path / "out.wav", 16000, n_channels, subtype) as write:
        for block in np.split(audio, 9):
            write(block)
    info = soundfile.info(tmp_path / "out.wav")
    assert (info.format, info.subtype, "(should be" in info.extra_info) == (
        container,
        subtype,
        False,
    )
    stored = soundfile.read(tmp_path / "out.wav", always_2d=True)[0]
    np.testing.assert_allclose(stored, audio, atol=2.0**-bits)
