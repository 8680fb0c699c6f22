import csv
import io
import math
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt
from scipy.stats import gmean

from svmqp import InputError
from svmqp.research import Comparison, Row
from svmqp.research.tables import Table

NAMES = [
    "<img src=x> &amp; co",
    "=1+1",
    "_a_ | *b* [c](d) `e` \\",
    r"$\frac{1$ 50% #1 ~^",
    "two\nlines \x1b[31m",
]


def comparison(times, time_limit=100.0):
    """From each solver's times by problem, where None is a failure and a list is repeats."""
    rows = []
    for solver, own in times.items():
        for problem, repeats in own.items():
            for seconds in repeats if isinstance(repeats, list) else [repeats]:
                status, gap = ("optimal", 1e-9) if seconds else ("inaccurate", 1e-2)
                outcome = {"status": status, "gap": gap, "violation": 0.0, "time": seconds or 0.5}
                outcome |= {"claim_true": bool(seconds), "total_time": seconds or 0.5}
                rows.append(Row(problem, solver, "dual", 1e-6, solver=solver, **outcome))
    return Comparison(tuple(rows), {"time_limit": time_limit}, {})


TIMES = {"a": {"p": 1.0, "q": [3.0, 4.0, 50.0], "r": None}, "b": {"p": 2.0, "q": 1.0, "r": 8.0}}


@pytest.fixture
def ax():
    return pytest.importorskip("matplotlib.figure").Figure().subplots()


def test_failures_count_as_the_time_limit_and_repeats_by_their_median():
    result = comparison(TIMES)
    assert result.success_rate() == {"a": 0.8, "b": 1.0}
    expected = {"a": gmean([11, 14, 110]) - 10, "b": gmean([12, 11, 18]) - 10}
    assert result.shifted_geometric_mean(10) == pytest.approx(expected)
    assert result.summary().false_claims.to_dict() == {"a": 1, "b": 0}
    assert "a: inaccurate on r." in str(result)


def test_tables_and_profiles_are_filtered_and_grouped_by_tolerance(ax):
    times = {("a", 1e-3): 1.0, ("b", 1e-3): 2.0, ("a", 1e-6): 40.0, ("b", 1e-6): 10.0}
    rows = tuple(
        Row("p", name, "dual", tol, status="optimal", solver=name, time=seconds)
        for (name, tol), seconds in times.items()
    )
    result = Comparison(rows, {"time_limit": 100.0}, {})
    assert result.summary().relative.tolist() == pytest.approx([1, 2, 4, 1])
    assert result.select(tol=1e-6).summary().relative.to_dict() == pytest.approx({"a": 4, "b": 1})
    assert result.select(tol=[1e-3, 1e-6], backend="b").rows == rows[1::2]
    assert len(result.groupby("tol")[1e-3].plot_profile(ax).lines) == 2
    with pytest.raises(InputError, match=r"no row has tol=0\.1; choose from \[0\.001, 1e-06\]"):
        result.select(tol=0.1)
    with pytest.raises(InputError, match="unknown column 'tolerance'"):
        result.select(tolerance=1e-6)


@pytest.mark.parametrize(("time_limit", "charge"), [(100, 100), (2, 50), (math.inf, 500)])
def test_failing_is_never_quicker_than_succeeding(time_limit, charge):
    assert comparison(TIMES, time_limit).failure_time == charge


def test_the_profile_steps_up_at_each_ratio_and_never_for_a_failure(ax):
    a, b = comparison(TIMES).plot_profile(ax).lines
    assert a.get_xydata().ravel() == pytest.approx([1, 0, 1, 1 / 3, 4, 2 / 3, 6, 2 / 3])
    assert b.get_xydata()[-2:].tolist() == [[2, 1], [6, 1]]


def test_accuracy_is_plotted_against_time(ax):
    a, b = comparison(TIMES).plot_accuracy(ax, problem="r").lines
    assert [*a.get_xydata()[0], *b.get_xydata()[0]] == pytest.approx([0.5, 1e-2, 8, 1e-9])
    with pytest.raises(InputError, match="unknown problem 's'"):
        comparison(TIMES).plot_accuracy(ax, problem="s")


@pytest.mark.parametrize("plot", ["plot_profile", "plot_accuracy"])
def test_a_comparison_in_which_everything_crashed_can_be_shown(ax, plot):
    rows = (Row("p", "a", "dual", 1e-6, status="crashed", solver="a", total_time=1.0),)
    result = Comparison(rows, {"time_limit": 10.0}, {})
    getattr(result, plot)(ax).figure.draw_without_rendering()
    assert result.shifted_geometric_mean() == {"a": pytest.approx(10)}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)


@pytest.mark.parametrize("name", NAMES)
def test_names_stay_text(name, ax, tmp_path):
    result = comparison({name: {name: None, "other": 1.0}})
    spelled = name.replace("\n", r"\n").replace("\x1b", r"\x1b")
    assert str(result).splitlines()[2].startswith(spelled)

    markdown = MarkdownIt().enable(["table", "strikethrough"]).render(result.to_markdown())
    for page in (Page(result._repr_html_()), Page(markdown)):
        assert page.tags <= {"div", "table", "thead", "tbody", "tr", "th", "td", "p"}
        assert {spelled, f"{spelled}: inaccurate on {spelled}."} <= set(page.texts)

    result.to_csv(tmp_path / "runs.csv")
    cell = next(csv.DictReader(io.StringIO((tmp_path / "runs.csv").read_text())))["problem"]
    assert cell == "'" * name.startswith("=") + spelled

    result.plot_accuracy(ax, problem=name).figure.draw_without_rendering()
    assert (
        [text.get_text() for text in ax.get_legend().get_texts()] == [ax.get_title()] == [spelled]
    )


def test_latex_escapes_every_special_character():
    lines = comparison({r"[a_b] 5% & $\x{~^}#": {"p": 1.0}}).to_latex().splitlines()
    assert lines[0] == r"\begin{tabular}{lrrrrr}"
    assert lines[4] == (
        r"{[}a\_b{]} 5\% \& \$\textbackslash{}x\{\textasciitilde{}\textasciicircum{}\}\#"
        r" & 1 & 100\% & 0 & 1 & 1.0 \\"
    )


def test_latex_holds_only_what_pdflatex_can_set():
    line = Table(["ν-SVC, Γ ≤ 10², größe, 中"], [], 1).latex().splitlines()[2]
    assert line == r"$\nu$-SVC, $\Gamma$ $\leq$ 10², größe, (U+4E2D) \\"
