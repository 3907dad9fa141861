import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
import soundfile

import robaudio
from robaudio.compiled.jit import kernel

CALLEE = "from robaudio.compiled.jit import kernel\n@kernel\ndef inner():\n    return {}\n"
CALLER = """from robaudio.callee import inner
from robaudio.compiled.jit import kernel
@kernel
def outer():
    return inner()
"""
REPORT = "from robaudio.caller import outer; print(outer(), len(outer.stats.cache_hits))"


def test_the_cache_is_used_and_notices_an_edited_callee_or_another_fft_library(tmp_path):
    package = tmp_path / "robaudio"
    shutil.copytree(Path(robaudio.__file__).parent / "compiled", package / "compiled")
    (package / "__init__.py").touch()
    (package / "caller.py").write_text(CALLER)

    def result_and_hits(value):
        (package / "callee.py").write_text(CALLEE.format(value))
        command = [sys.executable, "-B", "-c", REPORT]
        return subprocess.check_output(command, cwd=tmp_path, text=True).split()

    assert [result_and_hits(value) for value in (1, 1, 2)] == [["1", "0"], ["1", "1"], ["2", "0"]]
    (upgrade := tmp_path / "rocket_fft-99.dist-info").mkdir()
    (upgrade / "METADATA").write_text("Name: rocket-fft\nVersion: 99\n")
    assert result_and_hits(2) == ["2", "0"]


def test_a_warm_start_leaves_the_compiler_and_scipy_unloaded(tmp_path):
    soundfile.write(tmp_path / "in.wav", np.zeros((1600, 2)), 16000)
    program = """
import sys
from robaudio.cli import main
assert main(["enhance", "in.wav", "-o", "out.wav", "--force"]) == 0
print(sorted({"numba.np.linalg", "scipy.fft", "scipy.linalg"} & set(sys.modules)))
import scipy.fft
"""
    command = [sys.executable, "-c", program]
    loaded = [subprocess.check_output(command, cwd=tmp_path, text=True) for _ in range(2)]
    assert loaded[1] == "[]\n"


def test_a_kernel_may_not_allocate():
    @kernel
    def allocating(n):
        return np.zeros(n)[0]

    with pytest.raises(numba.TypingError):
        allocating(3)
