"""Find backends through the ``svmqp.backends`` entry points, importing only the one in use."""

from functools import cache
from importlib import metadata

from svmqp.errors import BackendError, InputError
from svmqp.solving.backend import Backend

DEFAULT_BACKEND = "native"


@cache
def _entry_points() -> dict[str, metadata.EntryPoint]:
    return {point.name: point for point in metadata.entry_points(group="svmqp.backends")}


def registered_backends() -> list[str]:
    """The names of all backends, whether or not their solvers are installed."""
    return sorted(_entry_points())


def available_backends() -> list[str]:
    """The names that ``solve`` accepts as ``backend`` with what is installed."""
    names = []
    for name in registered_backends():
        try:
            backend = get_backend(name)
        except BackendError:
            continue
        names += [f"{name}:{variant}" for variant in backend.variants()] or [name]
    return names


def get_backend(backend: str | Backend) -> Backend:
    """The backend with a name such as ``"osqp"`` or ``"qpsolvers:daqp"``."""
    if isinstance(backend, Backend):
        return backend
    name, colon, variant = str(backend).partition(":")
    name = DEFAULT_BACKEND if name == "auto" else name
    if name not in _entry_points():
        choices = ", ".join(map(repr, ["auto", *registered_backends()]))
        raise InputError(f"unknown backend {backend!r}; choose from {choices}, or pass a Backend")
    return _load(name).variant(variant) if colon else _load(name)


@cache
def _load(name: str) -> Backend:
    try:
        backend: Backend = _entry_points()[name].load()()
    except ImportError as error:
        raise BackendError(f"the backend {name!r} cannot be loaded: {error}") from error
    return backend
