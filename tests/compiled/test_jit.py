import subprocess
import sys
import threading
from typing import NamedTuple

import numba
import numpy as np
import pytest
import soundfile

from robaudio.compiled.atomics import load_acquire, store_release, store_shared
from robaudio.compiled.jit import c_function, kernel
from robaudio.compiled.structs import Floats, Struct


def test_a_warm_start_leaves_the_compiler_and_scipy_unloaded(tmp_path):
    soundfile.write(tmp_path / "in.wav", np.zeros((1600, 2)), 16000)
    program = """
import sys
from robaudio.cli import main
assert main(["enhance", "in.wav", "-o", "out.wav", "--force"]) == 0
print(sorted({"numba", "scipy"} & set(sys.modules)))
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


def test_a_function_that_a_warm_start_would_lack_is_a_compile_error():
    absent = c_function("not_in_any_library", "intc(intc)")

    @kernel
    def calling(n):
        return absent(n)

    with pytest.raises(TypeError, match="not_in_any_library"):
        calling(3)


class Flags(Struct):
    waiting: int
    released: int


class Pair(NamedTuple):
    gain: float
    values: Floats


@kernel
def weigh(pair, matrix, whole):
    return pair.gain * pair.values[-1] + matrix[1, 2], whole + matrix.shape[0], whole > 0


@kernel
def wait(flags):
    store_release(flags, "waiting", 1)
    while not load_acquire(flags, "released"):
        pass


def test_arguments_and_results_cross_over_whatever_their_layout():
    matrix = np.arange(12, dtype=np.float32).reshape(3, 4)
    assert weigh(Pair(0.5, matrix[:, 0]), matrix.T, -(2**62)) == (13.0, 4 - 2**62, False)
    references = sys.getrefcount(matrix)
    assert weigh(Pair(0.5, matrix[0]), matrix, 1) == (7.5, 4, True)
    assert sys.getrefcount(matrix) == references
    with pytest.raises(OverflowError):
        weigh(Pair(0.5, matrix[0]), matrix, 2**64)


def test_python_runs_on_beside_a_kernel():
    flags = Flags()
    store_shared(flags, "released", 0)
    thread = threading.Thread(target=wait, args=[flags])
    thread.start()
    while thread.is_alive() and not flags.waiting:
        thread.join(0.01)
    store_shared(flags, "released", 1)
    thread.join()
    assert flags.waiting
