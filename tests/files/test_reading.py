import io
import os
import struct

import numpy as np
import pytest
import soundfile

from robaudio.files.reading import RAW_FORMATS, Layout, open_pipe, read_audio

LOSSLESS = [("WAV", s) for s in ("PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")]
LOSSLESS += [("WAVEX", "PCM_24"), ("RF64", "PCM_16"), ("AIFF", "PCM_16"), ("FLAC", "PCM_16")]
LOSSY = [("WAV", "PCM_U8"), ("OGG", "VORBIS"), ("OGG", "OPUS"), ("MP3", "MPEG_LAYER_III")]


@pytest.fixture(scope="module")
def pair(speech):
    return np.stack([speech[:80000], speech[80000:160000]], axis=1)


def encode(audio, container="WAV", subtype="PCM_16"):
    stored = io.BytesIO()
    soundfile.write(stored, audio, 16000, subtype, format=container)
    return stored.getvalue()


def read(tmp_path, data):
    path = tmp_path / "Ünï $x$ [b].WaV"
    path.write_bytes(data)
    return read_audio(path)[0]


def piped(data, raw=None):
    recording = open_pipe(io.BufferedReader(io.BytesIO(data)), "the pipe", raw)
    return np.concatenate(list(recording.blocks))


@pytest.mark.parametrize(("container", "subtype"), LOSSLESS + LOSSY)
def test_every_format_gives_the_audio_and_no_notice(tmp_path, pair, caplog, container, subtype):
    error = read(tmp_path, encode(pair, container, subtype)) - pair
    assert error.std() <= (0 if (container, subtype) in LOSSLESS else 0.2 * pair.std())
    assert not caplog.text


