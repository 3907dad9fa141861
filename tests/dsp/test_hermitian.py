import numpy as np
import pytest

from robaudio.compiled.jit import kernel
from robaudio.dsp.hermitian import factorise, solve


@kernel
def solve_system(matrix, size, vector):
    factorise(matrix, size, 0.01)
    solve(matrix, size, vector)


def packed(values):
    """From (lanes, rows), complex."""
    return np.hstack([values.real.T, values.imag.T]).astype(np.float32, order="C")


@pytest.mark.parametrize("size", [1, 2, 7, 28])
def test_eight_systems_at_once_agree_with_numpy(size):
    rng = np.random.default_rng(size)
    data = rng.standard_normal((8, size, 3 * size + 1, 2)) @ [1, 1j]
    matrices, sides = data @ data.conj().swapaxes(1, 2) / size, data[..., 0]
    vector = packed(sides)
    solve_system(packed(matrices[(slice(None), *np.tril_indices(size))]), size, vector)
    expected = np.linalg.solve(matrices + 0.01 * np.eye(size), sides[..., None])[..., 0]
    assert vector == pytest.approx(packed(expected), abs=1e-4)
