"""The Gaussian process of gp_bench.cpp in each peer, in float64 and by exact Cholesky."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.linalg
import scipy.optimize
from sides import Array, Shared, Side, agree, per_item, timed


@dataclass
class Library:
    """Both take the logarithms of the lengths, of the signal's variance and of the noise's."""

    objective: Callable[[Array], tuple[float, Array]]  # -ln likelihood, and its gradient
    predictor: Callable[[Array, Array], Callable[[], Any]]  # of the means at these queries


def scikit_learn(x: Array, y: Array) -> Library:
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

    kernel = RBF(np.ones(x.shape[1])) * ConstantKernel() + WhiteKernel()
    process = GaussianProcessRegressor(kernel, optimizer=None).fit(x, y)

    def objective(logs: Array) -> tuple[float, Array]:
        value, gradient = process.log_marginal_likelihood(logs, True, clone_kernel=False)
        return -value, -gradient

    def predictor(logs: Array, queries: Array) -> Callable[[], Any]:
        fitted = GaussianProcessRegressor(kernel.clone_with_theta(logs), optimizer=None).fit(x, y)
        return lambda: fitted.predict(queries)

    return Library(objective, predictor)


def gpytorch(x: Array, y: Array) -> Library:
    import gpytorch
    import torch

    torch.set_default_dtype(torch.float64)
    gpytorch.settings.max_cholesky_size(len(x) + 1).__enter__()
    logarithmic = gpytorch.constraints.Positive(torch.exp, torch.log)

    class Process(gpytorch.models.ExactGP):
        def __init__(self) -> None:
            noise = gpytorch.likelihoods.GaussianLikelihood(noise_constraint=logarithmic)
            super().__init__(torch.tensor(x), torch.tensor(y), noise)
            unit = gpytorch.kernels.RBFKernel(
                ard_num_dims=x.shape[1], lengthscale_constraint=logarithmic
            )
            self.kernel = gpytorch.kernels.ScaleKernel(unit, outputscale_constraint=logarithmic)

        def forward(self, points: torch.Tensor) -> Any:
            mean = torch.zeros(len(points))
            return gpytorch.distributions.MultivariateNormal(mean, self.kernel(points))

    process = Process()
    marginal = gpytorch.mlls.ExactMarginalLogLikelihood(process.likelihood, process)
    raw = process.kernel.base_kernel.raw_lengthscale, process.kernel.raw_outputscale
    parameters = [*raw, process.likelihood.raw_noise]

    def objective(logs: Array) -> tuple[float, Array]:
        torch.nn.utils.vector_to_parameters(torch.tensor(logs), parameters)
        value = -len(x) * marginal(process(*process.train_inputs), process.train_targets)
        gradient = torch.autograd.grad(value, parameters)
        return value.item(), torch.nn.utils.parameters_to_vector(gradient).numpy()

    def predictor(logs: Array, queries: Array) -> Callable[[], Any]:
        torch.nn.utils.vector_to_parameters(torch.tensor(logs), parameters)
        torch.set_grad_enabled(False)
        gpytorch.settings.skip_posterior_variances().__enter__()
        process.eval()
        points = torch.tensor(queries)
        return lambda: process(points).mean

    return Library(objective, predictor)


def tinygp(x: Array, y: Array) -> Library:
    import jax

    jax.config.update("jax_enable_x64", True)
    import tinygp

    def process_at(logs: Any) -> Any:
        values = jax.numpy.exp(logs)
        unit = tinygp.transforms.Linear(1 / values[:-2], tinygp.kernels.ExpSquared())
        return tinygp.GaussianProcess(values[-2] * unit, x, diag=values[-1])

    both = jax.jit(jax.value_and_grad(lambda logs: -process_at(logs).log_probability(y)))

    def objective(logs: Array) -> tuple[float, Array]:
        value, gradient = both(logs)
        return float(value), np.asarray(gradient)

    def predictor(logs: Array, queries: Array) -> Callable[[], Any]:
        mean = process_at(logs).condition(y, x[:1]).gp.mean_function  # it keeps K^-1 y
        means, points = jax.jit(jax.vmap(lambda point: mean(point))), jax.numpy.asarray(queries)
        return lambda: means(points).block_until_ready()

    return Library(objective, predictor)


def numpy(x: Array, y: Array) -> Library:
    def no_objective(logs: Array) -> tuple[float, Array]:
        raise ValueError("the NumPy peer only predicts")

    def predictor(logs: Array, queries: Array) -> Callable[[], Any]:
        lengths, signal, noise = np.exp(logs[:-2]), np.exp(logs[-2]), np.exp(logs[-1])
        z = x / lengths
        # -|a - b|^2 / 2 = a . b - |b|^2 / 2 - |a|^2 / 2, the last two being folded into factors.
        points, damping = np.ascontiguousarray(z.T), np.exp(-np.sum(z * z, axis=1) / 2)
        kernel = signal * np.exp(z @ points) * np.outer(damping, damping) + noise * np.eye(len(x))
        weights = signal * damping * scipy.linalg.solve(kernel, y, assume_a="pos")

        def means(block: Array) -> Array:
            a = block / lengths
            products = a @ points
            return np.asarray(
                np.exp(products, out=products) @ weights * np.exp((a * a).sum(1) / -2)
            )

        if len(queries) == 1:
            return lambda: means(queries)
        blocks = np.array_split(queries, len(queries) // 64)  # which stay in cache
        return lambda: np.concatenate([means(block) for block in blocks])

    return Library(no_objective, predictor)


def load(shared: Shared, name: str) -> tuple[Library, Array]:
    make = {f.__name__: f for f in (scikit_learn, gpytorch, tinygp, numpy)}[name]
    return make(shared["inputs"], shared["outputs"][:, 0]), np.log(shared["hyperparameters"][0])


def likelihood_and_gradient(shared: Shared, name: str) -> Side:
    library, logs = load(shared, name)
    inputs = len(logs) - 2
    agree(library.objective(logs)[1][:inputs], shared["gradient"][0, :inputs], 1e-5)
    return timed(lambda: library.objective(logs))


def fit(shared: Shared, name: str) -> Side:
    """L-BFGS from unit lengths, stopped as soon as it is within 1 of our ln likelihood."""
    library, ours = load(shared, name)
    target = library.objective(ours)[0] + 1
    start = np.append(np.zeros(len(ours) - 1), np.log(0.01))

    def objective(logs: Array) -> tuple[float, Array]:
        value, gradient = library.objective(logs)
        if value <= target:
            raise StopIteration
        return value / 1000, gradient / 1000  # a first step of sensible length

    def work() -> int:
        try:
            scipy.optimize.minimize(objective, start, jac=True, method="L-BFGS-B", tol=1e-12)
        except StopIteration:
            return 1
        raise AssertionError("the peer did not reach our likelihood")

    return per_item(work)


def predict(shared: Shared, name: str) -> Side:
    library, logs = load(shared, name)
    means = library.predictor(logs, shared["queries"])
    agree(np.asarray(means()), shared["means"], 1e-5)
    return timed(means)


def predict_eleven(shared: Shared, how: str) -> Side:
    """Hand-written NumPy for 11 outputs, each with lengths of its own."""
    x, y, query = shared["inputs"], shared["outputs"][:, 0], shared["queries"][0]
    *lengths, signal, noise = shared["hyperparameters"][0]
    scales = np.tile(np.reciprocal(lengths), (11, 1))
    scaled, columns, halves = x * scales[:, None], np.ascontiguousarray(x.T), scales**2 / -2
    kernel = np.exp(np.square(scaled[0][:, None] - scaled[0]).sum(-1) / -2)
    weights = np.tile(np.linalg.solve(kernel + noise / signal * np.eye(len(x)), y), (11, 1))

    def apart() -> Any:
        gaps = (points - query * scale for points, scale in zip(scaled, scales, strict=True))
        return [np.exp(np.einsum("ij,ij->i", g, g) / -2) @ weights[j] for j, g in enumerate(gaps)]

    def together() -> Any:  # possible only where the outputs share their input warps
        return np.einsum("ij,ij->i", np.exp(halves @ np.square(columns - query[:, None])), weights)

    means = {"apart": apart, "together": together}[how]
    agree(means()[0], shared["means"], 1e-5)
    return timed(means)


def dpotrf(shared: Shared) -> Side:
    """The factorisation alone, in memory that is in place already."""
    covariance, jacobian = np.asfortranarray(shared["covariance"]), shared["jacobian"]
    lower = scipy.linalg.lapack.dpotrf(covariance, lower=True, clean=False)[0]
    agree(jacobian.T @ scipy.linalg.cho_solve((lower, True), jacobian), shared["fisher"], 1e-10)

    def side() -> float:
        lower[:] = covariance
        start = time.perf_counter()
        scipy.linalg.lapack.dpotrf(lower, lower=True, clean=False, overwrite_a=True)
        return time.perf_counter() - start

    return side
