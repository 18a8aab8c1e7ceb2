module;
#include <algorithm>
#include <cmath>
#include <span>
#include <utility>
#include <vector>
module suffice.abc;

import suffice.linalg;
import :window;

namespace suffice::abc {
namespace {

constexpr double farthest = 1e100;
constexpr Index probe_rows = 16'384;

Vector squares_of(const Metric& metric, const Pool& pool, std::span<const Index> rows,
                  const Context& context) {
  Vector squares(rows.size());
  context.for_chunks(std::ssize(rows), 512, [&](Index first, Index count, int /*worker*/) {
    const auto part = std::span(squares).subspan(first, count);
    if (rows[first + count - 1] - rows[first] == count - 1) {
      metric.measure(pool.data.slice(rows[first], count), part);
    } else {
      metric.measure(take_rows(pool.data, rows.subspan(first, count)), part);
    }
    for (double& square : part) square = square < farthest ? square : farthest;
  });
  return squares;
}

void keep_within(std::vector<Index>& rows, Values squares, double limit) {
  Index kept = 0;
  for (Index i = 0; i < std::ssize(rows); ++i) {
    if (squares[i] <= limit) rows[kept++] = rows[i];
  }
  rows.resize(kept);
}

Vector under_kernel(Values log_weights, Values squares, double rate) {
  Vector weights(squares.size());
  kernel_weights(log_weights, squares, rate, weights);
  return weights;
}

// A minor mode keeps rows for its own fit, though they weigh little. One that is all but ruled out
// is left to chance.
Selection thin_each_mode(Values weights, const std::vector<Index>& labels, Index most,
                         Stream& random) {
  Vector masses(std::ranges::max(labels) + 1);
  for (Index i = 0; i < std::ssize(weights); ++i) masses[labels[i]] += weights[i];
  const double heaviest = std::ranges::max(masses);
  const auto boost = [&](Index row) { return std::min(heaviest / masses[labels[row]], 100.0); };
  Vector boosted = to_vector(weights);
  for (Index i = 0; i < std::ssize(boosted); ++i) boosted[i] *= boost(i);
  Selection kept = thin(boosted, most, random);
  for (Index i = 0; i < std::ssize(kept.rows); ++i) kept.weights[i] /= boost(kept.rows[i]);
  return kept;
}

}  // namespace

void Neighbourhood::measure(const Pool& pool, const Metric& metric, const Latest& latest,
                            const Context& context) {
  std::vector<Index> fresh;
  for (; seen_ < pool.size(); ++seen_) fresh.push_back(seen_);
  for (const Fence& fence : fences_) {
    keep_within(fresh, squares_of(fence.metric, pool, fresh, context), fence.limit);
  }
  rows_.insert(rows_.end(), fresh.begin(), fresh.end());
  metric_ = metric;
  squares_ = squares_of(metric, pool, rows_, context);
  log_weights_.resize(rows_.size());
  std::ranges::transform(rows_, log_weights_.begin(), [&](Index i) { return pool.log_weights[i]; });

  const auto& [chart, modes] = latest.proposal;
  labels_.clear();
  if (modes.size() > 1) labels_ = modes_of(take_rows(pool.free, rows_), chart, modes);

  probe_squares_.clear();
  probe_log_weights_.clear();
  Vector recent;
  squares_by_mode_.assign(modes.size(), {});
  for (Index i = 0; i < std::ssize(rows_); i += 1 + std::ssize(rows_) / probe_rows) {
    probe_squares_.push_back(squares_[i]);
    probe_log_weights_.push_back(log_weights_[i]);
    if (rows_[i] < latest.first) continue;
    if (squares_[i] > 0) recent.push_back(squares_[i]);
    if (!labels_.empty()) squares_by_mode_[labels_[i]].push_back(squares_[i]);
  }

  // The widest kernel just takes in the latest round. A wider one could hold more of the earlier
  // rounds, and the run would never close in. The ladder ends where only ties are left.
  if (recent.empty()) recent = probe_squares_;
  newest_reach_ = linalg::quantile(recent, 0.9);
  rates_ = {0.5 / std::max(linalg::quantile(recent, 0.5), 1 / farthest)};
  // A quarter of the latest round's reach, or less where that round was large.
  const double plenty = std::max(1.0, (pool.size() - latest.first) / 1500.0);
  broad_rate_ = std::max(rates_.front(), 8 * plenty / std::max(newest_reach_, 1 / farthest));
  sizes_ = {effective_size_at(rates_.back())};
  while (rates_.size() < 200) {
    rates_.push_back(2 * rates_.back());
    sizes_.push_back(effective_size_at(rates_.back()));
    const bool spent = sizes_.back() < capacity() / 200 || sizes_.back() == sizes_.end()[-2];
    if (spent && rates_.size() > 12) break;
  }
}

double Neighbourhood::effective_size_at(double rate) const {
  return effective_size(under_kernel(probe_log_weights_, probe_squares_, rate)) * rows_.size() /
         probe_squares_.size();
}

// A mode that lags holds the kernel open. One that the data rule out still loses its weight.
double Neighbourhood::rate_keeping_modes(double size) const {
  double rate = rate_;
  for (const Vector& squares : squares_by_mode_) {
    const Vector equal(squares.size());
    const double wanted = std::min(size / 2 / std::ssize(squares_by_mode_), 0.25 * squares.size());
    if (squares.empty()) continue;
    while (effective_size(under_kernel(equal, squares, rate)) < wanted) rate /= 1.2;
  }
  return rate;
}

double Neighbourhood::capacity() const { return std::ranges::max(sizes_); }

Selection Neighbourhood::select(double size, Stream& random, double least, bool broad) {
  size = std::min(size, capacity());
  Index rung = std::ssize(rates_) - 1;
  while (sizes_[rung] < size) --rung;
  rate_ = rates_[rung];
  for (const double factor : {1.414, 1.189, 1.091}) {
    if (effective_size_at(rate_ * factor) >= size) rate_ *= factor;
  }
  if (broad) rate_ = std::min(rate_, broad_rate_);
  rate_ = rate_keeping_modes(size);
  Vector weights = under_kernel(log_weights_, squares_, rate_);
  least = std::max(least, 10.0);  // enough to fit something, though it will fail its check
  for (int halvings = 1; halvings < 300 && effective_size(weights) < least; ++halvings) {
    const double cap = std::ldexp(1.0, -halvings);
    for (double& weight : weights) weight = std::min(weight, cap);
  }
  // Thinning by weight keeps the few heavy rows for whose sake the kernel is broad.
  const Index most =
      std::llround(std::min({broad ? 2 * size : infinity, 50'000.0, 4.0 * weights.size()}));
  Selection selection = labels_.empty() ? thin(weights, most, random)
                                        : thin_each_mode(weights, labels_, most, random);
  for (Index& row : selection.rows) row = rows_[row];
  return selection;
}

double Neighbourhood::bandwidth() const { return std::sqrt(0.5 / rate_); }

void Neighbourhood::fence(const Selection& selection) {
  double limit = newest_reach_;
  for (const Index row : selection.rows) {
    limit = std::max(limit, squares_[std::ranges::lower_bound(rows_, row) - rows_.begin()]);
  }
  fences_.push_back({metric_, limit});
  keep_within(rows_, squares_, limit);
}

Window split(const Pool& pool, const Selection& selection, Index fold) {
  const auto gather = [&](bool held_out) {
    Selection part;
    for (Index i = 0; i < std::ssize(selection.rows); ++i) {
      // The first rows are dealt out in turn, so that no fold can be empty.
      if (((i < folds ? i : selection.rows[i] % folds) == fold) != held_out) continue;
      part.rows.push_back(selection.rows[i]);
      part.weights.push_back(selection.weights[i]);
    }
    return Examples{take_rows(pool.data, part.rows),
                    {take_rows(pool.free, part.rows), std::move(part.weights)}};
  };
  return {gather(false), gather(true)};
}

}  // namespace suffice::abc
