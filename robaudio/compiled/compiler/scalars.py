"""The intrinsics for numbers, structs and the system. Their declarations say what they do."""

import time
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, sigutils, types
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array


@intrinsic
def stay_out_of_line(_: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.function.attributes.add("noinline")

    return types.void(), generate


def c_function(name: str, signature: str) -> Any:
    arguments, result = sigutils.normalize_signature(signature)
    return types.ExternalFunction(name, result(*arguments))


def struct_at(dtype: np.dtype[Any]) -> Any:
    record = numba.from_dtype(dtype)

    @intrinsic
    def cast_address(_: Any, address: types.Type) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            cast = builder.inttoptr if isinstance(address, types.Integer) else builder.bitcast
            return cast(arguments[0], context.get_value_type(record))

        return record(address), generate

    return cast_address


def stack_array(shape: tuple[int, ...]) -> Any:
    kind = types.Array(types.float32, len(shape), "C")
    strides = np.empty(shape, np.float32).strides

    @intrinsic
    def allocate(_: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            data = cgutils.alloca_once(builder, ir.FloatType(), int(np.prod(shape)))
            data.align, array = 64, context.make_array(kind)(context, builder)
            sizes = ([cgutils.intp_t(n) for n in numbers] for numbers in (shape, strides))
            populate_array(array, data, *sizes, itemsize=4, meminfo=None)
            return array._getvalue()

        return kind(), generate

    return allocate


@intrinsic
def _split_exponent(_: Any, x: Any) -> Any:
    result = types.UniTuple(types.float32, 2)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word, single = ir.IntType(32), ir.FloatType()
        bits = builder.bitcast(arguments[0], word)
        mantissa = builder.or_(builder.and_(bits, word(0x007FFFFF)), word(0x3F800000))
        exponent = builder.sub(builder.lshr(bits, word(23)), word(127))
        parts = builder.bitcast(mantissa, single), builder.sitofp(exponent, single)
        return context.make_tuple(builder, result, parts)

    return result(types.float32), generate


def _field_pointer(builder: Any, record: Any, value: Any, name: Any) -> Any:
    offset = record.offset(name.literal_value)
    return cgutils.get_record_member(builder, value, offset, ir.IntType(64))


def _is_int_field(record: Any, name: Any) -> bool:
    return (
        isinstance(name, types.StringLiteral) and record.typeof(name.literal_value) == types.int64
    )


@intrinsic(prefer_literal=True)
def load_acquire(_: Any, record: Any, name: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(
            _field_pointer(builder, record, arguments[0], name), "acquire", 8
        )

    return (types.int64(record, name), generate) if _is_int_field(record, name) else None


@intrinsic(prefer_literal=True)
def store_release(_: Any, record: Any, name: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = _field_pointer(builder, record, arguments[0], name)
        builder.store_atomic(arguments[2], pointer, "release", 8)

    return (
        (types.void(record, name, types.int64), generate) if _is_int_field(record, name) else None
    )


@intrinsic
def copy_struct(_: Any, source: Any, target: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        cgutils.raw_memcpy(builder, arguments[1], arguments[0], ir.IntType(64)(source.size), 1)

    return (types.void(source, target), generate) if source == target else None


@intrinsic
def zero(_: Any, target: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        if isinstance(target, types.Record):
            cgutils.memset(builder, arguments[0], ir.IntType(64)(target.size), 0)
        else:
            whole = context.make_array(target)(context, builder, arguments[0])
            cgutils.memset(builder, whole.data, builder.mul(whole.nitems, whole.itemsize), 0)

    fits = isinstance(target, types.Record) or target.layout == "C"
    return (types.void(target), generate) if fits else None


@intrinsic
def now(_: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word, long, double = ir.IntType(32), ir.IntType(64), ir.DoubleType()
        timespec = cgutils.alloca_once(builder, ir.ArrayType(long, 2))
        prototype = ir.FunctionType(word, [word, timespec.type])
        function = cgutils.get_or_insert_function(builder.module, prototype, "clock_gettime")
        builder.call(function, [word(time.CLOCK_MONOTONIC), timespec])
        parts = cgutils.unpack_tuple(builder, builder.load(timespec), 2)
        seconds, nanoseconds = (builder.sitofp(part, double) for part in parts)
        return builder.fadd(seconds, builder.fmul(nanoseconds, double(1e-9)))

    return types.float64(), generate


@intrinsic
def call_at(_: Any, address: Any, a: Any, b: Any, c: Any, d: Any, e: Any, f: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        prototype = ir.FunctionType(ir.IntType(32), [ir.IntType(64)] * 6)
        return builder.call(builder.inttoptr(arguments[0], prototype.as_pointer()), arguments[1:])

    return types.intc(*[types.intp] * 7), generate
