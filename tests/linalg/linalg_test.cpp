#include <catch2/catch_approx.hpp>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include <algorithm>
#include <cmath>
#include <optional>
#include <span>
#include <vector>

import suffice.core;
import suffice.linalg;

using namespace suffice;
using namespace suffice::linalg;
using Catch::Approx;
using Catch::Matchers::ContainsSubstring;

// The host's view of OpenBLAS.
extern "C" int openblas_get_num_threads();
extern "C" void openblas_set_num_threads(int threads);

namespace {

double gap(Values a, Values b) {
  REQUIRE(a.size() == b.size());
  Vector difference = to_vector(a);
  add_scaled(-1, b, difference);
  return norm(difference);
}

// rho^|i - j|, whose factor, determinant and inverse have closed forms.
Array autoregressive(Index size, double rho) {
  Array matrix({size, size});
  for (Index i = 0; i < size; ++i) {
    for (Index j = 0; j < size; ++j) matrix(i, j) = std::pow(rho, std::abs(i - j));
  }
  return matrix;
}

Array autoregressive_inverse(Index size, double rho) {
  Array matrix({size, size});
  for (Index i = 0; i < size; ++i) {
    matrix(i, i) = (i == 0 || i == size - 1 ? 1 : 1 + rho * rho) / (1 - rho * rho);
    if (i > 0) matrix(i, i - 1) = matrix(i - 1, i) = -rho / (1 - rho * rho);
  }
  return matrix;
}

}  // namespace

TEST_CASE("products agree with sums done by hand") {
  const Array a({2, 3}, {1, 2, 3, 4, 5, 6});
  const Array b({3, 2}, {1, 0, 2, 1, 0, 3});
  const Array ab({2, 2}, {5, 11, 14, 23});
  CHECK(product(Form::ab, a, b) == ab);
  CHECK(product(Form::at_b, transpose(a), b) == ab);
  CHECK(product(Form::a_bt, a, transpose(b)) == ab);
  CHECK(product(a, Vector{1, 0, -1}) == Vector{-2, -2});
  CHECK(product(Vector{1, -1}, a) == Vector{-3, -3, -3});
  CHECK(gram(b) == Array({2, 2}, {5, 2, 2, 10}));
  CHECK(product(Form::ab, Array({2, 0}), Array({0, 2})) == Array({2, 2}));
  CHECK_THROWS_WITH(product(Form::ab, a, a), ContainsSubstring("[2, 3] times [2, 3]"));

  Tensor<float> c({2, 2}, 1.0F);
  multiply(Form::ab, Tensor<float>(a.view()), Tensor<float>(b.view()), c, 2, -1);
  CHECK(c == Tensor<float>({2, 2}, {9, 21, 27, 45}));
  CHECK(norm(Vector{3e200, 4e200}) == Approx(5e200));
}

TEST_CASE("a product is right at every width, however its last columns are handled") {
  Array a({3, 300});
  for (Index i = 0; i < a.size(); ++i) a[i] = double(i % 7);
  for (Index width = 1; width <= 18; ++width) {
    Array b({300, width});
    for (Index i = 0; i < b.size(); ++i) b[i] = double(i % 5);
    Array expected({3, width}, 1.0);
    multiply(Form::a_bt, a, transpose(b), expected, 2, 3);
    Array in_double({3, width}, 1.0);
    multiply(Form::ab, a, b, in_double, 2, 3);
    CHECK(in_double == expected);
    Tensor<float> in_float({3, width}, 1.0F);
    multiply(Form::ab, Tensor<float>(a.view()), Tensor<float>(b.view()), in_float, 2, 3);
    CHECK(Array(in_float.view()) == expected);
  }
}

TEST_CASE("a product in pieces is the product, at every edge of a piece") {
  for (const Shape& size :
       {Shape{1, 1, 1}, {96, 32, 192}, {97, 35, 193}, {401, 70, 390}, {3, 2, 0}}) {
    Array a({size[0], size[2]}), b({size[1], size[2]}), c({size[0], size[1]}, 1.0);
    for (Index i = 0; i < a.size(); ++i) a[i] = static_cast<double>(i % 11 - 5);
    for (Index i = 0; i < b.size(); ++i) b[i] = static_cast<double>(i % 7 - 3);
    Array expected(c.shape(), 3.0);
    for (Index i = 0; i < c.rows(); ++i) {
      for (Index j = 0; j < c.cols(); ++j) {
        for (Index k = 0; k < a.cols(); ++k) expected(i, j) -= 2 * a(i, k) * b(j, k);
      }
    }
    multiply_in_pieces(a, b, c, -2, 3);
    CHECK(c == expected);
  }
}

TEST_CASE("sorting agrees with the standard library's, and quantiles with NumPy's") {
  for (const Index size : {0, 1, 7, 100, 1001}) {
    Vector values(size);
    for (Index i = 0; i < size; ++i) values[i] = i == 3 ? -infinity : std::round(40 * std::sin(i));
    Vector expected = values;
    std::ranges::sort(expected);
    linalg::sort(values);
    CHECK(values == expected);
  }
  Vector values{4, 1, infinity, 2, 8};
  CHECK(quantile(values, 0.375) == 3);
  CHECK(quantile(values, 0.75) == 8);
}

