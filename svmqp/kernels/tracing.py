"""Record the arithmetic that a NumPy function of arrays does, so that it can be compiled."""

from collections.abc import Callable, Iterable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

Step = tuple[str, tuple[int, ...]]
"""An operation and the numbers of the earlier steps that it takes."""

_COMPARISONS = {"greater", "greater_equal", "less", "less_equal", "equal"}
_RECORDED = {"add", "subtract", "multiply", "divide", "negative", "absolute", "maximum", "minimum"}
_RECORDED |= {"sqrt", "exp", "log", *_COMPARISONS}


class Trace(NamedTuple):
    """A function as steps, of which the last is its result.

    Each ``"argument"`` step takes the next argument, and each ``"constant"`` the next constant.
    The steps do not depend on the constants, so one compilation serves every value of γ.
    """

    steps: tuple[Step, ...]
    constants: tuple[float, ...]

    def evaluate(self, library: Any, arguments: Iterable[Any], constants: Iterable[Any]) -> Any:
        """Run the steps, with the functions of their names in ``library``."""
        sources = {"argument": iter(arguments), "constant": iter(constants)}
        values: list[Any] = []
        for operation, numbers in self.steps:
            if operation in sources:
                values.append(next(sources[operation]))
            else:
                values.append(getattr(library, operation)(*(values[at] for at in numbers)))
        return values[-1]


def trace(function: Callable[..., Any], arguments: int) -> Trace | None:
    """The steps of an elementwise function, or None if it does anything else."""
    tape = _Tape()
    try:
        result = function(*(tape.record("argument") for _ in range(arguments)))
        last = tape.number(result)
    except Exception:  # It will run on real arrays, and raise there if the fault is its own.
        return None
    return Trace(tuple(tape.steps[: last + 1]), tuple(tape.constants))


def whole_power(base: Any, exponent: int) -> Any:
    """``base ** exponent`` for an exponent of at least 1, many times faster than NumPy's."""
    power = base
    for bit in f"{exponent:b}"[1:]:
        power = power * power
        if bit == "1":
            power = power * base
    return power


class _Tape:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.constants: list[float] = []

    def record(self, operation: str, *operands: Any) -> "_Symbol":
        self.steps.append((operation, tuple(map(self.number, operands))))
        return _Symbol(self, len(self.steps) - 1)

    def number(self, operand: Any) -> int:
        if isinstance(operand, _Symbol):
            return operand.step
        if np.ndim(operand):
            raise TypeError("only single numbers can be compiled")
        self.constants.append(float(operand))
        return self.record("constant").step


class _Symbol(NDArrayOperatorsMixin):
    """Stands in for an array, and writes what is done to it on a tape."""

    def __init__(self, tape: _Tape, step: int) -> None:
        self.tape, self.step = tape, step

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        (target,), name = options.pop("out", (None,)), ufunc.__name__
        if method != "__call__" or options or not (name in _RECORDED or name in _REWRITTEN):
            return NotImplemented
        result = _REWRITTEN[name](*operands) if name in _REWRITTEN else None
        if result is None:
            result = self.tape.record(name, *operands)
        if target is None:
            return _Symbol(self.tape, result.step)
        target.step = result.step
        return target

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function is np.where and self.tape.steps[self.tape.number(args[0])][0] in _COMPARISONS:
            return self.tape.record("where", *args)
        return NotImplemented

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise TypeError("a traced argument has no entries")

    def __bool__(self) -> bool:
        raise TypeError("a traced argument has no entries")


def _power(base: Any, exponent: Any) -> Any:
    if not isinstance(exponent, Real):
        return np.exp(exponent * np.log(base))
    power = float(exponent)
    if power < 0 and (2 * power).is_integer():
        return 1 / _power(base, -power)
    if power.is_integer():
        return whole_power(base, int(power)) if power else 0 * base + 1
    return np.sqrt(base) if power == 0.5 else np.exp(power * np.log(base))


_REWRITTEN: dict[str, Callable[..., Any]] = {
    "power": _power,
    "positive": lambda value: value,
    "square": lambda value: value * value,
    "reciprocal": lambda value: 1 / value,
    "divide": lambda value, by: value * (1 / float(by)) if isinstance(by, Real) else None,
}
