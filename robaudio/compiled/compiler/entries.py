"""The functions through which Python and C enter a kernel.

numba's own need its runtime to be loaded. These use nothing but Python's stable C interface.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, registry, types
from numba.np.arrayobj import populate_array

from robaudio.compiled.compiler.translation import call
from robaudio.compiled.definitions import ALIGNED, CONTIGUOUS, WRITEABLE

_WITH_STRIDES = 0x18  # PyBUF_STRIDES


def numba_type(kind: Any) -> Any:
    """For one of `kind_of`'s answers."""
    if not isinstance(kind, tuple):
        return numba.from_dtype(np.dtype(kind))
    if isinstance(kind[0], type):
        return types.BaseTuple.from_types([numba_type(item) for item in kind[1:]], kind[0])
    dtype, ndim, flags = kind
    layout, readonly = "C" if flags & CONTIGUOUS else "A", not flags & WRITEABLE
    return types.Array(numba_type(dtype), ndim, layout, readonly, aligned=bool(flags & ALIGNED))


def _begin(symbol: str, result: Any, arguments: list[Any]) -> Any:
    module = registry.cpu_target.target_context.create_module(symbol)
    function = ir.Function(module, ir.FunctionType(result, arguments), symbol)
    return ir.IRBuilder(function.append_basic_block())


def _unpack(context: Any, builder: Any, python: Any, kind: Any, given: Any) -> Any:
    if isinstance(kind, types.BaseTuple):
        items = [
            _unpack(context, builder, python, item, python.tuple_getitem(given, n))
            for n, item in enumerate(kind)
        ]
        return context.make_tuple(builder, kind, items)
    if not isinstance(kind, types.Array | types.Record):
        return python.to_native_value(kind, given).value

    word, sizes = ir.IntType(32), cgutils.intp_t.as_pointer()
    data = owner = form = rest = cgutils.voidptr_t
    layout = [data, owner, cgutils.intp_t, cgutils.intp_t, word, word, form, sizes, sizes]
    view = cgutils.alloca_once(builder, ir.LiteralStructType([*layout, rest, rest]))  # Py_buffer

    def c_call(name: str, result: Any, *arguments: Any) -> Any:
        prototype = ir.FunctionType(result, [argument.type for argument in arguments])
        return builder.call(
            cgutils.get_or_insert_function(builder.module, prototype, name), arguments
        )

    def numbers(pointer: Any) -> list[Any]:
        return [builder.load(cgutils.gep(builder, pointer, n)) for n in range(kind.ndim)]

    failed = c_call("PyObject_GetBuffer", word, given, view, word(_WITH_STRIDES))
    with cgutils.if_unlikely(builder, cgutils.is_true(builder, failed)):
        builder.ret(python.get_null_object())
    data, _, _, itemsize, _, _, _, shape, strides, *_ = cgutils.unpack_tuple(
        builder, builder.load(view), len(layout)
    )
    if isinstance(kind, types.Record):
        value = builder.bitcast(data, context.get_value_type(kind))
    else:
        array = context.make_array(kind)(context, builder)
        data = builder.bitcast(data, array.data.type)
        populate_array(array, data, numbers(shape), numbers(strides), itemsize, meminfo=None)
        value = array._getvalue()
    c_call("PyBuffer_Release", ir.VoidType(), view)  # the caller's tuple keeps the memory alive
    return value


def python_entry(symbol: str, callee: str, signature: Any) -> str:
    """PyObject *symbol(PyObject *arguments), which releases the GIL meanwhile."""
    context = registry.cpu_target.target_context
    pointer = context.get_value_type(types.pyobject)
    builder = _begin(symbol, pointer, [pointer])
    python, given = context.get_python_api(builder), builder.function.args[0]
    arguments = [
        _unpack(context, builder, python, kind, python.tuple_getitem(given, n))
        for n, kind in enumerate(signature.args)
    ]
    with cgutils.if_unlikely(builder, python.c_api_error()):
        builder.ret(python.get_null_object())
    thread = python.save_thread()
    status, result = call(context, builder, callee, signature, arguments)
    python.restore_thread(thread)
    with cgutils.if_unlikely(builder, status.is_error):
        python.err_set_string("PyExc_RuntimeError", f"a check failed in the kernel {symbol}")
        builder.ret(python.get_null_object())
    builder.ret(python.from_native_return(signature.return_type, result, None))
    return cgutils.normalize_ir_text(str(builder.module))


def c_entry(symbol: str, callee: str, signature: Any, declared: Any) -> str:
    context = registry.cpu_target.target_context
    result, *arguments = map(context.get_value_type, (declared.return_type, *declared.args))
    builder = _begin(symbol, result, arguments)
    _, value = call(context, builder, callee, signature, builder.function.args)
    builder.ret(context.cast(builder, value, signature.return_type, declared.return_type))
    return cgutils.normalize_ir_text(str(builder.module))
