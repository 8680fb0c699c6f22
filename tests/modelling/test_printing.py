"""Printed problems: the textbook's words for known ones, and the right numbers for any."""

import math
import re

import numpy as np
import pytest
import scipy.sparse as sp
from matplotlib.mathtext import MathTextParser
from numpy.testing import assert_allclose

import svmqp as sq
from svmqp.modelling.leaves import Values
from svmqp.modelling.printing.derivation import Derivation
from svmqp.modelling.printing.notation import words
from svmqp.modelling.syntax import Syntax
from tests.modelling import test_matrices
from tests.pages import ROOT, run_page

RNG = np.random.default_rng(0)
X, TARGET, M = RNG.normal(size=(20, 5)), RNG.normal(size=20), RNG.normal(size=(4, 20))
Y, RBF = np.sign(TARGET), sq.RBF(0.1)


def lines(printed):
    """The formulas, without their headings and remarks."""
    return [line[14:].partition("   ")[0] for line in str(printed).splitlines()[1:]]


def fairness():
    f = sq.Function(RBF)
    rule = f(X[:8]).mean() - f(X[8:]).mean() <= 0.05
    return sq.Problem(0.5 * sq.squared_norm(f) + 10 * sq.hinge(Y * f(X)), rule)


def lasso():
    f = sq.Function()
    return sq.Problem(sq.absolute(f.w) + sq.huber(TARGET - f(X), 2), f.w >= 0)


def tangle():
    """Every operator, broadcasting, a linear term and a sum that is too long to print."""
    f, g = sq.Function(RBF, "penalized"), sq.Function(intercept="none")
    h, v, s = sq.Function(), sq.Variable(4), sq.Variable()
    norms = sq.squared_norm(f) + 3 * sq.squared_norm(g) + sq.squared(s) / 4
    losses = (
        2 * sq.hinge(Y * (f(X) - g(X).mean()) / 3, s + 1, weights=np.arange(1, 21))
        + sq.absolute(M @ h(X) - v, [1, 2, 3, 4], squared=True, weights=2)
        + sq.pinball(-(g(X) @ sp.csr_array(M.T))[[0, 0, 3]] + v[1:] / [2, 3, 4] + g.b, 0.3)
        + sq.huber(f(X[:5]) - h.w + f.b, 0.7)
    )
    linear = (TARGET * h(X)).sum() - 2 * (v @ M[:, 0] + 1) + (g.w / X[0]).mean() + (M @ h(X))[2]
    rules = [
        TARGET * v.sum() <= f(X)[::-1] + 2,
        sum(k * f(X)[k] + v[k % 4] - 1 for k in range(20)) == h.b,
        (Y * h(X))[Y > 0].mean() >= s * np.ones(3),
    ]
    return sq.Problem(norms + losses + linear + 5, rules)


def multiclass():
    f = sq.Function(RBF, "none", outputs=4)
    return sq.Problem(0.5 * sq.squared_norm(f) + 2 * sq.row_max(f(X) + M.T))


def smooth():
    f = sq.Function(RBF)
    return sq.Problem(0.5 * sq.squared_norm(f) + sq.quad_form(f(X), M.T @ M) + sq.hinge(Y * f(X)))


def matrix_tangle():
    """Every operator on matrices, in losses, in constraints and in the linear term."""
    data, targets = X[: test_matrices.N], test_matrices.Y
    f, g, V = sq.Function(RBF, outputs=3), sq.Function(outputs=3), sq.Variable(targets.shape)
    objective = sq.squared_norm(f) + sq.squared_norm(g) + sq.quad_form(g.w, X.T @ X)
    objective += sq.row_max(f(data) - V, weights=np.arange(1, 13)) + sq.squared(g.b - 1)
    objective += sq.hinge(sum(k * g(data) - V for k in range(30)), weights=[1, 2, 3])
    for write in test_matrices.FORMULAS:
        objective += sq.absolute(write(f(data)) - 1) + write(V - g(data)).sum()
    return sq.Problem(objective, [write(V) >= 1 for write in test_matrices.FORMULAS])


