module;
#include <algorithm>
#include <cmath>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <utility>
#include <vector>
module suffice.moped;

import suffice.linalg;
import suffice.random;

namespace suffice::moped {
namespace {

Covariance::Solve solver_of(Array matrix, std::string_view name, const Context& context) {
  Vector variances(matrix.rows());
  for (Index i = 0; i < matrix.rows(); ++i) variances[i] = matrix(i, i);
  const auto factor = std::make_shared<const linalg::Cholesky>(std::move(matrix), name, context);
  for (Index i = 0; i < factor->size(); ++i) {
    const double pivot = factor->lower()(i, i);
    require(pivot * pivot > 1e-13 * variances[i],
            "{} is singular: datum {} is a combination of those before it", name, i + 1);
  }
  return [factor](View<double> rows) { factor->solve_rows(rows); };
}

void require_symmetric_at(ArrayView matrix, Values sds, Index i, Index j) {
  if (std::abs(matrix(i, j) - matrix(j, i)) <= 1e-4 * sds[i] * sds[j]) return;
  require_finite(matrix.flat(), "covariance");
  fail("covariance is not symmetric: entry ({}, {}) is {} but entry ({}, {}) is {}", i + 1, j + 1,
       matrix(i, j), j + 1, i + 1, matrix(j, i));
}

// Rows first .. first + count - 1 against their mirror images, in strips of a few cache lines.
// Nearly every matrix is symmetric to the last bit, which is quicker to test.
void require_symmetric(ArrayView matrix, Values sds, Index first, Index count) {
  constexpr Index strip = 64;
  const Index n = matrix.cols();
  for (Index left = 0; left < first + count; left += strip) {
    for (Index i = std::max(first, left + 1); i < first + count; ++i) {
      const Index end = std::min(left + strip, i);
      const double* const row = &matrix(i, 0);
      const double* const column = &matrix(0, i);
      for (Index j = left; j < end; ++j) {
        if (row[j] - column[j * n] != 0) require_symmetric_at(matrix, sds, i, j);
      }
    }
  }
}

}  // namespace

Covariance::Covariance(Index size, Solve solve) : size_(size), solve_(std::move(solve)) {
  require(size > 0 && static_cast<bool>(solve_),
          "covariance: it needs a size and a way to apply C^-1");
}

Covariance Covariance::dense(ArrayView matrix, const Context& context) {
  const Index n = matrix.rows();
  require(n > 0 && matrix.cols() == n, "covariance is {}, but must be square", matrix.shape());
  Vector sds(n);
  for (Index i = 0; i < n; ++i) {
    if (!std::isfinite(matrix(i, i))) require_finite(matrix.flat(), "covariance");
    require(matrix(i, i) > 0, "covariance: variance {} is {}", i + 1, matrix(i, i));
    sds[i] = std::sqrt(matrix(i, i));
  }
  Array lower = Array::unfilled({n, n});
  context.for_chunks(n, 256, [&](Index first, Index count, int /*worker*/) {
    for (Index i = first; i < first + count; ++i) std::copy_n(&matrix(i, 0), i + 1, &lower(i, 0));
    require_symmetric(matrix, sds, first, count);
  });
  return {n, solver_of(std::move(lower), "covariance", context)};
}

Covariance Covariance::diagonal(Values variances) {
  const auto precisions = std::make_shared<Vector>();
  for (const double variance : variances) {
    require(variance > 0 && variance < infinity, "variances: entry {} is {}, but must be positive",
            precisions->size() + 1, variance);
    precisions->push_back(1 / variance);
  }
  return {std::ssize(variances), [precisions](View<double> rows) {
            for (Index r = 0; r < rows.rows(); ++r) {
              for (Index i = 0; i < rows.cols(); ++i) rows(r, i) *= (*precisions)[i];
            }
          }};
}

Covariance Covariance::blocks(std::vector<Covariance> parts) {
  Index size = 0;
  for (const Covariance& part : parts) size += part.size();
  const auto shared = std::make_shared<const std::vector<Covariance>>(std::move(parts));
  return {size, [shared](View<double> rows) {
            Index first = 0;
            for (const Covariance& part : *shared) {
              const Index n = part.size();
              Array piece = Array::unfilled({rows.rows(), n});
              for (Index r = 0; r < rows.rows(); ++r) std::copy_n(&rows(r, first), n, &piece(r, 0));
              part.solve_(piece);
              for (Index r = 0; r < rows.rows(); ++r) std::copy_n(&piece(r, 0), n, &rows(r, first));
              first += n;
            }
          }};
}

Covariance Covariance::from_mocks(ArrayView mocks, const Context& context) {
  const Array usable = take_rows(mocks, finite_rows(mocks));
  require(usable.rows() > mocks.cols() + 2,
          "mocks: {} usable mocks of {} numbers, but an inverse covariance needs at least {}",
          usable.rows(), mocks.cols(), mocks.cols() + 3);
  Covariance result;
  result.size_ = mocks.cols();
  result.mock_count_ = usable.rows();
  Array matrix = linalg::covariance(usable);
  for (double& entry : matrix) entry /= result.hartlap();
  result.solve_ = solver_of(std::move(matrix), "the covariance of the mocks", context);
  return result;
}

// (C + U U')^-1 = C^-1 - V' (I + V U)^-1 V, with V = U' C^-1.
Covariance Covariance::plus_low_rank(ArrayView u) const {
  using linalg::Form;
  require(u.rows() == size_, "covariance: the low-rank term is {}, but there are {} data",
          u.shape(), size_);
  require_finite(u.flat(), "covariance: the low-rank term");
  if (u.empty()) return *this;
  const auto v = std::make_shared<Array>(transpose(u));
  solve_(*v);
  Array core = linalg::identity(u.cols());
  linalg::multiply(Form::ab, *v, u, core, 1.0, 1.0);
  const linalg::Cholesky factor(std::move(core), "covariance: I + U' C^-1 U");
  Covariance result = *this;
  result.solve_ = [v, factor, base = solve_](View<double> rows) {
    Array along = linalg::product(Form::a_bt, rows, *v);
    factor.solve_rows(along);
    base(rows);
    linalg::multiply(Form::ab, along, *v, rows, -1.0, 1.0);
  };
  return result;
}

Index Covariance::size() const { return size_; }
Index Covariance::mock_count() const { return mock_count_; }

double Covariance::hartlap() const {
  return static_cast<double>(mock_count_ - size_ - 2) / static_cast<double>(mock_count_ - 1);
}

Array Covariance::solve(ArrayView rows) const {
  require(size_ > 0 && rows.cols() == size_, "the covariance is of {} data, but there are {}",
          size_, rows.cols());
  Array result(rows);
  solve_(result);
  return result;
}

Vector Covariance::squared_lengths(ArrayView rows) const {
  constexpr Index chunk = 128;
  Vector result;
  for (Index first = 0; first < rows.rows(); first += chunk) {
    const Array solved = solve(rows.slice(first, std::min(chunk, rows.rows() - first)));
    for (Index i = 0; i < solved.rows(); ++i) {
      result.push_back(linalg::dot(rows.row(first + i), solved.row(i)));
    }
  }
  return result;
}

// -(n / 2) ln(1 + chi^2 / (n - 1)), this chi^2 being without Hartlap's factor.
Covariance::LogLikelihood Covariance::log_likelihood(double chi_square) const {
  if (mock_count_ == 0) return {-chi_square / 2, -0.5};
  const auto n = static_cast<double>(mock_count_);
  const double scale = hartlap() * (n - 1);
  return {-n / 2 * std::log1p(chi_square / scale), -n / 2 / (scale + chi_square)};
}

double Covariance::p_value(double chi_square, Index fitted) const {
  const auto freedom = static_cast<double>(std::max<Index>(size_ - fitted, 1));
  if (!(chi_square > 0)) return 1;
  if (mock_count_ == 0) return chi_square_survival(chi_square, freedom);
  // Hotelling's T^2, which is a scaled F and so a beta variable.
  const auto n = static_cast<double>(mock_count_);
  return beta_cdf(1 / (1 + chi_square / (hartlap() * (n - 1))), (n - freedom) / 2, freedom / 2);
}

}  // namespace suffice::moped
