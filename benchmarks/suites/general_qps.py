"""``solve_qp`` against its solvers called directly, and on planted singular and degenerate QPs."""

import csv
import re
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

import svmqp as sq
from benchmarks.harness import Bench
from benchmarks.planted_qps import planted_qp
from benchmarks.tables import duration, markdown

_ACCURACY, _CAP, _QUICK_CAP, _REPEATED_BELOW = 1e-6, 5.0, 0.25, 0.05
_NOTE = (
    "A QP is solved if its objective is within 1e-6 of the published optimum and its rows hold to "
    '1e-6; `solve_qp` must also say "optimal". A solver called directly gets its matrices ready '
    "made, and counts with the better of its default tolerance and 1e-9. Times are totals, with "
    "{cap:g} s for each QP where the solver has a time limit."
)
_Call = Callable[[], Any]


def run(bench: Bench) -> Iterator[str]:
    """The tables of the Maros–Mészáros QPs in the data folder's ``qp``, and of planted ones."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        sections = _published(bench), _planted(200 if bench.data.quick else 2000)
    yield from sections


def _published(bench: Bench) -> str:
    if bench.data.folder is None or not (table := bench.data.folder / "qp/optima.csv").exists():
        return ""
    with table.open() as lines:
        optima = {row["name"]: float(row["optimum"]) for row in csv.DictReader(lines)}
    cases = {name: sq.QP.load(table.with_name(f"{name}.mat")) for name in optima}
    cap, rows = _QUICK_CAP if bench.data.quick else _CAP, []

    def tally(prepare: Callable[[sq.QP], _Call]) -> tuple[int, float]:
        outcomes = [_outcome(prepare(qp), qp, optima[name]) for name, qp in cases.items()]
        return sum(solved for solved, _ in outcomes), sum(seconds for _, seconds in outcomes)

    for backend in ("auto", *_DIRECT):
        if not re.search(bench.only, backend) or (bench.data.quick and backend == "cvxopt"):
            continue
        # Only where it can bind does a time limit belong to a fair race.
        limit = cap if backend in ("osqp", "cvxopt") else None
        solved, seconds = tally(partial(partial, _through_us, backend=backend, time_limit=limit))
        direct = _DIRECT.get(backend, _piqp)
        tallies = (tally(partial(direct, tol=tol, cap=cap)) for tol in (None, 1e-9))
        most, least = max(tallies, key=lambda each: (each[0], -each[1]))
        label = "auto, against PIQP" if backend == "auto" else backend
        times = duration(seconds), duration(least), f"{seconds / least:.2f}×"
        rows.append([label, str(solved), str(most), *times])
    header = ["backend", "solved", "solved directly", "time", "time directly", "ours over theirs"]
    title = f"### {len(cases)} Maros–Mészáros QPs"
    return f"{title}\n\n{_NOTE.format(cap=cap)}\n\n{markdown(header, rows)}\n"


def _outcome(call: _Call, qp: sq.QP, optimum: float) -> tuple[bool, float]:
    """Whether the call's point solves the QP, and its best time."""
    times: list[float] = []
    while not times or (len(times) < 3 and times[0] < _REPEATED_BELOW):
        began, x = time.perf_counter(), None
        with suppress(ArithmeticError, ValueError, sq.SvmqpError):
            x = call()
        times.append(time.perf_counter() - began)
    if x is None or not np.isfinite(x := np.ravel(x).astype(float)).all():
        return False, min(times)
    values = qp.A @ x
    holds = np.abs(values - values.clip(qp.l, qp.u)) <= _ACCURACY * (1 + abs(qp.A) @ np.abs(x))
    is_least = abs(qp.objective(x) - optimum) <= _ACCURACY * max(1.0, abs(optimum))
    return bool(holds.all() and is_least), min(times)


def _through_us(qp: sq.QP, **settings: Any) -> Any:
    result = sq.solve_qp(qp, **settings)
    return result.x if result.status == "optimal" else None