TEST_CASE("a few rows or many are solved for, at every size of the last strip") {
  for (const Index size : {1, 7, 8, 9, 16, 17, 41}) {
    for (const Index count : {2, 33}) {
      Array rows({count, size});
      for (Index i = 0; i < rows.size(); ++i) rows[i] = std::cos(i);
      Array solved = product(Form::ab, rows, autoregressive(size, 0.5));
      Cholesky(autoregressive(size, 0.5), "A").solve_rows(solved);
      CHECK(gap(solved.flat(), rows.flat()) < 1e-12);
    }
  }
}

TEST_CASE("a covariance keeps its digits under a large offset") {
  const Array rows({3, 2}, {1e9 + 1, 0.1, 1e9 + 2, 0.1, 1e9 + 6, 0.1});
  CHECK(covariance(rows) == Array({2, 2}, {7, 0, 0, 0}));
}

TEST_CASE("Cholesky matches the closed forms of an autoregressive matrix") {
  constexpr double rho = 0.9;
  for (const Index size : {2, 96, 97, 350}) {
    const Array matrix = autoregressive(size, rho);
    const Array inverse = autoregressive_inverse(size, rho);
    const Cholesky plain(matrix, "A");
    const Cholesky tiled(matrix, "A", Context(2));
    CHECK(plain.log_determinant() == Approx(double(size - 1) * std::log(1 - rho * rho)));
    for (Index i = 0; i < size; ++i) {
      REQUIRE(gap(plain.lower().row(i).first(i + 1), tiled.lower().row(i).first(i + 1)) < 1e-11);
    }
    CHECK(gap(plain.inverse().flat(), inverse.flat()) < 1e-10);
    Array lower = linalg::Cholesky(tiled).lower_inverse(Context(2));
    linalg::mirror_lower(lower);
    CHECK(gap(lower.flat(), inverse.flat()) < 1e-10);
    Vector diagonal(size);
    for (Index i = 0; i < size; ++i) diagonal[i] = inverse(i, i);
    CHECK(gap(tiled.inverse_diagonal(Context(2)), diagonal) < 1e-10);
    Array unit = linalg::identity(size);
    tiled.solve_rows(unit);
    CHECK(gap(unit.flat(), inverse.flat()) < 1e-10);
    CHECK(tiled.lower() == Cholesky(matrix, "A", Context(1)).lower());

    Array solved = matrix;
    plain.solve_rows(solved);
    CHECK(gap(solved.flat(), identity(size).flat()) < 1e-10);
    Vector x = to_vector(matrix.row(1));
    plain.whiten(x);
    plain.colour(x);
    plain.solve(x);
    CHECK(gap(x, identity(size).row(1)) < 1e-10);
  }
}

TEST_CASE("Cholesky names the row at which a matrix fails") {
  Array matrix = autoregressive(200, 0.5);
  matrix(150, 150) = -1;
  CHECK_THROWS_WITH(Cholesky(matrix, "C"), "C is not positive definite, from row 151 of 200");
  CHECK_THROWS_WITH(Cholesky(matrix, "C", Context(2)), ContainsSubstring("row 151"));
  matrix(150, 150) = not_a_number;
  CHECK_FALSE(Cholesky::attempt(matrix));
  CHECK_THROWS_WITH(Cholesky(Array({2, 3}), "C"), ContainsSubstring("square"));
}

TEST_CASE("eigenvalues, singular values and least squares have their textbook values") {
  const Eigen eigen = symmetric_eigen(Array({2, 2}, {5, 2, 2, 2}));
  CHECK(gap(eigen.values, Vector{1, 6}) < 1e-14);
  CHECK(eigen.vectors(1, 0) / eigen.vectors(1, 1) == Approx(2));

  CHECK(gap(svd(Array({2, 3}, {3, 2, 2, 2, 3, -2})).values, Vector{5, 3}) < 1e-14);

  const Array line = least_squares(Array({3, 2}, {1, 0, 1, 1, 1, 2}), Array({3, 1}, {6, 0, 0}));
  CHECK(gap(line.flat(), Vector{5, -3}) < 1e-13);
  const Array shared = least_squares(Array({2, 2}, 1.0), Array({2, 1}, 4.0));
  CHECK(gap(shared.flat(), Vector{2, 2}) < 1e-13);
}

TEST_CASE("the host's BLAS thread count is left as it was found") {
  openblas_set_num_threads(2);
  {
    const SingleThreadedBlas outer;
    gram(identity(3));
    CHECK(openblas_get_num_threads() == 1);
  }
  CHECK(openblas_get_num_threads() == 2);
  leave_blas_threads_alone(true);
  {
    const SingleThreadedBlas guard;
    CHECK(openblas_get_num_threads() == 2);
  }
  leave_blas_threads_alone(false);
}
