"""The intrinsics that `compiled.complex_vectors` declares."""

from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic, make_attribute_wrapper, models, register_model
from numba.np.arrayobj import populate_array

from robaudio.compiled.compiler.vectors import (
    MACHINE_VECTOR,
    VECTOR,
    as_vector,
    define_operator,
    is_matrix,
    lanewise,
    shuffle,
    vector_address,
)
from robaudio.compiled.complex_vectors import PAIRED_LANES
from robaudio.compiled.vectors import LANES

_PARTS = ir.LiteralStructType([MACHINE_VECTOR, MACHINE_VECTOR])
_INTERLEAVED = ir.VectorType(ir.FloatType(), PAIRED_LANES)
_add, _subtract, _multiply = map(lanewise, ("fadd", "fsub", "fmul"))


class _ComplexVector(types.Type):
    pass


_COMPLEX = _ComplexVector("robaudio_complex_vector")
register_model(_ComplexVector)(
    lambda manager, kind: models.StructModel(manager, kind, [("real", VECTOR), ("imag", VECTOR)])
)
make_attribute_wrapper(_ComplexVector, "real", "real")
make_attribute_wrapper(_ComplexVector, "imag", "imag")


def _join(builder: Any, real: Any, imag: Any) -> Any:
    return builder.insert_value(builder.insert_value(_PARTS(None), real, 0), imag, 1)


def _split(builder: Any, value: Any) -> list[Any]:
    return [builder.extract_value(value, part) for part in range(2)]


def _partwise(operation: Any) -> Any:
    def build(builder: Any, left: Any, right: Any) -> Any:
        rights = _split(builder, right) if right.type == _PARTS else [right, right]
        parts = zip(_split(builder, left), rights, strict=True)
        return _join(builder, *(operation(builder, a, b) for a, b in parts))

    return build


def _product(builder: Any, left: Any, right: Any) -> Any:
    (a, b), (c, d) = _split(builder, left), _split(builder, right)
    real = _subtract(builder, _multiply(builder, a, c), _multiply(builder, b, d))
    return _join(builder, real, _add(builder, _multiply(builder, a, d), _multiply(builder, b, c)))


define_operator("add", [(_COMPLEX, _COMPLEX)], _COMPLEX, _partwise(_add))
define_operator("sub", [(_COMPLEX, _COMPLEX)], _COMPLEX, _partwise(_subtract))
define_operator("mul", [(_COMPLEX, _COMPLEX)], _COMPLEX, _product)
define_operator(
    "mul", [(_COMPLEX, VECTOR), (_COMPLEX, types.float32)], _COMPLEX, _partwise(_multiply)
)


@intrinsic
def complex_of(_: Any, real: Any, imag: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _join(builder, *(as_vector(builder, part) for part in arguments))

    return (_COMPLEX(real, imag), generate) if {real, imag} <= {VECTOR, types.float32} else None


@intrinsic
def conj(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        real, imag = _split(builder, arguments[0])
        return _join(builder, real, builder.fneg(imag))

    return _COMPLEX(_COMPLEX), generate


def _row_address(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    start = vector_address(context, builder, signature, [*arguments[:2], ir.IntType(64)(0)])
    return [start, builder.gep(start, [ir.IntType(64)(1)])]


@intrinsic
def get(_: Any, matrix: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        parts = _row_address(context, builder, signature, arguments)
        return _join(builder, *(builder.load(part, align=4) for part in parts))

    return (_COMPLEX(matrix, types.intp), generate) if is_matrix(matrix) else None


@intrinsic
def put(_: Any, matrix: Any, row: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        places = _row_address(context, builder, signature, arguments)
        for part, place in zip(_split(builder, arguments[2]), places, strict=True):
            builder.store(part, place, align=4)

    return (types.void(matrix, types.intp, _COMPLEX), generate) if is_matrix(matrix) else None


def _group_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind = signature.args[0]
    data = context.make_array(kind)(context, builder, arguments[0]).data
    whole = _INTERLEAVED if kind.dtype == types.complex64 else MACHINE_VECTOR
    return builder.gep(builder.bitcast(data, whole.as_pointer()), [arguments[1]])


def _group_type(kind: Any) -> Any:
    groups = {types.float32: VECTOR, types.complex64: _COMPLEX}
    return groups.get(kind.dtype) if (kind.ndim, kind.layout) == (1, "C") else None


@intrinsic
def get_group(_: Any, values: Any, group: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        loaded = builder.load(_group_address(context, builder, signature, arguments), align=4)
        if signature.return_type == VECTOR:
            return loaded
        lanes = list(range(PAIRED_LANES))
        return _join(builder, *(shuffle(builder, loaded, lanes[part::2]) for part in range(2)))

    return (kind(values, types.intp), generate) if (kind := _group_type(values)) else None


@intrinsic
def put_group(_: Any, values: Any, group: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        value = arguments[2]
        if signature.args[2] == _COMPLEX:
            lanes = [n // 2 + n % 2 * LANES for n in range(PAIRED_LANES)]
            order = ir.VectorType(ir.IntType(32), PAIRED_LANES)(lanes)
            value = builder.shuffle_vector(*_split(builder, value), order)
        builder.store(value, _group_address(context, builder, signature, arguments), align=4)

    fits = _group_type(values) == vector
    return (types.void(values, types.intp, vector), generate) if fits else None


def picker(lanes: tuple[int, ...]) -> Any:
    order = ir.VectorType(ir.IntType(32), LANES)(list(lanes))

    def pick_part(builder: Any, first: Any, second: Any) -> Any:
        return builder.shuffle_vector(first, second, order)

    @intrinsic
    def pick(_: Any, first: Any, second: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return _partwise(pick_part)(builder, *arguments)

        return _COMPLEX(_COMPLEX, _COMPLEX), generate

    return pick


@intrinsic
def as_complex(_: Any, values: Any) -> Any:
    kind = types.Array(types.complex64, 1, "C")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        reals = context.make_array(values)(context, builder, arguments[0])
        pairs, size = context.make_array(kind)(context, builder), ir.IntType(64)
        data, count = (
            builder.bitcast(reals.data, pairs.data.type),
            builder.lshr(reals.nitems, size(1)),
        )
        populate_array(pairs, data, [count], [size(8)], itemsize=8, meminfo=None)
        return pairs._getvalue()

    return (kind(values), generate) if _group_type(values) == VECTOR else None
