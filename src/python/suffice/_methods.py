"""The three methods. Options that are not given keep the library's defaults."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _core
from ._call import call, member
from ._core import Covariance, Model, Prior
from ._posterior import Posterior
from ._simulator import Array, SimulatorLike, runner


def _covariance(
    covariance: Covariance | ArrayLike, size: int, options: dict[str, Any]
) -> Covariance:
    if isinstance(covariance, Covariance):
        return covariance
    if np.shape(covariance) in ((), (1,)):
        covariance = np.full(size, covariance)
    return Covariance(covariance, options.get("threads"))


def _require_one_source(method: str, name: str, function: object, **tables: object) -> None:
    given = [table is not None for table in tables.values()]
    if any(given) if function is not None else not all(given):
        raise TypeError(f"{method}: give either {name}, or all of {', '.join(tables)}")


def _require_prior(method: str, prior: object) -> None:
    if not isinstance(prior, Prior):
        raise TypeError(f"{method}: a prior is Prior(text) or Prior.read(path), not {prior!r:.80}")


def _refuse_for_tables(method: str, options: dict[str, Any], *names: str) -> None:
    for name in names:
        if options.get(name) is not None:
            raise TypeError(f"{method}: {name} has no meaning for a table, which is used whole")


def simulate(simulator: SimulatorLike, theta: ArrayLike, **options: Any) -> Array:
    """One run for each row of `theta`; a failed run is a row of NaN.

    Option: first_index, the place of the first row in a larger table that is run in pieces.
    """
    return call(_core.simulate, runner(simulator), theta, **options)


def moped(
    mean: ArrayLike, jacobian: ArrayLike, covariance: Covariance | ArrayLike, **options: Any
) -> Model:
    """Linear compression that keeps the Fisher matrix. `jacobian` is [N, p].

    `covariance` is a matrix, a list of variances, one variance for all, or a `Covariance`.
    Options: theta, names, nuisances, covariance_derivatives.
    """
    noise = _covariance(covariance, np.size(mean), options)
    return call(_core.moped, mean, jacobian, noise, **options)


def _per_parameter(tables: ArrayLike | None) -> list[Any] | None:
    if tables is None:
        return None
    return list(tables) if isinstance(tables, tuple) else [tables]


def imnn(
    simulator: SimulatorLike | None = None,
    *,
    theta: ArrayLike,
    step: ArrayLike | None = None,
    fiducial: ArrayLike | None = None,
    plus: ArrayLike | None = None,
    minus: ArrayLike | None = None,
    derivatives: ArrayLike | None = None,
    prior: Prior | None = None,
    **options: Any,
) -> Model:
    """A network that compresses data to an estimate of each parameter, near `theta`.

    It learns from a simulator, or from tables: `fiducial` [n, ...], and `plus` and `minus`
    [pairs, p, ...], run at theta +- step, row i of each on seed i. Exact `derivatives` of the data
    may replace the pairs. Each of these three may be a tuple, of one array for each parameter.
    Options: network, shape, names, fixed_summaries, loss, max_steps. With pairs also theta_plus and
    theta_minus in place of step, and more_runs, a list of (parameter, value, runs). With a
    simulator also budget, observed (which lets the fiducial point move), lower and upper.
    A prior gives the names and those bounds.
    """
    if prior is not None:
        _require_prior("imnn", prior)
        bounds = {} if simulator is None else {"lower": prior.lower, "upper": prior.upper}
        options = {"names": prior.names, **bounds, **options}
    tables = {"plus": plus, "minus": minus} if derivatives is None else {"derivatives": derivatives}
    _require_one_source("imnn", "a simulator", simulator, fiducial=fiducial, **tables)
    if simulator is not None:
        if step is None:
            raise TypeError("imnn: a simulator needs step")
        observed = options.get("observed")
        source = runner(simulator, size=0 if observed is None else np.size(observed))
        return call(_core.imnn_from_simulator, theta, step, source, **options)
    pairs = [plus, minus, step, *map(options.get, ("theta_plus", "theta_minus", "more_runs"))]
    if derivatives is not None and any(given is not None for given in pairs):
        raise TypeError("imnn: exact derivatives go with neither pairs nor steps")
    options |= {name: _per_parameter(table) for name, table in tables.items()}
    return call(_core.imnn_from_tables, theta, fiducial, step=step, **options)


def emulate(
    theta: ArrayLike, values: ArrayLike, *, kernel: str | None = None, **options: Any
) -> Model:
    """Gaussian processes that predict `values` [n, m] from `theta` [n, p].

    Options: observed, max_rows, max_error, and a `kernel` of `gp` in place of the best.
    """
    chosen = member("emulate", _core.Kernel, kernel)
    return call(_core.emulate, theta, values, kernel=chosen, **options)


def mcmc(
    prior: Prior,
    observed: ArrayLike,
    covariance: Covariance | ArrayLike,
    theory: SimulatorLike | None = None,
    *,
    theta: ArrayLike | None = None,
    values: ArrayLike | None = None,
    **options: Any,
) -> Posterior:
    """The posterior of a slow `theory(theta)`, or of a table of its runs: MOPED, GP and NUTS.

    Options: budget, start, linear, derived, tolerance, max_error, carry_variance, exact_calls,
    and those of `nuts`, but for starts.
    """
    _require_one_source("mcmc", "a theory", theory, theta=theta, values=values)
    _require_prior("mcmc", prior)
    if theory is None:
        _refuse_for_tables("mcmc", options, "budget", "start")
    source = runner(
        theory, seeded=False, size=np.size(observed) + len(options.get("derived") or ())
    )
    noise = _covariance(covariance, np.size(observed), options)
    return Posterior(**call(_core.mcmc, prior, observed, noise, source, theta, values, **options))


def abc(
    prior: Prior,
    observed: ArrayLike,
    simulator: SimulatorLike | None = None,
    *,
    theta: ArrayLike | None = None,
    values: ArrayLike | None = None,
    **options: Any,
) -> Posterior:
    """The posterior of `simulator(seed, theta)` by SMC-ABC, or of a table by rejection.

    Options: budget, seconds, draws, compressor, rejection, guess, distance (a function of the
    simulated and the observed summaries); and learn_summaries and adjust, which are automatic
    unless True or False.
    """
    _require_one_source("abc", "a simulator", simulator, theta=theta, values=values)
    _require_prior("abc", prior)
    if simulator is None:
        _refuse_for_tables("abc", options, "budget", "seconds")
    source = runner(simulator, size=np.size(observed))
    fields = call(_core.abc, prior, observed, source, theta, values, **options)
    return Posterior(**fields, compressor=options.get("compressor"))


def deepbf(models: Sequence[tuple[Prior, SimulatorLike] | ArrayLike], **options: Any) -> Model:
    """A classifier whose outputs are the models' log evidences, up to a constant.

    Each model is a pair (prior, simulator), or a table of its prior-predictive simulations.
    Options: budget, shares, names, network, fresh, condition_on_success, smaller_sets.
    """

    def source(model: Any) -> Any:
        if isinstance(model, tuple | list) and len(model) == 2:
            _require_prior("deepbf", model[0])
            return model[0], runner(model[1])
        _refuse_for_tables("deepbf", options, "budget", "shares")
        return np.asarray(model)

    return call(_core.deepbf, [source(model) for model in models], **options)


def bayes_factor(classifier: Model, observed: ArrayLike, **options: Any) -> dict[str, Any]:
    """ln B, its error, whether it is only a bound, and both tail probabilities.

    Options: variant, first and second (models, counted from 0), training_size, fraction,
    prior_odds.
    """
    return call(_core.bayes_factor, classifier, observed, **options)