TEXTBOOK = {
    "row_max": (
        multiclass,
        ["½ ‖w‖²", "+ 2 Σ max(f(X) + M, axis=1)", "f(x) = wᵀφ(x)", "X", "M"],
        ["½ trace((−α)ᵀ K (−α))", "− Σ M ∘ α", "sum(α, axis=1) − 2 𝟏 = 0", "α ≥ 0", "w = −φ(X)ᵀα"],
    ),
    "quad_form": (
        smooth,
        ["½ ‖w‖²", "+ f(X)ᵀ M f(X)", "+ Σ max(0, 1 − y ∘ f(X))"],
        ["½ (Rᵀα + y ∘ β)ᵀ K (Rᵀα + y ∘ β)", "+ 0.25 ‖α‖²", "− Σ β", "Σ Rᵀα + yᵀβ = 0", "α free"],
    ),
    "hard margin": (
        lambda: sq.classification(X, Y, math.inf),
        ["½ ‖w‖²", "y ∘ f(X) ≥ 1", "f(x) = wᵀx + b"],
        ["½ ‖Xᵀ(y ∘ α)‖²", "− Σ α", "yᵀα = 0", "α ≥ 0", "w = Xᵀ(y ∘ α)"],
    ),
    "squared hinge": (
        lambda: sq.classification(X, Y, 5, loss="squared_hinge", intercept="penalized"),
        ["½ ‖w‖²", "+ ½ b²", "+ 5 Σ max(0, 1 − y ∘ f(X))²"],
        ["½ ‖Xᵀ(y ∘ α)‖²", "+ ½ (yᵀα)²", "+ 0.05 ‖α‖²", "− Σ α", "α ≥ 0"],
    ),
    "nu": (
        lambda: sq.nu_classification(X, Y, 0.25, kernel=RBF, sample_weight=np.full(20, 2)),
        ["½ ‖w‖²", "+ Σ s ∘ max(0, ρ − y ∘ f(X))", "− 10 ρ"],
        ["½ (y ∘ α)ᵀ K (y ∘ α)", "yᵀα = 0", "Σ α = 10", "0 ≤ α ≤ s"],
    ),
    "regression": (
        lambda: sq.regression(X, TARGET, 3, kernel=RBF),
        ["½ ‖w‖²", "+ 3 Σ max(0, |y − f(X)| − 0.1)"],
        ["½ (α − β)ᵀ K (α − β)", "+ 0.1 Σ α", "− yᵀα", "+ 0.1 Σ β", "+ yᵀβ", "Σ α − Σ β = 0"],
    ),
    "fairness": (
        fairness,
        ["½ ‖w‖²", "+ 10 Σ max(0, 1 − y ∘ f(X))", "mean(f(X2)) − mean(f(X3)) ≤ 0.05"],
        ["½ ‖φ(X)ᵀ(y ∘ α) − φ(X2)ᵀ(β 𝟏/8) + φ(X3)ᵀ(β 𝟏/12)‖²", "− Σ α", "+ 0.05 β", "yᵀα = 0"],
    ),
    "lasso": (
        lasso,
        ["Σ |w|", "+ Σ huber(y − f(X), 2)", "w ≥ 0"],
        ["½ ‖β‖²", "− yᵀβ", "Xᵀβ − α + γ = 0", "Σ β = 0", "−1 ≤ α ≤ 1", "−2 ≤ β ≤ 2", "γ ≥ 0"],
    ),
}


@pytest.mark.parametrize("name", TEXTBOOK)
def test_known_problems_and_their_duals_read_as_in_the_textbook(name):
    build, primal, dual = TEXTBOOK[name]
    problem = build()
    assert lines(problem)[: len(primal)] == primal
    assert lines(problem.dual())[: len(dual)] == dual


def test_the_manual_shows_what_is_printed():
    page = ROOT / "docs" / "modelling.md"
    problem = run_page(page)["by_hand"]
    assert f"{problem}\n{problem.dual()}\n" in page.read_text(encoding="utf-8")


def test_a_qp_prints_its_sizes_above_its_mathematics():
    problem = fairness()
    dual = problem.to_qp("dual")
    assert str(dual).startswith("dual QP: 21 variables, 1 row")
    assert lines(dual) == lines(problem.dual())
    assert r"\text{dual QP: 21 variables" in dual._repr_latex_()
    assert lines(problem.to_qp("slack")) == lines(problem)


def evaluated(node, multipliers):
    """A tree of the symbolic dual, in NumPy."""
    if not isinstance(node, Syntax):
        return node
    if node.operator == "leaf":
        return multipliers[node.operands[0]].reshape(node.shape)
    first, second = (evaluated(each, multipliers) for each in (*node.operands, None)[:2])

    def placed():
        total = np.zeros(node.shape)
        np.add.at(total, second, np.reshape(first, total[second].shape))
        return total

    def repeated():
        lengths = [1 if axis in second else n for axis, n in enumerate(node.shape)]
        return np.broadcast_to(first.reshape(lengths), node.shape)

    operations = {
        "*": lambda: first * second,
        "/": lambda: first / second,
        "@": lambda: first @ np.atleast_1d(second),
        "transposed @": lambda: first.T @ np.atleast_1d(second),
        "right transposed @": lambda: first @ second.T,
        "outer": lambda: np.outer(first, second),
        "transpose": lambda: first.T,
        "reshape": lambda: first,
        "sum": lambda: first.sum(axis=second),
        "spread": lambda: first * np.ones(node.shape) / second,
        "repeat": repeated,
        "place": placed,
    }
    return np.reshape(operations[node.operator](), node.shape)


