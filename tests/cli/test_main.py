import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest
import soundfile

import robaudio
from robaudio.cli import COMMANDS, main


def test_help_imports_nothing_heavy_and_changes_no_global_setting():
    program = """
import logging, os, sys
before = dict(os.environ)
from robaudio.cli import main
main(["--help"])
assert not {"numpy", "numba", "rich", "sounddevice"} & set(sys.modules)
import robaudio
robaudio.FrontEnd
assert "sounddevice" not in sys.modules
assert dict(os.environ) == before and not logging.root.handlers and logging.root.level == 30
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stderr == ""
    assert "enhance" in result.stdout


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help(command, capsys):
    assert main([command, "--help"]) == 0
    assert f"robaudio {command}" in capsys.readouterr().out


def test_version(capsys):
    assert main(["--version"]) == 0
    assert capsys.readouterr().out == f"robaudio {robaudio.__version__}\n"


def test_the_demo_gains_and_keeps_its_earlier_results(tmp_path, capsys):
    assert main(["demo", "-o", str(tmp_path)]) == 0
    assert float(re.search(r"gain of (\S+) dB", capsys.readouterr().out)[1]) > 3
    before, after = (soundfile.read(tmp_path / name)[0] for name in ("before.wav", "after.wav"))
    assert after[-8000:].std() < 0.3 * before[-8000:].std()  # only noise there
    assert (tmp_path / "picture.png").read_bytes().startswith(b"\x89PNG")
    assert '"text":"Talker 2 spoke' in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert main(["demo", "-o", str(tmp_path)]) == 1


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--channels", "0,1", "--echo-channel", "1"], "--echo-channel 1 is a microphone"),
        (["--longest-utterance", "0"], "--longest-utterance must be"),
        (["--array", '{"pair": [0, 1]}'], "--array is not an array profile"),
        (["--events", "taken"], "or give --force"),
    ],
)
def test_the_librarys_keywords_are_shown_as_flags(options, words, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    soundfile.write("four.wav", [[0.0] * 4] * 100, 16000)
    (tmp_path / "taken").touch()
    assert main(["enhance", "four.wav", "-o", "out.wav", *options]) == 1
    assert words in capsys.readouterr().err


def test_no_message_of_the_library_names_a_flag():
    """`diagnosis` and `ros` have command lines of their own kind, and no Python API."""
    package, named = Path(robaudio.__file__).parent, []
    for path in package.rglob("*.py"):
        if path.relative_to(package).parts[0] in ("cli", "diagnosis", "ros"):
            continue
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Raise) or "warning" in getattr(
                getattr(node, "func", 0), "attr", ""
            ):
                named += [(path.name, flag) for flag in re.findall(r"[ (]--\w+", ast.unparse(node))]
    assert named == []
