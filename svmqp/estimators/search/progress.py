"""What ``verbose`` shows of a search."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from svmqp.estimators.search.candidates import Candidate, Results

Report = Callable[[Results], None]


@contextmanager
def showing_progress(
    verbose: int, candidates: Sequence[Candidate], splits: int
) -> Iterator[Report]:
    """A function to call with new results: from 1 it moves a bar, and from 2 it lists each fit."""
    if not verbose:
        yield lambda results: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    total, done = splits * len(candidates), set()
    print(
        f"Fitting {splits} folds for each of {len(candidates)} candidates, totalling {total} fits"
    )
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    with Progress(*columns, console=console) as progress:
        bar = progress.add_task("fits", total=total)

        def report(results: Results) -> None:
            for (number, split), result in results.items():
                if verbose > 1 and (number, split) not in done:
                    line = _describe(candidates[number].parameters, result["test_scores"])
                    console.print(f"[CV {split + 1}/{splits}] END {line}")
                done.add((number, split))
            progress.update(bar, completed=len(done))

        yield report


def _describe(parameters: dict[str, Any], scores: Any) -> str:
    named = scores if isinstance(scores, dict) else {"score": scores}
    settings = ", ".join(f"{name}={value}" for name, value in sorted(parameters.items()))
    return f"{settings}; " + ", ".join(f"{name}={score:.3f}" for name, score in named.items())
