"""Times the program beside NumPy and pandas on the same files. Its times include its start-up."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

PROGRAM = str(Path(__file__).resolve().parents[2] / "build/release/suffice")


def best(work: Callable[[], object]) -> str:
    times = []
    for _ in range(3):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return f"{1000 * min(times):.0f} ms"


def info(path: str, threads: int) -> None:
    words = [PROGRAM, "info", path, "--threads", str(threads)]
    subprocess.run(words, check=True, stdout=subprocess.DEVNULL)


def repeat_rows(path: str, times: int) -> None:
    Path(path).write_text(Path(path).read_text() * times)


def main() -> None:
    values = np.random.default_rng(0).normal(size=(5000, 20))
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        np.savetxt("full.txt", values)
        np.savetxt("short.csv", values, "%.5f", ",")
        np.savetxt("counts.csv", np.abs(100 * values), "%d", ",")
        for path, delimiter in (("full.txt", " "), ("short.csv", ","), ("counts.csv", ",")):
            repeat_rows(path, 20)
            print(
                f"{path}, {os.path.getsize(path) / 1e6:.0f} MB:",
                f"1 thread {best(partial(info, path, 1))},",
                f"2 threads {best(partial(info, path, 2))},",
                f"loadtxt {best(partial(np.loadtxt, path, delimiter=delimiter))},",
                f"read_csv {best(partial(pd.read_csv, path, sep=delimiter, header=None))}",
            )
        table = np.random.default_rng(1).normal(size=(500_000, 20)).round(3)
        for save in (np.savez, np.savez_compressed):
            save("table.npz", table=table)
            print(
                f"80 MB by {save.__name__}: {best(partial(info, 'table.npz:table', 2))},",
                f"load {best(lambda: np.load('table.npz')['table'])}",
            )
        for kind, rows in (("f8", 125_000), ("f4", 250_000)):
            np.lib.format.open_memmap("large.npy", "w+", kind, (rows, 1000)).flush()
            print(f"1 GB .npy of {kind}: {best(partial(info, 'large.npy', 2))}")


if __name__ == "__main__":
    main()
