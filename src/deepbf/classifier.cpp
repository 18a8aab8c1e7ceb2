module;
#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>
module suffice.deepbf;

import suffice.core;
import suffice.model;
import :fitting;
import :parts;
import :point_ratio;
import :reader;

namespace suffice::deepbf {

Index Parts::channels() const { return experts.front().reader.sizes().channels; }
Index Parts::items() const { return experts.front().reader.sizes().most; }

const Expert* Parts::expert_for(double count) const {
  for (const Expert& expert : experts) {
    const Sizes& sizes = expert.reader.sizes();
    if (count >= sizes.fewest && count <= sizes.most) return &expert;
  }
  return nullptr;
}

namespace {

const Expert* expert_for_numbers(const Parts& parts, Index numbers) {
  const Index items = numbers / parts.channels();
  return numbers % parts.channels() == 0 ? parts.expert_for(items) : nullptr;
}

// The classifier's error grows quickly within a few units of its limit.
bool is_far(const Expert& expert, Values log_evidences) {
  const auto [lowest, highest] = std::minmax_element(log_evidences.begin(), log_evidences.end());
  return *highest - *lowest > std::max(3.0, expert.limit(lowest - log_evidences.begin()) - 5);
}

}  // namespace

void Parts::evaluate(ArrayView sets, View<double> outputs, Workspace& workspace) const {
  const Expert& expert = *expert_for_numbers(*this, sets.cols());
  expert.evaluate(sets, outputs, workspace);
  std::array<double, most_models> found{};
  std::array<double, most_models> variances{};
  for (Index i = 0; points && i < sets.rows(); ++i) {
    if (is_far(expert, outputs.row(i)) &&
        points->evaluate(sets.row(i), 1, found, variances, workspace)) {
      for (Index k = 0; k < outputs.cols(); ++k)
        outputs(i, k) = found[k] - found[outputs.cols() - 1];
    }
  }
}

Estimate Parts::estimate(Values set, double counted_as, Index first, Index second,
                         Workspace& workspace) const {
  const Index count = std::ssize(set) / channels();
  const Expert& expert = *expert_for(counted_as > 0 ? counted_as : count);
  if (points) {
    std::array<double, most_models> found{};
    std::array<double, most_models> variances{};
    const View<double> outputs(found.data(), {1, std::ssize(names)});
    if (counted_as == 0) expert.evaluate(as_row(set), outputs, workspace);
    // A power of the likelihood is exact here, where a classifier must interpolate.
    if ((counted_as > 0 || is_far(expert, outputs.flat())) &&
        points->evaluate(set, counted_as > 0 ? counted_as / count : 1, found, variances,
                         workspace)) {
      const double value = found[first] - found[second];
      // The misfit was measured on factors of a few units, and is taken to grow in proportion.
      const double bias = points->misfit * std::max(1.0, std::abs(value) / 3);
      return {value, std::sqrt(variances[first] + variances[second] + bias * bias)};
    }
  }
  return expert.settle(expert.estimate(set, counted_as, first, second, workspace), first, second);
}

Classifier::Classifier(std::shared_ptr<const Parts> parts) : parts_(std::move(parts)) {}

Classifier::Classifier(const Record& record) {
  Parts parts;
  parts.names = record.names("names");
  parts.shape = record.shape("shape");
  parts.exchangeable = record.flag("exchangeable");
  parts.log_success = record.numbers("log_success");
  parts.log_success_variance = record.numbers("log_success_variance");
  const Index models = std::ssize(parts.names);
  require(models >= 2 && models <= most_models && std::ssize(parts.log_success) == models &&
              std::ssize(parts.log_success_variance) == models,
          "deepbf: {} names and {} failure rates", models, parts.log_success.size());
  for (const Record& expert : record.records("experts")) {
    const Sizes& sizes = parts.experts.emplace_back(expert, models).reader.sizes();
    require(sizes.channels == parts.channels(), "deepbf: the networks differ in their channels");
  }
  require(!parts.experts.empty() && parts.items() * parts.channels() == parts.shape.size(),
          "deepbf: no network takes data of shape {}", parts.shape);
  if (record.has("points")) parts.points.emplace(record.record("points"), models);
  parts_ = std::make_shared<const Parts>(std::move(parts));
}

Record Classifier::to_record() const {
  std::vector<Record> experts(parts_->experts.size());
  for (Index e = 0; e < std::ssize(experts); ++e) experts[e] = parts_->experts[e].to_record();
  Record record;
  record.set("names", parts_->names).set("shape", parts_->shape);
  record.set("exchangeable", parts_->exchangeable).set("log_success", parts_->log_success);
  record.set("log_success_variance", parts_->log_success_variance);
  if (parts_->points) record.set("points", parts_->points->to_record());
  return record.set("experts", std::move(experts));
}

const Names& Classifier::names() const { return parts_->names; }
const Parts& Classifier::parts() const { return *parts_; }
std::string_view Classifier::kind() const { return "deepbf"; }
Shape Classifier::input_shape() const { return parts_->shape; }
Index Classifier::output_size() const { return std::ssize(parts_->names); }

bool Classifier::accepts(Index size) const { return expert_for_numbers(*parts_, size) != nullptr; }

void Classifier::evaluate(ArrayView inputs, View<double> outputs, Workspace& workspace) const {
  parts_->evaluate(inputs, outputs, workspace);
  for (Index i = 0; i < outputs.rows(); ++i) {
    for (Index k = 0; k < outputs.cols(); ++k) outputs(i, k) += parts_->log_success[k];
  }
}

bool Classifier::within_reach(Values input, Values output, Workspace& workspace) const {
  if (!all_finite(input)) return false;
  const Expert& expert = *expert_for_numbers(*parts_, std::ssize(input));
  const Index best = std::max_element(output.begin(), output.end()) - output.begin();
  for (Index other = 0; other < output_size(); ++other) {
    if (other == best) continue;
    if (parts_->estimate(input, 0, best, other, workspace).bound != Bound::none) return false;
  }
  double tail = expert.envelope.tail(input, best, workspace);
  if (tail == 0) return false;
  for (Index k = 0; k < output_size() && tail < rare_tail; ++k) {
    tail = expert.envelope.tail(input, k, workspace);
  }
  return tail >= rare_tail;
}

}  // namespace suffice::deepbf
