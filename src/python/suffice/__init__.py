"""Bayesian inference when the likelihood is unknown or too slow.

Every function that computes takes `seed` (0), `threads` (all cores) and `progress` (a bar on a
terminal or in a notebook). Its other options have the names and the defaults of the C++ library.
A result that failed one of its own checks comes with a `CheckFailed` warning.
"""

from ._building_blocks import ensemble, gp, nuts
from ._call import CheckFailed
from ._checks import check, check_classifier, criticize, ranks, replicate
from ._core import Command, Covariance, Error, GaussianProcess, Model, Prior, diagnose, load_model
from ._core import version as __version__
from ._methods import abc, bayes_factor, deepbf, emulate, imnn, mcmc, moped, simulate
from ._posterior import Posterior, load_posterior
from ._simulator import Simulator

__all__ = [
    "CheckFailed",
    "Command",
    "Covariance",
    "Error",
    "GaussianProcess",
    "Model",
    "Posterior",
    "Prior",
    "Simulator",
    "__version__",
    "abc",
    "bayes_factor",
    "check",
    "check_classifier",
    "criticize",
    "deepbf",
    "diagnose",
    "emulate",
    "ensemble",
    "gp",
    "imnn",
    "load_model",
    "load_posterior",
    "mcmc",
    "moped",
    "nuts",
    "ranks",
    "replicate",
    "simulate",
]
