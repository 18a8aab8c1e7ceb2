"""deepbf, bayes-factor, apply and check, on a normal mean: N(0, 1) against zero."""

from pathlib import Path

import numpy as np
import pytest

OBSERVED = [0.3, -1.2, 0.8, 2.9]
INLINE = ",".join(map(str, OBSERVED))


def exact(data):
    gain = 1 + len(data)
    return (sum(data) ** 2 / gain - np.log(gain)) / 2


def test_tables_give_the_factor_its_variants_and_a_bound(suffice):
    random = np.random.default_rng(1)
    np.save("free.npy", random.normal(random.normal(size=(10000, 1)), 1, (10000, 4)))
    np.savetxt("null.txt", random.normal(size=(15000, 4)))
    suffice.run("deepbf --sims free.npy null.txt --names free null -o m.npz")

    report = suffice.report(f"bayes-factor m.npz --observed {INLINE} --prior-odds 3,1")
    assert (report["first"], report["is_bound"]) == ("free", False)
    # These data lie in a tail, where the error is 0.13 or 0.35 as the race happens to end.
    assert abs(report["ln_b"] - exact(OBSERVED)) < report["error"] < 0.4
    assert report["probabilities"][1] == pytest.approx(1 / (1 + 3 * np.exp(report["ln_b"])))
    partial = suffice.report(f"bayes-factor m.npz --observed {INLINE} --variant partial")
    assert partial["ln_b"] == pytest.approx(exact(OBSERVED) - exact(OBSERVED[:2]), abs=0.2)

    far = suffice.report("bayes-factor m.npz --observed 2.2,3.9,3.1,2.4 --first 2 --second 1")
    assert far["bound"] == "upper"
    assert -exact([2.2, 3.9, 3.1, 2.4]) < far["ln_b"] < -2
    suffice.run("bayes-factor m.npz --observed 0,90,-90,0", status=(3,))
    suffice.refuses(f"bayes-factor m.npz --observed {INLINE} --variant posterior", "sets of 8")
    suffice.refuses("bayes-factor m.npz --observed 1,2,3,4,5", "5 numbers")

    suffice.run(f"apply m.npz {INLINE} -o y.npy")
    assert np.load("y.npy") @ [1, -1] == pytest.approx(report["ln_b"], abs=1e-4)
    suffice.run("check m.npz --sims free.npy null.txt")
    suffice.run("check m.npz --sims null.txt free.npy", status=(3,))


def test_simulators_that_fail_lower_their_evidence(suffice):
    Path("free.txt").write_text("mean normal 0 1\n")
    Path("null.txt").write_text("# no parameter\n")
    points = "answer(*(random.gauss(sum(theta), 1) for _ in range(4)))"
    free = suffice.simulator(f"random.seed(seed)\n{points}", "free.py")
    null = suffice.simulator(
        f"random.seed(seed)\nanswer('nan') if random.random() < 0.5 else {points}", "null.py"
    )
    models = f"--simulator {free} --prior free.txt --simulator {null} --prior null.txt"
    suffice.run(f"deepbf {models} --budget 12000 --shares 1,2 --no-smaller-sets -o m.npz")
    report = suffice.report(f"bayes-factor m.npz --observed {INLINE}")
    assert report["ln_b"] == pytest.approx(exact(OBSERVED) + np.log(2), abs=0.25)
    suffice.refuses(f"deepbf {models} --simulator {free} -o other.npz", "once for each model")
