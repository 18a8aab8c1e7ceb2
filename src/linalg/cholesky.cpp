// A row-major lower triangle is a column-major upper one, so LAPACK is called with 'U' and never
// has to transpose.
module;
#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "linalg/blas.h"
module suffice.linalg;

import :checks;

namespace suffice::linalg {
namespace {

// Returns 0, or the first row, counted from 1, at which the matrix is not positive definite.
Index factor_block(Block<double> a) {
  const int info =
      LAPACKE_dpotrf_work(LAPACK_COL_MAJOR, 'U', dimension(a.rows), a.data, leading(a.stride));
  if (info != 0) return info;
  for (Index i = 0; i < a.rows; ++i) {
    if (!std::isfinite(a.data[i * a.stride + i])) return i + 1;  // dpotrf lets NaN through
  }
  return 0;
}

constexpr Index leaf = 8;

// The same as divide_rows, for a factor no larger than a leaf. A constant `size` unrolls it.
void substitute(CBLAS_TRANSPOSE flip, Block<const double> lower, Block<double> rows, auto size) {
  // Read backwards, L' is lower triangular too.
  const auto place = [&](Index i) { return flip == CblasTrans ? i : size - 1 - i; };
  std::array<std::array<double, leaf>, leaf> factor;
  for (Index i = 0; i < size; ++i) {
    for (Index k = 0; k <= i; ++k) {
      const auto [col, row] = std::minmax({place(i), place(k)});
      factor[i][k] = lower.data[row * lower.stride + col];
    }
    factor[i][i] = 1 / factor[i][i];
  }
  for (Index r = 0; r < rows.rows; ++r) {
    double* const row = rows.data + r * rows.stride;
    std::array<double, leaf> x;
    for (Index i = 0; i < size; ++i) {
      double rest = row[place(i)];
      for (Index k = 0; k < i; ++k) rest -= factor[i][k] * x[k];
      row[place(i)] = x[i] = rest * factor[i][i];
    }
  }
}

// rows <- rows L^-T (each row x <- L^-1 x), or rows L^-1, a strip of L's rows at a time. That
// leaves most of the work to dgemm, which is several times faster than dtrsm.
void divide_rows(CBLAS_TRANSPOSE flip, Block<const double> lower, Block<double> rows) {
  require(rows.cols == lower.rows, "cholesky: the factor has size {} but the rows have {} numbers",
          lower.rows, rows.cols);
  const BlasCall guard;
  const Index size = lower.rows;
  if (rows.rows == 1) {
    return cblas_dtrsv(CblasRowMajor, CblasLower, flip == CblasTrans ? CblasNoTrans : CblasTrans,
                       CblasNonUnit, dimension(size), lower.data, leading(lower.stride), rows.data,
                       1);
  }
  if (size == leaf) return substitute(flip, lower, rows, std::integral_constant<Index, leaf>());
  if (size < leaf) return substitute(flip, lower, rows, size);
  // Few rows cannot repay dgemm's packing of L, which it skips for thin strips.
  const Index width = rows.rows <= 32 && size > 16 ? 16 : (size + 15) / 16 * 8;
  const Index strips = (size + width - 1) / width;
  for (Index k = 0; k < strips; ++k) {
    const Index first = (flip == CblasTrans ? k : strips - 1 - k) * width;
    const Index count = std::min(width, size - first);
    const Block<const double> strip = lower.part(first, 0, count, first);
    const Block<double> before = rows.part(0, 0, rows.rows, first);
    const Block<double> own = rows.part(0, first, rows.rows, count);
    if (first > 0 && flip == CblasTrans) multiply(Form::a_bt, before, strip, own, -1.0, 1.0);
    divide_rows(flip, lower.part(first, first, count, count), own);
    if (first > 0 && flip != CblasTrans) multiply(Form::ab, own, strip, before, -1.0, 1.0);
  }
}

void apply_to_vector(auto routine, CBLAS_TRANSPOSE flip, const Array& lower, std::span<double> x) {
  require(std::ssize(x) == lower.rows(), "cholesky: the factor has size {} but x has {} numbers",
          lower.rows(), x.size());
  const BlasCall guard;
  routine(CblasRowMajor, CblasLower, flip, CblasNonUnit, dimension(lower.rows()), lower.data(),
          leading(lower.cols()), x.data(), 1);
}

Index tile_size(Index size) { return size <= 1536 ? 96 : 192; }

void copy_into(Block<double> block, const Array& values) {
  for (Index i = 0; i < block.rows; ++i)
    std::ranges::copy(values.row(i), block.data + i * block.stride);
}

// Left-looking, one block column j a step: L_ij = (A_ij - sum_{k<j} L_ik L_jk') L_jj^-T. The first
// task of a step also factors the next diagonal block, so no thread waits for that.
Index factor_in_tiles(Block<double> a, const Context& context) {
  const Index size = a.rows;
  const Index tile = tile_size(size);
  const auto finish_diagonal = [&](Index first) -> Index {
    const Index count = std::min(tile, size - first);
    const Block<double> diagonal = a.part(first, first, count, count);
    cblas_dsyrk(CblasRowMajor, CblasLower, CblasNoTrans, dimension(count), dimension(first), -1,
                a.part(first, 0, count, first).data, leading(a.stride), 1, diagonal.data,
                leading(a.stride));
    const Index bad_row = factor_block(diagonal);
    return bad_row == 0 ? 0 : first + bad_row;
  };
  Index bad_row = finish_diagonal(0);
  for (Index j = 0; bad_row == 0 && j + tile < size; j += tile) {
    const Index next = j + tile;
    // Panels shrink, so that the threads end together.
    std::vector<Index> edges{next, std::min(next + tile, size)};
    while (edges.back() < size) {
      const Index left = size - edges.back();
      edges.push_back(edges.back() + std::min(left, std::max<Index>(tile, left / 3 / tile * tile)));
    }
    context.for_each(std::ssize(edges) - 1, [&](Index task, int /*worker*/) {
      const Index first = edges[task], count = edges[task + 1] - first;
      const Block<double> panel = a.part(first, j, count, tile);
      multiply(Form::a_bt, a.part(first, 0, count, j), a.part(j, 0, tile, j), panel, -1.0, 1.0);
      divide_rows(CblasTrans, a.part(j, j, tile, tile), panel);
      if (task == 0) bad_row = finish_diagonal(next);
    });
  }
  return bad_row;
}

Index factor(Array& matrix, std::string_view name, const Context* context) {
  require_square(matrix.shape(), name);
  const BlasCall guard;
  if (context) return factor_in_tiles(matrix, *context);
  for (Index i = 0; i < matrix.rows(); ++i) std::ranges::fill(matrix.row(i).subspan(i + 1), 0.0);
  return factor_block(matrix);
}

// Writes U = L^-T over the diagonal tiles of L and those above them. Row i of U is L^-1 e_i, so
// bands of rows are independent: U_ij = -(sum_{i<=k<j} U_ik L_jk') U_jj.
void invert_into_upper(Block<double> a, const Context& context) {
  const Index n = a.rows, tile = tile_size(n);
  context.for_chunks(n, tile, [&](Index first, Index count, int /*worker*/) {
    const Block<double> diagonal = a.part(first, first, count, count);
    Array inverse = identity(count);
    divide_rows(CblasTrans, diagonal, inverse);
    copy_into(diagonal, inverse);
  });
  context.for_chunks(n, tile, [&](Index first, Index count, int /*worker*/) {
    for (Index j = first + count; j < n; j += tile) {
      const Index width = std::min(tile, n - j);
      const Block<double> unknown = a.part(first, j, count, width);
      multiply(Form::a_bt, a.part(first, first, count, j - first),
               a.part(j, first, width, j - first), unknown);
      cblas_dtrmm(CblasRowMajor, CblasRight, CblasUpper, CblasNoTrans, CblasNonUnit,
                  dimension(count), dimension(width), -1, a.part(j, j, width, width).data,
                  leading(a.stride), unknown.data, leading(a.stride));
    }
  });
}

Array factor_or_fail(Array matrix, std::string_view name, const Context* context) {
  const Index bad_row = factor(matrix, name, context);
  require(bad_row == 0, "{} is not positive definite, from row {} of {}", name, bad_row,
          matrix.rows());
  return matrix;
}

std::optional<Cholesky> factor_if_possible(Array matrix, const Context* context) {
  if (factor(matrix, "cholesky: the matrix", context) != 0) return std::nullopt;
  return Cholesky::from_lower(std::move(matrix));
}

}  // namespace

Cholesky::Cholesky(Array matrix, std::string_view name)
    : lower_(factor_or_fail(std::move(matrix), name, nullptr)) {}

Cholesky::Cholesky(Array matrix, std::string_view name, const Context& context)
    : lower_(factor_or_fail(std::move(matrix), name, &context)) {}

std::optional<Cholesky> Cholesky::attempt(Array matrix) {
  return factor_if_possible(std::move(matrix), nullptr);
}

std::optional<Cholesky> Cholesky::attempt(Array matrix, const Context& context) {
  return factor_if_possible(std::move(matrix), &context);
}

Cholesky Cholesky::from_lower(Array lower) {
  require_square(lower.shape(), "cholesky: the factor");
  Cholesky cholesky;
  cholesky.lower_ = std::move(lower);
  return cholesky;
}

Index Cholesky::size() const { return lower_.rows(); }

const Array& Cholesky::lower() const { return lower_; }

double Cholesky::log_determinant() const {
  double sum = 0;
  for (Index i = 0; i < size(); ++i) sum += 2 * std::log(lower_(i, i));
  return sum;
}

Array Cholesky::inverse() const {
  Array result = lower_;
  const BlasCall guard;
  require_success(
      LAPACKE_dpotri_work(LAPACK_COL_MAJOR, 'U', dimension(size()), result.data(), leading(size())),
      "dpotri", "the Cholesky factor is singular");
  mirror_lower(result);
  return result;
}

// A^-1 = U U'.
Vector Cholesky::inverse_diagonal(const Context& context) const {
  const BlasCall guard;
  Array upper = lower_;
  invert_into_upper(upper, context);
  Vector diagonal(size());
  for (Index i = 0; i < size(); ++i)
    diagonal[i] = dot(upper.row(i).subspan(i), upper.row(i).subspan(i));
  return diagonal;
}

// Band i of U U' reads the tiles of U from column i on. Only its own diagonal tile is both among
// those and in the result, so that one is written last.
Array Cholesky::lower_inverse(const Context& context) && {
  const Index n = size();
  const BlasCall guard;
  const Block<double> a = lower_;
  invert_into_upper(a, context);
  context.for_chunks(n, tile_size(n), [&](Index first, Index count, int /*worker*/) {
    const Block<const double> band = a.part(first, first, count, n - first);
    multiply(Form::a_bt, band, a.part(0, first, first, n - first), a.part(first, 0, count, first));
    Array diagonal({count, count});
    cblas_dsyrk(CblasRowMajor, CblasLower, CblasNoTrans, dimension(count), dimension(band.cols), 1,
                band.data, leading(band.stride), 0, diagonal.data(), leading(count));
    copy_into(a.part(first, first, count, count), diagonal);
  });
  return std::move(lower_);
}

void Cholesky::solve(std::span<double> x) const {
  whiten(x);
  apply_to_vector(cblas_dtrsv, CblasTrans, lower_, x);
}

void Cholesky::whiten(std::span<double> x) const {
  apply_to_vector(cblas_dtrsv, CblasNoTrans, lower_, x);
}

void Cholesky::colour(std::span<double> x) const {
  apply_to_vector(cblas_dtrmv, CblasNoTrans, lower_, x);
}

void Cholesky::solve_rows(Block<double> rows) const {
  whiten_rows(rows);
  divide_rows(CblasNoTrans, lower_, rows);
}

void Cholesky::whiten_rows(Block<double> rows) const { divide_rows(CblasTrans, lower_, rows); }

}  // namespace suffice::linalg
