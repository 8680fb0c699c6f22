"""Build the API reference from the docstrings: ``python docs/build_reference.py FOLDER``."""

import inspect
import sys
from importlib import import_module
from pathlib import Path

import pdoc

MODULES = ("svmqp", "svmqp.backend", "svmqp.estimators", "svmqp.plot", "svmqp.testing")


def undocumented() -> list[str]:
    """The public names, and public methods of our classes, that have no docstring."""
    missing = []
    for module in map(import_module, MODULES):
        for name in module.__all__:
            members = {name: (value := getattr(module, name))}
            for attribute, member in inspect.getmembers(value) if inspect.isclass(value) else ():
                home = getattr(getattr(member, "fget", member), "__module__", None) or ""
                if home.startswith("svmqp") and (callable(member) or isinstance(member, property)):
                    members |= {} if attribute.startswith("_") else {f"{name}.{attribute}": member}
            missing += [key for key, member in members.items() if not inspect.getdoc(member)]
    return missing


if __name__ == "__main__":
    if names := undocumented():
        sys.exit(f"no docstring: {', '.join(names)}")
    pdoc.render.configure(docformat="google")
    pdoc.pdoc(*MODULES, output_directory=Path(sys.argv[1]))