@pytest.mark.parametrize("build", [tangle, matrix_tangle, *(each[0] for each in TEXTBOOK.values())])
def test_the_symbolic_dual_is_the_dual_qp(build):
    problem = build()
    qp, structure = problem.to_qp("dual"), problem.structure
    dual = Derivation(problem.objective, problem.constraints, structure)
    alpha = {each.unknown: RNG.normal(size=each.unknown.size) for each in dual.multipliers}

    def total(terms, size):
        values = (factor * np.ravel(evaluated(node, alpha)) for factor, node in terms)
        return sum(values, np.zeros(size))

    def on_points(function):
        uses = [
            at for at in dual.coefficients if isinstance(at, Values) and at.function is function
        ]
        points = [np.zeros((0, 5)), *(at.points.matrix for at in uses)]
        coefficients = np.hstack([[], *(total(dual.coefficients[at], at.size) for at in uses)])
        return np.vstack(points), coefficients.reshape(-1, function.output_count)

    def coefficient(unknown):
        direct = total(dual.coefficients.get(unknown, []), unknown.size)
        if unknown.function is None or unknown is unknown.function.bias:
            return direct
        points, coefficients = on_points(unknown.function)
        return direct + (points.T @ coefficients).ravel()

    objective, bounds = total(dual.linear, 1).item(), []
    for owner, penalty in structure.penalties.items():
        if owner in structure.functions:
            points, coefficients = on_points(owner)
            objective += np.vdot(coefficients, RBF(points, points) @ coefficients) / (2 * penalty)
        else:
            objective += coefficient(owner) @ coefficient(owner) / (2 * penalty)
    for unknown, _, lower, upper, curvature, weights in dual.multipliers:
        weights = np.ones(unknown.size) if weights is None else weights.ravel()
        objective += curvature / 2 * (alpha[unknown] ** 2 / weights).sum()
        bounds.append(np.outer([lower, upper], weights))
    free = [coefficient(each) for each in structure.unknowns() if each not in structure.penalties]

    x = np.concatenate(list(alpha.values()))
    assert objective == pytest.approx(qp.objective(x), rel=1e-10)
    assert_allclose(np.hstack([[], *free]), qp.A @ x - qp.l, atol=1e-10)
    assert_allclose(np.hstack(bounds), [qp.lb, qp.ub])
    assert re.search(f"{len(qp.q):,} multipliers, {len(qp.l)} equalit", str(problem.dual()))


AWKWARD = "a_b $x$ <i>{50%} \\end{array} #1 & ^~\n\x1b[2J"


def awkward():
    f, v = sq.Function(name=AWKWARD), sq.Variable(5, name="y")
    labelled = sq.classification(X, np.where(Y > 0, AWKWARD, "$"))
    return labelled.subject_to(f(X) >= 0, f.w == v, labelled.f.w <= 1e-9 * v)


@pytest.mark.parametrize(
    "build", [tangle, awkward, fairness, multiclass, smooth, matrix_tangle, TEXTBOOK["nu"][0]]
)
def test_the_latex_parses(build):
    parser = MathTextParser("path")
    for printed in (problem := build(), problem.dual()):
        opening, *rows, closing = printed._repr_latex_().splitlines()
        assert (opening, closing) == (r"$$\begin{array}{ll}", r"\end{array}$$")
        assert len(rows) == len(str(printed).splitlines())
        for row in rows:
            heading, formula = re.split(r"(?<!\\)&", row.removesuffix(r" \\"))
            assert formula.isascii()
            # matplotlib has no command for an ampersand, and takes a bare one.
            assert parser.parse(f"${heading}{formula}$".replace(r"\&", "&")).width > 0


def test_names_and_labels_stay_text():
    assert words("a_b $x$").latex == r"\text{a}\_\text{b }\$\text{x}\$"
    for printed in (problem := awkward(), problem.dual()):
        assert str(printed).replace("\n", "").isprintable()
        latex = printed._repr_latex_()
        assert latex.count(r"\end{") == 1
        assert "<i>" not in latex
        assert not re.search(r"(?<!\\)[$%#]", latex[2:-2])


def test_a_name_is_never_used_twice():
    printed = str(awkward())
    assert "y   (5 unknowns)" in printed
    assert "y2   (20 signs)" in printed


def test_a_huge_model_prints_briefly():
    f, v = sq.Function(), sq.Variable()
    doubled = v
    for _ in range(60):
        doubled = doubled + doubled
    rows = [f(X[:1] + k) for k in range(300)]
    problem = sq.Problem(
        sum(map(sq.hinge, rows)) + doubled, [sum(rows) <= 1, *(r >= 0 for r in rows)]
    )
    for printed in (str(problem), str(problem.dual())):
        assert "601" in printed
        assert len(printed) < 5000
