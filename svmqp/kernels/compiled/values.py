"""Integers and vectors whose operators emit LLVM instructions."""

import math
from collections.abc import Sequence
from functools import cache, partialmethod
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.polynomial import Chebyshev, Polynomial
from numpy.typing import DTypeLike

INT = ir.IntType(64)
_FUSED = ("contract",)


def llvm_type(dtype: DTypeLike) -> Any:
    """LLVM's name for a NumPy type."""
    kind = np.dtype(dtype)
    if kind.kind != "f":
        return ir.IntType(8 * kind.itemsize)
    return ir.DoubleType() if kind.itemsize == 8 else ir.FloatType()


class Int:
    """A 64-bit integer."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value = builder, value

    def like(self, other: "Int | int") -> "Int":
        """Any integer as one of this function's."""
        return other if isinstance(other, Int) else Int(self.builder, INT(other))

    def __add__(self, other: "Int | int") -> "Int":
        return Int(self.builder, self.builder.add(self.value, self.like(other).value))

    def __sub__(self, other: "Int | int") -> "Int":
        return Int(self.builder, self.builder.sub(self.value, self.like(other).value))

    def __mul__(self, other: "Int | int") -> "Int":
        return Int(self.builder, self.builder.mul(self.value, self.like(other).value))

    def __floordiv__(self, other: int) -> "Int":
        return Int(self.builder, self.builder.udiv(self.value, INT(other)))

    def __lt__(self, other: "Int | int") -> Any:
        return self.builder.icmp_signed("<", self.value, self.like(other).value)

    def __gt__(self, other: "Int | int") -> Any:
        return self.like(other) < self

    def minimum(self, other: "Int | int") -> "Int":
        """The lesser of the two."""
        chosen = self.builder.select(self < other, self.value, self.like(other).value)
        return Int(self.builder, chosen)

    def maximum(self, other: "Int | int") -> "Int":
        """The greater of the two."""
        chosen = self.builder.select(self > other, self.value, self.like(other).value)
        return Int(self.builder, chosen)


