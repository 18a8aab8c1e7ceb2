module;
#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <span>
#include <utility>
#include <vector>
module suffice.deepbf;

import suffice.core;
import suffice.linalg;
import suffice.random;
import suffice.summaries;
import :point_ratio;

namespace suffice::deepbf {
namespace {

constexpr Index most_knots = 128;
constexpr Index most_cells = 512;
constexpr double most_points = 3e7;  // of each model; more would take time and add little
constexpr double empty_count = 0.5;  // added at every knot

// Evenly spaced in the bulk and geometrically in the tails. Counts get whole knots.
Vector choose_knots(ArrayView sample) {
  Vector sorted(sample.begin(), sample.begin() + std::min<Index>(sample.size(), 100'000));
  linalg::sort(sorted);
  const bool whole =
      std::all_of(sorted.begin(), sorted.end(), [](double x) { return x == std::floor(x); });
  const double centre = summaries::quantile(sorted, 0.5);
  double spread = summaries::quantile(sorted, 0.95) - summaries::quantile(sorted, 0.05);
  if (!(spread > 0)) spread = 1;
  const double low = std::asinh((sorted.front() - centre) / spread);
  const double high = std::asinh((sorted.back() - centre) / spread + 1);
  Vector knots{sorted.front()};
  for (Index j = 1; j < most_knots; ++j) {
    const double knot = centre + spread * std::sinh(low + (high - low) * j / (most_knots - 1));
    knots.push_back(whole ? std::ceil(knot) : knot);
  }
  knots.erase(std::unique(knots.begin(), knots.end()), knots.end());
  return knots;
}

void split_at_medians(const Array& theta, std::span<Index> rows, Index node, Index level,
                      Vector& cuts) {
  if (node >= std::ssize(cuts)) return;
  const Index axis = level % theta.cols();
  const Index half = std::ssize(rows) / 2;
  std::nth_element(rows.begin(), rows.begin() + half, rows.end(),
                   [&](Index a, Index b) { return theta(a, axis) < theta(b, axis); });
  cuts[node] = theta(rows[half], axis);
  split_at_medians(theta, rows.first(half), 2 * node + 1, level + 1, cuts);
  split_at_medians(theta, rows.subspan(half), 2 * node + 2, level + 1, cuts);
}

}  // namespace

PointRatio::PointRatio(ArrayView sample, std::span<const Array> thetas,
                       std::span<const Index> points)
    : knots_(choose_knots(sample)) {
  for (Index k = 0; k < std::ssize(thetas); ++k) {
    const Index points_per_cell = 5000 + sample.cols() * sample.cols();  // see evaluate()
    const Index affordable = std::min(points[k] / points_per_cell, thetas[k].rows() / 4);
    const Index cells = std::bit_floor<std::size_t>(std::clamp<Index>(affordable, 1, most_cells));
    Cells& model = models_.emplace_back();
    model.cuts.resize(cells - 1);
    model.counts = Array({std::ssize(knots_), cells});
    model.totals.resize(cells);
    std::vector<Index> rows(thetas[k].rows());
    std::iota(rows.begin(), rows.end(), 0);
    split_at_medians(thetas[k], rows, 0, 0, model.cuts);
  }
}

PointRatio::PointRatio(const Record& record, Index models)
    : misfit(record.number("misfit")), knots_(record.numbers("knots")) {
  for (const Record& model : record.records("models")) {
    const Array& counts = models_.emplace_back(Cells{.counts = model.array("counts")}).counts;
    require(counts.rows() == std::ssize(knots_) && counts.rows() > 1 && counts.cols() > 0,
            "deepbf: counts of shape {} for {} knots", counts.shape(), knots_.size());
  }
  require(std::ssize(models_) == models, "deepbf: counts for {} of {} models", models_.size(),
          models);
  finish();
}

Record PointRatio::to_record() const {
  std::vector<Record> models(models_.size());
  for (Index k = 0; k < std::ssize(models); ++k) models[k].set("counts", models_[k].counts);
  return Record().set("misfit", misfit).set("knots", knots_).set("models", std::move(models));
}

std::pair<Index, double> PointRatio::locate(double value) const {
  Index below = 0;
  for (Index size = std::ssize(knots_) - 1; size > 1; size -= size / 2) {
    below += knots_[below + size / 2] <= value ? size / 2 : 0;
  }
  return {below,
          std::clamp((value - knots_[below]) / (knots_[below + 1] - knots_[below]), 0.0, 1.0)};
}

void PointRatio::add(Index model, ArrayView theta, ArrayView data) {
  Cells& cells = models_[model];
  if (knots_.size() < 2 || std::reduce(cells.totals.begin(), cells.totals.end()) > most_points)
    return;
  const Index cuts = std::ssize(cells.cuts);
  for (Index i = 0; i < data.rows(); ++i) {
    Index node = 0;
    for (Index level = 0; node < cuts; ++level) {
      node = 2 * node + (theta(i, level % theta.cols()) < cells.cuts[node] ? 1 : 2);
    }
    cells.totals[node - cuts] += static_cast<double>(data.cols());
    for (const double value : data.row(i)) {
      const auto [knot, along] = locate(value);
      cells.counts(knot, node - cuts) += 1 - along;
      cells.counts(knot + 1, node - cuts) += along;
    }
  }
}

void PointRatio::finish() {
  for (Cells& cells : models_) {
    const Index count = cells.counts.cols();
    cells.totals.assign(count, 0);
    for (Index i = 0; i < cells.counts.size(); ++i) cells.totals[i % count] += cells.counts[i];
    cells.log_shares = cells.counts;
    for (Index i = 0; i < cells.counts.size(); ++i) {
      cells.log_shares[i] =
          std::log((cells.counts[i] + empty_count) / (cells.totals[i % count] + 1));
    }
  }
}

// With n_j of the n points at knot j, and N_jc of N_c in cell c, the log likelihood in that cell is
// sum_j n_j ln(N_jc / N_c). Its variance is v_c = sum_j n_j^2 / N_jc - n^2 / N_c, so the likelihood
// itself is too high by exp(v_c / 2) on average.
bool PointRatio::evaluate(Values set, double power, std::span<double> log_evidences,
                          std::span<double> variances, Workspace& workspace) const {
  const Workspace::Scope scope(workspace);
  const std::span<double> found = workspace.take<double>(std::ssize(knots_));
  std::fill(found.begin(), found.end(), 0);
  for (const double value : set) {
    if (!(value >= knots_.front() && value < knots_.back())) return false;
    const auto [knot, along] = locate(value);
    found[knot] += power * (1 - along);
    found[knot + 1] += power * along;
  }
  const double n = power * std::ssize(set);
  for (Index k = 0; k < std::ssize(models_); ++k) {
    const Cells& cells = models_[k];
    const Index count = cells.counts.cols();
    const std::span<double> terms = workspace.take<double>(count);
    const std::span<double> noise = workspace.take<double>(count);
    const std::span<double> fewest = workspace.take<double>(count);
    const double all = std::reduce(cells.totals.begin(), cells.totals.end());
    for (Index c = 0; c < count; ++c) {
      terms[c] = std::log(cells.totals[c] / all + 1e-300);
      noise[c] = -n * n / (cells.totals[c] + 1);
      fewest[c] = infinity;
    }
    for (Index j = 0; j < std::ssize(found); ++j) {
      for (Index c = 0; found[j] > 0 && c < count; ++c) {
        terms[c] += found[j] * cells.log_shares(j, c);
        noise[c] += found[j] * found[j] / (cells.counts(j, c) + empty_count);
        fewest[c] = std::min(fewest[c], cells.counts(j, c));
      }
    }
    const double uncorrected = log_sum_exp(terms);
    double concentration = 0;
    double mean_noise = 0;
    double unseen = 0;
    variances[k] = 0;
    for (Index c = 0; c < count; ++c) {
      const double weight = std::exp(terms[c] - uncorrected);
      concentration += weight * weight;
      mean_noise += weight * noise[c];
      unseen += fewest[c] < 2 ? weight : 0;
      variances[k] += weight * weight * std::max(noise[c], 0.0);
    }
    if (mean_noise > 1.5 || unseen > 0.3 || (count > 1 && concentration > 0.35)) return false;
    log_evidences[k] = uncorrected - mean_noise / 2;
  }
  return true;
}

}  // namespace suffice::deepbf
