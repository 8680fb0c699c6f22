"""The commands and their options."""

from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Sequence
from importlib import metadata
from typing import Any

from svmqp.formulations import FORMULATIONS
from svmqp.modelling.families import LOSSES

_DATA = "an svmlight or CSV file, plain, .gz, .bz2 or .xz; - is standard input"


def parse(argv: Sequence[str]) -> Namespace:
    """The arguments, with the function to run named by ``command``."""
    parser = ArgumentParser(
        prog="svmqp",
        description="Train support vector machines on any QP solver, with a proof of optimality.",
        epilog="For a command's options, run: svmqp COMMAND --help",
    )
    parser.add_argument("--version", action="version", version=f"svmqp {metadata.version('svmqp')}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(function: str, summary: str) -> ArgumentParser:
        name = function.partition(":")[2]
        added = commands.add_parser(name, help=summary, description=f"{name}: {summary}.")
        added.set_defaults(command=function)
        added.add_argument("--json", action="store_true", help="print the result as JSON")
        return added

    _train(command("training:train", "fit a model to a data file and save it"))
    _predict(command("prediction:predict", "apply a model to a data file, and score it"))
    _crosscheck(command("solvers:crosscheck", "check that all backends and formulations agree"))
    _compare(command("solvers:compare", "time backends on data files and QP files"))
    _export(command("solvers:export", "write a model's QP for other solvers"))
    command("solvers:backends", "list the backends and their versions")
    if argv and argv[0] in commands.choices:
        # Only this way may options stand between a file and an optional second one.
        return commands.choices[argv[0]].parse_intermixed_args(argv[1:])
    return parser.parse_args(argv or ["--help"])


def _train(parser: ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help=_DATA)
    _output(parser, "MODEL", "the model file to write")
    _reader_options(parser, training=True)
    model = _model_options(parser, "rbf")
    model(
        "--multiclass",
        choices=("ovo", "ovr"),
        default="ovo",
        help="a function for each pair of classes (the default), or for each class",
    )
    add = _solver_options(parser, "the whole training")
    add("-b", "--backend", default="auto", metavar="NAME", help="one from `svmqp backends`")
    add("--formulation", choices=("auto", *FORMULATIONS), default="auto", help="the QP to solve")
    _progress(parser)


def _predict(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file from svmqp train or Solution.save")
    parser.add_argument("data", metavar="DATA", help=_DATA)
    _output(parser, "OUT", "the file for the predictions (default: standard output)")
    parser.add_argument(
        "--decision-values",
        action="store_true",
        help="write decision values in place of predictions",
    )
    _reader_options(parser, training=False)


def _crosscheck(parser: ArgumentParser) -> None:
    default = " (default: scikit-learn's breast cancer data, standardised)"
    parser.add_argument("data", metavar="FILE", nargs="?", help=_DATA + default)
    _reader_options(parser, training=True)
    _model_options(parser, "linear")
    _many_solvers(parser)


def _compare(parser: ArgumentParser) -> None:
    qp = "; or a QP as .mps, .qps, .mat or .npz"
    parser.add_argument("files", metavar="FILE", nargs="+", help=_DATA + qp)
    parser.add_argument("-o", "--output", help="write every run as .csv, or a .md or .tex summary")
    _reader_options(parser, training=True)
    _model_options(parser, "linear")
    add = _many_solvers(parser)
    add("--repeats", type=int, default=1, metavar="N", help="timed runs of each (default: 1)")
    add("-j", "--jobs", type=int, default=1, metavar="N", help="runs at a time (default: 1)")
    add("--store", "--resume", metavar="FOLDER", help="keep finished runs here, and reuse them")
    _progress(parser)


def _export(parser: ArgumentParser) -> None:
    parser.add_argument("data", metavar="FILE", help=_DATA + "; or a QP file to convert")
    _output(parser, "OUT", "an .mps, .qps, .mat or .npz file (default: FILE's name with .mps)")
    parser.add_argument(
        "--formulation", choices=FORMULATIONS, default="dual", help="the QP (default: dual)"
    )
    _reader_options(parser, training=True)
    _model_options(parser, "linear")


def _output(parser: ArgumentParser, name: str, summary: str) -> None:
    parser.add_argument("target", metavar=name, nargs="?", help=summary)
    flags = ["-o", "--output"] + ["--model"] * (name == "MODEL")
    parser.add_argument(*flags, metavar=name, help=f"another way to give {name}")


def _progress(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--progress",
        action=BooleanOptionalAction,
        help="show progress on standard error (default: if that is a terminal)",
    )
    parser.add_argument(
        "-v", "--verbose", dest="progress", action="store_const", const=True, help="--progress"
    )


def _reader_options(parser: ArgumentParser, *, training: bool) -> None:
    add = parser.add_argument_group(
        "reading data", "Give a CSV column by its name, or by its number from 1."
    ).add_argument
    usual = "the one named label, target or class, or else the last" if training else "as trained"
    add("--label", "--label-column", metavar="COLUMN", help=f"the labels (default: {usual})")
    several: Any = {"action": "append", "default": [], "metavar": "COLUMN,…"}
    if training:
        add("--features", **several, help="the features (default: all other columns)")
    add("--ignore", **several, help="columns to leave out")
    add("--format", choices=("svmlight", "csv"), help="(default: as the file shows)")
    add("--index-base", type=int, choices=(0, 1), help="the first feature index in svmlight data")
    add("--header", action=BooleanOptionalAction, help="whether the first row holds names")
    add("--skip-rows", type=_not_negative, metavar="N", help="lines above the table")
    add("--separator", type=_separator, metavar="CHARACTER", help="between cells, or 'tab'")
    add("--decimal", choices=(".", ","), metavar="MARK", help="a point or a comma")
    add("--encoding", default="utf-8", help="(default: utf-8)")


def _model_options(parser: ArgumentParser, kernel: str) -> Any:
    add = parser.add_argument_group("the model").add_argument
    parser.set_defaults(default_kernel=kernel)
    tasks = ("classification", "regression", "one-class", "svdd")
    add("--task", choices=tasks, default=tasks[0], help="(default: classification)")
    for task in tasks[1:3]:
        add(f"--{task}", dest="task", action="store_const", const=task, help=f"--task {task}")
    add(
        "-k",
        "--kernel",
        type=str.lower,
        choices=("linear", "poly", "polynomial", "rbf"),
        help=f"(default: {kernel}, or the one that --gamma or --degree implies)",
    )
    add("-C", "-c", "--C", type=float, help="the weight of the loss; inf is hard (default: 1)")
    add("-g", "--gamma", type=float, help="γ of rbf and poly (default: 1 / features)")
    add("--degree", type=int, help="the degree of poly (default: 3)")
    add("--coef0", type=float, help="the constant of poly (default: 1)")
    add("--nu", type=float, help="use the ν form of the task (one-class default: 0.5)")
    add("--epsilon", type=float, help="the half-width of a regression's tube (default: 0.1)")
    add("--quantile", type=float, help="make a regression estimate this quantile")
    add("--loss", type=lambda s: s.replace("-", "_"), choices=LOSSES, help="(default: hinge)")
    add("--intercept", choices=("free", "penalized", "none"), help="(default: free)")
    add("--class-weight", metavar="WEIGHTS", help="'balanced', or LABEL=WEIGHT,…")
    add(
        "--standardise",
        "--standardize",
        "--scale",
        action="store_true",
        help="give each feature variance 1, and mean 0 unless the data is sparse",
    )
    return add


def _solver_options(parser: ArgumentParser, scope: str) -> Any:
    add = parser.add_argument_group("solving").add_argument
    add("--tol", type=float, default=1e-6, help="the gap that counts as optimal (default: 1e-6)")
    add("--time-limit", type=float, metavar="SECONDS", help=f"for {scope}")
    add("--max-iter", type=int, metavar="N", help="the backend's own iterations")
    return add


def _many_solvers(parser: ArgumentParser) -> Any:
    add = _solver_options(parser, "each run")
    several: Any = {"action": "extend", "type": lambda s: s.split(","), "metavar": "NAME,…"}
    add("-b", "--backends", "--backend", **several, help="(default: those of a plain install)")
    add("--formulations", "--formulation", **several, help="dual, primal or slack")
    add("--working-set", action="store_true", help="give backends small QPs, not the whole one")
    return add


def _not_negative(text: str) -> int:
    if not text.isdecimal() or len(text) > 12:
        raise ArgumentTypeError(f"{text!r} is not a number of lines")
    return int(text)


def _separator(text: str) -> str:
    character = "\t" if text in ("tab", r"\t") else text
    if len(character) != 1 or not character.isascii() or character in '"\r\n\0':
        raise ArgumentTypeError(f"{text!r} is not one character, such as ';'")
    return character
