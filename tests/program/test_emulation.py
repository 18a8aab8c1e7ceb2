"""moped, emulate and mcmc, against the closed forms of a straight line."""

from pathlib import Path

import numpy as np
import pytest

TIMES = np.array([-1.0, 0, 1, 2])
JACOBIAN = np.column_stack([TIMES, np.ones(4)])
COVARIANCE = np.diag([1.0, 2, 1, 0.5]) + 0.2
DATA = np.array([0.5, 3.5, 4.5, 7.5])
FISHER = JACOBIAN.T @ np.linalg.solve(COVARIANCE, JACOBIAN)
LINE = "mcmc --prior prior.txt --observed data.txt --covariance cov.txt -o run"


@pytest.fixture(autouse=True)
def inputs(suffice):
    Path("prior.txt").write_text("slope uniform -50 50\noffset uniform -100 100\n")
    for name, values in {"data": DATA, "cov": COVARIANCE, "jacobian": JACOBIAN}.items():
        np.savetxt(f"{name}.txt", values)


def check_posterior(report):
    mean = np.linalg.solve(FISHER, JACOBIAN.T @ np.linalg.solve(COVARIANCE, DATA))
    sd = np.sqrt(np.diag(np.linalg.inv(FISHER)))
    for k, found in enumerate(report["parameters"]):
        assert found["mean"] == pytest.approx(mean[k], abs=0.06 * sd[k])
        assert found["sd"] == pytest.approx(sd[k], rel=0.05)


def test_moped_keeps_the_fisher_matrix(suffice):
    line = "moped --mean 0,0,0,0 --jacobian jacobian.txt -o moped.npz"
    report = suffice.report(
        f"{line} --variances 1,2,1,0.5 --low-rank {','.join([str(0.2**0.5)] * 4)}"
    )
    np.testing.assert_allclose(report["fisher"], FISHER)
    np.save("rows.npy", JACOBIAN.T)
    suffice.run("apply moped.npz rows.npy -o response.npy")
    np.testing.assert_allclose(np.load("response.npy") @ np.load("response.npy").T, FISHER)
    shared = suffice.report(f"{line} --variances 36")
    np.testing.assert_allclose(shared["fisher"], JACOBIAN.T @ JACOBIAN / 36)
    suffice.refuses(f"{line} --variances 1,2,1", "3", "4")


def test_emulate_predicts_and_flags_rows_beyond_its_table(suffice):
    theta = np.linspace(1, 5, 25)
    np.savetxt("table.txt", np.column_stack([theta, theta**-2, np.sin(theta)]))
    suffice.run("emulate --theta table.txt:1 --values table.txt:2-3 -o emulator.npz")
    report = suffice.report("apply emulator.npz 2.1,9 -o y.npy", status=(3,))
    assert report["beyond_reach"] == [2]
    np.testing.assert_allclose(np.load("y.npy")[0], [2.1**-2, np.sin(2.1)], rtol=1e-4)


def test_mcmc_from_a_theory_that_fails_at_the_start(suffice):
    theory = suffice.simulator(
        "if theta[0] < -40: answer('nan'); continue\n"
        "answer(*(theta[0] * t + theta[1] for t in (-1, 0, 1, 2)))"
    )
    report = suffice.report(
        f"{LINE} --theory {theory} --budget 60 --start=-45,0 --chains 3 --warmup 150"
    )
    assert (report["sampler"]["chains"], report["sampler"]["warmup"]) == (3, 150)
    assert report["calls"] <= 60
    check_posterior(report)


def test_mcmc_from_a_table_with_a_linear_amplitude(suffice):
    slopes = np.linspace(-50, 50, 30)
    np.savetxt("table.txt", np.column_stack([slopes, np.outer(slopes, TIMES)]))
    table = "--theta table.txt:1 --values table.txt:2-5"
    check_posterior(suffice.report(f"{LINE} {table} --linear jacobian.txt:2"))
    suffice.refuses(f"{LINE} {table}", "table.txt")
