"""Cross-check thousands of random problems, and count every kind of wrong answer.

    python -m benchmarks.agreement --jobs 2

Each problem is solved by default, and on two routes that are drawn from all backends, formulations
and strategies. One in 64 has thousands of rows, and so reaches compiled code.

An oracle judges each "optimal". It shares no code with the certificate or the lowering: it
evaluates the model's terms from their definitions in extended precision, and looks for a better
feasible point among the other rows and, if the problem is small, its own CVXPY model's answer.
"""

import argparse
import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from joblib import Parallel, delayed

import svmqp as sq
from svmqp.backend import Answer, Backend, Program, Settings, Shape
from svmqp.research.crosschecking import judged
from svmqp.research.measuring import Ask, measure
from svmqp.research.planning import plan
from svmqp.research.tables import Table
from svmqp.solving.registry import get_backend
from svmqp.testing import DIFFICULTIES, FAMILIES, KERNELS, Case

FAULTS = ("false optimal", "false infeasible", "false disagreement", "crash")
BACKENDS = ("native", "clarabel", "cvxopt", "cvxpy", "osqp")
Wide = np.longdouble

_LARGE_EVERY, _LARGE_ROWS = 64, (1000, 2400)
_SECONDS, _LARGE_SECONDS = 0.5, 3.0
_MOST_CVXPY_ROWS = 100
_LEAST_PROVED = {"easy": 0.99, "degenerate": 0.98, "hard": 0.9}
"""The share of runs that must be optimal, so that a solver which always gives up fails."""


def _wide(matrix: Any) -> Any:
    return np.asarray(matrix.toarray() if sp.issparse(matrix) else matrix, dtype=Wide)


def _gram(kernel: Any, left: Any, right: Any) -> Any:
    if isinstance(kernel, sq.Precomputed):
        return left
    if isinstance(kernel, sq.RBF):
        squares = sum(np.square(a[:, None] - b) for a, b in zip(left.T, right.T, strict=True))
        return np.exp(-kernel.gamma * squares)
    if isinstance(kernel, sq.Polynomial):
        return (kernel.gamma * (left @ right.T) + kernel.coef0) ** kernel.degree
    return _wide(kernel.function(left.astype(float), right.astype(float)))


@dataclass
class Model:
    """Numbers, or CVXPY expressions, for each unknown and for each function's values and norm."""

    leaves: dict[Any, Any]
    norms: dict[Any, Any]


class Verdict(NamedTuple):
    """A model's objective, the size of the terms that cancel in it, and its worst violation."""

    objective: float
    terms: float
    violation: float


