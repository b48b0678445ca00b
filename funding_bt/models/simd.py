"""`LANES` floats as one value in compiled code, so that a routine fits that many windows at once.

numba vectorises simple loops itself, but cannot keep a vector in a register from one pass of a loop
to the next. Lanes take +, −, * and /. No lane ever sees another, so a window's result does not
depend on its companions.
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

LANES = 8

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_LANES = _LanesType("lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


@compiled
def lane_rows(count: int) -> Floats:
    """Zeros of shape (count, LANES). Rows start on cache lines, which halves the cost of a load."""
    spare = np.zeros((count + 1) * LANES)
    first = (LANES - np.int64(spare.ctypes.data) // 8 % LANES) % LANES
    return spare[first : first + count * LANES].reshape(count, LANES)


def _row(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    first = builder.mul(arguments[1], arguments[1].type(LANES if signature.args[0].ndim > 1 else 1))
    return builder.bitcast(builder.gep(data, [first]), _VECTOR.as_pointer())


def _load(_: Any, rows: Any, index: Any) -> Any:
    return _LANES(rows, types.intp), lambda *call: call[1].load(_row(*call), align=8)


def _store(_: Any, rows: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _row(context, builder, signature, arguments), align=8)

    return types.void(rows, types.intp, _LANES), emit


def _spread(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(ir.Undefined), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return _LANES(types.float64), emit


def _root(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind, name = ir.FunctionType(_VECTOR, [_VECTOR]), f"llvm.sqrt.v{LANES}f64"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)

    return _LANES(_LANES), emit


def _differ(_: Any, left: Any, right: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("!=", *arguments), ir.IntType(LANES))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(_LANES, _LANES), emit


def _if_greater(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments[:2]), *arguments[2:])

    return _LANES(*[_LANES] * 4), emit


def _define(instruction: str, *operations: Any) -> None:
    def typed(_: Any) -> Any:
        return lambda left, right: _LANES if left == right == _LANES else None

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments, flags=["contract"])

    for operation in operations:
        type_callable(operation)(typed)
        lower_builtin(operation, _LanesType, _LanesType)(emit)


load = intrinsic(_load)  # load(array, index): a row, or of a flat array the next `LANES` values
store = intrinsic(_store)  # store(rows, index, value)
spread = intrinsic(_spread)  # one number in every lane
root = intrinsic(_root)
differ = intrinsic(_differ)  # in any lane
if_greater = intrinsic(_if_greater)  # lane by lane: `then` if left > right, else `otherwise`

_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul, operator.imul)
_define("fdiv", operator.truediv)
