"""Single rows of a kernel matrix, for a solver that Numba compiles.

A row source holds the address of a compiled sweep, that of its scratch memory, and then its table.
So the solver's own code is the same for every kernel.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from svmqp.kernels.compiled.lanes import inlined

NO_ROW_SOURCE = np.zeros(0, np.int64)
"""A row source of the right type for compiled code that already has every row."""


def _compute_row(_: Any, source: Any, row: Any, out: Any, start: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        integer = ir.IntType(64)
        table = context.make_array(signature.args[0])(context, builder, values[0]).data
        entries = context.make_array(signature.args[2])(context, builder, values[2]).data
        address, scratch = (builder.load(builder.gep(table, [integer(at)])) for at in (0, 1))
        parameters = [
            builder.ptrtoint(builder.gep(table, [integer(2)]), integer),
            values[1],
            builder.add(values[1], integer(1)),
            builder.ptrtoint(builder.gep(entries, [values[3]]), integer),
            scratch,
        ]
        sweep = ir.FunctionType(ir.VoidType(), [integer] * len(parameters))
        builder.call(builder.inttoptr(address, sweep.as_pointer()), parameters)

    return types.void(source, types.int64, out, types.int64), generate


compute_row = intrinsic(_compute_row)
"""``compute_row(source, row, out, start)``: write a row of the block from ``out[start]`` on."""


@inlined
def hessian_row(hessian: Any, diagonal: Any, i: int) -> Any:
    """Where row i starts in the values, which it is first computed into if it is new."""
    values, slots, source = hessian
    size = len(diagonal)
    if slots[i] < 0:  # The last slot counts the stored rows.
        slots[i], slots[size] = slots[size], slots[size] + 1
        compute_row(source, i, values, slots[i] * size)
        values[slots[i] * size + i] = diagonal[i]
    return slots[i] * size
