"""Times Suffice and its peers in turn, and writes the tables of docs/performance.md.

./dev bench --peers [PATTERN]   only the comparisons whose name matches are run and replaced;
                                the table of interfaces has the name "interfaces"
"""

import importlib
import multiprocessing
import os
import re
import resource
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.metadata import version
from pathlib import Path

from comparisons import COMPARISONS, Comparison
from sides import AVX2, Shared, Side, run_benchmark

HERE = Path(__file__).resolve().parent
PAGE = HERE.parents[1] / "docs/performance.md"
HEADER = "| work | peer | Suffice | the peer | ratio | range | aim | ours on AVX2 |\n" + "|---" * 8


def time_ours(benchmark: str) -> float:
    """Two threads are slower while their cores lie far apart, so it prints how far."""
    if not benchmark.endswith("threads:2"):
        return float(run_benchmark(benchmark)["seconds"])
    result = run_benchmark(benchmark, SUFFICE_BENCH_ROUND_TRIP="1")
    print(f"  {duration(result['seconds'])}, round trip {result['round_trip_ns']:.0f} ns")
    return float(result["seconds"])


def side_of(name: str, shared: Shared) -> Side:
    module, *words = name.split()
    if module == "benchmark":
        return partial(time_ours, " ".join(words))
    side: Side = getattr(importlib.import_module(module), words[0])(shared, *words[1:])
    return side


def take_turns(comparison: Comparison, peer: str, shared: Shared) -> list[tuple[float, float]]:
    ours = side_of(comparison.ours or f"benchmark {comparison.benchmark}", shared)
    theirs = side_of(comparison.peers[peer], shared)
    times = [(ours(), theirs()) for _ in range(comparison.rounds)]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"  peak memory: ours {shared.counters['process_MB']:.0f} MB, {peer} {peak:.0f} MB")
    return times


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{figure(seconds * scale)} {unit}"


def compare(comparison: Comparison, folder: Path) -> dict[str, str]:
    """A line of the table for each peer, under its first two cells."""
    shared = Shared(folder, run_benchmark(comparison.benchmark, SUFFICE_BENCH_SHARE=str(folder)))
    narrow = (
        "" if comparison.ours else duration(run_benchmark(comparison.benchmark, **AVX2)["seconds"])
    )
    lines = {}
    for peer in comparison.peers:
        # A process for each peer, so that none meets another's threads or settings.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            times = pool.submit(take_turns, comparison, peer, shared).result()
        ratios = sorted(theirs / ours for ours, theirs in times)
        ratio = statistics.median(ratios)
        cells = [duration(statistics.median(side)) for side in zip(*times, strict=True)]
        cells.append(figure(ratio) + ("" if ratio >= comparison.aim else " (short)"))
        cells.append(f"{figure(ratios[0])} to {figure(ratios[-1])}" if len(ratios) > 1 else "")
        name = f"| {comparison.work} | {peer} |"
        lines[name] = f"{name} {' | '.join(cells)} | {comparison.aim:.3g} | {narrow} |"
        print(lines[name], flush=True)
    return lines


def setting() -> str:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    names = re.findall(r"^(\S+)==", (HERE / "requirements.txt").read_text(), flags=re.M)
    versions = ", ".join(f"{name} {version(name)}" for name in names if name != "tqdm")
    cores = len(os.sched_getaffinity(0))
    name = processor[1] if processor else "unknown"
    return f"Measured on {cores} cores ({name}), with {versions}."


def section(name: str) -> re.Match[str]:
    """The part of the page that stands between <!-- name --> and <!-- end -->."""
    found = re.search(f"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", PAGE.read_text(), flags=re.S)
    assert found, f"{PAGE} has no place for the {name}"
    return found


def write(name: str, lines: list[str]) -> None:
    old = section(name)
    PAGE.write_text(
        "\n".join([old.string[: old.start()] + lines[0], *lines[1:], old.string[old.end() :]])
    )


def compare_peers(pattern: str) -> None:
    rows = re.finditer(r"^(\|.*?\|.*?\|).*", section("peers")[0], flags=re.M)
    lines = {row[1]: row[0] for row in rows}
    names = [f"| {each.work} | {peer} |" for each in COMPARISONS for peer in each.peers]
    for comparison in COMPARISONS:
        possible = "SUFFICE_DATA" in os.environ or not comparison.needs_data
        if not (possible and re.search(pattern, comparison.work)):
            continue
        with tempfile.TemporaryDirectory() as folder:
            lines |= compare(comparison, Path(folder))
        write(
            "peers",
            [HEADER + "|", *(lines[name] for name in names if name in lines), "", setting()],
        )


def compare_interfaces() -> None:
    lines = ["| work | C++ | Python | the program |", "|---|---|---|---|"]
    for name, times in importlib.import_module("front_ends").rows():
        lines.append(f"| {name} | {' | '.join(duration(t) if t else '' for t in times)} |")
        print(lines[-1], flush=True)
    write("interfaces", lines)


def main() -> None:
    pattern = sys.argv[1] if len(sys.argv) > 1 else ""
    compare_peers(pattern)
    if re.search(pattern, "interfaces"):
        compare_interfaces()


if __name__ == "__main__":
    main()
