"""SIMD vectors for compiled code, so that it can fit several windows, or run many paths, at once.

numba vectorises simple loops itself, but cannot keep a vector in a register from one pass of a loop
to the next. Vectors take +, −, *, /, min and max. No slot of a vector ever sees another, so a
window's result does not depend on which others are fitted with it.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

VECTOR_SIZE = 8  # of float64
SINGLES_VECTOR_SIZE = 32  # of float32

_CACHE_LINE = 64  # bytes


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, element: ir.Type, size: int) -> None:
        super().__init__(f"vector({element}, {size})")
        self.ir = ir.VectorType(element, size)


_DOUBLES = _VectorType(ir.DoubleType(), VECTOR_SIZE)
_SINGLES = _VectorType(ir.FloatType(), SINGLES_VECTOR_SIZE)
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.ir))


def zero_vectors(count: int, dtype: type[Any] = np.float64) -> NDArray[Any]:
    """Allocate rows of zeros that start on cache lines, which halves the cost of a load."""
    size = SINGLES_VECTOR_SIZE if dtype is np.float32 else VECTOR_SIZE
    spare = np.zeros((count + 1) * size, dtype)
    first = -spare.__array_interface__["data"][0] % _CACHE_LINE // spare.itemsize
    return spare[first : first + count * size].reshape(count, size)


def _vector_of(element: Any) -> _VectorType:
    return _SINGLES if element == types.float32 else _DOUBLES


def _row(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    # Code that is vectorised by hand gains nothing from LLVM's unrolling, which is slow to compile.
    builder.function.attributes.add("optsize")
    rows = signature.args[0]
    data, vector = (
        context.make_array(rows)(context, builder, arguments[0]).data,
        _vector_of(rows.dtype),
    )
    first = builder.mul(arguments[1], arguments[1].type(vector.ir.count if rows.ndim > 1 else 1))
    return builder.bitcast(builder.gep(data, [first]), vector.ir.as_pointer())


def _load(_: Any, rows: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_row(context, builder, signature, arguments), align=4)

    return _vector_of(rows.dtype)(rows, types.intp), emit


def _store(_: Any, rows: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _row(context, builder, signature, arguments), align=4)

    return types.void(rows, types.intp, _vector_of(rows.dtype)), emit


def _repeat(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    vector, index = signature.return_type.ir, ir.IntType(32)
    first = builder.insert_element(vector(ir.Undefined), arguments[0], index(0))
    return builder.shuffle_vector(first, first, ir.VectorType(index, vector.count)(None))


def _broadcast(_: Any, value: Any) -> Any:
    return _DOUBLES(types.float64), _repeat


def _broadcast_single(_: Any, value: Any) -> Any:
    return _SINGLES(types.float32), _repeat


def _sqrt(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind, name = ir.FunctionType(_DOUBLES.ir, [_DOUBLES.ir]), f"llvm.sqrt.v{VECTOR_SIZE}f64"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)

    return _DOUBLES(_DOUBLES), emit


def _differ(_: Any, left: Any, right: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("!=", *arguments), ir.IntType(VECTOR_SIZE))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(_DOUBLES, _DOUBLES), emit


def _if_greater(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments[:2]), *arguments[2:])

    return _DOUBLES(*[_DOUBLES] * 4), emit


def _define(instruction: str, *operations: Any) -> None:
    """Give vectors some operations, by an LLVM instruction, or a comparison that picks one side."""

    def typed(_: Any) -> Any:
        return lambda a, b: a if a == b and isinstance(a, _VectorType) else None

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if instruction in "<>":
            return builder.select(builder.fcmp_ordered(instruction, *arguments), *arguments)
        return getattr(builder, instruction)(*arguments, flags=["contract"])

    for operation in operations:
        type_callable(operation)(typed)
        lower_builtin(operation, _VectorType, _VectorType)(emit)


load = intrinsic(_load)  # load(array, index): a row, or of a flat array the values from there on
store = intrinsic(_store)  # store(rows, index, value)
broadcast = intrinsic(_broadcast)  # one number in every slot
broadcast_single = intrinsic(_broadcast_single)
sqrt = intrinsic(_sqrt)
differ = intrinsic(_differ)  # in any slot
if_greater = intrinsic(_if_greater)  # slot by slot: `then` if left > right, else `otherwise`

_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul, operator.imul)
_define("fdiv", operator.truediv)
_define("<", min)
_define(">", max)
