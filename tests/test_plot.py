import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import svmqp as sq

matplotlib = pytest.importorskip("matplotlib")

X = np.random.default_rng(0).normal(size=(40, 2))
Y = X[:, 0] + X[:, 1] ** 2 > 0.6
LINE = np.linspace(0, 6, 40)[:, None]
WAVE = np.sin(LINE[:, 0]) + 0.2 * X[:, 0]


@pytest.fixture
def ax():
    from matplotlib.figure import Figure

    return Figure(figsize=(3, 2)).subplots()


def drawn(ax, label):
    return next(artist for artist in ax.get_children() if artist.get_label().startswith(label))


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize("kernel", [None, sq.Polynomial(2), sq.RBF(0.5), lambda A, B: A @ B.T])
def test_curves_lie_on_the_boundary_and_both_margins(ax, kernel):
    solution = sq.solve(sq.classification(X, Y, C=3, kernel=kernel))
    assert sq.plot.boundary(solution, X, Y, ax=ax, resolution=100) is ax
    contours = [each for each in ax.collections if getattr(each, "filled", True) is False]
    curves = {v: p for each in contours for v, p in zip(each.levels, each.get_paths(), strict=True)}
    assert sorted(curves) == [-1, 0, 1]
    for level, curve in curves.items():
        np.testing.assert_allclose(solution.decision_function(curve.vertices), level, atol=0.01)
    np.testing.assert_array_equal(drawn(ax, "support").get_offsets(), X[solution.support])
    np.testing.assert_array_equal(drawn(ax, "True").get_offsets(), X[Y])


def test_one_class_has_no_margins_and_axes_are_made_if_needed():
    from matplotlib import pyplot

    ax = sq.plot.boundary(sq.solve(sq.one_class(X, kernel=sq.RBF(1))), X, resolution=20)
    pyplot.close(ax.figure)
    assert legend(ax) == ["samples", "boundary", "support vectors"]


def test_labels_and_names_stay_text(ax):
    frame, labels = pd.DataFrame(X, columns=[r"$\oops$", "b"]), np.where(Y, "_hidden", "$^$")
    solution = sq.solve(sq.classification(frame, labels))
    sq.plot.boundary(solution, frame.iloc[:, ::-1], labels, ax=ax, resolution=20)
    ax.figure.savefig(io.BytesIO())
    assert (legend(ax)[:2], ax.get_xlabel()) == (["$^$", "_hidden"], r"$\oops$")
    np.testing.assert_array_equal(drawn(ax, "support").get_offsets(), X[solution.support])


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_the_tube_has_the_width_of_the_problem(ax, loss):
    solution = sq.solve(sq.regression(LINE, WAVE, 10, 0.25, kernel=sq.RBF(0.5), loss=loss))
    assert sq.plot.tube(solution, LINE, WAVE, ax=ax) is ax
    across, up = drawn(ax, "tube").get_paths()[0].vertices.T
    np.testing.assert_allclose(abs(up - solution.predict(across[:, None])), 0.25, atol=1e-4)
    assert len(drawn(ax, "support").get_offsets()) == len(solution.support)


@pytest.mark.parametrize(
    ("kernel", "show", "measure"),
    [
        (None, "auto", lambda solution: solution.w[0]),
        (sq.RBF(1), "auto", lambda solution: len(solution.support)),
        (None, "objective", lambda solution: solution.objective),
    ],
)
def test_a_path_is_drawn_in_the_order_of_C(ax, kernel, show, measure):
    C = [1, 0.1, 10]
    solutions = sq.path(sq.classification(X, Y, kernel=kernel), C=C)
    assert sq.plot.path(solutions, C, show, ax=ax).get_xscale() == "log"
    assert ax.lines[0].get_xydata().tolist() == [[C[i], measure(solutions[i])] for i in (1, 0, 2)]


def test_sparsity_shows_each_nonzero(ax):
    qp = sq.classification(X, Y).to_qp("slack")
    picture = sq.plot.sparsity(qp, ax=ax).images[0].get_array()
    stacked = np.vstack([qp.P.toarray(), qp.A.toarray()])
    np.testing.assert_array_equal((picture < 1).any(axis=2), stacked != 0)


def test_sparsity_of_a_large_qp_with_no_rows_keeps_its_one_nonzero(ax):
    import scipy.sparse as sp

    P = sp.coo_array(([1.0], ([7], [7])), shape=(100_000, 100_000))
    qp = sq.QP(P, np.zeros(100_000), variable_blocks={"$^$": slice(0, 100_000)})
    assert (sq.plot.sparsity(qp, ax=ax).images[0].get_array() < 1).any(axis=2).sum() == 1
    ax.figure.savefig(io.BytesIO())


def test_what_cannot_be_drawn_is_named(ax):
    problem = sq.classification(LINE, Y)
    gram = sq.solve(sq.classification(X @ X.T, Y, kernel=sq.Precomputed()))
    with pytest.raises(sq.InputError, match="has 1 features, but boundary draws 2"):
        sq.plot.boundary(sq.solve(problem), LINE, Y, ax=ax)
    with pytest.raises(sq.InputError, match="precomputed"):
        sq.plot.boundary(gram, X, Y, ax=ax)
    with pytest.raises(sq.InputError, match="takes the Solution"):
        sq.plot.tube(problem, LINE, WAVE, ax=ax)
    with pytest.raises(sq.InputError, match="takes a QP"):
        sq.plot.sparsity(problem, ax=ax)


def test_a_missing_matplotlib_says_how_to_install_it():
    code = "import sys; sys.modules['matplotlib'] = None; import svmqp.plot"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'pip install ".[plot]"' in done.stderr


def test_a_heat_map_shows_the_best_score_of_each_cell(ax):
    from svmqp.estimators import SVC, GridSearchCV

    grid = {"C": [10, 0.1], "gamma": [2, "scale", 0.01], "kernel": ["rbf", "poly"]}
    search = GridSearchCV(SVC(), grid, cv=2).fit(X, Y)
    sq.plot.heatmap(search, ax=ax)
    best = search.cv_results_["mean_test_score"].reshape(2, 3, 2).max(axis=2)
    assert ax.images[0].get_array().tolist() == best[::-1, [2, 0, 1]].tolist()
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("gamma", "C")
    assert [label.get_text() for label in ax.get_xticklabels()] == ["0.01", "2", "scale"]
    column, row = ax.patches[0].get_center()
    assert ax.images[0].get_array()[round(row), round(column)] == search.best_score_


def test_a_heat_map_of_one_parameter_keeps_text_literal(ax):
    scores = {"mean_test_a": [0.0, 1.0], "mean_test_$b^$": [0.5, np.nan]}
    results = {"params": [{"$x_$": "$^$"}, {"$x_$": None}], **scores}
    sq.plot.heatmap(results, metric="$b^$", ax=ax).figure.savefig(io.BytesIO(), format="png")
    assert ax.images[0].get_array().tolist() == [[0.5, None]]
    with pytest.raises(sq.InputError, match="unknown parameter"):
        sq.plot.heatmap(results, "C")
    with pytest.raises(sq.InputError, match="has been fitted"):
        sq.plot.heatmap(None)
