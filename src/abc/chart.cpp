module;
#include <algorithm>
#include <cmath>
#include <optional>
#include <span>
#include <utility>
#include <vector>
module suffice.abc;

import :regression;

namespace suffice::abc {
namespace {

// Of the range, beyond each bound. The first makes a uniform prior nearly normal.
constexpr double margins[] = {0.02, 0.15, infinity};

}  // namespace

Chart::Axis::Axis(double lower, double upper, double margin)
    : tight({&lower, 1}, {&upper, 1}),
      loose(Vector{lower - margin * (upper - lower)}, Vector{upper + margin * (upper - lower)}),
      lower(lower),
      upper(upper) {}

double Chart::Axis::forward(double& value) const {
  const std::span point(&value, 1);
  double theta = 0;
  const double log_slope = tight.to_bounded(point, {&theta, 1});
  loose.to_free({&theta, 1}, point);
  return std::max(log_slope, -100.0) - loose.to_bounded(point, {&theta, 1});
}

// Each parameter takes the coordinate in which a linear regression with normal errors gives the
// examples the highest density: -ln(rms error) + mean ln |dv/du|.
Chart::Chart(const Window& window, Values lower, Values upper) : axes_(lower.size()) {
  struct Trial {
    Index parameter;
    Axis axis;
    double score = 0;
  };
  std::vector<Trial> trials;
  std::vector<Index> columns = first_indices(std::ssize(lower));
  for (Index j = 0; j < std::ssize(lower); ++j) {
    if (std::isinf(lower[j]) && std::isinf(upper[j])) continue;
    for (const double margin : margins) {
      if (std::isinf(upper[j] - lower[j]) && std::isfinite(margin)) continue;
      trials.push_back({j, Axis(lower[j], upper[j], margin)});
      columns.push_back(j);
    }
  }
  if (trials.empty()) return;

  Window all = window;
  for (Cloud* cloud : {&all.training.parameters, &all.held_out.parameters}) {
    cloud->points = take_columns(cloud->points, columns);
    const double sum = 2 * total(cloud->weights);
    for (Index i = 0; i < cloud->points.rows(); ++i) {
      double* value = &cloud->points(i, std::ssize(lower));
      for (Trial& trial : trials)
        trial.score += cloud->weights[i] / sum * trial.axis.forward(*value++);
    }
  }
  const Index width = window.training.data.cols();
  const Vector errors = Trend(all, first_indices(width), width, true).errors();
  Vector best;
  for (Index j = 0; j < std::ssize(lower); ++j) best.push_back(0.01 - std::log(errors[j]));
  const double* error = errors.data() + lower.size();
  for (const Trial& trial : trials) {
    const double score = trial.score - std::log(*error++);
    if (!(score > best[trial.parameter])) continue;
    best[trial.parameter] = score;
    axes_[trial.parameter] = trial.axis;
  }
}

Vector Chart::forward(Array& points) const {
  Vector log_jacobians(points.rows());
  for (Index j = 0; j < std::ssize(axes_); ++j) {
    for (Index i = 0; axes_[j] && i < points.rows(); ++i) {
      log_jacobians[i] += axes_[j]->forward(points(i, j));
    }
  }
  return log_jacobians;
}

bool Chart::back(std::span<double> point) const {
  for (Index j = 0; j < std::ssize(axes_); ++j) {
    if (!axes_[j]) continue;
    const auto value = point.subspan(j, 1);
    axes_[j]->loose.to_bounded(value, value);
    if (!(value[0] > axes_[j]->lower && value[0] < axes_[j]->upper)) return false;
    axes_[j]->tight.to_free(value, value);
  }
  return true;
}

std::vector<Index> modes_of(ArrayView free, const Chart& chart, const Modes& modes) {
  if (modes.size() == 1) return std::vector<Index>(free.rows());
  Array points(free);
  chart.forward(points);
  return modes.of(points);
}

}  // namespace suffice::abc
