// A conditioned process: its mean, variance and gradient.
module;
#include <algorithm>
#include <cmath>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "gp/kernels.h"
module suffice.gp;

import :algebra;

namespace suffice::gp {
namespace {

kernels::Rows rows_of(const Array& array) { return {array.data(), array.rows(), array.cols()}; }
kernels::Points points_of(const Array& points) { return {points.data(), points.shape()[1]}; }

template <class Choice>
Choice one_of_three(const Record& record, std::string_view name) {
  const Index value = record.integer(name);
  require(value >= 0 && value < 3, "gp: {} is {}, but must be 0, 1 or 2", name, value);
  return static_cast<Choice>(value);
}

// The factor of [[K, B'], [B, C]] is [[L, 0], [V, chol(C - V V')]], with V = B L^-T.
linalg::Cholesky extended(const linalg::Cholesky& factor, Array new_rows) {
  const Index old = factor.size();
  const Index count = new_rows.rows();
  const auto v = linalg::Block<double>(new_rows).part(0, 0, count, old);
  factor.whiten_rows(v);
  Array corner({count, count});
  for (Index i = 0; i < count; ++i) std::copy_n(&new_rows(i, old), i + 1, &corner(i, 0));
  linalg::multiply(linalg::Form::a_bt, v, v, corner, -1.0, 1.0);
  const linalg::Cholesky last(std::move(corner), "gp: the kernel matrix of the new rows");

  Array lower = Array::unfilled({old + count, old + count});
  for (Index i = 0; i < old; ++i) std::copy_n(&factor.lower()(i, 0), i + 1, &lower(i, 0));
  for (Index i = 0; i < count; ++i) {
    std::copy_n(&new_rows(i, 0), old, &lower(old + i, 0));
    std::copy_n(&last.lower()(i, 0), count, &lower(old + i, old));
  }
  return linalg::Cholesky::from_lower(std::move(lower));
}

// 1 - k' K^-1 k, and the variance of the trend.
double unexplained(Values whitened_correlations, Values trend) {
  return std::max(0.0, 1 - linalg::dot(whitened_correlations, whitened_correlations) +
                           linalg::dot(trend, trend));
}

}  // namespace

Process::Process(Training training, const Form& form, Hyperparameters hyperparameters,
                 const Context& context)
    : training_(std::move(training)), form_(form), hyperparameters_(std::move(hyperparameters)) {
  validate(training_, form_);
  UnitBox box = unit_box(training_.inputs);
  origin_ = std::move(box.origin);
  scale_ = std::move(box.scale);
  factorise(context);
}

void Process::factorise(const Context& context) {
  validate(hyperparameters_, input_size());
  hyperparameters_.warps.resize(input_size());
  for (const double a : hyperparameters_.warps) stretch_.push_back(std::expm1(a));
  points_ = scaled_points(training_.inputs, {origin_, scale_}, hyperparameters_);

  const auto attempt = [&] {
    return linalg::Cholesky::attempt(
        kernel_matrix(training_, form_.kernel, hyperparameters_, points_, jitter_, 0, context),
        context);
  };
  jitter_ = least_jitter(training_.inputs.rows());
  auto factor = attempt();
  while (!factor) {
    jitter_ *= 10;
    require(jitter_ < 1e-3, "gp: the kernel matrix is not positive definite");
    factor = attempt();
  }
  factor_ = std::move(*factor);
  solve_for_weights();
}

Process::Process(const Record& record)
    : training_{record.array("inputs"), record.array("outputs"), record.numbers("noise_shape")},
      form_{one_of_three<Kernel>(record, "kernel"), one_of_three<Trend>(record, "trend"),
            record.flag("known_noise")},
      hyperparameters_{record.numbers("lengths"), record.numbers("warps"), record.number("noise"),
                       record.number("noise_power")},
      origin_(record.numbers("origin")),
      scale_(record.numbers("scale")) {
  validate(training_, form_);
  require(std::ssize(origin_) == input_size() && scale_.size() == origin_.size() &&
              all_finite(origin_) && all_finite(scale_),
          "gp: origin and scale must each be {} finite numbers", input_size());
  factorise(Context(1));
}

Record Process::to_record() const {
  Record record;
  record.set("inputs", training_.inputs).set("outputs", training_.outputs);
  record.set("noise_shape", training_.noise_shape).set("known_noise", form_.known_noise);
  record.set("kernel", static_cast<int>(form_.kernel)).set("trend", static_cast<int>(form_.trend));
  record.set("lengths", hyperparameters_.lengths).set("warps", hyperparameters_.warps);
  record.set("noise", hyperparameters_.noise).set("noise_power", hyperparameters_.noise_power);
  record.set("origin", origin_).set("scale", scale_);
  return record;
}

Index Process::input_size() const { return training_.inputs.cols(); }
Index Process::output_size() const { return training_.outputs.cols(); }
const Training& Process::training() const { return training_; }
const Form& Process::form() const { return form_; }
const Hyperparameters& Process::hyperparameters() const { return hyperparameters_; }
const Vector& Process::signal_variances() const { return signal_variances_; }
double Process::jitter() const { return jitter_; }

void Process::solve_for_weights() {
  Regression regression =
      regress(training_, form_, hyperparameters_.noise, {origin_, scale_}, factor_);
  weights_ = Array({output_size(), padded(factor_.size())});
  for (Index j = 0; j < output_size(); ++j) {
    std::copy_n(regression.weights.row(j).begin(), factor_.size(), weights_.row(j).begin());
  }
  trend_factor_ = std::move(regression.trend_factor);
  solved_basis_ = std::move(regression.solved_basis);
  coefficients_ = std::move(regression.coefficients);
  signal_variances_ = std::move(regression.signal_variances);
}

void Process::place(Values x, std::span<double> z, std::span<double> z_slopes) const {
  const Index p = input_size();
  require(std::ssize(x) == p, "gp: a query has {} numbers, but there are {} inputs", x.size(), p);
  for (Index d = 0; d < p; ++d) {
    const Warped w = warp((x[d] - origin_[d]) * scale_[d], hyperparameters_.warps[d], stretch_[d]);
    z[d] = w.value / hyperparameters_.lengths[d];
    z_slopes[d] = w.slope * scale_[d] / hyperparameters_.lengths[d];
  }
}

void Process::add_trend(Values x, std::span<double> mean, Workspace& workspace) const {
  const Workspace::Scope scope(workspace);
  const auto h = workspace.take<double>(coefficients_.cols());
  trend_basis(x, origin_, scale_, h);
  for (Index j = 0; j < output_size(); ++j) {
    for (Index k = 0; k < std::ssize(h); ++k) mean[j] += coefficients_(j, k) * h[k];
  }
}

Process::Trace Process::correlate(Values x, std::span<double> correlations,
                                  Workspace& workspace) const {
  const auto z = workspace.take<double>(input_size());
  const auto z_slopes = workspace.take<double>(input_size());
  place(x, z, z_slopes);
  const auto slopes = workspace.take<double>(weights_.cols());
  kernels::correlate(static_cast<int>(form_.kernel), z.data(), points_of(points_),
                     std::ssize(correlations), correlations.data(), slopes.data());
  return {z, z_slopes, slopes};
}

// mean_j = h . beta_j + k . alpha_j
Process::Trace Process::predict(Values x, std::span<double> mean, Workspace& workspace) const {
  require(std::ssize(mean) == output_size(), "gp: room for {} means, but there are {} outputs",
          mean.size(), output_size());
  const auto correlations = workspace.take<double>(weights_.cols());
  const Trace trace = correlate(x, correlations, workspace);
  kernels::dot_rows(rows_of(weights_), correlations.data(), mean.data());
  add_trend(x, mean, workspace);
  return trace;
}

void Process::predict_rows(ArrayView queries, View<double> means, Workspace& workspace) const {
  require(means.rows() == queries.rows() && means.cols() == output_size(),
          "gp: the means of {} queries must be [{}, {}], but are {}", queries.rows(),
          queries.rows(), output_size(), means.shape());
  constexpr Index together = 64;
  const Index p = input_size();
  const Workspace::Scope scope(workspace);
  const auto z = workspace.take<double>(together * p), unused_slopes = workspace.take<double>(p);
  std::fill(means.begin(), means.end(), 0.0);
  for (Index first = 0; first < queries.rows(); first += together) {
    const Index count = std::min(together, queries.rows() - first);
    for (Index i = 0; i < count; ++i) {
      place(queries.row(first + i), z.subspan(i * p, p), unused_slopes);
      add_trend(queries.row(first + i), means.row(first + i), workspace);
    }
    kernels::add_means(static_cast<int>(form_.kernel), {z.data(), count, p}, points_of(points_),
                       rows_of(weights_), &means(first, 0));
  }
}

void Process::pull_back(const Trace& trace, Values cotangent, std::span<double> gradient,
                        Workspace& workspace) const {
  require(std::ssize(cotangent) == output_size() && std::ssize(gradient) == input_size(),
          "gp: a cotangent of {} and a gradient of {} numbers, for {} outputs and {} inputs",
          cotangent.size(), gradient.size(), output_size(), input_size());
  const Workspace::Scope scope(workspace);
  const auto by_z = workspace.take<double>(input_size());
  kernels::pull_back(rows_of(weights_), cotangent.data(), trace.kernel_slopes.data(),
                     points_of(points_), trace.z.data(),
                     workspace.take<double>(kernels::lanes * input_size()).data(), by_z.data());
  for (Index d = 0; d < input_size(); ++d) gradient[d] += by_z[d] * trace.z_slopes[d];
  if (form_.trend != Trend::linear) return;
  for (Index j = 0; j < output_size(); ++j) {
    for (Index d = 0; d < input_size(); ++d) {
      gradient[d] += cotangent[j] * coefficients_(j, d + 1) * scale_[d];
    }
  }
}

// The part of h(x) that the rows do not explain, h - H' K^-1 k, in units of beta's uncertainty.
void Process::explain(Values x, std::span<double> correlations, std::span<double> trend) const {
  if (trend.empty()) return;
  trend_basis(x, origin_, scale_, trend);
  for (Index k = 0; k < std::ssize(trend); ++k) {
    trend[k] -= linalg::dot(solved_basis_.row(k), correlations);
  }
  trend_factor_.whiten(trend);
}

double Process::relative_variance(Values x, Workspace& workspace) const {
  const Workspace::Scope scope(workspace);
  const auto correlations = workspace.take<double>(factor_.size());
  const auto trend = workspace.take<double>(coefficients_.cols());
  correlate(x, correlations, workspace);
  explain(x, correlations, trend);
  factor_.whiten(correlations);
  return unexplained(correlations, trend);
}

std::pair<Array, Array> Process::whitened_correlations(ArrayView queries) const {
  Array correlations = Array::unfilled({queries.rows(), factor_.size()});
  Array trends({queries.rows(), coefficients_.cols()});
  Workspace workspace;
  for (Index i = 0; i < queries.rows(); ++i) {
    workspace.clear();
    correlate(queries.row(i), correlations.row(i), workspace);
    explain(queries.row(i), correlations.row(i), trends.row(i));
  }
  factor_.whiten_rows(correlations);
  return {std::move(correlations), std::move(trends)};
}

Vector Process::relative_variances(ArrayView queries, const Context& context) const {
  Vector variances(queries.rows());
  context.for_chunks(queries.rows(), 192, [&](Index first, Index count, int /*worker*/) {
    const auto [correlations, trends] = whitened_correlations(queries.slice(first, count));
    for (Index i = 0; i < count; ++i)
      variances[first + i] = unexplained(correlations.row(i), trends.row(i));
  });
  return variances;
}

Array Process::relative_covariance(ArrayView queries) const {
  using linalg::Form;
  const auto [correlations, trends] = whitened_correlations(queries);
  const Array points = scaled_points(queries, {origin_, scale_}, hyperparameters_);
  Array result({queries.rows(), queries.rows()});
  Workspace workspace;
  for (Index i = 0; i < queries.rows(); ++i)
    kernel_row(form_.kernel, Entry::value, points, i, result.row(i), workspace);
  linalg::multiply(Form::a_bt, correlations, correlations, result, -1.0, 1.0);
  if (!trends.empty()) linalg::multiply(Form::a_bt, trends, trends, result, 1.0, 1.0);
  return result;
}

// y_i - alpha_i / P_ii (Rasmussen and Williams, equation 5.12, with P in place of K^-1).
Process::LeftOut Process::leave_one_out(const Context& context) const {
  const Vector inverse = factor_.inverse_diagonal(context);
  Array correction({factor_.size(), 0});
  if (!solved_basis_.empty()) correction = trend_correction(solved_basis_, trend_factor_);
  LeftOut result{training_.outputs};
  for (Index i = 0; i < factor_.size(); ++i) {
    const double precision = inverse[i] - linalg::dot(correction.row(i), correction.row(i));
    for (Index j = 0; j < output_size(); ++j) result.means(i, j) -= weights_(j, i) / precision;
    result.relative_variances.push_back(1 / precision);
  }
  return result;
}

void Process::add(const Training& more) {
  validate(more, {.trend = Trend::zero});
  require(more.inputs.cols() == input_size() && more.outputs.cols() == output_size() &&
              more.noise_shape.empty() == training_.noise_shape.empty(),
          "gp: the new rows ({} and {}) are not like the old ({} and {}), or only one has noise",
          more.inputs.shape(), more.outputs.shape(), training_.inputs.shape(),
          training_.outputs.shape());
  Training all = training_;
  all.inputs.append(more.inputs);
  all.outputs.append(more.outputs);
  all.noise_shape.insert(all.noise_shape.end(), more.noise_shape.begin(), more.noise_shape.end());
  const Array points = scaled_points(all.inputs, {origin_, scale_}, hyperparameters_);
  factor_ = extended(factor_, kernel_matrix(all, form_.kernel, hyperparameters_, points, jitter_,
                                            factor_.size(), Context(1)));
  training_ = std::move(all);
  points_ = points;
  solve_for_weights();
}

}  // namespace suffice::gp
