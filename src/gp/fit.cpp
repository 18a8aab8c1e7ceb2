// The search for the hyperparameters of highest marginal likelihood.
module;
#include <algorithm>
#include <cmath>
#include <optional>
#include <span>
#include <utility>
#include <vector>
module suffice.gp;

import suffice.optimize;
import :algebra;

namespace suffice::gp {
namespace {

// Where each packed hyperparameter is expected, how firmly, and its bounds. Equal bounds fix it.
struct Belief {
  double centre;
  double sd;
  double lower;
  double upper;
};

std::vector<Belief> beliefs(const Training& training, const Options& options) {
  const Index p = training.inputs.cols();
  std::vector<Belief> result(p, {std::log(static_cast<double>(p)) / 2, 2, -7, 8});
  result.insert(result.end(), p, options.warp ? Belief{0, 2, -12, 25} : Belief{0, 1, 0, 0});
  const bool known = options.form.known_noise;
  double log_noise = -9;
  if (known) {  // noise = 1 / sigma^2
    const Array spread = linalg::covariance(training.outputs);
    log_noise = -std::log(spread(0, 0) + training.noise_shape[0]);
  }
  result.push_back({log_noise, 20, log_noise - 27, log_noise + (known ? 27 : 13)});
  result.push_back(known || training.noise_shape.empty() ? Belief{1, 1, 1, 1} : Belief{2, 1, 0, 5});
  return result;
}

Training only_informative(Training training) {
  const Index n = training.inputs.rows();
  if (training.outputs.rows() != n) return training;
  const std::vector<Index> kept = informative_rows(training.inputs, training.outputs);
  if (std::ssize(training.noise_shape) == n) {
    training.noise_shape = to_vector(take_columns(as_row(training.noise_shape), kept).flat());
  }
  return {take_rows(training.inputs, kept), take_rows(training.outputs, kept),
          std::move(training.noise_shape)};
}

// An output that the trend fits exactly would only vote for a singular kernel matrix.
Training without_exact_outputs(Training training, Trend trend) {
  const Index m = training.outputs.cols();
  if (m == 1) return training;
  const Array basis = trend_matrix(training.inputs, trend, unit_box(training.inputs));
  Array residuals = training.outputs;
  if (!basis.empty()) {
    linalg::multiply(linalg::Form::ab, basis, linalg::least_squares(basis, residuals), residuals,
                     -1.0, 1.0);
  }
  std::vector<Index> inexact;
  for (Index j = 0; j < m; ++j) {
    if (linalg::norm(column(residuals, j)) > 1e-13 * linalg::norm(column(training.outputs, j)))
      inexact.push_back(j);
  }
  if (!inexact.empty()) training.outputs = take_columns(training.outputs, inexact);
  return training;
}

optimize::Minimum search_from(Vector start, const Training& training, const Options& options,
                              const std::vector<Belief>& belief, const Context& context) {
  const auto outputs = static_cast<double>(training.outputs.cols());
  // A gain of 0.1 in ln likelihood per output changes no prediction.
  optimize::LbfgsOptions search{
      .max_evaluations = options.max_evaluations, .absolute_tolerance = 0.1, .max_step = 2};
  for (std::size_t k = 0; k < belief.size(); ++k) {
    search.lower.push_back(belief[k].lower);
    search.upper.push_back(belief[k].upper);
    start[k] = std::clamp(start[k], belief[k].lower, belief[k].upper);
  }
  const auto objective = [&](Values x, std::span<double> gradient) {
    context.progress("fitting the emulator", 0);
    double value = negative_log_likelihood(training, options.form, Hyperparameters::unpack(x),
                                           gradient, context);
    for (std::size_t k = 0; k < x.size(); ++k) {
      const double pull = (x[k] - belief[k].centre) / belief[k].sd;
      value += pull * pull / 2;
      const bool fixed = belief[k].lower == belief[k].upper;
      gradient[k] = fixed ? 0 : (gradient[k] + pull / belief[k].sd) / outputs;
    }
    return value / outputs;
  };
  return optimize::lbfgs(objective, start, search);
}

}  // namespace

Fit fit(Training training, const Options& options, const Key& key, const Context& context) {
  const Index given_rows = training.inputs.rows();
  if (!options.keep_all_rows) training = only_informative(std::move(training));
  validate(training, options.form);
  if (options.start) validate(*options.start, training.inputs.cols());
  const Training voters = without_exact_outputs(training, options.form.trend);
  const std::vector<Belief> belief = beliefs(voters, options);

  std::vector<optimize::Minimum> minima(1 + std::max<Index>(options.restarts, 0));
  context.for_each(std::ssize(minima), [&](Index attempt, int /*worker*/) {
    Stream random(key.child(attempt));
    Vector start;
    for (const Belief& b : belief) start.push_back(b.centre + (attempt > 0 ? random.normal() : 0));
    if (attempt == 0 && options.start) start = options.start->pack();
    minima[attempt] = search_from(start, voters, options, belief, context);
  });
  const auto& best = *std::min_element(minima.begin(), minima.end(),
                                       [](auto& a, auto& b) { return a.value < b.value; });

  const Index rows = training.inputs.rows();
  Fit result{Process(std::move(training), options.form, Hyperparameters::unpack(best.x), context),
             {}};
  result.report.set("rows", rows).set("rows_left_out", given_rows - rows);
  result.report.set("objective", best.value).set("evaluations", best.evaluations);
  result.report.set("converged", best.converged).set("jitter", result.process.jitter());
  if (result.process.jitter() > least_jitter(rows)) {
    result.report.warn(
        text("the kernel matrix needed a jitter of {:.1e}", result.process.jitter()));
  }
  return result;
}

}  // namespace suffice::gp
