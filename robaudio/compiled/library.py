"""The process's machine code: entries that Python or C call, and the parts that they share.

Each is an object file with one symbol, which is a fingerprint of its source, its arguments, the
tools and the target. They come from the cache, or else from the compiler.
"""

import ctypes
import importlib.util
import logging
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numpy as np

from robaudio.compiled import cache, machine
from robaudio.compiled.cache import Code
from robaudio.compiled.definitions import Definition, describe, digest

log = logging.getLogger("robaudio.compiling")
loaded: dict[str, Code] = {}  # by symbol
_lock = threading.Lock()
_PYTHON_ENTRY = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)


def _tools() -> str:
    numba = importlib.util.find_spec("numba")
    assert numba and numba.origin
    files = [Path(numba.origin).with_name("_version.py")]
    files += sorted(Path(__file__).parent.glob("compiler/*.py"))
    files += [Path(__file__).with_name(name) for name in ("machine.py", "definitions.py")]
    versions = f"{sys.version_info} {llvmlite.__version__} {np.__version__}"
    return digest(versions, *(path.read_bytes() for path in files))


_TOOLS = _tools()


def symbol_of(definition: Definition, arguments: str, target: machine.Target) -> str:
    fingerprint = digest(definition.fingerprint, arguments, _TOOLS, *target)
    return f"{definition.function.__name__}_{fingerprint}"


def gather(symbol: str) -> dict[str, Code] | None:
    """That code with all the parts below it, unless one of them has to be compiled."""
    found, symbols = {}, [symbol]
    for wanted in symbols:
        if wanted not in found:
            code = loaded.get(wanted) or cache.find(wanted)
            if code is None:
                return None
            found[wanted] = code
            symbols += code.parts
    return found


def _keep(symbol: str, code: Code) -> None:
    if _tools() == _TOOLS:  # or an upgrade has come between this process's imports
        cache.keep(symbol, code)


def _load(definition: Definition, caller: str, arguments: Any) -> tuple[str, int]:
    """An entry's symbol and address."""
    described = f"{caller} {describe(arguments, {})}"
    with _lock:
        symbols = [symbol_of(definition, described, target) for target in machine.targets()]
        codes = next(filter(None, map(gather, symbols)), None)
        if codes is None:
            log.info("compiling for this machine, which only the first start has to do")
            from robaudio.compiled.compiler.building import build
            from robaudio.compiled.compiler.translation import Job

            codes = build(Job(symbols[0], definition, caller, arguments), _keep)
        symbol = next(symbol for symbol in symbols if symbol in codes)
        new = [code.object_file for name, code in codes.items() if name not in loaded]
        loaded.update(codes)
        return symbol, machine.load(symbol, *new)


def python_entry(definition: Definition, kinds: tuple[Any, ...]) -> Callable[[Any], Any]:
    """It takes a tuple of arguments of these kinds, and works without the GIL."""
    return _PYTHON_ENTRY(_load(definition, "python", kinds)[1])


def c_entry(definition: Definition, signature: str) -> tuple[str, bytes]:
    symbol, _ = _load(definition, "c", signature)
    assert not loaded[symbol].parts, "a C function travels as one object file"
    return symbol, loaded[symbol].object_file


def store_loaded() -> Path:
    """Put all that is loaded in the first of the cache's folders that takes it; return that."""
    for folder in cache.folders():
        try:
            for symbol, code in loaded.items():
                cache.write(symbol, code, folder)
        except OSError as error:
            cause = error.strerror
        else:
            return folder
    raise OSError(f"the kernels cannot be stored in {folder} ({cause}): set NUMBA_CACHE_DIR")
