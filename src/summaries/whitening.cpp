module;
#include <algorithm>
#include <cmath>
#include <span>
#include <utility>
module suffice.summaries;

import suffice.core;
import suffice.linalg;

namespace suffice::summaries {
namespace {

// Huber's weights: rows beyond the 90% point of the radii count as if they lay on it.
Vector outlier_weights(Vector radii) {
  Vector sorted = radii;
  linalg::sort(sorted);
  const double edge = std::max(quantile(sorted, 0.9), 1.0);
  for (double& radius : radii) radius = radius > edge ? edge / radius : 1;
  return radii;
}

}  // namespace

Whitening::Whitening(ArrayView rows, const Options& options)
    : centre_(rows.cols()), matrix_({rows.cols(), rows.cols()}) {
  const Index size = rows.cols();
  Vector gains(size);
  for (Index j = 0; j < size; ++j) {
    Vector sorted = column(rows, j);
    linalg::sort(sorted);
    centre_[j] = quantile(sorted, 0.5);
    double spread = 1;  // of a constant, whose rounding errors must stay small
    for (const double tail : {0.0, 0.005, 0.05}) {
      const double range = quantile(sorted, 1 - tail) - quantile(sorted, tail);
      if (range > 1e-11 * (1 + std::abs(centre_[j]))) spread = range / 3.3;
    }
    matrix_(j, j) = gains[j] = 1 / spread;
  }

  constexpr int rounds = 3;
  Array scaled({rows.rows(), size});
  for (int round = 1; round <= rounds; ++round) {
    const Vector weights = outlier_weights(radii(rows));
    double total = 0;
    std::fill(centre_.begin(), centre_.end(), 0);
    for (Index i = 0; i < rows.rows(); ++i) {
      total += weights[i];
      for (Index j = 0; j < size; ++j) centre_[j] += weights[i] * rows(i, j);
    }
    for (double& sum : centre_) sum /= total;
    for (Index i = 0; i < rows.rows(); ++i) {
      const double weight = weights[i] / std::sqrt(total);
      for (Index j = 0; j < size; ++j) scaled(i, j) = weight * (rows(i, j) - centre_[j]) * gains[j];
    }
    const linalg::Eigen eigen = linalg::symmetric_eigen(linalg::gram(scaled));
    Index kept = size;
    while (options.drop_flat && round == rounds && kept > 1 &&
           eigen.values[size - kept] < options.floor / 100) {
      --kept;
    }
    matrix_ = Array({kept, size});
    for (Index k = 0; k < kept; ++k) {
      const double sd = std::sqrt(std::max(eigen.values[size - 1 - k], 0.0) + options.floor);
      for (Index j = 0; j < size; ++j)
        matrix_(k, j) = eigen.vectors(size - 1 - k, j) * gains[j] / sd;
    }
  }
}

Whitening::Whitening(const Record& record)
    : centre_(record.numbers("centre")), matrix_(record.array("matrix")) {
  require(!matrix_.empty() && matrix_.cols() == input_size(),
          "whitening: the matrix is {} for {} inputs", matrix_.shape(), input_size());
}

Record Whitening::to_record() const {
  return Record().set("centre", centre_).set("matrix", matrix_);
}

Index Whitening::input_size() const { return std::ssize(centre_); }
Index Whitening::output_size() const { return matrix_.rows(); }

void Whitening::apply(ArrayView rows, View<double> out, Workspace& workspace) const {
  const Workspace::Scope scope(workspace);
  const View<double> centred = workspace.take_view<double>(rows.shape());
  for (Index i = 0; i < rows.rows(); ++i) {
    for (Index j = 0; j < rows.cols(); ++j) centred(i, j) = rows(i, j) - centre_[j];
  }
  linalg::multiply(linalg::Form::a_bt, centred, matrix_, out);
}

Vector Whitening::radii(ArrayView rows) const {
  Workspace workspace;
  Array white = Array::unfilled({rows.rows(), output_size()});
  apply(rows, white, workspace);
  Vector lengths(rows.rows());
  for (Index i = 0; i < rows.rows(); ++i) lengths[i] = linalg::norm(white.row(i));
  return lengths;
}

// R' R with R = M B^-1: our precision, where that of `base` is the identity.
Array Whitening::precision_over(const Whitening& base) const {
  const Array turned = linalg::least_squares(transpose(base.matrix_), transpose(matrix_));
  return linalg::product(linalg::Form::a_bt, turned, turned);
}

Vector Whitening::contrasts(const Whitening& base) const {
  Vector values = linalg::symmetric_eigen(precision_over(base)).values;
  const double median = quantile(values, 0.5);
  for (double& value : values) value = std::log(value / median);
  return values;
}

void Whitening::merge_with(const Whitening& base, double noise) {
  const Array precision = precision_over(base);
  const double median = quantile(linalg::symmetric_eigen(precision).values, 0.5);
  const Array root = linalg::matrix_function(precision, [&](double value) {
    return std::sqrt(std::abs(std::log(value / median)) > noise ? value : median);
  });
  matrix_ = linalg::product(linalg::Form::ab, root, base.matrix_);
}

}  // namespace suffice::summaries