class Oracle:
    """Evaluates models of one problem, all of whose functions are applied to one set of points."""

    def __init__(self, problem: sq.Problem) -> None:
        self.problem = problem
        self.uses = {f: uses[0] for f, uses in problem.structure.functions.items()}
        self.data = {f: _wide(use.points.matrix) for f, use in self.uses.items()}
        self.grams = {f: _gram(f.kernel, X, X) for f, X in self.data.items() if not f.is_linear}
        losses = [loss for _, loss in problem.objective.losses]
        stiffness = max(map(self._stiffness, self.uses)) or 1.0
        slope = min((factor for factor, _ in problem.objective.losses), default=1.0)
        constants = [np.abs(loss.excesses[0].constant).mean() for loss in losses]
        self.residual = float(max(constants, default=1.0)) or min(slope, 1e300) * stiffness
        self.unit = self.residual * min(slope, self.residual / stiffness)

    def _stiffness(self, f: Any) -> float:
        X = self.data[f]
        if f.is_linear:
            return float(np.square(X - (f.intercept == "free") * X.mean(axis=0)).sum(axis=1).mean())
        return float(self.grams[f].diagonal().mean())

    def of_solution(self, solution: sq.Solution) -> Verdict:
        """Judge one of svmqp's answers."""
        assert solution.unknowns is not None
        model = Model({v: _wide(x) for v, x in solution.unknowns.variables.items()}, {})
        for f, fitted in solution.unknowns.functions.items():
            coefficients, b = _wide(fitted.coefficients), Wide(fitted.intercept)
            if f.is_linear and fitted.centre is not None:
                b -= coefficients @ _wide(fitted.centre)
            if fitted.points is not None:
                coefficients = self._on_all_points(f, _wide(fitted.points), coefficients)
            self._add(model, f, coefficients, b)
        return self._judge(model)

    def _on_all_points(self, f: Any, points: Any, coefficients: Any) -> Any:
        row_of = {
            tuple(point): row for row, point in enumerate(self.data[f].astype(float).tolist())
        }
        spread = np.zeros(len(self.data[f]), dtype=Wide)
        np.add.at(
            spread,
            np.array([row_of[tuple(p)] for p in points.astype(float).tolist()], int),
            coefficients,
        )
        return spread

    def of_cvxpy(self) -> Verdict | None:
        """Judge the answer of a CVXPY model of the problem, if it gives one."""
        if max(map(len, self.data.values())) > _MOST_CVXPY_ROWS:
            return None
        variables = {v: cp.Variable(v.size) for v in self.problem.structure.variables}
        model, parts = Model(dict(variables), {}), {}
        for f, X in self.data.items():
            features, to_coefficients = X.astype(float), np.eye(X.shape[1])
            if not f.is_linear:
                sizes, axes = np.linalg.eigh(self.grams[f].astype(float))
                kept = sizes >= 1e-12 * sizes[-1]
                roots = np.sqrt(sizes[kept].clip(1e-300))
                features, to_coefficients = axes[:, kept] * roots, axes[:, kept] / roots
            w, b = cp.Variable(features.shape[1]), cp.Variable(1) * (f.intercept != "none")
            model.leaves |= {self.uses[f]: features @ w + b, f.weights: w, f.bias: b}
            model.norms[f], parts[f] = cp.sum_squares(w), (to_coefficients, w, b)
        terms, excesses = self._terms(model, cp)
        rules = [excess == 0 if equal else excess >= 0 for equal, excess, _ in excesses]
        try:
            tight = dict.fromkeys(["tol_feas", "tol_gap_abs", "tol_gap_rel"], 1e-11)
            cp.Problem(cp.Minimize(sum(terms)), rules).solve("CLARABEL", **tight)
        except cp.SolverError:
            return None
        if any(w.value is None for _, w, _ in parts.values()):
            return None
        found = Model({v: _wide(x.value) for v, x in variables.items()}, {})
        for f, (to_coefficients, w, b) in parts.items():
            intercept = Wide(0 if b.value is None else b.value[0])
            self._add(found, f, _wide(to_coefficients @ w.value), intercept)
        return self._judge(found)

    def _add(self, model: Model, f: Any, coefficients: Any, b: Any) -> None:
        X = self.data[f]
        if f.is_linear:
            values, model.norms[f] = X @ coefficients, coefficients @ coefficients
        else:
            values = self.grams[f] @ coefficients
            model.norms[f] = coefficients @ values
        model.leaves |= {self.uses[f]: values + b, f.weights: coefficients, f.bias: np.array([b])}

    def _judge(self, model: Model) -> Verdict:
        terms, excesses = self._terms(model, np)
        violation = 0.0
        for equal, excess, expression in excesses:
            size = max(self._size(leaf, model) for leaf in expression.parts)
            violation = max(violation, float((np.abs(excess) if equal else -excess).max() / size))
        return Verdict(float(sum(terms)), float(sum(map(abs, terms))), violation)

    def _size(self, leaf: Any, model: Model) -> float:
        f = leaf.function
        reach = np.sqrt(self._stiffness(f)) if f is not None and leaf is f.weights else 1.0
        return float(np.abs(model.leaves[leaf]).max() + self.residual / (reach or 1.0))

    def _terms(self, model: Model, lib: Any) -> tuple[list[Any], list[tuple[bool, Any, Any]]]:
        """The objective's terms, and for each constraint what must be zero or nonnegative."""

        def value(expression: Any) -> Any:
            if not isinstance(expression, sq.Expression):
                return expression
            parts = (p.sparse() @ model.leaves[at] for at, p in expression.parts.items())
            return sum(parts) + expression.constant

        objective = self.problem.objective
        terms = [] if objective.linear is None else [lib.sum(value(objective.linear))]
        excesses = [
            (c.relation == "==", value(c.excess), c.excess) for c in self.problem.constraints
        ]
        for weight, owner in objective.norms:
            if owner not in model.norms:
                terms.append(weight * lib.sum(lib.square(model.leaves[owner])))
                continue
            with_bias = owner.intercept == "penalized"
            bias = with_bias * lib.sum(lib.square(model.leaves[owner.bias]))
            terms.append(weight * (model.norms[owner] + bias))
        for factor, loss in objective.losses:
            z, parameter, weights = (
                value(loss.argument),
                value(loss.parameter),
                loss.entry_weights(),
            )
            if factor < np.inf:
                terms.append(factor * (weights @ _loss(lib, loss.name, z, parameter)))
            else:
                excesses.append((False, (z - parameter)[weights > 0], loss.argument))
        return terms, excesses


