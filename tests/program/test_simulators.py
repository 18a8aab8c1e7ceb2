"""Simulators that behave, and simulators that crash, hang or say the wrong thing."""

import os
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

THETA = np.column_stack([np.arange(30), np.linspace(-1, 1, 30) / 3])


@pytest.fixture
def simulate(suffice):
    np.save("theta.npy", THETA)
    return lambda command, more="": (
        f"simulate --theta theta.npy -o x.npy --simulator {command} {more}"
    )


def is_running(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_rows_keep_their_order_seed_and_precision(suffice, simulate):
    command = suffice.simulator("print('=== chatter')\nanswer(os.getpid(), seed, *theta)")
    suffice.run(simulate(command, "--threads 3"))
    x = np.load("x.npy")
    assert_array_equal(x[:, 2:], THETA)
    assert len(set(x[:, 0])) == 3
    assert len(set(x[:, 1])) == 30 and x[:, 1].min() >= 1 and x[:, 1].max() < 2**31
    assert Path("x.npy.log").read_text().count("=== chatter") == 30

    suffice.run(simulate(command, "--threads 1"))
    assert_array_equal(np.load("x.npy")[:, 1:], x[:, 1:])


def test_ranks_share_the_work_and_give_the_same_rows(suffice, simulate):
    command = suffice.simulator("if theta[0] == 2: sys.exit(1)\nanswer(os.getpid(), seed, *theta)")
    suffice.run(simulate(command))
    alone = np.load("x.npy")
    assert suffice.report(simulate(command), ranks=4)["processes"]["workers"] == 4
    assert_array_equal(np.load("x.npy")[:, 1:], alone[:, 1:])
    assert np.isnan(alone[2]).all()
    suffice.run(simulate(suffice.simulator("answer('oops')")), status=(2,), ranks=2)


def test_once_per_run_in_a_scratch_folder(suffice, simulate):
    Path("once.py").write_text(
        "import os, sys\n"
        "assert not os.listdir()\n"
        "open('litter', 'w')\n"
        "print('starting')\n"
        "print(*sys.argv[2:], sep='\\n')\n"
        "sys.exit(sys.argv[2] == '3')\n"
    )
    command = shlex.quote(f"{shlex.quote(sys.executable)} -IS once.py {{seed}} {{theta}}")
    suffice.run(simulate(command, "--rows 1-6"))
    expected = np.where(THETA[:6, :1] == 3, np.nan, THETA[:6])
    assert_array_equal(np.load("x.npy"), expected)
    assert not Path("litter").exists()


def test_failures_are_rows_of_nan_and_cost_no_other_row(suffice, simulate):
    command = suffice.simulator(
        "if theta[0] == 3: raise ValueError('bad luck')\n"
        "if theta[0] == 5: os.abort()\n"
        "if theta[0] == 7: time.sleep(100)\n"
        "answer('nan' if theta[0] == 9 else theta[1])\n"
        "if theta[0] == 11: break"
    )
    report = suffice.report(simulate(command, "--timeout 2"))
    expected = THETA[:, 1:].copy()
    expected[[3, 5, 7, 9]] = np.nan
    assert_array_equal(np.load("x.npy"), expected)
    assert (report["processes"]["crashed"], report["processes"]["timed_out"]) == (2, 1)
    assert "bad luck" in Path("x.npy.log").read_text()


@pytest.mark.parametrize(
    ("body", "causes"),
    [
        ("raise KeyError('no such table')", ["first 20 runs", "no such table"]),
        ("answer('nan')", ["first 30 runs", "NaN"]),
        ("answer([1.0, 2.0])", ["'[1.0'"]),
        ("answer(*[1] * (2 + (theta[0] > 9)))", ["3 numbers, after 2"]),
        ("os.write(1, b'= 1\\n= 2\\n')", ["without being asked"]),
        ("print(*theta, flush=True)", ["no line that starts with '='"]),
        ("print('=', *theta)", ["must flush"]),
        ("this is not Python at all", ["before it read a request", "SyntaxError"]),
    ],
)
def test_a_broken_simulator_stops_the_run_and_says_why(suffice, simulate, body, causes):
    Path("x.npy").write_text("earlier")
    suffice.refuses(simulate(suffice.simulator(body)), *causes)
    assert Path("x.npy").read_text() == "earlier"


@pytest.mark.parametrize(("signal", "ranks"), [(2, 1), (9, 1), (15, 2), (9, 2)])
def test_no_process_outlives_the_program(suffice, simulate, signal, ranks):
    command = suffice.simulator(
        "import signal; signal.signal(signal.SIGTERM, signal.SIG_IGN)\n"
        "os.fork()\n"
        "open(f'{os.getpid()}.pid', 'w')\n"
        "time.sleep(100)"
    )
    with suffice.start(simulate(command, "--threads 2"), ranks) as run:
        suffice.wait_until(lambda: len(list(Path().glob("*.pid"))) == 4)
        run.send_signal(signal)
    suffice.wait_until(lambda: not any(is_running(file.stem) for file in Path().glob("*.pid")))
    assert not Path("x.npy").exists()


def test_pieces_make_up_the_whole_with_holes(suffice):
    np.save("theta.npy", THETA[:10])
    Path("x").mkdir()
    line = f"simulate --theta theta.npy --simulator {suffice.simulator('answer(seed, *theta)')}"
    suffice.run(f"{line} -o whole.npy")
    suffice.run(f"{line} --rows 6-8 -o x/1.txt")
    suffice.run(f"{line} --rows 2-4 -o x/2.npy")
    expected = np.load("whole.npy")
    assert_array_equal(np.load("x/2.npy"), expected[1:4])
    assert_array_equal(np.loadtxt("x/1.txt"), expected[5:8])
    expected[[0, 4, 8, 9]] = np.nan
    assert_array_equal(suffice.read("x"), expected)

    suffice.run(f"{line} --rows 8-99 -o x/3.npy")
    suffice.refuses("info x", "overlap")
    suffice.refuses(f"{line} --rows 11-12 -o x/4.npy", "within 1-10")


def test_workers_may_use_every_core_that_the_user_may(suffice, simulate):
    report = suffice.report(simulate(suffice.simulator("answer(len(os.sched_getaffinity(0)))")))
    assert (np.load("x.npy") == len(os.sched_getaffinity(0))).all()
    assert report["failed_simulations"] == 0


def test_a_slow_simulator_is_not_taken_for_one_that_does_not_flush(suffice, simulate):
    body = "open('calls', 'a').write('.')\ntime.sleep(3.1 * (theta[0] == 0))\nanswer(*theta)"
    suffice.run(simulate(suffice.simulator(body), "--workers 1"))
    assert_array_equal(np.load("x.npy"), THETA)
    assert len(Path("calls").read_text()) <= 31  # an answer just as its input closes is asked again
