"""The ``svmqp`` command."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from pkgutil import resolve_name

from svmqp.cli.arguments import parse
from svmqp.cli.output import note
from svmqp.errors import AccuracyWarning, SvmqpError

_MISTAKE, _INTERRUPTED, _PIPE_CLOSED = 2, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        arguments = parse(sys.argv[1:] if argv is None else argv)
        with warnings.catch_warnings(action="always", category=AccuracyWarning):
            warnings.showwarning = lambda message, *_, **__: note(f"warning: {message}")
            # Commands are imported only now, so that --help loads neither pandas nor a solver.
            status: int | None = resolve_name(f"svmqp.cli.{arguments.command}")(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        note("interrupted")
        return _INTERRUPTED
    except BrokenPipeError:
        _discard_output()
        return _PIPE_CLOSED
    except OSError as error:
        note(f"error: {error}")
        _discard_output()
        return _MISTAKE
    except (SvmqpError, MemoryError) as error:
        note(f"error: {str(error) or 'out of memory'}")
        return _MISTAKE
    return status or 0


def _discard_output() -> None:
    """Keep Python from failing again when it flushes standard output at exit."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
