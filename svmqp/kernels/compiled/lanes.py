"""A vector of float64 lanes for Numba, which LLVM keeps in the processor's vector registers.

``Lanes`` values support ``+ - *``, ``min`` and ``max``, among themselves and with scalars.
Spelling the vectors out keeps accumulators in registers, which the auto-vectoriser will not do.
Loops outside this package take the decorators from here too.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from svmqp.kernels.compiled.decorators import compiled, inlined, summing
from svmqp.kernels.compiled.target import VECTOR_BYTES

__all__ = [
    "WIDTH",
    "compiled",
    "inlined",
    "largest",
    "load",
    "splat",
    "store",
    "summing",
    "total",
    "where_greater",
]

WIDTH = 32 if VECTOR_BYTES == 64 else 8
"""Lanes in a vector: four registers with AVX-512, so that their latencies overlap."""

_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_LANES = _LanesType()
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _operation(emit: Callable[..., Any], result: Any = _LANES) -> Any:
    """An intrinsic from ``emit(builder, *operands)``, which is given every operand as a vector."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = []
        for value, kind in zip(values, signature.args, strict=True):
            if kind != _LANES:
                scalar = context.cast(builder, value, kind, types.float64)
                first = builder.insert_element(_VECTOR(None), scalar, ir.IntType(32)(0))
                zeros = ir.VectorType(ir.IntType(32), WIDTH)(None)
                value = builder.shuffle_vector(first, first, zeros)
            operands.append(value)
        return emit(builder, *operands)

    typings = {
        1: lambda context, a: (result(a), generate),
        2: lambda context, a, b: (result(a, b), generate),
        4: lambda context, a, b, c, d: (result(a, b, c, d), generate),
    }
    return intrinsic(typings[emit.__code__.co_argcount - 1])


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    return builder.bitcast(builder.gep(array.data, [values[1]]), _VECTOR.as_pointer())


def _load(_: Any, array: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=8)

    return _LANES(array, types.intp), generate


def _store(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=8)

    return types.void(array, types.intp, _LANES), generate


def _reduce(builder: Any, name: str, *operands: Any) -> Any:
    kind = ir.FunctionType(ir.DoubleType(), [operand.type for operand in operands])
    name = f"llvm.vector.reduce.{name}.v{WIDTH}f64"
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.call(function, operands, fastmath=("reassoc", "nnan"))


def _choose(builder: Any, a: Any, b: Any, if_greater: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), if_greater, otherwise)


load = intrinsic(_load)
"""``load(array, offset)``: the ``WIDTH`` values from a flat offset on. Bounds are not checked."""
store = intrinsic(_store)
"""``store(array, offset, lanes)``: the reverse of ``load``."""
splat = _operation(lambda builder, a: a)
"""``splat(scalar)``: the same value in every lane."""
where_greater = _operation(_choose)
"""``where_greater(a, b, x, y)``: ``x`` in the lanes where ``a > b``, and ``y`` in the others."""
total = _operation(lambda b, a: _reduce(b, "fadd", ir.DoubleType()(0.0), a), types.float64)
"""``total(lanes)``: the sum of the lanes."""
largest = _operation(lambda builder, a: _reduce(builder, "fmax", a), types.float64)
"""``largest(lanes)``: the greatest lane."""


def _define(symbol: Any, emit: Callable[[Any, Any, Any], Any]) -> None:
    operation = _operation(emit)

    def implement(a, b):  # type: ignore[no-untyped-def]  # Numba compares the signatures.
        return (lambda a, b: operation(a, b)) if _LANES in (a, b) else None

    overload(symbol, jit_options={"forceinline": True})(implement)


_define(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=("contract",)))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=("contract",)))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=("contract",)))
_define(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
_define(max, lambda builder, a, b: _choose(builder, a, b, a, b))
_define(min, lambda builder, a, b: _choose(builder, a, b, b, a))
