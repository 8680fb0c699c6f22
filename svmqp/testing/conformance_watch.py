"""Watch a backend for side effects: output, warnings, changed inputs and changed settings."""

import io
import os
import signal
import sys
import tempfile
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any

import numpy as np

from svmqp.backend import Answer, Backend, Program, Settings, Shape


class Watched(Backend):
    """A backend that adds to ``faults`` whatever the one inside it should not have done."""

    def __init__(self, backend: Backend) -> None:
        self.inner, self.name, self.capabilities = backend, backend.name, backend.capabilities
        self.faults: list[str] = []

    def option_names(self) -> Collection[str] | None:
        return self.inner.option_names()

    def seconds(self, shape: Shape, formulation: str) -> float:
        return self.inner.seconds(shape, formulation)

    def solve(self, program: Program, settings: Settings) -> Answer:
        with _listening(self.faults), np.errstate(all="ignore"):
            before = _state(program, settings)
            try:
                return self.inner.solve(program, settings)
            finally:
                after = _state(program, settings)
                self.faults += [f"it changes {key}" for key in before if before[key] != after[key]]


def _state(program: Program, settings: Settings) -> dict[str, Any]:
    qp, cvxopt = program.qp, sys.modules.get("cvxopt.solvers")
    vectors = {name: getattr(program, name) for name in ("q", "l", "u", "lb", "ub")}
    matrices = {"P": qp.P, "A": qp.A}
    return {
        **{f"the program's {name}": vector.tobytes() for name, vector in vectors.items()},
        **{
            f"the program's {name}": [part.tobytes() for part in (M.data, M.indices, M.indptr)]
            for name, M in matrices.items()
        },
        "the starting point": [part.tobytes() for part in settings.start or ()],
        "the user's options": dict(settings.options),
        "NumPy's error handling": np.geterr(),
        "NumPy's print options": np.get_printoptions(),
        "NumPy's random state": str(np.random.get_state()),  # noqa: NPY002
        "cvxopt's global options": dict(cvxopt.options) if cvxopt else {},
        "the handler of Ctrl-C": signal.getsignal(signal.SIGINT),
        "the working folder": os.getcwd(),
        "the thread limits": {k: v for k, v in os.environ.items() if k.endswith("_NUM_THREADS")},
        # Libraries add narrow filters as they are imported, which is no fault of the backend's.
        "the warning filters": [
            action
            for action, message, kind, module, _ in warnings.filters
            if message is None and module is None and kind.__module__ == "builtins"
        ],
    }


@contextmanager
def _listening(faults: list[str]) -> Iterator[None]:
    """Record what the block prints, from Python or from compiled code, and what it warns."""
    text = io.StringIO()
    with tempfile.TemporaryFile() as raw, warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
        try:
            for descriptor in saved:
                os.dup2(raw.fileno(), descriptor)
            with redirect_stdout(text), redirect_stderr(text):
                yield
        finally:
            for descriptor, original in saved.items():
                os.dup2(original, descriptor)
                os.close(original)
            raw.seek(0)
            if printed := text.getvalue() + raw.read().decode(errors="replace"):
                faults.append(f"it prints {printed[:60]!r}")
            faults += [f"it warns {str(warning.message)[:60]!r}" for warning in warned]