def _one_sided(qp: sq.QP) -> tuple[Any, Any, Any, Any]:
    """``Gx ≤ h`` and ``Ex = b``. These files state their bounds as rows."""
    A, equal = qp.A.tocsr(), qp.l == qp.u
    below, above = ~equal & np.isfinite(qp.l), ~equal & np.isfinite(qp.u)
    G, h = sp.vstack([-A[below], A[above]], format="csc"), np.append(-qp.l[below], qp.u[above])
    return G, h, A[equal].tocsc(), qp.u[equal]


def _piqp(qp: sq.QP, tol: float | None, cap: float) -> _Call:
    import piqp

    A, equal = qp.A.tocsr(), qp.l == qp.u
    ranged = ~equal & (np.isfinite(qp.l) | np.isfinite(qp.u))
    rows = A[equal].tocsc(), qp.u[equal], A[ranged].tocsc(), qp.l[ranged], qp.u[ranged]

    def call() -> Any:
        solver = piqp.SparseSolver()
        for name in ("eps_abs", "eps_duality_gap_abs") if tol else ():
            setattr(solver.settings, name, tol)
        solver.setup(qp.P, qp.q, *rows)
        solver.solve()
        return solver.result.x.copy()

    return call


def _clarabel(qp: sq.QP, tol: float | None, cap: float) -> _Call:
    import clarabel

    G, h, E, b = _one_sided(qp)
    rows, sides, settings = (
        sp.vstack([E, G], format="csc"),
        np.append(b, h),
        clarabel.DefaultSettings(),
    )
    cones = [clarabel.ZeroConeT(len(b)), clarabel.NonnegativeConeT(len(h))]
    settings.verbose = False
    for name in ("tol_feas", "tol_gap_abs", "tol_gap_rel") if tol else ():
        setattr(settings, name, tol)
    return lambda: clarabel.DefaultSolver(qp.P, qp.q, rows, sides, cones, settings).solve().x


def _osqp(qp: sq.QP, tol: float | None, cap: float) -> _Call:
    import osqp

    accuracy = {"eps_abs": tol, "eps_rel": tol, "max_iter": 10**9} if tol else {}

    def call() -> Any:
        solver = osqp.OSQP()
        solver.setup(qp.P.copy(), qp.q, qp.A, qp.l, qp.u, verbose=False, time_limit=cap, **accuracy)
        return solver.solve(raise_error=False).x

    return call


def _cvxopt(qp: sq.QP, tol: float | None, cap: float) -> _Call:
    import cvxopt

    def converted(value: Any) -> Any:
        if not sp.issparse(value):
            return cvxopt.matrix(value, (len(value), 1), "d")
        entries = value.tocoo()
        return cvxopt.spmatrix(
            entries.data.tolist(), *(at.tolist() for at in entries.coords), value.shape
        )

    arguments = [converted(each) for each in (qp.P, qp.q, *_one_sided(qp))]
    options = {"show_progress": False, **dict.fromkeys(("abstol", "reltol") if tol else (), tol)}
    return lambda: np.array(cvxopt.solvers.qp(*arguments, options=options)["x"])


_DIRECT = {"piqp": _piqp, "clarabel": _clarabel, "osqp": _osqp, "cvxopt": _cvxopt}


def _planted(count: int) -> str:
    verdicts = Counter(map(_verdict, range(count)))
    header = ["optimal", "not proved", "false verdict"]
    grid = markdown(header, [[f"{verdicts[name]:,}" for name in header]])
    return f"### {count:,} planted singular and degenerate QPs, by default\n\n{grid}\n"


def _verdict(seed: int) -> str:
    qp, optimum, rounding = planted_qp(seed)
    try:
        result = sq.solve_qp(qp)
    except (sq.InfeasibleError, sq.UnboundedError):
        return "false verdict"
    except sq.BackendError:
        return "not proved"
    if result.status != "optimal":
        return "not proved"
    is_right = abs(result.objective - optimum) <= 2 * _ACCURACY * abs(optimum) + rounding
    return "optimal" if is_right else "false verdict"
