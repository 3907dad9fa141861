"""From a kernel to LLVM's unoptimised code, through numba."""

import functools
import operator
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from numba.core import (
    cgutils,
    codegen,
    compiler,
    compiler_machinery,
    ir,
    lowering,
    registry,
    types,
    untyped_passes,
)
from numba.extending import intrinsic

from robaudio.compiled.compiler import complex_vectors, dense, scalars, vectors
from robaudio.compiled.definitions import Definition, Intrinsic, TargetConstant
from robaudio.compiled.library import symbol_of
from robaudio.compiled.machine import targets

_OPTIONS = {
    "nopython": True,
    "error_model": "numpy",  # nothing raises
    "_nrt": False,  # and nothing allocates
    # Every fast-math flag but the two that would compile away checks for NaN and infinity.
    "fastmath": {"afn", "arcp", "contract", "nsz", "reassoc"},
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}
# Kernels have no closures or array expressions.
_NEEDLESS = "inline_closure_likes", "nopython_rewrites"
_RESULTS = {None: types.none, bool: types.boolean, int: types.int64, float: types.float32}


class Job(NamedTuple):
    """One object file to make."""

    symbol: str
    definition: Definition
    caller: str  # "python", "c" or "kernel"
    arguments: Any  # respectively: their kinds, a signature, or numba's types


called_parts: dict[str, Job] = {}  # by symbol


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=False)
class _Constants(compiler_machinery.FunctionPass):
    """Make `0.5 * x` stay float32; numba would widen it, and halve the vector speed."""

    _name = "robaudio_constants"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for assignment in block.find_insts(ir.Assign):
                value = assignment.value
                if isinstance(value, ir.Const | ir.Global):
                    convert = {float: np.float32, TargetConstant: int}.get(type(value.value))
                    if convert:
                        assignment.value = ir.Const(convert(value.value), value.loc)
        return True


class _Text(codegen.JITCodeLibrary):
    """Holds a function as text. numba would link and optimise it at each level of the call tree."""

    codegen = SimpleNamespace(set_env=lambda name, environment: None)
    text = ""

    def add_ir_module(self, module: Any) -> None:
        self.text += cgutils.normalize_ir_text(str(module))

    def add_linking_library(self, library: Any) -> None:
        self._linking_libraries.append(library)

    def finalize(self) -> None:
        pass

    def get_llvm_str(self) -> str:
        return self.text


class _Compiler(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        self.state.library = _Text(self.state.targetctx.codegen(), "kernel")
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [each for each in pipeline.passes if each[0].name() not in _NEEDLESS]
        pipeline.add_pass_after(_Constants, untyped_passes.IRProcessing)
        pipeline.finalize()
        return [pipeline]


def _general(kind: Any) -> Any:
    """Or a kernel would be compiled again for each constant that it is given."""
    if isinstance(kind, types.Tuple):
        return types.BaseTuple.from_types([_general(item) for item in kind])
    return types.unliteral(kind)


class _Dispatcher(registry.CPUDispatcher):
    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        return super().get_call_template(tuple(map(_general, arguments)), keywords)


@functools.cache
def _dispatcher(definition: Definition) -> Any:
    options = {**_OPTIONS, "forceinline": definition.linking == "inlined"}
    return _Dispatcher(definition.function, targetoptions=options, pipeline_class=_Compiler)


def _function_type(implementation: Any) -> Any:
    context = registry.cpu_target.typing_context
    context.refresh()
    return context.resolve_value_type(implementation)


def intrinsic_type(declared: Intrinsic) -> Any:
    found = {**vars(scalars), **vars(vectors), **vars(complex_vectors), **vars(dense)}[
        declared.name
    ]
    return _function_type(found(*declared.parameters) if declared.parameters else found)


def _result_of(part: Definition) -> Any:
    return _RESULTS[part.function.__annotations__["return"]]


def part_job(part: Definition, kinds: tuple[Any, ...]) -> Job:
    return Job(symbol_of(part, str(kinds), targets()[0]), part, "kernel", kinds)


def call(context: Any, builder: Any, symbol: str, signature: Any, arguments: Any) -> Any:
    """Call a function that numba makes, in some other module; gives its status and result."""
    convention, shape = context.call_conv, (signature.return_type, signature.args)
    prototype = convention.get_function_type(*shape)
    function = cgutils.get_or_insert_function(builder.module, prototype, symbol)
    return convention.call_function(builder, function, *shape, arguments)


def callee_type(definition: Definition) -> Any:
    if definition.linking != "apart":
        return types.Dispatcher(_dispatcher(definition))
    result = _result_of(definition)

    @intrinsic
    def call_part(_: Any, *given: Any) -> Any:
        kinds = tuple(map(_general, given))

        def generate(context: Any, builder: Any, _: Any, packed: Any) -> Any:
            job, arguments = part_job(definition, kinds), cgutils.unpack_tuple(builder, packed[0])
            called_parts[job.symbol] = job
            status, value = call(context, builder, job.symbol, result(*kinds), arguments)
            with cgutils.if_unlikely(builder, status.is_error):
                context.call_conv.return_status_propagate(builder, status)
            return value

        return result(types.StarArgTuple.from_types(kinds)), generate

    return _function_type(call_part)


_call_type = types.Function.get_call_type
_call_types: dict[Any, Any] = {}


def _remembered_call_type(function: Any, context: Any, kinds: Any, keywords: Any) -> Any:
    """numba would try every overload of `+` or `[]` anew, three times for each use."""
    key = function, tuple(kinds), tuple(dict(keywords).items())
    if key not in _call_types:
        _call_types[key] = _call_type(function, context, kinds, keywords)
    return _call_types[key]


_lower_binop = lowering.Lower.lower_binop


def _lower_with_plain_products(lower: Any, result: Any, expression: Any, operation: Any) -> Any:
    """From Python 3.14 on, numba's complex product recovers infinities, and does not vectorise."""
    kind = lower.fndesc.calltypes[expression].return_type
    if operation not in (operator.mul, operator.imul) or not isinstance(kind, types.Complex):
        return _lower_binop(lower, result, expression, operation)
    context, builder = lower.context, lower.builder
    z, w = (
        context.make_complex(builder, kind, lower._cast_var(operand, kind))
        for operand in (expression.lhs, expression.rhs)
    )
    times = functools.partial(builder.fmul, flags=["contract"])
    product = context.make_complex(builder, kind)
    product.real = builder.fsub(times(z.real, w.real), times(z.imag, w.imag), flags=["contract"])
    product.imag = builder.fadd(times(z.real, w.imag), times(z.imag, w.real), flags=["contract"])
    return context.cast(builder, product._getvalue(), kind, result)


def translate(definition: Definition, kinds: tuple[Any, ...]) -> tuple[str, Any, list[str]]:
    """The function's symbol and signature, and the modules of it and of all that it links.

    The caller holds numba's compiler lock, so no other user of numba sees the patches.
    """
    dispatcher = _dispatcher(definition)
    signature = _result_of(definition)(*kinds) if definition.linking == "apart" else kinds
    with (
        mock.patch.object(types.Function, "get_call_type", _remembered_call_type),
        mock.patch.object(lowering.Lower, "lower_binop", _lower_with_plain_products),
    ):
        dispatcher.compile(signature)
    compiled = dispatcher.overloads[kinds]
    libraries = [compiled.library]
    for known in libraries:
        libraries += [
            each for each in dict.fromkeys(known._linking_libraries) if each not in libraries
        ]
    texts = [library.get_llvm_str() for library in libraries]
    return compiled.fndesc.llvm_func_name, compiled.signature, texts
