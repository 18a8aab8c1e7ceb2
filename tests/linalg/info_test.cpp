// LAPACK's failures, which no finite matrix is known to bring about. The routines defined here take
// the place of OpenBLAS's in this program, and call those unless a failure is asked for.
#include <dlfcn.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include <new>
#include <utility>
#include <vector>

import suffice.core;
import suffice.linalg;

using namespace suffice;
using Catch::Matchers::ContainsSubstring;

namespace {

int next_info = 0;

template <class... Arguments>
int call(const char* routine, Arguments... arguments) {
  if (next_info != 0) return std::exchange(next_info, 0);
  return reinterpret_cast<int (*)(Arguments...)>(dlsym(RTLD_NEXT, routine))(arguments...);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" int LAPACKE_dpotri_work(int layout, char part, int n, double* a, int stride) {
  return call(__func__, layout, part, n, a, stride);
}
extern "C" int LAPACKE_dsyevd_work(int layout, char job, char part, int n, double* a, int stride,
                                   double* values, double* work, int size, int* integers,
                                   int count) {
  return call(__func__, layout, job, part, n, a, stride, values, work, size, integers, count);
}
extern "C" int LAPACKE_dgesdd(int layout, char job, int m, int n, double* a, int stride,
                              double* values, double* u, int u_stride, double* vt, int vt_stride) {
  return call(__func__, layout, job, m, n, a, stride, values, u, u_stride, vt, vt_stride);
}
// NOLINTEND(readability-identifier-naming)

TEST_CASE("every info code of LAPACK becomes an error that names its cause") {
  const Array matrix = linalg::identity(3);
  next_info = 2;
  CHECK_THROWS_WITH(linalg::symmetric_eigen(matrix),
                    ContainsSubstring("eigenvalues did not converge"));
  next_info = 1;
  CHECK_THROWS_WITH(linalg::svd(matrix), ContainsSubstring("singular values did not converge"));
  next_info = 3;
  CHECK_THROWS_WITH(linalg::Cholesky(matrix, "C").inverse(), ContainsSubstring("is singular"));
  next_info = -5;
  CHECK_THROWS_WITH(linalg::svd(matrix), ContainsSubstring("dgesdd refused its argument 5"));
  next_info = -1010;
  CHECK_THROWS_AS(linalg::svd(matrix), std::bad_alloc);
  next_info = 0;
}
