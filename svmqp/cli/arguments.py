"""The commands and their options."""

from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Sequence
from importlib import metadata
from typing import Any

from svmqp.formulations import FORMULATIONS
from svmqp.modelling.families import LOSSES

_DATA = "an svmlight or CSV file, plain, .gz, .bz2 or .xz; - is standard input"
_KERNEL_SYNONYMS = {"polynomial": "poly", "chi-squared": "chi2", "chisquared": "chi2"}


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
    _convert(command("conversion:convert", "write a model in another format"))
    command("solvers:backends", "list the backends and their versions")
    if argv and argv[0] in commands.choices:
        # Only this way may options stand between a file and an optional second one.
        return commands.choices[argv[0]].parse_intermixed_args(argv[1:])
    return parser.parse_args(argv or ["--help"])


def wants_search(arguments: Namespace) -> bool:
    """Whether ``train`` is to cross-validate."""
    listed = (getattr(arguments, name) for name in ("C", "gamma", "length_scale"))
    has_choice = any(values is not None and len(values) > 1 for values in listed)
    return bool(arguments.search or arguments.folds or has_choice)


def _train(parser: ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help=_DATA)
    _output(parser, "MODEL", "the model file to write")
    _reader_options(parser, training=True)
    model = _model_options(parser, "rbf", _numbers)
    model(
        "--multiclass",
        choices=("ovo", "ovr"),
        default="ovo",
        help="a function for each pair of classes (the default), or for each class",
    )
    model("--probability", "--probabilities", action="store_true", help="also fit probabilities")
    add = parser.add_argument_group(
        "searching", "-C, --gamma and --length-scale take lists to search, as in -C 1,10,100."
    ).add_argument
    add("--search", action="store_true", help="search those that are not given, over a usual grid")
    add("--folds", "--cv", type=_folds, metavar="N", help="cross-validate on N folds (default: 5)")
    add = _solver_options(parser, "the whole training")
    add("-b", "--backend", default="auto", metavar="NAME", help="one from `svmqp backends`")
    add("--formulation", choices=("auto", *FORMULATIONS), default="auto", help="the QP to solve")
    _progress(parser)


def _predict(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model file, svmqp's or LIBSVM's")
    parser.add_argument("data", metavar="DATA", help=_DATA)
    _output(parser, "OUT", "the file for the predictions (default: standard output)")
    parser.add_argument(
        "--decision-values",
        action="store_true",
        help="write decision values in place of predictions",
    )
    parser.add_argument(
        "--probability",
        "--probabilities",
        action="store_true",
        help="write each class's probability in place of predictions",
    )
    _reader_options(parser, training=False)


def _convert(parser: ArgumentParser) -> None:
    parser.add_argument("source", metavar="IN", help="a model file, svmqp's or LIBSVM's")
    _output(parser, "OUT", "the file to write")
    parser.add_argument(
        "--format",
        "--to",
        type=str.lower,
        choices=("svmqp", "libsvm", "onnx"),
        help="that of OUT (default: its suffix if that names one, or else the one that IN is not)",
    )
    parser.add_argument(
        "--pickle",
        action="store_true",
        help="IN is a pickled estimator or solution. Loading it runs code, so you must trust it",
    )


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
        add("--categorical", **several, help="features to one-hot encode, whatever they hold")
    add("--qid", metavar="COLUMN", help="a ranking's queries (default: the one named qid)")
    add("--ignore", **several, help="columns to leave out")
    add("--format", choices=("svmlight", "csv"), help="(default: as the file shows)")
    add("--index-base", type=int, choices=(0, 1), help="the first feature index in svmlight data")
    add("--header", action=BooleanOptionalAction, help="whether the first row holds names")
    add("--skip-rows", type=_not_negative, metavar="N", help="lines above the table")
    add("--separator", type=_separator, metavar="CHARACTER", help="between cells, or 'tab'")
    add("--decimal", choices=(".", ","), metavar="MARK", help="a point or a comma")
    add("--encoding", default="utf-8", help="(default: utf-8)")


def _model_options(parser: ArgumentParser, kernel: str, searchable: Any = float) -> Any:
    add = parser.add_argument_group("the model").add_argument
    parser.set_defaults(default_kernel=kernel)
    tasks = ("classification", "regression", "one-class", "svdd", "ranking")
    add("--task", choices=tasks, help="(default: classification, or ranking if there are queries)")
    for task in tasks[1:3]:
        add(f"--{task}", dest="task", action="store_const", const=task, help=f"--task {task}")
    add(
        "-k",
        "--kernel",
        type=lambda name: _KERNEL_SYNONYMS.get(name.lower().replace("_", "-"), name.lower()),
        choices=("linear", "poly", "rbf", "laplacian", "matern", "chi2", "precomputed"),
        help=f"(default: {kernel}, or the one that its options imply)",
    )
    add("-C", "-c", "--C", type=searchable, help="the weight of the loss; inf is hard (default: 1)")
    add("-g", "--gamma", type=searchable, help="the kernel's γ (default: 1 / features)")
    add("--length-scale", type=searchable, help="of matern (default: √(features / 2))")
    add("--matern-nu", type=float, metavar="NU", help="the smoothness of matern (default: 1.5)")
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
        action=BooleanOptionalAction,
        help="give each numeric feature variance 1, and mean 0 unless the data is sparse "
        "(default: only in a table with text or missing cells)",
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


def _numbers(text: str) -> list[float]:
    try:
        return [float(each) for each in text.split(",")]
    except ValueError:
        raise ArgumentTypeError(f"invalid float value: {text!r}") from None


def _folds(text: str) -> int:
    if not text.isdecimal() or len(text) > 12 or int(text) < 2:
        raise ArgumentTypeError(f"{text!r} is not a number of folds, which is 2 or more")
    return int(text)


def _not_negative(text: str) -> int:
    if not text.isdecimal() or len(text) > 12:
        raise ArgumentTypeError(f"{text!r} is not a number of lines")
    return int(text)


def _separator(text: str) -> str:
    character = "\t" if text in ("tab", r"\t") else text
    if len(character) != 1 or not character.isascii() or character in '"\r\n\0':
        raise ArgumentTypeError(f"{text!r} is not one character, such as ';'")
    return character
