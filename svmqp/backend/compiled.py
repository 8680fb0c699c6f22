"""What a backend written in Numba imports. Importing this loads the compiler."""

from svmqp.kernels.compiled.lanes import (
    WIDTH,
    compiled,
    inlined,
    largest,
    load,
    splat,
    store,
    summing,
    where_greater,
)
from svmqp.kernels.compiled.row_source import hessian_row
from svmqp.kernels.compiled.stack_loops import add_products
from svmqp.rows.lazy_hessian import hessian_rows

__all__ = [
    "WIDTH",
    "add_products",
    "compiled",
    "hessian_row",
    "hessian_rows",
    "inlined",
    "largest",
    "load",
    "splat",
    "store",
    "summing",
    "where_greater",
]
