module;
#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <string_view>
#include <vector>

#include "linalg/blas.h"
module suffice.linalg;

import :checks;

namespace suffice::linalg {
namespace {

// Returns the number of terms in each sum.
template <class T>
Index require_conforming(Form form, Block<const T> a, Block<const T> b, Block<T> c) {
  const bool flip_a = form == Form::at_b;
  const bool flip_b = form == Form::a_bt;
  const Index inner = flip_a ? a.rows : a.cols;
  if (c.rows != (flip_a ? a.cols : a.rows) || c.cols != (flip_b ? b.rows : b.cols) ||
      inner != (flip_b ? b.cols : b.rows)) {
    fail("multiply: [{}, {}]{} times [{}, {}]{} does not give [{}, {}]", a.rows, a.cols,
         flip_a ? "'" : "", b.rows, b.cols, flip_b ? "'" : "", c.rows, c.cols);
  }
  return inner;
}

template <class T>
void multiply_with(auto gemm, Form form, Block<const T> a, Block<const T> b, Block<T> c, T alpha,
                   T beta) {
  const Index inner = require_conforming(form, a, b, c);
  const BlasCall guard;
  gemm(CblasRowMajor, form == Form::at_b ? CblasTrans : CblasNoTrans,
       form == Form::a_bt ? CblasTrans : CblasNoTrans, dimension(c.rows), dimension(c.cols),
       dimension(inner), alpha, a.data, leading(a.stride), b.data, leading(b.stride), beta, c.data,
       leading(c.stride));
}

// For a small product whose last columns fill half a vector or less, OpenBLAS's AVX-512 kernel
// transposes those columns of b into memory from malloc. Doing it here, on the stack, keeps the
// evaluation of a model free of allocation.
template <class T>
void multiply_without_malloc(auto gemm, Form form, Block<const T> a, Block<const T> b, Block<T> c,
                             T alpha, T beta) {
  constexpr Index lanes = 64 / sizeof(T);
  constexpr Index depth = 256;
  const Index last = c.cols % lanes;
  const bool is_small = double(c.rows) * double(c.cols) * double(a.cols) <= 1e6;
  if (form != Form::ab || last == 0 || last > lanes / 2 || a.cols < 2 * lanes || !is_small ||
      a.cols != b.rows || b.cols != c.cols) {
    return multiply_with(gemm, form, a, b, c, alpha, beta);
  }
  const Index first = c.cols - last;
  if (first > 0) {
    multiply_with(gemm, form, a, b.part(0, 0, b.rows, first), c.part(0, 0, c.rows, first), alpha,
                  beta);
  }
  std::array<T, depth * lanes / 2> columns;
  for (Index k = 0; k < a.cols; k += depth) {
    const Index count = std::min(depth, a.cols - k);
    for (Index j = 0; j < last; ++j) {
      for (Index i = 0; i < count; ++i)
        columns[j * count + i] = b.data[(k + i) * b.stride + first + j];
    }
    multiply_with<T>(gemm, Form::a_bt, a.part(0, k, a.rows, count),
                     {columns.data(), last, count, count}, c.part(0, first, c.rows, last), alpha,
                     k == 0 ? beta : 1);
  }
}

// On AVX-512, OpenBLAS has kernels for small products that pack nothing, and are a quarter faster
// than its large one.
bool has_small_kernels() {
  static const bool found = [] {
    const std::string_view core = openblas_get_corename();
    return core == "SkylakeX" || core == "Cooperlake" || core == "SapphireRapids";
  }();
  return found;
}

template <class T>
void add_gram_with(auto syrk, Block<const T> a, Block<T> c, T alpha, T beta) {
  require(c.rows == a.cols && c.cols == a.cols, "add_gram: a is [{}, {}] but c is [{}, {}]", a.rows,
          a.cols, c.rows, c.cols);
  const BlasCall guard;
  syrk(CblasRowMajor, CblasLower, CblasTrans, dimension(a.cols), dimension(a.rows), alpha, a.data,
       leading(a.stride), beta, c.data, leading(c.stride));
}

Vector matrix_vector(CBLAS_TRANSPOSE flip, Block<const double> a, Values x) {
  require(std::ssize(x) == (flip == CblasTrans ? a.rows : a.cols),
          "product: the matrix is [{}, {}] but the vector has {} numbers", a.rows, a.cols,
          x.size());
  Vector y(flip == CblasTrans ? a.cols : a.rows);
  const BlasCall guard;
  cblas_dgemv(CblasRowMajor, flip, dimension(a.rows), dimension(a.cols), 1, a.data,
              leading(a.stride), x.data(), 1, 0, y.data(), 1);
  return y;
}

}  // namespace

void multiply(Form form, Block<const float> a, Block<const float> b, Block<float> c, float alpha,
              float beta) {
  multiply_without_malloc(cblas_sgemm, form, a, b, c, alpha, beta);
}

void multiply(Form form, Block<const double> a, Block<const double> b, Block<double> c,
              double alpha, double beta) {
  if (form == Form::a_bt && c.rows >= 48 && c.cols >= 8 && a.cols >= 8 && has_small_kernels())
    return multiply_in_pieces(a, b, c, alpha, beta);
  multiply_without_malloc(cblas_dgemm, form, a, b, c, alpha, beta);
}

// A piece of b' fills the first-level cache.
void multiply_in_pieces(Block<const double> a, Block<const double> b, Block<double> c, double alpha,
                        double beta) {
  require_conforming(Form::a_bt, a, b, c);
  if (a.cols == 0) return multiply(Form::a_bt, a, b, c, alpha, beta);
  constexpr Index width = 32, depth = 192, height = 96, band = 4 * height;
  alignas(64) std::array<double, depth * width> piece;
  const BlasCall guard;
  for (Index top = 0; top < c.rows; top += band) {
    for (Index k = 0; k < a.cols; k += depth) {
      const Index terms = std::min(depth, a.cols - k);
      for (Index j = 0; j < c.cols; j += width) {
        const Index cols = std::min(width, c.cols - j);
        cblas_domatcopy(CblasRowMajor, CblasTrans, dimension(cols), dimension(terms), 1,
                        b.part(j, k, cols, terms).data, leading(b.stride), piece.data(), width);
        for (Index i = top; i < std::min(top + band, c.rows); i += height) {
          const Index rows = std::min(height, c.rows - i);
          multiply_without_malloc<double>(cblas_dgemm, Form::ab, a.part(i, k, rows, terms),
                                          {piece.data(), terms, cols, width},
                                          c.part(i, j, rows, cols), alpha, k == 0 ? beta : 1);
        }
      }
    }
  }
}

Array product(Form form, Block<const double> a, Block<const double> b) {
  Array c({form == Form::at_b ? a.cols : a.rows, form == Form::a_bt ? b.rows : b.cols});
  multiply(form, a, b, c);
  return c;
}

Vector product(Block<const double> a, Values x) { return matrix_vector(CblasNoTrans, a, x); }

Vector product(Values x, Block<const double> a) { return matrix_vector(CblasTrans, a, x); }

void add_gram(Block<const float> a, Block<float> c, float alpha, float beta) {
  add_gram_with(cblas_ssyrk, a, c, alpha, beta);
}

void add_gram(Block<const double> a, Block<double> c, double alpha, double beta) {
  add_gram_with(cblas_dsyrk, a, c, alpha, beta);
}

void mirror_lower(View<double> square) {
  require_square(square.shape(), "mirror_lower: the matrix");
  constexpr Index band = 16;  // rows read together, so that both sides stay in cache
  for (Index first = 0; first < square.rows(); first += band) {
    const Index last = std::min(first + band, square.rows());
    for (Index j = 0; j < last; ++j) {
      for (Index i = std::max(first, j + 1); i < last; ++i) square(j, i) = square(i, j);
    }
  }
}

Array gram(Block<const double> a) {
  Array c({a.cols, a.cols});
  add_gram(a, c);
  mirror_lower(c);
  return c;
}

double dot(Values a, Values b) {
  require(a.size() == b.size(), "dot: the vectors have {} and {} numbers", a.size(), b.size());
  // OpenBLAS threads only sums of over 10,000 terms, so shorter pieces need no guard.
  constexpr Index piece = 8192;
  double sum = 0;
  for (Index first = 0; first < std::ssize(a); first += piece) {
    sum +=
        cblas_ddot(dimension(std::min(piece, std::ssize(a) - first)), &a[first], 1, &b[first], 1);
  }
  return sum;
}

double norm(Values a) {
  const double square = dot(a, a);
  if (std::isnormal(square)) return std::sqrt(square);
  const BlasCall guard;
  return cblas_dnrm2(dimension(std::ssize(a)), a.data(), 1);  // slower, but cannot overflow
}

void add_scaled(double alpha, Values x, std::span<double> y) {
  require(x.size() == y.size(), "add_scaled: the vectors have {} and {} numbers", x.size(),
          y.size());
  for (Index i = 0; i < std::ssize(x); ++i) y[i] += alpha * x[i];
}

Array identity(Index size) {
  Array matrix({size, size});
  for (Index i = 0; i < size; ++i) matrix(i, i) = 1;
  return matrix;
}

}  // namespace suffice::linalg
