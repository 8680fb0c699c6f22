"""Numba's decorators with this project's options, and a disk cache that is never stale.

Numba keys its cache by the processor and by the one file that defines a function, but the code
also holds whatever it inlines and every constant that it reads. A digest of those is therefore
part of the function's name, and so of the names of its cache files.
"""

import hashlib
import inspect
import sys
from collections.abc import Callable, Iterator
from functools import cache
from types import ModuleType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event

_Function = TypeVar("_Function", bound=Callable[..., Any])
_PACKAGES = ("svmqp", "svmqp_backends")


def compiled(function: _Function) -> _Function:
    """Compile on first call, without the GIL, and cache on disk wherever that is writable.

    Fill arrays, and do not return them: Numba turns Ctrl-C into a ``SystemError`` while it does so.
    """
    return _cached(function, {"contract"})


def summing(function: _Function) -> _Function:
    """``compiled``, and free to reorder sums so that they vectorise."""
    return _cached(function, {"contract", "reassoc"})


def inlined(function: _Function) -> _Function:
    """Compile into each caller, so that vectors stay in registers across the call."""
    options = {"forceinline": True, "error_model": "numpy", "fastmath": {"contract"}}
    # Python never calls it, and the wrappers for that take as long to compile as a short loop.
    options |= {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(_Function, numba.njit(**options)(function))


def _cached(function: _Function, fastmath: set[str]) -> _Function:
    function.__qualname__ += "_" + _digest(sys.modules[function.__module__])
    options = {"nogil": True, "error_model": "numpy", "fastmath": fastmath}
    options["no_cfunc_wrapper"] = True
    try:
        dispatcher = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # Numba found no folder that it may write to.
        dispatcher = numba.njit(**options)(function)
    _NOTICE.dispatchers.add(dispatcher)
    return cast(_Function, dispatcher)


def _digest(module: ModuleType) -> str:
    return hashlib.sha256("\n".join(_inputs(module, set())).encode()).hexdigest()[:16]


def _inputs(module: ModuleType, seen: set[ModuleType]) -> Iterator[str]:
    """The source and constants of a module, and of those whose compiled functions it imports."""
    seen.add(module)
    yield _source(module)
    packages = (*_PACKAGES, module.__name__.partition(".")[0])
    for name, value in list(vars(module).items()):
        if name.startswith("__"):
            continue
        home = _home(value)
        if _is_constant(value):
            yield f"{name} = {value.tolist() if isinstance(value, np.ndarray) else value!r}"
        elif home and home not in seen and home.__name__.partition(".")[0] in packages:
            yield from _inputs(home, seen)


def _is_constant(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_constant, value))
    return isinstance(value, int | float | str | np.generic | np.ndarray)


def _home(value: Any) -> ModuleType | None:
    """The module that compiled code would take source from, if it used this value."""
    if isinstance(value, ModuleType):
        return None if hasattr(value, "__path__") else value
    if type(value).__module__.startswith("numba.") or value is compiled or value is summing:
        return sys.modules.get(getattr(value, "__module__", ""))
    return None


@cache
def _source(module: ModuleType) -> str:
    try:
        return inspect.getsource(module)
    except (OSError, TypeError):  # Typed at a prompt, where Numba keeps no cache either.
        return ""


class _Notice(event.Listener):  # type: ignore[misc]
    """Says once, on a terminal, why a call is slow. Numba sends no event for cached code."""

    def __init__(self) -> None:
        self.dispatchers: set[Any] = set()
        self._given = False

    def on_start(self, compiling: Any) -> None:
        if not self._given and compiling.data["dispatcher"] in self.dispatchers:
            self._given = True
            if sys.stderr is not None and sys.stderr.isatty():
                print("svmqp: compiling for this machine, once after an install", file=sys.stderr)

    def on_end(self, compiling: Any) -> None:
        pass


_NOTICE = _Notice()
event.register("numba:compile", _NOTICE)
