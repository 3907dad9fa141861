"""Eight float32 in a register, for kernels whose loops are too short for LLVM's own vectoriser.

It would begin each loop with overlap checks and end it with a scalar tail. Vectors add, subtract,
multiply and divide, with one another and with a float32. They are read from and written to
C-contiguous matrices, without a bounds check.
"""

import operator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 8  # LLVM splits a vector in two for NEON

MACHINE_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _Vector(types.Type):
    pass


VECTOR = _Vector("robaudio_vector")
register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, MACHINE_VECTOR))


def vector_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind = signature.args[0]
    matrix = context.make_array(kind)(context, builder, arguments[0])
    element = cgutils.get_item_pointer(context, builder, kind, matrix, arguments[1:3])
    return builder.bitcast(element, MACHINE_VECTOR.as_pointer())


def is_matrix(kind: Any) -> bool:
    return (kind.dtype, kind.ndim, kind.layout) == (types.float32, 2, "C")


def shuffle(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), len(lanes))(lanes))


def as_vector(builder: Any, value: Any) -> Any:
    if value.type == MACHINE_VECTOR:
        return value
    first = builder.insert_element(MACHINE_VECTOR(None), value, ir.IntType(32)(0))
    return shuffle(builder, first, [0] * LANES)


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(vector_address(context, builder, signature, arguments), align=4)

    return (VECTOR(matrix, types.intp, types.intp), generate) if is_matrix(matrix) else None


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[3], vector_address(context, builder, signature, arguments), align=4)

    signature = types.void(matrix, types.intp, types.intp, VECTOR)
    return (signature, generate) if is_matrix(matrix) else None


@intrinsic
def spread(_: Any, value: Any) -> Any:
    """One number in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return as_vector(builder, arguments[0])

    return VECTOR(types.float32), generate


def _larger(builder: Any, value: Any, floor: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", value, floor), value, floor)


def _reduction(combine: Any) -> Any:
    @intrinsic
    def reduce(_: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            lanes = arguments[0]
            for distance in 4, 2, 1:
                partners = [lane ^ distance for lane in range(LANES)]
                lanes = combine(builder, lanes, shuffle(builder, lanes, partners))
            return builder.extract_element(lanes, ir.IntType(32)(0))

        return types.float32(VECTOR), generate

    return reduce


total, largest = _reduction(ir.IRBuilder.fadd), _reduction(_larger)  # of the lanes


@intrinsic
def root(_: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        prototype = ir.FunctionType(MACHINE_VECTOR, [MACHINE_VECTOR])
        name = f"llvm.sqrt.v{LANES}f32"
        return builder.call(
            cgutils.get_or_insert_function(builder.module, prototype, name), arguments
        )

    return VECTOR(VECTOR), generate


@intrinsic
def at_least(_: Any, vector: Any, least: Any) -> Any:
    """The larger in each lane; `least` where the vector is NaN."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _larger(builder, *(as_vector(builder, argument) for argument in arguments))

    return (VECTOR(VECTOR, least), generate) if least in (VECTOR, types.float32) else None


def define_operator(name: str, operands: list[tuple[Any, Any]], result: Any, build: Any) -> None:
    """Give `operator.name` and its in-place form to these types; build(builder, left, right)."""
    for symbol in getattr(operator, name), getattr(operator, f"i{name}"):
        for left, right in operands:
            lower_builtin(symbol, left, right)(lambda _, builder, __, pair: build(builder, *pair))
        type_callable(symbol)(lambda _: lambda a, b: result if (a, b) in operands else None)


def lanewise(instruction: str) -> Any:
    return lambda builder, left, right: getattr(builder, instruction)(
        as_vector(builder, left), as_vector(builder, right), flags=["contract"]
    )


_OPERANDS = [(VECTOR, VECTOR), (VECTOR, types.float32), (types.float32, VECTOR)]
for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    define_operator(_name, _OPERANDS, VECTOR, lanewise(_instruction))
