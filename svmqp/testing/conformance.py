"""``check_backend``: does a backend do what the interface, and its own capabilities, promise?"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from svmqp.backend import Answer, Backend, Capabilities, Iterate, Settings, Stop
from svmqp.errors import InfeasibleError, InputError, UnboundedError
from svmqp.formulations.program import GeneralProgram
from svmqp.formulations.qp import QP
from svmqp.general.solve import run_qp
from svmqp.modelling.problem import Problem
from svmqp.solving.options import Options
from svmqp.solving.registry import get_backend
from svmqp.solving.solve import run
from svmqp.testing import conformance_cases as cases
from svmqp.testing.conformance_watch import Watched

_Check = Callable[[Watched], None]
_CLOSE = 1e-5


def check_backend(backend: str | Backend) -> list[str]:
    """Run the conformance suite on a backend, given by name or as an object.

    No check is skipped. Where a capability is not declared, the check is of what happens without
    it. Answers are judged as the backend gives them, without polishing.

    Returns:
        The names of the checks, all of which passed.

    Raises:
        AssertionError: It lists every check that failed, and why.
    """
    backend = get_backend(backend)
    _check_declaration(backend)
    names, failures = ["declares itself"], []
    for name, check in _checks(backend.capabilities):
        names.append(name)
        watched = Watched(backend)
        try:
            check(watched)
        except AssertionError as error:
            watched.faults.append(str(error))
        except Exception as error:
            watched.faults.append(f"it raises {type(error).__name__}: {error}")
        if watched.faults:
            failures.append(f"\n- {name}: {'; '.join(dict.fromkeys(watched.faults))}")
    summary = f"{backend.name} fails {len(failures)} of {len(names)} checks:"
    _expect(not failures, summary + "".join(failures))
    return names


def _checks(can: Capabilities) -> Iterator[tuple[str, _Check]]:
    for name, qp, solution in cases.solved_qps():
        yield f"solves a QP with {name}", partial(_solves_qp, qp, solution)
    for name, problem, optimum in cases.solved_models():
        for formulation in ("dual", "slack"):
            check = partial(_solves_model, problem, formulation, optimum)
            yield f"solves the {formulation} QP of {name}", check
    yield "solves working sets", _solves_working_sets
    yield "survives an infeasible QP", partial(_survives, cases.infeasible_qp(), InfeasibleError)
    yield "survives an unbounded QP", partial(_survives, cases.unbounded_qp(), UnboundedError)
    if can.max_iter:
        yield "stops at max_iter", _stops_at_max_iter
    else:
        yield "has no max_iter, and refuses one", partial(_refuses, max_iter=1)
    if can.time_limit:
        yield "stops at time_limit", _stops_on_time
    else:
        yield "has no time_limit, and finishes under one", _finishes_late
    yield "takes a warm start" if can.warm_start else "has no warm start, and needs none", _restarts
    yield "refuses an unknown option", partial(_refuses, backend_options={"no_such_option": 1})
    yield "repeats its answers, in threads too", _repeats


def _expect(condition: object, fault: str) -> None:
    if not condition:  # Unlike assert, this stays under python -O.
        raise AssertionError(fault)


def _check_declaration(backend: Backend) -> None:
    name = getattr(backend, "name", None)
    _expect(isinstance(name, str) and name, f"{type(backend).__name__} has no name")
    _expect(isinstance(backend.capabilities, Capabilities), f"{name} has no Capabilities")
    _expect(backend.capabilities.working_rows > 0, f"{name} takes no working rows")
    _expect(isinstance(backend.version(), str), f"the version of {name} is not a string")


def _answer(backend: Backend, qp: QP, settings: Settings) -> Answer:
    answer = backend.solve(GeneralProgram(qp), settings)
    _expect(isinstance(answer, Answer), f"it returns a {type(answer).__name__}, not an Answer")
    _expect(isinstance(answer.stop, Stop), f"its stop {answer.stop!r} is not a Stop")
    return answer


def _solution(backend: Backend, qp: QP, settings: Settings) -> Iterate:
    answer = _answer(backend, qp, settings)
    if answer.iterate is None:
        raise AssertionError(f"it gives no point, and claims {answer.stop.value!r}")
    _expect(answer.stop == Stop.SOLVED, f"it claims {answer.stop.value!r}")
    return answer.iterate


def _solves_qp(qp: QP, solution: Iterate, backend: Backend, start: Iterate | None = None) -> None:
    found = _solution(backend, qp, Settings(start=start))
    for name, given, right in zip("xyz", found, solution, strict=True):
        _expect(
            np.shape(given) == right.shape and np.allclose(given, right, _CLOSE, _CLOSE),
            f"{name} is {np.round(given, 6)}, not {right}, where Px + q + Aᵀy + z = 0",
        )


def _solves_model(problem: Problem, formulation: str, optimum: float, backend: Backend) -> None:
    found = run(problem, Options(backend, formulation, polish=False, working_set=False))
    _expect(found.status == "optimal", f"the certified error is {found.certificate.error:.1e}")
    _expect(
        abs(found.objective - optimum) <= _CLOSE * optimum,
        f"the objective is {found.objective:.7g}, not {optimum:.7g}",
    )


def _solves_working_sets(backend: Backend) -> None:
    found = run(cases.noisy_model(60), Options(backend, polish=False, working_set=True))
    _expect(found.status == "optimal", f"the certified error is {found.certificate.error:.1e}")


def _survives(qp: QP, expected: type[Exception], backend: Backend) -> None:
    _expect(_answer(backend, qp, Settings()).stop != Stop.SOLVED, "it claims 'solved'")
    _expect_error(expected, qp, partial(Options, backend))


def _refuses(backend: Backend, **arguments: object) -> None:
    _, qp, _ = next(cases.solved_qps())
    _expect_error(InputError, qp, partial(Options, backend, **arguments))  # type: ignore[arg-type]


def _expect_error(expected: type[Exception], qp: QP, options: Callable[[], Options]) -> None:
    try:
        run_qp(qp, options())
    except expected:
        return
    raise AssertionError(f"solve_qp raises no {expected.__name__}")


def _stops_at_max_iter(backend: Backend) -> None:
    answer = _answer(backend, cases.noisy_model(60).to_qp("dual"), Settings(max_iter=2))
    _expect(answer.stop == Stop.LIMIT, f"it claims {answer.stop.value!r} under max_iter=2")
    _expect(0 < answer.iterations <= 3, f"it counts {answer.iterations} iterations of 2")


def _stops_on_time(backend: Backend) -> None:
    answer = _answer(backend, cases.noisy_model(150).to_qp("dual"), Settings(time_limit=1e-9))
    _expect(answer.stop == Stop.LIMIT, f"it claims {answer.stop.value!r} after its time is up")


def _finishes_late(backend: Backend) -> None:
    _solution(backend, cases.noisy_model(20).to_qp("dual"), Settings(time_limit=1e-9))


def _restarts(backend: Backend) -> None:
    for _, qp, solution in cases.solved_qps():
        if backend.capabilities.warm_start:
            _solves_qp(qp, solution, backend, solution)
            _solves_qp(qp, solution, backend, Iterate(*(1 - 3 * part for part in solution)))
        else:
            found = run_qp(qp, Options(backend, polish=False), solution.x + 1)
            _expect(found.status == "optimal", f"the certified error is {found.error:.1e}")


def _repeats(backend: Watched) -> None:
    qps = [cases.noisy_model(rows).to_qp("dual") for rows in (20, 21, 22)]
    qps.append(QP(qps[0].P, qps[0].q, qps[0].A, 0, 0, lb=0, ub=0.5))  # Fits the first's buffers.
    first = _solution(backend, qps[0], Settings())
    kept = np.concatenate(first)
    alone = [np.concatenate(_solution(backend, qp, Settings())) for qp in qps]
    _expect(np.array_equal(kept, alone[0]), "the same QP gives another answer the second time")
    _expect(np.array_equal(kept, np.concatenate(first)), "a later solve overwrites an answer")

    def again(qp: QP) -> Iterate:
        with np.errstate(all="ignore"):
            return _solution(backend.inner, qp, Settings())

    with ThreadPoolExecutor(len(qps)) as pool:
        together = [np.concatenate(found) for found in pool.map(again, qps * 2)]
    _expect(
        all(map(partial(np.allclose, atol=_CLOSE), together, alone * 2)),
        "solves in several threads disturb one another",
    )
