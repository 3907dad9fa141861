import subprocess
import sys

import numba
import numpy as np
import pytest
import soundfile

from robaudio.compiled.jit import kernel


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
