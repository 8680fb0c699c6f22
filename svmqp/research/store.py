"""Finished runs on disk, one small file each, named by everything that the result depends on."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from svmqp.errors import InputError
from svmqp.files.atomic import FilePath
from svmqp.formulations.qp import QP
from svmqp.modelling.problem import Problem
from svmqp.research.fingerprints import backend_fingerprint, digest, problem_fingerprint
from svmqp.research.planning import Run
from svmqp.research.rows import Row, TracePoint
from svmqp.research.tables import written


class Store:
    """The place in a folder of each of some runs. ``shared`` holds the settings of them all."""

    def __init__(
        self,
        folder: FilePath,
        problems: Mapping[str, Problem | QP],
        runs: Sequence[Run],
        shared: Mapping[str, Any],
    ) -> None:
        try:
            Path(folder).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"cannot keep runs in the folder {folder}: {error.strerror}"
            ) from error
        data = {name: problem_fingerprint(problem) for name, problem in problems.items()}
        entrants = {run.blank.backend: run.options for run in runs}
        backends = {
            label: backend_fingerprint(options.backend, options.backend_options)
            for label, options in entrants.items()
        }
        self._runs, self._files = runs, []
        for run in runs:
            row = run.blank
            settings = vars(run.options) | {"backend": backends[row.backend], "backend_options": 0}
            key = digest(
                [
                    row.problem,
                    data[row.problem],
                    row.backend,
                    row.repeat,
                    settings,
                    shared,
                    run.is_traced,
                ]
            )
            self._files.append(Path(folder, f"{key}.json"))

    def load(self) -> dict[int, Row]:
        """The rows that are there, by run number. A damaged one will be made again."""
        rows = {}
        for number, (run, file) in enumerate(zip(self._runs, self._files, strict=True)):
            try:
                row = Row(**json.loads(file.read_text(encoding="utf-8")))
            except (OSError, ValueError, TypeError):
                continue
            trace = tuple(TracePoint(*point) for point in row.trace)
            rows[number] = replace(row, solver=run.blank.solver, trace=trace)
        return rows

    def save(self, number: int, row: Row) -> None:
        """Keep a run's row."""
        written(json.dumps(asdict(row)), self._files[number])
