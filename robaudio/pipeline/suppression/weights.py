"""The weights file: a NumPy `.npz` of float16 arrays and two version numbers, without pickles."""

import functools
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from robaudio.compiled.dense import tiled
from robaudio.compiled.structs import Floats
from robaudio.pipeline.suppression.features import BAND_CELLS, FEATURE_VERSION, PAIR_INPUTS
from robaudio.pipeline.suppression.network import WIDTH, Network, Steps, Weights

FORMAT_VERSION = 2
DEFAULT_WEIGHTS = Path(__file__).parents[2] / "data" / "suppressor.npz"
NAMES = tuple(Weights.__annotations__)
USUAL_START_ODDS = 3.0  # of weights that state none, and of subtraction

_SHAPES = {name: Weights.dtype[name].shape for name in NAMES} | {"start_odds": ()}
# Version 1 had only the pair's inputs and the first five terms of the filter, padded to six.
_FIRST_SHAPES = {name: _SHAPES[name] for name in NAMES} | {
    "encode": (PAIR_INPUTS, WIDTH),
    "output": (WIDTH, 6 * BAND_CELLS),
    "output_bias": (6 * BAND_CELLS,),
}
_SHAPES_OF_VERSION = {(1, 1): _FIRST_SHAPES, (FORMAT_VERSION, FEATURE_VERSION): _SHAPES}


def save_weights(path: Path, arrays: Mapping[str, Floats]) -> None:
    """`arrays` may also hold `start_odds`: the log odds of speech above which it starts."""
    complete = {"start_odds": USUAL_START_ODDS, **arrays}
    halves = {name: np.asarray(complete[name], np.float16) for name in _SHAPES}
    with path.open("wb") as file:
        np.savez(file, version=FORMAT_VERSION, feature_version=FEATURE_VERSION, **halves)  # type: ignore[arg-type]


def load_weights(source: str | Path | None) -> Mapping[str, Floats]:
    """Read a file, or the shipped weights for None or "default". Raises ValueError if unusable."""
    if source in (None, "default"):
        return _default_weights()
    return _read(Path(str(source)))


def widened(arrays: Mapping[str, Floats]) -> dict[str, Floats]:
    """Version 1's arrays in today's shapes. The added inputs and terms weigh nothing."""
    wide = {name: np.zeros(shape, np.float32) for name, shape in _SHAPES.items()}
    for name in NAMES:
        used = arrays[name][..., : 5 * BAND_CELLS] if name.startswith("output") else arrays[name]
        wide[name][tuple(map(slice, used.shape))] = used
    wide["start_odds"] += USUAL_START_ODDS
    return wide


def install_weights(network: Network, arrays: Mapping[str, Floats]) -> None:
    packed = _default_packed() if arrays is _default_weights() else _pack(arrays)
    network.weights, network.steps = packed


def _pack(arrays: Mapping[str, Floats]) -> tuple[Weights, Steps]:
    """As the kernels hold them."""
    weights, steps = Weights(), Steps()
    for name in NAMES:
        values = arrays[name]
        if name in Steps.__annotations__:
            units = np.maximum(abs(values).max(axis=1), 1e-6) / 127
            values = tiled(np.rint(values / units[:, None]).astype(np.int8))  # type: ignore[assignment]
            setattr(steps, name, units)
        setattr(weights, name, values)
    return weights, steps


@functools.cache
def _default_packed() -> tuple[Weights, Steps]:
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
        with zipfile.ZipFile(path) as file:
            versions = int(_array(file, "version", ())), int(_array(file, "feature_version", ()))
            shapes = _SHAPES_OF_VERSION.get(versions, {})
            arrays = {name: _array(file, name, shape) for name, shape in shapes.items()}
    except (KeyError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise damaged from error
    if not shapes:
        raise ValueError(
            f"{path} has format {versions[0]} and features {versions[1]}, but this robaudio reads "
            f"format and features 1 to {FORMAT_VERSION}: upgrade robaudio, or retrain"
        )
    return arrays if shapes is _SHAPES else widened(arrays)


def _array(file: zipfile.ZipFile, name: str, shape: tuple[int, ...]) -> Floats:
    """The header is checked first: NumPy would allocate whatever it declares."""
    with file.open(f"{name}.npy") as member:
        np.lib.format.read_magic(member)
        declared, _, dtype = np.lib.format.read_array_header_1_0(member)
        if declared != shape or dtype.kind not in "fiu":
            raise ValueError(name)
        member.seek(0)
        values = np.lib.format.read_array(member).astype(np.float32)
    if not np.isfinite(values).all():
        raise ValueError(name)
    return values
