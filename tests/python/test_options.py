"""The options that Python shares with C++ and the program."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import suffice

pytestmark = pytest.mark.filterwarnings("error::suffice.CheckFailed")
PRIOR = suffice.Prior("mu normal 0 1")
Z = np.random.default_rng(0).standard_normal((1000, 10))


def at(mean, variance):
    return mean + np.sqrt(variance) * Z


def shifted(seed, theta):
    return theta[0] + np.random.default_rng(seed).normal(size=1)


PAIRS = {
    "plus": np.stack([at(0.05, 1), at(0, 1.05)], axis=1),
    "minus": np.stack([at(-0.05, 1), at(0, 0.95)], axis=1),
    "step": [0.05, 0.05],
}
ONE_SIDED = {
    "plus": (at(0.1, 1), at(0, 1.1)[:400]),
    "minus": (Z, Z[:400]),
    "theta_plus": [0.1, 1.1],
    "theta_minus": [0, 1],
}
EXACT = {"derivatives": np.stack([np.ones_like(Z), Z / 2], axis=1)}


def imnn(**options):
    return suffice.imnn(theta=[0, 1], fiducial=Z, network="set", **options)


@pytest.mark.parametrize(
    "options",
    [PAIRS, ONE_SIDED, ONE_SIDED | {"more_runs": [(1, 1.3, at(0, 1.3)[:400])]}, EXACT],
    ids=["pairs", "one-sided", "more runs", "exact"],
)
def test_every_form_of_derivative_gives_the_fisher_matrix(options):
    report = imnn(**options).report
    assert np.all(np.abs(report["fisher"] - np.diag([10, 5])) < 3.5 * report["fisher_error"])
    assert np.all(report["fisher_error"] < 1.5)


def test_more_runs_remove_the_bias_of_a_one_sided_step():
    """The mean is theta + theta^2, so its slope at 0 is 1, and 2 along a step of 1."""
    line = {"theta": [0], "fiducial": Z, "network": "linear", "plus": Z + 2, "minus": Z}
    line |= {"theta_plus": [1], "theta_minus": [0]}
    curved = suffice.imnn(**line, more_runs=[(0, 2, Z + 6)]).report["fisher"]
    assert suffice.imnn(**line).report["fisher"] / curved == pytest.approx(4, rel=0.02)


def test_the_published_loss_trains_another_network_to_the_same_information():
    published = imnn(**PAIRS, loss="published", max_steps=15)
    assert published.report["log_det_fisher"] == pytest.approx(np.log(50), abs=0.6)
    assert not np.array_equal(published(Z[0]), imnn(**PAIRS, max_steps=15)(Z[0]))


def test_derivatives_that_do_not_fit_are_refused():
    with pytest.raises(TypeError, match="neither pairs nor steps"):
        imnn(**EXACT, **PAIRS)
    with pytest.raises(TypeError, match="needs step"):
        suffice.imnn(shifted, theta=[0])
    for options, cause in [
        (PAIRS | {"step": None}, "step has 0"),
        (PAIRS | {"loss": "paper"}, "closed-form or published"),
        (PAIRS | {"plus": Z}, r"\[1000, 10\]"),
        (PAIRS | {"plus": (Z, Z, Z)}, "3 tables of plus"),
        (ONE_SIDED | {"step": [1, 1]}, "either step"),
        (ONE_SIDED | {"more_runs": [(2, 1.3, Z)]}, "not one of the 2"),
    ]:
        with pytest.raises(suffice.Error, match=cause):
            imnn(**options)


@pytest.mark.parametrize(
    "method",
    [
        lambda run: suffice.abc(PRIOR, [1, 2], run),
        lambda run: suffice.mcmc(PRIOR, [1, 2], 1, lambda theta: run(0, theta)),
        lambda run: suffice.imnn(run, theta=[0], step=[0.1], observed=[1, 2]),
    ],
    ids=["abc", "mcmc", "imnn"],
)
def test_a_wrong_size_stops_at_the_first_run(method):
    calls = []
    with pytest.raises(suffice.Error, match="gave 3 numbers, but the data need 2"):
        method(lambda seed, theta: calls.append(seed) or [1, 2, 3])
    assert len(calls) == 1


def test_a_change_of_size_stops_the_runs_that_wait_in_a_pool():
    calls = []

    def growing(seed, theta):
        calls.append(seed)
        time.sleep(0.01)
        return np.ones(int(theta[0]))

    with ThreadPoolExecutor(2) as pool, pytest.raises(suffice.Error, match=r"\(1,\), then \(2,\)"):
        suffice.simulate(suffice.Simulator(growing, executor=pool), np.arange(1, 2001))
    assert len(calls) < 2000


def test_one_variance_stands_for_all():
    report = suffice.moped([0, 0], [[3], [4]], 36).report
    assert report["fisher"] == pytest.approx(25 / 36)


def test_a_command_takes_a_timeout_and_keeps_a_log(tmp_path):
    script = "while read s t; do echo hello; [ $t = 2 ] && sleep 600; echo = $t; done"
    command = suffice.Command(script, workers=1, timeout=2, log=tmp_path / "log")
    assert np.array_equal(suffice.simulate(command, [1, 2, 3]).ravel(), [1, np.nan, 3], True)
    assert (command.report["timed_out"], command.report["workers"]) == (1, 1)
    assert "hello" in (tmp_path / "log").read_text()


def test_a_table_may_be_simulated_in_pieces():
    theta = PRIOR.draw(6)
    piece = suffice.simulate(shifted, theta[4:], first_index=4)
    assert np.array_equal(piece, suffice.simulate(shifted, theta)[4:])


def test_abc_takes_a_distance_and_its_replicates_are_predictive():
    """The distance ignores the second datum, which leaves the posterior N(1/2, 1/2)."""

    def twice(seed, theta):
        return theta[0] + np.random.default_rng(seed).normal(size=2)

    options = {"budget": 4000, "adjust": False, "learn_summaries": False}
    guess = np.linspace(-1, 2, 50)
    posterior = suffice.abc(
        PRIOR, [1, -1], twice, distance=lambda x, y: abs(x[0] - y[0]), guess=guess, **options
    )
    assert posterior.mean[0] == pytest.approx(0.5, abs=0.15)
    replicates = suffice.replicate(posterior, shifted, 4000)
    assert replicates.mean() == pytest.approx(posterior.mean[0], abs=0.08)
    assert replicates.var() == pytest.approx(1 + posterior.sd[0] ** 2, rel=0.1)
    with pytest.raises(ZeroDivisionError):
        suffice.abc(PRIOR, [1, -1], twice, distance=lambda x, y: 1 / 0, **options)
    with pytest.raises(suffice.Error, match="the guess is"):
        suffice.abc(PRIOR, [1, -1], twice, guess=Z)


def test_the_sampler_and_the_emulator_take_their_options():
    def normal(theta):
        return -(theta[0] ** 2) / 2, -theta

    posterior = suffice.nuts(PRIOR, normal, effective_size=100, max_r_hat=1.1, min_draws=3000)
    assert len(posterior.theta) >= 3000
    with pytest.raises(suffice.Error, match="max_depth is 31"):
        suffice.nuts(PRIOR, normal, max_depth=31)
    x = np.linspace(0, 3, 25)
    assert suffice.emulate(x, np.sin(x), kernel="matern32").report["kernels"] == ["matern32"]
