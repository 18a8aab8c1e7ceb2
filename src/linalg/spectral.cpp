// LAPACK sees each row-major matrix as its transpose.
module;
#include <algorithm>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "linalg/blas.h"
module suffice.linalg;

import :checks;

namespace suffice::linalg {

Eigen symmetric_eigen(Array matrix) {
  require_square(matrix.shape(), "symmetric_eigen: the matrix");
  require_finite(matrix.flat(), "symmetric_eigen: the matrix");
  const Index n = matrix.rows();
  Vector values(n);
  Array work = Array::unfilled({dimension(1 + 64 * n + 2 * n * n)});
  std::vector<int> integer_work(3 + 5 * n);
  const BlasCall guard;
  require_success(
      LAPACKE_dsyevd_work(LAPACK_COL_MAJOR, 'V', 'U', dimension(n), matrix.data(), leading(n),
                          values.data(), work.data(), dimension(work.size()), integer_work.data(),
                          dimension(std::ssize(integer_work))),
      "dsyevd", "the eigenvalues did not converge");
  return {std::move(values), std::move(matrix)};
}

Svd svd(Array matrix) {
  require_finite(matrix.flat(), "svd: the matrix");
  const Index rows = matrix.rows();
  const Index cols = matrix.cols();
  const Index rank = std::min(rows, cols);
  dimension(4 * rank * rank + 256 * rank);  // dgesdd's workspace
  Svd result{Array({rows, rank}), Vector(rank), Array({rank, cols})};
  if (rank == 0) return result;
  const BlasCall guard;
  // A' = V S U', so LAPACK's left vectors are our vt.
  require_success(LAPACKE_dgesdd(LAPACK_COL_MAJOR, 'S', dimension(cols), dimension(rows),
                                 matrix.data(), leading(cols), result.values.data(),
                                 result.vt.data(), leading(cols), result.u.data(), leading(rank)),
                  "dgesdd", "the singular values did not converge");
  return result;
}

// x = V S^+ U' b
Array least_squares(ArrayView a, ArrayView b, double cutoff) {
  require(a.rows() == b.rows(), "least_squares: a is {} but b is {}", a.shape(), b.shape());
  const Svd factors = svd(Array(a));
  Array projected = product(Form::at_b, factors.u, b);
  for (Index k = 0; k < projected.rows(); ++k) {
    const bool kept = factors.values[k] > cutoff * factors.values[0];
    for (double& value : projected.row(k)) value = kept ? value / factors.values[k] : 0;
  }
  return product(Form::at_b, factors.vt, projected);
}

Array matrix_function(Array matrix, const std::function<double(double)>& f) {
  const Eigen eigen = symmetric_eigen(std::move(matrix));
  Array scaled = eigen.vectors;
  for (Index k = 0; k < scaled.rows(); ++k) {
    const double factor = f(eigen.values[k]);
    for (double& entry : scaled.row(k)) entry *= factor;
  }
  return product(Form::at_b, scaled, eigen.vectors);
}

}  // namespace suffice::linalg
