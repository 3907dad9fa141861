"""Small matrix products for the hop loop, where a BLAS call could take a lock or wake threads."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, register_jitable

from robaudio.compiled.arithmetic import single
from robaudio.compiled.jit import inline
from robaudio.compiled.structs import Floats, Shorts

_WIDTH = 8  # floats in a vector; LLVM splits it in two for NEON
_TILE_ROWS = 4


@register_jitable
def _tile_columns(columns: int) -> int:
    return 24 if columns % 24 == 0 else 16


@intrinsic
def _add_tile(_: Any, inputs: Any, weights: Any, outputs: Any, row: Any, column: Any) -> Any:
    """Add one tile of inputs @ weights to outputs, keeping its sums in registers."""
    depth, columns = weights.shape
    vectors = _tile_columns(columns) // _WIDTH

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        x, w, y = (
            context.make_array(kind)(context, builder, value).data
            for kind, value in zip(signature.args[:3], arguments[:3], strict=True)
        )
        first_row, first_column = arguments[3:]
        index, vector = first_row.type, ir.VectorType(ir.FloatType(), _WIDTH)

        def element(matrix: Any, width: int, i: Any, j: Any) -> Any:
            return builder.gep(matrix, [builder.add(builder.mul(i, index(width)), j)])

        def vector_at(matrix: Any, i: Any, v: int) -> Any:
            j = builder.add(first_column, index(v * _WIDTH))
            return builder.bitcast(element(matrix, columns, i, j), vector.as_pointer())

        rows = [builder.add(first_row, index(r)) for r in range(_TILE_ROWS)]
        targets = [[vector_at(y, i, v) for v in range(vectors)] for i in rows]
        sums = [
            [cgutils.alloca_once_value(builder, builder.load(p, align=4)) for p in line]
            for line in targets
        ]
        first_lane = ir.Constant(ir.VectorType(ir.IntType(32), _WIDTH), None)
        with cgutils.for_range(builder, index(depth)) as loop:
            taps = [builder.load(vector_at(w, loop.index, v), align=4) for v in range(vectors)]
            for i, line in zip(rows, sums, strict=True):
                value = builder.load(element(x, depth, i, loop.index))
                spread = builder.insert_element(vector(ir.Undefined), value, ir.IntType(32)(0))
                spread = builder.shuffle_vector(spread, spread, first_lane)
                for tap, total in zip(taps, line, strict=True):
                    product = builder.fmul(spread, tap, flags=["contract"])
                    builder.store(
                        builder.fadd(builder.load(total), product, flags=["contract"]), total
                    )
        for target, total in zip(sum(targets, []), sum(sums, []), strict=True):  # noqa: RUF017
            builder.store(builder.load(total), target, align=4)

    return types.void(inputs, weights, outputs, types.int64, types.int64), generate


@inline
def add_product(inputs: Floats, weights: Floats, outputs: Floats) -> None:
    """outputs (rows, n) += inputs (rows, k) @ weights (k, n), all contiguous.

    `weights` is a struct's field; rows is a multiple of 4, and n of 16 or 24.
    """
    columns = weights.shape[1]
    for column in range(0, columns, _tile_columns(columns)):
        for row in range(0, outputs.shape[0], _TILE_ROWS):
            _add_tile(inputs, weights, outputs, row, column)


@inline
def add_vector_product(inputs: Floats, weights: Shorts, step: float, outputs: Floats) -> None:
    """outputs (n) += step · inputs (k) @ weights (k, n); k is a multiple of 4.

    Each weight is used once, so fetching it is the whole cost: 16 bits halve that.
    """
    for group in range(weights.shape[0] // 4):
        k = 4 * group
        a, b = step * inputs[k], step * inputs[k + 1]
        c, d = step * inputs[k + 2], step * inputs[k + 3]
        for n in range(weights.shape[1]):
            first = a * single(weights[k, n]) + b * single(weights[k + 1, n])
            outputs[n] += first + c * single(weights[k + 2, n]) + d * single(weights[k + 3, n])
