// The marginal likelihood and its gradient.
module;
#include <algorithm>
#include <cmath>
#include <optional>
#include <span>
#include <utility>
#include <vector>
module suffice.gp;

import :algebra;

namespace suffice::gp {
namespace {

// The lower triangle of W = m P - sum_j alpha_j alpha_j' / sigma_j^2, over m. The objective changes
// by tr(W dK) / 2.
Array sensitivity(linalg::Cholesky factor, const Regression& regression, const Context& context) {
  const Index m = regression.weights.rows();
  Array terms = regression.weights;
  for (Index j = 0; j < m; ++j) {
    const double scale = 1 / std::sqrt(static_cast<double>(m) * regression.signal_variances[j]);
    for (double& weight : terms.row(j)) weight *= scale;
  }
  if (!regression.solved_basis.empty()) {
    terms.append(transpose(trend_correction(regression.solved_basis, regression.trend_factor)));
  }
  Array result = std::move(factor).lower_inverse(context);
  const linalg::Block<const double> t(terms);
  context.for_chunks(t.cols, 64, [&](Index first, Index count, int /*worker*/) {
    linalg::multiply(linalg::Form::at_b, t.part(0, first, t.rows, count),
                     t.part(0, 0, t.rows, first + count),
                     linalg::Block<double>(result).part(first, 0, count, first + count), -1.0, 1.0);
  });
  return result;
}

// tr(W dK) / 2 by each coordinate of each point, [p, n]. With M = W times -k'(r) / r, entry by
// entry, it is sum_j M_ij (z_j - z_i). The strict lower triangle of `w` becomes that of M.
Array by_points(Array& w, Kernel kernel, const Array& points, const Context& context) {
  using linalg::Form;
  const Index n = w.rows();
  const Index p = points.shape()[1];
  constexpr Index chunk = 64;
  Array coordinates({p + 1, n}, 1.0);  // the last row gives the sums of M
  for (Index d = 0; d < p; ++d) {
    for (Index i = 0; i < n; ++i) coordinates(d, i) = coordinate(points, i, d);
  }
  const linalg::Block<const double> z(coordinates);

  std::vector<Array> partial_sums((n + chunk - 1) / chunk);
  context.for_chunks(n, chunk, [&](Index first, Index count, int /*worker*/) {
    const Index end = first + count;
    Workspace workspace;
    const auto slopes = workspace.take<double>(end);
    for (Index i = first; i < end; ++i) {
      kernel_row(kernel, Entry::slope, points, i, slopes.first(i), workspace);
      double* row = w.row(i).data();
      for (Index j = 0; j < i; ++j) row[j] *= slopes[j];
      std::fill(row + i, row + end, 0.0);
    }
    const auto panel = linalg::Block<const double>(w).part(first, 0, count, end);
    Array sums = linalg::product(Form::ab, z.part(0, first, p + 1, count), panel);
    linalg::multiply(Form::a_bt, z.part(0, 0, p + 1, end), panel,
                     linalg::Block<double>(sums).part(0, first, p + 1, count), 1.0, 1.0);
    partial_sums[first / chunk] = std::move(sums);
  });

  Array result({p, n});
  for (const Array& sums : partial_sums) {
    for (Index d = 0; d < p; ++d) {
      for (Index i = 0; i < sums.cols(); ++i)
        result(d, i) += sums(d, i) - sums(p, i) * coordinates(d, i);
    }
  }
  return result;
}

// The chain rule from W to the packed hyperparameters, for one output.
void write_gradient(Array w, const Training& training, Kernel kernel, const Hyperparameters& at,
                    const UnitBox& box, const Array& points, std::span<double> gradient,
                    const Context& context) {
  const Index p = points.shape()[1];
  std::fill(gradient.begin(), gradient.end(), 0.0);
  for (Index i = 0; i < w.rows(); ++i) {
    const double by_log_noise = w(i, i) * noise_at(training, at, i) / 2;
    gradient[2 * p] += by_log_noise;
    if (training.noise_shape.empty()) continue;
    gradient[2 * p + 1] += by_log_noise * std::log(training.noise_shape[i]);
  }
  const Array by_z = by_points(w, kernel, points, context);
  for (Index d = 0; d < p; ++d) {
    for (Index i = 0; i < by_z.cols(); ++i) gradient[d] -= by_z(d, i) * coordinate(points, i, d);
    for (Index i = 0; i < by_z.cols() && !at.warps.empty(); ++i) {
      const double u = (training.inputs(i, d) - box.origin[d]) * box.scale[d];
      gradient[p + d] += by_z(d, i) * warp_by_parameter(u, at.warps[d]) / at.lengths[d];
    }
  }
}

}  // namespace

// Restricted maximum likelihood: with Q_j = y_j' P y_j, twice the objective is
//   m (ln |K| + ln |H' K^-1 H|) + sum_j ((n - q) ln sigma_j^2 + Q_j / sigma_j^2).
double negative_log_likelihood(const Training& training, const Form& form,
                               const Hyperparameters& hyperparameters, std::span<double> gradient,
                               const Context& context) {
  const Index n = training.inputs.rows();
  const Index p = training.inputs.cols();
  validate(training, form);
  validate(hyperparameters, p);
  require(gradient.empty() || std::ssize(gradient) == 2 * p + 2,
          "gp: the gradient has {} entries, but there are {} hyperparameters", gradient.size(),
          2 * p + 2);
  const linalg::SingleThreadedBlas pinned;
  const UnitBox box = unit_box(training.inputs);
  const Array points = scaled_points(training.inputs, box, hyperparameters);
  auto factor = linalg::Cholesky::attempt(
      kernel_matrix(training, form.kernel, hyperparameters, points, least_jitter(n), 0, context),
      context);
  if (!factor) return infinity;
  const Regression regression = regress(training, form, hyperparameters.noise, box, *factor);

  const auto m = static_cast<double>(training.outputs.cols());
  const auto freedom = static_cast<double>(n - trend_size(form.trend, p));
  double twice = m * factor->log_determinant();
  if (form.trend != Trend::zero) twice += m * regression.trend_factor.log_determinant();
  double by_log_variance = 0;  // zero unless the sigma_j are tied to the noise
  for (std::size_t j = 0; j < regression.quadratics.size(); ++j) {
    const double variance = regression.signal_variances[j];
    twice += freedom * std::log(variance) + regression.quadratics[j] / variance;
    by_log_variance += (freedom - regression.quadratics[j] / variance) / 2;
  }
  if (!gradient.empty()) {
    write_gradient(sensitivity(std::move(*factor), regression, context), training, form.kernel,
                   hyperparameters, box, points, gradient, context);
    for (double& entry : gradient) entry *= m;
    gradient[2 * p] -= by_log_variance;
  }
  return twice / 2;
}

}  // namespace suffice::gp
