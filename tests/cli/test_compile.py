import os
import subprocess
import sys

import pytest
import soundfile
from scenes import talker


@pytest.fixture
def command(tmp_path):
    def run(*words, **variables):
        line, environment = [sys.executable, *words], os.environ | variables
        return subprocess.run(line, capture_output=True, text=True, cwd=tmp_path, env=environment)

    return run


# Kernels are read from the usual cache, so that this is quick, and stored in a new one.
COMPILE = """
import pathlib, sys
from robaudio.cli import main
from robaudio.compiled import cache
usual = cache.folders()
cache.find = lambda symbol: next(filter(None, (cache.read(symbol, each) for each in usual)), None)
cache.folders = lambda: [pathlib.Path(sys.argv[1], "robaudio")]
sys.exit(main(["compile"]))
"""


def test_nothing_is_left_to_compile_for_files_and_the_live_loops(command, tmp_path):
    assert "are in new/robaudio" in command("-c", COMPILE, "new").stderr
    soundfile.write(tmp_path / "in.flac", talker().mixture[:16000], 44100)
    for words in "enhance in.flac -o out.wav", "latency --duration 0.5 --json":
        result = command("-m", "robaudio", *words.split(), NUMBA_CACHE_DIR="new")
        assert result.returncode == 0
        assert "compiling" not in result.stderr


def test_a_cache_that_cannot_be_written_is_an_error(command, tmp_path):
    (tmp_path / "file").touch()
    result = command("-c", COMPILE, "file")
    assert result.returncode == 1
    assert "cannot be stored in file/robaudio" in result.stderr
