// The regressions that need no network.
module;
#include <algorithm>
#include <cmath>
#include <functional>
#include <span>
#include <string>
#include <utility>
#include <vector>
module suffice.abc;

import :mixture;
import :regression;

namespace suffice::abc {
namespace {

using linalg::Form;

Array side_by_side(ArrayView left, ArrayView right) {
  Array both = Array::unfilled({left.rows(), left.cols() + right.cols()});
  for (Index i = 0; i < both.rows(); ++i) {
    std::ranges::copy(right.row(i), std::ranges::copy(left.row(i), both.row(i).begin()).out);
  }
  return both;
}

// Columns of unit length: each variable about its mean, and then its size about its mean.
Array values_and_sizes(Array rows, Values weights) {
  rows = centred(rows, Cloud{rows, to_vector(weights)}.mean());
  Array sizes = rows;
  for (double& entry : sizes) entry = std::abs(entry);
  sizes = centred(sizes, Cloud{sizes, to_vector(weights)}.mean());
  Array features = transpose(times_root_weights(side_by_side(rows, sizes), weights));
  for (Index j = 0; j < features.rows(); ++j) {
    const double length = std::max(linalg::norm(features.row(j)), 1e-300);
    for (double& entry : features.row(j)) entry /= length;
  }
  return features;
}

// Conditions a mixture over (features, r) on each row of features. With a component's factor in
// blocks L = [L_ff 0; L_rf L_rr], r has the mean m_r + L_rf L_ff^-1 (f - m_f) and the factor L_rr.
Array condition(const Mixture& joint, const Layout& layout, ArrayView features) {
  const Index known = features.cols();
  const Index p = layout.parameters;
  Array forecasts = Array::unfilled({features.rows(), layout.size()});
  for (Index k = 0; k < joint.size(); ++k) {
    const Component& one = joint.components[k];
    const Array& w = one.whitening;
    Vector fixed{std::log(one.share)};
    for (Index j = 0; j < known; ++j) fixed[0] += std::log(w(j, j));
    fixed.insert(fixed.end(), one.mean.begin() + known, one.mean.end());
    for (Index i = known; i < known + p; ++i) fixed.push_back(std::log(w(i, i)));
    for (Index i = known; i < known + p; ++i) {
      for (Index j = known; j < i; ++j) fixed.push_back(w(i, j) / w(i, i));
    }
    const Array& factor = one.covariance.lower();
    for (Index row = 0; row < features.rows(); ++row) {
      const auto out = forecasts.row(row).subspan(k * layout.stride(), layout.stride());
      std::ranges::copy(fixed, out.begin());
      for (Index i = 0; i < known; ++i) {
        double z = 0;
        for (Index j = 0; j <= i; ++j) z += w(i, j) * (features(row, j) - one.mean[j]);
        out[0] -= z * z / 2;
        for (Index j = 0; j < p; ++j) out[1 + j] += factor(known + j, i) * z;
      }
    }
  }
  return forecasts;
}

}  // namespace

Array centred(Array rows, Values centre) {
  for (Index i = 0; i < rows.rows(); ++i) {
    for (Index j = 0; j < rows.cols(); ++j) rows(i, j) -= centre[j];
  }
  return rows;
}

Array times_root_weights(Array rows, Values weights) {
  const double sum = total(weights);
  for (Index i = 0; i < rows.rows(); ++i) {
    const double factor = std::sqrt(weights[i] / sum);
    for (double& entry : rows.row(i)) entry *= factor;
  }
  return rows;
}

Array typical_data(const Examples& examples, Index count) {
  Stream random{Key()};
  const Vector& weights = examples.parameters.weights;
  return take_rows(examples.data, resample(weights, std::min(count, std::ssize(weights)), random));
}

std::vector<Index> informative_columns(const Examples& examples) {
  const Index width = examples.data.cols();
  const Vector& weights = examples.parameters.weights;
  const nn::Scaling scaling(typical_data(examples, 2000), width, nn::Scaling::Tails::compress);
  const Array correlations = linalg::product(
      Form::a_bt, values_and_sizes(Array(scaling(examples.data, Context(1)).view()), weights),
      values_and_sizes(examples.parameters.points, weights));
  const double threshold = 4.5 / std::sqrt(effective_size(weights));
  const auto shows = [&](Index feature) {
    return std::ranges::any_of(correlations.row(feature),
                               [&](double value) { return std::abs(value) > threshold; });
  };
  std::vector<Index> columns;
  for (Index j = 0; j < width; ++j) {
    if (shows(j) || shows(width + j)) columns.push_back(j);
  }
  return columns;
}

Trend::Trend(const Window& window, std::vector<Index> columns, Index channels, bool slopes)
    : columns_(std::move(columns)),
      scaling_(take_columns(typical_data(window.training, 2000), columns_), channels),
      origin_(window.training.parameters.mean()) {
  if (slopes && std::ssize(columns_) <= widest_linear) {
    if (columns_.size() > origin_.size() + 1) {
      scatter_.emplace(take_columns(window.training.data, columns_), window.training.parameters);
    }
    fit_slopes(window);
  } else {
    frame_ = factor_covariance(window.training.parameters.covariance());
  }
}

void Trend::fit_slopes(const Window& window) {
  const Index p = std::ssize(origin_);
  data_mean_ =
      Cloud{Array(scale(window.training.data).view()), window.training.parameters.weights}.mean();
  const auto design = [&](const Examples& examples) {
    const Vector& weights = examples.parameters.weights;
    return std::pair(
        times_root_weights(centred(Array(scale(examples.data).view()), data_mean_), weights),
        times_root_weights(centred(examples.parameters.points, origin_), weights));
  };
  const auto [x, y] = design(window.training);
  const auto [test_x, test_y] = design(window.held_out);
  slopes_ = ridge_slopes({x, y}, {test_x, test_y});

  // Training residuals are too small when the columns are many, so the held-out ones join in.
  Array errors = y;
  errors.append(test_y);
  linalg::multiply(Form::ab, x, slopes_, errors.slice(0, x.rows()), -1, 1);
  linalg::multiply(Form::ab, test_x, slopes_, errors.slice(x.rows(), test_x.rows()), -1, 1);
  Array covariance = linalg::gram(errors);
  for (double& entry : covariance) entry /= 2;
  for (Index j = 0; j < p; ++j) covariance(j, j) += std::pow(1e-7 * linalg::norm(column(y, j)), 2);
  frame_ = factor_covariance(std::move(covariance));
  frame_.whiten_rows(slopes_);

  Array spread = linalg::gram(linalg::product(Form::ab, x, slopes_));
  for (Index j = 0; j < p; ++j) spread(j, j) += 0.01;
  prediction_spread_ = factor_covariance(std::move(spread));
}

const nn::Scaling& Trend::scaling() const { return scaling_; }

Vector Trend::errors() const {
  Vector errors;
  for (Index j = 0; j < frame_.size(); ++j) errors.push_back(linalg::norm(frame_.lower().row(j)));
  return errors;
}

Index Trend::features() const { return std::ssize(columns_) + (scatter_ ? 1 : 0); }

Tensor<float> Trend::scale(ArrayView data) const {
  const Array chosen = std::ssize(columns_) < data.cols() ? take_columns(data, columns_) : Array();
  if (!chosen.empty()) data = chosen;
  auto scaled = Tensor<float>::unfilled({data.rows(), data.cols()});
  scaling_.apply(data, scaled);
  if (!scatter_) return scaled;
  const Vector scatter = (*scatter_)(data);
  auto extended = Tensor<float>::unfilled({data.rows(), features()});
  for (Index i = 0; i < data.rows(); ++i) {
    *std::ranges::copy(scaled.row(i), extended.row(i).begin()).out = scatter[i];
  }
  return extended;
}

Array Trend::predict(const Tensor<float>& scaled) const {
  if (slopes_.empty()) return Array({scaled.rows(), std::ssize(origin_)});
  return linalg::product(Form::ab, centred(Array(scaled.view()), data_mean_), slopes_);
}

Tensor<float> Trend::project(const Tensor<float>& scaled) const {
  Array predictions = predict(scaled);
  prediction_spread_.whiten_rows(predictions);
  return Tensor<float>(predictions.view());
}

Array Trend::residuals(const Examples& examples) const {
  Array residuals = centred(examples.parameters.points, origin_);
  frame_.whiten_rows(residuals);
  linalg::add_scaled(-1, predict(scale(examples.data)).flat(), residuals.flat());
  return residuals;
}

Component Trend::forecast(ArrayView data) const {
  Vector mean = to_vector(predict(scale(data)).flat());
  frame_.colour(mean);
  linalg::add_scaled(1, origin_, mean);
  return {1, std::move(mean), linalg::gram(transpose(frame_.lower()))};
}

Regression Trend::with(std::string name, Layout layout,
                       std::function<Array(const Tensor<float>&)> refine) const {
  auto forecast = [trend = *this, layout, refine = std::move(refine)](ArrayView data) {
    const Tensor<float> scaled = trend.scale(data);
    const Array shifts = trend.predict(scaled);
    Array forecasts = refine(scaled);
    for (Index i = 0; i < data.rows(); ++i) {
      for (Index first = 1; first < layout.size(); first += layout.stride()) {
        for (Index j = 0; j < shifts.cols(); ++j) forecasts(i, first + j) += shifts(i, j);
      }
    }
    return forecasts;
  };
  return {std::move(name), layout, origin_, frame_, std::move(forecast)};
}

Regression fit_shifted(std::string name, const Trend& trend, const Window& window,
                       Index components) {
  const Cloud residuals{trend.residuals(window.training), window.training.parameters.weights};
  const Mixture mixture = fit_mixture(residuals, components);
  const Layout layout{residuals.points.cols(), mixture.size()};
  return trend.with(std::move(name), layout, [=](const Tensor<float>& scaled) {
    return condition(mixture, layout, Array({scaled.rows(), 0}));
  });
}

Regression fit_piecewise(const Trend& trend, const Window& window, Index components) {
  const Array residuals = trend.residuals(window.training);
  const auto features = [trend, p = residuals.cols()](const Tensor<float>& scaled) {
    return Array(scaled.cols() > p + 2 ? trend.project(scaled).view() : scaled.view());
  };
  // A little noise keeps a component from closing on one value of discrete data.
  Array noisy = features(trend.scale(window.training.data));
  Stream random{Key()};
  for (double& entry : noisy) entry += 1e-3 * random.normal();
  const Mixture joint =
      fit_mixture({side_by_side(noisy, residuals), window.training.parameters.weights}, components);
  const Layout layout{residuals.cols(), joint.size()};
  return trend.with("piecewise linear", layout, [=](const Tensor<float>& scaled) {
    return condition(joint, layout, features(scaled));
  });
}

}  // namespace suffice::abc
