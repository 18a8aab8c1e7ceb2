"""Checks of posteriors and classifiers against new simulations. Each check gives a report."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _core
from ._call import call
from ._core import Model, Prior
from ._posterior import Posterior
from ._simulator import Array, SimulatorLike, runner


def check(
    posterior: Posterior,
    prior: Prior,
    observed: ArrayLike,
    simulator: SimulatorLike,
    **options: Any,
) -> dict[str, Any]:
    """Coverage, predictive checks and criticism of a posterior.

    Options: budget, and compressor, which is the posterior's own unless it is given.
    """
    options.setdefault("compressor", posterior.compressor)
    source = runner(simulator, size=np.size(observed))
    return call(_core.check_posterior, posterior, prior, source, observed, **options)


def check_classifier(
    classifier: Model, sims: Sequence[ArrayLike], **options: Any
) -> dict[str, Any]:
    """The confusion matrix and the calibration curve, from one new table for each model."""
    return call(_core.check_classifier, classifier, list(sims), **options)


def ranks(
    prior: Prior,
    simulator: SimulatorLike,
    infer: Callable[[Array], Posterior],
    trials: int,
    **options: Any,
) -> dict[str, Any]:
    """Simulation-based calibration of `infer(observed)`: "ranks" are uniform if it is right."""
    return call(_core.ranks, prior, runner(simulator), infer, trials, **options)


def replicate(posterior: Posterior, simulator: SimulatorLike, count: int, **options: Any) -> Array:
    """`count` data sets, simulated at draws from the posterior."""
    return call(_core.replicate, posterior, runner(simulator), count, **options)


def criticize(observed: ArrayLike, replicates: ArrayLike, **options: Any) -> dict[str, Any]:
    """Whether a classifier tells the data from posterior-predictive replicates. Option: level."""
    return call(_core.criticize, observed, replicates, **options)
