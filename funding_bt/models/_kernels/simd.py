"""SIMD vectors for compiled code, so that a routine can fit several windows at once.

numba vectorises simple loops itself, but cannot keep a vector in a register from one pass of a loop
to the next. Vectors take +, −, * and /. No slot of a vector ever sees another, so a window's result
does not depend on which others are fitted with it.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from funding_bt.arrays import Floats
from funding_bt.compiling import compiled

VECTOR_SIZE = 8

_IR_VECTOR = ir.VectorType(ir.DoubleType(), VECTOR_SIZE)


class _VectorType(types.Type):  # type: ignore[misc]
    pass


_VECTOR = _VectorType("vector")
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _IR_VECTOR))


@compiled
def zero_vectors(count: int) -> Floats:
    """Allocate rows of zeros that start on cache lines, which halves the cost of a load."""
    spare = np.zeros((count + 1) * VECTOR_SIZE)
    first = (VECTOR_SIZE - np.int64(spare.ctypes.data) // 8 % VECTOR_SIZE) % VECTOR_SIZE
    return spare[first : first + count * VECTOR_SIZE].reshape(count, VECTOR_SIZE)


def _row(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    first = builder.mul(
        arguments[1], arguments[1].type(VECTOR_SIZE if signature.args[0].ndim > 1 else 1)
    )
    return builder.bitcast(builder.gep(data, [first]), _IR_VECTOR.as_pointer())


def _load(_: Any, rows: Any, index: Any) -> Any:
    return _VECTOR(rows, types.intp), lambda *call: call[1].load(_row(*call), align=8)


def _store(_: Any, rows: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _row(context, builder, signature, arguments), align=8)

    return types.void(rows, types.intp, _VECTOR), emit


def _broadcast(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_IR_VECTOR(ir.Undefined), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(
            first, first, ir.VectorType(ir.IntType(32), VECTOR_SIZE)(None)
        )

    return _VECTOR(types.float64), emit


def _sqrt(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind, name = ir.FunctionType(_IR_VECTOR, [_IR_VECTOR]), f"llvm.sqrt.v{VECTOR_SIZE}f64"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)

    return _VECTOR(_VECTOR), emit


def _differ(_: Any, left: Any, right: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("!=", *arguments), ir.IntType(VECTOR_SIZE))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(_VECTOR, _VECTOR), emit


def _if_greater(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments[:2]), *arguments[2:])

    return _VECTOR(*[_VECTOR] * 4), emit


def _define(instruction: str, *operations: Any) -> None:
    def typed(_: Any) -> Any:
        return lambda left, right: _VECTOR if left == right == _VECTOR else None

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments, flags=["contract"])

    for operation in operations:
        type_callable(operation)(typed)
        lower_builtin(operation, _VectorType, _VectorType)(emit)


load = intrinsic(
    _load
)  # load(array, index): a row, or of a flat array the next `VECTOR_SIZE` values
store = intrinsic(_store)  # store(rows, index, value)
broadcast = intrinsic(_broadcast)  # one number in every slot
sqrt = intrinsic(_sqrt)
differ = intrinsic(_differ)  # in any slot
if_greater = intrinsic(_if_greater)  # slot by slot: `then` if left > right, else `otherwise`

_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul, operator.imul)
_define("fdiv", operator.truediv)
