module;
#include <algorithm>
#include <cmath>
#include <span>
#include <utility>
#include <vector>
module suffice.deepbf;

import suffice.core;
import suffice.linalg;
import suffice.nn;
import :parts;
import :reader;

namespace suffice::deepbf {
namespace {

constexpr double largest_error = 1.5;  // of a log factor that is given as a number

// For the bias that all the networks share. It was set on the counts and moving-average problems.
constexpr double error_margin = 1.2;
// Networks on the data are stopped early, and all fall short of large odds by about this share. It
// was set on the pine and moving-average problems.
constexpr double shrinkage = 0.2;

}  // namespace

void Ensemble::evaluate(View<const float> inputs, View<double> outputs,
                        Workspace& workspace) const {
  const Workspace::Scope scope(workspace);
  const View<float> logits = workspace.take_view<float>({inputs.rows(), outputs.cols() - 1});
  std::fill(outputs.begin(), outputs.end(), 0);
  for (Index m = 0; m < std::ssize(networks); ++m) {
    networks[m].evaluate(inputs, logits, workspace);
    for (Index i = 0; i < logits.rows(); ++i) {
      for (Index k = 0; k < logits.cols(); ++k) outputs(i, k) += weights[m] * logits(i, k);
    }
  }
}

// The Laplace variance |R J|^2 is the sampling noise of one network. It misses the bias of the
// architecture, for which the networks' disagreement stands in: here, and on average.
Estimate Ensemble::estimate(View<const float> input, Index first, Index second,
                            Workspace& workspace) const {
  const Workspace::Scope scope(workspace);
  const Index outputs = networks.front().output_size();
  const Index count = networks.front().weight_count();
  const auto contrast = [&](const float* values, Index stride) {
    return (first < outputs ? values[first * stride] : 0.0) -
           (second < outputs ? values[second * stride] : 0.0);
  };
  const View<float> logits = workspace.take_view<float>({1, outputs});
  const View<float> jacobian = workspace.take_view<float>({1, outputs, count});
  networks.front().jacobian(input, logits, jacobian, workspace);
  const Index size = root.rows();
  const std::span<double> slope = workspace.take<double>(size);
  for (Index w = 0; w < size; ++w) slope[w] = contrast(&jacobian[count - size + w], count);
  const View<double> white = workspace.take_view<double>({1, size});
  linalg::multiply(linalg::Form::a_bt, as_row(slope), root, white);
  const double noise = linalg::dot(white.flat(), white.flat());

  const std::span<double> factors = workspace.take<double>(std::ssize(networks));
  for (Index m = 0; m < std::ssize(networks); ++m) {
    networks[m].evaluate(input, logits, workspace);
    factors[m] = contrast(logits.data(), 1);
  }
  const double mean = linalg::dot(factors, weights);
  double disagreement = 0;
  for (Index m = 0; m < std::ssize(networks); ++m) {
    disagreement += weights[m] * (factors[m] - mean) * (factors[m] - mean);
  }
  disagreement /= std::max(0.1, 1 - linalg::dot(weights, weights));
  return {mean, error_margin * std::sqrt(noise + disagreement + scatter)};
}

Expert::Expert(const Record& record, Index models)
    : reader(record.record("reader")),
      envelope(record.record("envelope"), reader.sizes(), models),
      trained_on(record.numbers("trained_on")) {
  for (const Record& network : record.records("networks")) {
    const nn::Network& added = ensemble.networks.emplace_back(network);
    require(added.input_shape().size() == reader.width() && added.output_size() == models - 1,
            "deepbf: a network of {} inputs and {} outputs, for {} inputs and {} models",
            added.input_shape(), added.output_size(), reader.width(), models);
  }
  ensemble.weights = record.numbers("weights");
  ensemble.root = record.array("root");
  ensemble.scatter = record.number("scatter");
  require(!ensemble.networks.empty() && ensemble.weights.size() == ensemble.networks.size() &&
              !ensemble.root.empty() && ensemble.root.rows() == ensemble.root.cols() &&
              ensemble.root.rows() <= ensemble.networks.front().weight_count(),
          "deepbf: the ensemble's weights or covariance do not fit its networks");
  for (const Record& model : record.records("held_out")) {
    held_out.push_back(model.float_array("rows"));
    require(held_out.back().cols() == models + 1, "deepbf: held-out rows of shape {}",
            held_out.back().shape());
  }
  require(std::ssize(held_out) == models && std::ssize(trained_on) == models,
          "deepbf: the held-out rows or the counts do not fit the {} models", models);
}

Record Expert::to_record() const {
  std::vector<Record> networks(ensemble.networks.size());
  for (Index m = 0; m < std::ssize(networks); ++m) networks[m] = ensemble.networks[m].to_record();
  std::vector<Record> rows(held_out.size());
  for (Index k = 0; k < std::ssize(rows); ++k) rows[k].set("rows", held_out[k]);
  Record record;
  record.set("reader", reader.to_record()).set("envelope", envelope.to_record());
  record.set("networks", std::move(networks)).set("weights", ensemble.weights);
  record.set("root", ensemble.root).set("scatter", ensemble.scatter);
  return record.set("trained_on", trained_on).set("held_out", std::move(rows));
}

void Expert::evaluate(ArrayView sets, View<double> outputs, Workspace& workspace) const {
  constexpr Index chunk = 256;
  for (Index first = 0; first < sets.rows(); first += chunk) {
    const Workspace::Scope scope(workspace);
    const Index count = std::min(chunk, sets.rows() - first);
    const View<float> inputs = workspace.take_view<float>({count, reader.width()});
    reader.read(sets.slice(first, count), 0, inputs, workspace);
    ensemble.evaluate(inputs, outputs.slice(first, count), workspace);
  }
}

Estimate Expert::estimate(Values set, double counted_as, Index first, Index second,
                          Workspace& workspace) const {
  const Workspace::Scope scope(workspace);
  const View<float> input = workspace.take_view<float>({1, reader.width()});
  reader.read(as_row(set), counted_as, input, workspace);
  Estimate found = ensemble.estimate(input, first, second, workspace);
  if (!reader.summarizes()) found.error = std::hypot(found.error, shrinkage * found.ln_b);
  return found;
}

double Expert::limit(Index loser) const { return std::log(trained_on[loser]) - 2; }

bool Expert::resolves(const Estimate& estimate, Index first, Index second) const {
  return std::abs(estimate.ln_b) <= limit(estimate.ln_b > 0 ? second : first) &&
         estimate.error <= largest_error;
}

Estimate Expert::settle(const Estimate& estimate, Index first, Index second) const {
  if (resolves(estimate, first, second)) return estimate;
  const bool first_wins = estimate.ln_b > 0;
  const Index winner = first_wins ? first : second;
  const Index loser = first_wins ? second : first;
  const double size = std::abs(estimate.ln_b);
  double bound = std::min(size - 3 * estimate.error, limit(loser) - 1);

  // Models that never overlap leave the networks' scale free. But the region beyond all N of the
  // loser's simulations has about 1/N of its mass, so the winner's data there have B < N / 100
  // about one time in 100.
  const Tensor<float>& rows = held_out[loser];
  double farthest = -infinity;
  for (Index i = 0; i < rows.rows(); ++i) {
    farthest = std::max<double>(farthest, rows(i, winner) - rows(i, loser));
  }
  if (size > farthest && !reader.sizes().varies()) {
    bound = std::max(bound, std::min(size, std::log(rows.rows() / 100.0)));
  }
  if (!(bound > 0)) return {estimate.ln_b, not_a_number, Bound::unknown};
  return {first_wins ? bound : -bound, not_a_number, first_wins ? Bound::lower : Bound::upper};
}

Vector Expert::distribution(Index model, Index items, Index first, Index second) const {
  const Tensor<float>& rows = held_out[model];
  Vector factors;
  for (Index i = 0; i < rows.rows(); ++i) {
    if (std::abs(rows(i, rows.cols() - 1) - static_cast<double>(items)) > 0.05 * items) continue;
    factors.push_back(rows(i, first) - rows(i, second));
  }
  return factors;
}

}  // namespace suffice::deepbf
