// Moments of a table of summaries, its Fisher matrix, and the losses.
module;
#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numeric>
#include <optional>
#include <span>
#include <vector>
module suffice.imnn;

import suffice.core;
import suffice.linalg;
import suffice.autodiff;
import :internal;

namespace suffice::imnn {

using linalg::Form;
using linalg::product;

Layout Layout::of_triplets(Index seeds, Values step) {
  Layout layout{std::vector<Index>(seeds)};
  std::iota(layout.seeds.begin(), layout.seeds.end(), 0);
  for (const double h : step) layout.parameters.push_back({layout.seeds, {0.5 / h, -0.5 / h}});
  return layout;
}

Index Layout::rows() const { return first_row(std::ssize(parameters)); }

Index Layout::first_row(Index parameter) const {
  Index row = std::ssize(seeds);
  for (Index a = 0; a < parameter; ++a) {
    row += std::ssize(parameters[a].seeds) * std::ssize(parameters[a].weights);
  }
  return row;
}

Index Layout::seed_count() const {
  Index count = 0;
  for (const Index seed : seeds) count = std::max(count, seed + 1);
  for (const Parameter& parameter : parameters) {
    for (const Index seed : parameter.seeds) count = std::max(count, seed + 1);
  }
  return count;
}

Table resample(const Table& table, std::span<const Index> copies) {
  std::vector<Index> rows;
  Index row = 0;
  const auto choose = [&](const std::vector<Index>& seeds, Index width) {
    std::vector<Index> chosen;
    for (const Index seed : seeds) {
      chosen.insert(chosen.end(), copies[seed], seed);
      for (Index k = 0; k < copies[seed] * width; ++k) rows.push_back(row + k % width);
      row += width;
    }
    return chosen;
  };
  Layout layout{choose(table.layout.seeds, 1)};
  for (const auto& [seeds, weights] : table.layout.parameters) {
    layout.parameters.push_back({choose(seeds, std::ssize(weights)), weights});
  }
  return {layout, take_rows(table.values, rows)};
}

namespace {

// Of consecutive groups of runs, one run for each weight.
Array differences(Values weights, ArrayView runs) {
  const Index size = runs.cols();
  Array result({runs.rows() / std::max<Index>(std::ssize(weights), 1), size});
  const double* run = runs.data();
  for (double* out = result.begin(); out != result.end(); out += size) {
    for (const double weight : weights) {
      for (Index j = 0; j < size; ++j) out[j] += weight * run[j];
      run += size;
    }
  }
  return result;
}

}  // namespace

Array differences(const Layout& layout, ArrayView values, Index parameter) {
  const auto& [seeds, weights] = layout.parameters[parameter];
  return differences(
      weights, values.slice(layout.first_row(parameter), std::ssize(seeds) * std::ssize(weights)));
}

Moments moments(const Layout& layout, ArrayView values) {
  require(values.rows() == layout.rows() && layout.seeds.size() >= 2,
          "imnn: the layout has {} rows, {} of them fiducial, and the table is {}", layout.rows(),
          layout.seeds.size(), values.shape());
  const ArrayView fiducial = values.slice(0, std::ssize(layout.seeds));
  Moments result{linalg::column_means(fiducial), linalg::covariance(fiducial),
                 Array({std::ssize(layout.parameters), values.cols()})};
  for (Index a = 0; a < result.derivative.rows(); ++a) {
    const auto& [seeds, weights] = layout.parameters[a];
    if (seeds.empty()) continue;
    // The mean of the differences is the difference of the means, which needs no copy of the runs.
    const Index width = std::ssize(weights);
    const Vector means = linalg::column_means(
        {&values(layout.first_row(a), 0), {std::ssize(seeds), width * values.cols()}});
    const Array mean = differences(weights, {means.data(), {width, values.cols()}});
    std::copy(mean.begin(), mean.end(), result.derivative.row(a).begin());
  }
  return result;
}

Vector inverse_sds(const Moments& moments) {
  Vector result(moments.mean.size());
  for (Index j = 0; j < std::ssize(result); ++j) {
    const double sd = std::sqrt(moments.covariance(j, j));
    result[j] = sd > 1e-6 * std::abs(moments.mean[j]) && sd > 1e-150 ? 1 / sd : 0;
  }
  return result;
}

Array correlation(const Moments& moments, Values inverse_sd) {
  Array result = moments.covariance;
  for (Index i = 0; i < result.rows(); ++i) {
    for (Index j = 0; j < result.cols(); ++j) result(i, j) *= inverse_sd[i] * inverse_sd[j];
  }
  return result;
}

Array scale_columns(Array matrix, Values factors) {
  for (Index i = 0; i < matrix.rows(); ++i) {
    for (Index j = 0; j < matrix.cols(); ++j) matrix(i, j) *= factors[j];
  }
  return matrix;
}

Array whitener(const Moments& moments) {
  const Vector inverse_sd = inverse_sds(moments);
  auto [values, vectors] = linalg::symmetric_eigen(correlation(moments, inverse_sd));
  for (Index k = 0; k < vectors.rows(); ++k) {
    const double factor = values[k] > 1e-11 ? 1 / std::sqrt(values[k]) : 0;
    for (double& entry : vectors.row(k)) entry *= factor;
  }
  return scale_columns(vectors, inverse_sd);
}

Whitened::Whitened(const Layout& layout, ArrayView summaries) {
  const Moments raw = moments(layout, summaries);
  const Array transform = whitener(raw);
  values = product(Form::a_bt, linalg::minus(summaries, raw.mean), transform);
  derivative = product(Form::a_bt, raw.derivative, transform);
}

// The variance of D is the sum over seeds of the square of each seed's share in its error. Seeds
// are shared between parameters, so the noise has off-diagonal terms.
Information information(const Layout& layout, const Whitened& summaries) {
  const Index p = summaries.derivative.rows(), size = summaries.values.cols();
  Array shares({p, layout.seed_count() * size});
  for (Index a = 0; a < p; ++a) {
    const Array slopes = differences(layout, summaries.values, a);
    const double factor = 1 / std::sqrt(std::max(1.0, slopes.rows() * (slopes.rows() - 1.0)));
    for (Index i = 0; i < slopes.rows(); ++i) {
      double* const share = &shares(a, layout.parameters[a].seeds[i] * size);
      for (Index j = 0; j < size; ++j)
        share[j] += factor * (slopes(i, j) - summaries.derivative(a, j));
    }
  }
  Information result{product(Form::a_bt, summaries.derivative, summaries.derivative),
                     product(Form::a_bt, shares, shares), Array({p, p})};
  const auto n = static_cast<double>(layout.seeds.size());
  const double hartlap = std::max(n - size - 2, 0.0) / (n - 1);
  for (Index k = 0; k < p * p; ++k)
    result.corrected[k] = hartlap * (result.plain[k] - result.noise[k]);
  return result;
}

Information information(const Layout& layout, ArrayView summaries) {
  return information(layout, Whitened(layout, summaries));
}

namespace {

// Given the loss's derivative by D', [p, m], writes that by each run of the finite differences.
void spread_over_pairs(const Layout& layout, const Array& by_derivative, View<float> cotangent) {
  const Index size = cotangent.cols();
  float* out = cotangent.data() + layout.first_row(0) * size;
  for (Index a = 0; a < by_derivative.rows(); ++a) {
    const auto& [seeds, weights] = layout.parameters[a];
    const float* const first = out;
    for (const double weight : weights) {
      for (Index j = 0; j < size; ++j) *out++ = weight * by_derivative(a, j) / std::ssize(seeds);
    }
    const Index length = out - first;
    for (std::size_t i = 1; i < seeds.size(); ++i) out = std::copy_n(first, length, out);
  }
}

}  // namespace

// With G = (D' W + floor I)^-1, the loss changes by tr(W G W' (dC + ridge diag dC)) - 2 tr(G W'
// dD).
HeadLoss head_loss(const Layout& layout, ArrayView features, double ridge, double floor,
                   View<float> cotangent) {
  require(cotangent.shape() == features.shape(),
          "head_loss: the features are {}, their cotangent {}", features.shape(),
          cotangent.shape());
  const Moments raw = moments(layout, features);
  if (!all_finite(raw.covariance.flat()) || !all_finite(raw.derivative.flat())) return {};
  const Vector inverse_sd = inverse_sds(raw);
  Array system = correlation(raw, inverse_sd);
  for (Index j = 0; j < system.rows(); ++j) system(j, j) += ridge;
  const auto factor = linalg::Cholesky::attempt(system);
  if (!factor) return {};
  Array head = scale_columns(raw.derivative, inverse_sd);
  factor->solve_rows(head);
  head = scale_columns(head, inverse_sd);  // W'
  Array fisher = product(Form::a_bt, raw.derivative, head);
  for (Index a = 0; a < fisher.rows(); ++a) fisher(a, a) += floor;
  const auto fisher_factor = linalg::Cholesky::attempt(fisher);
  if (!fisher_factor) return {};

  Array pull = product(Form::ab, fisher_factor->inverse(), head);  // G W'
  Vector diagonal(features.cols());                                // of ridge W G W'
  for (Index k = 0; k < head.size(); ++k) diagonal[k % head.cols()] += ridge * head[k] * pull[k];
  const Array centred = linalg::minus(features.slice(0, layout.first_row(0)), raw.mean);
  const Array coupled = product(Form::ab, product(Form::a_bt, centred, head), pull);
  const double factor_of_c = 2.0 / (centred.rows() - 1);
  for (Index i = 0; i < centred.rows(); ++i) {
    for (Index j = 0; j < centred.cols(); ++j) {
      cotangent(i, j) = factor_of_c * (coupled(i, j) + diagonal[j] * centred(i, j));
    }
  }
  for (double& entry : pull) entry *= -2;
  spread_over_pairs(layout, pull, cotangent);
  return {-fisher_factor->log_determinant(), transpose(head)};
}

// The tape takes the loss back to C and D, and the rest is linear.
double published_loss(const Layout& layout, View<const float> summaries, View<float> cotangent,
                      double strength, double closeness) {
  require(cotangent.shape() == summaries.shape(),
          "published_loss: the summaries are {}, their cotangent {}", summaries.shape(),
          cotangent.shape());
  const Array values(summaries);
  const Moments raw = moments(layout, values);
  Array by_covariance(raw.covariance.shape()), by_derivative(raw.derivative.shape());
  Workspace workspace;
  autodiff::Tape<double> tape(workspace);
  const Array unit = linalg::identity(values.cols());
  const auto identity = tape.constant(unit);
  const auto c = tape.variable(raw.covariance, by_covariance.flat());
  const auto d = transpose(tape.variable(raw.derivative, by_derivative.flat()));
  const auto log_det = log_determinant(matmul(Form::at_b, d, solve(c, d)));
  const auto distance =
      add(norm(add(c, identity, -1)), norm(add(solve(c, identity), identity, -1)));

  const double alpha =
      -std::log(closeness * (strength - 1) + closeness * closeness / (1 + closeness)) / closeness;
  const double length = distance[0], decay = std::exp(-alpha * length), below = length + decay;
  const double penalty = strength * length * length / below;
  const double slope = penalty * (2 / length - (1 - alpha * decay) / below);
  tape.backward(add(log_det, distance, -slope), Array({1}, -1));

  const Array centred = linalg::minus(values.slice(0, layout.first_row(0)), raw.mean);
  const Array coupled = product(Form::ab, centred, by_covariance);
  for (Index k = 0; k < coupled.size(); ++k) cotangent[k] = 2 * coupled[k] / (centred.rows() - 1);
  spread_over_pairs(layout, by_derivative, cotangent);
  return penalty - log_det[0];
}

}  // namespace suffice::imnn
