"""The weights file: a NumPy `.npz` of float16 arrays and two version numbers, without pickles."""

import functools
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from robaudio.compiled.structs import Floats
from robaudio.pipeline.suppression.features import FEATURE_VERSION
from robaudio.pipeline.suppression.network import Network, Weights

FORMAT_VERSION = 1
DEFAULT_WEIGHTS = Path(__file__).parents[2] / "data" / "suppressor.npz"
NAMES = tuple(Weights.__annotations__)


def save_weights(path: Path, arrays: Mapping[str, Floats]) -> None:
    halves = {name: arrays[name].astype(np.float16) for name in NAMES}
    with path.open("wb") as file:
        np.savez(file, version=FORMAT_VERSION, feature_version=FEATURE_VERSION, **halves)  # type: ignore[arg-type]


def load_weights(source: str | Path | None) -> Mapping[str, Floats]:
    """Read a file, or the shipped weights for None or "default". Raises ValueError if unusable."""
    if source in (None, "default"):
        return _default_weights()
    return _read(Path(str(source)))


def install_weights(network: Network, arrays: Mapping[str, Floats]) -> None:
    packed = _default_packed() if arrays is _default_weights() else _pack(arrays)
    network.weights, network.step = packed


def _pack(arrays: Mapping[str, Floats]) -> tuple[Weights, float]:
    """As the kernels hold them, and the unit of those that are integers."""
    weights, shorts = Weights(), [name for name in NAMES if Weights.dtype[name].base == np.int16]
    step = max(1e-6, *(float(abs(arrays[name]).max()) for name in shorts)) / 32767
    for name in NAMES:
        setattr(weights, name, np.rint(arrays[name] / step) if name in shorts else arrays[name])
    return weights, step


@functools.cache
def _default_packed() -> tuple[Weights, float]:
    return _pack(_default_weights())


@functools.cache
def _default_weights() -> Mapping[str, Floats]:
    return _read(DEFAULT_WEIGHTS)


def _read(path: Path) -> dict[str, Floats]:
    remedy = "make one with `robaudio train`, or leave `weights` unset"
    if not path.is_file():
        raise ValueError(f"there is no weights file {path}: {remedy}")
    damaged = ValueError(f"{path} is damaged or not a robaudio weights file: {remedy}")
    try:
        with path.open("rb") as handle, np.lib.npyio.NpzFile(handle) as file:
            versions = int(file["version"]), int(file["feature_version"])
            known = versions == (FORMAT_VERSION, FEATURE_VERSION)
            arrays = {name: file[name].astype(np.float32) for name in NAMES if known}
    except (KeyError, TypeError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise damaged from error
    if not known:
        raise ValueError(
            f"{path} has format {versions[0]} and features {versions[1]}, but this robaudio reads "
            f"format {FORMAT_VERSION} and features {FEATURE_VERSION}: upgrade robaudio, or retrain"
        )
    for name, values in arrays.items():
        if values.shape != Weights.dtype[name].shape or not np.isfinite(values).all():
            raise damaged
    return arrays
