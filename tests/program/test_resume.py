"""A run that is stopped and resumed ends as an unbroken one, and loses no simulation."""

import itertools
import signal
import time
from pathlib import Path

import numpy as np
import pytest

# Each call leaves a byte in `calls`. Past the count in `limit`, calls wait to be killed.
SIMULATOR = """\
with open('calls', 'a') as calls: calls.write('.')
while os.path.getsize('calls') > int(open('limit').read()): time.sleep(1)
random.seed(seed)
a, b = theta
x = [a * t + b * t * t + NOISE * random.gauss(0, 0.1) for t in (-1, -0.5, 0.3, 1)]
answer(*(['nan'] if NOISE and seed % 50 == 0 else x))"""

COMMANDS = {
    "simulate": "simulate --theta theta.npy --simulator {noisy} -o {name}_1.txt",
    "abc": "abc --prior prior.txt --observed data.txt --simulator {noisy} --budget 2000 -o {name}",
    "mcmc": "mcmc --prior prior.txt --observed data.txt --covariance cov.txt --theory {exact} "
    "--budget 60 -o {name}",
}
WRITTEN = (0, 3)


@pytest.fixture
def command(suffice):
    Path("prior.txt").write_text("a uniform -2 2\nb uniform -2 2\n")
    Path("limit").write_text("1000000")
    np.save("theta.npy", np.linspace(0, 1, 200).reshape(100, 2))
    np.savetxt("data.txt", [-0.2, -0.2, 0.2, 0.8])
    np.savetxt("cov.txt", 0.01 * np.eye(4))
    noisy = suffice.simulator(SIMULATOR.replace("NOISE", "1"), "noisy.py")
    exact = suffice.simulator(SIMULATOR.replace("NOISE", "0"), "exact.py")
    return lambda method, name: COMMANDS[method].format(noisy=noisy, exact=exact, name=name)


def calls():
    return Path("calls").stat().st_size if Path("calls").exists() else 0


def chains(name):
    return [path.read_bytes() for path in sorted(Path().glob(f"{name}_*.txt"))]


def stop_after(suffice, line, count, how=signal.SIGKILL):
    Path("limit").write_text(str(count))
    with suffice.start(line + " --threads 2") as run:
        suffice.wait_until(lambda: calls() > count or run.poll() is not None)
        run.send_signal(how)
        message = run.stderr.read()
    Path("limit").write_text("1000000")
    assert run.returncode == (-9 if how == signal.SIGKILL else 1), message
    return message


@pytest.mark.parametrize("method", COMMANDS)
def test_kills_threads_and_ranks_change_no_bit(suffice, command, method):
    suffice.run(command(method, "whole") + " --threads 1", status=WRITTEN)
    total = calls()
    Path("calls").unlink()
    signals = itertools.cycle([signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
    for share, how in zip((0.2, 0.5, 0.8), signals, strict=False):
        stop_after(suffice, command(method, "broken") + " --resume", int(share * total), how)
    suffice.run(command(method, "broken") + " --resume", status=WRITTEN)
    assert chains("broken") == chains("whole") != []
    assert calls() <= total + 3 * 2  # the calls in flight

    suffice.run(command(method, "ranks"), status=WRITTEN, ranks=4)
    assert chains("ranks") == chains("whole")


def test_simulations_are_never_destroyed_or_mixed(suffice, command):
    line = command("simulate", "x")
    assert "--resume" in stop_after(suffice, line, 40, signal.SIGTERM)
    journal = Path("x_1.txt.journal").read_bytes()
    suffice.refuses(line, "--resume", "--restart")
    suffice.refuses(line + " --resume --seed 1", "--seed has changed")
    with open("noisy.py", "a") as script:
        script.write("# edited\n")
    suffice.refuses(line + " --resume", "noisy.py has changed")
    np.save("theta.npy", np.ones((100, 2)))
    suffice.refuses(line + " --resume", "--theta has changed")
    assert Path("x_1.txt.journal").read_bytes() == journal

    assert "x_1.txt.journal.1" in suffice.run(line).stderr
    assert Path("x_1.txt.journal.1").read_bytes() == journal


def test_a_torn_journal_loses_only_its_last_run(suffice, command):
    suffice.run(command("simulate", "whole"))
    stop_after(suffice, command("simulate", "x"), 140)
    journal = Path("x_1.txt.journal")
    journal.write_bytes(journal.read_bytes()[:-5] + bytes(100))
    assert 36 <= suffice.report(command("simulate", "x") + " --resume")["replayed"] <= 39
    assert chains("x") == chains("whole")


@pytest.mark.parametrize(
    "line",
    [
        "imnn --fiducial x.npy --plus xp.npy --minus xm.npy --theta 1 --step 0.1 --network dense",
        "deepbf --sims x.npy wide.npy --network dense",
    ],
)
def test_training_resumes_from_its_checkpoint(suffice, line):
    noise = np.random.default_rng(0).normal(size=(2, 3000, 10))
    for name, values in dict(x=noise[0], xp=1.1 * noise[0], xm=0.9 * noise[0]).items():
        np.save(name, values)
    np.save("wide.npy", 1.5 * noise[1])
    suffice.run(line + " -o whole.npz", status=WRITTEN)

    def wait_for(name, run):
        suffice.wait_until(lambda: Path(name).exists() or run.poll() is not None)

    # The program is held still for longer than the time between checkpoints. On a busy machine it
    # may finish before this test can act, and is then run again.
    for _ in range(5):
        Path("broken.npz").unlink(missing_ok=True)
        with suffice.start(line + " -o broken.npz --resume") as run:
            wait_for("broken.npz.journal", run)
            run.send_signal(signal.SIGSTOP)
            time.sleep(3)
            run.send_signal(signal.SIGCONT)
            wait_for("broken.npz.journal.checkpoint", run)
            run.kill()
        if not Path("broken.npz").exists():
            break
        for path in Path().glob("*.journal*"):
            path.unlink()
    assert not Path("broken.npz").exists()
    suffice.run(line + " -o broken.npz --resume", status=WRITTEN)
    assert Path("broken.npz").read_bytes() == Path("whole.npz").read_bytes()
    assert not list(Path().glob("*.journal*"))
