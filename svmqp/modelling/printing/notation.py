"""Mathematics as text and as LaTeX at once, from templates that are written in Unicode."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from string import Formatter
from typing import NamedTuple

SUM, PRODUCT, ATOM = range(3)
"""How tightly a formula holds together, which decides where it needs brackets."""

MOST_SHOWN = 12
"""Longer lists and sums are cut short."""

_BINDINGS = {"": SUM, "product": PRODUCT, "atom": ATOM}
_GREEK = {
    letter: "\\" + unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    for letter in "αβγδεζηθικλμνξπρστυφχψω"
}
_SIGNS = {
    **_GREEK,
    **{"Σ": r"\sum", "−": "-", "∘": r"\circ", "×": r"\times", "‖": r"\Vert", "⋯": r"\cdots"},
    **{"≤": r"\leq", "≥": r"\geq", "²": "^{2}", "ᵀ": r"^{\top}", "𝟏": r"\mathbf{1}"},
}
_TO_LATEX = str.maketrans({sign: f"{command} " for sign, command in _SIGNS.items()})
# Renderers disagree on escapes inside \text, so these characters are set outside it.
_SPECIAL = {
    **{sign: f"{{{_SIGNS[sign]}}}" for sign in (*_GREEK, "×")},
    **{character: "\\" + character for character in "#$%&_{}"},
    **{"\\": r"\backslash ", "^": r"{\wedge}", "~": r"{\sim}", "<": "{<}", ">": "{>}"},
}
_SPECIAL_OR_PLAIN = re.compile("[{0}]|[^{0}]+".format(re.escape("".join(_SPECIAL))))
_LETTER = re.compile(f"([A-Za-z{''.join(_GREEK)}])([0-9]*)('*)")


class Formula(NamedTuple):
    """One piece of mathematics in both notations."""

    text: str
    latex: str
    binding: int = ATOM


def formula(template: str, *parts: Formula, binding: int = ATOM) -> Formula:
    """Fill a template. ``{0:product}`` brackets a sum, and ``{0:atom}`` a product too."""
    text, latex = "", ""
    for literal, field, needs, _ in Formatter().parse(template):
        text += literal
        latex += re.sub("[a-z]{3,}", r"\\operatorname{\g<0>}", literal).translate(_TO_LATEX)
        if field is not None:
            part = parts[int(field)]
            if part.binding < _BINDINGS[needs or ""]:
                part = formula("({0})", part)
            text, latex = text + part.text, latex + part.latex
    return Formula(text, latex, binding)


def words(text: str) -> Formula:
    """Text that stays text, whoever wrote it."""
    text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    runs = _SPECIAL_OR_PLAIN.findall(text)
    return Formula(text, "".join(_SPECIAL.get(run) or rf"\text{{{run}}}" for run in runs))


def symbol(name: str) -> Formula:
    """A name: one letter with any number below it, or else text."""
    if (match := _LETTER.fullmatch(name)) is None:
        return words(name)
    letter, below, primes = match.groups()
    return Formula(name, f"{{{_GREEK.get(letter, letter)}{f'_{{{below}}}' * bool(below)}{primes}}}")


def number(value: float) -> Formula:
    """A number to six digits."""
    if value < 0:
        return formula("−{0}", number(-value), binding=SUM)
    if value == 0.5:
        return Formula("½", r"\frac{1}{2}")
    text = f"{abs(value):.6g}"
    digits, _, power = text.partition("e")
    if not power:
        return Formula(text, text)
    return Formula(text, rf"{digits} \cdot 10^{{{int(power)}}}", PRODUCT)


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """Such as ``1 row`` or ``2,000 rows``."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def multiple(factor: float, part: Formula | None) -> Formula:
    """``factor`` times a part, or the number alone if there is none."""
    if part is None:
        return number(factor)
    if factor < 0:
        return formula("−{0:product}", multiple(-factor, part), binding=SUM)
    if factor == 1:
        return part
    digits, part = number(factor), formula("{0:product}", part)
    return Formula(f"{digits.text} {part.text}", rf"{digits.latex}\,{part.latex}", PRODUCT)


def summands(terms: Iterable[tuple[float, Formula | None]]) -> list[Formula]:
    """The multiples in a sum, each after the first with its sign in front."""
    signed: list[Formula] = []
    for factor, part in islice(terms, MOST_SHOWN + 1):
        template = "− {0:product}" if factor < 0 else "+ {0:product}"
        if len(signed) == MOST_SHOWN:
            signed.append(formula("+ ⋯"))
        elif signed:
            signed.append(formula(template, multiple(abs(factor), part)))
        else:
            signed.append(multiple(factor, part))
    return signed or [number(0)]


def total(terms: Iterable[tuple[float, Formula | None]]) -> Formula:
    """A sum of multiples on one line."""
    signed = summands(terms)
    return signed[0] if len(signed) == 1 else joined(signed, " ")


def joined(parts: Sequence[Formula], separator: str) -> Formula:
    """Formulas with spaces or punctuation between them."""
    text, latex, _ = zip(*parts, strict=True)
    return Formula(separator.join(text), separator.join(latex), SUM)


def noted(part: Formula, note: str) -> Formula:
    """A line with a remark after it."""
    remark = words(f"({note})")
    return Formula(f"{part.text}   {remark.text}", rf"{part.latex} \quad {remark.latex}")


def cut_short(lines: Iterable[Formula], count: int) -> list[Formula]:
    """The first few of ``count`` lines, and how many more there are."""
    rest = [words(f"and {count - MOST_SHOWN:,} more")] * (count > MOST_SHOWN)
    return [*islice(lines, MOST_SHOWN), *rest]


@dataclass(frozen=True, repr=False)
class Statement:
    """An optimisation problem written out: text in a terminal, and LaTeX in a notebook.

    Attributes:
        title: What it is, with its sizes.
        lines: The formulas under each heading, such as ``"subject to"``.
    """

    title: str
    lines: dict[str, list[Formula]]

    def _rows(self) -> list[tuple[str, Formula]]:
        groups = self.lines.items()
        return [("" if at else key, line) for key, lines in groups for at, line in enumerate(lines)]

    def __repr__(self) -> str:
        return "\n".join([self.title, *(f"  {key:<12}{line.text}" for key, line in self._rows())])

    def _repr_latex_(self) -> str:
        # The empty group makes a leading + or − an operator between terms.
        rows = [f"& {words(self.title).latex}"]
        rows += [f"{words(key).latex} & {{}}{line.latex}" for key, line in self._rows()]
        return "$$\\begin{array}{ll}\n" + " \\\\\n".join(rows) + "\n\\end{array}$$"
