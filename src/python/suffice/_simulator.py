"""Python functions as simulators."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._core import Command, Error

Array = NDArray[np.float64]


class Simulator:
    """A function `f(seed, theta)` that returns one simulation, and how to run it.

    A failed run returns None, or anything that holds a NaN. An exception stops the method.
    With `batched`, the function takes seeds [n] and theta [n, p], and returns [n, ...].
    With `executor`, runs are spread over any `concurrent.futures` executor.
    A plain function, a `Command` or its text may be given wherever a Simulator may.
    """

    def __init__(
        self,
        function: Callable[..., ArrayLike | None],
        *,
        batched: bool = False,
        executor: Executor | None = None,
    ) -> None:
        if not callable(function):
            raise TypeError(f"a simulator is a function or a shell command, not {function!r}")
        self.function = function
        self.batched = batched
        self.executor = executor

    def __repr__(self) -> str:
        return f"suffice.Simulator({self.function!r}, batched={self.batched})"


SimulatorLike = Simulator | Callable[..., ArrayLike | None] | Command | str


class _WithoutSeed:
    """A theory takes theta alone. This is a class so that process pools can pickle it."""

    def __init__(self, theory: Callable[..., Any]) -> None:
        self.theory = theory

    def __call__(self, seed: Any, theta: Array) -> Any:
        return self.theory(theta)


class _Copied:
    """A simulator may return the same buffer every time, so each result is copied at once."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __call__(self, seed: Any, theta: Array) -> Array:
        return np.array(self.function(seed, theta), dtype=np.float64)  # None becomes NaN


class _Runner:
    """The batch function that the library calls."""

    def __init__(self, simulator: Simulator, seeded: bool, size: int) -> None:
        self.simulator = simulator
        self.function = _Copied(simulator.function if seeded else _WithoutSeed(simulator.function))
        self.size = size  # of one simulation, if the observation tells it
        self.shape: tuple[int, ...] | None = None

    def __call__(self, seeds: list[int], theta: Array) -> Array:
        executor = self.simulator.executor
        pieces = 1 if executor is None else min(len(seeds), 16 * (os.cpu_count() or 1))
        if self.simulator.batched:
            parts = np.array_split(seeds, pieces), np.array_split(theta, pieces)
            return np.concatenate(list((executor.map if executor else map)(self.function, *parts)))
        if executor is None:
            return self._stack(map(self.function, seeds, theta))
        return self._stack(
            executor.map(self.function, seeds, theta, chunksize=len(seeds) // pieces)
        )

    def _stack(self, results: Iterable[Array]) -> Array:
        runs = []
        for run in results:  # as each ends, so that a wrong size stops the rest
            if run.shape != self.shape:
                self._admit(run)
            runs.append(run)
        if self.shape is None:
            if self.size == 0:
                raise Error(f"simulator: all of its first {len(runs)} runs failed")
            return np.full((len(runs), self.size), np.nan)
        failed = np.full(self.shape, np.nan)
        return np.array([run if run.shape == self.shape else failed for run in runs])

    def _admit(self, run: Array) -> None:
        """The first success sets the shape. A failure may have any."""
        if run.size == 0 or not np.isfinite(run).all():
            return
        if self.shape is not None:
            raise Error(f"simulator: it gave an array of shape {self.shape}, then {run.shape}")
        if self.size not in (0, run.size):
            raise Error(f"simulator: it gave {run.size} numbers, but the data need {self.size}")
        self.shape = run.shape


def runner(simulator: SimulatorLike | None, *, seeded: bool = True, size: int = 0) -> Any:
    if isinstance(simulator, str):
        return Command(simulator)
    if simulator is None or isinstance(simulator, Command):
        return simulator
    return _Runner(
        simulator if isinstance(simulator, Simulator) else Simulator(simulator), seeded, size
    )