def _loss(lib: Any, name: str, z: Any, parameter: Any) -> Any:
    if name.startswith("squared_"):
        return lib.square(_loss(lib, name.removeprefix("squared_"), z, parameter))
    if name == "huber" and lib is cp:
        return 0.5 * cp.huber(z, parameter)
    return {
        "hinge": lambda: lib.maximum(parameter - z, 0),
        "absolute": lambda: lib.maximum(lib.abs(z) - parameter, 0),
        "pinball": lambda: lib.maximum(parameter * z, (parameter - 1) * z),
        "squared": lambda: lib.square(z),
        "huber": lambda: 0.5 * (z**2 - np.maximum(np.abs(z) - parameter, 0) ** 2),
    }[name]()


def refutations(problem: sq.Problem, rows: Any) -> list[str | None]:
    """For each row that says "optimal", the reason why it is not; None if there is none."""
    oracle = Oracle(problem)
    verdicts = [row.solution and oracle.of_solution(row.solution) for row in rows]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        rivals = [each for each in (*verdicts, oracle.of_cvxpy()) if each]
    best = min((each.objective for each in rivals if each.violation <= 1e-12), default=np.inf)

    def refute(row: Any, verdict: Verdict) -> str | None:
        size = abs(verdict.objective)
        allowed = row.tol * (size if size > 1e-8 * oracle.unit else oracle.unit)
        allowed += 1e-14 * verdict.terms
        if verdict.violation > 10 * row.tol:  # The two measure a constraint's size differently.
            return f"it breaks a constraint by {verdict.violation:.1e}"
        if abs(verdict.objective - row.objective) > allowed:
            return f"it reports {row.objective:.10g} for a model worth {verdict.objective:.10g}"
        if verdict.objective - best > allowed:
            return f"it is worth {verdict.objective:.10g}, and another model {best:.10g}"
        return None

    return [refute(r, v) if r.success else None for r, v in zip(rows, verdicts, strict=True)]


def draw(number: int, most_rows: int = 60) -> Case:
    """The sweep's problem with this number. The three difficulties take turns."""
    dice = np.random.default_rng(number)
    family = str(dice.choice([*FAMILIES, "classification", "custom"]))
    kernel, *more = dice.choice([*KERNELS, "linear", "rbf"], dice.integers(1, 4)).tolist()
    trait = str(dice.choice(list(DIFFICULTIES.values())[number % 3]))
    rows, features = int(dice.integers(2, most_rows + 1)), int(dice.integers(1, 6))
    if number % _LARGE_EVERY == _LARGE_EVERY - 1:
        rows, more = int(dice.integers(*_LARGE_ROWS)), []
    return Case(family, kernel, trait, rows, features, number, tuple(more) * (family == "custom"))


