"""The intrinsics that `compiled.vectors` declares."""

import operator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from robaudio.compiled.vectors import LANES, WIDE_LANES


class _Vector(types.Type):
    def __init__(self, name: str, lanes: int) -> None:
        super().__init__(name)
        self.lanes = lanes


def _machine_type(kind: _Vector) -> Any:
    return ir.VectorType(ir.FloatType(), kind.lanes)


VECTOR, _WIDE = _Vector("robaudio_vector", LANES), _Vector("robaudio_wide_vector", int(WIDE_LANES))
MACHINE_VECTOR = _machine_type(VECTOR)
register_model(_Vector)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, _machine_type(kind))
)


def vector_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind = signature.args[0]
    matrix = context.make_array(kind)(context, builder, arguments[0])
    element = cgutils.get_item_pointer(context, builder, kind, matrix, arguments[1:3])
    return builder.bitcast(element, MACHINE_VECTOR.as_pointer())


def is_matrix(kind: Any) -> bool:
    return (kind.dtype, kind.ndim, kind.layout) == (types.float32, 2, "C")


def shuffle(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), len(lanes))(lanes))


def as_vector(builder: Any, value: Any, lanes: int = LANES) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    first = builder.insert_element(MACHINE_VECTOR(None), value, ir.IntType(32)(0))
    return shuffle(builder, first, [0] * lanes)


def _loader(kind: _Vector) -> Any:
    @intrinsic
    def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            address = vector_address(context, builder, signature, arguments)
            return builder.load(builder.bitcast(address, _machine_type(kind).as_pointer()), align=4)

        return (kind(matrix, types.intp, types.intp), generate) if is_matrix(matrix) else None

    return load


load, load_wide = _loader(VECTOR), _loader(_WIDE)


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = vector_address(context, builder, signature, arguments)
        builder.store(arguments[3], builder.bitcast(address, arguments[3].type.as_pointer()), 4)

    signature = types.void(matrix, types.intp, types.intp, vector)
    return (signature, generate) if is_matrix(matrix) and isinstance(vector, _Vector) else None


@intrinsic
def spread(_: Any, value: Any) -> Any:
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


total, largest = _reduction(ir.IRBuilder.fadd), _reduction(_larger)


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
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _larger(builder, *(as_vector(builder, argument) for argument in arguments))

    return (VECTOR(VECTOR, least), generate) if least in (VECTOR, types.float32) else None


def define_operator(name: str, operands: list[tuple[Any, Any]], result: Any, build: Any) -> None:
    """Give `operator.name` and its in-place form to these types; build(builder, left, right)."""
    for symbol in getattr(operator, name), getattr(operator, f"i{name}"):
        for left, right in operands:
            lower_builtin(symbol, left, right)(lambda _, builder, __, pair: build(builder, *pair))
        type_callable(symbol)(lambda _: lambda a, b: result if (a, b) in operands else None)


def lanewise(instruction: str, lanes: int = LANES) -> Any:
    return lambda builder, left, right: getattr(builder, instruction)(
        as_vector(builder, left, lanes), as_vector(builder, right, lanes), flags=["contract"]
    )


_OPERANDS = [(VECTOR, VECTOR), (VECTOR, types.float32), (types.float32, VECTOR)]
for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    define_operator(_name, _OPERANDS, VECTOR, lanewise(_instruction))
define_operator("add", [(_WIDE, _WIDE)], _WIDE, lanewise("fadd", _WIDE.lanes))
define_operator("mul", [(types.float32, _WIDE)], _WIDE, lanewise("fmul", _WIDE.lanes))
