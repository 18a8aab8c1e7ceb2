// The whole route, from a theory or from a table.
module;
#include <algorithm>
#include <cmath>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>
module suffice.emulation;

import suffice.gp;
import suffice.linalg;
import :checks;
import :runs;
import :search;
import :statistics;
import :surrogate;

namespace suffice::emulation {
namespace {

enum Purpose { calls, searching, designing, sampling, deriving, redesigning };

// The calls that the search and the design may make.
Index checked_budget(const Runs& runs, const Options& options) {
  const Index p = runs.space.size();
  const Index budget = options.budget == 0 ? 100 * (p + 1) + options.exact_calls : options.budget;
  require(options.exact_calls >= 0, "mcmc: exact_calls is {}", options.exact_calls);
  const Index least = 4 * (p + 3) + options.exact_calls;
  require(budget >= least,
          "mcmc: the budget is {}, but a theory of {} parameters needs at least {}", budget, p,
          least);
  return budget - options.exact_calls;
}

// The start may or may not list the linear amplitudes.
Values checked_start(const Runs& runs, const Options& options) {
  if (options.start.empty()) return {};
  const Index p = runs.space.size();
  require(std::ssize(options.start) == p || std::ssize(options.start) == runs.problem.prior.size(),
          "mcmc: the start has {} numbers, but the theory takes {}", options.start.size(), p);
  const Values start = Values(options.start).first(p);
  require(runs.space.allows(start), "mcmc: the start {} is outside the prior", start);
  return start;
}

// Best first. Repeats go here, since rounding in the compression would make them look noisy.
std::vector<Index> usable_rows(const Runs& runs) {
  const std::vector<Index> informative = gp::informative_rows(runs.theta, runs.means);
  std::vector<Index> rows = ascending_order(runs.misfits);
  std::erase_if(rows, [&](Index i) {
    return runs.misfits[i] == infinity || !std::ranges::binary_search(informative, i);
  });
  return rows;
}

Inference sample_surrogate(const Surrogate& surrogate, const Options& options, const Key& key,
                           const Context& context) {
  Posterior chains = options.carry_variance
                         ? surrogate.sample_with_variance(options.sampler, key, context)
                         : surrogate.sample(options.sampler, key, context);
  Inference result{{std::move(chains.samples), {}},
                   moped::Moped(surrogate.compression().vectors),
                   surrogate.emulator()};
  Report sampler;  // without its table of parameters, which the whole report has
  for (const Record::Entry& entry : chains.report.entries()) {
    if (entry.name == "parameters") continue;
    std::visit([&](const auto& value) { sampler.set(entry.name, value); }, entry.value);
  }
  result.report.include("sampler", sampler);
  result.report.include("emulator", surrogate.emulator().report);
  return result;
}

void add_derived(const Runs& runs, std::span<const Index> rows, Inference& result, const Key& key,
                 const Context& context) {
  if (runs.problem.derived.empty()) return;
  const Emulator emulator = emulate(take_rows(runs.theta, rows), take_rows(runs.derived, rows),
                                    {.distances = pick(runs.misfits, rows)}, key, context);
  const Array values = emulator(runs.space.inputs(result.samples.theta), context);
  for (Index k = 0; k < values.cols(); ++k) {
    result.samples.add_derived(runs.problem.derived[k], column(values, k));
  }
  result.report.include("derived", emulator.report);
}

// Importance sampling: the draws that were run, weighted by exact over emulated posterior.
void reweight(const Runs& runs, Caller& caller, Index count, Inference& result) {
  const Problem& problem = runs.problem;
  const std::vector<Index> chosen = thinned(result.samples.theta.rows(), count);
  Samples exact(take_rows(result.samples.theta, chosen), problem.prior);
  caller.raise_budget(count);
  const Index first = caller.call(runs.space.inputs(exact.theta));
  Vector log_weights;
  for (Index i = 0; i < exact.theta.rows(); ++i) {
    Array residual = minus(runs.means.slice(first + i, 1), problem.observed);
    if (!problem.linear.empty()) {
      const Values amplitudes = exact.theta.row(i).subspan(runs.space.size());
      linalg::add_scaled(1, linalg::product(problem.linear, amplitudes), residual.flat());
    }
    const double emulated = result.samples.log_density[chosen[i]];
    const double chi_square = problem.covariance.squared_lengths(residual)[0];
    const bool failed = runs.misfits[first + i] == infinity;
    exact.log_density[i] = failed ? emulated
                                  : problem.prior.log_density(exact.theta.row(i)) +
                                        problem.covariance.log_likelihood(chi_square).value;
    log_weights.push_back(exact.log_density[i] - emulated);
  }
  const double total = log_sum_exp(log_weights);
  for (Index i = 0; i < exact.theta.rows(); ++i)
    exact.weights[i] = std::exp(log_weights[i] - total);
  const double size = exact.effective_size();
  result.report.set("reweighted_effective_size", size);
  if (size < 0.3 * static_cast<double>(chosen.size())) {
    result.report.fail_check(
        text("the exact calls disagree with the emulator: {} are worth {:.0f} "
             "draws. Raise the budget",
             chosen.size(), size));
  }
  result.samples = std::move(exact);
}

}  // namespace

Inference infer(const Problem& problem, const Simulator& theory, const Options& options,
                const Key& key, const Context& context) {
  Runs runs(problem);
  const Index p = runs.space.size();
  const Index budget = checked_budget(runs, options);
  const Values start = checked_start(runs, options);
  require(options.tolerance > 0, "mcmc: the tolerance is {}", options.tolerance);
  const linalg::SingleThreadedBlas pinned;
  Caller caller(runs, theory, budget, key.child(calls), context);

  Surveyor surveyor(runs, caller, key.child(searching));
  const Survey& found = surveyor.result();
  surveyor.search(start, std::max(2 * p + 6, budget / 4));
  Design design =
      refine(runs, caller, found, nullptr, options.tolerance, key.child(designing), context);
  if (surveyor.search_further()) {
    design =
        refine(runs, caller, found, &design, options.tolerance, key.child(redesigning), context);
  }
  Options final = options;
  final.sampler.chains = std::max(options.sampler.chains, 2 * std::ssize(found.modes));
  Inference result = sample_surrogate(design.surrogate, final, key.child(sampling), context);

  Report& report = result.report;
  report.set("search_calls", runs.size() - std::ssize(design.placed)).set("rounds", design.rounds);

  report.set("theory_noise", runs.length(found.noise));
  report.set("last_batch_error", design.trial.error);
  if (design.trial.error == infinity) {
    report.fail_check("no new run was left to test the emulator. Raise the budget");
  }
  check_search(runs, found, result);
  design.trial.calibration = std::max(design.trial.calibration, 0.5);
  check_error(design.surrogate, design.trial, options, "Raise the budget", result, context);
  check_fit(runs, design.surrogate, result);
  check_failures(runs, result);
  name_unconstrained(runs, result);
  const std::vector<Index> rows = training_rows(runs, design.placed);
  if (options.exact_calls > 0) reweight(runs, caller, options.exact_calls, result);
  add_derived(runs, rows, result, key.child(deriving), context);
  report.set("calls", runs.size()).set("parameters", result.samples.summary());
  return result;
}

Inference infer(const Problem& problem, ArrayView theta, ArrayView values, const Options& options,
                const Key& key, const Context& context) {
  Runs runs(problem);
  const Index p = runs.space.size();
  require(theta.cols() == p && theta.rows() == values.rows(),
          "mcmc: theta is {} and values {}, but the theory has {} parameters, so they must be "
          "[n, {}] and [n, N]",
          theta.shape(), values.shape(), p, p);
  require(options.exact_calls == 0, "mcmc: exact calls need a theory, and there is only a table");
  const linalg::SingleThreadedBlas pinned;
  runs.add(theta, values);
  std::vector<Index> rows = usable_rows(runs);
  require(std::ssize(rows) >= p + 2,
          "mcmc: {} of the {} runs are usable and distinct, but at least {} are needed",
          rows.size(), runs.size(), p + 2);
  rows.resize(std::min<std::size_t>(rows.size(), 5000));

  const Surrogate surrogate(runs, rows, {}, EmulatorOptions().nearest_share, key.child(designing),
                            context);
  Inference result = sample_surrogate(surrogate, options, key.child(sampling), context);
  const Trial trial{.calibration = surrogate.emulator().report.number("calibration")};
  check_error(surrogate, trial, options, "Add runs drawn from this posterior to the table", result,
              context);
  check_fit(runs, surrogate, result);
  check_range(runs, result);
  check_failures(runs, result);
  name_unconstrained(runs, result);
  add_derived(runs, rows, result, key.child(deriving), context);
  result.report.set("calls", 0).set("parameters", result.samples.summary());
  return result;
}

moped::Moped compress_at_best_fit(const Problem& problem, const Simulator& theory,
                                  const Options& options, const Key& key, const Context& context) {
  Runs runs(problem);
  Caller caller(runs, theory, checked_budget(runs, options), key.child(calls), context);
  Surveyor surveyor(runs, caller, key.child(searching));
  surveyor.search(checked_start(runs, options), 2);
  const Mode& best = surveyor.result().modes[0];

  // Linear amplitudes are projected out.
  Array derivatives = best.jacobian;
  Vector theta = to_vector(runs.theta.row(best.run));
  moped::Options compression{.names = problem.prior.names()};
  if (!problem.linear.empty()) {
    derivatives.append(transpose(problem.linear));
    compression.nuisances = consecutive(runs.space.size(), problem.linear.cols());
  }
  theta.resize(problem.prior.size());
  compression.theta = theta;
  moped::Moped model = moped::compress(runs.means.row(best.run), transpose(derivatives),
                                       problem.covariance, compression);
  model.report.set("theta", model.fiducial()->theta).set("calls", runs.size());
  model.report.set("chi_square", runs.chi_squares[best.run]);
  if (!best.settled) model.report.fail_check("the search for the best fit ran out of calls");
  return model;
}

}  // namespace suffice::emulation
