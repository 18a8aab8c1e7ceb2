"""The Gaussian process and the samplers, for use on their own."""

from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike

from . import _core
from ._call import call, member
from ._core import GaussianProcess, Prior
from ._posterior import Posterior
from ._simulator import Array


def gp(
    inputs: ArrayLike,
    outputs: ArrayLike,
    *,
    kernel: str | None = None,
    trend: str | None = None,
    **options: Any,
) -> GaussianProcess:
    """Fits a Gaussian process to `outputs` [n, m] at `inputs` [n, p], by marginal likelihood.

    `kernel` is squared_exponential, matern52 or matern32; `trend` is zero, constant or linear.
    Options: variances (of each row's noise), warp, restarts.
    """
    form = {"kernel": member("gp", _core.Kernel, kernel), "trend": member("gp", _core.Trend, trend)}
    return call(_core.gp, inputs, outputs, **form, **options)


def nuts(
    prior: Prior, log_likelihood: Callable[[Array], tuple[float, ArrayLike]], **options: Any
) -> Posterior:
    """The No-U-Turn sampler. `log_likelihood(theta)` returns its value and its gradient.

    Options: chains, warmup, effective_size, max_r_hat, min_draws, max_draws, target_acceptance,
    max_depth, starts.
    """
    return Posterior(**call(_core.sample, prior, log_likelihood, True, **options))


def ensemble(prior: Prior, log_likelihood: Callable[[Array], float], **options: Any) -> Posterior:
    """An ensemble sampler, which needs no gradient. It takes the options of `nuts`."""
    return Posterior(**call(_core.sample, prior, log_likelihood, False, **options))
