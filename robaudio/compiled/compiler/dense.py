"""The intrinsic that `compiled.dense` declares."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from robaudio.compiled.compiler.vectors import MACHINE_VECTOR, as_vector, shuffle
from robaudio.compiled.dense import TILE
from robaudio.compiled.vectors import LANES

_CODES, _PRODUCTS = (ir.VectorType(ir.IntType(bits), 2 * LANES) for bits in (8, 32))
_SUMS = ir.VectorType(ir.IntType(32), LANES)


def _at(builder: Any, data: Any, kind: Any, index: Any) -> Any:
    return builder.gep(builder.bitcast(data, kind.as_pointer()), [index])


def _pair_sums(builder: Any, codes: Any, pair: Any) -> Any:
    """In the form that LLVM turns into one multiply-add of 16-bit pairs."""
    products = builder.mul(builder.sext(codes, _PRODUCTS), builder.sext(pair, _PRODUCTS))
    halves = (shuffle(builder, products, list(range(first, 2 * LANES, 2))) for first in (0, 1))
    return builder.add(*halves)


@intrinsic
def _add_tile(_: Any, codes: Any, inputs: Any, unit: Any, outputs: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        codes, inputs, outputs = (
            context.make_array(signature.args[n])(context, builder, arguments[n]) for n in (0, 1, 3)
        )
        index, n_sums = cgutils.intp_t, TILE // LANES
        sums = [cgutils.alloca_once_value(builder, _SUMS(None)) for _ in range(n_sums)]
        with cgutils.for_range(builder, builder.lshr(inputs.nitems, index(1))) as loop:
            two = ir.VectorType(ir.IntType(16), 2)
            pair = builder.load(_at(builder, inputs.data, two, loop.index), align=2)
            pair = shuffle(builder, pair, LANES * [0, 1])
            for n, total in enumerate(sums):
                place = builder.add(builder.mul(loop.index, index(n_sums)), index(n))
                some = builder.load(_at(builder, codes.data, _CODES, place), align=1)
                more = _pair_sums(builder, some, pair)
                builder.store(builder.add(builder.load(total), more), total)
        for n, total in enumerate(sums):
            place = _at(builder, outputs.data, MACHINE_VECTOR, index(n))
            counts = builder.sitofp(builder.load(total), MACHINE_VECTOR)
            more = builder.fmul(counts, as_vector(builder, arguments[2]))
            builder.store(builder.fadd(builder.load(place, align=4), more), place, align=4)

    return types.void(codes, inputs, types.float32, outputs), generate