class Narrow(Backend):
    """Takes so few rows at a time that even small problems need several working sets."""

    def __init__(self, name: str) -> None:
        self.name, self._solver = name, get_backend(name)
        self.capabilities = replace(self._solver.capabilities, working_rows=8)

    def seconds(self, shape: Shape, formulation: str) -> float:
        return self._solver.seconds(shape, formulation)

    def solve(self, program: Program, settings: Settings) -> Answer:
        return self._solver.solve(program, settings)


def _routes(case: Case) -> Iterator[tuple[Any, str, dict[str, Any]]]:
    """The default solve, a whole QP unless that would be large, and working sets."""
    dice, is_large = np.random.default_rng([case.seed, 1]), case.rows >= _LARGE_ROWS[0]
    limit = {"time_limit": _LARGE_SECONDS if is_large else _SECONDS}
    yield "auto", "auto", limit | {"working_set": "auto", "polish": True}
    for in_parts in [True] if is_large else [False, True]:
        name, formulation = str(dice.choice(BACKENDS)), str(dice.choice(["dual", "slack"]))
        backend = Narrow(name) if in_parts and not is_large else name
        settings = {"working_set": in_parts, "polish": bool(dice.integers(2))}
        yield backend, "auto" if is_large else formulation, limit | settings


def outcomes(case: Case) -> Iterator[tuple[str, str, str]]:
    """For each of a problem's runs: its route, what became of it, and why."""
    problem = case.problem()
    runs = [
        run
        for backend, formulation, settings in _routes(case)
        for run in plan({"problem": problem}, [backend], [formulation], [1e-6], 1, **settings)
    ]
    rows = judged(problem, [measure(problem, run, Ask(own_polishing=True)) for run in runs]).rows
    for row, refuted in zip(rows, refutations(problem, rows), strict=True):
        if row.success:
            outcome = "false optimal" if refuted else "optimal"
            outcome = outcome if refuted or row.agrees else "false disagreement"
        elif row.status in ("infeasible", "unbounded"):
            outcome = "false infeasible"
        else:
            outcome = "not proved" if row.solution is not None else "crash"
        strategy = "no plan" if row.solution is None else row.solution.plan.strategy
        yield f"{row.backend}, {strategy}", outcome, refuted or row.message


def _sweep_one(number: int, most_rows: int) -> Any:
    case = draw(number, most_rows)
    return case, list(outcomes(case))


def main() -> int:
    """Run the sweep. The exit status is 1 if it finds any fault, or too little is proved."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=20_000, help="how many problems")
    parser.add_argument("--start", type=int, default=0, help="the number of the first")
    parser.add_argument("--rows", type=int, default=60, help="the most samples in a small one")
    parser.add_argument("--jobs", type=int, default=1, help="processes")
    parser.add_argument("--verbose", action="store_true", help="list unproved runs too")
    given = parser.parse_args()

    level = {trait: name for name, traits in DIFFICULTIES.items() for trait in traits}
    counts: Counter[tuple[str, str]] = Counter()
    numbers = range(given.start, given.start + given.count)
    tasks = (delayed(_sweep_one)(number, given.rows) for number in numbers)
    for case, found in Parallel(given.jobs, return_as="generator")(tasks):
        for route, outcome, why in found:
            counts.update([(route, outcome), (level[case.trait], outcome)])
            if outcome in FAULTS or (given.verbose and outcome != "optimal"):
                print(f"{outcome} | {route} | {case} | {why}", flush=True)

    columns = ["optimal", "not proved", *FAULTS]
    groups = [*sorted({group for group, _ in counts} - set(DIFFICULTIES)), *DIFFICULTIES]
    cells = [[group, *(f"{counts[group, column]:,}" for column in columns)] for group in groups]
    print(Table(["runs", *columns], cells, 1).text())
    gives_up = any(
        counts[name, "optimal"] < share * sum(counts[name, column] for column in columns)
        for name, share in _LEAST_PROVED.items()
    )
    return int(gives_up or any(outcome in FAULTS for _, outcome in counts))


if __name__ == "__main__":
    sys.exit(main())
