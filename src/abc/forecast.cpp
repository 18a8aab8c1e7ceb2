module;
#include <algorithm>
#include <cmath>
#include <span>
module suffice.abc;

import :mixture;
import :regression;

namespace suffice::abc {
namespace {

// Replaces terms by their softmax, and returns their log-sum-exp.
double softmax(std::span<double> terms) {
  const double top = std::ranges::max(terms);
  double sum = 0;
  for (double& term : terms) sum += term = std::exp(term - top);
  for (double& term : terms) term /= sum;
  return top + std::log(sum);
}

}  // namespace

Index Layout::stride() const { return (parameters + 1) * (parameters + 2) / 2; }

Index Layout::size() const { return components * stride(); }

Values Layout::component(Values forecast, Index k) const {
  return forecast.subspan(k * stride(), stride());
}

Values Layout::mean(Values component) const { return component.subspan(1, parameters); }

Values Layout::log_precisions(Values component) const {
  return component.subspan(1 + parameters, parameters);
}

void Layout::shares(Values forecast, std::span<double> shares) const {
  for (Index k = 0; k < components; ++k) shares[k] = forecast[k * stride()];
  softmax(shares);
}

void Layout::to_residuals(Values component, Values point, std::span<double> residuals) const {
  const Values m = mean(component);
  const double* coupling = component.data() + 1 + 2 * parameters;
  for (Index i = 0; i < parameters; ++i) {
    double sum = point[i] - m[i];
    for (Index j = 0; j < i; ++j) sum += *coupling++ * (point[j] - m[j]);
    residuals[i] = sum * std::exp(log_precisions(component)[i]);
  }
}

void Layout::from_residuals(Values component, Values residuals, std::span<double> point) const {
  const Values m = mean(component);
  const double* coupling = component.data() + 1 + 2 * parameters;
  for (Index i = 0; i < parameters; ++i) {
    double sum = residuals[i] * std::exp(-log_precisions(component)[i]);
    for (Index j = 0; j < i; ++j) sum -= *coupling++ * (point[j] - m[j]);
    point[i] = m[i] + sum;
  }
}

double Layout::log_density(Values forecast, Values point, std::span<double> responsibilities,
                           View<double> residuals) const {
  for (Index k = 0; k < components; ++k) responsibilities[k] = forecast[k * stride()];
  const double log_norm = softmax(responsibilities);
  for (Index k = 0; k < components; ++k) {
    const Values one = component(forecast, k);
    to_residuals(one, point, residuals.row(k));
    double term = one[0];
    for (Index i = 0; i < parameters; ++i) {
      term += log_precisions(one)[i] - residuals(k, i) * residuals(k, i) / 2;
    }
    responsibilities[k] = term;
  }
  return softmax(responsibilities) - log_norm;
}

Vector Regression::to_frame(Array& points) const {
  Vector log_jacobians = chart.forward(points);
  const double log_volume = frame.log_determinant() / 2;
  for (double& term : log_jacobians) term -= log_volume;
  for (Index i = 0; i < points.rows(); ++i) {
    for (Index j = 0; j < points.cols(); ++j) points(i, j) -= origin[j];
  }
  frame.whiten_rows(points);
  return log_jacobians;
}

void Regression::from_frame(std::span<double> point) const {
  frame.colour(point);
  linalg::add_scaled(1, origin, point);
}

Vector Regression::score(const Examples& examples) const {
  const Array forecasts = forecast(examples.data);
  Array points = examples.parameters.points;
  Vector scores = to_frame(points);
  Vector responsibilities(layout.components);
  Array residuals({layout.components, layout.parameters});
  for (Index i = 0; i < points.rows(); ++i) {
    // The floor keeps one wild example from deciding between regressions.
    scores[i] +=
        std::max(-30.0 - 2 * layout.parameters,
                 layout.log_density(forecasts.row(i), points.row(i), responsibilities, residuals));
  }
  return scores;
}

bool beats(Values scores, Values rival, Values weights, double standard_errors) {
  Cloud gains{Array({std::ssize(scores), 1}), to_vector(weights)};
  for (Index i = 0; i < std::ssize(scores); ++i) gains.points[i] = scores[i] - rival[i];
  return gains.mean()[0] >
         standard_errors * std::sqrt(gains.covariance()[0] / effective_size(weights));
}

bool beats(const Regression& one, const Regression& rival, const Examples& examples,
           double standard_errors) {
  return beats(one.score(examples), rival.score(examples), examples.parameters.weights,
               standard_errors);
}

}  // namespace suffice::abc
