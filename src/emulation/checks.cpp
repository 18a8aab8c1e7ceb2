module;
#include <algorithm>
#include <cmath>
#include <span>
#include <string>
#include <string_view>
#include <vector>
module suffice.emulation;

import suffice.linalg;
import :checks;
import :runs;
import :search;
import :statistics;
import :surrogate;

namespace suffice::emulation {
namespace {

std::vector<Index> nearest(ArrayView points, Values place, Index count) {
  Vector distances(points.rows());
  for (Index i = 0; i < points.rows(); ++i) distances[i] = squared_distance(points.row(i), place);
  std::vector<Index> order = consecutive(0, points.rows());
  count = std::min(count, points.rows());
  std::partial_sort(order.begin(), order.begin() + count, order.end(),
                    [&](Index a, Index b) { return distances[a] < distances[b]; });
  order.resize(count);
  return order;
}

// Descents may also stop at several places along one ridge. Two are separate modes if the draws,
// projected on the line between them, gather at both ends and leave the middle empty.
bool has_separate_modes(const Runs& runs, const Survey& found, const Samples& samples) {
  const Array draws =
      minus(runs.space.inputs(some_draws(samples)), runs.theta.row(found.modes[0].run));
  return std::any_of(found.modes.begin() + 1, found.modes.end(), [&](const Mode& other) {
    const Array line = minus(runs.theta.slice(other.run, 1), runs.theta.row(found.modes[0].run));
    Vector dual = to_vector(line.flat());
    for (std::size_t d = 0; d < dual.size(); ++d) dual[d] /= std::pow(runs.space.spreads()[d], 2);
    Index between = 0;
    Index beyond = 0;
    for (const double along : linalg::product(draws, dual)) {
      const double place = along / linalg::dot(dual, line.flat());
      between += std::abs(place - 0.5) < 0.1 ? 1 : 0;
      beyond += place > 0.6 ? 1 : 0;
    }
    return beyond > 5 && between <= beyond / 50;
  });
}

}  // namespace

void check_error(const Surrogate& surrogate, const Trial& trial, const Options& options,
                 std::string_view remedy, Inference& result, const Context& context) {
  const double expected = surrogate.expected_error(result.samples, context);
  const double loss = std::max(surrogate.compression().loss, trial.loss / 2);
  // A process takes fine structure for noise, which its variance leaves out. New runs and left-out
  // ones both show it. The smaller of the two is too small on average, but either alone may be
  // large only for lying at the posterior's edge.
  const double left_out = surrogate.emulator().report.number("median_error");
  const auto [less, more] = std::minmax(trial.error, left_out);
  const double seen = trial.error < infinity ? std::sqrt(less * std::min(more, 2 * less)) : 0;
  const double error = std::hypot(std::max(trial.calibration * expected, seen), loss);
  Report& report = result.report;
  report.set("summaries", surrogate.compression().vectors.rows());
  report.set("compression_loss", loss).set("error", error);
  if (!(error <= options.max_error)) {
    report.fail_check(
        text("the emulator is too coarse: it errs by {:.2f} sigma over the "
             "posterior, above {}. {}",
             error, options.max_error, remedy));
  }
}

// Over the posterior, chi^2 is on average its least value plus one for each parameter that the
// data constrain, so that average has N degrees of freedom however many those are.
void check_fit(const Runs& runs, const Surrogate& surrogate, Inference& result) {
  const Array draws = some_draws(result.samples);
  Workspace workspace;
  double least = infinity;
  double mean = 0;
  for (Index i = 0; i < draws.rows(); ++i) {
    const double chi_square = surrogate.chi_square(draws.row(i), {}, workspace);
    least = std::min(least, chi_square);
    mean += chi_square / static_cast<double>(draws.rows());
  }
  const double p_value = runs.problem.covariance.p_value(mean, 0);
  result.report.set("data_size", runs.problem.observed.size()).set("chi_square", least);
  result.report.set("p_value", p_value);
  if (p_value > 1e-3) return;
  const std::string message = text(
      "the fit is poor: chi^2 = {:.1f} for {} data (p = {:.1e}). The model or the covariance may "
      "be "
      "wrong, or a better mode was missed: give a start, a larger budget or a narrower prior",
      least, runs.problem.observed.size(), p_value);
  if (p_value > 1e-6) {
    result.report.warn(message);
  } else {
    result.report.fail_check(message);
  }
}

void check_range(const Runs& runs, Inference& result) {
  const Array draws = runs.space.inputs(some_draws(result.samples));
  double outside = 0;
  for (Index i = 0; i < draws.rows(); ++i)
    outside += result.emulator.within_range(draws.row(i)) ? 0 : 1;
  outside /= static_cast<double>(draws.rows());
  result.report.set("share_outside_table", outside);
  if (outside <= 0.05) return;
  result.report.fail_check(
      text("{:.0f}% of the posterior lies outside the range of the table. Add "
           "runs there, or narrow the prior to the table",
           100 * outside));
}

// The emulator fills in for runs that fail at random. If instead the failures mark out a region,
// the posterior there is not known. A failed run is in such a region if three of its four nearest
// neighbours failed too, and a draw is if its nearest run is.
void check_failures(const Runs& runs, Inference& result) {
  const auto failures = std::count(runs.misfits.begin(), runs.misfits.end(), infinity);
  result.report.set("failed_calls", failures);
  if (failures == 0) return;
  result.report.warn(text("{} of {} theory runs failed", failures, runs.size()));

  Array draws = runs.space.inputs(some_draws(result.samples));
  const auto metric = linalg::Cholesky::attempt(linalg::covariance(draws));
  if (!metric) return;  // the chains never moved, which has failed a check already
  std::vector<Index> rows = thinned(runs.size(), 5000);
  std::erase_if(rows, [&](Index i) { return !all_finite(runs.theta.row(i)); });
  Array points = take_rows(runs.theta, rows);
  metric->whiten_rows(draws);
  metric->whiten_rows(points);
  const auto failed = [&](Index point) { return runs.misfits[rows[point]] == infinity; };

  double share = 0;
  for (Index i = 0; i < draws.rows(); ++i) {
    const Index run = nearest(points, draws.row(i), 1)[0];
    if (!failed(run)) continue;
    const std::vector<Index> around = nearest(points, points.row(run), 5);  // itself included
    if (std::count_if(around.begin(), around.end(), failed) < 4) continue;
    share += 1 / static_cast<double>(draws.rows());
  }
  if (share < 0.03) return;
  result.report.fail_check(
      text("the theory fails over a region that holds about {:.0f}% of the "
           "emulated posterior. Cut that region from the prior",
           100 * share));
}

void check_search(const Runs& runs, const Survey& found, Inference& result) {
  result.report.set("descents", found.descents).set("modes", found.modes.size());
  if (found.finished) return;
  if (found.still_finding && has_separate_modes(runs, found, result.samples)) {
    result.report.fail_check(
        "the search was still finding separate modes when its calls ran out, so more may exist. "
        "Raise the budget");
  } else if (found.cursory) {
    result.report.fail_check(
        "the theory is far from linear over the prior, and the budget left too little to search "
        "for other modes. Raise it or, if you know that there is one mode, give a start");
  } else {
    result.report.warn(
        "the budget left little to search for other modes. If the theory may have several, raise "
        "it");
  }
}

void name_unconstrained(const Runs& runs, Inference& result) {
  const Vector before = Samples(runs.problem.prior.draw(4000, Key(), Context(1))).sd();
  const Vector after = result.samples.sd();
  Names names;
  for (std::size_t d = 0; d < before.size(); ++d) {
    if (after[d] > 0.9 * before[d]) names.push_back(runs.problem.prior.names()[d]);
  }
  result.report.set("unconstrained", names);
}

}  // namespace suffice::emulation
