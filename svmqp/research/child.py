"""Call functions in a process that can hang, crash or fill the memory without harming this one.

The children are plain subprocesses: a Dask worker may not have ``multiprocessing`` children, and a
user's script must not be imported again.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

import cloudpickle
import psutil

_Result = TypeVar("_Result")


class ChildEnded(Exception):
    """The process ended without an answer. A negative ``code`` is a signal."""

    def __init__(self, code: int) -> None:
        super().__init__(f"the process ended with code {code}")
        self.code = code


class Child:
    """A Python process that keeps its imports and state from one call to the next."""

    def __init__(self, path: tuple[str, ...], variables: Mapping[str, str] | None = None) -> None:
        code = f"import sys; sys.path[:0] = {path!r}; from {__name__} import serve; serve()"
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", code],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **(variables or {})},
            start_new_session=True,  # Ctrl-C is for the parent, and must not look like a crash.
        )
        self._launcher = psutil.Process(self._process.pid)
        self._interpreter: psutil.Process | None = None

    def call(self, function: Callable[..., _Result], *arguments: Any) -> _Result:
        """What the function returns there. If it raises, or ends the process, ``ChildEnded``."""
        requests, answers = self._process.stdin, self._process.stdout
        assert requests is not None and answers is not None
        try:
            if self._interpreter is None:
                # In a virtual environment on Windows, what we started only launches Python.
                self._interpreter = psutil.Process(pickle.load(answers))
            cloudpickle.dump((function, arguments), requests)
            requests.flush()
            result: _Result = pickle.load(answers)
        except (EOFError, OSError, pickle.UnpicklingError, psutil.Error):
            code = self._process.wait()
            self.close()
            raise ChildEnded(code) from None
        except BaseException:
            self.close()
            raise
        return result

    @property
    def is_alive(self) -> bool:
        """Whether it can take a call."""
        return self._process.poll() is None

    def memory(self) -> int:
        """The bytes that its interpreter holds; 0 before it has started or once it has ended."""
        with suppress(psutil.Error):
            return 0 if self._interpreter is None else int(self._interpreter.memory_info().rss)
        return 0

    def kill(self) -> None:
        """End the process and any that it started. A call that is waiting then raises."""
        with suppress(psutil.Error):
            for process in [*self._launcher.children(recursive=True), self._launcher]:
                with suppress(psutil.Error):
                    process.kill()

    def close(self) -> None:
        """Kill it, and wait for that."""
        self.kill()
        with suppress(OSError), self._process:
            pass


def import_path() -> tuple[str, ...]:
    """Where this process finds its modules, so that a child finds the same."""
    return tuple(map(os.path.abspath, sys.path))


def serve() -> None:
    """In the child: answer each call on standard input, until there are no more."""
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # What a solver prints must not mix with the answers.

    def answer(value: Any) -> None:
        sys.stdout.flush()
        pickle.dump(value, answers)
        answers.flush()

    answer(os.getpid())
    while requests.peek(1):
        function, arguments = pickle.load(requests)
        answer(function(*arguments))
