"""Make each run in a child process, so that a hang, a crash or a flood of memory costs one row."""

import signal
import sys
import threading
import time
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import cloudpickle
from joblib import cpu_count

from svmqp.errors import InputError
from svmqp.numerics.limits import available_memory
from svmqp.research.child import Child, ChildEnded, import_path
from svmqp.research.cores import Visit
from svmqp.research.environment import machine
from svmqp.research.rows import Row
from svmqp.research.timing import Method
from svmqp.research.worker import TIMED_OUT, make_run

_THREAD_LIMITS = (
    *(f"{library}_NUM_THREADS" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA", "RAYON")),
    "VECLIB_MAXIMUM_THREADS",
)
_IDLE_SECONDS = 20.0
_MEMORY_CHECK_SECONDS = 0.05


@dataclass(frozen=True)
class Session:
    """What the children of one comparison have in common."""

    method: Method
    timeout: float
    memory_limit: float | None
    path: tuple[str, ...] = field(default_factory=import_path)
    token: str = field(default_factory=lambda: uuid.uuid4().hex)


class Job(NamedTuple):
    """A pickled run, and its row before anything is known."""

    run: bytes
    blank: Row


def packed(value: Any, what: str, users: Iterable[Any] = ()) -> bytes:
    """A pickle. The modules of ``users`` go along with it if no other process could import them."""
    names = {getattr(each, "__module__", "__main__") for each in users} - {"__main__"}
    modules = [sys.modules[name] for name in names if name in sys.modules and _is_unlisted(name)]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps(value))
    except Exception as error:
        raise InputError(
            f"{what} cannot be sent to another process ({error}); pass isolate=False"
        ) from error
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def _is_unlisted(module: str) -> bool:
    top = module.partition(".")[0]
    return not any(finder.find_spec(top, None) for finder in sys.meta_path)


class _Guarded:
    """A child that makes the runs of one comparison, under its memory limit."""

    def __init__(self, session: Session) -> None:
        self.session, self.busy = session, True
        self._problem: str | None = None
        self._idle_since, self._memory_taken = time.monotonic(), 0
        self._child = Child(
            session.path, dict.fromkeys(_THREAD_LIMITS, str(session.method.threads))
        )
        _children.add(self)
        threading.Thread(target=self._guard, daemon=True).start()

    def ask(self, problem: bytes, job: Job) -> Row:
        """The job's row, whatever becomes of the process."""
        began, is_new = time.perf_counter(), job.blank.problem != self._problem
        self._problem, settings = job.blank.problem, (self.session.method, self.session.timeout)
        try:
            row = self._child.call(make_run, *settings, problem if is_new else None, *job)
        except ChildEnded as ended:
            seconds = time.perf_counter() - began
            status, message = self._cause_of_death(ended.code, seconds)
            row = replace(job.blank, status=status, message=message, total_time=seconds)
        self._idle_since, self.busy = time.monotonic(), False
        return row

    def close(self) -> None:
        """End the process, with any that its solver started."""
        with _lock:
            _children.discard(self)
        self._child.close()

    def _cause_of_death(self, code: int, seconds: float) -> tuple[str, str]:
        if self._memory_taken:
            return "out of memory", f"it was stopped on taking {self._memory_taken / 1e9:.2g} GB"
        if code == TIMED_OUT and seconds >= self.session.timeout:
            return "timeout", f"it was stopped after {self.session.timeout:g} s without an answer"
        cause = signal.strsignal(-code) if code < 0 else f"exit code {code}"
        return "crashed", f"its process ended ({cause})"

    def _guard(self) -> None:
        """Stop a run before the system runs out of memory, and retire when no more runs come."""
        limit, taken = self.session.memory_limit, 0
        while self in _children:
            with _lock:
                if not self.busy and time.monotonic() - self._idle_since > _IDLE_SECONDS:
                    return self.close()
            before, taken = taken, self._child.memory()
            # Without a limit, it may grow to nine tenths of what there is for it.
            if taken > before and taken > (limit or 9 * available_memory()):
                self._memory_taken = taken
                self._child.kill()
            time.sleep(_MEMORY_CHECK_SECONDS)

    def is_ready_for(self, session: Session) -> bool:
        """Whether it can take a job of that comparison now."""
        return self.session == session and not self.busy and self._child.is_alive


_children: set[_Guarded] = set()
_lock = threading.RLock()
_closed: set[Session] = set()


def run_isolated(session: Session, problem: bytes, job: Job) -> tuple[Row, Visit]:
    """Make one run in a child of whichever process or thread this is called in."""
    start = time.time()
    with _lock:
        if session in _closed:
            raise InterruptedError("the comparison has ended")
        child = next((each for each in _children if each.is_ready_for(session)), None)
        child = child or _Guarded(session)
        child.busy = True
    row = replace(child.ask(problem, job), machine=machine())
    return row, Visit(machine(), places(session.method.threads), start, time.time())


def places(threads: int) -> int:
    """How many runs of that many threads have cores of their own here."""
    return int(cpu_count()) // threads


def close_session(session: Session) -> None:
    """End this process's children for a comparison, including any in the middle of a run."""
    with _lock:
        _closed.add(session)
        for child in [each for each in _children if each.session == session]:
            child.close()