@pytest.mark.parametrize(("container", "subtype"), [LOSSLESS[0], *LOSSLESS[-3:], *LOSSY[1:]])
def test_a_truncated_file_yields_its_start_and_says_so(tmp_path, pair, caplog, container, subtype):
    data = encode(pair, container, subtype)
    whole = read(tmp_path, data)
    part = read(tmp_path, data[: len(data) * 3 // 4])
    assert 0.55 * len(pair) < len(part) < 0.8 * len(pair)
    np.testing.assert_array_equal(part, whole[: len(part)])
    assert caplog.text.count("is truncated") == 1


@pytest.mark.parametrize("size", [0, 0x7FFFF000, 0x80000000, 0xFFFFFFFF])
def test_a_streamed_wav_is_read_to_its_end(tmp_path, pair, caplog, size):
    data = encode(pair)
    extra = b"junk" + struct.pack("<I", 3) + b"abc\0"
    riff = struct.pack("<I", min(size + 48, 0xFFFFFFFF))
    streamed = b"RIFF" + riff + data[8:36] + extra + b"data" + struct.pack("<I", size) + data[44:]
    np.testing.assert_array_equal(read(tmp_path, streamed), pair)
    np.testing.assert_array_equal(piped(streamed), pair)
    assert not caplog.text


def test_rf64_and_flac_with_no_length(tmp_path, pair, caplog):
    rf64, flac = encode(pair, "RF64"), encode(pair, "FLAC")
    np.testing.assert_array_equal(read(tmp_path, rf64[:20] + bytes(24) + rf64[44:]), pair)
    np.testing.assert_array_equal(read(tmp_path, flac[:22] + bytes(4) + flac[26:]), pair)
    assert not caplog.text


@pytest.mark.parametrize("n_samples", [0, 3])
def test_tags_after_the_samples_are_not_audio(tmp_path, pair, n_samples):
    data = encode(pair[:n_samples]) + b"LIST" + struct.pack("<I", 4) + b"INFO"
    data = data[:4] + struct.pack("<I", len(data) - 8) + data[8:]
    np.testing.assert_array_equal(read(tmp_path, data), pair[:n_samples])


@pytest.mark.parametrize("name", RAW_FORMATS)
def test_raw_pcm(pair, name):
    subtype = RAW_FORMATS[name]
    audio = piped(encode(pair, "RAW", subtype), Layout(16000, 2, subtype))
    np.testing.assert_allclose(audio, pair, atol=1 / 128 if name == "u8" else 0)


def test_a_pipe_yields_whole_samples_as_they_arrive():
    source, sink = os.pipe()
    with os.fdopen(source, "rb") as reader, os.fdopen(sink, "wb", buffering=0) as writer:
        data = np.arange(8, dtype="<i2").tobytes()
        writer.write(data[:9])
        blocks = open_pipe(reader, "the pipe", Layout(16000, 2, "PCM_16")).blocks
        assert (next(blocks) * 32768).tolist() == [[0, 1], [2, 3]]
        writer.write(data[9:])
        assert (next(blocks) * 32768).tolist() == [[4, 5], [6, 7]]


def test_compressed_audio_in_a_pipe_is_not_taken_for_raw(pair):
    with pytest.raises(ValueError, match="give it as a file"):
        piped(encode(pair, "FLAC"), Layout(16000, 2, "PCM_16"))


def test_what_soundfile_cannot_read_gets_the_command_that_converts_it(tmp_path):
    path = tmp_path / "my memo.m4a"
    path.write_bytes(b"\0\0\0\x20ftypM4A " + bytes(200))
    with pytest.raises(ValueError, match=r"ffmpeg -i '.*my memo\.m4a' '.*\.wav'"):
        read_audio(path)


def test_damaged_headers_give_audio_or_a_value_error(tmp_path, pair):
    rng = np.random.default_rng(0)
    outcomes = set()
    for container in ["WAV", "RF64", "FLAC"] * 60:
        data = np.frombuffer(encode(pair[:500], container), np.uint8).copy()
        data[rng.integers(0, 100, 2)] = rng.integers(0, 256, 2)
        try:
            outcomes.add(read(tmp_path, data.tobytes()).ndim)
        except ValueError as error:
            outcomes.add("ffmpeg" in str(error))
    assert outcomes == {2, True}


@pytest.mark.parametrize(("container", "subtype"), [*LOSSLESS[:4], *LOSSLESS[5:7]])
@pytest.mark.parametrize("silent", [False, True])
def test_a_stale_header_hides_no_audio(tmp_path, pair, caplog, container, subtype, silent):
    audio = pair.copy()
    audio[1001:9000] *= not silent
    data = encode(audio[:1001], container, subtype) + encode(audio[1001:], "RAW", subtype)
    np.testing.assert_array_equal(read(tmp_path, data), audio)
    np.testing.assert_array_equal(piped(data), audio)
    assert caplog.text.count("more audio than its header states") == 2


def test_a_stale_header_that_ends_within_a_frame(tmp_path, pair):
    data = encode(pair)
    data = data[:40] + struct.pack("<I", 4002) + data[44:]
    np.testing.assert_array_equal(read(tmp_path, data), pair)
    np.testing.assert_array_equal(piped(data), pair)


@pytest.mark.parametrize(("container", "subtype"), [("AIFF", "PCM_16"), ("WAV", "IMA_ADPCM")])
def test_other_stale_headers_get_a_notice(tmp_path, pair, caplog, container, subtype):
    read(tmp_path, encode(pair[:8000], container, subtype) + encode(pair[20000:], "RAW"))
    assert "the rest is not read" in caplog.text


@pytest.mark.parametrize(
    "tail", [b"cue " + struct.pack("<I", 90) + bytes(90), b"ID3\4" + bytes(9000), bytes(500), b"\n"]
)
@pytest.mark.parametrize("padded", [False, True])
def test_what_programs_append_to_a_wav_is_not_audio(tmp_path, speech, caplog, tail, padded):
    data = encode(speech[:1001], subtype="PCM_24")[: 44 + 3003 + padded] + tail
    assert len(read(tmp_path, data)) == len(piped(data)) == 1001
    assert not caplog.text


def test_joined_wav_files_get_a_notice(pair, caplog):
    assert len(piped(2 * encode(pair))) == len(pair)
    assert "only the first is read" in caplog.text
