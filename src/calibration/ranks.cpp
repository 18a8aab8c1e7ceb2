module;
#include <algorithm>
#include <cmath>
#include <span>
#include <string>
#include <vector>
module suffice.calibration;

namespace suffice::calibration {
namespace {

// The weight below `truth`. Ties, as among integers, are broken at random.
double rank_of(double truth, Values draws, Values weights, Stream& random) {
  double below = 0;
  double equal = 0;
  double sum = 0;
  for (Index i = 0; i < std::ssize(draws); ++i) {
    sum += weights[i];
    if (draws[i] < truth) below += weights[i];
    if (draws[i] == truth) equal += weights[i];
  }
  return (below + random.uniform() * equal) / sum;
}

void rank_trial(Values truth, const Samples& samples, Stream& random, std::span<double> ranks) {
  require(samples.theta.rows() > 0 && samples.theta.cols() >= std::ssize(truth),
          "ranks: the posterior is {} but the prior has {} parameters", samples.theta.shape(),
          truth.size());
  const Vector mean = samples.mean();
  const Vector sd = samples.sd();
  Vector squares(samples.theta.rows());
  double true_square = 0;
  for (Index j = 0; j < std::ssize(truth); ++j) {
    const Vector draws = column(samples.theta, j);
    ranks[j] = rank_of(truth[j], draws, samples.weights, random);
    const double reference = random.normal(mean[j], sd[j]);
    const auto square = [&](double x) {
      return sd[j] > 0 ? std::pow((x - reference) / sd[j], 2) : 0;
    };
    for (Index i = 0; i < std::ssize(draws); ++i) squares[i] += square(draws[i]);
    true_square += square(truth[j]);
  }
  ranks.back() = rank_of(true_square, squares, samples.weights, random);
}

// Kolmogorov and Smirnov's p-value, by the bound of Dvoretzky, Kiefer and Wolfowitz.
double uniformity(Vector values) {
  std::ranges::sort(values);
  const auto count = static_cast<double>(values.size());
  double gap = 0;
  for (Index i = 0; i < std::ssize(values); ++i) {
    gap = std::max({gap, values[i] - i / count, (i + 1) / count - values[i]});
  }
  return std::min(1.0, 2 * std::exp(-2 * count * gap * gap));
}

Record assess(const std::string& name, const Vector& ranks) {
  // The level of the narrowest central interval that holds the truth. It is uniform too, and shows
  // a wrong width where the ranks themselves show a shift.
  Vector levels = ranks;
  for (double& level : levels) level = std::abs(2 * level - 1);
  const auto covered = [&](double level) {
    const auto count = std::ranges::count_if(levels, [=](double one) { return one <= level; });
    return static_cast<double>(count) / std::ssize(levels);
  };
  return Record()
      .set("name", name)
      .set("coverage_68", covered(0.68))
      .set("coverage_95", covered(0.95))
      .set("p_value", std::min(1.0, 2 * std::min(uniformity(ranks), uniformity(levels))));
}

}  // namespace

Ranks ranks(const Prior& prior, const Simulator& simulator, const Inference& infer, Index trials,
            const Key& key, const Context& context) {
  require(
      trials > 0 && prior.size() > 0 && infer,
      "ranks: it needs an inference, parameters and trials, but has {} parameters and {} trials",
      prior.size(), trials);
  const Array truths = prior.draw(trials, key.child(0), context);
  const Array data = simulate(simulator, truths, key.child(1), 0, context);
  const std::vector<Index> rows = finite_rows(data);
  require(!rows.empty(), "ranks: all {} simulations failed", trials);

  Ranks result{Array({std::ssize(rows), prior.size() + 1})};
  std::vector<char> flagged(rows.size());
  context.for_each(std::ssize(rows), [&](Index k, int /*worker*/) {
    context.progress("calibrating", k, std::ssize(rows));
    const Posterior posterior = infer(data.row(rows[k]), key.child(2).child(k), context.serial());
    Stream random(key.child(3).child(k));
    rank_trial(truths.row(rows[k]), posterior.samples, random, result.ranks.row(k));
    flagged[k] = posterior.report.passed() ? 0 : 1;
  });

  std::vector<Record> coverage;
  for (Index j = 0; j <= prior.size(); ++j) {
    const std::string name = j < prior.size() ? prior.names()[j] : "(joint)";
    const Record& one = coverage.emplace_back(assess(name, column(result.ranks, j)));
    if (one.number("p_value") * (prior.size() + 1) > 1e-3) continue;
    result.report.fail_check(
        text("the ranks of {} are not uniform: its 68% and 95% intervals cover {:.0f}% and {:.0f}%",
             name, 100 * one.number("coverage_68"), 100 * one.number("coverage_95")));
  }
  result.report.set("trials", std::ssize(rows))
      .set("failed_simulations", trials - std::ssize(rows));
  result.report.set("trials_that_failed_a_check", std::ranges::count(flagged, 1));
  result.report.set("coverage", coverage);
  return result;
}

}  // namespace suffice::calibration
