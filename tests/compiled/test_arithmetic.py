import numpy as np
import pytest

from robaudio.compiled.arithmetic import follow, log, sigmoid, tanh
from robaudio.compiled.dense import add_product, add_vector_product, tiled
from robaudio.compiled.jit import kernel
from robaudio.compiled.structs import Floats, Struct, array


@kernel
def tabulate(values, results):
    for n in range(len(values)):
        results[0, n] = log(abs(values[n]))
        results[1, n] = tanh(values[n])
        results[2, n] = sigmoid(values[n])
        results[3, n] = follow(values[n], 0.0, 0.5)


class Matrices(Struct):
    wide: Floats = array(20, 48)
    narrow: Floats = array(20, 32)


@kernel
def multiply(matrices, inputs, wide, narrow):
    add_product(inputs, matrices.wide, wide)
    add_product(inputs, matrices.narrow, narrow)


def test_fast_functions_are_as_exact_as_stated():
    values = np.geomspace(1e-37, 1e30, 20_000).astype(np.float32)
    values[::2] *= -1
    results = np.empty((4, len(values)), np.float32)
    tabulate(values, results)
    exact = values.astype(float)
    assert results[0] == pytest.approx(np.log(abs(exact)), abs=1e-5)
    assert results[1] == pytest.approx(np.tanh(exact), abs=1e-4)
    assert results[2] == pytest.approx(0.5 + 0.5 * np.tanh(exact / 2), abs=1e-4)
    assert not results[3][abs(values) < 1e-25].any(), "averages must not decay into denormals"


def test_matrix_products_add_to_their_outputs():
    rng, matrices = np.random.default_rng(0), Matrices()
    matrices.wide, matrices.narrow = rng.normal(size=(20, 48)), rng.normal(size=(20, 32))
    inputs = rng.standard_normal((8, 20), np.float32)
    wide, narrow = np.ones((8, 48), np.float32), np.ones((8, 32), np.float32)
    multiply(matrices, inputs, wide, narrow)
    assert wide == pytest.approx(1 + inputs @ matrices.wide, abs=1e-5)
    assert narrow == pytest.approx(1 + inputs @ matrices.narrow, abs=1e-5)


@pytest.mark.parametrize("level", [0, 1e-9, 1, 1e4])
@pytest.mark.parametrize("extreme", [False, True])
def test_the_integer_product_is_close_at_any_level_and_cannot_overflow(level, extreme):
    rng, outputs = np.random.default_rng(0), np.full(64, level, np.float32)
    codes = rng.integers(127 if extreme else -127, 128, (512, 64)).astype(np.int8)
    inputs, steps = np.ones((2, 512), np.float32) if extreme else rng.random((2, 512), np.float32)
    exact = level * (1 + steps * inputs @ codes)
    add_vector_product(level * inputs, tiled(codes), steps, np.empty(512, np.int16), outputs)
    assert outputs == pytest.approx(exact, abs=1e-4 * float(abs(exact).max()))


@kernel
def products(z, w, out):
    for n in range(len(z)):
        out[n] = z[n] * w[n]
        out[n] *= 2.0


def test_complex_products_are_plain_ones():
    z, w = np.random.default_rng(0).standard_normal((2, 64), np.float32).view(np.complex64)
    z[0], w[0], out = complex(np.inf, np.inf), 1j * np.float32(1), np.empty_like(z)
    products(z, w, out)
    assert np.isnan(out[0].real)  # recovering infinities would keep the loop from vectorising
    assert out[1:] == pytest.approx(2 * z[1:] * w[1:], abs=1e-5)
