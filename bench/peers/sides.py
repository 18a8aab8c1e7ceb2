"""The two sides of a comparison. Each is a function that does its work once and says how long
one item of it took."""

import json
import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

BUILD = Path(__file__).resolve().parents[2] / "build/release"
Array = NDArray[Any]
Side = Callable[[], float]
# OpenBLAS's Haswell kernels crash on the block sizes that it derives from a larger cache.
AVX2 = {"SUFFICE_BENCH_AVX2": "1", "OPENBLAS_CORETYPE": "Haswell", "OPENBLAS_L2_SIZE": "512"}


class Shared:
    """What a benchmark wrote with bench::share, and its counters."""

    def __init__(self, folder: Path, counters: dict[str, Any]) -> None:
        self.folder = folder
        self.counters = counters

    def __getitem__(self, name: str) -> Array:
        return np.asarray(np.load(self.folder / f"{name}.npy"))


def run_benchmark(name: str, **environment: str) -> dict[str, Any]:
    """`gp fit/rows:100` is that benchmark of bench_gp. The entry `seconds` is for one item."""
    program, case = name.split()
    command = [str(BUILD / f"bench/bench_{program}"), f"--benchmark_filter=^{case}/real_time$"]
    output = subprocess.check_output(
        [*command, "--benchmark_format=json", "--benchmark_min_warmup_time=0.2"],
        env=os.environ | environment,
    )
    result: dict[str, Any] = json.loads(output)["benchmarks"][0]
    seconds = result["real_time"] * {"ns": 1e-9, "us": 1e-6, "ms": 1e-3}[result["time_unit"]]
    rate = result.get("items_per_second")
    return result | {"seconds": 1 / rate if rate else seconds}


def timed(work: Callable[[], object]) -> Side:
    """The mean time of `work` over half a second, once it is warm."""
    work()

    def side() -> float:
        calls, start = 0, time.perf_counter()
        while time.perf_counter() - start < 0.5:
            work()
            calls += 1
        return (time.perf_counter() - start) / calls

    return side


def per_item(work: Callable[[], float]) -> Side:
    """For long work, which returns the number of items that it did."""

    def side() -> float:
        start = time.perf_counter()
        items = work()
        return (time.perf_counter() - start) / items

    return side


def agree(theirs: Any, ours: Any, tolerance: float) -> None:
    """The largest difference must be within that share of the largest value."""
    theirs, ours = np.ravel(theirs), np.ravel(ours)
    error = np.abs(theirs - ours).max() / np.abs(theirs).max()
    assert error <= tolerance, f"the answers differ by {error:.2g}"