class Lanes:
    """A vector of float32 or float64, with methods named after NumPy's functions."""

    def __init__(self, builder: Any, value: Any) -> None:
        self._builder, self.value, self._count = builder, value, int(value.type.count)
        self._is_double = value.type.element == ir.DoubleType()
        self._info: Any = np.finfo(np.float64 if self._is_double else np.float32)

    def like(self, other: "Lanes | float") -> "Lanes":
        """A vector unchanged, or a number in every lane of one like this."""
        if isinstance(other, Lanes):
            return other
        return self._of(self.value.type([float(other)] * self._count))

    def add(self, other: "Lanes | float") -> "Lanes":
        return self._of(self._builder.fadd(self.value, self.like(other).value, flags=_FUSED))

    def subtract(self, other: "Lanes | float") -> "Lanes":
        return self._of(self._builder.fsub(self.value, self.like(other).value, flags=_FUSED))

    def multiply(self, other: "Lanes | float") -> "Lanes":
        return self._of(self._builder.fmul(self.value, self.like(other).value, flags=_FUSED))

    def divide(self, other: "Lanes | float") -> "Lanes":
        return self._of(self._builder.fdiv(self.value, self.like(other).value))

    def negative(self) -> "Lanes":
        return self._of(self._builder.fneg(self.value))

    def absolute(self) -> "Lanes":
        return self._of(self._intrinsic("fabs", self.value.type, self.value))

    def sqrt(self) -> "Lanes":
        return self._of(self._intrinsic("sqrt", self.value.type, self.value))

    __add__, __sub__, __mul__, __truediv__, __abs__ = add, subtract, multiply, divide, absolute

    def _compare(self, other: "Lanes | float", symbol: str) -> "Lanes":
        """1 in the lanes where the comparison holds, and 0 in the others."""
        holds = self._builder.fcmp_ordered(symbol, self.value, self.like(other).value)
        return self._of(self._builder.uitofp(holds, self.value.type))

    greater, less = partialmethod(_compare, symbol=">"), partialmethod(_compare, symbol="<")
    greater_equal = partialmethod(_compare, symbol=">=")
    less_equal, equal = partialmethod(_compare, symbol="<="), partialmethod(_compare, symbol="==")

    def where(self, chosen: "Lanes | float", otherwise: "Lanes | float") -> "Lanes":
        holds = self._builder.fcmp_unordered("!=", self.value, self.like(0.0).value)
        sides = self.like(chosen).value, self.like(otherwise).value
        return self._of(self._builder.select(holds, *sides))

    def maximum(self, other: "Lanes | float") -> "Lanes":
        return Lanes.where(self.less(other), other, self)

    def minimum(self, other: "Lanes | float") -> "Lanes":
        return Lanes.where(self.greater(other), other, self)

    def exp(self) -> "Lanes":
        """To two units in the last place, with a floor that keeps out slow subnormal numbers."""
        lowest, highest = (-300.0, 709.0) if self._is_double else (-40.0, 88.0)
        x = self.maximum(lowest).minimum(highest)
        # Adding this leaves the nearest whole number, biased as an exponent, in the low bits.
        rounder = 1.5 * 2.0**self._info.nmant + self._info.maxexp - 1
        biased = x * math.log2(math.e) + rounder
        whole = biased - rounder
        if self._is_double:  # The first part of ln 2 is short enough for an exact product.
            rest = x - whole * 0.6931471803691238 - whole * 1.9082149292705877e-10
        else:
            rest = x - whole * math.log(2)
        power = self._builder.shl(biased._bits(), self._integers(self._info.nmant))
        return self._from_bits(power).multiply(
            rest._polynomial(_exp_series(11 if self._is_double else 5))
        )

    def log(self) -> "Lanes":
        """From ``x = m 2ᵉ`` with m near 1, and the series of ``2 atanh((m − 1) / (m + 1))``."""
        builder, shift = self._builder, self._integers(self._info.nmant)
        exponent = builder.ashr(builder.sub(self._bits(), self.like(0.5**0.5)._bits()), shift)
        near_one = self._from_bits(builder.sub(self._bits(), builder.shl(exponent, shift)))
        ratio = (near_one - 1.0) / (near_one + 1.0)
        series = [2 / (2 * k + 1) for k in range(11 if self._is_double else 5)]
        whole = self._of(builder.sitofp(exponent, self.value.type))
        value = whole * math.log(2) + ratio * (ratio * ratio)._polynomial(series)
        return Lanes.where(self.greater(0.0), value, self.equal(0.0).where(-np.inf, np.nan))

    def total(self) -> "Lanes":
        """The sum of the lanes, as a vector of one."""
        vector = self
        while (half := vector._count // 2) > 0:
            vector = vector._picked(range(half)) + vector._picked(range(half, 2 * half))
        return vector

    def repeated(self, count: int) -> "Lanes":
        """The first lane, ``count`` times."""
        return self._picked([0] * count)

    def astype(self, dtype: DTypeLike) -> "Lanes":
        convert = self._builder.fptrunc if self._is_double else self._builder.fpext
        return self._of(convert(self.value, ir.VectorType(llvm_type(dtype), self._count)))

    def _of(self, value: Any) -> "Lanes":
        return Lanes(self._builder, value)

    def _picked(self, lanes: Sequence[int]) -> "Lanes":
        mask = ir.VectorType(ir.IntType(32), len(lanes))(list(lanes))
        return self._of(self._builder.shuffle_vector(self.value, self.value, mask))

    def _polynomial(self, coefficients: Sequence[float]) -> "Lanes":
        value = self.like(coefficients[-1])
        for coefficient in reversed(coefficients[:-1]):
            value = value * self + coefficient
        return value

    def _integers(self, value: int) -> Any:
        return ir.VectorType(ir.IntType(self._info.bits), self._count)([value] * self._count)

    def _bits(self) -> Any:
        return self._builder.bitcast(self.value, self._integers(0).type)

    def _from_bits(self, bits: Any) -> "Lanes":
        return self._of(self._builder.bitcast(bits, self.value.type))

    def _intrinsic(self, name: str, result: Any, *operands: Any) -> Any:
        module, name = self._builder.module, f"llvm.{name}.v{self._count}f{self._info.bits}"
        kind = ir.FunctionType(result, [operand.type for operand in operands])
        return self._builder.call(
            module.globals.get(name) or ir.Function(module, kind, name), operands
        )


@cache
def _exp_series(degree: int) -> list[float]:
    """Taylor's series for ``|x| <= ln(2) / 2``, economised, which saves two terms."""
    tail = Polynomial([1 / math.factorial(k) for k in range(2, 20)])
    reach = 0.5 * math.log(2)
    fitted = tail.convert(kind=Chebyshev, domain=[-reach, reach]).truncate(degree - 1)
    return [1.0, 1.0, *fitted.convert(kind=Polynomial).coef]
