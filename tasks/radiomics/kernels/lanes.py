"""Sixteen numbers that a kernel treats as one, so that all 13 directions share each instruction.

Texture features are the same formula over one matrix per direction. With a direction in each
lane the formula is written once, for scalars, and LLVM maps it to whatever vector unit the
processor has. A *table* is a flat int32 or float64 array of rows of `WIDTH` numbers.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

WIDTH = 16
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_INDEX = ir.IntType(32)

# numba's own annotations expect callers to pass the typing context.
intrinsic: Any = extending.intrinsic


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_LANES = _Lanes()
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def table(rows: int, dtype: type[np.int32] | type[np.float64]) -> NDArray[Any]:
    """A table of zeros whose rows start on cache lines."""
    room = np.zeros((rows + 1) * WIDTH, dtype)
    skip = -room.ctypes.data % 64 // room.itemsize
    return room[skip : skip + rows * WIDTH]


def _spread(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _LANES:
        return value
    number = context.cast(builder, value, kind, types.float64)
    first = builder.insert_element(_VECTOR(ir.Undefined), number, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, WIDTH)(None))


def _lanewise(function: Any, arity: int, emit: Callable[..., Any]) -> None:
    """Teach `function` lanes. A plain number among its arguments stands in every lane."""

    def result(*kinds: Any) -> Any:
        return _LANES if _LANES in kinds else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_spread(context, builder, *pair) for pair in pairs))

    # numba reads the typer's parameters, so it cannot take *kinds.
    typer = (lambda a: result(a)) if arity == 1 else (lambda a, b: result(a, b))
    type_callable(function)(lambda _: typer)
    lower_builtin(function, *[_Lanes] * arity)(lower)
    if arity == 2:
        lower_builtin(function, _Lanes, types.Number)(lower)
        lower_builtin(function, types.Number, _Lanes)(lower)


def _instruction(name: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=("contract",))


def _library(name: str) -> Callable[..., Any]:
    def emit(builder: Any, a: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64")
        return builder.call(function, [a])

    return emit


def _choice(comparison: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


def _stub(name: str) -> Any:
    def only_in_kernels(*_: Any) -> Any:
        raise TypeError(f"{name} works only inside a kernel")

    return only_in_kernels


sqrt, exp, larger, smaller = (_stub(name) for name in ("sqrt", "exp", "larger", "smaller"))
_lanewise(sqrt, 1, _library("sqrt"))
_lanewise(exp, 1, _library("exp"))
_lanewise(larger, 2, _choice(">"))
_lanewise(smaller, 2, _choice("<"))
for _name, _code in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _lanewise(getattr(operator, _name), 2, _instruction(_code))
    _lanewise(getattr(operator, f"i{_name}"), 2, _instruction(_code))


@intrinsic
def each(_: Any, number: Any) -> Any:
    """`each(number)`: the number in every lane."""
    return _LANES(number), lambda context, builder, _, args: _spread(
        context, builder, args[0], number
    )


@intrinsic
def if_positive(_: Any, test: Any, then: Any, otherwise: Any) -> Any:
    """`if_positive(test, then, otherwise)`, lane by lane."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        tested, *choices = (_spread(context, builder, *pair) for pair in pairs)
        return builder.select(builder.fcmp_ordered(">", tested, _VECTOR(None)), *choices)

    return _LANES(test, then, otherwise), lower


@intrinsic
def any_positive(_: Any, lanes: Any) -> Any:
    """`any_positive(lanes)`: whether some lane is above zero."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        above = builder.fcmp_ordered(">", values[0], _VECTOR(None))
        bits = builder.bitcast(above, ir.IntType(WIDTH))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(lanes), lower


def _row(context: Any, builder: Any, kind: Any, array: Any, row: Any) -> tuple[Any, Any]:
    data = context.make_array(kind)(context, builder, array).data
    vector = ir.VectorType(context.get_value_type(kind.dtype), WIDTH)
    address = builder.gep(data, [builder.mul(row, row.type(WIDTH))])
    return builder.bitcast(address, vector.as_pointer()), vector


@intrinsic
def load(_: Any, rows: Any, row: Any) -> Any:
    """`load(table, row)`"""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, vector = _row(context, builder, rows, *values)
        stored = builder.load(address, align=4, typ=vector)
        return stored if vector == _VECTOR else builder.sitofp(stored, _VECTOR)

    return _LANES(rows, types.intp), lower


@intrinsic
def store(_: Any, rows: Any, row: Any, lanes: Any) -> Any:
    """`store(table, row, lanes)`"""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address, vector = _row(context, builder, rows, *values[:2])
        value = _spread(context, builder, values[2], lanes)
        builder.store(value if vector == _VECTOR else builder.fptosi(value, vector), address, 4)

    return types.void(rows, types.intp, lanes), lower


@intrinsic
def add(_: Any, rows: Any, row: Any, lanes: Any) -> Any:
    """`add(table, row, lanes)`: add to a row of a float64 table."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address, vector = _row(context, builder, rows, *values[:2])
        stored = builder.load(address, align=4, typ=vector)
        builder.store(_instruction("fadd")(builder, stored, values[2]), address, 4)

    return types.void(rows, types.intp, lanes), lower


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """`lowest_bit(bits)`: the place of an integer's lowest set bit."""
    return bits(bits), lambda context, builder, _, args: builder.cttz(args[0], cgutils.false_bit)


@intrinsic
def look_up(_: Any, array: Any, lanes: Any) -> Any:
    """`look_up(array, lanes)`: `array[lane]` for each lane, which holds a whole number."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        places = builder.fptosi(values[1], ir.VectorType(_INDEX, WIDTH))
        found = _VECTOR(ir.Undefined)
        for lane in map(_INDEX, range(WIDTH)):
            value = builder.load(builder.gep(data, [builder.extract_element(places, lane)]))
            found = builder.insert_element(found, value, lane)
        return found

    return _LANES(array, lanes), lower
