"""The decorators that compile kernels.

This and `cache` override private members of numba, which is why pyproject.toml bounds its version.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import (
    ccallback,
    codegen,
    compiler,
    compiler_machinery,
    ir,
    registry,
    types,
    untyped_passes,
)
from numba.extending import intrinsic

from robaudio.compiled.cache import cache_for

Function = TypeVar("Function", bound=Callable[..., Any])

# Every fast-math flag but the two that would compile away checks for NaN and infinity.
_FAST_MATH = {"afn", "arcp", "contract", "nsz", "reassoc"}
_BARE = {"error_model": "numpy", "_nrt": False}  # nothing raises, and nothing allocates
_OPTIONS = {**_BARE, "nogil": True, "fastmath": _FAST_MATH, "no_cfunc_wrapper": True}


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


class _LinkOnlyLibrary(codegen.JITCodeLibrary):
    """Holds a callee as unoptimised IR, for the entry point that links it to optimise.

    numba would optimise it and generate machine code again at every level of the call tree, which
    more than doubles a cold start.
    """

    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        for function in self._final_module.functions:
            if not function.is_declaration and function.linkage.name == "external":
                function.linkage = "linkonce_odr"  # or numba copies the module to do just that
        self._finalized = True


class _Compiler(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.add_pass_after(_SinglePrecisionConstants, untyped_passes.IRProcessing)
        pipeline.finalize()
        return [pipeline]


class _CalleeCompiler(_Compiler):
    def define_pipelines(self) -> list[Any]:
        self.state.library = _LinkOnlyLibrary(self.state.targetctx.codegen(), "callee")
        return super().define_pipelines()


class _Entry(registry.CPUDispatcher):
    """A kernel as Python calls it. Other kernels see its link-only twin instead."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.callee = _callee(function, forceinline=False)  # or it would be inherited
        super().__init__(
            function, targetoptions={"nopython": True, **_OPTIONS}, pipeline_class=_Compiler
        )
        self._cache = cache_for(function)

    @property
    def _numba_type_(self) -> Any:
        return types.Dispatcher(self.callee)


def _callee(function: Function, forceinline: bool) -> Function:
    return numba.njit(
        pipeline_class=_CalleeCompiler, no_cpython_wrapper=True, forceinline=forceinline, **_OPTIONS
    )(function)


def kernel(function: Function) -> Function:
    """Compile for the real-time path: no GIL, and any allocation is a compile error.

    Float literals and float globals are float32. Write `np.float64(x)` where precision matters,
    and remember that an int64 times a float32 is a float64.
    """
    return cast(Function, _Entry(function))


def inline(function: Function) -> Function:
    """A small `kernel` that only other kernels call; it is merged into their loops."""
    return _callee(function, forceinline=True)


@intrinsic
def stay_out_of_line(_: Any) -> Any:
    """Keep the calling kernel a function of its own.

    Merged into a loop over a matrix, its rows would seem to overlap, and it would not vectorise.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.function.attributes.add("noinline")

    return types.void(), generate


def c_function_code(
    function: Callable[..., Any], arguments: tuple[Any, ...], result: Any
) -> tuple[str, bytes]:
    """The symbol and LLVM bitcode of a C function, for a process that has not loaded numba."""
    compiled = ccallback.CFunc(function, (arguments, result), {}, dict(_BARE))
    compiled._cache = cache_for(function)
    compiled.compile()
    return compiled.native_name, compiled._library._get_module_for_linking().as_bitcode()
