"""Write LLVM functions as Python, and compile them in a few hundredths of a second.

A kernel's formula is known only at run time, and Numba would take seconds for each one. Here the
Python runs once and emits instructions: ``for i in code.range(n)`` emits a loop, while a plain
``for`` unrolls one. Every parameter is a 64-bit integer, which may be an array's address.
"""

import ctypes
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numpy.typing import DTypeLike, NDArray

from svmqp.kernels.compiled.target import CPU, FEATURES
from svmqp.kernels.compiled.values import INT, Int, Lanes, llvm_type

_COMPILING = threading.Lock()


class Array:
    """Flat memory of one type. Bounds are not checked."""

    def __init__(self, start: Int, dtype: DTypeLike) -> None:
        self._start, self._builder, self._dtype = start, start.builder, np.dtype(dtype)

    def __add__(self, offset: Int | int) -> "Array":
        return Array(self._start + offset * self._dtype.itemsize, self._dtype)

    def __getitem__(self, at: Int | int) -> Int:
        value = self._builder.load(self._pointer(at, llvm_type(self._dtype)))
        return Int(self._builder, self._builder.sext(value, INT))

    def load(self, at: Int | int, lanes: int) -> Lanes:
        """Neighbouring entries as a vector."""
        pointer = self._pointer(at, ir.VectorType(llvm_type(self._dtype), lanes))
        return Lanes(self._builder, self._builder.load(pointer, align=self._dtype.itemsize))

    def repeat(self, at: Int | int, lanes: int) -> Lanes:
        """One entry in every lane of a vector."""
        return self.load(at, 1).repeated(lanes)

    def store(self, at: Int | int, values: Lanes) -> None:
        """Write a vector to neighbouring entries."""
        value = values.astype(self._dtype).value
        self._builder.store(value, self._pointer(at, value.type), align=self._dtype.itemsize)

    def _pointer(self, at: Int | int, kind: Any) -> Any:
        first = self._builder.inttoptr(self._start.value, llvm_type(self._dtype).as_pointer())
        entry = self._builder.gep(first, [self._start.like(at).value], inbounds=True)
        return self._builder.bitcast(entry, kind.as_pointer())


class Sum:
    """A vector that a loop adds to, starting from zero."""

    def __init__(self, builder: Any, dtype: DTypeLike, lanes: int) -> None:
        self._builder, kind = builder, ir.VectorType(llvm_type(dtype), lanes)
        with builder.goto_entry_block():
            self._cell = builder.alloca(kind)
        builder.store(kind(None), self._cell)

    @property
    def value(self) -> Lanes:
        """The sum so far."""
        return Lanes(self._builder, self._builder.load(self._cell))

    def add(self, term: Lanes) -> None:
        """Add a term."""
        self._builder.store((self.value + term).value, self._cell)


class Code:
    """The control flow of the function that is being written."""

    def __init__(self, builder: Any) -> None:
        self._builder = builder

    def range(self, start: Int | int, stop: Int | int, step: Int | int = 1) -> Iterator[Int]:
        """A loop with a positive step."""
        builder, before = self._builder, self._builder.block
        head, body, after = (builder.append_basic_block() for _ in range(3))
        builder.branch(head)
        builder.position_at_end(head)
        index = Int(builder, builder.phi(INT))
        index.value.add_incoming(index.like(start).value, before)
        builder.cbranch(index < stop, body, after)
        builder.position_at_end(body)
        yield index
        index.value.add_incoming((index + step).value, builder.block)
        builder.branch(head)
        builder.position_at_end(after)

    def vectors(self, count: Int, lanes: int) -> Iterator[tuple[Int, int]]:
        """Two loops that cover ``count`` entries: by whole vectors, and the rest one by one."""
        whole = count.maximum(0) // lanes * lanes
        yield from ((at, lanes) for at in self.range(0, whole, lanes))
        yield from ((at, 1) for at in self.range(whole, count))

    def when(self, condition: Any) -> AbstractContextManager[None]:
        """Code that runs only if a comparison holds."""
        context: AbstractContextManager[None] = self._builder.if_then(condition)
        return context

    def call(self, address: Int, *parameters: Int) -> None:
        """Call the routine at an address."""
        kind = ir.FunctionType(ir.VoidType(), [INT] * len(parameters))
        routine = self._builder.inttoptr(address.value, kind.as_pointer())
        self._builder.call(routine, [parameter.value for parameter in parameters])

    def sum(self, dtype: DTypeLike, lanes: int) -> Sum:
        """A new running sum, which stays in a register."""
        return Sum(self._builder, dtype, lanes)


class Routine:
    """``write(code, *count parameters)``, compiled. Calls take arrays too, and free the GIL."""

    def __init__(self, write: Callable[..., None], count: int) -> None:
        module = ir.Module()
        function = ir.Function(module, ir.FunctionType(ir.VoidType(), [INT] * count), "routine")
        entry, builder = function.append_basic_block(), ir.IRBuilder(function.append_basic_block())
        ir.IRBuilder(entry).branch(builder.block)
        write(Code(builder), *(Int(builder, parameter) for parameter in function.args))
        builder.ret_void()
        with _COMPILING:
            self._engine = _machine_code(str(module))
        self.address: int = self._engine.get_function_address("routine")
        self._call = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * count)(self.address)

    def __call__(self, *parameters: Any) -> None:
        self._call(*map(as_integer, parameters))


def as_integer(parameter: Any) -> int:
    """An array as its address, and None as 0."""
    if isinstance(parameter, np.ndarray):
        return int(parameter.ctypes.data)
    return 0 if parameter is None else int(parameter)


def table_of(fields: list[Any], *also_kept: Any) -> NDArray[np.int64]:
    """Numbers and the addresses of arrays, which live at least as long as the table."""
    table = np.array([as_integer(field) for field in fields], np.int64)
    weakref.finalize(table, id, (fields, also_kept))
    return table


def aligned(size: int, dtype: DTypeLike, *, zeroed: bool = False) -> NDArray[Any]:
    """A vector that starts on a cache line, so that no load straddles two."""
    room = (np.zeros if zeroed else np.empty)(size + 16, dtype)
    return room[-as_integer(room) % 64 // room.itemsize :][:size]


def _machine_code(text: str) -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_triple(binding.get_process_triple())
    machine = target.create_target_machine(CPU, FEATURES, opt=2, jit=True)
    module = binding.parse_assembly(text, binding.create_context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    tuning = binding.create_pipeline_tuning_options(speed_level=1)
    tuning.loop_unrolling = tuning.loop_vectorization = tuning.slp_vectorization = False
    passes = binding.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    engine = binding.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    return engine
