"""Backends that misbehave. Child processes import this module, so it stays light."""

import ctypes
import os
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import svmqp as sq
from svmqp.backend import Answer, Backend, Iterate, Stop
from svmqp.solving.registry import get_backend


def blobs(rows=30, seed=0, **settings):
    X = np.random.default_rng(seed).normal(size=(rows, 2))
    y = np.arange(rows) % 2
    return sq.classification(X + y[:, None], y, **settings)


class Honest(Backend):
    name = "honest"

    def solve(self, program, settings):
        return get_backend("clarabel").solve(program, replace(settings, options={}))


class WrongSign(Honest):
    name = "wrong sign"

    def solve(self, program, settings):
        answer = super().solve(program, settings)
        return replace(answer, iterate=Iterate(*(-part for part in answer.iterate)))


class AllZero(Honest):
    """What constraining each αᵢyᵢ to zero, in place of their sum, comes to."""

    name = "all zero"

    def solve(self, program, settings):
        return Answer(Stop.SOLVED, Iterate(0 * program.q, np.zeros(len(program.l)), 0 * program.q))


class Hasty(Honest):
    name = "hasty"

    def solve(self, program, settings):
        return replace(super().solve(program, replace(settings, max_iter=2)), stop=Stop.SOLVED)


class Defeatist(Honest):
    name = "defeatist"

    def solve(self, program, settings):
        return Answer(Stop.INFEASIBLE, iterations=3)


class Raising(Honest):
    name = "raising"

    def solve(self, program, settings):
        raise RuntimeError("no licence")


class Troubled(Honest):
    """Gets into the trouble that its problem's number of rows stands for."""

    name = "troubled"
    HANG, CRASH, FLOOD, CHATTER = 31, 32, 33, 34

    def solve(self, program, settings):
        rows = len(program.q)
        if rows == self.HANG:
            ctypes.PyDLL(None).sleep(600)  # Holds the interpreter lock, as PIQP does.
        elif rows == self.CRASH:
            os.kill(os.getpid(), 9)
        elif rows == self.FLOOD:
            hoard = np.ones(75_000_000)
            time.sleep(len(hoard))
        elif rows == self.CHATTER:
            os.write(1, b"iteration 1\n")
        return super().solve(program, settings)


class Logged(Honest):
    """Adds a line to a file for each QP, and is interrupted if a file named "stop" is beside it."""

    name = "logged"

    def __init__(self, file):
        self.file = str(file)

    def option_names(self):
        return ["style"]

    def calls(self):
        return Path(self.file).read_text().split() if Path(self.file).exists() else []

    def solve(self, program, settings):
        if len(self.calls()) == 2 and Path(self.file).with_name("stop").exists():
            raise KeyboardInterrupt
        with open(self.file, "a") as log:
            print(len(program.q), file=log)
        return super().solve(program, settings)


class WorkerKiller(Honest):
    """On 32 rows, kills the Dask worker that started it, if that is one of ``victims``."""

    name = "worker killer"

    def __init__(self, victims):
        self.victims = victims

    def solve(self, program, settings):
        if len(program.q) == 32 and os.getppid() in self.victims:
            os.kill(os.getppid(), 9)
            os._exit(0)
        return super().solve(program, settings)
