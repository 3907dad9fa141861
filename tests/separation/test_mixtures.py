"""Input that no method can separate."""

import subprocess
import sys

import numpy as np
import pytest

from robaudio import separation
from robaudio.core.constants import RATE

METHODS = ("desm", "jade", "ica", "infomax", "fd_desm")


def run(method, audio, rate=RATE):
    return getattr(separation, method)(*((audio,) if method == "jade" else (audio, rate)))


def with_sample(audio, value):
    return np.insert(audio, 100, value, axis=0)


BAD = {
    "ragged": (lambda x: [[0.1, 0.2], [0.3]], "rows differ"),
    "mono": (lambda x: x[:, 0], "at least 2 channels"),
    "transposed": (lambda x: x.T, "up to .* channels"),
    "complex": (lambda x: x + 1j, "must be floats"),
    "empty": (lambda x: x[:0], "too short"),
    "short": (lambda x: x[:1600], "too short"),
    "nan": (lambda x: with_sample(x, np.nan), "NaN or infinite"),
    "infinite": (lambda x: with_sample(x, np.inf), "NaN or infinite"),
    "silence": (lambda x: 0 * x, "silent"),
    "dead channel": (lambda x: x * [1, 0] + 0.1, "channel 1 .* silent"),
    "copy": (lambda x: x[:, [0, 0]], "rank-deficient"),
    "mix": (lambda x: (x @ [[1, 0.3, 0.7], [0.2, 1, -0.6]]).astype("f4"), "rank-deficient"),
    "16-bit mix": (
        lambda x: (x @ [[100, 31, 72], [23, 100, -64]]).round().astype("i2"),
        "rank-deficient",
    ),
    "steady": (lambda x: np.random.default_rng(0).standard_normal(x.shape), "no pauses"),
    "huge": (lambda x: np.broadcast_to(x[0], (10**9, 2)), "cut it into parts"),
}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("case", BAD)
def test_refuses(voices, method, case):
    spoil, message = BAD[case]
    with pytest.raises(ValueError, match=message):
        run(method, spoil(voices[:, :2]))


@pytest.mark.parametrize("rate", [0, 4000, 16000.5, 400_000])
def test_refuses_a_rate(voices, rate):
    with pytest.raises(ValueError, match="sample rate"):
        run("desm", voices, rate)


def test_names_stay_functions_and_load_no_scipy():
    script = """
import importlib, pkgutil, sys, robaudio.separation as package
assert "numpy" not in sys.modules
for module in pkgutil.iter_modules(package.__path__):
    assert module.name not in package.__all__
assert all(callable(getattr(package, name)) for name in package.__all__)
assert not {"scipy.signal", "scipy.optimize", "scipy.stats"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
