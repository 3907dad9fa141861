import numpy as np
import pytest

from robaudio.compiled.arithmetic import follow, log, sigmoid, tanh
from robaudio.compiled.dense import add_product, add_vector_product
from robaudio.compiled.jit import kernel
from robaudio.compiled.structs import Bytes, Floats, Struct, array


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
    codes: Bytes = array(20, 48)
    steps: Floats = array(20)


@kernel
def multiply(matrices, inputs, wide, narrow, vector):
    add_product(inputs, matrices.wide, wide)
    add_product(inputs, matrices.narrow, narrow)
    add_vector_product(inputs[0], matrices.codes, matrices.steps, vector)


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
    matrices.codes, matrices.steps = rng.integers(-127, 128, (20, 48)), rng.random(20) / 100
    inputs = rng.standard_normal((8, 20), np.float32)
    wide, narrow, vector = (np.ones(shape, np.float32) for shape in [(8, 48), (8, 32), 48])
    multiply(matrices, inputs, wide, narrow, vector)
    assert wide == pytest.approx(1 + inputs @ matrices.wide, abs=1e-5)
    assert narrow == pytest.approx(1 + inputs @ matrices.narrow, abs=1e-5)
    assert vector == pytest.approx(1 + matrices.steps * inputs[0] @ matrices.codes, abs=1e-5)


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
