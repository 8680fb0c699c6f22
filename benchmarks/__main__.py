"""Time svmqp against its peers, and print Markdown tables. Progress goes to standard error.

The first run searches each peer's best settings, which takes several times as long as the rest;
--settings keeps them. The peers that are not dependencies come with the extra "benchmark".
"""

import argparse
import re
from collections.abc import Sequence
from contextlib import closing
from importlib import import_module
from pathlib import Path

from benchmarks import machine
from benchmarks.data import PUBLIC, QUICK_ROWS, Data
from benchmarks.harness import BRIEF_CAP, Bench
from benchmarks.suites import SUITES

_RULES = """\
Times are whole warm calls from arrays to a model, the best of several where they are short. In
brackets is the relative gap that the benchmark's own judge finds; an answer counts at 1e-6. Each
peer has a 2 GB cache, its fastest input type and options, and the loosest tolerance that counts.
The ratio is the fastest peer's time over svmqp's. A peer that passed its cap (>) or never became
accurate enters with the time that it used, which makes the ratio a lower bound (≥)."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the suites that the command line names, or all of them."""
    options = _parse(arguments)
    data = Data(options.data, options.quick)
    print(f"## Benchmarks\n\n{machine.describe()}\n\n{_RULES}\n")
    if missing := [name for name in PUBLIC if name not in data.files]:
        print(f"Generated data of the same shape stands in for {', '.join(missing)}.\n")
    if options.quick:
        print(f"**A quick run**, on at most {QUICK_ROWS} rows: the targets do not apply.\n")
    if options.cpu_time:
        print("**Times and caps are CPU seconds**, over all threads: the targets do not apply.\n")
    if options.brief:
        print(f"**A brief run**: some cases of each suite, with caps from {BRIEF_CAP:g} s.\n")
    bench = Bench(
        data, options.only, options.who, options.settings, options.cpu_time, options.brief
    )
    with closing(bench):
        for suite in options.suites or SUITES:
            bench.only = options.only or (SUITES[suite] if options.brief else "")
            for section in import_module(f"benchmarks.suites.{suite.replace('-', '_')}").run(bench):
                if section:
                    print(section, flush=True)
            if not options.brief:  # A long run leaves the workers holding much memory.
                bench.close()


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)} (default: all)")
    add("--data", type=Path, metavar="FOLDER", help="svmlight files, plain or .xz")
    add("--only", default="", metavar="PATTERN", help="a regular expression for the cases to run")
    add("--brief", action="store_true", help="some cases of every suite, in about ten minutes")
    add("--quick", action="store_true", help="try everything once, on small data")
    add("--who", choices=["all", "svmqp", "peers"], default="all", help="whom to time")
    add("--settings", type=Path, metavar="FILE", help="keeps the peers' best settings, as JSON")
    add("--cpu-time", action="store_true", help="count CPU seconds, to search on a busy machine")
    options = parser.parse_intermixed_args(arguments)
    if unknown := [suite for suite in options.suites if suite not in SUITES]:
        parser.error(f"unknown suite {unknown[0]!r}; choose from {', '.join(SUITES)}")
    for folder in (options.data, options.settings and options.settings.parent):
        if folder and not folder.is_dir():
            parser.error(f"{folder} is not a folder")
    try:
        re.compile(options.only)
    except re.error as error:
        parser.error(f"--only is not a regular expression: {error}")
    return options


if __name__ == "__main__":
    main()
