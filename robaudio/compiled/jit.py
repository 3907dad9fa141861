"""The decorators that compile kernels, and a disk cache that can never serve stale code."""

import contextlib
import functools
import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core import caching, compiler, compiler_machinery, ir, untyped_passes

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"^from robaudio([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
# Every fast-math flag but the two that would compile away checks for NaN and infinity.
_FAST_MATH = {"afn", "arcp", "contract", "nsz", "reassoc"}


@functools.cache
def _read(source: Path) -> tuple[str, list[Path]]:
    """A source file's text, and the package's modules that it imports."""
    text = source.read_text(encoding="utf-8")
    imported = []
    for module, names in _IMPORT.findall(text):
        base = _PACKAGE.joinpath(*module.split("."))
        imported += [
            base.with_suffix(".py"),
            *(base / f"{n}.py" for n in re.findall(r"\w+", names)),
        ]
    return text, [path for path in imported if path.is_file()]


@functools.cache
def source_digest(source: Path) -> str:
    """A hash of a file and of all that it imports from the package, directly or not."""
    sources = [source]
    for known in sources:
        sources += [path for path in dict.fromkeys(_read(known)[1]) if path not in sources]
    return hashlib.sha256("".join(_read(path)[0] for path in sources).encode()).hexdigest()


class _Cache(caching.FunctionCache):
    """numba's cache looks at a kernel's own file only; this one also looks at its callees'."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = source_digest(Path(function.__code__.co_filename))

    def save_overload(self, signature: Any, data: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk costs time at the next start, no more
            super().save_overload(signature, data)


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=False)
class _SinglePrecisionConstants(compiler_machinery.FunctionPass):
    """Make `0.5 * x` stay float32; numba would widen it, and halve the vector speed."""

    _name = "robaudio_single_precision_constants"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for assignment in block.find_insts(ir.Assign):
                value = assignment.value
                if isinstance(value, ir.Const | ir.Global) and type(value.value) is float:
                    assignment.value = ir.Const(np.float32(value.value), value.loc)
        return True


class _SinglePrecisionCompiler(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.add_pass_after(_SinglePrecisionConstants, untyped_passes.IRProcessing)
        pipeline.finalize()
        return [pipeline]


def _compile(function: Function, **options: Any) -> Function:
    dispatcher = numba.njit(
        nogil=True, fastmath=_FAST_MATH, error_model="numpy", no_cfunc_wrapper=True, **options
    )(function)
    with contextlib.suppress(RuntimeError):  # no writable cache folder: compile at each start
        dispatcher._cache = _Cache(function)
    return dispatcher


def kernel(function: Function) -> Function:
    """Compile for the real-time path: no GIL, and any allocation is a compile error.

    Float literals and float globals are float32. Write `np.float64(x)` where precision matters,
    and remember that an int64 times a float32 is a float64.
    """
    return _compile(function, pipeline_class=_SinglePrecisionCompiler, _nrt=False)


def inline(function: Function) -> Function:
    """A small `kernel` that only other kernels call; it is merged into their loops."""
    return _compile(
        function,
        pipeline_class=_SinglePrecisionCompiler,
        _nrt=False,
        forceinline=True,
        no_cpython_wrapper=True,
    )


def batch_kernel(function: Function) -> Function:
    """Compile for whole-signal work: no GIL, but it may allocate, and literals are float64."""
    return _compile(function, _nrt=True)
