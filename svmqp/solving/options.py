"""The checked settings of one solve."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from svmqp.errors import InputError
from svmqp.formulations import FORMULATIONS
from svmqp.numerics.validation import as_choice, as_count, as_number
from svmqp.solving.backend import Backend


@dataclass(frozen=True)
class Options:
    """The arguments of ``solve``. Without ``retry``, the backend gets a single attempt."""

    backend: Backend
    formulation: str = "auto"
    tol: float = 1e-6
    time_limit: float | None = None
    max_iter: int | None = None
    polish: bool = True
    working_set: bool | Literal["auto"] = "auto"
    retry: bool = True
    verbose: bool = False
    backend_options: Mapping[str, Any] = field(default_factory=dict)
    callback: Callable[[Any], Any] | None = None

    def __post_init__(self) -> None:
        as_choice(self.formulation, "formulation", ("auto", *FORMULATIONS))
        as_number(self.tol, "tol", "(0, 1)")
        if self.time_limit is not None:
            as_number(self.time_limit, "time_limit", "(0, inf]")
        if self.max_iter is not None:
            as_count(self.max_iter, "max_iter")
            if not self.backend.capabilities.max_iter:
                raise InputError(f"the backend {self.backend.name!r} has no iteration limit")
        if self.polish not in (True, False):
            raise InputError(f"polish must be True or False, not {self.polish!r}")
        if self.working_set not in (True, False, "auto"):
            raise InputError(f'working_set must be True, False or "auto", not {self.working_set!r}')
        if self.callback is not None and not callable(self.callback):
            raise InputError(f"callback must be a function of one record, not {self.callback!r}")
        if not isinstance(self.backend_options, Mapping):
            raise InputError(f"options must be a dict, not {self.backend_options!r}")
        if self.backend_options and (names := self.backend.option_names()) is not None:
            if not names:
                given = list(self.backend_options)
                raise InputError(f"unknown option {given[0]!r}; {self.backend.name} takes none")
            for name in self.backend_options:
                as_choice(name, f"{self.backend.name} option", sorted(names))
