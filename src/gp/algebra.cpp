module;
#include <algorithm>
#include <cmath>
#include <span>
#include <utility>
#include <vector>

#include "gp/kernels.h"
module suffice.gp;

import :algebra;

namespace suffice::gp {

namespace {
constexpr double tiny_warp = 1e-6;
constexpr double max_warp = 50;
}  // namespace

Vector Hyperparameters::pack() const {
  Vector packed;
  for (const double length : lengths) packed.push_back(std::log(length));
  packed.insert(packed.end(), warps.begin(), warps.end());
  packed.resize(2 * lengths.size());
  packed.push_back(std::log(noise));
  packed.push_back(noise_power);
  return packed;
}

Hyperparameters Hyperparameters::unpack(Values packed) {
  require(packed.size() >= 2 && packed.size() % 2 == 0,
          "gp: {} packed hyperparameters, but there must be 2 p + 2", packed.size());
  const Index p = std::ssize(packed) / 2 - 1;
  Hyperparameters result{to_vector(packed.first(p)), to_vector(packed.subspan(p, p)),
                         std::exp(packed[2 * p]), packed.back()};
  for (double& length : result.lengths) length = std::exp(length);
  return result;
}

void validate(const Training& training, const Form& form) {
  const Index n = training.inputs.rows();
  require(training.outputs.rows() == n && !training.inputs.empty() && !training.outputs.empty(),
          "gp: inputs are {} and outputs {}, but they must be [n, p] and [n, m]",
          training.inputs.shape(), training.outputs.shape());
  require(n <= max_rows, "gp: {} rows, but the limit is {}", n, max_rows);
  const Index terms = trend_size(form.trend, training.inputs.cols());
  require(n > terms, "gp: {} rows are too few for a trend of {} terms", n, terms);
  require_finite(training.inputs.flat(), "gp: inputs");
  require_finite(training.outputs.flat(), "gp: outputs");
  if (training.noise_shape.empty() && !form.known_noise) return;
  require(std::ssize(training.noise_shape) == n, "gp: noise_shape has {} entries for {} rows",
          training.noise_shape.size(), n);
  for (const double shape : training.noise_shape) {
    require(shape > 0 && shape < infinity, "gp: noise_shape holds {}, but must be positive", shape);
  }
}

void validate(const Hyperparameters& given, Index inputs) {
  require(std::ssize(given.lengths) == inputs &&
              (given.warps.empty() || std::ssize(given.warps) == inputs),
          "gp: {} lengths and {} warps for {} inputs", given.lengths.size(), given.warps.size(),
          inputs);
  for (const double length : given.lengths) require(length > 0, "gp: a length is {}", length);
  for (const double a : given.warps) require(std::abs(a) < max_warp, "gp: a warp is {}", a);
  require(given.noise >= 0 && std::isfinite(given.noise + given.noise_power),
          "gp: noise is {} and noise_power {}", given.noise, given.noise_power);
}

std::vector<Index> informative_rows(ArrayView inputs, ArrayView outputs) {
  require(inputs.rows() == outputs.rows(), "gp: inputs are {} but outputs {}", inputs.shape(),
          outputs.shape());
  std::vector<Index> finite = finite_rows(outputs);
  std::erase_if(finite, [&](Index i) { return !all_finite(inputs.row(i)); });
  std::vector<Index> order = finite;
  std::ranges::stable_sort(order, [&](Index a, Index b) {
    return std::ranges::lexicographical_compare(inputs.row(a), inputs.row(b));
  });
  std::vector<Index> distinct;
  for (const Index i : order) {
    if (distinct.empty() || !std::ranges::equal(inputs.row(i), inputs.row(distinct.back()))) {
      distinct.push_back(i);
    } else if (!std::ranges::equal(outputs.row(i), outputs.row(distinct.back()))) {
      return finite;  // the outputs are noisy, so every repeat tells something
    }
  }
  std::ranges::sort(distinct);
  return distinct;
}

UnitBox unit_box(ArrayView inputs) {
  UnitBox box;
  for (Index d = 0; d < inputs.cols(); ++d) {
    const Vector values = column(inputs, d);
    const auto [low, high] = std::minmax_element(values.begin(), values.end());
    box.origin.push_back(*low);
    box.scale.push_back(*high > *low ? 1 / (*high - *low) : 0);
  }
  return box;
}

Warped warp(double u, double a, double stretch) {
  if (std::abs(a) < tiny_warp) return {u, 1};
  const double inside = std::clamp(u, 0.0, 1.0);
  const double slope = stretch / (a * (1 + stretch * inside));
  return {std::log1p(stretch * inside) / a + slope * (u - inside), slope};
}

double warp_by_parameter(double u, double a) {
  if (std::abs(a) < tiny_warp) return u * (1 - u) / 2;
  const double stretch = std::expm1(a);
  return ((stretch + 1) * u / (1 + stretch * u) - std::log1p(stretch * u) / a) / a;
}

Index padded(Index count) { return (count + kernels::lanes - 1) / kernels::lanes * kernels::lanes; }

Array scaled_points(ArrayView inputs, const UnitBox& box, const Hyperparameters& hyperparameters) {
  using kernels::block;
  Array points({(inputs.rows() + block - 1) / block, inputs.cols(), block});
  for (Index d = 0; d < inputs.cols(); ++d) {
    const double a = hyperparameters.warps.empty() ? 0 : hyperparameters.warps[d];
    const double stretch = std::expm1(a);
    for (Index i = 0; i < inputs.rows(); ++i) {
      const double u = (inputs(i, d) - box.origin[d]) * box.scale[d];
      points(i / block, d * block + i % block) =
          warp(u, a, stretch).value / hyperparameters.lengths[d];
    }
  }
  return points;
}

double coordinate(const Array& points, Index point, Index d) {
  return points(point / kernels::block, d * kernels::block + point % kernels::block);
}

void kernel_row(Kernel kernel, Entry entry, const Array& points, Index index, std::span<double> out,
                Workspace& workspace) {
  const Workspace::Scope scope(workspace);
  const Index p = points.shape()[1];
  const auto z = workspace.take<double>(p);
  for (Index d = 0; d < p; ++d) z[d] = coordinate(points, index, d);
  const auto slopes = entry == Entry::slope ? out : workspace.take<double>(std::ssize(out));
  kernels::correlate(static_cast<int>(kernel), z.data(), {points.data(), p}, std::ssize(out),
                     out.data(), slopes.data());
}

double noise_at(const Training& training, const Hyperparameters& hyperparameters, Index row) {
  if (training.noise_shape.empty()) return hyperparameters.noise;
  return hyperparameters.noise * std::pow(training.noise_shape[row], hyperparameters.noise_power);
}

double least_jitter(Index rows) { return 1e-14 * static_cast<double>(std::max<Index>(rows, 20)); }

Array kernel_matrix(const Training& training, Kernel kernel, const Hyperparameters& hyperparameters,
                    const Array& points, double jitter, Index first, const Context& context) {
  const Index n = training.inputs.rows();
  Array matrix = Array::unfilled({n - first, n});
  context.for_chunks(n - first, 128, [&](Index begin, Index count, int /*worker*/) {
    Workspace workspace;
    for (Index i = first + begin; i < first + begin + count; ++i) {
      const auto row = matrix.row(i - first);
      kernel_row(kernel, Entry::value, points, i, row.first(i), workspace);
      row[i] = 1 + jitter + noise_at(training, hyperparameters, i);
    }
  });
  return matrix;
}

Index trend_size(Trend trend, Index inputs) {
  if (trend == Trend::linear) return 1 + inputs;
  return trend == Trend::constant ? 1 : 0;
}

void trend_basis(Values x, Values origin, Values scale, std::span<double> h) {
  if (!h.empty()) h[0] = 1;
  for (Index d = 0; d + 1 < std::ssize(h); ++d) h[d + 1] = (x[d] - origin[d]) * scale[d];
}

Array trend_matrix(ArrayView inputs, Trend trend, const UnitBox& box) {
  Array basis({inputs.rows(), trend_size(trend, inputs.cols())});
  for (Index i = 0; i < inputs.rows(); ++i)
    trend_basis(inputs.row(i), box.origin, box.scale, basis.row(i));
  return basis;
}

Regression regress(const Training& training, const Form& form, double noise, const UnitBox& box,
                   const linalg::Cholesky& factor) {
  using linalg::Form;
  const Index n = training.inputs.rows();
  const Index q = trend_size(form.trend, training.inputs.cols());
  Regression result;
  Array residuals = transpose(training.outputs);
  result.coefficients = Array({residuals.rows(), q});
  if (q > 0) {
    const Array basis = trend_matrix(training.inputs, form.trend, box);
    result.solved_basis = transpose(basis);
    factor.solve_rows(result.solved_basis);
    // The ridge is a very wide prior on beta, which lets inputs be constant or collinear.
    Array normal = linalg::product(Form::ab, result.solved_basis, basis);
    double ridge = 1e-12;
    const auto with_ridge = [&] {
      for (Index k = 0; k < q; ++k) normal(k, k) += ridge * (1 + normal(k, k));
      ridge *= 100;
      return linalg::Cholesky::attempt(normal);
    };
    auto trend_factor = with_ridge();
    while (!trend_factor && ridge < 1) trend_factor = with_ridge();
    require(trend_factor.has_value(), "gp: the trend cannot be fitted to these inputs");
    result.trend_factor = std::move(*trend_factor);
    // The second pass removes what rounding and the ridge left of a large trend.
    for (int pass = 0; pass < 2; ++pass) {
      Array change = linalg::product(Form::a_bt, residuals, result.solved_basis);
      result.trend_factor.solve_rows(change);
      linalg::multiply(Form::a_bt, change, basis, residuals, -1.0, 1.0);
      linalg::add_scaled(1, change.flat(), result.coefficients.flat());
    }
  }
  result.weights = residuals;
  factor.solve_rows(result.weights);
  for (Index j = 0; j < residuals.rows(); ++j) {
    // An output that the trend fits exactly must not have a variance of zero.
    const double quadratic = std::max(linalg::dot(residuals.row(j), result.weights.row(j)), 1e-200);
    result.quadratics.push_back(quadratic);
    result.signal_variances.push_back(form.known_noise ? 1 / noise
                                                       : quadratic / static_cast<double>(n - q));
  }
  return result;
}

Array trend_correction(const Array& solved_basis, const linalg::Cholesky& trend_factor) {
  Array correction = transpose(solved_basis);
  trend_factor.whiten_rows(correction);
  return correction;
}

}  // namespace suffice::gp
