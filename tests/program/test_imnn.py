"""`suffice imnn` on ten draws of N(m, v) at (0, 1), where F = diag(10, 5)."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

POINT = "imnn --theta 0,1 --network set -o m.npz"
Z = np.random.default_rng(0).standard_normal((1000, 10))


def at(mean, variance, seeds=400):
    return mean + np.sqrt(variance) * Z[:seeds]


@pytest.mark.parametrize(
    "derivatives",
    [
        "--plus plus.npy --minus minus.npy --step 0.05,0.05",
        "--plus m_up.npy v_up.txt --minus x.npy base.npy --theta-plus 0.1,1.1 --theta-minus 0,1",
        "--plus m_up.npy v_up.txt --minus x.npy base.npy --theta-plus 0.1,1.1 --theta-minus 0,1"
        " --more-runs 2 1.3 v_far.npy",
        "--derivatives exact.npy",
    ],
)
def test_every_form_of_derivative_gives_the_fisher_matrix(suffice, derivatives):
    np.save("x.npy", Z.astype(np.float32))
    np.save("plus.npy", np.stack([at(0.05, 1), at(0, 1.05)], axis=1))
    np.save("minus.npy", np.stack([at(-0.05, 1), at(0, 0.95)], axis=1))
    np.save("m_up.npy", at(0.1, 1, 1000))
    np.savetxt("v_up.txt", at(0, 1.1))
    np.save("v_far.npy", at(0, 1.3))
    np.save("base.npy", at(0, 1))
    np.save("exact.npy", np.stack([np.ones_like(Z), Z / 2], axis=1))
    report = suffice.report(f"{POINT} --fiducial x.npy {derivatives}")
    error = np.array(report["fisher_error"])
    assert np.all(np.abs(report["fisher"] - np.diag([10, 5])) < 3.5 * error)
    assert np.all(error < 1.5)

    np.save("elsewhere.npy", at(0.2, 1.1, 1000))
    suffice.run("apply m.npz elsewhere.npy -o estimates.npy")
    assert_allclose(np.load("estimates.npy").mean(axis=0), [0.2, 1.1], atol=0.08)

    np.save("units.npy", np.vstack([Z[:20], 1000 * Z[:2], 50 + Z[:1]]))
    report = suffice.report("apply m.npz units.npy -o estimates.npy")
    assert report["far_from_fiducial"] == 3
    assert "3 of 23 rows" in report["warnings"][0]


def test_a_simulator_and_a_budget_are_enough(suffice):
    simulator = suffice.simulator(
        "r = random.Random(seed)\nanswer(*(r.gauss(theta[0], theta[1] ** 0.5) for _ in range(10)))"
    )
    np.savetxt("d.txt", 2 + Z[0])
    line = f"{POINT} --step 0.05,0.05 --simulator {simulator} --budget 4000 --observed d.txt"
    report = suffice.report(line)
    assert report["simulations"] == 4000
    assert_allclose(report["estimate"], [2 + Z[0].mean(), Z[0].var()], atol=0.2)


def test_bad_pairs_are_refused_or_flagged(suffice):
    np.save("x.npy", Z)
    np.save("plus.npy", np.stack([at(0.05, 1), at(0, 1.05)], axis=1))
    np.save("minus.npy", np.stack([at(-0.05, 1), at(0, 0.95)], axis=1)[::-1])
    line = f"{POINT} --fiducial x.npy --plus plus.npy"
    suffice.refuses(f"{line} --step 0.05,0.05", "--minus")
    suffice.refuses(f"{line} --minus minus.npy --step 0.05", "step has 1")
    suffice.refuses(f"{line} --minus x.npy --step 0.05,0.05", "x.npy", "[1000, 10]")
    report = suffice.report(f"{line} --minus minus.npy --step 0.05,0.05", status=(3,))
    assert "seed-matched" in report["failures"][0]
