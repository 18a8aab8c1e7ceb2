module;
#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <string>
#include <vector>
module suffice.calibration;

import suffice.abc;
import suffice.criticism;

namespace suffice::calibration {
namespace {

constexpr Index most_replicates = 999;

// Draws by weight, without the derived columns.
Array draw_parameters(const Samples& samples, Index count, const Key& key) {
  require(samples.theta.rows() > 0 && count > 0, "check: {} draws were asked of a posterior of {}",
          count, samples.theta.shape());
  Vector cumulative(samples.weights.size());
  std::partial_sum(samples.weights.begin(), samples.weights.end(), cumulative.begin());
  Stream random(key);
  Array theta;
  for (Index i = 0; i < count; ++i) {
    const auto at = std::ranges::lower_bound(cumulative, random.uniform() * cumulative.back());
    const Values row = samples.theta.row(at - cumulative.begin());
    theta.append(as_row(row.first(row.size() - samples.derived)));
  }
  return theta;
}

double mass_between(const Samples& samples, Index parameter, double low, double high) {
  double inside = 0;
  double sum = 0;
  for (Index i = 0; i < samples.theta.rows(); ++i) {
    const double value = samples.theta(i, parameter);
    sum += samples.weights[i];
    if (value >= low && value <= high) inside += samples.weights[i];
  }
  return inside / sum;
}

// An ABC reference errs on the wide side. So it can always convict a posterior of lying in the
// wrong place, but of being too narrow only if it had simulations enough.
void judge(Report& coverage, bool budget_suffices) {
  for (const Record& one : std::vector(coverage.records("intervals"))) {
    const double inner = one.number("coverage_68");
    const double outer = one.number("coverage_95");
    const std::string found = text("the 68% and 95% intervals of {} cover {:.0f}% and {:.0f}%",
                                   one.string("name"), 100 * inner, 100 * outer);
    const bool too_narrow = inner < 0.48 || outer < 0.8;
    if (one.number("median_tail") < 0.05 || (too_narrow && budget_suffices)) {
      coverage.fail_check(found + ": run it again with more simulations, and compare the models");
    } else if (too_narrow) {
      coverage.warn(found + ", but this check may have had too few simulations to tell");
    } else if (inner > 0.9 && inner > one.number("own_68") + 0.2) {
      coverage.warn(found + ", so the data allow a narrower posterior");
    }
  }
}

}  // namespace

Array replicate(const Samples& posterior, const Simulator& simulator, Index count, const Key& key,
                const Context& context) {
  return simulate(simulator, draw_parameters(posterior, count, key.child(0)), key.child(1), 0,
                  context);
}

Report predictive_check(Values observed, ArrayView replicates) {
  const Array usable = take_rows(replicates, finite_rows(replicates));
  require(usable.rows() >= 20, "check: only {} of {} replicates succeeded, and it needs 20",
          usable.rows(), replicates.rows());
  const abc::Typicality whole = abc::typicality(usable, observed);
  std::vector<Record> numbers;
  for (Index j = 0; j < usable.cols(); ++j) {
    Vector values = column(usable, j);
    std::ranges::sort(values);
    const auto ties = std::ranges::equal_range(values, observed[j]);
    const double tail = 1 + std::min(ties.end() - values.begin(), values.end() - ties.begin());
    numbers.push_back(Record()
                          .set("column", j + 1)
                          .set("observed", observed[j])
                          .set("median", values[values.size() / 2])
                          .set("p_value", std::min(1.0, 2 * tail / (usable.rows() + 1))));
  }
  std::ranges::stable_sort(numbers, {}, [](const Record& one) { return one.number("p_value"); });
  numbers.resize(std::min<Index>(std::ssize(numbers), 5));

  Report report;
  report.set("replicates", usable.rows())
      .set("failed_simulations", replicates.rows() - usable.rows());
  report.set("typicality", whole.p_value).set("most_extreme", numbers);
  if (whole.outlier) {
    report.fail_check(
        text("the observation is unlike any of its replicates; look first at its number {}",
             numbers.front().integer("column")));
  }
  return report;
}

Report interval_coverage(const Samples& posterior, const Samples& reference) {
  const Index size = reference.theta.cols() - reference.derived;
  require(posterior.theta.cols() >= size, "check: the posterior is {} but the reference is {}",
          posterior.theta.shape(), reference.theta.shape());
  std::vector<Record> intervals;
  for (Index j = 0; j < size; ++j) {
    const auto covered = [&](const Samples& samples, double level) {
      return mass_between(samples, j, posterior.quantile(j, (1 - level) / 2),
                          posterior.quantile(j, (1 + level) / 2));
    };
    const double median = posterior.quantile(j, 0.5);
    intervals.push_back(
        Record()
            .set("name", reference.names[j])
            .set("coverage_68", covered(reference, 0.68))
            .set("coverage_95", covered(reference, 0.95))
            .set("own_68", covered(posterior, 0.68))  // more, for an integer
            .set("median_tail", std::min(mass_between(reference, j, -infinity, median),
                                         mass_between(reference, j, median, infinity))));
  }
  return Report(Record().set("intervals", intervals));
}

Report check(const Posterior& posterior, const Prior& prior, const Simulator& simulator,
             Values observed, const Options& options, const Key& key, const Context& context) {
  const Samples& samples = posterior.samples;
  require(samples.theta.cols() - samples.derived == prior.size(),
          "check: the posterior has {} parameters but the prior has {}",
          samples.theta.cols() - samples.derived, prior.size());
  require(options.budget >= 100, "check: the budget is {}, and the least is 100", options.budget);
  require_finite(observed, "check: observed");
  // A small budget goes wholly to the replicates.
  const bool covers = options.budget >= 400 + 50 * prior.size();
  const Index count = std::min(covers ? options.budget / 3 : options.budget, most_replicates);

  Report report;
  const Array replicates = replicate(samples, simulator, count, key.child(0), context);
  report.set("simulations", covers ? options.budget : count);
  report.include("predictive", predictive_check(observed, replicates));
  report.include("criticism", criticism::criticize(observed, replicates, {}, context).report);
  if (!covers) {
    report.warn(
        text("coverage was not checked: that takes a budget of {}", 400 + 50 * prior.size()));
    return report;
  }

  const abc::Options rerun{.budget = options.budget - count,
                           .compressor = options.compressor,
                           .guess = draw_parameters(samples, 2000, key.child(1))};
  const Posterior reference = abc::smc(prior, simulator, observed, rerun, key.child(2), context);
  Report coverage = interval_coverage(samples, reference.samples);
  coverage.set("effective_size", reference.report.number("effective_size"));
  const Index original =
      posterior.report.has("simulations") ? posterior.report.integer("simulations") : 10'000;
  judge(coverage, 2 * rerun.budget >= std::min<Index>(original, 10'000));
  for (const std::string& failure : reference.report.failures()) {
    coverage.warn("in the check's own run, " + failure);
  }
  report.include("coverage", coverage);
  return report;
}

}  // namespace suffice::calibration
