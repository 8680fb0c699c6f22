"""Which unknowns and data a model uses, and the kernel matrices over that data."""

from collections.abc import Collection, Iterable, Sequence
from functools import cached_property

from svmqp.errors import InputError
from svmqp.kernels.definitions import Precomputed
from svmqp.modelling.expressions import Constraint, Expression
from svmqp.modelling.leaves import ArrayKey, FunctionSpace, Leaf, Unknown, Values
from svmqp.modelling.objective import Objective
from svmqp.modelling.samples import Sample, samples_of


class Structure:
    """An inventory of a model, which also checks that it can be lowered.

    Attributes:
        functions: Each function's distinct sets of points, in order of first use.
        variables: The unknowns that belong to no function.
        hidden: Those variables that ``row_max`` made, which the user never sees.
        penalties: λ in ½λ‖·‖², for each nonlinear function and each penalised unknown.
    """

    def __init__(self, objective: Objective, constraints: Sequence[Constraint]) -> None:
        self.functions: dict[FunctionSpace, list[Values]] = {}
        self.variables: dict[Unknown, None] = {}
        self.penalties: dict[FunctionSpace | Unknown, float] = {}
        self._first: dict[Leaf, Leaf] = {}
        self._by_data: dict[tuple[FunctionSpace, ArrayKey], Values] = {}
        sums = [loss.epigraph for _, loss in objective.losses if loss.epigraph is not None]
        self.hidden = {leaf for epigraph in sums for leaf in epigraph.parts}
        for weight, owner in objective.norms:
            self._add_norm(2 * weight, owner)
        for expression in _expressions(objective, constraints):
            for leaf in expression.parts:
                self._add(leaf)
        for function in self.functions:
            self._check(function)
        if not self.functions and not self.variables:
            raise InputError("the problem has no unknowns")

    def _add_norm(self, penalty: float, owner: FunctionSpace | Unknown) -> None:
        owners = [owner]
        if isinstance(owner, FunctionSpace):
            owners = [owner.weights if owner.is_linear else owner]
            owners += [owner.bias] * (owner.intercept == "penalized")
        self._add(owner.bias if isinstance(owner, FunctionSpace) else owner)
        for each in owners if penalty else ():
            self.penalties[each] = self.penalties.get(each, 0.0) + penalty

    def _add(self, leaf: Leaf) -> None:
        if leaf in self._first:
            return
        self._first[leaf] = leaf
        if leaf.function is None:
            assert isinstance(leaf, Unknown)
            self.variables[leaf] = None
            return
        known = self.functions.setdefault(leaf.function, [])
        if isinstance(leaf, Values):
            data = leaf.function, ArrayKey(leaf.points.matrix)
            self._first[leaf] = self._by_data.setdefault(data, leaf)
            if self._first[leaf] is leaf:
                known.append(leaf)

    def _check(self, function: FunctionSpace) -> None:
        if not self.functions[function] and not (function.is_linear and function.weights.size):
            raise InputError("a function of the problem is never applied to data; use f(X)")
        if not function.is_linear and function not in self.penalties:
            raise InputError(
                f"a function with the kernel {function.kernel} has no norm term, so nothing ties "
                "its values together; add squared_norm(f) to the objective"
            )
        if isinstance(function.kernel, Precomputed) and len(self.functions[function]) > 1:
            raise InputError(
                "a function with a precomputed kernel takes one Gram matrix; "
                "to use some of its rows, write f(K)[rows]"
            )

    def first_use(self, leaf: Leaf) -> Leaf:
        """The first leaf with the same function and equal points, which stands for them all."""
        return self._first.get(leaf, leaf)

    def unknowns(self) -> list[Unknown]:
        """The weights, intercepts and variables, with the penalised ones first."""
        unknowns: list[Unknown] = []
        for function in self.functions:
            unknowns += [function.weights] * function.is_linear
            unknowns += [function.bias] * (function.intercept != "none")
        unknowns += self.variables
        return sorted(unknowns, key=lambda unknown: unknown not in self.penalties)

    @cached_property
    def names(self) -> dict[FunctionSpace | Unknown, str]:
        """A distinct name for each function and variable."""
        owner_of: dict[str, FunctionSpace | Unknown] = {}
        groups: dict[str, Collection[FunctionSpace | Unknown]] = {
            "f": self.functions,
            "v": [each for each in self.variables if each not in self.hidden],
            "t": [each for each in self.variables if each in self.hidden],
        }
        for stem, owners in groups.items():
            for number, owner in enumerate(owners, start=1):
                name = owner.name or (stem if len(owners) == 1 else f"{stem}{number}")
                while name in owner_of:
                    name += str(number)
                owner_of[name] = owner
        return {owner: name for name, owner in owner_of.items()}

    @cached_property
    def samples(self) -> dict[FunctionSpace, Sample]:
        """The points and kernel matrix of each nonlinear function."""
        return samples_of({f: uses for f, uses in self.functions.items() if not f.is_linear})


def _expressions(objective: Objective, constraints: Sequence[Constraint]) -> Iterable[Expression]:
    # Shapes that waited for the length of an f.w can be checked now.
    for _, loss in objective.losses:
        loss.check_weights()
        yield from loss.excesses
    if objective.linear is not None:
        Objective.of(objective.linear)
        yield objective.linear
    yield from (constraint.excess for constraint in constraints)
