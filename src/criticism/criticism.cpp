// The least-squares classifier of one data set against all the others, on features x, gives that
// set the score 1/N + (x - mean)' (N covariance)^-1 (x - mean), its leverage. So one factorisation
// trains the classifier for the observation and for every replicate in its place. All sets are
// treated alike, which makes the observation's rank a valid tail probability.
module;
#include <algorithm>
#include <cmath>
#include <span>
#include <string>
#include <utility>
#include <vector>
module suffice.criticism;

import suffice.core;
import suffice.linalg;
import suffice.random;
import suffice.summaries;

namespace suffice::criticism {
namespace {

constexpr Index fewest_replicates = 19;

// Each set's leverage, and its largest standardised feature, which is the keener where the model
// fails in one way only.
std::pair<Vector, Vector> scores(Array features) {
  const Index count = features.rows();
  const Vector means = linalg::column_means(features);
  Vector largest(count);
  for (Index j = 0; j < features.cols(); ++j) {
    double squares = 1e-18 * (1 + means[j] * means[j]);
    for (Index i = 0; i < count; ++i) squares += std::pow(features(i, j) -= means[j], 2);
    for (Index i = 0; i < count; ++i) {
      largest[i] = std::max(largest[i], std::abs(features(i, j) /= std::sqrt(squares)));
    }
  }
  Array gram = linalg::gram(features);
  const double ridge = 1e-3 + static_cast<double>(features.cols()) / count;
  for (Index j = 0; j < gram.rows(); ++j) gram(j, j) += ridge;
  linalg::Cholesky(std::move(gram), "criticism: the features").whiten_rows(features);
  Vector leverages(count);
  for (Index i = 0; i < count; ++i) leverages[i] = linalg::dot(features.row(i), features.row(i));
  return {leverages, largest};
}

// The share of the sets that score at least as high as each. Scores that differ by rounding tie.
Vector tails(const Vector& scores) {
  Vector sorted = scores;
  std::sort(sorted.begin(), sorted.end());
  Vector shares;
  for (const double score : scores) {
    const auto first = std::lower_bound(sorted.begin(), sorted.end(), score * (1 - 1e-9));
    shares.push_back(static_cast<double>(sorted.end() - first) / std::ssize(sorted));
  }
  return shares;
}

}  // namespace

Verdict criticize(Values observed, ArrayView replicates, const Options& options,
                  const Context& context) {
  require(std::ssize(observed) == replicates.cols() && !observed.empty(),
          "criticism: observed has {} numbers, but the replicates are {}", observed.size(),
          replicates.shape());
  require_finite(observed, "criticism: observed");
  Array sets = take_rows(replicates, finite_rows(replicates));
  const Index count = sets.rows();
  require(count >= fewest_replicates, "criticism: {} of {} replicates succeeded, and it needs {}",
          count, replicates.rows(), fewest_replicates);
  const summaries::Layout layout = summaries::find_layout(std::span(&sets, 1), Key());
  sets.append(as_row(observed));

  // The sum of (ln tail)^2 over the classifiers, ranked in its turn.
  Vector combined(count + 1);
  std::vector<Record> classifiers;
  const Index channels = layout.channels <= 4 ? layout.channels : 1;
  for (const char* family :
       {channels > 1 ? "quantiles+regression" : "quantiles", "shape", "lags", "linear"}) {
    const summaries::Summaries summarize(family, sets, channels);
    const auto [leverages, largest] = scores(summarize(sets, context));
    Vector smaller = tails(leverages);
    const Vector other = tails(largest);
    for (Index i = 0; i <= count; ++i) smaller[i] = std::min(smaller[i], other[i]);
    // Squared, so that one classifier that is sure outweighs several that are mildly suspicious.
    for (Index i = 0; i <= count; ++i) combined[i] += std::pow(std::log(smaller[i]), 2);
    for (double& tail : smaller) tail = 1 / tail;
    classifiers.emplace_back()
        .set("features", family)
        .set("tail_probability", tails(smaller).back());
  }

  Verdict verdict{tails(combined).back()};
  verdict.report.set("tail_probability", verdict.tail_probability).set("replicates", count);
  verdict.report.set("classifiers", std::move(classifiers));
  if (verdict.tail_probability <= options.level) {
    verdict.report.fail_check(text(
        "A classifier tells the data from the model's replicates (tail probability {:.2g}), so "
        "the model does not describe them. Revise the model before using its posterior.",
        verdict.tail_probability));
  } else if (options.level * (count + 1) < 1) {
    verdict.report.warn(
        text("{} replicates are too few to reject a model at the level {}.", count, options.level));
  }
  return verdict;
}

}  // namespace suffice::criticism
