import numba
import numpy as np

from robaudio.compiled.compiler import building
from robaudio.compiled.compiler.translation import part_job
from robaudio.compiled.jit import large_kernel

TABLE = np.arange(200_000, dtype=np.float32)


@large_kernel
def look_up(n: int) -> float:
    return TABLE[n]


def test_a_helper_returns_code_that_is_larger_than_a_pipe(monkeypatch):
    monkeypatch.setattr(building, "compile_job", None)  # which is what a failed helper calls
    helper = building._Helper()
    try:
        code, parts = helper(part_job(look_up, (numba.int64,)))
    finally:
        helper.close()
    assert TABLE.tobytes() in code.object_file
    assert parts == []
