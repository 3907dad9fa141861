"""Copying and zeroing whole structs inside kernels."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic


@intrinsic
def copy_struct(_: Any, source: Any, target: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        cgutils.raw_memcpy(builder, arguments[1], arguments[0], ir.IntType(64)(source.size), 1)

    return (types.void(source, target), generate) if source == target else None


@intrinsic
def zero(_: Any, target: Any) -> Any:
    """Fill a struct, or a contiguous array, with zeros."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        if isinstance(target, types.Record):
            cgutils.memset(builder, arguments[0], ir.IntType(64)(target.size), 0)
        else:
            whole = context.make_array(target)(context, builder, arguments[0])
            cgutils.memset(builder, whole.data, builder.mul(whole.nitems, whole.itemsize), 0)

    fits = isinstance(target, types.Record) or target.layout == "C"
    return (types.void(target), generate) if fits else None
