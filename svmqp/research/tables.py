"""One table, written for terminals, notebooks, papers and spreadsheets. Its cells stay text."""

import csv
import html
import io
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rich.cells import cell_len

from svmqp.files.atomic import FilePath, replacing

_LATEX = {
    **{mark: "\\" + mark for mark in "#$%&_{}"},
    **{mark: "{" + mark + "}" for mark in "[]*"},  # After a row's end they would be its options.
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    "∞": r"$\infty$",
    "−": "$-$",
}
# fmt: off
_GREEK = (
    "alpha", "beta", "gamma", "delta", "varepsilon", "zeta", "eta", "theta", "iota", "kappa",
    "lambda", "mu", "nu", "xi", "mathit{o}", "pi", "rho", "varsigma", "sigma", "tau", "upsilon",
    "varphi", "chi", "psi", "omega",
)
_GREEK_CAPITALS = (
    "Gamma", "Delta", "Theta", "Lambda", "Xi", "Pi", "Sigma", "Upsilon", "Phi", "Psi", "Omega",
)
# fmt: on
_LATEX |= {
    letter: f"$\\{name}$"
    for letter, name in zip(
        "αβγδεζηθικλμνξοπρςστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", (*_GREEK, *_GREEK_CAPITALS), strict=True
    )
}
_SET_BY_LATEX = re.compile(r"[ -~¡-ª¬-º¼-ÏÑ-Ýß-ïñ-ýÿĀ-ăĆ-ďĒ-ėĚ-ģĹ-ľŁ-ňŌ-ťŨ-űŴ-ž–—‘’“”…]")
"""The characters that pdfLaTeX sets from UTF-8 without a package."""


@dataclass(frozen=True)
class Table:
    """Cells under a header, with notes below. The first ``labels`` columns are not numbers."""

    header: Sequence[str]
    cells: Sequence[Sequence[str]]
    labels: int
    notes: Sequence[str] = ()

    def _lines(self) -> list[list[str]]:
        return [[printable(cell) for cell in line] for line in (self.header, *self.cells)]

    def _aligned(self, lines: list[list[str]]) -> list[list[str]]:
        widths = [max(3, *map(cell_len, column)) for column in zip(*lines, strict=True)]

        def padded(at: int, cell: str) -> str:
            room = " " * (widths[at] - cell_len(cell))
            return cell + room if at < self.labels else room + cell

        return [[padded(*each) for each in enumerate(line)] for line in lines]

    def text(self) -> str:
        """Aligned plain text."""
        header, *body = self._aligned(self._lines())
        lines = ["  ".join(line) for line in (header, ["-" * len(cell) for cell in header], *body)]
        return "\n".join([*map(str.rstrip, lines), "", *map(printable, self.notes)]).rstrip()

    def html(self) -> str:
        """HTML, marked so that a notebook reads no mathematics into it."""

        def row(tag: str, line: list[str]) -> str:
            sides = ("left" if at < self.labels else "right" for at in range(len(line)))
            cells = (
                f'<{tag} style="text-align:{side}">{html.escape(cell)}</{tag}>'
                for side, cell in zip(sides, line, strict=True)
            )
            return f"<tr>{''.join(cells)}</tr>"

        header, *body = self._lines()
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<table><thead>{row('th', header)}</thead>"
            f"<tbody>{''.join(row('td', line) for line in body)}</tbody></table>"
            f"{''.join(f'<p>{html.escape(printable(note))}</p>' for note in self.notes)}</div>"
        )

    def markdown(self) -> str:
        """A pipe table."""
        header, *body = self._aligned([list(map(_for_markdown, line)) for line in self._lines()])
        rule = [
            "-" * (len(cell) - 1) + ("-" if at < self.labels else ":")
            for at, cell in enumerate(header)
        ]
        table = "\n".join(f"| {' | '.join(line)} |" for line in (header, rule, *body))
        return "\n\n".join([table, *(_for_markdown(printable(note)) for note in self.notes)]) + "\n"

    def latex(self) -> str:
        """A ``tabular`` with the rules of the booktabs package."""
        width = len(self.header)
        header, *body = (" & ".join(map(_for_latex, line)) + r" \\" for line in self._lines())
        notes = [
            rf"\multicolumn{{{width}}}{{p{{0.9\linewidth}}}}"
            rf"{{\footnotesize {_for_latex(printable(note))}}} \\"
            for note in self.notes
        ]
        begin = rf"\begin{{tabular}}{{{'l' * self.labels}{'r' * (width - self.labels)}}}"
        lines = [begin, r"\toprule", header, r"\midrule", *body, r"\bottomrule", *notes]
        return "\n".join([*lines, r"\end{tabular}", ""])


def printable(text: str) -> str:
    """The text with line breaks and terminal codes spelled out."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def shown(value: float | None, form: str) -> str:
    """A formatted number, or a dash where there is none."""
    return "-" if value is None or math.isnan(value) else format(value, form)


def as_csv(header: Sequence[str], lines: Iterable[Sequence[object]]) -> str:
    """CSV, with an apostrophe before any text that a spreadsheet would run as a formula."""

    def cell(value: object) -> object:
        if not isinstance(value, str):
            return None if isinstance(value, float) and math.isnan(value) else value
        text = printable(value)
        return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text

    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows([header, *(map(cell, x) for x in lines)])
    return buffer.getvalue()


def written(text: str, file: FilePath | None) -> str:
    """The text, which is also saved if a file is named."""
    if file is not None:
        with replacing(file) as draft:
            draft.write_text(text, encoding="utf-8")
    return text


def _for_latex(text: str) -> str:
    """Greek becomes mathematics, and what pdfLaTeX would stop at is spelled as its code point."""

    def spelled(character: str) -> str:
        if character in _LATEX or _SET_BY_LATEX.match(character):
            return _LATEX.get(character, character)
        if (simpler := unicodedata.normalize("NFKC", character)) != character:
            return "".join(map(spelled, simpler))
        return f"(U+{ord(character):04X})"

    return "".join(map(spelled, unicodedata.normalize("NFC", text)))


def _for_markdown(text: str) -> str:
    # An underscore inside a word, as in heart_scale, is never emphasis.
    marks = r"[\\`*\[\]|~$#!]|(?<![^\W_])_|_(?![^\W_])"
    return html.escape(re.sub(marks, r"\\\g<0>", text), quote=False)
