import zipfile

import pytest

from robaudio.cli import main
from robaudio.files.bundles import bundle, unbundled


def test_a_bundle_holds_a_recording_with_what_lies_beside_it_and_leaves_nothing(tmp_path):
    files = {"a.wav": b"sound", "a.wav.replay": b"controls"}
    for name, content in {**files, "b.wav": b"another"}.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "a (1).zip").write_bytes(bundle(tmp_path / "a.wav"))
    with unbundled(tmp_path / "a (1).zip") as recording:
        assert recording.name == "a.wav"
        assert {path.name: path.read_bytes() for path in recording.parent.iterdir()} == files
    assert not recording.parent.exists()


@pytest.mark.parametrize(
    ("names", "words"),
    [(None, "not a ZIP file"), ([], "unpack it first"), (["a.wav", "b.wav"], "unpack it first")],
)
def test_another_zip_file_gets_one_clear_line(names, words, tmp_path, capsys):
    (path := tmp_path / "in.zip").write_bytes(b"PK cut short")
    if names is not None:
        with zipfile.ZipFile(path, "w") as archive:
            for name in names:
                archive.writestr(name, b"")
    assert main(["enhance", str(path), "-o", str(tmp_path / "out.wav")]) == 1
    assert words in capsys.readouterr().err
